"""Unroll a loop that prefetches into registers, so that they can take turns.

If a load starts before the value that it replaces has had its last use, the two need registers of
their own, and the back edge a copy. That copy must wait for the load. With a body for each value
that is live at once, there is nothing to copy. This is Lam's modulo variable expansion.
"""

from wavesmith.interrupts import poll
from wavesmith.machine.code import Block, MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.loops import SimpleLoop, defined_by, loops_with_room
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final

_MOST_ADDED: Final = 320  # operations; a longer round hides its loads without it
_MOST_BODIES: Final = 4


def expand_prefetches(function: MachineFunction, liveness: Liveness) -> bool:
    plans: list[tuple[SimpleLoop, int]] = []
    for block in loops_with_room(function, liveness):
        poll()
        if len(block.operations) <= _MOST_ADDED:
            count = _bodies_needed(block)
            if 1 < count <= _MOST_BODIES and (count - 1) * len(block.operations) <= _MOST_ADDED:
                plans.append((SimpleLoop(liveness, block), count))
    for loop, count in plans:
        _unroll(loop, count)
    return bool(plans)


def _bodies_needed(block: Block) -> int:
    """The most rounds' values of one load that are live at once."""
    becomes = {
        register: phi.results[0].registers[0]
        for phi in block.phis
        for register in phi.sources[1].registers
    }
    last_uses = {
        register: position
        for position, operation in enumerate(block.operations)
        for source in operation.sources
        for register in source.registers
    }
    most = 1
    for position, operation in enumerate(block.operations):
        for register in defined_by([operation]) if operation.flags & Flag.LOADS else []:
            rounds = 0
            while register in becomes and rounds <= _MOST_BODIES:
                register, rounds = becomes[register], rounds + 1
            if rounds:
                most = max(most, rounds + (last_uses.get(register, 0) > position))
    return most


def _unroll(loop: SimpleLoop, count: int) -> None:
    header, latch = loop.body, loop.latch
    bodies = [header, *[loop.new_block(True) for _ in range(count - 1)]]
    latch.preds, latch.lane_preds, header.operations = [], [], []
    held = {register: loop.new_register(register) for register in defined_by(loop.phis)}
    names = held.copy()
    exits: list[Block] = []
    for body, onwards in zip(bodies, [*bodies[1:], latch], strict=True):
        if body is not header:
            names = loop.begin_round(1, names, body)
        loop.copy(loop.operations, names, body)
        exits.append(loop.branch(body, onwards, names))
    made = defined_by(loop.phis + loop.operations)
    for phi in loop.phis:
        phi.results[0].registers = [held[phi.results[0].registers[0]]]
        phi.sources[1].registers = [names.get(each, each) for each in phi.sources[1].registers]
    loop.finish(
        [*bodies, latch, *exits], [register for register in made if register in loop.wanted]
    )
