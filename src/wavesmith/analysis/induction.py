"""The affine analysis of loops: induction variables, trip counts and scalar evolution."""

from __future__ import annotations

from wavesmith.analysis.affine import NOT_AFFINE, WRAPPING, ZERO, Affine, Form, Term, affine_opcode
from wavesmith.analysis.known_bits import is_non_negative
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import INTEGER
from wavesmith.ir.values import Loop, Value
from wavesmith.typed import final


def back_edge(loop: Loop) -> int:
    """The position of the latch among the header's preds, of which there must be two."""
    return int(loop.holds(loop.header.preds[1]))


@final
class Induction:
    """An induction variable: a phi that begins as `start`, and grows by `step` in each round.

    If there is a `bound`, the latch goes round again only while `predicate` holds between `tested`,
    which is the phi or its next value, and that.
    """

    def __init__(self, phi: Value, loop: Loop, step: Value) -> None:
        back = back_edge(loop)
        self.phi = phi
        self.start, self.step, self.next = phi.args[1 - back], step, phi.args[back]
        self.tested = phi
        self.bound: Value | None = None
        self.predicate = 0
        latch = loop.header.preds[back]
        branch = latch.body[-1]
        if (
            branch.op != op.CONDBR
            or branch.args[0].op != op.ICMP
            or latch.succs[0] is latch.succs[1]
        ):
            return
        test = branch.args[0]
        stays = (
            test.imm if latch.succs[0] is loop.header else op.inverse_predicate(op.ICMP, test.imm)
        )
        for side, predicate in enumerate([stays, op.swapped_predicate(stays)]):
            if test.args[side] is phi or test.args[side] is self.next:
                self.tested, self.bound = test.args[side], test.args[1 - side]
                self.predicate = predicate

    def largest(self, first: int, limit: int, is_exact: bool) -> int:
        """The most that can come round the back edge, or -1. This does not rest on flags.

        The start is at most `first` and the bound at most `limit`, or with `is_exact` just those.
        """
        step = self.step.imm
        if self.next.op != op.ADD or self.step.op != op.CONST or step == 0:
            return -1
        lag = step if self.tested is self.phi else 0
        top = ones(self.phi.type.bits - (1 if self.predicate & op.SIGNED else 0))
        if self.predicate == op.NE:
            is_hit = is_exact and (limit - first) % step == 0 and limit + lag > first
            return limit + lag - step if is_hit and limit + lag - step <= top else -1
        if self.predicate & op.NE != op.LESS or (is_exact and limit > top):
            return -1
        most = min(limit, top) + lag - (0 if self.predicate & op.EQUAL else 1)
        # A signed test lets through a counter that has wrapped, so the next step must not.
        return most if max(most, first) + step <= top else -1

    def trip_count(self) -> int:
        """How many times the latch is reached if no other block leaves the loop; 0 if unknown."""
        if self.bound is None or self.bound.op != op.CONST or self.start.op != op.CONST:
            return 0
        most = self.largest(self.start.imm, self.bound.imm, True)
        return 0 if most < 0 else max(most - self.start.imm, 0) // self.step.imm + 1


def induction_variables(loop: Loop) -> list[Induction]:
    found: list[Induction] = []
    for phi in loop.header.phis if len(loop.header.preds) == 2 else []:
        following = phi.args[back_edge(loop)]
        if phi.type.kind == INTEGER and len(following.args) == 2 and phi in following.args:
            step = following.args[1 - following.args.index(phi)]
            if loop.is_invariant(step) and affine_opcode(following, phi, step, WRAPPING) == op.ADD:
                found.append(Induction(phi, loop, step))
    return found


@final
class ScalarEvolution:
    """Finds the recurrences of a loop in legal form: values that grow by a fixed step each round.

    They are the sums of its induction variables, and their products with invariants.
    """

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.affine = Affine(True, loop)
        self.variables = {each.phi: each for each in induction_variables(loop)}

    def recurrence(self, form: Form) -> tuple[Form, Form] | None:
        """The start and the step, whose terms are invariant."""
        start, step = Form({}, form.constant), ZERO
        for term, scale in form.terms.items():
            found = self._of_term(term)
            if found is None:
                return None
            start, step = start.plus(found[0], scale), step.plus(found[1], scale)
        return start, step

    def _of_term(self, term: Term) -> tuple[Form, Form] | None:
        value, affine = term.value, self.affine
        if term.factors is not None:
            first, second = self.recurrence(term.factors[0]), self.recurrence(term.factors[1])
            if first is None or second is None:
                return None
            if second[1].terms or second[1].constant:
                first, second = second, first
            if second[1].terms or second[1].constant:
                return None
            return affine.times(first[0], second[0], value), affine.times(
                first[1], second[0], value
            )
        if self.loop.is_invariant(value):
            return Form({term: 1}, 0), ZERO
        variable = self.variables.get(value)
        if variable is not None:
            # An extended variable is only a recurrence if it never wraps.
            either = term.extension and is_non_negative(value)
            for extension in [op.NSW, op.NUW] if either else [term.extension]:
                if affine_opcode(variable.next, value, variable.step, extension) != NOT_AFFINE:
                    return affine.form(variable.start, extension), affine.form(
                        variable.step, extension
                    )
        return None
