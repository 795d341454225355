"""Hand the finished functions, and the module's variables, over as a unit of a code object."""

from wavesmith.abi.arguments import is_hsa
from wavesmith.abi.kernel_start import PRELOADED, KernelStart
from wavesmith.abi.launch import assume_stack, describe_launch, use_old_layout
from wavesmith.abi.needs import CallGraph
from wavesmith.abi.resources import ResourceCounter, places_of
from wavesmith.abi.runtime import FORMATS, STRUCTORS, structors
from wavesmith.codeobject import unit as out
from wavesmith.codeobject.descriptor import KERNEL_ALIGNMENT
from wavesmith.codeobject.elf import Binding, Visibility
from wavesmith.codeobject.identity import TRIPLE, check_triple, check_version
from wavesmith.codeobject.link_checks import LDS_MARK, MODES_MARK, call_modes, missing_library
from wavesmith.codeobject.unit import Align, Comment, Label, Line, Linkage, Unit
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.locations import Location, Locations, Subprogram
from wavesmith.ir.quoting import VERBATIM
from wavesmith.ir.types import LOCAL, REGION
from wavesmith.ir.values import Function, Global, Module
from wavesmith.lazy import IMPORTING
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.machine.concrete import inst_of
from wavesmith.mc.expressions import Expression, reference
from wavesmith.mc.inst import Inst
from wavesmith.options import Options
from wavesmith.passes.emit.data import initial_bytes
from wavesmith.passes.emit.locate import locate
from wavesmith.passes.emit.sections import SectionChooser
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import Kind
from wavesmith.target.registers import OFF, scalar_alignment
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

_MAX_VARIABLE_BYTES: Final = 1 << 28  # of one that is stored in the file
_WEAK: Final = ("weak", "weak_odr", "linkonce", "linkonce_odr", "common", "extern_weak")
_VISIBILITIES: Final = {"hidden": Visibility.HIDDEN, "protected": Visibility.PROTECTED}
_LITERAL_OFFSET: Final = 4  # in a scalar instruction


@final
class Finished:
    """A compiled function. Once this is made, the unit needs none of `machine`'s operations."""

    def __init__(
        self, function: Function, machine: MachineFunction, number: int, table: Locations
    ) -> None:
        self.function = function
        self.machine = machine
        self.places = places_of(machine)
        self.lines = _Body(machine, number).lines()
        self.subprogram: Subprogram | None = None
        self.locations: dict[int, Location] = {}
        if not table.is_empty:
            operations = [each for block in machine.blocks for each in block.operations]
            operations = [each for each in operations if each.kind != code.COMMENT]
            self.subprogram, self.locations = locate(self.lines, operations, table, function.line)


def build_unit(module: Module, compiled: list[Finished], options: Options) -> Unit:
    """The options must have been settled."""
    unit = Unit(options.target, options.code_object_version)
    check_version(unit.version, unit.target)
    sections = SectionChooser(unit, module.file)
    check_triple(options.triple or module.triple or TRIPLE)
    unit.is_hsa = is_hsa(module, options)
    graph = CallGraph(module, options.target)
    places = {each.function.name: each.places for each in compiled}
    counter = ResourceCounter(graph, [each.machine for each in compiled], places)
    for each in compiled:
        function = each.function
        if function.linkage == "available_externally":
            continue
        linkage = _linkage(function.name, function.linkage, function.visibility)
        made = out.Function(linkage, each.lines, counter.resources(function))
        made.alignment = max(function.align, made.alignment)
        made.subprogram, made.locations = each.subprogram, each.locations
        sections.place_function(made, function.section, function.line)
        if function.is_kernel:
            made.launch = describe_launch(function, each.machine, graph)
            if unit.version < 5:
                use_old_layout(function, graph, made.launch)
            assume_stack(made.resources, options)
        unit.functions.append(made)
    for function in module.functions.values():
        if not function.blocks:
            unit.externals.append(_linkage(function.name, function.linkage, function.visibility))
            if function.linkage != "extern_weak" and missing_library(function.name):
                unit.link_error = unit.link_error or _first_call(module, function.name)
    for variable in module.globals.values():
        is_data = not variable.name.startswith("llvm.") or variable.name.endswith(".offset.table")
        if variable.name in STRUCTORS:
            _add_structors(unit, module, variable, sections)
        elif variable.space not in (LOCAL, REGION) and is_data:
            _add_variable(unit, module, variable, sections)
    for alias in module.aliases.values():
        linkage = _linkage(alias.name, alias.linkage, alias.visibility)
        unit.aliases.append((linkage, reference(alias.symbol, "", alias.offset), alias.size))
    _add_marks(unit, module)
    formats = module.metadata.get(FORMATS)
    if formats is not None:
        unit.metadata["amdhsa.printf"] = [node[0] for node in formats if node]
    if module.assembly:
        with IMPORTING:
            from wavesmith.passes.emit.assembly import add_assembly

        add_assembly(unit, module, options)
    return unit


