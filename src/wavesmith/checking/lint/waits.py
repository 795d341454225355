"""Find uses of results that no wait has proved to be there.

A memory instruction raises a counter until it is done, and a wait holds the wave until the counter
is down to n. Some instructions finish in order among themselves, so one of those is done if at
least n of its kind were issued after it. Any other is done only at zero.

The state is the instructions that may be outstanding, each with the fewest of its kind that any
path has issued since. It flows forwards until nothing changes.
"""

from heapq import heappop, heappush
from typing import NamedTuple

from wavesmith.checking.lint.roles import EXEC_PAIR, VGPRS
from wavesmith.checking.lint.steps import Problem, Routine, Step, span
from wavesmith.interrupts import poll
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import register_name

_RETURN_ADDRESS = span(30, 2)
_INVALIDATES = ("buffer_inv", "buffer_wbinvl1", "buffer_gl0_inv", "buffer_gl1_inv", "global_inv")
_BARRIERS = ("s_barrier", "s_barrier_signal")
# The waits that have one count, and the counter of each.
_SINGLE_WAITS = {
    **{f"s_waitcnt_{name}": name for name in ("vmcnt", "vscnt", "lgkmcnt", "expcnt")},
    **{f"s_wait_{name}": name for name in ("loadcnt", "storecnt", "dscnt", "kmcnt", "expcnt")},
    **{f"s_wait_{name}": name for name in ("samplecnt", "bvhcnt", "xcnt")},
}
# At these and at branches, the hardware waits until every address is translated.
_AWAIT_TRANSLATION = ("s_setreg", "s_getreg", "s_sendmsg", "s_barrier", "s_trap", "s_set_vgpr_msb")


class Event(NamedTuple):
    """One count that an instruction holds. With no `step`, whatever a caller left outstanding."""

    step: Step | None
    counter: str
    in_order: bool
    fills: int = 0  # the registers that it has yet to write
    drains: int = 0  # those that it has yet to read
    line: str = ""  # where its counter has several, it keeps its order only within this one


State = dict[Event, int]


