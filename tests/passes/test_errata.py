"""Compiled code avoids the errata, and the emulator does what the hardware was measured to do."""

import re

import numpy as np
import pytest

import wavesmith

SOURCES = ["%a", "%b", "%c", "%d", "%e", "%f"]
FLAT_SCRATCH = """
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %own) {{
  %slot = alloca {type}, align 16, addrspace(5)
  %private = addrspacecast ptr addrspace(5) %slot to ptr
  %global = addrspacecast ptr addrspace(1) %out to ptr
  %is_own = icmp ne i32 %own, 0
  %p = select i1 %is_own, ptr %private, ptr %global
  %v = load {type}, ptr addrspace(1) %out
  store {how} {type} %v, ptr %p {ordering}, align 16
  %w = load {how} {type}, ptr %p {ordering}, align 16
  %sum = add {type} %w, %v
  store {type} %sum, ptr addrspace(1) %out
  ret void
}}"""


def halves_of_pairs(mcpu):
    """The first two sources of both halves of each dual-issue pair, in code with many."""
    lines = [
        f"%x{m}{n} = fsub float {a}, {b}\nstore volatile float %x{m}{n}, ptr addrspace(3) null"
        for m, a in enumerate(SOURCES)
        for n, b in enumerate(SOURCES)
    ]
    sums, stores = zip(*[line.split("\n") for line in lines], strict=True)
    body = "\n".join([*sums, *stores])
    arguments = ", ".join(f"float {name}" for name in SOURCES)
    assembly = wavesmith.compile(
        f"define void @f({arguments}) {{\n{body}\nret void }}", mcpu
    ).assembly
    pattern = r"v_dual_\w+ v\d+, v(\d+), v(\d+) :: v_dual_\w+ v\d+, v(\d+), v(\d+)"
    return np.array(re.findall(pattern, assembly), int)


@pytest.mark.parametrize(
    ("mcpu", "bug"), [("gfx1100", True), ("gfx1151", True), ("gfx1201", False)]
)
def test_dual_issue_sources_differ_in_parity(mcpu, bug):
    pairs = halves_of_pairs(mcpu)
    assert len(pairs) > 4
    assert ((pairs[:, :2] ^ pairs[:, 2:]) & 1).all() == bug


@pytest.mark.parametrize("mcpu", ["gfx701", "gfx803", "gfx900"])
@pytest.mark.parametrize(
    ("type", "how", "ordering"), [("<2 x i64>", "volatile", ""), ("i64", "atomic", "seq_cst")]
)
@pytest.mark.parametrize("own", [0, 1])
def test_a_wide_flat_access_may_reach_scratch(mcpu, type, how, ordering, own):
    code = wavesmith.compile(FLAT_SCRATCH.format(type=type, how=how, ordering=ordering), mcpu)
    out = np.array([3 << 32 | 1, 5], np.uint64)
    wavesmith.run(code, "k", [out, np.int32(own)], (1,), (1,))
    assert out.tolist() == [6 << 32 | 2, 5 if type == "i64" else 10]


def test_the_emulator_refuses_such_an_access():
    text = FLAT_SCRATCH.format(type="i64", how="volatile", ordering="")
    text = text.replace("align 16\n  %sum", "align 16, !noalias.addrspace !{i32 5, i32 6}\n  %sum")
    arguments = [np.zeros(2, np.uint64), np.int32(1)]
    with pytest.raises(wavesmith.Fault, match="at most a dword"):
        wavesmith.run(wavesmith.compile(text, "gfx803"), "k", arguments, (1,), (1,))


@pytest.mark.parametrize("mcpu", ["gfx1100", "gfx1200"])
def test_a_bf16_dot_product_is_cut_short(mcpu):
    text = """define amdgpu_kernel void @k(ptr addrspace(1) %io) {
      %a = load volatile <2 x bfloat>, ptr addrspace(1) %io
      %r = call bfloat @llvm.amdgcn.fdot2.bf16.bf16(
        <2 x bfloat> %a, <2 x bfloat> <bfloat 1.5, bfloat 0.0>, bfloat 0.0)
      store bfloat %r, ptr addrspace(1) %io
      ret void
    }"""
    for sign in (0, 0x8000):
        io = np.array([0x3FC1 | sign, 0], np.uint16)  # 1.5078125 * 1.5 is nearer to 0x4011
        wavesmith.run(wavesmith.compile(text, mcpu), "k", [io], (1,), (1,))
        assert io[0] == 0x4010 | sign


@pytest.mark.parametrize(
    ("product", "expected"),
    [
        ("call float @llvm.fma.f32(float %wide, float %x, float %x)", 2.0**24 + 16),
        (
            'call float asm "v_fma_mix_f32 $0, $1, $2, $2 op_sel_hi:[1,0,0]", '
            '"=v,v,v"(half %h, float %x)',
            2.0**24,
        ),
    ],
)
def test_a_denormal_half_survives_where_floats_are_flushed(product, expected):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %io, float %x) #0 {{
      %h = load volatile half, ptr addrspace(1) %io
      %wide = fpext half %h to float
      %r = {product}
      store float %r, ptr addrspace(1) %io
      ret void
    }}
    attributes #0 = {{ "denormal-fp-math-f32"="preserve-sign,preserve-sign" }}"""
    io = np.array([16], np.uint32)  # 2 ** -20, as a half
    wavesmith.run(wavesmith.compile(text, "gfx942"), "k", [io, np.float32(2**24)], (1,), (1,))
    assert io.view(np.float32)[0] == expected


@pytest.mark.parametrize("mcpu", ["gfx90a", "gfx942", "gfx1100", "gfx1151", "gfx1201"])
def test_an_atomic_sum_keeps_denormals_unless_it_may_ignore_them(mcpu):
    text = """define amdgpu_kernel void @k(ptr addrspace(1) %io, float %x) {
      atomicrmw fadd ptr addrspace(1) %io, float %x monotonic, !amdgpu.no.fine.grained.memory !{}
      ret void
    }"""
    io = np.array([5], np.uint32)
    wavesmith.run(wavesmith.compile(text, mcpu), "k", [io, io.view(np.float32)[0]], (1,), (1,))
    assert io[0] == 10
    careless = text.replace("!{}", "!{}, !amdgpu.ignore.denormal.mode !{}")
    assert "global_atomic_add_f32" in wavesmith.compile(careless, mcpu).assembly
