"""How a source value is held in legal form: as *parts*, one for each scalar in it.

A part is an `i1`, or whole dwords with the scalar in their low bits and anything above. A vector
has a part for each element, and an aggregate has the parts of its members in order.

Packed vectors still stay packed. The elements of a dword are just shifts of it, which cost nothing
unless they are used, and packing those shifts again folds back to the dword.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import ARRAY, I1, STRUCT, VECTOR, Type
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.integer import integers
from wavesmith.rewrite.builder import Builder


def part_width(scalar: Type) -> int:
    return 1 if scalar is I1 else 32 * scalar.dwords


def is_aggregate(type: Type) -> bool:
    return type.kind == ARRAY or type.kind == STRUCT


def part_count(type: Type) -> int:
    if type.kind == STRUCT:
        return sum([part_count(member) for member in type.members])
    return type.count * part_count(type.element) if type.kind == ARRAY else type.count


def fields(type: Type, start: int = 0) -> list[tuple[Type, int]]:
    """The scalars and vectors in a type, each with its offset in memory."""
    if not is_aggregate(type):
        return [(type, start)]
    found: list[tuple[Type, int]] = []
    for index in range(type.count if type.size else 0):
        found.extend(fields(type.member(index), start + type.member_offset(index)))
    return found


def to_dwords(build: Builder, type: Type, parts: list[Value]) -> list[Value]:
    """The bits of a scalar or a vector, as memory or a bit cast sees them."""
    bits = type.scalar.bits
    if bits == 32:
        return parts.copy()
    if type.kind != VECTOR or bits % 32 == 0:
        return [dword for part in parts for dword in build.dwords(integers.as_number(build, part))]
    if bits == 8:
        padded = [*parts, build.undef()]
        parts = [byte_pair(build, padded[n], padded[n + 1]) for n in range(0, len(parts), 2)]
    if bits == 8 or bits == 16:
        padded = [*parts, build.undef()]
        return [build.pack(padded[index], padded[index + 1]) for index in range(0, len(parts), 2)]
    dwords = [build.const(0)] * (type.dwords + 1)
    for index, part in enumerate(parts):
        place = index * bits
        for dword in build.dwords(integers.extend(build, part, bits, False)):
            at, shift = place >> 5, place & 31
            dwords[at] = build.or_(dwords[at], build.shl(dword, shift))
            if shift:
                dwords[at + 1] = build.or_(dwords[at + 1], build.lshr(dword, 32 - shift))
            place += 32
    return dwords[:-1]


def to_bytes(build: Builder, type: Type, parts: list[Value]) -> list[Value]:
    """`to_dwords`, with the last byte filled up with zeros, as a store leaves it."""
    dwords = to_dwords(build, type, parts)
    if type.bits & 7:
        dwords[-1] = integers.extend(build, dwords[-1], type.bits & 31, False)
    return dwords


def byte_pair(build: Builder, low: Value, high: Value) -> Value:
    """The part for the 16 bits that these two bytes make."""
    if high.op == op.UNDEF:
        return low
    low_root, low_shift = _as_shift(low)
    high_root, high_shift = _as_shift(high)
    if low_root is high_root and high_shift == low_shift + 8:
        return build.lshr(low_root, low_shift)
    return build.or_(build.shl(high, 8), build.and_(low, 0xFF))


def _as_shift(value: Value) -> tuple[Value, int]:
    if value.op == op.AND and value.args[1].op == op.CONST and value.args[1].imm == 0xFF:
        value = value.args[0]
    if value.op == op.LSHR and value.args[1].op == op.CONST:
        return value.args[0], value.args[1].imm
    return value, 0


def from_dwords(build: Builder, type: Type, dwords: list[Value]) -> list[Value]:
    """The parts of a scalar or a vector that has these bits."""
    scalar = type.scalar
    bits = scalar.bits
    if bits == 32:
        return dwords[: type.count]
    found: list[Value] = []
    for place in range(0, type.bits, bits):
        if bits <= 32 and (place & 31) + bits <= 32:
            found.append(bit_field(build, dwords[place >> 5], place & 31, bits))
            continue
        padded = [*dwords[place >> 5 : (place >> 5) + scalar.dwords + 1], build.const(0)]
        pieces = padded[: scalar.dwords]
        if place & 31:
            pieces = [build.funnel(padded[n + 1], padded[n], place) for n in range(scalar.dwords)]
        found.append(build.concat(pieces))
    return found


def bit_field(build: Builder, dword: Value, shift: int, bits: int) -> Value:
    """The part for these bits of a dword."""
    if bits == 1:
        return build.compare(op.NE, build.and_(dword, 1 << shift), 0)
    if dword.op == op.PACK and (shift & 15) + bits <= 16:
        return bit_field(build, dword.args[shift >> 4], shift & 15, bits)
    return dword if shift == 0 or dword.op == op.UNDEF else build.lshr(dword, shift)


def _is_packed(type: Type) -> bool:
    return type.kind == VECTOR and (type.element.bits == 8 or type.element.bits == 16)


def register_count(field: Type) -> int:
    return field.dwords if _is_packed(field) else field.count * field.scalar.dwords


def to_registers(build: Builder, type: Type, parts: list[Value]) -> list[Value]:
    """The booleans and dwords in which a value crosses a phi or a select."""
    if is_aggregate(type):
        found: list[Value] = []
        start = 0
        for field, _ in fields(type):
            found.extend(to_registers(build, field, parts[start : start + field.count]))
            start += field.count
        return found
    if _is_packed(type):
        return to_dwords(build, type, parts)
    if type.scalar.bits <= 32:
        return parts
    return [dword for part in parts for dword in build.dwords(part)]


def from_registers(build: Builder, type: Type, registers: list[Value]) -> list[Value]:
    if is_aggregate(type):
        found: list[Value] = []
        start = 0
        for field, _ in fields(type):
            end = start + register_count(field)
            found.extend(from_registers(build, field, registers[start:end]))
            start = end
        return found
    if _is_packed(type):
        return from_dwords(build, type, registers)
    step = type.scalar.dwords
    return [build.concat(registers[n : n + step]) for n in range(0, len(registers), step)]


def to_whole(build: Builder, type: Type, parts: list[Value]) -> Value:
    """One value that holds all the bits, as an instruction's operand does."""
    return parts[0] if type.kind != VECTOR else build.concat(to_dwords(build, type, parts))


def from_whole(build: Builder, type: Type, whole: Value) -> list[Value]:
    if type.kind != VECTOR and (type is not I1 or whole.type is I1):
        return [whole]
    return from_dwords(build, type, build.dwords(whole))
