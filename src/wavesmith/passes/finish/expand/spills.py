"""Turn SPILL and RELOAD into instructions.

A scalar slot is one lane of a VGPR. A vector slot is a spare AGPR while there are any, and else a
dword of the frame; neighbours there are moved together.
"""

from itertools import groupby

from wavesmith.abi import convention
from wavesmith.abi.convention import NO_BASE
from wavesmith.ir.types import PRIVATE, align_up
from wavesmith.ir.values import Access
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation, immediate, physical
from wavesmith.machine.places import bank_at
from wavesmith.passes.finish.build import make, shortest_form
from wavesmith.target.features import Feature
from wavesmith.target.registers import AGPR0, OFF, ZERO, index_in_file
from wavesmith.typed import Final, final

_WIDTHS: Final = ("", "dword", "dwordx2", "dwordx3", "dwordx4")


def constant(number: int) -> Operand:
    """A number from -1 up, as a source."""
    if number > 64:
        return code.literal(number)
    return immediate(ZERO + number if number >= 0 else ZERO + 65)


@final
class FrameMemory:
    """Moves vector registers to and from the frame, whose address is in `base`.

    `spare` is an SGPR for offsets that the instruction cannot hold. scc is left as it was.
    """

    def __init__(self, function: MachineFunction, base: int, spare: int) -> None:
        self.function = function
        self.target = function.target
        self.base = base
        self.spare = spare
        self.buffered = convention.uses_scratch_buffer(self.target)

    def move(self, stores: bool, pairs: list[tuple[int, int]]) -> list[Operation]:
        """Each pair is an offset and a place."""
        operations: list[Operation] = []
        index = 0
        while index < len(pairs):
            offset, place = pairs[index]
            count = 1
            while count < self._widest(place) and index + count < len(pairs):
                if pairs[index + count] != (offset + 4 * count, place + count):
                    break
                count += 1
            operations += self._move_run(stores, offset, physical(place, count))
            index += count
        return operations

    def _widest(self, place: int) -> int:
        misaligned = place & 1 != 0 and self.target.has(Feature.ALIGNED_VGPRS)
        left = self.target.addressable_vgprs - index_in_file(place)
        return 1 if self.buffered or misaligned else min(4, left)

    def _move_run(self, stores: bool, offset: int, data: Operand) -> list[Operation]:
        if data.place < AGPR0 or self.target.has(Feature.UNIFIED_VGPR_FILE):
            return self._access(stores, offset, data)
        assert self.function.spare_vgpr != code.UNASSIGNED
        middle = physical(self.function.spare_vgpr)
        access = self._access(stores, offset, middle)
        if stores:
            return [make(self.target, "v_accvgpr_read_b32", [middle, data]), *access]
        return [*access, make(self.target, "v_accvgpr_write_b32", [data, middle])]

    def _access(self, stores: bool, offset: int, data: Operand) -> list[Operation]:
        name = f"{'buffer' if self.buffered else 'scratch'}_{'store' if stores else 'load'}"
        name = f"{name}_{_WIDTHS[data.size]}"
        near = offset & shortest_form(self.target, name).modifiers["offset"].maximum
        operations = self._reach((offset - near) * convention.stack_scale(self.target))
        scalar = physical(self.spare if operations else self.base)
        if scalar.place == NO_BASE:
            scalar = immediate(ZERO if self.buffered else OFF)
        if self.buffered:
            operands = [data, immediate(OFF), physical(self.function.scratch_resource, 4), scalar]
        else:
            operands = [immediate(OFF), data, scalar] if stores else [data, immediate(OFF), scalar]
        access = make(self.target, name, operands)
        access.modifiers = {"offset": near}
        access.access = Access(PRIVATE, 32 * data.size, 4)
        return [*operations, access]

    def _reach(self, distance: int) -> list[Operation]:
        """Put the base plus `distance` in the spare SGPR, unless the base will do."""
        if not distance:
            return []
        assert self.spare != code.UNASSIGNED
        target, spare = self.target, physical(self.spare)
        if self.base == NO_BASE:
            return [make(target, "s_mov_b32", [spare, constant(distance)])]
        # The sum is even, so its lowest bit can carry scc across the addition.
        clear = make(target, "s_bitset0_b32", [spare, immediate(ZERO)])
        clear.sources.append(spare)
        return [
            make(target, "s_addc_u32", [spare, physical(self.base), constant(distance)]),
            make(target, "s_bitcmp1_b32", [spare, immediate(ZERO)]),
            clear,
        ]


def move_lane(function: MachineFunction, stores: bool, slot: int, place: int) -> Operation:
    """Write an SGPR to a scalar slot, or read it back."""
    target = function.target
    holder = physical(function.spill_lanes[slot // target.wave_size])
    lane = immediate(ZERO + slot % target.wave_size)
    if not stores:
        return make(target, "v_readlane_b32", [physical(place), holder, lane])
    write = make(target, "v_writelane_b32", [holder, physical(place), lane])
    write.sources.append(physical(holder.place))
    write.ties = [2]
    return write


def lower_spills(function: MachineFunction) -> None:
    """Afterwards `frame_bytes` counts from the frame's base, and includes the slots."""
    function.frame_bytes = function.frame_start + align_up(function.frame_bytes, 4)
    if any(function.spill_slots):
        slots = _Slots(function)
        for block in function.blocks:
            block.operations = slots.lower(block.operations)


@final
class _Slots:
    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        clobbers = function.clobbers()
        spare = [place for place in function.spare_agprs if not clobbers >> place & 1]
        self.agprs = spare[: function.spill_slots[code.VECTOR]]
        in_memory = function.spill_slots[code.VECTOR] - len(self.agprs)
        self.vector_start = function.frame_bytes - 4 * len(self.agprs)
        self.accumulator_start = function.frame_bytes + 4 * in_memory
        function.frame_bytes = self.accumulator_start + 4 * function.spill_slots[code.ACCUMULATOR]
        base = NO_BASE if function.is_kernel else convention.FRAME_POINTER
        self.memory = FrameMemory(function, base, function.spare_sgpr)

    def lower(self, operations: list[Operation]) -> list[Operation]:
        lowered: list[Operation] = []
        for kind, group in groupby(operations, lambda operation: operation.kind):
            made = run = list(group)
            if kind == code.SPILL or kind == code.RELOAD:
                made = self._lower_run(kind == code.SPILL, run)
                self.function.spill_code.update(dict.fromkeys(run, made))
            lowered += made
        return lowered

    def _lower_run(self, stores: bool, run: list[Operation]) -> list[Operation]:
        target = self.function.target
        lowered: list[Operation] = []
        # Of two that write the same slot or the same register, only the later one counts.
        pairs: dict[int, tuple[int, int]] = {}
        for operation in run:
            operand = operation.sources[0] if stores else operation.results[0]
            slot, place = operation.number, operand.place
            bank = bank_at(place)
            if not stores:
                pairs.pop(place, None)
            if bank == code.SCALAR:
                lowered.append(move_lane(self.function, stores, slot, place))
            elif bank == code.VECTOR and slot < len(self.agprs):
                name = "v_accvgpr_write_b32" if stores else "v_accvgpr_read_b32"
                both = [physical(self.agprs[slot]), physical(place)]
                lowered.append(make(target, name, both if stores else both[::-1]))
            else:
                start = self.vector_start if bank == code.VECTOR else self.accumulator_start
                pairs[start + 4 * slot if stores else place] = (start + 4 * slot, place)
        return lowered + self.memory.move(stores, sorted(pairs.values()))
