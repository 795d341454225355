"""Split each packed f32 instruction that the schedule has put in a matrix instruction's shadow.

It could not start until the matrix unit was free, but its two halves can. The scheduler has counted
on this, and elsewhere the packed form is twice as fast.
"""

from wavesmith.interrupts import poll
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Block, MachineFunction, Operation
from wavesmith.machine.dead_code import remove_dead_code
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.costs import MATRIX_UNIT, Costs
from wavesmith.passes.schedule.throughput import waves_of
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_HALVES: Final = {
    "v_pk_add_f32": "v_add_f32",
    "v_pk_mul_f32": "v_mul_f32",
    "v_pk_fma_f32": "v_fma_f32",
}
_SELECTORS: Final = (("op_sel", "neg"), ("op_sel_hi", "neg_hi"))  # by half
_ALWAYS: Final = 1 << 30
_BY_DEFAULT: Final = (0, 7)


def unpack_shadowed(function: MachineFunction, liveness: Liveness) -> bool:
    target = function.target
    if not target.packs_fp32 or any(function.spill_slots):
        return False
    costs, waves, changed = Costs(target), waves_of(liveness), False
    for block in function.blocks:
        poll()
        operations: list[Operation] = []
        shadow = 0  # the cycles until the matrix unit is free
        if waves > 1 and _is_matrix_bound(costs, block):
            shadow = _ALWAYS
        for operation in block.operations:
            made = [operation]
            if shadow > 0 and operation.name in _HALVES:
                made = _halves(target, operation) or made
                changed = changed or len(made) > 1
            if shadow > 0 or operation.flags & Flag.MATRIX:
                cost = costs.of(operation)
                if cost.unit == MATRIX_UNIT:
                    shadow = max(shadow, cost.busy - cost.hold)
                else:
                    shadow -= cost.issue * len(made)
            operations += made
        block.operations = operations
    if changed:
        remove_dead_code(function)
    return changed


def _is_matrix_bound(costs: Costs, block: Block) -> bool:
    """Even with all pairs split. Some wave's matrix instruction is then nearly always running."""
    spare = 0
    for operation in (
        block.operations if any(o.flags & Flag.MATRIX for o in block.operations) else []
    ):
        cost = costs.of(operation)
        spare += (cost.busy if cost.unit == MATRIX_UNIT else 0) - (cost.hold << cost.is_packed)
    return spare > 0


def _halves(target: Target, packed: Operation) -> list[Operation]:
    """None, if it reads the upper half of anything but virtual registers."""
    instruction = target.instruction(_HALVES[packed.name])
    assert instruction is not None
    result, halves = packed.results[0], []
    for half, (selector, signs) in enumerate(_SELECTORS):
        uppers = packed.modifiers.get(selector, _BY_DEFAULT[half])
        sources = []
        for index, source in enumerate(packed.sources):
            upper = uppers >> index & 1
            if source.registers:
                sources.append(code.virtual([source.registers[upper]], source.bank))
            elif upper or source.size:
                return []
            else:
                sources.append(code.immediate(source.place))
        scalars = {source.registers[0] for source in sources if source.bank == SCALAR}
        if len(scalars) > target.constant_bus_limit:  # one pair counted once
            return []
        results = [code.virtual([result.registers[half]], result.bank)]
        made = code.instruction(instruction.general, results, sources)
        given = {"neg": packed.modifiers.get(signs, 0), "clamp": packed.modifiers.get("clamp", 0)}
        made.modifiers = {name: bits for name, bits in given.items() if bits}
        made.partner = 2 if len(sources) > 2 else -1
        made.line = packed.line
        halves.append(made)
    return halves
