"""`wavesmith emulate` on tour.hip, as several compilers and releases of HIP build it."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from wavesmith.cli import main
from wavesmith.cli.rocm import find_rocm
from wavesmith.hip.stand_in import library
from wavesmith.hip.stand_in.server import CALLS

pytestmark = pytest.mark.hip

TOUR = Path(__file__).with_name("tour.hip")
PARTS = "properties child memory copies variables streams graphs conversation threads printing"
PARTS += " heap cooperation"
OURS = [sys.executable, "-c", "from wavesmith.cli.hip.main import hipcc; raise SystemExit(hipcc())"]


def build(compiler, folder, *flags, source=TOUR):
    command = [*compiler, "--offload-arch=gfx90a", "-std=c++17", "-g", "-w", "-pthread", *flags]
    environment = os.environ | {"HIP_PLATFORM": "amd"}
    subprocess.run([*command, source, "-o", folder / "tour"], env=environment, check=True)
    return str(folder / "tour")


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    return build(["hipcc"], tmp_path_factory.mktemp("tour"))


@pytest.fixture
def emulate(tour, capfd):
    def emulate(parts, *flags):
        capfd.readouterr()
        status = main.run(["emulate", *flags, "--", tour, *parts.split()])
        return status, *capfd.readouterr()

    return emulate


def line_of(mistake):
    lines = TOUR.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// planted: {mistake}")]
    return rf"tour\.hip:{number}\b"


def test_a_sound_program_has_its_answers_and_no_findings(emulate):
    assert emulate(PARTS, "--races", "--memcheck") == (0, "before\nkernel 3 0.5 text\nafter\n", "")


@pytest.mark.parametrize(("compiler", "mcpu"), [(["hipcc"], "gfx90a"), (OURS, "gfx1030")])
def test_textures_and_surfaces(compiler, mcpu, tmp_path, capfd):
    source = TOUR.with_name("textures.hip")
    program = build(compiler, tmp_path, f"--offload-arch={mcpu}", source=source)
    status = main.run(["emulate", "--mcpu", mcpu, "--memcheck", "--", program])
    assert (status, *capfd.readouterr()) == (0, "as expected\n", "")


def test_an_overrun_is_an_illegal_address_until_a_reset(emulate):
    status, output, errors = emulate("overrun reset variables")
    assert (status, output) == (1, "hipErrorIllegalAddress\n")
    assert re.search(f"{line_of('overrun')}.*{line_of('allocation')}.*508 of 508 bytes", errors)


def test_a_race_fails_only_when_asked_for(emulate):
    assert emulate("race") == (0, "", "")
    status, _, errors = emulate("race", "--races")
    assert status == 1 and re.search(f"{line_of('racing read')}.*{line_of('racing write')}", errors)


def test_a_missing_wait(emulate):
    status, output, errors = emulate("wait")
    assert (status, output) == (1, "hipErrorLaunchFailure\n")
    assert re.search(f"{line_of('missing wait')}.*no wait on vmcnt.*{line_of('load')}", errors)


def test_a_failed_assertion(emulate):
    status, output, errors = emulate("assert")
    assert (status, output) == (1, "hipErrorLaunchFailure\n")
    assert re.search(r"^\S*tour.hip:\d+: void insist\(int\): .*`n > 0' failed", errors, re.M)


def test_memory_that_is_stale_unwritten_or_leaked(emulate):
    assert emulate("leak unwritten") == (0, "", "")
    status, _, errors = emulate("leak unwritten", "--memcheck")
    unwritten, leak = errors.splitlines()
    assert status == 1 and "(lane 63 " in unwritten
    assert re.search(f"{line_of('overrun')}.*offset 252 of .*{line_of('unwritten')}", unwritten)
    assert re.search(f"{line_of('allocation')} was never freed: 28 bytes in 2 allocations", leak)
    assert re.search(f"which was freed at \\S*{line_of('freeing')}", emulate("stale")[2])


def test_a_kernel_that_waits_in_vain_faults(emulate):
    status, output, errors = emulate("forever")
    assert (status, output) == (1, "hipErrorLaunchFailure\n") and "endless" in errors


def test_a_call_that_is_lacking_stops_the_program(emulate):
    status, output, errors = emulate("lacking printing")
    assert (status, output) == (127, "")
    assert re.search(f"{line_of('lacking')}: hipIpcCloseMemHandle: ", errors)


def test_code_for_another_processor(emulate):
    status, _, errors = emulate("variables", "--mcpu", "gfx1100")
    assert status == 9 and "no code for gfx1100, only for: gfx90a" in errors


def test_the_profile_ranks_kernels_and_shows_their_lines(emulate):
    status, _, errors = emulate("graphs", "--profile")
    assert status == 0 and re.search(r"9 launches.*\n.*\n.* 6  _Z3addPii\n.* 3  _Z7reverse", errors)
    assert "+= addend" in errors


@pytest.mark.extras
def test_a_program_for_hip_7_from_our_own_compiler(tmp_path, capfd):
    """Triton has that release's headers. An empty library stands for its own, in the link."""
    rocm = Path(find_spec("triton").origin).parent / "backends/amd"
    (tmp_path / "empty.c").write_text(
        "".join(f"void {n}() {{}}\n" for n in [*CALLS, *library.lacking()])
    )
    (tmp_path / "versions").write_text("hip_7.1 { global: *; };")
    link = "-Wl,-soname,libamdhip64.so.7,--version-script=versions"
    subprocess.run(["cc", "-shared", link, "empty.c", "-olibamdhip64.so"], cwd=tmp_path, check=True)
    debian = find_rocm().libraries
    for file in [*rocm.glob("lib/oc??.bc"), debian / "hip.bc", debian / "opencl.bc"]:
        (tmp_path / file.name).symlink_to(file)
    flags = f"--rocm-path={rocm}", f"--rocm-device-lib-path={tmp_path}", f"-L{tmp_path}"
    program = build(OURS, tmp_path, *flags, "--offload-compress")
    assert main.run(["emulate", "--races", "--", program, *PARTS.split(), "race", "overrun"]) == 1
    output, errors = capfd.readouterr()
    assert output == "before\nkernel 3 0.5 text\nafter\nhipErrorIllegalAddress\n"
    race, overrun = errors.splitlines()
    assert re.search(f"{line_of('racing read')}.*{line_of('racing write')}", race)
    assert re.search(f"{line_of('overrun')}.*{line_of('allocation')}", overrun)
