"""Reading calls of functions, intrinsics and inline assembly, and working out their effects."""

from __future__ import annotations

from typing import Final

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.annotations import BUNDLE
from wavesmith.ir.intrinsics import MEMORY, UNKNOWN, Intrinsic, find_intrinsic
from wavesmith.ir.syntax.attribute_reader import NO_ATTRIBUTES, AttributeReader
from wavesmith.ir.syntax.type_reader import FUNCTION_TEXT
from wavesmith.ir.syntax.upgrades import DROPPED, upgrade_call
from wavesmith.ir.values import Attributes, CallSite, Function, Value, undefined

TAILS: Final = frozenset(["tail", "musttail", "notail"])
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


def _fits(call: Value, callee: Function) -> bool:
    given = [arg.type for arg in call.args[:-1]]
    wanted = [argument.type for argument in callee.arguments]
    return call.type is callee.result and wanted == (
        given[: len(wanted)] if callee.variadic else given
    )


class CallReader(AttributeReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.intrinsics: dict[str, Intrinsic] = {}  # by the token that names them
        self.plain_sites: dict[int, CallSite] = {}  # by the number of args
        self.unsettled_calls: list[Value] = []
        self.metadata_operands: list[Value] = []  # imm: the index of the node's token

    def read_call(self, tail: str) -> Value:
        """What follows `call`. A call that is dropped gives an undefined value."""
        flags = self.read_flags()
        convention = "" if self.tokens[self.at] in self.types else self.read_convention()
        result = self.read_parameter_attributes()
        if self.tokens[self.at] == "addrspace":
            self.read_address_space()
        type = self.read_type()
        if type.kind == types.OPAQUE and type.text == FUNCTION_TEXT:
            type = type.element
        call = Value(op.CALL, type, [])
        call.flags = flags
        token = self.tokens[self.at]
        if token.startswith("@llvm."):
            return self._read_intrinsic_call(call, token)
        site = call.site = CallSite()
        site.convention, site.tail, site.result = convention, tail, result
        if self.accept("asm"):
            self._read_assembly(call, site)
            site.parameters = self._read_arguments(call.args)
        else:
            callee = self.read_operand(types.pointer(types.FLAT))
            site.parameters = self._read_arguments(call.args)
            call.args.append(callee)
        self.read_function_attributes(site.attributes)
        self._skip_bundles()
        self.unsettled_calls.append(call)
        return call

    def _read_assembly(self, call: Value, site: CallSite) -> None:
        call.op = op.ASM
        while self.peek() in _ASM_WORDS:
            site.attributes.words[self.take()] = ""
        call.symbol = self.read_string()
        self.expect(",")
        site.constraints = self.read_string()

    def _read_intrinsic_call(self, call: Value, token: str) -> Value:
        self.at += 1
        intrinsic = self.intrinsics.get(token)
        if intrinsic is None:
            if token.startswith(DROPPED):
                self.skip_group()
                self.read_function_attributes(Attributes())
                if self.peek() == "[":  # those of llvm.assume may have any name
                    self.skip_group()
                return undefined(call.type)
            intrinsic = self.intrinsics[token] = find_intrinsic(token[1:])
        call.symbol = intrinsic.name
        call.flags |= intrinsic.effects
        parameters = self._read_arguments(call.args)
        if intrinsic.effects & MEMORY:
            site = call.site = CallSite()
            site.parameters = parameters
            self.read_function_attributes(site.attributes)
            if not intrinsic.effects & op.WRITES:
                self.unsettled_calls.append(call)
        else:
            call.site = self._plain_site(len(parameters))
            if self.at_function_attribute():
                self.read_function_attributes(Attributes())
        self._skip_bundles()
        return call if intrinsic.signature else upgrade_call(call)

    def _plain_site(self, count: int) -> CallSite:
        site = self.plain_sites.get(count)
        if site is None:
            site = self.plain_sites[count] = CallSite()
            site.parameters = [NO_ATTRIBUTES] * count
        return site

    def _read_arguments(self, args: list[Value]) -> list[Attributes]:
        parameters: list[Attributes] = []
        self.expect("(")
        while self.list_goes_on(")", not args):
            type = self.read_type()
            known = self.tokens[self.at] in self.locals
            parameters.append(NO_ATTRIBUTES if known else self.read_parameter_attributes())
            if type is types.METADATA:
                args.append(Value(op.UNDEF, type, [], self.at))
                self.metadata_operands.append(args[-1])
                self.skip_node()
            else:
                args.append(self.read_operand(type))
        return parameters

    def _skip_bundles(self) -> None:
        if self.accept("["):
            first = True
            while self.list_goes_on("]", first):
                first = False
                self.allow(BUNDLE, self.read_string(), self.at - 1)
                self.skip_group()

    def settle_metadata_operands(self) -> None:
        """Each becomes an UNDEF whose symbol is the string, or the first item of the node."""
        for operand in self.metadata_operands:
            at, operand.imm = operand.imm, 0
            texts = [self.item_text(at)] if '"' in self.tokens[at] else self.node_texts(at)
            operand.symbol = texts[0] if texts else ""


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
        if callee is not None and _fits(call, callee):
            call.symbol = callee.name
            call.args.pop()
        call.flags |= _call_effects(attributes, callee.attributes if callee else NO_ATTRIBUTES)
