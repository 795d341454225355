"""Waits and nops."""

import pytest
from report_kernels import MATRIX, facts, first_function, opcode
from user_kernels import SAXPY

import wavesmith
from wavesmith.checking.lint.findings import problems_in, routines


def written(mcpu, body):
    """The facts of a function in assembly. Its lines are counted from 0."""
    text = "\n".join([".text", ".globl f", "f:", *body.split(";"), "s_endpgm"])
    return first_function(wavesmith.assemble(text, mcpu))


LOAD = "global_load_dword v{}, v[0:1], off"
THREE = ";".join(LOAD.format(n) for n in (2, 3, 4))


@pytest.mark.parametrize(
    ("mcpu", "body", "awaited"),
    [
        # The counter, the access, how many instructions lie between, the user, and the others.
        ("gfx942", f"{THREE};s_waitcnt vmcnt(1);v_mov_b32 v9, v3", [("vmcnt", 1, 1, 4, 1)]),
        ("gfx942", f"{THREE};s_waitcnt vmcnt(0);v_add_u32 v9, v2, v4", [("vmcnt", 2, 0, 4, 2)]),
        ("gfx942", f"{THREE};s_waitcnt vmcnt(3)", []),
        ("gfx942", "s_load_dword s4, s[0:1];s_load_dword s5, s[0:1];ds_read_b32 v1, v0;"
         "s_waitcnt lgkmcnt(0);s_mov_b32 s6, s4", [("lgkmcnt", 0, 2, 4, 2)]),
        ("gfx942", "ds_write_b32 v0, v1;s_waitcnt lgkmcnt(0);s_barrier", [("lgkmcnt", 0, 0, 2, 0)]),
        ("gfx942", f"{LOAD.format(2)};ds_read_b32 v3, v0;s_waitcnt 0;v_add_u32 v9, v2, v3",
         [("vmcnt", 0, 1, 3, 0), ("lgkmcnt", 1, 0, 3, 0)]),
        ("gfx942", f"again: s_waitcnt vmcnt(0);v_mov_b32 v9, v2;{LOAD.format(2)};"
         "s_cbranch_scc0 again", [("vmcnt", 2, 1, 1, 0)]),
        ("gfx1100", "global_store_b32 v[0:1], v2, off;s_waitcnt_vscnt null, 0",
         [("vscnt", 0, 0, None, 0)]),
        ("gfx1201", "s_load_b32 s4, s[0:1];s_wait_kmcnt 0;v_mov_b32 v1, s4",
         [("kmcnt", 0, 0, 2, 0)]),
        ("gfx803", "flat_load_dword v2, v[0:1];" + "flat_store_dword v[0:1], v3;" * 16 +
         "s_waitcnt vmcnt(14);v_mov_b32 v9, v2", [("vmcnt", 0, 16, 18, 2)]),
    ],
)  # fmt: skip
def test_what_a_wait_is_for(mcpu, body, awaited):
    (wait,) = written(mcpu, body)["waits"]
    assert [tuple(each.values()) for each in wait["awaited"]] == awaited


def test_only_the_waits_of_the_memory_model_are_put_down_to_it():
    text = SAXPY.replace("  br label %done", '  fence syncscope("agent") release\n  br label %done')
    function = first_function(text, "gfx1100")
    ordering = [wait for wait in function["waits"] if "a fence" in wait["reason"]]
    assert [opcode(function, wait["at"]) for wait in ordering] == ["s_waitcnt_vscnt"]
    assert "for global_store_b32" in ordering[0]["reason"]
    assert len(function["waits"]) >= 3


def problems_without(explanation, function, index):
    """What the checker finds once that instruction does nothing, as pairs of indices."""
    code = explanation.code
    ((symbol, routine),) = routines(code.file, code.target)
    removed = routine.steps[index]
    assert removed.offset - symbol.offset == function["instructions"][index]["offset"]
    for step in removed.succs:
        step.preds = [*(pred for pred in step.preds if pred is not removed), *removed.preds]
    return {
        (routine.steps.index(p.cause), routine.steps.index(p.step)) for p in problems_in(routine)
    }


@pytest.mark.parametrize("mcpu", ["gfx908", "gfx90a", "gfx942"])
def test_each_nop_is_for_the_hazard_that_the_checker_finds_without_it(mcpu):
    explanation = wavesmith.explain(MATRIX, mcpu)
    function = first_function(MATRIX, mcpu)
    nops = [at for at in range(len(function["instructions"])) if opcode(function, at) == "s_nop"]
    assert [hazard["at"] for hazard in function["hazards"]] == nops != []
    for hazard in function["hazards"]:
        pair = (hazard["first"], hazard["second"])
        assert pair in problems_without(explanation, function, hazard["at"])
        assert all(opcode(function, at) in hazard["reason"] for at in pair)
    # From the bytes alone, the answer is the same.
    inferred = first_function(wavesmith.load(explanation.code.elf))["hazards"]
    fields = ("at", "wait_states", "first", "second")
    assert [[h[f] for f in fields] for h in inferred] == [
        [h[f] for f in fields] for h in function["hazards"]
    ]


def test_a_hazard_in_words():
    reasons = [hazard["reason"] for hazard in first_function(MATRIX, "gfx942")["hazards"]]
    assert any("v_mfma_f32_32x32x2_f32 writes v" in r and "18 wait states" in r for r in reasons)


def test_a_nop_before_a_return_does_not_blame_the_return():
    text = "define float @f(float %x) {\n%y = fadd float %x, %x\nret float %y\n}"
    (hazard,) = first_function(text, "gfx900")["hazards"]
    assert "a DPP instruction uses it" in hazard["reason"]
    assert "the code after s_setpc_b64" in hazard["reason"]


def test_nops_that_are_for_no_hazard():
    text = SAXPY.replace("  ret void", '  call void asm sideeffect "s_nop 5", ""()\n  ret void')
    last = facts(text, "gfx942")["functions"][0]["hazards"][-1]
    assert (last["wait_states"], last["reason"]) == (6, "the program asks for it")
    (hazard,) = written("gfx942", "v_mov_b32 v1, v0;s_nop 2;v_mov_b32 v2, v1")["hazards"]
    assert (hazard["first"], hazard["reason"][:9]) == (None, "no hazard")


def test_loops_are_found_and_a_backward_jump_is_none():
    body = (
        "s_branch b;a: s_endpgm;b: s_nop 0;c: s_nop 0;s_cbranch_scc0 c;s_cbranch_vccz b;s_branch a"
    )
    function = written("gfx942", body)
    assert [each["depth"] for each in function["instructions"]] == [0, 0, 1, 2, 2, 1, 0]
    assert [tuple(loop.values()) for loop in function["loops"]] == [(2, 5, 1, 4), (3, 4, 2, 2)]
