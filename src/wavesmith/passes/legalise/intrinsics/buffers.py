"""Memory intrinsics: buffer resources and what goes through them, and loads direct to LDS.

A `raw` intrinsic has a resource, a lane's offset, a scalar offset and cache bits. A `struct` adds
a lane's index before the offsets. The cache bits are the same in the IR for all processors up to
GFX11, but their names differ.
"""

from wavesmith.analysis.known_bits import declare, is_non_negative
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.types import BUFFER_FAT, BUFFER_RESOURCE, VOID, Type, integer
from wavesmith.ir.values import ASYNC, ASYNC_MARK, ASYNC_WAIT, LDS_VARIABLE, Access, Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.intrinsics.amdgpu import whole_operands
from wavesmith.passes.legalise.memory import atomics
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.typed import Final, final

_CACHE_FIELDS: Final = {
    "glc": (0, 1), "slc": (1, 1), "dlc": (2, 1), "scc": (4, 1),
    "sc0": (0, 1), "nt": (1, 1), "sc1": (4, 1), "th": (0, 7), "scope": (3, 3),
}  # fmt: skip
VOLATILE: Final = 1 << 31
_UNIFORM_DEPTH: Final = 6
_LOADS: Final = {1: "ubyte", 2: "ushort", 4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}
_ATOMIC_NAMES: Final = {
    "swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap",
    "cond.sub.u32": "usub_cond", "sub.clamp.u32": "usub_sat",
}  # fmt: skip


def lower_make_resource(context: Context, source: Value, args: list[Value]) -> Value:
    """The stride shares a dword with the top 16 bits of a 48-bit address."""
    build = context.build
    if source.type.space not in (BUFFER_RESOURCE, BUFFER_FAT) or source.args[0].type.bits != 64:
        raise context.unsupported(f"{source.symbol} giving {source.type.text}")
    low, high = build.dwords(args[0])
    offset = [build.const(0)] if source.type.space == BUFFER_FAT else []
    if context.target.has(Feature.WIDE_BUFFER_RANGE):
        size = integers.resize(build, args[2], source.args[2].type.bits, 64, False)
        return build.concat([*offset, low, *_wide_fields(context, high, size, args[1], args[3])])
    size = integers.resize(build, args[2], source.args[2].type.bits, 32, False)
    return build.concat([*offset, low, build.pack(high, args[1]), size, args[3]])


def _wide_fields(
    context: Context, high: Value, size: Value, stride: Value, flags: Value
) -> list[Value]:
    """The address has 57 bits and the size 45. The stride starts at bit 108, the flags at 124."""
    build = context.build
    first, second = build.dwords(size)
    last = build.or_(build.shl(build.and_(stride, ones(16)), 12), build.shl(flags, 28))
    return [
        build.or_(build.and_(high, ones(25)), build.shl(first, 25)),
        build.or_(build.lshr(first, 7), build.shl(second, 25)),
        build.or_(build.and_(build.lshr(second, 7), ones(6)), last),
    ]


def cache_modifiers(context: Context, name: str, bits: int) -> dict[str, int]:
    instruction = context.target.instruction(name)
    if instruction is None:
        raise context.error(context.target.lacks(name))
    modifiers: dict[str, int] = {}
    for field, (shift, mask) in _CACHE_FIELDS.items():
        if bits >> shift & mask and field in instruction.general.modifiers:
            modifiers[field] = bits >> shift & mask & instruction.general.modifiers[field].maximum
    if instruction.flags & Flag.ATOMIC:  # the first bit belongs to the form that returns
        for field in [each for each in ("glc", "sc0", "th") if each in modifiers]:
            modifiers[field] &= ~1
    return {field: value for field, value in modifiers.items() if value}


def _split_offset(context: Context, offset: Value) -> tuple[Value, int]:
    """A lane's offset and the instruction's. The range check may see their sum unwrapped."""
    most = context.target.max_buffer_offset
    base, constant = context.build.const(0), offset.imm
    if offset.op != op.CONST:
        if (offset.op != op.ADD and offset.op != op.OR) or offset.args[1].op != op.CONST:
            return offset, 0
        base, constant = offset.args[0], offset.args[1].imm
        if offset.op == op.OR and constant & ~base.zeros and not offset.flags & op.DISJOINT:
            return offset, 0
        if offset.op == op.ADD and not is_non_negative(base) and not offset.flags & op.NUW:
            return offset, 0
    if constant >> 31:
        return offset, 0
    return context.build.add(base, constant & ~most), constant & most


