"""One instruction with its operands: the value that encoder, decoder, printer and parser share."""

from wavesmith.mc.expressions import Expression
from wavesmith.target.images import ADDRESS_DWORDS
from wavesmith.target.instructions import Addressing, Form
from wavesmith.target.registers import LITERAL, OFF
from wavesmith.typed import Final, final, mypyc_attr

NO_MODIFIERS: Final[dict[str, int]] = {}  # shared, so never changed
# By the format of an f8f6f4 factor, in eighths of the widest. They have 8, 6 or 4 bits.
MATRIX_FORMAT_DWORDS: Final = [8, 8, 6, 6, 4, 0, 0, 0]


@final
@mypyc_attr(acyclic=True, serializable=True)
class Inst:
    """`operands` has a number for each slot of `form`; see `target.registers` and `Kind`.

    A modifier that `modifiers` leaves out has its default. The masks `neg`, `abs`, `sext`,
    `op_sel` and so on have a bit for each `Slot.source`. `literal` is the unsigned dword, or
    the two of a wide one, that every LITERAL operand stands for.
    """

    def __init__(
        self,
        form: Form,
        operands: list[int],
        modifiers: dict[str, int] = NO_MODIFIERS,
        literal: int = 0,
    ) -> None:
        self.form = form
        self.operands = operands
        self.modifiers = modifiers
        self.literal = literal
        self.has_wide_literal = False
        self.names_halves = False  # whether its text says v1.l rather than v1
        self.warning = ""  # where the bytes do not quite say what the text did
        self.says_literal = False  # whether its text says lit(...)
        self.expression: Expression | None = None  # of a branch or literal that is not yet known

    def copy(self) -> "Inst":
        made = Inst(self.form, self.operands.copy(), self.modifiers, self.literal)
        made.has_wide_literal, made.says_literal = self.has_wide_literal, self.says_literal
        made.names_halves, made.expression = self.names_halves, self.expression
        return made

    def modifier(self, name: str) -> int:
        """The modifier's value, or its default, or 0 if the form has no such modifier."""
        if name in self.modifiers:
            return self.modifiers[name]
        modifier = self.form.modifiers.get(name)
        return 0 if modifier is None else modifier.default

    def has_literal(self) -> bool:
        slots = self.form.slots
        for index, operand in enumerate(self.operands):
            if operand == LITERAL and slots[index].type.is_register:
                return True
        return False

    def size(self) -> int:
        """In bytes."""
        return self.form.size + (8 if self.has_wide_literal else 4 if self.has_literal() else 0)

    def dwords(self, index: int) -> int:
        """How many registers the operand at `index` covers."""
        slot = self.form.slots[index]
        if not slot.variable:
            return slot.type.dwords
        if self.form.addressing == Addressing.GLOBAL:
            return 2 if self.operands[self.form.slot_index("saddr")] == OFF else 1
        if self.form.addressing == Addressing.IMAGE:
            return self._image_dwords(index)
        if self.form.addressing == Addressing.NONE:
            return slot.type.dwords * MATRIX_FORMAT_DWORDS[self.factor_format(slot.name)] // 8
        if slot.name == "vaddr":
            return self.modifier("offen") + self.modifier("idxen") + 2 * self.modifier("addr64")
        return slot.type.dwords + self.modifier("tfe")

    def factor_format(self, factor: str) -> int:
        if factor == "src0":
            return self.modifier("cbsz") + self.modifier("matrix_a_fmt")
        return self.modifier("blgp") + self.modifier("matrix_b_fmt")

    def _image_dwords(self, index: int) -> int:
        image, get = self.form.instruction.image, self.modifier
        assert image is not None
        if index == 0:
            return image.data_dwords(get("dmask"), get("d16") != 0, get("tfe") != 0)
        if get(ADDRESS_DWORDS) or not (image.ray or "dim" in self.form.modifiers):
            return get(ADDRESS_DWORDS) or image.address_range()[0]
        widths = image.address_widths(get("dim"), get("a16") != 0, self.form.address_count)
        return max(widths[index - 1], 1) if index <= len(widths) else 1
