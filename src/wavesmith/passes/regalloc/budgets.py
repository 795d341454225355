"""Hold a compile to the user's budgets, or fail.

`abi.budget` makes the passes aim for the budgets. Here the outcome is checked, on the figures that
go into the code object, because callees, inline assembly and LDS count too.
"""

from wavesmith.abi.budget import options_for
from wavesmith.abi.needs import CallGraph
from wavesmith.codeobject.emit import kernel_metadata
from wavesmith.codeobject.occupancy import largest_group, occupancy, total_vgprs
from wavesmith.codeobject.unit import Unit
from wavesmith.errors import Error
from wavesmith.ir.values import Module
from wavesmith.lazy import IMPORTING
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.machine.pressure import BANK_NAMES, Pressure
from wavesmith.options import BUDGETS, Options
from wavesmith.passes.regalloc.allocate import allocate_registers
from wavesmith.passes.regalloc.missed import missed, missed_at_peak
from wavesmith.typed import Any, Final

_CLOSE: Final = 8  # VGPRs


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
        if not error.message.endswith(("VGPRs", "the budget leaves")) and not _is_over(pressures):
            raise  # more registers would not help
        vectors = pressures[VECTOR]
        if options.no_spill and vectors.peak > vectors.limit:
            problem = _spilling(function.name, vectors, pressures[ACCUMULATOR])
            raise missed_at_peak(problem, _stated(options), vectors, module) from None
        if not options.max_vgprs and not options.min_occupancy:
            raise
        is_crowded = error.message.startswith("unsupported: the operands")
        cause = "one instruction needs more" if is_crowded else error.message
        problem = f"'{function.name}' does not fit in {function.max_vgprs} VGPRs, even with spills"
        budgets = _stated(options.replace(no_spill=False))
        raise missed_at_peak(f"{problem}: {cause}", budgets, vectors, module, error.line) from None
    return pressures


def _is_over(pressures: list[Pressure]) -> bool:
    return any(pressure.peak > pressure.limit for pressure in pressures)


def check_budgets(
    unit: Unit, pressures: dict[str, list[Pressure]], module: Module, options: Options
) -> None:
    """What no register can mend is reported first."""
    kernels = {
        each.linkage.name: kernel_metadata(each, each.launch, unit.target)
        for each in unit.functions
        if each.launch is not None
    }
    for name, figures in kernels.items():
        _check_groups(name, figures, module, options.of_kernel(name))
    _refuse_spills(unit, list(kernels), pressures, module, options)
    for name, figures in kernels.items():
        _check_registers(name, figures, pressures[name], module, options.of_kernel(name))


def _check_groups(name: str, figures: dict[str, Any], module: Module, options: Options) -> None:
    target, waves, size = options.target, options.min_occupancy, largest_group(figures)
    lds_bytes: int = figures[".group_segment_fixed_size"] + options.dynamic_lds
    by_size, by_lds = occupancy(target, 1, 0, 0, size), occupancy(target, 1, 0, lds_bytes, size)
    if waves and lds_bytes > target.lds_bytes:
        cause = f"it takes {lds_bytes} bytes of LDS, and a work-group has {target.lds_bytes}"
    elif by_lds >= waves:
        return
    elif by_lds < by_size:
        cause = f"{lds_bytes} bytes of LDS allow {by_lds}"
    else:
        cause = f"whole work-groups of {size} allow {by_size}"
    problem = f"'{name}' cannot have {waves} waves per SIMD: {cause}"
    raise missed(problem, f"min_occupancy={waves}", module, module.functions[name].line)


def _check_registers(
    name: str, figures: dict[str, Any], pressures: list[Pressure], module: Module, options: Options
) -> None:
    target, waves, size = options.target, options.min_occupancy, largest_group(figures)
    vgprs: int = figures[".vgpr_count"]
    sgprs: int = figures[".sgpr_count"]
    problem, budget = f"'{name}' cannot have {waves} waves per SIMD", f"min_occupancy={waves}"
    bank = VECTOR
    if 0 < options.max_vgprs < vgprs:
        problem = f"'{name}' does not fit in {options.max_vgprs} VGPRs"
        budget = f"max_vgprs={options.max_vgprs}"
    elif occupancy(target, vgprs, sgprs, 0, size) >= waves:
        return
    elif occupancy(target, vgprs, 0, 0, size) >= waves:
        bank = SCALAR
    needs = f"{sgprs if bank == SCALAR else vgprs} {BANK_NAMES[bank]}"
    problem += f": with its inputs, callees and inline assembly it takes {needs}"
    raise missed_at_peak(problem, budget, pressures[bank], module, module.functions[name].line)


def _refuse_spills(
    unit: Unit,
    kernels: list[str],
    pressures: dict[str, list[Pressure]],
    module: Module,
    options: Options,
) -> None:
    """A function that no kernel can reach, such as the twin that clang gives each, may spill."""
    strict = [name for name in kernels if options.of_kernel(name).no_spill]
    if not strict and not options.no_spill:
        return
    graph = CallGraph(module, unit.target)
    reached = graph.reachable(strict)
    is_open = not kernels or any(graph.definition(name) is None for name in reached)
    for function in unit.functions:
        name, used = function.linkage.name, function.resources
        may_run = name in reached or (is_open and function.launch is None)
        if may_run and (used.vgpr_spills or used.sgpr_spills):
            scalars, vectors, accumulators = pressures[name]
            if not used.vgpr_spills:
                pressure = scalars
            else:
                pressure = accumulators if accumulators.peak > accumulators.limit else vectors
            own = options_for(module.functions[name], module, options).replace(no_spill=True)
            problem = _spilling(name, pressure, accumulators)
            raise missed_at_peak(problem, _stated(own), pressure, module)


def _spilling(name: str, pressure: Pressure, accumulators: Pressure) -> str:
    problem = f"'{name}' does not fit in {pressure.limit} {BANK_NAMES[pressure.bank]}"
    problem += " without spilling"
    if pressure.bank == VECTOR and accumulators.peak:
        return f"{problem}, beside {accumulators.peak} live AGPRs"
    if pressure.peak <= pressure.limit:
        return f"{problem}, as aligned tuples, calls or moves take more than the live values"
    return problem


def _stated(options: Options) -> str:
    values: list[object] = [options.max_vgprs, options.min_occupancy, options.no_spill]
    return ", ".join([f"{BUDGETS[n]}={value}" for n, value in enumerate(values) if value])
