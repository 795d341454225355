"""LLVM's subtarget features, as `-mattr` and `"target-features"` switch them.

Each is a row of `tables/switches.txt`, of one of these kinds:

    mode      `Target` reads it
    optional  turning it off takes its instructions, or some forms of them, out of the processor
    needed    it cannot be turned off. Turning it on only permits, and what is missing is an error
    trait     an erratum or a convention, which cannot be switched either way
    implied   the processor decides it, and turning it off changes no result. Zig always does
    hint      it tunes LLVM, or permits what Wavesmith never does

An optional row ends with a pattern, which matches an instruction's name or `name:form`.
"""

from wavesmith.errors import Error
from wavesmith.lazy import IMPORTING, cache
from wavesmith.target.catalog import Processor, on
from wavesmith.target.table import read_table
from wavesmith.typed import Final, final

MODE: Final = "mode"
OPTIONAL: Final = "optional"
NEEDED: Final = "needed"
TRAIT: Final = "trait"
IMPLIED: Final = "implied"
HINT: Final = "hint"


@final
class Switch:
    def __init__(self, cells: list[str]) -> None:
        self.name = cells[0]
        self.kind = cells[1]
        self.processors = cells[2] if len(cells) > 2 else "-"
        self.pattern = cells[3] if len(cells) > 3 else ""

    def is_on(self, processor: Processor) -> bool:
        return self.processors != "-" and processor.has(on(self.processors))


@cache
def switch_table() -> dict[str, Switch]:
    rows = [line.split() for line in read_table("switches")]
    return {cells[0]: Switch(cells) for cells in rows}


def parse_switches(text: str) -> dict[str, bool]:
    """From a list such as `+cumode,-xnack`. A name with no sign is on, and the last one counts."""
    return {
        word[1:] if word[0] in "+-" else word: word[0] != "-"
        for word in text.replace(",", " ").split()
    }


def spell_switches(switches: dict[str, bool]) -> str:
    return ",".join([("+" if wanted else "-") + name for name, wanted in switches.items()])


def effective_switches(
    processor: Processor, switches: dict[str, bool], from_ir: bool = False
) -> dict[str, bool]:
    """Those that change something. One that cannot be honoured is an error.

    IR may permit more than the processor has, or than LLVM 22 can name: libraries are built so.
    """
    kept: dict[str, bool] = {}
    for name, wanted in switches.items():
        switch = switch_table().get(name)
        if switch is None:
            if not (from_ir and wanted):
                raise _unknown(name)
        elif switch.kind == MODE:
            kept[name] = wanted
        elif switch.kind == HINT or wanted == switch.is_on(processor):
            continue
        elif wanted:
            if not from_ir or switch.kind in (TRAIT, IMPLIED):
                raise Error(f"unsupported: turning the feature '{name}' on for {processor.name}")
        elif switch.kind == OPTIONAL:
            kept[name] = False
        elif switch.kind != IMPLIED:
            raise Error(f"unsupported: turning the feature '{name}' off for {processor.name}")
    return kept


def _unknown(name: str) -> Error:
    with IMPORTING:
        from difflib import get_close_matches

    close = get_close_matches(name[:80], switch_table(), 1)
    return Error(f"unknown feature {name!r}" + (f"; did you mean '{close[0]}'?" if close else ""))


def withheld_patterns(switches: dict[str, bool]) -> dict[str, str]:
    """By optional feature that is off: the pattern of its instructions."""
    rows = [switch_table()[name] for name, wanted in switches.items() if not wanted]
    return {switch.name: switch.pattern for switch in rows if switch.pattern}


def can_stand_for(processor: Processor, other: Processor) -> bool:
    """Whether it is of the other's generation, and has all of its instructions."""
    if processor is other:
        return True
    return processor.generation == other.generation and all(
        switch.is_on(processor) or not switch.is_on(other)
        for switch in switch_table().values()
        if switch.pattern
    )
