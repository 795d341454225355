"""The IR interpreter against answers worked out by hand."""

import numpy as np
import pytest

from wavesmith.ir.reader import read_module
from wavesmith.sim.grid import Grid
from wavesmith.sim.interpreter import reals
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.faults import Undefined, Unsupported
from wavesmith.sim.interpreter.lanes import OPEN, POISON
from wavesmith.sim.interpreter.launch import Launch

BARRIER = "call void @llvm.amdgcn.s.barrier()"


def interpret(body, items=1, groups=1, wave_size=32):
    """The dwords of %out, and their doubts. %mine points to the work-item's own."""
    module = read_module(f"""
        @lds = addrspace(3) global [64 x i32] poison
        define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
        entry:
          %id = call i32 @llvm.amdgcn.workitem.id.x()
          %mine = getelementptr i32, ptr addrspace(1) %out, i32 %id
          {body}
          ret void
        }}""")
    grid = Grid((items * groups,), (items,), None)
    out = np.zeros(max(items, 2), np.uint32)
    launch = Launch(module, module.functions["k"], [out], grid, wave_size, step_limit=2000)
    execute(launch)
    span = launch.buffers[0].region.span
    return launch.memory.data[span].view(np.uint32).tolist(), launch.memory.doubt[span][::4]


def evaluate(type, expression):
    words, doubts = interpret(f"%r = {expression}\n store {type} %r, ptr addrspace(1) %out")
    return words[0] | words[1] << 32, doubts[0]


@pytest.mark.parametrize(
    ("type", "expression", "bits"),
    [
        ("i32", "sdiv i32 -7, 2", 0xFFFFFFFD),
        ("i32", "srem i32 -7, 2", 0xFFFFFFFF),
        ("i24", "mul i24 4097, 4097", 0x2001),
        ("i16", "ashr i16 -256, 4", 0xFFF0),
        ("i8", "call i8 @llvm.sadd.sat.i8(i8 100, i8 100)", 127),
        ("i8", "call i8 @llvm.fshl.i8(i8 1, i8 128, i8 9)", 3),
        ("i32", "call i32 @llvm.ctlz.i32(i32 0, i1 false)", 32),
        ("i32", "call i32 @llvm.amdgcn.sbfe.i32(i32 240, i32 4, i32 4)", 0xFFFFFFFF),
        ("i32", "call i32 @llvm.amdgcn.perm(i32 u0x11223344, i32 u0x85667788, i32 u0x090C0400)",
         0xFF004488),
        ("i8", "bitcast <2 x i4> <i4 1, i4 2> to i8", 0x21),
        ("i32", "select i1 true, i32 5, i32 poison", 5),
        ("float", "fdiv float 1.0, 3.0", 0x3EAAAAAB),
        ("float", "uitofp i64 u0x8000008000000001 to float", 0x5F000001),
        ("bfloat", "fptrunc double 0x3FF0100000000001 to bfloat", 0x3F81),
        ("half", "call half @llvm.round.f16(half -2.5)", 0xC200),
        # The sum is a tie once it has been rounded to a double, but the true sum is not.
        ("float", "call float @llvm.fma.f32(float 4097.0, float 4097.0, float f0x00800000)",
         0x4B801001),
        ("i32", "call i32 @llvm.fptosi.sat.i32.f32(float 1.0e20)", 0x7FFFFFFF),
    ],
)  # fmt: skip
def test_exact_results(type, expression, bits):
    assert evaluate(type, expression) == (bits, 0)


@pytest.mark.parametrize(
    ("expression", "doubt"),
    [
        ("add nsw i32 2147483647, 1", POISON),
        ("shl i32 1, 32", POISON),
        ("lshr exact i32 3, 1", POISON),
        ("or disjoint i32 3, 1", POISON),
        ("zext nneg i8 -1 to i32", POISON),
        ("fptoui float -1.0 to i32", POISON),
        ("extractelement <2 x i32> zeroinitializer, i32 2", POISON),
        ("freeze i32 poison", OPEN),
        ("load i32, ptr addrspace(3) @lds", OPEN),
    ],
)
def test_results_that_may_be_anything(expression, doubt):
    assert evaluate("i32", expression)[1] == doubt


