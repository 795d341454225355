"""Give atomics, fences and volatile accesses what the AMDGPU memory model asks for.

A release writes caches back and waits for earlier accesses; an acquire waits for its own access
and then invalidates caches. `target/caches.py` has the bits and instructions. Waits are only asked
for here: afterwards a FENCE's `number` is a set of counters to drain, and `waits.py` drops those
on which nothing can be outstanding.
"""

from wavesmith.ir.types import PRIVATE
from wavesmith.ir.values import ACQUIRE, ASYNC, HINT, RELEASE, SEQUENTIAL, WORKGROUP, Access
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.passes.finish import counters
from wavesmith.passes.finish.build import control, make, may_reach_lds
from wavesmith.target.caches import cache_policy
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.typed import Final, final

_LOADS: Final = 1 << counters.LOAD
_STORES: Final = 1 << counters.STORE
_LDS: Final = 1 << counters.LDS
_SYSTEM_SCOPE: Final = 3  # as GFX12's `scope` modifier
_NARROWING: Final = "amdgpu-synchronize-as:"
_REACHES: Final = ("", "", "group", "agent", "system")  # by scope


def apply_memory_model(function: MachineFunction) -> None:
    legaliser = _MemoryLegaliser(function)
    for block in function.blocks:
        output: list[Operation] = []
        legaliser.output = output
        for operation in block.operations:
            access = operation.access
            if access is None or (access.notes and access.notes[0].startswith(ASYNC)):
                output.append(operation)
            elif operation.kind == code.FENCE:
                legaliser.fence(access)
            elif access.ordering and access.space != PRIVATE:
                legaliser.atomic(operation, access)
            elif operation.flags & Flag.VMEM:
                legaliser.plain(operation, access)
            else:
                output.append(operation)
        block.operations = output


def _only_orders(fence: Access) -> set[str]:
    """The address spaces that a fence's annotations narrow it to, if it has any."""
    return {note[len(_NARROWING) :] for note in fence.notes if note.startswith(_NARROWING)}


def _action(operation: Operation) -> str:
    """By the instruction's own flags: an ordered load has others too, to keep it in its place."""
    assert operation.form is not None
    flags = operation.form.instruction.flags
    if flags & Flag.ATOMIC:
        return "update"
    return "store" if flags & Flag.STORES and not operation.loads_to_lds else "load"


def _own_counter(operation: Operation) -> int:
    return _LOADS if operation.results or operation.loads_to_lds else _STORES


@final
class _MemoryLegaliser:
    def __init__(self, function: MachineFunction) -> None:
        self.target = function.target
        # Loads to LDS and LDS accesses overtake each other even within one wave.
        self.fills_lds = any(each.loads_to_lds for each in function.operations())
        self.output: list[Operation] = []

    def fence(self, access: Access) -> None:
        if access.notes and access.notes[0].startswith(f"{HINT} "):
            return
        reach = self._reach(access.scope)
        orders_memory = _only_orders(access) != {"local"}
        if orders_memory and access.ordering & RELEASE:
            self._run("write_back", reach)
        waits = _LOADS | _STORES if orders_memory and self._may_pass(access, reach) else 0
        self._drain(waits | (_LDS if self.fills_lds or (reach and not access.one_space) else 0))
        if orders_memory and access.ordering & ACQUIRE:
            self._run("invalidate", reach)

    def atomic(self, operation: Operation, access: Access) -> None:
        in_memory = operation.flags & Flag.VMEM != 0
        reach = self._reach(access.scope if in_memory else min(access.scope, WORKGROUP))
        action = _action(operation)
        orders_memory = in_memory or not access.one_space
        memory_passes = orders_memory and self._may_pass(access, reach)
        # All waves see LDS accesses in one order, so those need a wait only against other spaces.
        lds = _LDS if reach and not access.one_space else 0
        if access.ordering & (SEQUENTIAL if action == "load" else RELEASE):
            if orders_memory and action != "load":
                self._run("write_back", reach)
            self._drain(lds | (_LOADS | _STORES if memory_passes else 0))
        if in_memory:
            self._set_bits(operation, action, reach)
        self.output.append(operation)
        if access.ordering & ACQUIRE and action != "store":
            own = _own_counter(operation) if in_memory and memory_passes else 0
            policy = cache_policy(self.target.processor)
            if orders_memory and policy.instructions("invalidate", reach):
                own |= _LOADS  # or earlier loads could bring stale lines back
            self._drain(own | (lds if not in_memory or may_reach_lds(operation) else 0))
            if orders_memory:
                self._run("invalidate", reach)

    def plain(self, operation: Operation, access: Access) -> None:
        """A volatile access finishes before the next one starts."""
        if not (access.volatile or access.nontemporal or operation.modifiers.get("scope", 0)):
            self.output.append(operation)
            return
        action = _action(operation)
        has_both = self.target.has(Feature.TEMPORAL_HINTS)
        if access.nontemporal and (has_both or not access.volatile):
            self._set_bits(operation, action, "nontemporal")
        if access.volatile:
            self._set_bits(operation, action, "volatile")
        is_to_system = action == "store" and operation.modifiers.get("scope", 0) == _SYSTEM_SCOPE
        if is_to_system and self.target.has(Feature.SYSTEM_STORES_PASS):
            self._drain(_LOADS | _STORES | 1 << counters.SCALAR)
        self.output.append(operation)
        if access.volatile:
            self._drain(_own_counter(operation))

    def _reach(self, scope: int) -> str:
        return "split" if scope == WORKGROUP and self.target.splits_groups else _REACHES[scope]

    def _may_pass(self, access: Access, reach: str) -> bool:
        """Whether others within the reach can see this wave's memory accesses out of order."""
        if reach != "group" or self.target.has(Feature.TWO_REQUEST_QUEUES):
            return reach != ""
        # A later release by another wave, to a wider scope, must cover this wave's accesses.
        releases = access.ordering & (RELEASE | SEQUENTIAL) != 0
        return releases and self.target.has(Feature.STORE_COUNTER)

    def _set_bits(self, operation: Operation, action: str, reach: str) -> None:
        bits = cache_policy(self.target.processor).bits(action, reach)
        if bits:
            operation.modifiers = operation.modifiers | bits

    def _run(self, action: str, reach: str) -> None:
        for name, modifiers in cache_policy(self.target.processor).instructions(action, reach):
            operation = make(self.target, name, [])
            operation.modifiers = modifiers
            is_unordered = self.target.has(Feature.CACHE_CONTROLS_PASS)
            if is_unordered and action == "write_back":
                self._drain(_LOADS | _STORES)
            self.output.append(operation)
            if is_unordered and action == "invalidate":
                self.output.append(control(self.target, "s_wait_loadcnt", 0))

    def _drain(self, counter_set: int) -> None:
        if counter_set:
            fence = Operation(code.FENCE, [], [])
            fence.number = counter_set
            self.output.append(fence)
