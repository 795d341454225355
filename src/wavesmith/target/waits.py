"""The immediate of `s_waitcnt`: three counters, which each generation packs in its own way."""

from typing import Final, final

from wavesmith.target.fields import Field, parse_field

# From which generation on: vmcnt, expcnt, lgkmcnt.
_LAYOUTS: Final = [
    (11, "10-15 0-2 4-9"),
    (10, "0-3,14-15 4-6 8-13"),
    (9, "0-3,14-15 4-6 8-11"),
    (6, "0-3 4-6 8-11"),
]


@final
class WaitCounts:
    """Packs and unpacks wait counts. A counter at its maximum is not waited for."""

    def __init__(self, generation: int) -> None:
        layout = next(text for first, text in _LAYOUTS if generation >= first)
        self.fields: list[Field] = [parse_field(text) for text in layout.split()]
        self.max_vm = self.fields[0].mask
        self.max_exp = self.fields[1].mask
        self.max_lgkm = self.fields[2].mask

    def pack(self, vm: int, exp: int, lgkm: int) -> int:
        """The immediate for these counts, each capped at its maximum."""
        words = [0]
        self.fields[0].insert(words, min(vm, self.max_vm))
        self.fields[1].insert(words, min(exp, self.max_exp))
        self.fields[2].insert(words, min(lgkm, self.max_lgkm))
        return words[0]

    def unpack(self, immediate: int) -> tuple[int, int, int]:
        """vmcnt, expcnt and lgkmcnt."""
        words = [immediate]
        vm, exp, lgkm = self.fields
        return vm.extract(words), exp.extract(words), lgkm.extract(words)
