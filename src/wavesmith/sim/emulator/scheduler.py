"""Runs the resident waves to their end.

Waves run together until they part. Then the set at the lowest address goes first, and stops when
it reaches another's, so that sets meet again where their paths join. A set that has run for long
gives way to the others, since it may be waiting for them.
"""

from collections import defaultdict
from collections.abc import Callable

from wavesmith.interrupts import poll
from wavesmith.sim.emulator import barriers
from wavesmith.sim.emulator.faults import Fault, Violation
from wavesmith.sim.emulator.program import Program, Step
from wavesmith.sim.emulator.repetition import Repetition
from wavesmith.sim.emulator.waves import AT_BARRIER, ENDED, RUNNING, Diverged, Waves

Observer = Callable[[Waves, Step], None]
_TURN = 4096  # instructions
_NOWHERE = 1 << 64
_LAST_LINES = 4


class Scheduler:
    def __init__(self, program: Program, step_limit: int, observer: Observer | None) -> None:
        self.program = program
        self.step_limit = step_limit
        self.observer = observer
        self.counts: dict[int, int] = defaultdict(int)  # how many waves ran each address
        self.steps_left = 0

    def run(self, first: Waves) -> None:
        sets = [first]
        self.steps_left = self.step_limit
        repetition = Repetition(self.program, self.counts)
        while sets:
            ready = [waves for waves in sets if waves.state == RUNNING]
            if not ready:
                sets = self._release(sets)
                continue
            chosen = min(ready, key=lambda waves: (waves.age // _TURN, waves.pc))
            together = [
                waves for waves in ready if waves is chosen or waves.is_in_step_with(chosen)
            ]
            sets = [waves for waves in sets if waves not in together]
            waves = together[0].join(together[1:]) if len(together) > 1 else chosen
            stop = min((other.pc for other in ready if other.pc > waves.pc), default=_NOWHERE)
            if len(ready) == 1 and waves.age % _TURN == 0 and repetition.found(waves):
                raise _fault(waves, Violation("this loop is endless: its state repeats"))
            sets += self._take_turn(waves, stop, _TURN - waves.age % _TURN)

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
        waves.residents.barriers.live[waves.ids] = False
        waves.residents.delays[waves.ids] += waves.clock
        self.steps_left = self.step_limit
        return []

    def _advance(self, waves: Waves, stop: int, most: int) -> None:
        program, counts, observer = self.program, self.counts, self.observer
        counters, count = waves.counters, waves.count
        end = waves.age + min(most, self.steps_left // count)
        if end == waves.age:
            waves.at = waves.pc
            raise Violation(
                f"no wave has ended in {self.step_limit:,} instructions: an endless loop?"
            )
        start, mode, steps = waves.age, waves.mode, program.steps[waves.mode]
        try:
            while (
                waves.age < end
                and waves.pc < stop
                and waves.state == RUNNING
                and waves.mode == mode
            ):
                poll()
                step = steps.get(waves.pc) or program.decode(waves)
                waves.at, waves.pc = waves.pc, waves.pc + step.size
                if counters.pending & step.touches:
                    step.site.check_waits(waves)
                step.run(waves)
                waves.clock += step.cycles
                waves.age += 1
                counts[waves.at] += count
                if observer:
                    observer(waves, step)
        finally:
            self.steps_left -= (waves.age - start) * count

    def _release(self, sets: list[Waves]) -> list[Waves]:
        """Every set is at a barrier. Let go the waves whose work-groups are all there."""
        after = []
        for waves in sets:
            free = barriers.may_pass(waves).tolist()
            after += waves.split(free) if any(free) and not all(free) else [waves]
        for waves in after:
            if barriers.may_pass(waves)[0]:
                barriers.let_pass(waves)
                waves.state = RUNNING
        if all(waves.state == AT_BARRIER for waves in after):
            raise _fault(after[0], Violation("the work-group never completes this barrier"))
        return after


def _fault(waves: Waves, violation: Violation) -> Fault:
    residents = waves.residents
    position, lane = divmod(violation.lane or 0, waves.wave_size)
    culprit = residents.describe(int(waves.ids[position]))
    if violation.lane is not None:
        culprit = f"lane {lane} of {culprit}"
    kernel, instruction = residents.kernel.name, residents.kernel.describe(waves.at)
    message = f"kernel '{kernel}': {instruction}: {violation.message} ({culprit})"
    last_words = residents.dispatch.output.splitlines()[-_LAST_LINES:]  # as of a failed assertion
    return Fault("\n  it printed: ".join([message, *last_words]))
