"""`check` passes right code, and finds, describes and reduces wrong code."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith import api
from wavesmith.checking.differential import Verdict
from wavesmith.cli.main import run as command

TRAPS = Path(__file__).parents[2] / "benchmarks" / "traps"
KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr float, ptr addrspace(1) %in, i32 %id
  %to = getelementptr float, ptr addrspace(1) %out, i32 %id
  %x = load float, ptr addrspace(1) %from
  %square = fmul float %x, %x
  %less = fsub float %square, %x
  %root = call float @llvm.sqrt.f32(float %less)
  %r = fdiv float %root, 3.0
  store float %r, ptr addrspace(1) %to
  ret void
}
"""


def against(ir, compiled, **options):
    return wavesmith.check(ir, code=wavesmith.compile(compiled, "gfx942"), **options).kernels["k"]


def test_right_code_passes():
    report = wavesmith.check(KERNEL, "gfx1100")
    assert report
    assert report.kernels["k"].tally.exact > 1000
    quick = wavesmith.check(KERNEL, "gfx1100", quick=True)
    assert quick.kernels["k"].launches == 2 < report.kernels["k"].launches


def test_a_difference_names_buffer_element_work_item_and_store():
    out, numbers = np.zeros(4, np.float32), np.array([0, 1, 2, 1], np.float32)
    inputs = wavesmith.Inputs([out, numbers], (4,), (4,))
    found = against(KERNEL, KERNEL.replace("fdiv", "fmul"), inputs=inputs)
    assert found.verdict is Verdict.DIFFERS
    assert found.message.startswith("element 2 of argument 0 (%out) is 4.24264")
    assert found.message.endswith("by work-item 2 of work-group 0, in the store on line 10")
    assert not out.any()


@pytest.mark.parametrize(
    "looser",
    [
        KERNEL.replace("fmul", "fmul contract").replace("fsub", "fsub contract"),
        KERNEL.replace("fdiv", "fdiv arcp"),
    ],
)
def test_floats_may_differ_only_as_flags_allow(looser):
    assert against(looser, looser).verdict is Verdict.AGREES
    assert against(KERNEL, looser).verdict is Verdict.DIFFERS
    assert against(looser, looser.replace("3.0", "3.0001")).verdict is Verdict.DIFFERS


def test_stray_stores_and_faults_are_differences():
    stray = KERNEL.replace("ret void", "store float 9.0, ptr addrspace(1) %from\n ret void")
    assert "nothing in the IR writes it" in against(KERNEL, stray).message
    wild = KERNEL.replace("float, ptr addrspace(1) %out", "[9999 x float], ptr addrspace(1) %out")
    assert "the code faults" in against(KERNEL, wild).message


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("store float", ";", Verdict.NOTHING_COMPARED),
        ("store float %r", "store float poison", Verdict.NOTHING_COMPARED),
        ("store float %r", "store ptr addrspace(1) %in", Verdict.NOTHING_COMPARED),
        ("ret void", "unreachable", Verdict.UNDEFINED),
        ("ret void", 'call void asm sideeffect "s_nop 0", ""()\n ret void', Verdict.UNSUPPORTED),
    ],
)
def test_what_is_no_pass(old, new, verdict):
    ir = KERNEL.replace(old, new).replace("%out, i32 %id", "%out, i32 0")
    report = wavesmith.check(ir, "gfx942")
    assert (report.kernels["k"].verdict, report.passed) == (verdict, False)


def test_the_command_reduces_a_miscompile_and_saves_its_launch(tmp_path, monkeypatch, capsys):
    right = api.compile
    monkeypatch.chdir(tmp_path)
    Path("k.ll").write_text(KERNEL)
    assert command(["check", "k.ll", "--mcpu", "gfx942"]) == 0
    monkeypatch.setattr(
        api, "compile", lambda ir, **rest: right(ir.replace("fsub", "fadd"), **rest)
    )
    flags = ["--mcpu", "gfx942", "--reduce", "small.ll", "--save-launch", "launch.json"]
    assert command(["check", "k.ll", *flags]) == 1
    small = Path("small.ll").read_text()
    assert "fsub" in small
    assert not any(word in small for word in ("fmul", "sqrt", "fdiv"))
    assert command(["check", "small.ll", "launch.json", "--mcpu", "gfx942"]) == 1
    Path("right.hsaco").write_bytes(right(small, "gfx942").elf)
    assert command(["check", "small.ll", "launch.json", "--object", "right.hsaco"]) == 0
    assert "k: agrees: 1 launch" in capsys.readouterr().out


@pytest.mark.llvm
@pytest.mark.parametrize("name", ["divide-24-bit", "shift-then-widen"])
def test_llvm_22_is_caught(name, tmp_path):
    source, relocatable, linked = TRAPS / f"{name}.ll", tmp_path / "k.o", tmp_path / "k.hsaco"
    flags = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"]
    subprocess.run(["llc-22", *flags, source, "-o", relocatable], check=True)
    subprocess.run(["ld.lld-22", "-shared", relocatable, "-o", linked], check=True)
    assert command(["check", str(source), "--object", str(linked), "--kernel", "divergent"]) == 1
    assert command(["check", str(source), "--mcpu", "gfx942", "--kernel", "divergent"]) == 0


@pytest.mark.parametrize(
    "body",
    [
        "%null = icmp eq ptr addrspace(3) %lds, null\n %r = zext i1 %null to i32",
        "%r = load volatile i32, ptr addrspace(3) undef",
    ],
)
def test_what_depends_on_addresses_is_no_difference(body):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(3) %lds) {{
        {body}
        store i32 %r, ptr addrspace(1) %out
        ret void
    }}"""
    verdict = wavesmith.check(ir, "gfx942").kernels["k"].verdict
    assert verdict in (Verdict.NOTHING_COMPARED, Verdict.UNDEFINED)
