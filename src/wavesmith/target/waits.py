"""The immediate of `s_waitcnt`: three counters, which each generation packs in its own way."""

from wavesmith.target.layouts import Layout
from wavesmith.typed import final


@final
class WaitCounts:
    """Packs and unpacks wait counts. A counter at its maximum is not waited for."""

    def __init__(self, layout: Layout) -> None:
        self.fields = [layout.field(name) for name in ("vmcnt", "expcnt", "lgkmcnt")]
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
