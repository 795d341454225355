"""The instructions of one processor, made from their rows as they are asked for."""

from wavesmith.lazy import re
from wavesmith.target.catalog import Processor
from wavesmith.target.features import Feature
from wavesmith.target.forms import dual, graphics, memory, packed, scalar, vector
from wavesmith.target.forms.builder import Chip
from wavesmith.target.instructions import Flag, Form, Instruction, Variant
from wavesmith.target.table import Row, all_rows, by_name, row_named
from wavesmith.typed import Callable, Final, final

_VECTOR: Final = Flag.VALU | Flag.READS_EXEC
_MATRIX: Final = _VECTOR | Flag.PACKED | Flag.MATRIX

# By format: the flags that it implies, and what derives its forms.
_FORMATS: Final[dict[str, tuple[int, Callable[[Chip, Instruction, Row], None]]]] = {
    "sop1": (Flag.SALU, scalar.add_alu_form),
    "sop2": (Flag.SALU, scalar.add_alu_form),
    "sopk": (Flag.SALU, scalar.add_alu_form),
    "sopc": (Flag.SALU, scalar.add_alu_form),
    "sopp": (Flag.SALU, scalar.add_alu_form),
    "smem": (Flag.SMEM, scalar.add_memory_forms),
    "prefetch": (Flag.SMEM, scalar.add_prefetch_form),
    "vop1": (_VECTOR, vector.add_forms),
    "vop2": (_VECTOR, vector.add_forms),
    "vop3": (_VECTOR, vector.add_forms),
    "vopc": (_VECTOR | Flag.COMPARE, vector.add_forms),
    "vop3p": (_VECTOR | Flag.PACKED, packed.add_packed_forms),
    "mix": (_VECTOR | Flag.PACKED, packed.add_packed_forms),
    "vopd": (_VECTOR, dual.add_half_form),
    "mfma": (_MATRIX, packed.add_mfma_form),
    "wmma": (_MATRIX, packed.add_wmma_form),
    "scales": (_VECTOR, packed.add_scales_form),
    "ds": (Flag.LDS | Flag.READS_EXEC, memory.add_lds_form),
    "mubuf": (Flag.BUFFER | Flag.READS_EXEC, memory.add_buffer_forms),
    "mtbuf": (Flag.BUFFER | Flag.READS_EXEC, memory.add_buffer_forms),
    "flat": (Flag.FLAT | Flag.READS_EXEC, memory.add_flat_forms),
    "global": (Flag.GLOBAL | Flag.READS_EXEC, memory.add_flat_forms),
    "scratch": (Flag.SCRATCH | Flag.READS_EXEC, memory.add_flat_forms),
    "tensor": (Flag.TENSOR, memory.add_tensor_forms),
    "mimg": (Flag.IMAGE | Flag.READS_EXEC, graphics.add_image_forms),
    "sample": (Flag.IMAGE | Flag.SAMPLES | Flag.READS_EXEC, graphics.add_image_forms),
    "exp": (Flag.EXPORT | Flag.READS_EXEC, graphics.add_export_form),
    "vintrp": (_VECTOR | Flag.READS_M0, graphics.add_interpolation_forms),
    "vintrp16": (_VECTOR | Flag.READS_M0, graphics.add_interpolation_forms),
    "vinterp": (_VECTOR, graphics.add_register_interpolation_form),
    "ldsdir": (Flag.LDS_DIRECT | Flag.READS_EXEC | Flag.READS_M0, graphics.add_parameter_load_form),
}

# The notes that set flags. A unit's flag comes from the format, and `lds` is another note.
_FLAG_NOTES: Final = {name: bit for name, bit in by_name(Flag).items() if bit >= Flag.LOADS}
_FLAG_NOTES["atomic"] |= Flag.LOADS | Flag.STORES

# Words of a name that trade places when the first two sources do.
_OPPOSITES: Final = [
    ("lt", "gt"),
    ("le", "ge"),
    ("nlt", "ngt"),
    ("nle", "nge"),
    ("sub", "subrev"),
    ("subb", "subbrev"),
    ("lshl", "lshlrev"),
    ("lshr", "lshrrev"),
    ("ashr", "ashrrev"),
]
_OPPOSITE: Final = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}
_SYMMETRIC_CONDITIONS: Final = ("eq", "ne", "lg", "neq", "nlg", "o", "u")
# The forms that a feature can take away, as `tables/switches.txt` calls them.
_FORM_NAMES: Final = {
    Variant.SDWA: "sdwa",
    Variant.DPP: "dpp",
    Variant.E64_DPP: "dpp",
    Variant.DPP8: "dpp8",
    Variant.E64_DPP8: "dpp8",
    Variant.TO_LDS: "lds",
}


def form_name(name: str, variant: int) -> str:
    return f"{name}:{_FORM_NAMES[variant]}" if variant in _FORM_NAMES else name


def _aliases(row: Row) -> list[str]:
    return row.notes["also"].split(",") if "also" in row.notes else []


