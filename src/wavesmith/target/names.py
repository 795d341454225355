"""The symbolic names that one processor has for hardware registers, messages and the like."""

from wavesmith.lazy import cache
from wavesmith.target.catalog import Processor, on
from wavesmith.target.table import read_table
from wavesmith.typed import Final, final


@final
class Names:
    """The names of one kind, both ways."""

    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        self.names: dict[int, str] = {}
        self.elsewhere: set[str] = set()  # names that only other processors have


_NONE: Final = Names()


def names_of(kind: str, processor: Processor) -> Names:
    return _read(processor).get(kind, _NONE)


def _members(name: str) -> list[str]:
    stem, _, count = name.rstrip("}").partition("{")
    return [f"{stem}{number}" for number in range(int(count))] if count else [name]


@cache
def _read(processor: Processor) -> dict[str, Names]:
    kinds: dict[str, Names] = {}
    for line in read_table("names"):
        kind, name, value, processors = line.split()
        names = kinds.setdefault(kind, Names())
        if processor.has(on(processors)):
            for number, each in enumerate(_members(name), int(value, 0)):
                names.values[each] = number
                names.names.setdefault(number, each)
        else:
            names.elsewhere.update(_members(name))
    return kinds
