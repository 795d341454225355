"""Call a library's `main` with the emulator as its device: RUNTIME LIBRARY PROCESSOR."""

import ctypes
import sys
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

import wavesmith
from wavesmith.cli.containers import one_code_object

_Size = POINTER(c_uint32)


class Device:
    def __init__(self, library: str, target: str) -> None:
        self.data, self.target = Path(library).read_bytes(), target
        self.buffers: dict[int, Any] = {}
        self.launches = 0

    def allocate(self, size: int) -> int:
        buffer = np.full(max(size, 1), 0xA5, np.uint8)
        self.buffers[buffer.ctypes.data] = buffer
        return int(buffer.ctypes.data)

    def launch(self, symbol: bytes, groups: Any, size: Any, lds_bytes: int, values: Any) -> int:
        name = symbol.decode()
        code = wavesmith.load(one_code_object(self.data, "", self.target, name).data)
        listed = [
            p for p in code.kernels[name].metadata[".args"] if "hidden" not in p[".value_kind"]
        ]
        arguments = [self.argument(each, values[n]) for n, each in enumerate(listed)]
        total = [groups[n] * size[n] for n in range(3)]
        wavesmith.run(code, name, arguments, total, size[:3], dynamic_lds=lds_bytes, timed=False)
        self.launches += 1
        return 0

    def argument(self, parameter: Any, address: int) -> Any:
        data = ctypes.string_at(address, parameter[".size"])
        fields = tuple(self.field(data[start : start + 8]) for start in range(0, len(data), 8))
        is_pointer = parameter[".value_kind"] == "global_buffer"
        return fields if not is_pointer else fields[0] if any(data) else None

    def field(self, word: bytes) -> Any:
        """A pointer becomes the rest of its buffer."""
        address = int.from_bytes(word, "little")
        holders = [
            b[address - at :] for at, b in self.buffers.items() if 0 <= address - at < b.size
        ]
        return holders[0] if holders else word


def main(runtime_path: str, library: str, target: str) -> int:
    runtime, device = ctypes.CDLL(runtime_path, ctypes.RTLD_GLOBAL), Device(library, target)
    callbacks = {
        "allocate": CFUNCTYPE(c_void_p, c_size_t)(device.allocate),
        "launch": CFUNCTYPE(c_int, c_char_p, _Size, _Size, c_size_t, POINTER(c_void_p))(
            device.launch
        ),
    }
    for name, callback in callbacks.items():
        c_void_p.in_dll(runtime, name).value = ctypes.cast(callback, c_void_p).value
    status: int = ctypes.CDLL(library).main()
    print(f"{device.launches} launches, {'wrong' if status else 'right'} answers", end="")
    return status or int(not device.launches)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
