"""Each stated limit is met by one input, and missed by the next, with an error that states it."""

import numpy as np
import pytest

import wavesmith
from wavesmith.ir.reader import read_module

KERNEL = "define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %i{}) {} {{\n{}\nret void\n}}\n"
GROUPS = '"amdgpu-flat-work-group-size"="{}"'
WAVE64 = "+wavefrontsize64"


def kernel(body="", attributes="", arguments=""):
    return KERNEL.format(arguments, attributes, body)


def assert_edge(make, limit, use, beyond=1):
    use(make(limit))
    with pytest.raises(wavesmith.Error, match=rf"\b({limit}|{limit:,})\b"):
        use(make(limit + beyond))


def through(pointer, space):
    """Stores 7 at %i, and copies it to %p."""
    return f"""%at = getelementptr i8, ptr addrspace({space}) {pointer}, i32 %i
    store volatile i8 7, ptr addrspace({space}) %at
    %seen = load volatile i8, ptr addrspace({space}) %at
    store i8 %seen, ptr addrspace(1) %p"""


def launcher(mcpu, index, mattr="", **options):
    def launch(ir):
        code, out = wavesmith.compile(ir, mcpu, mattr=mattr, **options), np.zeros(1, np.uint8)
        wavesmith.run(code, "k", [out, np.int32(index)], (1,), (1,))
        assert out[0] == 7

    return launch


def compiler(mcpu="gfx942", **options):
    return lambda ir: wavesmith.compile(ir, mcpu, **options)


@pytest.mark.parametrize(
    ("mcpu", "limit"),
    [
        ("gfx600", 32768),
        ("gfx803", 65536),
        ("gfx942", 65536),
        ("gfx950", 163840),
        ("gfx1201", 65536),
    ],
)
def test_lds(mcpu, limit):
    def make(size):
        return f"@a = addrspace(3) global [{size} x i8] poison\n" + kernel(through("@a", 3))

    assert_edge(make, limit, launcher(mcpu, limit - 1))
    with pytest.raises(wavesmith.Error, match=str(limit)):
        wavesmith.compile(make(1 << 33), mcpu)


def test_lds_counts_that_of_callees():
    ir = "".join(f"@{name} = addrspace(3) global [40000 x i8] poison\n" for name in "ab")
    ir += "define void @f() noinline {\nstore volatile i8 0, ptr addrspace(3) @b\nret void\n}\n"
    with pytest.raises(wavesmith.Error, match=r"80000 bytes of LDS.* 65536"):
        wavesmith.compile(ir + kernel("call void @f()\n" + through("@a", 3)), "gfx942")


@pytest.mark.parametrize(
    ("mcpu", "mattr", "limit"),
    [
        ("gfx803", "", 131056),
        ("gfx942", "", 131056),
        ("gfx1030", "", 262112),
        ("gfx1030", WAVE64, 131056),
        ("gfx1100", "", 262136),
        ("gfx1100", WAVE64, 131068),
        ("gfx1201", "", 2097144),
        ("gfx1201", WAVE64, 1048572),
    ],
)
def test_the_stack(mcpu, mattr, limit):
    def make(size):
        return kernel(f"%a = alloca [{size} x i8], addrspace(5)\n" + through("%a", 5))

    assert_edge(make, limit, launcher(mcpu, limit - 1, mattr))


def test_the_stack_counts_callees_and_what_version_4_adds():
    frame = "%a = alloca [{} x i8], addrspace(5)\nstore volatile i8 0, ptr addrspace(5) %a\n"
    callee = f"define void @f() noinline {{\n{frame.format(70000)}ret void\n}}\n"
    with pytest.raises(wavesmith.Error, match=r"'k' needs 1400\d\d bytes of stack.* 131056"):
        wavesmith.compile(callee + kernel(frame.format(70000) + "call void @f()"), "gfx942")
    growing = kernel(
        frame.format(120000) + "%b = alloca i8, i32 %i, addrspace(5)\n" + through("%b", 5)
    )
    wavesmith.compile(growing, "gfx942")
    with pytest.raises(wavesmith.Error, match="131056"):
        wavesmith.compile(growing, "gfx942", code_object_version=4)


def clobber(count):
    return f'call void asm sideeffect "", "~{{v{count - 1}}}"()'


