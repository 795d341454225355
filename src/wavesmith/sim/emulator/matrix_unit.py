"""Runs MFMA and WMMA, dense and sparse. They use every lane, whatever `exec` says.

A sum is taken in double precision and rounded once. Hardware's order of summing is not published.
"""

import operator
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.modifiers import then
from wavesmith.sim.emulator.site import Action, Binder, Reader, Site
from wavesmith.sim.emulator.waves import Waves
from wavesmith.sim.semantics import matrix
from wavesmith.sim.semantics.conversion import scale_factor, small_float
from wavesmith.sim.semantics.integer import nibbles
from wavesmith.sim.semantics.table import Array, Function, bits_of, float_limits, kind
from wavesmith.target.features import Feature
from wavesmith.target.registers import VGPR0

_MOST_KEPT_FACTORS = 32
_XF32_BITS = 0xFFFFE000  # an f32 cut to ten bits of fraction
_SCALED_FORMATS = (
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float6_e2m3fn,
    ml_dtypes.float6_e3m2fn,
    ml_dtypes.float4_e2m1fn,
)
_CODES = np.arange(256, dtype=np.uint8)
_SCALE_FORMATS = (  # E8M0, E5M3 and E4M3
    scale_factor(_CODES),
    np.where(
        _CODES == 255,
        np.nan,
        np.ldexp(_CODES % 8 + 8.0 * (_CODES > 7), np.maximum(_CODES // 8, 1).astype(int) - 18),
    ),
    _CODES.view(ml_dtypes.float8_e4m3fn).astype(np.float64),
)


def _decoder(site: Site, type_name: str, source: int) -> Function:
    """From an operand's dwords to its elements."""
    if type_name in ("fp8", "bf8"):
        dtype = small_float(type_name, site.target.has(Feature.OCP_FP8))
    elif type_name == "xf32":
        return lambda words: (words.view(np.uint32) & _XF32_BITS).view(np.float32)
    elif type_name in ("iu8", "iu4"):  # `neg` says that the source is signed
        dtype = np.dtype(np.int8 if site.bit("neg", source) else np.uint8)
        if type_name == "iu4":
            return lambda words: nibbles(words.view(dtype))
    else:
        dtype = kind(type_name).dtype
    return lambda words: words.view(dtype)


def _elements(site: Site, source: int, type_name: str) -> Reader:
    index = source + 1
    dwords, constant = site.inst.dwords(index), site.constant(index)
    decode = _decoder(site, type_name, source)
    if constant is None:
        return then(site.lanes(index, dwords), decode)
    size = min(max(matrix.element_bits(type_name) // 8, 1), 8)
    element = constant % 256**size
    return lambda waves: decode(np.full(waves.size * dwords * 4 // size, element, f"u{size}"))


def _with_signs(site: Site, product: matrix.Product, source: int, read: Reader) -> Reader:
    if product.result_type == "i32":
        return read
    low, high, blgp = (site.bit(name, source) for name in ("neg", "neg_hi", "blgp"))
    if "mfma" in product.family:
        return then(read, np.negative) if product.a_type == "f64" and low | blgp else read
    if source == 2:
        read = then(read, abs) if high else read
        return then(read, np.negative) if low else read
    if not low and not high:
        return read
    signs = np.array([1 - 2 * low, 1 - 2 * high], np.float32)
    return then(read, lambda values: (values.astype(np.float32).reshape(-1, 2) * signs).ravel())


def _moved(layout: Array, move: Function, *controls: int) -> Array:
    """The layout with each element taken from another lane."""
    lane, item = divmod(layout, layout.size // 64)
    moved: Array = move(lane, *controls) * (layout.size // 64) + item
    return moved


def _layouts(site: Site, product: matrix.Product) -> matrix.Layouts:
    inst, wave_size = site.inst, site.target.wave_size
    if site.target.has(Feature.WMMA_REPEATS_FACTORS):
        half = inst.modifier("op_sel") >> 2 & matrix.element_bits(product.result_type) // 16 % 2
        return matrix.replicated_wmma_layouts(product, wave_size, half)
    if site.target.has(Feature.WMMA):
        return matrix.wmma_layouts(product, wave_size)
    plain = matrix.mfma_layouts(product, inst.dwords(0))
    if product.a_type in ("f64", "f8f6f4"):  # these give the modifiers other meanings
        return plain
    a = _moved(plain.a, matrix.broadcast_a, inst.modifier("cbsz"), inst.modifier("abid"))
    return plain._replace(a=a, b=_moved(plain.b, matrix.permute_b, inst.modifier("blgp")))


def _scaled_factor(site: Site, source: int, side: int) -> Reader:
    """A or B of an f8f6f4 instruction, scaled, with 32 consecutive values of k in each lane."""
    inst, index = site.inst, source + 1
    number = inst.factor_format(f"src{source}")
    if number >= len(_SCALED_FORMATS):
        raise Violation(f"there is no matrix format {number}")
    dtype, read = _SCALED_FORMATS[number], site.lanes(index, inst.dwords(index))
    bits, scales = inst.dwords(index), None
    if "_scale_" in site.name:
        byte = site.bit("op_sel", source) + 2 * site.bit("op_sel_hi", source)
        shift = 8 * byte if site.constant(index + 3) is None else 23  # a constant is a float
        scales = then(site.lanes(index + 3), lambda words: scale_factor(words >> shift & 255))

    def factor(waves: Waves) -> Array:
        data = read(waves).view(np.uint8)
        if bits == 8:  # a lane has 16 values from the first half of k, and 16 from the second
            halves = data.reshape(waves.count, -1, side, 2, 16).transpose(0, 3, 1, 2, 4)
            data = halves.reshape(waves.count, -1, 2, side, 16).swapaxes(2, 3)
        else:
            data = _unpacked(data, bits)
        values: Array = data.reshape(-1, 32).view(dtype).astype(np.float64)
        return values * scales(waves)[:, None] if scales else values

    return factor


def _block_scales(site: Site, source: int, rows: int) -> Reader:
    """For each wave, row and k. A row has one for each block, in the bytes of its own lane."""
    inst, side, index = site.inst, "ab"[source], source + 4
    table = _SCALE_FORMATS[inst.modifier(f"matrix_{side}_scale_fmt")]
    dwords, first = inst.dwords(index), 16 * inst.modifier(f"matrix_{side}_scale") % (48 - rows)
    read, is_one = site.lanes(index, dwords), site.constant(index) == 0

    def scales(waves: Waves) -> Array:
        codes = read(waves).view(np.uint8).reshape(waves.count, 32, -1)[:, first : first + rows]
        values: Array = table[codes if site.is_vector(index) else codes[..., :1]]
        return np.ones(1) if is_one else values.repeat(128 // values.shape[-1], -1)[:, None]

    return scales


def _block_factor(site: Site, product: matrix.Product, source: int) -> Reader:
    """A or B of a WMMA product in formats that may be scaled, as matrices of doubles."""
    inst, rows = site.inst, product.n if source else product.m
    number = -1 if product.a_type == "f4" else inst.factor_format(f"src{source}")
    dtype, read = _SCALED_FORMATS[number], site.lanes(source + 1, inst.dwords(source + 1))
    bits = float_limits(dtype).bits
    layout = matrix.block_layout(rows, bits)
    scales = _block_scales(site, source, rows) if "_scale" in site.name else None

    def factor(waves: Waves) -> Array:
        values = _arranged(waves, _unpacked(read(waves).view(np.uint8), bits).view(dtype), layout)
        values = values * scales(waves) if scales else values
        return values.swapaxes(2, 3) if source else values

    return factor


def _unpacked(data: Array, bits: int) -> Array:
    """A byte for each element."""
    fields = np.unpackbits(data, bitorder="little").reshape(-1, bits)
    return np.packbits(fields, axis=1, bitorder="little").ravel()


def _multiply_blocks(site: Site) -> Action:
    product = matrix.product_of(site.name)
    assert product
    a, b = (_block_factor(site, product, source) for source in (0, 1))
    read_c = _with_signs(site, product, 2, _elements(site, 2, "f32"))
    layout = matrix.wmma_layouts(product._replace(a_type="f32"), 32).result
    return _accumulate(site, lambda waves: a(waves) @ b(waves), read_c, layout, np.dtype("f4"))


def _operands(site: Site, product: matrix.Product) -> list[Reader]:
    """A, B and C."""
    if product.a_type == "f8f6f4":
        factors = [_scaled_factor(site, source, product.m) for source in (0, 1)]
        return [*factors, _elements(site, 2, "f32")]
    types = (product.a_type, product.b_type, "f32" if "16f32" in site.name else product.result_type)
    return [_with_signs(site, product, n, _elements(site, n, name)) for n, name in enumerate(types)]


@cache
def _as_doubles(dtype: np.dtype[Any]) -> Array:
    """Every value of a narrow type, by its bits."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float64)


def _arranged(waves: Waves, values: Array, layout: Array) -> Array:
    """Each wave's blocks, as matrices of doubles."""
    values = values.reshape(waves.count, -1).take(layout, axis=1)
    if values.itemsize > 2:
        return values.astype(np.float64)
    return _as_doubles(values.dtype).take(bits_of(values), mode="wrap")


def _factor(site: Site, source: int, read: Reader, layout: Array) -> Reader:
    """A or B. A tile uses each several times, so it is kept while its registers stay the same."""
    inst, first = site.inst, site.inst.operands[source + 1]
    if first < VGPR0 or "_scale_" in site.name:
        return lambda waves: _arranged(waves, read(waves), layout)
    numbers = range(first, first + inst.dwords(source + 1))
    key = (site.name, source, first, layout.tobytes(), *inst.modifiers.items())
    is_replicated = site.target.has(Feature.WMMA_REPEATS_FACTORS)

    def factor(waves: Waves) -> Array:
        registers, kept = [waves.vectors[n] for n in numbers], waves.factors.get(key)
        if kept and all(map(operator.is_, registers, kept[0])):
            return kept[1]
        if is_replicated:
            rows = np.array(registers).reshape(-1, waves.wave_size // 16, 16)
            if np.count_nonzero(rows[:, 1:] != rows[:, :1]):
                raise Violation("A and B must be the same in every 16 lanes")
        if len(waves.factors) >= _MOST_KEPT_FACTORS:
            waves.factors.clear()
        values = _arranged(waves, read(waves), layout)
        waves.factors[key] = registers, values
        return values

    return factor


def _rows_by_register(layout: Array, dwords: int) -> Array | None:
    """The order of A's rows, if there is one, in which the product comes register by register."""
    lane, register = divmod(layout[0], dwords)
    places = register * (layout.size // dwords) + lane
    order = np.argsort(places[:, 0])
    return order if np.array_equal(places[order].ravel(), np.arange(layout.size)) else None


def _accumulate_in_place(site: Site, multiply: Reader) -> Action:
    """For the usual case, which needs no element of C or D to be moved."""
    number, first, dwords = site.inst.operands[0], site.inst.operands[3], site.inst.dwords(0)
    site.note_read(number, dwords)
    site.note_write(number, dwords)

    def run(waves: Waves) -> None:
        products = multiply(waves).reshape(waves.count, dwords, -1).swapaxes(0, 1)
        addends = np.array([waves.vectors[first + n] for n in range(dwords)])
        sums = addends.view(np.float32).reshape(products.shape)
        np.add(products, sums, out=sums)
        waves.vectors.update(enumerate(addends, number))

    return run


def _multiply(site: Site) -> Action:
    product = matrix.product_of(site.name)
    if product is None:
        raise unsupported()
    (read_a, read_b, read_c), layouts = _operands(site, product), _layouts(site, product)
    dtype, inst = kind(product.result_type).dtype, site.inst
    dwords = inst.dwords(0)
    is_plain = inst.operands[3] >= VGPR0 and not site.bit("neg", 2) and not site.bit("neg_hi", 2)
    order = _rows_by_register(layouts.result, dwords) if is_plain and dtype == np.float32 else None
    a = _factor(site, 0, read_a, layouts.a if order is None else layouts.a[:, order])
    b = _factor(site, 1, read_b, layouts.b)
    if order is not None:
        return _accumulate_in_place(site, lambda waves: a(waves) @ b(waves))
    return _accumulate(site, lambda waves: a(waves) @ b(waves), read_c, layouts.result, dtype)


def _multiply_sparse(site: Site) -> Action:
    """For each element of A, two bits of the third source say which of four values of k it has."""
    inst, product = site.inst, matrix.product_of(site.name)
    if (
        product is None or "16f32" in site.name
    ):  # which half of a register it takes is not published
        raise unsupported()
    layouts = matrix.sparse_layouts(product, site.target.wave_size, inst.dwords(1), inst.dwords(2))
    read_a, read_b = [
        _with_signs(site, product, n, _elements(site, n, name))
        for n, name in enumerate((product.a_type, product.b_type))
    ]
    items, read_indices = (
        32 * inst.dwords(1) // matrix.element_bits(product.a_type),
        site.lanes(3, inst.dwords(3)),
    )
    chosen = inst.modifier("index_key") or inst.modifier("abid") * (not inst.modifier("cbsz") & 3)
    shifts = 2 * (chosen * items % 16 + np.arange(items, dtype=np.uint32))
    firsts, dtype = np.arange(product.k // 2) // 2 * 4, kind(product.result_type).dtype

    def multiply(waves: Waves) -> Array:
        indices = (read_indices(waves)[:, None] >> shifts & 3).astype(int).reshape(waves.count, -1)
        rows = indices.take(layouts.a[0], axis=1) + firsts
        b = _arranged(waves, read_b(waves), layouts.b[0])[
            np.arange(waves.count)[:, None, None], rows
        ]
        products: Array = _arranged(waves, read_a(waves), layouts.a[0])[:, :, None] @ b
        return products.swapaxes(1, 2)

    read_c = then(site.lanes(0, inst.dwords(0)), lambda words: words.view(dtype))
    return _accumulate(site, multiply, read_c, layouts.result, dtype)


def _accumulate(
    site: Site, multiply: Reader, read_c: Reader, layout: Array, dtype: np.dtype[Any]
) -> Action:
    number, dwords = site.inst.operands[0], site.inst.dwords(0)
    read_old, write = site.vector_register(number, dwords), site.vector_result(number, dwords)
    saturates = site.inst.modifier("clamp")

    def run(waves: Waves) -> None:
        total = multiply(waves) + _arranged(waves, read_c(waves), layout)
        if dtype.kind == "i":
            total = (total.clip(-(2**31), 2**31 - 1) if saturates else total).astype(np.int64)
        result = read_old(waves).copy().view(dtype).reshape(waves.count, -1)
        result[:, layout] = total.astype(dtype)
        waves.active = None
        write(waves, result.ravel())
        waves.exec_changed()

    return run


BINDERS: dict[str, Binder] = {
    r"v_wmma_\w+_(f8f6)?f4": _multiply_blocks,
    r"v_(mfma|wmma)_(?!ld_scale\w*_paired)\w+": _multiply,
    r"v_s(mf|wm)mac_\w+": _multiply_sparse,
}
