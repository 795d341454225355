"""An explanation as text for a terminal."""

from collections import Counter
from itertools import groupby
from operator import attrgetter

from wavesmith.errors import Error, printable
from wavesmith.machine.pressure import describe_line
from wavesmith.reports.model import Comparison, Function, Live, Pressure, Program, Wait
from wavesmith.reports.profile_text import write_profile
from wavesmith.reports.sources import NAME
from wavesmith.reports.wording import counted, short_place
from wavesmith.reports.writer import Writer

_CHAINS_SHOWN = 3
_PLOT_HEIGHT = 6
_BARS = " ▁▂▃▄▅▆▇█"


def as_text(
    program: Program,
    other: Program | None,
    comparisons: list[Comparison],
    full: bool,
    listing: bool,
    width: int,
) -> str:
    writer = _Writer(program, full, width)
    writer.say(title(program), 0)
    has_kernels = any(function.resources for function in program.functions)
    shown = [f for f in program.functions if f.resources or full or not has_kernels]
    for function in shown:
        writer.function(function)
        if listing:
            writer.listing(function)
        for comparison in comparisons:
            if other is not None and comparison.names[0] == function.name:
                writer.comparison(comparison, other)
                writer.profile(other, comparison.names[1], "the other ")
    if rest := program.functions[len(shown) :]:
        writer.heading("Other functions (--kernel NAME shows one)")
        sizes = [(f, counted(len(f.instructions), "instruction")) for f in rest]
        writer.table([[size, counted(len(f.spills), "spill"), f.name] for f, size in sizes], "rr")
    return writer.text()


def title(program: Program) -> str:
    options = [f"{name}={value}" for name, value in program.options.items()]
    return ", ".join([f"{program.file} for {program.target}", *options])


def why(program: Program, value: str, width: int) -> str:
    """A line that was folded into others is answered through its operands."""
    writer = _Writer(program, True, width)
    if not program.ir:
        raise Error("only IR says why a value is divergent", program.file)
    is_line = value.isascii() and value.isdecimal() and len(value) < 10
    lines = [int(value)] if is_line else _definitions(program, value)
    if not lines or not 0 < lines[0] <= len(program.ir):
        raise Error(f"no line of the IR is or defines {value!r}", program.file)
    for line in lines:
        answered = [function for function in program.functions if writer.answer(function, line)]
        if not answered and _is_shown(program, line):
            writer.heading(f"Line {line} leaves no operation of its own: {writer.value(line)}")
            for name in dict.fromkeys(NAME.findall(program.ir[line - 1].split("=", 1)[-1])):
                for operand in [each for each in _definitions(program, name) if each < line][-1:]:
                    for function in program.functions:
                        writer.answer(function, operand)
    if not writer.rows:
        raise Error(f"nothing is left of {value!r} in the code that is shown", program.file)
    return writer.text().lstrip("\n")


def _is_shown(program: Program, line: int) -> bool:
    starts = [start for start in _lines_starting(program, "define") if start <= line]
    return any([function.line] == starts[-1:] for function in program.functions)


def _definitions(program: Program, name: str) -> list[int]:
    return _lines_starting(program, f"%{name.removeprefix('%')} = ")


def _lines_starting(program: Program, start: str) -> list[int]:
    return [line for line, text in enumerate(program.ir, 1) if text.lstrip().startswith(start)]


