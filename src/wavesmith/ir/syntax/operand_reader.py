"""Reading the operands of one function's instructions: its values and labels, and constants.

A name that is used before its definition gets a stand-in, which the definition replaces.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.constant_reader import ConstantReader
from wavesmith.ir.types import Type
from wavesmith.ir.values import Block, Value, constant, resolve, same_value
from wavesmith.typed import final


@final
class OperandReader:
    def __init__(self, constants: ConstantReader) -> None:
        self.cursor = constants.cursor
        self.types = constants.types
        self.constants = constants
        self.locals: dict[str, Value] = {}  # by name, with its sigil, as are the next three
        self.stand_ins: dict[str, Value] = {}  # imm: the index of the token of the first use
        self.blocks: dict[str, Block] = {}
        self.undefined_blocks: dict[str, int] = {}  # the index of the token of the first use
        self.phi_sources: list[tuple[Value, list[Block]]] = []
        self.addresses: dict[object, Value] = {}  # in legal form, equal ones are one value
        self.used_stand_in = False
        self.next_number = 0

    def implicit_name(self) -> str:
        """The number that LLVM gives to the next argument, block or result without a name."""
        while True:
            name = f"%{self.next_number}"
            if name not in self.locals and (
                name not in self.blocks or name in self.undefined_blocks
            ):
                return name
            self.next_number += 1

    def define(self, name: str, value: Value, at: int) -> None:
        if self.locals.setdefault(name, value) is not value:
            raise self.cursor.error(f"{self.cursor.shown(name)} is defined twice", at)
        value.name = self.cursor.name(name)
        if self.stand_ins and name in self.stand_ins:
            stand_in = self.stand_ins.pop(name)
            if stand_in.type is not value.type and stand_in.type is not types.VOID:
                raise self.cursor.mistyped(stand_in.imm, value.type.text, stand_in.type.text)
            stand_in.replacement = value

    def define_block(self) -> Block:
        cursor = self.cursor
        token = cursor.peek()
        name = "%" + cursor.take()[:-1] if token.endswith(":") else self.implicit_name()
        block = self.blocks.get(name)
        if block is None:
            block = self.blocks[name] = Block(cursor.name(name))
        elif self.undefined_blocks.pop(name, -1) < 0:
            raise cursor.error(f"the label {cursor.shown(name)} is defined twice", cursor.at - 1)
        return block

    def read_typed(self) -> Value:
        return self.read_operand(self.types.read_type())

    def read_operand(self, type: Type) -> Value:
        cursor = self.cursor
        token = cursor.tokens[cursor.at]
        value = self.locals.get(token)
        if value is None:
            if not token.startswith("%"):
                return self.constants.read_constant(type)
            value = self._stand_in(token, type, cursor.at)
        if value.type is not type:
            raise cursor.mistyped(cursor.at, value.type.text, type.text)
        cursor.at += 1
        return value

    def read_legal_operand(self) -> Value:
        """In legal form only a constant has its type written."""
        cursor = self.cursor
        token = cursor.peek()
        if token.startswith("%"):
            cursor.at += 1
            return self.locals.get(token) or self._stand_in(token, types.VOID, cursor.at - 1)
        type = self.types.read_type()
        if cursor.peek().startswith("@"):
            address = Value(op.ADDRESS, type, [])
            address.symbol = cursor.name(cursor.take())
            address.imm = cursor.read_integer() if cursor.accept("+") else 0
            return self.addresses.setdefault((address.symbol, address.imm, type), address)
        if type.kind == types.VECTOR and cursor.peek().isdecimal():
            return constant(type, cursor.read_integer())
        return self.constants.read_constant(type)

    def _stand_in(self, token: str, type: Type, at: int) -> Value:
        self.used_stand_in = True
        value = self.stand_ins.get(token)
        if value is None:
            value = self.stand_ins[token] = Value(op.UNDEF, type, [], at)
        return value

    def _read_label(self) -> Block:
        name = self.cursor.peek()
        block = self.blocks.get(name)
        if block is None:
            if not name.startswith("%"):
                raise self.cursor.expected("a label")
            block = self.blocks[name] = Block(self.cursor.name(name))
            self.undefined_blocks[name] = self.cursor.at
        self.cursor.at += 1
        return block

    def read_edge(self, block: Block) -> None:
        target = self._read_label()
        block.succs.append(target)
        target.preds.append(block)

    def read_incoming(self, phi: Value, legal: bool) -> Value:
        sources: list[Block] = []
        more = self.cursor.peek() == "["
        while more:
            self.cursor.expect("[")
            phi.args.append(self.read_legal_operand() if legal else self.read_operand(phi.type))
            self.cursor.expect(",")
            sources.append(self._read_label())
            self.cursor.expect("]")
            more = self.cursor.another_operand()
        self.phi_sources.append((phi, sources))
        return phi

    def finish(self, forward_users: list[Value]) -> None:
        """Replace the stand-ins among these values' args, and order each phi like its preds."""
        cursor = self.cursor
        for name, stand_in in self.stand_ins.items():
            raise cursor.error(f"{cursor.shown(name)} is not defined", stand_in.imm)
        for name, at in self.undefined_blocks.items():
            raise cursor.error(f"the label {cursor.shown(name)} is not defined", at)
        for value in forward_users:
            value.args = [resolve(arg) for arg in value.args]
        for phi, sources in self.phi_sources:
            self._order_like_preds(phi, sources)

    def _order_like_preds(self, phi: Value, sources: list[Block]) -> None:
        assert phi.block is not None
        preds = phi.block.preds
        incoming = dict(zip(sources, phi.args, strict=True))
        if sources == preds and len(incoming) == len(preds):
            return
        at = self.cursor.line_starts[phi.line - 1]
        for pred in preds:
            if pred not in incoming:
                raise self.cursor.error(f"the phi has no value for the edge from %{pred.name}", at)
        if len(sources) != len(preds) or len(incoming) != len(set(preds)):
            raise self.cursor.error("the phi must have one value for each edge into its block", at)
        for source, arg in zip(sources, phi.args, strict=True):
            if not same_value(arg, incoming[source]):
                raise self.cursor.error(
                    f"the phi has two values for the edges from %{source.name}", at
                )
        phi.args = [incoming[pred] for pred in preds]
