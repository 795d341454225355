"""SROA, scalar replacement of aggregates: promoting allocas to SSA values.

An alloca whose offsets are all constant is cut wherever an access starts or ends, and each cell
becomes a variable. An access that spans cells, or has another type, goes through a vector of
integers, which legalisation takes apart at no cost. A small alloca with a variable index becomes
one vector variable.
"""

from __future__ import annotations

from math import gcd

from wavesmith.abi.budget import longest_array
from wavesmith.analysis.alias import accessed_type
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.types import Type
from wavesmith.ir.values import Function, Value, undefined
from wavesmith.options import Options
from wavesmith.ordered import bisect_left
from wavesmith.passes.optimise.allocas import SAME_BITS, Address, Usage
from wavesmith.passes.optimise.split_bulk import split_bulk_accesses
from wavesmith.rewrite.edit import Emitter, new_alloca, word
from wavesmith.rewrite.ssa import promote_variables
from wavesmith.typed import Final, final

# A divergent index costs a select for each element, and the vector stays in registers.
MAX_INDEXED_ELEMENTS: Final = 32
MAX_INDEXED_BYTES: Final = 128
INDEXED_BYTES_PER_FUNCTION: Final = 256
_MAX_ROUNDS: Final = 8  # a round frees the allocas whose addresses were kept in the last one's

# It may point to LDS or scratch, so a variable that holds one cannot be a global pointer.
_FLAT: Final = types.pointer(types.FLAT)


def promote_allocas(function: Function) -> bool:
    """Those whose offsets are all constant."""
    rounds = 0
    while rounds < _MAX_ROUNDS and _promote(function, 0):
        rounds += 1
    return rounds > 0


def promote_arrays(function: Function, options: Options) -> bool:
    """Those with variable indices too, as far as the registers have room for them."""
    changed = promote_allocas(function)
    room = min(4 * longest_array(function, options), INDEXED_BYTES_PER_FUNCTION)
    return _promote(function, room) or changed


def _candidates(usage: Usage, room: int) -> list[Value]:
    return [
        alloca
        for alloca in usage.accesses
        if alloca not in usage.indexed or 0 < alloca.aux.size <= min(room, MAX_INDEXED_BYTES)
    ]


def _promote(function: Function, room: int) -> bool:
    usage = Usage(function)
    split = split_bulk_accesses(function, usage, _candidates(usage, room))
    if split:
        usage = Usage(function)
    homes: dict[Value, _Home] = {}
    variables: list[Value] = []
    promoted: set[Value] = set()
    for alloca in _candidates(usage, room):
        home = _Home(alloca, usage)
        if alloca in usage.indexed:
            if not 0 < alloca.aux.size <= min(room, home.unit * MAX_INDEXED_ELEMENTS):
                continue
            room -= alloca.aux.size
        variables += home.variables
        promoted.add(alloca)
        for access in usage.accesses[alloca]:
            homes[access] = home
    if not promoted:
        return split
    for block in function.blocks:
        emitter = Emitter(block)
        for value in emitter.old:
            if value in homes:
                emitter.line = value.line
                homes[value].rewrite(emitter, value, usage.addresses[value.args[0]])
            elif usage.markers.get(value) not in promoted:
                emitter.keep(value)
    promote_variables(function, variables)
    return True


