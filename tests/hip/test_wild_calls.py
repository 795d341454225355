"""Whatever a program passes, a call gives it a status. The program here is a page of memory."""

import os
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.hip.stand_in.allocations import ARENA_BYTES, DEVICE_BYTES, Allocations
from wavesmith.hip.stand_in.client import Client, require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.log import Log, Options
from wavesmith.hip.stand_in.places import Place
from wavesmith.hip.stand_in.server import CALLS, perform
from wavesmith.sim.launch import Settings

pytestmark = pytest.mark.stand_in

HOST, SIZE, NAME, CODE = 0x7000_0000_0000, 1 << 16, 0x4000, 0x5000
SAXPY = Path(__file__).parents[2] / "examples/saxpy.ll"


class Page(Client):
    def __init__(self):
        self.data, self.process = np.zeros(SIZE, np.uint8), os.getpid()
        self.last_status = self.last_error = 0
        self.configurations, self.own_stream = [], None

    def _span(self, address, size):
        """Where a real program would crash, this has zeros."""
        require(address and size < 1 << 20)
        is_mapped = HOST <= address <= HOST + SIZE - size
        return self.data[address - HOST :][:size] if is_mapped else np.zeros(size, np.uint8)

    def read_into(self, address, array):
        array[:] = self._span(address, len(array))

    def write(self, address, data):
        self._span(address, len(data))[:] = np.frombuffer(data, np.uint8)

    def text(self, address):
        return os.fsdecode(self.read(address, 8).partition(b"\0")[0])

    def place(self):
        return Place()

    def call_back(self, function, arguments, ticket):
        self.device.callbacks.remove(ticket)


def test_random_calls(seed=0):
    choose, page = random.Random(seed).choice, Page()
    code = wavesmith.compile(SAXPY.read_text(), "gfx90a")
    with open(os.memfd_create("arena"), "rb") as arena:
        os.ftruncate(arena.fileno(), ARENA_BYTES)
        memory = Allocations(arena.fileno(), 0x7100_0000_0000)
    options = Options(code.target, Settings(step_limit=1000), True)
    hip = page.device = Device(options, Log(), page, memory, 7)
    names = [name for name in CALLS if "WaitValue" not in name and "Reset" not in name]
    succeeded = set()
    with hip.lock:
        for _ in range(15_000):
            handles = [*hip.objects][-40:] + [each.base for each in memory.regions[:20]]
            numbers = [0, 0, 1, 1, 2, 4, 64, 1 | 1 << 40, 2**40, 2**64 - 1]
            pools = [numbers, [HOST, HOST + 64, HOST + NAME, HOST + CODE], handles or [0]]
            memory.used = max(memory.used, DEVICE_BYTES - (1 << 20))
            words = [choose(choose(pools)) for _ in range(19)]
            page.write(HOST, struct.pack("32Q", *[choose(choose(pools)) for _ in range(32)]))
            page.write(HOST + NAME, b"saxpy\0")
            page.write(HOST + CODE, code.elf)
            name, hip.fault = choose(names), 0
            if not perform(hip, name, CALLS[name], words):
                succeeded.add(name)
    assert len(succeeded) > len(names) * 0.6
