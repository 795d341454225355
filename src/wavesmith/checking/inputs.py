"""Making up launches for a kernel from its signature.

Nothing says what an integer argument means, or how far a kernel reaches into a buffer. So there
are several recipes for the numbers, and several shapes for each; the interpreter tells which of
them the kernel is defined for.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.types import Type
from wavesmith.ir.values import Function, Module, Value
from wavesmith.sim.grid import Local, Pointer
from wavesmith.sim.images import Image, Sampler
from wavesmith.sim.interpreter import formats
from wavesmith.sim.interpreter.faults import Unsupported
from wavesmith.sim.interpreter.lanes import Array
from wavesmith.sim.interpreter.launch import STEP_LIMIT, passed_type

GROUPS = 2

_DEFAULT_ITEMS = 256
_LDS_BYTES = 65536
_RING = 16381  # a prime, so that no wrong stride comes round to the same element
_MAX_BUFFER_BYTES = 1 << 22
_IMAGE_KINDS: dict[str, tuple[str, *tuple[int, ...]]] = {
    "image1d_t": ("1d", 1024),
    "image1d_buffer_t": ("buffer", 1024),
    "image1d_array_t": ("1darray", 4, 512),
    "image2d_t": ("2d", 64, 72),
    "image2d_array_t": ("2darray", 3, 32, 40),
    "image3d_t": ("3d", 6, 24, 32),
}
_SPECIAL_FLOATS = np.array([0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan, 1e-40, 3e38, 6e-8])


@dataclass(frozen=True)
class Inputs:
    """One launch, as `wavesmith.run` takes it."""

    arguments: list[Any]
    global_size: Sequence[int]
    local_size: Sequence[int]
    global_offset: Sequence[int] | None = None
    dynamic_lds: int = 0
    step_limit: int = STEP_LIMIT  # of the interpreter
    reachable: Sequence[Pointer] = ()


@dataclass(frozen=True)
class Recipe:
    wild_data: bool  # edge cases and any bits, or else small numbers that can serve as indices
    integers: tuple[int, ...]  # for integer arguments; if there are none, they are wild too
    step_limit: int
    repeats: int = 1  # with new numbers, for a kernel that is quick
    whole_floats: bool = False  # their sums and products are exact, which leaves no tolerance
    items: int = 0  # at most, in a work-group whose size is free


WILD = Recipe(True, (), 200_000)
RECIPES = (
    Recipe(False, (64,), 100_000, whole_floats=True),
    Recipe(True, (1, 2, 3, 4), 30_000, repeats=8),
    Recipe(False, (0, 1, 1, 32), 30_000),
    Recipe(True, (), 10_000),
)


class Shape(NamedTuple):
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    buffer_bytes: int


def shapes(kernel: Function, most_items: int = 0) -> Iterator[Shape]:
    """They ask ever less: several work-groups, one with large buffers, and one work-item."""
    local = _local_size(kernel, most_items)
    yield Shape((local[0] * GROUPS, *local[1:]), local, 1 << 15)
    yield Shape(local, local, 1 << 19)
    if "reqd_work_group_size" not in kernel.metadata and _item_limits(kernel)[0] == 1:
        yield Shape((1,), (1,), 1 << 15)


def _numbers(texts: list[str]) -> list[int]:
    return [int(text) for text in texts if text.strip().isdecimal() and int(text) > 0]


def _item_limits(kernel: Function) -> list[int]:
    limits = _numbers(kernel.attributes.words.get("amdgpu-flat-work-group-size", "").split(","))
    return limits if len(limits) == 2 else [1, 1024]


def _local_size(kernel: Function, most_items: int) -> tuple[int, ...]:
    required = _numbers(kernel.metadata.get("reqd_work_group_size", []))
    if len(required) == 3:
        return tuple(required if required[1:] != [1, 1] else required[:1])
    least, most = _item_limits(kernel)
    items = most if most < 1024 else max(least, _DEFAULT_ITEMS)
    items = max(least, min(items, most_items or items))
    symbols = {value.symbol for block in kernel.blocks for value in block.body}
    if "llvm.amdgcn.workitem.id.y" in symbols and items % 16 == 0:
        return (16, items // 16)
    return (items,)


def _element_types(kernel: Function, prefer_floats: bool) -> dict[Value, Type]:
    """What is first loaded through each argument, or failing that, stored.

    Buffer intrinsics often move floats as integers. They may then be taken for the narrowest float.
    """
    used = {value.type.scalar for block in kernel.blocks for value in block.body}
    floats = [type for type in formats.TYPES if type in used and prefer_floats]
    roots = {argument: argument for argument in kernel.arguments}
    loaded: dict[Value, Type] = {}
    stored: dict[Value, Type] = {}
    for value in kernel.operations():
        sources = [roots[a] for a in value.args if a in roots and a.type.kind == types.POINTER]
        if not sources:
            continue
        if value.type.kind == types.POINTER and not value.flags & op.READS:
            roots[value] = sources[0]
        elif value.flags & op.READS and value.type is not types.VOID:
            disguised = value.op == op.CALL and value.type.scalar.kind == types.INTEGER
            loaded.setdefault(sources[0], floats[0] if disguised and floats else value.type.scalar)
        elif value.op == op.STORE:
            stored.setdefault(sources[0], value.args[1].type.scalar)
    return stored | loaded


class Maker:
    def __init__(self, module: Module, kernel: Function, recipe: Recipe, seed: list[int]) -> None:
        self.kernel = kernel
        self.recipe = recipe
        self.seed = tuple(seed)
        self.random = default_rng(seed)
        self.elements = _element_types(kernel, recipe.whole_floats)
        sizes = [g.type.size for g in module.globals.values() if g.space == types.LOCAL]
        locals_ = sum(argument.type.space == types.LOCAL for argument in kernel.arguments)
        self.has_dynamic_lds = 0 in sizes
        spare = _LDS_BYTES - min(sum(sizes) + 1024 * len(sizes), _LDS_BYTES // 2) * any(sizes)
        self.lds_share = spare // max(locals_ + self.has_dynamic_lds, 1) & -128

    def inputs(self, shape: Shape) -> Inputs:
        whole, local, buffer_bytes = shape
        arguments = [self._argument(formal, buffer_bytes) for formal in self.kernel.arguments]
        dynamic_lds = self.lds_share * self.has_dynamic_lds
        return Inputs(arguments, whole, local, None, dynamic_lds, self.recipe.step_limit)

    def _argument(self, formal: Value, buffer_bytes: int) -> Any:
        type = passed_type(self.kernel, formal)
        if type.kind != types.POINTER:
            fields = self._fields(type, buffer_bytes)
            has_pointers = any(isinstance(field, np.ndarray) for field in fields)
            return tuple(fields) if has_pointers else b"".join(fields)
        if type.space == types.LOCAL:
            return Local(self.lds_share)
        names = self.kernel.metadata.get("kernel_arg_base_type", [])[formal.imm :][:1]
        if names == ["sampler_t"]:
            return Sampler(filter="linear" if self.recipe.wild_data else "nearest")
        if names and names[0] in _IMAGE_KINDS:
            return self._image(*_IMAGE_KINDS[names[0]])
        stated = _numbers([self.kernel.parameters[formal.imm].words.get("dereferenceable", "")])
        element = self.elements.get(formal, types.I32)
        if stated and stated[0] > 256:
            return self._buffer(type, element, min(stated[0], _MAX_BUFFER_BYTES), fresh=True)
        return self._buffer(type, element, buffer_bytes)

    def _image(self, kind: str, *sizes: int) -> Image:
        """Of floats: the code reads the same bits, whichever type it takes them for."""
        texels = self._buffer(types.pointer(types.GLOBAL), types.FLOAT, 16 * math.prod(sizes))
        return Image(texels.reshape(*sizes, 4), kind)

    def _buffer(self, pointer: Type, element: Type, size: int, fresh: bool = False) -> Array:
        """One of a made-up size is mostly unused, so it is cut from a ring that others share."""
        if pointer.bits != 64:
            message = f"the host cannot pass a {pointer.text} to kernel '{self.kernel.name}'"
            raise Unsupported(message, self.kernel.file, self.kernel.line)
        if element.kind > types.FLOATING or element.bits not in (8, 16, 32, 64):
            element = types.I32
        count = -(-size // element.size)
        if fresh:
            return _elements(self.random, self.recipe, element, count)
        ring = _ring(replace(self.recipe, step_limit=0), element, self.seed)
        start = self.random.integers(_RING)
        return np.tile(ring[start : start + min(count, _RING)], -(-count // _RING))[:count]

    def _fields(self, type: Type, buffer_bytes: int) -> list[Any]:
        """Bytes, and arrays in place of pointers, that fill the type's whole size."""
        if type.kind == types.POINTER:
            return [self._buffer(type, types.FLOAT, buffer_bytes)]
        if type.kind < types.ARRAY:
            return [self._scalars(type).ljust(type.size, b"\0")]
        fields: list[Any] = []
        end = 0
        for index in range(type.count):
            fields += [bytes(type.member_offset(index) - end)]
            fields += self._fields(type.member(index), buffer_bytes)
            end = type.member_offset(index) + type.member(index).size
        return [*fields, bytes(type.size - end)]

    def _scalars(self, type: Type) -> bytes:
        width = type.scalar.bits
        if type.scalar.kind == types.FLOATING and width <= 64:
            return _elements(self.random, self.recipe, type.scalar, type.count).tobytes()
        choices = self.recipe.integers or _wild_integers(self.random, 64, 8).tolist()
        numbers = [choices[self.random.integers(len(choices))] for _ in range(type.count)]
        whole = sum(number % 2**width << width * index for index, number in enumerate(numbers))
        return int(whole).to_bytes(type.stored_bytes, "little")


