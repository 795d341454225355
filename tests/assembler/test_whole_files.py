import random
import subprocess
from pathlib import Path

import pytest

import wavesmith
from benchmarks.round_trip import content
from wavesmith.assembler.assemble import Assembler, assemble_object, declared_target
from wavesmith.assembler.inline import parse_inline
from wavesmith.assembler.source import Source
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.text import TextOutput
from wavesmith.codeobject.unit import Label
from wavesmith.errors import Error, Errors
from wavesmith.target.processors import get_target

TARGET = get_target("gfx942")
SAXPY = Path(__file__).parents[2] / "examples/saxpy.s"

# Each text, with | for a line break, and the bytes of its .text section.
CASES = {
    ".byte 1+2*3, 1^2+4, 1<<2+1, -7/2, -7%2, 5!-1, ~0, !5": "07 07 05 fd ff 05 ff 00",
    ".byte 1==1, 2<1, 1<>2, 2>=2, 1&&2, 1+2==3": "ff 00 ff ff 01 ff",
    ".byte 'a', '\\n', ';', 010, 0b11, 0x1F": "61 0a 3b 08 03 1f",
    ".byte max(1, 7, 3), alignto(9, 8), or(1, 4)": "07 10 05",
    ".quad -8>>60|.short -2|.long 0xffffffff": "0f00000000000000 feff ffffffff",
    '.ascii "a;\\n\\001\\x41", "//"|.asciz "\\""': "613b0a0141 2f2f 2200",
    ".float 1.5|.double -2.0": "0000c03f 00000000000000c0",
    ".uleb128 0, 300|.sleb128 -1, 64, -65": "00 ac02 7f c000 bf7f",
    ".fill 2, 2, 0x102|.zero 1|.space 2, 7|.org 9, 1": "02010201 00 0707 0101",
    "s_endpgm|.p2align 4": "000081bf 000080bf 000080bf 000080bf",
    ".byte 1|.balign 4, 9|.byte 2|.p2align 4, 0, 3": "01090909 02",
    "x = 1|.byte x|.set x, x+1|.byte x|.byte later|later = 9": "01 02 09",
    "a: .byte b-a, (b-a)*2|b:": "02 04",
    "x = b-a|a: .byte x|x = x+1|.byte x|b:": "02 03",
    "start: .byte 0, .-start, .-start": "00 01 02",
    "1: s_branch 1f|1: s_branch 1b": "000082bf ffff82bf",
    "s_branch end|s_nop 0|end:": "010082bf 000080bf",
    "a: s_mov_b32 s0, b-a|b: s_mov_b32 s0, a": "ff0080be 08000000 ff0080be f4ffffff",
    "R = 2|v_mov_b32 v[R+1], R*2": "8402067e",
    "/* a|b */ s_nop 1 // c|# d|  s_nop 2 ; e": "010080bf 020080bf",
    ".if 0|.if 1|.else|.endif|.elseif 2>1|.byte 2|.elseif 1|.byte 3|.else|.byte 4|.endif": "02",
    ".ifdef x|.byte 1|.else|.byte 2|.endif|x:|.ifndef x|.byte 3|.endif": "02",
    '.ifc a,a|.byte 1|.endif|.ifeqs "a","b"|.byte 2|.endif|.iflt -1|.byte 3|.endif': "01 03",
    "i = 0|.rept 2|.rept 2|.byte i|i = i+1|.endr|.endr": "00 01 02 03",
    ".irp n, 3, 1+1|.byte \\n|.endr|.irpc n, 45|.byte \\n|.endr": "03 02 04 05",
    ".macro m a, b=7|.byte \\a, \\b|.endm|m 1|m 1 2|m b=3, a=4|m 1 + 1 (2)": "0107 0102 0403 0202",
    ".macro m a:req, rest:vararg|.byte \\rest, \\a|.endm|m 1, 2, 3": "02 03 01",
    ".macro m n|.if \\n==0|.exitm|.endif|.byte \\n|m (\\n-1)|.endm|m 3": "03 02 01",
    ".macro m op, r|\\op\\()_b32 s\\r, 0|l\\@:|.endm|m s_mov, 1|m s_mov, 2": "800081be 800082be",
    ".macro m a|.ifb \\a|.byte 0|.else|.byte 1|.endif|.endm|m|m x|.purgem m": "00 01",
    ".byte 1|.pushsection .data|.byte 2|.popsection|.byte 3|.rodata|.previous|.byte 4": "01 03 04",
    "v_mov_b32 v9, s4|.byte .amdgcn.next_free_vgpr, .amdgcn.next_free_sgpr": "0402127e 0a 05",
    ".byte .amdgcn.gfx_generation_number, .amdgcn.gfx_generation_minor|.end|junk": "09 04",
}

