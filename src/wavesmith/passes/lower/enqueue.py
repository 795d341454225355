"""Kernels that OpenCL code enqueues on the device.

Such code passes the address of a handle: a variable that the runtime finds by the name in the
kernel's metadata, and fills with the kernel's address and sizes. So both must be exported.
"""

from wavesmith.abi.runtime import OLD_BLOCK
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import HANDLE, LOCAL_LINKAGES, Function, Global, Module, Value


def export_handles(module: Module) -> None:
    made: dict[str, str] = {}
    for kernel in [each for each in module.definitions() if each.is_kernel]:
        words = kernel.attributes.words
        if OLD_BLOCK in words and HANDLE not in words:
            words[HANDLE] = made[kernel.name] = _add_handle(module, kernel)
        if HANDLE in words:
            handle = module.globals.get(words[HANDLE])
            if handle is None:
                raise kernel.error(f"the runtime handle {words[HANDLE][:80]!r} is not defined")
            if handle.linkage in LOCAL_LINKAGES:
                handle.linkage = ""
            kernel.linkage = "" if kernel.linkage in LOCAL_LINKAGES else kernel.linkage
            handle.visibility, kernel.visibility = "", "protected"
    if made:
        _pass_handles(module, made)


def _add_handle(module: Module, kernel: Function) -> str:
    handle = Global(f"{kernel.name}.runtime_handle", types.array(types.I64, 2), types.GLOBAL)
    while module.declares(handle.name) or handle.name in module.aliases:
        handle.name += "."
    handle.initial, handle.line = Value(op.CONST, handle.type, []), kernel.line
    module.globals[handle.name] = handle
    return handle.name


def _pass_handles(module: Module, handles: dict[str, str]) -> None:
    """Older front ends write the kernel's own address where they mean that of its handle."""
    work = [each.initial for each in module.globals.values() if each.initial is not None]
    work += [value for function in module.definitions() for value in function.operations()]
    while work:
        value = work.pop()
        work += [arg for arg in value.args if arg.block is None]
        if value.op == op.ADDRESS and value.symbol in handles:
            address = Value(op.ADDRESS, types.pointer(types.GLOBAL), [])
            address.symbol = handles[value.symbol]
            value.op = op.BITCAST if value.type is address.type else op.ADDRSPACECAST
            value.args, value.symbol = [address], ""
