"""Count the registers and the stack that each function needs, with all that it may call."""

from wavesmith.abi.budget import MAX_WORKGROUP_SIZE, lds_bytes, numbers_of
from wavesmith.abi.convention import ALL_AGPRS, ALL_SGPRS, ALL_VGPRS, WORKITEM_INPUTS
from wavesmith.abi.kernel_start import KernelStart
from wavesmith.abi.needs import FLAT_SCRATCH as FLAT_SCRATCH_INPUT
from wavesmith.abi.needs import CallGraph
from wavesmith.codeobject.occupancy import least_waves, vgpr_budget
from wavesmith.codeobject.unit import Resources
from wavesmith.ir.values import Function
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, MachineFunction
from wavesmith.machine.places import span
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import AGPR0, FLAT_SCRATCH, OPERAND_COUNT, VCC, VGPR0
from wavesmith.typed import final


def places_of(machine: MachineFunction) -> int:
    """The last register of every operand, which is all that a count depends on."""
    ends = [False] * OPERAND_COUNT
    flags = 0
    for operation in machine.operations():
        flags |= operation.flags
        for operand in operation.results:
            if operand.size:
                ends[operand.place + operand.size - 1] = True
        for operand in operation.sources:
            if operand.size:
                ends[operand.place + operand.size - 1] = True
    places = machine.overwritten | (span(VCC, 1) if flags & Flag.READS_VCC else 0)
    for place in range(OPERAND_COUNT):
        if ends[place]:
            places |= span(place, 1)
    if machine.is_kernel:
        start = KernelStart(machine.target, machine.inputs, machine.preloaded_dwords)
        ids = len([name for name in WORKITEM_INPUTS if name in machine.inputs])
        packed = machine.target.has(Feature.PACKED_WORKITEM_IDS)
        places |= span(0, start.sgprs) | span(VGPR0, 1 if packed else ids)
    return places


@final
class ResourceCounter:
    def __init__(
        self, graph: CallGraph, machines: list[MachineFunction], places: dict[str, int]
    ) -> None:
        self.graph = graph
        self.target = graph.target
        self.machines = {machine.name: machine for machine in machines}
        self.places = places  # by function, from `places_of`
        self.depths: dict[str, int] = {}  # the stack that each needs, without any recursion
        self.recursive: set[str] = set()  # at least one function of each cycle

    def resources(self, function: Function) -> Resources:
        machine = self.machines[function.name]
        resources = Resources()
        resources.scratch_bytes = self._stack_depth(function.name)
        places = self.places[function.name]
        resources.dynamic_stack = machine.dynamic_frame
        for name in self.graph.reachable(self._callees(function.name)):
            places |= self.places.get(name, 0)
            if name in self.machines and self.graph.definition(name) is not None:
                unbounded = self.machines[name].dynamic_frame or name in self.recursive
            else:
                places |= self._places_of_unknown(function)
                unbounded = True
            resources.dynamic_stack = resources.dynamic_stack or unbounded
        resources.sgprs = (places & ALL_SGPRS).bit_length()
        resources.vgprs = ((places & ALL_VGPRS) >> VGPR0).bit_length()
        resources.agprs = ((places & ALL_AGPRS) >> AGPR0).bit_length()
        resources.uses_vcc = places & span(VCC, 2) != 0
        resources.uses_flat_scratch = (
            places & span(FLAT_SCRATCH, 2) != 0 or FLAT_SCRATCH_INPUT in machine.inputs
        )
        resources.lds_bytes = lds_bytes(function)
        resources.sgpr_spills = machine.spill_slots[SCALAR]
        resources.vgpr_spills = machine.spill_slots[VECTOR] + machine.spill_slots[ACCUMULATOR]
        return resources

    def _callees(self, name: str) -> list[str]:
        return self.graph.uses(self.graph.module.functions[name]).callees

    def _places_of_unknown(self, kernel: Function) -> int:
        """Code that is linked in later may use all that a function without attributes may."""
        target = self.target
        vgprs = agprs = vgpr_budget(target, least_waves(target, MAX_WORKGROUP_SIZE))
        if not target.has(Feature.AGPRS) or numbers_of(kernel, "amdgpu-agpr-alloc") == [0]:
            agprs = 0
        elif target.has(Feature.UNIFIED_VGPR_FILE):
            vgprs = agprs = vgprs // 2
        places = span(0, self.machines[kernel.name].max_sgprs) | span(VCC, 2)
        places |= span(VGPR0, vgprs) | span(AGPR0, agprs)
        for name, machine in self.machines.items():  # an indirect call may reach any of these
            if not machine.is_kernel:
                places |= self.places[name]
        return places

    def _stack_depth(self, root: str) -> int:
        """Walk the call graph depth first. A call to a function on the path is recursion."""
        path = [(root, list(self._callees(root)))]
        on_path = {root}
        while root not in self.depths:
            name, waiting = path[-1]
            if not waiting:
                deepest = max([self.depths.get(n, 0) for n in self._callees(name)], default=0)
                self.depths[name] = self.machines[name].frame_bytes + deepest
                on_path.remove(path.pop()[0])
                continue
            callee = waiting.pop()
            if callee in on_path:
                self.recursive.add(callee)
            elif callee in self.machines and callee not in self.depths:
                path.append((callee, list(self._callees(callee))))
                on_path.add(callee)
        return self.depths[root]
