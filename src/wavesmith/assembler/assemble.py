"""Assembles a file in one pass: each statement is labels, then one of four things.

It is an assignment, a use of a macro, a directive or an instruction. A faulty statement gets its
diagnostic and the next one is read. What depends on a later symbol is left to the object builder.
"""

from wavesmith.assembler import control, data, kernels, lines, symbols
from wavesmith.assembler.source import Source, without_comments
from wavesmith.assembler.state import Directive, State, expect_end
from wavesmith.codeobject.builder import ObjectBuilder, Origin
from wavesmith.codeobject.elf import ObjectFile
from wavesmith.codeobject.identity import BARE, DEFAULT_VERSION, HSA, named_system, processor_of
from wavesmith.codeobject.output import Output
from wavesmith.errors import Error, Errors
from wavesmith.lazy import IMPORTING, re
from wavesmith.mc.characters import (
    BLANK,
    DIGIT,
    code_at,
    end_of,
    is_at,
    name_end,
)
from wavesmith.mc.encoder import encode
from wavesmith.mc.expression_parser import unquote
from wavesmith.mc.inst import Inst
from wavesmith.mc.parser import parse_instruction
from wavesmith.mc.scanner import Scanner
from wavesmith.target.processors import Target, get_target
from wavesmith.target.registers import BANK_OF, SGPR0, VGPR0, Bank
from wavesmith.ticks import tick
from wavesmith.typed import Final, Sequence, final

_DIRECTIVES: Final = (
    control.DIRECTIVES
    | data.DIRECTIVES
    | kernels.DIRECTIVES
    | lines.DIRECTIVES
    | symbols.DIRECTIVES
)
_DECLARED_TARGET: Final = re.compile(r'\.(?:amdgcn_target|amd_amdgpu_isa)[ \t]+"(amd[\w.:+-]+)"')
_DECLARED_WAVE64: Final = re.compile(r"\.amdhsa_wavefront_size32[ \t]+(?:0x)?0+\b")
_NEXT_VGPR: Final = ".amdgcn.next_free_vgpr"
_NEXT_SGPR: Final = ".amdgcn.next_free_sgpr"


def declared_target(text: str, mcpu: str, mattr: str) -> Target:
    """What the caller leaves open of the processor and its modes is taken from the file."""
    declared = _declaration(text)
    mcpu = processor_of(mcpu)
    if declared is not None and (not mcpu or f"-{mcpu}" in declared[1]):
        processor = processor_of(declared[1])
        if not mcpu or processor.partition(":")[0] == mcpu:
            mcpu = processor
    if not mcpu:
        raise Error("no processor is given, and the file has no .amdgcn_target")
    may_declare = "wavefrontsize" not in mattr and ".amdhsa_wavefront_size32" in text
    if may_declare and _outside_comments(_DECLARED_WAVE64, text) is not None:
        mattr += ",+wavefrontsize64"
    return get_target(mcpu, mattr)


def declared_system(text: str, triple: str = "") -> str:
    """Without a word of PAL or Mesa, in the triple or else in the file, it is for HSA."""
    declared = None if triple else _declaration(text)
    system = named_system(triple if declared is None else declared[1])
    return HSA if system == BARE else system


def _declaration(text: str) -> "re.Match[str] | None":
    has_one = ".amdgcn_target" in text or ".amd_amdgpu_isa" in text
    return _outside_comments(_DECLARED_TARGET, text) if has_one else None


def _outside_comments(pattern: "re.Pattern[str]", text: str) -> "re.Match[str] | None":
    """The first match nearly always counts, and then the rest of the text need not be scanned."""
    match = pattern.search(text)
    if match is None or without_comments(text[: match.end()]).endswith(match[0]):
        return match
    return pattern.search(without_comments(text))


def assemble_object(
    text: str, file: str, target: Target, include_dirs: Sequence[str]
) -> ObjectFile:
    assembler = Assembler(Source(text, file, include_dirs), target, system=declared_system(text))
    assembler.run()
    return assembler.finish()


