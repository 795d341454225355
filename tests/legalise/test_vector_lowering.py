"""Vectors, and the intrinsics that cross lanes or reach buffers, run on the emulator."""

import random

import numpy as np
import pytest
from lowering_support import evaluate, signed

import wavesmith

SHAPES = [(9, 1), (5, 7), (7, 8), (5, 16), (3, 32), (3, 40)]


@pytest.mark.parametrize(("count", "bits"), SHAPES)
def test_elements(count, bits):
    generator, element = random.Random(bits), f"i{bits}"
    type, mask = f"<{count} x {element}>", [generator.randrange(2 * count) for _ in range(count)]
    picks = ", ".join(f"i32 {pick}" for pick in mask)
    index = f"$i = urem i32 %c, {count};"
    cases = [
        (f"add {type} %a, %b", lambda a, b, c: list(map(int.__add__, a, b))),
        (f"sub {type} %a, %b", lambda a, b, c: list(map(int.__sub__, a, b))),
        (f"mul {type} %a, %b", lambda a, b, c: list(map(int.__mul__, a, b))),
        (f"xor {type} %a, %b", lambda a, b, c: list(map(int.__xor__, a, b))),
        (
            f"ashr {type} %a, splat ({element} {bits // 2})",
            lambda a, b, c: [signed(n, bits) >> bits // 2 for n in a],
        ),
        (
            f"shufflevector {type} %a, {type} %b, <{count} x i32> <{picks}>",
            lambda a, b, c: [(a + b)[pick] for pick in mask],
        ),
        (
            f"{index} $e = extractelement {type} %b, i32 $i;"
            f"insertelement {type} %a, {element} $e, i32 $i",
            lambda a, b, c: [(b if n == c % count else a)[n] for n in range(count)],
        ),
        (
            f"$t = icmp ult {type} %a, %b; select <{count} x i1> $t, {type} %a, {type} %b",
            lambda a, b, c: list(map(min, a, b)),
        ),
        (
            f"$t = trunc i32 %c to i1; select i1 $t, {type} %a, {type} %b",
            lambda a, b, c: a if c & 1 else b,
        ),
        (
            f"$s = call {element} @llvm.vector.reduce.umax({type} %b);"
            f"insertelement {type} %a, {element} $s, i32 0",
            lambda a, b, c: [max(b), *a[1:]],
        ),
    ]

    def elements(number):
        return [number >> bits * n & 2**bits - 1 for n in range(count)]

    rows = [[generator.getrandbits(n) for n in (256, 256, 32)] for _ in range(64)]
    columns = evaluate("gfx942", [type, type, "i32"], [(type, text) for text, _ in cases], rows)
    for (text, meaning), column in zip(cases, columns, strict=True):
        for (a, b, c), got in zip(rows, column, strict=True):
            assert elements(got) == [n % 2**bits for n in meaning(elements(a), elements(b), c)], (
                text
            )


@pytest.mark.parametrize(("mcpu", "element", "dtype"), [
    ("gfx942", "float", np.float32), ("gfx1100", "half", np.float16),
    ("gfx803", "half", np.float16),
])  # fmt: skip
def test_float_pairs(mcpu, element, dtype):
    type = f"<5 x {element}>"
    a, b, c = numbers = np.random.default_rng(1).integers(-20, 20, (3, 64, 5)).astype(dtype) + 0.25
    cases = [
        (f"fsub {type} %a, %b", a - b),
        (f"$n = fneg {type} %a; fmul {type} $n, %b", -a * b),
        (
            f"$m = call {type} @llvm.fabs({type} %a);"
            f"call {type} @llvm.minnum({type} $m, {type} %b)",
            np.minimum(abs(a), b),
        ),
        (
            f"$p = fmul contract {type} %a, splat ({element} 3.0);fsub contract {type} %c, $p",
            c - a * 3,
        ),
    ]
    rows = [[int.from_bytes(v.tobytes(), "little") for v in row] for row in numbers.swapaxes(0, 1)]
    columns = evaluate(mcpu, [type] * 3, [(type, text) for text, _ in cases], rows)
    for (text, wanted), column in zip(cases, columns, strict=True):
        assert column == [int.from_bytes(row.tobytes(), "little") for row in wanted], text


@pytest.mark.parametrize(("mcpu", "wave"), [("gfx942", 64), ("gfx1100", 32)])
def test_lanes(mcpu, wave):
    generator = random.Random(wave)
    values = [generator.getrandbits(64) for _ in range(wave)]
    lows = [value % 2**32 for value in values]
    odd = sum((value & 1) << lane for lane, value in enumerate(values))
    low = "$l = trunc i64 %a to i32;"
    count = "$c = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0);"
    cases = [
        ("i64", "call i64 @llvm.amdgcn.readlane(i64 %a, i32 7)", [values[7]] * wave),
        (
            "i64",
            "call i64 @llvm.amdgcn.writelane(i64 -2, i32 1, i64 %a)",
            [values[0], 2**64 - 2, *values[2:]],
        ),
        ("i64", "$t = trunc i64 %a to i1; call i64 @llvm.amdgcn.ballot(i1 $t)", [odd] * wave),
        ("i32", count + "call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 $c)", list(range(wave))),
        ("i32", low + "call i32 @llvm.amdgcn.ds.bpermute(i32 12, i32 $l)", [lows[3]] * wave),
        ("i32", low + "call i32 @llvm.amdgcn.wave.reduce.umin(i32 $l, i32 0)", [min(lows)] * wave),
        (
            "i64",
            "call i64 @llvm.amdgcn.update.dpp(i64 9, i64 %a, i32 273, i32 15, i32 15, i1 false)",
            [values[lane - 1] if lane % 16 else 9 for lane in range(wave)],
        ),
    ]
    columns = evaluate(mcpu, ["i64"], [case[:2] for case in cases], [[value] for value in values])
    assert columns == [wanted for _, _, wanted in cases]


@pytest.mark.parametrize(("mcpu", "flags"), [("gfx942", 0x27000), ("gfx1100", 0x31027000)])
def test_buffers(mcpu, flags):
    ir = f"""define amdgpu_kernel void @test(ptr addrspace(1) %p) {{
      %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %p,
        i16 0, i64 64, i32 {flags})
      %far = call i32 @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %r, i32 64, i32 0, i32 0)
      %v = call <3 x i16> @llvm.amdgcn.raw.ptr.buffer.load(
        ptr addrspace(8) %r, i32 4, i32 0, i32 0)
      call void @llvm.amdgcn.raw.ptr.buffer.store(
        <3 x i16> %v, ptr addrspace(8) %r, i32 12, i32 4, i32 0)
      %old = call i32 @llvm.amdgcn.raw.ptr.buffer.atomic.cmpswap(
        i32 %far, i32 1008, ptr addrspace(8) %r, i32 32, i32 0, i32 0)
      %fat = addrspacecast ptr addrspace(8) %r to ptr addrspace(7)
      %at = getelementptr i32, ptr addrspace(7) %fat, i32 9
      store i32 %old, ptr addrspace(7) %at
      ret void
    }}"""
    data = np.arange(1000, 1020, dtype=np.uint32)
    wanted = data.copy()
    wanted[4:6], wanted[8:10] = [1001, 1002], [0, 1008]
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True)
    wavesmith.run(code, "test", [data], global_size=(1,), local_size=(1,))
    assert data.tolist() == wanted.tolist()


