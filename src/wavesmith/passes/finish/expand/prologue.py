"""What a function does on its way in and out: set up the stack, and save its caller's registers.

Saved SGPRs go to lanes of a VGPR. A VGPR that is written in inactive lanes must be saved in those
lanes too, since the caller counts on them whatever register it is.
"""

from wavesmith.abi import convention
from wavesmith.abi.convention import (
    ALL_SGPRS,
    ALL_VGPRS,
    FRAME_POINTER,
    STACK_ALIGNMENT,
    STACK_POINTER,
    stack_scale,
)
from wavesmith.errors import Error
from wavesmith.ir.types import align_up
from wavesmith.machine.code import (
    RETURN,
    SCALAR,
    MachineFunction,
    Operation,
    physical,
)
from wavesmith.machine.places import places_in, register_set, set_of
from wavesmith.passes.finish.build import make
from wavesmith.passes.finish.expand.spills import FrameMemory, constant, move_lane
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import EXEC, VCC
from wavesmith.typed import Final, final

_TEMPORARY: Final = 42  # an SGPR that holds nothing at a call or a return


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
        kept = convention.callee_saved(self.target, function.is_graphics)
        for operation in function.operations():
            if operation.kind == RETURN:  # results may be in registers that are otherwise saved
                kept &= ~(register_set(operation.sources) & ALL_VGPRS)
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
