"""`run`, `check` and `selftest` with `--device`. The stand-in plays the GPU."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.checking.selftest.cases import generated_cases
from wavesmith.checking.selftest.errata import errata, erratum_cases
from wavesmith.checking.selftest.matrices import matrix_cases
from wavesmith.cli import main
from wavesmith.target.features import Feature
from wavesmith.target.processors import get_target

pytestmark = pytest.mark.stand_in

WAVESMITH = [sys.executable, "-c", "from wavesmith.cli.main import main; raise SystemExit(main())"]
SAXPY = str(Path(__file__).parents[2] / "examples/saxpy.ll")


@pytest.fixture
def on_device(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WAVESMITH_HIP_LIBRARY", raising=False)

    def on_device(line, *flags):
        status = main.run(["emulate", "--mcpu", "gfx1100", *flags, "--", *WAVESMITH, *line.split()])
        return status, *capfd.readouterr()

    return on_device


def write_launch(items, elements=1000):
    np.save("x.npy", np.arange(elements, dtype=np.float32))
    buffers = [{"file": "x.npy", "save": "y.npy"}, {"file": "x.npy"}]
    values = [{"value": 2.0, "type": "float32"}, {"value": 1000, "type": "uint32"}]
    launch = {"version": 1, "global_size": [items], "local_size": [256]}
    Path("launch.json").write_text(json.dumps(launch | {"arguments": buffers + values}))


@pytest.mark.parametrize(("major", "items"), [(5, 1000), (6, 1024), (7, 1024)])
def test_run_with_each_release(on_device, monkeypatch, major, items):
    monkeypatch.setenv("WAVESMITH_HIP_LIBRARY", f"libamdhip64.so.{major}")
    write_launch(items)
    status, output, _ = on_device(f"run {SAXPY} launch.json --device")
    assert status == 0 and re.match(rf"saxpy: 0\.00\d+ ms on .* \(gfx1100, HIP {major}\.", output)
    assert np.load("y.npy").tolist() == [3 * n for n in range(1000)]


def test_a_fault_on_the_device_saves_nothing(on_device):
    write_launch(1024, 999)
    status, _, errors = on_device(f"run {SAXPY} launch.json --device")
    assert status == 1 and "on the device: hipEventRecord gave error 700" in errors
    assert not Path("y.npy").exists()


def test_the_processor_must_be_the_device_s(on_device):
    status, _, errors = on_device(f"check {SAXPY} --device --mcpu gfx942")
    assert status == 1 and "the GPU is gfx1100, not gfx942" in errors


def test_with_no_device_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVESMITH_HIP_LIBRARY", str(tmp_path / "libamdhip64.so"))
    done = subprocess.run([*WAVESMITH, "selftest", "--device"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"there is no GPU to use" in done.stderr
    assert not [*tmp_path.iterdir()]


@pytest.mark.llvm
def test_the_selftest_passes_and_times_llvm(on_device):
    status, output, _ = on_device("selftest --device --count 1 --rounds 1 --only /0|iu4|cuts|loads")
    assert status == 0 and "all 8 cases agree" in output
    assert re.search(r"^speed +1 +0 +0( +\d\.\d\d){3}$", output, re.M)
    assert zipfile.ZipFile("wavesmith-selftest.zip").namelist() == ["report.txt"]


def test_one_wrong_bit_gives_a_report_that_shows_it_again(on_device, monkeypatch):
    wrong = "--wrong-bit", "v_mad_u64_u32"
    status, output, _ = on_device("selftest --device --llc none --only forwarding|sgprs", *wrong)
    assert status == 1 and "1 of 2 cases differ" in output
    assert re.search(r"mad-forwarding: on the device, element .*the emulator agrees", output)
    zipfile.ZipFile("wavesmith-selftest.zip").extractall()
    (command,) = re.findall(r"^ +wavesmith (.*)", Path("report.txt").read_text(), re.M)
    monkeypatch.chdir("errata/mad-forwarding")
    assert re.findall("store .*", Path("reduced.ll").read_text())[1:] == []
    assert [on_device(command, *flags)[0] for flags in (wrong, ())] == [1, 0]


def test_a_wrong_bit_that_only_the_emulator_can_judge(on_device):
    line = "selftest --device --llc none --only cuts"
    status, output, _ = on_device(line, "--wrong-bit", "v_dot2_bf16_bf16")
    assert status == 1 and re.search(r"is 0x\w+ on the device, and 0x\w+ on the emulator", output)


def test_each_erratum_of_plain_kernels_has_a_case():
    """The self-test gives a device buffers alone: no images, and no graphics pipeline."""
    named = {feature for each in errata() for feature in each.features}
    of_graphics = {"D16_GATHER_BUG", "D16_STORE_BUG", "EXPORT_PRIORITY_BUG", "NSA_BUGS"}
    assert named == {name for name in dir(Feature) if "_BUG" in name} - of_graphics


@pytest.mark.parametrize(
    ("mcpu", "name", "remedy"),
    [
        ("gfx90a", "last-vgpr-shift", r"v_swap_b32 v15, \w+\s+v_lshrrev_b64"),
        ("gfx942", "short-fp8", "v_cvt_f32_fp8_sdwa"),
        ("gfx950", "packed-select", r"v_pk_fma_f32 (?!.*op_sel:)"),
        ("gfx1010", "misaligned-lds", "ds_read2_b32"),
        ("gfx1100", "dual-parity", "v_dual_sub_f32"),
        ("gfx1100", "deallocation", r"s_nop 0\s+s_sendmsg"),
        ("gfx1100", "trap", "s_sethalt"),
    ],
)
def test_a_case_needs_the_remedy(mcpu, name, remedy):
    (case,) = [each for each in erratum_cases(get_target(mcpu)) if each.name == f"errata/{name}"]
    assert re.search(remedy, wavesmith.compile(case.ir, mcpu).assembly)


@pytest.mark.parametrize(
    "mcpu", ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"]
)
def test_each_matrix_case_has_its_instruction_and_runs(mcpu):
    target = get_target(mcpu)
    for case in matrix_cases(target):
        code, inputs = wavesmith.compile(case.ir, mcpu), case.inputs
        assert f"\t{target.instruction(case.name.split('/')[1]).mnemonic} " in code.assembly
        before = inputs.arguments[2].copy()
        wavesmith.run(code, "k", inputs.arguments, inputs.global_size, inputs.local_size)
        assert (inputs.arguments[2] != before).mean() > 0.25


def test_the_generated_groups_have_what_they_are_named_for():
    texts = dict.fromkeys(["generated", "spills", "calls", "atomics"], "")
    for case in generated_cases(get_target("gfx1030"), 24, 0):
        if (group := case.name.split("/")[0]) != "generated":
            texts[group] += wavesmith.compile(case.ir, "gfx1030").assembly
    assert re.search(r"\.vgpr_spill_count: +[1-9]", texts["spills"])
    assert "s_swappc_b64" in texts["calls"] and "global_atomic" in texts["atomics"]
