"""What a function does on its way in and out: set up the stack, and save its caller's registers.

Saved SGPRs go to lanes of a VGPR. A VGPR that is written in inactive lanes must be saved in those
lanes too, since the caller counts on them whatever register it is.
"""

from wavesmith.abi import convention
from wavesmith.abi.convention import (
    ALL_SGPRS,
    ALL_VGPRS,
    FRAME_POINTER,
    SCRATCH_RESOURCE,
    STACK_ALIGNMENT,
    STACK_POINTER,
    stack_scale,
)
from wavesmith.abi.kernel_start import DISPLACEMENT, SCRATCH_BUFFER, WAVE_OFFSET, KernelStart
from wavesmith.abi.needs import FLAT_SCRATCH as FLAT_SCRATCH_INPUT
from wavesmith.errors import Error
from wavesmith.ir.types import align_up
from wavesmith.machine.code import (
    RETURN,
    SCALAR,
    MachineFunction,
    Operation,
    immediate,
    literal,
    physical,
)
from wavesmith.machine.places import places_in, set_of
from wavesmith.passes.finish.build import make
from wavesmith.passes.finish.expand.spills import FrameMemory, constant, move_lane
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC, FLAT_SCRATCH, VCC, ZERO
from wavesmith.typed import Final, final

_TEMPORARY: Final = 42  # an SGPR that holds nothing at a call or a return
_FLAT_SCRATCH_LOW: Final = 20 | 31 << 11  # all 32 bits of that hardware register; the high is next


def kernel_prologue(function: MachineFunction, moves_stack: bool) -> list[Operation]:
    target = function.target
    start = KernelStart(target, function.inputs, function.preloaded_dwords)
    has_scratch = function.frame_bytes > 0 or moves_stack
    operations: list[Operation] = []
    for name in start.displaced:
        if name != WAVE_OFFSET or has_scratch:
            place, size = start.places[name], start.sizes.get(name, 1)
            operands = [physical(place, size), physical(place - DISPLACEMENT, size)]
            operations.append(make(target, f"s_mov_b{32 * size}", operands))
    if convention.uses_scratch_buffer(target) and has_scratch:
        # The buffer is the whole queue's, and the hardware says where this wave's part starts.
        places = start.places
        if SCRATCH_BUFFER not in places:
            operations += _make_scratch_buffer(target)
        if FLAT_SCRATCH_INPUT in places:
            operations += _set_flat_scratch(target, places[FLAT_SCRATCH_INPUT], places[WAVE_OFFSET])
        operations += _add_wide(target, SCRATCH_RESOURCE, SCRATCH_RESOURCE, places[WAVE_OFFSET])
    if moves_stack:
        function.frame_bytes = align_up(function.frame_bytes, STACK_ALIGNMENT)
        top = constant(function.frame_bytes * stack_scale(target))
        operations.append(make(target, "s_mov_b32", [physical(STACK_POINTER), top]))
    return operations


def _make_scratch_buffer(target: Target) -> list[Operation]:
    """With no HSA the driver writes the address into the code. The rest says that the buffer has
    no end, and that it interleaves the lanes' dwords."""
    layout = (0xE00000 if target.wave_size == 64 else 0xC00000) | target.scratch_format
    words = [literal(0), literal(0), constant(-1), literal(layout)]
    moves = [make(target, "s_mov_b32", [physical(n), word]) for n, word in enumerate(words)]
    for index in range(2):
        moves[index].symbol = f"SCRATCH_RSRC_DWORD{index}@abs32@lo"
    return moves


def _add_wide(target: Target, result: int, pair: int, addend: int) -> list[Operation]:
    return [
        make(target, "s_add_u32", [physical(result), physical(pair), physical(addend)]),
        make(target, "s_addc_u32", [physical(result + 1), physical(pair + 1), immediate(ZERO)]),
    ]


