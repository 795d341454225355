"""Graphs for ggml's own host code, which picks the kernels, their grids and their arguments."""

import ctypes
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_float, c_int64, c_size_t, c_uint32, c_void_p
from functools import cache
from itertools import count
from typing import Any

import numpy as np

import wavesmith
from benchmarks.field.cases import Case
from benchmarks.field.llama.building import device_code, host_library
from benchmarks.launches.launch import Array, Launch

UNWRITTEN = 0xFF
_Size = POINTER(c_uint32)
_Allocator = CFUNCTYPE(c_void_p, c_size_t)
_Launcher = CFUNCTYPE(None, c_char_p, _Size, _Size, c_size_t, POINTER(c_void_p))
_PLAIN = {"f32": np.float32, "f16": np.float16, "i32": np.int32}


class Handle(c_void_p):
    """What a function of ggml's returns: a pointer, or a size."""


class _Settings(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", ctypes.c_bool))


@cache
def _library(target: str) -> ctypes.CDLL:
    library = ctypes.CDLL(str(host_library(target)))
    library.ggml_log_set(library.succeed, None)
    library.ggml_type_name.restype = c_char_p
    return library


def _in_c(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    return {int: c_int64, float: c_float}.get(type(value), lambda same: same)(value)


class Graph:
    """Each tensor has a buffer of its own. Shapes are NumPy's, the reverse of ggml's."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._library = _library(target)
        self._buffers: dict[int, Array] = {}
        self._parameters: dict[
            str, list[Any]
        ] = {}  # from the metadata of each kernel that is built
        self._launches: list[Launch] = []
        self._callbacks = _Allocator(self._allocate), _Launcher(self._record)
        self._library.attach(*self._callbacks)
        self.groups_held = ctypes.c_int.in_dll(self._library, "groups_held")  # as ggml is told
        self._context = self._call("init", _Settings(1 << 20, None, True))
        self._backend = self._call("backend_cuda_init", 0)

    def node(self, operation: str, *arguments: Any) -> Handle:
        """The tensor that `ggml_<operation>` gives."""
        tensor = self._call(operation, self._context, *arguments)
        if self._library.ggml_is_view(tensor) & 0xFF:
            self._call("backend_view_init", tensor)
            return tensor
        kind = self._call("backend_get_default_buffer_type", self._backend)
        size = self._call("backend_buft_get_alloc_size", kind, tensor)
        buffer = self._call("backend_buft_alloc_buffer", kind, size)
        base = self._call("backend_buffer_get_base", buffer)
        self._call("backend_tensor_alloc", buffer, tensor, base)
        return tensor

    def tensor(self, values: Array, kind: str = "f32") -> tuple[Handle, Array]:
        """The values stored as this type, such as "q4_K", and what they are after that.

        Blocks are made and read by ggml's reference code for the CPU.
        """
        number = next(n for n in count() if self._library.ggml_type_name(n) == kind.encode())
        tensor = self.node("new_tensor", number, values.ndim, np.array(values.shape[::-1]))
        data = self._buffers[self._call("get_data", tensor).value or 0]
        if kind in _PLAIN:
            values = values.astype(_PLAIN[kind])
            data[: values.nbytes] = values.ravel().view(np.uint8)
            return tensor, values.astype(np.float64)
        values, width = values.astype(np.float32), values.shape[-1]
        rows = values.size // width
        size = self._call("quantize_chunk", number, values, data, 0, rows, width, None).value
        if kind in ("q4_K", "q5_K"):
            # mul_mat_q multiplies a block's first two f16 by 6-bit scales. This makes that exact.
            data[:size].view(np.uint16).reshape(values.size // 256, -1)[:, :2] &= 0xFFC0
        self._library[f"dequantize_row_{kind}"](*map(_in_c, (data, values, values.size)))
        return tensor, values.astype(np.float64)

    def cases(self, result: Handle) -> Iterator[Case]:
        """The launches that would compute it, in order. None has run, and none has answers."""
        graph = self._call("new_graph", self._context)
        self._call("build_forward_expand", graph, result)
        # The first pass names the kernels. Their code objects say how the second reads arguments.
        self._call("backend_graph_compute", self._backend, graph)
        for launch in self._launches:
            code = wavesmith.load(device_code(launch.kernel, self._target)[1])
            listed = code.kernels[launch.kernel].metadata[".args"]
            self._parameters[launch.kernel] = [
                p for p in listed if "hidden" not in p[".value_kind"]
            ]
        self._launches.clear()
        self._call("backend_graph_compute", self._backend, graph)
        for launch in self._launches:
            yield Case(*device_code(launch.kernel, self._target), launch)

    def _call(self, name: str, *arguments: Any) -> Handle:
        function = self._library[f"ggml_{name}"]
        function.restype = Handle
        result: Handle = function(*map(_in_c, arguments))
        return result

    def _allocate(self, size: int) -> int:
        room = np.full(size + 256, UNWRITTEN, np.uint8)
        buffer = room[-room.ctypes.data % 256 :][:size]
        self._buffers[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def _record(self, symbol: bytes, groups: Any, size: Any, lds_bytes: int, values: Any) -> None:
        parameters = self._parameters.get(symbol.decode(), [])
        arguments = [self._argument(each, values[i]) for i, each in enumerate(parameters)]
        shape = tuple(groups[:3]), tuple(size[:3])
        self._launches.append(Launch(arguments, *shape, [], 0, lds_bytes, symbol.decode()))

    def _argument(self, parameter: Any, address: int) -> Any:
        """A pointer becomes its buffer, in a structure too."""
        data = ctypes.string_at(address, parameter[".size"])
        words = [data[start : start + 8] for start in range(0, len(data), 8)]
        fields = tuple(self._buffers.get(int.from_bytes(word, "little"), word) for word in words)
        if parameter[".value_kind"] == "global_buffer":
            return fields[0] if any(data) else None
        return fields
