"""Turns one statement of assembly into an instruction.

The mnemonic gives the forms that it may mean, shortest first. `arguments` reads the rest once, and
then `matcher` tries it on each form.
"""

from wavesmith.errors import Error
from wavesmith.mc.arguments import Argument, Arguments
from wavesmith.mc.expression_parser import Scope
from wavesmith.mc.inst import Inst
from wavesmith.mc.matcher import match_any
from wavesmith.mc.scanner import END, Scanner
from wavesmith.target.instructions import Flag, Form, Instruction, Variant
from wavesmith.target.processors import Target
from wavesmith.target.table import every_spelling
from wavesmith.typed import Final, final

_SUFFIXES: Final = {
    "_e64_dpp": [Variant.E64_DPP, Variant.E64_DPP8],
    "_e32": [Variant.E32],
    "_e64": [Variant.GENERAL],
    "_sdwa": [Variant.SDWA],
    "_dpp": [Variant.DPP, Variant.DPP8],
    "": [Variant.E32, Variant.GENERAL, *range(Variant.SDWA, Variant.DUAL)],
}
_DUAL_PREFIX: Final = "v_dual_"


def parse_instruction(
    text: str, target: Target, scope: Scope | None = None, start: int = 0
) -> Inst:
    """Read one from `start` on, with no comment. An `Error` has its column, but no line.

    A branch target or a literal that is not yet known is left as zero, and in `Inst.expression`.
    """
    scanner = Scanner(text, Scope() if scope is None else scope)
    parsers = _PARSERS[scanner.scope.has_high_vgprs]
    parser = parsers.get(target)
    if parser is None:
        parser = parsers[target] = _Parser(target)
    scanner.position = start
    return parser.parse(scanner)


@final
class _Parser:
    """One for each target, since it remembers the mnemonics and tokens that it has met."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.forms: dict[str, list[Form]] = {}
        self.tokens: dict[str, Argument] = {}

    def parse(self, scanner: Scanner) -> Inst:
        arguments = Arguments(scanner, self.target, self.tokens)
        mnemonic = scanner.word()
        forms = self.forms.get(mnemonic)
        if forms is None:
            if mnemonic.lower().startswith(_DUAL_PREFIX):
                scanner.position = arguments.start
                return match_any(self._read_dual(arguments), arguments)
            forms = self.forms[mnemonic] = self._forms(mnemonic.lower(), arguments.start + 1)
        arguments.read(forms[0])
        if scanner.peek() != END:
            raise scanner.error("only v_dual_ instructions are joined by `::`")
        if forms[0].address_count:
            forms = [form for form in forms if form.address_count == arguments.address_count]
            if not forms:
                raise scanner.error("the address cannot have so many operands", arguments.start)
        return match_any(forms, arguments)

    def _forms(self, mnemonic: str, column: int) -> list[Form]:
        suffix = next(suffix for suffix in _SUFFIXES if mnemonic.endswith(suffix))
        name = mnemonic.removesuffix(suffix)
        if suffix in ("", "_e64") and self.target.instructions.spelled(name + "_e64"):
            name, suffix = name + "_e64", "_e64"  # an alias of the long form alone
        instruction = self.target.instructions.spelled(name)
        if instruction is None:
            raise Error(self._absence(name, mnemonic), column=column)
        is_vector = instruction.flags & Flag.VALU != 0
        variants = _SUFFIXES[suffix if is_vector or suffix != "_e32" else ""]
        forms = [form for each in variants for form in instruction.forms if form.variant == each]
        if not forms or (suffix == "_e64" and not is_vector):
            wanted = f"{suffix[1:]} form" if suffix else "form outside a dual-issue pair"
            raise Error(f"{name} has no {wanted} on {self.target.name}", column=column)
        return forms

    def _absence(self, name: str, mnemonic: str) -> str:
        if name in every_spelling():
            return f"{self.target.name} has no instruction {mnemonic}"
        return f"unknown instruction {mnemonic}" if mnemonic else "expected an instruction"

    def _read_dual(self, arguments: Arguments) -> list[Form]:
        scanner = arguments.scanner
        first = self._read_half(arguments)
        if not (scanner.accept(":") and scanner.accept(":")):
            raise scanner.error("expected `::` and a second instruction")
        second = self._read_half(arguments)
        if scanner.peek() != END:
            raise scanner.error("only two instructions can be issued together")
        pairs = [
            self.target.dual(first, second, each) for each in (Variant.DUAL, Variant.LONG_DUAL)
        ]
        forms = [form for form in pairs if form is not None]
        if forms:
            return forms
        if self.target.wave_size != 32:
            raise scanner.error("dual issue needs wave32", arguments.start)
        raise scanner.error(
            f"{first.mnemonic} cannot be the first of a pair with {second.mnemonic}",
            arguments.start,
        )

    def _read_half(self, arguments: Arguments) -> Instruction:
        scanner = arguments.scanner
        start = scanner.start()
        mnemonic = scanner.word().lower()
        if not mnemonic.startswith(_DUAL_PREFIX):
            raise scanner.error("expected a v_dual_ instruction", start)
        instruction = self.target.instructions.dual_half("v_" + mnemonic[len(_DUAL_PREFIX) :])
        if instruction is None:
            raise scanner.error(f"{self.target.name} has no instruction {mnemonic}", start)
        arguments.read(instruction.general)
        return instruction


_PARSERS: Final[list[dict[Target, _Parser]]] = [{}, {}]  # by `Scope.has_high_vgprs`
