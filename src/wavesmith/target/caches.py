"""What each generation's caches need for the memory model: policy bits and cache instructions.

The rows follow the code-sequence tables under "Memory Model" in LLVM's AMDGPUUsage. A *reach* is
a scope as the caches see it. A work-group on one compute unit shares its first cache and needs
little; one that is `split` over several, in WGP or tgsplit mode, needs more.
"""

from wavesmith.lazy import cache
from wavesmith.target.catalog import Processor, on
from wavesmith.typed import Final, final

# Processors, what is done, at which reaches, and then policy bits or `;`-separated instructions.
# For volatile and nontemporal accesses that are not atomic, that word stands in for the reach.
_ROWS: Final = """
gfx6..gfx90a      | load       | split agent system volatile | glc
gfx6..gfx90a      | load store | nontemporal                 | glc slc
gfx6              | invalidate | agent system                | buffer_wbinvl1
gfx7..gfx90a      | invalidate | split agent system          | buffer_wbinvl1_vol
gfx90a            | invalidate | system                      | buffer_invl2; buffer_wbinvl1_vol
gfx90a            | write_back | system                      | buffer_wbl2

gfx9.4            | load store | group split                 | sc0
gfx9.4            | load store | agent                       | sc1
gfx9.4            | load store | system volatile             | sc0 sc1
gfx9.4            | load store | nontemporal                 | nt
gfx9.4            | update     | system                      | sc1
gfx9.4            | invalidate | split                       | buffer_inv sc0
gfx9.4            | invalidate | agent                       | buffer_inv sc1
gfx9.4            | invalidate | system                      | buffer_inv sc0 sc1
gfx9.4            | write_back | agent                       | buffer_wbl2 sc1
gfx9.4            | write_back | system                      | buffer_wbl2 sc0 sc1

gfx10..gfx11      | load       | split agent system          | glc
gfx10             | load       | agent system                | glc dlc
gfx10..gfx11      | load       | volatile                    | glc dlc
gfx11             | store      | volatile                    | dlc
gfx10             | load       | nontemporal                 | slc
gfx10             | store      | nontemporal                 | glc slc
gfx11             | load       | nontemporal                 | slc dlc
gfx11             | store      | nontemporal                 | glc slc dlc
gfx10..gfx11      | invalidate | split                       | buffer_gl0_inv
gfx10..gfx11      | invalidate | agent system                | buffer_gl1_inv; buffer_gl0_inv

gfx12             | load store update | split                | scope=1
gfx12             | load store update | agent                | scope=2
gfx12             | load store update | system               | scope=3
gfx12             | load store | volatile                    | scope=3
gfx12             | load store | nontemporal                 | th=1
gfx12             | invalidate | split                       | global_inv scope=1
gfx12             | invalidate | agent                       | global_inv scope=2
gfx12             | invalidate | system                      | global_inv scope=3
gfx12             | write_back | system                      | global_wb scope=3
gfx12.5           | write_back | agent                       | global_wb scope=2
"""


@final
class CachePolicy:
    """One processor's rows. A later row replaces an earlier one for the same case."""

    def __init__(self, processor: Processor) -> None:
        self._cases: dict[tuple[str, str], str] = {}
        for row in _ROWS.splitlines():
            cells = row.split("|")
            if row and processor.has(on(cells[0])):
                for action in cells[1].split():
                    for reach in cells[2].split():
                        self._cases[action, reach] = cells[3]

    def bits(self, action: str, reach: str) -> dict[str, int]:
        """The modifiers of a `load`, a `store` or an atomic `update`."""
        return _modifiers(self._cases.get((action, reach), "").split())

    def instructions(self, action: str, reach: str) -> list[tuple[str, dict[str, int]]]:
        """The names and modifiers of the instructions that `invalidate` or `write_back`."""
        lines = [text.split() for text in self._cases.get((action, reach), "").split(";")]
        return [(words[0], _modifiers(words[1:])) for words in lines if words]


def _modifiers(words: list[str]) -> dict[str, int]:
    return {word.partition("=")[0]: int(word.partition("=")[2] or "1") for word in words}


@cache
def cache_policy(processor: Processor) -> CachePolicy:
    return CachePolicy(processor)
