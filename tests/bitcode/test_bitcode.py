import struct
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

import wavesmith
from benchmarks.fuzz.readers import READERS, try_input
from wavesmith.ir.bitcode.module import Bitcode, as_text, producer

HERE = Path(__file__).parent
CURRENT = (HERE / "current.bc").read_bytes()


def assembled(text):
    return subprocess.run(
        ["llvm-as-22"], input=text.encode(), capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize(("name", "release"), [("current", "LLVM22"), ("typed", "LLVM14")])
def test_bitcode_and_text_give_the_same_code(name, release):
    data, text = (HERE / f"{name}.bc").read_bytes(), (HERE / f"{name}.ll").read_text()
    assert producer(data).startswith(release)
    assert wavesmith.compile(data, "gfx942").elf == wavesmith.compile(text, "gfx942").elf


def test_flags_that_leave_the_code_alone_are_read_too():
    text = as_text(CURRENT, "")
    expected = (
        "add nuw nsw, zext nneg, phi nsz, fneg nnan, icmp samesign ult, lshr exact, or disjoint, "
        "trunc nuw, cmpxchg weak, memory(read), getelementptr inbounds nuw, tail call afn"
    )
    assert [words for words in expected.split(", ") if words not in text] == []


def test_debug_information_is_kept():
    code = wavesmith.compile(CURRENT, "gfx942")
    assert code.parameter_names("kernel") == ["out", "n", "factor"]
    assert '"h.h"' in code.assembly


def test_a_wrapper_and_padding_make_no_difference():
    wrapped = struct.pack("<5I", 0x0B17C0DE, 0, 20, len(CURRENT), 0) + CURRENT + bytes(12)
    assert as_text(wrapped, "") == as_text(CURRENT + bytes(16), "") == as_text(CURRENT, "")


def test_a_library_decodes_only_what_is_reached():
    library = Bitcode(CURRENT, "")
    assert library.take(["other", "text", "absent"]) == ["other", "callee"]
    assert "@kernel" not in library.text() and "define i32 @callee" in library.text()


def test_a_message_quotes_the_line_and_names_its_function():
    with pytest.raises(wavesmith.Error, match=r"\n  in kernel: .*v_mov_b32"):
        wavesmith.compile(as_text(CURRENT, "").replace("$0, $1", "$0, $1, v0, v0"), "gfx942")
    with pytest.raises(wavesmith.Error, match=r"\n  in callee: .*%absent"):
        wavesmith.compile(as_text(CURRENT, "").replace("ret i32 %sum", "ret i32 %absent"), "gfx942")


def test_two_modules_in_a_row_are_refused():
    with pytest.raises(wavesmith.Error, match="several modules"):
        as_text(CURRENT + bytes(8) + CURRENT, "")


def test_every_truncation_is_an_error():
    for size in range(0, len(CURRENT), 97):
        with pytest.raises(wavesmith.Error, match=r"^k\.bc"):
            wavesmith.compile(CURRENT[:size], "gfx942", file="k.bc")


def test_damage_is_an_error_or_is_harmless():
    reader, chance = READERS["bitcode"], Random(3)
    damaged = [reader.mutate(CURRENT, chance) for _ in range(40)]
    assert {try_input(reader, each, "gfx942", False) for each in damaged} == {"accepted", "refused"}


@pytest.mark.llvm
def test_the_stored_bitcode_is_that_of_its_text():
    assert as_text(assembled((HERE / "current.ll").read_text()), "") == as_text(CURRENT, "")


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@v = thread_local global i32 0", "thread_local"),
        ("define void @f() naked { unreachable }", "naked"),
        ("define void @f(ptr %p) { indirectbr ptr %p, [] }", "indirectbr"),
        ("define void @f(<vscale x 2 x i32> %v) { ret void }", "scalable"),
        ('define void @f() gc "shadow-stack" { ret void }', "gc"),
    ],
)
def test_what_text_may_not_have_is_refused_too(text, message):
    with pytest.raises(wavesmith.Error, match=message):
        wavesmith.compile(assembled(text), "gfx942")


@pytest.mark.extras
def test_the_bitcode_of_tritons_llvm():
    text = (HERE / "current.ll").read_text()
    script = (
        "import sys; from triton._C.libtriton import llvm;"
        "sys.stdout.buffer.write(llvm.to_bitcode(sys.stdin.read(), False))"
    )
    made = subprocess.run(
        [sys.executable, "-c", script], input=text.encode(), capture_output=True, check=True
    )
    assert wavesmith.compile(made.stdout, "gfx942").elf == wavesmith.compile(text, "gfx942").elf