# Each faulty text, and the line, column and words of its first diagnostic.
FAULTS = {
    "s_nop 0|  bogus v0": (2, 3, "unknown instruction"),
    "a: b: .nonsense": (1, 7, "unknown or not supported"),
    ".byte 1, 256": (1, 10, "does not fit in 8 bits"),
    ".byte 1 2": (1, 9, "expected the end"),
    ".long 1/0": (1, 9, "division by zero"),
    ".long 1.5": (1, 7, "not an integer"),
    ".long x@bogus": (1, 8, "no relocation"),
    "a:|a:": (2, 1, "already defined"),
    "s_branch nowhere": (1, 1, "`nowhere` is not defined"),
    "s_branch 1b": (1, 10, "no label `1:`"),
    "s_branch far|.zero 200000|far:": (1, 1, "cannot reach"),
    "a = b|b = a": (1, 1, "defined by itself"),
    ".rept n|.endr": (1, 7, "`n` is not defined"),
    ".if 1|s_nop 0": (1, 1, "no .endif"),
    ".endif": (1, 1, "no .if"),
    ".macro m|s_nop 0": (1, 1, "no .endm"),
    ".macro m a:req|.endm|m": (3, 1, "needs a value for `a`"),
    ".macro m|m|m|.endm|m": (2, 1, "nested more than"),
    ".macro m a|m \\a\\a\\a\\a\\a\\a\\a\\a\\a|.endm|m x": (2, 1, "expands to more than"),
    ".rept 1000000000|s_nop 0|.endr": (1, 1, "expands to more than"),
    ".fill 1<<40": (1, 1, "larger than 1 GiB"),
    ".p2align 40": (1, 10, "from 0 to 20"),
    ".long " + "(" * 500: (1, 106, "nested too deeply"),
    '.include "no such file"': (1, 1, "cannot find"),
    '.error "stop here"': (1, 1, "stop here"),
    ".bss|.byte 1": (2, 7, "only zeros"),
    "/* never closed|s_nop 0": (1, 1, "expected an instruction"),
    '.amdgcn_target "amdgcn-amd-amdhsa--gfx900"': (1, 16, "is for amdgcn-amd-amdhsa--gfx900"),
    ".amdhsa_kernel k|.amdhsa_ieee_mode 2|.end_amdhsa_kernel": (2, 19, "takes 0 to 1"),
    ".amdhsa_kernel k|.amdhsa_wavefront_size32 1|.end_amdhsa_kernel": (2, 1, "gfx942 has no"),
    ".amdhsa_kernel k|.end_amdhsa_kernel": (1, 1, ".amdhsa_next_free_vgpr is required"),
    ".amdgpu_metadata|a: 1||b: c: d|.end_amdgpu_metadata": (4, 5, "not valid YAML"),
    ".amdgpu_metadata|amdhsa.kernels: []|.end_amdgpu_metadata": (1, 1, "needs `amdhsa.version`"),
}


def assembled(text, include_dirs=()):
    return assemble_object(text.replace("|", "\n"), "t.s", TARGET, include_dirs)


@pytest.mark.parametrize("text", CASES)
def test_bytes(text):
    assert assembled(text).sections[0].data.hex() == CASES[text].replace(" ", "")


@pytest.mark.llvm
def test_llvm_gives_the_same_bytes():
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"]
    for text, expected in CASES.items():
        data = subprocess.check_output(command, input=text.replace("|", "\n").encode(), timeout=20)
        assert read_elf(data).sections[0].data.hex() == expected.replace(" ", ""), text


@pytest.mark.parametrize("text", [*CASES, SAXPY.read_text()], ids=range(len(CASES) + 1))
def test_the_listing_assembles_to_the_same(text):
    listing = TextOutput(TARGET, 6)
    Assembler(Source(text.replace("|", "\n"), "t.s", ()), TARGET, listing=listing).run()
    assert content(assembled(listing.text())) == content(assembled(text))


@pytest.mark.parametrize("text", FAULTS, ids=lambda text: text[:40])
def test_faults(text):
    line, column, words = FAULTS[text]
    with pytest.raises(Error) as caught:
        assembled(text)
    assert words in caught.value.message
    assert (caught.value.file, caught.value.line, caught.value.column) == ("t.s", line, column)


