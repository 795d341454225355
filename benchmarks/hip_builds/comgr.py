"""What AMD's own library reads of a code object, as the HIP runtime would before a launch."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint64
from ctypes.util import find_library

_EXECUTABLE = 8  # a kind of data


def kernel_symbols(elf: bytes) -> list[str]:
    """Those that the metadata names. Each is looked up."""
    library = ctypes.CDLL(find_library("amd_comgr"))

    def call(name: str, *arguments: object) -> None:
        if status := library[f"amd_comgr_{name}"](*arguments):
            raise RuntimeError(f"amd_comgr_{name} gives status {status}")

    def made(name: str, *arguments: object) -> c_uint64:
        handle = c_uint64()
        call(name, *arguments, byref(handle))
        return handle

    def string(node: c_uint64) -> bytes:
        size = c_size_t()
        call("get_metadata_string", node, byref(size), None)
        buffer = ctypes.create_string_buffer(size.value)
        call("get_metadata_string", node, byref(size), buffer)
        return buffer.value

    data = made("create_data", _EXECUTABLE)
    call("set_data", data, c_size_t(len(elf)), c_char_p(elf))
    call("get_data_isa_name", data, byref(c_size_t()), None)
    kernels = made("metadata_lookup", made("get_data_metadata", data), b"amdhsa.kernels")
    count = made("get_metadata_list_size", kernels).value
    nodes = [made("index_list_metadata", kernels, c_size_t(n)) for n in range(count)]
    names = [string(made("metadata_lookup", node, b".symbol")) for node in nodes]
    for name in names:
        made("symbol_lookup", data, name)
    return [name.decode() for name in names]
