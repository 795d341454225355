"""What alias scopes and `!range` allow, and the results where they allow nothing."""

import re

import numpy as np
import pytest

import wavesmith
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module

NODES = """
!0 = distinct !{!0, !"one domain"}
!1 = distinct !{!1, !0}
!2 = distinct !{!2, !0}
!3 = !{!"other domain"}
!4 = !{!"third", !3}
!11 = !{!1}
!12 = !{!2}
!13 = !{!1, !2}
!14 = !{!1, !4}
"""
DECLARE = "call void @llvm.experimental.noalias.scope.decl(metadata !11)"


def module(body, others=""):
    """`%a` and `%b` are `%s` and `%t` words into one buffer."""
    text = f"""define amdgpu_kernel void @k(ptr1 %data, i32 %s, i32 %t, i32 %n) {{
    entry:
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %own = getelementptr [16 x i32], ptr1 %data, i32 %id
      %a = getelementptr i32, ptr1 %own, i32 %s
      %b = getelementptr i32, ptr1 %own, i32 %t
      {body}
      ret void
    }}
    {others}{NODES}"""
    return text.replace("ptr1", "ptr addrspace(1)")


def run(ir, s, t, n=0):
    """The words after a run on 0 to 15, and the loads in the code."""
    data = np.arange(16, dtype=np.int32)
    code = wavesmith.compile(ir, "gfx942", verify=True)
    wavesmith.run(code, "k", [data, *np.int32([s, t, n])], (1,), (1,))
    return data.tolist(), re.findall(r"global_load_(\w+)", code.assembly)


def reload(on_load, on_store):
    return module(f"""%x = load i32, ptr1 %a{on_load}
      store i32 100, ptr1 %b{on_store}
      %y = load i32, ptr1 %a{on_load}
      %sum = add i32 %x, %y
      store i32 %sum, ptr1 %own""")


@pytest.mark.parametrize(
    ("on_load", "on_store"),
    [
        (", !alias.scope !11", ", !noalias !11"),
        (", !noalias !13", ", !alias.scope !12"),
        (", !alias.scope !14", ", !noalias !11"),
    ],
)
def test_a_load_is_reused_past_a_store_that_excludes_a_domain_of_its_scopes(on_load, on_store):
    ir = reload(on_load, on_store)
    for text in (ir, print_module(read_module(ir, "k.ll"))):
        words, loads = run(text, 3, 4)
        assert (words[0], loads) == (6, ["dword"])


@pytest.mark.parametrize(
    ("on_load", "on_store"),
    [
        ("", ", !noalias !11"),
        (", !alias.scope !11", ", !noalias !12"),
        (", !alias.scope !13", ", !noalias !11"),
        (", !alias.scope !11", ", !alias.scope !12"),
    ],
)
def test_other_scopes_may_alias(on_load, on_store):
    assert run(reload(on_load, on_store), 3, 3)[0][0] == 103


def counting(before, inside):
    """Each round loads through `%a`, and stores one more at `%b + round`."""
    return module(f"""{before}
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %to = getelementptr i32, ptr1 %b, i32 %i
      {inside}
      %x = load i32, ptr1 %a, !alias.scope !11
      %y = add i32 %x, 1
      store i32 %y, ptr1 %to, !noalias !11
      %next = add i32 %i, 1
      %more = icmp slt i32 %next, %n
      br i1 %more, label %loop, label %done
    done:""")


def test_a_load_leaves_a_loop_by_a_scope_that_is_declared_before_it():
    ir = counting(DECLARE, "")
    assert run(ir, 9, 0, 3)[0][:4] == [10, 10, 10, 3]
    assembly = wavesmith.compile(ir, "gfx942").assembly
    assert assembly.index("global_load") < assembly.index(".LBB")


ROUND = """%x = load i32, ptr1 %from, !alias.scope !11
      store i32 %x, ptr1 %to, !noalias !11"""


@pytest.mark.parametrize("bound", ["3", "%n"])
@pytest.mark.parametrize("inside", [f"{DECLARE}\n{ROUND}", "call void @move(ptr1 %from, ptr1 %to)"])
def test_a_scope_that_begins_in_each_round_parts_no_two_rounds(inside, bound):
    """Words are moved from a to b, from the first word to a, and from a to b again."""
    body = f"""br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %middle = icmp eq i32 %i, 1
      %from = select i1 %middle, ptr1 %own, ptr1 %a
      %same = getelementptr i32, ptr1 %own, i32 %n
      %to = select i1 %middle, ptr1 %same, ptr1 %b
      {inside}
      %next = add i32 %i, 1
      %more = icmp slt i32 %next, {bound}
      br i1 %more, label %loop, label %done
    done:"""
    move = f"define internal void @move(ptr1 %from, ptr1 %to) {{\n{DECLARE}\n{ROUND}\nret void\n}}"
    assert run(module(body, move), 3, 5, 3)[0][:6] == [0, 1, 2, 0, 4, 0]


