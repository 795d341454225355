"""Each rule of the verifier, and of the checker of assignment, catches what breaks it."""

from pathlib import Path

import pytest

from wavesmith.driver import dump
from wavesmith.errors import Error
from wavesmith.machine import code
from wavesmith.machine.reader import read_functions
from wavesmith.machine.verifier import verify
from wavesmith.options import Options
from wavesmith.target.processors import get_target

TARGET = get_target("gfx942")
START = "bb0:\n(%s0 %s1)@s[0:1], %s2@s2, %v3@v0 = START\n"
# Lanes go through bb1 or bb2; the wave goes through both, or skips the first.
DIVERGENT = """bb0: succs=bb2,bb1 lane_succs=bb1,bb4
%s0@s0, %v1@v0 = START
s_cbranch_execz #0
bb1: succs=bb3 lane_succs=bb5
{then}
bb2: succs=bb3 lane_succs=
bb3: succs=bb4 lane_succs=
{between}
bb4: succs=bb5
{otherwise}
bb5:
{after}
RETURN"""


def check(text):
    for function in read_functions(f'machine-ir 1\nkernel "k"\n{text}', "a.mir", TARGET):
        verify(function)


def divergent(then="", between="", otherwise="", after=""):
    return DIVERGENT.format(then=then, between=between, otherwise=otherwise, after=after)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("%v4 = v_not_b32 %v5", "%5 is not defined on every path"),
        ("%v3 = v_not_b32 %v3", "%3 is defined twice"),
        ("%s4 = s_not_b32 %v3", "src0 must be a scalar register"),
        ("%v4 = v_add_u32 %s0, %s2", "over the constant-bus limit"),
        ("%v4 = v_mul_lo_u32 0x1234, %v3", "a literal does not fit"),
        ("%s4 = s_add_u32 0x1234, 0x4321", "two literals"),
        ("%s4 = s_load_dword %s0, off offset:0", "sbase takes 2 dwords"),
        ("%s4 = s_load_dword (%s0 %s0), off offset:0", "holds one register twice"),
        ("%s4 = s_load_dword (%s0 %s1)@s[1:2], off offset:0", "misaligned tuple"),
        ("%v4 = ds_read_b32 %v3 offset:65536", "`offset` is out of range"),
        ("%v4 = v_not_b32 %v3 offset:4", "no modifier `offset`"),
        ("%v4 = v_not_b32", "fewer operands than slots"),
        ("%v4 = v_fmac_f32 %v3, %v3, (%s0 %s1) ties=2", "tied operands differ in size"),
        ("%s4 = COPY %v3", "reads lanes into a scalar register"),
        ("%v4@s7 = UNDEFINED", "place is not in its bank"),
        ("RETURN", "a branch is not last"),
        (
            "%c4@src_scc = s_cmp_eq_u32 %s2, 0\n%s5 = s_not_b32 %s2\n"
            "%s6 = s_cselect_b32 1, 2, %c4@src_scc",
            "scc no longer holds its condition",
        ),
    ],
)
def test_faulty_operations(lines, message):
    with pytest.raises(Error, match=message) as raised:
        check(f"{START}{lines}\nRETURN")
    assert lines.splitlines()[-1] in raised.value.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bb0: succs=bb1\nbb1: preds=\nRETURN", "preds are not the blocks that lead to it"),
        ("bb0: succs=bb2,bb1\ns_cbranch_scc0 #0\nbb1: succs=bb2\nbb2:\nRETURN", "critical"),
        ("bb0:\nRETURN\nbb1:\nRETURN", "no linear edge enters it"),
        ("bb0:", "ends in a branch or a return"),
        (divergent(after="%v2 = PHI %v1"), "one source for each pred"),
        (divergent(between="%v2 = v_not_b32 %v1"), "outside the logical CFG"),
        (divergent(otherwise="%v2 = v_not_b32 %v1", after="%v3 = COPY %v2"), "not defined"),
        (divergent(then="%s2 = s_not_b32 %s0", after="%s3 = COPY %s2"), "not defined"),
    ],
)
def test_faulty_control_flow(text, message):
    with pytest.raises(Error, match=message):
        check(text)


def test_each_bank_follows_its_own_cfg():
    check(divergent(otherwise="%s2 = s_not_b32 %s0", after="%s3 = COPY %s2"))
    # The lanes of the second branch still have their v0, but the wave has lost its s0.
    check(".assigned 1\n" + divergent(then="%v2@v0 = COPY 0x0", otherwise="%v3@v1 = COPY %v1@v0"))
    with pytest.raises(Error, match="s0 does not hold %0"):
        check(
            ".assigned 1\n" + divergent(then="%s2@s0 = COPY 0x0", otherwise="%s3@s1 = COPY %s0@s0")
        )


SWAPPING_LOOP = """.assigned 1
bb0: succs=bb1
%s0@s0, %s1@s1 = START
bb1: succs=bb2,bb3
%s2@s0 = PHI %s0@s0, %s3@s1
%s3@s1 = PHI %s1@s1, %s2@s0
s_cmp_eq_u32 %s2@s0, %s3@s1
s_cbranch_scc1 #0
bb2: succs=bb1
{moves}
bb3:
RETURN"""


def test_phis_change_all_at_once():
    check(SWAPPING_LOOP.format(moves="%s2@s0, %s3@s1 = COPY %s3@s1, %s2@s0"))
    for moves in ("", "%s2@s0 = COPY %s3@s1\n%s3@s1 = COPY %s2@s0"):
        with pytest.raises(Error, match="s0 does not hold %2"):
            check(SWAPPING_LOOP.format(moves=moves))


@pytest.mark.parametrize(
    ("settings", "lines", "message"),
    [
        ("", "CALL (%s0 %s1)@s[0:1] clobbers=s2\nSPILL %s2@s2", "s2 does not hold %2"),
        ("", "%s0@s4 = COPY %s0@s0\nCALL (%s0 %s1)@s[4:5]", "s5 does not hold %1"),
        ("", "SPILL %v3@v0 number=0\n%v3@v1 = RELOAD number=1\nSPILL %v3@v1", "v1 does not hold"),
        ("", "%v4@v0 = v_not_b32 %v3@v0 early_clobber", "early result overlaps"),
        ("", "%v4@v1, %v5@v1 = COPY %v3@v0, %v3@v0", "two results share a place"),
        ("", "%v4 = v_not_b32 %v3@v0", "has no place"),
        (".reserved s2", "", "set aside"),
        (".whole_places v0", "", "both for whole waves and for single lanes"),
        (".max_sgprs 2", "", "beyond the budget"),
        (".spill_lanes v9", "CALL (%s0 %s1)@s[0:1] clobbers=v9", "holds spilled SGPRs"),
    ],
)
def test_faulty_assignments(settings, lines, message):
    with pytest.raises(Error, match=message):
        check(f".assigned 1\n{settings}\n{START}{lines}\nRETURN")


def test_no_move_of_a_real_assignment_can_be_taken_out():
    source = (Path(__file__).parent / "varied.ll").read_text()
    text = dump(source, "varied.ll", Options(TARGET, stop_after="allocate"))
    function = read_functions(text, "a.mir", TARGET)[0]
    verify(function)
    tried = 0
    for block in function.blocks:
        operations = block.operations
        for copy in [each for each in operations if each.kind == code.COPY]:
            if any(a.place != b.place for a, b in zip(copy.results, copy.sources, strict=True)):
                block.operations = [each for each in operations if each is not copy]
                with pytest.raises(Error, match="does not hold"):
                    verify(function)
                tried += 1
        block.operations = operations
    assert tried >= 5
