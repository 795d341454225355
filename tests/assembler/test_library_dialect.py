"""What hand-written kernels and other compilers' assembly use, held against llvm-mc-22."""

import subprocess

import pytest

import wavesmith
from wavesmith.assembler.assemble import Assembler, assemble_object, declared_target
from wavesmith.assembler.source import Source
from wavesmith.cli import main as command
from wavesmith.cli import mc
from wavesmith.codeobject.disassembler import disassemble
from wavesmith.codeobject.elf import RelocationType, SectionFlag
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.metadata import read_metadata
from wavesmith.codeobject.text import TextOutput
from wavesmith.errors import Error
from wavesmith.target.processors import get_target

TARGET = get_target("gfx942")
SHOW = '.altmacro|.macro m a b=5|.ascii "{}"|.endm|'

# Each text, with | for a line break, and the bytes of its .text section.
CASES = {
    SHOW.format("a,b") + "m %1+2, %3*4|m b = <q r>, a=%(1 << 3)": b"3,128,q r",
    SHOW.format("a,b") + "m 1 %2|m <x!>y!!> <z, w>|m 1 <2>": b"1,2x>y!,z, w1<2>,5",
    SHOW.format(r"x&a&y \a&z a&&b 0a ab a.") + "m 1": b"x&1y 1z 1&5 0a ab a.",
    SHOW.format("a") + "m 1|.noaltmacro|m 2": b"1a",
    ".altmacro|n = 6|.irp q, %n+1, <8, 9>|.byte q|.endr": b"\7\x08\x09",
    ".altmacro|.macro m n|r\\n = n*2|.endm|i = 1|m %i+1|.byte r2": b"\4",
    '.macro m a = 1, b : req|.ascii "\\a\\b"|.endm|m b = x"y"z|m (1 + 2) 3': b"1xyz(1 + 2)3",
    ".Ltmp0: 1: s_branch 1b|.Ltmp1: .byte .-.Ltmp0": bytes.fromhex("ffff82bf 04"),
    ".irp q, 7, 8|.byte \\q, \\+|.endr": b"\7\0\x08\1",
    "tile = base+1|base = 2|v_mov_b32 v[tile], tile": bytes.fromhex("8302067e"),
    "s_mov_b32 s0, totalnumvgprs(3, 5)": bytes.fromhex("8b0080be"),
    ".byte occupancy(10, 4, 256, 7, 10, 90, 0), occupancy(10, 4, 256, 5, 9, 57, 0)": b"\x08\x08",
    ".byte occupancy(16, 8, 512, 10, 16, 104, n), occupancy(8, 8, 512, 8, 3, 0, 0)|n = 65": b"\7\3",
}
# Whole objects that must be llvm-mc-22's.
FLAGS = ".section .a,#alloc,#write|.long 1|.section .b, #execinstr|.section .rodata,#alloc|.long 2"
RELOCATIONS = (
    ".globl f|f: s_nop 0|s_nop 0|.reloc 0, R_AMDGPU_NONE, .data|.reloc f+4, R_AMDGPU_ABS32_LO, g+4"
    "|.reloc 2, BFD_RELOC_NONE|.reloc later, BFD_RELOC_64, 8|.data|.long 0|later: .quad 0"
)
METADATA = (
    ".amdgpu_metadata|tuning: {b: 1, 10: a, 2: [0.1, 1e40, 0.0], -1: c, true: d, 1.0: e, 1: f}"
    "|empty:|amdhsa.version: [1, 2]|amdhsa.kernels: []|.end_amdgpu_metadata"
)
NOTES = '.ident "one"|.ident "two"|.section ".note.GNU-stack"'

