"""Which atomic operations the hardware can be trusted with, and their legal form.

An instruction that exists may still be wrong. PCIe carries only add, swap and compare-and-swap, and
float atomics may do nothing on fine-grained memory, or flush denormals. So the others are used only
where the scope or the IR's metadata rules that out. atomic_loops.py expands the rest.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.switches import has_denormal_mode
from wavesmith.ir.types import BUFFER_FAT, FLAT, FLOAT, HALF, LOCAL, PRIVATE, VECTOR, Type, integer
from wavesmith.ir.values import SYSTEM, Function, Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.memory import memory
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Variant
from wavesmith.target.processors import Target
from wavesmith.typed import Final

# By operation: its name in memory instructions, and its name and type letter in LDS ones.
_STEMS: Final = {
    "xchg": ("swap", "wrxchg", "b"),
    "add": ("add", "add", "u"),
    "sub": ("sub", "sub", "u"),
    "and": ("and", "and", "b"),
    "or": ("or", "or", "b"),
    "xor": ("xor", "xor", "b"),
    "max": ("smax", "max", "i"),
    "min": ("smin", "min", "i"),
    "umax": ("umax", "max", "u"),
    "umin": ("umin", "min", "u"),
    "uinc_wrap": ("inc", "inc", "u"),
    "udec_wrap": ("dec", "dec", "u"),
    "usub_sat": ("csub", "sub_clamp", "u"),
    "usub_cond": ("cond_sub_u32", "cond_sub", "u"),
    "fadd": ("add", "add", "f"),
    "fmax": ("max", "max", "f"),
    "fmin": ("min", "min", "f"),
}


def instruction_name(target: Target, family: str, operation: str, type: Type) -> str:
    """The instruction of `family` (ds, global, flat or buffer) for an `atomicrmw`, or "".

    For LDS it is the one that returns the old value.
    """
    if operation not in _STEMS or (type.bits != 32 and type.bits != 64):
        return ""
    stem, lds_stem, letter = _STEMS[operation]
    kind, width = f"{letter}{type.bits}", "_x2" if type.bits == 64 else ""
    if letter == "f" and type.kind == VECTOR:
        if type.element.bits != 16 or type.count != 2:
            return ""
        stem = lds_stem = f"pk_{stem}"
        kind = "f16" if type.element is HALF else "bf16"
    names = [f"{family}_atomic_{stem}{width}"]
    if family == "ds":
        names = [f"ds_{lds_stem}_rtn_{kind}"]
    elif letter == "f":
        names = [f"{family}_atomic_{stem}_{kind}", f"{family}_atomic_f{stem}{width}"]
    for name in names:
        if target.instruction(name) is not None:
            return name
    return ""


def family_of(target: Target, space: int) -> str:
    if space == LOCAL:
        return "ds"
    if space == BUFFER_FAT:
        return "buffer"
    if space != FLAT and target.has(Feature.GLOBAL_INSTS):
        return "global"
    return "flat" if target.has(Feature.FLAT) else "buffer"


def is_native(function: Function, target: Target, atomic: Value) -> bool:
    access, type = atomic.access, atomic.args[1].type
    assert access is not None
    if access.space == PRIVATE or type.bits < 32:
        return False
    if atomic.op == op.CMPXCHG:
        return True
    family = family_of(target, access.space)
    instruction = target.instruction(instruction_name(target, family, atomic.symbol, type))
    if instruction is None or family == "ds":
        return instruction is not None
    if atomic.uses and instruction.form(Variant.RETURNING) is None:
        return False
    if atomic.symbol == "add" or atomic.symbol == "xchg":
        return True
    is_local = "amdgpu.no.remote.memory" in access.notes
    is_coarse = "amdgpu.no.fine.grained.memory" in access.notes
    is_safe = target.has(Feature.SAFE_REMOTE_ATOMICS) and (is_local or access.scope != SYSTEM)
    is_safe = is_safe or target.has(Feature.EMULATED_REMOTE_ATOMICS)
    if not atomic.symbol.startswith("f"):
        return is_safe or is_coarse or is_local
    flushes = atomic.symbol == "fadd" and type is FLOAT
    if flushes and not target.has(Feature.FLOAT_ATOMIC_DENORMALS):
        may_flush = "amdgpu.ignore.denormal.mode" in access.notes
        if not may_flush and not has_denormal_mode(function, "preserve-sign"):
            return False
    return is_safe or is_coarse


def lower_atomic(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    build, type = context.build, source.args[1].type
    address, access = memory.place(context, source, args[0][0])
    if (type.bits != 32 and type.bits != 64) or 8 * access.align < type.bits:
        raise context.unsupported(f"atomic operation on {type.text} at alignment {access.align}")
    data = [parts.to_whole(build, type, arg) for arg in args[1:]]
    made = build.append(Value(source.op, integer(type.bits), [address, *data]))
    made.symbol, made.aux, made.access, made.flags = source.symbol, type, access, source.flags
    old = parts.from_whole(build, type, made)
    if source.op == op.ATOMICRMW:
        return old
    return [*old, integers.compare(build, op.EQ, type.bits, made, data[0])]
