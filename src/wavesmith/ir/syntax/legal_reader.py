"""Reading the operations of legal form, which are all written in one way.

The opcode, its flags, its type and its operands come first, and then whichever fields it uses.
Only constants have their types written, and a comparison has its predicate and `aux` in front.
Its known bits come last.

    %sum = add nuw i32 (%x, i32 1)
    %test = icmp ult i32 i1 (%sum, %limit)
    %high = extract i32 (%pair) imm(1) zeros(0xffff0000) sign_bits(16)
    %data = load reads i32 (%address) access(1, 32, 4 invariant)
    %bits = machine i32 (%x, i32 8, i32 4) symbol("v_bfe_u32") modifiers(clamp 1)
    condbr writes void (%test) to(%then, %else)
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.attribute_reader import AttributeReader
from wavesmith.ir.syntax.keywords import EFFECTS, FLAGS, read_flags, read_ordering, read_predicate
from wavesmith.ir.syntax.operand_reader import OperandReader
from wavesmith.ir.syntax.tokens import Cursor
from wavesmith.ir.values import Access, Block, CallSite, Value
from wavesmith.lazy import re
from wavesmith.typed import Final, final

_ALL_FLAGS: Final = FLAGS | EFFECTS
_OPCODES: Final = {name: code for code, name in enumerate(op.NAMES) if not op.is_leaf(code)}
_FIELDS: Final = frozenset(["imm", "aux", "symbol", "access", "modifiers", "site"])


def read_known_bits(cursor: Cursor, value: Value) -> Value:
    if cursor.accept("zeros"):
        cursor.expect("(")
        if re.fullmatch("0x[0-9a-f]+", cursor.peek()) is None:
            raise cursor.expected("a mask in hexadecimal")
        value.zeros = int(cursor.take(), 16)
        cursor.expect(")")
    if cursor.accept("sign_bits"):
        cursor.expect("(")
        value.sign_bits = cursor.read_bounded("the sign bits", 1, 32 * value.type.dwords)
        cursor.expect(")")
    return value


@final
class LegalReader:
    def __init__(self, operands: OperandReader, attributes: AttributeReader) -> None:
        self.cursor = operands.cursor
        self.types = operands.types
        self.operands = operands
        self.attributes = attributes

    def read(self, block: Block) -> Value:
        cursor = self.cursor
        if cursor.peek() not in _OPCODES:
            raise cursor.expected("an operation")
        value = Value(_OPCODES[cursor.take()], types.VOID, [])
        value.flags = read_flags(cursor, _ALL_FLAGS)
        if value.op == op.ICMP or value.op == op.FCMP:
            value.imm = read_predicate(cursor, value.op)
            value.aux = self.types.read_type()
        value.type = self.types.read_plain_type()
        if value.op == op.PHI:
            return read_known_bits(cursor, self.operands.read_incoming(value, True))
        cursor.expect("(")
        while cursor.list_goes_on(")", not value.args):
            value.args.append(self.operands.read_legal_operand())
        while cursor.peek() in _FIELDS:
            field = cursor.take()
            cursor.expect("(")
            self._read_field(value, field)
            cursor.expect(")")
        if op.is_terminator(value.op) and cursor.accept("to"):
            cursor.expect("(")
            while cursor.list_goes_on(")", not block.succs):
                self.operands.read_edge(block)
        return read_known_bits(cursor, value)

    def _read_field(self, value: Value, field: str) -> None:
        if field == "imm":
            value.imm = self.cursor.read_integer()
        elif field == "aux":
            value.aux = self.types.read_type()
        elif field == "symbol":
            value.symbol = self.cursor.read_string()
        elif field == "access":
            value.access = self._read_access()
        elif field == "site":
            value.site = self._read_site()
        else:
            value.modifiers = {}
            while self.cursor.peek() != ")":
                name = self.cursor.take()
                value.modifiers[name] = self.cursor.read_integer()

    def _read_access(self) -> Access:
        cursor = self.cursor
        space = cursor.read_bounded("an address space", 0, (1 << 24) - 1)
        cursor.expect(",")
        bits = cursor.read_bounded("an access's bits", 0, 1 << 32)
        cursor.expect(",")
        access = Access(space, bits, cursor.read_alignment())
        access.volatile = cursor.accept("volatile")
        access.nontemporal = cursor.accept("nontemporal")
        access.invariant = cursor.accept("invariant")
        while cursor.peek().startswith('"'):
            access.notes.append(cursor.read_string())
        if cursor.peek() != ")":
            read_ordering(cursor, access)
        return access

    def _read_site(self) -> CallSite:
        """The convention, the tail marker, the constraints, and the attributes of the call and
        then of each parameter."""
        site = CallSite()
        site.convention = self.cursor.read_string()
        site.tail = self.cursor.read_string()
        site.constraints = self.cursor.read_string()
        self.attributes.read_function_attributes(site.attributes)
        while self.cursor.accept(","):
            site.parameters.append(self.attributes.read_parameter_attributes())
        return site
