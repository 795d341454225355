"""Loop strength reduction: a recurrence that is costly to work out gets an induction variable.

That is one which needs a multiplication, or an address that is made by extending an index; its
start and step are then worked out in 64 bits. Recurrences that stay a constant apart share one phi.
"""

from wavesmith.analysis.affine import Form
from wavesmith.analysis.induction import ScalarEvolution, back_edge
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, I64
from wavesmith.ir.values import Block, Function, Loop, Value
from wavesmith.passes.combine.expand_form import expand_form
from wavesmith.rewrite.builder import Builder
from wavesmith.rewrite.edit import loop_blocks
from wavesmith.typed import final


def reduce_recurrences(function: Function) -> bool:
    """Says whether anything changed. The function must then be swept."""
    build = Builder(function.blocks[0])
    changed = False
    for header in function.blocks:
        loop = header.loop
        if loop is not None and loop.header is header and len(header.preds) == 2:
            blocks = [block for block in loop_blocks(function, loop) if block.loop is loop]
            changed = _Reducer(build, loop).run(blocks) or changed
    return changed


def _is_costly(value: Value, varying: dict[Value, bool]) -> bool:
    """Counting only the operands that nothing else needs."""
    opcode, by_constant = value.op, value.args[1].op == op.CONST
    if opcode == op.CONCAT:
        return not by_constant  # a zero-extended index is free in an address
    if opcode in (op.MUL, op.SMULWIDE, op.UMULWIDE) or (opcode == op.SHL and value.type is I64):
        return True
    if opcode == op.SHL and by_constant and _only_counts(value.args[0]):
        return True
    own = [arg for arg in value.args if arg.uses == 1 or (arg.type is I64 and arg.op != op.ADD)]
    return (opcode == op.SHL or not by_constant) and any(varying.get(arg) for arg in own)


def _only_counts(value: Value) -> bool:
    """Whether it is a variable, or its next value, with no use but one and each other."""
    others = [arg for arg in value.args if value in arg.args and arg.uses == 1]
    return value.uses == 2 and bool(others)


@final
class _Reducer:
    def __init__(self, build: Builder, loop: Loop) -> None:
        self.build = build
        self.loop = loop
        self.back = back_edge(loop)
        self.latch = loop.header.preds[self.back]
        # By start and step: a new induction variable, and the constant in its start.
        self.made: dict[object, tuple[Value, int]] = {}

    def run(self, blocks: list[Block]) -> bool:
        # A wide one must be a whole address, which a constant offset may still follow.
        roots = {v: r for v, r in self._roots(blocks).items() if v.type is I32 or v.op == op.ADD}
        plans = {root: self._plan(root, start, step) for root, (start, step) in roots.items()}
        build = Builder(blocks[0])  # which knows nothing that comes later in a block
        for block in blocks if plans else []:
            for value in build.start(block):
                plan = plans.get(value)
                if plan is None:
                    build.carry(value)
                else:
                    build.line = value.line
                    value.replacement = build.add(plan[0], plan[1])
                    if value.type is I32:
                        build.replace(value, value.replacement)
        return bool(plans)

    def _roots(self, blocks: list[Block]) -> dict[Value, tuple[Form, Form]]:
        """The costly recurrences that are not just part of another."""
        evolution = ScalarEvolution(self.loop)
        varying = dict.fromkeys(evolution.variables, False)  # with whether each is costly
        roots: dict[Value, tuple[Form, Form]] = {}
        for block in blocks if varying else []:
            types = [I32, I64] if block.dominates(self.latch) else [I32]
            for value in block.body:
                args = value.args
                if len(args) != 2 or value.type not in types:
                    continue
                if args[0] not in varying and args[1] not in varying:
                    continue
                if not _is_costly(value, varying):
                    varying[value] = False
                    continue
                found = evolution.recurrence(evolution.affine.form(value))
                if found is not None:
                    varying[value], roots[value] = True, found
                    for arg in args:
                        if arg.uses == 1:
                            roots.pop(arg, None)
        return roots

    def _plan(self, root: Value, start: Form, step: Form) -> tuple[Value, int]:
        """The induction variable that serves for it, and how far ahead of that it is."""
        key = (root.type, start.shape(), step.shape(), step.constant)
        if key not in self.made:
            self.build.line = root.line
            self.made[key] = self._new_variable(start, step, root.type.bits), start.constant
        current, constant = self.made[key]
        return current, start.constant - constant

    def _new_variable(self, start: Form, step: Form, width: int) -> Value:
        build, header = self.build, self.loop.header
        entry = build.block = header.preds[1 - self.back]
        terminator = entry.body.pop()
        starts = build.dwords(expand_form(build, start, width))
        amount = expand_form(build, step, width)
        entry.body.append(terminator)
        body = build.start(header)
        phis = [build.append(Value(op.PHI, I32, [first, first])) for first in starts]
        current = build.concat(phis)
        header.body.extend(body)
        build.block, terminator = self.latch, self.latch.body.pop()
        for phi, following in zip(phis, build.dwords(build.add(current, amount)), strict=True):
            phi.args[self.back] = following
        self.latch.body.append(terminator)
        return current