@pytest.mark.parametrize(
    ("expression", "least", "most"),
    [
        ("fdiv float 1.0, 3.0, !fpmath !{float 2.5}", 2.5, 4),
        ("fmul contract float f0x3EAAAAAB, f0x3F800001", 0.3, 2),
        ("call float @llvm.exp2.f32(float -1.5)", 1, 4),
    ],
)
def test_slack_follows_the_flags(expression, least, most):
    slack = (evaluate("float", expression)[1] & ~reals.TAG_MASK).view(np.float64)
    assert least <= slack / 2.0**-25 <= most


def test_lanes_leave_a_loop_with_their_own_values_and_then_meet():
    words, _ = interpret(
        """br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %loop ]
          %next = add i32 %i, 1
          %more = icmp ult i32 %i, %id
          br i1 %more, label %loop, label %done
        done:
          %all = call i32 @llvm.amdgcn.ballot.i32(i1 true)
          %r = mul i32 %next, %all
          store i32 %r, ptr addrspace(1) %mine""",
        items=4,
    )
    assert words == [15, 30, 45, 60]


def test_lanes_meet_after_a_cycle_with_two_entries():
    words, _ = interpret(
        """%odd = trunc i32 %id to i1
          br i1 %odd, label %one, label %two
        one:
          br label %two
        two:
          br i1 false, label %one, label %done
        done:
          %all = call i32 @llvm.amdgcn.ballot.i32(i1 true)
          store i32 %all, ptr addrspace(1) %mine""",
        items=4,
    )
    assert words == [15] * 4


@pytest.mark.parametrize("barrier", [BARRIER, ""])
def test_another_wave_is_seen_only_after_a_barrier(barrier):
    words, doubts = interpret(
        f"""%p = getelementptr i32, ptr addrspace(3) @lds, i32 %id
          store i32 %id, ptr addrspace(3) %p
          {barrier}
          %other = xor i32 %id, 32
          %q = getelementptr i32, ptr addrspace(3) @lds, i32 %other
          %r = load i32, ptr addrspace(3) %q
          store i32 %r, ptr addrspace(1) %mine""",
        items=64,
    )
    assert words == [*range(32, 64), *range(32)]
    assert (doubts == (0 if barrier else OPEN)).all()


def test_writes_that_race_are_open_and_atomic_sums_are_not():
    assert interpret("store i32 %id, ptr addrspace(1) %out", items=2)[1][0] == OPEN
    words, doubts = interpret("atomicrmw add ptr addrspace(1) %out, i32 %id monotonic", 4, 2)
    assert (words[0], doubts[0]) == (12, 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%q = udiv i32 1, %id\n store i32 %q, ptr addrspace(1) %mine", "work-item 0 .* by zero"),
        ("store i64 0, ptr addrspace(1) %mine, align 4", "work-item 1 .* offset 4 of argument 0"),
        ("store i32 0, ptr addrspace(1) %mine, align 8", "not aligned to 8"),
        ("br i1 poison, label %a, label %a\n a:", "branches on poison"),
        ("unreachable\n a:", "reaches `unreachable`"),
        ("%x = load volatile i32, ptr addrspace(1) %out\n store i32 1, ptr addrspace(1) %mine",
         "no barrier"),
        ("%x = atomicrmw xchg ptr addrspace(1) %out, i32 %id monotonic", "depends on the order"),
    ],
)  # fmt: skip
def test_undefined_behaviour_is_reported(body, message):
    with pytest.raises(Undefined, match=message) as raised:
        interpret(body, items=2)
    assert raised.value.line >= 7


def test_a_cast_between_disjoint_spaces_is_poison():
    cast = "%p = addrspacecast ptr addrspace(3) @lds to ptr addrspace(1)"
    with pytest.raises(Undefined, match="takes its address from poison"):
        interpret(f"{cast}\n store i32 0, ptr addrspace(1) %p")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("br label %a\n a: br label %a\n b:", "2000 steps"),
        ('call void asm "s_nop 0", ""()', "assembly"),
    ],
)
def test_what_cannot_be_interpreted(body, message):
    with pytest.raises(Unsupported, match=message):
        interpret(body)
