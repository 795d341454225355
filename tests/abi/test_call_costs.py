"""Inlining by cost, registers across calls, and stack slots that are shared."""

import re

import numpy as np
import pytest
from abi_support import linked, ours

import wavesmith
from wavesmith.driver import dump
from wavesmith.options import Options
from wavesmith.target.processors import get_target

ITEM = """
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %out, i32 %item"""


def kernel(body, rest=""):
    header = "define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n)"
    size = '"amdgpu-flat-work-group-size"="64,64"'
    return f"{header} {size} {{\nentry:{ITEM}\n{body}\nret void\n}}\n{rest}"


def long_function(attributes="", size=40, end="ret void", start=""):
    stores = "\n".join(f"store volatile i32 {n}, ptr addrspace(1) %p" for n in range(size))
    header = f"define internal void @f(ptr addrspace(1) %p) {attributes}"
    return f"{header} {{\n{start}\n{stores}\n{end}\n}}\n"


CALL = "call void @f(ptr addrspace(1) %own)"
TRAP = "call void @llvm.trap()\nunreachable"


def guarded(name, body):
    return f"""%c.{name} = icmp eq i32 %item, {100 + len(name)}
      br i1 %c.{name}, label %{name}, label %{name}.end
    {name}:
      {body}
      br label %{name}.end
    {name}.end:
    """


def twice(body):
    return guarded("a", body) + guarded("bb", body)


def calls_left(ir, **options):
    tidied = dump(ir, "k.ll", Options(get_target("gfx942"), stop_after="tidy", **options))
    return len(re.findall(r"call void @f\(", tidied))


HOSTCALL = """call void @llvm.amdgcn.s.sendmsg(i32 1, i32 0)
  br label %wait
wait:
  call void @llvm.amdgcn.s.sleep(i32 1)
  %busy = load volatile i1, ptr addrspace(1) %p
  br i1 %busy, label %wait, label %done
done:"""
SOMETIMES = (
    "%skip = load volatile i1, ptr addrspace(1) %p\nbr i1 %skip, label %done, label %ask\nask:"
)
IN_A_LOOP = f"""br label %loop
loop:
  {CALL}
  %again = load volatile i1, ptr addrspace(1) %own
  br i1 %again, label %loop, label %after
after:"""
CASES = {
    "warm": (twice(CALL), long_function(), 0),
    "a cold callee": (twice(CALL), long_function("cold"), 2),
    "a cold call": (guarded("a", CALL) + guarded("bb", CALL + " cold"), long_function(), 1),
    "cold but alwaysinline": (twice(CALL), long_function("cold alwaysinline"), 0),
    "cold but tiny": (twice(CALL), long_function("cold", 2), 0),
    "cold but used once": (guarded("a", CALL), long_function("cold"), 0),
    "before a trap": (twice(CALL + "\ncall void @llvm.trap()"), long_function(), 2),
    "a callee that traps": (twice(CALL), long_function(end=TRAP), 2),
    "a callee that ends the wave": (
        twice(CALL),
        long_function(end="call void @llvm.amdgcn.endpgm()\nunreachable"),
        0,
    ),
    "a hostcall": (twice(CALL), long_function(start=HOSTCALL), 2),
    "a hostcall on one path": (twice(CALL), long_function(start=SOMETIMES + HOSTCALL), 0),
    "cold but needs the kernel": (
        twice(CALL),
        long_function("cold", start='call void asm sideeffect "s_nop $0", "n"(i32 1)'),
        0,
    ),
    "long and used often": ("\n".join([CALL] * 12), long_function(size=800), 12),
    "but once in a loop": ("\n".join([CALL] * 12 + [IN_A_LOOP]), long_function(size=800), 12),
    "but hot": ("\n".join([CALL] * 12), long_function("hot", 800), 0),
}


@pytest.mark.parametrize("case", CASES)
def test_which_calls_are_left(case):
    body, callee, left = CASES[case]
    assert calls_left(kernel(body, callee)) == left


