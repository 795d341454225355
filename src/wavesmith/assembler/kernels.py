"""Directives that describe the code object: its target, kernel descriptors and metadata."""

from wavesmith.assembler.state import Directive, State, expect_end, read_name, read_string
from wavesmith.codeobject.builder import Origin
from wavesmith.codeobject.descriptor import check_range
from wavesmith.codeobject.identity import BARE, check_version, full_id, named_system, processor_of
from wavesmith.codeobject.metadata import Document
from wavesmith.codeobject.metadata_text import parse_metadata
from wavesmith.errors import Error
from wavesmith.mc.expressions import Expression
from wavesmith.mc.scanner import Scanner
from wavesmith.target.descriptor_fields import FIELDS, fields_of
from wavesmith.target.processors import get_target
from wavesmith.typed import Callable, Final, Sequence

_KERNEL_END: Final = ".end_amdhsa_kernel"


def _target(state: State, scanner: Scanner, _: str) -> None:
    start = scanner.start()
    declared = read_string(scanner)
    processor = processor_of(declared)
    system = state.builder.system
    is_other = named_system(declared) not in (BARE, system)
    if (
        is_other
        or processor == declared
        or (processor and get_target(processor).id != state.target.id)
    ):
        problem = (
            f"the file is for {declared}, but is assembled for {full_id(state.target, system)}"
        )
        raise scanner.error(problem, start)


def _version(state: State, scanner: Scanner, _: str) -> None:
    version = state.constant(scanner)
    check_version(version, state.target)
    for output in state.outputs:
        output.version = version


def _kernel(state: State, scanner: Scanner, _: str) -> None:
    body = state.source.block((), (_KERNEL_END,))
    kernel = read_name(scanner)
    settings: dict[str, int | Expression] = {}
    faults = len(state.errors)
    for statement in body:
        try:
            _read_setting(state, statement, settings)
        except Error as error:
            state.report(error, statement)
    if len(state.errors) == faults:
        for output in state.outputs:
            output.descriptor(kernel, settings)


def _read_setting(state: State, statement: Origin, settings: dict[str, int | Expression]) -> None:
    scanner = Scanner(statement.text, state.scope)
    directive = read_name(scanner)
    fields = [field for field in fields_of(state.target).values() if field.directive == directive]
    if not fields:
        if any(field.directive == directive for field in FIELDS):
            raise Error(f"{state.target.name} has no {directive}")
        raise Error(f"expected an .amdhsa_ setting or {_KERNEL_END}, not `{directive}`")
    if fields[0].name in settings:
        raise Error(f"{directive} is given twice")
    start = scanner.start()
    value = settings[fields[0].name] = state.expression(scanner)
    expect_end(scanner)
    if isinstance(value, int):
        try:
            check_range(fields[0], value)
        except Error as error:
            raise scanner.error(error.message, start) from None


def read_document(
    state: State, body: Sequence[Origin], parse: Callable[[str], Document]
) -> Document | None:
    """A fault in it is reported at its own line."""
    try:
        return parse("\n".join([statement.text.expandtabs() for statement in body]))
    except Error as error:
        state.report(error, body[min(error.line, len(body)) - 1] if error.line else state.statement)
        return None


def _metadata(state: State, _: Scanner, __: str) -> None:
    body = state.source.block((), (".end_amdgpu_metadata",))
    if (document := read_document(state, body, parse_metadata)) is not None:
        for output in state.outputs:
            output.metadata(document)


DIRECTIVES: Final[dict[str, Directive]] = {
    ".amdgcn_target": _target,
    ".amdhsa_code_object_version": _version,
    ".amdhsa_kernel": _kernel,
    ".amdgpu_metadata": _metadata,
}
