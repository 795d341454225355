"""Real calls, within our own code and both ways between ours and llc's."""

# ruff: noqa: E501 (lines of IR)

import re
from typing import NamedTuple

import pytest
from abi_support import LANES, assembly, kernel, linked, ours, run_lanes, theirs

from wavesmith.errors import Error


class Case(NamedTuple):
    functions: str
    body: str  # of the kernel
    expected: object  # the result for work-item x


def lines(template, count):
    return "\n".join(template.format(n=n, next=n + 1) for n in range(count))


def listed(template, count):
    return lines(template, count).replace("\n", ", ")


def clobbers(prefix, numbers):
    return ",".join(f"~{{{prefix}{number}}}" for number in numbers)


SAVED_SGPRS = [*range(34, 40), *range(48, 56), *range(64, 72), *range(80, 88)]
SAVED_VGPRS = [*range(40, 46), 56, 57]
WRECK = "\\0A".join(
    [f"s_mov_b32 s{n}, 0" for n in SAVED_SGPRS] + [f"v_mov_b32 v{n}, 0" for n in SAVED_VGPRS]
)

CASES = {
    "small types": Case(
        """define signext i8 @f(i8 signext %a, i16 zeroext %b, i1 %c, <3 x i16> %d, i64 %e) noinline {
          %wide = sext i8 %a to i16
          %third = extractelement <3 x i16> %d, i32 2
          %high = lshr i64 %e, 32
          %top = trunc i64 %high to i16
          %either = select i1 %c, i16 %b, i16 %third
          %sum = add i16 %wide, %either
          %all = add i16 %sum, %top
          %r = trunc i16 %all to i8
          ret i8 %r
        }""",
        """%odd = trunc i32 %x to i1
        %a = trunc i32 %x to i8
        %b = call signext i8 @f(i8 signext %a, i16 zeroext 100, i1 %odd, <3 x i16> <i16 1, i16 2, i16 3>, i64 u0x500000009)
        %r = sext i8 %b to i32""",
        lambda x: (x + (100 if x & 1 else 3) + 5 + 128) % 256 - 128,
    ),
    "stack arguments": Case(
        f"""define i32 @f({listed("i32 %a{n}", 36)}) noinline {{
          %s0 = add i32 0, 0
          {lines("%t{n} = mul i32 %s{n}, 3  %s{next} = add i32 %t{n}, %a{n}", 36)}
          ret i32 %s36
        }}""",
        f"""{lines("%a{n} = xor i32 %x, {n}", 36)}
        %r = call i32 @f({listed("i32 %a{n}", 36)})""",
        lambda x: sum((x ^ n) * 3 ** (35 - n) for n in range(36)),
    ),
    "byval and sret": Case(
        """define void @f(ptr addrspace(5) sret([2 x i32]) %to, ptr addrspace(5) byval([7 x i8]) align 1 %bytes, ptr addrspace(5) byval([5 x i32]) align 16 %from) noinline {
          %last = getelementptr i32, ptr addrspace(5) %from, i32 4
          %a = load i32, ptr addrspace(5) %last
          store volatile i32 0, ptr addrspace(5) %last
          %end = getelementptr i8, ptr addrspace(5) %bytes, i32 6
          %b = load i8, ptr addrspace(5) %end
          %c = zext i8 %b to i32
          %sum = add i32 %a, %c
          %second = getelementptr i32, ptr addrspace(5) %to, i32 1
          store i32 %sum, ptr addrspace(5) %second
          ret void
        }""",
        """%to = alloca [2 x i32], addrspace(5)
        %bytes = alloca [7 x i8], addrspace(5)
        %from = alloca [5 x i32], align 16, addrspace(5)
        store [5 x i32] zeroinitializer, ptr addrspace(5) %from
        store [7 x i8] c"abcdefg", ptr addrspace(5) %bytes
        %last = getelementptr i32, ptr addrspace(5) %from, i32 4
        store i32 %x, ptr addrspace(5) %last
        call void @f(ptr addrspace(5) sret([2 x i32]) %to, ptr addrspace(5) byval([7 x i8]) align 1 %bytes, ptr addrspace(5) byval([5 x i32]) align 16 %from)
        %second = getelementptr i32, ptr addrspace(5) %to, i32 1
        %a = load i32, ptr addrspace(5) %second
        %b = load volatile i32, ptr addrspace(5) %last
        %r = add i32 %a, %b""",
        lambda x: 2 * x + ord("g"),
    ),
    "large result": Case(
        """define {i8, [40 x i32]} @f(i32 %x) noinline {
          %r = insertvalue {i8, [40 x i32]} {i8 7, [40 x i32] zeroinitializer}, i32 %x, 1, 39
          ret {i8, [40 x i32]} %r
        }""",
        """%all = call {i8, [40 x i32]} @f(i32 %x)
        %a = extractvalue {i8, [40 x i32]} %all, 0
        %b = extractvalue {i8, [40 x i32]} %all, 1, 39
        %c = zext i8 %a to i32
        %r = mul i32 %b, %c""",
        lambda x: 7 * x,
    ),
    "inreg": Case(
        f"""define i32 @f(i32 %x, {listed("i32 inreg %a{n}", 20)}) noinline {{
          %s0 = add i32 %x, 0
          {lines("%t{n} = mul i32 %s{n}, 3  %s{next} = add i32 %t{n}, %a{n}", 20)}
          ret i32 %s20
        }}""",
        f"%r = call i32 @f(i32 %x, {listed('i32 inreg {n}', 20)})",
        lambda x: x * 3**20 + sum(n * 3 ** (19 - n) for n in range(20)),
    ),
    "callee-saved registers": Case(
        f"""define void @f() noinline {{
          call void asm sideeffect "{WRECK}", "{clobbers("s", SAVED_SGPRS)},{clobbers("v", SAVED_VGPRS)}"()
          ret void
        }}""",
        f"""{lines('%u{n} = call i32 asm sideeffect "s_mov_b32 $0, {n}", "=s"()', 24)}
        {lines('%d{n} = call i32 asm sideeffect "v_xor_b32 $0, {n}, $1", "=v,v"(i32 %x)', 10)}
        call void @f()
        %s0 = add i32 0, 0
        {lines("%s{next} = add i32 %s{n}, %u{n}", 24)}
        %t0 = add i32 %s24, 0
        {lines("%t{next} = add i32 %t{n}, %d{n}", 10)}
        %r = add i32 %t10, 0""",
        lambda x: sum(range(24)) + sum(x ^ n for n in range(10)),
    ),
    "divergent recursion": Case(
        """define i32 @f(i32 %n) noinline {
          %small = icmp ult i32 %n, 2
          br i1 %small, label %done, label %more
        more:
          %n1 = sub i32 %n, 1
          %n2 = sub i32 %n, 2
          %a = call i32 @f(i32 %n1)
          %b = call i32 @f(i32 %n2)
          %sum = add i32 %a, %b
          ret i32 %sum
        done:
          ret i32 %n
        }""",
        """%n = urem i32 %x, 7
        %a = call i32 @f(i32 %n)
        %r = add i32 %a, %x""",
        lambda x: [0, 1, 1, 2, 3, 5, 8][x % 7] + x,
    ),
    "divergent pointer and tail call": Case(
        """define i32 @f(i32 %n) noinline {
          %r = mul i32 %n, 5
          ret i32 %r
        }
        define i32 @g(i32 %n) noinline {
          %m = add i32 %n, 1
          %r = tail call i32 @f(i32 %m)
          ret i32 %r
        }""",
        """%odd = trunc i32 %x to i1
        %callee = select i1 %odd, ptr @f, ptr @g
        %r = call i32 %callee(i32 %x)""",
        lambda x: 5 * (x | 1),
    ),
    "realigned frame and dynamic allocas": Case(
        """define void @g(ptr addrspace(5) %p, i32 %n) noinline {
          %own = alloca [8 x i32], addrspace(5)
          store volatile [8 x i32] zeroinitializer, ptr addrspace(5) %own
          store i32 %n, ptr addrspace(5) %p
          ret void
        }
        define i32 @f(i32 %n) noinline {
          %fixed = alloca i32, align 256, addrspace(5)
          %count = add i32 %n, 1
          %first = alloca i32, i32 %count, align 64, addrspace(5)
          %second = alloca i32, i32 %count, addrspace(5)
          %last = getelementptr i32, ptr addrspace(5) %first, i32 %n
          call void @g(ptr addrspace(5) %fixed, i32 1000)
          call void @g(ptr addrspace(5) %last, i32 %n)
          call void @g(ptr addrspace(5) %second, i32 20)
          %seen = call i32 asm "", "=v,0"(ptr addrspace(5) %fixed)
          %other = call i32 asm "", "=v,0"(ptr addrspace(5) %first)
          %low = and i32 %seen, 255
          %lower = and i32 %other, 63
          %a = load i32, ptr addrspace(5) %fixed
          %b = load i32, ptr addrspace(5) %last
          %c = load i32, ptr addrspace(5) %second
          %ab = add i32 %a, %b
          %abc = add i32 %ab, %c
          %off = or i32 %low, %lower
          %r = add i32 %abc, %off
          ret i32 %r
        }""",
        """%own = alloca i32, addrspace(5)
        store volatile i32 %x, ptr addrspace(5) %own
        %n = urem i32 %x, 9
        %a = call i32 @f(i32 %n)
        %b = load volatile i32, ptr addrspace(5) %own
        %r = add i32 %a, %b""",
        lambda x: 1020 + x % 9 + x,
    ),
    "far frame": Case(
        """define void @g() noinline { call void asm sideeffect "v_mov_b32 v0, 0", "~{v0}"()  ret void }
        define i32 @f(i32 %n) noinline {
          %big = alloca [1200 x i32], addrspace(5)
          %end = getelementptr i32, ptr addrspace(5) %big, i32 1199
          store volatile i32 %n, ptr addrspace(5) %end
          call void @g()
          %back = load volatile i32, ptr addrspace(5) %end
          %r = mul i32 %back, %n
          ret i32 %r
        }""",
        "%r = call i32 @f(i32 %x)",
        lambda x: x * x,
    ),
    "flat pointer to the caller's frame": Case(
        "define void @f(ptr %p, i32 %n) noinline { store i32 %n, ptr %p  ret void }",
        """%own = alloca i32, addrspace(5)
        %flat = addrspacecast ptr addrspace(5) %own to ptr
        call void @f(ptr %flat, i32 %x)
        %r = load i32, ptr addrspace(5) %own""",
        lambda x: x,
    ),
    "inputs": Case(
        """define i32 @g() noinline {
          %x = call i32 @llvm.amdgcn.workitem.id.x()
          %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
          %size.at = getelementptr i8, ptr addrspace(4) %packet, i32 12
          %size = load i32, ptr addrspace(4) %size.at
          %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
          %groups = load i32, ptr addrspace(4) %hidden
          %a = mul i32 %x, %size
          %r = add i32 %a, %groups
          ret i32 %r
        }
        define i32 @f() noinline {
          %a = call i32 @g()
          %b = call i32 @g()
          %r = add i32 %a, %b
          ret i32 %r
        }""",
        "%r = call i32 @f()",
        lambda x: 2 * (x * LANES + 1),
    ),
}
PROCESSORS = [
    "gfx704",
    "gfx803",
    "gfx900",
    "gfx908",
    "gfx942",
    "gfx1030",
    "gfx1100",
    "gfx1201",
    "gfx1250",
]
# llc gives a kernel the registers of the largest function in its own module, whatever it calls.
LARGE_FUNCTION = 'define void @large() { call void asm sideeffect "", "~{v63},~{s95}"()  ret void }'


