"""Folding what code asks about its target, at every level.

Such questions guard instructions that only some processors or wave sizes have, so the branch that
is not taken must be gone before anything is selected. ROCm's device libraries ask by loading
control variables. If a library is given and nothing defines one, it has the value for this
compile, with no fast math.
"""

from typing import Final

from wavesmith.ir import opcodes as op
from wavesmith.ir.types import INTEGER
from wavesmith.ir.values import REPLACEABLE, Function, Module, Value, constant
from wavesmith.options import Options
from wavesmith.passes.optimise.fold import fold_constants

_CONTROL: Final = "__oclc_"


def fold_target_queries(function: Function, module: Module, options: Options) -> bool:
    changed = False
    for block in function.blocks:
        for value in block.body:
            if value.op == op.CALL and value.symbol == "llvm.amdgcn.wavefrontsize":
                value.replacement = constant(value.type, options.target.wave_size)
            elif value.op == op.LOAD and value.args[0].block is None:
                value.replacement = _control(value, module, options)
            changed = changed or value.replacement is not None
    if changed:
        function.sweep()
        fold_constants(function)
    return changed


def _control(load: Value, module: Module, options: Options) -> Value | None:
    address = load.args[0]
    while address.op == op.ADDRSPACECAST or address.op == op.BITCAST:
        address = address.args[0]
    if not address.symbol.startswith(_CONTROL) or load.type.kind != INTEGER:
        return None
    variable = module.globals.get(address.symbol)
    if variable is None or not variable.constant or variable.type is not load.type:
        return None
    if variable.initial is not None:
        is_known = variable.initial.op == op.CONST and variable.linkage not in REPLACEABLE
        return constant(load.type, variable.initial.imm) if is_known else None
    number = _defaults(options).get(variable.name.removeprefix(_CONTROL))
    return None if number is None or not options.libraries else constant(load.type, number)


def _defaults(options: Options) -> dict[str, int]:
    return {
        "ISA_version": options.target.isa_version,
        "ABI_version": 100 * options.code_object_version,
        "wavefrontsize64": int(options.target.wave_size == 64),
        "wavefrontsize_log2": options.target.wave_size.bit_length() - 1,
        "correctly_rounded_sqrt32": 1,
        "daz_opt": 0,
        "finite_only_opt": 0,
        "unsafe_math_opt": 0,
    }
