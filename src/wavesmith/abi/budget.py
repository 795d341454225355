"""How many registers a function may use, and how many waves then fit on a SIMD.

All the waves of a work-group must be resident at once, which sets the fewest waves that a SIMD must
hold. LDS sets the most. Attributes may narrow that range.

A least occupancy is one of whole groups. The most is not rounded down to them, since a launch may
use smaller groups than the largest, and those would gain from the registers saved.
"""

from wavesmith.analysis.call_graph import reached
from wavesmith.codeobject import occupancy
from wavesmith.ir.values import Function, Module
from wavesmith.options import Options
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

LDS_SIZE: Final = "amdgpu-lds-size"
MAX_WORKGROUP_SIZE: Final = 1024
ANY_CLUSTER: Final = [1024, 1024, 1024]
CLUSTER_DIMS: Final = "amdgpu-cluster-dims"
_MOST_IN_CLUSTER: Final = 16


def numbers_of(function: Function, attribute: str) -> list[int]:
    """The numbers in an attribute such as `"1,256"`; none if it is absent."""
    text = function.attributes.words.get(attribute)
    if text is None:
        return []
    parts = [part.strip() for part in text.split(",")]
    if not all(_is_number(part) for part in parts):
        raise function.error(f'"{attribute}" takes whole numbers, not "{text}"')
    return [int(part, 10 if part.isdigit() else 16) for part in parts]


def _is_number(text: str) -> bool:
    is_hexadecimal = (
        text[:2] == "0x" and text[2:] != "" and not text[2:].lower().strip("0123456789abcdef")
    )
    return text.isascii() and len(text) <= 10 and (text.isdigit() or is_hexadecimal)


def lds_bytes(function: Function) -> int:
    """A kernel's static LDS, with its callees', once it is laid out. Before, what is reserved."""
    return sum(numbers_of(function, LDS_SIZE)[:1]) if owns_lds(function) else 0


def owns_lds(function: Function) -> bool:
    """Whether its driver is told how much it needs, as a graphics driver is of `amdgpu_gfx`."""
    is_told = function.convention == "amdgpu_gfx" and LDS_SIZE in function.attributes.words
    return function.is_entry or is_told


def workgroup_size(function: Function) -> int:
    """The most work-items that a group running this function may have."""
    bounds = numbers_of(function, "amdgpu-flat-work-group-size")
    if len(bounds) == 2 and max(bounds[0], 1) <= bounds[1] <= MAX_WORKGROUP_SIZE:
        return bounds[1]
    return MAX_WORKGROUP_SIZE


def required_shape(function: Function) -> list[int]:
    """The one shape of group that a kernel allows, if it states one."""
    required = function.metadata.get("reqd_work_group_size", [])
    is_valid = len(required) == 3 and all(size.isdecimal() and int(size) for size in required)
    return [int(size) for size in required] if is_valid else []


def cluster_shape(function: Function) -> list[int]:
    """In work-groups. `ANY_CLUSTER` says only that there is one; nothing, that there may be."""
    shape = numbers_of(function, CLUSTER_DIMS)
    if shape == [0, 0, 0]:
        return [1, 1, 1]
    is_valid = len(shape) == 3 and 1 <= shape[0] * shape[1] * shape[2] <= _MOST_IN_CLUSTER
    if shape and shape != ANY_CLUSTER and not is_valid:
        problem = f"three sizes, of at most {_MOST_IN_CLUSTER} work-groups in all"
        raise function.error(f'"{CLUSTER_DIMS}" takes {problem}')
    return shape


def required_size(function: Function) -> int:
    """The work-items in that shape, or 0."""
    shape = required_shape(function)
    return shape[0] * shape[1] * shape[2] if shape else 0


def launched_size(function: Function) -> int:
    """`workgroup_size`, or less if the kernel requires one size."""
    size = workgroup_size(function)
    return min(size, required_size(function) or size)


def stated_size(function: Function) -> int:
    """The size of group that a kernel was compiled for, or 1 if it names none."""
    size = launched_size(function)
    return size if function.is_kernel and size < MAX_WORKGROUP_SIZE else 1


def _smallest_size(function: Function) -> int:
    bounds = numbers_of(function, "amdgpu-flat-work-group-size")
    return min(required_size(function) or sum(bounds[:1]), launched_size(function))


@final
class Budget:
    def __init__(self, target: Target, function: Function, max_vgprs: int, min_waves: int) -> None:
        size = launched_size(function)
        fewest = occupancy.least_waves(target, size)
        self.waves = occupancy.waves_by_lds(target, lds_bytes(function), size)
        asked = numbers_of(function, "amdgpu-waves-per-eu")
        if asked and 1 <= asked[0] <= target.max_waves:
            # Unlike a budget, this is not worth spills for a size of group that may never be used.
            room = occupancy.room_for(target, asked[0], _smallest_size(function))
            is_in_range = room <= min([self.waves, *asked[1:2]])
            fewest = max(fewest, room if is_in_range else min(asked[0], self.waves))
            if len(asked) > 1 and asked[1] >= fewest:
                self.waves = min(self.waves, asked[1])
        if function.is_entry:
            min_waves = occupancy.room_for(target, min_waves, size)
        fewest = max(fewest, min_waves)
        self.waves = max(self.waves, min_waves)
        self.vgprs = occupancy.vgpr_budget(target, fewest)
        self.sgprs = occupancy.sgpr_budget(target, fewest, target.has(Feature.FLAT))

        files = 2 if target.has(Feature.UNIFIED_VGPR_FILE) else 1
        for limit in [max_vgprs] + [n * files for n in numbers_of(function, "amdgpu-num-vgpr")]:
            if limit:
                self.vgprs = min(self.vgprs, limit)
        special = occupancy.extra_sgprs(target, True, target.has(Feature.FLAT), False)
        for limit in numbers_of(function, "amdgpu-num-sgpr"):
            if limit > special:
                self.sgprs = min(self.sgprs, limit - special)


def options_for(function: Function, module: Module, options: Options) -> Options:
    """With this function's own budgets: the strictest of the kernels that may run it."""
    if not options.has_budgets:
        return options
    most, fewest, no_spill = options.max_vgprs, options.min_occupancy, options.no_spill
    for kernel in [function] if function.is_entry else module.definitions():
        if kernel is function or (kernel.is_entry and function in reached(module, kernel)):
            own = options.of_kernel(kernel.name)
            most = min(most or own.max_vgprs, own.max_vgprs or most)
            room = occupancy.room_for(options.target, own.min_occupancy, launched_size(kernel))
            fewest = max(fewest, own.min_occupancy if kernel is function else room)
            no_spill = no_spill or own.no_spill
    return options.replace(max_vgprs=most, min_occupancy=fewest, no_spill=no_spill)


def longest_array(function: Function, options: Options) -> int:
    """The most dwords that may be indexed in registers: half of the budget."""
    budget = Budget(options.target, function, options.max_vgprs, options.min_occupancy)
    return budget.vgprs // 2
