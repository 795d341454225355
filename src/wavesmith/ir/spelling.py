"""How names, constants, flags and attributes are written in IR text."""

import math

from wavesmith.ir import floats, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.quoting import is_plain_name, quoted_bytes
from wavesmith.ir.syntax import keywords
from wavesmith.ir.types import Type
from wavesmith.ir.values import Access, Attributes, Value
from wavesmith.typed import Final

_SCOPE_NAMES: Final = {scope: name for name, scope in keywords.SCOPES.items()}
_ORDERING_NAMES: Final = {ordering: name for name, ordering in keywords.ORDERINGS.items()}
_INTEGER_PREDICATES: Final = {code: name for name, code in op.INTEGER_PREDICATES.items()}
_FLOAT_PREDICATES: Final = {code: name for name, code in op.FLOAT_PREDICATES.items()}
_BRACKETS: Final = {types.VECTOR: "<{}>", types.ARRAY: "[{}]", types.STRUCT: "{{ {} }}"}


def join(*words: str) -> str:
    return " ".join([word for word in words if word])


def quoted(text: str) -> str:
    return quoted_bytes(text.encode())


def global_name(name: str) -> str:
    return "@" + (name if is_plain_name(name) else quoted(name))


def flags_text(value: Value, effects: bool = False) -> str:
    flags = value.flags
    words = ["fast"] if flags & op.FAST == op.FAST else []
    if words:
        flags &= ~op.FAST
    unsaid = ("fast", "nsw" if value.op == op.GEP else "nusw")
    words += [word for word, flag in keywords.FLAGS.items() if flags & flag and word not in unsaid]
    if effects:
        words += [word for word, flag in keywords.EFFECTS.items() if flags & flag]
    return join(*words)


def predicate_text(value: Value) -> str:
    if value.op == op.FCMP:
        return _FLOAT_PREDICATES[value.imm]
    if value.op != op.ICMP:
        return ""
    return _INTEGER_PREDICATES.get(value.imm) or _INTEGER_PREDICATES[value.imm & ~op.SIGNED]


def ordering_text(access: Access) -> str:
    if not access.ordering:
        return ""
    scope = _SCOPE_NAMES[access.scope]
    if access.one_space:
        scope = f"{scope}-one-as".lstrip("-")
    return join(f'syncscope("{scope}")' if scope else "", _ORDERING_NAMES[access.ordering])


def attributes_text(attributes: Attributes, of_function: bool = False) -> str:
    words: list[str] = []
    for word, text in sorted(attributes.words.items()):
        if word not in (keywords.FUNCTION_WORDS if of_function else keywords.PARAMETER_WORDS):
            words.append(quoted(word) + (f"={quoted(text)}" if text else ""))
        elif word in keywords.TYPED_WORDS and attributes.pointee is not None:
            words.append(f"{word}({attributes.pointee.text})")
        elif word == "align":
            words.append(f"align {text}")
        else:
            words.append(f"{word}({text})" if text else word)
    return join(*words)


def constant_text(value: Value) -> str:
    """Without its type."""
    type = value.type
    if value.op == op.CONST:
        return _literal_text(type, value.imm)
    if value.op == op.UNDEF:
        if type is types.METADATA:
            return "!" + quoted(value.symbol)
        return "poison" if value.flags & op.POISON else "undef"
    if value.op == op.ADDRESS:
        return global_name(value.symbol)
    if value.op == op.BYTES:
        return _table_text(type.element, value.imm.to_bytes(type.size, "little"))
    members = ", ".join([f"{arg.type.text} {constant_text(arg)}" for arg in value.args])
    if value.op == op.AGGREGATE:
        text = _BRACKETS[type.kind].format(members)
        return f"<{text}>" if type.text.startswith("<{") else text
    if value.op == op.GEP:
        members = f"{value.aux.text}, {members}"
    elif op.is_cast(value.op):
        members = f"{members} to {type.text}"
    return join(op.NAMES[value.op], flags_text(value), predicate_text(value), f"({members})")


def _table_text(element: Type, data: bytes) -> str:
    if element is types.I8:
        return "c" + quoted_bytes(data)
    pieces = [data[at : at + element.size] for at in range(0, len(data), element.size)]
    texts = [_literal_text(element, int.from_bytes(piece, "little")) for piece in pieces]
    return _BRACKETS[types.ARRAY].format(", ".join([f"{element.text} {text}" for text in texts]))


def _literal_text(type: Type, bits: int) -> str:
    if type is types.I1:
        return "true" if bits else "false"
    if type.kind == types.INTEGER:
        return str(bits - (bits >> (type.bits - 1) << type.bits))
    if type.kind == types.FLOATING:
        return _float_text(type, bits)
    if type.kind == types.POINTER and bits:
        return f"inttoptr (i{type.bits} {bits} to {type.text})"
    return "null" if type.kind == types.POINTER else "zeroinitializer"


def _float_text(type: Type, bits: int) -> str:
    """Short decimals where they are exact; otherwise LLVM's hexadecimal forms."""
    if type is types.QUAD:
        return f"0xL{bits & (1 << 64) - 1:016X}{bits >> 64:016X}"
    number = floats.to_number(type, bits)
    if abs(number) < 1e9 and (number * 256).is_integer():
        return repr(number)
    if type.bits == 16:
        return f"0x{'H' if type is types.HALF else 'R'}{bits:04X}"
    if type is types.FLOAT and math.isnan(number):
        bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    elif type is types.FLOAT:
        bits = floats.from_number(types.DOUBLE, number)
    return f"0x{bits:016X}"
