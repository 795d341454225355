"""One instruction while it is being turned into a closure, and access to its operands.

Whatever can be settled before the instruction runs is settled here, once: which registers it
touches, and the values of its constants. Nothing depends on the kernel or on the address, so
every occurrence of the same bytes shares one closure.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from wavesmith.mc.inst import Inst
from wavesmith.sim.emulator.counters import UNORDERED, counter_names, register_set, writes_to
from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.memory import PRIVATE_APERTURE, SHARED_APERTURE
from wavesmith.sim.emulator.waves import DWORD, Scalar, Waves, collapse, combine, splat
from wavesmith.sim.semantics.host import rows_of
from wavesmith.sim.semantics.table import Array, interleave
from wavesmith.target import registers as reg
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import inline_value, literal_value
from wavesmith.target.processors import Target
from wavesmith.target.registers import BANK_OF, OFF, OPERAND_COUNT, VGPR0, Bank

Action = Callable[[Waves], None]
Binder = Callable[["Site"], Action]
ScalarReader = Callable[[Waves], Scalar]
ScalarWriter = Callable[[Waves, Scalar], None]
Reader = Callable[[Waves], Array]
Writer = Callable[[Waves, Array], None]

UINT32: np.dtype[Any] = np.dtype(np.uint32)
_FIXED_VALUES = {
    OFF: 0,
    reg.NULL: 0,
    reg.SHARED_BASE: SHARED_APERTURE,
    reg.SHARED_LIMIT: SHARED_APERTURE | DWORD,
    reg.PRIVATE_BASE: PRIVATE_APERTURE,
    reg.PRIVATE_LIMIT: PRIVATE_APERTURE | DWORD,
}


@cache
def register_reader(number: int, dtype: np.dtype[Any]) -> Reader:
    if dtype == UINT32:
        return lambda waves: waves.vectors[number]
    return lambda waves: waves.vectors[number].view(dtype)


@cache
def register_writer(number: int, dtype: np.dtype[Any] | None) -> Writer:
    """It converts values to `dtype`. With None, it takes their bits."""

    def write(waves: Waves, values: Array) -> None:
        if dtype is not None and values.dtype is not dtype:
            values = values.astype(dtype, copy=False)
        if values.dtype is not UINT32:
            values = values.view(UINT32)
        if waves.active is not None:
            values = np.where(waves.active, values, waves.vectors[number])
        waves.vectors[number] = values

    return write


class Site:
    """An instruction on one processor, in one float mode."""

    def __init__(self, target: Target, inst: Inst, mode: int) -> None:
        self.target = target
        self.counter_names = counter_names(target)
        self.inst = inst
        self.name = inst.form.instruction.name
        self.flags = inst.form.instruction.flags
        self.is_sample = self.flags & Flag.SAMPLES != 0
        self.mode = mode
        self.reads = 0  # bit sets of operand numbers
        self.writes = 0
        self.order = UNORDERED  # of a load that may overwrite the result of an earlier one
        self.counted: list[tuple[int, int]] = []  # the counters that it goes on, with its order
        self.is_arithmetic = False  # it only changes registers, and cannot fault
        self.awaited: list[tuple[int, int]] = []  # those that it waits for, with the count allowed

    def variant(self, inst: Inst) -> "Site":
        """Another instruction in this one's place."""
        return Site(self.target, inst, self.mode)

    def check_waits(self, waves: Waves) -> None:
        """Fault if the instruction uses a register that an outstanding operation still owns."""
        for counter, queue in zip(self.counter_names.names, waves.counters.queues, strict=True):
            for earlier in queue:
                in_order = self.order == earlier.order != UNORDERED
                in_order = in_order and self.is_sample == earlier.is_sample
                overwritten = writes_to(self.writes) | (0 if in_order else self.writes)
                clash = earlier.registers & (self.reads | overwritten)
                if clash:
                    use = "reads" if clash & self.reads else "writes"
                    name = reg.register_name((clash.bit_length() - 1) % OPERAND_COUNT)
                    cause = waves.residents.kernel.describe(earlier.address)
                    raise Violation(f"{use} {name} with no wait on {counter} for {cause}")

    def slot(self, name: str) -> int:
        return self.inst.form.slot_index(name)

    def operand(self, name: str) -> int:
        """The operand in the slot of this name, or OFF if there is no such slot."""
        index = self.slot(name)
        return OFF if index < 0 else self.inst.operands[index]

    def is_vector(self, index: int) -> bool:
        is_register = self.inst.form.slots[index].type.is_register
        return is_register and bool(BANK_OF[self.inst.operands[index]] & Bank.VECTOR)

    def bit(self, modifier: str, source: int) -> int:
        """Of a modifier that has one for each source."""
        return self.inst.modifier(modifier) >> source & 1 if source >= 0 else 0

    def note_read(self, first: int, count: int = 1) -> None:
        self.reads |= register_set(first, count)

    def note_write(self, first: int, count: int = 1) -> None:
        self.writes |= register_set(first, count)

    def constant(self, index: int) -> int | None:
        """The unsigned bits of an operand that is no register."""
        operand, operand_type = self.inst.operands[index], self.inst.form.slots[index].type
        if not operand_type.is_register:
            return operand & DWORD
        if operand == reg.LITERAL:
            wide = operand_type.constant_bits == 64 and not self.inst.has_wide_literal
            return literal_value(self.inst.literal, operand_type) if wide else self.inst.literal
        if reg.ZERO <= operand <= reg.ZERO + 80:
            value = operand - reg.ZERO if operand <= reg.ZERO + 64 else reg.ZERO + 64 - operand
            return value % (1 << max(operand_type.constant_bits, 32))
        if reg.is_inline_constant(operand):
            bits = inline_value(operand, operand_type)
            is_wide = operand_type.value.is_bfloat and self.target.has(Feature.WIDE_BF16_CONSTANTS)
            picks_half = self.inst.form.size > 4 and not self.flags & Flag.MATRIX
            return bits << 16 if is_wide and picks_half else bits
        if reg.PRIVATE_BASE <= operand <= reg.PRIVATE_LIMIT and self.target.has(
            Feature.GLOBAL_SCRATCH
        ):
            raise Violation(f"{self.target.name} has no aperture for private memory")
        return _FIXED_VALUES.get(operand)

    # Scalars
    def scalar(self, index: int, dwords: int = 1) -> ScalarReader:
        """Reads the scalar operand in a slot as an unsigned value of one or two dwords."""
        constant = self.constant(index)
        if constant is None:
            return self.scalar_register(self.inst.operands[index], dwords)
        value = constant & (1 << 32 * dwords) - 1
        return lambda waves: value

    def optional_scalar(self, name: str) -> ScalarReader:
        """Reads the slot of this name, or 0 if the form has none."""
        return self.scalar(self.slot(name)) if self.slot(name) >= 0 else lambda waves: 0

    def scalar_register(self, number: int, dwords: int = 1) -> ScalarReader:
        if number in (reg.VCCZ, reg.EXECZ):
            source = reg.VCC if number == reg.VCCZ else reg.EXEC
            mask = self.scalar_register(source, self.target.lane_mask_dwords)
            return lambda waves: combine(lambda bits: int(not bits), mask(waves))
        if number & ~1 == reg.SCRATCH_BASE:
            return lambda waves: waves.pair(number & ~1) if dwords == 2 else waves.scalars[number]
        if number != reg.SCC and BANK_OF[number] & (Bank.STATUS | Bank.LDS_DIRECT):
            raise unsupported(reg.register_name(number))
        if dwords == 1 or number == reg.SCC:
            self.note_read(number)
            return lambda waves: waves.scalars[number]
        self.note_read(number, 2)
        return lambda waves: waves.pair(number)

    def scalar_result(self, number: int, dwords: int = 1) -> ScalarWriter:
        """Writes integers of any size or sign, cut to the registers' width."""
        if number == reg.NULL:
            return lambda waves, value: None
        self.note_write(number, dwords)
        parts = [(number + n, 32 * n) for n in range(dwords)]
        changes_exec = BANK_OF[number] == Bank.EXEC

        def write_one(waves: Waves, value: Scalar) -> None:
            is_list = type(value) is list
            waves.scalars[number] = (
                collapse([n & DWORD for n in value]) if is_list else value & DWORD
            )

        def write(waves: Waves, value: Scalar) -> None:
            for register, shift in parts:
                if type(value) is list:
                    waves.scalars[register] = collapse([each >> shift & DWORD for each in value])
                else:
                    waves.scalars[register] = value >> shift & DWORD
            if changes_exec:
                waves.exec_changed()

        return write_one if dwords == 1 and not changes_exec else write

    # Lanes. Values of one dword are uint32, of two uint64, and longer ones dwords interleaved.
    def lanes(self, index: int, dwords: int = 1) -> Reader:
        """Reads the operand in a slot, scalar or vector, for every lane."""
        if self.is_vector(index):
            return self.vector_register(self.inst.operands[index], dwords)
        scalar, dtype = self.scalar(index, dwords), np.uint32 if dwords == 1 else np.uint64
        if (constant := self.constant(index)) is not None:
            bits = constant % (1 << 32 * dwords)
            return lambda waves: splat(bits, waves.size, dtype)
        return lambda waves: waves.broadcast(scalar(waves), dtype)

    def vector_register(self, number: int, dwords: int = 1) -> Reader:
        self.note_read(number, dwords)
        if dwords == 1:
            return register_reader(number, UINT32)
        numbers, dtype = range(number, number + dwords), np.uint64 if dwords == 2 else np.uint32
        return lambda waves: interleave(*[waves.vectors[each] for each in numbers]).view(dtype)

    def vector_result(self, number: int, dwords: int = 1) -> Writer:
        """Writes any contiguous array with that many dwords for each lane."""
        assert number >= VGPR0
        self.note_write(number, dwords)
        if dwords == 1:
            return register_writer(number, None)

        def write(waves: Waves, values: Array) -> None:
            rows = rows_of(values.view(UINT32), dwords)
            for n in range(dwords):
                waves.write(number + n, rows[n])

        return write
