"""Select loads, stores and atomics, and fold what the instruction can of each address."""

from wavesmith.analysis.known_bits import leading_zeros
from wavesmith.ir import bit_patterns
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import (
    CONSTANT,
    CONSTANT_32,
    FLAT,
    GLOBAL,
    LOCAL,
    PRIVATE,
    REGION,
)
from wavesmith.ir.values import Access, Value
from wavesmith.machine.code import Operation
from wavesmith.passes.legalise.memory.atomics import family_of, instruction_name
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.passes.select.stack import Stack
from wavesmith.rewrite.builder import is_upper_half
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Variant
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_WIDTHS: Final = {
    8: "byte", 16: "short", 32: "dword", 64: "dwordx2", 96: "dwordx3", 128: "dwordx4",
    256: "dwordx8", 512: "dwordx16",
}  # fmt: skip
# The last two dwords of a buffer resource through which a 64-bit address reaches any memory.
_WHOLE_MEMORY: Final = 0x0100F000 << 96


def access_of(value: Value) -> Access:
    assert value.access is not None
    return value.access


def is_scalar_load(value: Value, target: Target) -> bool:
    """The scalar cache does not see vector stores, so the bytes must never have been written."""
    access = access_of(value)
    return (
        access.space in (GLOBAL, CONSTANT, CONSTANT_32)
        and (access.invariant or access.space != GLOBAL)
        and not (access.volatile or access.ordering)
        and (access.bits >= 32 or target.instruction("s_load_u8") is not None)
        and access.align >= min(access.bits >> 3, 4)
    )


