"""The kernels that rocPRIM's device-level algorithms launch, with their default tiles.

Each module is a host function that calls one algorithm, which instantiates its kernels. The launch
stands in for the library's host code: it makes the state that the kernels before would leave.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.field.cases import Case, Recipe
from benchmarks.field.filling import groups_to_fill
from benchmarks.field.hip import device_ir, ir_and_peer, kernels
from benchmarks.launches.launch import Array, Launch, output_like, wide
from benchmarks.packages import from_debian
from wavesmith.target.processors import get_target

# Release 5.3 is older than these processors, so they get the settings of gfx90a and of gfx1030.
_SOURCE = """
#define gcnArch major  // its host code reads this field, which HIP has since dropped
#include <rocprim/config.hpp>
#undef ROCPRIM_NAVI
#undef ROCPRIM_TARGET_ARCH
#define ROCPRIM_NAVI (__AMDGCN_WAVEFRONT_SIZE == 32)
#define ROCPRIM_TARGET_ARCH (ROCPRIM_NAVI ? 1030 : ROCPRIM_ARCH_90a)
#include <iostream>
#include <rocprim/device/device_{header}.hpp>

using namespace rocprim;
using K = {key};
using V = {value};
using Config = detail::default_{config}_config<ROCPRIM_TARGET_ARCH, {parameters}>;
struct Negative {{ __device__ bool operator()(K x) const {{ return x < K(0); }} }};
struct Affine {{ K a, b; __device__ K operator()(K x) const {{ return a * x + b; }} }};

