"""Shortcuts give the right value on the rare inputs that come nearest to breaking them."""

import numpy as np

import wavesmith


def run(body, mcpu, given):
    """The body turns `%a` into `%result`. Both have 64 bits."""
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %data) {{
    entry:
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr i64, ptr addrspace(1) %data, i32 %id
      %a = load i64, ptr addrspace(1) %at
      {body}
      store i64 %result, ptr addrspace(1) %at
      ret void
    }}"""
    data = np.array(given, np.uint64)
    code = wavesmith.compile(ir, mcpu, verify=True)
    wavesmith.run(code, "k", [data], (len(data),), (len(data),))
    return data.tolist()


def test_a_frozen_sum_is_checked_as_it_wrapped():
    """Whatever a frozen sum is, it is below the bound or not, as each of its uses must agree."""
    lines = ["%wrong0 = add i64 0, 0", "%bound = zext i32 %id to i64"]
    for k in range(1, 13):
        lines += [
            f"%sum{k} = add nuw i64 %a, {k}",
            f"%index{k} = freeze i64 %sum{k}",
            f"%fits{k} = icmp ult i64 %index{k}, %bound",
            f"%is_zero{k} = icmp eq i64 %index{k}, 0",
            f"%differ{k} = xor i1 %fits{k}, %is_zero{k}",
            f"%count{k} = zext i1 %differ{k} to i64",
            f"%wrong{k} = add i64 %wrong{k - 1}, %count{k}",
        ]
    lines.append("%result = add i64 %wrong12, 0")
    assert run("\n".join(lines), "gfx942", [0, 2**64 - 5])[1] == 0  # where the bound is 1


def test_a_dot_product_of_floats_is_no_small_integer():
    body = """%bytes = trunc i64 %a to i32
      %float = call float @llvm.amdgcn.dot4.f32.fp8.fp8(i32 %bytes, i32 %bytes, float 0.0)
      %bits = bitcast float %float to i32
      %sum = call i32 @llvm.amdgcn.udot4(i32 %bytes, i32 %bytes, i32 %bits, i1 false)
      %thrice = mul i32 %sum, 7
      %result = zext i32 %thrice to i64"""
    one = 0x38
    assert run(body, "gfx1201", [one]) == [7 * (0x3F800000 + one * one) % 2**32]
