"""Strength reduction, counters, partial unrolling and pairing: right answers, and less work."""

import random
import re

import numpy as np
import pytest
from lowering_support import signed

import wavesmith

LANES = 4


def launch(mcpu, body, arrays, scalars=()):
    ir = f"""define amdgpu_kernel void @test(ptr %out, ptr %in, i32 %s, i32 %t) {{
    entry:
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      {body}
      ret void
    }}"""
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True)
    arguments = [*arrays, *[np.int32(n) for n in scalars or (0, 0)]]
    wavesmith.run(code, "test", arguments, global_size=(LANES,), local_size=(LANES,))
    return code.assembly


def loop_of(assembly):
    return re.search(r"^(\.LBB\w+):.*s_cbranch_\w+ \1$", assembly, re.S | re.M).group()


@pytest.mark.parametrize("seed", range(24))
def test_addresses_in_counted_loops(seed):
    """Sums the addresses themselves, so that indices may be huge and may wrap where unflagged."""
    generator = random.Random(seed)
    start, step = generator.choice([0, 0, 3, -4]), generator.choice([1, 1, 2, 3, 8])
    trips = generator.choice([7, 96, 101])
    counters = [start + step * n for n in range(trips)]
    s, t = generator.choice([5, -7, 2**22, 2**29 + 1]), generator.choice([9, -20, 2**31 - 50])
    test = generator.choice(["ne", "slt", "ult"] if start >= 0 else ["ne", "slt"])
    lines, sums = [], [0] * LANES
    for copy in range(3):
        k, cast = generator.randrange(4), generator.choice(["sext", "sext", "zext"])
        values = [[i, lane] for lane in range(LANES) for i in counters]
        steps = [("add", k), generator.choice([("mul", "%s"), ("shl", 3)]), ("add", "%lane")]
        previous = "%i"
        for place, (name, operand) in enumerate([*steps, ("add", "%t")]):
            exact = []
            for row in values:
                n = {"%s": s, "%t": t, "%lane": row[1]}.get(operand, operand)
                exact.append({"add": row[0] + n, "mul": row[0] * n, "shl": row[0] * 8}[name])
                row[0] = signed(exact[-1], 32)
            flag = "nsw" * (exact == [row[0] for row in values] and generator.randrange(8) > 0)
            lines.append(f"%x{copy}.{place} = {name} {flag} i32 {previous}, {operand}")
            previous = f"%x{copy}.{place}"
        lines += [
            f"%w{copy} = {cast} i32 {previous} to i64",
            f"%p{copy} = getelementptr i32, ptr %far, i64 %w{copy}",
            f"%a{copy} = ptrtoint ptr %p{copy} to i64",
            f"%sum{copy + 1} = add i64 %sum{copy}, %a{copy}",
        ]
        for index, lane in values:
            sums[lane] += t + 4 * (index if cast == "sext" else index % 2**32)
    inner = "\n".join(lines)
    body = f"""%base = sext i32 %t to i64
      %far = inttoptr i64 %base to ptr
      br label %loop
    loop:
      %i = phi i32 [{start}, %entry], [%next, %loop]
      %sum0 = phi i64 [0, %entry], [%sum3, %loop]
      {inner}
      %next = add {generator.choice(["", "nsw"])} i32 %i, {step}
      %more = icmp {test} i32 %next, {start + step * trips}
      br i1 %more, label %loop, label %done
    done:
      %to = getelementptr i64, ptr %out, i32 %lane
      store i64 %sum3, ptr %to"""
    out = np.zeros(LANES, np.int64)
    launch("gfx942", body, [out, out.copy()], (s, t))
    assert out.tolist() == sums


SUM = """%row = mul nsw i32 %lane, %s
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %sum = phi i32 [0, %entry], [%more.sum, %loop]
      %step = mul nsw i32 %i, STRIDE
      %index = add nsw i32 %step, %row
      %at = getelementptr inbounds i32, ptr %in, i32 %index
      %item = load i32, ptr %at
      %more.sum = add i32 %sum, %item
      %next = add nsw i32 %i, 1
      %more = icmp slt i32 %next, BOUND
      br i1 %more, label %loop, label %done
    done:
      %to = getelementptr i32, ptr %out, i32 %lane
      store i32 %more.sum, ptr %to"""


