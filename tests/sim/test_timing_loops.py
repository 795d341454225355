"""The timing model on real matrix loops, and the field suite's split."""

import pytest

import wavesmith
from benchmarks.field.cases import TARGETS
from benchmarks.field.suite import RECIPES, SET_ASIDE
from benchmarks.field.triton.loops import archived
from benchmarks.launches.measuring import emulate


@pytest.mark.llvm
@pytest.mark.shared
@pytest.mark.parametrize("name", ["staged", "staged_ahead"])
def test_llvms_gemm_keeps_the_matrix_unit_about_as_busy_as_amd_measured(name):
    """AMD measured 57.7% and 58.4% for loops of these two designs."""
    (case,) = archived(name, "gfx950")
    report, _ = emulate(wavesmith.load(case.peer), case.launch, profile=True)
    assert 0.52 <= report.profile.loop.busy("matrix") <= 0.66


def test_a_third_of_the_field_suite_is_set_aside():
    assert SET_ASIDE.issubset(name for recipe in RECIPES for name in recipe.names)
    for target in TARGETS:
        names = {name for recipe in RECIPES if target in recipe.targets for name in recipe.names}
        assert len(names) >= 100
        assert 0.33 <= len(names & SET_ASIDE) / len(names) <= 0.4
