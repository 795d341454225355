"""Budgets for one Triton kernel, and `explain` on a compiled one."""

import json
import pickle
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.cli.main import run

pytestmark = pytest.mark.extras


@pytest.fixture
def kernels():
    return import_module("triton_budget_kernels")


@pytest.fixture
def centre(ours, kernels):
    def compiled(block=4096, mcpu="gfx942", **options):
        x = np.ones(block, np.float32)
        return ours.compile_for(kernels.centre, x, block, mcpu=mcpu, **{"num_warps": 1, **options})

    return compiled


@pytest.fixture
def product(ours, kernels):
    a = np.ones((64, 64), np.float16)
    return lambda **options: ours.compile_for(
        kernels.product, a, a, np.ones((64, 64), "f4"), 64, mcpu="gfx942", num_warps=1, **options
    )


def vgprs(kernel):
    return wavesmith.load(kernel.asm["hsaco"]).kernels[kernel.name].vgprs


def resources(explanation):
    return json.loads(explanation.json())["functions"][0]["resources"]


def tune(ours, kernel, **options):
    x = np.arange(4096, dtype=np.float32)
    ours.launch(kernel, lambda given: (4096 // given["BLOCK"],), x, mcpu="gfx942", **options)
    block = kernel.best_config.kwargs["BLOCK"]
    np.testing.assert_array_equal(x, np.arange(4096) % block - (block - 1))
    return block


def test_a_launch_has_its_own_budget_which_overrides_the_common_one(ours, centre):
    free = vgprs(centre())
    assert vgprs(centre(max_vgprs=40)) <= 40 < 64 < free == vgprs(centre())
    ours.enable(max_vgprs=64)
    assert 40 < vgprs(centre()) <= 64
    assert vgprs(centre(max_vgprs=0)) == free


def test_a_budget_is_never_dropped(ours, centre):
    centre(max_vgprs=40)
    with pytest.raises(wavesmith.Error, match="max_vgprs must be"):
        centre(max_vgprs=-1)
    ours.disable()
    with pytest.raises(KeyError, match="max_vgprs"):
        centre(max_vgprs=40)


def test_a_miss_names_the_kernel_the_budget_and_the_users_line(centre, kernels):
    with pytest.raises(wavesmith.Error) as caught:
        centre(max_vgprs=40, no_spill=True)
    first, second, largest, *_ = caught.value.message.splitlines()
    assert re.fullmatch(r"'centre' does not fit in 40 VGPRs.*budget_kernels.py:[89]", first)
    assert "max_vgprs=40, no_spill=True" in second
    assert re.match(r" +6\d  \S*triton_budget_kernels.py:8: ", largest)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_autotuner_skips_a_miss_and_tunes_again_for_another_budget(ours, kernels):
    kernel = kernels.tuned(kernels.centre, {"BLOCK": 4096}, {"BLOCK": 2048})
    with pytest.raises(wavesmith.Error, match="max_vgprs=16"):
        tune(ours, kernel, max_vgprs=16, no_spill=True)
    assert tune(ours, kernel, max_vgprs=64, no_spill=True) == 2048
    ours.enable(max_vgprs=64, no_spill=True)
    x = np.ones(4096, np.float32)
    assert [vgprs(each) <= 64 for each in ours.compile_for(kernel, x, mcpu="gfx942")] == [True]
    with pytest.raises(wavesmith.Error, match="max_vgprs=16"):
        ours.compile_for(kernel, x, mcpu="gfx942", max_vgprs=16)


def test_a_configuration_has_its_own_budget(ours, kernels):
    tight = {"BLOCK": 2048, "max_vgprs": 16, "no_spill": True}
    assert tune(ours, kernels.tuned(kernels.centre, tight, {"BLOCK": 4096})) == 4096


def test_the_autotuner_does_not_skip_other_errors(ours, kernels):
    kernel = kernels.tuned(kernels.unknown, {"BLOCK": 64}, {"BLOCK": 128})
    with pytest.raises(wavesmith.Error, match="v_none"):
        ours.launch(kernel, (1,), np.ones(128, np.float32), mcpu="gfx942", max_vgprs=64)


def test_the_lds_of_the_launch_counts(product):
    kernel = product()
    found = resources(wavesmith.explain(kernel))
    assert found["lds_bytes"] == kernel.metadata.shared >= 8192
    (by_lds,) = [each["waves"] for each in found["limits"] if each["resource"] == "LDS bytes"]
    assert found["occupancy"] <= by_lds <= 2
    with pytest.raises(wavesmith.Error, match=r"bytes of LDS allow.*\.py:\d+.*min_occupancy=3"):
        product(min_occupancy=3)


@pytest.mark.parametrize(
    ("mcpu", "options"), [("gfx942", {"max_vgprs": 40}), ("gfx1100", {"enable_fp_fusion": False})]
)
def test_explain_takes_a_kernel_as_it_is(ours, centre, mcpu, options, capsys):
    ours.enable(opt_level=0)
    kernel = centre(2048, mcpu, **options)
    ours.disable()
    explanation = wavesmith.explain(kernel)
    assert explanation.code.elf == kernel.asm["hsaco"]
    assert "values = tl.load(x + at)" in explanation.text(listing=True)
    assert "Each launch adds LDS" not in explanation.text()
    path = kernel.metadata_group["centre.llir"]
    assert run(["explain", path]) == 0
    assert capsys.readouterr().out == explanation.text()
    assert run(["explain", path, "--max-vgprs", "24", "--format", "json"]) == 0
    changed = wavesmith.explain(kernel, max_vgprs=24)
    assert capsys.readouterr().out == changed.json()
    assert resources(changed)["vgprs"] <= 24 < vgprs(kernel)
    with pytest.raises(wavesmith.Error, match=f"made this kernel for {mcpu}"):
        wavesmith.explain(kernel, "gfx90a")


def test_explain_shows_the_code_of_tritons_own_back_end(ours, product, capsys):
    ours.disable()
    kernel = product()
    explanation = wavesmith.explain(kernel)
    assert explanation.code.elf == kernel.asm["hsaco"]
    assert resources(explanation)["lds_bytes"] == kernel.metadata.shared
    path = Path(kernel.metadata_group["product.hsaco"])
    assert run(["explain", str(path)]) == 0
    assert capsys.readouterr().out == explanation.text()


def test_enable_and_emulate_end_in_either_order(ours, kernels):
    from triton.runtime.autotuner import Autotuner

    ours.disable()
    original = Autotuner.run
    ours.enable(max_vgprs=64, no_spill=True)
    kernel = kernels.tuned(kernels.centre, {"BLOCK": 4096}, {"BLOCK": 2048})
    x = np.ones(4096, np.float32)
    with ours.emulate("gfx942"):
        assert vgprs(kernel[(1,)](x)) <= 64
        assert kernel.best_config.kwargs["BLOCK"] == 2048
        ours.disable()
        assert not hasattr(kernel[(1,)](x).metadata, "max_vgprs")
    assert Autotuner.run is original


def test_a_launch_gives_the_profile_for_its_kernel(ours, kernels):
    a = np.ones((64, 64), np.float16)
    arguments = a, a, np.ones((64, 64), "f4"), 64
    kernel = ours.compile_for(kernels.product, *arguments, mcpu="gfx942")
    report = ours.launch(kernels.product, (1,), *arguments, mcpu="gfx942", profile=True)
    profile = wavesmith.explain(kernel).profiled(report).profile
    assert "tl.dot" in max(profile.lines, key=lambda row: row.share).text
    assert profile.share == 1
    assert ours.launch(kernel, (1,), *arguments, profile=True, steady=True).profile.share > 1


def test_a_kernel_keeps_a_parameter_that_is_named_like_an_option_of_launch(ours, kernels):
    out = np.zeros(1, np.int32)
    assert ours.launch(kernels.stores_profile, (1,), out, profile=7, mcpu="gfx942").profile is None
    assert out[0] == 7
