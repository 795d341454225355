"""A few generated kernels. `python -m wavesmith.checking.sweep` checks more."""

import pytest

from wavesmith import api
from wavesmith.checking import sweep
from wavesmith.checking.generator.kernels import generate
from wavesmith.driver import dump
from wavesmith.ir.reader import read_module
from wavesmith.options import Options
from wavesmith.sim.grid import Grid
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.launch import Launch
from wavesmith.target.processors import get_target


def outcome(ir, inputs):
    module = read_module(ir)
    grid = Grid(inputs.global_size, inputs.local_size, None)
    launch = Launch(module, module.functions[sweep.KERNEL], inputs.arguments, grid, 64)
    execute(launch)
    assert not any(launch.memory.doubt[buffer.region.span].any() for buffer in launch.buffers)
    return [launch.memory.data[buffer.region.span].tobytes() for buffer in launch.buffers]


@pytest.mark.parametrize("seed", range(20))
def test_kernels_are_certain_and_tidying_keeps_their_meaning(seed):
    ir = generate(seed)
    inputs = sweep.launch_for(ir, seed)
    tidied = dump(ir, "k.ll", Options(get_target("gfx942"), stop_after="tidy"))
    assert outcome(tidied, inputs) == outcome(ir, inputs)


def test_a_seed_decides_its_kernel():
    assert generate(5) == generate(5) != generate(6)


def test_our_code_agrees(capsys):
    assert sweep.main(["--mcpu", "gfx942,gfx1100", "--first", "100", "--count", "24"]) == 0
    assert capsys.readouterr().out == "24 of 24 kernels agree\n"


def test_the_sweep_reports_and_reduces_wrong_code(tmp_path, monkeypatch, capsys):
    right = api.compile
    monkeypatch.setattr(
        api, "compile", lambda ir, **rest: right(ir.replace("= add ", "= sub "), **rest)
    )
    one = ["--mcpu", "gfx1100", "--first", "19", "--count", "1"]
    assert sweep.main([*one, "--reduce", "--keep", str(tmp_path)]) == 1
    assert "seed 19 gfx1100" in capsys.readouterr().out
    reduced = (tmp_path / "19-gfx1100.ll").read_text()
    assert "= add" in reduced
    assert reduced.count("\n  ") <= 8 < generate(19).count("\n  ")