@lru_cache(maxsize=64)
def _ring(recipe: Recipe, type: Type, seed: tuple[int, ...]) -> Array:
    """Written out twice, so that it can be read from any start."""
    return np.tile(_elements(default_rng([*seed, type.bits]), recipe, type, _RING), 2)


def _elements(random: Generator, recipe: Recipe, type: Type, count: int) -> Array:
    if type.kind == types.INTEGER and recipe.wild_data:
        return _wild_integers(random, type.bits, count).astype(f"u{type.size}")
    if type.kind == types.INTEGER:
        return random.integers(16, size=count).astype(f"u{type.size}")
    values = random.uniform(-2, 2, count)
    if recipe.whole_floats:
        values = np.rint(values)
    if recipe.wild_data:
        values *= np.where(random.random(count) < 0.5, 1, 2.0 ** random.integers(-30, 30, count))
        values = np.where(random.random(count) < 0.1, random.choice(_SPECIAL_FLOATS, count), values)
    with np.errstate(all="ignore"):
        bits = formats.encode(type, values).astype(f"u{type.size}")
    return bits if type is types.BFLOAT else bits.view(f"f{type.size}")


def _wild_integers(random: Generator, width: int, count: int) -> Array:
    """Any bits, low bits only, or near a power of two; and some near the one before them."""
    bits = random.integers(2**64, size=count, dtype=np.uint64)
    # Whole bytes are where code is most often narrowed.
    shifts = np.where(
        random.random(count) < 0.5,
        random.integers(width, size=count),
        8 * random.integers(width // 8, size=count),
    ).astype(np.uint64)
    powers = np.uint64(1) << shifts
    steps = random.integers(-3, 2, count).astype(np.uint64)
    kinds = [bits, bits & (powers - np.uint64(1)), powers + steps]
    numbers: Array = np.choose(random.integers(3, size=count), kinds)
    return np.where(random.random(count) < 0.2, np.roll(numbers, 1) - steps, numbers)
