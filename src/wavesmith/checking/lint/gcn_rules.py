"""The hazards of GFX6 to GFX9, which are all cured by wait states.

The numbers are those of "Manually Inserted Wait States" and "Dependency Resolution" in AMD's Vega
and CDNA manuals. Where llc 22 waits for longer or for less, its code decides.
"""

from collections.abc import Callable

from wavesmith.checking.lint import roles
from wavesmith.checking.lint.hazards import ANY, PASSED, Rule
from wavesmith.checking.lint.roles import EXEC_PAIR, VCC_PAIR, addend, factors, named, reads, writes
from wavesmith.checking.lint.steps import Step
from wavesmith.mc.inst import MATRIX_FORMAT_DWORDS
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXECZ, VCCZ

_VALU, _MATRIX, _TRANSCENDENTAL = Flag.VALU, Flag.MATRIX, Flag.TRANSCENDENTAL
_MEMORY = Flag.VMEM | Flag.LDS
_WHOLE_DWORD = 6  # as an SDWA selector
_RESULT_HIGH = 8  # the result's bit in op_sel
_LONGEST = 20
_MODE, _TRAP_STATUS = 1, 3  # hardware registers
_VSKIP = 1 << 28

_lane_select = named("v_readlane", "v_writelane", role=roles.slot("src1"))
_lane_source = named("v_readlane", "v_readfirstlane", role=roles.slot("src0"))
_lane_access = named("v_readlane", "v_readfirstlane", "v_writelane")
_new_exec = writes(_VALU, EXEC_PAIR)
_new_sgpr = writes(_VALU, roles.SCALARS)
_new_vector = writes(_VALU, roles.VECTORS)


def _hardware_register(step: Step) -> int:
    """Not a register of ours, but a bit for its number serves as well."""
    return 1 << (step.inst.operands[step.name == "s_getreg_b32"] & 63)


def _wide_data(step: Step) -> int:
    """A store reads more than two dwords late."""
    data = step.slots.get("vdata", 0) if step.has(Flag.VMEM) and step.has(Flag.STORES) else 0
    return data if data.bit_count() > 2 and not step.has(Flag.IMAGE) else 0


def _sets_vskip(step: Step) -> int:
    field = step.inst.operands[0] if step.name.startswith("s_setreg") else 0
    bits = (2 << (field >> 11)) - 1 << (field >> 6 & 31) if field & 63 == _MODE else 0
    return ANY if bits & _VSKIP or step.name == "s_setvskip" else 0


def _status_read(step: Step) -> int:
    """vccz and execz are worked out from the registers that they are named after."""
    operands = step.inst.operands if step.has(_VALU) else []
    return VCC_PAIR * (VCCZ in operands) | EXEC_PAIR * (EXECZ in operands)


def _through(is_link: Callable[[Step], bool]) -> Callable[[int, Step], int]:
    """Counts to 1 over one such instruction. Anything else between ends the hazard."""
    return lambda count, step: 1 if count == 0 and is_link(step) else PASSED


def _corrupt_vccz(target: Target) -> Rule:
    """Only a write of vcc, after all scalar loads are done, makes vccz right again."""

    def advance(rewritten: int, step: Step) -> int:
        is_drained = roles.drains_lgkm(step, target)
        return PASSED if rewritten and is_drained else rewritten | (step.writes & VCC_PAIR != 0)

    text = "a scalar load may have corrupted vccz; vcc must be written after lgkmcnt(0)"
    return Rule(text, roles.of_unit(Flag.SMEM), named("s_cbranch_vcc"), 2, advance=advance)


def _reads_m0_early(step: Step) -> int:
    to_lds = step.has(Flag.VMEM) and step.has(Flag.READS_M0)
    by_name = (
        step.name.startswith(("s_sendmsg", "s_movrel", "s_ttrace", "v_interp"))
        or "addtid" in step.name
    )
    return ANY if to_lds or by_name or step.inst.modifier("gds") else 0


def _dpp(step: Step) -> int:
    return step.reads | step.kept | EXEC_PAIR if step.inst.form.variant == Variant.DPP else 0


def _shifted_result(step: Step) -> int:
    inst = step.inst
    if inst.form.variant == Variant.SDWA and "dst_sel" in inst.form.modifiers:
        return step.writes & roles.VECTORS if inst.modifier("dst_sel") != _WHOLE_DWORD else 0
    high = step.has(_VALU) and inst.modifier("op_sel") & _RESULT_HIGH
    return step.writes & roles.VECTORS if high or "mixhi" in step.name else 0


def replay_rules(unit: int) -> list[Rule]:
    """After a page fault, a run of memory instructions starts again from its first."""

    def in_run(count: int, step: Step) -> int:
        return 0 if step.has(unit) else PASSED

    def spoils(first: Step, second: Step) -> int:
        overwritten = (first.writes | second.writes) & (first.reads | second.reads)
        return int(overwritten != 0 or second.has(Flag.STORES))

    text = "this changes what a run of memory instructions would need to be replayed after a fault"
    return [Rule(text, writes(unit), roles.of_unit(unit), 1, spoils, in_run)]


