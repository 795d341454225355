"""The processors: one row each, and the notation that names a set of them.

Each processor owns one bit, so a set of processors is an integer. The rows are in order of
descent, which lets `gfx906..gfx950` and `gfx10.3+` name the runs that share a feature.
"""

from wavesmith.typed import Final, final

# name, group, ELF machine number, compute units, other names. The compute units are those of one
# device of the largest product, by AMD's specifications.
_ROWS: Final = """
gfx600          gfx6     0x20   32  tahiti
gfx601          gfx6     0x21   20  pitcairn verde
gfx602          gfx6     0x3a    6  hainan oland
gfx700          gfx7     0x22    8  kaveri
gfx701          gfx7     0x23   44  hawaii
gfx702          gfx7     0x24   44
gfx703          gfx7     0x25    2  kabini mullins
gfx704          gfx7     0x26   14  bonaire
gfx705          gfx7     0x3b    2
gfx801          gfx8     0x28    8  carrizo
gfx802          gfx8     0x29   32  iceland tonga
gfx803          gfx8     0x2a   64  fiji polaris10 polaris11
gfx805          gfx8     0x3c   32  tongapro
gfx810          gfx8     0x2b    3  stoney
gfx9-generic    gfx9.0   0x51   64
gfx900          gfx9.0   0x2c   64
gfx902          gfx9.0   0x2d   11
gfx909          gfx9.0   0x31    3
gfx90c          gfx9.0   0x32    8
gfx904          gfx9.0   0x2e   20
gfx906          gfx9.0   0x2f   64
gfx908          gfx9.0   0x30  120
gfx90a          gfx9.0   0x3f  110
gfx9-4-generic  gfx9.4   0x5f  304
gfx942          gfx9.4   0x4c  304
gfx950          gfx9.4   0x4f  256
gfx10-1-generic gfx10.1  0x52   40
gfx1010         gfx10.1  0x33   40
gfx1013         gfx10.1  0x42   24
gfx1011         gfx10.1  0x34   40
gfx1012         gfx10.1  0x35   24
gfx10-3-generic gfx10.3  0x53   80
gfx1030         gfx10.3  0x36   80
gfx1031         gfx10.3  0x37   40
gfx1032         gfx10.3  0x38   32
gfx1033         gfx10.3  0x39    8
gfx1034         gfx10.3  0x3e   16
gfx1035         gfx10.3  0x3d   12
gfx1036         gfx10.3  0x45    2
gfx11-generic   gfx11.0  0x54   96
gfx1100         gfx11.0  0x41   96
gfx1101         gfx11.0  0x46   60
gfx1102         gfx11.0  0x47   32
gfx1103         gfx11.0  0x44   12
gfx1150         gfx11.5  0x43   16
gfx1151         gfx11.5  0x4a   40
gfx1152         gfx11.5  0x55    8
gfx1153         gfx11.5  0x58    4
gfx12-generic   gfx12.0  0x59   64
gfx1200         gfx12.0  0x48   32
gfx1201         gfx12.0  0x4e   64
gfx1250         gfx12.5  0x49  256
"""


@final
class Processor:
    """One chip, or a generic target whose code runs on a whole group of chips."""

    def __init__(
        self,
        name: str,
        group: str,
        elf_machine: int,
        compute_units: int,
        aliases: list[str],
        bit: int,
    ):
        self.name = name
        self.group = group
        self.generation = int(group[3:].partition(".")[0])
        self.is_generic = name.endswith("-generic")
        self.elf_machine = elf_machine
        self.compute_units = compute_units
        self.aliases = aliases
        self.bit = bit

    def has(self, feature: int) -> bool:
        return feature & self.bit != 0

    @property
    def generic_names(self) -> list[str]:
        """What generic code for it may be called: after its group, or its generation."""
        if self.name in ("gfx908", "gfx90a"):
            return []
        whole = [] if self.group in ("gfx9.4", "gfx12.5") else [f"gfx{self.generation}-generic"]
        return [self.group.replace(".", "-") + "-generic", *whole]

    def since(self, **values: int) -> int:
        """The value under the last name that starts at or before this processor in the catalog."""
        found = 0
        for name, value in values.items():
            first = _SETS[name.replace("_", ".")]
            if first & -first <= self.bit:
                found = value
        return found


def _read_rows() -> list[Processor]:
    rows = [line.split() for line in _ROWS.strip().splitlines()]
    return [
        Processor(row[0], row[1], int(row[2], 16), int(row[3]), row[4:], 1 << index)
        for index, row in enumerate(rows)
    ]


def _name_sets(processors: list[Processor]) -> dict[str, int]:
    sets: dict[str, int] = {}
    for processor in processors:
        for name in (processor.name, processor.group, f"gfx{processor.generation}"):
            sets[name] = sets.get(name, 0) | processor.bit
    return sets


PROCESSORS: Final = _read_rows()
_SETS: Final = _name_sets(PROCESSORS)
EVERY_PROCESSOR: Final = (1 << len(PROCESSORS)) - 1


def on(terms: str) -> int:
    """The processors that `terms` names, as in `"gfx7 gfx9..gfx10.1 gfx12+ -gfx908"`.

    A term is a processor, a group or a generation; `a..b` is a run and `a+` runs to the end.
    A term after `-` is taken out of those before it. Commas may stand for the spaces.
    """
    chosen = 0
    for term in terms.replace(",", " ").split():
        if term[0] == "-":
            chosen &= ~on(term[1:])
        elif term[-1] == "+":
            chosen |= _run(_SETS[term[:-1]], EVERY_PROCESSOR)
        else:
            first, _, last = term.partition("..")
            chosen |= _run(_SETS[first], _SETS[last or first])
    return chosen


def _run(first: int, last: int) -> int:
    return (1 << last.bit_length()) - (first & -first)