def declarations(functions):
    return "\n".join(f"declare {head}" for head in re.findall(r"define (.*\)) noinline", functions))


def check(code, case):
    assert run_lanes(code) == [case.expected(x) % 2**32 for x in range(LANES)]


@pytest.mark.parametrize("mcpu", PROCESSORS)
@pytest.mark.parametrize("name", CASES)
def test_within_one_module(name, mcpu):
    case = CASES[name]
    text = case.functions + kernel(case.body)
    assert re.search("s_swap_?pc", assembly(text, mcpu))
    check(linked(ours(text, mcpu)), case)


@pytest.mark.llvm
@pytest.mark.parametrize("mcpu", ["gfx900", "gfx942", "gfx1100", "gfx1250"])
@pytest.mark.parametrize("name", CASES)
def test_with_llc_both_ways(name, mcpu):
    case = CASES[name]
    caller = declarations(case.functions) + kernel(case.body)
    # With a scratch buffer, llc gets two things wrong on its own: a dynamic alloca's address is
    # scaled by the wave size, and callers put inreg arguments where callees do not look.
    if (name, mcpu) != ("realigned frame and dynamic allocas", "gfx900"):
        check(linked(ours(caller, mcpu), theirs(case.functions, mcpu)), case)
    if (name, mcpu) != ("inreg", "gfx900"):
        check(linked(theirs(caller + LARGE_FUNCTION, mcpu), ours(case.functions, mcpu)), case)


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100", "gfx1201", "gfx1250"])
def test_ids_and_lds_reach_a_function(mcpu):
    text = """
    @shared = internal addrspace(3) global [8 x i32] poison
    define i32 @f() noinline {
      %x = call i32 @llvm.amdgcn.workitem.id.x()
      %y = call i32 @llvm.amdgcn.workitem.id.y()
      %z = call i32 @llvm.amdgcn.workitem.id.z()
      %gy = call i32 @llvm.amdgcn.workgroup.id.y()
      %gz = call i32 @llvm.amdgcn.workgroup.id.z()
      %a = shl i32 %y, 1  %b = shl i32 %z, 2  %c = shl i32 %gy, 3  %d = shl i32 %gz, 4
      %xa = or i32 %x, %a  %inner = or i32 %xa, %b  %cd = or i32 %c, %d
      %slot = getelementptr i32, ptr addrspace(3) @shared, i32 %inner
      store i32 %cd, ptr addrspace(3) %slot
      ret i32 %inner
    }
    define amdgpu_kernel void @k(ptr addrspace(1) %out) {
      %inner = call i32 @f()
      %slot = getelementptr i32, ptr addrspace(3) @shared, i32 %inner
      %outer = load i32, ptr addrspace(3) %slot
      %n = or i32 %inner, %outer
      %at = getelementptr i32, ptr addrspace(1) %out, i32 %n
      store i32 %n, ptr addrspace(1) %at
      ret void
    }"""
    out = run_lanes(linked(ours(text, mcpu)), local_size=(2, 2, 2), global_size=(2, 4, 4))
    assert out == list(range(32))


