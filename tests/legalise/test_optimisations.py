"""Optimisations on and after legal form: the interpreter's answers, and less work."""

import random
import re

import numpy as np
import pytest

import wavesmith

LANES = 64
FRAME = """
@lds = addrspace(3) global [4096 x i32] poison
define amdgpu_kernel void @k(ptr1 noalias %out, ptr1 noalias %in, i32 %s, i32 %t) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %to = getelementptr i32, ptr1 %out, i32 %id
  %middle = getelementptr i32, ptr1 %in, i32 4096
  {body}
  store i32 %r, ptr1 %to
  ret void
}}
"""


def checked(mcpu, lines, s=0, t=0, **options):
    """The code, once it has agreed with the interpreter."""
    ir = re.sub(r"\bptr(\d)", r"ptr addrspace(\1)", FRAME.format(body="\n".join(lines)))
    data = np.random.default_rng(0).integers(2**32, size=8192, dtype=np.uint32)
    arguments = [np.zeros(LANES, np.uint32), data, np.int32(s), np.int32(t)]
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True, **options)
    report = wavesmith.check(ir, code=code, inputs=wavesmith.Inputs(arguments, (LANES,), (LANES,)))
    assert report, report
    assert report.kernels["k"].tally.exact >= 4 * LANES
    return code


def strided_sum(rows, flag):
    """Adds up `middle[(t + row) * s + id]`."""
    lines = ["%sum0 = add i32 %id, 0"]
    for n, row in enumerate(rows):
        lines += [
            f"%row{n} = add {flag} i32 %t, {row}",
            f"%start{n} = mul {flag} i32 %row{n}, %s",
            f"%index{n} = add {flag} i32 %start{n}, %id",
            f"%at{n} = getelementptr i32, ptr1 %middle, i32 %index{n}",
            f"%item{n} = load i32, ptr1 %at{n}",
            f"%sum{n + 1} = xor i32 %sum{n}, %item{n}",
        ]
    return [*lines, f"%r = add i32 %sum{len(rows)}, 1"]


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
@pytest.mark.parametrize("seed", range(4))
def test_rows_in_any_order(mcpu, seed):
    generator = random.Random(seed)
    step = generator.choice([1, 2, -3])
    rows = [step * n + generator.choice([0, 0, 0, 1]) for n in range(8)]
    checked(mcpu, strided_sum(rows, "nsw"), generator.choice([-70, 3, 65]), generator.randrange(9))


def test_each_row_is_one_addition_from_the_last():
    assembly = checked("gfx942", strided_sum(range(8), "nsw"), -70, 2).assembly
    assert len(re.findall(r"\sv_(?:lshl_add_u64|mad_i64|ashr|add_u32|mul)", assembly)) <= 11


def test_indices_that_may_wrap_are_not_chained():
    """Each step of the index is 2 ** 32, which moves no address."""
    checked("gfx942", strided_sum(range(0, 32, 4), ""), 1 << 30, 4)


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
def test_work_for_one_branch_is_done_there(mcpu):
    lines = [
        "%own = getelementptr i32, ptr1 %in, i32 %id",
        "%x = load i32, ptr1 %own",
        "%reversed = call i32 @llvm.bitreverse.i32(i32 %x)",
        "%wanted = icmp sgt i32 %s, 0",
        "br i1 %wanted, label %then, label %end",
        "then:",
        "store i32 %reversed, ptr1 %own",
        "br label %end",
        "end:",
        "%r = add i32 %id, %t",
    ]
    assembly = checked(mcpu, lines, 1).assembly
    assert assembly.index("s_cbranch") < assembly.index("v_bfrev")


