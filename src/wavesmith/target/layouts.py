"""The bit layouts of the instruction formats on one processor, from `tables/layouts.txt`."""

from wavesmith.target.catalog import Processor, on
from wavesmith.target.fields import Field, parse_field
from wavesmith.target.table import read_table
from wavesmith.typed import final


@final
class Layout:
    """A format's size in bytes and its fields, each parsed when it is first used."""

    def __init__(self, notations: dict[str, str]) -> None:
        self.size = int(notations["size"])
        self._notations = notations
        self._fields: dict[str, Field] = {}

    def has(self, name: str) -> bool:
        return self._notations.get(name, "") != ""

    def field(self, name: str) -> Field:
        field = self._fields.get(name)
        if field is None:
            field = self._fields.setdefault(name, parse_field(self._notations[name]))
        return field

    def part(self, name: str, mask: int) -> Field:
        """The bits in `mask` of a field."""
        key = f"{name} {mask}"
        if key not in self._fields:
            self._fields.setdefault(key, self.field(name).only(mask))
        return self._fields[key]


@final
class Layouts:
    def __init__(self, processor: Processor) -> None:
        self._entries: dict[str, list[str]] = {}
        self._layouts: dict[str, Layout] = {}
        for line in read_table("layouts"):
            name, processors, entries = line.split(None, 2)
            if processor.has(on(processors)):
                self._entries.setdefault(name, []).append(entries)

    def has(self, name: str) -> bool:
        return name in self._entries

    def get(self, names: str) -> Layout:
        """A layout, or one with its extensions laid over it, as in `vop2 sdwa`."""
        layout = self._layouts.get(names)
        if layout is None:
            notations = {}
            for name in names.split():
                for entry in " ".join(self._entries[name]).split():
                    field, _, notation = entry.partition("=")
                    notations[field] = notation
            layout = self._layouts.setdefault(names, Layout(notations))
        return layout