@pytest.mark.parametrize(
    ("on_second", "t", "total", "loads"),
    [(", !alias.scope !11", 9, 9, ["dwordx2"]), ("", 5, 104, ["dword", "dword"])],
)
def test_loads_merge_across_a_store_only_if_the_later_is_apart(on_second, t, total, loads):
    """The first store keeps the loads from being invariant."""
    ir = module(f"""%spare = getelementptr i32, ptr1 %own, i32 %n
      store i32 0, ptr1 %spare
      %x = load i32, ptr1 %a, !alias.scope !11
      store i32 100, ptr1 %b, !noalias !11
      %beside = getelementptr i32, ptr1 %a, i32 1
      %y = load i32, ptr1 %beside{on_second}
      %sum = add i32 %x, %y
      store i32 %sum, ptr1 %own""")
    words, found = run(ir, 4, t)
    assert (words[0], found) == (total, loads)


@pytest.mark.parametrize(("barrier", "is_scalar"), [("", True), ("fence acq_rel", False)])
def test_a_scope_makes_a_load_scalar_unless_work_items_have_synchronised(barrier, is_scalar):
    ir = module(f"""store i32 100, ptr1 %b, !noalias !11
      {barrier.replace(" ", ' syncscope("workgroup") ')}
      %x = load i32, ptr1 %data, !alias.scope !11
      store i32 %x, ptr1 %a""")
    words, loads = run(ir, 3, 4)
    assert (words[3], loads) == (0, [] if is_scalar else ["dword"])


@pytest.mark.parametrize(
    ("end", "index", "total", "loads"), [(8, 7, 16, 2), (9, 8, 108, 3), (None, 8, 108, 3)]
)
def test_a_range_keeps_a_store_below_a_load(end, index, total, loads):
    ir = module(f"""%index = load i32, ptr1 %a{f", !range !{{i32 0, i32 {end}}}" if end else ""}
      %to = getelementptr i32, ptr1 %own, i32 %index
      %from = getelementptr i32, ptr1 %own, i32 8
      %x = load i32, ptr1 %from
      store i32 100, ptr1 %to
      %y = load i32, ptr1 %from
      %sum = add i32 %x, %y
      store i32 %sum, ptr1 %own""")
    for text in (ir, print_module(read_module(ir, "k.ll"))):
        words, found = run(text, index, 0)
        assert (words[0], len(found)) == (total, loads)


def test_a_range_is_not_passed_on_to_a_load_that_had_none():
    ir = module("""%poison = load i32, ptr1 %a, !range !{i32 0, i32 8}
      %index = load i32, ptr1 %a
      %to = getelementptr i32, ptr1 %own, i32 %index
      %from = getelementptr i32, ptr1 %own, i32 8
      %x = load i32, ptr1 %from
      store i32 100, ptr1 %to
      %y = load i32, ptr1 %from
      %sum = add i32 %x, %y
      %is_first = icmp eq i32 %id, 0
      %chosen = select i1 %is_first, i32 %sum, i32 %poison
      store i32 %chosen, ptr1 %own""")
    assert run(ir, 8, 0)[0][0] == 108


def test_a_scope_without_a_domain_is_refused():
    with pytest.raises(wavesmith.Error, match="an alias scope needs a name and a domain"):
        wavesmith.compile(reload(', !alias.scope !{!{!"alone"}}', ""), "gfx942")


@pytest.mark.parametrize("distance", range(-5, 6))
def test_a_store_that_overlaps_a_load_in_part_is_seen(distance):
    ir = module(f"""%x = load i32, ptr1 %a
      %near = getelementptr i8, ptr1 %a, i32 {distance}
      store i32 -1, ptr1 %near, align 1
      %y = load i32, ptr1 %a
      %change = xor i32 %x, %y
      store i32 %change, ptr1 %own""")
    words, loads = run(ir, 8, 0)
    assert words[0] == words[8] ^ 8
    assert len(loads) == (0 if abs(distance) >= 4 else 2 if distance else 1)
