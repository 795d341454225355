"""Rotating loops that test at the top into loops that test at the bottom.

The header is copied in front of the loop as a guard, and the original is then reached only from
the latch. That saves a branch on every round, and gives invariant loads a place to go. Values of
the header now have two definitions, so they pass through variables, which `ssa` turns into phis.
"""

from __future__ import annotations

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.rewrite.edit import (
    Emitter,
    copy_blocks,
    give_preheaders,
    insert_before_end,
    mapped,
    new_alloca,
    reducible_loops,
)
from wavesmith.rewrite.ssa import promote_variables
from wavesmith.typed import Final

MAX_HEADER_SIZE: Final = 24


def rotate_loops(function: Function) -> bool:
    if not any(_tests_at_top(loop) for loop in reducible_loops(function)):
        return False
    loops = [loop for loop in give_preheaders(function) if _tests_at_top(loop)]
    entries = [int(loop.holds(loop.header.preds[0])) for loop in loops]
    variables: dict[Value, Value] = {}
    for loop, entry in zip(loops, entries, strict=True):
        _sink_steps(loop.header, 1 - entry)
        for value in loop.header.phis + loop.header.body:
            if value.uses:
                variable = variables[value] = new_alloca(value.type, 1)
                variable.name, variable.line = value.name, value.line
    for block in function.blocks:
        _pass_through_variables(block, variables)
    for loop, entry in zip(loops, entries, strict=True):
        _copy_header(function, loop.header, entry)
    cfg.analyse(function)
    promote_variables(function, list(variables.values()))
    return True


def _tests_at_top(loop: Loop) -> bool:
    header = loop.header
    latches = [pred for pred in header.preds if loop.holds(pred)]
    if len(latches) != 1 or len(latches[0].succs) != 1 or header.body[-1].op != op.CONDBR:
        return False
    if loop.holds(header.succs[0]) == loop.holds(header.succs[1]):
        return False
    convergent = any(value.flags & op.CONVERGENT for value in header.body)
    return len(header.body) <= MAX_HEADER_SIZE and not convergent


def _sink_steps(header: Block, back_edge: int) -> None:
    """A counter stepped in the header would become two counters, one a round behind the other."""
    for phi in header.phis:
        step = phi.args[back_edge]
        if (
            step.block is header
            and step.uses == 1
            and step.op != op.PHI
            and not step.flags & op.EFFECTS
        ):
            header.body.remove(step)
            insert_before_end(header.preds[back_edge], [step])


def _pass_through_variables(block: Block, variables: dict[Value, Value]) -> None:
    """Store the block's own values at its end, and load those of other blocks where needed."""
    emitter = Emitter(block)
    for value in emitter.old[:-1]:
        _load_args(emitter, value, range(len(value.args)), variables)
        emitter.keep(value)
    for value in block.phis + emitter.old:
        if value in variables:
            emitter.store(variables[value], value)
    for succ in block.succs:
        for phi in succ.phis:
            positions = [n for n, pred in enumerate(succ.preds) if pred is block]
            _load_args(emitter, phi, positions, variables)
    terminator = emitter.old[-1]
    _load_args(emitter, terminator, range(len(terminator.args)), variables)
    emitter.keep(terminator)


def _load_args(
    emitter: Emitter, user: Value, positions: list[int] | range, variables: dict[Value, Value]
) -> None:
    for position in positions:
        arg = user.args[position]
        if arg in variables and arg.block is not emitter.block:
            user.args[position] = emitter.load(arg.type, variables[arg])


def _copy_header(function: Function, header: Block, entry: int) -> None:
    preheader = header.preds[entry]
    copies = {phi: phi.args[entry] for phi in header.phis}
    guard = copy_blocks([header], copies)[0]
    function.blocks.append(guard)
    guard.preds = [preheader]
    preheader.succs = [guard]
    cfg.remove_pred(header, entry)
    for succ in header.succs:
        position = succ.preds.index(header)
        succ.preds.append(guard)
        for phi in succ.phis:
            phi.args.append(mapped(phi.args[position], copies))