@pytest.mark.parametrize(("line", "message"), [
    ("%r = call double @llvm.exp.f64(double 2.0)", "llvm.exp of a double"),
    ("%r = call i32 @llvm.amdgcn.mystery()", "intrinsic llvm.amdgcn.mystery"),
    ("%r = call i32 @llvm.amdgcn.prng.b32(i32 1)", "prng.b32 on gfx942"),
    ("%r = atomicrmw add ptr addrspace(1) %p, i128 1 monotonic", "atomic operation on i128"),
    ("%r = load atomic i32, ptr addrspace(1) %p monotonic, align 2", "atomic access of 4 bytes"),
])  # fmt: skip
def test_what_is_unsupported_is_named_with_its_line(line, message):
    type = line.split()[3] if "call" in line else "i128" if "i128" in line else "i32"
    ir = f"""define amdgpu_kernel void @test(ptr addrspace(1) %p) {{
      {line}
      store {type} %r, ptr addrspace(1) %p
      ret void
    }}"""
    with pytest.raises(wavesmith.Error, match=f"unsupported .*{message}") as raised:
        wavesmith.compile(ir, mcpu="gfx942", opt_level=0)
    assert raised.value.line == 2


@pytest.mark.parametrize("through_buffer", [False, True])
def test_loads_direct_to_lds(through_buffer):
    """Each lane's dword lands at the LDS address plus four times its number."""
    load = "global.load.lds(ptr addrspace(1) %at, ptr addrspace(3) %to, i32 4, i32 0, i32 0)"
    if through_buffer:
        load = """raw.ptr.buffer.load.lds(
          ptr addrspace(8) %r, ptr addrspace(3) %to, i32 4, i32 %offset, i32 0, i32 0, i32 0)"""
    ir = f"""@lds = addrspace(3) global [80 x i32] poison
    define amdgpu_kernel void @test(ptr addrspace(1) %p) {{
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %offset = shl i32 %lane, 2
      %at = getelementptr i8, ptr addrspace(1) %p, i32 %offset
      %to = getelementptr i32, ptr addrspace(3) @lds, i32 16
      %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(
        ptr addrspace(1) %p, i16 0, i64 256, i32 159744)
      call void @llvm.amdgcn.{load}
      %other = xor i32 %lane, 63
      %from = getelementptr i32, ptr addrspace(3) %to, i32 %other
      %v = load i32, ptr addrspace(3) %from
      store i32 %v, ptr addrspace(1) %at
      ret void
    }}"""
    data = np.arange(64, dtype=np.uint32)
    code = wavesmith.compile(ir, mcpu="gfx942", verify=True)
    wavesmith.run(code, "test", [data], global_size=(64,), local_size=(64,))
    assert data.tolist() == list(range(63, -1, -1))
