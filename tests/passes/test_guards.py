"""Each test is at the very edge of a guard, where loosening it gives a wrong result."""

import itertools
import re

import numpy as np
import pytest

import wavesmith

PROCESSORS = ["gfx900", "gfx942", "gfx1100"]


def run(body, mcpu, *arguments, header="ptr addrspace(1) %data", items=1):
    ir = f"""@lds = addrspace(3) global [64 x i32] poison
    define amdgpu_kernel void @k({header}) {{
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      {body}
      ret void
    }}"""
    code = wavesmith.compile(ir, mcpu, verify=True)
    wavesmith.run(code, "k", list(arguments), (items,), (items,))
    return code.assembly


@pytest.mark.parametrize("mcpu", PROCESSORS)
@pytest.mark.parametrize("shifts", [("ashr", 8), ("ashr", 7), ("lshr", 9), ("lshr", 8)])
def test_a_signed_24_bit_product_needs_24_bit_factors(mcpu, shifts):
    """The second factor is signed, so the unsigned 24-bit product cannot stand in."""
    shift, count = shifts
    edges = [-(2**31), 2**31 - 1, -1, 2**30, -(2**30) - 256, 0x12345678]
    data = np.array(list(itertools.product(edges, edges)), np.int32)
    first = data[:, 0] if shift == "ashr" else data[:, 0].view(np.uint32)
    wanted = ((first >> count).astype(np.int64) * (data[:, 1] >> 8)).astype(np.int32)
    body = f"""%at = getelementptr <2 x i32>, ptr addrspace(1) %data, i32 %id
      %pair = load <2 x i32>, ptr addrspace(1) %at
      %a = extractelement <2 x i32> %pair, i32 0
      %b = extractelement <2 x i32> %pair, i32 1
      %x = {shift} i32 %a, {count}
      %y = ashr i32 %b, 8
      %product = mul i32 %x, %y
      store i32 %product, ptr addrspace(1) %at"""
    assembly = run(body, mcpu, data, items=len(data))
    assert data[:, 0].tolist() == wanted.tolist()
    assert ("v_mul_i32_i24" in assembly) == (shifts in [("ashr", 8), ("lshr", 9)])


# The same address as %data, in a flat pointer whose space the compiler cannot work out.
FLAT = """%number = ptrtoint ptr addrspace(1) %data to i64
      %hidden = xor i64 %number, %zero
      %flat = inttoptr i64 %hidden to ptr
      """
ALIASES = {
    "a scalar load": (
        """store i32 7, ptr %flat
        %seen = load i32, ptr addrspace(1) %data
        %out = getelementptr i32, ptr addrspace(1) %data, i32 3
        store i32 %seen, ptr addrspace(1) %out""",
        [7, 2, 3, 7],
    ),
    "merged loads": (
        """%own = getelementptr i32, ptr addrspace(1) %data, i32 %id
        %first = load i32, ptr addrspace(1) %own
        %other = getelementptr i32, ptr %flat, i32 1
        store i32 7, ptr %other
        %next = getelementptr i32, ptr addrspace(1) %own, i32 1
        %second = load i32, ptr addrspace(1) %next
        %sum = add i32 %first, %second
        %out = getelementptr i32, ptr addrspace(1) %own, i32 3
        store i32 %sum, ptr addrspace(1) %out""",
        [1, 7, 3, 8],
    ),
    "a load that the scheduler would raise": (
        """%own = getelementptr i32, ptr addrspace(1) %data, i32 %id
        %first = load i32, ptr addrspace(1) %own
        %square = mul i32 %first, %first
        %far = getelementptr i32, ptr addrspace(1) %own, i32 2
        store i32 %square, ptr addrspace(1) %far
        %other = getelementptr i32, ptr %flat, i32 2
        %seen = load i32, ptr %other
        %out = getelementptr i32, ptr addrspace(1) %own, i32 3
        store i32 %seen, ptr addrspace(1) %out""",
        [1, 2, 1, 1],
    ),
}


@pytest.mark.parametrize("mcpu", PROCESSORS)
@pytest.mark.parametrize("case", ALIASES)
def test_a_flat_pointer_may_alias_a_global_one(mcpu, case):
    body, wanted = ALIASES[case]
    data = np.array([1, 2, 3, 4], np.int32)
    header = "ptr addrspace(1) %data, i64 %zero"
    assert "flat_" in run(FLAT + body, mcpu, data, np.int64(0), header=header)
    assert data.tolist() == wanted


@pytest.mark.parametrize("mcpu", PROCESSORS)
@pytest.mark.parametrize(("flag", "back"), [("", 64), ("inbounds", 0)])
def test_a_flat_offset_is_folded_only_from_a_base_inside_the_object(mcpu, flag, back):
    """The hardware picks the segment from the base, which here may lie just below LDS."""
    body = f"""%number = ptrtoint ptr addrspacecast (ptr addrspace(3) @lds to ptr) to i64
      %below = sub i64 %number, %back
      %base = inttoptr i64 %below to ptr
      %at = getelementptr {flag} i8, ptr %base, i64 64
      store i32 7, ptr %at
      %word = getelementptr i8, ptr addrspace(3) @lds, i32 {64 - back}
      %seen = load i32, ptr addrspace(3) %word
      store i32 %seen, ptr addrspace(1) %data"""
    data = np.zeros(1, np.int32)
    assembly = run(body, mcpu, data, np.int64(back), header="ptr addrspace(1) %data, i64 %back")
    assert data[0] == 7
    assert bool(re.search(r"flat_store.*offset:64", assembly)) == bool(flag)
