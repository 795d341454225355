"""The loop passes run where the code has work for them, whoever wrote it."""

import itertools
import operator

import numpy as np
import pytest

import wavesmith
from wavesmith.analysis.induction import induction_variables
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module
from wavesmith.passes.optimise.unroll_partly import unroll_partly
from wavesmith.rewrite.edit import reducible_loops

LANES, ROW = 64, 512
ROW_MAXIMA = """
define amdgpu_kernel void @k(ptr addrspace(1) noalias %out, ptr addrspace(1) noalias %table) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %row = getelementptr inbounds [512 x i32], ptr addrspace(1) %table, i32 %lane
  br label %loop
loop:
  %column = phi i32 [ 0, %entry ], [ %next, %loop ]
  %best = phi i32 [ 0, %entry ], [ %better, %loop ]
  %cell = getelementptr inbounds i32, ptr addrspace(1) %row, i32 %column
  %item = load i32, ptr addrspace(1) %cell
  %better = STEP
  %next = add nuw nsw i32 %column, 1
  %last = icmp eq i32 %next, 512
  br i1 %last, label %done, label %loop
done:
  %to = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  %flat = addrspacecast ptr addrspace(1) %to to ptr
  store i32 %better, POINTER
  ret void
}"""


def test_a_needless_cast_does_not_decide_whether_a_loop_is_unrolled():
    table = np.random.default_rng(0).integers(2**32, size=(LANES, ROW), dtype=np.uint32)
    ir = ROW_MAXIMA.replace("STEP", "call i32 @llvm.umax.i32(i32 %best, i32 %item)")
    executed = []
    for pointer in ("ptr addrspace(1) %to", "ptr %flat"):
        out = np.zeros(LANES, np.uint32)
        code = wavesmith.compile(ir.replace("POINTER", pointer), "gfx942", verify=True)
        executed.append(wavesmith.run(code, "k", [out, table], (LANES,), (LANES,)).instructions)
        assert out.tolist() == table.max(1).tolist()
    assert executed[0] == executed[1] < 2 * ROW


def test_a_loop_that_divides_is_not_unrolled():
    ir = ROW_MAXIMA.replace("STEP", "urem i32 %item, %best").replace("POINTER", "ptr %flat")
    assert wavesmith.compile(ir, "gfx942").assembly.count("global_load") == 1


COUNTED = """
define void @f() {{
entry:
  br label %loop
loop:
  %i = phi i4 [ {start}, %entry ], [ %next, %loop ]
  %next = add i4 %i, {step}
  %more = icmp {predicate} i4 {tested}, {bound}
  br i1 %more, label %loop, label %done
done:
  ret void
}}"""


@pytest.mark.parametrize("predicate", ["ne", "ult", "ule", "slt", "sle"])
@pytest.mark.parametrize("tested", ["%i", "%next"])
def test_a_trip_count_is_right_or_unknown(predicate, tested):
    holds = getattr(operator, predicate[-2:])
    bias = 8 if predicate[0] == "s" else 0
    known = 0
    for start, step, bound in itertools.product([0, 1, 6, 8, 15], [1, 2, 3, 7, 15], range(16)):
        text = COUNTED.format(**locals())
        (loop,) = reducible_loops(read_module(text, "counted.ll").functions["f"])
        count = induction_variables(loop)[0].trip_count()
        seen = [(start + step * (n + (tested == "%next"))) % 16 for n in range(count)]
        stays = [holds(value ^ bias, bound ^ bias) for value in seen]
        assert not count or stays == [True] * (count - 1) + [False], text
        known += count > 0
    assert known >= 16


@pytest.mark.parametrize(("words", "copies"), [(4, 8), (32, 1)])
def test_unrolling_stops_before_the_loads_take_many_registers(words, copies):
    vector = f"<{words} x i32>"
    step = f"""%wide = load {vector}, ptr addrspace(1) %cell
      %better = extractelement {vector} %wide, i32 %best"""
    ir = ROW_MAXIMA.replace("%better = STEP", step).replace("POINTER", "ptr %flat")
    module = read_module(ir, "k.ll")
    unroll_partly(module.functions["k"])
    assert print_module(module).count(f"load {vector}") == copies
