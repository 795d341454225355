"""Where the matrix instructions keep each element: D = A * B + C, across a whole wave.

Within an operand, elements are numbered lane after lane, and in a lane from the low bits of the
first register up. A layout is an array of those numbers, indexed by block, row and column.
"""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from wavesmith.sim.semantics.table import Array

_NAME = re.compile(
    r"v_(mfma|wmma|smfmac|swmmac)_(?:scale(?:16)?_)?([a-z]+\d+)(?:f32)?_(\d+)x(\d+)x(\d+)(?:_\d+b)?"
    r"_?(f8f6f4|[a-z]+\d+)(?:_([a-z]+8))?(?:_1k)?"
)


class Product(NamedTuple):
    """What a matrix instruction's name says. A is m by k, B is k by n."""

    family: str
    result_type: str
    m: int
    n: int
    k: int
    a_type: str
    b_type: str

    @property
    def is_sparse(self) -> bool:
        return self.family.startswith("s")


class Layouts(NamedTuple):
    a: Array
    b: Array
    result: Array  # and C


def product_of(name: str) -> Product | None:
    parts = _NAME.fullmatch(name)
    if parts is None:
        return None
    family, result, m, n, k, a, b = parts.groups()
    return Product(family, result, int(m), int(n), int(k), a, b or a)


def element_bits(type_name: str) -> int:
    return int(type_name.lstrip("bfipux"))


def _layouts(product: Product, blocks: int, source: Any, result: Any) -> Layouts:
    """`source` places A by block, row and k, and B alike by block, column and k."""
    return Layouts(
        source(*np.indices((blocks, product.m, product.k))),
        source(*np.indices((blocks, product.n, product.k))).swapaxes(1, 2),
        result(*np.indices((blocks, product.m, product.n))),
    )


@cache
def mfma_layouts(product: Product, result_dwords: int) -> Layouts:
    """One instruction may multiply several independent blocks."""
    m, n = product.m, product.n
    items = result_dwords * 32 // element_bits(product.result_type)
    blocks = items * 64 // (m * n)
    depth = product.k * m * blocks // 64  # consecutive values of k in one lane
    height = 1 if product.result_type == "f64" else 4  # consecutive rows in one lane
    side_by_side = min(blocks, max(64 * height // (m * n), 1))  # blocks that share a register
    stacked = 64 // side_by_side // n  # groups of rows that share a register

    def source(block: Array, row: Array, k: Array) -> Any:
        return (row + m * (block + blocks * (k // depth))) * depth + k % depth

    def result(block: Array, row: Array, column: Array) -> Any:
        lane = column + n * (block % side_by_side + side_by_side * (row // height % stacked))
        group = (row + m * (block // side_by_side)) // (height * stacked)
        return lane * items + height * group + row % height

    return _layouts(product, blocks, source, result)


@cache
def replicated_wmma_layouts(product: Product, wave_size: int, half: int) -> Layouts:
    """GFX11. Every 16 lanes hold all of A and B. A 16-bit result takes one half of a register."""
    rows_of_lanes = wave_size // 16
    spacing = 32 // element_bits(product.result_type)

    def result(block: Array, row: Array, column: Array) -> Any:
        lane = column + 16 * (row % rows_of_lanes)
        return (lane * (16 // rows_of_lanes) + row // rows_of_lanes) * spacing + half

    return _layouts(product, 1, lambda block, row, k: row * product.k + k, result)


@cache
def wmma_layouts(product: Product, wave_size: int) -> Layouts:
    """GFX12. A and B order k alike, so the order that the manual gives it does not matter."""
    items, tiles = 256 // wave_size, product.m // 16
    depth = max(product.k * 16 // wave_size, 32 // element_bits(product.a_type))

    def source(block: Array, row: Array, k: Array) -> Any:
        return (row + 16 * (k // depth)) * depth + k % depth

    def result(block: Array, row: Array, column: Array) -> Any:
        lane = column + 16 * (row // 8 % 2) + 32 * (row % 8 // items)
        return (lane * tiles + row // 16) * items + row % items

    return _layouts(product, 1, source, result)


@cache
def block_layout(rows: int, bits: int) -> Array:
    """A, or B transposed, of a WMMA product in a format that may be scaled. The two halves of the
    wave take turns at runs of k, and rows beyond 16 follow in the same lanes."""
    row, k = np.indices((1, rows, 128))[1:]
    run = 16 if bits == 8 else 32
    item = row // 16 * 64 + k // (2 * run) * run + k % run
    layout: Array = (row % 16 + 16 * (k // run % 2)) * (4 * rows) + item
    return layout


@cache
def sparse_layouts(product: Product, wave_size: int, a_dwords: int, b_dwords: int) -> Layouts:
    """A has only two of every four values of k. Sources: the CDNA 3 and 4 and RDNA 4 manuals."""
    m, tiers = product.m, wave_size // product.m
    a_items, b_items = [32 * n // element_bits(product.a_type) for n in (a_dwords, b_dwords)]
    row, packed = np.indices((1, m, product.k // 2))[1:]
    a = (row + m * (packed // a_items)) * a_items + packed % a_items
    # On CDNA 4, each half of eight registers has a half of k.
    run = b_items // 2 if product.family == "smfmac" and b_dwords == 8 else b_items
    k, column = np.indices((1, product.k, product.n))[1:]
    half, tier = divmod(k // run, tiers)
    if a_items == b_items:  # A leaves the upper 32 lanes out, and B has the second runs there
        tier = tier // 2 + tier % 2 * 2
    b = (column + m * tier) * b_items + half * run + k % run
    if product.family == "swmmac":
        return Layouts(a, b, wmma_layouts(product, wave_size).result)
    return Layouts(a, b, mfma_layouts(product, m * m // wave_size).result)


def broadcast_a(lane: Array, size: int, chosen: int) -> Any:
    """MFMA's `cbsz` and `abid`: one run of lanes supplies A to them all."""
    run = 64 >> size
    return lane % run + run * (chosen % (1 << size))


def permute_b(lane: Array, pattern: int) -> Any:
    """MFMA's `blgp`."""
    patterns = [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64]
    return patterns[pattern] if pattern < 4 else lane % 16 + 16 * (pattern - 4)
