"""Where things lie: the data layout, LDS, sections and aliases."""

import numpy as np
import pytest
from input_support import compiled, kernel, refused, relocatable, results

import wavesmith
from wavesmith.codeobject.disassembler import disassemble
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module


def reprinted(ir):
    return print_module(read_module(ir))


def offset_in(layout, type, indices):
    body = f"""%p = getelementptr {type}, ptr null, {indices}
      %r = ptrtoint ptr %p to i32"""
    return f'target datalayout = "{layout}"\n' + kernel(body)


@pytest.mark.parametrize(
    ("layout", "type", "indices", "offset"),
    [
        ("e-i64:64", "{ i32, i128 }", "i32 0, i32 1", 8),
        ("e-i128:128", "{ i32, i128 }", "i32 0, i32 1", 16),
        ("e-i128:128", "{ i8, [2 x i128] }", "i32 1", 48),
        ("e-i128:128", "[3 x { i8, { i8, i100 } }]", "i32 0, i32 1, i32 1, i32 1", 80),
        ("e-i128:128", "<{ i8, { i8, i128 } }>", "i32 1", 33),
        ("e-i64:32", "{ i32, i64 }", "i32 1", 12),
        ("e-f64:32:64", "{ i8, double }", "i32 0, i32 1", 4),
        ("e-v128:32", "{ i8, <4 x float> }", "i32 0, i32 1", 4),
        ("e-p4:64:32", "{ i8, ptr addrspace(4) }", "i32 0, i32 1", 4),
        ("A5", "{ i8, i64, ptr addrspace(3) }", "i32 1", 24),
        ("e-m:e-p10:32:32-a:0:64-n32:64-S32-ni:7:8", "{ i8, i64 }", "i32 1", 16),
    ],
)
def test_the_layouts_alignments_are_honoured(layout, type, indices, offset):
    ir = offset_in(layout, type, indices)
    assert results(compiled(ir)) == results(compiled(reprinted(ir))) == [offset]


def test_the_layout_gives_the_default_alignments():
    module = read_module("""target datalayout = "i64:32-i128:128"
      @v = addrspace(1) global i128 0
      define i64 @f(ptr %p, ptr addrspace(5) byval(i128) %q) {
        %a = alloca i128, addrspace(5)
        store volatile i8 0, ptr addrspace(5) %a
        %l = load i64, ptr %p
        ret i64 %l
      }""")
    function = module.functions["f"]
    assert [value.access.align for value in function.blocks[0].body[:3]] == [16, 1, 4]
    assert module.globals["v"].align == 16 and function.parameters[1].words["align"] == "16"


@pytest.mark.parametrize(
    ("layout", "type", "line"),
    [
        ("E", "i32", 1),
        ("p:32:32", "i32", 1),
        ("i32:64", "i32", 1),
        ("i64:24", "i32", 1),
        ("i", "i32", 1),
        ("P1", "i32", 1),
        ("a:32", "i32", 1),
        ("p3:64:64", "ptr addrspace(3)", 4),
        ("p1:64:64:64:32", "i32", 2),
        ("p10:32:32", "ptr addrspace(10)", 4),
        ("v96:32", "<3 x i32>", 4),
        ("i128:128", "i192", 4),
    ],
)
def test_a_layout_that_cannot_be_honoured(layout, type, line):
    assert refused(offset_in(layout, type, "i32 1"), "data layout") == line


def test_a_layout_for_kernel_arguments_or_too_late():
    layout = 'target datalayout = "i128:128"\n'
    assert refused(layout + kernel(parameters=", i128 %n"), "a kernel's i128") == 2
    assert refused(kernel() + layout, "must come before") == 8
    assert compiled(kernel() + 'target datalayout = "e-p3:32:32-i64:64"').kernels


PINNED = """@high = internal addrspace(3) global i32 poison, !absolute_symbol !{i32 40, i32 41}
@free = internal addrspace(3) global i32 poison
@table = addrspace(4) constant i32 ptrtoint (ptr addrspace(3) @high to i32)
"""
BOTH = """store volatile i32 5, ptr addrspace(3) @high
  store volatile i32 6, ptr addrspace(3) @free
  %place = load volatile i32, ptr addrspace(4) @table
  %p = inttoptr i32 %place to ptr addrspace(3)
  %five = load volatile i32, ptr addrspace(3) %p
  %r = add i32 %five, ptrtoint (ptr addrspace(3) @high to i32)"""


