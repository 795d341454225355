"""The library gives the same answers whichever threads call it, from a cold start too."""

import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from user_kernels import SAXPY

import wavesmith
from wavesmith.api import checked_options
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.emit import to_object
from wavesmith.driver import compile_module
from wavesmith.lock import LOCK

PROCESSORS = ["gfx803", "gfx942", "gfx1030", "gfx1201"]


def use_everything(mcpu):
    names = [each.name for each in wavesmith.describe(mcpu).instructions]
    code = wavesmith.compile(SAXPY, mcpu)
    text = wavesmith.load(code.elf).assembly
    x, y = np.arange(64, dtype=np.float32), np.ones(64, np.float32)
    wavesmith.run(code, "saxpy", [y, x, np.float32(2), np.uint32(64)], (64,), (64,))
    report = wavesmith.explain(SAXPY, mcpu).json()
    return names, code.elf, code.assembly, text, wavesmith.assemble(text).elf, y.tolist(), report


def on_restless_threads():
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(12) as pool:
        return list(pool.map(use_everything, PROCESSORS * 3))


def test_threads_that_switch_all_the_time_give_the_same_results():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as cold:
        results = cold.submit(on_restless_threads).result()
    expected = [use_everything(mcpu) for mcpu in PROCESSORS] * 3
    assert [a == b for a, b in zip(results, expected, strict=True)] == [True] * 12


def test_a_child_can_compile_if_it_was_forked_during_another_threads_turn():
    held = threading.Event()

    def take_a_turn():
        with LOCK:
            held.set()
            threading.Event().wait(0.2)

    thread = threading.Thread(target=take_a_turn)
    child = multiprocessing.get_context("fork").Process(
        target=wavesmith.compile, args=(SAXPY, "gfx942"), daemon=True
    )
    thread.start()
    held.wait()
    child.start()
    child.join(60)
    child.kill()
    thread.join()
    assert child.exitcode == 0


def test_link_takes_objects_that_other_threads_are_still_making():
    def relocatable():
        with LOCK:
            return write_elf(to_object(compile_module(SAXPY, "k.ll", checked_options("gfx942"))))

    with ThreadPoolExecutor(1) as pool:
        code = wavesmith.link(pool.submit(make).result(20) for make in [relocatable])
    assert list(code.kernels) == ["saxpy"]
