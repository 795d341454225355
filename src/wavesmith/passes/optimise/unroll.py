"""Fully unrolling small loops that have a constant trip count.

Copies of the body go in front of the loop, and the original serves as the last round; what uses
its values after the loop needs no change. Only loops whose one exit is at the latch are taken.
"""

from __future__ import annotations

from wavesmith.analysis.induction import back_edge, induction_variables
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.rewrite.edit import (
    copy_blocks,
    finish,
    keep_one_edge,
    loop_blocks,
    mapped,
    reducible_loops,
)
from wavesmith.rewrite.evaluate import evaluate
from wavesmith.typed import Final

# The operations that a loop may have once unrolled.
MAX_SIZE: Final = 300
MAX_SIZE_WITH_PRIVATE_ARRAY: Final = 3000  # constant indices let the array live in registers
MAX_SIZE_WHEN_ASKED: Final = 16000
GROWTH_PER_ROUND: Final = 100_000  # for a whole function

_MAX_TEST_SIZE: Final = 16


def unroll_loops(function: Function) -> bool:
    """One level of each nest: a loop waits while one inside it is being unrolled."""
    plans: list[tuple[list[Block], int]] = []
    room = GROWTH_PER_ROUND
    for loop in reversed(reducible_loops(function)):
        blocks = simple_loop(function, loop, MAX_SIZE_WITH_PRIVATE_ARRAY)
        if not blocks or (plans and loop.holds(plans[-1][0][0])):
            continue
        size = sum([len(block.body) for block in blocks])
        most = max(min(_size_limit(blocks), room) // size, 1)
        trips = trip_count(loop, most)
        if 0 < trips <= most:
            plans.append((blocks, trips))
            room -= (trips - 1) * size
    for blocks, trips in plans:
        latch = peel(function, blocks, trips - 1)
        keep_one_edge(latch, 1 - latch.succs.index(blocks[0]))
    if plans:
        finish(function)
    return bool(plans)


def simple_loop(function: Function, loop: Loop, most_blocks: int) -> list[Block]:
    """A loop's blocks, if it has one entry, and one latch whose branch is the only way out."""
    if len(loop.header.preds) != 2 or loop.last.index - loop.header.index > most_blocks:
        return []
    blocks, latch = loop_blocks(function, loop), loop.header.preds[back_edge(loop)]
    exits = [block for block in blocks for succ in block.succs if not loop.holds(succ)]
    return blocks if exits == [latch] and latch.body[-1].op == op.CONDBR else []


def trip_count(loop: Loop, patience: int) -> int:
    """How many times a `simple_loop` runs, or 0 if that is unknown.

    Where no induction variable gives the answer, the exit test is run on constants for at most
    `patience` rounds, so that any integer recurrence works.
    """
    for variable in induction_variables(loop):
        if variable.trip_count():
            return variable.trip_count()
    back = back_edge(loop)
    latch, test = loop.header.preds[back], _exit_test(loop)
    condition = latch.body[-1].args[0]
    phis = [value for value in test if value.op == op.PHI]
    known = {phi: phi.args[1 - back] for phi in phis}
    for trips in range(1, patience + 1 if test else 0):
        for value in test[len(phis) :]:
            args = [known.get(arg, arg) for arg in value.args]
            result = evaluate(value, args[0], args[-1]) if args else None
            if result is None:
                return 0
            known[value] = result
        if latch.succs[1 - known[condition].imm] is not loop.header:
            return trips
        known = {phi: known.get(phi.args[back], phi.args[back]) for phi in phis}
    return 0


def _exit_test(loop: Loop) -> list[Value]:
    """What decides whether the latch leaves, in order, if it needs nothing but constants."""
    back = back_edge(loop)
    found: list[Value] = []
    work = [loop.header.preds[back].body[-1].args[0]]
    while work:
        value = work.pop()
        if value.op == op.CONST or value in found:
            continue
        if loop.is_invariant(value) or len(found) == _MAX_TEST_SIZE:
            return []
        found.append(value)
        if value.op != op.PHI:
            work += value.args
        elif value.block is loop.header and value.args[1 - back].op == op.CONST:
            work.append(value.args[back])
        else:
            return []
    return sorted(found, key=lambda value: value.id)


def _size_limit(blocks: list[Block]) -> int:
    header = blocks[0]
    hint = "".join([pred.body[-1].symbol for pred in header.preds if header.dominates(pred)])
    if hint:
        return MAX_SIZE_WHEN_ASKED if hint in ("unroll.full", "unroll.enable") else 0
    for block in blocks:
        for value in block.body:
            if value.op == op.GEP and value.type.space == types.PRIVATE:
                return MAX_SIZE_WITH_PRIVATE_ARRAY
    return MAX_SIZE


def peel(function: Function, blocks: list[Block], rounds: int) -> Block:
    """Put copies of a loop's body in front of it. None may leave the loop. Returns the latch."""
    header = blocks[0]
    back = int(header.preds[1] in blocks)
    entry, latch = 1 - back, header.preds[back]
    latch.body[-1].symbol = ""
    latch_position = blocks.index(latch)
    for _ in range(rounds):
        poll()
        copies = {phi: phi.args[entry] for phi in header.phis}
        twins = copy_blocks(blocks, copies)
        before, last = header.preds[entry], twins[latch_position]
        before.succs[before.succs.index(header)] = twins[0]
        twins[0].preds = [before]
        last.succs = [header]
        last.body[-1].op, last.body[-1].args = op.BR, []
        header.preds[entry] = last
        for phi in header.phis:
            phi.args[entry] = mapped(phi.args[back], copies)
        function.blocks += twins
    return latch
