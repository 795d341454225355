"""Works out index arithmetic from values that are already at hand. On legal form.

Unrolled code computes `(i + 1) * stride + base`, `(i + 2) * stride + base` and so on. Within a
block, each of those becomes the one before plus the stride, and a sum that differs from an earlier
one by a constant becomes that one plus the constant.

Around a loop, a value that grows by the same amount each round gets a phi of its own, if that is
cheaper than working it out from the counter.
"""

from typing import Final, final

from wavesmith.analysis.known_bits import is_sum
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import signed
from wavesmith.ir.types import I32
from wavesmith.ir.values import Function, Value, resolve
from wavesmith.passes.combine.chain_addresses import chain_addresses
from wavesmith.passes.combine.induction import give_own_phis
from wavesmith.rewrite.builder import Builder

_LOW: Final = 0xFFFFFFFF


@final
class _Form:
    """A value as `shape + steps * stride + constant`. Equal shapes have equal numbers."""

    def __init__(self, shape: int, constant: int, stride: Value | None = None, steps: int = 0):
        self.shape = shape
        self.constant = constant & _LOW
        self.stride = stride
        self.steps = steps & _LOW


def reduce_strength(function: Function) -> None:
    if chain_addresses(function):
        function.sweep()
    if _Chains(function).run():
        function.sweep()
    if give_own_phis(function):
        function.sweep()


@final
class _Chains:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.build = Builder(function.blocks[0])
        self.forms: dict[Value, _Form] = {}
        self.shapes: dict[tuple[int, int, int], int] = {}
        self.changed = False
        # In this block, by shape and steps: the first value. By shape and constant: the latest.
        self.firsts: dict[tuple[int, int], Value] = {}
        self.latest: dict[tuple[int, int], Value] = {}

    def run(self) -> bool:
        for block in self.function.blocks:
            self.firsts, self.latest = {}, {}
            for value in self.build.start(block):
                form = self._find_form(value) if value.type is I32 else None
                made = None if form is None else self._from_earlier(value, form)
                # An earlier value may be poison, by its flags, where this one is not.
                if made is None or made.flags & op.NO_WRAP:
                    self.changed = self.build.carry(value) is not value or self.changed
                else:
                    self.changed = True
                    self.build.replace(value, made)
        return self.changed

    def _form(self, value: Value) -> _Form:
        found = self.forms.get(value)
        if found is None:
            found = self.forms[value] = _Form(-1 - len(self.forms), 0)
        return found

    def _shape(self, opcode: int, first: int, second: int) -> int:
        return self.shapes.setdefault((opcode, first, second), len(self.shapes))

    def _find_form(self, value: Value) -> _Form | None:
        adds = is_sum(value, False)  # a value that may be poison is no basis for others
        if not adds and value.op != op.MUL and value.op != op.SHL:
            return None
        left, right = value.args
        first = self._form(left)
        if right.op == op.CONST and adds:
            form = _Form(first.shape, first.constant + right.imm, first.stride, first.steps)
        elif right.op == op.CONST and first.stride is None:
            factor = right.imm if value.op == op.MUL else 1 << right.imm
            form = _Form(self._shape(op.SHL, first.shape, factor), first.constant * factor)
        elif right.op == op.CONST or value.op == op.SHL:
            return None
        else:
            second = self._form(right)
            if first.stride is not None and second.stride is not None:
                # Only one stride is followed. The older product is likelier to be the same in all.
                older = _Form(self._shape(op.PHI, min(left.id, right.id), 0), 0)
                first, second = (older, second) if left.id < right.id else (first, older)
            if adds:
                strided = first if second.stride is None else second
                shape = self._shape(
                    op.ADD, min(first.shape, second.shape), max(first.shape, second.shape)
                )
                form = _Form(shape, first.constant + second.constant, strided.stride, strided.steps)
            elif first.stride is not None or second.stride is not None:
                return None
            else:
                form = self._product_form(left, right)
        self.forms[value] = form
        return form

    def _product_form(self, left: Value, right: Value) -> _Form:
        """The stride is the factor without a constant, or failing that the one made first."""
        first, second = self._form(left), self._form(right)
        if first.constant == 0 and (second.constant or left.id < right.id):
            first, right = second, left
        return _Form(self._shape(op.MUL, first.shape, right.id), 0, right, first.constant)

    def _from_earlier(self, value: Value, form: _Form) -> Value | None:
        build = self.build
        build.line = value.line
        first = self.firsts.setdefault((form.shape, form.steps), value)
        latest = self.latest.get((form.shape, form.constant))
        self.latest[form.shape, form.constant] = value
        if (
            is_sum(value, False)
            and value.args[1].op == op.CONST
            and value.args[0].replacement is None
        ):
            return None
        if first is not value:
            return build.add(resolve(first), form.constant - self.forms[first].constant)
        if latest is None or form.stride is None:
            return None
        steps = signed((form.steps - self.forms[latest].steps) & _LOW, 32)
        return build.add(resolve(latest), build.mul(resolve(form.stride), steps))