def _first_call(module: Module, name: str) -> Error | None:
    for function in module.functions.values():
        for value in function.operations() if function.linkage != "available_externally" else []:
            if value.op == op.CALL and value.symbol == name:
                return function.error(missing_library(name), value)
    return None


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


@final
class _Body:
    def __init__(self, function: MachineFunction, number: int) -> None:
        self.function = function
        self.prefix = f".LBB{number}_"
        # Since the last s_getpc_b64: all bytes, and those that the compiler put among the user's.
        self.distance = 0
        self.inserted = 0
        self.has_read_pc = False

    def lines(self) -> list[Line]:
        blocks = self.function.blocks
        is_target = [False] * len(blocks)
        following = 0
        for block in reversed(blocks):
            for operation in reversed(block.operations):
                # A move, a wait or a nop belongs to what it prepares.
                operation.line = following = operation.line or following
                if operation.target is not None:
                    is_target[operation.target.index] = True
        lines = self._preload_fallback() if self.function.preloaded_dwords else []
        for block in blocks:
            tick()
            if is_target[block.index]:
                lines.append(Label(f"{self.prefix}{block.index}"))
            for operation in block.operations:
                lines.append(self._line(operation))
        return lines

    def _line(self, operation: Operation) -> Line:
        text = operation.symbol
        if operation.kind == code.COMMENT:
            return Comment(text[1:].strip()) if text.startswith(";") else Label(text[:-1])
        inst = inst_of(operation)
        if text:
            inst.expression = self._relocation(operation)
        elif operation.target is not None and inst.form.slots[-1].type.kind == Kind.PC_RELATIVE:
            inst.expression = reference(f"{self.prefix}{operation.target.index}")
        if operation.flags & Flag.SALU and operation.name == "s_getpc_b64":
            self.distance, self.inserted, self.has_read_pc = 0, 0, True
        elif self.has_read_pc:
            self.distance += inst.size()
            self.inserted += 0 if operation.verbatim else inst.size()
        return inst

    def _relocation(self, operation: Operation) -> Expression:
        """The linker measures from the literal, and the code adds it to an earlier address."""
        if not operation.verbatim:
            name, kind, half = operation.symbol.rsplit("@", 2)
            addend = operation.number + (0 if kind == "abs32" else self.distance + _LITERAL_OFFSET)
            return reference(name.removeprefix(VERBATIM), f"{kind}@{half}", addend)
        with IMPORTING:
            from wavesmith.mc.expression_parser import Scope, parse_expression

        expression = parse_expression(operation.symbol, 0, Scope())[0]
        assert isinstance(expression, Expression)
        if self.inserted and "rel32@" in operation.symbol:
            return Expression("+", [expression, self.inserted])
        return expression

    def _preload_fallback(self) -> list[Line]:
        """Firmware that preloads arguments skips the first 256 bytes. For older, they load them."""
        function, target = self.function, self.function.target
        places = KernelStart(target, function.inputs, function.preloaded_dwords).places
        lines: list[Line] = []
        done = 0
        while done < function.preloaded_dwords:
            place = places[PRELOADED] + done
            count = 8
            while count > function.preloaded_dwords - done or place % scalar_alignment(count):
                count //= 2
            name = "s_load_dword" + (f"x{count}" if count > 1 else "")
            operands = [place, places["kernarg.ptr"], OFF]
            lines.append(self._inst(name, operands, {"offset": 4 * done}))
            done += count
        waits = target.waits
        lines.append(self._inst("s_waitcnt", [waits.pack(waits.max_vm, waits.max_exp, 0)], {}))
        start = f"{self.prefix}preloaded"
        jump = self._inst("s_branch", [0], {})
        jump.expression = reference(start)
        return [*lines, jump, Align(KERNEL_ALIGNMENT), Label(start)]

    def _inst(self, name: str, operands: list[int], modifiers: dict[str, int]) -> Inst:
        instruction = self.function.target.instruction(name)
        assert instruction is not None
        return Inst(instruction.general, operands, modifiers)