@pytest.mark.parametrize(
    ("mcpu", "mattr", "limit"),
    [("gfx906", "", 64), ("gfx942", "", 128), ("gfx1030", "", 128), ("gfx1100", "+cumode", 96)],
)
def test_registers_for_the_work_group(mcpu, mattr, limit):
    use = compiler(mcpu, mattr=mattr)
    assert_edge(lambda count: kernel(clobber(count), GROUPS.format("1,1024")), limit, use)
    callee = f"define void @f() noinline {GROUPS.format('1,64')} {{\n{clobber(200)}\nret void\n}}\n"
    with pytest.raises(wavesmith.Error, match=f"needs 200 VGPRs.* is {limit} "):
        use(callee + kernel("call void @f()", GROUPS.format("1024,1024")))


def test_a_kernel_that_asks_for_no_size_allows_what_fits():
    code = wavesmith.compile(kernel(clobber(200)), "gfx942")
    assert code.kernels["k"].metadata[".max_flat_workgroup_size"] == 512


def test_the_emulator_holds_anyones_kernel_to_the_registers_that_fit():
    text = wavesmith.compile(kernel(clobber(200)), "gfx942").assembly
    code = wavesmith.assemble(text.replace("workgroup_size: 512", "workgroup_size: 1024"))
    wavesmith.run(code, "k", [None, np.int32(0)], (512,), (512,))
    with pytest.raises(wavesmith.Error, match="200 VGPRs, and a work-group of 513 allows 168"):
        wavesmith.run(code, "k", [None, np.int32(0)], (513,), (513,))


@pytest.mark.parametrize(("mcpu", "limit"), [("gfx600", 102), ("gfx802", 94)])
def test_scalar_registers(mcpu, limit):
    text = 'call void asm sideeffect "", "~{{s{}}},~{{vcc}}"()'
    assert_edge(lambda count: kernel(text.format(count - 1)), limit, compiler(mcpu))


@pytest.mark.parametrize(
    "text", ["@g = addrspace(1) global i8 1, align {}", "define void @f() align {} {{\nret void }}"]
)
def test_alignment(text):
    assert_edge(text.format, 1 << 20, compiler(), beyond=1 << 20)


def test_the_work_group():
    def required(size, attributes=""):
        return (
            kernel("", f"{attributes} !reqd_work_group_size !0")
            + f"!0 = !{{i32 {size}, i32 1, i32 1}}"
        )

    assert_edge(lambda size: kernel("", GROUPS.format(f"1,{size}")), 1024, compiler())
    assert_edge(required, 1024, compiler())
    assert_edge(lambda size: required(size, GROUPS.format("1,256")), 256, compiler())
    for ir in (required(0), kernel("", GROUPS.format("256,64")), kernel("", GROUPS.format("0,0"))):
        with pytest.raises(wavesmith.Error, match="from 1 to 1024"):
            wavesmith.compile(ir, "gfx942")
    shapeless = kernel("", "!reqd_work_group_size !0") + "!0 = !{i32 8, i32 16}"
    assert "reqd_workgroup_size" not in wavesmith.compile(shapeless, "gfx942").assembly


@pytest.mark.parametrize("mcpu", ["gfx600", "gfx803", "gfx942", "gfx1201", "gfx1250"])
def test_kernel_arguments(mcpu):
    def make(size):
        body = f"""%at = getelementptr i8, ptr addrspace(4) %a, i32 {size - 13}
        %last = load i8, ptr addrspace(4) %at
        store i8 %last, ptr addrspace(1) %p"""
        return kernel(body, "", f", ptr addrspace(4) byref([{size - 12} x i8]) %a")

    def launch(ir):
        out, data = np.zeros(1, np.uint8), bytes((1 << 24) - 13) + b"\7"
        wavesmith.run(wavesmith.compile(ir, mcpu), "k", [out, np.int32(0), data], (1,), (1,))
        assert out[0] == 7

    assert_edge(make, 1 << 24, launch)


def indexed(attributes, count=32):
    body = f"""%a = alloca [{count} x i32], addrspace(5)
    call void @llvm.memcpy.p5.p1.i32(ptr addrspace(5) align 4 %a, ptr addrspace(1) align 4 %p, i32 {4 * count}, i1 false)
    %x = getelementptr i32, ptr addrspace(5) %a, i32 %i
    store i32 -1, ptr addrspace(5) %x
    %y = getelementptr i32, ptr addrspace(5) %a, i32 %j
    %v = load i32, ptr addrspace(5) %y
    store i32 %v, ptr addrspace(1) %p"""  # noqa: E501
    return kernel(body, attributes, ", i32 %j")


def indexed_vector(attributes):
    body = """%old = load volatile <32 x i32>, ptr addrspace(1) %p
    %new = insertelement <32 x i32> %old, i32 -1, i32 %i
    %v = extractelement <32 x i32> %new, i32 %j
    store i32 %v, ptr addrspace(1) %p"""
    return kernel(body, attributes, ", i32 %j")


