"""Inlining calls, and dropping the functions that are then unused.

Callees come first. A call is inlined if it may be and `inline_cost` says that it pays, until a
budget for growth is spent.
"""

from __future__ import annotations

from wavesmith.analysis.call_graph import callees_first, closure, symbols_named
from wavesmith.interrupts import poll
from wavesmith.ir import cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.locations import Locations
from wavesmith.ir.syntax.upgrades import LIFETIME_END, LIFETIME_START
from wavesmith.ir.values import (
    DISCARDABLE,
    NO_SCOPES,
    REPLACEABLE,
    Attributes,
    Block,
    CallSite,
    Function,
    Module,
    Value,
    undefined,
)
from wavesmith.options import Options
from wavesmith.passes.optimise.allocas import emit_marker, is_marker, underlying
from wavesmith.passes.optimise.inline_cost import Costs
from wavesmith.rewrite.edit import Emitter, copy_blocks, finish, new_alloca, take_over_edges, word
from wavesmith.target.features import Feature
from wavesmith.typed import Final, Iterator, final

# A module may grow by this many operations, and by this many times its own size.
GROWTH_ALLOWANCE: Final = 200_000
GROWTH_FACTOR: Final = 8

_NEED_OWN_FRAME: Final = ("llvm.returnaddress", "llvm.frameaddress", "llvm.stacksave")
_HIGH_BITS: Final = "amdgpu-32bit-address-high-bits"


def _is_forbidden(attributes: Attributes) -> bool:
    """clang -O0 puts `noinline` beside `optnone` on everything, and means nothing by it."""
    return "noinline" in attributes.words and "optnone" not in attributes.words


def _takes_other_high_bits(callee: Function, caller: Function) -> bool:
    """For its 32-bit constant pointers."""
    return callee.attributes.words.get(_HIGH_BITS) != caller.attributes.words.get(_HIGH_BITS)


def inline_calls(module: Module, options: Options) -> Iterator[Function]:
    """Yields each function that has changed, so that it is cleaned up before it is copied in turn.

    Level 0 takes only what is marked `alwaysinline`. Costs do not count under a user's budgets for
    registers, which a real call might break, nor where flat pointers must all be given a space.
    """
    inliner, functions = Inliner(module, options.opt_level == 0), callees_first(module)
    may_call = options.target.has(Feature.FLAT) and not options.has_budgets
    if options.opt_level and may_call and not all(f.is_entry for f in functions):
        inliner.costs = Costs(module, functions)
    for function in functions:
        if inliner.inline_into(function):
            yield function
    drop_unused_functions(module)


@final
class Inliner:
    """To be given the functions in the order of `callees_first`."""

    def __init__(self, module: Module, only_required: bool = False) -> None:
        self.module = module
        self.only_required = only_required
        self.costs: Costs | None = None  # without them, every call pays
        self.visited: set[Function] = set()
        self.suitable: dict[Function, bool] = {}
        size = sum([function.value_count for function in module.functions.values()])
        self.budget = GROWTH_ALLOWANCE + GROWTH_FACTOR * size

    def inline_into(self, function: Function) -> bool:
        allocas: list[Value] = []
        changed = False
        for block in function.blocks.copy():
            poll()
            calls = [value for value in block.body if value.op == op.CALL]
            chosen = {call for call in calls if self._choose(call, function)}
            if chosen:
                self._inline_in_block(function, block, chosen, allocas)
                changed = True
        self.visited.add(function)
        if changed:
            entry = function.blocks[0]
            for alloca in allocas:
                alloca.block = entry
            entry.body = allocas + entry.body
            finish(function)
        return changed

    def _choose(self, call: Value, caller: Function) -> bool:
        callee = self.module.functions.get(call.symbol)
        if callee is None or callee not in self.visited or callee.value_count > self.budget:
            return False
        if callee not in self.suitable:
            self.suitable[callee] = self._is_suitable(callee)
        assert call.site is not None
        if not self.suitable[callee] or _takes_other_high_bits(callee, caller):
            return False
        # A kernel's own code cannot be called, so there is no choice.
        if not callee.is_kernel and not self._is_wanted(call, call.site, callee, caller):
            return False
        self.budget -= callee.value_count
        return True

    def _is_wanted(self, call: Value, site: CallSite, callee: Function, caller: Function) -> bool:
        if _is_forbidden(callee.attributes) or _is_forbidden(site.attributes):
            return False
        if self.only_required:
            return "alwaysinline" in callee.attributes.words | site.attributes.words
        return self.costs is None or self.costs.pays(call, caller)

    def _is_suitable(self, callee: Function) -> bool:
        if (
            "dontcall-error" in callee.attributes.words
            or "dontcall-warn" in callee.attributes.words
        ):
            return False  # the call must still be there to be reported
        if callee.variadic or callee.linkage in REPLACEABLE:
            return False
        for block in callee.blocks:
            for value in block.body:
                if value.op == op.ALLOCA and (value.args or block.index):
                    return False
                if value.op == op.CALL and value.symbol in {callee.name, *_NEED_OWN_FRAME}:
                    return False
        return True

    def _inline_in_block(
        self, function: Function, block: Block, chosen: set[Value], allocas: list[Value]
    ) -> None:
        ending = Block("")
        take_over_edges(block, ending)
        emitter = Emitter(block)
        for value in emitter.old:
            if value not in chosen:
                emitter.block.append(value)
                continue
            callee = self.module.functions[value.symbol]
            emitter.line = value.line
            first = len(allocas)
            copies = _bind_arguments(emitter, value, callee, allocas)
            blocks = copy_blocks(callee.blocks, copies)
            _note_call(self.module.locations, blocks, value.line)
            for alloca in _unmarked_allocas(blocks):
                emit_marker(emitter, LIFETIME_START, alloca)
            _adapt_to_caller(blocks, allocas)
            cfg.terminate(emitter.block, op.BR, [], [blocks[0]])
            emitter.block = _join_returns(blocks, value)
            for alloca in allocas[first:]:
                emit_marker(emitter, LIFETIME_END, alloca)
            function.blocks += [*blocks, emitter.block]
        take_over_edges(ending, emitter.block)