def test_a_strided_loop_steps_a_pointer():
    data, out = np.arange(64, dtype=np.int32), np.zeros(LANES, np.int32)
    body = SUM.replace("STRIDE", "%t").replace("BOUND", "%t")
    loop = loop_of(launch("gfx942", body, [out, data], (2, 5)))
    assert out.tolist() == [data[2 * lane :: 5][:5].sum() for lane in range(LANES)]
    assert not re.search("_mul_|_mad_|ashr", loop)


def test_a_dense_loop_is_unrolled_and_its_loads_merged():
    data, out = np.arange(LANES * 96, dtype=np.int32), np.zeros(LANES, np.int32)
    body = SUM.replace("STRIDE", "1").replace("BOUND", "96")
    loop = loop_of(launch("gfx942", body, [out, data], (96, 0)))
    assert out.tolist() == data.reshape(LANES, 96).sum(1).tolist()
    assert re.findall(r"global_load_\w+", loop) == ["global_load_dwordx4"] * 4


@pytest.mark.parametrize(("type", "dtype"), [("half", np.float16), ("float", np.float32)])
@pytest.mark.parametrize("seed", range(4))
def test_pairing(type, dtype, seed):
    """Four accumulators go through like steps, with stores and odd operands in the way."""
    generator = random.Random(seed)
    data = np.random.default_rng(seed).integers(-3, 4, (LANES, 4)).astype(dtype)
    vector, wanted = f"<4 x {type}>", np.zeros((LANES, 8), dtype)
    lines = [f"%a{n}.0 = phi {type} [%v{n}, %entry], [%a{n}.3, %loop]" for n in range(4)]
    plan = []
    for step in range(3):
        name = generator.choice(["fadd", "fsub", "fmul"])
        for n in range(4):
            other = generator.choice([n, n, n, n ^ 1, 3]) if seed else n
            lines.append(f"%a{n}.{step + 1} = {name} {type} %a{n}.{step}, %v{other}")
            is_stored = seed > 1 and (step, n) == (1, 0)
            lines += [f"store volatile {type} %a0.2, ptr %extra"] * is_stored
            plan.append((name, n, other, is_stored))
    totals = data.copy()
    for name, n, other, is_stored in plan * 2:
        function = {"fadd": np.add, "fsub": np.subtract, "fmul": np.multiply}[name]
        totals[:, n] = function(totals[:, n], data[:, other])
        wanted[:, 4] = totals[:, 0] if is_stored else wanted[:, 4]
    wanted[:, :4] = totals
    elements = [f"%v{n} = extractelement {vector} %v, i32 {n}" for n in range(4)]
    results = [
        f"%r{n + 1} = insertelement {vector} {f'%r{n}' if n else 'poison'}, {type} %a{n}.3, i32 {n}"
        for n in range(4)
    ]
    body = "\n".join([
        f"%from = getelementptr {vector}, ptr %in, i32 %lane",
        f"%to = getelementptr [8 x {type}], ptr %out, i32 %lane",
        f"%extra = getelementptr {type}, ptr %to, i32 4",
        f"%v = load {vector}, ptr %from", *elements, "br label %loop", "loop:",
        "%i = phi i32 [0, %entry], [%next, %loop]", *lines,
        "%next = add i32 %i, 1", "%more = icmp slt i32 %next, %s",
        "br i1 %more, label %loop, label %done", "done:", *results, f"store {vector} %r4, ptr %to",
    ])  # fmt: skip
    out = np.zeros_like(wanted)
    loop = loop_of(launch("gfx942", body, [out, data], (2, 0)))
    assert out.tolist() == wanted.tolist()
    if seed == 0:
        assert len(re.findall(r"\sv_", loop)) == len(re.findall(r"v_pk_\w+_f\d+", loop)) == 6
