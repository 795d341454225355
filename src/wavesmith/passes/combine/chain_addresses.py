"""Works out a 64-bit address from the one before it, where that is one addition. On legal form.

The difference between two affine forms may rest on flags: had the earlier address been poison, its
access would have been undefined.
"""

from wavesmith.analysis.affine import WRAPPING, Affine, Form, split_constant
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import CONSTANT, GLOBAL
from wavesmith.ir.values import Block, Function, Value
from wavesmith.passes.combine.expand_form import expand_form
from wavesmith.rewrite.builder import Builder
from wavesmith.typed import Final

_FEWEST_STEPS: Final = 2  # that pay for widening a stride
_FAR: Final = 4096  # an offset that few instructions can hold


def chain_addresses(function: Function) -> bool:
    """Says whether anything changed. The function must then be swept."""
    build, affine = Builder(function.blocks[0]), Affine(True)
    changed = False
    for block in function.blocks:
        accesses = [value for value in block.body if _is_candidate(value)]
        links = _find_links(block, accesses, affine) if len(accesses) > _FEWEST_STEPS else {}
        if links:
            _rewrite(build, block, set(accesses), links)
            changed = True
    return changed


def _is_candidate(value: Value) -> bool:
    """A pointer plus an unsigned dword is left alone, as the instruction may add those itself."""
    if (value.op != op.LOAD and value.op != op.STORE) or value.access is None:
        return False
    base = split_constant(value.args[0])[0]
    if value.access.space not in (GLOBAL, CONSTANT) or base.op != op.ADD:
        return False
    return not any(arg.op == op.CONCAT and arg.args[1].op == op.CONST for arg in base.args)


def _only_accessed(accesses: list[Value]) -> set[Value]:
    """The bases that nothing but these accesses needs."""
    counts: dict[Value, int] = {}
    for access in accesses:
        address = access.args[0]
        counts[address] = counts.get(address, 0) + 1
        base = split_constant(address)[0]
        if base is not address and counts[address] == address.uses:
            counts[base] = counts.get(base, 0) + 1
    return {value for value, count in counts.items() if count == value.uses}


def _find_links(
    block: Block, accesses: list[Value], affine: Affine
) -> dict[Value, tuple[Value, Form]]:
    """For a base: an earlier one, and the difference, which has at most one term."""
    replaceable = _only_accessed(accesses)
    links: dict[Value, tuple[Value, Form]] = {}
    steps: dict[object, int] = {}
    latest: dict[int, Value] = {}  # by the pointer that they start from
    for base in dict.fromkeys([split_constant(access.args[0])[0] for access in accesses]):
        form = affine.form(base)
        wide = [t.value.id for t in form.terms if t.extension == WRAPPING and t.factors is None]
        pointer = min(wide, default=0)
        previous, latest[pointer] = latest.get(pointer), base
        if previous is not None and base.block is block and base in replaceable:
            step = form.plus(affine.form(previous), -1)
            if len(step.terms) <= 1 and all(term.factors is None for term in step.terms):
                links[base] = previous, step
                steps[step.shape()] = steps.get(step.shape(), 0) + 1
    return {
        base: (previous, step)
        for base, (previous, step) in links.items()
        if not step.terms or steps[step.shape()] >= _FEWEST_STEPS
    }


def _rewrite(
    build: Builder, block: Block, accesses: set[Value], links: dict[Value, tuple[Value, Form]]
) -> None:
    made: dict[Value, tuple[Value, int]] = {}  # by old base: the new one, and what it lacks
    for value in build.start(block):
        if value in accesses:
            build.line = value.line
            base, offset = split_constant(value.args[0])
            if base in links:
                if base not in made:
                    previous, step = links[base]
                    start, lacking = made.get(previous, (previous, 0))
                    amount = expand_form(build, Form(step.terms, 0), 64)
                    made[base] = build.add(start, amount), lacking + step.constant
                value.args[0] = build.add(made[base][0], made[base][1] + offset)
            elif abs(offset) >= _FAR:  # it costs an addition, which the whole chain can share
                made.setdefault(base, (value.args[0], -offset))
        block.body.append(value)
