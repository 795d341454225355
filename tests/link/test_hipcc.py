"""`wavesmith-hipcc` with Debian's ROCm. The sources include nothing, which keeps clang quick."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.cli import main, tool
from wavesmith.cli.containers import images_for
from wavesmith.cli.hip.main import run

pytestmark = pytest.mark.hip

HEADER = """
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __device__ float __ocml_exp2_f32(float);
__device__ float helper(float);
"""


@pytest.fixture
def hipcc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.h").write_text(HEADER)
    kernel = 'extern "C" __global__ void k(float *p) { *p = helper(*p); }\nint main() {}\n'
    helper = "__device__ float helper(float x) { return __ocml_exp2_f32(x) + 1; }\n"
    for name, text in {"k.cpp": kernel, "helper.hip": helper, "all.cu": helper + kernel}.items():
        Path(name).write_text(f'#include "k.h"\n{text}')

    def hipcc(line, status=0):
        assert tool.run_tool("hipcc", lambda: run(["-nogpuinc", *line.split()], True)) == status

    return hipcc


def assert_right(path, mcpu):
    (image,) = images_for(Path(path).read_bytes(), path, mcpu)
    value = np.float32([3])
    wavesmith.run(wavesmith.load(image.data), "k", [value], (1,), (1,))
    assert value == 9 and b"Linker: " not in image.data and b"clang version" not in image.data


def test_several_processors_with_debug_information_and_dependencies(hipcc):
    Path("flags").write_text("--offload-arch=gfx90a:xnack-,gfx1030 -g -MMD")
    hipcc("@flags -c all.cu -o all.o")
    hipcc("all.o -o program")
    assert "k.h" in Path("all.d").read_text()
    assert_right("program", "gfx90a")
    assert_right("program", "gfx1030")
    assert subprocess.run(["./program"], check=False).returncode == 0


@pytest.mark.parametrize("clang", ["clang++-15", "clang++-22"])
def test_relocatable_device_code_in_an_archive(hipcc, monkeypatch, clang):
    monkeypatch.setenv("WAVESMITH_CLANG", clang)
    hipcc("--offload-arch=gfx90a -fgpu-rdc -c helper.hip")
    subprocess.run(["ar", "rcs", "libhelper.a", "helper.o"], check=True)
    hipcc("--offload-arch=gfx90a -fgpu-rdc k.cpp libhelper.a -L. -lhelper -o program")
    (image,) = images_for(Path("program").read_bytes(), "", "")
    assert wavesmith.load(image.data).version == 4  # that of Debian's runtime
    assert_right("program", "gfx90a")


def test_the_link_must_state_the_settings_of_its_objects(hipcc, capfd):
    hipcc("--offload-arch=gfx90a:xnack+ -fgpu-rdc -c all.cu")
    hipcc("--offload-arch=gfx90a -fgpu-rdc all.o -o program", 1)
    assert "all.o: error: this has device code for gfx90a:xnack+" in capfd.readouterr().err


def test_preprocessing_and_flags_for_other_passes(hipcc, monkeypatch):
    monkeypatch.setenv("WAVESMITH_CLANG", "clang++-22")
    hipcc("--offload-arch=gfx90a -E all.cu -o all.i")
    assert Path("all.i").read_text().count("// __CLANG_OFFLOAD_BUNDLE____END__") == 2
    hipcc("--offload-arch=gfx90a --genco all.cu -mllvm -licm-max-num-uses-traversed=8 -o all.co")
    assert_right("all.co", "gfx90a")


def test_a_barrier_of_old_headers_with_the_newest_clang(hipcc):
    source = 'extern "C" __global__ void k(float *p) { *p *= 3; __syncthreads(); }'
    Path("k.hip").write_text(f"#include <hip/hip_runtime.h>\n{source}")
    assert main.run(["compile", "k.hip", "--mcpu", "gfx942"]) == 0
    assert_right("k.hsaco", "")


def test_a_processor_that_is_newer_than_the_libraries(hipcc):
    hipcc("--genco --offload-arch=gfx1100 --offload-compress all.cu -o all.co")
    assert Path("all.co").read_bytes().startswith(b"CCOB")
    assert_right("all.co", "gfx1100")


def test_the_assembly_is_ours(hipcc):
    hipcc("--genco --amdgpu-target=gfx908 --save-temps -O0 all.cu -o all.co")
    assert "%bb" not in next(Path().glob("*gfx908.s")).read_text()
    assert_right("all.co", "gfx908")


def test_failures_leave_no_output(hipcc, capfd):
    hipcc("--offload-arch=gfx90a k.cpp -o program", 1)
    assert "helper" in capfd.readouterr().err
    hipcc("--offload-arch=gfx90a absent.hip -o program", 1)
    assert "absent.hip" in capfd.readouterr().err and not Path("program").exists()


def test_compile_finds_rocm(hipcc):
    source = (
        '#include <hip/hip_runtime.h>\nextern "C" __global__ void k(float *p) { *p = powf(*p, 2); }'
    )
    Path("k.hip").write_text(source)
    assert main.run(["compile", "k.hip", "--mcpu", "gfx90a"]) == 0
    assert_right("k.hsaco", "")


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx1100"])
def test_ir_with_rocms_device_libraries(hipcc, mcpu):
    Path("k.ll").write_text("""
    declare float @__ocml_pow_f32(float, float)
    define amdgpu_kernel void @k(ptr addrspace(1) %p) {
      %x = load float, ptr addrspace(1) %p
      %y = call float @__ocml_pow_f32(float %x, float 2.0)
      store float %y, ptr addrspace(1) %p
      ret void
    }""")
    assert main.run(["compile", "k.ll", "--mcpu", mcpu, "--rocm-path", "/usr"]) == 0
    assert_right("k.hsaco", "")
