"""Turn parallel copies into moves, and drop the operations that only guided assignment.

A move is ready when no other move still reads its destination. Ready moves go in rounds, so that
the two halves of a pair meet and become one instruction. What is then left forms cycles, which
a swap or a spare register breaks. No instruction used here touches scc. A move is dropped if
an earlier one in the block has left its value in place.
"""

from wavesmith.machine import code
from wavesmith.machine.code import UNASSIGNED, MachineFunction, Operand, Operation
from wavesmith.passes.finish.build import is_boundary, make, shortest_form, swap
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import inline_value, literal_for
from wavesmith.target.registers import AGPR0, BANK_OF, LITERAL, NO_CODE, OFF, VCC, VGPR0, Bank
from wavesmith.typed import final

# A move's source is a register's number, or the complement of a constant's 32 bits.


def lower_copies(function: MachineFunction) -> None:
    mover = _Mover(function)
    for block in function.blocks:
        mover.output = []
        mover.values = {}
        mover.gathers = not any(each.flags & Flag.MATRIX for each in block.operations)
        for operation in block.operations:
            if operation.kind == code.COPY:
                mover.add(operation)
            elif operation.kind != code.UNDEFINED and operation.kind != code.START:
                if mover.moves:
                    mover.flush()
                mover.output.append(operation)
                if mover.values:
                    mover.forget_results(operation)
        mover.flush()
        block.operations = mover.output


def _reversed_bits(bits: int) -> int:
    return int(format(bits, "032b")[::-1], 2)


