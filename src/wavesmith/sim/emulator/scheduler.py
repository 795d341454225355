"""Runs the waves of one batch of work-groups.

Waves run together until they part. Then the set at the lowest address goes first, and stops when
it reaches another's, so that sets meet again where their paths join. A set that has run for long
gives way to the others, since it may be waiting for them. One that polls memory in vain gives
way at once, until no other can run.
"""

from collections import defaultdict
from collections.abc import Callable

from wavesmith.interrupts import poll
from wavesmith.sim.emulator import barriers
from wavesmith.sim.emulator.faults import BadAddress, Fault, Violation
from wavesmith.sim.emulator.program import Program, Step, Stretch
from wavesmith.sim.emulator.repetition import Repetition
from wavesmith.sim.emulator.waves import AT_BARRIER, ENDED, POLLING, RUNNING, Diverged, Waves
from wavesmith.target.timings import timings_of

Observer = Callable[[Waves, Step], None]
_TURN = 4096  # instructions
ENDLESS = "this loop is endless: its state repeats"
_MOST_BUSY_ROUNDS = 64
_NOWHERE = 1 << 64
_LAST_LINES = 4


def limit_reached(step_limit: int) -> str:
    return f"no wave has ended in {step_limit:,} instructions: an endless loop?"


class Scheduler:
    """`counts` gathers how many waves ran each address."""

    def __init__(
        self,
        program: Program,
        first: Waves,
        counts: dict[int, int],
        step_limit: int,
        recorder: Observer,
        observer: Observer | None,
    ) -> None:
        self.program = program
        self.residents = first.residents
        self.sets = [first]
        self.counts = counts
        self.step_limit = self.steps_left = step_limit
        self.recorder = recorder  # of each branch and each access
        self.observer = observer
        self.waiting_since = -1  # the memory's `changes`, when these waves began to wait for more
        self.is_stuck = False  # they are proved to do nothing else
        self._repetition = Repetition(self.residents)
        self._instructions = 0  # summed over the waves
        self._steps = self._released_at = self._looked_at = 0  # a step runs a whole set
        self._news = self._changes = self._quiet_rounds = 0

    def run(self) -> int:
        """Until the waves have ended, or all wait on memory. Returns the instructions run."""
        self.is_stuck, self._instructions = False, 0
        while self.sets:
            ready = [waves for waves in self.sets if waves.state == RUNNING]
            if not ready or self._steps - self._released_at >= _TURN:
                if self._wake():
                    self.waiting_since = self.residents.memory.changes
                    return self._instructions
                continue
            chosen = min(ready, key=lambda waves: (waves.age // _TURN, waves.pc))
            together = [
                waves for waves in ready if waves is chosen or waves.is_in_step_with(chosen)
            ]
            self.sets = [waves for waves in self.sets if waves not in together]
            waves = together[0].join(together[1:]) if len(together) > 1 else chosen
            stop = min((other.pc for other in ready if other.pc > waves.pc), default=_NOWHERE)
            self.sets += self._take_turn(waves, stop, _TURN - waves.age % _TURN)
        barriers.review_crossings(self.residents)
        return self._instructions

    def fault(self, message: str) -> Fault:
        """In waves that are not held at a barrier."""
        return _fault(min(self.sets, key=lambda waves: waves.state), Violation(message))

    def _wake(self) -> bool:
        """Let waiting waves go on. Returns whether other work-groups should run first."""
        if platform := self.residents.dispatch.platform:
            platform.look_up()
        self._release()
        states = {waves.state for waves in self.sets}
        if states == {AT_BARRIER}:
            raise self.fault("the work-group never completes this barrier")
        is_due = self._steps - self._looked_at >= _TURN
        if RUNNING in states and not is_due:
            return False
        for waves in self.sets:
            if waves.state == POLLING:
                waves.state = RUNNING
        is_waiting = RUNNING not in states and self._round_was_futile()
        self._looked_at = self._steps
        if (is_due or is_waiting) and self._repetition.found(self.sets):
            if not self._repetition.reads_memory:
                raise self.fault(ENDLESS)
            self.is_stuck = True
        return is_waiting or self.is_stuck

    def _round_was_futile(self) -> bool:
        """Every wave has polled again, or is at a barrier. A loop that stores may yet be a wait."""
        news, changes = self.residents.news, self.residents.memory.changes
        self._quiet_rounds = self._quiet_rounds + 1 if news == self._news else 0
        patience = 1 if changes == self._changes else _MOST_BUSY_ROUNDS
        self._news, self._changes = news, changes
        return self._quiet_rounds >= patience

    def _take_turn(self, waves: Waves, stop: int, most: int) -> list[Waves]:
        """Run up to `most` instructions, or to the address `stop`. Returns what is left."""
        try:
            self._advance(waves, stop, most)
        except Diverged as diverged:
            waves.pc = waves.at  # each part must get past this instruction, or they would rejoin
            parts = waves.split(diverged.values)
            return [left for part in parts for left in self._take_turn(part, stop, 1)]
        except Violation as violation:
            raise _fault(waves, violation) from None
        if waves.state != ENDED:
            return [waves]
        waves.residents.note_ended(waves.ids)
        self.steps_left = self.step_limit
        return []

    def _advance(self, waves: Waves, stop: int, most: int) -> None:
        program, counts, observer = self.program, self.counts, self.observer
        counters, count, turn = waves.counters, waves.count, timings_of(self.residents.target).turn
        end = waves.age + min(most, self.steps_left // count)
        if end == waves.age:
            waves.at = waves.pc
            raise Violation(limit_reached(self.step_limit))
        start, mode, steps = waves.age, waves.mode, program.steps[waves.mode]
        stretches, runs = program.stretches[mode], defaultdict[Stretch, int](int)
        try:
            while (
                waves.age < end
                and (pc := waves.pc) < stop
                and waves.state == RUNNING
                and waves.mode == mode
            ):
                poll()
                if (step := steps.get(pc)) is None:
                    step = program.decode(waves)
                elif step.site.is_arithmetic and not observer:
                    stretch = stretches.get(pc) or stretches.setdefault(pc, Stretch(steps, pc))
                    fits = stretch.end <= stop and waves.age + stretch.length <= end
                    if fits and not counters.pending & stretch.touches:
                        for action in stretch.actions:
                            action(waves)
                        waves.at, waves.pc = stretch.addresses[-1], stretch.end
                        waves.clock += turn * stretch.length
                        waves.age += stretch.length
                        runs[stretch] += count
                        continue
                waves.at, waves.pc = pc, pc + step.size
                if counters.pending & step.touches:
                    step.site.check_waits(waves)
                step.run(waves)
                if step.is_recorded:
                    self.recorder(waves, step)
                waves.clock += turn
                waves.age += 1
                counts[pc] += count
                if observer:
                    observer(waves, step)
        finally:
            for stretch, times in runs.items():
                for address in stretch.addresses:
                    counts[address] += times
            self._steps += waves.age - start
            self._instructions += (waves.age - start) * count
            self.steps_left -= (waves.age - start) * count

    def _release(self) -> None:
        """Let go the waves whose work-groups are all at their barrier."""
        self._released_at = self._steps
        after = []
        for waves in self.sets:
            free = barriers.may_pass(waves).tolist() if waves.state == AT_BARRIER else []
            after += waves.split(free) if any(free) and not all(free) else [waves]
        for waves in after:
            if waves.state == AT_BARRIER and barriers.may_pass(waves)[0]:
                barriers.let_pass(waves)
                waves.state = RUNNING
        self.sets = after


def _fault(waves: Waves, violation: Violation) -> Fault:
    residents = waves.residents
    position, lane = divmod(violation.lane or 0, waves.wave_size)
    culprit = residents.describe(int(waves.ids[position]))
    if violation.lane is not None:
        culprit = f"lane {lane} of {culprit}"
    kernel, instruction = residents.kernel.name, residents.kernel.describe(waves.at)
    message = f"kernel '{kernel}': {instruction}: {violation.message} ({culprit})"
    last_words = residents.dispatch.output.splitlines()[-_LAST_LINES:]  # as of a failed assertion
    fault = Fault("\n  it printed: ".join([message, *last_words]))
    fault.is_bad_address = isinstance(violation, BadAddress)
    return fault
