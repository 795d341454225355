"""Turns an affine form back into operations of legal form."""

from wavesmith.analysis.affine import Form, Term
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Value, resolve
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder


def expand_form(build: Builder, form: Form, width: int) -> Value:
    """Terms with the same scale are added up first, and the constant comes last."""
    total = zero = build.const(0, width)
    sums: dict[int, Value] = {}
    for term, scale in form.terms.items():
        sums[scale] = build.add(sums.get(scale, zero), _expand_term(build, term, width))
    for scale, value in sums.items():
        scaled = integers.binary(build, op.MUL, width, value, abs(scale))
        total = build.binary(op.ADD if scale > 0 else op.SUB, total, scaled)
    return build.add(total, form.constant)


def _expand_term(build: Builder, term: Term, width: int) -> Value:
    if term.factors is not None:
        first, second = [expand_form(build, factor, width) for factor in term.factors]
        return integers.binary(build, op.MUL, width, first, second)
    bits = 32 if term.extension else width
    return integers.resize(build, resolve(term.value), bits, width, term.extension == op.NSW)