@final
class _Place:
    """Where in a buffer an access goes, and how it is cached."""

    def __init__(self, context: Context, source: Value, operands: list[Value]) -> None:
        self.context = context
        self.flags = source.flags & op.EFFECTS
        self.resource = operands[0]
        self.index = operands[1] if ".struct." in source.symbol else None
        at = 1 if self.index is None else 2
        self.offset, self.scalar_offset = operands[at], operands[at + 1]
        self.cache = operands[-1].imm
        self.extra = operands[at + 2].imm  # a typed access's format, or the offset of a load to LDS
        self.is_typed = ".tbuffer." in source.symbol
        self.has_status = source.op == op.CALL and source.type.kind == types.STRUCT  # tfe
        self.access = source.access or Access(types.GLOBAL, 0, 1)  # a fat pointer's has an ordering

    def emit(self, name: str, type: Type, data: list[Value], size: int, skip: int = 0) -> Value:
        """An access of `size` bytes, `skip` bytes on."""
        context, build = self.context, self.context.build
        modifiers = cache_modifiers(context, name, self.cache)
        lane, modifiers["offset"] = _split_offset(context, self.offset)
        if skip:
            lane, modifiers["offset"] = _split_offset(context, build.add(self.offset, skip))
        if self.is_typed:
            modifiers["format"] = self.extra & 127
        sources = self.sources(lane, modifiers)
        if self.has_status:
            modifiers["tfe"], data = 1, [build.concat([build.const(0)] * (type.dwords + 1))]
            type = data[0].type
        args = [*data, *sources] if type is VOID else [*sources, *data]
        access = self.access.resized(8 * size, 1)
        access.space = types.GLOBAL
        access.volatile |= self.cache & VOLATILE != 0
        flags = self.flags | (op.WRITES if access.volatile else 0)
        flags |= op.DIVERGENT if "_atomic_" in name else 0
        return context.machine(name, args, type, modifiers, flags, access)

    def sources(self, lane: Value, modifiers: dict[str, int]) -> list[Value]:
        build = self.context.build
        address: list[Value] = []
        if self.index is not None:
            address.append(self.index)
            modifiers["idxen"] = 1
        if lane.op != op.CONST or lane.imm:
            address.append(lane)
            modifiers["offen"] = 1
        vector = build.concat(address) if address else build.absent
        return [vector, self.resource, self.scalar_offset]


