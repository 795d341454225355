"""Find pairs of instructions that the hardware needs kept apart, and does not keep apart itself.

From each instruction that a rule could apply to, walk backwards along every path until the rule's
hazard would have passed, looking for an instruction that opens it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from wavesmith.checking.lint.steps import Problem, Routine, Step
from wavesmith.interrupts import poll

ANY = -1  # as a set of registers: the rule is not about registers
PASSED = -1
FOUND = -2

Registers = Callable[[Step], int]  # those through which a step takes part; none if it does not


def wait_states(state: int, step: Step) -> int:
    return state + ((step.immediate & 15) + 1 if step.name == "s_nop" else 1)


@dataclass(frozen=True)
class Rule:
    """`second` may not follow `first` too closely, if their registers overlap.

    `advance` counts what lies between them, going backwards, or says that the hazard has PASSED.
    They are far enough apart at a count of `needed`, which is never above `reach`. Where a third
    instruction must lie between them, the count also records how much of the pattern was seen.
    If that depends on `second`, `follow` gives an `advance` for it, which says when all is FOUND.
    """

    text: str
    first: Registers
    second: Registers
    reach: int
    needed: Callable[[Step, Step], int] | None = None
    advance: Callable[[int, Step], int] = wait_states
    least: int = 0  # a count below this is no hazard yet
    follow: Callable[[Step], Callable[[int, Step], int]] | None = None


def find_hazards(routine: Routine, rules: list[Rule]) -> list[Problem]:
    problems = []
    for rule in rules:
        poll()
        openers = {step: registers for step in routine.steps if (registers := rule.first(step))}
        opened = 0
        for registers in openers.values():
            opened |= registers
        for step in routine.steps if opened else []:
            registers = rule.second(step) & opened
            if registers and (problem := _search(rule, step, registers, openers)):
                problems.append(problem)
    return problems


def _search(rule: Rule, second: Step, registers: int, openers: dict[Step, int]) -> Problem | None:
    waiting = [(pred, 0) for pred in second.preds]
    seen = set(waiting)
    advance = rule.advance if rule.follow is None else rule.follow(second)
    while waiting:
        step, count = waiting.pop()
        if openers.get(step, 0) & registers and count >= rule.least and not rule.follow:
            needed = rule.reach if rule.needed is None else rule.needed(step, second)
            if count < needed:
                short = f"; it needs {needed} wait states and has {count}"
                return Problem(second, rule.text + short * (rule.advance is wait_states), step)
        count = PASSED if step.is_call else advance(count, step)
        if count == FOUND:
            return Problem(second, rule.text, step)
        if 0 <= count < rule.reach:
            new = [(pred, count) for pred in step.preds if (pred, count) not in seen]
            seen.update(new)
            waiting += new
    return None
