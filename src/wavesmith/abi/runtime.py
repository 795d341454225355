"""The names by which code, the linker and the runtime find each other's parts."""

from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Function, Global, Module, Value
from wavesmith.typed import Final

FORMATS: Final = "llvm.printf.fmts"
OLD_BLOCK: Final = "enqueued-block"  # before LLVM 21, on an enqueued kernel that has no handle yet
STRUCTORS: Final = {"llvm.global_ctors": "init", "llvm.global_dtors": "fini"}
DEFAULT_PRIORITY: Final = 65535
_KERNEL_ID: Final = "llvm.amdgcn.lds.kernel.id"


def lds_kernel_id(kernel: Function) -> int:
    """Its row in the tables of LDS addresses that link-time passes make, or -1."""
    texts = kernel.metadata.get(_KERNEL_ID)
    if texts is None:
        return -1
    if len(texts) != 1 or not texts[0].isdecimal() or len(texts[0]) > 9:
        raise kernel.error(f"!{_KERNEL_ID} takes one whole number")
    return int(texts[0])


def structors(module: Module, variable: Global) -> list[tuple[int, Value]]:
    """The priority and the address of each constructor, or destructor, that this module runs."""
    found: list[tuple[int, Value]] = []
    for item in variable.initial.args if variable.initial is not None else []:
        fields = item.type.members if item.type.kind == types.STRUCT else []
        is_valid = len(fields) > 1 and fields[0] is types.I32 and fields[1].kind == types.POINTER
        if not is_valid or fields[1].bits != 64 or (item.args and item.args[0].op != op.CONST):
            problem = f"an item of {variable.name} must be a priority and a function"
            raise Error(problem, module.file, variable.line, 1)
        if not item.args or op.is_literal(item.args[1].op):
            break
        key = item.args[2] if len(item.args) > 2 else item
        while op.is_cast(key.op):
            key = key.args[0]
        data = module.globals.get(key.symbol)
        if data is None or (data.initial is not None and data.linkage != "available_externally"):
            found.append((min(item.args[0].imm, DEFAULT_PRIORITY), item.args[1]))
    return found
