"""Which types the operands and the result of each operation may have, in both forms.

Each function returns what is wrong, or the empty string.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.types import (
    ARRAY,
    FLOATING,
    I1,
    I32,
    INTEGER,
    OPAQUE,
    POINTER,
    QUAD,
    STRUCT,
    VECTOR,
    VOID,
    Type,
)
from wavesmith.ir.values import Value
from wavesmith.typed import Final

MAX_VALUE_BYTES: Final = 1 << 15  # many times what the registers hold
_MAX_VALUE_MEMBERS: Final = 1 << 16

# The kinds that a cast converts from and to, and the sign of the change in width, if it has one.
_CASTS: Final = {
    op.TRUNC: (INTEGER, INTEGER, -1), op.ZEXT: (INTEGER, INTEGER, 1),
    op.SEXT: (INTEGER, INTEGER, 1),
    op.FPTRUNC: (FLOATING, FLOATING, -1), op.FPEXT: (FLOATING, FLOATING, 1),
    op.FPTOUI: (FLOATING, INTEGER, 0), op.FPTOSI: (FLOATING, INTEGER, 0),
    op.UITOFP: (INTEGER, FLOATING, 0), op.SITOFP: (INTEGER, FLOATING, 0),
    op.PTRTOINT: (POINTER, INTEGER, 0), op.INTTOPTR: (INTEGER, POINTER, 0),
    op.ADDRSPACECAST: (POINTER, POINTER, 0),
}  # fmt: skip
_INTEGER_ATOMICS: Final = frozenset([
    "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin", "uinc_wrap",
    "udec_wrap", "usub_cond", "usub_sat",
])  # fmt: skip
_FLOAT_ATOMICS: Final = frozenset(["fadd", "fsub", "fmax", "fmin", "fmaximum", "fminimum"])

_ON_FLOATS: Final = frozenset([
    op.FADD, op.FSUB, op.FMUL, op.FDIV, op.FREM, op.FNEG, op.FCMP, op.FPTRUNC, op.FPEXT, op.FPTOUI,
    op.FPTOSI, op.UITOFP, op.SITOFP,
])  # fmt: skip

# Legal form: the dwords of each operand, where 0 stands for those of the result.
_LEGAL_OPERANDS: Final = {
    code: widths
    for codes, widths in [
        ([op.ADD, op.SUB, op.MUL, op.AND, op.OR, op.XOR, op.FADD, op.FSUB, op.FMUL], [0, 0]),
        ([op.FMIN, op.FMAX, op.SMIN, op.SMAX, op.UMIN, op.UMAX], [0, 0]),
        ([op.SHL, op.LSHR, op.ASHR], [0, 1]),
        ([op.FNEG, op.FABS, op.PREFER_SCALAR, op.PER_LANE], [0]),
        ([op.PACK, op.UMULHI, op.SMULHI, op.UMULWIDE, op.SMULWIDE], [1, 1]),
        ([op.SEXT_IN, op.CTPOP, op.FFBH, op.FFBL, op.BITREVERSE], [1]),
        ([op.FSHR, op.FMA], [0, 0, 0]),
        ([op.PLACE], [0, 1, 1]),
    ]
    for code in codes
}


def value_type_fault(type: Type) -> str:
    """Also counts members that take no room, since each is handled on its own."""
    if type.size > MAX_VALUE_BYTES or _leaves(type) > _MAX_VALUE_MEMBERS:
        return f"a value may have at most {MAX_VALUE_BYTES} bytes and {_MAX_VALUE_MEMBERS} members"
    return ""


def _leaves(type: Type) -> int:
    if type.kind == STRUCT:
        return max(sum([_leaves(member) for member in type.members]), 1)
    return max(type.count * _leaves(type.element), 1) if type.kind == ARRAY else 1


def looks_into_quads(value: Value) -> bool:
    """Whether an operation of source form takes an `fp128` for a number, and not for mere bits."""
    if value.type.scalar is not QUAD and not (value.args and value.args[0].type.scalar is QUAD):
        return False
    if value.op == op.CALL and value.symbol != "llvm.arithmetic.fence":
        return value.symbol.startswith("llvm.") and find_intrinsic(value.symbol).takes_floats
    return value.op in _ON_FLOATS


def type_fault(value: Value) -> str:
    """For an operation of source form other than a terminator."""
    if value.op == op.CALL and value.symbol.startswith("llvm."):
        return find_intrinsic(value.symbol).fault(value)
    if value.type.kind >= ARRAY and value_type_fault(value.type):
        return value_type_fault(value.type)
    if _is_well_typed(value):
        return ""
    for arg in value.args:
        if value_type_fault(arg.type):
            return value_type_fault(arg.type)
    name = op.NAMES[value.op] + (" " + value.symbol if value.op == op.ATOMICRMW else "")
    operands = ", ".join([arg.type.text for arg in value.args])
    indexing = f" into {value.aux.text}" if value.op == op.GEP else ""
    return f"invalid operands for {name}{indexing}: ({operands}) giving {value.type.text}"


def _is_well_typed(value: Value) -> bool:
    opcode, type, args = value.op, value.type, value.args
    if op.is_binary(opcode) or opcode == op.FNEG:
        if len(args) != (1 if opcode == op.FNEG else 2):
            return False
        kind = INTEGER if op.is_integer_binary(opcode) else FLOATING
        return args[0].type is type and args[-1].type is type and type.scalar.kind == kind
    if opcode == op.GEP:
        return _is_address(value)
    if op.is_memory_access(opcode):
        return _is_access(value)
    if opcode in (op.EXTRACTELEMENT, op.INSERTELEMENT, op.SHUFFLEVECTOR):
        return _is_vector_operation(value)
    if op.is_cast(opcode):
        return len(args) == 1 and _is_cast(opcode, args[0].type, type)
    if opcode == op.ICMP or opcode == op.FCMP:
        kind = value.aux.scalar.kind
        suits = kind == FLOATING if opcode == op.FCMP else kind in (INTEGER, POINTER)
        return suits and args[0].type is value.aux and args[1].type is value.aux
    if type.kind == OPAQUE or not all(_is_operand_type(arg.type) for arg in args):
        return False
    return _is_other_operation(value)


def _is_operand_type(type: Type) -> bool:
    return INTEGER <= type.kind <= VECTOR or (
        ARRAY <= type.kind <= STRUCT and not value_type_fault(type)
    )


def _is_other_operation(value: Value) -> bool:
    opcode, type, args = value.op, value.type, value.args
    if opcode == op.SELECT:
        if len(args) != 3 or args[1].type is not type or args[2].type is not type:
            return False
        return args[0].type is I1 or (args[0].type.scalar is I1 and _same_shape(args[0].type, type))
    if opcode == op.PHI or opcode == op.FREEZE:
        return all(arg.type is type for arg in args) and (opcode == op.PHI or len(args) == 1)
    if opcode == op.EXTRACTVALUE:
        return _member_type(args[0].type, args[1:]) is type
    if opcode == op.INSERTVALUE:
        return args[0].type is type and _member_type(type, args[2:]) is args[1].type
    if opcode == op.ALLOCA:
        return not args or (len(args) == 1 and args[0].type.kind == INTEGER)
    return opcode in (op.FENCE, op.CALL, op.ASM)


def _same_shape(first: Type, second: Type) -> bool:
    return (first.kind == VECTOR) == (second.kind == VECTOR) and first.count == second.count


def _is_cast(opcode: int, source: Type, result: Type) -> bool:
    before, after = source.scalar, result.scalar
    if opcode == op.BITCAST:
        if before.kind == POINTER or after.kind == POINTER:
            return before is after and source.bits == result.bits
        numbers = INTEGER <= before.kind <= FLOATING and INTEGER <= after.kind <= FLOATING
        return numbers and source.bits == result.bits
    source_kind, result_kind, growth = _CASTS[opcode]
    if before.kind != source_kind or after.kind != result_kind or not _same_shape(source, result):
        return False
    return before is not after and (growth == 0 or growth * (after.bits - before.bits) > 0)


def _member_type(type: Type, indices: list[Value]) -> Type:
    for index in indices:
        if not ARRAY <= type.kind <= STRUCT or index.op != op.CONST or index.imm >= type.count:
            return VOID
        type = type.member(index.imm)
    return type if indices else VOID


def _is_address(value: Value) -> bool:
    args = value.args
    if args[0].type.scalar.kind != POINTER or args[0].type.scalar is not value.type.scalar:
        return False
    type = value.aux
    for position in range(1, len(args)):
        index = args[position]
        if index.type.scalar.kind != INTEGER:
            return False
        if index.type.kind == VECTOR and index.type.count != value.type.count:
            return False
        if position == 1:
            continue
        if type.kind == STRUCT:
            if index.op != op.CONST or index.imm >= type.count:
                return False
        elif type.kind != ARRAY and type.kind != VECTOR:
            return False
        type = type.member(index.imm)
    return True


def _is_access(value: Value) -> bool:
    access, args = value.access, value.args
    if access is None or args[0].type.kind != POINTER or args[0].type.space != access.space:
        return False
    data = value.type if value.op == op.LOAD else args[1].type
    if not _is_operand_type(data) or data.bits != access.bits:
        return False
    if not access.ordering:
        return True
    if data.kind > VECTOR or data.bits < 8 or data.bits & (data.bits - 1):
        return False
    if value.op == op.CMPXCHG:
        return args[2].type is data and (data.kind == INTEGER or data.kind == POINTER)
    if value.op != op.ATOMICRMW:
        return True
    if value.symbol in _FLOAT_ATOMICS:
        return data is value.type and data.scalar.kind == FLOATING
    integer = value.symbol in _INTEGER_ATOMICS and data.kind == INTEGER
    return data is value.type and (integer or value.symbol == "xchg")


def _is_vector_operation(value: Value) -> bool:
    args = value.args
    vector = args[0].type
    if vector.kind != VECTOR or len(args) != (2 if value.op == op.EXTRACTELEMENT else 3):
        return False
    if value.op == op.EXTRACTELEMENT:
        return value.type is vector.element and args[1].type.kind == INTEGER
    if value.op == op.INSERTELEMENT:
        fits = value.type is vector and args[1].type is vector.element
        return fits and args[2].type.kind == INTEGER
    mask = args[2]
    if args[1].type is not vector or mask.type.kind != VECTOR or mask.type.element is not I32:
        return False
    for lane in mask.args:
        if not op.is_literal(lane.op) or lane.imm >= 2 * vector.count:
            return False
    return mask.op in (op.CONST, op.UNDEF, op.AGGREGATE) and value.type.count == mask.type.count


def legal_fault(value: Value) -> str:
    """For an operation of legal form other than a terminator."""
    opcode = value.op
    name = op.NAMES[opcode]
    if op.is_source_only(opcode):
        return f"{name} is not an operation of legal form"
    for arg in value.args:
        if arg.block is None and arg.op not in (op.CONST, op.UNDEF, op.ADDRESS, op.ARGUMENT):
            return f"{name} has an operand that legal form does not allow: {op.NAMES[arg.op]}"
    if op.has_access(opcode) and value.access is None:
        return f"{name} needs an access"
    given = [_width(arg.type) for arg in value.args]
    if given != _legal_widths(value, given):
        operands = ", ".join([arg.type.text for arg in value.args])
        return f"invalid operands for {name}: ({operands}) giving {value.type.text}"
    return ""


def _width(type: Type) -> int:
    """In dwords, but -1 for a boolean."""
    return -1 if type is I1 else type.dwords


def _legal_widths(value: Value, given: list[int]) -> list[int]:
    """The widths that the operands must have: `given` itself where there is no rule."""
    opcode = value.op
    result = _width(value.type)
    if opcode in _LEGAL_OPERANDS:
        return [width or result for width in _LEGAL_OPERANDS[opcode]]
    if opcode == op.ICMP or opcode == op.FCMP:
        return [_width(value.aux)] * 2
    if opcode == op.SELECT:
        return [-1, result, result]
    if opcode == op.PHI:
        return [result] * len(given)
    if opcode == op.CONCAT:
        return [1] * result
    if opcode == op.EXTRACT:
        return [max([*given, value.imm + 1])]
    if op.is_memory_access(opcode):
        count = 1 if opcode == op.LOAD else 3 if opcode == op.CMPXCHG else 2
        return given if len(given) == count else [1] * count
    return given
