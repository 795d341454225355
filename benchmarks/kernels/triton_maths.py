"""Triton programs that work on each element alone: libdevice, conversions, random numbers."""

import math
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from numpy import float16, float32, float64, int32
from triton.language.extra import libdevice

from benchmarks.kernels.trial import Program, Trial
from benchmarks.launches.launch import wide
from benchmarks.launches.triton import philox_uniform
from wavesmith import Error, Fault


@triton.jit
def _library(x, y, out):
    i = tl.arange(0, 256)
    a, b = tl.load(x + i), tl.load(y + i)
    size = tl.abs(b)
    results = (
        libdevice.tan(a), libdevice.sin(a * 1024), libdevice.atan2(a, b), libdevice.asinh(a),
        libdevice.acos(a / 8), libdevice.cosh(a), libdevice.expm1(a), libdevice.log1p(size),
        libdevice.pow(size, a), libdevice.erfc(a), libdevice.lgamma(size), libdevice.fmod(a, b),
        libdevice.hypot(a, b), libdevice.ldexp(a, libdevice.ilogb(b)), libdevice.rint(a * 4),
        libdevice.cyl_bessel_i0(a), tl.erf(a), tl.exp2(a), tl.log2(size), tl.sqrt(size),
        tl.rsqrt(size), tl.ceil(a), tl.clamp(a, -size, size), a / b,
    )  # fmt: skip
    for row in tl.static_range(len(results)):
        tl.store(out + row * 256 + i, results[row])


def library(dtype: Any, tolerance: float, trial: Trial) -> None:
    (x, y), out = trial.floats(2, 256, dtype=dtype), np.empty((24, 256), dtype)
    trial.launch(_library, (1,), x, y, out)
    a, b, size = wide(x), wide(y), abs(wide(y))
    erf, erfc, lgamma = map(np.vectorize, (math.erf, math.erfc, math.lgamma))
    answers = (
        np.tan(a), np.sin(a * 1024), np.atan2(a, b), np.asinh(a),
        np.acos(a / 8), np.cosh(a), np.expm1(a), np.log1p(size),
        size**a, erfc(a), lgamma(size), np.fmod(a, b),
        np.hypot(a, b), np.ldexp(a, np.frexp(b)[1] - 1), np.rint(a * 4),
        np.i0(a), erf(a), np.exp2(a), np.log2(size), np.sqrt(size),
        size**-0.5, np.ceil(a), a.clip(-size, size), a / b,
    )  # fmt: skip
    for result, answer in zip(out, answers, strict=True):
        trial.expect(result, answer, tolerance)


@triton.jit
def _integers(x, y, out):
    i = tl.arange(0, 512)
    a, b = tl.load(x + i), tl.load(y + i)
    results = (a // b, a % b, a * b + a, a >> (b & 7), tl.maximum(a, b), a // 7, a % 10, -a ^ b)
    for row in tl.static_range(len(results)):
        tl.store(out + row * 512 + i, results[row])


def integers(dtype: Any, trial: Trial) -> None:
    bits = 8 * np.dtype(dtype).itemsize
    x, y = trial.integers(-(2**63), 2**63, 2, 512, dtype=dtype)
    y = y >> trial.integers(0, bits - 2, 512, dtype=dtype) | 2
    out = np.empty((8, 512), dtype)
    trial.launch(_integers, (1,), x, y, out, num_warps=2)
    rest = np.fmod(x, y)  # Triton divides as C does
    answers = [(x - rest) // y, rest, x * y + x, x >> (y & 7), np.maximum(x, y)]
    answers += [(x - np.fmod(x, 7)) // 7, np.fmod(x, 10), -x ^ y]
    trial.expect(out.view(np.uint8), np.stack(answers).view(np.uint8))


@triton.jit
def _convert(x, narrow, back):
    i = tl.arange(0, 1024)
    tl.store(narrow + i, tl.load(x + i).to(narrow.dtype.element_ty))
    tl.debug_barrier()
    tl.store(back + i, tl.load(narrow + 1023 - i).to(back.dtype.element_ty))


def convert(source: Any, name: str, trial: Trial) -> None:
    x = (trial.floats(1024) * 2.0 ** trial.integers(-12, 5, 1024)).astype(source)
    narrow, back = np.empty(1024, getattr(ml_dtypes, name)), np.empty_like(x)
    trial.launch(_convert, (1,), x, narrow, back, num_warps=2)
    trial.expect(narrow, wide(x).astype(narrow.dtype))
    trial.expect(back, narrow[::-1])


@triton.jit
def _random(out, seed):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.rand(seed, i))
    tl.store(out + 8192 + i, tl.randn(seed, i))


def random_numbers(trial: Trial) -> None:
    out, seed = np.empty((2, 8192), float32), 0x1234567890
    trial.launch(_random, (8,), out, seed)
    trial.expect(out[0], philox_uniform(seed, np.arange(8192)), 1e-6)
    trial.expect(np.array([out[1].mean() + 1, out[1].std()]), np.ones(2), 0.02)


@triton.jit
def _assembly(x, out):
    i = tl.arange(0, 256)
    values = tl.load(x + i)
    text: tl.constexpr = "v_bfrev_b32 $0, $1"
    mirrored = tl.inline_asm_elementwise(text, "=v,v", [values], tl.int32, True, 1)
    tl.store(out + i, mirrored + tl.umulhi(values, values))


def inline_assembly(trial: Trial) -> None:
    x, out = trial.integers(0, 2**31, 256), np.empty(256, int32)
    trial.launch(_assembly, (1,), x, out)
    answer = [int(f"{value:032b}"[::-1], 2) + (value * value >> 32) for value in x.tolist()]
    trial.expect(out, np.array(answer).astype(int32))


@triton.jit
def _talk(x, limit, LOUD: tl.constexpr):
    tl.static_print("compiling with LOUD =", LOUD)
    i = tl.arange(0, 64)
    values = tl.load(x + i)
    tl.device_assert(values < limit, "too large")
    if LOUD:
        tl.device_print("value", values)
    tl.store(x + i, values + 1)


def device_assert(trial: Trial) -> None:
    x = np.arange(64, dtype=int32)
    trial.launch(_talk, (1,), x, 64, False, debug=True, num_warps=1)
    trial.expect(x, np.arange(1, 65))
    try:
        trial.launch(_talk, (1,), x, 64, False, debug=True, num_warps=1)
    except Fault as fault:
        if "too large" in str(fault):
            return
        raise
    raise Error("the assertion did not fail")


def device_print(trial: Trial) -> None:
    report = trial.launch(_talk, (1,), np.arange(64, dtype=int32) * 3, 999, True, num_warps=1)
    printed = [int(line.split()[-1]) for line in report.output.splitlines()]
    trial.expect(np.sort(printed), np.arange(64) * 3)


PROGRAMS: dict[str, Program] = {
    "libdevice_f32": partial(library, float32, 1e-6),
    "libdevice_f64": partial(library, float64, 1e-14),
    **{
        f"integers_{name}": partial(integers, np.dtype(name))
        for name in ("int8", "uint16", "int32", "int64", "uint64")
    },
    "convert_f32_fp8": partial(convert, float32, "float8_e4m3fn"),
    "convert_f16_bf8": partial(convert, float16, "float8_e5m2"),
    "convert_bf16_fp8": partial(convert, ml_dtypes.bfloat16, "float8_e4m3fn"),
    "convert_f32_bf16": partial(convert, float32, "bfloat16"),
    "random_numbers": random_numbers,
    "inline_assembly": inline_assembly,
    "device_assert": device_assert,
    "device_print": device_print,
}
