"""Reading a function's body: its blocks, edges, phis and names."""

from __future__ import annotations

from typing import Final

from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.call_reader import TAILS
from wavesmith.ir.syntax.legal_reader import LegalReader
from wavesmith.ir.syntax.operand_reader import OPCODES
from wavesmith.ir.values import Block, Function, Value, resolve, same_value

_UNSUPPORTED: Final = frozenset([
    "invoke", "callbr", "indirectbr", "resume", "landingpad", "catchswitch", "catchret",
    "catchpad", "cleanupret", "cleanuppad", "va_arg",
])  # fmt: skip


class BodyReader(LegalReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.blocks: dict[str, Block] = {}  # by name, with its sigil
        self.undefined_blocks: dict[str, int] = {}  # the index of the token of the first use
        self.phi_sources: list[tuple[Value, list[Block]]] = []
        self.next_number = 0

    def start_function(self) -> None:
        self.locals = {}
        self.blocks = {}
        self.phi_sources = []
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
        if name in self.locals:
            raise self.error(f"{self.shown(name)} is defined twice", at)
        self.locals[name] = value
        value.name = self.name(name)
        if name in self.stand_ins:
            stand_in = self.stand_ins.pop(name)
            if stand_in.type is not value.type and stand_in.type is not types.VOID:
                message = f"{self.shown(name)} has type {value.type.text}, not {stand_in.type.text}"
                raise self.error(message, stand_in.imm)
            stand_in.replacement = value

    def read_body(self, function: Function) -> None:
        self.expect("{")
        forward_users: list[Value] = []
        while not function.blocks or not self.accept("}"):
            poll()
            block = self._start_block()
            function.blocks.append(block)
            self._read_block(block, function.legal, forward_users)
        for name, stand_in in self.stand_ins.items():
            raise self.error(f"{self.shown(name)} is not defined", stand_in.imm)
        for name, at in self.undefined_blocks.items():
            raise self.error(f"the label {self.shown(name)} is not defined", at)
        for value in forward_users:
            value.args = [resolve(arg) for arg in value.args]
        for phi, sources in self.phi_sources:
            self._order_like_preds(phi, sources)

    def _start_block(self) -> Block:
        token = self.peek()
        name = "%" + self.take()[:-1] if token.endswith(":") else self.implicit_name()
        block = self.blocks.get(name)
        if block is None:
            block = self.blocks[name] = Block(self.name(name))
        elif self.undefined_blocks.pop(name, -1) < 0:
            raise self.error(f"the label {self.shown(name)} is defined twice", self.at - 1)
        return block

    def _read_block(self, block: Block, legal: bool, forward_users: list[Value]) -> None:
        tokens = self.tokens
        while True:
            poll()
            start = self.at
            line = self.current_line()
            named = tokens[start + 1] == "=" and tokens[start].startswith("%")
            if named:
                self.at += 2
            value = self._read_legal(block) if legal else self._read_instruction(block)
            if tokens[self.at] == ",":
                self.read_attachments(value)
            if self.used_stand_in:
                self.used_stand_in = False
                forward_users.append(value)
            if value.type is not types.VOID:
                self.define(tokens[start] if named else self.implicit_name(), value, start)
            elif named:
                raise self.error("an instruction without a result cannot have a name", start)
            if value.op == op.UNDEF:
                continue
            if value.op == op.PHI and block.body:
                raise self.error("a phi must come before the block's other instructions", start)
            value.line = line
            block.append(value)
            if op.is_terminator(value.op):
                return

    def _read_instruction(self, block: Block) -> Value:
        token = self.tokens[self.at]
        opcode = OPCODES.get(token, -1)
        if opcode < 0:
            return self._read_unusual(token)
        self.at += 1
        if opcode == op.CALL:
            return self.read_call("")
        if opcode == op.PHI:
            flags = self.read_flags()
            phi = Value(op.PHI, self.read_data_type(), [])
            phi.flags = flags
            return self._read_incoming(phi, False)
        if op.is_terminator(opcode):
            return self._read_terminator(opcode, block)
        return self.read_operation(opcode)

    def _read_unusual(self, token: str) -> Value:
        if token in TAILS:
            self.at += 1
            self.expect("call")
            return self.read_call(token)
        if token.startswith("#dbg_"):
            self.at += 1
            self.skip_group()
            return Value(op.UNDEF, types.VOID, [])
        if token in _UNSUPPORTED:
            raise self.error(f"unsupported instruction: {token}")
        if token == "}" or token.endswith(":"):
            raise self.error("the block before this has no terminator")
        raise self.expected("an instruction")

    def _read_legal(self, block: Block) -> Value:
        value = self.read_legal_head()
        if value.op == op.PHI:
            return self._read_incoming(value, True)
        self.read_legal_rest(value)
        if op.is_terminator(value.op) and self.accept("to"):
            self.expect("(")
            while self.list_goes_on(")", not block.succs):
                self._read_edge(block)
        return value

    def _read_label(self) -> Block:
        name = self.tokens[self.at]
        block = self.blocks.get(name)
        if block is None:
            if not name.startswith("%"):
                raise self.expected("a label")
            block = self.blocks[name] = Block(self.name(name))
            self.undefined_blocks[name] = self.at
        self.at += 1
        return block

    def _read_edge(self, block: Block) -> None:
        target = self._read_label()
        block.succs.append(target)
        target.preds.append(block)

    def _read_target(self, block: Block) -> None:
        self.expect(",")
        self.expect("label")
        self._read_edge(block)

    def _read_terminator(self, opcode: int, block: Block) -> Value:
        value = Value(opcode, types.VOID, [])
        value.flags = op.WRITES
        if opcode == op.UNREACHABLE or (opcode == op.RET and self.accept("void")):
            return value
        if opcode == op.BR and self.accept("label"):
            self._read_edge(block)
            return value
        value.args.append(self.read_typed())
        if opcode == op.BR:
            value.op = op.CONDBR
            self._read_target(block)
            self._read_target(block)
        elif opcode == op.SWITCH:
            self._read_target(block)
            self.expect("[")
            while not self.accept("]"):
                value.args.append(self.read_constant(self.read_type()))
                self._read_target(block)
        return value

    def _read_incoming(self, phi: Value, legal: bool) -> Value:
        sources: list[Block] = []
        more = self.peek() == "["
        while more:
            self.expect("[")
            phi.args.append(self.read_legal_operand() if legal else self.read_operand(phi.type))
            self.expect(",")
            sources.append(self._read_label())
            self.expect("]")
            more = self.another_operand()
        self.phi_sources.append((phi, sources))
        return phi

    def _order_like_preds(self, phi: Value, sources: list[Block]) -> None:
        assert phi.block is not None
        preds = phi.block.preds
        incoming = dict(zip(sources, phi.args, strict=True))
        if sources == preds and len(incoming) == len(preds):
            return
        at = self.line_starts[phi.line - 1]
        for pred in preds:
            if pred not in incoming:
                raise self.error(f"the phi has no value for the edge from %{pred.name}", at)
        if len(sources) != len(preds) or len(incoming) != len(set(preds)):
            raise self.error("the phi must have one value for each edge into its block", at)
        for source, arg in zip(sources, phi.args, strict=True):
            if not same_value(arg, incoming[source]):
                raise self.error(f"the phi has two values for the edges from %{source.name}", at)
        phi.args = [incoming[pred] for pred in preds]
