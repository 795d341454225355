"""Lays a `Unit` out, as text or as an object: sections, symbols, descriptors and metadata."""

from wavesmith.codeobject import descriptor
from wavesmith.codeobject.builder import ObjectBuilder
from wavesmith.codeobject.debug_info import DebugInfo
from wavesmith.codeobject.elf import ObjectFile, Section, SymbolType, align_up, standard_section
from wavesmith.codeobject.identity import HSA, PAL, check_version, full_id
from wavesmith.codeobject.metadata import (
    FIRST_OPTIONAL_HIDDEN,
    HIDDEN_ARGUMENTS,
    HIDDEN_SIZE,
    KERNELS,
    OLD_HIDDEN_ARGUMENTS,
    OLD_HIDDEN_SIZE,
    Document,
)
from wavesmith.codeobject.occupancy import largest_group, occupancy, total_vgprs
from wavesmith.codeobject.output import Output
from wavesmith.codeobject.unit import (
    POINTER_SIZE,
    Align,
    Argument,
    Comment,
    Encoded,
    Function,
    Label,
    Launch,
    Linkage,
    Unit,
    Variable,
)
from wavesmith.lazy import IMPORTING
from wavesmith.mc.expressions import Expression, reference
from wavesmith.mc.inst import Inst
from wavesmith.target.descriptor_fields import fields_of
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.ticks import tick

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.codeobject.graphics import Graphics


def to_assembly(unit: Unit) -> str:
    with IMPORTING:
        from wavesmith.codeobject.text import TextOutput

    assert unit.has_text
    output = TextOutput(unit.target, unit.version)
    output.system = unit.system
    if unit.assembly:
        output.lines += ["\t.text", unit.assembly]
    _emit_unit(unit, output)
    return output.text()


def to_object(unit: Unit) -> ObjectFile:
    builder = ObjectBuilder(unit.target, unit.version)
    builder.system = unit.system
    if unit.assemble is not None:
        unit.assemble(builder)
    _emit_unit(unit, builder)
    file = builder.finish()
    if builder.errors:
        raise builder.errors[0][0]
    return file


def to_code_object(unit: Unit) -> bytes:
    """Linked by itself, if it is for HSA. Graphics drivers load relocatable objects."""
    if unit.system != HSA:
        with IMPORTING:
            from wavesmith.codeobject.elf_writer import write_elf

        return write_elf(to_object(unit))
    with IMPORTING:
        from wavesmith.codeobject.linker import link

    if unit.link_error is not None:
        raise unit.link_error
    return link([to_object(unit)])


def hidden_offset(launch: Launch) -> int:
    """Where the hidden arguments start, after the kernel's own."""
    return align_up(_explicit_size(launch), POINTER_SIZE)


def _emit_unit(unit: Unit, output: Output) -> None:
    check_version(unit.version, unit.target)
    kernels = []
    debug = DebugInfo(output)
    graphics = None
    if unit.system != HSA:
        with IMPORTING:
            from wavesmith.codeobject.graphics import Graphics

        graphics = Graphics(unit, output)
    output.switch(standard_section(".text"))
    for number, function in enumerate(unit.functions):
        _emit_function(function, f".Lfunc_end{number}", unit, output, debug, graphics)
        if function.launch is not None and graphics is None:
            kernels.append(kernel_metadata(function, function.launch, unit.target))
    homes = dict.fromkeys([each.section for each in unit.functions] or [""])
    for name in homes if unit.system in (HSA, PAL) else {}:  # other drivers append code
        output.switch(_section(unit, name, ".text"))
        _emit_code_end(unit.target, output)
    for variable in unit.variables:
        _emit_variable(variable, unit, output)
    for linkage in unit.externals:
        _declare(linkage, SymbolType.NONE, output)
    for linkage, value, size in unit.aliases:
        _declare(linkage, SymbolType.NONE, output)
        output.assign(linkage.name, value)
        if size:
            output.set_size(linkage.name, size)
    debug.finish()
    version = [1, 1 if unit.version < 5 else 2]
    header = {"amdhsa.target": full_id(unit.target), "amdhsa.version": version}
    if graphics is None:
        output.metadata(unit.metadata | header | {KERNELS: kernels})
    else:
        graphics.finish()


