"""Variadic functions, printf, enqueue, constructors, module asm and what else concerns a module."""

import subprocess

import numpy as np
import pytest
from abi_support import LANES, TRIPLE, assembly, kernel, linked, ours, run_lanes, theirs

import wavesmith
from wavesmith.assembler.assemble import assemble_object
from wavesmith.codeobject.metadata import read_metadata
from wavesmith.driver import dump
from wavesmith.options import Options
from wavesmith.sim.launch import run
from wavesmith.target.processors import get_target

GPU = "gfx942"


def tool(text, *command):
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def printed(text, after="read"):
    return dump(text, "test.ll", Options(get_target(GPU), stop_after=after))


def results(text, *args, mcpu=GPU, **options):
    return run_lanes(linked(ours(text, mcpu, **options)), *args)


def shared_symbols(file):
    return {(s.name, s.binding, s.is_defined) for s in file.symbols if s.binding}


def described(file, key):
    return {each[".name"]: each.get(key) for each in read_metadata(file)["amdhsa.kernels"]}


# As clang writes `va_arg`: an i32, a double, an i8, a pair by value, and the first one again.
SUM = """
define i32 @sum(i32 %n, ...) noinline {
  %list = alloca ptr, addrspace(5)
  %copy = alloca ptr, addrspace(5)
  call void @llvm.va_start.p5(ptr addrspace(5) %list)
  call void @llvm.va_copy.p5(ptr addrspace(5) %copy, ptr addrspace(5) %list)
  %p = load ptr, ptr addrspace(5) %copy
  %all = load <{ i32, double, i8, [3 x i8], [2 x i32] }>, ptr %p, align 4
  %a = extractvalue <{ i32, double, i8, [3 x i8], [2 x i32] }> %all, 0
  %d = extractvalue <{ i32, double, i8, [3 x i8], [2 x i32] }> %all, 1
  %c = extractvalue <{ i32, double, i8, [3 x i8], [2 x i32] }> %all, 2
  %e = extractvalue <{ i32, double, i8, [3 x i8], [2 x i32] }> %all, 4, 1
  call void @llvm.va_end.p5(ptr addrspace(5) %list)
  %di = fptosi double %d to i32
  %ci = zext i8 %c to i32
  %s1 = add i32 %n, %a
  %s2 = add i32 %s1, %di
  %s3 = add i32 %s2, %ci
  %s4 = add i32 %s3, %e
  ret i32 %s4
}
"""
CALLS_SUM = kernel("""
  %pair = alloca [2 x i32], addrspace(5)
  store [2 x i32] [i32 7, i32 5000], ptr addrspace(5) %pair
  %slot = alloca ptr, addrspace(5)
  store volatile ptr @sum, ptr addrspace(5) %slot
  %f = load volatile ptr, ptr addrspace(5) %slot
  %a = call i32 (i32, ...) @sum(i32 10000, i32 %x, double 300.0, i8 20,
                                ptr addrspace(5) byval([2 x i32]) %pair)
  %r = call i32 (i32, ...) %f(i32 %a, i32 %x, double 1.0, i8 0, [2 x i32] zeroinitializer)
""")
SUMS = [15321 + 2 * x for x in range(LANES)]


@pytest.mark.parametrize(("mcpu", "level"), [("gfx942", 2), ("gfx906", 0), ("gfx1100", 2)])
def test_variadic_calls(mcpu, level):
    assert results(printed(SUM + CALLS_SUM), mcpu=mcpu, opt_level=level) == SUMS


@pytest.mark.llvm
def test_variadic_calls_link_with_llvm():
    caller = CALLS_SUM + "declare i32 @sum(i32, ...)"
    assert run_lanes(linked(ours(caller, GPU), theirs(SUM, GPU))) == SUMS
    assert run_lanes(linked(theirs(caller, GPU), ours(SUM, GPU))) == SUMS