class Counters:
    """A processor's counters, and what each instruction does to them."""

    def __init__(self, target: Target) -> None:
        self.target = target
        split = target.has(Feature.SPLIT_COUNTERS)
        self.loads, self.lds, self.scalar = (
            ("loadcnt", "dscnt", "kmcnt") if split else ("vmcnt", "lgkmcnt", "lgkmcnt")
        )
        self.paths = {"sample": "samplecnt", "ray": "bvhcnt"} if split else {}
        waits = target.waits
        self.largest = {self.loads: waits.max_vm, self.lds: waits.max_lgkm, "expcnt": waits.max_exp}

    def events(self, step: Step) -> list[Event]:
        events = [] if step.has(Flag.ASYNCHRONOUS) else self._completions(step)
        if self.target.has(Feature.TRANSLATION_COUNTER) and (line := _translated_as(step)):
            held = step.reads | EXEC_PAIR * (line == "vector")
            is_replayed = not step.has(Flag.ASYNCHRONOUS) and "prefetch" not in step.name
            events.append(Event(step, "xcnt", line == "vector", 0, held * is_replayed, line))
        return events

    def _completions(self, step: Step) -> list[Event]:
        target, results = self.target, step.writes
        if step.has(Flag.SMEM) or step.name.startswith("s_sendmsg_rtn"):
            return [Event(step, self.scalar, False, results)] if results else []
        if step.has(Flag.LDS):
            return [Event(step, self.lds, True, results)]
        if step.has(Flag.LDS_DIRECT):
            return [Event(step, "expcnt", True, results, 0, "parameter")]
        if step.has(Flag.EXPORT):
            number, held = step.inst.operands[0], step.reads & VGPRS | EXEC_PAIR
            line = "colour" if number < 12 else "position" if number <= 20 else "attribute"
            return [Event(step, "expcnt", True, 0, held, line)]
        if not step.has(Flag.VMEM) or not step.has(Flag.LOADS | Flag.STORES | Flag.IMAGE):
            return []
        # Where there is no global_*, flat_* nearly always stands in for it, and is taken as such.
        either = step.has(Flag.FLAT) and target.has(Feature.GLOBAL_INSTS)
        in_order = not either or target.has(Feature.ORDERED_FLAT)
        events = [Event(step, self.lds, in_order, results)] if either else []
        if results or not step.has(Flag.STORES) or not target.has(Feature.STORE_COUNTER):
            events.append(Event(step, self.paths.get(_path(step), self.loads), in_order, results))
        if step.has(Flag.STORES) and target.has(Feature.LATE_STORE_DATA):
            events.append(Event(step, "expcnt", True, 0, step.slots.get("vdata", 0)))
        return events

    def waits(self, step: Step) -> dict[str, int]:
        """The count that the instruction waits for, by counter."""
        if step.name == "s_wait_idle" or step.is_call:  # a callee waits for all as it starts
            return dict.fromkeys(
                (self.loads, self.lds, self.scalar, "expcnt", *self.paths.values()), 0
            )
        if step.name == "s_waitcnt":
            counts = self.target.waits.unpack(step.immediate)
            return dict(zip((self.loads, "expcnt", self.lds), counts, strict=True))
        if step.name in ("s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt"):
            return {step.name.split("_")[2]: step.immediate >> 8 & 63, "dscnt": step.immediate & 63}
        if step.name in _SINGLE_WAITS and not step.reads:  # a count in an SGPR proves nothing
            return {_SINGLE_WAITS[step.name]: step.immediate}
        return {"expcnt": step.inst.modifier("wait_exp")} if _has_own_wait(step) else {}

    def after(self, step: Step, state: State) -> State:
        if step.has(Flag.VALU) and not _has_own_wait(step):
            return state
        waits, events = self.waits(step), self.events(step)
        if self.target.has(Feature.TRANSLATION_COUNTER):
            waits = waits | {"xcnt": self._untranslated(step, waits, state)}
        if not waits and not events:
            return state
        raised = {(event.counter, event.line) for event in events if event.in_order}
        left = {}
        for event, later in state.items():
            later += event.in_order and (event.counter, event.line) in raised
            # A counter cannot overflow: the wave stalls instead, which is as good as a wait.
            if later < min(waits.get(event.counter, 64), self.largest.get(event.counter, 64)):
                left[event] = later
        return left | dict.fromkeys(events, 0)

    def _untranslated(self, step: Step, waits: dict[str, int], state: State) -> int:
        """The count that `xcnt` is sure to be down to. What has finished has been translated."""
        line, counts = _translated_as(step), [waits.get("xcnt", 64)]
        if step.has(Flag.BRANCH) or step.name.startswith(_AWAIT_TRANSLATION):
            return 0
        done = {e.step for e, later in state.items() if later >= waits.get(e.counter, 64)}
        for event, later in state.items():
            if event.counter == "xcnt" and line not in ("", event.line):
                return 0
            is_store = event.step and event.step.has(Flag.STORES) and not event.step.writes
            is_done = event.step in done or (is_store and waits.get("storecnt") == 0)
            if event.counter == "xcnt" and is_done:
                counts.append(later)
        return min(counts)


def _translated_as(step: Step) -> str:
    if not step.slots:
        return ""
    return "vector" if step.has(Flag.VMEM) else "scalar" if step.has(Flag.SMEM) else ""


def _has_own_wait(step: Step) -> bool:
    return "wait_exp" in step.inst.form.modifiers


def _path(step: Step) -> str:
    """Each way through the texture unit writes its registers in an order of its own."""
    return "ray" if step.name.endswith("_ray") else "sample" if step.has(Flag.SAMPLES) else "load"