def _section(unit: Unit, name: str, usual: str) -> Section:
    """An empty one, since a builder fills the section that it is given."""
    if not name:
        return standard_section(usual)
    return Section(name, unit.sections[name].type, unit.sections[name].flags)


def _declare(linkage: Linkage, symbol_type: int, output: Output) -> None:
    output.declare(linkage.name, symbol_type, linkage.binding, linkage.visibility)


def _emit_function(
    function: Function,
    end: str,
    unit: Unit,
    output: Output,
    debug: DebugInfo,
    graphics: "Graphics | None",
) -> None:
    name, launch, target = function.linkage.name, function.launch, unit.target
    settings = {} if launch is None else kernel_settings(function, launch, target)
    if graphics is not None:
        graphics.describe(function, settings)
    output.switch(_section(unit, function.section, ".text"))
    _declare(function.linkage, SymbolType.FUNCTION, output)
    is_entry = launch is not None and not launch.is_called
    output.align(max(function.alignment, descriptor.KERNEL_ALIGNMENT if is_entry else 4))
    output.label(name)
    if graphics is not None:
        graphics.begin(name)
    debug.begin(name, function.subprogram)
    for index, line in enumerate(function.body):
        tick()
        if index in function.locations:
            debug.locate(function.locations[index])
        if isinstance(line, Inst):
            output.instruction(line)
        elif isinstance(line, Label):
            output.label(line.name)
        elif isinstance(line, Comment):
            output.comment(line.text)
        elif isinstance(line, Align):
            output.align(line.size)
        else:
            output.data(line.data if isinstance(line, Encoded) else line)
    if launch is not None and graphics is None:
        output.switch(standard_section(".rodata"))
        output.align(descriptor.DESCRIPTOR_SIZE)
        output.descriptor(name, settings)
        output.switch(_section(unit, function.section, ".text"))
    output.label(end)
    debug.end(end)
    output.set_size(name, Expression("-", [reference(end), reference(name)]))
    output.comment(_summary(function, target))


def _summary(function: Function, target: Target) -> str:
    used, launch = function.resources, function.launch
    vgprs, sgprs = total_vgprs(target, used.vgprs, used.agprs), used.total_sgprs(target)
    figures = {"TotalNumSgprs": sgprs, "NumVgprs": used.vgprs}
    if target.has(Feature.AGPRS):
        figures |= {"NumAgprs": used.agprs, "TotalNumVgprs": vgprs}
    figures["ScratchSize"] = used.scratch_bytes
    if launch is not None:
        figures["LDSByteSize"] = used.lds_bytes
        size = largest_group({".max_flat_workgroup_size": launch.max_group_size, **launch.metadata})
        figures["Occupancy"] = occupancy(target, vgprs, sgprs, used.lds_bytes, size)
    title = "Function info:" if launch is None else "Kernel info:"
    return "\n".join([title, *[f"{name}: {value}" for name, value in figures.items()]])