def lower_access(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    is_plain = not parts.is_aggregate(source.type)
    if not find_intrinsic(source.symbol).signature or not (
        is_plain or _has_status(context, source)
    ):
        raise context.unsupported(f"intrinsic {source.symbol} giving {source.type.text}")
    action = source.symbol.rpartition("buffer.")[2]
    operands = whole_operands(context, source, args)
    if action.endswith(".lds"):
        return _load_to_lds(context, source, operands)
    count = 0 if action.startswith("load") else 2 if action.endswith("cmpswap") else 1
    place = _Place(context, source, operands[count:])
    if action.startswith("atomic."):
        operation = action.removeprefix("atomic.")
        operation = _ATOMIC_NAMES.get(operation, operation)
        return _atomic(context, source, place, operation, source.type, operands[:count])
    if place.is_typed or action.endswith(".format"):
        return _formatted(context, source, place, args[0] if count else [])
    if count:
        _store(context, place, source.args[0].type, args[0])
        return []
    if place.has_status:
        type = source.type.members[0]
        name, size = f"buffer_load_{_LOADS[type.stored_bytes]}", type.stored_bytes
        *dwords, status = context.build.dwords(
            place.emit(name, integer(32 * type.dwords), [], size)
        )
        return [*parts.from_dwords(context.build, type, dwords), status]
    return _load(context, place, source.type)


def _has_status(context: Context, source: Value) -> bool:
    """Whether it is a load that one instruction can do with tfe: a dword of status follows."""
    members, load = source.type.members, context.target.instruction("buffer_load_dword")
    if source.type.kind != types.STRUCT or len(members) != 2 or members[1] is not types.I32:
        return False
    fits = not parts.is_aggregate(members[0]) and members[0].stored_bytes in _LOADS
    is_load = ".buffer.load" in source.symbol
    return fits and is_load and load is not None and "tfe" in load.general.modifiers


def lower_pointer_access(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A load or a store through a fat pointer."""
    assert source.access is not None
    size, align = (source.access.bits + 7) >> 3, source.access.align
    if align < min(size, 4) and not context.target.unaligned_global:
        what = f"buffer access of {size} bytes at alignment {align}"
        raise context.unsupported(f"{what}, without unaligned-access-mode")
    loaded: list[Value] = []
    data = args[-1]
    for field, offset in parts.fields(source.type if source.op == op.LOAD else source.args[1].type):
        place = _pointer_place(context, source, args[0][0], offset)
        if source.op == op.LOAD:
            loaded.extend(_load(context, place, field))
        else:
            _store(context, place, field, data[: field.count])
            data = data[field.count :]
    return loaded


def lower_pointer_atomic(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """An `atomicrmw` or a `cmpxchg` through a fat pointer."""
    build, type = context.build, source.args[1].type
    place = _pointer_place(context, source, args[0][0], 0)
    data = whole_operands(context, source, args)[1:]
    if source.op == op.ATOMICRMW:
        return _atomic(context, source, place, source.symbol, type, data)
    old = _atomic(context, source, place, "cmpswap", type, data[::-1])
    return [*old, integers.compare(build, op.EQ, type.bits, old[0], data[0])] if old else []


def _pointer_place(context: Context, source: Value, pointer: Value, offset: int) -> _Place:
    build, none = context.build, context.build.const(0)
    start, *resource = build.dwords(pointer)
    return _Place(context, source, [build.concat(resource), build.add(start, offset), none, none])


def _pieces(context: Context, total: int) -> list[tuple[int, int]]:
    """The offset and the size of each instruction's share."""
    sizes = [size for size in _LOADS if size != 12 or context.target.has(Feature.DWORDX3)]
    pieces: list[tuple[int, int]] = []
    offset = 0
    while offset < total:
        pieces.append((offset, max([size for size in sizes if size <= total - offset])))
        offset += pieces[-1][1]
    return pieces


def _load(context: Context, place: _Place, type: Type) -> list[Value]:
    build = context.build
    dwords: list[Value] = []
    for offset, size in _pieces(context, type.stored_bytes):
        name = f"buffer_load_{_LOADS[size]}"
        piece = place.emit(name, integer(max(8 * size, 32)), [], size, offset)
        if size < 4:
            declare(piece, ones(8 * size))
        if offset & 3:
            dwords[-1] = build.pack(dwords[-1], piece)
        else:
            dwords.extend(build.dwords(piece))
    return parts.from_dwords(build, type, dwords)


def _store(context: Context, place: _Place, type: Type, data: list[Value]) -> None:
    build = context.build
    if parts.is_aggregate(type):
        raise context.unsupported(f"buffer store of {type.text}")
    dwords = parts.to_bytes(build, type, data)
    for offset, size in _pieces(context, type.stored_bytes):
        piece = build.concat(dwords[offset >> 2 : (offset + size + 3) >> 2])
        piece = build.lshr(piece, 16) if offset & 3 else piece
        place.emit(f"buffer_store_{_LOADS[size].lstrip('u')}", VOID, [piece], size, offset)


def _formatted(context: Context, source: Value, place: _Place, data: list[Value]) -> list[Value]:
    """The hardware converts up to four channels, to or from 32 or 16 bits."""
    build, type = context.build, source.args[0].type if data else source.type
    type = type.members[0] if place.has_status else type
    if type.count > 4 or type.scalar.bits not in (16, 32) or parts.is_aggregate(type):
        raise context.unsupported(f"{source.symbol} of {type.text}")
    is_short = type.scalar.bits == 16
    name = "tbuffer" if place.is_typed else "buffer"
    name += f"_{'store' if data else 'load'}_format_{'d16_' * is_short}{'xyzw'[: type.count]}"
    if data:
        dwords = channel_dwords(context, type, data)
        place.emit(name, VOID, [build.concat(dwords)], type.stored_bytes)
        return []
    count = type.count if context.target.has(Feature.UNPACKED_D16) else type.dwords
    dwords = build.dwords(place.emit(name, integer(32 * count), [], type.stored_bytes))
    return from_channels(context, type, dwords) + dwords[count:]


def channel_dwords(context: Context, type: Type, data: list[Value]) -> list[Value]:
    """Channels of 16 bits go in pairs, except on the first processors that have them."""
    is_packed = not context.target.has(Feature.UNPACKED_D16)
    return parts.to_dwords(context.build, type, data) if is_packed else data


def from_channels(context: Context, type: Type, dwords: list[Value]) -> list[Value]:
    is_packed = not context.target.has(Feature.UNPACKED_D16)
    return parts.from_dwords(context.build, type, dwords) if is_packed else dwords[: type.count]


def _atomic(
    context: Context, source: Value, place: _Place, operation: str, type: Type, data: list[Value]
) -> list[Value]:
    build = context.build
    name = atomics.instruction_name(context.target, "buffer", operation, type)
    if operation == "cmpswap" and type.bits in (32, 64):
        name = "buffer_atomic_cmpswap" + "_x2" * (type.bits == 64)
    instruction = context.target.instruction(name)
    if instruction is None or (source.uses and instruction.form(Variant.RETURNING) is None):
        what = f"buffer atomic {operation} of {type.text}"
        raise context.unsupported(f"{what} on {context.target.name}")
    whole = build.concat([dword for value in data for dword in build.dwords(value)])
    if not source.uses:
        place.emit(name, VOID, [whole], type.size)
        return []
    made = place.emit(name, integer(32 * whole.type.dwords), [whole], type.size)
    return parts.from_dwords(build, type, build.dwords(made))


def _lds_size(context: Context, source: Value, size: int) -> str:
    is_wide = size in (12, 16) and context.target.has(Feature.WIDE_LOADS_TO_LDS)
    if size not in (1, 2, 4) and not is_wide:
        raise context.unsupported(f"{source.symbol} of {size} bytes on {context.target.name}")
    return _LOADS[size]


def _load_to_lds(context: Context, source: Value, operands: list[Value]) -> list[Value]:
    """The instruction's offset moves the LDS address too, so none of the lane's is folded in."""
    name = f"buffer_load_{_lds_size(context, source, operands[2].imm)}"
    instruction = context.target.instruction(name)
    place = _Place(context, source, [operands[0], *operands[3:]])
    if instruction is None or instruction.form(Variant.TO_LDS) is None or place.extra > 4095:
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")
    modifiers = cache_modifiers(context, name, place.cache) | {"offset": place.extra, "lds": 1}
    args = [*place.sources(place.offset, modifiers), operands[1]]
    context.machine(name, args, VOID, modifiers, place.flags, _lds_fill(source, operands[2].imm))
    return []


def lower_global_to_lds(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    address, destination, size, offset, cache = whole_operands(context, source, args)
    name = f"global_load_lds_{_lds_size(context, source, size.imm)}"
    if source.args[0].type.bits != 64 or offset.imm > 4095:
        raise context.unsupported(f"operands for {source.symbol}")
    modifiers = cache_modifiers(context, name, cache.imm) | {"offset": offset.imm}
    sources = [address, context.build.absent, destination]
    context.machine(name, sources, VOID, modifiers, source.flags, _lds_fill(source, size.imm))
    return []


def _lds_fill(source: Value, size: int) -> Access:
    access = Access(types.FLAT, 8 * size, 1)
    access.take_scopes(source.site)
    access.notes = [ASYNC] if ".async." in source.symbol else []
    if source.modifiers:
        access.notes.append(f"{LDS_VARIABLE}{source.modifiers[LDS_VARIABLE]}")
    return access


def lower_async_mark(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Only the program waits for an asynchronous load: it sets marks, and says how many may stay
    open. Both are fences with a note, which become a count when waits are inserted."""
    note = f"{ASYNC_WAIT}{args[0][0].imm & 0xFFFF}" if args else ASYNC_MARK
    context.order_memory().notes = [note]
    return []


def lower_scalar_load(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The offset may differ between lanes. Unless it plainly does not, this is a vector load."""
    build, type = context.build, source.type
    if parts.is_aggregate(type):
        raise context.unsupported(f"{source.symbol} of {type.text}")
    resource, offset, cache = whole_operands(context, source, args)
    count = 1 << (type.dwords - 1).bit_length()
    if type.bits < 32 or count > 16 or not _is_plainly_uniform(offset, _UNIFORM_DEPTH):
        place = _Place(context, source, [resource, offset, build.const(0), cache])
        return _load(context, place, type)
    name = "s_buffer_load_dword" + f"x{count}" * (count > 1)
    modifiers = cache_modifiers(context, name, cache.imm) | {"offset": 0}
    if offset.op == op.CONST and offset.imm < 1024 and offset.imm % 4 == 0:
        unit = 1 if context.target.has(Feature.SCALAR_BYTE_OFFSETS) else 4
        offset, modifiers["offset"] = build.absent, offset.imm // unit
    made = context.machine(name, [resource, offset], integer(32 * count), modifiers, op.READS)
    return parts.from_dwords(build, type, build.dwords(made))


def _is_plainly_uniform(value: Value, depth: int) -> bool:
    if value.op == op.CONST or value.flags & op.UNIFORM:
        return True
    if value.op == op.INPUT:
        return not value.symbol.startswith("workitem")
    is_pure = op.is_arithmetic(value.op)
    if value.access is not None:
        is_pure = value.access.invariant and value.access.space == types.CONSTANT
    return is_pure and depth > 0 and all(_is_plainly_uniform(arg, depth - 1) for arg in value.args)
