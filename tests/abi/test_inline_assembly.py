"""Inline assembly, run on the emulator, which faults if a wait is missing."""

# ruff: noqa: E501 (lines of IR)

import numpy as np
import pytest
from abi_support import LANES, assembly, kernel, linked, ours, run_lanes

from wavesmith.errors import Error

CASES = {
    "vector and scalar": (
        """%s = call i32 asm "s_lshl_b32 $0, $1, $2", "=s,s,i"(i32 %n, i32 4)
        %r = call i32 asm "v_xor_b32 $0, $1, $2", "=v,s,v"(i32 %s, i32 %x)""",
        lambda x: 48 ^ x,
    ),
    "tied input that lives on": (
        """%a = call i32 asm "v_lshlrev_b32 $0, 8, $0", "=v,0"(i32 %x)
        %r = or i32 %a, %x""",
        lambda x: x << 8 | x,
    ),
    "early clobber": (
        '%r = call i32 asm "v_mov_b32 $0, 256\\0Av_or_b32 $0, $0, $1", "=&v,v"(i32 %x)',
        lambda x: 256 | x,
    ),
    "clobbers miss operands": (
        """%a = call i32 asm "v_mov_b32 v0, 0\\0Av_mov_b32 v1, 0\\0Av_not_b32 $0, $1", "=v,v,~{v0},~{v1}"(i32 %x)
        %r = sub i32 %x, %a""",
        lambda x: 2 * x + 1,
    ),
    "physical registers and two outputs": (
        """%both = call {i32, i32} asm "v_mov_b32 v9, v7\\0As_mov_b32 s20, m0", "={v9},={s20},{v7},{m0}"(i32 %x, i32 %n)
        %a = extractvalue {i32, i32} %both, 0
        %b = extractvalue {i32, i32} %both, 1
        %r = mul i32 %a, %b""",
        lambda x: 3 * x,
    ),
    "one value in two places": (
        '%r = call i32 asm "v_mul_u32_u24 $0, v4, v6", "=v,{v4},{v6}"(i32 %x, i32 %x)',
        lambda x: x * x,
    ),
    "a load gets its wait": (
        """%v = call i32 asm sideeffect "flat_load_dword $0, $1", "=v,v"(ptr addrspace(1) %out)
        %low = and i32 %v, 255
        %r = add i32 %low, %x""",
        lambda x: 0xA5 + x,
    ),
    "a loop with labels": (
        """%both = call {i32, i32} asm "again${:uid}:\\0Av_lshlrev_b32 $0, 1, $0 ; doubles\\0As_sub_u32 $1, $1, 1\\0As_cmp_eq_u32 $1, 0\\0As_cbranch_scc1 1f\\0As_branch again${:uid}\\0A1:", "=v,=s,0,1,~{scc}"(i32 %x, i32 %n)
        %r = extractvalue {i32, i32} %both, 0""",
        lambda x: 8 * x,
    ),
    "repeats and encoded words": (
        '%r = call i32 asm ".rept 2\\0Av_lshlrev_b32 $0, 1, $0\\0A.endr\\0A.long 0xbf800000", "=v,0"(i32 %x)',
        lambda x: 4 * x,
    ),
    "lane mask": (
        """%big = call i1 asm "v_cmp_lt_u32_e64 $0, $1, $2", "=s,I,v"(i32 9, i32 %x)
        %r = zext i1 %big to i32""",
        lambda x: int(x > 9),
    ),
}


def program(body):
    return kernel(body, ", i32 %n", '"amdgpu-flat-work-group-size"="1,64"')


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
@pytest.mark.parametrize("name", CASES)
def test_results(name, mcpu):
    body, expected = CASES[name]
    lanes = 32 if mcpu == "gfx1100" else LANES
    out = run_lanes(linked(ours(program(body), mcpu)), np.int32(3), local_size=(lanes,))
    assert out == [expected(x) for x in range(lanes)]


def test_accumulators():
    body = """%a = call i32 asm "v_accvgpr_write_b32 $0, $1", "=a,v"(i32 %x)
    %r = add i32 %a, %n"""
    assert run_lanes(linked(ours(program(body), "gfx908")), np.int32(3)) == list(range(3, 67))


def test_labels_and_comments_stay():
    text = assembly(program(CASES["a loop with labels"][0]), "gfx942")
    assert "\nagain" in text
    assert "; doubles" in text


def test_a_clobber_is_counted():
    text = program('call void asm sideeffect "", "~{v200},~{s90}"()\n%r = add i32 0, 0')
    found = linked(ours(text, "gfx900")).kernels["k"].metadata
    assert found[".vgpr_count"] == 201
    assert found[".sgpr_count"] > 90


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('void asm sideeffect "v_frob $0", "v"(i32 %x)', "v_frob"),
        ('void asm sideeffect "; $1", "v"(i32 %x)', r"'\$1' refers to no operand"),
        ('void asm sideeffect "; $0", "I"(i32 65)', "constraint 'I' does not fit"),
        ('void asm sideeffect "; $0", "i"(i32 %x)', "constraint 'i' does not fit"),
        ('void asm sideeffect "; $0", "a"(i32 %x)', "constraint 'a' does not fit"),
        ('void asm sideeffect "", "%"(i32 %x)', "constraint '' does not fit"),
        ('void asm sideeffect "; $0", "{s[1:2]}"(i64 0)', "no register of 2 dwords"),
        ('void asm sideeffect "; $0", "{v[0:1]}"(i32 0)', "no register of 1 dwords"),
        ('void asm sideeffect "", "{v1},{v1}"(i32 0, i32 1)', "the same register"),
        ('void asm sideeffect "", "{tba}"(i64 0)', "no register of 2 dwords"),
        ('void asm sideeffect "s_branch elsewhere", ""()', "`elsewhere`, which is not in this"),
        ('void asm sideeffect "s_branch 3", ""()', "must go to a label"),
        ('void asm sideeffect ".long -1", ""()', "are no instruction"),
    ],
)
def test_errors_name_the_line(call, message):
    with pytest.raises(Error, match=message) as raised:
        ours(program(f"call {call}\n%r = add i32 0, 0"), "gfx1100")
    assert (raised.value.file, raised.value.line) == ("test.ll", 5)


@pytest.mark.parametrize(
    "call",
    [
        'call void asm sideeffect "s_mov_b32 s0, 0", "~{s0}"()',
        '%unused = call i32 asm sideeffect "s_mov_b32 s1, 0", "={s1}"()',
    ],
)
def test_the_scratch_buffer_is_not_overwritten_while_it_is_needed(call):
    on_stack = kernel(f"""%slot = alloca i32, addrspace(5)
        store volatile i32 %x, ptr addrspace(5) %slot
        {call}
        %r = load volatile i32, ptr addrspace(5) %slot""")
    with pytest.raises(Error, match=r"overwrites s\[0:3\]") as raised:
        ours(on_stack, "gfx1030")
    assert raised.value.line == 7
    assert run_lanes(linked(ours(on_stack, "gfx1100"))) == list(range(LANES))
    no_stack = kernel(f"{call}\n%r = add i32 %x, 0")
    assert run_lanes(linked(ours(no_stack, "gfx1030"))) == list(range(LANES))
