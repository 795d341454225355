"""Each spilled value: where it went, what pushed it out, and the instructions that it costs."""

from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, SCALAR, Block, Operation
from wavesmith.machine.pressure import BANK_NAMES
from wavesmith.passes.finish.build import touches
from wavesmith.reports.model import Instruction, Spill
from wavesmith.reports.pressure import anchors
from wavesmith.reports.recording import Recording
from wavesmith.target.instructions import Flag


def find_spills(recording: Recording, instructions: list[Instruction]) -> list[Spill]:
    """The dearest first. It also gives their instructions the line of the value."""
    machine = recording.machine
    places = anchors(recording) if machine.spills else {}
    groups: dict[tuple[int, int, str, str], Spill] = {}
    counted: set[int] = set()
    for spill in machine.spills:
        bank = machine.banks[spill.register]
        line = recording.pressures[bank].origins.get(spill.register, 0)
        moves = {access: _moves(machine.spill_code[access], access) for access in spill.accesses}
        home = _home(bank, [move for made in moves.values() for move in made])
        kind, reason = _cause(recording, spill, bank)
        at = None if spill.culprit is None else places.get(spill.culprit)
        fresh = Spill(line, BANK_NAMES[bank], 0, home, reason, at, [], [])
        group = groups.setdefault((line, bank, home, kind), fresh)
        if at is not None and at < (group.forced_at or 0):
            group.forced_at, group.reason = at, reason
        group.registers += spill.register not in counted
        counted.add(spill.register)
        for access, made in moves.items():
            indices = group.stores if access.kind == code.SPILL else group.reloads
            indices += [recording.index[move] for move in made if move in recording.index]
    for group in groups.values():
        group.stores, group.reloads = sorted(set(group.stores)), sorted(set(group.reloads))
        for index in group.stores + group.reloads if group.line > 0 else []:
            if group.line not in instructions[index].lines:
                instructions[index].lines.append(group.line)

    def cost(group: Spill) -> tuple[bool, list[int]]:
        depths = [instructions[index].depth for index in group.stores + group.reloads]
        return group.home == "scratch", sorted(depths, reverse=True)

    return sorted(groups.values(), key=cost, reverse=True)


def _moves(run: list[Operation], access: Operation) -> list[Operation]:
    """Those of a run of spill code that move this access's register."""
    if access.kind == code.SPILL:
        return [move for move in run if touches(move.sources, access.sources[0].place, 1)]
    return [move for move in run if touches(move.results, access.results[0].place, 1)]


def _home(bank: int, moves: list[Operation]) -> str:
    if bank == SCALAR:
        return "VGPR lanes"
    in_memory = bank == ACCUMULATOR or any(move.flags & Flag.VMEM for move in moves)
    return "scratch" if in_memory else "AGPRs"


def _cause(recording: Recording, spill: code.Spill, bank: int) -> tuple[str, str]:
    """The kind of cause, and the cause in words."""
    pressure, culprit, name = recording.pressures[bank], spill.culprit, BANK_NAMES[bank]
    room = f"there is room for {spill.room}"
    if isinstance(culprit, Operation) and culprit.clobbers:
        words = f"it is live across a call or inline assembly, which too few {name} survive"
        return "clobber", words
    if culprit is None or culprit not in pressure.points:
        return "pressure", f"up to {pressure.peak} {name} are live and {room}"
    point = pressure.points[culprit]
    if isinstance(culprit, Block):
        blocks = list(recording.scheduled)
        last = recording.latches.get(culprit)
        if last is not None:
            after = [pressure.points[b] for b in blocks[last + 1 :] if b in pressure.points]
            most = max(pressure.counts[point : min(after, default=len(pressure.counts))])
            return "loop", f"it stays out of a loop, where up to {most} {name} are live and {room}"
        return "pressure", f"{pressure.counts[point]} {name} are live where paths meet and {room}"
    live = max(pressure.counts[point : point + 2])
    if live <= spill.room:
        return "tuple", f"{culprit.name} needs free {name} beside the {live} live ones, and {room}"
    return "pressure", f"{live} {name} are live and {room}, so what is needed last goes"
