import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wavesmith
from wavesmith.target.catalog import PROCESSORS, on
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import inline_value, literal_for
from wavesmith.target.processors import get_target
from wavesmith.target.registers import HALF, INV_2PI, NO_CODE, ZERO
from wavesmith.target.table import all_rows, row_named


def test_processor_names_and_modes():
    assert get_target("fiji").name == "gfx803"
    assert get_target("gfx942:xnack-", "+sramecc").id == "gfx942:sramecc+:xnack-"
    assert get_target("gfx90a").version == (9, 0, 10)
    assert get_target("gfx1100").wave_size == 32
    assert get_target("gfx1100", "+wavefrontsize64").wave_size == 64
    chosen = on("gfx908..gfx9.4 gfx12+ -gfx942 -gfx12-generic -gfx12.5")
    names = [each.name for each in PROCESSORS if each.has(chosen)]
    assert names == ["gfx908", "gfx90a", "gfx9-4-generic", "gfx950", "gfx1200", "gfx1201"]


@pytest.mark.parametrize(
    ("mcpu", "mattr", "message"),
    [
        ("gfx1251", "", "not supported"),
        ("gfx1250", "+wavefrontsize64", "has no wavefrontsize64"),
        ("gfx123", "", "unknown processor"),
        ("gfx942:fast+", "", "unknown setting"),
        ("gfx942", "+wavefrontsize32", "has no wavefrontsize32"),
    ],
)
def test_bad_targets(mcpu, mattr, message):
    with pytest.raises(wavesmith.Error, match=message):
        get_target(mcpu, mattr)


@pytest.mark.parametrize("mcpu", ["gfx600", "gfx803", "gfx90a", "gfx950", "gfx1030", "gfx1201"])
def test_searching_for_a_row_finds_what_reading_them_all_does(mcpu):
    processor = get_target(mcpu).processor
    rows = all_rows(processor)
    assert len({row.name for row in rows}) == len({row.spellings[-1] for row in rows}) == len(rows)
    for row in rows:
        found = row_named(row.name, processor)
        assert (found.format, found.opcode, found.notes) == (row.format, row.opcode, row.notes)


@pytest.mark.parametrize(
    ("feature", "name"),
    [
        (Feature.ADD_NO_CARRY, "v_add_u32"),
        (Feature.PACKED_MATH, "v_pk_add_f16"),
        (Feature.PACKED_FP32, "v_pk_add_f32"),
        (Feature.MAD_F32, "v_mad_f32"),
        (Feature.MAD_MIX, "v_mad_mix_f32"),
        (Feature.FMA_MIX, "v_fma_mix_f32"),
        (Feature.FMAC_F32, "v_fmac_f32"),
        (Feature.SCALAR_FLOAT, "s_add_f32"),
        (Feature.DOT, "v_dot2_f32_f16"),
        (Feature.MFMA, "v_mfma_f32_32x32x8_f16"),
        (Feature.WMMA, "v_wmma_f32_16x16x16_f16"),
        (Feature.MOVREL, "v_movrels_b32"),
        (Feature.DOT2C_F16, "v_dot2c_f32_f16"),
        (Feature.XF32, "v_mfma_f32_16x16x8_xf32"),
        (Feature.FP8, "v_cvt_f32_fp8"),
        (Feature.VGPR_INDEX_MODE, "s_set_gpr_idx_on"),
        (Feature.SCALAR_ATOMICS, "s_atomic_add"),
        (Feature.FLAT, "flat_load_dword"),
        (Feature.GLOBAL_INSTS, "global_load_dword"),
        (Feature.SCALAR_STORES, "s_store_dword"),
    ],
)
def test_features_agree_with_the_rows(feature, name):
    for processor in PROCESSORS:
        assert processor.has(feature) == (row_named(name, processor) is not None), processor.name


def test_twins_and_flags():
    target = get_target("gfx942")
    twins = {"v_sub_f32": "v_subrev_f32", "v_cmp_nlt_f32": "v_cmp_ngt_f32", "v_lshlrev_b32": ""}
    assert {name: target.instruction(name).twin for name in twins} == twins
    assert get_target("gfx600").instruction("v_lshlrev_b32").twin == "v_lshl_b32"
    assert target.instruction("v_cmp_eq_u32").flags & Flag.COMMUTATIVE
    assert not target.instruction("v_cmp_lt_u32").flags & Flag.COMMUTATIVE
    carry = Flag.READS_SCC | Flag.WRITES_SCC
    assert target.instruction("s_addc_u32").flags & carry == carry
    assert target.instruction("s_mul_i32").flags & carry == 0


