"""Append machine operations, making each source fit its slot.

Callers hand over dwords of any bank, and constants of any size. The instruction's operand types
and the constant-bus limit decide what is used as it is, and what is first copied. Copies are shared
within a block, and those of loop invariants go before the loop.
"""

from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.code import (
    ACCUMULATOR,
    CONDITION,
    SCALAR,
    VECTOR,
    WHOLE,
    Block,
    MachineFunction,
    Operand,
    Operation,
)
from wavesmith.mc.inst import Inst
from wavesmith.passes.select import dwords as dw
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Instruction, Slot, Variant
from wavesmith.target.operands import Immediates, literal_for
from wavesmith.target.registers import EXEC, LITERAL, M0, NO_CODE, NULL, OFF, SCC, VCC, Bank
from wavesmith.typed import Final, final

_KEEP_OLD_LANES: Final = (Variant.DPP, Variant.DPP8)  # where the lane to be read does not exist


def _writes_part(form: Form, modifiers: dict[str, int]) -> bool:
    """Whether it may leave some lanes, or some bytes, of its result as they were."""
    is_upper = modifiers.get("op_sel", 0) & 8 != 0
    is_partial = "dst_sel" in modifiers or "tfe" in modifiers
    return form.variant in _KEEP_OLD_LANES or is_partial or is_upper


def _ascend(dwords: list[int]) -> bool:
    for index in range(1, len(dwords)):
        if dwords[index] <= dwords[index - 1]:
            return False
    return True


def _meet(first: list[int], second: list[int]) -> bool:
    if _ascend(first) and _ascend(second) and (first[-1] < second[0] or second[-1] < first[0]):
        return False
    return not set(first).isdisjoint(second)


@final
class _Scope:
    """A block that takes copies, and the copies that it has."""

    def __init__(self, block: Block, first_inner: int) -> None:
        self.block = block
        self.first_inner = first_inner  # registers below this are defined by the end of `block`
        self.copies: dict[tuple[int, ...], list[int]] = {}


