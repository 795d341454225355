"""What the commands tell clang, and what they hold a finished code object to."""

import subprocess
import sys

import numpy as np
import pytest
from input_support import compiled, kernel

import wavesmith

IDS = """kernel void k(global uint *out) {
  global uint *at = out + 4 * (get_global_id(0) - get_global_offset(0));
  at[0] = get_global_id(0); at[1] = get_local_size(0);
  at[2] = get_num_groups(0); at[3] = get_work_dim() + get_enqueued_local_size(0);
}"""
BLOCKS = """extern "C" __global__ void k(int *out) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = 1000 * gridDim.x + 100 * blockDim.x + warpSize;
}"""


def command(*arguments):
    program = "import sys; from wavesmith.cli.main import main; sys.exit(main())"
    words = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


def built(folder, name, source, *flags):
    (folder / name).write_text(source)
    done = command("compile", folder / name, "-o", folder / "k", *flags)
    assert done.returncode == 0, done.stderr
    return wavesmith.load((folder / "k").read_bytes())


@pytest.mark.llvm
@pytest.mark.parametrize("version", [4, 5, 6])
def test_opencl_in_each_version(tmp_path, version):
    code = built(tmp_path, "k.cl", IDS, "--mcpu=gfx942", f"--code-object-version={version}")
    out = np.zeros((6, 4), np.uint32)
    wavesmith.run(code, "k", [out], (6,), (3,), (20,))
    assert code.version == version
    assert out.tolist() == [[20 + n, 3, 2, 4] for n in range(6)]


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("version", "mattr", "wave"),
    [(4, "", 32), (5, "wavefrontsize64", 64), (6, "-wavefrontsize32", 64)],
)
def test_hip_sees_the_version_and_the_wave_size(tmp_path, version, mattr, wave):
    flags = ["--mcpu=gfx1100", f"--code-object-version={version}", f"--mattr={mattr}"]
    out = np.zeros(6, np.int32)
    wavesmith.run(built(tmp_path, "k.hip", BLOCKS, *flags), "k", [out], (6,), (2,))
    assert out.tolist() == [3200 + wave] * 6


@pytest.mark.llvm
def test_opencl_printf_has_its_format_in_the_metadata(tmp_path):
    (tmp_path / "k.cl").write_text('kernel void k(global int *p) { printf("%d", p[0]); }')
    done = command("compile", tmp_path / "k.cl", "--mcpu=gfx942")
    assert done.returncode == 0
    code = wavesmith.load((tmp_path / "k.hsaco").read_bytes())
    assert code.metadata["amdhsa.printf"] == ["1:1:4:%d"]


@pytest.mark.parametrize(
    ("mattr", "status"), [("+wavefrontsize32", 0), ("+wavefrontsize64", 1), ("+cumod", 1)]
)
def test_the_modes_of_a_code_object_are_not_overridden(tmp_path, mattr, status):
    (tmp_path / "k.ll").write_text(kernel())
    (tmp_path / "k").write_bytes(compiled(kernel(), "gfx1100").elf)
    flags = ["--object", tmp_path / "k", f"--mattr={mattr}", "--quick"]
    done = command("check", tmp_path / "k.ll", *flags)
    assert (done.returncode, "error:" in done.stderr) == (status, status == 1)
