"""Masked loads, stores, gathers and scatters, as a branch around each element's access."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, POINTER, VECTOR, VOID, align_at, vector
from wavesmith.ir.values import Access, Value, constant
from wavesmith.passes.legalise.splice import Splice
from wavesmith.typed import Final

# By intrinsic: where its address is among the operands. The data of a store comes before it.
INTRINSICS: Final = {
    "llvm.masked.load": 0,
    "llvm.masked.gather": 0,
    "llvm.masked.store": 1,
    "llvm.masked.scatter": 1,
}


def expand(code: Splice, call: Value) -> Value:
    """Returns the vector that was loaded or stored."""
    place, mask, data, align = _operands(code, call)
    for index in range(data.type.count):
        join = code.begin_if(code.element(mask, index))
        made = _access(code, call.type is VOID, place, data, index, align)
        code.end_if(join)
        if made is not data:
            data = code.emit(op.PHI, data.type, [data, made])
    return data


def _operands(code: Splice, call: Value) -> tuple[Value, Value, Value, int]:
    """Before LLVM 22 the alignment is an operand after the address; since then, an attribute."""
    assert call.site is not None
    at, args = INTRINSICS[call.symbol], call.args.copy()
    if len(args) in (3, 4):
        align = int(call.site.parameters[at].words.get("align", "1"))
        if len(args) == 4:
            align = max(args.pop(at + 1).imm, 1)
        place, mask, data = args[at], args[at + 1], args[0 if at else 2]
        type = data.type
        fits = (
            type.kind == VECTOR
            and type.element.bits % 8 == 0
            and call.type is (VOID if at else type)
            and mask.type is vector(I1, type.count)
            and place.type.scalar.kind == POINTER
            and place.type.count in (1, type.count)
        )
        if fits:
            return place, mask, data, align & -align
    raise code.function.error(f"unsupported operands for {call.symbol}", call)


def _access(code: Splice, stores: bool, place: Value, data: Value, index: int, align: int) -> Value:
    """Load or store one element. Returns the vector as it is afterwards."""
    element = data.type.element
    if place.type.kind == VECTOR:
        address = code.element(place, index)
    else:
        offset = index * element.stored_bytes
        address, align = code.advanced(place, constant(I32, offset)), align_at(align, offset)
    access = Access(address.type.space, element.bits, align)
    if stores:
        code.access(op.STORE, VOID, [address, code.element(data, index)], access)
        return data
    loaded = code.access(op.LOAD, element, [address], access)
    return code.emit(op.INSERTELEMENT, data.type, [data, loaded, constant(I32, index)])