@final
class Memory:
    def __init__(self, rules: RuleSelector, stack: Stack) -> None:
        self.rules = rules
        self.stack = stack
        self.values = rules.values
        self.emitter = rules.emitter
        self.target = rules.emitter.target
        self._sums: dict[tuple[int, ...], list[int]] = {}  # bases plus far offsets, in this block

    def start_block(self) -> None:
        self._sums = {}

    def load(self, value: Value, signed: bool) -> list[int]:
        access = access_of(value)
        if not self.values.is_vector(value):
            return self._scalar_load(value, signed)
        result: list[int] = []
        for start, bits in self._pieces(access):
            sign = ("s" if signed else "u") if bits < 32 else ""
            name = f"load_{sign}{_WIDTHS[bits]}"
            if _is_lds(access):
                name = f"read_{sign.replace('s', 'i') or 'b'}{bits}"
            result += self._access(value, name, start, bits, []).results[0].registers
        return result

    def load_half(self, value: Value, suffix: str, old: list[int]) -> list[int]:
        if _is_lds(access_of(value)):
            operation = self._lds(value, f"ds_read_u16{suffix}", 0, 16, [old])
        else:
            operation = self._global(
                value, self._form(value, f"global_load_short{suffix}"), 0, [], old
            )
        operation.access = value.access
        return operation.results[0].registers

    def store(self, value: Value) -> None:
        access = access_of(value)
        stored, suffix = value.args[1], ""
        if access.bits <= 16 and is_upper_half(stored) and self.target.has(Feature.D16_HI):
            stored, suffix = stored.args[0], "_d16_hi"
        data = self.values.of(stored)
        for start, bits in self._pieces(access):
            name = (f"write_b{bits}" if _is_lds(access) else f"store_{_WIDTHS[bits]}") + suffix
            self._access(value, name, start, bits, [data[start // 4 :][: (bits + 31) // 32]])

    def atomic(self, value: Value) -> list[int]:
        bits = access_of(value).bits
        family = family_of(self.target, access_of(value).space)
        data = [self.values.of(arg) for arg in value.args[1:]]
        if value.op == op.ATOMICRMW:
            name = instruction_name(self.target, family, value.symbol, value.aux)
        elif family != "ds":
            name, data = (
                f"{family}_atomic_cmpswap{'_x2' if bits == 64 else ''}",
                [data[1] + data[0]],
            )
        elif self.target.instruction(f"ds_cmpstore_rtn_b{bits}") is not None:
            name, data = f"ds_cmpstore_rtn_b{bits}", [data[1], data[0]]
        else:
            name = f"ds_cmpst_rtn_b{bits}"
        if not value.uses and self.target.instruction(name.replace("_rtn", "")) is not None:
            name = name.replace("_rtn", "")
        results = self._access(value, name.removeprefix(f"{family}_"), 0, bits, data).results
        return results[0].registers[: bits // 32] if results else []

    def _pieces(self, access: Access) -> list[tuple[int, int]]:
        """The byte offset and bits of each instruction."""
        if access.bits == 96 and not self.target.has(Feature.DWORDX3):
            return [(0, 64), (8, 32)]
        if access.bits <= 128:
            return [(0, access.bits)]
        return [(start, 128) for start in range(0, access.bits // 8, 16)]

    def _scalar_load(self, value: Value, signed: bool) -> list[int]:
        access = access_of(value)
        base, offset = _split_constant(value.args[0])
        pieces = [(0, access.bits)]
        if access.bits == 96 and self.target.instruction("s_load_dwordx3") is None:
            pieces = [(0, 128)] if access.align >= 16 else [(0, 64), (8, 32)]
        unit = 1 if self.target.has(Feature.SCALAR_BYTE_OFFSETS) else 4
        result: list[int] = []
        for start, bits in pieces:
            width = _WIDTHS[bits] if bits >= 32 else f"{'i' if signed else 'u'}{bits}"
            form, align = self.emitter.find(f"s_load_{width}").general, min(bits >> 3, 4)
            near = offset + start
            index: list[int] = []
            # Base and offset are each rounded down to that alignment.
            if near % align or not 0 <= near // unit <= form.modifiers["offset"].maximum:
                pointer, near = self._plus(self._pointer(base), near), 0
            elif self.target.has(Feature.SCALAR_OFFSET_AND_SGPR):
                pointer, index = self._split_index(base, align)
            else:
                pointer = self._pointer(base)
            operation = self.emitter.emit(form, [pointer, index], {"offset": near // unit})
            operation.access = access.resized(bits, align)
            operation.access.invariant = True
            result += operation.results[0].registers
        return result[: value.type.dwords]

    def _access(
        self, value: Value, name: str, start: int, bits: int, data: list[list[int]]
    ) -> Operation:
        access = access_of(value)
        if _is_lds(access):
            operation = self._lds(value, f"ds_{name}", start, bits, data)
        elif access.space == PRIVATE:
            operation = self._private(value.args[0], name, start, data[0] if data else [])
        elif access.space != FLAT and self.target.has(Feature.GLOBAL_INSTS):
            operation = self._global(value, self._form(value, f"global_{name}"), start, data)
        elif self.target.has(Feature.FLAT):
            operation = self._flat(value, self._form(value, f"flat_{name}"), start, data)
        else:
            operation = self._buffer(value, self._form(value, f"buffer_{name}"), start, data)
        operation.access = access
        if value.flags & op.WRITES:
            operation.flags |= Flag.STORES
        return operation

    def _form(self, value: Value, name: str) -> Form:
        instruction = self.emitter.find(name)
        returning = instruction.form(Variant.RETURNING) if value.uses else None
        return instruction.general if returning is None else returning

    def _global(
        self, value: Value, form: Form, start: int, data: list[list[int]], *old: list[int]
    ) -> Operation:
        """A scalar base and a 32-bit offset for each lane, where the address has that shape."""
        base, offset = _split_constant(value.args[0])
        far, near = _split_offset(form, offset + start)
        modifiers = {"offset": near}
        scale = 0
        if value.op in (op.LOAD, op.STORE) and len(self._pieces(access_of(value))) == 1:
            scale = access_of(value).bits // 8 if "scale_offset" in form.modifiers else 0
        pointer, lane = self.split_lanes(base, scale, modifiers)
        if lane:
            pointer = self._plus(pointer, far)
        elif self.values.is_vector(base):
            lane, pointer = self._plus(pointer, far), []
        elif 0 <= far < 1 << 32 - self.target.has(Feature.SIGNED_GLOBAL_OFFSETS):
            lane = dw.constant(far)
        else:
            lane, pointer = dw.constant(0), self._plus(pointer, far)
        return self.emitter.emit(form, [lane, *data, pointer, *old], modifiers)

    def split_lanes(
        self, address: Value, scale: int, modifiers: dict[str, int]
    ) -> tuple[list[int], list[int]]:
        """As `_split_index`, for a vector access, which can multiply the index by `scale`."""
        if not self.target.has(Feature.SIGNED_GLOBAL_OFFSETS):
            return self._split_index(address, 1)
        for position, index in enumerate(address.args if address.op == op.ADD else []):
            pointer = address.args[1 - position]
            shift = index.args[1] if index.op == op.SHL else index
            is_scaled = shift is not index and shift.op == op.CONST and 1 << shift.imm % 64 == scale
            index = index.args[0] if is_scaled else index
            if _is_sign_extended(index) and not self.values.is_vector(pointer):
                if is_scaled:
                    modifiers["scale_offset"] = 1
                return self._pointer(pointer), self.values.of(index)[:1]
        return self._pointer(address), []

    def _flat(self, value: Value, form: Form, start: int, data: list[list[int]]) -> Operation:
        """The segment is chosen from the base alone, so the base must be inside the object."""
        address = value.args[0]
        base, offset = _split_constant(address)
        if not address.flags & op.INBOUNDS or not self.target.has(Feature.FLAT_OFFSETS):
            base, offset = address, 0
        far, near = _split_offset(form, offset + start)
        if far or self.target.has(Feature.FLAT_OFFSET_BUG):
            base, far, near = address, start, 0
        modifiers = {"offset": near} if near else {}
        absent: list[list[int]] = [[]] if self.target.has(Feature.FLAT_SCALAR_BASE) else []
        pointer = self._plus(self._pointer(base), far)
        return self.emitter.emit(form, [pointer, *data, *absent], modifiers)

    def _buffer(self, value: Value, form: Form, start: int, data: list[list[int]]) -> Operation:
        base, offset = _split_constant(value.args[0])
        far, near = _split_offset(form, offset + start)
        pointer = self._plus(self._pointer(base), far)
        sources = [pointer, dw.constant(_WHOLE_MEMORY, 4), dw.constant(0)]
        sources = sources + data if form.result_count else data + sources
        return self.emitter.emit(form, sources, {"offset": near, "addr64": 1})

    def _lds(
        self, value: Value, name: str, start: int, bits: int, data: list[list[int]]
    ) -> Operation:
        access = access_of(value)
        base, offset = _split_constant(value.args[0])
        offset += start
        # An access that is aligned to only half its size is two halves in one instruction.
        halves = (
            value.op in (op.LOAD, op.STORE) and bits in (64, 128) and access.align == bits // 16
        )
        unit = bits // 16
        if halves:
            fits = offset % unit == 0 and 0 <= offset // unit < 255
        else:
            fits = 0 <= offset < 1 << 16
        if base.op == op.CONST and not halves and 0 <= base.imm + offset < 1 << 16:
            address, offset = dw.constant(0), base.imm + offset
        elif fits and (not self.target.has(Feature.LDS_OFFSET_BUG) or leading_zeros(base)):
            address = self.values.of(base)
        else:
            address, offset = self._plus(self.values.of(value.args[0]), start), 0
        modifiers = {"offset": offset}
        if halves:
            name = f"{name.rpartition('_')[0]}2_b{bits // 2}"
            data = [data[0][: unit // 4], data[0][unit // 4 :]] if data else []
            modifiers = {"offset0": offset // unit, "offset1": offset // unit + 1}
        if access.space == REGION:
            raise self.values.function.error("unsupported: the region space (GDS)", value)
        return self.emitter.emit(self.emitter.find(name).general, [address, *data], modifiers)

    def _private(self, address: Value, name: str, start: int, data: list[int]) -> Operation:
        """The hardware takes the base as unsigned, so only a base known to be that is split off."""
        base, offset = _split_constant(address)
        is_unsigned = base.op == op.ALLOCA or leading_zeros(base) or address.flags & op.NUW
        if offset < 0 or not is_unsigned:
            base, offset = address, 0
        return self.stack.access(name, self.values.of(base), offset + start, data)

    def _split_index(self, address: Value, align: int) -> tuple[list[int], list[int]]:
        """A scalar pointer and an unsigned dword to add to it; or else the address, and nothing."""
        if address.op == op.ADD:
            for position, index in enumerate(address.args):
                pointer = address.args[1 - position]
                if _is_zero_extended(index, align) and not self.values.is_vector(pointer):
                    return self._pointer(pointer), self.values.of(index)[:1]
        return self._pointer(address), []

    def _pointer(self, value: Value) -> list[int]:
        dwords = self.values.of(value)
        return dwords if len(dwords) == 2 else dwords + dw.constant(0)

    def _plus(self, base: list[int], offset: int) -> list[int]:
        if offset == 0:
            return base
        key = (offset, *base)
        if key not in self._sums:
            self._sums[key] = self.rules.plus(base, offset)
        return self._sums[key]


def _is_lds(access: Access) -> bool:
    return access.space == LOCAL or access.space == REGION


def _split_constant(address: Value) -> tuple[Value, int]:
    if address.op != op.ADD or address.args[1].op != op.CONST:
        return address, 0
    return address.args[0], bit_patterns.signed(address.args[1].imm, address.type.bits)


def _is_zero_extended(value: Value, align: int) -> bool:
    """Whether it is a dword, widened to 64 bits, that is a multiple of `align`."""
    if value.op != op.CONCAT:
        return False
    index, upper = value.args
    return upper.op == op.CONST and upper.imm == 0 and ~index.zeros & align - 1 == 0


def _is_sign_extended(value: Value) -> bool:
    if value.op != op.CONCAT:
        return False
    index, upper = value.args
    if upper.op == op.CONST:
        return upper.imm == 0 and leading_zeros(index) > 0
    is_shift = upper.op == op.ASHR and upper.args[0] is index and upper.args[1].op == op.CONST
    return is_shift and upper.args[1].imm == 31


def _split_offset(form: Form, offset: int) -> tuple[int, int]:
    """A round part that neighbours can share, and a rest that the instruction holds."""
    field = form.modifiers.get("offset")
    if field is None:
        return offset, 0
    if field.minimum <= offset <= field.maximum:
        return 0, offset
    near = (offset - field.minimum) % (field.maximum - field.minimum + 1) + field.minimum
    return offset - near, near
