"""Pair vector instructions for dual issue, in wave32 code from GFX11 on.

Each instruction that has a dual form looks back through a short window for one that is still
single. The two must be independent and use different register banks, which exchanging sources can
often arrange. The earlier then sinks to the later, or else the later rises to the earlier.
"""

from typing import Final, final

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.passes.finish.build import any_overlap, can_cross, is_boundary
from wavesmith.target.features import Feature
from wavesmith.target.instructions import FIRST_Y_ONLY, Flag, Form, Instruction
from wavesmith.target.processors import Target
from wavesmith.target.registers import LITERAL, VGPR0, ZERO

_WINDOW: Final = 24
_NO_BANK: Final = -1


@final
class _Half:
    """One way to write an instruction as half of a pair, with the bank that each port reads."""

    def __init__(
        self, instruction: Instruction, sources: list[Operand], slots: int, banks: int
    ) -> None:
        self.instruction = instruction
        self.sources = sources
        self.slots = slots  # how many of the sources have a slot
        self.port0 = _bank(sources, 0, banks)
        self.port1 = _bank(sources, 1, banks)
        self.port2 = _bank(sources, 2, 2)
        if banks == 2 and instruction.name == "v_fmamk_f32":  # its addend is in the second field
            self.port1 = self.port2


def _bank(sources: list[Operand], index: int, banks: int) -> int:
    if index < len(sources) and sources[index].place >= VGPR0:
        return sources[index].place % banks
    return _NO_BANK


@final
class _Single:
    def __init__(self, operation: Operation, halves: list[_Half], position: int) -> None:
        self.operation = operation
        self.halves = halves
        self.position = position
        self.parity = operation.results[0].place & 1


def pair_instructions(function: MachineFunction) -> None:
    target = function.target
    if target.has(Feature.DUAL_ISSUE) and target.wave_size == 32:
        for block in function.blocks:
            block.operations = _pair_block(target, block.operations)


def _pair_block(target: Target, operations: list[Operation]) -> list[Operation]:
    placed: list[Operation | None] = list(operations)
    singles: list[_Single] = []
    for position, operation in enumerate(operations):
        form = operation.form
        if form is None or is_boundary(operation):
            singles = []
        elif form.instruction.dual_opcode >= 0 and form.size == 4 and not operation.modifiers:
            while singles and singles[0].position < position - _WINDOW:
                del singles[0]
            later = _Single(operation, _halves(target, operation, form), position)
            for index, earlier in enumerate(singles):
                if earlier.parity != later.parity and _join(target, placed, earlier, later):
                    del singles[index]
                    break
            else:
                singles.append(later)
    return [operation for operation in placed if operation is not None]


def _halves(target: Target, operation: Operation, form: Form) -> list[_Half]:
    instruction = form.instruction
    sources = operation.sources
    slots = len(form.slots) - 1
    banks = 2 if target.has(Feature.DUAL_PARITY_BUG) else 4
    halves = [_Half(instruction, sources, slots, banks)]
    if sources[0].place < VGPR0:
        return halves
    other: Instruction | None = None
    if slots == 1:  # a move is also the addition of zero, which reads through the other port
        other, sources, slots = target.instruction("v_add_u32"), [code.immediate(ZERO), *sources], 2
    elif sources[1].place >= VGPR0:
        other = instruction
        if not instruction.flags & Flag.COMMUTATIVE:
            other = target.instruction(instruction.twin) if instruction.twin else None
        sources = [sources[1], sources[0], *sources[2:]]
    if other is not None and other.dual_opcode >= 0:
        halves.append(_Half(other, sources, slots, banks))
    return halves


def _join(target: Target, placed: list[Operation | None], earlier: _Single, later: _Single) -> bool:
    first, second = earlier.operation, later.operation
    if any_overlap(first.results, second.sources):
        return False
    # An instruction may overwrite what its partner reads only as the second half.
    may_exchange = not any_overlap(second.results, first.sources)
    for one in earlier.halves:
        for other in later.halves:
            in_order = one.instruction.dual_opcode < FIRST_Y_ONLY
            exchanged = may_exchange and other.instruction.dual_opcode < FIRST_Y_ONLY
            if not (in_order or exchanged) or not _banks_differ(one, other):
                continue
            position = _meeting_place(placed, earlier, later)
            if position < 0 or not _share_scalars(first.sources + second.sources):
                return False
            placed[earlier.position] = placed[later.position] = None
            if in_order:
                placed[position] = _dual(target, first, one, second, other)
            else:
                placed[position] = _dual(target, second, other, first, one)
            return True
    return False


def _banks_differ(one: _Half, other: _Half) -> bool:
    return (
        (one.port0 != other.port0 or one.port0 == _NO_BANK)
        and (one.port1 != other.port1 or one.port1 == _NO_BANK)
        and (one.port2 != other.port2 or one.port2 == _NO_BANK)
    )


def _share_scalars(sources: list[Operand]) -> bool:
    """A pair has one literal, and two scalar values in all."""
    literals = {source.literal for source in sources if source.place == LITERAL}
    sgprs = {source.place for source in sources if source.size and source.place < VGPR0}
    return len(literals) <= 1 and len(literals) + len(sgprs) <= 2


def _meeting_place(placed: list[Operation | None], earlier: _Single, later: _Single) -> int:
    between = [each for each in placed[earlier.position + 1 : later.position] if each is not None]
    if can_cross(earlier.operation, between):
        return later.position
    return earlier.position if can_cross(later.operation, between) else -1


def _dual(target: Target, first: Operation, x: _Half, second: Operation, y: _Half) -> Operation:
    form = target.dual(x.instruction, y.instruction)
    assert form is not None
    sources = x.sources[: x.slots] + y.sources[: y.slots]
    sources += x.sources[x.slots :] + y.sources[y.slots :]
    pair = code.instruction(form, first.results + second.results, sources)
    pair.flags = first.flags | second.flags
    pair.line = first.line
    return pair
