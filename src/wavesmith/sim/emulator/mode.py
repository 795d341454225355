"""The fields of a wave's MODE register."""

from wavesmith.sim.semantics.table import Kind

ROUNDING_SHIFT = 0  # two bits for f32, then two for f16 and f64
DENORMAL_SHIFT = 4  # likewise; the low bit keeps denormal sources, the high bit results
DX10_CLAMP = 1 << 8
IEEE = 1 << 9
FINITE_HALVES = 1 << 23  # FP16_OVFL
INDEXES_VGPRS = 1 << 27


def _field(mode: int, shift: int, kind: Kind) -> int:
    return mode >> shift + (0 if kind.element_bits == 32 else 2) & 3


def rounding(mode: int, kind: Kind) -> int:
    return _field(mode, ROUNDING_SHIFT, kind)


def flushes_sources(mode: int, kind: Kind) -> bool:
    return not _field(mode, DENORMAL_SHIFT, kind) & 1


def flushes_results(mode: int, kind: Kind) -> bool:
    return not _field(mode, DENORMAL_SHIFT, kind) & 2
