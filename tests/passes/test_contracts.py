"""Each pass can be run alone on printed IR, and verification holds it to what it declares."""

import re
from itertools import pairwise
from pathlib import Path

import pytest
from report_kernels import SCAN, holding
from user_kernels import SAXPY, reverse

import wavesmith
from benchmarks.contracts import breaches, stages
from benchmarks.families import live_across_blocks
from wavesmith import driver
from wavesmith.checking.generator.kernels import generate
from wavesmith.ir import opcodes as op
from wavesmith.options import Options
from wavesmith.passes.contract import Form, Pass, Pipeline
from wavesmith.pipeline import PIPELINE
from wavesmith.target.processors import get_target

TESTS = Path(__file__).parents[1]
VARIED = (TESTS / "machine/varied.ll").read_text()
TARGET = get_target("gfx942")
# Sums that are needed twice, far apart, and are cheaper to make again than to keep.
EARLY_SUMS = "\n".join(
    [
        *[f"%sum{n} = add i32 %held0, {n + 1}" for n in range(15)],
        *[f"store volatile i32 %sum{n}, ptr addrspace(1) %out" for n in range(15)],
        "%skip = icmp eq i32 %held0, 0",
        "br i1 %skip, label %after, label %side",
        "side:",
        "store volatile i32 0, ptr addrspace(1) %out",
        "br label %after",
        "after:",
        *[f"store volatile i32 %sum{n}, ptr addrspace(1) %out" for n in range(15)],
    ]
)
PRODUCT = """
%tile = load volatile <16 x float>, ptr addrspace(1) %out
%more = call <16 x float> @llvm.amdgcn.mfma.f32.32x32x2f32(
  float 1.0, float 2.0, <16 x float> %tile, i32 0, i32 0, i32 0)
store volatile <16 x float> %more, ptr addrspace(1) %out"""

# A pass that few kernels give work to, and one that does.
RARE = {
    "use-agprs": (holding(250, PRODUCT), {}),
    "rematerialise": (holding(16, EARLY_SUMS), {"max_vgprs": 24}),
    "fit-tightly": (reverse(20), {"max_vgprs": 24}),
    "spill-everywhere": (live_across_blocks(3900), {}),
    "lay-out-lds": (reverse(4, 64), {}),
}


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1250"])
@pytest.mark.parametrize("ir", [VARIED, SCAN], ids=["varied", "located"])
def test_a_pass_alone_gives_what_it_gives_in_the_pipeline(ir, mcpu, opt_level):
    assert breaches(ir, mcpu, opt_level=opt_level) == {}


@pytest.mark.parametrize("path", sorted(TESTS.glob("text/tidy/*.ll")), ids=lambda path: path.stem)
def test_so_it_does_on_unoptimised_code(path):
    assert breaches(path.read_text(), "gfx1100") == {}


@pytest.mark.parametrize("seed", range(3))
def test_so_it_does_on_generated_kernels(seed):
    assert breaches(generate(seed), ("gfx90a", "gfx1030", "gfx1100")[seed]) == {}


AWKWARD = {
    "a type in metadata": """
        define amdgpu_kernel void @k() !vec_type_hint !{<2 x i32> poison, i32 1} {
          ret void
        }""",
    "an indirect call of a constant": """
        define internal void @f() {
          ret void
        }
        define amdgpu_kernel void @k() {
          %callee = select i1 true, ptr @f, ptr null
          call void %callee()
          ret void
        }""",
    "the plain load of a scoped atomic": """
        define amdgpu_kernel void @k(ptr addrspace(1) %p) {
          atomicrmw nand ptr addrspace(1) %p, i32 3 syncscope("agent-one-as") monotonic
          ret void
        }""",
    "one symbol named twice": """
        @table = external addrspace(4) constant [8 x i32]
        define amdgpu_kernel void @k(ptr addrspace(1) %p) {
          %a = load i32, ptr addrspace(4) @table
          %b = load i32, ptr addrspace(4) getelementptr (i32, ptr addrspace(4) @table, i64 1)
          %sum = add i32 %a, %b
          store i32 %sum, ptr addrspace(1) %p
          ret void
        }""",
}


