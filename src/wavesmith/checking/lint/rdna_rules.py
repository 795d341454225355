"""The hazards of GFX10 and later, which last until some kind of instruction runs.

AMD's manuals leave most of them out. These are the ones that llc 22 and Mesa guard against.
"""

from collections.abc import Callable

from wavesmith.checking.lint.hazards import ANY, PASSED, Registers, Rule
from wavesmith.checking.lint.roles import (
    EXEC_PAIR,
    SCALARS,
    VCC_PAIR,
    VECTORS,
    factors,
    named,
    reads,
    writes,
)
from wavesmith.checking.lint.steps import Routine, Step, span
from wavesmith.target.catalog import on
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

Test = Callable[[Step], bool]

_VALU = Flag.VALU
_MEMORY = Flag.VMEM | Flag.LDS
_SEGMENT = Flag.BUFFER | Flag.GLOBAL | Flag.SCRATCH
# Fields of `s_waitcnt_depctr`, each of which waits when it is zero.
_SALU_RESULTS, _MEMORY_SOURCES, _VALU_RESULTS = 0x0001, 0x001C, 0xF000
_VALU_VCC, _VALU_SGPRS = 0x0002, 0x0E00
_PAIRED = span(0, 108)  # the numbered SGPRs and vcc
_TRANSCENDENTAL = 8  # what one adds to the count, beyond the 1 of any vector instruction
_SETTLED = 2 * _TRANSCENDENTAL


def _drains(step: Step, field: int) -> bool:
    return step.name == "s_waitcnt_depctr" and not step.immediate & field


def _until(text: str, first: Registers, second: Registers, ends: Test) -> Rule:
    return Rule(text, first, second, 1, advance=lambda count, step: PASSED if ends(step) else 0)


def _is_vector_work(step: Step) -> bool:
    return step.has(_VALU) and step.name != "v_nop"


def _after_transcendental(count: int, step: Step) -> int:
    """The result is there after six vector instructions, or two more transcendental ones."""
    if step.has(_MEMORY) or _drains(step, _VALU_RESULTS):
        return PASSED
    count += step.has(_VALU) + _TRANSCENDENTAL * step.has(Flag.TRANSCENDENTAL)
    return PASSED if count % _TRANSCENDENTAL >= 6 else count


def _if_same_half(first: Step, second: Step) -> int:
    written, read = first.halves(True), second.halves(False)
    return _SETTLED if written[0] & read[0] or written[1] & read[1] else 0


def _across_branch(first: int, second: int) -> Rule:
    def advance(count: int, step: Step) -> int:
        stores_done = step.name == "s_waitcnt_vscnt" and not step.immediate
        if stores_done or step.has(Flag.LDS | _SEGMENT):
            return PASSED
        return count | step.name.startswith(("s_branch", "s_cbranch"))

    def unit(flags: int) -> Registers:
        return lambda step: ANY if step.has(flags) else 0

    text = "LDS and memory accesses may overtake each other across a branch; it needs vscnt(0)"
    return Rule(text, unit(first), unit(second), 2, advance=advance, least=1)


def _first_generation(target: Target) -> list[Rule]:
    def sources_read(step: Step) -> bool:
        waits_for_all = step.name == "s_waitcnt" and not step.immediate
        return step.has(_VALU) or waits_for_all or _drains(step, _MEMORY_SOURCES)

    def load_started(step: Step) -> bool:
        if step.name == "s_waitcnt":
            return target.waits.unpack(step.immediate)[2] == 0
        is_work = step.inst.form.encoding != "sopp" and not step.name.startswith("s_waitcnt")
        return step.has(Flag.SALU) and is_work

    def exec_read(step: Step) -> bool:
        return _drains(step, _SALU_RESULTS) or (step.has(_VALU) and step.writes & SCALARS != 0)

    return [
        _until(
            "an SGPR is written while a memory access may still read it",
            lambda step: step.reads & SCALARS | EXEC_PAIR if step.has(_MEMORY) else 0,
            writes(Flag.SALU | Flag.SMEM),
            sources_read,
        ),
        _until(
            "a vector instruction writes an SGPR that a scalar load may still read",
            reads(Flag.SMEM),
            writes(_VALU, SCALARS),
            load_started,
        ),
        _until(
            "a vector instruction writes exec after a scalar one has read it",
            reads(Flag.SALU, EXEC_PAIR),
            writes(_VALU, EXEC_PAIR),
            exec_read,
        ),
        _across_branch(Flag.LDS, _SEGMENT),
        _across_branch(_SEGMENT, Flag.LDS),
    ]


def _rewritten_sgpr_rules(routine: Routine) -> list[Rule]:
    """On GFX12, once a vector instruction has read a pair of SGPRs, a write to either is no longer
    waited for. A function must assume that its caller has read them all."""
    exposed = _pairs_read_before(routine)

    def rule(unit: int, registers: int, readers: int, field: int, remedy: str) -> Rule:
        def ends(step: Step) -> bool:
            stalls = unit == _VALU and step.has(Flag.SALU) and step.reads & _PAIRED != 0
            return stalls or step.has(Flag.SMEM | Flag.BUFFER) or _drains(step, field)

        def rewrites(step: Step) -> int:
            return step.writes & registers & exposed[step] if step.has(unit) else 0

        text = f"an SGPR is read before it has been written; it needs {remedy}(0)"
        return _until(text, rewrites, reads(readers), ends)

    return [
        rule(Flag.SALU, _PAIRED, _VALU, _SALU_RESULTS, "sa_sdst"),
        rule(_VALU, _PAIRED & ~VCC_PAIR, _VALU, _VALU_SGPRS, "va_sdst"),
        rule(_VALU, VCC_PAIR, _VALU, _VALU_VCC, "va_vcc"),
    ]


def _pairs_read_before(routine: Routine) -> dict[Step, int]:
    """For each step, the SGPR pairs that a vector instruction has read on some path up to it."""
    exposed = dict.fromkeys(routine.steps, 0 if routine.is_kernel else _PAIRED)
    changed = True
    while changed:
        changed = False
        for step in routine.steps:
            read = step.reads & _PAIRED if step.has(_VALU) else _PAIRED * step.is_call
            pairs = exposed[step] | ((read | read >> 1) & _PAIRED // 3) * 3
            for pred in step.preds:
                pairs |= exposed[pred]
            changed = changed or pairs != exposed[step]
            exposed[step] = pairs
    return exposed


def rdna_rules(routine: Routine) -> list[Rule]:
    target = routine.target
    rules = _first_generation(target) if target.has(on("gfx10.1")) else []
    if target.has(on("gfx10.1 gfx11+")):
        text = "lanes are permuted straight after a vector write of exec"
        rules.append(_until(text, writes(_VALU, EXEC_PAIR), named("v_permlane"), _is_vector_work))
    if target.has(on("gfx11+")):
        text = "a matrix result is multiplied by the next vector instruction"
        rules.append(_until(text, writes(Flag.MATRIX), factors, lambda step: step.has(_VALU)))
    if target.has(on("gfx11.0")):
        text = "a transcendental result is read too soon; it needs va_vdst(0)"
        made = writes(Flag.TRANSCENDENTAL, VECTORS)
        rules.append(Rule(text, made, reads(_VALU), _SETTLED, _if_same_half, _after_transcendental))
    if target.has(on("gfx12")):
        rules += _rewritten_sgpr_rules(routine)
    return rules
