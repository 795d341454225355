import os
import subprocess
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from recorded_library import RECIPES

import wavesmith
from benchmarks.launches.launch import Launch
from benchmarks.launches.measuring import measure


@pytest.fixture
def recipes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    return RECIPES


@pytest.mark.extras
def test_a_recorded_launch_fills_a_unit_and_tells_right_code_from_wrong(recipes):
    (case,) = recipes[0].build("gfx942")
    assert case.launch.groups[0] == 8

    def run(ir):
        measure(wavesmith.compile(ir, "gfx942", **case.options), deepcopy(case.launch))

    run(case.ir)
    with pytest.raises(wavesmith.Error, match="elements are wrong"):
        run(case.ir.replace("fadd", "fsub"))


@pytest.mark.extras
def test_nothing_is_recorded_where_the_reference_differs(recipes, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        recipes[1].build("gfx950")
    assert "differs from the reference" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("got", "wanted", "agree"), [(np.nan, np.nan, True), (np.nan, 1, False), (1, np.nan, False)]
)
def test_a_nan_matches_only_a_nan(got, wanted, agree):
    launch = Launch([], (1,), (1,), [(np.array([got]), np.array([wanted]))], 0.1)
    assert (not launch.mismatch()) is agree