@final
class Assembler:
    """A `listing` is told all that goes into the object, as it happens."""

    def __init__(
        self,
        source: Source,
        target: Target,
        version: int = DEFAULT_VERSION,
        listing: Output | None = None,
        builder: ObjectBuilder | None = None,
        system: str = HSA,
    ) -> None:
        self.state = State(source, builder or ObjectBuilder(target, version), listing)
        if builder is None:
            self.state.builder.system = system
        constants = self.state.scope.constants
        for part, number in zip(("number", "minor", "stepping"), target.version, strict=True):
            constants[f".amdgcn.gfx_generation_{part}"] = number
        constants[_NEXT_VGPR] = constants[_NEXT_SGPR] = 0

    @property
    def messages(self) -> list[str]:
        """Every diagnostic so far, warnings included."""
        return list(self.state.messages)

    def run(self) -> None:
        state = self.state
        while (statement := state.source.next()) is not None:
            tick()
            state.builder.origin = statement
            try:
                self._statement(statement)
            except Error as error:
                state.scope.aliases.pop(".", "")
                state.report(error, state.statement)
        for statement in state.source.unclosed:
            state.report(Error("no .endif closes this"), statement)

    def finish(self) -> ObjectFile:
        """The relocatable object, or else all the errors at once."""
        state = self.state
        file = state.builder.finish()
        file.name = state.source.file
        if not state.errors:  # a faulty line may be why a symbol is missing
            for error, statement in state.builder.errors:
                state.report(error, statement)
        if state.errors:
            raise Errors(state.errors, "\n".join(state.messages))
        return file

    def _statement(self, statement: Origin) -> None:
        state, text = self.state, statement.text
        start = 0
        while True:
            while start < len(text) and _is_space(text, start):
                start += 1
            end = end_of(text, start, DIGIT) if is_at(text, start, DIGIT) else name_end(text, start)
            word, after = text[start:end], end_of(text, end, BLANK)
            mark = code_at(text, after) if word else 0
            if mark == code_at(text, after + 1):  # neither `::` nor `==` counts
                mark = 0
            if mark != ord(":"):
                break
            self._label(word)
            start = after + 1
        if start == len(text):
            return
        macro = state.macros.get(word) if state.macros else None
        if code_at(word, 0) != ord(".") and mark != ord("=") and macro is None:
            self._instruction(text, start)
            return

        scanner = Scanner(text, state.scope)
        scanner.position = after
        if mark == ord("="):
            scanner.position += 1
            state.assign(unquote(word), state.expression(scanner))
        elif macro is not None:
            control.expand_macro(state, scanner, macro)
        elif (directive := _DIRECTIVES.get(word)) is not None:
            directive(state, scanner, word)
        elif (directive := _DIRECTIVES.get(name := word.lower())) is not None:
            directive(state, scanner, name)
        elif word.startswith(".amd") and (directive := _for_graphics(word)) is not None:
            directive(state, scanner, word)
        elif word.startswith(".cfi_"):
            return
        else:
            raise scanner.error(f"the directive {word} is unknown or not supported", start)
        expect_end(scanner)

    def _label(self, spelling: str) -> None:
        name, aliases = unquote(spelling), self.state.scope.aliases
        if spelling[0].isdigit():  # `1f` has meant this label so far, and `1b` does from here on
            name = aliases.pop(spelling + "f", "") or self.state.scope.temporary()
            aliases[spelling + "b"] = name
        self.state.label(name)

    def _instruction(self, text: str, start: int) -> None:
        state = self.state
        inst = parse_instruction(text, state.target, state.scope, start)
        if inst.warning:
            state.report(Error(inst.warning), state.statement, "warning")
        state.place_dot()
        code = encode(inst, state.target)
        for output in state.outputs:
            output.encoded(inst, code)
        self._count_registers(inst)

    def _count_registers(self, inst: Inst) -> None:
        vgprs = sgprs = 0
        for index, slot in enumerate(inst.form.slots):
            operand = inst.operands[index]
            bank = BANK_OF[operand] if slot.type.is_register else 0
            if bank == Bank.VGPR:
                vgprs = max(vgprs, operand - VGPR0 + inst.dwords(index))
            elif bank == Bank.SGPR:
                sgprs = max(sgprs, operand - SGPR0 + inst.dwords(index))
        constants = self.state.scope.constants
        if vgprs > constants.get(_NEXT_VGPR, 0):
            constants[_NEXT_VGPR] = vgprs
        if sgprs > constants.get(_NEXT_SGPR, 0):
            constants[_NEXT_SGPR] = sgprs


def _for_graphics(name: str) -> Directive | None:
    with IMPORTING:
        from wavesmith.assembler.graphics import DIRECTIVES

    return DIRECTIVES.get(name)


def _is_space(text: str, at: int) -> bool:
    return ord(text[at]) <= ord(" ") or (ord(text[at]) > 127 and text[at].isspace())