def test_va_arg():
    text = """
define i32 @last(...) {
  %list = alloca ptr
  call void @llvm.va_start(ptr %list)
  %a = va_arg ptr %list, i8
  %b = va_arg ptr %list, <3 x i32>
  %c = va_arg ptr %list, i32
  ret i32 %c
}""" + kernel("%r = call i32 (...) @last(i8 1, <3 x i32> zeroinitializer, i32 %x)")
    assert results(printed(text)) == list(range(LANES))
    assert wavesmith.check(text, mcpu=GPU, quick=True).kernels["k"].verdict.value == "agrees"


def printing(form, arguments):
    return (
        f'@form = private addrspace(4) constant [{len(form) + 2} x i8] c"{form}\\0A\\00"\n'
        '@word = private addrspace(4) constant [5 x i8] c"four\\00"\n'
        "declare i32 @printf(ptr addrspace(4), ...)\n"
    ) + kernel(f"%r = call i32 (ptr addrspace(4), ...) @printf(ptr addrspace(4) @form{arguments})")


PRINTS = printing(
    "%d: 100%% %s %hhd %.1f %.2f %lx %v3hlf %v2hhu",
    ", i32 %x, ptr addrspace(4) @word, i8 -3, double 1.5, float 0.25, i64 4294967296,"
    "<3 x float> <float 1.0, float 2.0, float 3.0>, <2 x i8> <i8 -1, i8 2>",
)


@pytest.mark.parametrize("version", [4, 6])
def test_printf(version):
    out = np.ones(2, np.uint32)
    report = run(linked(ours(PRINTS, GPU, code_object_version=version)), "k", [out], [2], [2])
    rest = "100% four -3 1.5 0.25 100000000 1.000000,2.000000,3.000000 255,2"
    assert sorted(report.output.splitlines()) == [f"0: {rest}", f"1: {rest}"]
    assert out.tolist() == [0, 0]


@pytest.mark.llvm
def test_printf_is_described_as_llvm_does():
    mine, other = ours(PRINTS, GPU), theirs(PRINTS, GPU)
    assert read_metadata(mine)["amdhsa.printf"] == read_metadata(other)["amdhsa.printf"]
    assert "hidden_printf_buffer" in [a[".value_kind"] for a in described(mine, ".args")["k"]]
    assert "printf" not in [symbol.name for symbol in mine.symbols]


def test_a_library_supplies_the_allocator_and_may_have_no_room():
    library = "define ptr addrspace(1) @__printf_alloc(i32 %n) { ret ptr addrspace(1) null }"
    code = wavesmith.compile(printing("x", ""), GPU, libraries=[library])
    assert run_lanes(code) == [0xFFFFFFFF] * LANES


def test_a_placeholder_for_printf_in_a_library_is_passed_over():
    library = """
declare ptr addrspace(1) @__printf_alloc(i32)
define linkonce_odr i32 @printf(ptr addrspace(4) %form, ...) {
  call ptr addrspace(1) @__printf_alloc(i32 0)
  ret i32 -1
}"""
    code = wavesmith.compile(printing("x", ""), GPU, libraries=[library])
    assert run(code, "k", [np.zeros(1, np.uint32)], [1], [1]).output == "x\n"


ENQUEUES = kernel("%p = ptrtoint ptr HANDLE to i64\n%r = trunc i64 %p to i32")
NEW_BLOCK = ENQUEUES.replace("HANDLE", "addrspacecast (ptr addrspace(1) @h to ptr)") + (
    "@h = internal addrspace(1) externally_initialized constant [2 x i64] zeroinitializer,"
    ' section ".amdgpu.kernel.runtime.handle"\n'
    "define internal amdgpu_kernel void @block() !associated !0 { ret void }\n"
    "!0 = !{ptr addrspace(1) @h}\n"
)


@pytest.mark.llvm
def test_an_enqueued_kernel_is_exported_with_its_handle():
    mine, other = ours(printed(NEW_BLOCK), GPU), theirs(NEW_BLOCK, GPU)
    assert shared_symbols(mine) == shared_symbols(other)
    key = ".device_enqueue_symbol"
    assert described(mine, key) == described(other, key) == {"k": None, "block": "h"}


