"""A profile as text for a terminal."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

from wavesmith.reports.model import Cost, Costs, InstructionCost, MainLoop
from wavesmith.reports.wording import counted, short_place
from wavesmith.reports.writer import Writer
from wavesmith.sim.timing.profile import CAUSES

Row = TypeVar("Row", bound=Cost)

_BAR = 20  # characters
_ACCESSES_SHOWN = 5
_AWAITED_SHOWN = 2
_LEAST_SHOWN = 0.005  # a cause's share of a row
_LEVELS = " ▁▂▃▄▅▆▇█"
_BOUNDS = {"issue": "the rate of issue", "LDS": "LDS", "L1": "L1", "L2": "L2", "memory": "memory"}
_MARKS = {
    "issue": "#",
    "dependence": "d",
    "vector unit": "v",
    "scalar unit": "s",
    "matrix unit": "M",
    "LDS queue": "l",
    "bank conflict": "X",
    "memory queue": "q",
    "wait": ".",
    "barrier": "|",
}


def profile_text(costs: Costs, full: bool, width: int) -> str:
    writer = Writer(full, width)
    write_profile(writer, costs, {})
    return writer.text()


def write_profile(out: Writer, costs: Costs, names: Mapping[int, str], which: str = "") -> None:
    """`names` has what to call an instruction in place of its address."""
    profile = _ProfileWriter(out, costs, names)
    profile.summary(which)
    if costs.loop is not None:
        profile.loop(costs.loop)
        profile.timeline(costs.loop)
    profile.lines()
    profile.crowding()
    profile.instructions()
    profile.accesses()


def _bar(share: float) -> str:
    whole, eighths = divmod(round(8 * _BAR * min(share, 1)), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _traffic(row: InstructionCost) -> list[str]:
    """Of an access, each time that it runs."""
    facts = []
    if row.conflicts:
        facts.append(f"{row.conflicts / row.count:.3g} cycles of bank conflicts")
    if lines := row.cache_lines:
        facts.append(
            f"{lines / row.count:.3g} cache line{'s' * (lines != row.count)}, of which "
            f"{row.l1_misses / lines:.0%} miss L1 and {row.l2_misses / lines:.0%} miss L2"
        )
    return [f"each time: {'; '.join(facts)}"] * bool(facts)


class _ProfileWriter:
    def __init__(self, out: Writer, costs: Costs, names: Mapping[int, str]) -> None:
        self.out = out
        self.costs = costs
        self.names = names
        self.rows = {row.address: row for row in costs.instructions}
        self.total = sum(costs.causes.values())

    def spot(self, address: int) -> str:
        row = self.rows[address]
        line = self.costs.lines[row.source]
        place = f" ({short_place(line.file, line.line)})" * (line.line > 0)
        return f"{self.names.get(address) or hex(address)}{place}: {row.text}"

    def summary(self, which: str) -> None:
        out, costs, loop = self.out, self.costs, self.costs.loop
        waves = counted(costs.waves_per_simd, "wave")
        out.heading(
            f"Profile of {which}{costs.kernel}: {costs.launch_cycles:,} cycles of one compute "
            f"unit, with up to {waves} on a SIMD"
        )
        if costs.share < 1:
            out.say(f"A sample of {costs.share:.1%} of the launch's instructions was timed.")
        elif costs.share > 1:
            out.say(f"The launch was timed {costs.share:.3g} times over, to keep the unit full.")
        out.heading("How busy each unit is")
        rows = [["", "launch", "", "main loop" * bool(loop)]]
        for unit, share in costs.busy.items():
            within = [f"{loop.busy[unit]:.0%}", _bar(loop.busy[unit])] if loop else [""]
            rows += [[unit, f"{share:.0%}", _bar(share), *within]] * (share > 0)
        out.table(rows, "lrlr")
        out.heading(f"Wave-cycles by cause: {self.total:,.0f} in all")
        rows = [["", "launch", "", "main loop" * bool(loop)]]
        for cause, cycles in costs.causes.items():
            share = cycles / self.total
            looped = f"{loop.causes.get(cause, 0) / sum(loop.causes.values()):.1%}" if loop else ""
            rows.append([cause, f"{share:.1%}", _bar(share), looped, CAUSES[cause]])
        out.table(rows, "lrlr")

    def loop(self, loop: MainLoop) -> None:
        out = self.out
        setter = _BOUNDS.get(loop.bound_by, f"the {loop.bound_by} unit")
        out.heading(
            f"Main loop: {loop.cycles:,.0f} cycles a round; "
            f"its lower bound is {loop.bound:,.0f}, set by {setter}"
        )
        if loop.busy["matrix"]:
            out.say(f"The matrix unit is {loop.busy['matrix']:.0%} busy.")
        if loop.waves > 1:
            out.say(
                f"That is the SIMD's time for each round. {loop.waves} waves share it, "
                f"so a wave's own round lasts {loop.waves * loop.cycles:,.0f} cycles on average."
            )
        bounds = sorted(loop.bounds.items(), key=lambda each: -each[1])
        listed = ", ".join(f"{unit} {cycles:,.0f}" for unit, cycles in bounds if round(cycles))
        out.say(f"Cycles that a round needs: {listed}.")
        size = counted(len(loop.addresses), "instruction")
        out.add(
            f"  {size}, with {loop.share:.0%} of the wave-cycles, from {self.spot(loop.header)}"
        )

    def timeline(self, loop: MainLoop) -> None:
        """A wave's row has the main cause in each column, and a unit's row how much is in it."""
        length = max(span[3] for span in loop.timeline)
        step = -(-length // (self.out.width - 22))
        columns = -(-length // step)
        waves: dict[int, list[Counter[str]]] = {}
        held: dict[str, list[Counter[str]]] = {}

        def spread(row: list[Counter[str]], what: str, start: int, end: int) -> None:
            for n in range(start // step, -(-end // step)):
                row[n][what] += min(end, (n + 1) * step) - max(start, n * step)

        for wave, _, start, end, cause, holds, until in loop.timeline:
            if wave not in waves:
                waves[wave] = [Counter() for _ in range(columns)]
            spread(waves[wave], cause, start, end)
            if holds:
                if holds not in held:
                    held[holds] = [Counter() for _ in range(columns)]
                spread(held[holds], holds, start, min(until, length))
        self.out.heading(
            f"One wave's round, and the rest of its SIMD: {length:,} cycles, {step:,} to a column"
        )
        causes = {n: [max(c, key=c.__getitem__, default="") for c in waves[n]] for n in waves}
        for wave, row in causes.items():
            self.out.add(f"{f'wave {wave}':>18} │{''.join(_MARKS.get(c, ' ') for c in row)}")
        for unit in sorted(held, key=lambda name: (name != "matrix", name)):
            amounts = [column.total() for column in held[unit]]
            most = max(*amounts, step)
            label = "matrix unit" if unit == "matrix" else f"{unit} in flight"
            self.out.add(f"{label:>18} │{''.join(_LEVELS[-(-8 * n // most)] for n in amounts)}")
        used = {cause for row in causes.values() for cause in row}
        self.out.say(
            "   ".join(f"{_MARKS[cause]} {cause}" for cause in _MARKS if cause in used), 20
        )

    def ranked(
        self, rows: Sequence[Row], title: Callable[[Row], str], notes: Callable[[Row], list[str]]
    ) -> None:
        rows = sorted([row for row in rows if row.share], key=lambda row: -row.share)
        for row in self.out.cut(rows):
            total = sum(row.cycles.values())
            parts = [(cause, cycles / total) for cause, cycles in row.cycles.items()]
            split = ", ".join(f"{n:.0%} {cause}" for cause, n in parts if n >= _LEAST_SHOWN)
            self.out.add(f"  {row.share:6.1%}  {title(row)}")
            self.out.say(split, 12)
            for address, cycles in self.out.cut(row.awaited, _AWAITED_SHOWN):
                if cycles / total >= _LEAST_SHOWN:
                    self.out.add(f"{'':12}{cycles / total:.0%} waiting for {self.spot(address)}")
            for note in notes(row):
                self.out.say(note, 12)
        self.out.more(rows)

    def lines(self) -> None:
        if not any(row.line for row in self.costs.lines):
            self.out.heading("Source lines: the code has no debug information")
            return
        self.out.heading("Source lines, by their share of the wave-cycles")
        self.ranked(
            self.costs.lines,
            lambda row: (
                f"{short_place(row.file, row.line)}  {row.text}" if row.line else "(no line)"
            ),
            lambda row: (
                [f"LDS lost {row.conflicts:,} cycles to its bank conflicts"] * bool(row.conflicts)
            ),
        )

    def crowding(self) -> None:
        """Older waves go first, so where a wave queues says little about what it queues behind."""
        if next(iter(self.costs.causes)) != "vector unit":
            return
        self.out.heading(
            "Waves mostly queue for the vector unit, and that time gathers wherever the youngest "
            "stand. What keeps the unit busy shows in the cycles of issue."
        )
        rows = sorted(
            [
                (r.cycles.get("issue", 0), r.file, r.line, r.text)
                for r in self.costs.lines
                if r.line
            ],
            reverse=True,
        )
        total = self.costs.causes["issue"]
        self.out.table(
            [
                [f"{n / total:6.1%}", short_place(file, line), text]
                for n, file, line, text in self.out.cut(rows)
            ],
            "rl",
        )
        self.out.more(rows)

    def instructions(self) -> None:
        self.out.heading("Instructions, by their share of the wave-cycles")
        self.ranked(self.costs.instructions, lambda row: self.spot(row.address), _traffic)

    def accesses(self) -> None:
        lost = sum(row.conflicts for row in self.costs.instructions)
        conflicts = f"Bank conflicts: LDS lost {lost:,} cycles; by their share of that"
        for heading, field, total in (
            ("Accesses, by the share of the wave-cycles spent waiting", "waited_for", self.total),
            (conflicts, "conflicts", lost),
        ):
            amount = attrgetter(field)
            rows = sorted(filter(amount, self.costs.instructions), key=amount, reverse=True)
            if rows:
                self.out.heading(heading)
            for row in self.out.cut(rows, _ACCESSES_SHOWN):
                self.out.add(f"  {amount(row) / total:6.1%}  {self.spot(row.address)}")
                for note in _traffic(row):
                    self.out.say(note, 12)
            self.out.more(rows, _ACCESSES_SHOWN)
