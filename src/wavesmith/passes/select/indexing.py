"""Read or replace the dword of a long vector that an index picks.

`args` are the dwords of the vector, of the index, and of the new element if there is one.
"""

from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Operation
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.emitter import Emitter


def index_by_move(emitter: Emitter, args: list[list[int]]) -> list[int]:
    """For a uniform index. One that is too large must not reach other values' registers."""
    bank = emitter.vector_bank
    vector = code.virtual(emitter.to_bank(args[0], bank), bank)
    index = emitter.run("s_min_u32", args[1], dw.constant(vector.size - 1))
    made = emitter.function.new_registers(bank, vector.size if len(args) == 3 else 1)
    move = Operation(
        code.INDEXED, [code.virtual(made, bank)], [vector, code.virtual(index, SCALAR)]
    )
    if len(args) == 3:
        move.sources.append(code.virtual(emitter.to_bank(args[2], bank), bank))
        move.ties = [0]
    emitter.append(move)
    return made


def index_by_selects(emitter: Emitter, args: list[list[int]]) -> list[int]:
    vector, index = args[0], args[1]
    if len(args) == 3:
        return [
            _select(emitter, emitter.run("v_cmp_eq_u32", dw.constant(at), index), args[2][0], old)
            for at, old in enumerate(vector)
        ]
    bit = 1
    while len(vector) > 1:  # a tree, with one test for each bit of the index
        tested = emitter.run("v_and_b32", dw.constant(bit), index)
        is_odd = emitter.run("v_cmp_ne_u32", dw.constant(0), tested)
        pairs = [vector[at : at + 2] for at in range(0, len(vector), 2)]
        vector = [_select(emitter, is_odd, pair[-1], pair[0]) for pair in pairs]
        bit *= 2
    return vector


def _select(emitter: Emitter, mask: list[int], chosen: int, other: int) -> int:
    return chosen if chosen == other else emitter.run("v_cndmask_b32", [other], [chosen], mask)[0]
