"""The generated matrix loops, and what the interpreter needs for them."""

import numpy as np
import pytest

import wavesmith
from wavesmith import api
from wavesmith.checking import sweep
from wavesmith.checking.differential import Verdict
from wavesmith.checking.generator.kernels import generate
from wavesmith.checking.generator.matrix_loops import SMALL_NUMBERS
from wavesmith.ir.reader import read_module
from wavesmith.sim.grid import Grid
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.lanes import TAG_MASK
from wavesmith.sim.interpreter.launch import Launch
from wavesmith.target.processors import get_target


@pytest.mark.parametrize("seed", range(12))
def test_sums_are_exact_but_for_the_sign_of_zero(seed):
    target = get_target(("gfx950", "gfx90a", "gfx1100", "gfx1201", "gfx1250")[seed % 5])
    ir = generate(seed, matrices=target)
    inputs, module = sweep.launch_for(ir, seed, SMALL_NUMBERS), read_module(ir)
    grid = Grid(inputs.global_size, inputs.local_size, None)
    kernel = module.functions[sweep.KERNEL]
    launch = Launch(module, kernel, inputs.arguments, grid, target.wave_size, target=target)
    execute(launch)
    (sums,) = [each.region.span for each in launch.buffers if "%sums" in each.region.name]
    assert not (launch.memory.doubt[sums] & ~TAG_MASK).any()
    assert len(np.unique(launch.memory.data[sums].view(np.uint32))) > 5


def test_our_code_agrees(capsys):
    processors = "gfx900,gfx908,gfx950,gfx1100,gfx1250,gfx1200/+wavefrontsize64"
    assert sweep.main(["--matrix-loops", "--mcpu", processors, "--count", "8"]) == 0
    assert capsys.readouterr().out == "8 of 8 kernels agree\n"


def test_code_without_its_barriers_is_caught(monkeypatch, capsys):
    right = api.compile

    def hasty(ir, **rest):
        return right(ir.replace("call void @llvm.amdgcn.s.barrier()", ""), **rest)

    monkeypatch.setattr(api, "compile", hasty)
    assert sweep.main(["--matrix-loops", "--mcpu", "gfx942", "--count", "4"]) == 1
    assert "the code races" in capsys.readouterr().out


def test_matrix_loops_need_a_processor_that_multiplies_matrices(capsys):
    with pytest.raises(SystemExit):
        sweep.main(["--matrix-loops", "--mcpu", "gfx900"])
    assert "none of these processors" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("constraints", "verdict"),
    [("=v,=a,1,0", Verdict.AGREES), ("=v,=v,v,0", Verdict.UNSUPPORTED)],
)
def test_empty_assembly_gives_its_tied_inputs(constraints, verdict):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
      %x = call i32 @llvm.amdgcn.workitem.id.x()
      %pair = call {{i32, i32}} asm "", "{constraints}"(i32 %x, i32 7)
      %p = getelementptr {{i32, i32}}, ptr addrspace(1) %out, i32 %x
      store {{i32, i32}} %pair, ptr addrspace(1) %p
      ret void
    }}"""
    assert wavesmith.check(ir, "gfx942", quick=True).kernels["k"].verdict is verdict


def test_products_in_agprs_are_under_no_divergent_branch():
    assert sweep.main(["--matrix-loops", "--mcpu", "gfx908", "--first", "307", "--count", "5"]) == 0
