"""Reading calls of functions, intrinsics and inline assembly, and working out their effects."""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.annotations import BUNDLE
from wavesmith.ir.intrinsics import MEMORY, NO_INTRINSICS, UNKNOWN, Intrinsic, find_intrinsic
from wavesmith.ir.syntax.attribute_reader import NO_ATTRIBUTES, AttributeReader
from wavesmith.ir.syntax.keywords import read_flags
from wavesmith.ir.syntax.metadata_reader import MetadataReader
from wavesmith.ir.syntax.operand_reader import OperandReader
from wavesmith.ir.syntax.type_reader import FUNCTION_TEXT
from wavesmith.ir.syntax.upgrades import DROPPED, upgrade_call
from wavesmith.ir.values import VA_ARG, Attributes, CallSite, Function, Value, undefined
from wavesmith.typed import Final, final

_ASM_WORDS: Final = frozenset(["sideeffect", "alignstack", "inteldialect", "unwind"])


def memory_effects(attributes: Attributes) -> int:
    """Which of READS and WRITES the attributes of a function or a call leave possible."""
    words = attributes.words
    memory = words.get("memory")
    if memory is not None:
        return (op.READS if "read" in memory else 0) | (MEMORY if "write" in memory else 0)
    return 0 if "readnone" in words else op.READS if "readonly" in words else MEMORY


def _call_effects(site: Attributes, callee: Attributes) -> int:
    effects = memory_effects(site) & memory_effects(callee)
    if effects & op.WRITES or not ("willreturn" in site.words or "willreturn" in callee.words):
        return UNKNOWN
    convergent = "convergent" in site.words or "convergent" in callee.words
    return effects | op.CONVERGENT if convergent else effects


def call_fits(result: types.Type, args: list[Value], callee: Function) -> bool:
    given = [arg.type for arg in args]
    wanted = [argument.type for argument in callee.arguments]
    named = given[: len(wanted)] if callee.variadic else given
    return result is callee.result and wanted == named


