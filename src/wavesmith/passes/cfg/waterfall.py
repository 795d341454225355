"""Loop over the distinct values of an operand that must be uniform and is not.

A resource, a sampler, a callee's address or an `inreg` argument lives in scalar registers. Each
round takes the first active lane's, and serves every lane that has the same:

    round:  first = readfirstlane(operand);  same = operand == first;  if same: serve
    serve:  the operation, on `first`
    served: if same: leave, else: round

The second test keeps `serve` inside the loop, so that it runs before the lanes come together.
"""

from wavesmith.analysis.call_graph import reached
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, STRUCT, VOID, Type
from wavesmith.ir.values import Block, Function, Module, Value, undefined
from wavesmith.machine.forms import form_of
from wavesmith.passes.cfg.shape import shape_cfg
from wavesmith.rewrite.edit import take_over_edges
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import Bank


def add_waterfalls(
    function: Function, module: Module, uniformity: Uniformity, target: Target
) -> bool:
    found: list[tuple[Value, list[int]]] = []
    for block in function.blocks:
        for value in block.body:
            if value.op == op.MACHINE or value.op == op.CALL:
                needs = _scalar_positions(value, target)
                positions = [n for n in needs if uniformity.is_divergent(value.args[n])]
                if positions:
                    found.append((value, positions))
    for value, positions in reversed(found):  # so that each split moves few operations
        if value.type.kind == STRUCT:
            raise function.error(
                f"unsupported: a divergent scalar operand of {value.symbol}", value
            )
        by_argument = value.op == op.CALL and (value.symbol or positions[0] < len(value.args) - 1)
        if by_argument and _needs_all_lanes(module, value):
            problem = "unsupported: a divergent inreg argument of a convergent function"
            raise function.error(problem, value)
        _wrap(function, value, positions)
    if found:
        shape_cfg(function)
    return bool(found)


def _needs_all_lanes(module: Module, call: Value) -> bool:
    """Whether the callee could tell that only some of the lanes have come."""
    callee = module.functions.get(call.symbol)
    functions = [] if callee is None else reached(module, callee)
    for value in [call, *[value for function in functions for value in function.operations()]]:
        callee = module.functions.get(value.symbol)
        if value.op != op.CALL or value.symbol.startswith("llvm."):
            if value.flags & op.CONVERGENT and value.op != op.FENCE:
                return True
        elif callee is None or not callee.blocks:
            assert value.site is not None
            words = value.site.attributes.words | (callee.attributes.words if callee else {})
            if "convergent" in words:
                return True
    return False


def _scalar_positions(value: Value, target: Target) -> list[int]:
    if value.op == op.CALL:
        if value.symbol.startswith("llvm.") or value.site is None:
            return []
        inreg = [n for n, each in enumerate(value.site.parameters) if "inreg" in each.words]
        return inreg if value.symbol else [*inreg, len(value.args) - 1]
    instruction = target.instruction(value.symbol)
    if instruction is None or not instruction.flags & (Flag.BUFFER | Flag.IMAGE | Flag.SMEM):
        return []
    form = form_of(instruction, value)
    return [
        position
        for position, slot in enumerate(form.slots[form.result_count :])
        if slot.type.is_register and not slot.type.banks & Bank.VECTOR
    ]


def _wrap(function: Function, value: Value, positions: list[int]) -> None:
    before = value.block
    assert before is not None
    round, serve, served, after = (Block(n) for n in ("round", "serve", "served", "after"))
    function.blocks += [round, serve, served, after]
    split = before.body.index(value)
    for later in before.body[split + 1 :]:
        after.append(later)
    del before.body[split:]
    take_over_edges(before, after)
    cfg.terminate(before, op.BR, [], [round])

    # The original becomes the phi, so that its uses need not be found.
    inner = Value(value.op, value.type, value.args, value.imm)
    inner.flags, inner.symbol, inner.line = value.flags, value.symbol, value.line
    inner.access, inner.site, inner.modifiers = value.access, value.site, value.modifiers
    tests: list[Value] = []
    for position in positions:
        inner.args[position] = _first_lane(round, inner.args[position], tests)
    same = tests[0]
    for test in tests[1:]:
        same = _add(round, op.AND, I1, [same, test])
    cfg.terminate(round, op.CONDBR, [same], [serve, served])
    serve.append(inner)
    cfg.terminate(serve, op.BR, [], [served])
    if value.type is not VOID:
        value.op, value.flags, value.symbol, value.access = op.PHI, 0, "", None
        value.args = [undefined(value.type), inner]
        served.append(value)
    cfg.terminate(served, op.CONDBR, [same], [after, round])


def _first_lane(block: Block, operand: Value, tests: list[Value]) -> Value:
    count = operand.type.dwords
    parts = operand.args if operand.op == op.CONCAT else [operand]
    if len(parts) < count:
        parts = [_add(block, op.EXTRACT, I32, [operand], index) for index in range(count)]
    firsts: list[Value] = []
    for part in parts:
        first = part
        if part.id >= 0 or part.block is not None:
            first = _add(block, op.MACHINE, I32, [part])
            first.symbol = "v_readfirstlane_b32"
            first.flags = op.UNIFORM | op.CONVERGENT
            tests.append(_add(block, op.ICMP, I1, [part, first], op.EQ))
            tests[-1].aux = I32
        firsts.append(first)
    return firsts[0] if count == 1 else _add(block, op.CONCAT, operand.type, firsts)


def _add(block: Block, opcode: int, type: Type, args: list[Value], imm: int = 0) -> Value:
    return block.append(Value(opcode, type, args, imm))
