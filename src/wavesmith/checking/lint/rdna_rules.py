"""The hazards of GFX10 and later, which last until some kind of instruction runs.

AMD's manuals leave most of them out. These are the ones that llc 22 and Mesa guard against.
"""

from collections.abc import Callable

from wavesmith.checking.lint import roles
from wavesmith.checking.lint.hazards import ANY, FOUND, PASSED, Registers, Rule, wait_states
from wavesmith.checking.lint.roles import (
    EXEC_PAIR,
    SCALARS,
    VCC_PAIR,
    VECTORS,
    named,
    reads,
    writes,
)
from wavesmith.checking.lint.steps import Routine, Step, span
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import SGPR_COUNT

Test = Callable[[Step], bool]

_VALU = Flag.VALU
_MEMORY = Flag.VMEM | Flag.LDS
_SEGMENT = Flag.BUFFER | Flag.GLOBAL | Flag.SCRATCH | Flag.IMAGE
# Fields of `s_waitcnt_depctr`, each of which waits when it is zero.
_SALU_RESULTS, _MEMORY_SOURCES, _VALU_RESULTS = 0x0001, 0x001C, 0xF000
_VALU_VCC, _VALU_SGPRS = 0x0002, 0x0E00
_PAIRED = span(0, SGPR_COUNT) | VCC_PAIR  # the numbered SGPRs and vcc
_NO_ALLOWANCE = 15
_LONGEST_SHADOW = 9
_TRANSCENDENTAL = 8  # what one adds to the count, beyond the 1 of any vector instruction
_SETTLED = 2 * _TRANSCENDENTAL
_TAKE_MASKS = ("v_cndmask", "v_addc_co", "v_subb_co", "v_subbrev_co")
# In the count of `_partly_forwarded`: the vector instructions since the reader and since the newer
# write, whether exec was written before that, and from _NEWER up the newer write's last register.
_SINCE_READ, _SINCE_WRITE, _EXEC_SEEN, _NEWER = 1, 1 << 4, 1 << 8, 1 << 9


def _drains(step: Step, field: int) -> bool:
    return step.name == "s_waitcnt_depctr" and not step.immediate & field


def _valu_allowance(step: Step) -> int:
    """How many vector instructions a parameter load lets be outstanding."""
    return step.inst.modifier("wait_vdst") + step.inst.modifier("wait_va_vdst")


def _waits_for_valu(step: Step) -> bool:
    is_waiting_load = step.has(Flag.LDS_DIRECT) and not _valu_allowance(step)
    return step.has(_MEMORY | Flag.EXPORT) or is_waiting_load or _drains(step, _VALU_RESULTS)


def _parameter_rules(has_field: bool) -> list[Rule]:
    """A parameter load writes its register out of turn. GFX12 has a field for each wait."""

    def count_valu(count: int, step: Step) -> int:
        return PASSED if _waits_for_valu(step) else count + step.has(_VALU)

    def unguarded(step: Step) -> int:
        is_guarded = has_field and not step.inst.modifier("wait_vm_vsrc")
        return step.writes if step.has(Flag.LDS_DIRECT) and not is_guarded else 0

    def sources_read(step: Step) -> bool:
        is_guarded = step.has(Flag.LDS_DIRECT) and not unguarded(step)
        waits = _drains(step, _MEMORY_SOURCES) or (step.name == "s_waitcnt" and not step.immediate)
        return step.has(_VALU | Flag.EXPORT) or is_guarded or waits

    early = "a parameter load writes a VGPR that is still in use; it needs "
    return [
        Rule(
            early + "a lower va_vdst",
            roles.touches(_VALU),
            writes(Flag.LDS_DIRECT),
            _NO_ALLOWANCE,
            lambda first, load: _valu_allowance(load),
            count_valu,
        ),
        _until(early + "vm_vsrc(0)", roles.touches(_MEMORY), unguarded, sources_read),
    ]


