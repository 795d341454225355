"""Induction variables that stay a constant apart become one. On legal form.

Triton gives each element of a tile of pointers an offset of its own, and advances them all alike.
"""

from wavesmith.analysis.induction import Induction, back_edge, induction_variables
from wavesmith.analysis.known_bits import is_sum
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32
from wavesmith.ir.values import Function, Loop, Value
from wavesmith.rewrite.builder import Builder


def merge_congruent_variables(function: Function) -> bool:
    """Says whether anything changed. The function must then be swept."""
    changed = False
    for header in function.blocks:
        loop = header.loop
        if loop is not None and loop.header is header and len(header.phis) > 1:
            groups: dict[object, list[Induction]] = {}
            for each in induction_variables(loop):
                # One that is known not to wrap may yet be widened, which its copy could not be.
                if each.next.op == op.ADD and not each.next.flags & op.NO_WRAP:
                    step = each.step.imm if each.step.op == op.CONST else each.step
                    groups.setdefault((_split(each.start)[0], step), []).append(each)
            for group in groups.values():
                if len(group) > 1:
                    _merge(loop, group)
                    changed = True
    return changed


def _split(start: Value) -> tuple[Value | None, int]:
    """What varies in it, if anything, and the constant that is added to that."""
    constant = 0
    while is_sum(start) and start.args[1].op == op.CONST:
        start, constant = start.args[0], constant + start.args[1].imm
    return (None, constant + start.imm) if start.op == op.CONST else (start, constant)


def _merge(loop: Loop, group: list[Induction]) -> None:
    """The new variable starts at the common part, as any one of the sums may be poison."""
    header, back = loop.header, back_edge(loop)
    build = Builder(header)
    build.line = group[0].phi.line
    start = _split(group[0].start)[0] or build.const(0)
    body = build.start(header)
    common = build.append(Value(op.PHI, I32, [start, start]))
    for each in group:
        build.replace(each.phi, build.add(common, _split(each.start)[1]))
    header.body += body
    build.block = header.preds[back]
    terminator = build.block.body.pop()
    common.args[back] = build.append(Value(op.ADD, I32, [common, group[0].step]))
    build.block.body.append(terminator)