def test_a_tail_call_is_a_jump_and_needs_no_frame():
    text = assembly(CASES["divergent pointer and tail call"].functions, "gfx942")
    assert "s_swappc_b64" not in text
    assert "scratch_" not in text


@pytest.mark.parametrize(("name", "dynamic"), [("far frame", False), ("divergent recursion", True)])
def test_the_stack_is_dynamic_only_when_unbounded(name, dynamic):
    case = CASES[name]
    described = linked(ours(case.functions + kernel(case.body), "gfx942")).kernels["k"].metadata
    assert described[".uses_dynamic_stack"] is dynamic
    assert described[".private_segment_fixed_size"] >= (16 if dynamic else 4800)


def test_a_recursion_counts_for_one_frame_of_each_function_whichever_is_called():
    def function(name, size, callee):
        return f"""define void @{name}() noinline {{
          %slot = alloca [{size} x i8], addrspace(5)
          store volatile i8 0, ptr addrspace(5) %slot
          {f"call void @{callee}()" if callee else ""}
          store volatile i8 1, ptr addrspace(5) %slot
          ret void
        }}
        define amdgpu_kernel void @to_{name}() {{
          call void @{name}()
          ret void
        }}
        """

    ir = function("f", 1000, "g") + function("g", 2000, "f") + function("h", 4000, "")
    kernels = linked(ours(ir, "gfx942")).kernels
    assert [kernels[f"to_{name}"].scratch_bytes // 1000 for name in "fgh"] == [3, 3, 4]
    assert [kernels[f"to_{n}"].metadata[".uses_dynamic_stack"] for n in "fgh"] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("define amdgpu_cs_chain void @f() { ret void }", "1:1: unsupported: the amdgpu_cs_chain"),
        (
            "declare void @g(<40 x i32>)\ndefine void @f(<40 x i32> %a) {\n"
            "musttail call void @g(<40 x i32> %a)\nret void }",
            "3:1: unsupported: a musttail call",
        ),
        (
            'define i32 @f(<8 x i32> inreg %a) "amdgpu-no-dispatch-ptr" {\n'
            "%p = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()\n"
            "%n = extractelement <8 x i32> %a, i32 4\n"
            "%q = getelementptr i8, ptr addrspace(4) %p, i32 %n\n"
            "%r = load i32, ptr addrspace(4) %q\nret i32 %r }",
            "given up to its inreg arguments",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(text, message):
    with pytest.raises(Error, match=message):
        ours(text, "gfx942")
