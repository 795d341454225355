"""Loads, stores, addresses, copies, atomics and LDS, run on the emulator."""

import random

import numpy as np
import pytest
from lowering_support import bits_of, signed

import wavesmith
from wavesmith.abi.budget import lds_bytes
from wavesmith.ir.reader import read_module
from wavesmith.passes.emit.data import initial_bytes
from wavesmith.passes.legalise.memory.lds import lay_out_lds

SIZE = 1024
PLACES = {
    "global": ("ptr addrspace(1)", "%m = getelementptr i8, ptr addrspace(1) %buffer, i32 0"),
    "flat": ("ptr", "%i = ptrtoint ptr addrspace(1) %buffer to i64\n%m = inttoptr i64 %i to ptr"),
    "local": ("ptr addrspace(3)", "%m = getelementptr i8, ptr addrspace(3) @lds, i32 0"),
    "private": ("ptr addrspace(5)", f"%m = alloca [{SIZE} x i8], align 16, addrspace(5)"),
}


def run_on_memory(mcpu, place, lines, lanes=1, opt_level=2, seed=0):
    """Runs code on %m, of type P, which holds random bytes. Returns them before and after."""
    pointer, start = PLACES[place]
    enter = leave = ""
    if place in ("local", "private"):
        copy = f"call void @llvm.memcpy({{}}, {{}}, i32 {SIZE}, i1 false)"
        ends = ["P align 16 %m", "ptr addrspace(1) align 16 %buffer"]
        enter, leave = copy.format(*ends), copy.format(*ends[::-1])
    body = "\n".join([start, enter, *lines, leave]).replace("P ", pointer + " ")
    ir = f"""@lds = addrspace(3) global [{SIZE} x i8] poison, align 16
    define amdgpu_kernel void @test(ptr addrspace(1) %buffer, i32 %zero, i64 %zero64) {{
    %lane = call i32 @llvm.amdgcn.workitem.id.x()
    {body}
    ret void }}"""
    before = random.Random(seed).randbytes(SIZE)
    buffer = np.frombuffer(before, np.uint8).copy()
    code = wavesmith.compile(ir, mcpu=mcpu, verify=True, opt_level=opt_level)
    arguments = [buffer, np.int32(0), np.int64(0)]
    wavesmith.run(code, "test", arguments, global_size=(lanes,), local_size=(lanes,))
    return bytearray(before), bytearray(buffer.tobytes())


TYPES = ["i8", "i16", "i24", "i32", "i32", "float", "float", "i64", "i64", "<3 x i16>", "<7 x i8>"]
TYPES += ["<3 x float>", "<4 x i32>", "i128", "<5 x double>"]
PAIRS = [("gfx942", "global"), ("gfx1100", "flat"), ("gfx1100", "local"), ("gfx942", "private")]
PAIRS += [("gfx600", "local"), ("gfx803", "private"), ("gfx600", "global")]