@pytest.mark.parametrize("what", AWKWARD)
def test_so_it_does_with_what_is_awkward_to_print(what):
    assert breaches(AWKWARD[what], "gfx942") == {}


@pytest.mark.parametrize("name", RARE)
def test_so_does_a_pass_that_seldom_has_work(name):
    ir, choices = RARE[name]
    options = Options(TARGET, stop_after=name, **choices)
    for (_, before), (last, after) in pairwise(stages(ir, options)):
        if last == name:
            assert before != after
            assert driver.dump(before, "k", options.replace(stop_after="", run_pass=name)) == after
            return
    pytest.fail(f"there is no {name}")


@pytest.mark.parametrize("option", ["stop_after", "run_pass", "print_after"])
def test_an_unknown_name_lists_the_passes_in_order(option):
    with pytest.raises(wavesmith.Error, match="unknown pass 'nope'; the passes are ") as raised:
        driver.dump(SAXPY, "k.ll", Options(TARGET, **{option: "nope"}))
    listed = raised.value.message.partition(" are ")[2].split(", ")
    assert listed == ["read", *[step.name for step in PIPELINE.passes]]


@pytest.mark.parametrize(
    "line",
    [
        "%r = frem float %x, %x\nstore float %r, ptr %p",
        "%r = atomicrmw add ptr %p, i64 1 monotonic",
    ],
)
def test_what_an_earlier_pass_must_expand_is_refused(line):
    ir = f"define void @f(ptr %p, float %x) {{\n{line}\nret void\n}}"
    with pytest.raises(wavesmith.Error, match=r"k\.ll:2:.*needs 'expand-loops'"):
        driver.dump(ir, "k.ll", Options(TARGET, run_pass="legalise"))
    assert breaches(ir, "gfx803") == {}


def use_before_definition(function, *_):
    body = function.blocks[1].body
    body[:-1] = reversed(body[:-1])


def miscount_uses(function, *_):
    function.blocks[0].body[0].uses += 1


def make_lane_id_uniform(function, *_):
    for value in function.operations():
        if value.op == op.INPUT and value.symbol == "workitem.id.x":
            value.symbol = "workgroup.id.x"


def drop_first_operation(machine, *_):
    del machine.blocks[0].operations[0]


def do_nothing(*_):
    pass


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("licm", use_before_definition, ""),
        ("pair", use_before_definition, ""),
        ("sroa", miscount_uses, "its dominators, loops or use counts are out of date"),
        ("legalise", do_nothing, "it must give legal form"),
        ("shape", do_nothing, "it must give shaped form"),
        ("sink", make_lane_id_uniform, "it does not keep Uniformity"),
        ("schedule", drop_first_operation, ""),
        ("allocate", do_nothing, ""),
        ("frame", do_nothing, ".*phis are left"),
    ],
)
def test_verification_blames_the_pass_that_breaks_its_contract(name, fault, message, monkeypatch):
    monkeypatch.setattr(PIPELINE[name], "run", fault)
    with pytest.raises(wavesmith.Error, match=f"after '{name}': {message}"):
        wavesmith.compile(SCAN, "gfx942", verify=True)


def test_a_pipeline_in_the_wrong_order_is_refused():
    with pytest.raises(AssertionError, match="dual-issue must come before waits: why"):
        PIPELINE.before("dual-issue", "waits", "why")
    with pytest.raises(AssertionError, match="b cannot follow a"):
        Pipeline(Pass("a", do_nothing, Form.SOURCE), Pass("b", do_nothing, Form.LEGAL))


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_source_locations_reach_the_machine_instructions(mcpu):
    text = driver.dump(SCAN, "k.ll", Options(get_target(mcpu), stop_after="branches"))
    places = {
        name: re.findall(r'at=(\d+):\d+:"(\S+)"', line)
        for line in text.splitlines()
        for name in re.findall(r"\b(v_mul_lo_u32|s_load_dword\b|global_store_dword)", line)
    }
    assert places == {
        "s_load_dword": [("3", "scan.py")],
        "v_mul_lo_u32": [("5", "scan.py")],
        "global_store_dword": [("90", "library.py"), ("5", "scan.py")],
    }
