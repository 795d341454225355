"""What each operand of a WMMA intrinsic is, in all the shapes that LLVM has given them."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I16, I32, Type
from wavesmith.ir.values import Value
from wavesmith.typed import Final

_SCALES: Final = "a_row a_scale_format a_scale b_row b_scale_format b_scale reuse reuse"
_DENSE: Final = (
    "a b c",
    "a b c half",
    "a_sign a b_sign b c clamp",
    "a_sign a b_sign b c reuse reuse",
    "a_sign a b_sign b c reuse reuse clamp",
    "a_sign a b_sign b c_signs c reuse reuse",
    "a b c_signs c",
    "a b c_signs c reuse reuse",
    f"a b c_signs c {_SCALES}",
    "a_format a b_format b c_signs c",
    f"a_format a b_format b c_signs c {_SCALES}",
)
_SPARSE: Final = (
    "a b c index",
    "a b c index reuse reuse",
    "a_sign a b_sign b c index clamp",
    "a_sign a b_sign b c index reuse reuse",
    "a_sign a b_sign b c index reuse reuse clamp",
)
# The operands that are constants, by the last word of their names.
_CONSTANTS: Final[dict[str, Type]] = {
    "sign": I1, "half": I1, "clamp": I1, "reuse": I1, "signs": I16, "format": I32, "row": I32,
}  # fmt: skip


def wmma_positions(call: Value) -> dict[str, int]:
    """By each operand's name; none if they fit no shape.

    A `sign` says that integers are signed, or negates floats. `c_signs` is 1 to negate, plus 2 for
    the magnitude. A `reuse` only promises that the next product has the same factor.
    """
    for shape in _SPARSE if ".swmmac." in call.symbol else _DENSE:
        names = shape.split()
        if len(names) == len(call.args) and all(map(_fits, names, call.args)):
            return {name: position for position, name in enumerate(names)}
    return {}


def _fits(name: str, operand: Value) -> bool:
    type = _CONSTANTS.get(name.rpartition("_")[2])
    if type is None:
        return operand.type.bits >= 16
    return operand.type is type and operand.op == op.CONST
