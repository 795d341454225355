"""The registers that each finished function touches, for the callers that are compiled after it."""

from wavesmith.analysis.call_graph import closure
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function
from wavesmith.machine.code import MachineFunction
from wavesmith.machine.places import register_set
from wavesmith.typed import Final, final

UNKNOWN: Final = -1  # every place

# With these, no linker takes other code for a function.
_FINAL_LINKAGES: Final = ("", "external", "internal", "private")


def _called_by(function: Function) -> list[str]:
    """The empty name stands for an indirect call."""
    names = [v.symbol for block in function.blocks for v in block.body if v.op == op.CALL]
    return [name for name in dict.fromkeys(names) if not name.startswith("llvm.")]


@final
class Footprints:
    def __init__(self) -> None:
        self._places: dict[str, int] = {}  # that its code names, whether it saves them or not
        self._callees: dict[str, list[str]] = {}

    def record(self, function: Function, machine: MachineFunction) -> None:
        if function.is_kernel or function.linkage not in _FINAL_LINKAGES:
            return
        places = machine.overwritten
        for operation in machine.operations():
            places |= register_set(operation.results) | register_set(operation.sources)
        self._places[function.name] = places
        self._callees[function.name] = _called_by(function)

    def of(self, callees: list[str], caller: Function) -> int:
        """What calls of these may touch: UNKNOWN, unless all that they may run is finished."""
        places = 0
        for name in closure(callees, self._callees_of):
            places |= UNKNOWN if name == caller.name else self._places.get(name, UNKNOWN)
        return places

    def _callees_of(self, name: str) -> list[str]:
        return self._callees.get(name, [])
