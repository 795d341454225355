"""Holds a pass to its contract: the form that it gives, and the analyses that it keeps."""

from wavesmith.analysis.uniformity import Uniformity
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.locations import text_line
from wavesmith.ir.values import Function
from wavesmith.ir.verifier import verify_function
from wavesmith.machine.code import MachineFunction
from wavesmith.machine.liveness import Liveness
from wavesmith.machine.verifier import verify_instructions
from wavesmith.machine.well_formed import check_after_assignment, check_before_assignment
from wavesmith.passes.contract import Form, Pass
from wavesmith.passes.legalise.expand_loops import needs_expanding
from wavesmith.target.processors import Target
from wavesmith.target.table import by_name
from wavesmith.typed import Any, Callable


def check_form(code: Function | MachineFunction, form: int, target: Target, claim: str) -> None:
    """`claim` starts the message, as in "the pass 'sink' takes"."""
    name = list(by_name(Form))[form]
    if isinstance(code, MachineFunction):
        if form == Form.SELECTED:
            check_before_assignment(code)
        else:
            check_after_assignment(code, form == Form.ASSIGNED)
        if form >= Form.PHYSICAL and any(block.phis for block in code.blocks):
            raise Error(f"{claim} {name} form, but in '{code.name}' phis are left")
        if form == Form.FINISHED:
            verify_instructions(code)
        return
    if code.legal != (form >= Form.LEGAL):
        raise code.error(f"{claim} {name} form")
    verify_function(code)
    for value in code.operations() if form == Form.EXPANDED else []:
        if needs_expanding(code, target, value):
            raise code.error(f"{claim} expanded form, but this needs 'expand-loops'", value)
    problem = _shape_problem(code) if form == Form.SHAPED else ""
    if problem:
        raise code.error(f"{claim} shaped form, but {problem}")


def _shape_problem(function: Function) -> str:
    for block in function.blocks:
        ending = block.body[-1].op
        if ending not in ((op.RET,) if block is function.blocks[-1] else (op.BR, op.CONDBR)):
            return f"%{block.name} ends in {op.NAMES[ending]}"
        if len(set(block.succs)) < len(block.succs):
            return f"%{block.name} branches twice to one block"
        back = [pred for pred in block.preds if pred.index >= block.index]
        if not all(map(block.dominates, back)):
            return f"the cycle through %{block.name} has two entries"
        if back and (len(block.preds) > 2 or any(len(pred.succs) > 1 for pred in block.preds)):
            return f"the loop at %{block.name} lacks a preheader or a single latch"
    return ""


def verify_pass(
    step: Pass,
    function: Function,
    machine: MachineFunction | None,
    target: Target,
    kept: dict[type, Any],
) -> None:
    """What has been kept must equal what is worked out afresh, and is then replaced by that."""
    try:
        old = {kind: _SUMMARIES[kind](analysis) for kind, analysis in kept.items()}
        if machine is None:
            structure = _structure(function)
            check_form(function, step.gives, target, "it must give")
            function.sweep()
            if _structure(function) != structure:
                raise function.error("its dominators, loops or use counts are out of date")
        else:
            check_form(machine, step.gives, target, "it must give")
        for kind in kept:
            kept[kind] = kind(function if kind is Uniformity else machine)
            if _SUMMARIES[kind](kept[kind]) != old[kind]:
                raise function.error(f"it does not keep {kind.__name__}, as it claims")
    except Error as error:
        line = text_line(error.line) or function.line
        raise Error(f"after '{step.name}': {error.message}", function.file, line, 1) from None


def _structure(function: Function) -> list[object]:
    return [
        (
            (block, block.index, block.dominator, block.preds.copy()),
            block.loop and (block.loop.header, block.loop.last, block.loop.depth),
            [(value, value.uses) for value in block.phis + block.body],
        )
        for block in function.blocks
    ]


def _divergence(uniformity: Uniformity) -> object:
    values = [value for block in uniformity.blocks for value in block.phis + block.body]
    return [value for value in values if uniformity.is_divergent(value)], uniformity.waiting


_SUMMARIES: dict[type, Callable[[Any], object]] = {
    Uniformity: _divergence,
    Liveness: lambda liveness: (liveness.live_in, liveness.live_out, liveness.pressure),
}
