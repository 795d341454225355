"""Turns a run's profile into rows for instructions and source lines, for `run` and `explain`."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.ir.locations import Position
from wavesmith.mc.decoder import decode
from wavesmith.mc.printer import format_instruction
from wavesmith.reports.model import Costs, InstructionCost, LineCost, MainLoop, Program
from wavesmith.reports.sources import excerpt
from wavesmith.sim.timing.profile import Loop, Profile

if TYPE_CHECKING:
    from wavesmith.sim.launch import Report

Place = tuple[str, int]  # a file and a line
Texts = dict[str, dict[int, str]]  # by file and line

_NOWHERE: Place = ("", 0)


def with_costs(
    program: Program, code: CodeObject, report: "Report", folders: Sequence[str]
) -> Program:
    """Lines are those of the source or, if the IR names none, of the IR."""
    known = {f.address + each.offset: each for f in program.functions for each in f.instructions}
    if not program.ir:
        costs, sources = costs_of_code(code, report, program.file, folders)
        program = replace(program, sources=sources)
    else:
        lines = {at: each.lines[0] for at, each in known.items() if max(each.lines[:1] or [0]) > 0}
        found = {at: program.positions.get(line) for at, line in lines.items()}
        places, texts = {at: (p.file, p.line) for at, p in found.items() if p}, program.sources
        if not places:
            places = {at: (program.file, line) for at, line in lines.items()}
            texts = {program.file: dict(enumerate(program.ir, 1))}
        costs = _costs(code, report, places, texts)
    for row in costs.instructions:
        if row.address in known:  # where a branch has its label
            row.text = known[row.address].text
    return replace(program, profile=costs)


def costs_of_code(
    code: CodeObject, report: "Report", file: str, folders: Sequence[str]
) -> tuple[Costs, Texts]:
    """By the code object's debug information. Sources are also looked for beside `file`."""
    places: dict[int, Place] = {}
    used: dict[str, list[int]] = defaultdict(list)
    for address in _profile(code, report).instructions:
        poll()
        frames = [frame for frame in code.source(address) if frame.line and frame.file]
        for frame in [each for each in frames if each.file == frames[-1].file][:1]:
            places[address] = frame.file, frame.line
            used[frame.file].append(frame.line)
    texts = {name: excerpt(Position(name, 0, 0), used[name], file, folders) for name in used}
    return _costs(code, report, places, texts), texts


def _profile(code: CodeObject, report: "Report") -> Profile:
    profile = getattr(report, "profile", None)
    if not isinstance(profile, Profile):
        raise Error("this needs the report of a launch that ran with profile=True")
    if profile.checksum != zlib.crc32(code.elf):
        raise Error(
            f"this profile of {profile.kernel!r} is of other code; run the explanation's `code`",
            code.name,
        )
    return profile


def _costs(code: CodeObject, report: "Report", places: dict[int, Place], texts: Texts) -> Costs:
    profile = _profile(code, report)
    sums = _Sums(profile)
    members: dict[Place, list[int]] = defaultdict(list)
    for address in profile.instructions:
        members[places.get(address, _NOWHERE)].append(address)
    indices = {place: index for index, place in enumerate(sorted(members))}
    lines = [
        LineCost(
            **sums.of(members[file, line]),
            file=file,
            line=line,
            text=texts.get(file, {}).get(line, "").strip(),
        )
        for file, line in indices
    ]
    image, target = bytes(code.image(0)), code.kernels[profile.kernel].target
    instructions = []
    for address, each in profile.instructions.items():
        poll()
        inst = decode(image, address, target)
        instructions.append(
            InstructionCost(
                **sums.of([address]),
                address=address,
                text="" if inst is None else format_instruction(inst, target),
                count=each.count,
                source=indices[places.get(address, _NOWHERE)],
            )
        )
    return Costs(
        kernel=profile.kernel,
        cycles=profile.cycles,
        share=profile.share,
        waves_per_simd=profile.waves_per_simd,
        busy=profile.busy,
        causes=sums.of(profile.instructions)["cycles"],
        instructions=instructions,
        lines=lines,
        loop=None if profile.loop is None else _main_loop(profile.loop, sums),
        launch_cycles=report.cycles,
    )


class _Sums:
    def __init__(self, profile: Profile) -> None:
        self.instructions = profile.instructions
        self.total = sum(sum(each.cycles.values()) for each in self.instructions.values())
        self.waited_for: Counter[int] = Counter()
        for each in self.instructions.values():
            self.waited_for.update(each.awaited)

    def of(self, addresses: Iterable[int]) -> dict[str, Any]:
        """The fields of a `Cost`."""
        rows = {address: self.instructions[address] for address in addresses}
        cycles: Counter[str] = Counter()
        awaited: Counter[int] = Counter()
        for each in rows.values():
            cycles.update(each.cycles)
            awaited.update(each.awaited)
        return {
            "share": cycles.total() / self.total,
            "cycles": {cause: round(total, 2) for cause, total in cycles.most_common()},
            "awaited": awaited.most_common(),
            "waited_for": sum(self.waited_for[address] for address in rows),
            "conflicts": sum(each.conflicts for each in rows.values()),
            "cache_lines": sum(each.lines for each in rows.values()),
            "l1_misses": sum(each.l1_misses for each in rows.values()),
            "l2_misses": sum(each.l2_misses for each in rows.values()),
        }


def _main_loop(loop: Loop, sums: _Sums) -> MainLoop:
    cost = sums.of(loop.addresses)
    waves = {wave: n for n, wave in enumerate(sorted({span.wave for span in loop.timeline}))}
    zero = min(span.start for span in loop.timeline)
    return MainLoop(
        header=loop.header,
        addresses=list(loop.addresses),
        rounds=loop.rounds,
        waves=loop.waves,
        cycles=loop.cycles,
        bound=loop.bound,
        bound_by=max(loop.bounds, key=loop.bounds.__getitem__),
        bounds=loop.bounds,
        busy={unit: loop.busy(unit) for unit in loop.bounds},
        share=cost["share"],
        causes=cost["cycles"],
        timeline=[
            (
                waves[span.wave],
                span.address,
                span.start - zero,
                span.end - zero,
                span.cause,
                span.holds,
                max(span.until - zero, 0),
            )
            for span in loop.timeline
        ],
    )
