"""The float environment: reading and changing it, and the operations that must see it as it is."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import BFLOAT, DOUBLE, I32, VOID, integer
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import ORDERED, Context
from wavesmith.passes.legalise.float import floats, rounding
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_MODE: Final = 1
_TRAP_STATUS: Final = 3
_FLOAT_MODE_BITS: Final = 0x7F3FF  # rounding, denormals, clamping, IEEE, and enabled exceptions
_HALF_OVERFLOW_BIT: Final = 1 << 23

_STEMS: Final = {
    "fadd": "add", "fsub": "sub", "fmul": "mul", "fma": "fma", "fmuladd": "fma", "ldexp": "ldexp",
    "fptrunc": "cvt", "fpext": "cvt",
}  # fmt: skip
CONSTRAINED: Final = {f"llvm.experimental.constrained.{n}": stem for n, stem in _STEMS.items()}


def _field(context: Context, register: int, bits: int) -> Value:
    return context.build.const(register | (bits - 1) << 11)


def _read(context: Context, register: int, bits: int) -> Value:
    field = _field(context, register, bits)
    return context.machine("s_getreg_b32", [field], I32, None, op.READS | op.UNIFORM)


def _write(context: Context, register: int, bits: int, value: Value) -> None:
    context.machine("s_setreg_b32", [_field(context, register, bits), value], VOID, None, ORDERED)


def _rounding_numbers() -> list[int]:
    """LLVM's number for each setting of the mode's four rounding bits, less 4 if it is above 3.

    Two bits are for floats and two for the other types. Where they agree the number is C's. The
    other settings count from 8, in the order of the float bits and then of the others.
    """
    mixed = [single | other << 2 for single in range(4) for other in range(4) if single != other]
    return [4 + mixed.index(mode) if mode in mixed else (mode + 1) & 3 for mode in range(16)]


def _look_up(context: Context, table: list[int], index: Value) -> Value:
    build = context.build
    packed = build.const(sum([entry << 4 * place for place, entry in enumerate(table)]), 64)
    return build.and_(build.extract(build.lshr(packed, build.shl(index, 2)), 0), 15)


def lower_state(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """get.rounding, set.rounding, get.fpmode, get.fpenv and set.fpenv."""
    build, name = context.build, source.symbol.removeprefix("llvm.")
    type = source.args[0].type if args else source.type
    is_environment = name.endswith("fpenv")
    if type is not integer(64 if is_environment else 32) or (
        is_environment and not context.target.has(Feature.TRAP_STATUS_REGISTER)
    ):
        raise context.unsupported(f"{source.symbol} of {type.text} on {context.target.name}")
    if name == "get.fpenv":
        return [build.pair(_read(context, _MODE, 23), _read(context, _TRAP_STATUS, 5))]
    if name == "get.fpmode":
        extra = _HALF_OVERFLOW_BIT if context.target.has(Feature.FP16_OVERFLOW) else 0
        return [build.and_(_read(context, _MODE, 24), _FLOAT_MODE_BITS | extra)]
    numbers = _rounding_numbers()
    if name == "get.rounding":
        entry = _look_up(context, numbers, _read(context, _MODE, 4))
        return [build.select(build.compare(op.ULT, entry, 4), entry, build.add(entry, 4))]
    given = args[0][0]
    if name == "set.fpenv":
        _write(context, _MODE, 23, build.extract(given, 0))
        _write(context, _TRAP_STATUS, 5, build.extract(given, 1))
    else:
        modes = [numbers.index(number) for number in range(16)]
        entry = build.binary(op.UMIN, given, build.add(given, -4))
        _write(context, _MODE, 4, _look_up(context, modes, entry))
    return []


def lower_constrained(context: Context, source: Value, args: list[Value]) -> Value:
    """One instruction that keeps its place among the changes of mode."""
    stem = CONSTRAINED[source.symbol]
    given, wanted = source.args[0].type.scalar, source.type.scalar
    operands = [arg for arg in args if arg.type.bits]
    if stem == "sub" and wanted is DOUBLE:
        stem, operands[1] = "add", floats.negate(context, DOUBLE, operands[1])
    if stem == "ldexp":
        operands[1] = rounding.ldexp_power(context, source, operands[1])
    name = f"v_{stem}_{floats.suffix(wanted)}" + f"_{floats.suffix(given)}" * (stem == "cvt")
    if given is BFLOAT or wanted is BFLOAT or not context.has(name):
        raise context.unsupported(f"{source.symbol} of {given.text} giving {wanted.text}")
    return context.machine(name, operands, integer(32 * wanted.dwords), None, ORDERED)
