"""Hold a compile to the user's budgets, or fail and show what is live at the peak.

`abi.budget` makes the passes aim for the budgets. Here the outcome is checked, on the figures that
go into the code object, because callees, inline assembly and LDS count too.
"""

from typing import Final

from wavesmith.abi.needs import CallGraph
from wavesmith.codeobject.emit import kernel_metadata
from wavesmith.codeobject.occupancy import occupancy, total_vgprs
from wavesmith.codeobject.unit import Unit
from wavesmith.errors import Error
from wavesmith.ir.values import Module
from wavesmith.lazy import IMPORTING
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.machine.pressure import BANK_NAMES, Pressure, describe_line
from wavesmith.options import Options
from wavesmith.passes.regalloc.allocate import allocate_registers

_CLOSE: Final = 8  # VGPRs
_LINES_SHOWN: Final = 12
_WIDTH: Final = 80


def fit_tightly(function: MachineFunction, liveness: Liveness, options: Options) -> bool:
    """Do without the usual slack, if a budget is so close that this avoids spills.

    Only allocating tells, so that is tried on a copy.
    """
    target, vgprs = function.target, liveness.peak(VECTOR)
    total = total_vgprs(target, vgprs, liveness.peak(ACCUMULATOR))
    room = min(function.max_vgprs - total, target.addressable_vgprs - vgprs)
    if not options.has_budgets or not 0 <= room < _CLOSE:
        return False
    with IMPORTING:
        from wavesmith.machine.printer import print_function
        from wavesmith.machine.reader import read_functions

    trial = read_functions(print_function(function), "", target)[0]
    trial.tight = True
    try:
        allocate_registers(Liveness(trial))
    except Error:
        return False
    function.tight = not trial.spill_slots[VECTOR] and not trial.spill_slots[ACCUMULATOR]
    return function.tight


def allocate(
    function: MachineFunction, liveness: Liveness, module: Module, options: Options
) -> list[Pressure]:
    """If there are budgets, returns the pressure of each bank before spilling."""
    if not options.has_budgets:
        allocate_registers(liveness)
        return []
    pressures = [Pressure(liveness, bank) for bank in (SCALAR, VECTOR, ACCUMULATOR)]
    try:
        allocate_registers(liveness)
    except Error as error:
        vectors = pressures[VECTOR]
        if options.no_spill and vectors.peak > vectors.limit:
            problem = _spilling(function.name, vectors, pressures[ACCUMULATOR])
            raise _failure(problem, vectors, module) from None
        is_crowded = error.message.startswith("unsupported: the operands")
        cause = "one instruction needs more" if is_crowded else error.message
        problem = f"'{function.name}' does not fit in {function.max_vgprs} VGPRs, even with spills"
        raise _failure(f"{problem}: {cause}", vectors, module, error.line) from None
    return pressures


def check_budgets(
    unit: Unit, pressures: dict[str, list[Pressure]], module: Module, options: Options
) -> None:
    target, waves = unit.target, options.min_occupancy
    if options.no_spill:
        _refuse_spills(unit, pressures, module)
    for kernel in unit.functions:
        if kernel.launch is None:
            continue
        name = kernel.linkage.name
        figures = kernel_metadata(kernel, kernel.launch, target)
        vgprs: int = figures[".vgpr_count"]
        sgprs: int = figures[".sgpr_count"]
        lds_bytes = kernel.resources.lds_bytes
        by_lds = occupancy(target, 1, 0, lds_bytes, kernel.launch.max_group_size)
        missed = f"'{name}' cannot have {waves} waves per SIMD"
        if by_lds < waves:
            raise module.functions[name].error(f"{missed}: {lds_bytes} bytes of LDS allow {by_lds}")
        if 0 < options.max_vgprs < vgprs:
            problem, bank = f"'{name}' does not fit in {options.max_vgprs} VGPRs", VECTOR
        elif occupancy(target, vgprs) < waves:
            problem, bank = missed, VECTOR
        elif occupancy(target, 1, sgprs) < waves:
            problem, bank = missed, SCALAR
        else:
            continue
        needs = f"{sgprs if bank == SCALAR else vgprs} {BANK_NAMES[bank]}"
        problem += f": with its inputs, callees and inline assembly it takes {needs}"
        raise _failure(problem, pressures[name][bank], module, module.functions[name].line)


def _refuse_spills(unit: Unit, pressures: dict[str, list[Pressure]], module: Module) -> None:
    """A function that no kernel can reach, such as the twin that clang gives each, may spill."""
    kernels = [each.linkage.name for each in unit.functions if each.launch is not None]
    graph = CallGraph(module, unit.target)
    reached = graph.reachable(kernels)
    is_open = not kernels or any(graph.definition(name) is None for name in reached)
    for function in unit.functions:
        name, used = function.linkage.name, function.resources
        if (is_open or name in reached) and (used.vgpr_spills or used.sgpr_spills):
            scalars, vectors, accumulators = pressures[name]
            if not used.vgpr_spills:
                pressure = scalars
            else:
                pressure = accumulators if accumulators.peak > accumulators.limit else vectors
            raise _failure(_spilling(name, pressure, accumulators), pressure, module)


def _spilling(name: str, pressure: Pressure, accumulators: Pressure) -> str:
    problem = f"'{name}' does not fit in {pressure.limit} {BANK_NAMES[pressure.bank]}"
    problem += " without spilling"
    if pressure.bank == VECTOR and accumulators.peak:
        return f"{problem}, beside {accumulators.peak} live AGPRs"
    if pressure.peak <= pressure.limit:
        return f"{problem}, as aligned tuples, calls or moves take more than the live values"
    return problem


def _failure(problem: str, pressure: Pressure, module: Module, line: int = 0) -> Error:
    ir_lines = module.text.split("\n")
    peak_line = pressure.lines[pressure.peak_point]
    live = pressure.live_at(pressure.peak_point)
    where = f", at line {peak_line}" if peak_line else ""
    rows = [problem, f"{pressure.peak} {BANK_NAMES[pressure.bank]} are live at the peak{where}:"]
    for origin, count in live[:_LINES_SHOWN]:
        label = f"line {origin}: " if origin > 0 else ""
        text = describe_line(origin, ir_lines)
        rows.append(f"{count:6}  {label}{text[:_WIDTH]}{'...' if len(text) > _WIDTH else ''}")
    rest = live[_LINES_SHOWN:]
    if rest:
        rows.append(f"{sum([count for _, count in rest]):6}  from {len(rest)} other lines")
    return Error("\n".join(rows), module.file, line or peak_line, 1)
