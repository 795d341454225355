"""Writes source-form code, with control flow, in the middle of a block.

The expansions that need loops are written this way before legalisation, which then deals with their
types and widths as it does for any other code.
"""

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.types import I1, I32, Type, integer
from wavesmith.ir.values import Block, CallSite, Function, Value, constant
from wavesmith.rewrite.edit import Emitter
from wavesmith.typed import final


@final
class Splice(Emitter):
    """A plain int, where an operand may be one, is a constant of the other operand's type."""

    def __init__(self, function: Function, block: Block) -> None:
        super().__init__(block)
        self.function = function

    def binary(self, opcode: int, left: Value, right: Value | int) -> Value:
        return self.emit(opcode, left.type, [left, _like(left, right)])

    def compare(
        self, predicate: int, left: Value, right: Value | int, opcode: int = op.ICMP
    ) -> Value:
        made = self.emit(opcode, I1, [left, _like(left, right)], predicate)
        made.aux = left.type
        return made

    def select(self, condition: Value, chosen: Value | int, other: Value) -> Value:
        return self.emit(op.SELECT, other.type, [condition, _like(other, chosen), other])

    def as_integer(self, value: Value) -> Value:
        return self.cast(op.BITCAST, value, integer(value.type.bits))

    def element(self, vector: Value, index: int) -> Value:
        return self.emit(op.EXTRACTELEMENT, vector.type.element, [vector, constant(I32, index)])

    def member(self, aggregate: Value, index: int) -> Value:
        type = aggregate.type.member(index)
        return self.emit(op.EXTRACTVALUE, type, [aggregate, constant(I32, index)])

    def intrinsic(self, name: str, type: Type, args: list[Value]) -> Value:
        made = self.emit(op.CALL, type, args)
        made.symbol, made.site = f"llvm.{name}", CallSite()
        made.flags = find_intrinsic(made.symbol).effects
        return made

    def new_block(self) -> Block:
        block = Block("")
        self.function.blocks.append(block)
        return block

    def jump(self, target: Block) -> None:
        """What follows is in `target`."""
        cfg.terminate(self.block, op.BR, [], [target])
        self.block = target

    def branch(self, condition: Value, taken: Block, otherwise: Block) -> None:
        cfg.terminate(self.block, op.CONDBR, [condition], [taken, otherwise])

    def begin_loop(self, firsts: list[Value]) -> list[Value]:
        """Start a loop's header. Returns its phis."""
        self.jump(self.new_block())
        return [self.emit(op.PHI, first.type, [first]) for first in firsts]

    def end_loop(self, phis: list[Value], nexts: list[Value], again: Value) -> None:
        """Go round again with these values if `again` holds. What follows is after the loop."""
        header, after = phis[0].block, self.new_block()
        assert header is not None
        for phi, following in zip(phis, nexts, strict=True):
            phi.args.append(following)
        self.branch(again, header, after)
        self.block = after

    def begin_if(self, condition: Value) -> Block:
        """Start the code that runs if `condition` holds. Returns the block for when it does not."""
        taken, otherwise = self.new_block(), self.new_block()
        self.branch(condition, taken, otherwise)
        self.block = taken
        return otherwise

    def begin_else(self, otherwise: Block) -> Block:
        """Returns the block where the two ways join."""
        join = self.new_block()
        self.jump(join)
        self.block = otherwise
        return join

    def end_if(self, join: Block) -> None:
        """With no `begin_else`, a phi here takes the value that skipped the code first."""
        self.jump(join)


def _like(model: Value, operand: Value | int) -> Value:
    return operand if isinstance(operand, Value) else constant(model.type, operand)
