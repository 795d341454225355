"""Assemble files that are full of macros and expressions, with wavesmith-mc and with llvm-mc-22.

They are generated in the styles of hand-written libraries. The code must be the same bytes. Time
is CPU time of whole processes, the least of the repeats, ours over LLVM's.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.score import child_seconds
from benchmarks.tools import output


def named_registers(size: int) -> str:
    """Written out by a generator: registers are sums of symbols, and every line has a comment."""
    lines = [".set vgprValuC, 0", ".set vgprValuA, 128", ".set vgprValuB, 160", ".set vgprAt, 200"]
    lines += [".set sgprSrd, 8", ".set sgprStride, 20", ".set LdsPad, 16"]
    for n in range(size // 4):
        c, a, b = f"vgprValuC+{n * 4 % 128}", f"vgprValuA+{n % 16}*2", f"vgprValuB+{n % 8}*4"
        lines += [
            f"v_mfma_f32_16x16x16_f16 v[{c}:{c}+3], v[{a}:{a}+1], v[{b}:{b}+1], v[{c}:{c}+3] ; {n}",
            f"ds_read_b128 v[{b}:{b}+3], v[vgprAt+1] offset:{n % 200}*(256+LdsPad) // L -> Reg",
            f"s_mul_i32 s[sgprStride+{n % 4}], s[sgprSrd+2], {n} // stride",
            f"buffer_load_dwordx2 v[{a}:{a}+1], v[vgprAt], s[sgprSrd:sgprSrd+3], 0 offen /* G */",
        ]
    return "\n".join(lines)


def nested_macros(size: int) -> str:
    """Tiles by repeats within macros, with counters that are set again in each round."""
    return f"""
.set v_c, 0
.set v_a, 128
.set v_b, 144
.macro fma_row c, a, b, count=4
  .set column, 0
  .rept \\count
    v_fmac_f32 v[\\c+column], v[\\a], v[\\b+column]
    .set column, column+1
  .endr
.endm
.macro tile c, a, b, rows
  row = 0
  .rept \\rows
    fma_row \\c+row*4, \\a+row, \\b
    .if (row & 1) == 0 && row < 6
      ds_read_b64 v[\\b+8+row:\\b+9+row], v200 offset:(row*8+step*64)%4096
    .elseif row == 7
      s_waitcnt lgkmcnt((step >> 1) & 3)
    .endif
    row = row + 1
  .endr
.endm
step = 0
.rept {size // 36}
  tile v_c+(step%4)*32, v_a, v_b, 8
  step = step + 1
.endr
"""


def alternate_macros(size: int) -> str:
    """`.altmacro`, which makes names of numbers, and lists by `.irp`."""
    return f"""
.altmacro
.macro move to, from
  v_mov_b32 v\\to, v\\from
.endm
.macro butterfly first, distance
  .irp operation, v_add_f32, v_sub_f32, v_mul_f32
    \\operation v[\\first], v[\\first+\\distance], v[(\\first*3)%200]
  .endr
  .ifnb \\distance
    move %(\\first+1), %(\\first+\\distance*2)
  .endif
.endm
n = 0
.rept {size // 4}
  butterfly %(n & 127), %(1 << (n & 3))
  n = n + 1
.endr
"""


def computed_tables(size: int) -> str:
    return f"""
.macro entry index, scale
  .long ((\\index * \\scale) ^ (\\index >> 3) | 1 << 20) & 0xffffff
  .short \\index % 251, ~\\index & 0x7fff
.endm
i = 0
.rept {size // 2}
  entry i, 2654435
  i = i + 1
.endr
"""


STYLES: tuple[Callable[[int], str], ...] = (
    named_registers,
    nested_macros,
    alternate_macros,
    computed_tables,
)


def measure(mc: str, source: Path, repeats: int) -> tuple[float, bytes]:
    made = source.with_suffix(".o")
    flags = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", "-o", str(made)]
    times = []
    for _ in range(repeats):
        start = child_seconds()
        output([*mc.split(), *flags, str(source)])
        times.append(child_seconds() - start)
    text = ["llvm-objcopy-22", "-O", "binary", "--only-section=.text", str(made), "-"]
    return min(times), output(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mc", default="wavesmith-mc")
    parser.add_argument("--size", type=int, default=50_000, help="instructions in each file")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    ratios, differing = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        for style in STYLES:
            source = Path(scratch, f"{style.__name__}.s")
            source.write_text(style(options.size) + "\n")
            theirs, wanted = measure("llvm-mc-22", source, options.repeats)
            ours, made = measure(options.mc, source, options.repeats)
            ratios.append(ours / theirs)
            differing += made != wanted or not made
            verdict = "the same bytes" if made == wanted else "OTHER BYTES"
            print(f"{style.__name__:18}{ours:7.2f} s{theirs:7.2f} s{ratios[-1]:7.2f}  {verdict}")
    print(
        f"time: {geometric_mean(ratios):.2f}, median {median(ratios):.2f}, worst {max(ratios):.2f}"
    )
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
