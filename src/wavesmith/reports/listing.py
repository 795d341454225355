"""One function as its bytes decode: its instructions in order, its loops, and paths through it."""

from collections.abc import Iterator

from wavesmith.checking.lint.steps import Routine, Step
from wavesmith.codeobject.builder import is_branch
from wavesmith.interrupts import poll
from wavesmith.mc.printer import format_instruction
from wavesmith.reports.model import Instruction, Loop
from wavesmith.target.instructions import Flag

_BY_FLAG = {
    "matrix": Flag.MATRIX,
    "vector": Flag.VALU,
    "memory": Flag.VMEM,
    "LDS": Flag.LDS,
    "scalar memory": Flag.SMEM,
    "branch": Flag.BRANCH,
}
_BY_NAME = {
    "nop": ("s_nop", "v_nop", "s_waitcnt_depctr"),
    "wait": ("s_wait",),
    "hint": ("s_clause", "s_delay_alu"),
}
UNITS = [*_BY_FLAG, "scalar", *_BY_NAME]


def unit_of(step: Step) -> str:
    units = [unit for unit, prefixes in _BY_NAME.items() if step.name.startswith(prefixes)]
    units += [unit for unit, flags in _BY_FLAG.items() if step.has(flags)]
    return units[0] if units else "scalar"


class Listing:
    def __init__(self, routine: Routine, start: int, address: int) -> None:
        self.routine = routine
        self.start = start  # in its section
        self.address = address
        self.steps = routine.steps
        self.index = {step: index for index, step in enumerate(self.steps)}
        self.instructions = [
            Instruction(step.offset - start, "", unit_of(step), 0) for step in self.steps
        ]
        for step, instruction in zip(self.steps, self.instructions, strict=True):
            poll()
            label = ""
            if is_branch(step.inst) and step.has(Flag.BRANCH) and step.succs and not step.is_call:
                goal = self.instructions[self.index[step.succs[-1]]]
                label = goal.label = f".L{goal.offset:x}"
            instruction.text = format_instruction(step.inst, routine.target, label)
        self.loops = self._find_loops()

    def opcode(self, step: Step) -> str:
        """As this processor spells it, which may differ from `step.name`."""
        return self.instructions[self.index[step]].text.partition(" ")[0]

    def around(self, start: Step, forwards: bool) -> Iterator[tuple[Step, int]]:
        """What may run after or before `start`, nearest first, and how many steps lie between."""
        seen: set[Step] = set()
        rim, between = [start], 0
        while rim:
            reached = [near for step in rim for near in (step.succs if forwards else step.preds)]
            rim = [step for step in dict.fromkeys(reached) if step not in seen]
            seen.update(rim)
            for step in rim:
                yield step, between
            between += 1

    def _find_loops(self) -> list[Loop]:
        """A loop is what lies below a header in a depth-first walk, and can get back to it."""
        entered, left, latches = self._walk()
        loops = []
        for header in sorted(latches, key=entered.__getitem__):
            body, work = {header}, list(latches[header])
            while work:
                step = work.pop()
                if step not in body and entered[header] < entered[step] < left[header]:
                    body.add(step)
                    work += step.preds
            members = [self.index[step] for step in body]
            for index in members:
                self.instructions[index].depth += 1
            depth = self.instructions[self.index[header]].depth
            loops.append(Loop(min(members), max(members), depth, len(members)))
        return sorted(loops, key=lambda loop: (loop.first, loop.depth))

    def _walk(self) -> tuple[dict[Step, int], dict[Step, int], dict[Step, list[Step]]]:
        entered: dict[Step, int] = {}
        left: dict[Step, int] = {}
        latches: dict[Step, list[Step]] = {}
        path = [(step, iter(step.succs)) for step in [self.routine.entry] if step is not None]
        while path:
            step, following = path[-1]
            entered.setdefault(step, len(entered))
            successor = next(following, None)
            if successor is None:
                left[path.pop()[0]] = len(entered)
            elif successor not in entered:
                path.append((successor, iter(successor.succs)))
            elif successor not in left:
                latches.setdefault(successor, []).append(step)
        return entered, left, latches