def test_each_faulty_line_gets_a_caret_and_a_macro_says_where_it_was_used():
    with pytest.raises(Errors) as caught:
        assembled("\t.byte 300|s_nop 0|.macro m x|  .long \\x|.endm|m )")
    assert str(caught.value).splitlines() == [
        "t.s:1:8: error: 300 does not fit in 8 bits",
        "        .byte 300",
        "              ^",
        "t.s:4:9: error: expected an expression",
        "  .long )",
        "        ^",
        "t.s:6:1: note: in the expansion of this",
        "m )",
        "^",
    ]
    assert [error.line for error in caught.value.errors] == [1, 4]


def test_included_files(tmp_path):
    (tmp_path / "defs.inc").write_bytes(b"\xef\xbb\xbfN = 3\r\n.byte N")
    (tmp_path / "blob").write_bytes(b"abcdef")
    (tmp_path / "loop.inc").write_text('.include "loop.inc"')
    file = assembled('.include "defs.inc"|.incbin "blob", 1, N', [str(tmp_path)])
    assert file.sections[0].data == b"\3bcd"
    with pytest.raises(Error, match="nested more than"):
        assembled('.include "loop.inc"', [str(tmp_path)])


def test_a_file_as_editors_save_it():
    text = SAXPY.read_text()
    saved = "\ufeff" + text.rstrip().replace("\n", " \r\n")
    assert wavesmith.assemble(saved).elf == wavesmith.assemble(text).elf


def test_damaged_text_is_refused_or_assembled_but_never_crashes():
    generator, refused = random.Random(3), 0
    texts = [text.replace("|", "\n") for text in CASES]
    for _ in range(1500):
        characters = list(generator.choice(texts))
        for _ in range(generator.randint(1, 3)):
            characters[generator.randrange(len(characters))] = generator.choice('.,:="\\@-(\n 0é\0')
        try:
            wavesmith.assemble("".join(characters), "gfx942")
        except Error:
            refused += 1
    assert refused > 1000


def test_inline_assembly_gives_instructions_and_labels():
    label, branch, word = parse_inline("1: s_cbranch_scc0 1b\n.long 7", TARGET, ".Lasm3_")
    assert isinstance(label, Label)
    assert (label.name, str(branch.expression), word) == (".Lasm3_0", ".Lasm3_0", b"\7\0\0\0")
    with pytest.raises(Error, match=r"`\.data`: section directives are not supported"):
        parse_inline("s_nop 0\n.data", TARGET, ".L")


@pytest.mark.parametrize("comment", ["; {}", "// {}", "# {}", "/*\n{}\n*/"])
def test_a_comment_declares_no_target(comment):
    old = comment.format('.amdgcn_target "amdgcn-amd-amdhsa--gfx900"')
    wide = comment.format(".amdhsa_wavefront_size32 0")
    target = declared_target(f'{old}\n{wide}\n.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"', "", "")
    assert (target.name, target.wave_size) == ("gfx1100", 32)
    assert declared_target(f"{wide}\r.amdhsa_wavefront_size32 0x0", "gfx1100", "").wave_size == 64
    with pytest.raises(Error, match="no processor"):
        declared_target(old, "", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".bss|.org 1<<62|.rept 8192|.fill 1<<48, 8|.endr", "too large for any address space"),
        (".rept 65280|.section .a\\+|.endr", "more than 65,278 sections"),
    ],
)
def test_what_elf_cannot_hold_is_refused(text, message):
    with pytest.raises(Error, match=message):
        write_elf(assembled(text))


@pytest.mark.parametrize("directive", [".include", ".incbin"])
def test_inline_assembly_reads_no_file(directive, tmp_path):
    (tmp_path / "more.s").write_text("\n\nbogus\n")
    with pytest.raises(Error, match="not supported here"):
        parse_inline(f'{directive} "{tmp_path / "more.s"}"', TARGET, ".L")


def test_a_name_in_the_metadata_is_no_directive():
    name = ".end_amdgpu_metadata"
    code = wavesmith.compile(f"define amdgpu_kernel void @{name}() {{ ret void }}", "gfx942")
    assert wavesmith.assemble(code.assembly).metadata == code.metadata


def test_an_alignment_in_the_metadata_must_be_a_number():
    ir = "define amdgpu_kernel void @k(ptr addrspace(3) %p) { ret void }"
    text = wavesmith.compile(ir, "gfx942").assembly.replace(".pointee_align: ", ".pointee_align: x")
    with pytest.raises(Error, match="pointee_align`, as a count"):
        wavesmith.assemble(text)
