"""Two programs side by side, function by function."""

from collections import Counter

from wavesmith.reports.listing import UNITS
from wavesmith.reports.model import Comparison, Function, Program
from wavesmith.sim.timing.profile import CAUSES

_RESOURCES = {
    "waves per SIMD": "occupancy",
    "VGPRs": "vgprs",
    "AGPRs": "agprs",
    "SGPRs": "sgprs",
    "LDS bytes": "lds_bytes",
    "scratch bytes": "scratch_bytes",
    "spilled VGPRs": "spilled_vgprs",
    "spilled SGPRs": "spilled_sgprs",
}


def compare(first: Program, second: Program) -> list[Comparison]:
    """Functions are matched by name. Two lone kernels are compared whatever their names."""
    others = {function.name: function for function in second.functions}
    pairs = [(each, others[each.name]) for each in first.functions if each.name in others]
    ours, theirs = ([f for f in each.functions if f.resources] for each in (first, second))
    if len(ours) == len(theirs) == 1 and ours[0].name not in others:
        pairs.insert(0, (ours[0], theirs[0]))
    return [_compare(a, b, _timed(first, a), _timed(second, b)) for a, b in pairs]


def _compare(
    first: Function, second: Function, our_time: dict[str, int], their_time: dict[str, int]
) -> Comparison:
    ours, theirs = our_time | _figures(first), their_time | _figures(second)
    figures = {name: (ours[name], theirs[name]) for name in ours if name in theirs}
    a, b = _opcodes(first), _opcodes(second)
    names = sorted(a.keys() | b.keys(), key=lambda name: (-abs(a[name] - b[name]), name))
    return Comparison(
        (first.name, second.name),
        {name: pair for name, pair in figures.items() if any(pair)},
        {name: (a[name], b[name]) for name in names if a[name] != b[name]},
    )


def _timed(program: Program, function: Function) -> dict[str, int]:
    """Wave-cycles are scaled to the launch, since the two may have timed different samples."""
    profile = program.profile
    if profile is None or profile.kernel != function.name:
        return {}
    figures: dict[str, float] = {"cycles": profile.launch_cycles}
    if loop := profile.loop:
        figures |= {"main loop: cycles a round": loop.cycles, "main loop: lower bound": loop.bound}
        figures["main loop: matrix unit busy, %"] = 100 * loop.busy["matrix"]
    for cause in CAUSES:
        figures[f"wave-cycles: {cause}"] = profile.causes.get(cause, 0) / profile.share
    return {name: round(figure) for name, figure in figures.items()}


def _figures(function: Function) -> dict[str, int]:
    used, instructions = function.resources, function.instructions
    figures = {name: getattr(used, field) for name, field in _RESOURCES.items() if used}
    figures["code bytes"] = function.code_bytes
    for where, least_depth in (("", 0), (" in loops", 1)):
        units = Counter(each.unit for each in instructions if each.depth >= least_depth)
        figures[f"instructions{where}"] = units.total()
        figures |= {f"{unit} instructions{where}": units[unit] for unit in UNITS}
        hazards = [each for each in function.hazards if instructions[each.at].depth >= least_depth]
        figures[f"idle wait states{where}"] = sum(each.wait_states for each in hazards)
    return figures


def _opcodes(function: Function) -> Counter[str]:
    names = (instruction.text.partition(" ")[0] for instruction in function.instructions)
    return Counter(name.removesuffix("_e32").removesuffix("_e64") for name in names)
