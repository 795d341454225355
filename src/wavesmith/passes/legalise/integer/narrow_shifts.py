"""Shifts of 16 bits or fewer, whose count may be 16 or more.

The result is then poison, but kernels come to rely on what LLVM's code gives. That takes the count
modulo 16 in the vector unit, which has 16-bit shifts, and modulo 32 in the scalar unit. Uniformity
is not known yet, so the 16-bit shift is used where an operand plainly comes from a lane's own id.
"""

from wavesmith.analysis.known_bits import possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function, Value
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.typed import Final

_INSTRUCTIONS: Final = {op.SHL: "v_lshlrev_b16", op.LSHR: "v_lshrrev_b16", op.ASHR: "v_ashrrev_i16"}
_LANE_IDS: Final = ("llvm.amdgcn.workitem.id.", "llvm.amdgcn.mbcnt.")
_UNIFORM: Final = ("llvm.amdgcn.readfirstlane", "llvm.amdgcn.readlane", "llvm.amdgcn.ballot")
_MOST_SEARCHED: Final = 256  # values, which keeps legalisation linear


def lower_narrow_shift(context: Context, source: Value, args: list[Value]) -> Value | None:
    """None where the 32-bit shift does as well."""
    value, count, bits = args[0], args[1], source.type.scalar.bits
    if not 5 <= bits <= 16 or not possible(count) & 16 or not context.has_halves:
        return None
    is_packed = bits == 16 and source.type.count > 1 and context.has("v_pk_lshlrev_b16")
    if not is_packed and not _is_per_lane(context.function, source):
        return None
    if bits < 16 and source.op != op.SHL:
        value = integers.extend(context.build, value, bits, source.op == op.ASHR)
    return context.machine(_INSTRUCTIONS[source.op], [count, value])


def _is_per_lane(function: Function, source: Value) -> bool:
    found, seen = [source], {source}
    for value in found:
        if value.symbol.startswith(_LANE_IDS) or value.op == op.ATOMICRMW:
            return True
        if not function.is_kernel and value in function.arguments:
            if "inreg" not in function.parameters[function.arguments.index(value)].words:
                return True
        if not value.symbol.startswith(_UNIFORM) and len(found) < _MOST_SEARCHED:
            found += [arg for arg in value.args if arg not in seen]
            seen.update(value.args)
    return False