def _set_flat_scratch(target: Target, given: int, wave_offset: int) -> list[Operation]:
    if target.has(Feature.FLAT_SCRATCH_HWREG):
        return _add_wide(target, given, given, wave_offset) + [
            make(target, "s_setreg_b32", [immediate(_FLAT_SCRATCH_LOW + n), physical(given + n)])
            for n in range(2)
        ]
    if target.has(Feature.FLAT_SCRATCH_POINTER):
        return _add_wide(target, FLAT_SCRATCH, given, wave_offset)
    # The pair holds a lane's size, and then the wave's offset in units of 256 bytes.
    offset = physical(given)
    return [
        make(target, "s_mov_b32", [physical(FLAT_SCRATCH), physical(given + 1)]),
        make(target, "s_add_i32", [offset, offset, physical(wave_offset)]),
        make(target, "s_lshr_b32", [physical(FLAT_SCRATCH + 1), offset, immediate(ZERO + 8)]),
    ]


@final
class Saves:
    """The registers that a function must give back, and their places in its frame.

    `written` and `touched` are the places that its code writes, and that it names at all.
    """

    def __init__(self, function: MachineFunction, written: int, touched: int, moves_stack: bool):
        self.function = function
        self.target = function.target
        self.moves_stack = moves_stack
        self.memory = FrameMemory(function, STACK_POINTER, _TEMPORARY)
        kept = convention.callee_saved(self.target)
        if moves_stack:
            written |= 1 << FRAME_POINTER
        returns = any(each.kind == RETURN and each.sources for each in function.operations())
        if not returns:
            written = 0
        self.first_slot = function.spill_slots[SCALAR]
        self.sgprs = places_in(written & kept & ALL_SGPRS & ~(1 << STACK_POINTER))
        self._add_lanes(ALL_VGPRS & ~touched & (kept if moves_stack else -1))

        whole = set_of(function.whole_places + function.spill_lanes) if returns else 0
        self.active = self._give_slots(written & kept & ~ALL_SGPRS & ~whole)
        self.inactive = self._give_slots(whole & ~kept)
        self.every_lane = self._give_slots(whole & kept)
        function.frame_bytes = align_up(function.frame_bytes, STACK_ALIGNMENT)

    def prologue(self) -> list[Operation]:
        target = self.target
        operations = self._move_whole(True) + self.memory.move(True, self.active)
        operations += self._move_sgprs(True)
        if self.moves_stack:
            stack = physical(STACK_POINTER)
            size = constant(self.function.frame_bytes * stack_scale(target))
            operations.append(make(target, "s_mov_b32", [physical(FRAME_POINTER), stack]))
            operations.append(make(target, "s_add_i32", [stack, stack, size]))
        return operations

    def epilogue(self) -> list[Operation]:
        operations: list[Operation] = []
        if self.moves_stack:
            pointers = [physical(STACK_POINTER), physical(FRAME_POINTER)]
            operations.append(make(self.target, "s_mov_b32", pointers))
        operations += self._move_sgprs(False)
        return operations + self.memory.move(False, self.active) + self._move_whole(False)

    def _add_lanes(self, free: int) -> None:
        function = self.function
        candidates = places_in(free & ~set_of(function.spill_lanes))[::-1]
        while len(function.spill_lanes) * self.target.wave_size < self.first_slot + len(self.sgprs):
            if not candidates:
                raise Error(f"'{function.name}' leaves no VGPR free to save its caller's SGPRs in")
            function.spill_lanes = [*function.spill_lanes, candidates.pop()]

    def _give_slots(self, places: int) -> list[tuple[int, int]]:
        start = self.function.frame_bytes
        pairs = [(start + 4 * index, place) for index, place in enumerate(places_in(places))]
        self.function.frame_bytes += 4 * len(pairs)
        return pairs

    def _move_sgprs(self, stores: bool) -> list[Operation]:
        return [
            move_lane(self.function, stores, self.first_slot + index, place)
            for index, place in enumerate(self.sgprs)
        ]

    def _move_whole(self, stores: bool) -> list[Operation]:
        """vcc is free at both ends of a function, so it holds `exec` meanwhile."""
        target = self.target
        width, size = target.wave_size, target.lane_mask_dwords
        operations: list[Operation] = []
        for name, pairs in (("xor", self.inactive), ("or", self.every_lane)):
            if pairs:
                operands = [physical(VCC, size), constant(-1)]
                operations.append(make(target, f"s_{name}_saveexec_b{width}", operands))
                operations += self.memory.move(stores, pairs)
                back = make(target, f"s_mov_b{width}", [physical(EXEC, size), physical(VCC, size)])
                back.flags |= Flag.WRITES_EXEC
                operations.append(back)
        return operations
