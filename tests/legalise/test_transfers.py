"""gfx1250's copies between memory and LDS, and its other ways to move and convert data."""

import ml_dtypes
import numpy as np
import pytest
from both_compilers import COMPILERS, INTERPRETER, LANES, kernel, ours, run

import wavesmith

MCPU = "gfx1250"
RUNNERS = [*COMPILERS, INTERPRETER]
IDS = np.arange(LANES)
ROWS = np.random.default_rng(0).integers(1 << 32, size=(LANES, 32), dtype=np.uint32)
LDS = "@lds = addrspace(3) global [1024 x i32] poison, align 16"
OWN = "%own = getelementptr [4 x i32], ptr addrspace(3) @lds, i32 %id\n"
READ = "%v = load <4 x i32>, ptr addrspace(3) %own\nstore <4 x i32> %v, ptr addrspace(1) %out"
ZERO = "store <4 x i32> zeroinitializer, ptr addrspace(3) %own\n"
SETTLE = "call void @llvm.amdgcn.s.wait.dscnt(i16 0)\n"


def copy(bits, offset=0):
    operands = f"ptr addrspace(1) %in, ptr addrspace(3) %own, i32 {offset}, i32 0"
    return f"call void @llvm.amdgcn.global.load.async.to.lds.b{bits}({operands})\n"


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("bits", "offset"), [(8, 5), (32, 4), (64, 8), (128, 0)])
def test_a_copy_to_lds(runner, bits, offset):
    wait = "call void @llvm.amdgcn.s.wait.asynccnt(i16 0)\n"
    made = run(
        runner, kernel(OWN + ZERO + SETTLE + copy(bits, offset) + wait + READ, LDS), MCPU, ROWS
    )
    wanted, place = np.zeros((LANES, 16), np.uint8), slice(offset, offset + bits // 8)
    wanted[:, place] = ROWS.view(np.uint8)[:, place]
    assert (made[:, :4] == wanted.view(np.uint32)).all()


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_address_in_lds_wraps(runner):
    """Later LLVM moves it back by the offset that it wants for the address in memory."""
    body = f"""{OWN}%before = getelementptr i8, ptr addrspace(3) %own, i32 -64
      {copy(128, 64).replace("%own", "%before")}call void @llvm.amdgcn.s.wait.asynccnt(i16 0)
      {READ}"""
    assert (run(runner, kernel(body, LDS), MCPU, ROWS)[:, :4] == ROWS[:, 16:20]).all()


def test_a_copy_that_is_not_waited_for_faults():
    with pytest.raises(wavesmith.Error, match="asynccnt"):
        run(ours, kernel(OWN + copy(128) + READ, LDS), MCPU, ROWS)


def test_a_mark_becomes_a_count():
    later = copy(32, 512).replace("%in", "%ins")
    mark = "call void @llvm.amdgcn.asyncmark()\n"
    wait = "call void @llvm.amdgcn.wait.asyncmark(i16 1)\n"
    text = kernel(OWN + copy(128) + mark + later + later + mark + wait + READ, LDS)
    assert "s_wait_asynccnt 0x2" in ours(text, MCPU).assembly
    assert (run(ours, text, MCPU, ROWS)[:, :4] == ROWS[:, :4]).all()


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_copy_from_lds(runner):
    body = f"""{OWN}%v = load <4 x i32>, ptr addrspace(1) %in
      store <4 x i32> %v, ptr addrspace(3) %own
      {SETTLE}call void @llvm.amdgcn.global.store.async.from.lds.b128(ptr addrspace(1) %out,
        ptr addrspace(3) %own, i32 0, i32 0)
      call void @llvm.amdgcn.s.wait.asynccnt(i16 0)"""
    assert (run(runner, kernel(body, LDS), MCPU, ROWS)[:, :4] == ROWS[:, :4]).all()


def tile(name, pointer, extents, sides):
    """Moves a tile of dwords between the start of LDS and a tensor whose rows have 32."""
    shape = 2 << 16 | extents[0] << 48 | extents[1] << 80 | sides[0] << 112 | sides[1] << 128
    dwords = np.frombuffer((shape | 32 << 160).to_bytes(32, "little"), np.int32)
    second = ", ".join(f"i32 {each}" for each in dwords)
    way = "load.to" if name == "load" else "store.from"
    return f"""%{name}.bits = ptrtoint ptr addrspace(1) {pointer} to i64
      %{name}.typed = or i64 %{name}.bits, -9223372036854775808
      %{name}.lds = ptrtoint ptr addrspace(3) @lds to i64
      %{name}.high = shl i64 %{name}.lds, 32
      %{name}.on = or i64 %{name}.high, 1
      %{name}.half = insertelement <2 x i64> poison, i64 %{name}.on, i32 0
      %{name}.pair = insertelement <2 x i64> %{name}.half, i64 %{name}.typed, i32 1
      %{name}.first = bitcast <2 x i64> %{name}.pair to <4 x i32>
      call void @llvm.amdgcn.tensor.{way}.lds.d2(<4 x i32> %{name}.first,
        <8 x i32> <{second}>, i32 0)
      call void @llvm.amdgcn.s.wait.tensorcnt(i16 0)
    """


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_tile_is_cut_to_its_tensor(runner):
    """What is outside is loaded as zeros, and is not stored."""
    body = tile("load", "%ins", (6, 13), (8, 16)) + tile("store", "%outs", (15, 7), (16, 8))
    loaded, wanted = np.zeros((16, 8), np.uint32), np.zeros_like(ROWS)
    loaded[:13, :6] = ROWS[:13, :6]
    wanted[:7, :15] = loaded.reshape(8, 16)[:7, :15]
    assert (run(runner, kernel(body, LDS), MCPU, ROWS) == wanted).all()


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_tile_that_is_all_outside(runner):
    body = tile("load", "%ins", (0, 0), (8, 2)) + tile("store", "%outs", (0, 4), (8, 4))
    assert not run(runner, kernel(body, LDS), MCPU, ROWS).any()


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_transposing_load(runner):
    body = f"""{OWN}%v = load <4 x i32>, ptr addrspace(1) %in
      store <4 x i32> %v, ptr addrspace(3) %own
      fence syncscope("workgroup") release
      call void @llvm.amdgcn.s.barrier()
      fence syncscope("workgroup") acquire
      %t = call <8 x i16> @llvm.amdgcn.ds.load.tr16.b128(ptr addrspace(3) %own)
      store <8 x i16> %t, ptr addrspace(1) %out"""
    made = run(runner, kernel(body, LDS), MCPU, ROWS).view(np.uint16)[:, :8]
    squares = ROWS.view(np.uint16)[:, :8].reshape(4, 8, 8)
    assert (made == squares.transpose(0, 2, 1).reshape(LANES, 8)).all()


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        ("permlane.bcast(i32 %id, i32 3, i32 8)", IDS & ~7 | 3),
        ("permlane.xor(i32 %id, i32 5, i32 32)", IDS ^ 5),
        ("permlane.up(i32 %id, i32 2, i32 16)", np.where(IDS % 16 < 2, IDS, IDS - 2)),
        ("permlane.down(i32 %id, i32 2, i32 16)", np.where(IDS % 16 < 14, IDS + 2, IDS)),
        ("global.load.monitor.b32(ptr addrspace(1) %in, i32 0)", ROWS[:, 0]),
        ("cluster.load.b32(ptr addrspace(1) %in, i32 0, i32 1)", ROWS[:, 0]),
    ],
)
def test_one_instruction(runner, call, wanted):
    body = f"%r = call i32 @llvm.amdgcn.{call}\nstore i32 %r, ptr addrspace(1) %out"
    assert (run(runner, kernel(body), MCPU, ROWS)[:, 0] == wanted).all()


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_block_of_small_floats_is_scaled(runner):
    body = """%v = load <2 x i32>, ptr addrspace(1) %in
      %r = call <8 x float> @llvm.amdgcn.cvt.scale.pk8.f32.fp8(<2 x i32> %v, i32 129, i32 0)
      store <8 x float> %r, ptr addrspace(1) %out"""
    rows = ROWS & 0xBFBFBFBF
    wanted = 4 * rows.view(ml_dtypes.float8_e4m3fn)[:, :8].astype(np.float32)
    assert (run(runner, kernel(body), MCPU, rows).view(np.float32)[:, :8] == wanted).all()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_flat_pointer_into_scratch_names_its_lane(compiler):
    body = """%slot = alloca [4 x i32], addrspace(5)
      %flat = addrspacecast ptr addrspace(5) %slot to ptr
      store volatile ptr %flat, ptr addrspace(1) %out
      %hidden = load volatile ptr, ptr addrspace(1) %out
      store volatile i32 %id, ptr %hidden
      %old = atomicrmw add ptr %hidden, i32 5 monotonic
      %back = addrspacecast ptr %hidden to ptr addrspace(5)
      %a = load volatile i32, ptr addrspace(5) %back
      %is = call i1 @llvm.amdgcn.is.private(ptr %hidden)
      %b = select i1 %is, i32 %old, i32 -1
      %half = insertelement <2 x i32> poison, i32 %a, i32 0
      %both = insertelement <2 x i32> %half, i32 %b, i32 1
      store <2 x i32> %both, ptr addrspace(1) %out"""
    assert (run(compiler, kernel(body), MCPU)[:, :2] == np.c_[IDS + 5, IDS]).all()


