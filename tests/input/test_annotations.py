"""Attributes, flags and metadata: the table, and those rows that no other file tests."""

import re
from pathlib import Path

import numpy as np
import pytest
from input_support import compiled, kernel, refused, results

import wavesmith
from wavesmith.ir import annotations as table
from wavesmith.ir.syntax.keywords import FLAGS

ROOT = Path(__file__).parents[2]
FLAG = '!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"{}", i32 {}}}\n'
# By place: a module that has the name, and the line that it is on.
USES = {
    table.PARAMETER: lambda name: ("\n" + kernel(parameters=f", ptr {name} %p"), 2),
    table.FUNCTION: lambda name: (kernel(attributes="#0") + f"attributes #0 = {{ {name} }}", 8),
    table.STRING: lambda name: ("\n" + kernel(attributes=f'"{name}"="1"'), 2),
    table.BUNDLE: lambda name: (
        kernel(f'%r = call i32 @llvm.ctpop.i32(i32 %x) ["{name}"(i32 1)]'),
        3,
    ),
    table.ON_INSTRUCTION: lambda name: (kernel(f"%r = add i32 %x, 0, !{name} !{{}}"), 3),
    table.ON_FUNCTION: lambda name: ("\n" + kernel(attributes=f"!{name} !{{}}"), 2),
    table.ON_VARIABLE: lambda name: (
        f"@v = addrspace(1) global i32 0, !{name} !{{}}\n{kernel()}",
        1,
    ),
    table.NAMED: lambda name: (kernel() + f"!{name} = !{{}}", 8),
    table.MODULE_FLAG: lambda name: (kernel() + FLAG.format(name, 1), 9),
}


def named(fate):
    rows = [row for row in table.ROWS if row.fate == fate and row.place in USES]
    return [(row.place, name.replace("*", "x")) for row in rows for name in row.names]


def test_each_refused_name_is_an_error_at_its_line():
    unknown = [(table.FUNCTION, "later_keyword"), (table.BUNDLE, "deopt")]
    for place, name in named(table.REFUSED) + unknown:
        ir, line = USES[place](name)
        assert refused(ir, f"'{name}'") == line


def test_no_hint_changes_the_results():
    for place, name in named(table.HINT):
        ir, _ = USES[place]("elementtype(i8)" if name == "elementtype" else name)
        extra = [None] * (place == table.PARAMETER)
        assert results(compiled(ir), *extra, lanes=2) == [0, 1], name


@pytest.mark.parametrize(
    "text",
    [
        "@v = thread_local global i32 0",
        '@v = global i32 0, partition "p"',
        '@v = global i32 0, code_model "large"',
        "define void @g() prefix i32 1 { ret void }",
        'define void @g() "amdgpu-gds-size"="16" { ret void }',
        'define void @g() "amdgpu-ieee"="no" { ret void }',
        'define void @g() "denormal-fp-math"="positive-zero" { ret void }',
        "define void @g() denormal_fpenv(float: ieee|positivezero) { ret void }",
        "define void @g() denormal_fpenv(sometimes) { ret void }",
        "define amdgpu_kernel void @g(ptr addrspace(5) byval(i32) %p) { ret void }",
        'define amdgpu_kernel void @g() "amdgpu-implicitarg-num-bytes"="512" { ret void }',
        "define amdgpu_kernel void @g() !intel_reqd_sub_group_size !{i32 32} { ret void }",
    ],
)
def test_refused_properties_and_values(text):
    assert refused("\n" + text, "") == 2


def test_the_table_has_no_name_twice_and_every_flag():
    names = [(row.place, name) for row in table.ROWS for name in row.names]
    assert len(names) == len(set(names))
    assert FLAGS.keys() <= table.names_in(table.FLAG, table.HONOURED)