def test_an_old_enqueued_block_gets_a_handle_in_place_of_its_address():
    block = 'define internal amdgpu_kernel void @block() "enqueued-block" { ret void }'
    text = ENQUEUES.replace("HANDLE", "@block") + block
    assert described(ours(text, GPU), ".device_enqueue_symbol")["block"] == "block.runtime_handle"
    code = assembly(text, GPU)
    assert "block.runtime_handle@gotpcrel32" in code
    assert "block@gotpcrel32" not in code


def structors(kind, *digits):
    """Each appends its digit to @number, and has it as its priority, but for 9."""
    item = "{ i32, ptr, ptr }"
    items = [f"{item} {{ i32 {65535 if n == 9 else n}, ptr @f{n}, ptr null }}" for n in digits]
    text = f"@llvm.global_{kind} = appending addrspace(1) global [{len(digits)} x {item}] "
    text += f"[{', '.join(items)}]\n"
    for n in digits:
        text += f"""define internal void @f{n}() {{
  %old = load i32, ptr addrspace(1) @number
  %shifted = mul i32 %old, 10
  %new = add i32 %shifted, {n}
  store i32 %new, ptr addrspace(1) @number
  ret void
}}
"""
    return text


READS_NUMBER = "@number = addrspace(1) global i32 0\n" + kernel(
    "%r = load i32, ptr addrspace(1) @number"
)
OTHERS_NUMBER = "@number = external addrspace(1) global i32\n"


def test_constructors_run_by_priority_across_objects():
    first = ours(READS_NUMBER + structors("ctors", 9, 3, 1), GPU)
    text = assembly(OTHERS_NUMBER + structors("ctors", 4, 2), GPU)
    second = assemble_object(text, "second.s", get_target(GPU), [])
    assert run_lanes(linked(first, second)) == [12349] * LANES


def test_destructors_run_backwards():
    text = assembly(READS_NUMBER + structors("dtors", 2, 9, 1), GPU)
    assert ".kind:           fini" in text
    early = text.replace(".kind:           fini", ".kind:           init")
    assert run_lanes(wavesmith.assemble(early)) == [921] * LANES


@pytest.mark.llvm
def test_constructors_have_the_symbols_and_sections_of_llvm():
    text = READS_NUMBER + structors("ctors", 9, 3) + structors("dtors", 1)
    mine, other = ours(text, GPU), theirs(text, GPU)
    assert shared_symbols(mine) == shared_symbols(other)
    for key in (".kind", ".max_flat_workgroup_size"):
        assert described(mine, key) == described(other, key)
    arrays = [
        {(s.name, s.type, s.flags, s.size) for s in file.sections if "_array" in s.name}
        for file in (mine, other)
    ]
    assert arrays[0] == arrays[1] != set()
    assert run_lanes(linked(other, ours(OTHERS_NUMBER + structors("ctors", 5), GPU)))[0] == 359


MODULE_ASM = r"""
module asm ".set STEP, 3"
module asm ".macro bump to, from\0A v_add_u32 \5Cto, STEP, \5Cfrom\0A.endm"
module asm "twice: v_lshlrev_b32 v0, 1, v0\0A s_setpc_b64 s[30:31]"
module asm ".section .rodata\0A.p2align 2\0Aten: .long 10"
@ten = external hidden addrspace(4) constant i32
declare hidden i32 @twice(i32)
""" + kernel("""
  %a = call i32 asm "bump $0, $1", "=v,v"(i32 %x)
  %b = call i32 @twice(i32 %a)
  %c = load i32, ptr addrspace(4) @ten
  %r = add i32 %b, %c
""")


def test_module_asm_in_objects_and_in_text():
    wanted = [2 * (x + 3) + 10 for x in range(LANES)]
    assert results(printed(MODULE_ASM)) == wanted
    assert run_lanes(wavesmith.assemble(assembly(MODULE_ASM, GPU))) == wanted