@pytest.mark.parametrize("extend", ["sext", "zext"])
def test_the_offset_from_a_scalar_base_is_signed(extend):
    """So an offset from 2 GiB up, without a sign, may not be left to the instruction."""
    offset, bias = ("-128", 1 << 12) if extend == "sext" else ("-2147483648", -(1 << 31))
    first = f"mul i32 %id, {offset}" if extend == "sext" else f"or i32 %row, {offset}"
    body = f"""%row = shl i32 %id, 7
      %far = {first}
      %wide = {extend} i32 %far to i64
      %base = getelementptr i8, ptr addrspace(1) %ins, i64 {bias - 128 * (extend == "sext")}
      %at = getelementptr i8, ptr addrspace(1) %base, i64 %wide
      %v = load i32, ptr addrspace(1) %at
      store i32 %v, ptr addrspace(1) %out"""
    wanted = ROWS[::-1, 0] if extend == "sext" else ROWS[:, 0]
    assert (run(ours, kernel(body), MCPU, ROWS)[:, 0] == wanted).all()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_prefetch_may_point_anywhere(compiler):
    body = """%wild = inttoptr i32 %id to ptr addrspace(1)
      call void @llvm.amdgcn.global.prefetch(ptr addrspace(1) %wild, i32 8)
      store i32 %id, ptr addrspace(1) %out"""
    out = np.zeros((LANES, 32), np.uint32)
    code = compiler(kernel(body), MCPU)
    assert wavesmith.run(code, "k", [out.copy(), out], (LANES,), (LANES,)).cycles > 0
    assert (out[:, 0] == IDS).all()


def test_other_processors_refuse_them():
    with pytest.raises(wavesmith.Error, match=r"global.load.async.to.lds.b32 on gfx1201"):
        wavesmith.compile(kernel(OWN + copy(32), LDS), "gfx1201")
