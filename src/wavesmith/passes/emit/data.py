"""The bytes of a global's initial value, and the addresses that the loader must put in them."""

from wavesmith.errors import Error
from wavesmith.ir import bit_patterns
from wavesmith.ir import opcodes as op
from wavesmith.ir.quoting import VERBATIM
from wavesmith.ir.types import CONSTANT, FLAT, GLOBAL, LOCAL, PRIVATE, VECTOR
from wavesmith.ir.values import Global, Module, Value, displacement
from wavesmith.mc.expressions import Expression, reference
from wavesmith.rewrite import evaluate
from wavesmith.typed import Final, final

_MOVES: Final = (op.GEP, op.ADD, op.SUB)  # what may be done to an address
_ARITHMETIC: Final = (op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR, op.SHL, op.LSHR, op.ASHR)


@final
class _Image:
    def __init__(self, module: Module, variable: Global) -> None:
        self.module = module
        self.variable = variable
        self.data = bytearray(variable.type.size)
        self.pointers: dict[int, Expression] = {}

    def unsupported(self, what: str) -> Error:
        message = f"unsupported {what} in the initial value of {self.variable.name}"
        return Error(message, self.module.file, self.variable.line, 1)

    def write(self, value: Value, offset: int) -> None:
        type = value.type
        if op.is_literal(value.op) and not value.imm:
            return
        if value.op == op.AGGREGATE and (type.kind != VECTOR or type.element.bits % 8 == 0):
            for index, member in enumerate(value.args):
                packed = index * member.type.stored_bytes
                place = packed if type.kind == VECTOR else type.member_offset(index)
                self.write(member, offset + place)
            return
        symbol, number = self.evaluate(value)
        if symbol:
            self.pointers[offset] = reference(symbol, "", bit_patterns.signed(number, 64))
        else:
            size = type.stored_bytes
            self.data[offset : offset + size] = number.to_bytes(size, "little")

    def evaluate(self, value: Value) -> tuple[str, int]:
        """The symbol whose address is added, if there is one, and the bits."""
        symbol, number = self._unreduced(value)
        if symbol and (value.type.bits != 64 or value.type.kind == VECTOR):
            raise self.unsupported(f"address of {symbol} as {value.type.text}")
        return symbol, number & bit_patterns.ones(value.type.bits)

    def _unreduced(self, value: Value) -> tuple[str, int]:
        opcode = value.op
        if opcode == op.ADDRESS:
            variable = self.module.globals.get(value.symbol)
            if variable is not None and variable.address >= 0:
                return "", variable.address
            return value.symbol.removeprefix(VERBATIM), 0
        if opcode in (op.CONST, op.UNDEF, op.BYTES):
            return "", value.imm
        operands = [self.evaluate(arg) for arg in value.args]
        symbol, number = operands[0]
        if opcode in (op.BITCAST, op.PTRTOINT, op.INTTOPTR, op.TRUNC, op.ZEXT):
            return symbol, number
        if opcode == op.ADDRSPACECAST:
            return symbol, self._cast(value, symbol, number)
        if any(name for name, _ in operands[1:]) or (symbol and opcode not in _MOVES):
            raise self.unsupported(f"{op.NAMES[opcode]} of addresses")
        numbers = [bits for _, bits in operands]
        if opcode == op.AGGREGATE:
            return "", sum([bits << n * value.type.element.bits for n, bits in enumerate(numbers)])
        if value.type.kind != VECTOR and opcode == op.GEP:
            return symbol, number + displacement(value, numbers)
        if value.type.kind != VECTOR and opcode in _ARITHMETIC:
            return symbol, evaluate.binary(opcode, number, numbers[1], value.type.bits)
        if value.type.kind != VECTOR and opcode == op.SEXT:
            return "", bit_patterns.signed(number, value.args[0].type.bits)
        raise self.unsupported(op.NAMES[opcode])

    def _cast(self, value: Value, symbol: str, number: int) -> int:
        given, wanted = value.args[0].type.space, value.type.space
        if given in (FLAT, GLOBAL, CONSTANT) and wanted in (FLAT, GLOBAL, CONSTANT):
            return number
        if given == FLAT and wanted in (LOCAL, PRIVATE) and not symbol:
            return number or -1
        raise self.unsupported(f"addrspacecast from address space {given} to {wanted}")


def initial_bytes(module: Module, variable: Global) -> tuple[bytes, dict[int, Expression]]:
    """With its addresses by offset. Their places, padding and undefined parts are zero."""
    image = _Image(module, variable)
    if variable.initial is not None:
        image.write(variable.initial, 0)
    return bytes(image.data), image.pointers
