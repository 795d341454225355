"""Which hazard each nop is for.

The compiler records that as it inserts them. In anyone else's code, the checker's rules are asked
what would go wrong without the nops.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from wavesmith.checking.lint.findings import rules_for
from wavesmith.checking.lint.hazards import find_hazards
from wavesmith.checking.lint.steps import Step
from wavesmith.passes.finish.counters import Counters
from wavesmith.passes.finish.protect.hazards import HazardSite, Rule
from wavesmith.passes.finish.protect.kinds import KINDS, NO_ROLE, kinds_of, registers_in
from wavesmith.reports.listing import Listing, unit_of
from wavesmith.reports.model import Hazard
from wavesmith.reports.recording import Recording
from wavesmith.reports.wording import counted, first_run

# The words of `target/hazards.py`. A pattern goes by its first kind.
_KINDS = {
    "any": "an instruction",
    "salu": "a scalar instruction",
    "valu": "a vector instruction",
    "smem": "a scalar load",
    "lds": "an LDS access",
    "trans": "a transcendental instruction",
    "dot": "a dot product",
    "dpp": "a DPP instruction",
    "branch": "a branch",
    "wide_store": "a wide store",
    "float_atomic": "a float atomic",
    "packed_high": "a packed instruction",
    "shifted_result": "an instruction with a shifted result",
    "sets_vskip": "a write of VSKIP",
    "to_lds": "a load to LDS",
    "late_m0": "a user of m0",
    "sets_exec": "a write of exec",
    "two_vgprs": "a vector instruction",
    "scalar_buffer": "a scalar buffer load",
    "acc_read": "v_accvgpr_read",
    "acc_write": "v_accvgpr_write",
    **dict.fromkeys(("vmem", "segment"), "a memory access"),
    **dict.fromkeys(("lane_access", "lane_read"), "a lane access"),
    **dict.fromkeys(("matrix", "xdl", "sgemm", "dgemm"), "a matrix instruction"),
    **dict.fromkeys(("sparse", "any_format"), "a matrix instruction"),
    "double": "an instruction on doubles",
    "tensor": "a tensor copy",
    "copy": "a copy to or from LDS",
    "scratch_base": "a reader of the scratch base",
    **{name: f"s_{name}" for name in ("setreg", "getreg", "rfe", "denorm_mode")},
    **{name: f"v_{name}" for name in ("div_fmas", "permlane", "fma_f64")},
}
_VERBS = {
    "touches": "uses",
    "factors": "multiplies",
    "addend": "adds to",
    "data": "stores",
    "lane": "picks a lane by",
    "lane_mask": "is masked by",
    "read_pairs": "reads",
    "reads_status": "tests",
}
_FILES = {
    "": "a register",
    **dict.fromkeys(("scalar", "numbered"), "an SGPR"),
    "s102": "s102 or s103",
    **dict.fromkeys(("vector", "vgpr"), "a VGPR"),
}
_BY_PASS = {
    "hints": "the message that frees the VGPRs early must follow a nop",
    "workarounds": "it keeps an instruction from running together with those around it",
    "replays": "a wave must start with this sequence",
    "high-vgprs": "s_set_vgpr_msb may not follow a write of MODE directly",
    "branches": "this processor mishandles a branch over exactly 63 dwords",
}
_ASKED = "the program asks for it"
_UNKNOWN = "no hazard that `wavesmith lint` knows of"
_FAR = 2000  # steps back


def recorded_hazards(listing: Listing, recording: Recording) -> list[Hazard]:
    hazards = []
    for index, operation in recording.operations.items():
        site = recording.job.results["hazards"].get(operation)
        if site is not None:
            hazards.append(_explain(listing, recording, index, site))
        elif listing.instructions[index].unit == "nop":
            reason = _BY_PASS.get(recording.made_by[operation], _ASKED)
            hazards.append(Hazard(index, _states(listing.steps[index]), reason, reason))
    return hazards


def _explain(listing: Listing, recording: Recording, index: int, site: HazardSite) -> Hazard:
    step = listing.steps[index]
    is_nop = step.name == "s_nop"
    rule, registers, _ = max(
        site.hazards, key=lambda hazard: ((hazard[0].remedy == "s_nop") == is_nop, hazard[2])
    )
    if rule.second.role != NO_ROLE:
        registers = registers & registers_in(site.operation, rule.second.role) or registers
    first = _opener(listing, recording, step, rule.root, registers)
    second = recording.index[site.operation]
    opener = "" if first is None else listing.opcode(listing.steps[first])
    victim = listing.opcode(listing.steps[second])
    kinds = kinds_of(site.operation, Counters(listing.routine.target))
    leaves = kinds & KINDS["leaves"] != 0 and not rule.second.matches(kinds)
    names = first_run(registers) if registers else ""
    reason = _sentence(rule.root, opener, "" if leaves else victim, names)
    if leaves:
        reason += f", for all that is known of the code after {victim}"
    needed = rule.row.states
    if rule.passes and first is not None:
        needed = rule.passes[listing.steps[first].inst.form.instruction.passes.bit_length() - 2]
    if needed and rule is rule.root:
        what = "vector instruction" if rule.row.limits else "wait state"
        reason += f": {counted(needed, what)} must lie between"
    return Hazard(index, _states(step), _sentence(rule.root, "", "", ""), reason, first, second)


def _opener(
    listing: Listing, recording: Recording, remedy: Step, rule: Rule, registers: int
) -> int | None:
    """The nearest instruction that opens this hazard. It may be in a caller or a callee."""
    counters, first = Counters(listing.routine.target), rule.first
    for step, _ in islice(listing.around(remedy, False), _FAR):
        operation = recording.operations.get(listing.index[step])
        if operation is not None and first.matches(kinds_of(operation, counters)):
            if first.role == NO_ROLE or registers_in(operation, first.role) & registers:
                return listing.index[step]
    return None


def _sentence(root: Rule, first: str, last: str, registers: str) -> str:
    """A chain of rows in words, with the names of the instructions and registers if given."""
    patterns = [root.row.first]
    rule: Rule | None = root
    while rule is not None:
        patterns.append(rule.row.second)
        rule = rule.then
    clauses, is_named = [], False
    for pattern, name in zip(patterns, [first, *[""] * (len(patterns) - 2), last], strict=True):
        kinds, role, file = [*pattern.split(), "", ""][:3]
        kind = kinds.split(",")[0]
        is_mixed = {"valu", "vmem"} <= set(kinds.split(","))
        clause = name or ("an instruction" if is_mixed else _KINDS.get(kind, kind))
        if role:
            what = "it" if is_named else registers or _FILES.get(file, file)
            clause, is_named = f"{clause} {_VERBS.get(role, role)} {what}", True
        clauses.append(clause)
    replayed = root.row.until.startswith("any,-")
    return ", then ".join(clauses) + (", in a run that a page fault would replay" * replayed)


def inferred_hazards(listing: Listing) -> list[Hazard]:
    def without_nops(advance: Callable[[int, Step], int]) -> Callable[[int, Step], int]:
        return lambda count, step: count if unit_of(step) == "nop" else advance(count, step)

    nops = [step for step in listing.steps if unit_of(step) == "nop"]
    rules = [replace(r, advance=without_nops(r.advance)) for r in rules_for(listing.routine)]
    problems = {p.step: p for p in find_hazards(listing.routine, rules if nops else [])}
    hazards = []
    for nop in nops:
        following = (step for step, _ in listing.around(nop, True))
        second = next((s for s in following if unit_of(s) not in ("nop", "hint")), nop)
        hazard = Hazard(listing.index[nop], _states(nop), _UNKNOWN, _UNKNOWN)
        if (problem := problems.get(second)) and problem.cause is not None:
            hazard.first, hazard.second = listing.index[problem.cause], listing.index[second]
            hazard.rule = problem.message
            names = f"{listing.opcode(problem.cause)}, then {listing.opcode(second)}"
            hazard.reason = f"{names}: {problem.message}"
        hazards.append(hazard)
    return hazards


def _states(step: Step) -> int:
    return (step.immediate & 15) + 1 if step.name == "s_nop" else 0
