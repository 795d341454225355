"""Strength reduction: index arithmetic is worked out from values already at hand. On legal form.

Unrolled code computes `(i + 1) * stride + base`, `(i + 2) * stride + base` and so on. Within a
block, each of those becomes the one before plus the stride, and a sum that differs from an earlier
one by a constant becomes that one plus the constant. Bound checks, addresses and induction
variables have files of their own.
"""

from wavesmith.analysis.affine import Affine, Form, Term
from wavesmith.analysis.known_bits import is_sum, possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32
from wavesmith.ir.values import Function, Loop, Value, resolve
from wavesmith.passes.combine.bound_checks import share_bound_checks
from wavesmith.passes.combine.chain_addresses import chain_addresses
from wavesmith.passes.combine.congruent_variables import merge_congruent_variables
from wavesmith.passes.combine.recurrences import reduce_recurrences
from wavesmith.rewrite.builder import Builder
from wavesmith.typed import final


def reduce_strength(function: Function) -> None:
    for step in (
        share_bound_checks,
        merge_congruent_variables,
        chain_addresses,
        _chain_indices,
        reduce_recurrences,
        _group_invariants,
    ):
        if step(function):
            function.sweep()


def _group_invariants(function: Function) -> bool:
    """In a loop, `(x + a) + b` becomes `x + (a + b)` if the builder can then hoist `a + b`."""
    build, changed = Builder(function.blocks[0]), False
    for block in function.blocks:
        loop = block.loop
        if loop is None:
            continue
        for value in build.start(block):
            outer = _invariant_addend(value, loop)
            inner = _invariant_addend(resolve(outer[0]), loop) if outer else []
            if inner and outer[0].uses == 1:
                build.line, changed = value.line, True
                value.replacement = build.add(resolve(inner[0]), build.add(inner[1], outer[1]))
            else:
                block.body.append(value)
    return changed


def _invariant_addend(value: Value, loop: Loop) -> list[Value]:
    """Of a sum: the operand that varies, and the invariant dword. Constants are left outermost."""
    if value.op != op.ADD:
        return []
    varying, fixed = value.args[::-1] if loop.is_invariant(value.args[0]) else value.args
    if loop.is_invariant(varying) or not loop.is_invariant(fixed) or fixed.op == op.CONST:
        return []
    return [] if possible(fixed) >> 32 else [varying, resolve(fixed)]


def _chain_indices(function: Function) -> bool:
    build, affine = Builder(function.blocks[0]), Affine(True)
    affine.believes_disjoint = False  # a value that may be poison is no basis for others
    changed = False
    for block in function.blocks:
        earlier = _Earlier(build, affine)
        for value in build.start(block):
            is_affine = value.op == op.MUL or value.op == op.SHL or is_sum(value, False)
            made = earlier.derive(value) if is_affine and value.type is I32 else None
            # An earlier value may be poison, by its flags, where this one is not.
            if made is None or made.flags & op.NO_WRAP:
                changed = build.carry(value) is not value or changed
            else:
                build.replace(value, made)
                changed = True
    return changed


@final
class _Earlier:
    """The affine values so far in a block."""

    def __init__(self, build: Builder, affine: Affine) -> None:
        self.build = build
        self.affine = affine
        self.firsts: dict[object, Value] = {}  # of those that are a constant apart
        self.latest: dict[object, Value] = {}  # of those that are some strides apart

    def derive(self, value: Value) -> Value | None:
        build, form = self.build, self.affine.form(value)
        first, latest = self.firsts.setdefault(form.shape(), value), value
        stride = _stride(form)
        if stride is not None:
            rest = form.plus(Form({stride: 1}, 0), -form.terms.get(stride, 0))
            key = (rest.shape(), rest.constant, stride)
            latest, self.latest[key] = self.latest.get(key, value), value
        left, right = value.args
        if right.op == op.CONST and left.replacement is None and is_sum(value, False):
            return None
        build.line = value.line
        if first is not value:
            return build.add(resolve(first), form.constant - self.affine.form(first).constant)
        if stride is None or latest is value:
            return None
        steps = form.terms.get(stride, 0) - self.affine.form(latest).terms.get(stride, 0)
        return build.add(resolve(latest), build.mul(resolve(stride.value), steps))


def _stride(form: Form) -> Term | None:
    """Only the newest product's is followed: an older one is likelier to be the same in all."""
    newest: Term | None = None
    for term in form.terms:
        if term.stride is not None and (newest is None or term.value.id > newest.value.id):
            newest = term
    return None if newest is None else newest.stride