def missing_waits(routine: Routine) -> list[Problem]:
    counters = Counters(routine.target)
    states = outstanding(routine, counters)
    problems = [_problem(step, states[step], counters) for step in routine.steps if states[step]]
    return [problem for problem in problems if problem is not None]


def outstanding(routine: Routine, counters: Counters) -> dict[Step, State]:
    """The state before each step. States are shared, so never changed."""
    if routine.entry is None:
        return {}
    inherited = [] if routine.is_kernel else [counters.loads, counters.lds, counters.scalar]
    states = {routine.entry: {Event(None, counter, False, -1): 0 for counter in inherited}}
    waiting = [routine.entry.offset]
    by_offset = {step.offset: step for step in routine.steps}
    while waiting:
        poll()
        step = by_offset[heappop(waiting)]
        if waiting and waiting[0] == step.offset:
            continue
        leaving = counters.after(step, states[step])
        for successor in step.succs:
            known = states.get(successor)
            merged = leaving
            if known is not None and (len(successor.preds) > 1 or successor is routine.entry):
                merged = known | {e: min(n, known.get(e, n)) for e, n in leaving.items()}
            if merged != known:
                states[successor] = merged
                heappush(waiting, successor.offset)
    return states


def _problem(step: Step, state: State, counters: Counters) -> Problem | None:
    is_memory = step.has(Flag.VMEM | Flag.LDS)
    reads = step.reads if is_memory else step.reads | step.kept
    for event, later in (counters.after(step, state) if _has_own_wait(step) else state).items():
        what = ""
        if reads & event.fills:
            what = f"reads {_first(reads & event.fills)} before it is loaded"
        elif step.writes & event.fills and not _lands_after(step, event, counters):
            what = f"writes {_first(step.writes & event.fills)} while it is being loaded"
        elif event.counter == "xcnt":
            what = _spoils_replay(step, event)
        elif step.writes & event.drains:
            what = f"writes {_first(step.writes & event.drains)} while it is being stored"
        elif step.name == "s_setpc_b64" and step.reads == _RETURN_ADDRESS and event.fills:
            what = "returns while a load is outstanding"
        elif step.name.startswith(_INVALIDATES) and event.counter == counters.loads and event.fills:
            what = "invalidates the cache while a load is outstanding"
        elif step.name in _BARRIERS and _is_lds_store(event):
            what = "reaches the barrier while a write to LDS is outstanding"
        if what:
            caller = "" if event.step else ", as the caller may have left loads outstanding"
            return Problem(step, f"{what}{caller}; it needs {event.counter}({later})", event.step)
    return None


def _spoils_replay(step: Step, event: Event) -> str:
    """A vector access writes only after all earlier ones are translated. An atomic runs once."""
    if step.has(Flag.ATOMIC) and step.has(Flag.GLOBAL | Flag.FLAT) and event.drains & EXEC_PAIR:
        return "may be replayed along with an earlier access"
    is_held = step.has(Flag.VMEM | Flag.BRANCH) or step.name.startswith(_AWAIT_TRANSLATION)
    if is_held or _translated_as(step) not in ("", event.line) or not step.writes & event.drains:
        return ""
    return f"writes {_first(step.writes & event.drains)} while an access may be replayed from it"


def _first(registers: int) -> str:
    return register_name((registers & -registers).bit_length() - 1)


def _is_lds_store(event: Event) -> bool:
    return event.step is not None and event.step.has(Flag.LDS) and event.step.has(Flag.STORES)


def _lands_after(step: Step, event: Event, counters: Counters) -> bool:
    """Whether this load's result is sure to be written after that of the outstanding one."""
    if step.has(Flag.VMEM) and counters.target.has(Feature.UNORDERED_LOAD_WRITES):
        return False
    if event.step is not None and _path(step) != _path(event.step):
        return False
    own = counters.events(step)
    return event.in_order and any(e.counter == event.counter and e.in_order for e in own)