FAULTS = {
    ".altmacro|.macro m a|.endm|m %nowhere": "`nowhere` is not defined",
    ".altmacro|.macro m a:vararg|.endm|m %1, 2": "takes nothing more",
    ".macro m a a|.endm": "cannot be a parameter",
    ".section .a,#alloc,#bogus": "expected one of: alloc",
    ".reloc 0, R_X86_64_32, f": "type must be one of",
    ".reloc 2, R_AMDGPU_ABS32, f|.long 0": "outside the contents of .text",
    ".reloc nowhere, R_AMDGPU_NONE": "`nowhere` is not defined",
    ".long 0|.reloc 0, R_AMDGPU_ABS32, a-b": "a symbol plus a number",
    ".byte occupancy(1, 2)": "7 or 9 arguments",
    ".amdgpu_metadata|[1]: 2|.end_amdgpu_metadata": "a key of the metadata must be",
    '.amdgcn_target "amdgcn-amd-linux--gfx942"': "'linux' in the triple",
    '.amdgcn_target "amdgpu11.00-amd-amdhsa--gfx942"': "is not for gfx942",
    '.amdgcn_target "amdgpu9.50-amd-amdhsa"': "but is assembled for",
}


def assembled(text, target=TARGET):
    return assemble_object(text.replace("|", "\n"), "t.s", target, ())


def from_llvm(text, *flags):
    words = [
        "llvm-mc-22",
        "-triple=amdgcn-amd-amdhsa",
        "-filetype=obj",
        *(flags or ["-mcpu=gfx942"]),
    ]
    return read_elf(subprocess.check_output(words, input=text.replace("|", "\n").encode()))


def sections(file):
    def shown(each):
        symbol = each.symbol
        name = symbol and (symbol.section.name if symbol.section else symbol.name)
        return each.offset, each.type, name, each.addend

    return {
        section.name: (
            section.type,
            section.flags,
            section.data,
            sorted(map(shown, section.relocations)),
        )
        for section in read_elf(write_elf(file)).sections
        if not section.name.endswith("tab") and not section.name.startswith(".rela")
    }


@pytest.mark.parametrize("text", CASES)
def test_bytes(text):
    assert assembled(text).sections[0].data == CASES[text]


@pytest.mark.llvm
@pytest.mark.parametrize("text", [*CASES, FLAGS, RELOCATIONS, METADATA, NOTES])
def test_llvm_makes_the_same_sections(text):
    assert sections(assembled(text)) == sections(from_llvm(text))


@pytest.mark.parametrize("text", [FLAGS, RELOCATIONS, METADATA])
def test_the_listing_assembles_to_the_same(text):
    listing = TextOutput(TARGET, 6)
    Assembler(Source(text.replace("|", "\n"), "t.s", ()), TARGET, listing=listing).run()
    assert sections(assembled(listing.text())) == sections(assembled(text))


@pytest.mark.parametrize("text", FAULTS)
def test_faults(text):
    with pytest.raises(Error, match=FAULTS[text]):
        assembled(text)


def test_local_names_are_new_in_each_use():
    text = ".altmacro|.macro m|LOCAL top, end|top: .byte end-top|end:|.endm|m|m"
    assert assembled(text).sections[0].data == b"\1\1"


def test_expressions_of_newer_llvms():
    text = ".byte min(3, 2, 4), occupancy(8, 8, 512, 8, 800, 16, 16, 100, 24)"
    assert assembled(text).sections[0].data == b"\2\6"


def test_sections_that_differ_only_in_their_number_are_joined():
    sizes = '.section .stack_sizes,"o",@progbits,.text,unique,{0}|.byte {0}|'
    assert sections(assembled(sizes.format(1) + sizes.format(2)))[".stack_sizes"][2] == b"\1\2"


def test_flag_words():
    assert sections(assembled(FLAGS))[".a"][1] == SectionFlag.ALLOC | SectionFlag.WRITE


