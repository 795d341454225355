"""What happens to a vector operand between its register and the operation.

A source is fetched, narrowed (SDWA, `op_sel`), given its sign (`abs`, `neg`) and flushed. A result
is rounded, scaled (`omod`), clamped, flushed, and merged into its register. Only the steps that an
instruction asks for are chained into its closure.
"""

import re
from typing import Any

import numpy as np

from wavesmith.sim.emulator import mode
from wavesmith.sim.emulator.site import Reader, Site, Writer
from wavesmith.sim.emulator.waves import Waves, collapse
from wavesmith.sim.semantics import table
from wavesmith.sim.semantics.rounding import flush
from wavesmith.sim.semantics.table import Array, Function, Kind, Operation, kind
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Variant
from wavesmith.target.registers import HALF, INV_2PI, VGPR0, is_inline_constant

_SELECTIONS = [(0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32)]  # SDWA: first, width
_PAD, _SIGN_EXTEND, _PRESERVE = range(3)
_OUTPUT_FACTORS = (1, 2, 4, 0.5)
_INLINE_FLOATS = (0.5, -0.5, 1, -1, 2, -2, 4, -4, 0.5 / np.pi)


def then(read: Reader, step: Function) -> Reader:
    return lambda waves: step(read(waves))


def _extract(first: int, width: int, extend: bool) -> Function:
    dtype, spare = np.int32 if extend else np.uint32, 32 - width
    return lambda words: ((words << spare - first).view(dtype) >> spare).view(np.uint32)


def _half(high: int) -> Function:
    return lambda words: words.view(np.uint16)[high::2].copy()


def _with_sign(read: Reader, clear: int, flip: int) -> Reader:
    if clear:
        read = then(read, lambda bits: bits & ~bits.dtype.type(clear))
    return then(read, lambda bits: bits ^ flip) if flip else read


def _packed(site: Site, index: int, wanted: Kind, read: Reader) -> Reader:
    """Each of the two elements picks a half of the operand, and may be negated."""
    source = site.inst.form.slots[index].source
    if "op_sel_hi" in site.inst.form.modifiers:
        low, high = site.bit("op_sel", source), site.bit("op_sel_hi", source)
    else:  # with no way to choose, an inline float stands for both
        low, high = 0, not (wanted.is_float and is_inline_constant(site.inst.operands[index]))
    if (low, high) != (0, 1):
        first, second, whole = int(low), int(high), read

        def read(waves: Waves) -> Array:
            words = whole(waves)
            halves = words.view(np.uint16)
            return table.interleave(halves[first::2], halves[second::2]).view(np.uint32)

    high_sign = "neg_hi" if "neg_hi" in site.inst.form.modifiers else "neg"
    flip = site.bit("neg", source) << 15 | site.bit(high_sign, source) << 31
    return _with_sign(read, 0x80008000 * site.bit("abs", source), flip * wanted.is_float)


def _mixed(site: Site, index: int, read: Reader) -> Reader:
    """`op_sel_hi` says that the source is an f16, and `neg_hi` takes the place of `abs`. Halves
    are flushed by the mode for f32 too."""
    source, operand = site.inst.form.slots[index].source, site.inst.operands[index]
    half = "bf16" if site.name.endswith("bf16") else "f16"
    real = kind(half if site.bit("op_sel_hi", source) else "f32")
    if real.bits == 16:
        read = then(read, _half(site.bit("op_sel", source)))
    elif HALF <= operand <= INV_2PI:
        constant = np.float32(_INLINE_FLOATS[operand - HALF]).view(np.uint32)
        read = then(read, lambda words: np.full_like(words, constant))
    sign = 1 << real.bits - 1
    absolute = site.bit("neg_hi", source) | site.bit("abs", source)
    read = _with_sign(read, sign * absolute, sign * site.bit("neg", source))
    read = then(read, lambda bits: bits.view(real.dtype))
    flushes = mode.flushes_sources(site.mode, real) or mode.flushes_sources(site.mode, kind("f32"))
    if flushes and half == "f16":
        read = then(read, flush)
    return then(read, lambda values: values.astype(np.float32))


