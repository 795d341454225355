"""The faults of hardware that no wait cures: the code must take another form.

docs/hazards.md gives the source of each. Those that depend on an address or on a value are the
emulator's to find.
"""

from collections.abc import Callable
from typing import NamedTuple

from wavesmith.checking.lint.roles import VGPRS
from wavesmith.checking.lint.steps import Problem, Routine, Step, span
from wavesmith.mc.high_vgprs import MODE_BITS, MODE_REGISTER_SHIFT, SET_MODE, mode_after
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, VGPR0

_WIDE_SHIFTS = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")
_DEALLOCATE_VGPRS = 3  # a message
_FATAL_TRAP = 2
_VGPR_BLOCK = 8
_INITIAL_SGPRS = 16


class Erratum(NamedTuple):
    text: str
    applies: Callable[[Step, Routine], object]


def _same_parity(step: Step, routine: Routine) -> bool:
    form = step.inst.form
    if not form.halves:
        return False
    second = len(form.halves[0].slots)
    x, y = step.inst.operands[1:second][:2], step.inst.operands[second + 1 :][:2]
    return any(min(a, b) >= VGPR0 and (a ^ b) & 1 == 0 for a, b in zip(x, y, strict=False))


def _overwrites_source(step: Step, routine: Routine) -> bool:
    """The addend's high half is let through: compilers leave it undefined for a 32-bit result."""
    if step.name not in ("v_mad_u64_u32", "v_mad_i64_i32"):
        return False
    a, b, addend = (step.slots.get(f"src{n}", 0) for n in range(3))
    return step.writes & (a | b | addend & -addend) & VGPRS != 0


def _shifts_by_last_vgpr(step: Step, routine: Routine) -> bool:
    if step.name not in _WIDE_SHIFTS:
        return False
    amount = step.inst.operands[1]
    if not VGPR0 <= amount < AGPR0 or (amount + 1) % _VGPR_BLOCK:
        return False
    return not any(
        (each.reads | each.writes) & VGPRS >> amount + 1 << amount + 1 for each in routine.steps
    )


def _negative_scratch_offset(step: Step, address: str) -> int:
    """The offset of a scratch access through this register, if it is negative; or else 0."""
    is_such = step.has(Flag.SCRATCH) and address in step.slots
    return min(step.inst.modifier("offset"), 0) if is_such else 0


def _frees_vgprs_abruptly(step: Step, routine: Routine) -> bool:
    frees = step.name == "s_sendmsg" and step.immediate == _DEALLOCATE_VGPRS
    return frees and any(pred.name != "s_nop" for pred in step.preds)


def _trusts_the_trap(step: Step, routine: Routine) -> bool:
    """Whether no `s_sethalt` can follow a fatal trap."""
    if step.name != "s_trap" or step.immediate != _FATAL_TRAP:
        return False
    reached, seen = [step], {step}
    for each in reached:
        if each.name == "s_sethalt":
            return False
        reached += [after for after in each.succs if after not in seen]
        seen.update(each.succs)
    return True


def _is_scattered_in_clause(step: Step, routine: Routine) -> bool:
    member = step
    for _ in range((step.immediate & 63) + 1 if step.name == "s_clause" else 0):
        member = member.succs[0] if member.succs else member
        if member.inst.form.address_count > 1:
            return True
    return False


def _keeps_priority(step: Step, routine: Routine) -> bool:
    """Whether it ends a run of exports, and the wave goes on without giving way."""
    followers = [each for each in step.succs if not each.has(Flag.EXPORT)]
    lowers = all(each.name == "s_setprio" and not each.immediate for each in followers)
    return step.has(Flag.EXPORT) and not lowers


def _changes_mode_unasked(step: Step, routine: Routine) -> bool:
    """Unless the field has those bits, or the mode is set again after a nop."""
    if step.name != "s_setreg_imm32_b32" or mode_after(step.inst, step.mode) == step.mode:
        return False
    field = step.inst.operands[0]
    is_meant = span(field >> 6 & 31, (field >> 11 & 31) + 1) >> MODE_REGISTER_SHIFT & MODE_BITS
    is_mended = any(later.name == SET_MODE for each in step.succs for later in [each, *each.succs])
    return not is_meant and not is_mended


