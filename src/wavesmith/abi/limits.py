"""Refuse a kernel that no launch could start, and say which limit it is over."""

from wavesmith.abi.arguments import kernel_argument_layout
from wavesmith.abi.budget import (
    MAX_WORKGROUP_SIZE,
    launched_size,
    lds_bytes,
    numbers_of,
    required_size,
    workgroup_size,
)
from wavesmith.codeobject import unit as out
from wavesmith.codeobject.elf import MAX_ALIGNMENT
from wavesmith.codeobject.emit import kernarg_size, kernel_settings
from wavesmith.codeobject.occupancy import (
    MAX_KERNARG_BYTES,
    least_waves,
    sgpr_budget,
    total_vgprs,
    vgpr_budget,
)
from wavesmith.codeobject.unit import Launch, Resources, Unit
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function, Module
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_GROUP_SIZES: Final = "amdgpu-flat-work-group-size"
_TOO_ALIGNED: Final = f"unsupported: an alignment of more than {MAX_ALIGNMENT} bytes"


def check_limits(function: Function, target: Target) -> None:
    """What is known before any code is made. Offsets beyond these limits may not be encodable."""
    for value in function.blocks[0].body:
        if value.op == op.ALLOCA and not value.args:
            _check_stack(function, value.aux.size, target)
    if not function.is_entry:
        return
    _check_group_size(function)
    _check_arguments(function, kernel_argument_layout(function)[1])
    if lds_bytes(function) > target.lds_bytes:
        raise function.error(
            f"'{function.name}' needs {lds_bytes(function)} bytes of LDS, "
            f"and the limit on {target.name} is {target.lds_bytes} for a work-group"
        )


def check_unit(unit: Unit, module: Module) -> None:
    """What is known once callees, spills and hidden arguments have been counted."""
    for variable in unit.variables:
        if variable.alignment > MAX_ALIGNMENT:
            source = module.globals[variable.linkage.name]
            raise Error(_TOO_ALIGNED, module.file, source.line, 1)
    for made in unit.functions:
        function = module.functions[made.linkage.name]
        if made.alignment > MAX_ALIGNMENT:
            raise function.error(_TOO_ALIGNED)
        _check_stack(function, made.resources.scratch_bytes, unit.target)
        if made.launch is not None and not made.launch.is_called:
            _fit_launch(function, made.launch, made.resources, unit.target)
            _check_sgprs(function, made, made.launch, unit.target)


def _check_sgprs(kernel: Function, made: out.Function, launch: Launch, target: Target) -> None:
    """The descriptor knows the limit, which depends on the special registers that lie on top."""
    if made.resources.sgprs > sgpr_budget(target, 1, True):
        try:
            kernel_settings(made, launch, target)
        except Error as error:
            needs = f"'{kernel.name}' needs {made.resources.sgprs} SGPRs with its inline assembly"
            raise kernel.error(f"{needs}, but {error.message}") from None


def _check_stack(function: Function, size: int, target: Target) -> None:
    if size > target.max_scratch_bytes:
        raise function.error(
            f"'{function.name}' needs {size} bytes of stack (scratch memory), and the limit on "
            f"{target.name} in wave{target.wave_size} is {target.max_scratch_bytes} for a work-item"
        )


def _fit_launch(kernel: Function, launch: Launch, used: Resources, target: Target) -> None:
    """Inline assembly and callees may take more VGPRs than the kernel's own budget.

    A kernel that asks for no work-group size then allows the largest that fits.
    """
    _check_arguments(kernel, kernarg_size(launch))
    vgprs, wanted = total_vgprs(target, used.vgprs, used.agprs), launched_size(kernel)
    size = wanted
    while size > 0 and vgprs > vgpr_budget(target, least_waves(target, size)):
        size = (size - 1) // target.wave_size * target.wave_size
    if size == wanted:
        return
    if size == 0 or _GROUP_SIZES in kernel.attributes.words or required_size(kernel):
        limit = vgpr_budget(target, least_waves(target, wanted))
        raise kernel.error(
            f"'{kernel.name}' needs {vgprs} VGPRs with its callees and inline assembly, and the "
            f"limit on {target.name} is {limit} for a work-group of {wanted}; "
            f"at most {size} work-items would fit"
        )
    launch.max_group_size = size


def _check_arguments(kernel: Function, size: int) -> None:
    if size > MAX_KERNARG_BYTES:
        raise kernel.error(
            f"'{kernel.name}' has {size} bytes of arguments, and the limit is {MAX_KERNARG_BYTES}"
        )


def _check_group_size(kernel: Function) -> None:
    bounds, required = numbers_of(kernel, _GROUP_SIZES), required_size(kernel)
    asked = f"'{kernel.name}' asks for work-groups of"
    for size in [*bounds, required]:
        if size > MAX_WORKGROUP_SIZE:
            raise kernel.error(f"{asked} {size} work-items, and the limit is {MAX_WORKGROUP_SIZE}")
    if bounds and (len(bounds) != 2 or bounds[0] > bounds[1] or bounds[1] == 0):
        raise kernel.error(
            f'"{_GROUP_SIZES}" takes the least and the most, from 1 to {MAX_WORKGROUP_SIZE}'
        )
    sizes = kernel.metadata.get("reqd_work_group_size", [])
    if len(sizes) == 3 and not 0 < required <= workgroup_size(kernel):  # others state no shape
        shape = " x ".join(sizes)
        raise kernel.error(
            f"{asked} {shape} work-items, but may have from 1 to {workgroup_size(kernel)}"
        )
