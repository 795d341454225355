"""Hand the finished functions, and the module's variables, over as a unit of a code object."""

from wavesmith.abi.arguments import system_of
from wavesmith.abi.launch import assume_stack
from wavesmith.abi.resources import ResourceCounter
from wavesmith.abi.runtime import FORMATS, STRUCTORS, structors
from wavesmith.codeobject import unit as out
from wavesmith.codeobject.elf import Binding, Visibility
from wavesmith.codeobject.identity import HSA, PAL, TRIPLE, check_triple, check_version
from wavesmith.codeobject.link_checks import LDS_MARK, MODES_MARK, call_modes
from wavesmith.codeobject.unit import Linkage, Unit
from wavesmith.errors import Error
from wavesmith.ir.quoting import VERBATIM
from wavesmith.ir.types import LOCAL, REGION
from wavesmith.ir.values import PAL_DOCUMENT, Global, Module
from wavesmith.lazy import IMPORTING
from wavesmith.mc.expressions import reference
from wavesmith.options import Options
from wavesmith.passes.emit.data import initial_bytes
from wavesmith.passes.emit.function import Finished
from wavesmith.passes.emit.locate import locate
from wavesmith.passes.emit.sections import SectionChooser
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_MAX_VARIABLE_BYTES: Final = 1 << 28  # of one that is stored in the file
_WEAK: Final = ("weak", "weak_odr", "linkonce", "linkonce_odr", "common", "extern_weak")
_VISIBILITIES: Final = {"hidden": Visibility.HIDDEN, "protected": Visibility.PROTECTED}


def build_unit(module: Module, compiled: list[Finished], options: Options) -> Unit:
    """The options must have been settled."""
    unit = Unit(options.target, options.code_object_version)
    check_version(unit.version, unit.target)
    sections = SectionChooser(unit, module.file)
    check_triple(options.triple or module.triple or TRIPLE)
    unit.system = system_of(module, options)
    if unit.system == PAL:
        _take_pal_metadata(unit, module)
    counter = ResourceCounter({each.name: each.usage for each in compiled}, options.target)
    missing: dict[str, Error] = {}
    for each in compiled:
        function = module.functions[each.name]
        if function.linkage == "available_externally":
            continue
        linkage = _linkage(function.name, function.linkage, function.visibility)
        made = out.Function(linkage, each.lines, counter.resources(function), each.launch)
        made.alignment = max(function.align, made.alignment)
        locate(made, each.changes, module.locations, function.line)
        sections.place_function(made, function.section, function.line)
        if function.is_entry:
            assume_stack(made.resources, options)
        unit.functions.append(made)
        for name, error in each.missing.items():
            missing.setdefault(name, error)
    for function in module.functions.values():
        if not function.blocks:
            unit.externals.append(_linkage(function.name, function.linkage, function.visibility))
            if function.linkage != "extern_weak":
                unit.link_error = unit.link_error or missing.get(function.name)
    for variable in module.globals.values():
        is_data = not variable.name.startswith("llvm.") or variable.name.endswith(".offset.table")
        if variable.name in STRUCTORS:
            _add_structors(unit, module, variable, sections)
        elif variable.space not in (LOCAL, REGION) and is_data:
            _add_variable(unit, module, variable, sections)
    for alias in module.aliases.values():
        linkage = _linkage(alias.name, alias.linkage, alias.visibility)
        unit.aliases.append((linkage, reference(alias.symbol, "", alias.offset), alias.size))
    if unit.system == HSA:
        _add_marks(unit, module)
    formats = module.metadata.get(FORMATS)
    if formats is not None:
        unit.metadata["amdhsa.printf"] = [node[0] for node in formats if node]
    if module.assembly:
        with IMPORTING:
            from wavesmith.passes.emit.assembly import add_assembly

        add_assembly(unit, module, options)
    return unit


def _take_pal_metadata(unit: Unit, module: Module) -> None:
    for node in module.metadata.get(PAL_DOCUMENT, [])[:1]:
        unit.pal_document = "".join(node[:1]).encode("latin-1")
    for node in module.metadata.get("amdgpu.pal.metadata", [])[:1]:
        if len(node) % 2 or not all(
            len(text) < 12 and text.lstrip("-").isdecimal() for text in node
        ):
            raise Error("!amdgpu.pal.metadata takes pairs of a register and its value", module.file)
        unit.pal_registers = {}
        for position in range(0, len(node), 2):
            number, value = [int(text) & 0xFFFFFFFF for text in node[position : position + 2]]
            unit.pal_registers[number] = unit.pal_registers.get(number, 0) | value


def _add_marks(unit: Unit, module: Module) -> None:
    """For the linker's checks."""
    for name in module.lds_users:
        unit.aliases.append((Linkage(name + LDS_MARK, Binding.LOCAL), 1, 0))
    callees = [each for each in module.functions.values() if not each.is_kernel]
    is_open = any(each.linkage not in ("internal", "private") for each in callees)
    if (is_open or module.aliases) and unit.target.has(Feature.WAVE32 | Feature.TG_SPLIT):
        unit.aliases.append((Linkage(MODES_MARK, Binding.LOCAL), call_modes(unit.target), 0))


def _linkage(name: str, linkage: str, visibility: str) -> Linkage:
    name = name.removeprefix(VERBATIM)
    if linkage in ("internal", "private"):
        return Linkage(name, Binding.LOCAL)
    binding = Binding.WEAK if linkage in _WEAK else Binding.GLOBAL
    return Linkage(name, binding, _VISIBILITIES.get(visibility, Visibility.DEFAULT))


def _add_variable(unit: Unit, module: Module, variable: Global, sections: SectionChooser) -> None:
    linkage = _linkage(variable.name, variable.linkage, variable.visibility)
    if variable.initial is None or variable.linkage == "available_externally":
        unit.externals.append(linkage)
        return
    if variable.type.size > _MAX_VARIABLE_BYTES:
        message = f"unsupported: '{variable.name}' has more than {_MAX_VARIABLE_BYTES} bytes"
        raise Error(message, module.file, variable.line, 1)
    data, pointers = initial_bytes(module, variable)
    alignment = variable.align or max(variable.type.align, 16 if len(data) > 16 else 1)
    made = out.Variable(linkage, len(data), alignment, variable.constant, data.rstrip(b"\0"))
    made.pointers = pointers
    sections.place_variable(made, variable.section, variable.line)
    unit.variables.append(made)


def _add_structors(unit: Unit, module: Module, variable: Global, sections: SectionChooser) -> None:
    kind = STRUCTORS[variable.name]
    for number, (priority, address) in enumerate(structors(module, variable)):
        item = Global(variable.name, address.type, variable.space)
        item.initial, item.line = address, variable.line
        data, pointers = initial_bytes(module, item)
        linkage = Linkage(f".L{kind}_array.{number}", Binding.LOCAL)
        made = out.Variable(linkage, len(data), len(data), False, data)
        made.pointers = pointers
        sections.place_structor(made, kind, priority)
        unit.variables.append(made)