@pytest.mark.parametrize(("mcpu", "place"), PAIRS)
@pytest.mark.parametrize("dense", [False, True])
def test_overlapping_moves_keep_their_order(mcpu, place, dense):
    """Loads and stores interleave at random, so that merging has every chance to reorder them."""
    generator = random.Random(f"{place}{dense}")
    lines, steps, loaded = ["%b = getelementptr i8, P %m, i32 %zero"], [], []
    for step in range(90):
        is_store = bool(loaded) and generator.randrange(2)
        name, type = generator.choice(loaded[-6:]) if is_store else (f"%v{step}", "")
        type = type or generator.choice(
            ["i8", "i16", "i16", "i32", "i32", "i64"] if dense else TYPES
        )
        align = bits_of(type) // 8 if dense else generator.choice([1, 2, 4, 4, 8, 16])
        offset = generator.randrange(48 if dense else 900) // align * align
        base = generator.choice(["%b"] * 9 + ["%m"])
        lines.append(f"%p{step} = getelementptr inbounds i8, P {base}, i32 {offset}")
        if is_store:
            lines.append(f"store {type} {name}, P %p{step}, align {align}")
        else:
            lines.append(f"{name} = load {type}, P %p{step}, align {align}")
            loaded.append((name, type))
        steps.append((is_store, name, slice(offset, offset + bits_of(type) // 8)))
    memory, after = run_on_memory(mcpu, place, lines, opt_level=0)
    values = {}
    for is_store, name, span in steps:
        if is_store:
            memory[span] = values[name]
        else:
            values[name] = memory[span]
    assert after == memory


def random_index(generator, name, lane):
    """Instructions for an i32 index, and its value. A flag is set only where it is true."""
    start = generator.choice([0, -5, 2**31 - 8, -(2**31), 2**30])
    lines = [f"{name}.s = add i32 %zero, {start}", f"{name}.0 = add i32 {name}.s, %lane"]
    value = start + lane
    if generator.randrange(2):
        lines, value = [f"{name}.0 = and i32 %lane, 6"], lane & 6
    for step in range(1, 4):
        operation = generator.choice(["add", "add", "sub", "shl", "mul", "or", "xor"])
        k = generator.randrange(4) if operation == "shl" else generator.randrange(-9, 20)
        operand, k = generator.choice([(k, k), (k, k), ("%lane", lane)])
        if operation == "shl" and operand == "%lane":
            operation = "add"
        meaning = {
            "add": int.__add__, "sub": int.__sub__, "shl": int.__lshift__, "mul": int.__mul__,
            "or": int.__or__, "xor": int.__xor__,
        }[operation]  # fmt: skip
        exact, unsigned = meaning(signed(value, 32), k), meaning(value % 2**32, k % 2**32)
        flags = "nsw " * (exact == signed(exact, 32)) + "nuw " * (0 <= unsigned < 2**32)
        if operation in ("or", "xor"):
            flags = "disjoint" * (operation == "or" and not value & k)
        flags = generator.choice([flags, flags, ""])
        lines.append(f"{name}.{step} = {operation} {flags} i32 {name}.{step - 1}, {operand}")
        value = signed(exact, 32)
    return lines, value


@pytest.mark.parametrize("seed", range(2))
def test_constants_leave_an_index_only_where_nothing_wraps(seed):
    generator, lane = random.Random(seed), 5
    lines = ["%is = icmp eq i32 %lane, 5", "br i1 %is, label %go, label %end", "go:"]
    lines.append("%null = inttoptr i64 %zero64 to ptr addrspace(1)")
    wanted = []
    for case in range(SIZE // 8):
        made, value = random_index(generator, f"%x{case}", lane)
        cast = generator.choice(["sext", "zext", "zext nneg" if value >= 0 else "zext", ""])
        index = f"i32 %x{case}.3"
        if cast:
            made.append(f"%w{case} = {cast} {index} to i64")
            index, value = f"i64 %w{case}", value if cast == "sext" else value % 2**32
        lines += [
            *made,
            f"%q{case} = getelementptr [3 x i32], ptr addrspace(1) %null, {index}, i32 1",
            f"%p{case} = getelementptr i64, P %m, i32 {case}",
            f"store ptr addrspace(1) %q{case}, P %p{case}",
        ]
        wanted.append(12 * value + 4)
    _, after = run_on_memory("gfx942", "global", [*lines, "br label %end", "end:"], lanes=8)
    assert np.frombuffer(after, np.int64).tolist() == wanted


@pytest.mark.parametrize(("mcpu", "place"), [PAIRS[0], PAIRS[2]])
def test_copies_and_fills(mcpu, place):
    moves = [(3, 100, 29), (64, 80, 300), (401, 390, 275), (700, 701, 0), (720, 704, 37)]
    lines = []
    for case, (to, start, length) in enumerate(moves * 2):
        size = f"%n{case}" if case >= len(moves) else length
        lines += [
            f"%n{case} = add i32 %zero, {length}",
            f"%t{case} = getelementptr i8, P %m, i32 {to}",
            f"%s{case} = getelementptr i8, P %m, i32 {start}",
            f"call void @llvm.memmove(P %t{case}, P %s{case}, i32 {size}, i1 false)",
        ]
    lines.append("call void @llvm.memset(P %t4, i8 -85, i32 %n0, i1 false)")
    lines.append("call void @llvm.memset(P %t0, i8 7, i64 7, i1 false)")
    memory, after = run_on_memory(mcpu, place, lines)
    for to, start, length in moves * 2:
        memory[to : to + length] = memory[start : start + length]
    memory[720:749], memory[3:10] = b"\xab" * 29, b"\7" * 7
    assert after == memory


UPDATES = {
    "add": lambda old, new, bits: old + new,
    "sub": lambda old, new, bits: old - new,
    "xor": lambda old, new, bits: old ^ new,
    "nand": lambda old, new, bits: ~(old & new),
    "max": lambda old, new, bits: max(signed(old, bits), signed(new, bits)),
    "umin": lambda old, new, bits: min(old, new),
    "uinc_wrap": lambda old, new, bits: 0 if old >= new else old + 1,
    "udec_wrap": lambda old, new, bits: new if old == 0 or old > new else old - 1,
    "usub_sat": lambda old, new, bits: max(old - new, 0),
}


@pytest.mark.parametrize(("mcpu", "place"), PAIRS[:4])
def test_atomics_of_every_lane_count(mcpu, place):
    lanes = 1 if place == "private" else 5
    cases = [(name, bits) for name in UPDATES for bits in (8, 16, 32, 64)]
    lines = []
    for case, (name, bits) in enumerate(cases):
        lines.append(f"%p{case} = getelementptr i{bits}, P %m, i32 {case * 128 // bits + 1}")
        lines.append(f"%r{case} = atomicrmw {name} P %p{case}, i{bits} 93 monotonic")
    lines += [
        "%f = getelementptr i8, P %m, i32 800",
        "store float 1.0, P %f",
        "%sum = atomicrmw fadd P %f, float 2.0 monotonic",
        "%h = getelementptr i8, P %m, i32 811",
        "store i8 4, P %h",
        "%miss = cmpxchg P %h, i8 5, i8 6 monotonic monotonic",
        "%hit = cmpxchg P %h, i8 4, i8 9 monotonic monotonic",
    ]
    memory, after = run_on_memory(mcpu, place, lines, lanes, opt_level=0)
    for case, (name, bits) in enumerate(cases):
        span = slice(16 * case + bits // 8, 16 * case + bits // 4)
        value = int.from_bytes(memory[span], "little")
        for _ in range(lanes):
            value = UPDATES[name](value, 93, bits) % 2**bits
        memory[span] = value.to_bytes(bits // 8, "little")
    memory[800:804], memory[811] = np.float32(1 + 2 * lanes).tobytes(), 9
    assert after == memory


def test_a_function_sees_its_lds_at_one_address_in_every_kernel():
    module = read_module("""
    @shared = addrspace(3) global i32 poison
    @big = addrspace(3) global [25 x i64] poison
    @rest = external addrspace(3) global [0 x i8], align 16
    define void @f() {
      store i32 1, ptr addrspace(3) @shared
      ret void
    }
    define amdgpu_kernel void @one() {
      store i8 1, ptr addrspace(3) @big
      store i8 1, ptr addrspace(3) @rest
      call void @f()
      ret void
    }
    define amdgpu_kernel void @two() {
      store i8 1, ptr addrspace(3) @big
      ret void
    }""")
    lay_out_lds(module)
    assert [lds_bytes(module.functions[name]) for name in ("one", "two")] == [208, 200]
    addresses = {
        name: [value.args[0].imm for value in function.blocks[0].body if value.access]
        for name, function in module.functions.items()
    }
    assert addresses == {"f": [0], "one": [8, 208], "two": [0]}


def test_initial_values():
    module = read_module("""
    @other = addrspace(1) global [4 x i32] zeroinitializer
    @table = addrspace(4) constant { i8, <2 x i16>, [2 x i8], ptr addrspace(1), <8 x i1> } {
      i8 -1, <2 x i16> <i16 1, i16 2>, [2 x i8] c"hi",
      ptr addrspace(1) getelementptr (i32, ptr addrspace(1) @other, i32 3),
      <8 x i1> <i1 1, i1 0, i1 1, i1 0, i1 0, i1 0, i1 0, i1 0> }""")
    data, pointers = initial_bytes(module, module.globals["table"])
    assert data == b"\xff\0\0\0\1\0\2\0hi" + bytes(14) + b"\5" + bytes(7)
    assert {offset: str(address) for offset, address in pointers.items()} == {16: "other+12"}


def test_an_empty_struct_in_an_initial_value():
    module = read_module("@g = addrspace(1) global { {}, i16 } { {} {}, i16 7 }")
    assert initial_bytes(module, module.globals["g"]) == (b"\7\0", {})


def test_an_alloca_in_lds_is_refused():
    ir = """define amdgpu_kernel void @k() {
      %a = alloca i32, addrspace(3)
      store volatile i32 1, ptr addrspace(3) %a
      ret void
    }"""
    with pytest.raises(wavesmith.Error, match="alloca in address space 3"):
        wavesmith.compile(ir, mcpu="gfx942")


@pytest.mark.parametrize(
    ("ranges", "asks"), [("3, 4", True), ("3, 5", True), ("5, 6", False), ("2, 3, 4, 7", False)]
)
def test_a_wide_flat_atomic_asks_for_scratch_unless_that_is_ruled_out(ranges, asks):
    ir = f"""define void @f(ptr %p) {{
      atomicrmw add ptr %p, i64 1 monotonic, !noalias.addrspace !0
      ret void
    }}
    !0 = !{{i32 {ranges.replace(", ", ", i32 ")}}}"""
    assert ("scratch_load" in wavesmith.compile(ir, mcpu="gfx942").assembly) == asks