@pytest.mark.parametrize("overwritten", [False, True])
def test_lds_loads_sink_instead_of_spilling_but_never_past_a_store(overwritten):
    count, lines = 48, ["%own = getelementptr [64 x i32], ptr3 @lds, i32 %id"]
    for n in range(count):
        lines += [
            f"%p{n} = getelementptr i32, ptr3 %own, i32 {n}",
            f"%w{n} = mul i32 %id, {n + 3}",
            f"store volatile i32 %w{n}, ptr3 %p{n}",
        ]
    lines += ["call void @llvm.amdgcn.s.barrier()"]
    lines += [f"%v{n} = load i32, ptr3 %p{n}" for n in range(count)]
    before, total = "entry", "%t"
    for n in range(0, count, 4):
        lines += [f"%c{n} = icmp sgt i32 %s, {n}", f"br i1 %c{n}, label %do{n}, label %next{n}"]
        lines += [f"do{n}:", f"%a{n - 1} = add i32 {total}, 1"]
        lines += [f"%a{k} = mul i32 %a{k - 1}, %v{k}" for k in range(n, n + 3)]
        lines += [f"%b{n} = xor i32 %a{n + 2}, %v{n + 3}", f"store volatile i32 %b{n}, ptr1 %to"]
        lines += [f"store i32 7, ptr3 %p{(n + 7) % count}"] * overwritten
        lines += [f"br label %next{n}", f"next{n}:"]
        lines += [f"%total{n} = phi i32 [{total}, %{before}], [%b{n}, %do{n}]"]
        before, total = f"next{n}", f"%total{n}"
    code = checked("gfx942", [*lines, f"%r = add i32 {total}, 0"], 100, max_vgprs=32)
    assert (code.kernels["k"].scratch_bytes > 0) == overwritten


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("trips", [96, 97, 102])
def test_a_loop_with_a_masked_load(mcpu, trips):
    lines = [
        "%variable = alloca i32, addrspace(5)",  # which marks this as unoptimised input
        "store i32 %id, ptr5 %variable",
        "br label %loop",
        "loop:",
        "%i = phi i32 [0, %entry], [%next, %latch]",
        "%sum = phi i32 [0, %entry], [%r, %latch]",
        "%index = sub i32 %i, %id",
        "%inside = icmp sge i32 %index, 0",
        "br i1 %inside, label %load, label %latch",
        "load:",
        "%at = getelementptr i32, ptr1 %in, i32 %index",
        "%loaded = load i32, ptr1 %at",
        "br label %latch",
        "latch:",
        "%item = phi i32 [%loaded, %load], [1, %loop]",
        "%r = add i32 %sum, %item",
        "%next = add nsw i32 %i, 1",
        f"%more = icmp slt i32 %next, {trips}",
        "br i1 %more, label %loop, label %end",
        "end:",
    ]
    assert (checked(mcpu, lines).assembly.count("global_load") > 1) == (trips != 97)


def test_two_halves_are_loaded_into_one_register():
    lines = [
        "%low.at = getelementptr i16, ptr1 %in, i32 %id",
        "%high.at = getelementptr i16, ptr1 %low.at, i32 %s",
        "%low = load i16, ptr1 %low.at",
        "%high = load i16, ptr1 %high.at",
        "%one = insertelement <2 x i16> poison, i16 %low, i32 0",
        "%two = insertelement <2 x i16> %one, i16 %high, i32 1",
        "%r = bitcast <2 x i16> %two to i32",
    ]
    assembly = checked("gfx1100", lines, 77).assembly
    assert "global_load_d16_hi_b16" in assembly
    assert assembly.count("vmcnt") == 1


@pytest.mark.parametrize("cast", ["sext", "zext"])
def test_a_wide_mad_never_writes_over_its_sources_on_gfx1100(cast):
    lines = ["%x0 = mul i32 %id, %s"]
    for n in range(4):
        lines += [
            f"%low{n} = srem i32 %x{n}, 1024" if cast == "sext" else f"%low{n} = or i32 %x{n}, 0",
            f"%wide{n} = {cast} i32 %low{n} to i64",
            f"%product{n} = mul i64 %wide{n}, 1234567",
            f"%sum{n} = add i64 %product{n}, {f'%sum{n - 1}' if n else 5}",
            f"%high{n} = lshr i64 %sum{n}, 20",
            f"%x{n + 1} = trunc i64 %high{n} to i32",
        ]
    assembly = checked("gfx1100", [*lines, "%r = add i32 %x4, 0"], 987654321).assembly
    mads = re.findall(r"v_mad_[iu]64_[iu]32 v\[(\d+):(\d+)\], (.*)", assembly)
    assert len(mads) == 4
    for low, high, sources in mads:
        assert not {low, high} & set(re.findall(r"(?<=v)\d+|(?<=v\[)\d+|(?<=:)\d+", sources))


