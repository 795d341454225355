"""Linking modules of IR, and taking from libraries."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import wavesmith

BITCODE = Path(__file__).parents[1] / "bitcode/current.bc"
KERNEL = """
declare i32 @f()
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %x = call i32 @f()
  store i32 %x, ptr addrspace(1) %out
  ret void
}
"""


def giving(number, linkage="", name="f"):
    return f"define {linkage} i32 @{name}() {{\n  ret i32 {number}\n}}\n"


def loading(declaration, name="v", space=1):
    body = f"  %x = load i32, ptr addrspace({space}) @{name}\n  ret i32 %x\n"
    return f"@{name} = {declaration}\ndefine i32 @f() {{\n{body}}}\n"


def result(code):
    out = np.zeros(1, np.int32)
    wavesmith.run(code, "k", [out], (1,), (1,))
    return out[0]


@pytest.mark.parametrize(
    ("modules", "wanted"),
    [
        ([giving(1, "weak"), giving(2)], 2),
        ([giving(1), giving(2, "linkonce_odr")], 1),
        ([giving(1, "weak"), giving(2, "weak")], 1),
        ([giving(1, "linkonce"), giving(2, "weak")], 2),
        ([giving(1, "available_externally"), giving(2, "linkonce")], 2),
        ([giving(1, "internal"), giving(2), giving(3, "private")], 2),
        ([giving(4, "internal", "g") + "@f = alias i32 (), ptr @g", giving(5, "", "g")], 4),
        (["@v = addrspace(1) global i32 6", loading("external addrspace(1) global i32")], 6),
        (["@v = addrspace(1) global i32 6", loading("internal addrspace(1) global i32 7")], 7),
    ],
)
def test_which_definition_wins(modules, wanted):
    assert result(wavesmith.link([KERNEL, *modules], "gfx942", verify=True)) == wanted


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([giving(1), "\n" + giving(2)], "^object 3:2:1: 'f' is defined in object 2 too"),
        (["@f = addrspace(1) global i32 0"], "^object 2:1:1: 'f' is a variable .* a function in"),
        (["define float @f() {\n ret float 0.0\n}"], "^object 1:4:1: .*not fit 'f'.* object 2:1"),
        (['target triple = "amdgcn--"', 'target triple = "nvptx64"'], "^object 3:1:1: .*nvptx64"),
        (["", giving(1).replace("ret", "call void @llvm.nope()\n ret")], "^object 3:2:1: .*nope"),
    ],
)
def test_a_fault_names_its_own_file_and_line(modules, message):
    with pytest.raises(wavesmith.Error, match=message):
        wavesmith.link([KERNEL, *modules], "gfx942")


def test_modules_must_agree_on_the_code_object_version():
    flag = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 %d}'
    with pytest.raises(wavesmith.Error, match=r"^object 2:2:.*differs"):
        wavesmith.link([flag % 400, flag % 500], "gfx942")


def test_a_library_supplies_only_what_is_undefined():
    unused = "define void @unused() {\n call void @llvm.nope()\n ret void\n}\n"
    through = "declare i32 @g()\ndefine i32 @f() {\n %x = call i32 @g()\n ret i32 %x\n}\n"
    libraries = [giving(1, "", "g") + unused, through, giving(3)]
    code = wavesmith.compile(KERNEL, "gfx942", libraries=libraries)
    assert result(code) == 1 and not {"f", "g", "unused"} & code.symbols.keys()
    assert (
        result(wavesmith.compile(KERNEL + giving(2, "weak", "g"), "gfx942", libraries=libraries))
        == 2
    )
    assert wavesmith.check(KERNEL, "gfx942", libraries=libraries, quick=True)
    assert "@g()" in wavesmith.explain(KERNEL, "gfx942", libraries=libraries).json()


def test_a_library_of_bitcode_by_its_path():
    kernel = """
    declare i32 @other(i32, ptr addrspace(5))
    define amdgpu_kernel void @k(ptr addrspace(1) %out) {
      %pair = alloca [2 x i32], addrspace(5)
      store [2 x i32] [i32 0, i32 40], ptr addrspace(5) %pair
      %x = call i32 @other(i32 2, ptr addrspace(5) byval([2 x i32]) %pair)
      store i32 %x, ptr addrspace(1) %out
      ret void
    }"""
    code = wavesmith.compile(kernel, "gfx1100", libraries=[BITCODE])
    assert result(code) == 42 and list(code.kernels) == ["k"]


@pytest.mark.parametrize(
    ("name", "mcpu", "more", "wanted"),
    [
        ("ISA_version", "gfx90a", [], 9010),
        ("ISA_version", "gfx1100", ["@__oclc_ISA_version = addrspace(4) constant i32 7"], 7),
        ("ABI_version", "gfx942", [], 600),
        ("wavefrontsize_log2", "gfx1100", [], 5),
    ],
)
def test_control_variables(name, mcpu, more, wanted):
    library = loading("external addrspace(4) constant i32", f"__oclc_{name}", 4)
    assert (
        result(wavesmith.compile(KERNEL, mcpu, libraries=[library, *more], opt_level=0)) == wanted
    )


def test_the_cache_knows_the_libraries(tmp_path):
    cache = wavesmith.Cache(tmp_path)
    codes = [
        wavesmith.compile(KERNEL, "gfx942", libraries=[giving(n)], cache=cache) for n in (1, 2)
    ]
    assert list(map(result, codes)) == [1, 2]


def test_each_module_keeps_its_own_source_lines():
    def located(text, file):
        return text.replace(") {", ") !dbg !1 {").replace(
            "  ret", "  fence seq_cst, !dbg !2\n  ret"
        ) + (
            f'!0 = !DIFile(filename: "{file}", directory: "")\n'
            '!1 = distinct !DISubprogram(name: "n", file: !0)\n!2 = !DILocation(line: 7, scope: !1)'
        )

    code = wavesmith.link([located(KERNEL, "one.c"), located(giving(1), "two.c")], "gfx942")
    starts = {name: code.symbols[name] for name in ("k", "f")}
    files = {
        name: code.source(each.address + each.size - 8)[0].file for name, each in starts.items()
    }
    assert files == {"k": "one.c", "f": "two.c"}


@pytest.mark.parametrize(("release", "version"), [(15, 4), (22, 6)])
def test_old_clang_does_not_state_the_layout_of_the_hidden_arguments(release, version):
    reading = """define i32 @f() {
      %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
      %x = load i32, ptr addrspace(4) %hidden
      ret i32 %x
    }"""
    maker = f'!llvm.ident = !{{!0}}\n!0 = !{{!"Debian clang version {release}.0.6"}}'
    assert wavesmith.link([KERNEL, f"{reading}\n{maker}"], "gfx90a").version == version
    later = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}'
    with pytest.raises(wavesmith.Error, match="differs") if release == 15 else nullcontext():
        wavesmith.link([KERNEL + later, f"{reading}\n{maker}"], "gfx90a")


def test_a_variable_in_two_modules_is_constructed_once():
    module = """
    @v = linkonce_odr addrspace(1) global i32 0
    @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }]
      [{ i32, ptr, ptr } { i32 65535, ptr @count, ptr addrspacecast (ptr addrspace(1) @v to ptr) }]
    define internal void @count() {
      %old = atomicrmw add ptr addrspace(1) @v, i32 1 monotonic
      ret void
    }"""
    user = loading("external addrspace(1) global i32")
    assert result(wavesmith.link([KERNEL, module, module, user], "gfx942")) == 1