def _until(text: str, first: Registers, second: Registers, ends: Test) -> Rule:
    return Rule(text, first, second, 1, advance=lambda count, step: PASSED if ends(step) else 0)


def _is_vector_work(step: Step) -> bool:
    return step.has(_VALU) and step.name != "v_nop"


def _after_transcendental(count: int, step: Step) -> int:
    """The result is there after six vector instructions, or two more transcendental ones."""
    if _waits_for_valu(step):
        return PASSED
    count += step.has(_VALU) + _TRANSCENDENTAL * step.has(Flag.TRANSCENDENTAL)
    return PASSED if count % _TRANSCENDENTAL >= 6 else count


def _if_same_half(first: Step, second: Step) -> int:
    written, read = first.halves(True), second.halves(False)
    return _SETTLED if written[0] & read[0] or written[1] & read[1] else 0


def _across_branch(first: int, second: int, kind: str = "memory") -> Rule:
    def advance(count: int, step: Step) -> int:
        stores_done = step.name == "s_waitcnt_vscnt" and not step.immediate
        if stores_done or step.has(Flag.LDS | _SEGMENT):
            return PASSED
        return count | step.name.startswith(("s_branch", "s_cbranch"))

    text = f"LDS and {kind} accesses may overtake each other across a branch; it needs vscnt(0)"
    return Rule(text, roles.of_unit(first), roles.of_unit(second), 2, advance=advance, least=1)


def _overwrite_rules(target: Target) -> list[Rule]:
    def sources_read(step: Step) -> bool:
        waits_for_all = step.name == "s_waitcnt" and not step.immediate
        return step.has(_VALU) or waits_for_all or _drains(step, _MEMORY_SOURCES)

    def overwritten(unit: int, is_read: Test) -> Rule:
        return _until(
            "an SGPR is written while a memory access may still read it",
            lambda step: step.reads & SCALARS | EXEC_PAIR if step.has(unit) else 0,
            writes(Flag.SALU | Flag.SMEM),
            is_read,
        )

    def load_started(step: Step) -> bool:
        is_work = step.inst.form.encoding != "sopp" and not step.name.startswith("s_waitcnt")
        return roles.drains_lgkm(step, target) or (step.has(Flag.SALU) and is_work)

    def exec_read(step: Step) -> bool:
        return _drains(step, _SALU_RESULTS) or (step.has(_VALU) and step.writes & SCALARS != 0)

    return [
        overwritten(Flag.VMEM, sources_read),
        overwritten(Flag.LDS, lambda step: sources_read(step) or roles.drains_lgkm(step, target)),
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
        _across_branch(Flag.LDS, Flag.FLAT, "flat"),
        _across_branch(Flag.FLAT, Flag.LDS, "flat"),
    ]


def _rewritten_sgpr_rules(exposed: dict[Step, int], can_stall: bool) -> list[Rule]:
    """A write to an SGPR that is `exposed` is not waited for. Where the hardware `can_stall`, a
    scalar instruction waits for a vector one's results, and scalar and buffer accesses for all."""

    def rule(unit: int, registers: int, field: int, remedy: str) -> Rule:
        stalls_salu = can_stall and unit == _VALU

        def ends(step: Step) -> bool:
            stalls = stalls_salu and step.has(Flag.SALU) and step.reads & _PAIRED != 0
            return (
                stalls
                or (can_stall and step.has(Flag.SMEM | Flag.BUFFER | Flag.IMAGE))
                or _drains(step, field)
            )

        def rewrites(step: Step) -> int:
            return step.writes & registers & exposed[step] if step.has(unit) else 0

        text = f"an SGPR is read before it has been written; it needs {remedy}(0)"
        return _until(text, rewrites, reads(_VALU if stalls_salu else _VALU | Flag.SALU), ends)

    return [
        rule(Flag.SALU, _PAIRED, _SALU_RESULTS, "sa_sdst"),
        rule(_VALU, _PAIRED & ~VCC_PAIR, _VALU_SGPRS, "va_sdst"),
        rule(_VALU, VCC_PAIR, _VALU_VCC, "va_vcc"),
    ]


