"""Reading the operations of legal form, which are all written in one way.

The opcode, its flags, its type and its operands come first, and then whichever fields it uses.
Only constants have their types written, and a comparison has its predicate and `aux` in front.

    %sum = add nuw i32 (%x, i32 1)
    %test = icmp ult i32 i1 (%sum, %limit)
    %high = extract i32 (%pair) imm(1)
    %data = load reads i32 (%address) access(1, 32, 4 invariant)
    %bits = machine i32 (%x, i32 8, i32 4) symbol("v_bfe_u32") modifiers(clamp 1)
    condbr writes void (%test) to(%then, %else)
"""

from __future__ import annotations

from typing import Final

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.instruction_reader import InstructionReader
from wavesmith.ir.syntax.operand_reader import FLAGS
from wavesmith.ir.values import Access, CallSite, Value, constant

EFFECTS: Final = {
    "reads": op.READS, "writes": op.WRITES, "convergent": op.CONVERGENT,
    "divergent": op.DIVERGENT, "uniform": op.UNIFORM,
}  # fmt: skip
_ALL_FLAGS: Final = FLAGS | EFFECTS
_OPCODES: Final = {name: code for code, name in enumerate(op.NAMES) if not op.is_leaf(code)}
_FIELDS: Final = frozenset(["imm", "aux", "symbol", "access", "modifiers", "site"])


class LegalReader(InstructionReader):
    def read_legal_head(self) -> Value:
        if self.peek() not in _OPCODES:
            raise self.expected("an operation")
        value = Value(_OPCODES[self.take()], types.VOID, [])
        while self.peek() in _ALL_FLAGS:
            value.flags |= _ALL_FLAGS[self.take()]
        if value.op == op.ICMP or value.op == op.FCMP:
            value.imm = self.read_predicate(value.op)
            value.aux = self.read_type()
        value.type = self.read_plain_type()
        return value

    def read_legal_operand(self) -> Value:
        token = self.peek()
        if token.startswith("%"):
            self.at += 1
            return self.locals.get(token) or self.stand_in(token, types.VOID, self.at - 1)
        type = self.read_type()
        if self.peek().startswith("@"):
            address = Value(op.ADDRESS, type, [])
            address.symbol = self.name(self.take())
            address.imm = self.read_integer() if self.accept("+") else 0
            return address
        if type.kind == types.VECTOR and self.peek().isdecimal():
            return constant(type, self.read_integer())
        return self.read_constant(type)

    def read_legal_rest(self, value: Value) -> None:
        self.expect("(")
        while self.list_goes_on(")", not value.args):
            value.args.append(self.read_legal_operand())
        while self.peek() in _FIELDS:
            field = self.take()
            self.expect("(")
            self._read_field(value, field)
            self.expect(")")

    def _read_field(self, value: Value, field: str) -> None:
        if field == "imm":
            value.imm = self.read_integer()
        elif field == "aux":
            value.aux = self.read_type()
        elif field == "symbol":
            value.symbol = self.read_string()
        elif field == "access":
            value.access = self._read_access()
        elif field == "site":
            value.site = self._read_site()
        else:
            value.modifiers = {}
            while self.peek() != ")":
                name = self.take()
                value.modifiers[name] = self.read_integer()

    def _read_access(self) -> Access:
        space = self.read_bounded("an address space", 0, (1 << 24) - 1)
        self.expect(",")
        bits = self.read_bounded("an access's bits", 0, 1 << 32)
        self.expect(",")
        access = Access(space, bits, self.read_alignment())
        access.volatile = self.accept("volatile")
        access.nontemporal = self.accept("nontemporal")
        access.invariant = self.accept("invariant")
        while self.peek().startswith('"'):
            access.notes.append(self.read_string())
        if self.peek() != ")":
            self.read_ordering(access)
        return access

    def _read_site(self) -> CallSite:
        """The convention, the tail marker, the constraints, then each parameter's attributes."""
        site = CallSite()
        site.convention = self.read_string()
        site.tail = self.read_string()
        site.constraints = self.read_string()
        while self.accept(","):
            site.parameters.append(self.read_parameter_attributes())
        return site