TWO_DWORDS = [
    "%own = getelementptr <2 x i32>, ptr1 %in, i32 %id",
    "%both = load <2 x i32>, ptr1 %own",
    "%x = extractelement <2 x i32> %both, i32 0",
    "%y = extractelement <2 x i32> %both, i32 1",
]


@pytest.mark.parametrize("mcpu", ["gfx704", "gfx942", "gfx1100"])
@pytest.mark.parametrize("seed", range(8))
def test_any_four_bytes_of_two_dwords_are_one_permute(mcpu, seed):
    order = ", ".join(f"i32 {n}" for n in random.Random(seed).sample([*range(8), 8, 9], 4))
    lines = [
        *TWO_DWORDS,
        "%bytes = bitcast <2 x i32> %both to <8 x i8>",
        "%constants = insertelement <8 x i8> zeroinitializer, i8 -1, i32 1",
        f"%four = shufflevector <8 x i8> %bytes, <8 x i8> %constants, <4 x i32> <{order}>",
        "%r = bitcast <4 x i8> %four to i32",
    ]
    work = checked(mcpu, lines).assembly.partition("vmcnt")[2].partition("_store_")[0]
    assert mcpu == "gfx704" or len(re.findall(r"\sv_(?!lshlrev_b32\w* v\d+, 2,)", work)) <= 3


def test_bytes_of_two_halves_that_share_a_register():
    lines = [
        "%low.at = getelementptr i16, ptr1 %in, i32 %id",
        "%high.at = getelementptr i16, ptr1 %low.at, i32 %s",
        "%low = load i16, ptr1 %low.at",
        "%high = load i16, ptr1 %high.at",
        "%one = insertelement <2 x i16> poison, i16 %low, i32 0",
        "%two = insertelement <2 x i16> %one, i16 %high, i32 1",
        "%pair = bitcast <2 x i16> %two to i32",
        "%moved = lshr i32 %pair, 8",
        "%top = shl i32 %id, 24",
        "%r = or i32 %moved, %top",
    ]
    checked("gfx1100", lines, 77)


@pytest.mark.parametrize(
    ("mcpu", "size", "whole", "is_shared"),
    [
        ("gfx1100", (32, 4), "true", True),
        ("gfx1100", (32, 4), "false", False),
        ("gfx1100", (16, 8), "true", False),
        ("gfx942", (32, 4), "true", False),
        ("gfx942", (64, 2), "true", True),
    ],
)
def test_an_id_that_a_wave_shares_is_scalar(mcpu, size, whole, is_shared):
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) noalias %out, ptr addrspace(4) %in)
        "uniform-work-group-size"="{whole}" !reqd_work_group_size !0 {{
      %x = call i32 @llvm.amdgcn.workitem.id.x()
      %y = call i32 @llvm.amdgcn.workitem.id.y()
      %from = getelementptr i32, ptr addrspace(4) %in, i32 %y
      %item = load i32, ptr addrspace(4) %from
      %to = getelementptr [{size[0]} x i32], ptr addrspace(1) %out, i32 %y, i32 %x
      store i32 %item, ptr addrspace(1) %to
      ret void
    }}
    !0 = !{{i32 {size[0]}, i32 {size[1]}, i32 1}}"""
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True)
    out, data = np.zeros(size[::-1], np.int32), np.arange(5, 5 + size[1], dtype=np.int32)
    wavesmith.run(code, "k", [out, data], global_size=size, local_size=size)
    assert (out == data[:, None]).all()
    assert ("global_load" not in code.assembly) == is_shared


@pytest.mark.parametrize("mcpu", ["gfx704", "gfx942", "gfx1100"])
def test_exp2_around_the_denormals(mcpu):
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %p) {
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr float, ptr addrspace(1) %p, i32 %id
      %x = load float, ptr addrspace(1) %at
      %y = call float @llvm.exp2.f32(float %x)
      store float %y, ptr addrspace(1) %at
      ret void
    }"""
    edges = [-126 + n * 2.0**-17 for n in (-2, -1, 0, 1)] + [-1e38, 1e38, np.inf, -np.inf, np.nan]
    x = np.array([*edges, *np.linspace(-152, -120, 200), 0, 1e-30, 127.5], np.float32)
    with np.errstate(all="ignore"):
        wanted = np.exp2(x.astype(float)).astype(np.float32)
    wavesmith.run(wavesmith.compile(ir, mcpu=mcpu), "k", [x], (len(x),), (len(x),))
    assert np.isnan(x[8]) and np.isnan(wanted[8])
    ulps = np.delete(x.view(np.int32) - wanted.view(np.int32), 8)
    assert abs(ulps).max() <= 1