@pytest.mark.parametrize("make", [indexed, indexed_vector])
@pytest.mark.parametrize(
    ("mcpu", "attributes", "options", "most"),
    [
        ("gfx906", '"amdgpu-waves-per-eu"="8"', {}, 32),
        ("gfx906", '"amdgpu-waves-per-eu"="10"', {}, 24),
        ("gfx906", '"amdgpu-num-vgpr"="32"', {}, 32),
        ("gfx942", "", {"max_vgprs": 24}, 24),
        ("gfx1100", "", {"max_vgprs": 34}, 34),
        ("gfx908", "", {"min_occupancy": 8}, 32),
    ],
)
def test_an_array_is_indexed_within_the_budget(make, mcpu, attributes, options, most):
    ir = make(f"{GROUPS.format('1,256')} {attributes}")
    code = wavesmith.compile(ir, mcpu, verify=True, **options)
    assert code.kernels["k"].vgprs <= most
    for j, wanted in ((31, 131), (5, -1)):
        data = np.arange(100, 132, dtype=np.int32)
        wavesmith.run(code, "k", [data, np.int32(5), np.int32(j)], (1,), (1,))
        assert data[0] == wanted


def test_an_array_is_in_registers_where_there_is_room():
    roomy, tight = (wavesmith.compile(indexed(""), "gfx942", max_vgprs=n) for n in (64, 63))
    assert (roomy.kernels["k"].scratch_bytes, tight.kernels["k"].scratch_bytes) == (0, 128)


def nested(depth):
    return "@g = external global " + "[1 x " * depth + "i8" + "]" * depth


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda n: f"@g = external global i{n}", 4096),
        (lambda n: f"@g = external global <{n} x i8>", 4096),
        (lambda n: f"@g = external global [{n} x i8]", 1 << 48),
        (nested, 64),
        (lambda n: kernel(f"%v = load [{n} x i8], ptr addrspace(1) %p"), 32768),
        (lambda n: kernel(f"%v = load [{n} x {{}}], ptr addrspace(1) %p"), 65536),
        (lambda n: kernel(f"store [{n} x i8] zeroinitializer, ptr addrspace(1) %p"), 32768),
        (lambda n: kernel("", "", f", [{n} x i8] %a"), 32768),
        (lambda n: f"declare [{n} x i8] @f()\ndefine [{n} x i8] @g() {{\nunreachable\n}}", 32768),
    ],
)
def test_the_reader(make, limit):
    assert_edge(make, limit, lambda ir: read_module(ir, "k.ll"))


def test_the_largest_value_is_compiled():
    def make(size):
        type = f"[{size // 8} x i64]"
        body = f"%v = load {type}, ptr addrspace(1) %p\nstore {type} %v, ptr addrspace(1) %q"
        return kernel(body, "", ", ptr addrspace(1) %q")

    def copy(ir):
        data, out = np.arange(4096), np.zeros(4096, np.int64)
        wavesmith.run(wavesmith.compile(ir, "gfx942"), "k", [data, np.int32(0), out], (1,), (1,))
        assert (out == data).all()

    assert_edge(make, 32768, copy, beyond=8)
    with pytest.raises(wavesmith.Error, match="32768"):
        wavesmith.compile(
            kernel("store volatile <4096 x i128> zeroinitializer, ptr null"), "gfx942"
        )


def test_a_global_variable():
    variable = "@g = addrspace(1) global [{} x i8] zeroinitializer"
    assert_edge(variable.format, 1 << 28, compiler())


def test_a_byval_argument():
    def make(size):
        byval = f"ptr addrspace(5) byval([{size} x i8]) align 4"
        callee = f"define void @f({byval} %a) noinline {{\nret void\n}}\n"
        return callee + kernel(f"call void @f({byval} null)")

    assert_edge(make, 65536, compiler("gfx1201", opt_level=0))


def macros(depth):
    text = "".join(f".macro m{n}\nm{n + 1}\n.endm\n" for n in range(1, depth))
    return f"{text}.macro m{depth}\ns_endpgm\n.endm\nm1"


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (macros, 64),
        (lambda n: ".long " + "(" * (n - 1) + "1" + ")" * (n - 1), 100),
        (lambda n: '.macro m a\n.ascii "\\a"\n.endm\nm ' + "x" * (n - 9), 100_000),
    ],
)
def test_the_assembler(make, limit):
    assert_edge(make, limit, lambda text: wavesmith.assemble(text, "gfx942"))
