"""Every form of every instruction, with drawn operands: text -> bytes -> text."""

import re
import subprocess
from random import Random

import pytest
from drawing import PROCESSORS, draw, every_form

from wavesmith.errors import Error
from wavesmith.mc.decoder import decode
from wavesmith.mc.encoder import encode
from wavesmith.mc.parser import parse_instruction
from wavesmith.mc.printer import format_instruction
from wavesmith.target.processors import get_target

# These share their opcode with an earlier row, whose name the disassembler prints.
SYNONYMS = {"v_mul_lo_i32": "v_mul_lo_u32"}
# LLVM accepts these, but leaves some of the bits that they ask for out of its encoding.
DROPPED_BY_LLVM = re.compile(
    r"buffer_atomic.* dlc|v_pk_fmac_f16|s_atc_probe|s_\w*prefetch|v_dot4_f32.*neg_"
)
MODES = [("gfx1100", "+wavefrontsize64"), ("gfx1201", "+real-true16,+wavefrontsize64")]


def drawn_lines(target, seed):
    random = Random(f"{target.name} {seed}")
    return [format_instruction(draw(form, target, random), target) for form in every_form(target)]


@pytest.mark.parametrize(("mcpu", "mattr"), [(name, "") for name in PROCESSORS] + MODES)
def test_text_survives_assembly_and_disassembly(mcpu, mattr):
    target = get_target(mcpu, mattr)
    lines = drawn_lines(target, seed=1)
    assert len(lines) > 900
    for line in lines:
        data = encode(parse_instruction(line, target), target)
        again = decode(data, 0, target)
        assert again is not None, line
        assert again.size() == len(data), line
        mnemonic = line.partition(" ")[0]
        synonym = line.replace(mnemonic, SYNONYMS.get(mnemonic, mnemonic))
        assert format_instruction(again, target) in (line, synonym)


@pytest.mark.parametrize(
    "mcpu", ["gfx704", "gfx803", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
)
def test_any_bytes_decode_to_printable_text_or_to_nothing(mcpu):
    target = get_target(mcpu)
    random = Random(mcpu)
    forms = every_form(target)
    outcomes = set()
    for form in random.sample(forms, 900):
        data = bytearray(encode(draw(form, target, random), target) + random.randbytes(4))
        for _ in range(3):
            data[random.randrange(form.size)] ^= 1 << random.randrange(8)
        inst = decode(bytes(data), 0, target)
        outcomes.add(inst is None)
        if inst is not None:
            assert format_instruction(inst, target).startswith(inst.form.mnemonic)
            rest = decode(bytes(data[: inst.size() - 1]), 0, target)
            assert rest is None or "ld_scale" in rest.form.mnemonic  # a scaled product starts so
    assert outcomes == {True, False}


@pytest.mark.parametrize("mcpu", ["gfx704", "gfx942", "gfx1100", "gfx1201", "gfx1250"])
def test_damaged_text_is_assembled_or_refused_with_a_column(mcpu):
    target = get_target(mcpu)
    random = Random(mcpu)
    pieces = [*'[](),:|-."{}é ', "v1", "s[0:1]", "1e999", "0.5", "99999999999", "off", "lit(", "::"]
    refused = 0
    for line in random.sample(drawn_lines(target, seed=2), 900):
        start = random.randrange(len(line))
        damaged = line[:start] + random.choice(pieces) + line[start + random.randrange(6) :]
        try:
            inst = parse_instruction(damaged, target)
        except Error as error:
            refused += 1
            assert 1 <= error.column <= len(damaged) + 1, damaged
        else:
            assert len(encode(inst, target)) == inst.size(), damaged
    assert refused > 600


@pytest.mark.llvm
@pytest.mark.parametrize(
    "mcpu", ["gfx704", "gfx803", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
)
def test_drawn_lines_get_the_bytes_that_llvm_gives(mcpu):
    target = get_target(mcpu)
    lines = drawn_lines(target, seed=3)
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", "-show-encoding"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    refused = {int(number) for number in re.findall(r"<stdin>:(\d+):\d+: error", done.stderr)}
    accepted = [line for number, line in enumerate(lines, 1) if number not in refused]
    codes = re.findall(r"encoding: \[(.*)\]", done.stdout)
    different = [
        line
        for line, code in zip(accepted, codes, strict=True)
        if encode(parse_instruction(line, target), target).hex(",") != code.replace("0x", "")
    ]
    assert [line for line in different if not DROPPED_BY_LLVM.match(line)] == []
    # LLVM lacks spellings for a few things that the hardware allows, such as a numeric th.
    assert len(refused) < 0.04 * len(lines), done.stderr


@pytest.mark.parametrize(
    ("mcpu", "words", "text"),
    [
        ("gfx90a", (0xE0A0C000, 0), "buffer_wbl2"),
        ("gfx1030", (0xD4F20000, 0x00020500), "v_cmpx_eq_u64_e64 v[0:1], v[2:3]"),
    ],
)
def test_bits_that_llvm_15_sets_otherwise_are_ignored(mcpu, words, text):
    target, data = get_target(mcpu), b"".join(each.to_bytes(4, "little") for each in words)
    assert format_instruction(decode(data, 0, target), target) == text