def test_a_budget_is_not_put_at_risk_by_a_call():
    assert calls_left(kernel(twice(CALL), long_function("cold")), max_vgprs=24) == 0


def test_the_cold_part_of_a_function_is_not_copied_with_it():
    check = f"""define internal void @check(ptr addrspace(1) %own, i32 %item) {{
      {guarded("a", CALL)}
      ret void
    }}"""
    body = "call void @check(ptr addrspace(1) %own, i32 %item)\n" * 3
    ir = kernel(body, check + long_function(end=TRAP))
    assert calls_left(ir) == 3


def holding(count, middle):
    """So many values are live across `middle`."""
    places = [
        f"%p{n} = getelementptr i32, ptr addrspace(1) %own, i32 {64 * n}" for n in range(count)
    ]
    loads = [f"%v{n} = load volatile i32, ptr addrspace(1) %p{n}" for n in range(count)]
    stores = [f"store volatile i32 %v{n - 1}, ptr addrspace(1) %p{n}" for n in range(1, count)]
    return "\n".join([*places, *loads, middle, *stores])


def small(linkage, name="g", inner="add i32 %x, 5"):
    return f"""define {linkage} i32 @{name}(i32 %x) noinline {{
      %y = {inner}
      %z = mul i32 %y, %x
      ret i32 %z
    }}\n"""


RECURSIVE = """define internal i32 @g(i32 %x) {
  %is.small = icmp ult i32 %x, 4
  br i1 %is.small, label %done, label %more
more:
  %half = lshr i32 %x, 1
  %y = call i32 @g(i32 %half)
  %z = mul i32 %y, %x
  ret i32 %z
done:
  ret i32 %x
}"""
USE = "%r = call i32 @g(i32 %item)\nstore volatile i32 %r, ptr addrspace(1) %own"


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx942", "gfx1100"])
@pytest.mark.parametrize(
    "callees",
    [
        small("internal"),
        small(""),
        small("internal", inner="call i32 @h(i32 %x)") + small("", "h"),
        RECURSIVE,
    ],
    ids=["internal", "exported", "nested", "recursive"],
)
def test_a_small_callee_adds_few_registers(mcpu, callees):
    ir = kernel(holding(48, USE), callees)
    code = wavesmith.compile(ir, mcpu, verify=True)
    alone = wavesmith.compile(kernel(holding(48, "")), mcpu).kernels["k"].vgprs
    assert code.kernels["k"].vgprs <= alone + 6
    assert wavesmith.check(ir, code=code, quick=True)


@pytest.mark.parametrize("linkage", ["weak", "linkonce_odr"])
def test_a_callee_that_the_linker_may_replace_gets_the_whole_convention(linkage):
    clobbers = ",".join(f"~{{v{n}}}" for n in range(1, 40))
    text = "\\0A".join(f"v_mov_b32 v{n}, 0" for n in range(1, 40))
    greedy = f"""define i32 @g(i32 %x) {{
      call void asm sideeffect "{text}", "{clobbers}"()
      ret i32 %x
    }}"""
    objects = [kernel(holding(8, USE), small(linkage)), greedy]
    code = linked(*[ours(each, "gfx942") for each in objects])
    data = np.arange(512, dtype=np.int32)
    wavesmith.run(code, "k", [data, np.int32(0)], (64,), (64,))
    assert (data[64:] == np.arange(448)).all()


def test_a_failed_assertion_costs_a_large_kernel_nothing():
    callee = long_function("noreturn", end=TRAP)
    ir = kernel(holding(200, twice(CALL)), callee).replace('"64,64"', '"64,512"')
    code = wavesmith.compile(ir, "gfx942", verify=True)
    assert "s_swappc" in code.assembly
    assert "accvgpr" not in code.assembly
    assert code.kernels["k"].vgprs <= 212
    assert code.kernels["k"].scratch_bytes == 0
    data = np.arange(200 * 128, dtype=np.int32)
    wavesmith.run(code, "k", [data, np.int32(0)], (64,), (64,))
    assert (data[64 : 200 * 64] == np.arange(199 * 64)).all()
    with pytest.raises(wavesmith.Error, match="trap"):
        wavesmith.run(code, "k", [data, np.int32(0)], (128,), (128,))


