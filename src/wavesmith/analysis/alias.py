"""Alias analysis: which accesses may touch the same bytes.

Two are apart if their footprints are: they go to different memories, their pointers are based on
different objects, or their alias scopes say so. They are also apart if the affine difference of
their addresses is never small, but that says nothing of one access's rounds against another's.
None of it covers other work-items, whose stores any operation that `synchronises` may let in.
"""

from __future__ import annotations

from wavesmith.analysis.affine import Affine
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.values import NO_SCOPES, Access, Function, Scopes, Value
from wavesmith.typed import Final, final

# A set of objects is a bit mask. Bit 0 stands for all of those that may overlap.
SHARED: Final = 1
ANYTHING: Final = -1

# What an access may touch in any round: its address space, its objects, its scopes, its `!noalias`.
Footprint = tuple[int, int, Scopes, Scopes]

DEVICE_MEMORY: Final = 0
ALL_MEMORIES: Final = (DEVICE_MEMORY, 1, 2)
_MEMORIES: Final = {
    types.FLAT: ALL_MEMORIES,
    types.LOCAL: (1,),
    types.REGION: (1,),
    types.PRIVATE: (2,),
}
_KEEP_ORIGIN: Final = frozenset([op.GEP, op.BITCAST, op.ADDRSPACECAST, op.FREEZE])


def memories(space: int) -> tuple[int, ...]:
    """Which of device memory, LDS and scratch an address space reaches."""
    return _MEMORIES.get(space, (DEVICE_MEMORY,))


def spaces_overlap(first: int, second: int) -> bool:
    return first == second or types.FLAT in (first, second) or memories(first) == memories(second)


def footprint(access: Access, objects: int = ANYTHING) -> Footprint:
    """Legal form has no pointers, and so no objects."""
    return access.space, objects, access.scopes, access.noalias


def unscoped(space: int, objects: int) -> Footprint:
    return space, objects, NO_SCOPES, NO_SCOPES


def footprints_overlap(first: Footprint, second: Footprint) -> bool:
    if not first[1] & second[1] or not spaces_overlap(first[0], second[0]):
        return False
    return not _excludes(first[3], second[2]) and not _excludes(second[3], first[2])


def _excludes(noalias: Scopes, scopes: Scopes) -> bool:
    """Whether it lists all of the scopes of some domain."""
    if not noalias or noalias.isdisjoint(scopes):
        return False
    return {domain for domain, _ in scopes} != {domain for domain, _ in scopes - noalias}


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
    """Answers for one function in source form, as long as its pointers stay as they are."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.affine = Affine(False)
        self.origins: dict[Value, int] | None = None

    def footprint(self, access: Value) -> Footprint:
        assert access.access is not None
        return footprint(access.access, self._objects(access.args[0]))

    def stores(self, writer: Value) -> list[Footprint]:
        """Where an operation with WRITES may itself store."""
        if op.is_memory_write(writer.op):
            return [self.footprint(writer)]
        if writer.op != op.CALL and writer.op != op.ASM:
            return []
        name = writer.symbol
        if not name.startswith("llvm.") or not find_intrinsic(name).signature:
            return [unscoped(types.FLAT, ANYTHING)]
        args = writer.args[:1] if name.startswith("llvm.mem") else writer.args
        found = [
            unscoped(a.type.space, self._objects(a)) for a in args if a.type.kind == types.POINTER
        ]
        by_descriptor = ("buffer." in name and ".ptr." not in name) or ".image." in name
        return [*found, unscoped(types.GLOBAL, ANYTHING)] if by_descriptor else found

    def may_alias(self, first: Value, second: Value) -> bool:
        """Of loads and stores, while the values that both addresses come from stay the same."""
        if not footprints_overlap(self.footprint(first), self.footprint(second)):
            return False
        start, other = first.args[0], second.args[0]
        if start.type is not other.type:
            return True
        low, high = self.affine.form(other).plus(self.affine.form(start), -1).bounds()
        half = 1 << (63 if start.type.bits == 64 else 31)  # from there on, it wraps
        is_after = accessed_type(first).stored_bytes <= low and high < half
        is_before = -half < low and high <= -accessed_type(second).stored_bytes
        return not is_after and not is_before

    def clobbers(self, writer: Value, access: Value) -> bool:
        """Whether an operation with WRITES may change the bytes of an access."""
        if synchronises(writer):
            return True
        if writer.op == op.STORE:
            return self.may_alias(writer, access)
        return any(footprints_overlap(each, self.footprint(access)) for each in self.stores(writer))

    def location(self, access: Value) -> object:
        """A key that loads and stores of the same type and address share."""
        form = self.affine.form(access.args[0])
        return access.args[0].type, accessed_type(access), form.shape(), form.constant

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
        values = function.operations()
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
        self.stores: set[Footprint] | None = None
        self.synchronise = any(map(synchronises, self.values))

    def clobber(self, access: Value) -> bool:
        """In any round."""
        if self.synchronise:
            return True
        if self.stores is None:
            self.stores = {each for value in self.values for each in self.aliases.stores(value)}
        mine = self.aliases.footprint(access)
        return any(footprints_overlap(each, mine) for each in self.stores)