@pytest.mark.parametrize(("attribute", "size"), [("", 48), ('"amdgpu-lds-size"="64"', 68)])
def test_lds_stays_where_it_was_placed(attribute, size):
    ir = PINNED + kernel(BOTH, attribute)
    for code in (compiled(ir), compiled(reprinted(ir))):
        assert results(code) == [45] and code.kernels["k"].lds_bytes == size
    assert wavesmith.check(ir, "gfx942", inputs=wavesmith.Inputs([np.zeros(1, "u4")], (1,), (1,)))


def test_lds_that_no_variable_names():
    body = """%o = shl i32 %x, 2
      %p = inttoptr i32 %o to ptr addrspace(3)
      store volatile i32 %x, ptr addrspace(3) %p
      %r = load volatile i32, ptr addrspace(3) %p"""
    code = compiled(kernel(body, '"amdgpu-lds-size"="256"'))
    assert results(code, lanes=64) == list(range(64))


def test_fixed_lds_that_cannot_be():
    assert refused(PINNED + kernel(BOTH, '"amdgpu-lds-size"="44,44"'), "allows 44") == 4
    for old, new in (("i32 41", "i32 50"), ("internal addrspace(3)", "addrspace(1)")):
        assert refused(PINNED.split("\n")[0].replace(old, new), "!absolute_symbol") == 1
    dynamic = PINNED.replace("internal addrspace(3) global i32 poison,", DYNAMIC)
    assert refused(dynamic + kernel(BOTH), "'high' starts at 40") == 4


DYNAMIC = "external addrspace(3) global [0 x i32],"
MINE = "@mine = internal addrspace(3) global i32 poison\n"
THEIRS = """@theirs = linkonce_odr addrspace(3) global i32 poison
define {} void @helper() noinline {{
  store volatile i32 2, ptr addrspace(3) @theirs
  ret void
}}
"""


def caller(call="call void @helper()", name="k"):
    body = f"""store volatile i32 1, ptr addrspace(3) @mine
      {call}
      %r = load volatile i32, ptr addrspace(3) @mine"""
    return MINE + kernel(body, name=name)


@pytest.mark.parametrize(
    ("user", "owner"),
    [
        (caller() + "declare hidden void @helper()", THEIRS.format("hidden")),
        (caller() + "declare void @helper()", THEIRS.format("weak")),
        (
            caller("call void @outer()") + "declare void @outer()",
            THEIRS.format("internal") + "define void @outer() { call void @helper()\nret void }",
        ),
        (
            caller("call void @other()") + "declare void @other()",
            THEIRS.format("internal") + "@other = alias void (), ptr @helper",
        ),
        (
            caller("%f = load ptr, ptr addrspace(1) @table\ncall void %f()")
            + "@table = external addrspace(1) global ptr",
            THEIRS.format("internal") + "@table = addrspace(1) global ptr @helper",
        ),
    ],
)
def test_linked_objects_do_not_share_lds_by_accident(user, owner):
    with pytest.raises(wavesmith.Error, match="uses the LDS variables of another object"):
        wavesmith.link([relocatable(user), relocatable(owner)])


def test_the_mark_survives_disassembly():
    text = disassemble(read_elf(relocatable(THEIRS.format("weak"))))
    assert ".set helper.uses_lds, 1" in text and ".set wavesmith.call_modes, 64" in text


def test_each_object_keeps_its_own_inline_function_with_lds():
    helper = THEIRS.format("linkonce_odr")
    other = kernel("call void @helper()\n%r = add i32 %x, 0", name="other")
    padded = helper.replace("global i32", "global [9 x i32]")
    code = wavesmith.link([relocatable(padded + other), relocatable(helper + caller())])
    assert results(code) == [1]
    assert ".weak\thelper" not in compiled(helper + caller()).assembly


