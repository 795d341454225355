"""Private memory: the frame, the stack beyond it, and the instructions that reach them.

A private address counts one lane's bytes from the start of the wave's scratch. A kernel's frame is
at address 0. A function's starts at the stack pointer that it was called with, which it keeps in
the frame pointer; its stack arguments come first. The stack grows upwards.
"""

from wavesmith.abi.convention import (
    FRAME_POINTER,
    NO_BASE,
    STACK_ALIGNMENT,
    STACK_POINTER,
    stack_scale,
    uses_scratch_buffer,
)
from wavesmith.ir.types import PRIVATE, align_up
from wavesmith.ir.values import Access
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, VECTOR, Operation
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.inline_assembly import append_text
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.target.instructions import Flag, Form
from wavesmith.typed import Final, final

_ORDERED: Final = Flag.SIDE_EFFECTS | Flag.LOADS | Flag.STORES


@final
class Stack:
    def __init__(self, rules: RuleSelector) -> None:
        self.rules = rules
        self.emitter = rules.emitter
        self.target = rules.emitter.target
        self.buffered = uses_scratch_buffer(self.target)
        self.scale = stack_scale(self.target)
        self._shift = dw.constant(self.scale.bit_length() - 1)
        self._aligned_base: list[int] = []
        self._frame_offsets: dict[int, int] = {}  # of registers that hold an address in the frame

    def start_frame(self, argument_bytes: int, align: int) -> None:
        """Put a function's allocas after its stack arguments, at an address of this alignment."""
        start = align_up(argument_bytes, STACK_ALIGNMENT)
        if align > STACK_ALIGNMENT:
            start += align - STACK_ALIGNMENT
            beyond = self.from_frame_pointer(start)
            self._aligned_base = self.emitter.run("s_and_b32", beyond, dw.constant(-align))
        self.emitter.function.frame_start = start

    def allocate_in_frame(self, size: int, align: int) -> list[int]:
        machine = self.emitter.function
        offset = align_up(machine.frame_bytes, align)
        machine.frame_bytes = offset + size
        machine.frame_align = max(machine.frame_align, align)
        if machine.is_kernel:
            return dw.constant(offset)
        if self._aligned_base:
            return self.rules.plus(self._aligned_base, offset)
        return self.from_frame_pointer(machine.frame_start + offset)

    def from_frame_pointer(self, offset: int) -> list[int]:
        base = dw.registers_at(FRAME_POINTER)
        if self.buffered:
            base = self.emitter.run("s_lshr_b32", base, self._shift)
        address = self.rules.plus(base, offset) if offset else self.emitter.run("s_mov_b32", base)
        self._frame_offsets[address[0]] = offset
        return address

    def access(self, name: str, address: list[int], offset: int, data: list[int]) -> Operation:
        if address[0] in self._frame_offsets:
            return self.access_at(
                name, FRAME_POINTER, self._frame_offsets[address[0]] + offset, data
            )
        known = dw.bits_of(address)
        if known >= 0:
            return self.access_at(name, NO_BASE, known + offset & 0xFFFFFFFF, data)
        form = self._form(name)
        near = offset & form.modifiers["offset"].maximum
        address = self.rules.plus(address, offset - near)
        if self.buffered or self.emitter.bank_of(address[0]) != SCALAR:
            return self._emit(form, address, [], near, data)
        return self._emit(form, [], address, near, data)

    def access_at(self, name: str, base: int, offset: int, data: list[int]) -> Operation:
        """Reach `offset` bytes from the stack pointer, the frame pointer, or address 0."""
        form = self._form(name)
        near = offset & form.modifiers["offset"].maximum
        far = (offset - near) * self.scale
        if base != NO_BASE:
            scalar = self.rules.plus(dw.registers_at(base), far)
            if far and base == STACK_POINTER:
                self._order_last()
        else:
            scalar = self.emitter.to_bank(dw.constant(far), SCALAR) if far else []
        operation = self._emit(form, [], scalar, near, data)
        operation.access = Access(PRIVATE, 32 * max(len(data), 1), 4)
        return operation

    def save(self) -> list[int]:
        """The address of the top of the stack."""
        pointer = dw.registers_at(STACK_POINTER)
        if self.buffered:
            top = self.emitter.run("s_lshr_b32", pointer, self._shift)
        else:
            top = self.emitter.run("s_mov_b32", pointer)
        self._order_last()
        return top

    def restore(self, top: list[int]) -> None:
        if self.buffered:
            self.emitter.run("s_lshl_b32", top, self._shift)
        else:
            self.emitter.run("s_mov_b32", top)
        self._order_last().results[0] = code.physical(STACK_POINTER)

    def allocate(self, size: list[int], align: int) -> list[int]:
        """Lanes share the stack pointer, so each gets as much as the one that asks for most."""
        if self.emitter.bank_of(size[0]) != SCALAR:
            size = self._largest(size)
        start = self.save()
        if align > STACK_ALIGNMENT:
            start = self._aligned(start, align)
        self.restore(self._aligned(self.emitter.run("s_add_i32", start, size), STACK_ALIGNMENT))
        return start

    def _aligned(self, address: list[int], align: int) -> list[int]:
        beyond = self.rules.plus(address, align - 1)
        return self.emitter.run("s_and_b32", beyond, dw.constant(-align))

    def _largest(self, sizes: list[int]) -> list[int]:
        """Take the size of a lane that wants more than the last, until no lane does."""
        emitter, width = self.emitter, self.target.wave_size
        results = [
            code.virtual(emitter.function.new_registers(SCALAR, dwords), SCALAR)
            for dwords in (1, emitter.mask_dwords, 1)
        ]
        lines = [
            "s_mov_b32 ${0}, 0",
            "1:",
            "v_cmp_gt_u32_e64 ${1}, ${3}, ${0}",
            f"{emitter.find(f's_ff1_i32_b{width}').mnemonic} ${{2}}, ${{1}}",
            "s_cmp_lt_i32 ${2}, 0",
            "s_cbranch_scc1 2f",
            "v_readlane_b32 ${0}, ${3}, ${2}",
            "s_branch 1b",
            "2:",
        ]
        append_text(emitter, lines, results, [code.virtual(emitter.to_bank(sizes, VECTOR), VECTOR)])
        return results[0].registers

    def _order_last(self) -> Operation:
        """The stack pointer is no virtual register, so whatever touches it must keep its order."""
        operation = self.emitter.block.operations[-1]
        operation.flags |= _ORDERED
        return operation

    def _form(self, name: str) -> Form:
        return self.emitter.find(("buffer_" if self.buffered else "scratch_") + name).general

    def _emit(
        self, form: Form, vector: list[int], scalar: list[int], offset: int, data: list[int]
    ) -> Operation:
        modifiers = {"offset": offset}
        stored = [data] if data else []
        if not self.buffered:
            return self.emitter.emit(form, [vector, *stored, scalar], modifiers)
        if vector:
            modifiers["offen"] = 1
        resource = dw.registers_at(self.emitter.function.scratch_resource, 4)
        sources = [*stored, vector, resource, scalar or dw.constant(0)]
        return self.emitter.emit(form, sources, modifiers)