def gcn_rules(target: Target) -> list[Rule]:
    setreg = named("s_setreg", role=_hardware_register)
    getreg = named("s_getreg", role=_hardware_register)
    trap_return = named("s_rfe", role=lambda _: 1 << _TRAP_STATUS)
    vector_work = roles.of_unit(_VALU | _MEMORY)
    rules = [
        Rule("a hardware register is read too soon", setreg, getreg, 2),
        Rule("a hardware register is set again too soon", setreg, setreg, target.setreg_states),
        Rule("v_div_fmas reads a fresh vcc", writes(_VALU, VCC_PAIR), named("v_div_fmas"), 4),
        Rule("a lane is chosen by a fresh SGPR", _new_sgpr, _lane_select, 4),
        Rule("vccz or execz is read too soon", writes(_VALU), _status_read, 5),
        Rule("a vector instruction follows a write of VSKIP", _sets_vskip, vector_work, 2),
        Rule("a trap handler returns too soon", setreg, trap_return, 1),
    ]
    if target.has(Feature.VCCZ_BUG):
        rules.append(_corrupt_vccz(target))
    if target.store_data_states:

        def store_needs(store: Step, second: Step) -> int:
            """An SGPR offset holds the store up for one wait state."""
            return target.store_data_states - ("soffset" in store.slots)

        rules.append(
            Rule("a wide store's data is overwritten", _wide_data, writes(_VALU), 2, store_needs)
        )
    if target.has(Feature.SCALAR_LOAD_SGPR_HAZARD):
        descriptor = named("s_buffer", role=reads(Flag.SMEM))
        rules += [
            Rule("a scalar load reads a fresh SGPR", _new_sgpr, reads(Flag.SMEM), 4),
            Rule("a scalar buffer load reads a fresh SGPR", writes(Flag.SALU), descriptor, 4),
        ]
    if target.has(Feature.VMEM_SGPR_HAZARD):
        rules.append(Rule("a memory access reads a fresh SGPR", _new_sgpr, reads(Flag.VMEM), 5))
    if target.has(Feature.DPP):
        rules += [
            Rule("DPP reads a fresh VGPR", _new_vector, _dpp, 2),
            Rule("DPP follows a vector write of exec", _new_exec, _dpp, 5),
        ]
    if target.has(Feature.M0_READ_HAZARD | Feature.M0_MESSAGE_HAZARD):
        readers = _reads_m0_early if target.has(Feature.M0_READ_HAZARD) else named("s_sendmsg")
        rules.append(Rule("m0 is read too soon", writes(Flag.SALU, roles.M0_ALONE), readers, 1))
    if target.has(Feature.FORWARDING_HAZARDS):
        rules += _forwarding_rules()
    if target.has(Feature.UNIFIED_VGPR_FILE):
        rules += _Matrices(target).rules()
    elif target.has(Feature.MFMA):
        rules += _accumulator_rules()
    return rules


def _forwarding_rules() -> list[Rule]:
    """GFX9.4 forwards fewer results from one vector instruction to the next."""
    reader, other_reader = reads(_VALU), reads(_VALU, unless=_TRANSCENDENTAL)
    swaps = named("v_permlane", role=lambda step: step.reads | step.kept | EXEC_PAIR)
    return [
        Rule("a vector instruction reads a fresh SGPR", _new_sgpr, reader, 2),
        Rule("a lane access follows a vector write of exec", _new_exec, _lane_access, 4),
        Rule("a lane is read from a fresh VGPR", _new_vector, _lane_source, 1),
        Rule("a transcendental result is read too soon", writes(_TRANSCENDENTAL), other_reader, 1),
        Rule(
            "a result that was moved within its dword is read too soon", _shifted_result, reader, 1
        ),
        Rule("lanes are swapped after a vector write of exec", _new_exec, swaps, 4),
        Rule("lanes are swapped in a fresh VGPR", _new_vector, swaps, 2),
    ]


def _passes(step: Step) -> int:
    """An f8f6f4 product takes half as long if neither factor has 8-bit elements."""
    passes = step.inst.form.instruction.passes
    return passes // 2 if 0 < max(_formats(step), default=0) < MATRIX_FORMAT_DWORDS[0] else passes


def _formats(step: Step) -> list[int]:
    """The sizes of an f8f6f4 product's factors."""
    names = ("src0", "src1") if step.name.endswith("f8f6f4") else ()
    return [step.slots[name].bit_count() for name in names]


def _passes_plus(more: int) -> Callable[[Step, Step], int]:
    return lambda first, second: _passes(first) + more


def _fresh_past(what: str, is_link: Callable[[Step], bool]) -> Rule:
    text = f"a memory access reads a VGPR that was written just before {what}; it needs an s_nop"
    return Rule(text, _new_vector, reads(_MEMORY), 2, advance=_through(is_link), least=1)


def _is_double(step: Step) -> bool:
    return step.has(_MATRIX) and step.name.endswith("_f64")