def test_a_relocation_is_linked_and_disassembled():
    text = "f: .long 0, 0|.reloc f, R_AMDGPU_REL32, g+1|.reloc 4, R_AMDGPU_ABS32, 9|g: s_endpgm"
    file = assembled(text)
    assert [each.type for each in file.sections[0].relocations] == [
        RelocationType.REL32,
        RelocationType.ABS32,
    ]
    linked = read_elf(wavesmith.link([write_elf(file)]).elf)
    code = next(section for section in linked.sections if section.name == ".text")
    assert code.data[:8] == bytes.fromhex("09000000 09000000")
    again = assembled(disassemble(read_elf(write_elf(file))))
    assert sections(read_elf(wavesmith.link([write_elf(again)]).elf))[".text"][2] == code.data


def test_scalar_keys_survive_linking_and_disassembly():
    linked = wavesmith.link([write_elf(assembled(METADATA))])
    tuning = read_metadata(read_elf(linked.elf))["tuning"]
    assert (tuning[10], tuning[-1], len(tuning)) == ("a", "c", 7)
    again = assembled(wavesmith.load(linked.elf).assembly)
    assert sections(again)[".note"] == sections(assembled(METADATA))[".note"]


@pytest.mark.parametrize(
    ("spelling", "target_id"),
    [
        ("amdgcn-unknown-amdhsa--gfx942", "gfx942"),
        ("amdgcn--amdhsa--gfx90a:xnack-", "gfx90a:xnack-"),
        ("amdgcn-amd-amdhsa-gfx1100", "gfx1100"),
        ("amdgcn-amd-amdhsa-opencl-gfx906+xnack", "gfx906:xnack+"),
        ("amdgcn-amd-amdhsa--gfx9-4-generic", "gfx9-4-generic"),
        ("amdgcn-amd-amdhsa--fiji", "gfx803"),
        ("amdgpu9.50-amd-amdhsa-unknown-gfx950", "gfx950"),
        ("amdgpu11-amd-amdhsa-unknown-gfx11-generic", "gfx11-generic"),
        ("amdgpu9.0a-amd-amdhsa", "gfx90a"),
    ],
)
def test_spellings_of_the_target(spelling, target_id):
    text = f'.amdgcn_target "{spelling}"\ns_endpgm'
    target = declared_target(text, "", "")
    assert target.id == target_id == declared_target("", spelling, "").id
    assert assembled(text, target).sections[0].size == 4


def test_a_triple_alone_leaves_the_processor_open():
    assert assembled('.amdgcn_target "amdgcn--amdhsa"|s_endpgm').sections[0].size == 4


@pytest.mark.llvm
def test_op_sel_hi_of_a_half_precision_matrix_product():
    text = "v_wmma_f16_16x16x16_f16 v[0:7], v[8:15], v[16:23], 0 op_sel:[0,0,1] op_sel_hi:[1,1,0]"
    ours = assembled(text, get_target("gfx1100"))
    assert sections(ours) == sections(from_llvm(text, "-mcpu=gfx1100"))


def test_a_longer_file_may_expand_further():
    short, long = Source("a", "t.s", ()), Source("a\n" * 1000, "t.s", ())
    long.spend(5_000_000, 0)
    with pytest.raises(Error, match="expands to more than"):
        short.spend(5_000_000, 0)


def test_the_flags_of_a_library_build(tmp_path):
    path, ours, twin = tmp_path / "k.s", tmp_path / "a.o", tmp_path / "b.o"
    path.write_text(".macro wait vmcnt\ns_waitcnt vmcnt(\\vmcnt)\n.endm\n.altmacro\nwait %N+1\n")
    flags = [str(path), "-mcpu=gfx90a:xnack-", "-defsym", "N=2"]
    with pytest.raises(Error, match="--backslash-parameters"):
        mc.run([*flags, "-filetype=obj", "-o", str(twin)])
    flags.append("--backslash-parameters")
    assert mc.run([*flags, "-amdhsa-code-object-version=4", "-filetype=obj", "-o", str(twin)]) == 0
    assert command.run(["asm", *flags, "--code-object-version=4", "-c", "-o", str(ours)]) == 0
    assert ours.read_bytes() == twin.read_bytes()
    assert read_elf(ours.read_bytes()).sections[0].data.hex() == "730f8cbf"