@final
class Emitter:
    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.target = function.target
        self.banks = function.banks
        self.block = function.new_block(0)
        self.line = 0
        self.mask_dwords = self.target.lane_mask_dwords
        self.exec = dw.registers_at(EXEC, self.mask_dwords)
        self.vector_bank = VECTOR  # where vector results go: WHOLE while all lanes are switched on
        self.matrix_bank = VECTOR
        self.scc_writer: Operation | None = None
        self._local = _Scope(self.block, 0)
        self._preheaders: list[_Scope] = []
        # What the sources of the instruction under construction have used up.
        self._bus: list[list[int]] = []
        self._bus_limit = 0
        self._literal = NO_CODE
        self._is_dot = False
        self._signed = 0  # a bit for each source that has neg or abs
        self._in_vgprs = 0  # and for each that cannot be scalar
        self._tuples: list[list[int]] = []

    def start_block(self, block: Block) -> None:
        self.block = block
        self.scc_writer = None
        self.forget_copies()

    def forget_copies(self) -> None:
        """Copies made so far may not cover the lanes that run from here on."""
        self._local = _Scope(self.block, 0)

    def enter_loop(self) -> None:
        """The current block is the preheader."""
        self._local.first_inner = len(self.banks)
        self._preheaders.append(self._local)

    def leave_loop(self) -> None:
        self._preheaders.pop()

    def find(self, name: str) -> Instruction:
        found = self.target.instruction(name)
        if found is None:
            raise Error(self.target.lacks(name), "", self.line, 1)
        return found

    def append(self, operation: Operation) -> Operation:
        operation.line = self.line
        if operation.flags & Flag.READS_SCC:
            operation.sources.append(self._scc())
        if operation.flags & Flag.WRITES_SCC:
            self.scc_writer = operation
        self.block.operations.append(operation)
        return operation

    def run(self, name: str, *sources: list[int]) -> list[int]:
        """Emit an instruction, and return its first result."""
        results = self.emit(self.find(name).general, list(sources)).results
        return results[0].registers if results else []

    def on_masks(self, stem: str, *sources: list[int]) -> list[int]:
        """`run` for a scalar instruction as wide as a lane mask, such as `s_and`."""
        return self.run(f"{stem}_b{self.target.wave_size}", *sources)

    def set_exec(self, stem: str, *sources: list[int]) -> None:
        self.run_into(EXEC, f"{stem}_b{self.target.wave_size}", *sources)
        self.forget_copies()

    def run_into(self, place: int, name: str, *sources: list[int]) -> None:
        """Emit a scalar instruction whose result is `exec` or `m0`."""
        operation = self.emit(self.find(name).general, list(sources))
        operation.results[0] = code.physical(place, operation.results[0].size)
        operation.flags |= Flag.WRITES_EXEC if place == EXEC else Flag.WRITES_M0

    def emit(
        self, form: Form, sources: list[list[int]], modifiers: dict[str, int] = code.NO_MODIFIERS
    ) -> Operation:
        """`sources` fill the slots, with no dwords for an absent one. After them come the old
        value of a result that is also read, and then vcc or m0 if the instruction reads it."""
        flags = form.instruction.flags
        if form.variant == Variant.TO_LDS or (flags & Flag.EXPORT and "row_en" in modifiers):
            flags |= Flag.READS_M0
        is_vector = flags & Flag.VALU != 0
        if is_vector and not (modifiers or flags & Flag.COMPARE or form.variant):
            form = self._form_for_literal(form, sources)
        slots = form.slots
        first = form.result_count
        count = len(slots) - first
        self._bus = []
        self._tuples = []
        self._literal = NO_CODE
        self._signed = modifiers.get("neg", 0) | modifiers.get("abs", 0) if modifiers else 0
        self._is_dot = flags & Flag.DOT != 0
        self._in_vgprs = 0
        if flags & Flag.PACKED and self.target.has(Feature.PACKED_SCALAR_REPEATS):
            if first and slots[0].type.value.name == "2xf32":  # which read only the low SGPR
                self._in_vgprs = modifiers.get("op_sel", 0) | modifiers.get("op_sel_hi", 7)
        self._bus_limit = 1 if flags & Flag.ONE_CONSTANT else self.target.constant_bus_limit
        if not is_vector:
            self._bus_limit = len(slots)
        elif flags & Flag.READS_VCC:
            self._bus.append([])

        # Sources that can only be scalar claim the constant bus first.
        for index in range(count):
            kind = slots[first + index].type
            if is_vector and kind.is_register and not kind.banks & Bank.VECTOR:
                self._claim(slots[first + index], sources[index])
        if len(self._bus) > self._bus_limit and form.instruction.name == "v_writelane_b32":
            if not dw.is_physical(sources[1][0]):
                return self._write_lane_by_m0(form, sources)
        operands = [self._fit(slots[first + index], sources[index]) for index in range(count)]
        results = [self._result(slots[index], flags) for index in range(first)]
        if first and slots[0].variable:
            more = Inst(form, [], modifiers).dwords(0) - results[0].size
            registers = results[0].registers + self.function.new_registers(results[0].bank, more)
            results[0] = code.virtual(registers, results[0].bank)
        operation = code.instruction(form, results, operands)
        operation.modifiers = modifiers
        operation.flags |= flags & Flag.READS_M0
        for index in range(first):
            if slots[index].tied or (len(sources) > count and _writes_part(form, modifiers)):
                self._tie(operation, sources[len(operands) :])
        if flags & Flag.READS_VCC:
            operands.append(code.virtual(self.to_bank(sources[-1], SCALAR), SCALAR, VCC))
        elif flags & Flag.READS_M0 and len(sources) > count + len(operation.ties):
            self.run_into(M0, "s_mov_b32", sources[-1])
        self._constrain_result(operation, form.instruction.name)
        return self.append(operation)

    def _constrain_result(self, operation: Operation, name: str) -> None:
        """Which source's place it would best take, and whether it may take any."""
        is_early = False
        if operation.flags & Flag.MATRIX:
            operation.partner = 2
            # Only the smallest MFMAs have read all their sources before they write.
            is_early = operation.results[0].size > 4 or not self.target.has(Feature.MFMA)
        elif operation.flags & Flag.SMEM:
            is_early = self.target.has(Feature.XNACK)  # a fault replays the load
        elif name.startswith("v_fma_f"):
            operation.partner = 2
        elif name == "v_mad_u64_u32" or name == "v_mad_i64_i32":
            is_early = self.target.has(Feature.MAD_FORWARDING_BUG)
        if is_early:
            operation.flags |= Flag.EARLY_CLOBBER

    def _write_lane_by_m0(self, form: Form, sources: list[list[int]]) -> Operation:
        """m0 has its own way in, so it can choose the lane where the bus is taken by the value."""
        value = self.to_bank(sources[0], SCALAR)
        self.run_into(M0, "s_mov_b32", sources[1])
        operation = self.emit(form, [value, dw.registers_at(M0), *sources[2:]])
        operation.flags |= Flag.READS_M0
        return operation

    def _tie(self, operation: Operation, rest: list[list[int]]) -> None:
        """Tie the next result to the first of the sources that are left."""
        result = operation.results[len(operation.ties)]
        old = self._tuple(rest[0] if rest else [dw.ANYTHING] * result.size, result.bank, False)
        if operation.ties and old.registers == operation.sources[-1].registers:
            old.registers = self.copy(old.registers, old.bank)
        operation.ties = [*operation.ties, len(operation.sources)]
        operation.sources.append(old)

    def bank_of(self, dword: int) -> int:
        """Constants and physical registers count as scalar."""
        return self.banks[dword] if dword >= 0 else SCALAR

    def to_bank(self, dwords: list[int], bank: int) -> list[int]:
        """Distinct virtual registers of `bank` that hold these dwords.

        Only what is uniform may be asked for in the scalar bank.
        """
        banks = self.banks
        for dword in dwords:
            if dword < 0 or banks[dword] != bank:
                break
        else:
            if _ascend(dwords) or len(set(dwords)) == len(dwords):
                return dwords
        if dw.ANYTHING in dwords:  # made on the spot, so that any neighbour will do
            known = self.to_bank([dword for dword in dwords if dword != dw.ANYTHING], bank)[::-1]
            return [self.copy([d], bank)[0] if d == dw.ANYTHING else known.pop() for d in dwords]
        scope = self._scope_for(dwords, bank)
        key = (bank, *dwords)
        found = scope.copies.get(key)
        if found is None:
            found = []
            missing: list[int] = []
            for index, dword in enumerate(dwords):
                found.append(dword)
                if dword < 0 or banks[dword] != bank or dword in dwords[:index]:
                    missing.append(index)
            if len(missing) == 1 and len(dwords) > 1 and dwords.count(dwords[missing[0]]) == 1:
                copies = self.to_bank([dwords[missing[0]]], bank)
            else:
                copies = self._copy_in(scope.block, [dwords[index] for index in missing], bank)
            for index, copy in zip(missing, copies, strict=True):
                found[index] = copy
            scope.copies[key] = found
        return found

    def as_pair(self, register: int) -> list[int]:
        """Two registers of which the first holds this one's value, for all its readers to share.

        A loop gets its own copy of an SGPR, which may have come at an odd place in a wide load.
        """
        bank = self.banks[register]
        if bank != SCALAR and bank != VECTOR:
            return [register, dw.ANYTHING]
        if bank == SCALAR and self._scope_for([register], bank) is not self._local:
            return self.shared_copy([register, register], bank)
        copies, key = self._local.copies, (bank, register, dw.ANYTHING)
        if key not in copies:
            copies[key] = [register, *self.copy([dw.ANYTHING], bank)]
        return copies[key]

    def shared_copy(self, dwords: list[int], bank: int) -> list[int]:
        """`copy`, but made once for all who ask in a block, or in a loop that leaves them alone."""
        scope = self._scope_for(dwords, bank)
        key = (~bank, *dwords)
        if key not in scope.copies:
            scope.copies[key] = self._copy_in(scope.block, dwords, bank)
        return scope.copies[key]

    def copy(self, dwords: list[int], bank: int) -> list[int]:
        """New registers of `bank` that hold these dwords."""
        return self._copy_in(self.block, dwords, bank)

    def _scope_for(self, dwords: list[int], bank: int) -> _Scope:
        """The preheader of the outermost loop in which the dwords do not change, if any."""
        if self._preheaders and self.vector_bank == VECTOR and bank != ACCUMULATOR:
            newest = max(dwords)
            if len(dwords) <= 2 and not dw.is_physical(min(dwords)):
                for scope in self._preheaders:
                    if newest < scope.first_inner:
                        return scope
        return self._local

    def _copy_in(self, block: Block, dwords: list[int], bank: int) -> list[int]:
        made = self.function.new_registers(bank, len(dwords))
        copy = Operation(code.COPY, [], [])
        for register, dword in zip(made, dwords, strict=True):
            result = code.virtual([register], bank)
            if dword == dw.ANYTHING:
                block.operations.append(Operation(code.UNDEFINED, [result], []))
            elif bank == SCALAR and self.bank_of(dword) != SCALAR:
                if self.banks[dword] == ACCUMULATOR:
                    dword = self._copy_in(block, [dword], VECTOR)[0]
                read = self.find("v_readfirstlane_b32").general
                block.operations.append(code.instruction(read, [result], [self.single(dword)]))
            else:
                copy.results.append(result)
                copy.sources.append(self.single(dword))
        if copy.results:
            copy.line = self.line
            block.operations.append(copy)
        return made

    def single(self, dword: int) -> Operand:
        """One dword as the source of a COPY or a PHI."""
        if dword >= 0:
            return code.virtual([dword], self.banks[dword])
        if dw.is_physical(dword):
            return code.physical(dw.place_of(dword))
        return code.immediate(OFF) if dword == dw.ANYTHING else code.literal(~dword)

    def _scc(self) -> Operand:
        writer = self.scc_writer
        assert writer is not None
        if not writer.results or writer.results[-1].bank != CONDITION:
            made = self.function.new_registers(CONDITION, 1)
            writer.results.append(code.virtual(made, CONDITION, SCC))
        return code.virtual(writer.results[-1].registers, CONDITION, SCC)

    def _result(self, slot: Slot, flags: int) -> Operand:
        if not slot.type.banks & Bank.VECTOR:
            bank = SCALAR
        elif flags & Flag.MATRIX or not slot.type.banks & Bank.VGPR:
            bank = self.matrix_bank if slot.type.banks & Bank.VGPR else ACCUMULATOR
        else:
            bank = self.vector_bank
        place = code.UNASSIGNED if slot.fixed == NO_CODE else slot.fixed
        return code.virtual(self.function.new_registers(bank, slot.type.dwords), bank, place)

    def _form_for_literal(self, form: Form, sources: list[list[int]]) -> Form:
        """Where only the short form takes a literal, and only first, choose it and swap to suit."""
        first = form.result_count
        if len(form.slots) - first > 2 or not sources:
            return form
        last = len(form.slots) - first - 1
        position = 0 if sources[0] and sources[0][0] < 0 else last
        kind = form.slots[first + position].type
        bits = dw.bits_of(sources[position])
        if bits < 0 or kind.immediates != Immediates.INLINE:
            return form
        if self.target.inline_code(bits, kind) != NO_CODE or literal_for(bits, kind) == NO_CODE:
            return form
        instruction: Instruction | None = form.instruction
        if position == 1 and not form.instruction.flags & Flag.COMMUTATIVE:
            instruction = self.target.instruction(form.instruction.twin)
        short = None if instruction is None else instruction.form(Variant.E32)
        if short is None:
            return form
        if position == 1:
            sources[0], sources[1] = sources[1], sources[0]
        return short

    def _claim(self, slot: Slot, dwords: list[int]) -> None:
        bits = dw.bits_of(dwords)
        if slot.type.immediates == Immediates.ONLY_LITERAL:
            self._literal = literal_for(bits, slot.type)
            self._bus.append([~self._literal, LITERAL])
        elif bits < 0 or not self._is_inline(slot, bits):
            self._bus.append(dwords)

    def _is_inline(self, slot: Slot, bits: int) -> bool:
        kind = slot.type
        return (
            kind.immediates & Immediates.INLINE != 0
            and self.target.inline_code(bits, kind) != NO_CODE
        )

    def _takes_bus(self, key: list[int]) -> bool:
        if key in self._bus:
            return True
        if len(self._bus) >= self._bus_limit:
            return False
        self._bus.append(key)
        return True

    def _fit(self, slot: Slot, dwords: list[int]) -> Operand:
        kind = slot.type
        if not kind.is_register:
            return code.immediate(dw.bits_of(dwords))
        if not dwords:
            return code.immediate(OFF)
        if self._in_vgprs and self._in_vgprs >> slot.source & 1:
            return self._tuple(dwords, self.vector_bank, True)
        first = dwords[0]
        if first < 0:
            if dw.is_physical(first) and kind.banks & Bank.SGPR and self._takes_bus(dwords):
                return code.physical(dw.place_of(first), len(dwords))
            constant = self._constant(slot, dwords)
            if constant is not None:
                return constant
        bank = SCALAR
        for dword in dwords:
            if dword >= 0 and self.banks[dword] != SCALAR:
                bank = self.banks[dword]
        if not kind.banks & Bank.VECTOR or (
            bank == SCALAR and kind.banks & Bank.SGPR and self._takes_bus(dwords)
        ):
            operand = self._tuple(dwords, SCALAR, True)
            if slot.fixed != NO_CODE:
                operand.place = slot.fixed
            return operand
        if not kind.banks & Bank.VGPR:
            bank = ACCUMULATOR
        elif kind.banks & Bank.AGPR and slot.name == "src2":
            bank = self.matrix_bank  # an accumulator is in the same file as the result
        elif bank == WHOLE:
            bank = WHOLE if len(dwords) == 1 else self.vector_bank
        elif bank == SCALAR or not kind.banks & Bank.AGPR:
            bank = self.vector_bank
        return self._tuple(dwords, bank, True)

    def _constant(self, slot: Slot, dwords: list[int]) -> Operand | None:
        kind = slot.type
        bits = dw.bits_of(dwords)
        if bits < 0:
            return None
        if bits and kind.value.is_bfloat and self.target.has(Feature.WIDE_BF16_CONSTANTS):
            return None
        step = (kind.constant_bits + 31) >> 5
        if len(dwords) > step:  # one constant stands for every element
            bits = dw.bits_of(dwords[:step])
            if dwords[step:] != dwords[:-step] or not self._is_inline(slot, bits):
                return None
        if self._is_inline(slot, bits):
            if self._is_dot and kind.packed and bits:
                return None  # some dot products read it as both halves of the pair
            return code.immediate(self.target.inline_code(bits, kind))
        if bits == 0 and kind.banks & Bank.NULL and self.target.has(Feature.NULL_REGISTER):
            if slot.name != "saddr":  # there it means that vaddr is the whole address
                return code.immediate(NULL)
        if kind.bits == 64 and slot.source >= 0 and self._signed >> slot.source & 1:
            return None  # assembly cannot spell a modifier on a 64-bit literal
        value = literal_for(bits, kind)
        if (
            kind.immediates & Immediates.ONLY_LITERAL
            and value != NO_CODE
            and self._literal in (NO_CODE, value)
            and (dwords in self._bus or self._takes_bus([~value, LITERAL]))
        ):
            self._literal = value
            return code.literal(value)
        return None

    def _tuple(self, dwords: list[int], bank: int, may_share: bool) -> Operand:
        """A register can be in only one of an instruction's tuples, unless they are the same."""
        registers = self.to_bank(dwords, bank)
        if len(registers) > 1:
            for other in self._tuples:
                if not (may_share and other == registers) and _meet(other, registers):
                    registers = [self.copy([r], bank)[0] if r in other else r for r in registers]
            self._tuples.append(registers)
        return code.virtual(registers, bank)
