import os
import subprocess
import sys

import numpy as np
import pytest

import wavesmith

pytestmark = pytest.mark.extras


@pytest.fixture
def ours():
    from tinygrad.helpers import DEV, Context

    with Context(DEV=DEV.value, PARALLEL=0):
        yield wavesmith.integrations.tinygrad


def test_enable_gives_a_device_code_that_tinygrads_loader_takes(ours):
    from tinygrad import Context, Device, Tensor
    from tinygrad.codegen import to_program
    from tinygrad.runtime.support.elf import elf_loader

    with Context(DEV="NULL::gfx1100"):
        ours.enable("NULL")
        (call,) = (Tensor.empty(64) + 1).schedule_linear().src
        *_, source, binary = to_program(call.src[0], Device["NULL"].renderer).src
    code = wavesmith.compile(source.arg, "gfx1100", mattr="+cumode")
    assert binary.arg == code.elf

    image, sections, relocations = elf_loader(binary.arg)
    (kernel,) = code.kernels.values()
    (start,) = (section.header.sh_addr for section in sections if section.name == ".rodata")
    entry = start + int.from_bytes(image[start + 16 : start + 24], "little", signed=True)
    assert (start, entry, relocations) == (kernel.descriptor_address, kernel.entry, [])
    assert image[entry : entry + 32] == code.image(0)[entry : entry + 32]
    # These are all that tinygrad's dispatch fills in.
    asked = {name for name, on in kernel.descriptor.items() if on and "user_sgpr" in name}
    assert asked == {"user_sgpr_count", "user_sgpr_kernarg_segment_ptr"}


@pytest.mark.parametrize(
    ("ir", "message"),
    [
        ("define amdgpu_kernel void @k() {\n nonsense\n}", "<tinygrad>:2:"),
        ("define void @f() {\n ret void\n}", "one kernel"),
        (
            "@g = addrspace(1) global i32 0\ndefine amdgpu_kernel void @k() {\n ret void\n}",
            "zero-filled",
        ),
    ],
)
def test_what_cannot_be_compiled_or_loaded_is_tinygrads_kind_of_error(ours, ir, message):
    from tinygrad.device import CompileError
    from tinygrad.helpers import Target

    with pytest.raises(CompileError, match=message):
        ours.WavesmithRenderer(Target("AMD", "", "gfx942")).compiler.compile(ir)


@pytest.mark.parametrize("mcpu", ["gfx90a", "gfx1201"])
def test_variables_and_views_on_the_emulator(ours, mcpu):
    from tinygrad import Device, Tensor, Variable

    ours.emulate(mcpu)
    x = np.arange(24, dtype=np.int32).reshape(6, 4)
    total = Tensor(x).realize()[1:].contiguous()[: Variable("n", 1, 5).bind(3)].sum(0)
    np.testing.assert_array_equal(total.numpy(), x[1:4].sum(0))
    assert (total.device, Device[total.device].renderer.target.arch) == ("WAVESMITH", mcpu)


def test_spawned_workers_compile_with_wavesmith_and_no_llvm():
    program = """
from tinygrad import Tensor
from tinygrad.engine import worker
import wavesmith
wavesmith.integrations.tinygrad.emulate("gfx942")
x = Tensor([1, 2, 3])
print(((x + 1).contiguous() * x).tolist(), worker.worker_pool is not None)
"""
    environment = {**os.environ, "PARALLEL": "1", "LLVM_PATH": __file__}  # which is no library
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.stdout == b"[2, 6, 12] True\n", done.stderr.decode()
