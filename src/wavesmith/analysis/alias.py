"""Alias analysis: which accesses may touch the same bytes. For source and legal form.

Two are apart if their address spaces are, if their pointers are based on different objects, or if
the affine difference of their addresses is never small. The last says nothing of one access's
rounds against each other, and nothing of other work-items, whose stores any operation that
`synchronises` may let in.
"""

from __future__ import annotations

from typing import Final, final

from wavesmith.analysis.affine import Affine
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.values import Function, Value

# A set of objects is a bit mask. Bit 0 stands for all of those that may overlap.
SHARED: Final = 1
ANYTHING: Final = -1

# What an access may touch in any round: its address space, and its objects.
Footprint = tuple[int, int]

_KEEP_ORIGIN: Final = frozenset([op.GEP, op.BITCAST, op.ADDRSPACECAST, op.FREEZE])
_GLOBAL_SPACES: Final = frozenset([
    types.GLOBAL, types.CONSTANT, types.CONSTANT_32, types.BUFFER_FAT, types.BUFFER_RESOURCE,
    types.BUFFER_STRIDED,
])  # fmt: skip


def spaces_overlap(first: int, second: int) -> bool:
    if first == second or types.FLAT in (first, second):
        return True
    return first in _GLOBAL_SPACES and second in _GLOBAL_SPACES


def footprints_overlap(first: Footprint, second: Footprint) -> bool:
    return first[1] & second[1] != 0 and spaces_overlap(first[0], second[0])


def accessed_type(access: Value) -> types.Type:
    return access.type if access.op == op.LOAD else access.args[1].type


def synchronises(value: Value) -> bool:
    """Whether an operation with WRITES may make other work-items' stores visible."""
    if value.access is not None:
        return value.access.ordering != 0
    if value.op != op.CALL and value.op != op.ASM:
        return False
    return value.flags & op.CONVERGENT != 0 or "atomic" in value.symbol


@final
class Aliases:
    """Answers for one function, as long as its pointers stay as they are."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.affine = Affine(function.legal)
        self.origins: dict[Value, int] | None = None

    def footprint(self, access: Value) -> Footprint:
        """Of a load, a store or an atomic; in legal form, of anything that has an `access`."""
        assert access.access is not None
        objects = ANYTHING if self.function.legal else self._objects(access.args[0])
        return access.access.space, objects

    def stores(self, writer: Value) -> list[Footprint]:
        """Where an operation with WRITES may itself store. For source form."""
        if op.is_memory_write(writer.op):
            return [self.footprint(writer)]
        if writer.op != op.CALL and writer.op != op.ASM:
            return []
        name = writer.symbol
        if not name.startswith("llvm.") or not find_intrinsic(name).signature:
            return [(types.FLAT, ANYTHING)]
        args = writer.args[:1] if name.startswith("llvm.mem") else writer.args
        found = [(a.type.space, self._objects(a)) for a in args if a.type.kind == types.POINTER]
        by_descriptor = ".buffer." in name and ".ptr." not in name
        return [*found, (types.GLOBAL, ANYTHING)] if by_descriptor else found

    def may_alias(self, first: Value, second: Value) -> bool:
        """Of two accesses, while the values that both addresses come from stay the same."""
        if not footprints_overlap(self.footprint(first), self.footprint(second)):
            return False
        if not op.is_load_or_store(first.op) or not op.is_load_or_store(second.op):
            return True
        assert first.access is not None and second.access is not None
        if first.access.space != second.access.space:
            return True
        start, other = self.affine.form(first.args[0]), self.affine.form(second.args[0])
        low, high = other.plus(start, -1).bounds()
        half = 1 << (63 if types.pointer(first.access.space).bits == 64 else 31)  # then it wraps
        is_after = self._bytes(first) <= low and high < half
        return not is_after and not (-half < low and high <= -self._bytes(second))

    def clobbers(self, writer: Value, access: Value) -> bool:
        """Whether an operation with WRITES may change the bytes of an access. For source form."""
        if synchronises(writer):
            return True
        if writer.op == op.STORE:
            return self.may_alias(writer, access)
        return any(footprints_overlap(each, self.footprint(access)) for each in self.stores(writer))

    def location(self, access: Value) -> object:
        """A key that loads and stores of the same type and address share."""
        form = self.affine.form(access.args[0])
        return access.args[0].type, accessed_type(access), form.shape(), form.constant

    def _bytes(self, access: Value) -> int:
        assert access.access is not None
        return (
            access.access.bits >> 3 if self.function.legal else accessed_type(access).stored_bytes
        )

    def _objects(self, pointer: Value) -> int:
        """Each alloca and each `noalias` argument is an object of its own.

        Pointers that were loaded, or made from integers, may be based on anything.
        """
        if self.origins is None:
            self.origins = {}
            self._find_origins(self.origins)
        if pointer.type.kind != types.POINTER:
            return ANYTHING
        return self.origins.get(pointer, SHARED if pointer.block is None else ANYTHING)

    def _find_origins(self, origins: dict[Value, int]) -> None:
        function = self.function
        values = [value for block in function.blocks for value in block.phis + block.body]
        derived = [v for v in values if v.type.kind == types.POINTER and v.op != op.ALLOCA]
        own = [a for a in function.arguments if "noalias" in function.parameters[a.imm].words]
        for number, value in enumerate(own + [v for v in values if v.op == op.ALLOCA]):
            origins[value] = SHARED << 1 + number
        origins.update(dict.fromkeys(derived, 0))
        changed, has_phis = True, any(value.op == op.PHI for value in derived)
        while changed:
            changed = False
            for value in derived:
                mask = self._derive(value)
                changed = changed or (has_phis and mask != origins[value])
                origins[value] = mask

    def _derive(self, value: Value) -> int:
        if value.op in _KEEP_ORIGIN or value.symbol == "llvm.amdgcn.make.buffer.rsrc":
            return self._objects(value.args[0])
        if value.op != op.PHI and value.op != op.SELECT:
            return ANYTHING
        mask = 0
        for arg in value.args:
            if arg.type is value.type:
                mask |= self._objects(arg)
        return mask


@final
class Writers:
    """The operations with WRITES among some, and whether any may change what a load reads."""

    def __init__(self, aliases: Aliases, values: list[Value]) -> None:
        self.aliases = aliases
        self.values = [value for value in values if value.flags & op.WRITES]
        self.synchronise = any(map(synchronises, self.values))
        self.stores = {each for value in self.values for each in aliases.stores(value)}

    def clobber(self, access: Value) -> bool:
        """In any round."""
        mine = self.aliases.footprint(access)
        return self.synchronise or any(footprints_overlap(each, mine) for each in self.stores)
