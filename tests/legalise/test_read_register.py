"""`llvm.read_register`, by which older HIP headers and device libraries read `exec`."""

import numpy as np
import pytest

import wavesmith
from wavesmith.ir.reader import read_module
from wavesmith.sim.grid import Grid
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.launch import Launch

# Lane n goes round n % 3 + 1 times. It keeps what it read before the loop, and in its last round.
KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) ATTRIBUTES {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %last = urem i32 %id, 3
  %before = call TYPE @llvm.read_register.TYPE(metadata !0)
  br label %loop
loop:
  %n = phi i32 [0, %entry], [%next, %loop]
  %inside = call TYPE @llvm.read_register.TYPE(metadata !0)
  %next = add i32 %n, 1
  %again = icmp ult i32 %n, %last
  br i1 %again, label %loop, label %done
done:
  %first = getelementptr [2 x i64], ptr addrspace(1) %out, i32 %id
  %second = getelementptr i64, ptr addrspace(1) %first, i32 1
  store TYPE %before, ptr addrspace(1) %first
  store TYPE %inside, ptr addrspace(1) %second
  ret void
}
!0 = !{!"NAME"}
"""
ITEMS = 50


def kernel(name, type, attributes=""):
    return KERNEL.replace("NAME", name).replace("TYPE", type).replace("ATTRIBUTES", attributes)


@pytest.mark.parametrize(("mcpu", "wave"), [("gfx942", 64), ("gfx1100", 32)])
@pytest.mark.parametrize(
    ("name", "first", "bits"), [("exec", 0, 64), ("exec_lo", 0, 32), ("exec_hi", 32, 32)]
)
def test_exec_holds_the_lanes_that_are_active_there(mcpu, wave, name, first, bits):
    def mask(item, round):
        lanes = [n % wave for n in range(ITEMS) if n // wave == item // wave and n % 3 >= round]
        return (sum(1 << lane for lane in lanes) >> first) % 2**bits

    wanted = [[mask(item, 0), mask(item, item % 3)] for item in range(ITEMS)]
    text, out = kernel(name, f"i{bits}"), np.zeros((ITEMS, 2), np.uint64)
    module = read_module(text)
    launch = Launch(module, module.functions["k"], [out], Grid((ITEMS,), (ITEMS,), None), wave)
    execute(launch)
    interpreted = launch.memory.data[launch.buffers[0].region.span]
    assert interpreted.view(np.uint64).reshape(-1, 2).tolist() == wanted
    out[:] = 0
    wavesmith.run(wavesmith.compile(text, mcpu, verify=True), "k", [out], (ITEMS,), (ITEMS,))
    assert out.tolist() == wanted


@pytest.mark.parametrize(("name", "type"), [("vcc", "i64"), ("exec", "i32"), ("exec_lo", "i64")])
def test_other_registers_and_widths_are_refused(name, type):
    with pytest.raises(wavesmith.Error, match=f":6:.*read_register of '{name}' as {type}"):
        wavesmith.compile(kernel(name, type), "gfx942")


def test_code_that_reads_exec_keeps_its_wave_size():
    text = kernel("exec_lo", "i32", '"target-features"="+wavefrontsize32"')
    with pytest.raises(wavesmith.Error, match="the wave size is 32"):
        wavesmith.compile(text, "gfx942")