def source_reader(
    site: Site, index: int, wanted: Kind, read: Reader, operation: Operation
) -> Reader:
    """Turn `read`, which gives the raw bits of a slot, into a reader of the wanted kind."""
    if wanted.family == "mix":
        return _mixed(site, index, read)
    source = site.inst.form.slots[index].source
    if f"src{source}_sel" in site.inst.form.modifiers:
        first, width = _SELECTIONS[site.inst.modifier(f"src{source}_sel")]
        if width < 32:
            read = then(read, _extract(first, width, bool(site.bit("sext", source))))
    if wanted.bits == 24:
        read = then(read, _extract(0, 24, wanted.family == "i"))
    elif wanted.bits == 16:
        read = then(read, _half(site.bit("op_sel", source) | ("_cvt_hi_" in site.name)))
    if wanted.count == 1:
        sign = 1 << wanted.bits - 1
        read = _with_sign(read, sign * site.bit("abs", source), sign * site.bit("neg", source))
    elif wanted.count == 2 and wanted.bits == 32 and not wanted.from_destination:
        read = _packed(site, index, wanted, read)
    dtype = wanted.dtype
    if wanted.family != "u" or wanted.count > 1:
        raw = read

        def read(waves: Waves) -> Array:
            return raw(waves).view(dtype)

    flushed = operation.flushes or mode.flushes_sources(site.mode, wanted)
    return then(read, flush) if wanted.family == "f" and flushed else read


def float_finishers(site: Site, result: Kind, operation: Operation) -> list[Function]:
    """The steps that follow the rounding of a float result."""
    steps: list[Function] = []
    flushes = operation.flushes or mode.flushes_results(site.mode, result)
    flushed = flushes and result.family == "f"
    factor = _OUTPUT_FACTORS[site.inst.modifier("omod")]
    if factor != 1 and flushed and not site.mode & mode.IEEE:  # otherwise hardware ignores it
        steps.append(lambda values: flush(values * factor) + 0)
    if site.inst.modifier("clamp"):
        keeps_nan = site.target.has(Feature.DX10_CLAMP_MODE) and not site.mode & mode.DX10_CLAMP
        steps.append(
            lambda values: np.where(
                (values > 0) | keeps_nan & np.isnan(values), np.minimum(values, 1), 0
            )
        )
    return [*steps, flush] if flushed else steps


def _keeps_other_half(site: Site) -> bool:
    """GFX8 zeroes the high half of a 16-bit result's register, and GFX10 keeps it.

    GFX9 keeps it in the instructions that it added or changed: those with `op_sel`, and the
    short multiply-adds.
    """
    if site.target.has(Feature.KEEPS_HIGH_HALF) or "op_sel" in site.inst.form.modifiers:
        return True
    short_mad = re.fullmatch(r"v_(mac|madak|madmk)_f16", site.name)
    return site.target.has(Feature.SHORT_MAD_KEEPS_HIGH_HALF) and short_mad is not None


def _placement(site: Site, index: int, result: Kind) -> tuple[int, int, int]:
    """The first bit and the width of the field that a result fills, and what the rest gets."""
    inst = site.inst
    if inst.form.variant == Variant.SDWA and "dst_sel" in inst.form.modifiers:
        return (*_SELECTIONS[inst.modifier("dst_sel")], inst.modifier("dst_unused"))
    if result.bits != 16 or not _keeps_other_half(site):
        return 0, 32, _PAD
    high = "mixhi" in site.name or site.bit("op_sel", inst.form.slots[index].source)
    return 16 * bool(high), 16, _PRESERVE


def result_writer(site: Site, index: int, result: Kind) -> Writer:
    """Writes values of the result's kind to the register in a slot."""
    number = site.inst.operands[index]
    if number < VGPR0:  # scalar float arithmetic, which every lane has done alike
        write_scalar, bits = site.scalar_result(number), f"u{result.bits // 8}"
        return lambda waves, values: write_scalar(
            waves, collapse(values.view(bits)[:: waves.wave_size].tolist())
        )
    write = site.vector_result(number, (result.bits + 31) // 32)
    first, width, rest = _placement(site, index, result)
    if result.bits > 32 or result.bits == width == 32:
        return write
    narrow: np.dtype[Any] = np.dtype(np.uint16 if result.bits == 16 else np.uint32)
    field = np.uint32((1 << width) - 1)
    others = ~(field << first)
    extend = _extract(0, width, True)

    def write_part(waves: Waves, values: Array) -> None:
        words = values.view(narrow) & field
        if rest == _SIGN_EXTEND:
            words = extend(words)
        if first:
            words <<= first
        write(waves, words | waves.vectors[number] & others if rest == _PRESERVE else words)

    return write_part