@final
class InstructionSet:
    def __init__(self, processor: Processor, wave_size: int, withheld: dict[str, str]) -> None:
        """`withheld` has the pattern of each feature that is turned off."""
        self._withheld = withheld
        self.processor = processor
        self.wave_size = wave_size
        self.chip = Chip(processor, wave_size)
        self._found: dict[str, Instruction | None] = {}
        self._rows: dict[str, Row] = {}  # every row, once `rows` has been called
        self._spellings: dict[str, str] = {}
        self._duals: dict[tuple[str, str, int], Form] = {}

    def find(self, name: str) -> Instruction | None:
        """The instruction of this canonical name."""
        found = self.listed(name)
        return None if found is None or found.flags & Flag.WITHDRAWN else found

    def listed(self, name: str) -> Instruction | None:
        """The same, or one that only the assembler and disassembler know."""
        found = self._found.get(name)
        if found is not None:
            return found
        if name in self._found:
            return self._found[name]  # another thread may have built it just now
        row = self._row(name)
        made = None if row is None or self.withholder(name) else self._build(row)
        return self._found.setdefault(name, made)

    def withholder(self, name: str) -> str:
        """The feature that is turned off and takes away this instruction or `name:form`, or ""."""
        for feature, pattern in self._withheld.items():
            if re.fullmatch(pattern, name):
                return feature
        return ""

    def rows(self) -> list[Row]:
        """The row of every instruction that the processor has."""
        if not self._rows:
            self._rows = {row.name: row for row in all_rows(self.processor)}
        return [row for row in self._rows.values() if not self.withholder(row.name)]

    def usable(self) -> list[Instruction]:
        """All that `find` finds."""
        return [each for row in self.rows() if (each := self.find(row.name)) is not None]

    def spelled(self, mnemonic: str) -> Instruction | None:
        """The instruction that assembly calls `mnemonic`, which has no suffix such as _e32."""
        if not self._spellings:
            self._spellings = self._index_spellings()
        name = self._spellings.get(mnemonic)
        return None if name is None else self.listed(name)

    def dual_half(self, mnemonic: str) -> Instruction | None:
        """The instruction that a dual-issue pair calls `mnemonic`, without its `dual_`."""
        instruction = self.spelled(mnemonic)
        if instruction is None or instruction.mnemonic != mnemonic:
            return None
        return (
            instruction if max(instruction.dual_opcode, instruction.long_dual_opcode) >= 0 else None
        )

    def dual(self, first: Instruction, second: Instruction, variant: int) -> Form | None:
        if self.wave_size != 32 or not dual.can_pair(first, second, variant):
            return None
        key = (first.name, second.name, variant)
        if key not in self._duals:
            halves = []
            for instruction in (first, second):
                row = self._row(instruction.name)
                assert row is not None
                halves.append((instruction, row))
            self._duals.setdefault(key, dual.dual_form(self.chip, halves, variant))
        return self._duals[key]

    def _row(self, name: str) -> Row | None:
        return self._rows.get(name) if self._rows else row_named(name, self.processor)

    def _index_spellings(self) -> dict[str, str]:
        spellings: dict[str, str] = {}
        for row in self.rows():
            for alias in _aliases(row) + row.spellings:
                spellings.setdefault(alias, row.name)
            spellings[row.spellings[-1]] = row.name
        return spellings

    def _build(self, row: Row) -> Instruction:
        flags, add_forms = _FORMATS[row.format]
        instruction = Instruction(row.name, row.spellings[-1], flags | self._flags(row, flags))
        instruction.aliases = _aliases(row)
        instruction.twin = self._twin(row)
        instruction.passes = int(row.notes.get("passes", "0"))
        instruction.hazard_kinds = row.notes.get("hazard", "").replace(",", " ").split()
        if self.processor.has(Feature.DUAL_ISSUE) and not self.withholder(f"{row.name}:dual"):
            instruction.dual_opcode = int(row.notes.get("dual", "-1"))
            if self.processor.has(Feature.LONG_DUAL_ISSUE) and "short_only" not in row.notes:
                instruction.long_dual_opcode = int(
                    row.notes.get("long_dual", instruction.dual_opcode)
                )
        add_forms(self.chip, instruction, row)
        if self._withheld:
            instruction.forms = [
                form
                for form in instruction.forms
                if not self.withholder(form_name(row.name, form.variant))
            ]
        return instruction

    def _flags(self, row: Row, format_flags: int) -> int:
        flags = 0
        for note in row.notes:
            flags |= _FLAG_NOTES.get(note, 0)
        if format_flags & Flag.VALU and "f64" in row.signature:
            flags |= Flag.DOUBLE
        if flags & (Flag.LOADS | Flag.STORES) and format_flags & Flag.LDS:
            flags |= Flag.READS_M0 if self.processor.has(Feature.LDS_NEEDS_M0) else 0
        if row.format in ("vopc", "sopc") and row.name.split("_")[-2] in _SYMMETRIC_CONDITIONS:
            flags |= Flag.COMMUTATIVE
        return flags

    def _twin(self, row: Row) -> str:
        if row.format not in ("vop2", "vop3", "vopc", "sopc") or len(row.sources) < 2:
            return ""
        name = "_".join([_OPPOSITE.get(word, word) for word in row.name.split("_")])
        return name if name != row.name and self._row(name) is not None else ""