__device__ unsigned tile[] = {{Config::{part}block_size, Config::{part}items_per_thread, {more}}};
void host(void *scratch, size_t bytes, K *in, K *out, V *values, unsigned *counts, unsigned size) {{
  rocprim::{call};
}}
"""
_RELEASE = "2 * 100000 + 10 * 100 + 9"  # as ROCPRIM_VERSION spells it
_TYPES = {
    "u8": ("unsigned char", "u1"),
    "i32": ("int", "i4"),
    "u32": ("unsigned", "u4"),
    "i64": ("long", "i8"),
    "f16": ("rocprim::half", "f2"),
    "f32": ("float", "f4"),
    "f64": ("double", "f8"),
    "": ("empty_type", ""),
}
_EMPTY = bytes(1)  # an argument of a class without fields, such as `plus`
_ROUNDS = 8  # the tiles of a work-group that loops
_FILLS = 4  # where each takes one tile, how many times over the work-groups fill a compute unit


@dataclass
class Job:
    """What a launch is made for."""

    key: str  # NumPy's names of the types; keys may have no values
    value: str
    wave_size: int
    group_size: int
    tile: int  # the items that a work-group takes at a time
    radix_bits: int
    groups: int  # that a compute unit holds
    random: np.random.Generator

    @property
    def size(self) -> int:
        return _FILLS * self.groups * self.tile

    def keys(self, size: int = 0) -> Array:
        if np.dtype(self.key).kind == "f":
            return self.random.standard_normal(size or self.size).astype(self.key)
        limits = np.iinfo(self.key)
        return self.random.integers(limits.min, limits.max, size or self.size, self.key, True)

    def values(self, keys: Array) -> Array | None:
        return self.random.permutation(len(keys)).astype(self.value) if self.value else None

    def launch(
        self, arguments: list[Any], groups: int, *answers: tuple[Any, Any], **rest: Any
    ) -> Launch:
        pairs = [(out, _comparable(answer)) for out, answer in answers if out is not None]
        return Launch(arguments, (groups,), (self.group_size,), pairs, **rest)

    def look_back(self, groups: int, dtype: str) -> tuple[Any, np.uint32, Array]:
        """A decoupled look-back's state, the count of groups, and the counter that orders them.

        A wave's worth of entries before the first is flagged as invalid. A dword is packed with
        its flag; wider values have arrays of their own.
        """
        entries, packed = self.wave_size + groups, np.dtype(dtype).itemsize == 4
        flags = np.zeros((entries, 8 if packed else 1), np.int8)
        flags[: self.wave_size, 0] = -1
        state = flags if packed else (flags, np.zeros(entries, dtype), np.zeros(entries, dtype))
        return state, np.uint32(groups), np.zeros(1, np.uint32)


def _comparable(array: Array) -> Array:
    """Answers are compared as doubles, which cannot hold every integer of 64 bits."""
    return array.view(np.int32) if array.dtype == np.int64 else array


def _like(array: Array | None) -> Array | None:
    return None if array is None else output_like(_comparable(array), _comparable(array).dtype)


def _taken(array: Array | None, order: Array) -> Array | None:
    return None if array is None else array[order]


def _sums(keys: Array, add: Callable[[Array], Array]) -> tuple[Array, float]:
    """The answer and its tolerance. Integers wrap."""
    if keys.dtype.kind == "f":
        return add(wide(keys)), 64 * float(np.finfo(keys.dtype).eps)
    return add(keys).astype(keys.dtype), 0


def _sum(job: Job) -> Launch:
    keys = job.keys()
    answer, tolerance = _sums(keys.reshape(-1, job.tile), partial(np.sum, axis=1))
    out = _like(answer.astype(job.key))
    arguments = [keys, np.uint64(job.size), out, keys.dtype.type(0), _EMPTY]
    return job.launch(arguments, len(answer), (out, answer), tolerance=tolerance)


def _maximum(job: Job) -> Launch:
    keys = job.keys()
    answer = keys.reshape(-1, job.tile).max(1)
    out = _like(answer)
    arguments = [keys, np.uint64(job.size), out, keys.dtype.type(0).tobytes(), _EMPTY]
    return job.launch(arguments, len(answer), (out, answer))


def _segmented_sum(job: Job) -> Launch:
    """Segments are a few tiles long, and end within one."""
    lengths = job.random.integers(_ROUNDS * job.tile, (_ROUNDS + 1) * job.tile, job.groups)
    ends = lengths.cumsum().astype(np.uint32)
    starts, keys = (ends - lengths).astype(np.uint32), job.keys(int(ends[-1]))
    answer, tolerance = _sums(keys, lambda each: np.add.reduceat(each, starts))
    out = _like(answer.astype(job.key))
    arguments = [keys, out, starts, ends, _EMPTY, keys.dtype.type(0)]
    return job.launch(arguments, job.groups, (out, answer), tolerance=tolerance)


def _scan(job: Job) -> Launch:
    keys, groups = job.keys(), job.size // job.tile
    answer, tolerance = _sums(keys, np.cumsum)
    out = _like(keys)
    arguments = [keys, out, np.uint64(job.size), keys.dtype.type(0), _EMPTY]
    arguments += [*job.look_back(groups, job.key), None, None, np.uint8(0), np.uint8(0)]
    return job.launch(arguments, groups, (out, answer), tolerance=tolerance)


def _partition(only_selected: bool, job: Job) -> Launch:
    """The rejected keys, if they are kept, fill the output from its end."""
    keys, groups = job.keys(), job.size // job.tile
    selected, out, count = keys[keys < 0], _comparable(np.zeros_like(keys)), np.zeros(2, "i4")
    rejected = np.zeros(job.size - len(selected), job.key) if only_selected else keys[keys >= 0]
    arguments = [keys, None, None, out, None, count, np.zeros(1, np.uint64), np.uint64(job.size)]
    arguments += [_EMPTY, *job.look_back(groups, "u4"), _EMPTY]
    answers = (
        (out, np.concatenate([selected, rejected[::-1]])),
        (count, np.array([len(selected)], np.int64)),
    )
    return job.launch(arguments, groups, *answers)


def _radix_pass(scatter: bool, job: Job) -> Launch:
    """One digit, in the middle of the keys. Each work-group has a batch of tiles."""
    rounds = _ROUNDS // 2 if scatter else _ROUNDS  # sorting a tile takes long
    keys = job.keys(rounds * job.groups * job.tile)
    values, size = job.values(keys), np.uint32(len(keys))
    bit, radix = 4 * keys.itemsize - 4, 1 << job.radix_bits
    bits = keys.view(f"u{keys.itemsize}")
    if keys.dtype.kind == "f":  # negative numbers sort in reverse
        bits = np.where(np.signbit(keys), ~bits, bits)
    digits = (bits >> bit).astype(np.uint16) % radix
    batches = digits.reshape(job.groups, -1)
    counts = np.array([np.bincount(row, minlength=radix) for row in batches], np.uint32)
    rest = np.array([bit, job.radix_bits, rounds, job.groups], np.uint32)
    if not scatter:
        out = _like(counts)
        return job.launch([keys, size, out, *rest], job.groups, (out, counts))
    starts = [(each.cumsum(0) - each).astype(np.uint32) for each in (counts, counts.sum(0))]
    order, outs = np.argsort(digits, kind="stable"), (_like(keys), _like(values))
    arguments = [keys, outs[0], values, outs[1], size, *starts, *rest]
    return job.launch(
        arguments, job.groups, (outs[0], keys[order]), (outs[1], _taken(values, order))
    )


def _order_of_runs(keys: Array, length: int) -> Array:
    order = np.argsort(keys.reshape(-1, length), kind="stable")
    return (order + np.arange(0, len(keys), length)[:, None]).ravel()


def _merge_sort(merge: bool, job: Job) -> Launch:
    """The first step, which sorts each tile, or a later one, which merges pairs of sorted runs."""
    keys = job.keys()
    values, run = job.values(keys), _FILLS // 2 * job.tile
    if merge:
        keys = keys[_order_of_runs(keys, run)]
    order, outs = _order_of_runs(keys, 2 * run if merge else job.tile), (_like(keys), _like(values))
    arguments = [keys, outs[0], values, outs[1], np.uint32(job.size), _EMPTY]
    if merge:  # where each tile's share of the first run starts
        from_first = (order // run % 2 == 0).reshape(-1, 2 * run)
        starts = (from_first.cumsum(1) - from_first).ravel() + np.arange(job.size) // (
            2 * run
        ) * 2 * run
        arguments[-1:] = (
            np.uint32(run),
            _EMPTY,
            np.append(starts[:: job.tile], job.size).astype("u4"),
        )
    answers = (outs[0], keys[order]), (outs[1], _taken(values, order))
    return job.launch(arguments, job.size // job.tile, *answers)


def _histogram(job: Job) -> Launch:
    """Bins of one width: a byte's every value, or floats from -2 to 2."""
    keys, bins = job.keys(_ROUNDS * job.groups * job.tile), np.uint32(256)
    if keys.dtype.kind == "f":
        to_bin, numbers = np.array([-2, 2, 64], np.float32), np.floor((keys + 2) * 64)
    else:  # the last three fields divide by one
        to_bin, numbers = np.array([0, 256, 0, 0, 0], np.int32), keys.astype(int)
    answer = np.bincount(numbers[(numbers >= 0) & (numbers < bins)].astype(int), minlength=bins)
    out, shape = np.zeros(bins, np.uint32), np.array([len(keys), 1, len(keys), 1], np.uint32)
    arguments = [keys, *shape, out, (bins, *to_bin), bins]
    return job.launch(arguments, job.groups, (out, answer.astype("u4")), lds_bytes=out.nbytes)


