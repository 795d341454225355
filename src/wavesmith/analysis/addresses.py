"""Taking addresses apart, and telling which of them may overlap."""

from __future__ import annotations

from typing import Final, final

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.bit_patterns import signed
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.values import Function, Value

# An origin is a set of objects, as a bit mask. Bit 0 stands for all of those that may overlap.
SHARED: Final = 1
ANYTHING: Final = -1

_KEEP_ORIGIN: Final = frozenset([op.GEP, op.BITCAST, op.ADDRSPACECAST, op.FREEZE])
_GLOBAL_SPACES: Final = frozenset([
    types.GLOBAL, types.CONSTANT, types.CONSTANT_32, types.BUFFER_FAT, types.BUFFER_RESOURCE,
    types.BUFFER_STRIDED,
])  # fmt: skip


@final
class Address:
    """`base`, plus `offset`, plus each term's sign-extended index times its scale."""

    def __init__(self, base: Value, offset: int, terms: list[tuple[Value, int]]) -> None:
        self.base = base
        self.offset = offset
        self.terms = terms

    def indexed(self, gep: Value) -> Address:
        offset, terms = self.offset, self.terms
        type = gep.aux
        for position in range(1, len(gep.args)):
            index = gep.args[position]
            if position > 1 and type.kind == types.STRUCT:
                offset += type.offsets[index.imm]
                type = type.members[index.imm]
                continue
            if position > 1:
                type = type.element
            if index.op == op.CONST:
                offset += signed(index.imm, index.type.bits) * type.size
            elif type.size:
                terms = [*terms, (index, type.size)]
        return Address(self.base, offset, terms)


def address_of(pointer: Value, max_steps: int = 8) -> Address:
    chain: list[Value] = []
    while pointer.op == op.GEP and len(chain) < max_steps:
        chain.append(pointer)
        pointer = pointer.args[0]
    address = Address(pointer, 0, [])
    while chain:
        address = address.indexed(chain.pop())
    return address


def spaces_overlap(first: int, second: int) -> bool:
    if first == second or types.FLAT in (first, second):
        return True
    return first in _GLOBAL_SPACES and second in _GLOBAL_SPACES


def may_be_global(space: int) -> bool:
    return spaces_overlap(space, types.GLOBAL)


@final
class Origins:
    """Which objects each pointer of a swept function may be based on.

    Each alloca and each `noalias` argument is an object of its own. Pointers that were loaded, or
    made from integers, may be based on anything.
    """

    def __init__(self, function: Function) -> None:
        self.masks = [0] * function.value_count
        self.next_bit = SHARED << 1
        for argument, attributes in zip(function.arguments, function.parameters, strict=True):
            self.masks[argument.id] = self._new() if "noalias" in attributes.words else SHARED
        pointers = [
            value
            for block in function.blocks
            for value in block.phis + block.body
            if value.type.kind == types.POINTER
        ]
        for value in pointers:
            self.masks[value.id] = self._new() if value.op == op.ALLOCA else self._derive(value)
        changed = any(value.op == op.PHI for value in pointers)
        while changed:
            changed = False
            for value in pointers:
                if value.op != op.ALLOCA and self._derive(value) != self.masks[value.id]:
                    self.masks[value.id] = self._derive(value)
                    changed = True

    def _new(self) -> int:
        self.next_bit <<= 1
        return self.next_bit >> 1

    def _derive(self, value: Value) -> int:
        if value.op in _KEEP_ORIGIN or value.symbol == "llvm.amdgcn.make.buffer.rsrc":
            return self.of(value.args[0])
        if value.op != op.PHI and value.op != op.SELECT:
            return ANYTHING
        mask = 0
        for arg in value.args:
            if arg.type is value.type:
                mask |= self.of(arg)
        return mask

    def of(self, pointer: Value) -> int:
        if pointer.type.kind != types.POINTER:
            return ANYTHING
        if pointer.block is None and pointer.op != op.ARGUMENT:
            return SHARED
        return self.masks[pointer.id]

    def written(self, value: Value, space: int) -> int:
        """The objects in this address space that an operation with WRITES may itself store to."""
        if op.is_memory_write(value.op):
            pointer = value.args[0]
            return self.of(pointer) if spaces_overlap(pointer.type.space, space) else 0
        if value.op != op.CALL and value.op != op.ASM:
            return 0
        if not value.symbol.startswith("llvm.") or not find_intrinsic(value.symbol).signature:
            return ANYTHING
        mask = 0
        for arg in value.args[:1] if value.symbol.startswith("llvm.mem") else value.args:
            if arg.type.kind == types.POINTER and spaces_overlap(arg.type.space, space):
                mask |= self.of(arg)
        by_descriptor = ".buffer." in value.symbol and ".ptr." not in value.symbol
        return ANYTHING if by_descriptor and may_be_global(space) else mask


def synchronises(value: Value) -> bool:
    """Whether an operation with WRITES may make other work-items' stores visible."""
    if value.access is not None:
        return value.access.ordering != 0
    if value.op != op.CALL and value.op != op.ASM:
        return False
    return value.flags & op.CONVERGENT != 0 or "atomic" in value.symbol
