"""The image intrinsics. Each becomes one instruction, whose name gives its address's layout."""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.image_intrinsics import ImageIntrinsic, find_image_intrinsic
from wavesmith.ir.types import I32, STRUCT, VOID, Type, integer
from wavesmith.ir.values import Access, Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.intrinsics.buffers import (
    VOLATILE,
    cache_modifiers,
    channel_dwords,
    from_channels,
)
from wavesmith.target.features import Feature
from wavesmith.target.images import ADDRESS_DWORDS, DIMENSIONS, ImageOperation
from wavesmith.typed import Final, final

_RAY_QUERY: Final = "llvm.amdgcn.image.bvh.intersect.ray"
_ZERO_LEVEL: Final = {"lod": ("_l", "_lz"), "mip": ("_mip", ""), "bias": ("_b", "")}


def lower_image(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    if source.symbol == _RAY_QUERY:
        return _lower_ray_query(context, source, args)
    intrinsic = find_image_intrinsic(source.symbol)
    if intrinsic is None:
        raise context.unsupported(f"intrinsic {source.symbol}")
    build, at = context.build, intrinsic.resource
    given = {part: args[n][0] for n, part in enumerate(intrinsic.parts, intrinsic.first_part)}
    name, a16 = _instruction_for(context, source, intrinsic, given)
    image = _operation(context, name)
    dimension = DIMENSIONS[intrinsic.dim]
    address = [
        build.pack(given[dword[0]], given[dword[-1]]) if len(dword) > 1 else given[dword[0]]
        for dword in image.address(dimension, a16)
    ]
    status = args[-2][0].imm
    if status > 3 or source.args[at].type.bits not in (128, 256):
        raise context.unsupported(f"operands for {source.symbol}")
    modifiers = {
        "dim": intrinsic.dim,
        "da": int(dimension.has_layers),
        "unorm": args[at + 2][0].imm if image.has_sampler else 1,
        "a16": int(a16),
        "r128": int(source.args[at].type.bits == 128),
        "tfe": int(status != 0),
        "lwe": status >> 1,
    }
    resource = parts.to_dwords(build, source.args[at].type, args[at])
    sources = [build.concat((resource + [build.undef()] * 4)[:8])]
    sources += [build.concat(args[at + 1])] if image.has_sampler else []
    access = _Access(context, source, name, address, sources, modifiers, args[-1][0].imm)
    if intrinsic.is_atomic:
        return _atomic(context, source, access, args[: intrinsic.data_count])
    dmask = args[intrinsic.data_count][0].imm & 15
    if intrinsic.data_count:
        return _store(context, source, access, args[0], dmask)
    return _load(context, source, access, dmask)


def _operation(context: Context, name: str) -> ImageOperation:
    instruction = context.target.instruction(name)
    if instruction is None or instruction.image is None:
        raise context.error(context.target.lacks(name))
    return instruction.image


def _instruction_for(
    context: Context, source: Value, intrinsic: ImageIntrinsic, given: dict[str, Value]
) -> tuple[str, bool]:
    """Its name, and whether the address has 16-bit parts. A level or a bias of 0 is left out."""
    name, target = intrinsic.instruction, context.target
    operands = source.args[intrinsic.first_part : intrinsic.resource]
    bits = {part: operands[n].type.bits for n, part in enumerate(intrinsic.parts)}
    a16 = operands[-1].type.bits == 16
    if a16 and not (target.has(Feature.A16) and target.switches.get("a16", True)):
        raise context.unsupported(f"16-bit image address on {target.name}")
    if bits.get("dxdh") == 16 and target.has(Feature.G16):
        name += "_g16"
    image = _operation(context, name)
    for part, width in bits.items():
        if width != (16 if image.is_short(part, a16) else 32):
            raise context.unsupported(f"{width}-bit {part} for {source.symbol} on {target.name}")
    for part, (word, shorter) in _ZERO_LEVEL.items():
        value = given.get(part)
        if value is not None and value.op == op.CONST and not value.imm & (1 << bits[part]) - 1:
            other = (name + "_").replace(word + "_", shorter + "_")[:-1]
            name = other if context.has(other) else name
    return name, a16


@final
class _Access:
    """An image instruction, but for its data."""

    def __init__(
        self,
        context: Context,
        source: Value,
        name: str,
        address: list[Value],
        descriptors: list[Value],
        modifiers: dict[str, int],
        cache: int,
    ) -> None:
        self.context = context
        self.source = source
        self.name = name
        self.image = _operation(context, name)
        self.modifiers = modifiers
        self.cache = cache
        self.sources = self._scatter(address) + descriptors

    def _scatter(self, address: list[Value]) -> list[Value]:
        """Each dword may stay in the register that it has, as far as the encoding allows."""
        build, target = self.context.build, self.context.target
        dim, a16 = self.modifiers.get("dim", 0), self.modifiers["a16"] != 0
        count = self.image.operand_count(dim, a16)
        allows = target.switches.get("nsa-encoding", True) and count <= target.max_nsa_operands
        if not (allows or target.has(Feature.ONLY_NSA)) or not target.has(Feature.NSA):
            self.modifiers[ADDRESS_DWORDS] = len(address)
            return [build.concat(address)]
        operands = []
        for width in self.image.address_widths(dim, a16, count):
            operands.append(build.concat(address[:width]))
            address = address[width:]
        return operands

    def emit(self, type: Type, data: list[Value], dmask: int, d16: bool) -> Value:
        """With a result, `data` is what its registers hold beforehand."""
        context, source = self.context, self.source
        instruction = context.target.instruction(self.name)
        assert instruction is not None
        known = instruction.general.modifiers
        wanted = self.modifiers | {"dmask": dmask, "d16": int(d16)}
        modifiers = cache_modifiers(context, self.name, self.cache)
        for name, value in wanted.items():
            if name in known or name == ADDRESS_DWORDS:
                modifiers |= {name: value} if value or name == "dim" else {}
            elif value and name not in ("dim", "da", "unorm", "dmask"):
                what = f"{name} for {source.symbol}"
                raise context.unsupported(f"{what} on {context.target.name}")
        flags = source.flags & op.EFFECTS | (op.DIVERGENT if self.image.action == "atomic" else 0)
        access = Access(types.GLOBAL, 32 * max(dmask.bit_count(), 1), 1)
        access.volatile = self.cache & VOLATILE != 0
        flags |= op.WRITES if access.volatile else 0
        if self.image.takes_derivatives:
            flags |= op.DIVERGENT
        whole = [context.build.concat(data)] if data else []
        args = [*whole, *self.sources] if type is VOID else [*self.sources, *whole]
        memory = access if flags & op.READS else None
        return context.machine(self.name, args, type, modifiers, flags, memory)


def _check_channels(context: Context, source: Value, type: Type) -> bool:
    """Whether they have 16 bits."""
    if parts.is_aggregate(type) or type.count > 4 or type.scalar.bits not in (16, 32):
        raise context.unsupported(f"{source.symbol} of {type.text}")
    return type.scalar.bits == 16


def _load(context: Context, source: Value, access: _Access, dmask: int) -> list[Value]:
    """With tfe, a dword of status follows the channels, and all start as 0 in case of a miss."""
    build, image, has_status = context.build, access.image, access.modifiers["tfe"]
    type = I32 if source.type is VOID else source.type
    if type.kind == STRUCT:
        if type.count != 2 or type.members[1] is not I32:
            raise context.unsupported(f"{source.symbol} giving {type.text}")
        type = type.members[0]
    d16 = _check_channels(context, source, type)
    if image.gathers and dmask.bit_count() != 1:
        raise context.error(f"the dmask of {source.symbol} must have one bit set")
    while dmask.bit_count() > type.count:
        dmask &= ~(1 << dmask.bit_length() - 1)
    count = image.data_dwords(dmask, d16, False)
    dwords = [build.undef()] * (count + 1)
    if dmask or has_status:
        zeros = [build.const(0)] * (count + 1) if has_status else []
        made = access.emit(integer(32 * (count + has_status)), zeros, dmask or 1, d16)
        dwords = [*build.dwords(made), build.undef()]
        if not (image.gathers or d16 or has_status or made.flags & op.WRITES):
            context.image_loads.append(made)
    found = from_channels(context, type, dwords[:count] + [build.undef()] * 3)
    return [] if source.type is VOID else found + [dwords[count]] * (source.type.kind == STRUCT)


def _store(
    context: Context, source: Value, access: _Access, data: list[Value], dmask: int
) -> list[Value]:
    type = source.args[0].type
    d16 = _check_channels(context, source, type)
    count = access.image.data_dwords(dmask, d16, access.modifiers["tfe"] != 0)
    dwords = channel_dwords(context, type, data) + [context.build.undef()] * 4
    access.emit(VOID, dwords[:count], dmask, d16)
    return []


def _atomic(
    context: Context, source: Value, access: _Access, data: list[list[Value]]
) -> list[Value]:
    build, type = context.build, source.type
    if type.bits not in (32, 64) or parts.is_aggregate(type) or access.modifiers["tfe"]:
        raise context.unsupported(f"{source.symbol} of {type.text}, or with tfe")
    dwords = [dword for each in data for dword in parts.to_dwords(build, type, each)]
    result = integer(32 * len(dwords)) if source.uses else VOID
    made = access.emit(result, dwords, (1 << len(dwords)) - 1, False)
    return parts.from_dwords(build, type, build.dwords(made)) if source.uses else []


def _lower_ray_query(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Halves go in order on GFX10, and later each beside its inverse."""
    build, (node, extent, origin, direction, inverse, resource) = context.build, args
    bits, a16 = source.args[0].type.bits, source.args[3].type.scalar.bits == 16
    shape = [source.args[2].type.bits, len(origin), source.args[3].type.bits << a16, len(direction)]
    if bits not in (32, 64) or shape != [96, 3, 96, 3] or source.type.bits != 128:
        raise context.unsupported(f"types for {source.symbol}")
    ways = direction + inverse
    if a16 and context.target.has(Feature.PARTIAL_NSA):
        ways = [build.pack(ways[n], ways[n + 3]) for n in range(3)]
    elif a16:
        ways = [build.pack(ways[n], ways[n + 1]) for n in (0, 2, 4)]
    address = build.dwords(node[0]) + extent + origin + ways
    name = f"image_bvh{'64' * (bits == 64)}_intersect_ray"
    access = _Access(context, source, name, address, [build.concat(resource)], {"a16": int(a16)}, 0)
    made = access.emit(integer(128), [], 15, False)
    return parts.from_dwords(build, source.type, build.dwords(made))


def drop_unused_channels(context: Context) -> None:
    """Of the loads whose dwords are only ever taken one by one. The function must be swept."""
    takers: dict[Value, list[Value]] = {load: [] for load in context.image_loads}
    for value in context.function.operations():
        if value.op == op.EXTRACT and value.args[0] in takers:
            takers[value.args[0]].append(value)
    for load, extracts in takers.items():
        used = sorted({each.imm for each in extracts})
        if len(extracts) != load.uses or not 0 < len(used) < load.type.dwords:
            continue
        assert load.modifiers is not None
        channels = [bit for bit in (1, 2, 4, 8) if load.modifiers["dmask"] & bit]
        load.modifiers["dmask"] = sum([channels[index] for index in used])
        load.type = integer(32 * len(used))
        for each in extracts:
            each.imm = used.index(each.imm)
            each.replacement = load if len(used) == 1 else None
    context.function.sweep()
