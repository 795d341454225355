"""Turn inline assembly's constraints into the operands of one ASSEMBLY operation.

Constants are written into the text here. Registers are written in after assignment, when
`finish.inline_assembly` parses the text into instructions.
"""

from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, STRUCT, VOID, Type
from wavesmith.ir.values import Function, Value
from wavesmith.lazy import re
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, SCALAR, UNASSIGNED, VECTOR, Operand, Operation
from wavesmith.machine.places import bank_at, span
from wavesmith.mc.expressions import quote
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.emitter import Emitter
from wavesmith.passes.select.special_registers import find_special, is_indirect, move_in, move_out
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import Immediates, Kind, OperandType, ValueType
from wavesmith.target.registers import (
    AGPR0,
    BANK_OF,
    EXEC,
    M0,
    NO_CODE,
    SCC,
    TTMP0,
    VCC,
    VGPR0,
    Bank,
    index_in_file,
    register_name,
    scalar_alignment,
)
from wavesmith.typed import Final, final

_BANKS: Final = {"v": VECTOR, "s": SCALAR, "r": SCALAR, "a": ACCUMULATOR, "^VA": VECTOR}
_IMMEDIATES: Final = ("i", "n", "X", "I", "J", "A", "B", "C", "^DA", "^DB")
_FILES: Final = {"s": 0, "v": VGPR0, "a": AGPR0, "ttmp": TTMP0}
_REGISTER: Final = r"([sva]|ttmp)(?:(\d{1,4})|\[(\d{1,4})(?::(\d{1,4}))?\])"
_CODE: Final = r"\{[^}]*\}|\^..|\d{1,4}|."
_REFERENCE: Final = r"\$(?:(\d{1,4})|\{(\d{0,4})(?::(\w+))?\}|(.?))"


def append_text(
    emitter: Emitter, lines: list[str], results: list[Operand], sources: list[Operand]
) -> None:
    """Emit a fixed sequence that has branches of its own. No result shares a source's register."""
    operation = emitter.append(Operation(code.ASSEMBLY, results, sources))
    operation.symbol = "\n".join(lines)
    operation.flags |= Flag.EARLY_CLOBBER