class _Writer(Writer):
    def __init__(self, program: Program, full: bool, width: int) -> None:
        super().__init__(full, width)
        self.program = program

    def where(self, line: int) -> str:
        place = self.program.positions.get(line)
        source = "" if place is None else f" ({short_place(place.file, place.line)})"
        return f"line {line}{source}" if line > 0 else ""

    def value(self, line: int) -> str:
        return describe_line(line, self.program.ir)

    def source(self, file: str, line: int) -> str:
        return self.program.sources[file].get(line, "").strip()

    def spot(self, function: Function, index: int) -> str:
        instruction = function.instructions[index]
        loop = ["in a loop"] if instruction.depth else []
        lines = [self.where(line) for line in instruction.lines[:1]]
        return ", ".join([f"#{index}", *lines, *loop]) + f": {instruction.text}"

    def function(self, function: Function) -> None:
        size = counted(len(function.instructions), "instruction")
        looped = sum(each.depth > 0 for each in function.instructions)
        loops = f", {looped:,} of them in {counted(len(function.loops), 'loop')}" * (looped > 0)
        kind = "Kernel" if function.resources else "Function"
        self.heading(f"{kind} {function.name}: {size}{loops}; {function.code_bytes:,} bytes")
        if used := function.resources:
            agprs = f" ({used.agprs} of them AGPRs)" * (used.agprs > 0)
            registers = f"{counted(used.vgprs, 'VGPR')}{agprs}, {counted(used.sgprs, 'SGPR')}"
            self.say(
                f"{registers}, {used.lds_bytes:,} bytes of LDS, "
                f"{used.scratch_bytes:,} bytes of scratch per lane"
            )
            waves = f"Occupancy: {used.occupancy} of {used.most_waves} waves per SIMD."
            self.say(" ".join([waves, *used.advice]))
        self.profile(self.program, function.name)
        for pressure in function.pressure:
            is_spilled = any(spill.bank == pressure.bank for spill in function.spills)
            self.pressure(function, pressure, pressure.bank != "SGPRs" or is_spilled or self.full)
        self.spills(function)
        self.waits(function)
        self.hazards(function)
        self.branches(function)

    def profile(self, program: Program, name: str, which: str = "") -> None:
        if program.profile is not None and program.profile.kernel == name:
            (kernel,) = [function for function in program.functions if function.name == name]
            numbers = {
                kernel.address + each.offset: f"#{at}"
                for at, each in enumerate(kernel.instructions)
            }
            write_profile(self, program.profile, numbers, which)

    def pressure(self, function: Function, pressure: Pressure, in_detail: bool) -> None:
        limit = f"the limit is {pressure.limit}, {pressure.limit_reason}"
        self.heading(f"{pressure.bank} live: at most {pressure.peak}; {limit}")
        if not in_detail or not pressure.peak:
            return
        self.plot(function, pressure)
        self.add(f"  The peak is at {self.spot(function, pressure.peak_at)}")
        live = pressure.live_at_peak
        self.by_source(live)
        self.add("  Live there:")
        rows = [[str(v.registers), self.where(v.line), self.value(v.line)] for v in self.cut(live)]
        if rest := live[len(rows) :]:
            registers = sum(value.registers for value in rest)
            rows.append([str(registers), "", f"from {counted(len(rest), 'other line')}"])
        self.table(rows, "rl")

    def by_source(self, live: list[Live]) -> None:
        totals: Counter[tuple[str, int]] = Counter()
        for value in live:
            if place := self.program.positions.get(value.line):
                totals[place.file, place.line] += value.registers
        if totals:
            self.add("  Live there, by source line:")
            rows = [
                [str(registers), short_place(file, line), self.source(file, line)]
                for (file, line), registers in self.cut(totals.most_common())
            ]
            self.table(rows, "rl")
            self.more(list(totals))

    def plot(self, function: Function, pressure: Pressure) -> None:
        length = len(pressure.counts)
        count = min(length, self.width - 16)
        columns = [range(length * n // count, length * (n + 1) // count) for n in range(count)]
        eighths = [
            -(-8 * _PLOT_HEIGHT * max(pressure.counts[at] for at in column) // pressure.peak)
            for column in columns
        ]
        for row in reversed(range(_PLOT_HEIGHT)):
            label = pressure.peak if row == _PLOT_HEIGHT - 1 else "" if row else 0
            bars = "".join(_BARS[min(max(height - 8 * row, 0), 8)] for height in eighths)
            self.add(f"{label:>9} │{bars}")
        spills = [spill for spill in function.spills if spill.bank == pressure.bank]
        marks = {
            "loops": {at for at, each in enumerate(function.instructions) if each.depth},
            "spills": {at for spill in spills for at in spill.stores},
            "reloads": {at for spill in spills for at in spill.reloads},
        }
        for name, marked in marks.items():
            if marked:
                strip = "".join(" " if marked.isdisjoint(column) else "━" for column in columns)
                self.add(f"{name:>9} │{strip}")

    def spills(self, function: Function) -> None:
        if not function.pressure:
            return
        homes: Counter[tuple[str, str]] = Counter()
        for spill in function.spills:
            homes[spill.bank, spill.home] += spill.registers
        totals = [f"{counted(n, bank[:-1])} to {home}" for (bank, home), n in homes.items()]
        self.heading(f"Spills: {', '.join(totals) or 'none'}")
        for (at, reason), alike in groupby(
            self.cut(function.spills), attrgetter("forced_at", "reason")
        ):
            if at is not None:
                self.add(f"  Forced out at {self.spot(function, at)}")
            self.say(f"because {reason}:", 2)
            rows = []
            for spill in alike:
                moves = spill.stores + spill.reloads
                looped = sum(function.instructions[at].depth > 0 for at in moves)
                what = f"  {counted(spill.registers, spill.bank[:-1])} to {spill.home}"
                cost = f"{counted(len(moves), 'move')}, {looped} in loops"
                rows.append([what, cost, self.where(spill.line), self.value(spill.line)])
            self.table(rows, "lll")
        self.more(function.spills)

    def waits(self, function: Function) -> None:
        def urgency(wait: Wait) -> tuple[int, bool, int]:
            """Memory is far slower than LDS, and a wait hurts most close to its access."""
            accesses = [a for a in wait.awaited if a.access is not None]
            units = [function.instructions[a.access or 0].unit for a in accesses]
            distance = min([a.distance or 0 for a in accesses], default=1 << 30)
            return -function.instructions[wait.at].depth, "memory" not in units, distance

        waits = sorted(function.waits, key=urgency)
        order = "; first those in loops, for memory, and nearest their access" * (len(waits) > 1)
        self.heading(f"Waits: {len(waits) or 'none'}{order}")
        for wait in self.cut(waits):
            self.add(f"  {self.spot(function, wait.at)}")
            self.say(wait.reason, 6)
        self.more(waits)

    def hazards(self, function: Function) -> None:
        hazards = function.hazards
        states = counted(sum(hazard.wait_states for hazard in hazards), "wait state")
        self.heading(f"Nops: {len(hazards)}, for {states}" if hazards else "Nops: none")
        rules = Counter(hazard.rule for hazard in hazards)
        for rule, count in rules.most_common():
            self.say(f"{count}: {rule}")
            alike = sorted((h for h in hazards if h.rule == rule), key=lambda h: -h.wait_states)
            for hazard in self.cut(alike, 1):
                self.add(f"      {self.spot(function, hazard.at)}")
                if hazard.reason != rule:
                    self.say(hazard.reason, 10)

    def branches(self, function: Function) -> None:
        if not function.pressure:
            return
        lines = function.divergence.branches
        self.heading(f"Divergent branches: {len(lines) or 'none'} (--why %NAME explains any value)")
        for line in self.cut(lines, _CHAINS_SHOWN):
            self.chain(function, line)
        self.more(lines, _CHAINS_SHOWN)

    def chain(self, function: Function, line: int) -> None:
        indent = 2
        for link in function.divergence.chain(line):
            self.add(f"{' ' * indent}{self.where(link.line) or 'line ?'}  {self.value(link.line)}")
            if link.kind != "data":
                self.say(link.reason + ":" * (link.cause is not None), 8)
            indent = 4

    def answer(self, function: Function, line: int) -> bool:
        divergence = function.divergence
        if line in divergence.divergent:
            self.heading(
                f"In {function.name}, line {line} is divergent. Each line follows from the next:"
            )
            self.chain(function, line)
        elif line in divergence.uniform:
            self.heading(f"In {function.name}, all that is left of line {line} is uniform:")
            self.table([[self.where(line), self.value(line)]], "")
        return line in divergence.divergent or line in divergence.uniform

    def listing(self, function: Function) -> None:
        """Source and IR are comments, given where they change."""
        notes = {wait.at: [wait.reason] for wait in function.waits}
        notes |= {hazard.at: [hazard.reason] for hazard in function.hazards}
        for spill in function.spills:
            for what, indices in (("spill to", spill.stores), ("reload from", spill.reloads)):
                notes |= {at: [f"{what} {spill.home}"] for at in indices}
        profile = self.program.profile
        shares = {row.address: row.share for row in profile.instructions} if profile else {}
        columns = ["the VGPRs live before spilling"] * bool(function.pressure)
        columns += ["each instruction's share of the wave-cycles"] * bool(shares)
        self.heading(f"Code, with {' and '.join(columns)}" if columns else "Code")
        lines: list[int] = []
        source = None
        for index, instruction in enumerate(function.instructions):
            if instruction.label:
                self.add(f"{instruction.label}:")
            for line in [line for line in instruction.lines if line not in lines]:
                place = self.program.positions.get(line)
                if place is not None and (place.file, place.line) != source:
                    source = (place.file, place.line)
                    self.add(f"; {place.file}:{place.line}  {self.source(*source)}")
                self.add(f";{line:>12}  {self.value(line)}")
            lines = instruction.lines or lines
            live = function.pressure[0].counts[index] if function.pressure else ""
            share = shares.get(function.address + instruction.offset)
            figures = f"{f'#{index}':>7} {live:>5}{'' if share is None else f'{share:.1%}':>6}"
            self.rows.append(printable(f"{figures}{'  ' * bool(shares)}{instruction.text}"))
            for note in notes.get(index, []):
                self.say(f"^ {note}", 21)

    def comparison(self, comparison: Comparison, other: Program) -> None:
        self.heading(f"Compared with {comparison.names[1]} in {title(other)}")
        opcodes = list(comparison.opcodes.items())
        rows = [["", "this", "other", "this - other"]]
        for name, (ours, theirs) in [*comparison.figures.items(), *self.cut(opcodes)]:
            rows.append(
                [name, f"{ours:,}", f"{theirs:,}", f"{ours - theirs:+,}" * (ours != theirs)]
            )
        self.table(rows, "lrrr")
        self.more(opcodes)