@final
class CallReader:
    def __init__(self, attributes: AttributeReader, metadata: MetadataReader) -> None:
        self.cursor = attributes.cursor
        self.types = attributes.types
        self.attributes = attributes
        self.metadata = metadata
        self.intrinsics: dict[str, Intrinsic] = {}  # by the token that names them
        self.plain_sites: dict[int, CallSite] = {}  # by the number of args
        self.unsettled: list[Value] = []  # for `settle_call`, once the module has been read
        self.has_varargs = False

    def read_call(self, operands: OperandReader, tail: str) -> Value:
        """What follows `call`. A call that is dropped gives an undefined value."""
        flags = read_flags(self.cursor)
        is_plain = self.cursor.peek() in self.types.known
        convention = "" if is_plain else self.attributes.read_convention()
        result = self.attributes.read_parameter_attributes()
        space = self.types.read_optional_space()
        type = self.types.read_type()
        named = -1
        if type.kind == types.OPAQUE and type.text == FUNCTION_TEXT:
            type, named = type.element, self._count_named()
        call = Value(op.CALL, type, [])
        call.flags = flags
        token = self.cursor.peek()
        if token.startswith("@llvm.") and not token.startswith(NO_INTRINSICS, 1):
            return self._read_intrinsic_call(operands, call, token)
        site = call.site = CallSite()
        site.convention, site.tail, site.result = convention, tail, result
        if self.cursor.accept("asm"):
            self._read_assembly(call, site)
            site.parameters = self._read_arguments(operands, call.args)
        else:
            callee = operands.read_operand(types.pointer(space))
            site.parameters = self._read_arguments(operands, call.args)
            if named > len(call.args):
                raise self.cursor.error("the call has too few arguments", self.cursor.at - 1)
            site.named = named
            call.args.append(callee)
        self.attributes.read_function_attributes(site.attributes)
        self._skip_bundles()
        self.unsettled.append(call)
        return call

    def _count_named(self) -> int:
        """The parameters before `...` in the function type that has just been read, or -1."""
        tokens, at = self.cursor.tokens, self.cursor.at - 2
        if tokens[at] != "...":
            return -1
        self.has_varargs = True
        depth = count = 0
        while depth >= 0 and at > 0:
            count += depth == 0 and tokens[at] == ","
            depth += (tokens[at] in (")", "]", "}")) - (tokens[at] in ("(", "[", "{"))
            at -= 1
        return count

    def read_next_argument(self, operands: OperandReader) -> Value:
        """What follows `va_arg`."""
        args = [operands.read_typed()]
        self.cursor.expect(",")
        call = Value(op.CALL, self.types.read_data_type(), args)
        call.symbol, call.flags, call.site = VA_ARG, MEMORY, self._plain_site(1)
        self.has_varargs = True
        return call

    def _read_assembly(self, call: Value, site: CallSite) -> None:
        call.op = op.ASM
        while self.cursor.peek() in _ASM_WORDS:
            site.attributes.words[self.cursor.take()] = ""
        call.symbol = self.cursor.read_string()
        self.cursor.expect(",")
        site.constraints = self.cursor.read_string()

    def _read_intrinsic_call(self, operands: OperandReader, call: Value, token: str) -> Value:
        self.cursor.at += 1
        intrinsic = self.intrinsics.get(token)
        if intrinsic is None:
            if token.startswith(DROPPED):
                self.cursor.skip_group()
                self.attributes.read_function_attributes(Attributes())
                if self.cursor.peek() == "[":  # those of llvm.assume may have any name
                    self.cursor.skip_group()
                return undefined(call.type)
            intrinsic = self.intrinsics[token] = find_intrinsic(token[1:])
            self.has_varargs = self.has_varargs or token.startswith("@llvm.va_")
        call.symbol = intrinsic.name
        call.flags |= intrinsic.effects
        parameters = self._read_arguments(operands, call.args)
        if intrinsic.effects & MEMORY:
            site = call.site = CallSite()
            site.parameters = parameters
            self.attributes.read_function_attributes(site.attributes)
            if not intrinsic.effects & op.WRITES:
                self.unsettled.append(call)
        else:
            call.site = self._plain_site(len(parameters))
            if self.attributes.at_function_attribute():
                self.attributes.read_function_attributes(Attributes())
        self._skip_bundles()
        return call if intrinsic.signature else upgrade_call(call)

    def _plain_site(self, count: int) -> CallSite:
        site = self.plain_sites.get(count)
        if site is None:
            site = self.plain_sites[count] = CallSite()
            site.parameters = [NO_ATTRIBUTES] * count
        return site

    def _read_arguments(self, operands: OperandReader, args: list[Value]) -> list[Attributes]:
        parameters: list[Attributes] = []
        self.cursor.expect("(")
        while self.cursor.list_goes_on(")", not args):
            type = self.types.read_type()
            bare = self.cursor.peek() in operands.locals
            attributes = NO_ATTRIBUTES if bare else self.attributes.read_parameter_attributes()
            parameters.append(attributes)
            if type is types.METADATA:
                args.append(self.metadata.read_argument())
            else:
                args.append(operands.read_operand(type))
        return parameters

    def _skip_bundles(self) -> None:
        cursor = self.cursor
        if cursor.accept("["):
            first = True
            while cursor.list_goes_on("]", first):
                first = False
                cursor.allow(BUNDLE, cursor.read_string(), cursor.at - 1)
                cursor.skip_group()


def settle_call(call: Value, functions: dict[str, Function]) -> None:
    """Set a call's effects, and make it direct if it names a function whose type it fits."""
    assert call.site is not None
    attributes = call.site.attributes
    if call.op == op.ASM:
        ordered = "sideeffect" in attributes.words or "~{memory}" in call.site.constraints
        call.flags |= UNKNOWN if ordered else memory_effects(attributes) | op.CONVERGENT
    elif call.symbol:
        if not memory_effects(attributes):
            call.flags &= ~op.READS
    else:
        target = call.args[-1]
        while target.op == op.BITCAST and target.block is None:
            target = target.args[0]
        callee = functions.get(target.symbol) if target.op == op.ADDRESS else None
        if callee is not None and call_fits(call.type, call.args[:-1], callee):
            call.symbol = callee.name
            call.args.pop()
        call.flags |= _call_effects(attributes, callee.attributes if callee else NO_ATTRIBUTES)
