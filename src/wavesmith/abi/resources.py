"""Count the registers and the stack that each function needs, with all that it may call."""

from wavesmith.abi.budget import MAX_WORKGROUP_SIZE, lds_bytes, numbers_of
from wavesmith.abi.convention import ALL_AGPRS, ALL_SGPRS, ALL_VGPRS, WORKITEM_INPUTS
from wavesmith.abi.kernel_start import KernelStart
from wavesmith.abi.needs import FLAT_SCRATCH as FLAT_SCRATCH_INPUT
from wavesmith.abi.needs import CallGraph
from wavesmith.analysis.call_graph import Totals, components
from wavesmith.codeobject.occupancy import least_waves, vgpr_budget
from wavesmith.codeobject.unit import Resources
from wavesmith.ir.values import Function
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, MachineFunction
from wavesmith.machine.places import span
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, FLAT_SCRATCH, OPERAND_COUNT, VCC, VGPR0
from wavesmith.typed import Final, final, mypyc_attr

# Bits beside those of places: code that is not here may run, and the stack has no known bound.
_UNSEEN: Final = 1 << OPERAND_COUNT
_UNBOUNDED: Final = 2 << OPERAND_COUNT


def places_of(machine: MachineFunction) -> int:
    """The last register of every operand, which is all that a count depends on."""
    ends: set[int] = set()
    flags = 0
    for operation in machine.operations():
        flags |= operation.flags
        for operand in operation.results:
            if operand.size:
                ends.add(operand.place + operand.size - 1)
        for operand in operation.sources:
            if operand.size:
                ends.add(operand.place + operand.size - 1)
    places = machine.overwritten | (span(VCC, 1) if flags & Flag.READS_VCC else 0)
    for place in ends:
        places |= 1 << place
    if machine.is_kernel and not machine.is_graphics:
        start = KernelStart(machine.target, machine.inputs, machine.preloaded_dwords)
        ids = len([name for name in WORKITEM_INPUTS if name in machine.inputs])
        packed = machine.target.has(Feature.PACKED_WORKITEM_IDS)
        places |= span(0, start.sgprs) | span(VGPR0, 1 if packed else ids)
    return places


@final
@mypyc_attr(serializable=True)
class Usage:
    """What one function's own code uses."""

    def __init__(self, function: Function, machine: MachineFunction, graph: CallGraph) -> None:
        self.is_entry = function.is_entry
        self.is_final = graph.definition(function.name) is not None
        self.callees = graph.uses(function).callees
        self.places = places_of(machine)
        self.lds_bytes = lds_bytes(function)
        self.frame_bytes = machine.frame_bytes
        self.dynamic_frame = machine.dynamic_frame
        self.max_sgprs = machine.max_sgprs
        self.has_flat_scratch = FLAT_SCRATCH_INPUT in machine.inputs
        self.spill_slots = machine.spill_slots


@final
class ResourceCounter:
    def __init__(self, usages: dict[str, Usage], target: Target) -> None:
        self.usages = usages  # by function
        self.target = target
        self.depths: dict[str, int] = {}  # the stack that each needs
        self.recursive: set[str] = set()
        self._measure_stacks()
        self.totals = Totals(self._sure_callees, self._own_bits)
        self.callable_places = 0  # an indirect call may reach any function but a kernel
        for usage in usages.values():
            self.callable_places |= 0 if usage.is_entry else usage.places

    def resources(self, function: Function) -> Resources:
        usage = self.usages[function.name]
        resources = Resources()
        resources.scratch_bytes = self.depths[function.name]
        resources.frame_bytes = usage.frame_bytes
        places = usage.places | self.totals.of(usage.callees)
        if places & _UNSEEN:
            places |= self._places_of_unknown(function)
        resources.dynamic_stack = usage.dynamic_frame or places & (_UNSEEN | _UNBOUNDED) != 0
        resources.sgprs = (places & ALL_SGPRS).bit_length()
        resources.vgprs = ((places & ALL_VGPRS) >> VGPR0).bit_length()
        resources.agprs = ((places & ALL_AGPRS) >> AGPR0).bit_length()
        resources.uses_vcc = places & span(VCC, 2) != 0
        resources.uses_flat_scratch = places & span(FLAT_SCRATCH, 2) != 0 or usage.has_flat_scratch
        resources.lds_bytes = usage.lds_bytes
        resources.sgpr_spills = usage.spill_slots[SCALAR]
        resources.vgpr_spills = usage.spill_slots[VECTOR] + usage.spill_slots[ACCUMULATOR]
        return resources

    def _sure_callees(self, name: str) -> list[str]:
        usage = self.usages.get(name)
        return usage.callees if usage is not None and usage.is_final else []

    def _own_bits(self, name: str) -> int:
        usage = self.usages.get(name)
        if usage is None or not usage.is_final:
            return _UNSEEN | (0 if usage is None else usage.places)
        return usage.places | (_UNBOUNDED if usage.dynamic_frame or name in self.recursive else 0)

    def _places_of_unknown(self, kernel: Function) -> int:
        """Code that is linked in later may use all that a function without attributes may."""
        target = self.target
        vgprs = agprs = vgpr_budget(target, least_waves(target, MAX_WORKGROUP_SIZE))
        if not target.has(Feature.AGPRS) or numbers_of(kernel, "amdgpu-agpr-alloc") == [0]:
            agprs = 0
        elif target.has(Feature.UNIFIED_VGPR_FILE):
            vgprs = agprs = vgprs // 2
        places = span(0, self.usages[kernel.name].max_sgprs) | span(VCC, 2)
        return places | span(VGPR0, vgprs) | span(AGPR0, agprs) | self.callable_places

    def _measure_stacks(self) -> None:
        """A recursion counts for one frame of each of its functions."""
        usages = self.usages
        for component in components(usages, self._defined_callees, {}):
            callees = [callee for name in component for callee in usages[name].callees]
            depth = max([self.depths.get(callee, 0) for callee in callees], default=0)
            depth += sum([usages[name].frame_bytes for name in component])
            self.depths.update(dict.fromkeys(component, depth))
            if component[0] in callees:
                self.recursive.update(component)

    def _defined_callees(self, name: str) -> list[str]:
        return [callee for callee in self.usages[name].callees if callee in self.usages]
