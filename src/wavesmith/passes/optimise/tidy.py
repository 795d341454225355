"""The passes that tidy source form, in their order.

Each pass takes a function that is swept and analysed, leaves it so, and says whether it changed
anything. Optimised input gives the first few nothing to do, and then skips the dearer ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from wavesmith.interrupts import poll
from wavesmith.ir.values import Function, Module
from wavesmith.passes.optimise.accumulate import accumulate_in_registers
from wavesmith.passes.optimise.allocas import normalise_allocas
from wavesmith.passes.optimise.fold import fold_constants
from wavesmith.passes.optimise.forward import forward_memory
from wavesmith.passes.optimise.infer_spaces import infer_address_spaces
from wavesmith.passes.optimise.inline import Inliner, callees_first, drop_unused_functions
from wavesmith.passes.optimise.invariant import mark_invariant_loads
from wavesmith.passes.optimise.licm import hoist_invariants
from wavesmith.passes.optimise.rotate import rotate_loops
from wavesmith.passes.optimise.simplify_cfg import simplify_cfg
from wavesmith.passes.optimise.sroa import promote_allocas
from wavesmith.passes.optimise.unroll import unroll_loops
from wavesmith.passes.optimise.unroll_partly import unroll_partly

_MAX_UNROLLED_DEPTH: Final = 6

FUNCTION_PASSES: Final[dict[str, Callable[[Function], bool]]] = {
    "normalise-allocas": normalise_allocas,
    "promote-allocas": promote_allocas,
    "fold-constants": fold_constants,
    "simplify-cfg": simplify_cfg,
    "infer-address-spaces": infer_address_spaces,
    "rotate-loops": rotate_loops,
    "unroll-loops": unroll_loops,
    "unroll-partly": unroll_partly,
    "forward-memory": forward_memory,
    "hoist-invariants": hoist_invariants,
    "accumulate-in-registers": accumulate_in_registers,
    "mark-invariant-loads": mark_invariant_loads,
}


def tidy(module: Module, opt_level: int, longest_array: Callable[[Function], int]) -> None:
    """Level 0 only makes allocas private and inlines what is marked `alwaysinline`.

    `longest_array` gives the dwords that a function's registers have room to index.
    """
    kernels = [each for each in module.functions.values() if each.is_kernel and each.blocks]
    rooms = [longest_array(kernel) for kernel in kernels]
    tightest = [min(rooms)] if rooms else []  # any other function may be inlined there
    inliner = Inliner(module, only_required=opt_level == 0)
    for function in callees_first(module):
        poll()
        if function.legal:
            continue
        raw = normalise_allocas(function)
        raw = inliner.inline_into(function) or raw
        if opt_level > 0:
            room = min([longest_array(function), *([] if function.is_kernel else tightest)])
            _tidy_function(function, raw, room)
    drop_unused_functions(module)
    # Last, as one kernel may have been inlined into another, which has written more before it.
    for function in module.functions.values():
        if opt_level > 0 and function.blocks and not function.legal:
            mark_invariant_loads(function)


def run_pass(module: Module, name: str) -> None:
    """One of FUNCTION_PASSES, or "inline", alone."""
    run = Inliner(module).inline_into if name == "inline" else FUNCTION_PASSES[name]
    for function in callees_first(module):
        run(function)
    drop_unused_functions(module)


def _tidy_function(function: Function, raw: bool, room: int) -> None:
    raw = promote_allocas(function, 0) or raw
    fold_constants(function)
    simplify_cfg(function)
    raw = infer_address_spaces(function) or raw
    if rotate_loops(function) or raw:
        raw = True
        _clean_up(function)
    for _ in range(_MAX_UNROLLED_DEPTH):
        poll()
        if not unroll_loops(function):
            break
        raw = True
        _clean_up(function)
    if promote_allocas(function, 4 * room):
        _clean_up(function)
        infer_address_spaces(function)
    if raw:
        forward_memory(function)
        hoist_invariants(function)
        accumulate_in_registers(function)
        _clean_up(function)
        if unroll_partly(function):
            _clean_up(function)


def _clean_up(function: Function) -> None:
    fold_constants(function)
    if simplify_cfg(function):
        fold_constants(function)
