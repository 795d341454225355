"""Note which LDS variable each access is to, in a function that loads from memory straight to LDS.

An access must wait for such a load only if it may be to the same variable, so one buffer can be
read while another is filled. Once variables have their addresses, that can no longer be told.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import LDS_VARIABLE, Function, Module, Value
from wavesmith.typed import Final

_FILLS: Final = (".load.lds", ".load.to.lds")
_MOST_STEPS: Final = 64


def note_lds_variables(function: Function, module: Module) -> bool:
    values = function.operations()
    fills = [value for value in values if value.op == op.CALL and _is_fill(value.symbol)]
    if not fills:
        return False
    numbers: dict[str, int] = {}  # those with no contents, or a fixed address, may overlap
    for name, variable in module.globals.items():
        if variable.space == types.LOCAL and variable.initial is not None:
            if variable.address < 0 and variable.type.size:
                numbers[name] = len(numbers)
    for fill in fills:
        name = _variable(fill.args[1])
        fill.modifiers = {LDS_VARIABLE: numbers[name]} if name in numbers else None
    for value in values:
        access = value.access
        if op.is_load_or_store(value.op) and access is not None and access.space == types.LOCAL:
            name = _variable(value.args[0])
            value.access = access.copy()
            value.access.notes = [n for n in access.notes if not n.startswith(LDS_VARIABLE)]
            if name in numbers:
                value.access.notes.append(f"{LDS_VARIABLE}{numbers[name]}")
    return True


def _is_fill(name: str) -> bool:
    return name.startswith("llvm.amdgcn.") and any(word in name for word in _FILLS)


def _variable(pointer: Value) -> str:
    """The name of the one global that it is based on, or nothing."""
    names: set[str] = set()
    found = [pointer]
    for value in found:
        if value.op == op.ADDRESS:
            names.add(value.symbol)
        elif value.op in (op.GEP, op.BITCAST, op.PHI, op.SELECT) and len(found) < _MOST_STEPS:
            found += [a for a in value.args if a.type.kind == types.POINTER and a not in found]
        else:
            return ""
    return names.pop() if len(names) == 1 else ""