@final
class Statement:
    """One `asm` call."""

    def __init__(self, emitter: Emitter, function: Function, value: Value) -> None:
        self.emitter = emitter
        self.function = function
        self.value = value
        self.operation = Operation(code.ASSEMBLY, [], [])
        self.operands: list[Operand | str] = []  # what $0, $1... stand for
        self.taken: list[int] = []  # the virtual registers that are sources already
        self.m0: list[int] = []
        self.outputs: list[list[Operand]] = []  # the results that each output is made of
        self.places: list[int] = []  # that each output asks for
        self.moves_in: list[tuple[int, Operand]] = []  # sources, and the special places they go to
        self.moves_out: list[str] = []  # the lines that fetch outputs from special places

    def select(self, args: list[list[int]]) -> list[list[int]]:
        """Emit the operation, and return the dwords of each output."""
        assert self.value.site is not None
        constraints = [text for text in self.value.site.constraints.split(",") if text]
        outputs = [text[1:] for text in constraints if text[0] == "="]
        inputs = [text for text in constraints if text[0] not in "=~"]
        types = self.value.type.members if self.value.type.kind == STRUCT else [self.value.type]
        if len(outputs) != len(types) - (self.value.type is VOID) or len(inputs) != len(args):
            raise self._error("its constraints do not match its operands, or ask for memory")
        for position, constraint in enumerate(outputs):
            self._output(constraint, types[position])
        self.operation.ties = [-1] * len(self.operation.results)
        is_pin = not self.value.symbol.strip() and not self.value.flags & op.WRITES
        for position, constraint in enumerate(inputs):
            self._input(constraint, self.value.args[position], args[position])
        self._clobber([text[1:] for text in constraints if text[0] == "~"])
        if is_pin and self._only_chooses_banks():
            return [self.operation.sources[tie].registers for tie in self.operation.ties]
        self._finish()
        return [[d for result in each for d in self._dwords_of(result)] for each in self.outputs]

    def _only_chooses_banks(self) -> bool:
        """Whether each output is an input in vector registers, whichever they are."""
        operation = self.operation
        is_free = [code.is_per_lane(r.bank) and r.place == UNASSIGNED for r in operation.results]
        return (
            all(is_free)
            and not self.moves_in
            and -1 not in operation.ties
            and not operation.clobbers
        )

    def _error(self, message: str) -> Error:
        return self.function.error(f"inline assembly: {message}", self.value)

    def _output(self, constraint: str, type: Type) -> None:
        if constraint.startswith("&"):
            self.operation.flags |= Flag.EARLY_CLOBBER
        size = self.emitter.mask_dwords if type is I1 else type.dwords
        bank, place = self._choose_register(re.findall(_CODE, constraint.lstrip("&%")), size)
        if place == SCC and size > 1 and type is not I1:
            raise self._error(f"scc cannot give {type.text}")
        if type is I1 and bank != SCALAR:
            raise self._error("an i1 output must be in SGPRs")
        self.places.append(place)
        if is_indirect(self.emitter.target, place):
            self._indirect_output(place, size, type is I1)
            return
        if self._is_allocatable(place):
            result = code.virtual(self.emitter.function.new_registers(bank, size), bank, place)
        else:
            result = code.physical(place, size)
            self._note_write(place)
        self.operation.results.append(result)
        self.operands.append(result)
        self.outputs.append([result])

    def _indirect_output(self, place: int, size: int, is_mask: bool) -> None:
        results, pieces = self.operation.results, 1 if place == SCC else size
        for piece in range(pieces):
            line = move_out(self.emitter.target, place + piece, is_mask, f"${{{len(results)}}}")
            self.moves_out.append(line)
            registers = self.emitter.function.new_registers(SCALAR, size if is_mask else 1)
            results.append(code.virtual(registers, SCALAR))
        self.outputs.append(results[-pieces:])
        self.operands.append(register_name(place, pieces))

    def _input(self, constraint: str, arg: Value, dwords: list[int]) -> None:
        codes = re.findall(_CODE, constraint.lstrip("%"))
        for letter in codes:
            if letter in _IMMEDIATES and (text := self._immediate(letter, arg, dwords)):
                self.operands.append(text)
                return
        if codes and codes[0].isdigit():
            bank, place = self._tie(int(codes[0]), len(dwords))
        else:
            bank, place = self._choose_register(codes, len(dwords))
        if arg.type is I1 and (bank != SCALAR or place == SCC):
            dwords = self.emitter.run("v_cndmask_b32", dw.constant(0), dw.constant(1), dwords)
        if self._is_allocatable(place):
            source = code.virtual(self._own_registers(dwords, bank), bank, place)
        elif place == M0:
            source = code.physical(M0)
            self.m0 = dwords
        elif BANK_OF[place] & (Bank.SGPR | Bank.VECTOR):
            raise self._error(f"the input {constraint} names a reserved register")
        else:
            self._special_input(place, dwords[:1] if place == SCC else dwords)
            return
        self.operation.sources.append(source)
        self.operands.append(source)

    def _special_input(self, place: int, dwords: list[int]) -> None:
        """An undefined one only says that the text reads the register."""
        self.operands.append(register_name(place, len(dwords)))
        if dwords.count(dw.ANYTHING) == len(dwords):
            return
        step = 1 if is_indirect(self.emitter.target, place) else min(len(dwords), 2)
        for at in range(0, len(dwords), step):
            source = code.virtual(self._own_registers(dwords[at : at + step], SCALAR), SCALAR)
            self.operation.sources.append(source)
            self.moves_in.append((place + at, source))
        self._note_write(place)

    def _tie(self, output: int, size: int) -> tuple[int, int]:
        pieces = self.outputs[output] if output < len(self.outputs) else []
        index = self.operation.results.index(pieces[0]) if pieces else -1
        if sum([each.size for each in pieces]) != size or self.operation.ties[index] >= 0:
            raise self._error(f"an input cannot be tied to output {output}")
        if self._is_allocatable(self.places[output]):
            self.operation.ties[index] = len(self.operation.sources)
        return pieces[0].bank, self.places[output]

    def _own_registers(self, dwords: list[int], bank: int) -> list[int]:
        """Registers that no other source has."""
        emitter = self.emitter
        registers = emitter.to_bank(dwords, bank)
        registers = [emitter.copy([r], bank)[0] if r in self.taken else r for r in registers]
        self.taken += registers
        return registers

    def _choose_register(self, codes: list[str], size: int) -> tuple[int, int]:
        """The bank, and the place if the constraint fixes one."""
        if not 1 <= size <= 32:
            raise self._error(f"no register holds an operand of {size} dwords")
        for letter in codes:
            if letter in _BANKS and (letter != "a" or self.emitter.target.has(Feature.AGPRS)):
                return _BANKS[letter], UNASSIGNED
            if letter.startswith("{"):
                place = self._fixed_place(letter, size)
                return bank_at(place), place
        raise self._error(f"the constraint '{''.join(codes)}' does not fit its operand")

    def _fixed_place(self, name: str, size: int) -> int:
        target = self.emitter.target
        place, count = self._named_registers(name)
        align = scalar_alignment(size)
        if place >= VGPR0:
            align = 2 if size > 1 and target.has(Feature.ALIGNED_VGPRS) else 1
        fits = count == size or (place in (VCC, EXEC, SCC) and size == target.lane_mask_dwords)
        if not count or not fits or (place % align and place != SCC):
            raise self._error(f"{name} is no register of {size} dwords on {target.name}")
        self._widen_budget(place, size)
        return place

    def _named_registers(self, name: str) -> tuple[int, int]:
        """The first place and the count; no count if it is no register that this processor has."""
        name = name.strip("{}").lower()
        found = re.fullmatch(_REGISTER, name)
        if found is None:
            return find_special(self.emitter.target, name)
        first = int(found[2] or found[3])
        last = int(found[4] or first)
        target = self.emitter.target
        limits = {
            "s": target.addressable_sgprs,
            "v": target.addressable_vgprs,
            "a": target.addressable_agprs,
        }
        limits["ttmp"] = 16 - target.codes[TTMP0 : TTMP0 + 16].count(NO_CODE)
        return _FILES[found[1]] + first, (last + 1 - first) * (first <= last < limits[found[1]])

    def _widen_budget(self, place: int, size: int) -> None:
        """A register that the text names is used, whatever the budget was."""
        machine = self.emitter.function
        if BANK_OF[place] == Bank.SGPR:
            machine.max_sgprs = max(machine.max_sgprs, place + size + 1)
        elif place >= VGPR0:
            machine.reserved &= ~span(place, size)
            count = index_in_file(place) + size
            files = (
                2 if place >= AGPR0 and self.emitter.target.has(Feature.UNIFIED_VGPR_FILE) else 1
            )
            machine.max_vgprs = max(machine.max_vgprs, -(-count // 8) * 8 * files)

    def _is_allocatable(self, place: int) -> bool:
        if place == UNASSIGNED:
            return True
        return not VCC + 2 <= place < VGPR0 and not self.emitter.function.reserved >> place & 1

    def _note_write(self, place: int) -> None:
        if place == M0:
            self.operation.flags |= Flag.WRITES_M0
        elif BANK_OF[place] == Bank.EXEC:
            self.operation.flags |= Flag.WRITES_EXEC

    def _immediate(self, letter: str, arg: Value, dwords: list[int]) -> str:
        """How the operand is written, or nothing if it is no constant that the letter allows."""
        if arg.op == op.ADDRESS and letter in "iX":
            return (quote(arg.symbol) + (f"{arg.imm:+}" if arg.imm else "")).replace("$", "$$")
        bits = dw.bits_of(dwords)
        if bits < 0 or len(dwords) > 2:
            return ""
        width = 32 * len(dwords)
        number = bits & 1 if arg.type is I1 else bits - (bits >> width - 1 << width)
        allowed = {
            "I": -16 <= number <= 64,
            "J": -(1 << 15) <= number < 1 << 15,
            "A": self._is_inline(bits, width) or (bits >> 16 == 0 and self._is_inline(bits, 16)),
            "B": -(1 << 31) <= number < 1 << 31,
            "C": bits >> 32 == 0 or -16 <= number <= 64,
            "^DA": self._is_inline(bits, 32) and self._is_inline(bits >> 32, 32),
        }
        if not allowed.get(letter, True):
            return ""
        return str(number) if -16 <= number <= 64 else hex(bits)

    def _is_inline(self, bits: int, width: int) -> bool:
        kind = OperandType(Kind.REGISTER, ValueType(f"f{width}"), 0, Immediates.INLINE, False)
        return self.emitter.target.inline_code(bits, kind) != NO_CODE

    def _clobber(self, names: list[str]) -> None:
        """Names that are no register, such as `memory`, need nothing: the text is a barrier."""
        operation, machine = self.operation, self.emitter.function
        for name in names:
            place, count = self._named_registers(name)
            if count:
                self.operands.append(register_name(place, count))
                self._note_write(place)
                operation.clobbers |= span(place, count)
        operation.clobbers &= ~span(VCC + 2, VGPR0 - VCC - 2)
        machine.overwritten |= operation.clobbers

    def _finish(self) -> None:
        operation = self.operation
        self._check_fixed_places(operation.results)
        self._check_fixed_places(operation.sources)
        if operation.flags & Flag.EARLY_CLOBBER or operation.clobbers:
            self._tie_shared_places()
        if max(operation.ties, default=-1) < 0:
            operation.ties = code.NO_REGISTERS
        operation.symbol = re.sub(_REFERENCE, self._substitute, self.value.symbol, flags=re.DOTALL)
        if self.moves_in or self.moves_out:
            operands = operation.results + operation.sources
            before = [
                move_in(self.emitter.target, place, source.size, f"${{{operands.index(source)}}}")
                for place, source in self.moves_in
            ]
            operation.symbol = "\n".join([*before, operation.symbol, *self.moves_out])
        if any(BANK_OF[place] == Bank.EXEC for place, _ in self.moves_in):
            self.emitter.forget_copies()
        if self.m0:
            self.emitter.run_into(M0, "s_mov_b32", self.m0)
        operation.flags |= Flag.READS_M0 | Flag.READS_EXEC
        self.emitter.append(operation)

    def _check_fixed_places(self, operands: list[Operand]) -> None:
        taken = 0
        for operand in operands:
            if operand.place != UNASSIGNED:
                if taken & span(operand.place, operand.size):
                    raise self._error("two operands ask for the same register")
                taken |= span(operand.place, operand.size)

    def _tie_shared_places(self) -> None:
        """An early result may be where a source is only if it is tied to it."""
        for index, result in enumerate(self.operation.results):
            for position, source in enumerate(self.operation.sources):
                same = result.place == source.place and result.size == source.size
                if same and result.place != UNASSIGNED and result.registers:
                    self.operation.ties[index] = position

    def _substitute(self, found: re.Match[str]) -> str:
        number, modifier = found[1] or found[2], found[3] or ""
        if found[4] == "$":
            return "$$"
        if not number and modifier in ("uid", "comment", "private"):
            return {
                "uid": f"{self.function.line}_{self.value.id}",
                "comment": ";",
                "private": ".L",
            }[modifier]
        if not number or int(number) >= len(self.operands) or modifier not in ("", "r", "c", "n"):
            raise self._error(f"'{found[0]}' refers to no operand")
        operand = self.operands[int(number)]
        if isinstance(operand, str):
            return f"-({operand})" if modifier == "n" else operand
        return f"${{{(self.operation.results + self.operation.sources).index(operand)}}}"

    def _dwords_of(self, result: Operand) -> list[int]:
        if result.registers:
            return result.registers
        registers: list[int] = []
        for dword in dw.registers_at(result.place, result.size):
            registers += self.emitter.run("s_mov_b32", [dword])
            self.emitter.block.operations[-1].flags |= Flag.SIDE_EFFECTS | Flag.LOADS | Flag.STORES
        return registers
