"""The registers with which the hardware starts a kernel's waves.

The descriptor switches each input on. Those that are on fill the SGPRs from s0 in a fixed order:
first the "user" ones, which are the same for the whole launch, then each wave's own.
"""

from wavesmith.abi.convention import WORKITEM_INPUTS, uses_scratch_buffer
from wavesmith.abi.needs import FLAT_SCRATCH
from wavesmith.codeobject.identity import HSA, MESA
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

SCRATCH_BUFFER: Final = "scratch.buffer"
PRELOADED: Final = "preloaded"
WAVE_OFFSET: Final = "wave.offset"  # comes last, so switching it on later moves nothing
WORKGROUP_INPUTS: Final = ("workgroup.id.x", "workgroup.id.y", "workgroup.id.z")
DISPLACEMENT: Final = 16

# An input, its dwords, and its field in the descriptor.
USER_INPUTS: Final = (
    (SCRATCH_BUFFER, 4, "user_sgpr_private_segment_buffer"),
    ("dispatch.ptr", 2, "user_sgpr_dispatch_ptr"),
    ("queue.ptr", 2, "user_sgpr_queue_ptr"),
    ("kernarg.ptr", 2, "user_sgpr_kernarg_segment_ptr"),
    ("dispatch.id", 2, "user_sgpr_dispatch_id"),
    (FLAT_SCRATCH, 2, "user_sgpr_flat_scratch_init"),
)


def choose_inputs(target: Target, needs: set[str], system: str) -> list[str]:
    """The inputs that a kernel with these needs switches on, in the hardware's order."""
    has_buffer = uses_scratch_buffer(target) and system in (HSA, MESA)
    wanted = needs | {"workgroup.id.x", "workitem.id.x"}
    if "implicitarg.ptr" in needs:
        wanted.add("kernarg.ptr")
    if "workitem.id.z" in needs:
        wanted.add("workitem.id.y")
    if has_buffer:
        wanted.add(SCRATCH_BUFFER)
    if not (has_buffer and target.has(Feature.FLAT)):
        wanted.discard(FLAT_SCRATCH)
    order = [name for name, _, _ in USER_INPUTS] + [*WORKGROUP_INPUTS, *WORKITEM_INPUTS]
    return [name for name in order if name in wanted]


@final
class KernelStart:
    """Where each of a kernel's scalar inputs arrives."""

    def __init__(self, target: Target, inputs: list[str], preloaded_dwords: int) -> None:
        self.places: dict[str, int] = {}
        self.sizes: dict[str, int] = {}
        self.sgprs = 0
        for name, dwords, _ in USER_INPUTS:
            if name in inputs:
                self._add(name, dwords)
        if preloaded_dwords:
            self._add(PRELOADED, preloaded_dwords)
        ids = [name for name in WORKGROUP_INPUTS if name in inputs]
        if target.has(Feature.USER_SGPR_INIT16_BUG) and target.wave_size == 32:
            # The hardware starts a wave wrongly unless it has at least this many SGPRs to fill.
            self.sgprs = max(self.sgprs, target.max_user_sgprs - len(ids))
        self.user_sgprs = self.sgprs
        if not target.has(Feature.ARCHITECTED_SGPRS):
            for name in ids:
                self._add(name, 1)
        self.places[WAVE_OFFSET] = self.sgprs
        # Where the prologue has to make the scratch buffer, it first moves these out of the way.
        self.displaced: list[str] = []
        if uses_scratch_buffer(target) and SCRATCH_BUFFER not in inputs:
            self.displaced = [name for name, place in self.places.items() if place < 4]
            for name in self.displaced:
                self.places[name] += DISPLACEMENT

    def _add(self, name: str, dwords: int) -> None:
        self.places[name] = self.sgprs
        self.sizes[name] = dwords
        self.sgprs += dwords