def test_every_attribute_that_the_compiler_reads_is_honoured():
    paths = [(ROOT / "src/wavesmith" / folder).rglob("*.py") for folder in ("abi", "passes")]
    sources = "".join(path.read_text() for each in paths for path in each)
    read = set(re.findall(r'"(amdgpu-[a-z0-9-]+)"', sources))
    assert len(read) > 15
    assert {table.find_row(table.STRING, name).fate for name in read} == {table.HONOURED}


def test_the_docs_list_the_table():
    listed, place = [], ""
    for line in (ROOT / "docs/annotations.md").read_text().splitlines():
        if line.startswith("### "):
            place = line[4:].lower()
        elif place and line.startswith("| `"):
            names, fate, note = (cell.strip() for cell in line.strip("|").split("|"))
            listed.append((place, fate, re.findall("`(.*?)`", names), note.lower()))
    assert listed == [(row.place, row.fate, row.names, row.note.lower()) for row in table.ROWS]


@pytest.mark.llvm_headers
def test_every_keyword_of_llvm_has_a_row(llvm_attributes):
    words = set(re.findall(r'(?:Enum|Int|Type|Range|List)Attr<"(\w+)"', llvm_attributes))
    assert len(words) > 90
    assert words <= table.names_in(table.FUNCTION) | table.names_in(table.PARAMETER)


@pytest.mark.parametrize(
    ("spelling", "single", "other"),
    [
        ("float: preservesign", 0, 3),
        ("preservesign", 0, 0),
        ("preservesign, float: ieee", 3, 0),
        ("ieee|preservesign, float:preservesign | ieee", 1, 2),
        ("dynamic", 3, 3),
    ],
)
def test_the_new_spelling_of_the_denormal_mode(spelling, single, other):
    attribute = f"denormal_fpenv({spelling})"
    in_group = kernel(attributes="#0") + f"attributes #0 = {{ {attribute} nounwind }}"
    for ir in (kernel(attributes=attribute), in_group):
        fields = compiled(ir).kernels["k"].descriptor
        assert (fields["float_denorm_mode_32"], fields["float_denorm_mode_16_64"]) == (
            single,
            other,
        )


def dividing(callee, caller):
    body = "%q = call float @divide(float %a, float %b)\n%r = bitcast float %q to i32"
    return f"""define float @divide(float %a, float %b) noinline {callee} {{
  %q = fdiv float %a, %b
  ret float %q
}}
""" + kernel(body, caller, parameters=", float %a, float %b")


def test_a_callee_cannot_have_other_float_modes_than_its_kernel():
    flush = "denormal_fpenv(float: preservesign)"
    assert refused(dividing(flush, ""), "'divide' needs preserve-sign") == 1
    assert refused(dividing('"denormal-fp-math"="ieee"', flush), "'divide' needs ieee") == 1
    assert refused(dividing('"amdgpu-ieee"="false"', ""), "'divide' needs false") == 1
    any_mode = compiled(dividing("denormal_fpenv(dynamic)", flush))
    assert compiled(dividing("", flush)).elf == any_mode.elf


def test_unsafe_atomics_stay_with_their_function():
    def is_native(callee, caller):
        ir = f"""define internal void @add(ptr addrspace(1) %p) {callee} {{
          %old = atomicrmw fadd ptr addrspace(1) %p, float 1.0 monotonic
          ret void
        }}""" + kernel("call void @add(ptr addrspace(1) %out)\n%r = add i32 %x, 0", caller)
        return "atomic_add_f32" in compiled(ir, "gfx90a").assembly

    unsafe = '"amdgpu-unsafe-fp-atomics"="true"'
    assert is_native(unsafe, "") and not is_native("", unsafe)


def test_high_address_bits_stay_with_their_function():
    ir = """define internal i64 @widen(i32 %x) "amdgpu-32bit-address-high-bits"="7" {
      %p = inttoptr i32 %x to ptr addrspace(6)
      %q = addrspacecast ptr addrspace(6) %p to ptr addrspace(4)
      %n = ptrtoint ptr addrspace(4) %q to i64
      ret i64 %n
    }""" + kernel("%n = call i64 @widen(i32 %x)\n%h = lshr i64 %n, 32\n%r = trunc i64 %h to i32")
    assert results(compiled(ir)) == [7]


