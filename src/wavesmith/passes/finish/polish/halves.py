"""The ways to write an instruction as half of a dual-issue pair, and which halves go together.

The two results must be one even and one odd, and like sources must be in different register banks,
which exchanging sources can often arrange.
"""

from wavesmith.machine import code
from wavesmith.machine.code import Operand, Operation
from wavesmith.mc.high_vgprs import RESULT, top_bits
from wavesmith.passes.finish.build import any_overlap
from wavesmith.target.features import Feature
from wavesmith.target.instructions import FIRST_Y_ONLY, Flag, Instruction
from wavesmith.target.operands import inline_value
from wavesmith.target.processors import Target
from wavesmith.target.registers import BANK_OF, LITERAL, VGPR0, ZERO
from wavesmith.typed import Final, final

# Long instructions that, written over their addend, have a relative which exists only as a half.
ACCUMULATING: Final = {
    "v_dot2_f32_f16": "v_dot2acc_f32_f16",
    "v_dot2_f32_bf16": "v_dot2acc_f32_bf16",
}

# What a half takes, and the other cannot have too: the first of the bits for each, one for a bank.
_FIRST_PORT: Final = 0
_SECOND_PORT: Final = 4
_THIRD_PORT: Final = 8
_RESULT: Final = 10
_Y_ONLY: Final = 1 << 12
_FIRST_PORT_BITS: Final = 15


@final
class Half:
    def __init__(
        self, instruction: Instruction, result: Operand, sources: list[Operand], banks: int
    ) -> None:
        self.instruction = instruction
        self.sources = sources
        self.takes = _port(result, _RESULT, 2) | _port(sources[0], _FIRST_PORT, banks)
        if len(sources) > 1:
            self.takes |= _port(sources[1], _SECOND_PORT, banks)
        if len(sources) > 2:
            self.takes |= _port(sources[2], _THIRD_PORT, 2)
            if banks == 2 and sources[1].place == LITERAL:  # the addend is in the second field
                self.takes |= _port(sources[2], _SECOND_PORT, 2)
        if instruction.dual_opcode >= FIRST_Y_ONLY:
            self.takes |= _Y_ONLY
        # What it needs of `s_set_vgpr_msb`, which serves both halves, and in which bits.
        self.mode, self.mode_mask = top_bits(result.place) << RESULT, 3 << RESULT
        for index, source in enumerate(sources):
            if source.place >= VGPR0:
                self.mode |= top_bits(source.place) << 2 * index
                self.mode_mask |= 3 << 2 * index


def _port(operand: Operand, first_bit: int, banks: int) -> int:
    return 1 << first_bit + operand.place % banks if operand.place >= VGPR0 else 0


@final
class Pairing:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.banks = 2 if target.has(Feature.DUAL_PARITY_BUG) else 4
        self.moves_share_banks = target.has(Feature.DUAL_MOVES_SHARE_BANKS)

    def halves(self, operation: Operation) -> list[Half]:
        form = operation.form
        if form is None or operation.modifiers:
            return []
        instruction: Instruction | None = form.instruction
        sources = operation.sources
        if form.instruction.name == "v_fma_f32":
            instruction, sources = self._with_literal(operation)
        elif form.instruction.name in ACCUMULATING:
            if sources[2].place != operation.results[0].place or not sources[0].size:
                return []
            instruction = self.target.instruction(ACCUMULATING[form.instruction.name])
            if sources[1].place < VGPR0:
                return []
        elif form.size != 4:
            return []
        if instruction is None or instruction.dual_opcode < 0:
            return []
        result = operation.results[0]
        halves = [Half(instruction, result, sources, self.banks)]
        if sources[0].place < VGPR0:
            return halves
        other: Instruction | None = None
        if len(sources) == 1:  # a move also adds zero, which reads through the other port
            other, sources = self.target.instruction("v_add_u32"), [code.immediate(ZERO), *sources]
        elif sources[1].place >= VGPR0:
            other = instruction
            if not instruction.flags & (Flag.COMMUTATIVE | Flag.DOT):
                other = self.target.instruction(instruction.twin) if instruction.twin else None
            sources = [sources[1], sources[0], *sources[2:]]
        if other is not None and other.dual_opcode >= 0:
            halves.append(Half(other, result, sources, self.banks))
        return halves

    def _with_literal(self, fma: Operation) -> tuple[Instruction | None, list[Operand]]:
        """A multiply-add with an inline constant has a short form if that is made a literal."""
        assert fma.form is not None
        first, second, addend = fma.sources
        if first.place < VGPR0:
            first, second = second, first
        name, constant, other = "v_fmaak_f32", addend, second
        if addend.place >= VGPR0:
            name, constant, other = "v_fmamk_f32", second, addend
        is_inline = BANK_OF[constant.place] == 0 and constant.place != LITERAL
        if not is_inline or first.place < VGPR0 or other.place < VGPR0:
            return None, []
        literal = code.literal(inline_value(constant.place, fma.form.slots[1].type))
        sources = [first, second, literal] if constant is addend else [first, literal, addend]
        return self.target.instruction(name), sources

    def fit(self, earlier: list[Half], later: list[Half], in_order: bool) -> int:
        """Which two go together, as twice the one's index plus the other's, or -1.

        An instruction may overwrite what its partner reads only as the second half: `in_order`.
        """
        if earlier[0].takes & later[0].takes & 3 << _RESULT:
            return -1
        for first, one in enumerate(earlier):
            if in_order and one.takes & _Y_ONLY:
                continue
            for second, other in enumerate(later):
                clash = one.takes & other.takes
                if self.moves_share_banks and len(one.sources) == 1 == len(other.sources):
                    clash &= ~_FIRST_PORT_BITS
                if not clash and not (one.mode ^ other.mode) & one.mode_mask & other.mode_mask:
                    return 2 * first + second if share_scalars(one.sources, other.sources) else -1
        return -1

    def pair(self, first: Operation, x: list[Half], second: Operation, y: list[Half]) -> Operation:
        """The two must fit."""
        chosen = self.fit(x, y, any_overlap(second.results, first.sources))
        one, other, line = x[chosen >> 1], y[chosen & 1], first.line
        if one.takes & _Y_ONLY:
            first, second, one, other = second, first, other, one
        form = self.target.dual(one.instruction, other.instruction)
        assert form is not None
        own, others = len(form.halves[0].slots) - 1, len(form.halves[1].slots) - 1
        sources = one.sources[:own] + other.sources[:others]
        sources += one.sources[own:] + other.sources[others:]
        pair = code.instruction(form, first.results + second.results, sources)
        pair.flags = (first.flags | second.flags) & ~Flag.PACKED
        pair.line = line
        return pair


def share_scalars(first: list[Operand], second: list[Operand]) -> bool:
    """A pair has one literal, and two scalar values in all."""
    literal = -1
    sgprs: list[int] = []
    for source in first + second:
        if source.place == LITERAL:
            if literal >= 0 and literal != source.literal & 0xFFFFFFFF:
                return False
            literal = source.literal & 0xFFFFFFFF
        elif source.size and source.place < VGPR0 and source.place not in sgprs:
            sgprs.append(source.place)
    return len(sgprs) + (literal >= 0) <= 2
