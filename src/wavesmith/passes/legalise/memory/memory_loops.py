"""memcpy, memmove and memset, as loads and stores.

A short constant length is done in line, with all loads before all stores. Any other takes a loop
over blocks of 16 bytes and then the bytes that are left; backwards, if a move needs that.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.types import I32, I64, VOID, Type, align_at, integer, pointer, vector
from wavesmith.ir.values import Access, Value, constant
from wavesmith.passes.legalise.splice import Splice
from wavesmith.typed import Final, final

_BLOCK: Final = 16
_LONGEST_IN_LINE: Final = 256


@final
class _Transfer:
    def __init__(self, code: Splice, call: Value) -> None:
        assert call.site is not None
        self.code = code
        self.destination, self.source = call.args[0], call.args[1]
        self.fills = call.symbol.startswith("llvm.memset")
        self.volatile = call.args[3].imm != 0
        self.aligns = [int(given.words.get("align", "1")) for given in call.site.parameters[:2]]

    def _access(self, position: int, type: Type, multiple: int) -> Access:
        space = (self.source if position else self.destination).type.space
        access = Access(space, type.bits, align_at(self.aligns[position], multiple))
        access.volatile = self.volatile
        access.invariant = space == types.CONSTANT and position == 1 and not self.volatile
        return access

    def read(self, offset: Value, size: int, multiple: int) -> Value:
        """`size` bytes at an offset that is a multiple of `multiple`."""
        code = self.code
        type = integer(8 * size) if size <= 4 else vector(I32, size // 4)
        if not self.fills:
            address = code.advanced(self.source, offset)
            return code.access(op.LOAD, type, [address], self._access(1, type, multiple))
        dword = code.binary(op.MUL, code.cast(op.ZEXT, self.source, I32), 0x01010101)
        if size <= 4:
            return code.cast(op.TRUNC, dword, type)
        single = code.cast(op.BITCAST, dword, vector(I32, 1))
        return code.emit(op.SHUFFLEVECTOR, type, [single, single, constant(type, 0)])

    def write(self, offset: Value, data: Value, multiple: int) -> None:
        address = self.code.advanced(self.destination, offset)
        self.code.access(op.STORE, VOID, [address, data], self._access(0, data.type, multiple))

    def in_line(self, start: int, end: int) -> None:
        pieces: list[tuple[int, Value]] = []
        while start < end:
            size = min((end - start) & -4, _BLOCK) or min(end - start, 2)
            pieces.append((start, self.read(constant(I64, start), size, start)))
            start += size
        for offset, data in pieces:
            self.write(constant(I64, offset), data, offset)

    def span(self, start: Value, end: Value, size: int, backwards: bool) -> None:
        code = self.code
        if end.op == op.CONST and end.imm - start.imm <= _LONGEST_IN_LINE:
            self.in_line(start.imm, end.imm)
            return
        join = code.begin_if(code.compare(op.NE, start, end))
        first, last = (end, start) if backwards else (start, end)
        phis = code.begin_loop([first])
        following = code.binary(op.ADD, phis[0], -size if backwards else size)
        offset = code.cast(op.ZEXT, following if backwards else phis[0], I64)
        self.write(offset, self.read(offset, size, size), size)
        code.end_loop(phis, [following], code.compare(op.NE, following, last))
        code.end_if(join)

    def run(self, length: Value, backwards: bool) -> None:
        if length.op == op.CONST:
            middle = constant(length.type, length.imm & -_BLOCK)
        else:
            middle = self.code.binary(op.AND, length, -_BLOCK)
        if backwards:
            self.span(middle, length, 1, True)
        self.span(constant(length.type, 0), middle, _BLOCK, backwards)
        if not backwards:
            self.span(middle, length, 1, False)


def expand(code: Splice, call: Value) -> None:
    transfer, length = _Transfer(code, call), call.args[2]
    if length.op == op.CONST and length.imm <= _LONGEST_IN_LINE:
        transfer.in_line(0, length.imm)
        return
    if length.op == op.CONST and length.imm >> 32 == 0:
        length = constant(I32, length.imm)
    ends = call.args[:2]
    spaces = [end.type.space for end in ends]
    are_wide = ends[0].type.bits == ends[1].type.bits == 64
    may_overlap = spaces[0] == spaces[1] or types.FLAT in spaces or are_wide
    if call.symbol != "llvm.memmove" or not may_overlap:
        transfer.run(length, False)
        return
    if spaces[0] != spaces[1]:
        ends = [code.cast(op.ADDRSPACECAST, end, pointer(types.FLAT)) for end in ends]
    otherwise = code.begin_if(code.compare(op.UGT, ends[0], ends[1]))
    transfer.run(length, True)
    join = code.begin_else(otherwise)
    transfer.run(length, False)
    code.end_if(join)