def _bind_arguments(
    emitter: Emitter, call: Value, callee: Function, allocas: list[Value]
) -> dict[Value, Value]:
    copies: dict[Value, Value] = {}
    for argument, given, attributes in zip(
        callee.arguments, call.args, callee.parameters, strict=True
    ):
        copies[argument] = given
        if "byval" in attributes.words and attributes.pointee is not None:
            align = int(attributes.words.get("align", "1"))
            allocas.append(new_alloca(attributes.pointee, max(align, attributes.pointee.align)))
            emit_marker(emitter, LIFETIME_START, allocas[-1])
            emit_copy(emitter, allocas[-1], given, attributes.pointee.size, align)
            copies[argument] = emitter.cast(op.ADDRSPACECAST, allocas[-1], argument.type)
    return copies


def emit_copy(emitter: Emitter, place: Value, source: Value, size: int, align: int) -> None:
    volatile = Value(op.CONST, types.I1, [])
    copy = emitter.emit(op.CALL, types.VOID, [place, source, word(size), volatile])
    copy.symbol = "llvm.memcpy"
    copy.flags = op.READS | op.WRITES
    aligned = Attributes()
    aligned.words["align"] = str(align)
    site = copy.site = CallSite()
    site.parameters = [aligned, aligned, Attributes(), Attributes()]


def _note_call(locations: Locations, blocks: list[Block], call: int) -> None:
    if locations.at(call):
        for block in blocks:
            for value in block.phis + block.body:
                value.line = value.line and locations.inlined(value.line, call)


def _unmarked_allocas(blocks: list[Block]) -> list[Value]:
    """Those that live for the whole call."""
    allocas = [value for value in blocks[0].body if value.op == op.ALLOCA]
    markers = (
        [value for block in blocks for value in block.body if is_marker(value)] if allocas else []
    )
    started = {underlying(each.args[0]) for each in markers if each.symbol == LIFETIME_START}
    return [alloca for alloca in allocas if alloca not in started]


def _adapt_to_caller(blocks: list[Block], allocas: list[Value]) -> None:
    """Allocas move to the caller's frame, and so a call that may see them is no tail call.

    Alias scopes are dropped, as they held for one call, and the caller may make several.
    """
    allocas += [value for value in blocks[0].body if value.op == op.ALLOCA]
    blocks[0].body = [value for value in blocks[0].body if value.op != op.ALLOCA]
    for block in blocks:
        for value in block.body:
            if value.access is not None:
                value.access.scopes = value.access.noalias = NO_SCOPES
            old = value.site
            if old is not None and (old.tail or old.scopes or old.noalias):
                site = value.site = CallSite()
                site.convention, site.constraints = old.convention, old.constraints
                site.attributes, site.result = old.attributes, old.result
                site.parameters = old.parameters


def _join_returns(blocks: list[Block], call: Value) -> Block:
    after = Block("return")
    results: list[Value] = []
    for block in blocks:
        if block.body[-1].op == op.RET:
            results += block.body.pop().args
            cfg.terminate(block, op.BR, [], [after])
    if len(results) > 1:
        call.replacement = after.append(Value(op.PHI, call.type, results))
    else:
        call.replacement = results[0] if results else undefined(call.type)
    return after


def drop_unused_functions(module: Module) -> None:
    functions = module.functions
    roots = [name for name, f in functions.items() if f.linkage not in DISCARDABLE or f.is_entry]
    if len(roots) < len(functions):
        data = [variable.initial for variable in module.globals.values() if variable.initial]
        roots += symbols_named(data + [alias.target for alias in module.aliases.values()])
        used = set(closure(roots, lambda name: _named_by(module, name)))
        module.functions = {name: f for name, f in functions.items() if name in used}


def _named_by(module: Module, name: str) -> set[str]:
    return symbols_named(module.functions[name].operations() if name in module.functions else [])
