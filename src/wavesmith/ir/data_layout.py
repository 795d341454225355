"""A module's `target datalayout`, where it differs from AMDGPU's own, which `types` has built in.

What the string leaves out is AMDGPU's, as it is to llc. Other alignments are honoured: they move
the fields of structs, and are the default of accesses, allocas and variables. A type that would
have another size is refused.
"""

from wavesmith.errors import Error
from wavesmith.ir import types
from wavesmith.ir.types import Type
from wavesmith.typed import Final, final

# Mangling, native and non-integral types, and defaults that the text of a module spells out.
_NO_EFFECT: Final = ("m:", "n", "S", "A", "G", "F")
_NEUTRAL: Final = ("", "e", "P0")


@final
class DataLayout:
    def __init__(self, text: str) -> None:
        self.integers = {1: 1, 8: 1, 16: 2, 32: 4, 64: 8}  # alignments in bytes, by bits
        self.aligns: dict[str, int] = {}  # by "f32", "v96", "p1" and the like
        self.pointer_bits: dict[int, list[int]] = {}  # by space: of the pointer, and of an index
        for entry in text.split("-"):
            if entry not in _NEUTRAL and not entry.startswith(_NO_EFFECT):
                self._read(entry)

    def _read(self, entry: str) -> None:
        kind, cells = entry[0], entry[1:].split(":")
        cells[0] = cells[0] or "0"
        numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
        at = 2 if kind == "p" else 1  # where the alignment is
        if kind not in "ifvpa" or len(numbers) != len(cells) or len(numbers) <= at:
            raise Error(f"unsupported in the data layout: {entry[:40]!r}")
        align = numbers[at] >> 3
        if numbers[at] & 7 or align & (align - 1) or not (align or kind == "a"):
            raise Error(f"the data layout's {entry[:40]!r} has no valid alignment")
        if kind == "i":
            self.integers[numbers[0]] = align
        elif kind == "a":
            if align > 1:
                raise Error(f"unsupported in the data layout: {entry!r}, which pads every struct")
        else:
            self.aligns[f"{kind}{numbers[0]}"] = align
        if kind == "p":
            self.pointer_bits[numbers[0]] = [numbers[1], numbers[4 if len(numbers) > 4 else 1]]

    def alignment(self, type: Type) -> int:
        if type.kind == types.INTEGER:
            wider = [bits for bits in self.integers if bits >= type.bits]
            return self.integers[min(wider) if wider else max(self.integers)]
        if type.kind == types.POINTER:
            return self.aligns.get(f"p{type.space}", type.align)
        if type.kind == types.FLOATING or type.kind == types.VECTOR:
            letter = "v" if type.kind == types.VECTOR else "f"
            return self.aligns.get(f"{letter}{type.bits}", type.align)
        return type.align

    def moves_fields(self) -> bool:
        """Whether it aligns some type otherwise than AMDGPU's does."""
        stated = [types.integer(bits) for bits in self.integers]
        stated += [types.pointer(space) for space in self.pointer_bits]
        stated += [types.vector(types.I1, int(key[1:])) for key in self.aligns if key[0] == "v"]
        stated += [types.HALF, types.FLOAT, types.DOUBLE, types.QUAD]
        return any(self.alignment(type) != type.align for type in stated)

    def fault(self, type: Type) -> str:
        """Why a type that is no struct or array cannot be as the layout says."""
        if type.kind == types.POINTER and type.space in self.pointer_bits:
            bits, index = self.pointer_bits[type.space]
            if bits != type.bits or (index != bits and bits <= 64):
                return f"unsupported data layout: {type.text} and its index have {type.bits} bits"
        size = types.align_up(type.stored_bytes, self.alignment(type))
        if size != type.size:
            return f"unsupported data layout: {type.text} takes {type.size} bytes, not {size}"
        return ""
