"""Checking what passes rely on: edges, phis, terminators, types, and the dominance of uses.

The reader runs this on all input, so it makes one walk and builds no text unless there is a fault.
"""

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.type_rules import legal_fault, type_fault, value_type_fault
from wavesmith.ir.types import I1, INTEGER, OPAQUE, VOID
from wavesmith.ir.values import Block, Function, Value
from wavesmith.typed import Final

_TARGETS: Final = {op.BR: 1, op.CONDBR: 2}


def verify_function(function: Function) -> None:
    """Raise an Error at the first fault. Runs `cfg.analyse`, and numbers values as `sweep` does."""
    if function.is_kernel and function.result is not VOID:
        raise function.error("a kernel must return void")
    if value_type_fault(function.result):
        raise function.error(value_type_fault(function.result))
    if function.result.kind == OPAQUE:
        raise function.error(f"a function cannot return {function.result.text}")
    _verify_edges(function)
    cfg.analyse(function)
    numbered = function.arguments.copy()
    for block in function.blocks:
        for value in block.phis + block.body:
            if value.block is not block:
                raise function.error(f"{_named(value)} does not know its block", value)
            value.id = len(numbered)
            numbered.append(value)
    function.value_count = len(numbered)
    for block in function.blocks:
        _verify_block(function, block, numbered)


def _named(value: Value) -> str:
    return f"%{value.name}" if value.name else f"an unnamed {op.NAMES[value.op]}"


def _verify_edges(function: Function) -> None:
    arrivals: dict[Block, list[int]] = {}
    for index, block in enumerate(function.blocks):
        block.index = index
        arrivals[block] = []
    for block in function.blocks:
        if not block.body or not op.is_terminator(block.body[-1].op):
            raise function.error(f"the block %{block.name} has no terminator")
        for succ in block.succs:
            if succ not in arrivals or succ is function.blocks[0]:
                raise function.error(f"cannot branch to the block %{succ.name}", block.body[-1])
            arrivals[succ].append(block.index)
    for block in function.blocks:
        if sorted([pred.index for pred in block.preds]) != arrivals[block]:
            raise function.error(f"the preds of %{block.name} are not the edges into it")
        for phi in block.phis:
            if len(phi.args) != len(block.preds) or (not phi.args and block.index == 0):
                raise function.error(
                    "the phi must have one value for each edge into its block", phi
                )


def _verify_block(function: Function, block: Block, numbered: list[Value]) -> None:
    legal = function.legal
    for phi in block.phis:
        for position, pred in enumerate(block.preds):
            _verify_use(function, phi.args[position], phi, pred.body[-1], numbered)
        fault = legal_fault(phi) if legal else type_fault(phi)
        if fault:
            raise function.error(fault, phi)
    terminator = block.body[-1]
    for value in block.body:
        for arg in value.args:
            if not op.is_constant(arg.op):
                _verify_use(function, arg, value, value, numbered)
        if value is terminator:
            fault = _terminator_fault(function, block, value)
        elif value.op == op.PHI or op.is_terminator(value.op):
            fault = f"a {op.NAMES[value.op]} cannot stand in the middle of a block"
        else:
            fault = legal_fault(value) if legal else type_fault(value)
        if fault:
            raise function.error(fault, value)


def _verify_use(
    function: Function, arg: Value, user: Value, place: Value, numbered: list[Value]
) -> None:
    """Check that `arg` has been computed whenever `place` is reached."""
    home = arg.block
    if home is None:
        if arg.op == op.ARGUMENT and (arg.imm >= len(numbered) or numbered[arg.imm] is not arg):
            raise function.error(f"{_named(arg)} is an argument of another function", user)
        return
    assert place.block is not None
    present = 0 <= arg.id < len(numbered) and numbered[arg.id] is arg
    if not present or not (
        arg.id < place.id if home is place.block else home.dominates(place.block)
    ):
        raise function.error(f"the definition of {_named(arg)} does not dominate this use", user)


def _terminator_fault(function: Function, block: Block, value: Value) -> str:
    args = value.args
    targets = max(len(args), 1) if value.op == op.SWITCH else _TARGETS.get(value.op, 0)
    if len(block.succs) != targets:
        return f"{op.NAMES[value.op]} needs {targets} targets"
    if value.op == op.CONDBR and (len(args) != 1 or args[0].type is not I1):
        return "a branch's condition must have type i1"
    if value.op == op.SWITCH:
        return _switch_fault(args, function.legal)
    if value.op == op.RET and not function.legal:
        returned = args[0].type if args else VOID
        if returned is not function.result:
            return f"the function returns {function.result.text}, not {returned.text}"
    return ""


def _switch_fault(args: list[Value], legal: bool) -> str:
    if not args or (args[0].type.kind != INTEGER and not legal):
        return "a switch needs an integer"
    cases = args[1:]
    if any(case.op != op.CONST or not (legal or case.type is args[0].type) for case in cases):
        return f"the cases of the switch must be constants of type {args[0].type.text}"
    if len({case.imm for case in cases}) < len(cases):
        return "two cases of the switch have the same value"
    return ""
