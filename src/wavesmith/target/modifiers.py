"""Modifiers: the named values that follow an instruction's operands, such as `offset:16 glc`."""

from wavesmith.target.fields import Field
from wavesmith.typed import Final, final


@final
class Syntax:
    """How a modifier is written."""

    HIDDEN: Final = 0  # on the operands themselves: neg, abs, sext
    FLAG: Final = 1  # glc
    NUMBER: Final = 2  # offset:16
    HEX: Final = 3  # row_mask:0xf
    BITS: Final = 4  # op_sel:[0,1,0]
    OMOD: Final = 5  # mul:2
    SELECT: Final = 6  # dst_sel:WORD_1
    UNUSED: Final = 7  # dst_unused:UNUSED_PAD
    DPP_CONTROL: Final = 8  # row_shl:1
    DPP8: Final = 9  # dpp8:[7,6,5,4,3,2,1,0]
    BOUND_CONTROL: Final = 10
    SWIZZLE: Final = 11  # offset:swizzle(SWAP,16)
    FORMAT: Final = 12  # format:[BUF_FMT_32_FLOAT]
    TEMPORAL_HINT: Final = 13  # th:TH_LOAD_NT
    SCOPE: Final = 14  # scope:SCOPE_SYS
    TRUTH_TABLE: Final = 15  # bitop3:0x96
    SCALAR_OFFSET: Final = 16  # with the last operand, or in its place
    DIMENSION: Final = 17  # dim:SQ_RSRC_IMG_2D
    MATRIX_FORMAT: Final = 18  # matrix_a_fmt:MATRIX_FMT_FP4
    SCALE_ROW: Final = 19  # matrix_a_scale:MATRIX_SCALE_ROW1
    SCALE_FORMAT: Final = 20  # matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3


_HIGHEST_NAMED: Final = {
    Syntax.SELECT: 6,
    Syntax.UNUSED: 2,
    Syntax.MATRIX_FORMAT: 4,
    Syntax.SCALE_FORMAT: 2,
}


@final
class Modifier:
    """One modifier of one form: its field, its range, and the value it has when left out."""

    def __init__(self, name: str, syntax: int, field: Field, default: int = 0) -> None:
        self.name = name
        self.spelling = name
        self.syntax = syntax
        self.field = field
        self.default = default
        self.minimum = 0
        self.maximum = _HIGHEST_NAMED.get(syntax, field.mask)
        self.always_printed = False
        self.required = False  # it must be written
        self.positions: list[int] = []  # for BITS: the bit that each element of the list sets
        self.needs_halves = False  # an op_sel that assembly can give only as v1.l and v1.h
        self.bias = 0  # added to the value in the field

    def make_signed(self) -> None:
        self.maximum = self.field.mask >> 1
        self.minimum = -self.maximum - 1

    def holds(self, value: int) -> bool:
        """Whether the modifier can have this value."""
        if self.syntax in (Syntax.HIDDEN, Syntax.BITS):
            return value & ~self.maximum == 0
        unstored = (value ^ self.field.flip) & ~self.field.mask
        return self.minimum <= value <= self.maximum and (value < 0 or unstored == 0)
