"""Finds the main loop in what one SIMD ran, and works out its pace, its bounds and a timeline.

Loops are found in the waves' paths, so that anyone's code will do, however it is laid out: when a
wave comes back to a bundle, all since its last visit there is one round.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from wavesmith.sim.emulator.memory import code_offset
from wavesmith.sim.timing import work
from wavesmith.sim.timing.profile import UNITS, Loop, Span
from wavesmith.sim.timing.work import Bundle

_FAIR_PART = 0.25
_HELD = {
    work.MATRIX: "matrix",
    work.LDS: "LDS",
    work.MEMORY: "memory",
    work.SCALAR_MEMORY: "memory",
}


class Visit(NamedTuple):
    """A wave's stall at a bundle or, with no cause, its issue."""

    wave: int
    bundle: Bundle
    start: int
    end: int
    cause: str
    done: int = 0  # of an access: when it is complete,
    demand: dict[str, float] = {}  # and the cycles that it takes of each unit  # noqa: RUF012


def _find(visits: list[Visit]) -> tuple[int, set[int]] | None:
    """The main loop's header and the addresses of its bundles."""
    stacks: dict[int, dict[tuple[int, ...], int]] = defaultdict(dict)  # the time at each place
    calls: dict[int, tuple[int, ...]] = defaultdict(tuple)  # a callee's places differ by caller
    clocks: dict[int, int] = {}
    weights: Counter[int] = Counter()
    bodies: dict[int, set[int]] = defaultdict(set)
    for wave, bundle, start, end, cause, *_ in visits:
        if cause:
            continue
        stack, place = stacks[wave], (bundle.address, *calls[wave])
        while place in stack:
            (address, *_), cycles = stack.popitem()
            weights[bundle.address] += cycles
            bodies[bundle.address].add(address)
        stack[place], clocks[wave] = end - clocks.get(wave, start), end
        if bundle.returns_to:
            calls[wave] += (bundle.returns_to,)
        elif calls[wave][-1:] == (bundle.jumps_to,):
            calls[wave] = calls[wave][:-1]
    if not weights:
        return None
    header = max(weights, key=weights.__getitem__)
    body: set[int] = set()
    waiting = [header]
    while waiting:
        new = bodies[waiting.pop()] - body
        body |= new
        waiting += new
    return header, body


def _spans(visit: Visit) -> Iterator[Span]:
    wave, bundle, start = visit.wave, visit.bundle, visit.start
    if visit.cause:
        yield Span(
            wave, code_offset(bundle.sufferers(visit.cause)[0]), start, visit.end, visit.cause
        )
        return
    held = _HELD.get(bundle.kind, ""), visit.done or (bundle.matrix and start + bundle.matrix)
    for address, cycles, cause in bundle.parts:
        if cycles:
            yield Span(wave, code_offset(address), start, start + cycles, cause, *held)
        start, held = start + cycles, ("", 0)


def _timeline(visits: list[Visit], times: list[int]) -> tuple[Span, ...]:
    """What was issued before the round and is not yet complete has a span of no length."""
    middle = (len(times) - 1) // 2
    first, last = times[middle : middle + 2]
    near = [v for v in visits if v.start < last and max(v.end + v.bundle.matrix, v.done) > first]
    spans = [span for visit in near for span in _spans(visit)]
    return tuple(
        replace(span, start=max(span.start, first), end=min(max(span.end, first), last))
        for span in sorted(spans, key=lambda span: (span.wave, span.start))
        if span.start < last and max(span.end, span.until) > first
    )


def _settled(inside: list[Visit]) -> tuple[list[Visit], int, int]:
    """The issues while many waves are in the loop, how long that lasts, and how many they are.

    That is the largest crowd that sees a fair part of the work. A wave's visits follow each other
    without a gap for as long as it stays in the loop.
    """
    changes: Counter[int] = Counter()
    for visit in inside:
        changes[visit.start] += 1
        changes[visit.end] -= 1
    times = sorted(time for time, change in changes.items() if change)
    crowds = list(accumulate(changes[time] for time in times))
    seen = [(visit, crowds[bisect(times, visit.start) - 1]) for visit in inside if not visit.cause]
    least = sorted((crowd for _, crowd in seen), reverse=True)[int(len(seen) * _FAIR_PART)]
    cycles = sum(b - a for (a, b), n in zip(pairwise(times), crowds, strict=False) if n >= least)
    return [visit for visit, crowd in seen if crowd >= least], cycles, max(crowds)


def main_loop(visits: list[Visit], sharing: dict[str, float]) -> Loop | None:
    """`sharing` says, of a unit that is not the SIMD's own, how many like SIMDs it serves."""
    if (found := _find(visits)) is None:
        return None
    header, body = found
    starts = defaultdict(list)  # of each wave's rounds
    for visit in visits:
        if visit.bundle.address == header and not visit.cause:
            starts[visit.wave].append(visit.start)
    times = next(each for each in starts.values() if len(each) > 1)
    warm = times[len(times) > 2]  # the first round waits for what the prologue loads
    inside = [visit for visit in visits if visit.bundle.address in body and visit.start >= warm]
    issues = [visit for visit in inside if not visit.cause]
    settled, cycles, waves = _settled(inside)
    rounds = sum(visit.bundle.address == header for visit in issues) * len(settled) / len(issues)
    demand: Counter[str] = Counter()
    for visit in settled:
        demand.update(visit.bundle.demand())
        demand.update(visit.demand)
    needs = {name: demand[name] * sharing.get(name, 1) for name in UNITS}
    needs["issue"] = demand["issue"] / waves
    # More than all the time would mean that the other SIMDs were not doing the same.
    bounds = {name: min(need, cycles) / rounds for name, need in needs.items()}
    pace = cycles / rounds
    bundles = {visit.bundle for visit in visits if visit.bundle.address in body}
    addresses = sorted({code_offset(part.address) for bundle in bundles for part in bundle.parts})
    timeline = _timeline(visits, times)
    total = sum(map(len, starts.values()))
    return Loop(code_offset(header), tuple(addresses), total, waves, pace, bounds, timeline)