@final
class _Home:
    """The variables that take the place of one alloca."""

    def __init__(self, alloca: Value, usage: Usage) -> None:
        self.indexed = alloca in usage.indexed
        self.unit = 8  # the bytes that divide every offset, scale and size
        spans: dict[tuple[int, int], Type] = {}
        for access in usage.accesses[alloca]:
            address, type = usage.addresses[access.args[0]], accessed_type(access)
            span = (address.offset, address.offset + type.stored_bytes)
            if span not in spans or type is _FLAT:
                spans[span] = type
            self.unit = gcd(self.unit, address.offset, type.stored_bytes)
            self.unit = gcd(self.unit, *[scale for _, scale in address.terms])
        self.cuts = sorted({cut for span in spans for cut in span})
        if self.indexed:
            same = [type for type in spans.values() if type.bits == 8 * self.unit]
            element = (
                same[0].scalar if same and same[0].count == 1 else types.integer(8 * self.unit)
            )
            element = _FLAT if element in SAME_BITS and _FLAT in same else element
            cells = [types.vector(element, max(-(-alloca.aux.size // self.unit), 1))]
        else:
            cells = [
                spans.get((start, end)) or _integers(end - start)
                for start, end in zip(self.cuts, self.cuts[1:], strict=False)
            ]
        # A cell must hold every bit of a wider store, which an i1 or an i20 cannot.
        exact = len({accessed_type(access) for access in usage.accesses[alloca]}) == 1
        cells = [
            c if (exact and c.bits < 8) or c.bits % 8 == 0 else _integers(c.stored_bytes)
            for c in cells
        ]
        self.variables = [new_alloca(cell, 1) for cell in cells]
        for variable in self.variables:
            variable.name, variable.line = alloca.name, alloca.line

    def rewrite(self, emitter: Emitter, access: Value, address: Address) -> None:
        if self.indexed:
            self._rewrite_indexed(emitter, access, address)
            return
        first = bisect_left(self.cuts, address.offset)
        last = bisect_left(self.cuts, address.offset + accessed_type(access).stored_bytes)
        cells = self.variables[first:last]
        if access.op == op.LOAD:
            parts = [emitter.load(cell.aux, cell) for cell in cells]
            access.replacement = _regroup(emitter, parts, [access.type])[0]
            return
        parts = _regroup(emitter, [access.args[1]], [cell.aux for cell in cells])
        for cell, part in zip(cells, parts, strict=True):
            emitter.store(cell, part)

    def _rewrite_indexed(self, emitter: Emitter, access: Value, address: Address) -> None:
        variable = self.variables[0]
        element = variable.aux.element
        count = accessed_type(access).stored_bytes // self.unit
        indices = [self._index(emitter, address, step) for step in range(count)]
        vector = emitter.load(variable.aux, variable)
        if access.op == op.LOAD:
            parts = [emitter.emit(op.EXTRACTELEMENT, element, [vector, index]) for index in indices]
            access.replacement = _regroup(emitter, parts, [access.type])[0]
            return
        parts = _regroup(emitter, [access.args[1]], [element] * count)
        for index, part in zip(indices, parts, strict=True):
            vector = emitter.emit(op.INSERTELEMENT, vector.type, [vector, part, index])
        emitter.store(variable, vector)

    def _index(self, emitter: Emitter, address: Address, step: int) -> Value:
        total = word(address.offset // self.unit + step)
        for index, scale in address.terms:
            term = emitter.cast(op.TRUNC if index.type.bits > 32 else op.SEXT, index, types.I32)
            if scale != self.unit:
                term = emitter.emit(op.MUL, types.I32, [term, word(scale // self.unit)])
            total = emitter.emit(op.ADD, types.I32, [term, total])
        return total


def _integers(size: int, unit: int = 0) -> Type:
    """An integer, or a vector of integers of `unit` bytes, that has this many bytes."""
    unit = unit or gcd(size, 4)
    element = types.integer(8 * unit)
    return element if size == unit else types.vector(element, size // unit)


def _without_pointers(type: Type) -> Type:
    if type.scalar.kind != types.POINTER:
        return type
    element = types.integer(type.scalar.bits)
    return types.vector(element, type.count) if type.kind == types.VECTOR else element


def _reinterpret(emitter: Emitter, value: Value, type: Type) -> Value:
    """The value that a load of `type` gives after a store of `value`, which has as many bytes."""
    if value.type is type:
        return value
    if value.type in SAME_BITS and type in SAME_BITS:
        return emitter.cast(op.ADDRSPACECAST, value, type)
    value = emitter.cast(op.PTRTOINT, value, _without_pointers(value.type))
    if value.type.bits != type.bits:
        value = emitter.cast(op.BITCAST, value, types.integer(value.type.bits))
        resize = op.ZEXT if value.type.bits < type.bits else op.TRUNC
        value = emitter.cast(resize, value, types.integer(type.bits))
    return emitter.cast(op.INTTOPTR, emitter.cast(op.BITCAST, value, _without_pointers(type)), type)


def _regroup(emitter: Emitter, parts: list[Value], wanted: list[Type]) -> list[Value]:
    """The same bytes, as values of other types."""
    if len(parts) == 1 and len(wanted) == 1:
        return [_reinterpret(emitter, parts[0], wanted[0])]
    unit = gcd(4, *[type.stored_bytes for type in wanted + [part.type for part in parts]])
    element = _integers(unit)
    pieces: list[Value] = []
    for part in parts:
        whole = _reinterpret(emitter, part, _integers(part.type.stored_bytes, unit))
        if whole.type is element:
            pieces.append(whole)
        else:
            count = whole.type.count
            pieces += [
                emitter.emit(op.EXTRACTELEMENT, element, [whole, word(n)]) for n in range(count)
            ]
    pieces.reverse()
    results: list[Value] = []
    for type in wanted:
        shape = _integers(type.stored_bytes, unit)
        whole = pieces.pop() if shape is element else undefined(shape)
        for index in range(0 if shape is element else shape.count):
            whole = emitter.emit(op.INSERTELEMENT, shape, [whole, pieces.pop(), word(index)])
        results.append(_reinterpret(emitter, whole, type))
    return results
