"""The few calls of HIP's real runtime library that running a kernel takes.

All are in HIP 5, 6 and 7, and have been read against hip_runtime_api.h and hip_ext.h.
"""

import ctypes
import operator
import os
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any, NamedTuple

import numpy as np

from wavesmith.errors import Error
from wavesmith.hip import abi
from wavesmith.hip.abi import Status

LIBRARY_VARIABLE = "WAVESMITH_HIP_LIBRARY"
_OUT = POINTER(c_void_p)
_LAUNCH = [c_void_p, *[c_uint] * 6]
_PARAMETERS: dict[str, list[Any]] = {
    "hipInit": [c_uint],
    "hipGetDeviceCount": [POINTER(c_int)],
    "hipRuntimeGetVersion": [POINTER(c_int)],
    "hipGetDeviceProperties": [c_void_p, c_int],
    "hipGetDevicePropertiesR0600": [c_void_p, c_int],
    "hipModuleLoadData": [_OUT, c_char_p],
    "hipModuleGetFunction": [_OUT, c_void_p, c_char_p],
    "hipModuleUnload": [c_void_p],
    "hipMalloc": [_OUT, c_size_t],
    "hipFree": [c_void_p],
    "hipMemcpyHtoD": [c_void_p, c_char_p, c_size_t],
    "hipMemcpyDtoH": [c_void_p, c_void_p, c_size_t],
    "hipModuleLaunchKernel": [*_LAUNCH, c_uint, c_void_p, _OUT, _OUT],
    abi.EXT_MODULE_LAUNCH: [*_LAUNCH, c_size_t, c_void_p, _OUT, _OUT, c_void_p, c_void_p, c_uint],
    "hipEventCreate": [_OUT],
    "hipEventRecord": [c_void_p, c_void_p],
    "hipEventElapsedTime": [POINTER(c_float), c_void_p, c_void_p],
    "hipDeviceSynchronize": [],
}


class Identity(NamedTuple):
    name: str
    target: str  # its id
    multiprocessors: int
    major: int  # of HIP
    minor: int


def _candidates() -> list[str]:
    if chosen := os.environ.get(LIBRARY_VARIABLE):
        return [chosen]
    names = ["libamdhip64.so", *[f"libamdhip64.so.{major}" for major in reversed(abi.MAJORS)]]
    roots = [os.environ[name] for name in ("ROCM_PATH", "HIP_PATH") if os.environ.get(name)]
    folders = [*[f"{root}/lib/" for root in roots], "", "/opt/rocm/lib/"]
    return [folder + name for folder in folders for name in names]


def _library() -> ctypes.CDLL:
    complaints = []
    for name in _candidates():
        try:
            return ctypes.CDLL(name)
        except OSError as error:
            complaints.append(str(error))
    telling = [each for each in complaints if not each.partition(":")[0].count("libamdhip64")]
    raise Error(
        f"there is no GPU to use: HIP's library does not load ({[*telling, *complaints][0]})"
    )


class Runtime:
    """On the first device that HIP shows; HIP_VISIBLE_DEVICES chooses that."""

    def __init__(self) -> None:
        self._library = _library()
        count = c_int()
        try:
            self._call("hipGetDeviceCount", byref(count))
            self._call("hipInit", 0)
        except Error as error:
            raise Error(f"there is no GPU to use: {error.message}") from None
        if not count.value:
            raise Error("there is no GPU to use: HIP finds no device")
        self._events = [self._made("hipEventCreate") for _ in range(2)]
        self._allocations: list[c_void_p] = []

    def _call(self, name: str, *arguments: Any) -> None:
        try:
            function = self._library[name]
        except AttributeError:
            raise Error(f"this HIP runtime has no {name}") from None
        function.argtypes = _PARAMETERS[name]
        if status := function(*arguments):
            raise Error(f"{name} gave error {status}, {Status(status).c_name}")

    def _made(self, name: str, *arguments: Any) -> c_void_p:
        self._call(name, byref(made := c_void_p()), *arguments)
        return made

    def identity(self) -> Identity:
        self._call("hipRuntimeGetVersion", byref(version := c_int()))
        major, minor = divmod(version.value // 100_000, 100)
        name, layout = ("R0600", abi.PROPERTIES_6) if major >= 6 else ("", abi.PROPERTIES_5)
        room = np.zeros(2, layout)  # a release may have added fields
        self._call(f"hipGetDeviceProperties{name}", room.ctypes.data, 0)
        texts = [
            room[0][each].partition(b"\0")[0].decode("latin-1") for each in ("name", "gcnArchName")
        ]
        return Identity(texts[0], texts[1], int(room[0]["multiProcessorCount"]), major, minor)

    def upload(self, data: bytes) -> int:
        """The address of a new buffer. It lasts until `release`."""
        self._allocations.append(self._made("hipMalloc", max(len(data), 1)))
        self._call("hipMemcpyHtoD", self._allocations[-1], data, len(data))
        return self._allocations[-1].value or 0

    def download(self, address: int, size: int) -> bytes:
        self._call("hipMemcpyDtoH", room := ctypes.create_string_buffer(size), address, size)
        return room.raw

    def release(self) -> None:
        while self._allocations:
            self._call("hipFree", self._allocations.pop())

    def launch(
        self,
        elf: bytes,
        kernel: str,
        arguments: bytes,
        items: list[int],
        block: list[int],
        lds: int,
        times: int,
    ) -> float:
        """Load the code afresh, and launch it so many times. Returns the least milliseconds."""
        module = self._made("hipModuleLoadData", elf)
        function = self._made("hipModuleGetFunction", module, os.fsencode(kernel))
        buffer, size = ctypes.create_string_buffer(arguments), c_size_t(len(arguments))
        words = abi.EXTRA_BUFFER, ctypes.addressof(buffer), abi.EXTRA_SIZE, ctypes.addressof(size)
        rest = *block, lds, None, None, (c_void_p * 5)(*words, abi.EXTRA_END)
        measured = []
        for _ in range(times):
            self._call("hipEventRecord", self._events[0], None)
            if any(map(operator.mod, items, block)):  # only this one takes a count of work-items
                self._call(abi.EXT_MODULE_LAUNCH, function, *items, *rest, None, None, 0)
            else:
                self._call(
                    "hipModuleLaunchKernel", function, *map(operator.floordiv, items, block), *rest
                )
            self._call("hipEventRecord", self._events[1], None)
            self._call("hipDeviceSynchronize")
            self._call("hipEventElapsedTime", byref(milliseconds := c_float()), *self._events)
            measured.append(milliseconds.value)
        self._call("hipModuleUnload", module)
        return min(measured)