@final
class _Mover:
    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.target = function.target
        self.output: list[Operation] = []
        self.moves: dict[int, int] = {}  # by destination
        # Names for what registers are known to hold: a constant as a source is, or a serial number.
        self.values: dict[int, int] = {}
        self.serial = 0
        self.gathers = False  # whether to pack any two moves; that cannot overlap a matrix product
        self.line = 0
        self.dword = shortest_form(self.target, "s_mov_b32").slots[1].type

    def add(self, copy: Operation) -> None:
        """Join a copy to those before it, unless it reads what they write."""
        pairs: list[tuple[int, int]] = []
        for index, source in enumerate(copy.sources):
            destination = copy.results[index].place
            if source.place != destination and source.place != OFF:
                pairs.append((destination, self._source(source)))
                if source.place in self.moves:
                    self.flush()
        for destination, origin in pairs:
            self.moves[destination] = origin
        self.line = copy.line

    def _source(self, operand: Operand) -> int:
        if operand.place == LITERAL:
            return ~(operand.literal & 0xFFFFFFFF)
        if BANK_OF[operand.place] == 0:
            return ~inline_value(operand.place, self.dword)
        return operand.place

    def forget_results(self, operation: Operation) -> None:
        if is_boundary(operation):  # a wider `exec` brings in lanes that the moves missed
            self.values = {}
        for result in operation.results:
            for place in range(result.place, result.place + result.size):
                self.values.pop(place, 0)

    def _drop_repeated_moves(self) -> None:
        values = self.values
        arriving: dict[int, int] = {}
        for destination, source in self.moves.items():
            if source >= 0 and source not in values:
                self.serial += 1
                values[source] = self.serial
            arriving[destination] = source if source < 0 else values[source]
        for destination, value in arriving.items():
            if values.get(destination, 0) == value:
                del self.moves[destination]
        values.update(arriving)

    def flush(self) -> None:
        self._drop_repeated_moves()
        moves = self.moves
        readers: dict[int, int] = {}
        for source in moves.values():
            readers[source] = readers.get(source, 0) + 1
        ready = [destination for destination in moves if destination not in readers]
        while moves:
            if not ready:
                ready = self._break_cycle(readers)
            self._move_all(sorted(ready))
            freed: list[int] = []
            for destination in ready:
                source = moves.pop(destination)
                readers[source] -= 1
                if readers[source] == 0 and source in moves:
                    freed.append(source)
            ready = freed
        # A peephole may yet send a carry that nothing reads to vcc.
        for place in (self.function.spare_sgpr, self.function.spare_vgpr, VCC, VCC + 1):
            self.values.pop(place, 0)

    def _break_cycle(self, readers: dict[int, int]) -> list[int]:
        """Open one cycle and return the move that is then ready, or swap the whole cycle away."""
        moves = self.moves
        cycle = [next(iter(moves))]
        while moves[cycle[-1]] != cycle[0]:
            cycle.append(moves[cycle[-1]])
        spare = self._spare_for(cycle)
        if spare != UNASSIGNED:
            self._move(spare, cycle[0])
            moves[cycle[-1]] = spare
            readers[spare] = 1
            return [cycle[0]]
        for index in range(len(cycle) - 1):
            self._swap(cycle[index], cycle[index + 1])
        for destination in cycle:
            del moves[destination]
        return []

    def _spare_for(self, cycle: list[int]) -> int:
        if cycle[0] < VGPR0:
            assert self.function.spare_sgpr != UNASSIGNED
            return self.function.spare_sgpr
        if max(cycle) >= AGPR0:  # where AGPRs cannot reach each other, each move needs the spare
            unified = self.target.has(Feature.UNIFIED_VGPR_FILE)
            return self.function.spare_vgpr if unified else UNASSIGNED
        return UNASSIGNED if self.target.instruction("v_swap_b32") else self.function.spare_vgpr

    def _swap(self, first: int, second: int) -> None:
        low, high = min(first, second), max(first, second)
        spare = self.function.spare_vgpr
        if low >= AGPR0:
            other = VGPR0 + 1 if spare == VGPR0 else VGPR0  # any VGPR: it gets its value back
            for accumulator in (low, high, low):
                self._swap(other, accumulator)
        elif high >= AGPR0:
            assert spare != UNASSIGNED
            self._move(spare, high)
            self._move(high, low)
            self._move(low, spare)
        elif self.target.instruction("v_swap_b32"):
            self.output.append(swap(self.target, low, high))
        else:
            for result in (low, high, low):
                operands = [code.physical(result), code.physical(low), code.physical(high)]
                self._emit("v_xor_b32", operands)

    def _move_all(self, destinations: list[int]) -> None:
        index = 0
        while index < len(destinations):
            first = destinations[index]
            index += 1
            is_pair = index < len(destinations) and destinations[index] == first + 1
            if is_pair and first & 1 == 0 and self._move_pair(first):
                index += 1
            else:
                self._move(first, self.moves[first])

    def _move_pair(self, destination: int) -> bool:
        """Fill an aligned pair with one instruction, if there is one that does it."""
        low, high = self.moves[destination], self.moves[destination + 1]
        result = code.physical(destination, 2)
        if destination >= AGPR0 or low >= AGPR0:
            return False
        name = "s_mov_b64" if destination < VGPR0 else "v_mov_b64"
        if self.target.instruction(name):
            source = self._wide_source(name, low, high)
            if source is not None and BANK_OF[destination] != Bank.M0:
                self._emit(name, [result, source])
                return True
        if destination < VGPR0 or not self.target.packs_fp32:
            return False
        if not self.target.instruction("v_pk_mov_b32"):
            return False
        is_pair = low >= 0 and low ^ 1 == high and BANK_OF[low] & (Bank.SGPR | Bank.VGPR)
        if is_pair or (self.gathers and low >= VGPR0 and VGPR0 <= high < AGPR0):
            pairs = [code.physical(low & ~1, 2), code.physical(high & ~1, 2)]
            move = self._emit("v_pk_mov_b32", [result, *pairs])
            move.modifiers = {"op_sel": low & 1 | (high & 1) << 1}
            return True
        # The manual reads its sources as 64-bit values, and only equal constants are in wide use.
        if low < 0 and high == low and self._inline(~low) != NO_CODE:
            self._emit("v_pk_mov_b32", [result, self._constant(~low), self._constant(~high)])
            return True
        return False

    def _wide_source(self, name: str, low: int, high: int) -> Operand | None:
        if low >= 0:
            whole = low & 1 == 0 and high == low + 1 and BANK_OF[low] & (Bank.M0 | Bank.STATUS) == 0
            return code.physical(low, 2) if whole else None
        if high >= 0:
            return None
        kind = shortest_form(self.target, name).slots[1].type
        bits = ~low | ~high << 32
        inline = self.target.inline_code(bits, kind)
        if inline != NO_CODE:
            return code.immediate(inline)
        return None if literal_for(bits, kind) == NO_CODE else code.literal(literal_for(bits, kind))

    def _move(self, destination: int, source: int) -> None:
        result = code.physical(destination)
        if destination >= AGPR0:
            self._move_to_accumulator(result, source)
        elif source < 0:
            self._move_constant(result, ~source)
        elif source >= AGPR0:
            self._emit("v_accvgpr_read_b32", [result, code.physical(source)])
        else:
            name = "v_mov_b32" if destination >= VGPR0 else "s_mov_b32"
            self._emit(name, [result, code.physical(source)])

    def _move_to_accumulator(self, result: Operand, source: int) -> None:
        unified = self.target.has(Feature.UNIFIED_VGPR_FILE)
        if source < 0 and self._inline(~source) != NO_CODE:
            self._emit("v_accvgpr_write_b32", [result, self._constant(~source)])
        elif source >= AGPR0 and unified:
            self._emit("v_accvgpr_mov_b32", [result, code.physical(source)])
        elif VGPR0 <= source < AGPR0 or (source >= 0 and unified):
            self._emit("v_accvgpr_write_b32", [result, code.physical(source)])
        else:
            spare = self.function.spare_vgpr
            assert spare != UNASSIGNED
            self._move(spare, source)
            self._emit("v_accvgpr_write_b32", [result, code.physical(spare)])

    def _move_constant(self, result: Operand, bits: int) -> None:
        """A literal doubles an instruction's size, so first try to derive the value."""
        is_vector = result.place >= VGPR0
        name = "v_mov_b32" if is_vector else "s_mov_b32"
        source = self._constant(bits)
        if source.place == LITERAL:
            if not is_vector and (bits + 0x8000) & 0xFFFFFFFF < 0x10000:
                name, source = "s_movk_i32", code.immediate(bits & 0xFFFF)
            elif self._inline(_reversed_bits(bits)) != NO_CODE:
                name = "v_bfrev_b32" if is_vector else "s_brev_b32"
                source = self._constant(_reversed_bits(bits))
        self._emit(name, [result, source])

    def _inline(self, bits: int) -> int:
        return self.target.inline_code(bits, self.dword)

    def _constant(self, bits: int) -> Operand:
        inline = self._inline(bits)
        return code.literal(bits) if inline == NO_CODE else code.immediate(inline)

    def _emit(self, name: str, operands: list[Operand]) -> Operation:
        operation = make(self.target, name, operands)
        operation.line = self.line
        self.output.append(operation)
        return operation
