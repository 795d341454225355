"""Loads, stores and allocas: data of any type, cut into the accesses that its address space has."""

from wavesmith.analysis.affine import split_constant
from wavesmith.analysis.known_bits import declare
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import I32, VOID, Type, align_at, integer
from wavesmith.ir.values import NOT_PRIVATE, Access, Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.memory import addresses, spaces
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_SIZES: Final = (64, 32, 16, 12, 8, 4, 2, 1)
_SPACES: Final = (types.FLAT, types.GLOBAL, types.LOCAL, types.CONSTANT, types.PRIVATE)
_SCRATCH_ADDRESS_BITS: Final = 24  # no processor gives a lane more


def is_allowed(target: Target, access: Access, size: int, align: int) -> bool:
    """Whether one access can move this many bytes at this alignment."""
    space = access.space
    if size > 16:
        return access.invariant and align >= 4 and space in (types.GLOBAL, types.CONSTANT)
    if (size == 12 or (size == 16 and space == types.LOCAL)) and not target.has(Feature.DWORDX3):
        return False
    if space == types.LOCAL:
        # Two halves make one instruction. Misaligned is slow, but no slower than many small pieces.
        wanted = 16 if size == 12 else size // 2 if size > 4 else size
        may_misalign = target.unaligned_lds and not target.lds_misaligned_bug
        return align >= wanted or (align < 4 and may_misalign)
    if space == types.PRIVATE and size > 4 and not target.has(Feature.ARCHITECTED_FLAT_SCRATCH):
        return False
    if size > 4 and may_miss_scratch(target, access):
        return False
    if space == types.FLAT and target.lds_misaligned_bug:
        return align >= size
    if space == types.GLOBAL or space == types.CONSTANT:
        return align >= min(size, 4) or target.unaligned_global
    if space == types.FLAT and not (target.unaligned_global and target.unaligned_lds):
        return align >= min(size, 4)
    return align >= min(size, 4) or target.unaligned_scratch


def may_miss_scratch(target: Target, access: Access) -> bool:
    """Scratch is interleaved by dwords, and before GFX9 a wider flat access does not know that."""
    is_flat = access.space == types.FLAT and NOT_PRIVATE not in access.notes
    return is_flat and not target.has(Feature.WIDE_FLAT_SCRATCH)


def _piece_size(context: Context, access: Access, offset: int, total: int) -> int:
    align = align_at(access.align, offset)
    if access.ordering:
        if total > 8 or total & (total - 1) or align < total:
            raise context.unsupported(f"atomic access of {total} bytes at alignment {align}")
        return total
    for size in _SIZES:
        if size <= total - offset and is_allowed(context.target, access, size, align):
            return size
    raise AssertionError("every address space has bytes")


def place(context: Context, source: Value, address: Value) -> tuple[Value, Access]:
    """The address and the access of a source operation, in a space that the selector knows."""
    access = source.access
    assert access is not None
    if access.space == types.CONSTANT_32:
        address = spaces.widen_constant_pointer(context, address)
        access = access.copy()
        access.space = types.CONSTANT
    if access.space not in _SPACES:
        raise context.unsupported(f"{op.NAMES[source.op]} in address space {access.space}")
    if access.space == types.CONSTANT and source.op != op.LOAD:
        access = access.copy()
        access.space = types.GLOBAL
    if access.space == types.FLAT and not context.target.has(Feature.FLAT):
        raise context.unsupported(f"flat address on {context.target.name}")
    return address, access


def load_piece(context: Context, address: Value, access: Access, flags: int) -> Value:
    """One LOAD. What describes the launch is read at the start, so that one wait serves for all."""
    base, offset = split_constant(address)
    if base.op == op.INPUT and access.invariant and context.function.is_kernel:
        if 0 <= offset <= context.readable.get(base.symbol, 0) - (access.bits >> 3):
            return context.at_entry(
                lambda: _one_load(
                    context, addresses.displaced(context.build, base, offset), access, flags
                )
            )
    return _one_load(context, address, access, flags)


def _one_load(context: Context, address: Value, access: Access, flags: int) -> Value:
    """Memory that nothing writes is only read once."""
    key = (op.LOAD, address, access.bits, access.space)
    found = context.build.find(key) if access.invariant else None
    if found is not None:
        return found
    made = Value(op.LOAD, integer(max(access.bits, 32)), [address])
    made.access = access
    made.flags = flags
    if access.bits < 32:
        declare(made, ones(access.bits))
    return context.build.record(key, made) if access.invariant else context.build.append(made)


