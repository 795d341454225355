"""Which calls are worth inlining.

A real call costs a GPU far more than a CPU: it fixes registers, and hides uniformity, address
spaces and the caller's allocas from the callee. So a call stays only if its time cannot matter and
inlining would add code. That holds for a *cold* call, which seldom runs or waits for the host, and
for a call of a long function that is used many times.
"""

from __future__ import annotations

from wavesmith.abi.convention import CONVENTIONS, MAX_BYVAL_BYTES
from wavesmith.analysis.call_graph import symbols_named
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import DISCARDABLE, Block, Function, Module, Value
from wavesmith.lazy import re
from wavesmith.passes.optimise.allocas import underlying
from wavesmith.typed import Final, final

_CALL_SIZE: Final = 12  # operations for the address, the jump, the waits and the kernel's inputs
_LONG: Final = 50 * _CALL_SIZE  # beside a callee of this size, a call costs a few percent
_CACHE_OPERATIONS: Final = 8000  # fill an instruction cache of 64 KB

_TRAP: Final = "llvm.trap"
_END_WAVE: Final = "llvm.amdgcn.endpgm"
# A hostcall, such as each part of a printf, signals the host and sleeps in a loop until it answers.
_SIGNAL_HOST: Final = "llvm.amdgcn.s.sendmsg"
_SLEEP: Final = "llvm.amdgcn.s.sleep"
# These need the kernel around them: its arguments, whole waves, or its constants.
_NEED_CALLER: Final = (
    "llvm.amdgcn.kernarg.", "llvm.amdgcn.mfma.", "llvm.amdgcn.smfmac.", "llvm.amdgcn.wmma.",
    "llvm.amdgcn.swmmac.", "llvm.is.constant", "llvm.objectsize",
)  # fmt: skip
_REGISTER_CONSTRAINTS: Final = r"((=?&?[vsar]|\d+|[=~]?&?\{[^}]*\})(,|$))*"


@final
class _Facts:
    """About a function as it is before any inlining."""

    def __init__(self, function: Function) -> None:
        self.calls: list[Value] = []  # of other definitions
        self.traps = False  # on every path
        self.waits_for_host = False  # on every path
        self.needs_caller = function.convention not in CONVENTIONS or _has_odd_parameter(function)
        self.uses = 0  # the calls of it in the code to come, and one more if it is kept anyway
        self.warm_uses = 0  # those of them that are not cold


