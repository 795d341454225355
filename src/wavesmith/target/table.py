"""Reads the rows of the instruction tables under `tables/`; docs/instructions.md explains them.

A compile uses few rows, so `row_named` finds one by searching the text, and only the assembler
and disassembler read them all.
"""

import os

from wavesmith.lazy import cache
from wavesmith.target.catalog import Processor, on
from wavesmith.target.features import Feature
from wavesmith.typed import Final, final

_TABLES: Final = ("vector", "scalar", "memory", "lds", "compare", "matrix", "graphics")
_FIRST_GENERATION: Final = 6
_OPCODE_COLUMN: Final = 3
_NOTES_COLUMN: Final = 10

# The formats that some processors of a generation lack altogether.
_NEEDS: Final = {
    "mtbuf": ~Feature.WIDE_BUFFER_RANGE,
    **dict.fromkeys(["mimg", "sample"], Feature.IMAGES),
    **dict.fromkeys(["exp", "vintrp", "vintrp16", "vinterp", "ldsdir"], Feature.GRAPHICS),
}

# A row whose name has `{family}` stands for a run of opcodes, one for each of these conditions.
_FAMILIES: Final = {
    "{ordered}": ["lt", "eq", "le", "gt", "lg", "ge", "o"],
    "{unordered}": ["u", "nge", "nlg", "ngt", "nle", "neq", "nlt"],
    "{integer}": ["lt", "eq", "le", "gt", "ne", "ge"],
}


@final
class Row:
    """One row, as it applies to one processor."""

    def __init__(self, name: str, format: str, signature: str, opcode: int) -> None:
        self.name = name
        self.format = format
        self.opcode = opcode
        results, _, sources = signature.strip("-").partition("=")
        self.results = results.split(",") if results else []
        self.sources = sources.split(",") if sources else []
        self.signature = signature
        self.spellings = [name]  # those accepted; the last is the one printed
        self.notes: dict[str, str] = {}

    def allows(self, note: str, by_default: bool) -> bool:
        """Whether a property holds, which the notes `x` and `no_x` may decide."""
        return note in self.notes or (by_default and "no_" + note not in self.notes)


def by_name(constants: type) -> dict[str, int]:
    """The constants of a class, by the lower-case names that tables and `describe` use."""
    return {name.lower(): value for name, value in vars(constants).items() if name.isupper()}


def _read_file(name: str) -> str:
    path = os.path.join(os.path.dirname(__file__), "tables", name + ".txt")
    with open(path, encoding="utf-8") as file:
        return file.read()


def read_table(*names: str) -> list[str]:
    """The lines of these tables that are not blank or comments."""
    lines = [line for name in names for line in _read_file(name).split("\n")]
    return [line for line in lines if line and line[0] != "#"]


@cache
def _lines_by_name() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in read_table(*_TABLES):
        found.setdefault(line[: line.find(" ")], []).append(line)
    return found


def _read_row(cells: list[str], processor: Processor, condition: str = "") -> Row | None:
    """The row in `cells` if `processor` has it; of a family, the member for `condition`."""
    opcode = cells[_OPCODE_COLUMN + processor.generation - _FIRST_GENERATION]
    if opcode == "-" or not processor.has(_NEEDS.get(cells[1], -1)):
        return None
    row = Row(cells[0], cells[1], cells[2], int(opcode, 16))
    if condition:
        family = _family(row.name)
        row.name = row.spellings[0] = row.name.replace(family, condition)
        row.opcode += _FAMILIES[family].index(condition)
    for note in cells[_NOTES_COLUMN:]:
        _read_note(note, row, processor)
    return row if "on" not in row.notes or processor.has(on(row.notes["on"])) else None


def _read_note(text: str, row: Row, processor: Processor) -> None:
    note, _, processors = text.partition("@")
    if processors and not processor.has(on(processors)):
        return
    since, colon, spelling = note.partition(":")
    if not colon:
        key, _, value = note.partition("=")
        row.notes[key] = value
    elif processor.has(on(since + "+")):
        # Assemblers go on taking the names that GFX11 and GFX12 replaced.
        is_kept = on(since) & Feature.GFX11_INSTS != 0
        row.spellings = [*row.spellings, spelling] if is_kept else [spelling]


def _search(name: str, processor: Processor, condition: str) -> Row | None:
    for line in _lines_by_name().get(name, []):
        row = _read_row(line.split(), processor, condition)
        if row is not None:
            return row
    return None


def is_row_name(name: str) -> bool:
    """Whether any processor has an instruction of this canonical name."""
    return name in _lines_by_name()


def row_named(name: str, processor: Processor) -> Row | None:
    """The row that `processor` has for a canonical name."""
    if not name.isidentifier():  # it could match a family
        return None
    words = name.split("_")
    if name.startswith("v_cmp") and len(words) == 4:
        for family, conditions in _FAMILIES.items():
            if words[2] in conditions and (family == "{integer}") != words[3].startswith("f"):
                return _search(f"v_{words[1]}_{family}_{words[3]}", processor, words[2])
    return _search(name, processor, "")


def all_rows(processor: Processor) -> list[Row]:
    rows = []
    for line in read_table(*_TABLES):
        cells = line.split()
        for condition in _FAMILIES.get(_family(cells[0]), [""]):
            row = _read_row(cells, processor, condition)
            if row is not None:
                rows.append(row)
    return rows


@cache
def every_spelling() -> frozenset[str]:
    """The mnemonics of all processors together."""
    spellings = set()
    for line in read_table(*_TABLES):
        cells = line.split()
        family = _family(cells[0])
        spellings.update([cells[0].replace(family, word) for word in _FAMILIES.get(family, [""])])
        spellings.update([note.partition(":")[2] for note in cells[_NOTES_COLUMN:]])
    return frozenset(spellings - {""})


def _family(name: str) -> str:
    return name.split("_")[2] if "{" in name else ""
