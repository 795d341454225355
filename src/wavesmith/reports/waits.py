"""Which access each wait is for, and which instruction needs it, from the decoded code alone."""

from collections.abc import Callable
from itertools import islice

from wavesmith.checking.lint.steps import Step
from wavesmith.checking.lint.waits import Counters, Event, State, outstanding
from wavesmith.reports.listing import Listing
from wavesmith.reports.model import Awaited, Wait
from wavesmith.reports.wording import counted, first_run
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

_NEARBY = 10  # a compiler joins the waits of so many instructions into one
_FAR = 500
_CALLER = "for what the caller may have left outstanding"
_ORDERING = "a fence, an atomic or a volatile access asks for this"


def _fills_lds(event: Event) -> bool:
    step = event.step
    return (
        step is not None and step.has(Flag.VMEM) and not step.has(Flag.STORES) and not step.writes
    )


# Why an instruction may not run while an access is outstanding.
_NEEDS: list[tuple[Callable[[Step, Event], object], str]] = [
    (lambda step, event: (step.reads | step.kept) & event.fills, "{} reads it"),
    (lambda step, event: step.writes & (event.fills | event.drains), "{} overwrites its register"),
    (lambda step, event: step.name.startswith("s_barrier"), "it must be done before the barrier"),
    (lambda step, event: "_inv" in step.name or "wbinv" in step.name, "{} must come after it"),
    (lambda step, event: step.name == "s_setpc_b64", "it must be done before the return"),
    (lambda step, event: step.has(Flag.LDS) and _fills_lds(event), "{} may use the LDS it fills"),
]


class _AllCounters(Counters):
    """Also what no register depends on, which the checker has no need to follow."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # A full counter stalls the wave, but compilers still wait for what that has completed.
        self.full, self.largest = self.largest, {}

    def waits(self, step: Step) -> dict[str, int]:
        counts = super().waits(step)
        return {name: n for name, n in counts.items() if n < self.full.get(name, n + 1)}

    def events(self, step: Step) -> list[Event]:
        events, target = super().events(step), self.target
        counters = [event.counter for event in events]
        if step.has(Flag.FLAT) and self.lds not in counters:
            events.append(Event(step, self.lds, False, step.writes))
        if step.has(Flag.VMEM) and self.loads not in counters and "inv" not in step.name:
            stores = "storecnt" if target.has(Feature.SPLIT_COUNTERS) else "vscnt"
            counter = stores if target.has(Feature.STORE_COUNTER) else self.loads
            events.append(Event(step, counter, step.has(Flag.STORES)))
        return events


def find_waits(listing: Listing, fenced: set[int], remedies: set[int]) -> list[Wait]:
    """`fenced` are known to come from the memory model, and `remedies` to be for hazards."""
    counters = _AllCounters(listing.routine.target)
    states = outstanding(listing.routine, counters)
    waits: list[Wait] = []
    for index, step in enumerate(listing.steps):
        if listing.instructions[index].unit != "wait" or index in remedies:
            continue
        found = []
        for counter, count in counters.waits(step).items():
            done = {e: n for e, n in states[step].items() if e.counter == counter and n >= count}
            if done:
                found.append(_awaited(listing, step, done))
        reasons = list(dict.fromkeys(reason for _, reason in found))
        if not reasons:
            at_entry = index == len(waits) and not listing.routine.is_kernel
            reasons = [_CALLER if at_entry else "for no access that is known to be outstanding"]
        reason = "; and ".join(reasons)
        if index in fenced:
            reason = f"{reason}; {_ORDERING}"
        waits.append(Wait(index, reason, [awaited for awaited, _ in found]))
    return waits


def _awaited(listing: Listing, wait: Step, done: State) -> tuple[Awaited, str]:
    """The youngest access decides. Of those that finish in any order, the first needed does."""
    distances = _distances(listing, wait, done)
    done = dict(sorted(done.items(), key=lambda entry: distances.get(entry[0].step, 0)))
    nearby = [step for step, _ in islice(listing.around(wait, True), _NEARBY)]
    needs = [(step, event) for step in nearby for event in done if _need(step, event)]
    overtaken = [event for event in done if event.step and event.step.has(Flag.SMEM)]
    user: Step | None
    if needs:
        user, event = min(needs, key=lambda need: (need[1].in_order, done[need[1]]))
        need = _need(user, event)
    elif overtaken and nearby and nearby[0].has(Flag.VMEM) and nearby[0].has(Flag.STORES):
        user, event, need = nearby[0], overtaken[0], "{} could overtake it"
    else:
        youngest = [event for event in done if done[event] == min(done.values())]
        later = (step for step, _ in islice(listing.around(wait, True), _FAR))
        uses = ((step, event) for step in later for event in youngest if step.reads & event.fills)
        user, event = next(uses, (None, youngest[0]))
        need = "{} reads it later on"
    others = len(done) - 1
    if event.step is None:
        return Awaited(event.counter, None, None, None, others), _CALLER
    distance = distances[event.step]
    registers = f" {first_run(event.fills)}" if event.fills else ""
    reason = f"for {listing.opcode(event.step)}{registers}"
    reason += f", {counted(distance, 'instruction')} earlier" if distance else ", just issued"
    if user is not None:
        reason += f": {need.format(listing.opcode(user))}"
    at = None if user is None else listing.index[user]
    return Awaited(event.counter, listing.index[event.step], distance, at, others), reason


def _distances(listing: Listing, wait: Step, done: State) -> dict[Step | None, int]:
    wanted = {event.step for event in done if event.step is not None}
    found = (entry for entry in listing.around(wait, False) if entry[0] in wanted)
    return dict(islice(found, len(wanted)))


def _need(step: Step, event: Event) -> str:
    return next((words for applies, words in _NEEDS if applies(step, event)), "")
