"""Directives for PAL and for Mesa."""

from wavesmith.assembler.kernels import read_document
from wavesmith.assembler.state import Directive, State, expect_end, read_name, read_string
from wavesmith.codeobject import kernel_code
from wavesmith.codeobject.builder import Origin
from wavesmith.codeobject.elf import SymbolType
from wavesmith.codeobject.identity import HSA, PAL, full_id, named_system, processor_of
from wavesmith.codeobject.metadata import Document
from wavesmith.codeobject.metadata_text import parse_yaml
from wavesmith.codeobject.pal import drop_register_names
from wavesmith.errors import Error
from wavesmith.mc.expressions import Expression
from wavesmith.mc.scanner import END, Scanner
from wavesmith.target.processors import get_target
from wavesmith.typed import Final

_BOTH_REGISTERS: Final = "compute_pgm_resource_registers"
_IGNORED: Final = "max_scratch_backing_memory_byte_size"  # it has had no meaning since version 1


def _require_pal(state: State, directive: str) -> None:
    if state.builder.system != PAL:
        raise Error(f"{directive} needs the triple amdgcn-amd-amdpal")


def _isa(state: State, scanner: Scanner, _: str) -> None:
    start, name = scanner.start(), read_string(scanner)
    system, processor = state.builder.system, processor_of(name)
    is_same = processor not in ("", name) and get_target(processor).id == state.target.id
    if not is_same or (system != HSA and named_system(name) != system):
        problem = f"the file is for {name}, but is assembled for {full_id(state.target, system)}"
        raise scanner.error(problem, start)
    for output in state.outputs:
        output.isa_name(name)


def _parse_for_pal(text: str) -> Document:
    document = parse_yaml(text)
    if not isinstance(document, dict):
        raise Error("the metadata must be a map")
    drop_register_names(document)
    return document


def _pal_metadata(state: State, _: Scanner, directive: str) -> None:
    body = state.source.block((), (".end_amdgpu_pal_metadata",))
    _require_pal(state, directive)
    if (document := read_document(state, body, _parse_for_pal)) is not None:
        for output in state.outputs:
            output.pal_metadata(document)


def _pal_registers(state: State, scanner: Scanner, directive: str) -> None:
    _require_pal(state, directive)
    registers: dict[int, int] = {}
    while not registers or scanner.accept(","):
        number = state.count(scanner, "a register", 0xFFFFFFFF)
        if not scanner.accept(","):
            raise scanner.error("expected a comma, and the register's value")
        registers[number] = registers.get(number, 0) | state.count(scanner, "a value", 0xFFFFFFFF)
    for output in state.outputs:
        output.pal_registers(dict(sorted(registers.items())))


def _kernel_symbol(state: State, scanner: Scanner, _: str) -> None:
    name = read_name(scanner)
    for output in state.outputs:
        output.declare(name, SymbolType.HSA_KERNEL, 0, 0)


def _kernel_code(state: State, _: Scanner, __: str) -> None:
    fields: dict[str, int | Expression] = {**kernel_code.usual_fields(state.target)}
    for statement in state.source.block((), (".end_amd_kernel_code_t",)):
        try:
            _read_field(state, statement, fields)
        except Error as error:
            state.report(error, statement)
    for output in state.outputs:
        output.kernel_code(fields)


def _read_field(state: State, statement: Origin, fields: dict[str, int | Expression]) -> None:
    scanner = Scanner(statement.text, state.scope)
    if scanner.peek() == END:
        return
    name = read_name(scanner)
    if name not in (*kernel_code.NAMES, _BOTH_REGISTERS, _IGNORED) or not scanner.accept("="):
        raise Error(f"expected a field of amd_kernel_code_t, `=` and a value, not `{name}`")
    if name == _BOTH_REGISTERS:
        fields.update(kernel_code.resource_fields(state.constant(scanner)))
    elif name == _IGNORED:
        state.constant(scanner)
    else:
        fields[kernel_code.NAMES[name]] = state.expression(scanner)
    expect_end(scanner)


DIRECTIVES: Final[dict[str, Directive]] = {
    ".amd_amdgpu_isa": _isa,
    ".amdgpu_pal_metadata": _pal_metadata,
    ".amd_amdgpu_pal_metadata": _pal_registers,
    ".amdgpu_hsa_kernel": _kernel_symbol,
    ".amd_kernel_code_t": _kernel_code,
}
