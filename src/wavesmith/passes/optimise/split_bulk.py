"""Splitting copies, fills and aggregate accesses of allocas into scalar loads and stores.

A copy is split along the members of the alloca's type, so that pointers and floats keep their
types. Padding, byte arrays and members that are only partly copied move as integers.
"""

from __future__ import annotations

from wavesmith.analysis.alias import accessed_type
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.types import Type, align_at
from wavesmith.ir.values import Function, Value, constant, undefined
from wavesmith.passes.optimise.allocas import SAME_BITS, Address, Usage
from wavesmith.rewrite.edit import Emitter, word


def split_bulk_accesses(function: Function, usage: Usage, allocas: list[Value]) -> bool:
    chosen = {
        access: alloca
        for alloca in allocas
        for access in usage.accesses[alloca]
        if access.op == op.CALL or accessed_type(access).kind >= types.ARRAY
    }
    if not chosen:
        return False
    for block in function.blocks:
        emitter = Emitter(block)
        for value in emitter.old:
            emitter.line = value.line
            if value not in chosen:
                emitter.keep(value)
            elif value.op == op.CALL:
                addresses = [usage.addresses.get(arg) for arg in value.args[:2]]
                ours = [a for a in addresses if a is not None and a.base is chosen[value]]
                _split_call(emitter, value, _pieces(ours[0], value.args[2].imm))
            else:
                _split_aggregate(emitter, value)
    function.sweep()
    return True


def _split_aggregate(emitter: Emitter, value: Value) -> None:
    assert value.access is not None
    if value.op == op.LOAD:
        value.replacement = _load_members(emitter, value.type, value.args[0], 0, value.access.align)
    else:
        _store_members(emitter, value.args[1], value.args[0], 0, value.access.align)


def _load_members(emitter: Emitter, type: Type, pointer: Value, offset: int, align: int) -> Value:
    if type.kind < types.ARRAY:
        return emitter.load(type, emitter.offset(pointer, offset), align_at(align, offset))
    whole = undefined(type)
    for index in range(type.count):
        place = offset + type.member_offset(index)
        member = _load_members(emitter, type.member(index), pointer, place, align)
        whole = emitter.emit(op.INSERTVALUE, type, [whole, member, word(index)])
    return whole


def _store_members(emitter: Emitter, data: Value, pointer: Value, offset: int, align: int) -> None:
    type = data.type
    if type.kind < types.ARRAY:
        emitter.store(emitter.offset(pointer, offset), data, align_at(align, offset))
        return
    for index in range(type.count):
        member = emitter.emit(op.EXTRACTVALUE, type.member(index), [data, word(index)])
        _store_members(emitter, member, pointer, offset + type.member_offset(index), align)


def _member_at(type: Type, offset: int) -> Type:
    """The scalar or vector that starts at this offset, or void."""
    while type.kind >= types.ARRAY and 0 <= offset < type.size:
        if type.kind == types.ARRAY:
            if type.element is types.I8:
                return types.VOID
            type, offset = type.element, offset % type.element.size
            continue
        index = len([start for start in type.offsets if start <= offset]) - 1
        type, offset = type.members[index], offset - type.offsets[index]
    return type if offset == 0 and type.kind < types.ARRAY and type.bits % 8 == 0 else types.VOID


def _pieces(address: Address, length: int) -> list[tuple[int, Type]]:
    """The offsets and types of accesses that cover `length` bytes."""
    pieces: list[tuple[int, Type]] = []
    done = 0
    while done < length:
        type = _member_at(address.base.aux, address.offset + done)
        if type is types.VOID or type.stored_bytes > length - done:
            size = align_at(4, address.offset + done)
            while size > length - done:
                size >>= 1
            type = types.integer(8 * size)
        elif type in SAME_BITS:  # a member of a union may hold a pointer to any space
            type = types.pointer(types.FLAT)
        pieces.append((done, type))
        done += type.stored_bytes
    return pieces


def _split_call(emitter: Emitter, call: Value, pieces: list[tuple[int, Type]]) -> None:
    """Every load comes before the first store, as a memmove needs."""
    assert call.site is not None
    target, source = call.args[0], call.args[1]
    aligns = [int(attributes.words.get("align", "1")) for attributes in call.site.parameters[:2]]
    if "memset" in call.symbol:
        data = [_repeated(emitter, source, type) for _, type in pieces]
    else:
        data = [
            emitter.load(type, emitter.offset(source, offset), align_at(aligns[1], offset))
            for offset, type in pieces
        ]
    for (offset, _), value in zip(pieces, data, strict=True):
        emitter.store(emitter.offset(target, offset), value, align_at(aligns[0], offset))


def _repeated(emitter: Emitter, byte: Value, type: Type) -> Value:
    if byte.op == op.CONST and byte.imm == 0:
        return constant(type, 0)
    wide = types.integer(type.bits)
    ones = ((1 << type.bits) - 1) // 255
    if byte.op == op.CONST:
        return constant(wide, byte.imm * ones)
    return emitter.emit(op.MUL, wide, [emitter.cast(op.ZEXT, byte, wide), constant(wide, ones)])
