"""Each fault in IR gives one error, at the right place."""

import pytest

from wavesmith.errors import Error
from wavesmith.ir.reader import read_module
from wavesmith.ir.verifier import verify_function

HEAD = "define void @f(i32 %x, float %y, ptr %p, i1 %c) {\n"

# The body, with "|" between its lines and "^" where the error points; then part of the message.
BODIES = [
    ("%a = add i32 %x, ^%y", "'%y' has type float, not i32"),
    ("%a = add i32 %x, ^%nowhere", "'%nowhere' is not defined"),
    ("%a = add i32 %x, ^1.0", "expected a value of type i32"),
    ("%a = add i32 %x ^1", "expected ','"),
    ("^%a = add float %y, %y", "invalid operands for add"),
    ("^%x = add i32 1, 2", "defined twice"),
    ("^%a = store i32 1, ptr %p", "cannot have a name"),
    ("^%a = zext i32 %x to i16", "invalid operands for zext"),
    ("^%a = bitcast i32 %x to double", "invalid operands for bitcast"),
    ("^%a = select i32 %x, i32 1, i32 2", "invalid operands for select"),
    ("^%a = getelementptr {i32}, ptr %p, i32 0, i32 %x", "getelementptr into { i32 }"),
    ("^%a = shufflevector <1 x i8> undef, <1 x i8> undef, <1 x i32> <i32 2>", "shufflevector"),
    ("%a = extractvalue {i32} undef, ^1", "from 0 to 0"),
    ("^%a = atomicrmw fadd ptr %p, i32 1 monotonic", "atomicrmw fadd"),
    ("%a = load i32, ptr %p, align ^3", "power of two"),
    ('fence syncscope(^"galaxy") acquire', "unsupported synchronisation scope"),
    ("^%a = add i32 %b, 1|%b = add i32 %a, 1", "%b does not dominate"),
    (
        "br i1 %c, label %l, label %m|l:|%a = add i32 1, 1|br label %m|m:|^store i32 %a, ptr %p",
        "%a does",
    ),
    ("br label %l|l:|^%a = phi i32 [1, %l]", "no value for the edge from %0"),
    ("br i1 %c, label %l, label %l|l:|^%a = phi i32 [1, %0], [2, %0]", "two values"),
    ("br label %l|l:|%b = add i32 1, 1|^%a = phi i32 [1, %0]", "must come before"),
    ("br label ^%gone|l:", "the label '%gone' is not defined"),
    ("e:|^br label %e|l:", "cannot branch to the block %e"),
    ("%a = add i32 1, 1|^l:", "no terminator"),
    ("^br i32 %x, label %l, label %l|l:", "must have type i1"),
    ("^switch i32 %x, label %l [i32 1, label %l i32 1, label %l]|l:", "same value"),
    ("^ret i32 1|l:", "returns void, not i32"),
    ("^%a = call float @llvm.fma.f32(float %y)", "takes 3 operands, not 1"),
    ("^%a = call i32 @llvm.ctlz.i32(i32 %x, i1 %c)", "operand 2 of llvm.ctlz must be a constant"),
    ("^%a = call float @llvm.fabs.f32(i32 %x)", "cannot have type i32"),
    ("^%a = call float @llvm.frexp.f32(float %y)", "result of llvm.frexp cannot have type float"),
    ("^%a = call {double, double} @llvm.modf(float %y)", "result of llvm.modf"),
    ("^%a = call {i32, i32} @llvm.sadd.with.overflow(i32 %x, i32 %x)", "result of llvm.sadd"),
    ("^%a = call i32 @llvm.vector.reduce.add(<2 x i64> undef)", "result of llvm.vector.reduce"),
    ("^%a = call i32 @llvm.ptrmask(i32 %x, i32 %x)", "result of llvm.ptrmask"),
    ("^call void @llvm.memset(ptr %p, i8 0, <2 x i64> undef, i1 0)", "operand 3 of llvm.memset"),
    ("call void ^@gone()", "'@gone' is not defined"),
    ("store i8 0, ptr addrspace(1) ^@f", "has type ptr, not ptr addrspace(1)"),
    ("%a = fdiv float %y, %y, !fpmath ^!9", "'!9' is not defined"),
    ("^indirectbr ptr null, []", "unsupported instruction: indirectbr"),
    ("%a = fpext float %y to ^x86_fp80", "unsupported type: x86_fp80"),
    ("%a = zext i32 %x to ^i5000", "from 1 to 4096 bits"),
    ("%a = load <^5000 x i8>, ptr %p", "from 1 to 4096"),
    ("^%a = load [100000 x {}], ptr %p|store [100000 x {}] %a, ptr %p", "65536 members"),
    ("%a = alloca " + "[1 x " * 64 + "^[1 x i8" + "]" * 65, "nest only 64 deep"),
    ('call void asm ^"open', "never ends"),
]
MODULES = [
    ("@g = global i8 0|^@g = global i8 0", "defined twice"),
    ("@g = global [2 x i8] ^[i8 1]", "too few members"),
    ("@a = alias i8, ptr ^@a", "leads to itself"),
    ("^define amdgpu_kernel i32 @k() { ret i32 0 }", "must return void"),
    ('module ^"s_nop 0"', "expected 'asm'"),
    ("^hello", "expected a definition"),
    ("define void @f() { ret ^void", "found the end of the input"),
    ("define legal void @f() {|^%a = add i32 (i64 1, i32 1)|ret void ()|}", "invalid operands"),
    ("define legal void @f() {|^%a = udiv i32 (i32 1, i32 1)|ret void ()|}", "not an operation"),
]


@pytest.mark.parametrize(
    ("text", "message"), [(f"{HEAD}{body}|ret void|}}", part) for body, part in BODIES] + MODULES
)
def test_error(text, message):
    text = text.replace("|", "\n  ")
    lines = text[: text.index("^")].split("\n")
    with pytest.raises(Error) as raised:
        read_module(text.replace("^", ""), "in.ll")
    assert message in raised.value.message
    assert raised.value.position == f"in.ll:{len(lines)}:{len(lines[-1]) + 1}"


def test_named_types_cannot_double_for_ever():
    lines = ["%t0 = type {i8}"] + [f"%t{n + 1} = type {{%t{n}, %t{n}}}" for n in range(40)]
    with pytest.raises(Error, match="characters when written out"):
        read_module("\n".join(lines))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda entry, last: last.preds.clear(), "are not the edges"),
        (lambda entry, last: entry.body.pop(0), "does not dominate"),
        (lambda entry, last: last.body.pop(), "no terminator"),
        (lambda entry, last: last.body.insert(0, entry.body.pop(0)), "does not know its block"),
    ],
)
def test_the_verifier_finds_what_a_pass_breaks(damage, message):
    text = HEAD + "%a = add i32 %x, 1\n br label %l\nl:\n store i32 %a, ptr %p\n ret void }"
    function = read_module(text).functions["f"]
    damage(*function.blocks)
    with pytest.raises(Error, match=message):
        verify_function(function)