def _accumulator_rules() -> list[Rule]:
    """gfx908, where only the matrix unit and two moves reach the AGPRs."""
    read, write = "v_accvgpr_read", "v_accvgpr_write"
    takes = named("v_mfma", write, role=lambda step: step.reads | EXEC_PAIR)
    product, moved_in = writes(_MATRIX), named(write, role=writes(_VALU))
    moved_out = named(read, role=reads(_VALU))
    early = "a matrix result is used too soon"
    return [
        Rule("the matrix unit follows a vector write of exec", _new_exec, takes, 4),
        Rule("the matrix unit reads a fresh VGPR", writes(_VALU, roles.VGPRS), takes, 2),
        Rule(early, product, factors, 4),
        Rule(early, product, addend, 2, lambda first, second: 2 * (first.writes != addend(second))),
        Rule(early, product, moved_out, _LONGEST, _passes_plus(2)),
        Rule(early, product, moved_in, _LONGEST, _passes_plus(-1)),
        Rule("an addend is overwritten too soon", addend, moved_in, _LONGEST, _passes_plus(-3)),
        Rule("a fresh AGPR is added to", moved_in, addend, 1),
        Rule("a fresh AGPR is read", moved_in, lambda step: factors(step) | moved_out(step), 3),
        Rule("memory gets a fresh AGPR's copy", named(read, role=writes(_VALU)), reads(_MEMORY), 2),
        _fresh_past("a move to or from an AGPR", lambda step: step.name.startswith((read, write))),
    ]


class _Matrices:
    """gfx90a and later. How long a result takes depends on which unit makes it."""

    def __init__(self, target: Target) -> None:
        self.separate_sgemm = target.has(Feature.SEPARATE_SGEMM)
        self.is_late = target.has(Feature.LATE_MATRIX_RESULTS)
        self.has_vmem_hazard = target.has(Feature.DGEMM_VMEM_HAZARD)

    def rules(self) -> list[Rule]:
        product, early = writes(_MATRIX), "a matrix result is used too soon"
        users = roles.touches(_VALU | _MEMORY, unless=_MATRIX)
        plain = writes(_VALU, roles.VECTORS, unless=_MATRIX | Flag.DOT)
        overwrites = writes(_VALU | _MEMORY, unless=_MATRIX)
        multiplies = named("v_mfma", "v_smfmac")
        doubles = [_fresh_past("an f64 matrix product", _is_double)] if self.has_vmem_hazard else []
        return [
            *doubles,
            Rule(
                "an f64 multiply-add follows an f64 matrix product",
                lambda step: ANY * _is_double(step),
                named("v_fma_f64", "v_fmac_f64"),
                2,
            ),
            Rule("the matrix unit follows a vector write of exec", _new_exec, multiplies, 4),
            Rule("the matrix unit reads a fresh VGPR", plain, reads(_MATRIX), 2),
            Rule("a dot product is used too soon", writes(Flag.DOT), users, 3, self._after_dot),
            Rule(early, product, addend, _LONGEST, self._before_adding),
            Rule(early, product, factors, _LONGEST, self._before_using),
            Rule(early, product, users, _LONGEST, self._before_using),
            Rule(
                "an addend is overwritten too soon",
                addend,
                overwrites,
                _LONGEST,
                self._before_overwriting,
            ),
        ]

    def _is_narrow(self, step: Step) -> bool:
        """Whether it runs in the unit for inputs of less than 32 bits."""
        return not step.name.endswith(("_f64", "_f32") if self.separate_sgemm else "_f64")

    def _after_dot(self, first: Step, second: Step) -> int:
        multiplied = second.slots.get("src0", 0) | second.slots.get("src1", 0)
        return 3 if first.name != second.name or first.writes & multiplied else 0

    def _before_using(self, first: Step, second: Step) -> int:
        if first.name.endswith("_f64"):
            is_stored = second.has(_MEMORY) and second.reads & first.writes
            if "4x4x4" in first.name:
                return 9 if is_stored else 6
            return 18 if is_stored else 19 if self.is_late else 11
        if not self._is_narrow(first):
            return _passes(first) + 2
        return _passes(first) + 3 + (self.is_late and _passes(first) > 2)

    def _before_adding(self, first: Step, second: Step) -> int:
        passes, is_double = _passes(first), first.name.endswith("_f64")
        is_alike = first.name == second.name and _formats(first) == _formats(second)
        is_whole = first.writes == addend(second)
        least = 2 if is_whole and self.separate_sgemm and passes == 2 else 0
        if is_whole and is_alike:  # the result is forwarded
            return 4 if is_double and "4x4x4" in first.name else least
        if self._is_narrow(second) and not self._is_narrow(first):
            return least
        if is_double:
            return 4 if "4x4x4" in first.name else 17 if self.is_late else 9
        if not self.separate_sgemm:
            return passes + second.name.endswith("_f64")
        if not self._is_narrow(first):
            return passes
        return passes + 1 + (self.is_late and (passes > 2 or self._is_narrow(second)))

    def _before_overwriting(self, first: Step, second: Step) -> int:
        return _passes(first) - 1 if self._is_narrow(first) else 0
