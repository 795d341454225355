"""Shrinking IR for as long as it still shows a failure.

Each kind of edit is tried on half of its sites at once, then on quarters, and so on down to single
sites. Edits keep the IR valid, and the caller's test rejects those that make the kernel undefined.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic

from wavesmith.analysis.call_graph import callees_first
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module
from wavesmith.ir.values import Block, Function, Module, Value, constant
from wavesmith.passes.optimise.fold import fold_constants
from wavesmith.passes.optimise.inline import Inliner, drop_unused_functions
from wavesmith.passes.optimise.simplify_cfg import merge_blocks
from wavesmith.passes.optimise.sroa import promote_allocas
from wavesmith.rewrite.edit import finish, keep_one_edge

Edit = Callable[[], object]
Kind = Callable[[Module], Iterator[Edit]]


def reduce(ir: str, kernel: str, fails: Callable[[str], bool], deadline: float = math.inf) -> str:
    """`fails` must hold for `ir`. The kernel keeps its signature, so one launch serves for all.

    At the `deadline`, by `time.monotonic`, it gives what it has.
    """
    kinds: list[Kind] = [
        partial(_drop_functions, kernel),
        _run_passes,
        _drop_effects,
        partial(_fix_branches, 0),
        partial(_fix_branches, -1),
        partial(_use_operands, 0),
        partial(_use_constants, 0),
        partial(_use_operands, -1),
        partial(_use_constants, 1),
        _drop_attributes,
    ]
    seen = {ir}
    before = ""
    while ir != before:
        before = ir
        for kind in kinds:
            ir = _shrink(ir, kind, fails, seen, deadline)
    return ir


def _shrink(
    ir: str, kind: Kind, fails: Callable[[str], bool], seen: set[str], deadline: float
) -> str:
    size = count = len(list(kind(read_module(ir))))
    while size:
        # From the end, since what comes last keeps the most alive.
        for start in reversed(range(0, count, size)):
            if monotonic() > deadline:
                return ir
            module = read_module(ir)
            for edit in list(kind(module))[start : start + size]:
                edit()
            for function in callees_first(module):
                finish(function)
            drop_unused_functions(module)
            candidate = print_module(module)
            if candidate not in seen:
                seen.add(candidate)
                ir = candidate if fails(candidate) else ir
        size, count = size // 2, len(list(kind(read_module(ir))))
    return ir


def _blocks(module: Module) -> Iterator[Block]:
    return (block for function in module.functions.values() for block in function.blocks)


def _results(module: Module) -> Iterator[Value]:
    return (value for each in module.definitions() for value in each.operations() if value.uses)


def _drop_functions(kernel: str, module: Module) -> Iterator[Edit]:
    def make_unused(function: Function) -> None:
        function.linkage, function.visibility, function.convention = "internal", "", ""

    for function in module.definitions():
        if function.name != kernel and function.linkage != "internal":
            yield partial(make_unused, function)


def _run_passes(module: Module) -> Iterator[Edit]:
    inliner = Inliner(module)
    for function in callees_first(module):
        for run in (inliner.inline_into, promote_allocas, fold_constants, merge_blocks):
            yield partial(run, function)


def _drop_effects(module: Module) -> Iterator[Edit]:
    for block in _blocks(module):
        for value in block.body[:-1]:
            if value.flags & op.WRITES and not value.uses:
                yield partial(block.body.remove, value)


def _fix_branches(side: int, module: Module) -> Iterator[Edit]:
    for block in _blocks(module):
        if len(block.succs) > 1:
            yield partial(keep_one_edge, block, side % len(block.succs))


def _use_operands(which: int, module: Module) -> Iterator[Edit]:
    for value in _results(module):
        alike = [arg for arg in value.args if arg.type is value.type and _is_before(arg, value)]
        if alike:
            yield partial(setattr, value, "replacement", alike[which])


def _is_before(arg: Value, user: Value) -> bool:
    if arg.block is None or user.block is None or user.op != op.PHI:
        return arg.op != op.UNDEF
    return arg.block is not user.block and arg.block.dominates(user.block)


def _use_constants(bits: int, module: Module) -> Iterator[Edit]:
    for value in _results(module):
        if value.type.kind == types.INTEGER or (bits == 0 and value.type.kind != types.POINTER):
            yield partial(setattr, value, "replacement", constant(value.type, bits))


def _drop_attributes(module: Module) -> Iterator[Edit]:
    for function in module.functions.values():
        for word in function.attributes.words:
            yield partial(function.attributes.words.pop, word)
