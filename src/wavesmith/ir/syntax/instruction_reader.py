"""Reading the instructions of source form, other than phis and terminators.

Only the syntax is checked here, and that each operand has the type written before it. Whether
those types suit the operation is the verifier's business.
"""

from __future__ import annotations

from typing import Final

from wavesmith.ir import floats, types, values
from wavesmith.ir import opcodes as op
from wavesmith.ir.annotations import HONOURED, ON_INSTRUCTION, names_in
from wavesmith.ir.intrinsics import MEMORY
from wavesmith.ir.syntax.call_reader import CallReader
from wavesmith.ir.syntax.upgrades import ORDERINGS
from wavesmith.ir.types import Type
from wavesmith.ir.values import Access, Value, constant

SCOPES: Final = {
    "singlethread": values.SINGLE_THREAD,
    "wavefront": values.WAVEFRONT,
    "workgroup": values.WORKGROUP,
    "cluster": values.AGENT,
    "agent": values.AGENT,
    "": values.SYSTEM,
}
_WANTED_METADATA: Final = frozenset(["!" + name for name in names_in(ON_INSTRUCTION, HONOURED)])
_WITH_CONTENTS: Final = frozenset(["!fpmath", "!mmra", "!llvm.loop", "!noalias.addrspace"])
_INVARIANT: Final = ("!invariant.load", "!amdgpu.noclobber")