def symbols(code):
    return {symbol.name: symbol for symbol in code.file.symbols}


SECTIONS = """@a = addrspace(1) constant i32 3, section "numbers"
@b = addrspace(1) global i32 4, section "numbers"
@z = addrspace(1) global i32 0, section ".bss.own"
@__start_numbers = external hidden addrspace(1) global i32
@__stop_numbers = external hidden addrspace(1) global i32
define i32 @last() noinline section "own text" {
  %p = getelementptr i32, ptr addrspace(1) @__stop_numbers, i32 -1
  %n = load i32, ptr addrspace(1) %p
  ret i32 %n
}
"""


def test_sections():
    body = "%l = call i32 @last()\n%f = load i32, ptr addrspace(1) @__start_numbers\n"
    ir = SECTIONS + kernel(body + "%r = mul i32 %l, %f", 'section ".text.hot"')
    code = compiled(ir)
    for each in (code, compiled(reprinted(ir)), wavesmith.assemble(code.assembly)):
        assert results(each) == [12]
        homes = [symbols(each)[name].section.name for name in ("a", "b", "z", "last", "k")]
        assert homes == ["numbers", "numbers", ".bss", "own text", ".text"]


@pytest.mark.parametrize(
    "text",
    [
        '@v = addrspace(1) global i32 1, section ".rodata"',
        '@v = addrspace(1) global i32 1, section ".bss"',
        '@v = addrspace(1) constant i32 1, section "own text"',
        '@v = addrspace(1) constant i64 0, section ".init_array"',
        '@v = addrspace(1) constant i64 0, section "a\\0Ab"',
        'define void @g() section ".data" { ret void }',
    ],
)
def test_a_section_that_cannot_hold_it(text):
    assert refused(SECTIONS + text, "") == 11


ALIASES = """@pair = internal addrspace(1) global { i32, [2 x i32] } { i32 1, [2 x i32] [i32 2, i32 3] }
@third = {} alias i32, getelementptr ({ i32, [2 x i32] }, ptr addrspace(1) @pair, i32 0, i32 1, i32 1)
define internal i32 @ten() { ret i32 10 }
@inner = internal alias i32 (), ptr @ten
@outer = {} alias i32 (), ptr @inner
"""  # noqa: E501
SUM = "%a = load i32, ptr addrspace(1) @third\n%b = call i32 @outer()\n%r = add i32 %a, %b"


@pytest.mark.parametrize("linkage", ["", "hidden", "weak", "weak_odr"])
def test_aliases_are_exported(linkage):
    owner = ALIASES.replace("{}", linkage)
    user = kernel(SUM) + "@third = external addrspace(1) global i32\ndeclare i32 @outer()"
    for text in (owner, reprinted(owner)):
        assert results(wavesmith.link([relocatable(user), relocatable(text)])) == [13]
    whole = compiled(owner + kernel(SUM))
    assert symbols(whole)["third"].size == 4
    assert results(whole) == results(wavesmith.assemble(whole.assembly)) == [13]


def test_a_weak_alias_can_be_replaced():
    strong = "@third = addrspace(1) global i32 30\ndefine i32 @outer() { ret i32 100 }"
    weak = ALIASES.replace("{}", "weak") + kernel(SUM)
    assert results(wavesmith.link([relocatable(weak), relocatable(strong)])) == [130]


def test_an_alias_of_nothing():
    assert refused("declare void @f()\n@g = alias void (), ptr @f", "an alias must") == 2


@pytest.mark.parametrize("name", ["__printf_alloc", "__enqueue_kernel_basic", "__ocml_erf_f32"])
def test_what_no_runtime_supplies_must_be_linked_in(name):
    ir = kernel(f"%r = call i32 @{name}()") + f"declare i32 @{name}()"
    assert refused(ir, f"`{name}` is not defined") == 3
    with pytest.raises(wavesmith.Error, match="device library"):
        wavesmith.link([relocatable(ir)])
    library = relocatable(f"define i32 @{name}() {{ ret i32 5 }}")
    assert results(wavesmith.link([relocatable(ir), library])) == [5]
