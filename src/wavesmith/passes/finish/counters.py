"""The counters of outstanding memory operations, and the instructions that wait for them.

They are named as on GFX12, which has the most. Earlier generations count scalar loads together
with LDS accesses in `lgkmcnt`, samples and rays with loads, and before GFX10 `vmcnt` counts stores
as well as loads.
"""

from wavesmith.machine import code
from wavesmith.machine.code import Operation
from wavesmith.passes.finish.build import control, make
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.registers import NULL
from wavesmith.typed import Final, final

LOAD: Final = 0
STORE: Final = 1
LDS: Final = 2
SCALAR: Final = 3
EXPORT: Final = 4
SAMPLE: Final = 5
RAY: Final = 6
ASYNCHRONOUS: Final = 7
TENSOR: Final = 8
COUNT: Final = 9

NO_WAIT: Final = 255

_SPLIT_WAITS: Final = (
    "s_wait_loadcnt", "s_wait_storecnt", "s_wait_dscnt", "s_wait_kmcnt", "s_wait_expcnt",
    "s_wait_samplecnt", "s_wait_bvhcnt", "s_wait_asynccnt", "s_wait_tensorcnt",
)  # fmt: skip
_PAIRED_WAITS: Final = ("s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt")  # by LOAD and STORE
_SINGLE_WAITS: Final = {name: counter for counter, name in enumerate(_SPLIT_WAITS)} | {
    "s_waitcnt_vscnt": STORE
}


@final
class Counters:
    """A wait is a list with a count for each counter, or NO_WAIT."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.is_split = target.has(Feature.SPLIT_COUNTERS)
        # Which counter does each one's job on this processor.
        self.actual = [
            LOAD,
            STORE if target.has(Feature.STORE_COUNTER) else LOAD,
            LDS,
            SCALAR if self.is_split else LDS,
            EXPORT,
            SAMPLE if self.is_split else LOAD,
            RAY if self.is_split else LOAD,
            ASYNCHRONOUS,
            TENSOR,
        ]
        waits = target.waits
        self.maximum = [waits.max_vm, 63, waits.max_lgkm, 31, waits.max_exp, 63, 7, 63, 63]

    def instructions(self, wait: list[int]) -> list[Operation]:
        if self.is_split:
            return self._split_instructions(list(wait))
        target = self.target
        made: list[Operation] = []
        if min(wait[LOAD], wait[EXPORT], wait[LDS]) != NO_WAIT:
            packed = target.waits.pack(wait[LOAD], wait[EXPORT], wait[LDS])
            made.append(control(target, "s_waitcnt", packed))
        if wait[STORE] != NO_WAIT:
            operands = [code.immediate(NULL), code.immediate(wait[STORE])]
            made.append(make(target, "s_waitcnt_vscnt", operands))
        return made

    def _split_instructions(self, wait: list[int]) -> list[Operation]:
        made: list[Operation] = []
        for counter in (LOAD, STORE):
            if wait[counter] != NO_WAIT and wait[LDS] != NO_WAIT:
                packed = wait[counter] << 8 | wait[LDS]
                made.append(control(self.target, _PAIRED_WAITS[counter], packed))
                wait[counter] = wait[LDS] = NO_WAIT
        for counter, count in enumerate(wait):
            if count != NO_WAIT and self.target.instruction(_SPLIT_WAITS[counter]):
                made.append(control(self.target, _SPLIT_WAITS[counter], count))
        return made

    def read(self, operation: Operation) -> list[int]:
        """What a wait instruction is sure to wait for."""
        wait = [NO_WAIT] * COUNT
        name = operation.name
        sources = operation.sources
        if name == "s_waitcnt" and not self.is_split:
            wait[LOAD], wait[EXPORT], wait[LDS] = self.target.waits.unpack(sources[0].place)
        elif name in _PAIRED_WAITS:
            wait[_PAIRED_WAITS.index(name)] = sources[0].place >> 8 & 63
            wait[LDS] = sources[0].place & 63
        elif name in _SINGLE_WAITS and (len(sources) == 1 or sources[0].place == NULL):
            wait[_SINGLE_WAITS[name]] = sources[-1].place
        for counter in range(COUNT):
            if wait[counter] >= self.maximum[counter]:
                wait[counter] = NO_WAIT
        return wait
