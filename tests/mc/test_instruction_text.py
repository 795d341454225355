"""Single instructions with known answers: encodings, other spellings, and refusals."""

from pathlib import Path

import pytest

from wavesmith.errors import Error
from wavesmith.mc import rules
from wavesmith.mc.decoder import decode
from wavesmith.mc.encoder import encode
from wavesmith.mc.expression_parser import Scope
from wavesmith.mc.inst import Inst
from wavesmith.mc.parser import parse_instruction
from wavesmith.mc.printer import format_instruction
from wavesmith.target.instructions import Variant
from wavesmith.target.processors import get_target
from wavesmith.target.registers import LITERAL, OFF, VGPR0

EXAMPLES = Path(__file__).with_name("instruction_examples.txt").read_text().splitlines()[1:]


@pytest.mark.parametrize(("mcpu", "code", "line"), [each.split(None, 2) for each in EXAMPLES])
def test_known_encoding(mcpu, code, line):
    target = get_target(mcpu)
    assert encode(parse_instruction(line, target), target).hex() == code
    assert format_instruction(decode(bytes.fromhex(code), 0, target), target) == line


@pytest.mark.parametrize(
    ("mcpu", "written", "printed"),
    [
        ("gfx900", "s_getreg_b32 s2, 0xb206", "s_getreg_b32 s2, hwreg(HW_REG_LDS_ALLOC, 8, 23)"),
        (
            "gfx900",
            "s_getreg_b32 s2, {id: 1, size: 4}",
            "s_getreg_b32 s2, hwreg(HW_REG_MODE, 0, 4)",
        ),
        ("gfx900", "s_waitcnt vmcnt_sat(99) & lgkmcnt(1)", "s_waitcnt lgkmcnt(1)"),
        ("gfx900", "\tS_MOV_B64\t[s2,s3] ,exec\r", "s_mov_b64 s[2:3], exec"),
        ("gfx900", "v_mov_b32 v[1+1], 0x3f800000", "v_mov_b32_e32 v2, 1.0"),
        ("gfx900", "v_mov_b32 v0, 0xffffffff", "v_mov_b32_e32 v0, -1"),
        ("gfx900", "v_mov_b32 v0, lit(1)", "v_mov_b32_e32 v0, lit(0x1)"),
        ("gfx900", "v_add_f16 v0, 1.5, v1", "v_add_f16_e32 v0, 0x3e00, v1"),
        ("gfx900", "v_ceil_f64 v[0:1], 1.5", "v_ceil_f64_e32 v[0:1], 0x3ff80000"),
        ("gfx900", "v_add_f32 v0, neg(2.0), v1", "v_add_f32_e32 v0, -2.0, v1"),
        ("gfx900", "v_add_f32 v0, v1, abs(s1)", "v_add_f32_e64 v0, v1, |s1|"),
        ("gfx900", "v_cmp_eq_u32 0, v1", "v_cmp_eq_u32_e32 vcc, 0, v1"),
        ("gfx600", "v_mov_b32 v0, 0.15915494", "v_mov_b32_e32 v0, 0x3e22f983"),
        ("gfx1100", "ds_read_b32 v0, v1", "ds_load_b32 v0, v1"),
        ("gfx1201", "v_max_f32 v0, v1, v2", "v_max_num_f32_e32 v0, v1, v2"),
    ],
)
def test_other_spelling(mcpu, written, printed):
    target = get_target(mcpu)
    assert format_instruction(parse_instruction(written, target), target) == printed