@pytest.mark.parametrize(
    ("name", "bits", "code"),
    [
        ("v_add_f32", 0x3F800000, HALF + 2),
        ("v_add_f32", -16, ZERO + 80),
        ("v_add_f32", 65, NO_CODE),
        ("v_add_f32", 0x3C00, NO_CODE),
        ("v_add_f16", 0x3C00, HALF + 2),
        ("v_add_u16", 0x3C00, NO_CODE),
        ("v_add_u16", 0xFFFF, ZERO + 65),
        ("v_add_f64", 0x3FC45F306DC9C882, INV_2PI),
        ("v_add_f64", 0xFFFFFFFF, NO_CODE),
        ("v_pk_add_f16", 0x3C003C00, NO_CODE),
    ],
)
def test_inline_constants_depend_on_the_operand(name, bits, code):
    target = get_target("gfx942")
    operand = target.instruction(name).general.slots[1].type
    assert target.inline_code(bits, operand) == code
    if code != NO_CODE:
        assert inline_value(code, operand) == bits % (1 << operand.constant_bits)


def test_a_literal_is_the_high_half_of_a_double():
    operand = get_target("gfx1100").instruction("v_add_f64").general.slots[1].type
    assert literal_for(0x3FF8 << 48, operand) == 0x3FF80000
    assert literal_for(0x3FF8 << 48 | 1, operand) == NO_CODE


@pytest.mark.parametrize(
    ("mcpu", "immediate"), [("gfx803", 0x027F), ("gfx942", 0x4271), ("gfx1100", 0x4427)]
)
def test_wait_counts(mcpu, immediate):
    waits = get_target(mcpu).waits
    assert waits.pack(17, 99, 2) == immediate
    assert waits.unpack(immediate) == (min(17, waits.max_vm), 7, 2)


def test_describe_registers():
    gfx942, gfx1100 = wavesmith.describe("gfx942"), wavesmith.describe("gfx1100")
    expected = {
        "v[2:3]": "VReg_64_Align2",
        "v[1:2]": "VReg_64",
        "s0": "SReg_32",
        "scc": "SCC_CLASS",
        "a[0:31]": "AReg_1024_Align2",
        "v7.h": "VGPR_16",
        "ttmp[4:7]": "SReg_128",
        "vcc": "SReg_64",
    }
    assert {name: gfx942.base_class(name) for name in expected} == expected
    for name, message in (("%7", "virtual"), ("a0", "no register"), ("s[1:2]", "no register")):
        with pytest.raises(wavesmith.Error, match=message):
            gfx1100.base_class(name)
    assert ("s105", 32, "SReg_32") in gfx1100.registers
    assert "s105" not in {register.name for register in gfx942.registers}
    assert "AGPR_32" not in {each.name for each in gfx1100.register_classes}


def test_describe_instructions():
    description = wavesmith.describe("gfx1100")
    add = description.instruction("v_add_nc_u32")
    assert add.name == "v_add_u32"
    assert "commutative" in add.flags
    short = next(form for form in add.forms if form.mnemonic == "v_add_nc_u32_e32")
    assert [operand.type[2:] for operand in short.operands] == [
        ("VGPR_32", "none"),
        ("VS_32_LDS", "literal"),
        ("VGPR_32", "none"),
    ]
    assert short.operands[1].type in description.operand_types
    assert "dual_issue" in description.features
    with pytest.raises(TypeError):
        description.limits["wave_size"] = 64


def targets(*arguments):
    program = "import sys; from wavesmith.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "targets", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_targets_command():
    assert "polaris10" in targets().stdout
    shown = targets("gfx942", "registers", "v[2:3]").stdout
    assert shown.splitlines()[1].split() == ["v[2:3]", "64", "VReg_64_Align2"]
    refusal = targets("gfx900", "instructions", "v_mfma*")
    assert refusal.returncode == 1
    assert "none of gfx900's instructions matches" in refusal.stderr


def test_adding_an_instruction_is_the_one_row_that_the_docs_show(tmp_path):
    page = (Path(__file__).parents[2] / "docs/instructions.md").read_text()
    row = re.search(r"^v_average_u32 +vop2 .*", page, re.MULTILINE)[0]
    package = tmp_path / "wavesmith"
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(Path(wavesmith.__file__).parent, package, ignore=ignored)
    with (package / "target/tables/vector.txt").open("a") as table:
        table.write(row + "\n")

    def mc(text, *flags):
        program = "import sys; from wavesmith.cli.mc import main; sys.exit(main())"
        command = [sys.executable, "-c", program, "-mcpu=gfx1100", "-show-encoding", *flags]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
        return " ".join(done.stdout.split())

    short = "v_average_u32_e32 v0, s1, v2 ; encoding: [0x01,0x04,0x00,0x7a]"
    assert short in mc("v_average_u32 v0, s1, v2")
    assert short in mc("0x01 0x04 0x00 0x7a", "-disassemble")
    assert "v_average_u32_e64_dpp" in mc("v_average_u32 v0, v1, v2 clamp row_shl:1")


@pytest.mark.parametrize("name", ["#", "", "v_cmp_{integer}_u32"])
def test_what_only_looks_like_a_row_is_no_instruction(name):
    assert get_target("gfx942").instruction(name) is None
