"""Where f32 operations are better left unpacked. On legal form.

A plain one runs in the shadow of a matrix instruction, of its own wave or another. A packed one
waits for the matrix unit, and then keeps it idle.
"""

from typing import Final

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import FLOAT, FLOAT_PAIR
from wavesmith.ir.values import Block, Function
from wavesmith.target.processors import Target
from wavesmith.target.timings import timings_of

_UNPACK: Final = 1
_RATIO: Final = 100


def shadowed_blocks(function: Function, target: Target) -> set[Block]:
    timings, shadowed = timings_of(target), set()
    for block in function.blocks if target.packs_fp32 else []:
        shadow = floats = 0
        for value in block.body if (block.loop is None) < _UNPACK else []:
            instruction = target.instruction(value.symbol) if value.op == op.MACHINE else None
            if instruction is not None and "xdl" in instruction.hazard_kinds:
                factor = value.args[0].type.dwords
                shadow += timings.matrix_cycles(instruction, factor)
                shadow -= timings.matrix_hold(instruction, factor)
            elif value.type is FLOAT or value.type is FLOAT_PAIR:
                floats += value.type.dwords
        if shadow and floats * timings.turn <= shadow * _RATIO:
            shadowed.add(block)
    return shadowed
