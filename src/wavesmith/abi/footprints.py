"""The registers that each finished function touches, for the callers that are compiled after it."""

from wavesmith.abi.needs import CallGraph
from wavesmith.analysis.call_graph import Totals, components
from wavesmith.ir.values import Function
from wavesmith.machine.code import MachineFunction
from wavesmith.machine.places import register_set
from wavesmith.typed import Final, final

UNKNOWN: Final = -1  # every place

# With these, no linker takes other code for a function.
_FINAL_LINKAGES: Final = ("", "external", "internal", "private")


@final
class Footprints:
    """Of a module in legal form, whose functions are recorded callees first."""

    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._places: dict[str, int] = {}  # that its code names, whether it saves them or not
        self._totals = Totals(self._callees, lambda name: self._places.get(name, UNKNOWN))
        self._cycles: dict[str, int] = {}  # the same for functions that call each other

    def record(self, function: Function, machine: MachineFunction) -> None:
        if function.is_entry or function.linkage not in _FINAL_LINKAGES:
            return
        places = machine.overwritten
        for operation in machine.operations():
            places |= register_set(operation.results) | register_set(operation.sources)
        self._places[function.name] = places

    def of(self, callees: list[str], caller: Function) -> int:
        """What calls of these may touch: UNKNOWN, unless all that they may run is finished."""
        cycles = self._cycles
        for component in components([caller.name], self._callees, cycles):
            cycles.update(dict.fromkeys(component, len(cycles)))
        if any(cycles.get(name) == cycles[caller.name] for name in callees):
            return UNKNOWN
        return self._totals.of(callees)

    def _callees(self, name: str) -> list[str]:
        function = self._graph.module.functions.get(name)
        return self._graph.uses(function).callees if function and function.blocks else []