@pytest.mark.llvm
def test_symbols_for_globals_without_a_usable_name():
    text = r"""
@0 = external addrspace(1) global i32
@"\01plain" = addrspace(1) global i32 0
declare i32 @llvm.OpenCL.sampler.get.resource.id(i32)
define amdgpu_kernel void @1() {
  %id = call i32 @llvm.OpenCL.sampler.get.resource.id(i32 0)
  store i32 %id, ptr addrspace(1) @0
  ret void
}"""
    assert shared_symbols(ours(text, GPU)) == shared_symbols(theirs(text, GPU))


USES_LDS = """
@a = internal addrspace(3) global [64 x i32] poison
@b = internal addrspace(3) global [64 x i32] poison
@own = internal addrspace(3) global [3 x i32] poison
@open = external addrspace(3) global [0 x i32]
"""
for name in ("a", "b", "open"):
    USES_LDS += f"""
define internal i32 @swap_{name}(i32 %x, i32 %new) noinline {{
  %p = getelementptr i32, ptr addrspace(3) @{name}, i32 %x
  store volatile i32 %new, ptr addrspace(3) %p
  %address = ptrtoint ptr addrspace(3) %p to i32
  ret i32 %address
}}
define amdgpu_kernel void @only_{name}(i32 %x) {{
  call i32 @swap_{name}(i32 %x, i32 0)
  ret void
}}"""
USES_LDS += kernel("""
  store volatile i32 1, ptr addrspace(3) @own
  %a = call i32 @swap_a(i32 %x, i32 1)
  %b = call i32 @swap_b(i32 %x, i32 2)
  %c = call i32 @swap_open(i32 %x, i32 3)
  %b10 = shl i32 %b, 10
  %c20 = shl i32 %c, 20
  %ab = or i32 %a, %b10
  %r = or i32 %ab, %c20
""")


@pytest.mark.llvm
def test_lds_that_link_time_passes_have_placed():
    text = tool(TRIPLE + USES_LDS, "opt-22", f"-mcpu={GPU}", "-passes=lto<O2>", "-S").decode()
    assert "call i32 @llvm.amdgcn.lds.kernel.id" in text
    files, outs = [ours(text, GPU), theirs(text, GPU)], np.zeros((2, LANES), np.uint32)
    for file, out in zip(files, outs, strict=True):
        run(linked(file), "k", [out], [LANES], [LANES], dynamic_lds=4 * LANES)
    assert outs[0].tolist() == outs[1].tolist()
    sizes = [described(file, ".group_segment_fixed_size") for file in files]
    assert sizes[0] == sizes[1]


def test_the_table_of_llvm_16_which_states_no_addresses():
    text = """
@llvm.amdgcn.module.lds = internal addrspace(3) global [5 x i32] undef
@llvm.amdgcn.kernel.k.lds = internal addrspace(3) global [2 x i64] undef, align 16
@llvm.amdgcn.lds.offset.table = internal addrspace(4) constant [2 x i32]
  [i32 poison, i32 ptrtoint (ptr addrspace(3) @llvm.amdgcn.kernel.k.lds to i32)]
define internal i32 @f() noinline {
  %id = call i32 @llvm.amdgcn.lds.kernel.id()
  %p = getelementptr i32, ptr addrspace(4) @llvm.amdgcn.lds.offset.table, i32 %id
  %address = load i32, ptr addrspace(4) %p
  ret i32 %address
}""" + kernel("%r = call i32 @f()", attributes="!llvm.amdgcn.lds.kernel.id !{i32 1}")
    assert results(text) == [32] * LANES
    assert described(ours(text, GPU), ".group_segment_fixed_size") == {"k": 48}