def _transform(job: Job) -> Launch:
    keys = job.keys()
    out, factors = _like(keys), tuple(np.array([0.75, 3], job.key))
    arguments = [keys, np.uint64(job.size), out, factors]
    answer, tolerance = 0.75 * wide(keys) + 3, float(np.finfo(job.key).eps)
    return job.launch(arguments, job.size // job.tile, (out, answer), tolerance=tolerance)


@dataclass(frozen=True)
class Algorithm:
    header: str
    call: str
    config: str
    parameters: str = "K"  # of the configuration


@dataclass(frozen=True)
class Kernel:
    algorithm: Algorithm
    name: str  # a pattern, whose first match among the demangled names is taken
    launch: Callable[[Job], Launch]
    variants: tuple[str, ...]  # the keys' type, and after `_` that of the values
    part: str = ""  # of the configuration
    radix_bits: str = "0"

    def build(self, variant: str, target: str) -> list[Case]:
        key, value = (_TYPES[name] for name in variant.partition("_")[::2])
        source = _SOURCE.format(
            **vars(self.algorithm), key=key[0], value=value[0], part=self.part, more=self.radix_bits
        )
        headers = from_debian("librocprim-dev") / "usr/include"
        if _RELEASE not in (headers / "rocprim/rocprim_version.hpp").read_text():
            sys.exit("these launches follow the kernels of rocPRIM 5.3, which Debian 12 has")
        lenient = "-Wno-missing-template-arg-list-after-template-kw"
        module = device_ir(source, target, [f"-I{headers}", lenient])
        (numbers,) = re.findall(r"@tile = .* \[i32 (\d+), i32 (\d+), i32 (\d+)\]", module)
        size, items, bits = map(int, numbers)
        name = next(n for n in kernels(module) if re.search(self.name.format(bits=bits), n))
        ir, peer = ir_and_peer(module, target, name)
        shape = get_target(target).wave_size, size, size * items, bits, groups_to_fill(peer, size)
        job = Job(key[1], value[1], *shape, np.random.default_rng(1))
        return [Case(ir, peer, self.launch(job))]


_REDUCE = "reduce(scratch, bytes, in, out, size, {}<K>())"
_SUM, _MAXIMUM = (Algorithm("reduce", _REDUCE.format(op), "reduce") for op in ("plus", "maximum"))
_SEGMENTED = Algorithm(
    "segmented_reduce",
    "segmented_reduce(scratch, bytes, in, out, size, counts, counts + 1, plus<K>(), K())",
    "reduce",
)
_SCAN = Algorithm("scan", "inclusive_scan(scratch, bytes, in, out, size)", "scan")
_SELECT, _PARTITION = (
    Algorithm(name, f"{name}(scratch, bytes, in, out, counts, size, Negative())", "select", "K, V")
    for name in ("select", "partition")
)
_RADIX = Algorithm(
    "radix_sort",
    "radix_sort_pairs(scratch, bytes, in, out, values, values, size)",
    "radix_sort",
    "K, V",
)
_MERGE = Algorithm(
    "merge_sort", "merge_sort(scratch, bytes, in, out, values, values, size)", "merge_sort", "K, V"
)
_HISTOGRAM = Algorithm(
    "histogram",
    "histogram_even(scratch, bytes, in, size, counts, 257, +K(), +K())",
    "histogram",
    "K, 1, 1",
)
_TRANSFORM = Algorithm("transform", "transform(in, out, size, Affine())", "transform")
_DIGIT = partial(Kernel, _RADIX, part="sort::", radix_bits="Config::long_radix_bits")
_KERNELS = {
    "sum": Kernel(_SUM, "block_reduce_kernel<false", _sum, ("f32", "i64")),
    "maximum": Kernel(_MAXIMUM, "block_reduce_kernel<false", _maximum, ("f16",)),
    "segmented_sum": Kernel(_SEGMENTED, "segmented_reduce_kernel", _segmented_sum, ("f32",)),
    "scan": Kernel(_SCAN, r"lookback_scan_kernel<.*_state<\w+, false", _scan, ("i32", "f64")),
    "select": Kernel(
        _SELECT,
        r"partition_kernel<.*_state<unsigned int, false",
        partial(_partition, True),
        ("f32",),
    ),
    "partition": Kernel(
        _PARTITION,
        r"partition_kernel<.*_state<unsigned int, false",
        partial(_partition, False),
        ("i64",),
    ),
    "radix_count": _DIGIT(
        r"fill_digit_counts_kernel<\w+, \w+, {bits}u", partial(_radix_pass, False), ("u32",)
    ),
    "radix_scatter": _DIGIT(
        r"sort_and_scatter_kernel<\w+, \w+, {bits}u",
        partial(_radix_pass, True),
        ("u32", "f16_i64", "i64_i32"),
    ),
    "merge_sort_tiles": Kernel(
        _MERGE, "block_sort_kernel", partial(_merge_sort, False), ("f32",), "sort_config::"
    ),
    "merge_sort_runs": Kernel(
        _MERGE,
        r"block_merge_kernel<\d+u, \d+u",
        partial(_merge_sort, True),
        ("i32_i32",),
        "merge_mergepath_config::",
    ),
    "histogram": Kernel(
        _HISTOGRAM, "histogram_shared_kernel", _histogram, ("u8", "f32"), "histogram::"
    ),
    "transform": Kernel(_TRANSFORM, "transform_kernel", _transform, ("f16",)),
}
RECIPES = [
    Recipe((f"rocprim/{name}#{variant}",), partial(kernel.build, variant))
    for name, kernel in _KERNELS.items()
    for variant in kernel.variants
]