def marker(which, name):
    return f"call void @llvm.lifetime.{which}.p5(ptr addrspace(5) %{name})\n"


def fill(name):
    return f"""%{name}.at = getelementptr i32, ptr addrspace(5) %{name}, i32 %item
      %{name}.v = mul i32 %item, {ord(name)}
      store volatile i32 %{name}.v, ptr addrspace(5) %{name}.at
    """


def drain(name):
    return f"""%{name}.r = load volatile i32, ptr addrspace(5) %{name}.at
      %{name}.old = load i32, ptr addrspace(1) %own
      %{name}.new = add i32 %{name}.old, %{name}.r
      store i32 %{name}.new, ptr addrspace(1) %own
    """


def program(script):
    """`a(` starts the life of an array and fills it, and `a)` reads it and ends that."""
    sizes = {"a": 256, "b": 128, "c": 64}
    text = "".join(f"%{k} = alloca [{n} x i32], align 4, addrspace(5)\n" for k, n in sizes.items())
    for word in script.split():
        name = word[0]
        text += {
            "(": marker("start", name) + fill(name),
            ")": drain(name) + marker("end", name),
            "+": fill(name),
            "-": drain(name),
            "[": "br label %loop\nloop:\n%i = phi i32 [0, %entry], [%next, %loop]\n",
            "]": "%next = add i32 %i, 1\n%more = icmp ult i32 %i, %n\n"
            "br i1 %more, label %loop, label %after\nafter:\n",
        }[word[-1]]
    return kernel(text)


@pytest.mark.parametrize(
    ("script", "size"),
    [
        ("a( a) b( b) c( c)", 1024),
        ("a( a) b( c( b) c)", 1024),
        ("a( b( a) c( b) c)", 1536),
        ("a( b( c( a) b) c)", 1792),
        ("[ a( a) b( b) ]", 1024),
        ("[ b( b) a( a- ]", 1536),
        ("a+ b( b) c( c) a-", 1536),
    ],
)
def test_arrays_share_scratch_only_while_the_other_is_dead(script, size):
    ir = program(script)
    code = wavesmith.compile(ir, "gfx942", verify=True)
    assert code.kernels["k"].scratch_bytes == size
    inputs = wavesmith.Inputs([np.zeros(64, np.int32), np.int32(2)], (64,), (64,))
    assert wavesmith.check(ir, code=code, inputs=inputs)
    assert wavesmith.check(ir, "gfx1100", opt_level=0, inputs=inputs)


def test_markers_that_state_a_size_count_too():
    ir = re.sub(r"(lifetime\.\w+\.p5\()", r"\1i64 -1, ", program("a( a) b( b)"))
    assert wavesmith.compile(ir, "gfx942").kernels["k"].scratch_bytes == 1024


def test_a_marker_of_either_array_stops_the_sharing():
    either = """%odd = trunc i32 %item to i1
      %p = select i1 %odd, ptr addrspace(5) %a, ptr addrspace(5) %b
    """
    ir = program("a( a) b( b)").replace(marker("start", "b"), either + marker("start", "p"), 1)
    assert wavesmith.compile(ir, "gfx942").kernels["k"].scratch_bytes == 1536


def test_inlined_calls_share_their_frames():
    callee = f"""define internal void @g(ptr addrspace(1) %own, i32 %item) {{
      %a = alloca [256 x i32], align 4, addrspace(5)
      {fill("a")}{drain("a")}ret void
    }}"""
    ir = kernel("call void @g(ptr addrspace(1) %own, i32 %item)\n" * 3, callee)
    code = wavesmith.compile(ir, "gfx942", verify=True)
    assert code.kernels["k"].scratch_bytes == 1024
    assert wavesmith.check(ir, code=code, quick=True)