def _load_dwords(
    context: Context, address: Value, access: Access, total: int, flags: int
) -> list[Value]:
    build = context.build
    dwords: list[Value] = []
    offset = 0
    while offset < total:
        size = _piece_size(context, access, offset, total)
        piece = access.resized(8 * size, align_at(access.align, offset))
        value = load_piece(context, addresses.displaced(build, address, offset), piece, flags)
        if offset & 3 == 0:
            dwords.extend(build.dwords(value))
        elif size == 2:
            dwords[-1] = build.pack(dwords[-1], value)
        else:
            dwords[-1] = build.or_(build.shl(value, 8 * (offset & 3)), dwords[-1])
        offset += size
    return dwords


def _load_field(
    context: Context, type: Type, address: Value, access: Access, flags: int
) -> list[Value]:
    build, total = context.build, type.stored_bytes
    skipped = 0
    if access.invariant and access.space == types.CONSTANT:
        # A scalar load takes whole dwords. What the wave is started with points to such.
        base, offset = split_constant(address)
        if base.op == op.INPUT:
            skipped = offset & 3
            address = addresses.displaced(build, address, -skipped)
            access = access.resized(access.bits, max(access.align, 4))
        if access.align >= 4:
            total = types.align_up(total + skipped, 4)
            total = 16 if total == 12 and access.align >= 16 else total
    dwords = _load_dwords(context, address, access, total, flags)
    if skipped:
        following = [*dwords[1:], build.const(0)]
        dwords = [build.funnel(following[n], dwords[n], 8 * skipped) for n in range(len(dwords))]
    return parts.from_dwords(build, type, dwords)


def load(context: Context, type: Type, address: Value, access: Access, flags: int) -> list[Value]:
    if not parts.is_aggregate(type):
        return _load_field(context, type, address, access, flags)
    found: list[Value] = []
    for field, offset in parts.fields(type):
        piece = access.resized(field.bits, align_at(access.align, offset))
        at = addresses.displaced(context.build, address, offset)
        found.extend(_load_field(context, field, at, piece, flags))
    return found


def lower_load(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    address, access = place(context, source, args[0][0])
    return load(context, source.type, address, access, source.flags)


def _store_field(
    context: Context, type: Type, data: list[Value], address: Value, access: Access, flags: int
) -> None:
    build, total = context.build, type.stored_bytes
    dwords = parts.to_bytes(build, type, data)
    offset = 0
    while offset < total:
        size = _piece_size(context, access, offset, total)
        if size >= 4:
            value = build.concat(dwords[offset >> 2 : (offset + size) >> 2])
        else:
            value = parts.bit_field(build, dwords[offset >> 2], 8 * (offset & 3), 8 * size)
        if value.op != op.UNDEF or access.volatile or access.ordering:
            made = Value(op.STORE, VOID, [addresses.displaced(build, address, offset), value])
            made.access = access.resized(8 * size, align_at(access.align, offset))
            made.flags = flags
            build.append(made)
        offset += size


def store(
    context: Context, type: Type, data: list[Value], address: Value, access: Access, flags: int
) -> None:
    start = 0
    for field, offset in parts.fields(type):
        piece = access.resized(field.bits, align_at(access.align, offset)) if offset else access
        at = addresses.displaced(context.build, address, offset)
        _store_field(context, field, data[start : start + field.count], at, piece, flags)
        start += field.count


def lower_store(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    address, access = place(context, source, args[0][0])
    store(context, source.args[1].type, args[1], address, access, source.flags)
    return []


def lower_fence(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    made = context.build.append(Value(op.FENCE, VOID, []))
    made.access, made.flags = source.access, source.flags
    return []


def lower_marker(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Of a lifetime, where `share-slots` has not run."""
    return []


def alloca(context: Context, args: list[Value], size: int, align: int) -> Value:
    """`size` bytes of the frame; or, with an arg, that many of the stack."""
    if size >> _SCRATCH_ADDRESS_BITS:
        raise context.error(f"an alloca of {size} bytes does not fit in scratch memory")
    made = Value(op.ALLOCA, I32, args, size)
    made.flags = op.READS | op.WRITES if args else op.READS
    made.access = Access(types.PRIVATE, 0, align)
    return context.build.append(declare(made, ones(_SCRATCH_ADDRESS_BITS) & -align))


def lower_alloca(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """An alloca of a constant size is part of the frame only if it is in the entry block."""
    build = context.build
    assert source.access is not None
    align, space = source.access.align, source.type.space
    if space != types.PRIVATE and space != types.FLAT:
        raise context.unsupported(f"alloca in address space {space}")
    count = build.const(1)
    if args:
        count = integers.resize(build, args[0][0], source.args[0].type.bits, 32, False)
    if count.op == op.CONST and build.block.index == 0:
        made = alloca(context, [], count.imm * source.aux.size, align)
    else:
        made = alloca(context, [build.mul(count, source.aux.size)], 0, align)
    return [
        build.concat(spaces.flat_address(context, types.PRIVATE, made))
        if space == types.FLAT
        else made
    ]
