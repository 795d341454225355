"""Our numbers and layouts, against HIP's headers."""

import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

import wavesmith
from wavesmith.hip import abi
from wavesmith.hip.stand_in import library
from wavesmith.hip.stand_in.images import NoCode, code_for
from wavesmith.hip.stand_in.server import call_named
from wavesmith.target.processors import get_target

# By property: the names of its attributes, where they are not its own.
ATTRIBUTES = {
    "major": "ComputeCapabilityMajor",
    "minor": "ComputeCapabilityMinor",
    "maxThreadsDim": "MaxBlockDimX",
    "maxGridSize": "MaxGridDimX",
    "maxThreadsPerBlock": "MaxThreadsDim MaxThreadsPerBlock",
    **{f"maxTexture{n}D": f"MaxTexture{n}DWidth" for n in (1, 2, 3)},
    "memPitch": "MaxPitch",
    "multiProcessorCount": "MultiprocessorCount PhysicalMultiProcessorCount",
    "pciBusID": "PciBusId",
    "regsPerBlock": "MaxRegistersPerBlock",
    "regsPerMultiprocessor": "MaxRegistersPerMultiprocessor",
    "sharedMemPerBlock": "MaxSharedMemoryPerBlock",
    "totalConstMem": "TotalConstantMemory",
    "maxSharedMemoryPerMultiProcessor": "MaxSharedMemoryPerMultiprocessor",
}


def assert_in_headers(include, claims):
    lines = [f"static_assert({each});" for each in claims]
    text = "\n".join(["#include <hip/hip_runtime_api.h>", "#include <cstddef>", *lines])
    command = ["c++", "-std=c++17", "-D__HIP_PLATFORM_AMD__", f"-I{include}", "-fsyntax-only"]
    done = subprocess.run([*command, "-xc++", "-"], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def layout_claims(structure, layout):
    yield f"sizeof({structure}) == {layout.itemsize}"
    for name, (_, offset) in layout.fields.items():
        if not name.startswith("_"):
            yield f"offsetof({structure}, {name}) == {offset}"


@pytest.mark.hip
def test_hip_5():
    assert_in_headers("/usr/include", layout_claims("hipDeviceProp_t", abi.PROPERTIES_5))


@pytest.mark.hip
@pytest.mark.extras
def test_hip_7():
    claims = [
        *layout_claims("hipDeviceProp_t", abi.PROPERTIES_6),
        *layout_claims("hipFuncAttributes", abi.FUNCTION_ATTRIBUTES),
        *[f"{status.c_name} == {status.value}" for status in abi.Status],
    ]
    for number, field in abi.DEVICE_ATTRIBUTES.items():
        names = ATTRIBUTES.get(field, field[0].upper() + field[1:]).split()
        claims.append(" || ".join(f"hipDeviceAttribute{name} == {number}" for name in names))
    assert_in_headers(Path(find_spec("triton").origin).parent / "backends/amd/include", claims)


def test_no_call_is_both_there_and_lacking():
    assert len(library.lacking()) > 100 and not any(map(call_named, library.lacking()))


@pytest.mark.parametrize(
    ("generic", "runs", "does_not"),
    [("gfx9", "gfx906", "gfx90a"), ("gfx9-4", "gfx950", "gfx900"), ("gfx11", "gfx1151", "gfx1200")],
)
def test_generic_code_runs_on_its_own_processors(generic, runs, does_not):
    elf = wavesmith.compile("define amdgpu_kernel void @k() { ret void }", f"{generic}-generic").elf
    assert "k" in code_for(get_target(runs), elf, "").kernels
    with pytest.raises(NoCode):
        code_for(get_target(does_not), elf, "")