@pytest.mark.parametrize("callee", ["declare void @f() {}", "define void @f() {} {{ ret void }}"])
def test_dontcall(callee, capsys):
    def module(kind, condition):
        body = f"br i1 {condition}, label %a, label %b\na:\ncall void @f()\nbr label %b\nb:\n"
        declared = callee.format(f'"dontcall-{kind}"="too \\1B[big"')
        return kernel(body + "%r = add i32 %x, 0") + declared

    assert refused(module("error", "true"), "dontcall-error: too") == 5
    assert results(compiled(module("error", "false")), lanes=2) == [0, 1]
    assert not capsys.readouterr().err
    compiled(module("warn", "true"), file="k.ll")
    warning = capsys.readouterr().err
    assert warning.startswith("k.ll:5:1: warning: call of 'f'") and "\x1b" not in warning


HIDDEN = """%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %p = getelementptr i8, ptr addrspace(4) %hidden, i64 {}
  %n = load i16, ptr addrspace(4) %p
  %r = zext i16 %n to i32"""


@pytest.mark.parametrize("flag", ["amdhsa_code_object_version", "amdgpu_code_object_version"])
def test_the_modules_code_object_version_stands(flag):
    new, old = (kernel(HIDDEN.format(n)) + FLAG.format(flag, v) for n, v in ((12, 600), (0, 400)))
    assert refused(new, "version 6, not 4", code_object_version=4) == 3
    assert refused(old, "version 4, not 5", code_object_version=5) == 3
    assert results(compiled(new, code_object_version=5), lanes=2) == [2, 2]
    assert compiled(old).version == 4
    inputs = wavesmith.Inputs([np.zeros(2, np.uint32)], (2,), (2,), (9,))
    assert wavesmith.check(old, "gfx942", inputs=inputs)
    assert compiled(kernel() + FLAG.format(flag, 600), code_object_version=4).version == 4
    assert refused(kernel() + FLAG.format(flag, 700), "'700'") == 9


def test_hidden_arguments_of_another_system():
    assert refused('target triple = "amdgcn-mesa-mesa3d"\n' + kernel(HIDDEN.format(4)), "HSA") == 4


MIX = """define i32 @mix(i32 inreg %x, i64 inreg %z, i32 %y) noinline {
  %m = mul i32 %x, 5
  %t = trunc i64 %z to i32
  %s = add i32 %m, %t
  %r = xor i32 %s, %y
  ret i32 %r
}
@pointer = addrspace(1) global ptr @mix
"""


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
@pytest.mark.parametrize("callee", ["@mix", "%f"])
def test_a_divergent_inreg_argument(mcpu, callee):
    body = f"""%a = and i32 %x, 3
      %h = lshr i32 %x, 4
      %z = zext i32 %h to i64
      %f = load ptr, ptr addrspace(1) @pointer
      %r = call i32 {callee}(i32 inreg %a, i64 inreg %z, i32 %x)"""
    expected = [(x % 4 * 5 + x // 16) ^ x for x in range(70)]
    assert results(compiled(MIX + kernel(body), mcpu), lanes=70) == expected


def test_a_convergent_callee_cannot_take_its_lanes_in_turns():
    callee = MIX.replace("mul i32 %x, 5", "call i32 @llvm.amdgcn.readfirstlane(i32 %y)")
    call = "%r = call i32 @mix(i32 inreg {}, i64 inreg 0, i32 %x)"
    assert refused(callee + kernel(call.format("%x")), "divergent inreg") == 11
    assert results(compiled(callee + kernel(call.format(1))), lanes=2) == [0, 1]