def test_products_advance_together_instead_of_holding_every_operand():
    """Each sum is written as a chain of its own, which would keep all 128 factors alive."""
    lines = ["%own = getelementptr [64 x i32], ptr3 @lds, i32 %id"]
    lines += [f"%p{n} = getelementptr i32, ptr3 %own, i32 {n}" for n in range(128)]
    lines += [f"%v{n} = load float, ptr3 %p{n}" for n in range(128)]
    for cell in range(16):
        total = "0.0"
        for k in range(16):
            factors = f"float %v{8 * k + cell % 4}, float %v{8 * k + 4 + cell // 4}"
            lines += [f"%c{cell}.{k} = call float @llvm.fma.f32({factors}, float {total})"]
            total = f"%c{cell}.{k}"
    lines += [f"store float %c{cell}.15, ptr3 %p{cell}" for cell in range(16)]
    ir = FRAME.format(body="\n".join([*lines, "%r = add i32 %id, 0"]))
    code = wavesmith.compile(re.sub(r"\bptr(\d)", r"ptr addrspace(\1)", ir), mcpu="gfx1100")
    assert code.kernels["k"].occupancy == 16


def test_a_loop_that_loses_its_entry_is_not_folded_into_itself():
    text = """br i1 false, label %head, label %end
    head:
      %i = phi i32 [%id, %entry], [%next, %latch]
      store i32 %i, ptr1 %to
      br label %latch
    latch:
      %next = add i32 %i, 0
      %again = icmp ult i32 %next, %s
      br i1 %again, label %head, label %end
    end:
      %r = phi i32 [%id, %entry], [%next, %latch]"""
    checked("gfx942", [text])


@pytest.mark.parametrize(
    "journey",
    [
        """%a = alloca {ptr1, [2 x ptr]}, addrspace(5)
        store ptr1 %to, ptr5 %a
        %odd = and i32 %id, 1
        %slot = getelementptr {ptr1, [2 x ptr]}, ptr5 %a, i32 0, i32 1, i32 %odd
        store ptr %flat, ptr5 %slot""",
        """%a = alloca {ptr1}, addrspace(5)
        %slot = alloca {ptr1}, addrspace(5)
        store ptr %flat, ptr5 %a
        call void @llvm.memcpy(ptr5 %slot, ptr5 %a, i32 8, i1 false)""",
    ],
    ids=["beside a global one", "in a union with a global one"],
)
def test_a_promoted_flat_pointer_still_reaches_lds(journey):
    lines = [
        "%own = getelementptr i32, ptr3 @lds, i32 %id",
        "store i32 %id, ptr3 %own",
        "%flat = addrspacecast ptr3 %own to ptr",
        journey,
        "%back = load ptr, ptr5 %slot",
        "%r = load i32, ptr %back",
    ]
    checked("gfx942", lines)


def test_a_sum_that_wraps_takes_no_flag_from_an_equal_one():
    text = """%wide = zext i32 %id to i64
      %above = add i32 %s, 1
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %next = add nsw i32 %i, 1
      %promised = add nsw i32 %next, %s
      %plain = add i32 %above, %i
      %is_first = icmp eq i32 %i, 0
      %kept = select i1 %is_first, i32 %promised, i32 0
      store i32 %kept, ptr1 %to
      %extended = sext i32 %plain to i64
      %sum = add i64 %extended, %wide
      %again = icmp slt i32 %next, %t
      br i1 %again, label %loop, label %end
    end:
      %high = lshr i64 %sum, 32
      %r = trunc i64 %high to i32"""
    checked("gfx942", [text], s=2**31 - 100, t=120)


def test_an_attribute_in_quotes_is_no_keyword():
    fill = 'call void @llvm.memset(ptr1 "align"="any" %to, i8 1, i32 4, i1 false)'
    checked("gfx942", [fill, "%r = load i32, ptr1 %to"])