@final
class Costs:
    def __init__(self, module: Module, callees_first: list[Function]) -> None:
        self.module = module
        self.facts: dict[str, _Facts] = {}
        self.cold: set[Value] = set()
        for function in callees_first:
            poll()
            self._study(function)
        self._count_uses(callees_first[::-1])

    def pays(self, call: Value, caller: Function) -> bool:
        """For one of the calls that the module came with. The callee's own have been decided."""
        assert call.site is not None and call.block is not None
        callee, facts = self.module.functions[call.symbol], self.facts[call.symbol]
        size = callee.value_count
        if facts.needs_caller or facts.uses == 1 or _says(call, callee, "alwaysinline"):
            return True
        if "flatten" in caller.attributes.words:
            return True
        if call in self.cold:
            if size <= _CALL_SIZE + 2 * len(call.args):
                return True
            # An alloca that escapes stays in scratch, which the caller's hot code would pay for.
            is_hot = self.facts[caller.name].warm_uses > 0 and not facts.waits_for_host
            return is_hot and any(underlying(arg).op == op.ALLOCA for arg in call.args)
        if size < _LONG or size * (facts.warm_uses - 1) < _CACHE_OPERATIONS:
            return True
        if call.block.loop is not None or _says(call, callee, "hot"):
            return True
        return any(arg.type.kind == types.POINTER and _is_vague(arg) for arg in call.args)

    def _study(self, function: Function) -> None:
        facts = _Facts(function)
        exits = [block for block in function.blocks if block.body[-1].op == op.RET]
        stops: set[Block] = set()  # the blocks that nothing gets through
        waits: set[Block] = set()  # those that wait for the host
        marked: set[Block] = set()  # those with a call that is said to be cold
        intrinsics: dict[str, list[Block]] = {}
        for block in function.blocks:
            for value in block.body:
                if value.op == op.ASM and _takes_constants(value):
                    facts.needs_caller = True
                if value.op != op.CALL:
                    continue
                callee, known = (
                    self.module.functions.get(value.symbol),
                    self.facts.get(value.symbol),
                )
                if callee is None or value.symbol.startswith("llvm."):
                    intrinsics.setdefault(value.symbol, []).append(block)
                    continue
                if callee.blocks:
                    facts.calls.append(value)
                if _says(value, callee, "cold"):
                    marked.add(block)
                if known is not None:
                    facts.needs_caller = facts.needs_caller or known.needs_caller
                    if known.traps:
                        stops.add(block)
                    if known.waits_for_host:
                        waits.add(block)
                        self.cold.add(value)
        facts.needs_caller = facts.needs_caller or any(
            n.startswith(_NEED_CALLER) for n in intrinsics
        )
        stops.update(intrinsics.get(_TRAP, []))
        if _SIGNAL_HOST in intrinsics:
            waits.update([b.loop.header for b in intrinsics.get(_SLEEP, []) if b.loop is not None])
        exits += intrinsics.get(_END_WAVE, [])
        lively = _leading_to(exits, stops)
        facts.traps = bool(stops) and function.blocks[0] not in lively
        facts.waits_for_host = bool(waits) and function.blocks[0] not in _leading_to(exits, waits)
        is_small = "cold" in function.attributes.words or "minsize" in function.attributes.words
        for call in facts.calls:
            home = call.block
            assert home is not None
            is_doomed = home not in lively and home.loop is None
            is_marked = home in marked and (home.index > 0 or self._is_said_cold(call))
            if is_small or is_doomed or is_marked:
                self.cold.add(call)
        self.facts[function.name] = facts

    def _is_said_cold(self, call: Value) -> bool:
        return _says(call, self.module.functions[call.symbol], "cold")

    def _count_uses(self, callers_first: list[Function]) -> None:
        module = self.module
        data = [variable.initial for variable in module.globals.values() if variable.initial]
        data += [alias.target for alias in module.aliases.values()]
        for function in callers_first:
            for value in function.operations():
                data += [a for a in value.args if a.block is None and not op.is_literal(a.op)]
        pointed_to = symbols_named(data)
        for function in callers_first:
            facts = self.facts[function.name]
            if (
                function.linkage not in DISCARDABLE
                or function.name in pointed_to
                or function.is_entry
            ):
                facts.uses += 1
                facts.warm_uses += 1
            # Each warm use gets a copy of the body, and the cold ones share one.
            warm = facts.warm_uses
            copies = warm + int(facts.uses > warm)
            for call in facts.calls:
                callee = self.facts[call.symbol]
                callee.uses = min(callee.uses + copies, _CACHE_OPERATIONS)
                assert call.block is not None
                if not warm and call.block.loop is None:
                    self.cold.add(call)
                elif call not in self.cold:
                    callee.warm_uses = min(callee.warm_uses + max(warm, 1), _CACHE_OPERATIONS)


def _says(call: Value, callee: Function, word: str) -> bool:
    assert call.site is not None
    return word in call.site.attributes.words or word in callee.attributes.words


def _is_vague(pointer: Value) -> bool:
    """Whether the callee would know less of what it points to than the caller may."""
    return pointer.type.space == types.FLAT or pointer.type.space == types.PRIVATE


def _takes_constants(assembly: Value) -> bool:
    assert assembly.site is not None
    return re.fullmatch(_REGISTER_CONSTRAINTS, assembly.site.constraints) is None


def _has_odd_parameter(function: Function) -> bool:
    """One that a real call may have to refuse."""
    for parameter in function.parameters:
        size = 0 if parameter.pointee is None else parameter.pointee.size
        if "inreg" in parameter.words or ("byval" in parameter.words and size > MAX_BYVAL_BYTES):
            return True
    return False


def _leading_to(exits: list[Block], stops: set[Block]) -> set[Block]:
    work = [block for block in exits if block not in stops]
    found = set(work)
    while work:
        for pred in work.pop().preds:
            if pred not in found and pred not in stops:
                found.add(pred)
                work.append(pred)
    return found