def _exposed(routine: Routine, first: int, after: Callable[[Step, int], int]) -> dict[Step, int]:
    """What holds before each step on some path, given what holds `first` and `after` a step."""
    before = dict.fromkeys(routine.steps, first)
    changed = True
    while changed:
        changed = False
        for step in routine.steps:
            registers = before[step]
            for pred in step.preds:
                registers |= after(pred, before[pred])
            changed = changed or registers != before[step]
            before[step] = registers
    return before


def _pairs_read(routine: Routine) -> dict[Step, int]:
    """On GFX12, a vector instruction exposes each SGPR pair that it reads, even to itself. A
    function must assume that its caller has read them all."""

    def after(step: Step, pairs: int) -> int:
        read = step.reads & _PAIRED if step.has(_VALU) else _PAIRED * step.is_call
        return pairs | ((read | read >> 1) & _PAIRED // 3) * 3

    before = _exposed(routine, 0 if routine.is_kernel else _PAIRED, after)
    return {step: after(step, pairs) for step, pairs in before.items()}


def _masks_read(routine: Routine) -> dict[Step, int]:
    """In GFX11's wave64, reading a lane mask exposes it until it is next written."""

    def after(step: Step, masks: int) -> int:
        read = step.slots.get("src2", 0) if step.name.startswith(_TAKE_MASKS) else 0
        implied = VCC_PAIR if step.has(_VALU) and step.has(Flag.READS_VCC) else 0
        return masks & ~step.writes | (read | implied) & _PAIRED

    return _exposed(routine, 0, after)


def _partly_forwarded() -> Rule:
    """A vector instruction reads two VGPRs. The newer was written within five vector instructions,
    the older within three of that, and a scalar instruction wrote exec between the two."""

    def follow(reader: Step) -> Callable[[int, Step], int]:
        def advance(count: int, step: Step) -> int:
            since_read, since_write = count % 16, count // _SINCE_WRITE % 16
            if _waits_for_valu(step):
                return PASSED
            if not step.has(_VALU):
                return count | _EXEC_SEEN if count >= _NEWER and step.writes & EXEC_PAIR else count
            source = step.writes & (reader.reads | reader.kept) & VECTORS
            is_other = source and source.bit_length() != count // _NEWER
            if is_other and count & _EXEC_SEEN:
                return FOUND
            if is_other and since_read < 5:
                return source.bit_length() * _NEWER + since_read + 1
            if count < _NEWER:
                return count + _SINCE_READ if since_read < 4 else PASSED
            return count + _SINCE_READ + _SINCE_WRITE if since_write < 2 else PASSED

        return advance

    text = "its sources were written on either side of a write of exec; it needs va_vdst(0)"
    return Rule(text, writes(_VALU, VECTORS), reads(_VALU), _NEWER << 10, follow=follow)


def _float_atomic(step: Step) -> int:
    return ANY if step.has(Flag.ATOMIC) and step.has(Flag.VMEM) and "_f" in step.name else 0


def _long_address(step: Step) -> int:
    return ANY if step.has(Flag.IMAGE) and step.inst.size() >= 16 else 0


def _odd_buffer_offset(step: Step) -> int:
    return ANY if step.has(Flag.BUFFER) and step.inst.modifier("offset") & 6 else 0


def _until_wait(count: int, step: Step) -> int:
    ends = step.has(_VALU) or (step.name.startswith("s_wait") and "depctr" not in step.name)
    return PASSED if ends else wait_states(count, step)


def _shadow(product: Step) -> int:
    """How many vector instructions may run beside it. These are the later of LLVM's two counts."""
    inst = product.inst
    are_narrowest = "f8f6f4" in product.name and inst.dwords(1) == inst.dwords(2) == 8
    passes = 2 if are_narrowest else inst.form.instruction.passes
    return passes // 2 if product.kept or passes == 2 else passes


def _coexecution_rules() -> list[Rule]:
    def beside(text: str, first: Registers, second: Registers, more: int = 0) -> Rule:
        return Rule(
            f"{text} while that product may still run; it needs more v_nop between",
            lambda step: first(step) if "xdl" in step.inst.form.instruction.hazard_kinds else 0,
            second,
            _LONGEST_SHADOW,
            lambda product, _: _shadow(product) + more,
            lambda count, step: count + step.has(_VALU),
        )

    def after_transcendental(verb: str, first: Registers, second: Registers) -> Rule:
        text = f"a register is {verb} while a transcendental instruction runs; it needs a v_nop"
        return _until(text, first, second, lambda step: step.has(_VALU))

    def sets_mode(step: Step) -> int:
        return ANY if step.name.startswith("s_setreg") and step.inst.operands[0] & 63 == 1 else 0

    trans, others = Flag.TRANSCENDENTAL, Flag.MATRIX | Flag.TRANSCENDENTAL
    return [
        beside("a result is multiplied", writes(Flag.MATRIX), roles.factors, 1),
        beside("a result is used", writes(Flag.MATRIX), roles.touches(_VALU, others)),
        beside("a factor is overwritten", _multiplicands, writes(_VALU, unless=others)),
        after_transcendental("read", writes(trans), reads(_VALU, unless=trans)),
        after_transcendental("overwritten", reads(trans), writes(_VALU, unless=trans)),
        Rule("it may run together with a write of MODE", sets_mode, named("s_set_vgpr_msb"), 1),
    ]


def _multiplicands(step: Step) -> int:
    return roles.factors(step) & ~(step.slots.get("src3", 0) | step.slots.get("src4", 0))


def rdna_rules(routine: Routine) -> list[Rule]:
    target = routine.target
    rules = _overwrite_rules(target) if target.has(Feature.SGPR_OVERWRITE_HAZARDS) else []
    if target.has(Feature.PERMLANE_EXEC_HAZARD):
        text = "lanes are permuted straight after a vector write of exec"
        rules.append(_until(text, writes(_VALU, EXEC_PAIR), named("v_permlane"), _is_vector_work))
    if target.has(Feature.WMMA):
        text = "a matrix result is multiplied by the next vector instruction"
        rules.append(_until(text, writes(Flag.MATRIX), roles.factors, lambda step: step.has(_VALU)))
    if target.has(Feature.COEXECUTION_HAZARDS):
        rules += _coexecution_rules()
    if target.instruction("lds_param_load"):
        rules += _parameter_rules(target.has(Feature.SPLIT_COUNTERS))
    if target.has(Feature.NSA_BUGS):
        text = "a buffer access with an odd offset follows an image access with a long address"
        rules.append(Rule(text, _long_address, _odd_buffer_offset, 1))
    if target.has(Feature.TRANS_USE_HAZARD):
        text = "a transcendental result is read too soon; it needs va_vdst(0)"
        made = writes(Flag.TRANSCENDENTAL, VECTORS)
        rules.append(Rule(text, made, reads(_VALU), _SETTLED, _if_same_half, _after_transcendental))
    if target.has(Feature.SGPR_READ_HAZARD):
        rules += _rewritten_sgpr_rules(_pairs_read(routine), True)
    if target.has(Feature.WAVE64_FORWARDING_HAZARDS) and target.wave_size == 64:
        rules += [*_rewritten_sgpr_rules(_masks_read(routine), False), _partly_forwarded()]
    if target.has(Feature.DENORM_MODE_HAZARD):
        text = "the denormal mode is set within three wait states of a float atomic"
        rules.append(Rule(text, _float_atomic, named("s_denorm_mode"), 3, advance=_until_wait))
    return rules
