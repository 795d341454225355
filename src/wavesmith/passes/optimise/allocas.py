"""Putting allocas in their one normal form, and finding how each is used."""

from __future__ import annotations

from wavesmith.analysis.alias import accessed_type
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.intrinsics import COPIES_AND_FILLS
from wavesmith.ir.syntax.upgrades import LIFETIME_END, LIFETIME_START, marker_site
from wavesmith.ir.values import Function, Value, gep_steps, resolve
from wavesmith.rewrite.edit import Emitter, is_plain_access, new_alloca, signed
from wavesmith.typed import Final, final

MAX_BULK_BYTES: Final = 1024  # of a memcpy, a memset or an aggregate that is taken apart
# HIP's kernels store their global pointers, and load them back as flat ones.
SAME_BITS: Final = [types.pointer(space) for space in (types.FLAT, types.GLOBAL, types.CONSTANT)]


def normalise_allocas(function: Function) -> bool:
    """Move allocas to the private address space, and make a constant count part of the type."""
    changed = False
    for block in function.blocks:
        if not [value for value in block.body if value.op == op.ALLOCA and not _is_normal(value)]:
            continue
        changed = True
        emitter = Emitter(block)
        for value in emitter.old:
            if value.op != op.ALLOCA or _is_normal(value):
                emitter.keep(value)
                continue
            assert value.access is not None
            alloca = block.append(new_alloca(value.aux, value.access.align))
            alloca.name, alloca.line = value.name, value.line
            if value.args and value.args[0].op == op.CONST:
                alloca.aux = types.array(value.aux, value.args[0].imm)
            else:
                alloca.args = value.args
            emitter.line = value.line
            value.replacement = emitter.cast(op.ADDRSPACECAST, alloca, value.type)
    if changed:
        function.sweep()
    return changed


def _is_normal(alloca: Value) -> bool:
    """One that is neither flat nor private is left for legalisation to refuse."""
    if alloca.type.space != types.PRIVATE:
        return alloca.type.space != types.FLAT
    return not alloca.args or alloca.args[0].op != op.CONST


def is_marker(value: Value) -> bool:
    """Whether it starts or ends the lifetime of an alloca."""
    return value.op == op.CALL and value.symbol in (LIFETIME_START, LIFETIME_END)


def emit_marker(emitter: Emitter, symbol: str, alloca: Value) -> None:
    marker = emitter.emit(op.CALL, types.VOID, [alloca])
    marker.symbol, marker.flags, marker.site = symbol, op.WRITES, marker_site()


def underlying(pointer: Value) -> Value:
    """What it is a cast of, or an offset from."""
    pointer = resolve(pointer)
    while pointer.op == op.GEP or _is_view(pointer):
        pointer = resolve(pointer.args[0])
    return pointer


@final
class Address:
    """An alloca, plus `offset`, plus each term's sign-extended index times its scale."""

    def __init__(self, base: Value, offset: int, terms: list[tuple[Value, int]]) -> None:
        self.base = base
        self.offset = offset
        self.terms = terms

    def indexed(self, gep: Value) -> Address:
        offset, terms = self.offset, self.terms
        for position, scale in gep_steps(gep):
            index = gep.args[position]
            if position == 0 or index.op == op.CONST:
                offset += scale * (signed(index) if position else 1)
            elif scale:
                terms = [*terms, (index, scale)]
        return Address(self.base, offset, terms)


@final
class Usage:
    """The accesses to the allocas that are only loaded, stored, copied and filled."""

    def __init__(self, function: Function) -> None:
        allocas = [v for v in function.blocks[0].body if v.op == op.ALLOCA and not v.args]
        self.addresses = {alloca: Address(alloca, 0, []) for alloca in allocas}
        self.accesses: dict[Value, list[Value]] = {alloca: [] for alloca in allocas}
        self.markers: dict[Value, Value] = {}  # each with its alloca
        self.indexed: set[Value] = set()  # the allocas that have a variable index somewhere
        if allocas:
            for block in function.blocks:
                for value in block.body:
                    self._visit(value)
            for block in function.blocks:
                for phi in block.phis:
                    self._visit(phi)

    def _visit(self, value: Value) -> None:
        for position in range(len(value.args)):
            address = self.addresses.get(value.args[position])
            if address is None:
                continue
            if value.op == op.GEP and value.type.kind == types.POINTER:
                self.addresses[value] = address.indexed(value)
            elif _is_view(value):
                self.addresses[value] = address
            elif is_marker(value):
                self.markers[value] = address.base
            elif not _is_access(value, position, address):
                self.accesses.pop(address.base, None)
            elif address.base in self.accesses:
                self.accesses[address.base].append(value)
                if address.terms:
                    self.indexed.add(address.base)


def _is_view(value: Value) -> bool:
    casts = value.op == op.ADDRSPACECAST or value.op == op.BITCAST
    return casts and value.type.kind == types.POINTER and value.type.space in (0, types.PRIVATE)


def _is_access(value: Value, position: int, address: Address) -> bool:
    if is_plain_access(value) and position == 0:
        type = accessed_type(value)
        size = type.stored_bytes
        if type.kind >= types.ARRAY and size > MAX_BULK_BYTES:
            return False
    elif value.op == op.CALL and value.symbol in COPIES_AND_FILLS:
        length, volatile = value.args[2], value.args[3]
        size = length.imm
        if length.op != op.CONST or size > MAX_BULK_BYTES or volatile.imm:
            return False
        if "memset" in value.symbol and value.args[1].type is not types.I8:
            return False
    else:
        return False
    return bool(address.terms) or 0 <= address.offset <= address.base.aux.size - size