def _emit_code_end(target: Target, output: Output) -> None:
    """The instruction prefetcher reads cache lines past the end, and they must be harmless."""
    if target.prefetched_lines:
        line = target.instruction_line_bytes
        output.align(line, target.code_end, 4)
        output.fill(target.prefetched_lines * line // 4, 4, target.code_end)


def _emit_variable(variable: Variable, unit: Unit, output: Output) -> None:
    data = variable.data if any(variable.data) else b""
    if variable.constant:
        section = ".data.rel.ro" if variable.pointers else ".rodata"  # the loader must write them
    else:
        section = ".data" if data or variable.pointers else ".bss"
    output.switch(_section(unit, variable.section, section))
    _declare(variable.linkage, SymbolType.OBJECT, output)
    output.align(variable.alignment)
    output.label(variable.linkage.name)
    start = 0
    for end in [*sorted(variable.pointers), variable.size]:
        piece = data[start:end]
        output.data(piece)
        output.fill(end - start - len(piece), 1, 0)
        if end in variable.pointers:
            output.value(variable.pointers[end], POINTER_SIZE)
        start = end + POINTER_SIZE
    output.set_size(variable.linkage.name, variable.size)


def _explicit_size(launch: Launch) -> int:
    return max([argument.offset + argument.size for argument in launch.arguments], default=0)


def kernarg_size(launch: Launch) -> int:
    if launch.uses_hidden_arguments:
        return hidden_offset(launch) + (OLD_HIDDEN_SIZE if launch.old_layout else HIDDEN_SIZE)
    return align_up(_explicit_size(launch), 4)


def kernel_settings(function: Function, launch: Launch, target: Target) -> dict[str, int]:
    """The whole descriptor. A setting that the processor lacks is dropped."""
    used, fields = function.resources, fields_of(target)
    settings = {
        "group_segment_fixed_size": used.lds_bytes,
        "private_segment_fixed_size": used.scratch_bytes,
        "kernarg_size": kernarg_size(launch),
        "uses_dynamic_stack": int(used.dynamic_stack),
        "enable_private_segment": int(used.scratch_bytes > 0 or used.dynamic_stack),
        "next_free_vgpr": max(total_vgprs(target, used.vgprs, used.agprs), 1),
        "next_free_sgpr": used.sgprs,
        "accum_offset": align_up(max(used.vgprs, 1), 4),
        "reserve_vcc": int(used.uses_vcc),
        "reserve_flat_scratch": int(used.uses_flat_scratch),
    } | launch.settings
    if "inst_pref_size" in fields:
        size = sum([line.size() for line in function.body if isinstance(line, (Inst, Encoded))])
        settings["inst_pref_size"] = descriptor.prefetch_size(target, size)
    known = {name: value for name, value in settings.items() if name in fields}
    return descriptor.complete(known, target)


def kernel_metadata(function: Function, launch: Launch, target: Target) -> Document:
    """The kernel's entry in `amdhsa.kernels`, hidden arguments included."""
    used, hidden = function.resources, _hidden_arguments(launch)
    entry: Document = {
        ".name": function.linkage.name,
        ".symbol": function.linkage.name + descriptor.DESCRIPTOR_SUFFIX,
        ".group_segment_fixed_size": used.lds_bytes,
        ".private_segment_fixed_size": used.scratch_bytes,
        ".kernarg_segment_size": kernarg_size(launch),
        ".kernarg_segment_align": max(launch.argument_alignment, POINTER_SIZE if hidden else 4),
        ".max_flat_workgroup_size": launch.max_group_size,
        ".wavefront_size": target.wave_size,
        ".sgpr_count": used.total_sgprs(target),
        ".vgpr_count": total_vgprs(target, used.vgprs, used.agprs),
        ".sgpr_spill_count": used.sgpr_spills,
        ".vgpr_spill_count": used.vgpr_spills,
        ".uses_dynamic_stack": used.dynamic_stack,
    }
    entry[".args"] = [
        argument.metadata
        | {".offset": argument.offset, ".size": argument.size, ".value_kind": argument.kind}
        for argument in launch.arguments + hidden
    ]
    if target.has(Feature.AGPRS):
        entry[".agpr_count"] = used.agprs
    if target.has(Feature.WGP_MODE):
        entry[".workgroup_processor_mode"] = int(not target.cu_mode)
    return entry | launch.metadata


def _hidden_arguments(launch: Launch) -> list[Argument]:
    if not launch.uses_hidden_arguments:
        return []
    base = hidden_offset(launch)
    if launch.old_layout:
        names = [
            name if name.startswith("global_offset") or name in launch.optional_hidden else "none"
            for name in OLD_HIDDEN_ARGUMENTS
        ]
        if "printf_buffer" in launch.optional_hidden:
            names[OLD_HIDDEN_ARGUMENTS.index("hostcall_buffer")] = "printf_buffer"
        return [
            Argument(base + POINTER_SIZE * position, POINTER_SIZE, f"hidden_{name}")
            for position, name in enumerate(names)
        ]
    return [
        Argument(base + offset, size, f"hidden_{name}")
        for name, (offset, size) in HIDDEN_ARGUMENTS.items()
        if offset < FIRST_OPTIONAL_HIDDEN or name in launch.optional_hidden
    ]
