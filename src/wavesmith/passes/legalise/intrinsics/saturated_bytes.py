"""Saturating sums and differences of vectors of bytes, four at a time.

A byte at the top of 16 bits saturates as those 16 bits do, if the second operand has zeros below
its byte. So one packed operation does the odd bytes, another the even ones, and a permute merges
them.
"""

from wavesmith.ir.values import Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.intrinsics.integer_intrinsics import lower_saturating
from wavesmith.typed import Final

_ODD_BYTES: Final = 0xFF00FF00
_TOPS_IN_TURN: Final = 0x07030501


def lower_saturated_sum(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Other types go element by element."""
    build, type, symbol = context.build, source.type, source.symbol
    name = f"v_pk_{symbol[6:9]}_{'i' if symbol[5] == 's' else 'u'}16"
    if type.count == 1 or type.scalar.bits != 8 or not context.has(name):
        pairs = zip(args[0], args[1], strict=True)
        return [lower_saturating(context, source, [left, right]) for left, right in pairs]
    dwords: list[Value] = []
    for left, right in zip(*[parts.to_dwords(build, type, arg) for arg in args], strict=True):
        halves: list[Value] = []
        for shift in (0, 8):
            operands = [build.shl(left, shift), build.and_(build.shl(right, shift), _ODD_BYTES)]
            halves.append(context.machine(name, operands, modifiers={"clamp": 1}))
        dwords.append(context.machine("v_perm_b32", [*halves, build.const(_TOPS_IN_TURN)]))
    return parts.from_dwords(build, type, dwords)