def _has_wrong_mode(step: Step, routine: Routine) -> bool:
    return step.is_ambiguous or (step.mode != 0 and (step.is_call or step.name == "s_setpc_b64"))


# By the feature that says which processors have it.
ERRATA = {
    "DUAL_PARITY_BUG": Erratum(
        "the halves' first, or second, sources have the same parity, so an interlock may be lost",
        _same_parity,
    ),
    "PACKED_SELECT_BUG": Erratum(
        "the low half of a packed f32 multiply-add reads a high half, so it may lose its product",
        lambda step, _: step.name == "v_pk_fma_f32" and step.inst.modifier("op_sel"),
    ),
    "MAD_FORWARDING_BUG": Erratum(
        "a 64-bit multiply-add writes over one of its sources",
        _overwrites_source,
    ),
    "SHORT_FP8_BUG": Erratum(
        "the short form of this conversion is unreliable; it needs the SDWA form",
        lambda step, _: (
            step.name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8")
            and step.inst.form.variant == Variant.E32
        ),
    ),
    "LAST_VGPR_SHIFT_BUG": Erratum(
        "a 64-bit shift misreads its amount from the wave's last VGPR",
        _shifts_by_last_vgpr,
    ),
    "FLAT_OFFSET_BUG": Erratum(
        "a flat access ignores its offset in global memory",
        lambda step, _: step.has(Flag.FLAT) and step.inst.modifier("offset"),
    ),
    "NEGATIVE_SCRATCH_OFFSET_BUG": Erratum(
        "a negative offset from an SGPR makes a scratch access fault",
        lambda step, _: _negative_scratch_offset(step, "saddr"),
    ),
    "UNALIGNED_SCRATCH_OFFSET_BUG": Erratum(
        "a negative offset that is no multiple of 4 makes a scratch access go astray",
        lambda step, _: _negative_scratch_offset(step, "vaddr") % 4,
    ),
    "BRANCH_BUGS": Erratum(
        "a branch over exactly 63 dwords goes astray",
        lambda step, _: step.name.startswith(("s_branch", "s_cbranch")) and step.immediate == 63,
    ),
    "PREFETCH_BUG": Erratum(
        "changing the instruction prefetch may hang the wave",
        lambda step, _: step.name == "s_inst_prefetch",
    ),
    "PRIVILEGED_TRAP_BUG": Erratum(
        "this trap may do nothing, so the wave must then halt itself with s_sethalt",
        _trusts_the_trap,
    ),
    "NSA_BUGS": Erratum(
        "a clause may not hold an image access whose address is scattered", _is_scattered_in_clause
    ),
    "EXPORT_PRIORITY_BUG": Erratum("exports must be followed by s_setprio 0", _keeps_priority),
    "DEALLOCATION_BUG": Erratum(
        "the message that frees the VGPRs must follow an s_nop",
        _frees_vgprs_abruptly,
    ),
    "MODE_WRITE_BUG": Erratum(
        "bits 12 to 19 of its value also replace the setting of s_set_vgpr_msb",
        _changes_mode_unasked,
    ),
    "HIGH_VGPRS": Erratum(
        "s_set_vgpr_msb must be the same on all paths to here, and 0 at a call or a return",
        _has_wrong_mode,
    ),
    "WITHDRAWN_OPCODES": Erratum(
        "the processor's manual has no such instruction",
        lambda step, _: step.inst.form.is_withdrawn,
    ),
}


def descriptor_erratum(settings: dict[str, int], target: Target) -> str:
    """What is wrong with a kernel's descriptor, if anything."""
    system = sum(on for name, on in settings.items() if name.startswith("system_sgpr_workgroup"))
    is_affected = target.has(Feature.USER_SGPR_INIT16_BUG) and settings["wavefront_size32"]
    if is_affected and settings["user_sgpr_count"] + system < _INITIAL_SGPRS:
        return f"a wave32 kernel needs {_INITIAL_SGPRS} initial SGPRs; raise its user_sgpr_count"
    return ""


def find_errata(routine: Routine) -> list[Problem]:
    return [
        Problem(step, erratum.text)
        for feature, erratum in ERRATA.items()
        if routine.target.has(getattr(Feature, feature))
        for step in routine.steps
        if erratum.applies(step, routine)
    ]
