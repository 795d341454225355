"""Folding what code asks about its target, at every level.

Such questions guard instructions that only some processors or wave sizes have, so the branch that
is not taken must be gone before anything is selected. ROCm's device libraries ask by loading
control variables. If a library is given and nothing defines one, it has the value for this
compile, with no fast math.
"""

from wavesmith.analysis.call_graph import callees, callees_first
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import INTEGER
from wavesmith.ir.values import REPLACEABLE, Function, Module, Value, constant, same_value
from wavesmith.options import Options
from wavesmith.passes.optimise.allocas import normalise_allocas
from wavesmith.passes.optimise.fold import fold_conditions
from wavesmith.passes.optimise.inline import Inliner
from wavesmith.passes.optimise.sroa import promote_allocas
from wavesmith.typed import Final

_CONTROL: Final = "__oclc_"


def fold_target_queries(module: Module, options: Options) -> bool:
    """A function that learns an answer has its variables promoted, to see where the answer goes.

    If it then returns a constant, its callers have learned that one.
    """
    askers = {each for each in module.definitions() if _answer_queries(each, module, options)}
    if not askers:
        return False
    inliner = Inliner(module, True)
    answers: dict[str, Value] = {}  # by function
    for function in callees_first(module):
        poll()
        normalise_allocas(function)
        if not options.opt_level:  # nothing would fold what the pass `inline` brings in
            calls_asker = not askers.isdisjoint(callees(module, function))
            if inliner.inline_into(function) and calls_asker:
                askers.add(function)
        if _take_answers(function, answers) or function in askers:
            askers.add(function)
            promote_allocas(function)
            fold_conditions(function)
            answer = _constant_result(function)
            if answer is not None:
                answers[function.name] = answer
    return True


def _answer_queries(function: Function, module: Module, options: Options) -> bool:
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
    return changed


def _take_answers(function: Function, answers: dict[str, Value]) -> bool:
    """The calls stay, for whatever else they do."""
    changed = False
    for value in function.operations():
        for position, arg in enumerate(value.args):
            if arg.op == op.CALL and arg.symbol in answers:
                value.args[position], changed = answers[arg.symbol], True
    if changed:
        function.sweep()
    return changed


def _constant_result(function: Function) -> Value | None:
    ends = [block.body[-1] for block in function.blocks]
    results = [arg for end in ends if end.op == op.RET for arg in end.args]
    if not results or function.linkage in REPLACEABLE or results[0].op != op.CONST:
        return None
    return results[0] if all(same_value(results[0], each) for each in results) else None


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
