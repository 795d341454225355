"""A launch that is spread over the cores gives just what one core does."""

import numpy as np
import pytest

import wavesmith
from wavesmith.sim import cores
from wavesmith.sim.semantics import host, rounding

ITEMS = 4 * 16384  # four batches
KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %p, ptr addrspace(1) %q) {{
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %first = shl i32 %group, 8
  %id = or i32 %first, %item
  %own = getelementptr i32, ptr addrspace(1) %p, i32 %id
  %other = getelementptr i32, ptr addrspace(1) %q, i32 %id
  %late = icmp uge i32 %group, 250
  %x = load i32, ptr addrspace(1) %own
  {body}
  store i32 %r, ptr addrspace(1) %own
  ret void
}}"""
LATE = "br i1 %late, label %a, label %b\na:\n{}\nbr label %b\nb:\n%r = add i32 %x, 1"
# With each, whether a helper's work can be taken.
BODIES = {
    "in place": ("%y = load i32, ptr addrspace(1) %other\n%r = add i32 %x, %y", True),
    "code that only late groups run": (
        LATE.format('call void asm sideeffect "s_nop 1", ""()'),
        True,
    ),
    "a read of what an earlier batch writes": (
        "%n = add i32 %id, 49152\n%m = and i32 %n, 65535\n"
        "%back = getelementptr i32, ptr addrspace(1) %p, i32 %m\n"
        "%y = load i32, ptr addrspace(1) %back\n%r = add i32 %x, %y",
        False,
    ),
    "atomics": ("%r = atomicrmw add ptr addrspace(1) %q, i32 %x monotonic", False),
    "a buffer that only late groups write": (
        LATE.format("store i32 %x, ptr addrspace(1) %other"),
        False,
    ),
}


@pytest.fixture
def taken(monkeypatch):
    """Every launch is spread. For each share, this gets whether its helper's work was taken."""
    results, finish = [], cores._Helper.finish
    monkeypatch.setattr(cores, "LEAST_SHARE_SECONDS", 1e-9)
    monkeypatch.setattr(cores, "_BYTES_A_SECOND", 1e18)
    monkeypatch.setattr(cores, "_LEAST_PATIENCE_SECONDS", 600)
    monkeypatch.setattr(
        cores._Helper, "finish", lambda own: results.append(finish(own)) or results[-1]
    )
    return results


def launch(code, jobs, elements=ITEMS):
    buffers = [np.arange(elements, dtype=np.uint32) * n for n in (1, 3)]
    return wavesmith.run(code, "k", buffers, (ITEMS,), (256,), jobs=jobs), np.array(
        buffers
    ).tolist()


@pytest.mark.parametrize("name", BODIES)
def test_memory_counts_and_cycles_are_the_same(taken, name):
    body, can_be_taken = BODIES[name]
    code = wavesmith.compile(KERNEL.format(body=body), "gfx942")
    assert launch(code, 2) == launch(code, 1)
    assert taken == [can_be_taken]


def test_a_fault_in_a_helper_s_share_is_the_same(taken):
    code, messages = wavesmith.compile(KERNEL.format(body=BODIES["in place"][0]), "gfx942"), set()
    for jobs in (1, 3):
        with pytest.raises(wavesmith.Fault) as caught:
            launch(code, jobs, ITEMS - 1)
        messages.add(str(caught.value))
    assert len(messages) == 1 and taken == [True, False]


def test_buffers_that_overlap_are_not_spread(taken):
    code = wavesmith.compile(KERNEL.format(body=BODIES["in place"][0]), "gfx942")
    whole = np.ones(ITEMS + 1, np.uint32)
    wavesmith.run(code, "k", [whole[:-1], whole[1:]], (ITEMS,), (256,), jobs=2)
    assert taken == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_host_s_fma_has_the_bits_of_the_portable_one(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    specials = dtype([0, -0.0, 1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal])
    a, b, c = random.integers(256, size=(3, 8000 * limits.bits), dtype=np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        c[::2] = -(a * b)[::2]
        for each in (a, b, c):
            each[:2000] = random.choice(specials, 2000)
        found, wanted = host.fma(a, b, c), rounding.fma(a, b, c)
        one_nan_at_most = np.isnan([a * 0, b * 0, c]).sum(axis=0) < 2
    assert found[one_nan_at_most].tobytes() == wanted[one_nan_at_most].tobytes()
    assert (np.isnan(found) == np.isnan(wanted)).all()