class InstructionReader(CallReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.attachments: list[tuple[Value, int]] = []  # with the index of the kind's token

    def read_operation(self, opcode: int) -> Value:
        """What follows the opcode."""
        if op.has_access(opcode):
            return self._read_memory_operation(opcode)
        flags = 0 if self.tokens[self.at] in self.types else self.read_flags()
        if op.is_binary(opcode):
            type = self.read_type()
            value = Value(opcode, type, self._read_pair(type))
        elif opcode == op.GEP:
            value = self._read_address()
        elif op.is_cast(opcode):
            source = self.read_typed()
            self.expect("to")
            value = Value(opcode, self.read_type(), [source])
        elif opcode == op.ICMP or opcode == op.FCMP:
            value = self._read_comparison(opcode)
        elif opcode == op.EXTRACTVALUE or opcode == op.INSERTVALUE:
            value = self._read_member_operation(opcode)
        else:
            args = [self.read_typed()]
            while self.another_operand():
                args.append(self.read_typed())
            value = Value(opcode, self._result_type(opcode, args), args)
        value.flags = flags
        return value

    def another_operand(self) -> bool:
        """Step over a comma, unless it is the one before metadata."""
        if self.tokens[self.at] != "," or self.tokens[self.at + 1].startswith("!"):
            return False
        self.at += 1
        return True

    def _read_pair(self, type: Type) -> list[Value]:
        first = self.read_operand(type)
        self.expect(",")
        return [first, self.read_operand(type)]

    def _result_type(self, opcode: int, args: list[Value]) -> Type:
        if opcode == op.EXTRACTELEMENT:
            return args[0].type.scalar
        if opcode == op.SHUFFLEVECTOR and args[-1].type.kind == types.VECTOR:
            return self.vector_type(args[0].type.scalar, args[-1].type.count)
        return args[-1].type if opcode == op.SELECT else args[0].type

    def _read_address(self) -> Value:
        element = self.read_data_type()
        self.expect(",")
        args = [self.read_typed()]
        while self.another_operand():
            args.append(self.read_typed())
        value = Value(op.GEP, self.address_type(args), args)
        value.aux = element
        return value

    def read_predicate(self, opcode: int) -> int:
        predicates = op.INTEGER_PREDICATES if opcode == op.ICMP else op.FLOAT_PREDICATES
        if self.tokens[self.at] not in predicates:
            raise self.expected(f"a predicate of {op.NAMES[opcode]}")
        return predicates[self.take()]

    def _read_comparison(self, opcode: int) -> Value:
        predicate = self.read_predicate(opcode)
        type = self.read_type()
        result = self.vector_type(types.I1, type.count) if type.kind == types.VECTOR else types.I1
        value = Value(opcode, result, self._read_pair(type), predicate)
        value.aux = type
        return value

    def _read_member_operation(self, opcode: int) -> Value:
        args = [self.read_typed()]
        if opcode == op.INSERTVALUE:
            self.expect(",")
            args.append(self.read_typed())
        member = args[0].type
        while self.another_operand():
            if member.kind != types.ARRAY and member.kind != types.STRUCT:
                raise self.error(f"{member.text} has no members to index")
            index = self.read_bounded("the index", 0, member.count - 1)
            args.append(constant(types.I32, index))
            member = member.member(index)
        return Value(opcode, member if opcode == op.EXTRACTVALUE else args[0].type, args)

    def _read_memory_operation(self, opcode: int) -> Value:
        if opcode == op.ALLOCA:
            return self._read_alloca()
        value = Value(opcode, types.VOID, [])
        access = value.access = Access(types.FLAT, 0, 1)
        value.flags = MEMORY
        if opcode == op.FENCE:
            self.read_ordering(access)
            return value
        atomic = not op.is_load_or_store(opcode)
        if self.tokens[self.at] not in self.types:
            atomic = self.accept("weak" if opcode == op.CMPXCHG else "atomic") or atomic
            access.volatile = self.accept("volatile")
        data = self._read_memory_operands(value)
        access.space = value.args[0].type.space
        access.bits = data.bits
        if atomic:
            self.read_ordering(access)
            if opcode == op.CMPXCHG:
                self.read_ordering(access)
        elif not access.volatile and opcode == op.LOAD:
            value.flags = op.READS
            access.invariant = access.space == types.CONSTANT or access.space == types.CONSTANT_32
        elif not access.volatile:
            value.flags = op.WRITES
        if self.another_operand():
            self.expect("align")
            access.align = self.read_alignment()
        else:
            access.align = max(data.size, 1) if atomic else self.alignment(data)
        return value

    def _read_memory_operands(self, value: Value) -> Type:
        """Returns the type of the data in memory."""
        if value.op == op.LOAD:
            value.type = self.read_data_type()
            self.expect(",")
            value.args.append(self.read_typed())
            return value.type
        if value.op == op.ATOMICRMW:
            value.symbol = self.take()
        value.args.append(self.read_typed())
        self.expect(",")
        value.args.append(self.read_typed())
        if value.op == op.STORE:
            value.args.reverse()
        elif value.op == op.CMPXCHG:
            self.expect(",")
            value.args.append(self.read_typed())
            value.type = self.struct_type([value.args[1].type, types.I1])
        else:
            value.type = value.args[1].type
        return value.args[1].type

    def read_ordering(self, access: Access) -> None:
        if self.accept("syncscope"):
            self.expect("(")
            name = self.read_string()
            scope = "" if name == "one-as" else name.removesuffix("-one-as")
            if scope not in SCOPES:
                raise self.error(f"unsupported synchronisation scope: {name!r}", self.at - 1)
            self.expect(")")
            access.scope = SCOPES[scope]
            access.one_space = scope != name
        if self.peek() not in ORDERINGS:
            raise self.expected("an atomic ordering")
        access.ordering |= ORDERINGS[self.take()]

    def _read_alloca(self) -> Value:
        value = Value(op.ALLOCA, types.pointer(types.FLAT), [])
        value.aux = self.read_data_type()
        value.flags = op.READS  # so that two allocas are never taken for the same value
        align = self.alignment(value.aux)
        while self.another_operand():
            if self.accept("align"):
                align = self.read_alignment()
            elif self.peek() == "addrspace":
                value.type = self.read_address_space()
            else:
                value.args.append(self.read_typed())
        value.access = Access(value.type.space, 0, align)
        return value

    def read_attachments(self, value: Value) -> None:
        while self.tokens[self.at] == ",":
            kind = self.tokens[self.at + 1]
            self.at += 1
            if not kind.startswith("!"):
                raise self.expected("metadata")
            if kind in _WANTED_METADATA:
                self._attach(value, kind)
            self.at += 1
            self.skip_node()

    def _attach(self, value: Value, kind: str) -> None:
        access = value.access
        if kind in _WITH_CONTENTS:
            self.attachments.append((value, self.at))
        elif access is None:
            return
        elif kind == "!nontemporal":
            access.nontemporal = True
        elif kind not in _INVARIANT:
            access.notes.append(kind[1:])
        elif value.flags == op.READS:
            access.invariant = True

    def settle_attachments(self) -> None:
        ulps: dict[str, float] = {}
        for value, at in self.attachments:
            kind, node = self.tokens[at], self.tokens[at + 1]
            if kind == "!fpmath":
                if node == "!" or node not in ulps:
                    ulps[node] = self._read_ulps(at + 1)
                value.ulps = ulps[node]
            elif kind == "!llvm.loop":
                self._settle_loop_hints(value, at + 1)
            elif value.access is None:
                continue
            elif kind == "!mmra":
                self._settle_relaxations(value.access, at + 1)
            elif self._ranges_hold(at + 1, types.PRIVATE):
                value.access.notes.append(values.NOT_PRIVATE)

    def _ranges_hold(self, at: int, number: int) -> bool:
        """A range is its first number and the one after its last. One that wraps is ignored."""
        texts = self.node_texts(at)
        return any(
            low.isdecimal() and high.isdecimal() and int(low[:12]) <= number < int(high[:12])
            for low, high in zip(texts[::2], texts[1::2], strict=False)
        )

    def _read_ulps(self, at: int) -> float:
        items = self.node_items(at)
        if len(items) != 1:
            raise self.error("!fpmath takes one float", at)
        self.at = items[0]
        self.expect("float")
        return floats.to_number(types.FLOAT, self.read_constant(types.FLOAT).imm)

    def _settle_loop_hints(self, branch: Value, at: int) -> None:
        """The branch's symbol becomes "unroll.disable", "unroll.full" or the like."""
        for item in self.node_items(at):
            if self.tokens[item] in self.nodes or self.tokens[item] == "!":
                for text in self.node_texts(item)[:1]:
                    if text.startswith("llvm.loop.unroll.") and "runtime" not in text:
                        branch.symbol = text.removeprefix("llvm.loop.")

    def _settle_relaxations(self, access: Access, at: int) -> None:
        """A node is one pair of strings, or a list of such nodes. A note is "key:value"."""
        items = self.node_items(at)
        for pair in items if items and '"' not in self.tokens[items[0]] else [at]:
            access.notes.append(":".join(self.node_texts(pair)))