# The `^` in each line marks where the error should point.
@pytest.mark.parametrize(
    ("mcpu", "line", "message"),
    [
        ("gfx942", "v_fma_f32 v0, v1, ^1.5, v2", "only a register or an inline constant"),
        ("gfx1100", "v_fma_f32 v0, 1.5, ^2.5, v2", "two different literals"),
        ("gfx942", "v_add_f32 v0, s1, ^s2", "constant-bus limit"),
        ("gfx1100", "v_fma_f32 v0, s1, s2, ^s3", "constant-bus limit"),
        ("gfx1100", "v_lshlrev_b64 v[0:1], s1, ^s[2:3]", "constant-bus limit"),
        ("gfx942", "v_div_fmas_f32 v0, ^s1, v2, v3", "constant-bus limit"),
        ("gfx942", "v_add_f64 ^v[1:2], v[2:3], v[4:5]", "misaligned tuple"),
        ("gfx900", "s_load_dwordx4 ^s[2:5], s[0:1], 0", "misaligned tuple"),
        ("gfx900", "s_mov_b64 s[0:1], ^s2", "must be 2 registers wide"),
        ("gfx900", "s_mov_b32 ^s102, 0", "gfx900 has no such register"),
        ("gfx900", "v_mov_b32 ^v256, 0", "the last register of its kind is v255"),
        ("gfx900", "^v_fmac_f64 v[0:1], v[2:3], v[4:5]", "gfx900 has no instruction v_fmac_f64"),
        ("gfx900", "^v_frobnicate v0", "unknown instruction"),
        ("gfx1100", "^v_mov_b32_sdwa v0, v1", "has no sdwa form"),
        ("gfx942", "^image_load v0, v2, s[0:7]", "gfx942"),
        ("gfx90a", "^exp mrt0 v0, v0, v0, v0", "gfx90a"),
        ("gfx1100", "^v_interp_p1_f32 v0, v1, attr0.x", "gfx1100"),
        ("gfx900", "^s_add_u32 s0, s1", "takes 3 operands"),
        ("gfx900", "v_add_u32 v0, ^-v1, v2", "takes no neg modifier"),
        ("gfx900", "v_add_f16 v0, ^1e10, v2", "too large for a 16-bit float"),
        ("gfx900", "s_mov_b64 s[0:1], ^0x100000000", "a literal has only 32 bits"),
        ("gfx900", "global_load_dword v0, v[0:1], off ^offset:4096", "from -4096 to 4095"),
        ("gfx900", "global_load_dword v0, v[0:1], off ^dlc", "takes no dlc"),
        ("gfx900", "global_load_dword v0, v[0:1], off ^ofset:4", "unknown modifier ofset"),
        ("gfx900", "^global_atomic_add v0, v[0:1], v2, off", "needs glc"),
        ("gfx900", "scratch_load_dword v0, ^v1, s2", "either vaddr or saddr must be off"),
        ("gfx942", "ds_add_rtn_u32 v0, v1, ^a2", "all be VGPRs or all be AGPRs"),
        ("gfx908", "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, ^0", "src2 must be an AGPR"),
        ("gfx900", "v_ceil_f64 v[0:1], ^later", "needs a 32-bit operand"),
        ("gfx900", "s_waitcnt lgkmcnt(^16)", "from 0 to 15"),
        ("gfx803", "s_getreg_b32 s0, hwreg(^HW_REG_TBA_LO)", "has no HW_REG_TBA_LO"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 ^v2, v3", "an even VGPR"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, ^v5", "different VGPR banks"),
        ("gfx1100", "v_add_f16_e32 ^v128, v1, v2", "below v128"),
        ("gfx1100", "v_add_f16 v0.l, ^v1, v2.l", ".l or .h"),
    ],
)
def test_refusal_names_the_rule(mcpu, line, message):
    with pytest.raises(Error) as caught:
        parse_instruction(line.replace("^", ""), get_target(mcpu))
    assert message in caught.value.message
    assert caught.value.column == line.index("^") + 1


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("v_ceil_f64 v[0:1], 0.1", "only a double's high half"),
        ("buffer_load_b32 v0, off, s[0:3], src_scc", "names another"),
    ],
)
def test_lossy_lines_get_a_warning(line, warning):
    target = get_target("gfx1201")
    assert warning in parse_instruction(line, target).warning
    exact = line.replace("0.1", "1.5").replace("src_scc", "m0")
    assert parse_instruction(exact, target).warning == ""


def test_a_token_that_names_a_symbol_is_read_afresh():
    target = get_target("gfx942")
    scope = Scope()
    for value in (1, 2):
        scope.constants["n"] = value
        inst = parse_instruction("ds_read_b32 v[n], v0 offset:n", target, scope)
        assert format_instruction(inst, target) == f"ds_read_b32 v{value}, v0 offset:{value}"


def test_an_unknown_symbol_is_left_for_the_assembler():
    target = get_target("gfx942")
    scope = Scope()
    scope.constants["known"] = 3
    assert parse_instruction("s_add_u32 s0, s0, known+1", target, scope).expression is None
    inst = parse_instruction("s_add_u32 s0, s0, table@rel32@lo+4", target, scope)
    assert (inst.operands[2], str(inst.expression)) == (LITERAL, "table@rel32@lo+4")
    branch = parse_instruction("s_branch later", target, scope)
    assert format_instruction(branch, target, str(branch.expression)) == "s_branch later"


@pytest.mark.parametrize(
    ("mcpu", "printed"),
    [
        ("gfx900", "global_atomic_add v0, v[2:3], v1, off offset:8 glc"),
        ("gfx942", "global_atomic_add v0, v[2:3], v1, off offset:8 sc0"),
        ("gfx1201", "global_atomic_add_u32 v0, v[2:3], v1, off offset:8 th:TH_ATOMIC_RETURN"),
    ],
)
def test_one_name_builds_the_instruction_on_every_generation(mcpu, printed):
    target = get_target(mcpu)
    form = target.instruction("global_atomic_add").form(Variant.RETURNING)
    inst = Inst(form, [VGPR0, VGPR0 + 2, VGPR0 + 1, OFF], {"offset": 8})
    assert rules.check(inst, target) is None
    assert format_instruction(inst, target) == printed
    assert encode(inst, target) == encode(parse_instruction(printed, target), target)


def test_an_absent_source_may_be_encoded_as_the_constant_zero():
    target = get_target("gfx1201")
    inst = decode(bytes.fromhex("04001fd77e000102"), 0, target)
    assert format_instruction(inst, target) == "v_mbcnt_lo_u32_b32 v4, exec_lo, 0"


def test_the_encoder_refuses_what_has_no_place():
    target = get_target("gfx942")
    form = target.instruction("ds_read_b32").general
    with pytest.raises(Error, match="offset is out of range"):
        encode(Inst(form, [VGPR0, VGPR0], {"offset": 1 << 16}), target)
    with pytest.raises(Error, match="has no modifier glc"):
        encode(Inst(form, [VGPR0, VGPR0], {"glc": 1}), target)