def test_functions_and_calls_in_other_address_spaces():
    text = """
@table = addrspace(1) global [2 x ptr addrspace(1)]
  [ptr addrspace(1) @one, ptr addrspace(1) addrspacecast (ptr @two to ptr addrspace(1))]
define i32 @one() addrspace(1) noinline { ret i32 1 }
define i32 @two() { ret i32 2 }
""" + kernel("""
  %odd = and i32 %x, 1
  %p = getelementptr inbounds ptr addrspace(1), ptr addrspace(1) @table, i32 %odd
  %f = load ptr addrspace(1), ptr addrspace(1) %p
  %a = call addrspace(1) i32 %f()
  %b = call addrspace(1) i32 @one()
  %r = add i32 %a, %b
""")
    assert results(printed(text)) == [2, 3] * (LANES // 2)


INVOKES = (
    """
declare i32 @personality(...)
define i32 @next(i32 %x) noinline { %r = add i32 %x, 1 ret i32 %r }
define i32 @f(i32 %x) personality ptr @personality {
entry:
  %a = invoke i32 @next(i32 %x) to label %done unwind label %pad
pad:
  %thrown = landingpad { ptr, i32 } cleanup catch ptr null
  %kind = extractvalue { ptr, i32 } %thrown, 1
  %is_ours = icmp eq i32 %kind, 1
  br i1 %is_ours, label %done, label %on
on:
  resume { ptr, i32 } %thrown
done:
  %r = phi i32 [ %a, %entry ], [ 0, %pad ]
  ret i32 %r
}"""
) + kernel("%r = call i32 @f(i32 %x)")


def test_an_invoke_is_a_call():
    assert results(INVOKES, opt_level=0) == list(range(1, LANES + 1))


@pytest.mark.llvm
@pytest.mark.parametrize("text", [INVOKES, SUM + CALLS_SUM, NEW_BLOCK, MODULE_ASM], ids=range(4))
def test_bitcode_gives_the_same_code(text):
    bitcode = tool(TRIPLE + text, "opt-22", "-o", "-", "-f")
    assert wavesmith.compile(bitcode, GPU).assembly == wavesmith.compile(text, GPU).assembly


def test_a_kernel_that_is_called_is_inlined():
    callee = kernel("%r = add i32 %x, 1", attributes="noinline").replace("@k(", "@inner(")
    caller = (
        "define amdgpu_kernel void @k(ptr addrspace(1) %out) {"
        " call amdgpu_kernel void @inner(ptr addrspace(1) %out) ret void }"
    )
    assert results(callee + caller, opt_level=0) == list(range(1, LANES + 1))


@pytest.mark.parametrize("level", [0, 2])
def test_constant_expressions_of_older_releases(level):
    table = "[3 x i32] addrspace(1)* @table"
    is_null = "icmp eq (i32 addrspace(1)* @absent, i32 addrspace(1)* null)"
    text = """
@table = addrspace(1) global [3 x i32] [i32 1, i32 and (i32 30, i32 ashr (i32 -8, i32 1)), i32 3]
@absent = extern_weak addrspace(1) global i32
""" + kernel(f"""
  br i1 {is_null}, label %yes, label %no
no:
  ret void
yes:
  %a = load i32, i32 addrspace(1)* getelementptr ([3 x i32], {table}, i32 0, inrange i32 1)
  %b = add i32 %a, select (i1 {is_null}, i32 100, i32 200)
  %c = add i32 %b, zext (i1 {is_null} to i32)
  %r = select i1 fcmp olt (float uitofp (i1 {is_null} to float), float 2.0), i32 %c, i32 0
""")
    assert results(printed(text), opt_level=level) == [129] * LANES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "declare i32 @printf(ptr, ...)\ndefine void @f(ptr %p) {\n"
            "call i32 (ptr, ...) @printf(ptr %p)\nret void }",
            "3:1: the format of printf must be a constant string",
        ),
        (
            "define void @f(ptr %p) {\ncall void @llvm.va_start(ptr %p)\nret void }",
            "2:1: llvm.va_start needs a variadic function",
        ),
        ('module asm "s_nop 0"\nmodule asm "nonsense"', "2:1: in the module asm `nonsense`"),
        ('module asm "f:"\ndefine void @f() { ret void }', "1:1: the module asm defines 'f'"),
        (
            "@llvm.global_ctors = appending global [1 x i32] [i32 1]",
            "1:1: an item of llvm.global_ctors must be a priority and a function",
        ),
        (
            'define amdgpu_kernel void @k() "runtime-handle"="h" { ret void }',
            "1:1: the runtime handle 'h' is not defined",
        ),
        ("define void @f() addrspace(3) { ret void }", "a function in address space 3"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(wavesmith.Error, match=message):
        ours(text, GPU)
