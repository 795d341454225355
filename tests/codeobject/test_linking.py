import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from benchmarks import round_trip
from wavesmith.assembler.assemble import assemble_object
from wavesmith.codeobject.disassembler import disassemble
from wavesmith.codeobject.elf import Binding
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.metadata_text import format_metadata, parse_metadata
from wavesmith.target.processors import get_target

GLOBALS = Path(__file__).with_name("globals.ll")
SAXPY = Path(__file__).parents[2] / "examples/saxpy.s"
BASE = 0x7F00_0000_0000


def relocatable(text, processor="gfx942"):
    return write_elf(assemble_object(text, "t.s", get_target(processor), ()))


def read(code, name, size=8):
    address = code.symbols[name].address
    return int.from_bytes(code.image(BASE)[address : address + size], "little")


def run_globals(code):
    out = np.zeros(4, np.int32)
    wavesmith.run(code, "globals", [out, np.int32(2)], global_size=(1,), local_size=(1,))
    return list(out)


@pytest.mark.parametrize("processor", ["gfx942", "gfx1100"])
def test_globals_are_reached_directly_through_the_got_and_through_pointers(processor):
    code = wavesmith.compile(GLOBALS.read_text(), processor)
    assert run_globals(code) == [30, 5, 5, 0]
    assert run_globals(wavesmith.assemble(code.assembly)) == [30, 5, 5, 0]
    assert run_globals(wavesmith.assemble(wavesmith.load(code.elf).assembly)) == [30, 5, 5, 0]


@pytest.mark.llvm
@pytest.mark.parametrize("processor", ["gfx942", "gfx1100"])
def test_we_link_llvms_object_and_disassemble_llds(processor, tmp_path):
    command = ["llc-22", f"-mcpu={processor}", "-filetype=obj", GLOBALS, "-o", tmp_path / "k.o"]
    subprocess.run(command, check=True)
    assert run_globals(wavesmith.link([(tmp_path / "k.o").read_bytes()])) == [30, 5, 5, 0]
    theirs = subprocess.check_output(["ld.lld-22", "-shared", tmp_path / "k.o", "-o", "-"])
    assert run_globals(wavesmith.assemble(wavesmith.load(theirs).assembly)) == [30, 5, 5, 0]


@pytest.mark.llvm
@pytest.mark.parametrize("compiler", ["llc-22", "wavesmith"])
@pytest.mark.parametrize("processor", ["gfx942", "gfx1100"])
def test_text_and_bytes_agree_with_llvm(processor, compiler):
    assert round_trip.check(GLOBALS, processor, compiler) == ""


@pytest.mark.llvm
def test_llvm_finds_nothing_wrong_with_our_code_object(tmp_path):
    (tmp_path / "k.hsaco").write_bytes(wavesmith.compile(GLOBALS.read_text(), "gfx942").elf)
    command = ["llvm-readelf-22", "--all", "--hash-symbols", tmp_path / "k.hsaco"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert "globals.kd" in done.stdout.partition("Symbol table of .hash")[2]
    assert "amdhsa.target:   amdgcn-amd-amdhsa--gfx942" in done.stdout


def test_a_strong_definition_beats_a_weak_one_and_a_common_one():
    user = relocatable(".data\np: .quad x + 4\n.weak x\nx: .long 1")
    for others in ([".comm x, 4, 4"], []):
        strong = relocatable(".data\n.globl x\nx: .long 2")
        code = wavesmith.link([user, *map(relocatable, others), strong])
        assert read(code, "x", 4) == 2
        assert read(code, "p") == BASE + code.symbols["x"].address + 4


def test_only_one_copy_of_a_group_is_kept():
    text = '.section .data.v,"awG",@progbits,v,comdat\n.globl v\nv: .long {}'
    code = wavesmith.link([relocatable(text.format(7)), relocatable(text.format(8))])
    assert read(code, "v", 4) == 7
    assert code.symbols["v"].section.size == 4


def test_hidden_symbols_are_not_exported_and_absent_weak_ones_are_null():
    code = wavesmith.assemble(".data\n.globl h\n.hidden h\n.weak w\nh: .quad w", "gfx942")
    assert code.symbols["h"].binding == Binding.LOCAL
    assert read(code, "h") == 0


def test_kernels_of_several_objects_are_all_loaded():
    first = SAXPY.read_text()
    code = wavesmith.link([relocatable(first), relocatable(first.replace("saxpy", "other"))])
    assert list(code.kernels) == ["saxpy", "other"]
    assert code.kernels["other"].entry % 256 == 0
    assert code.kernels["other"].entry == code.symbols["other"].address


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([".globl x\nx:", ".globl x\nx:"], "`x` is defined twice"),
        (["s_mov_b32 s0, x@rel32@lo"], "`x` is not defined"),
        (["x: s_mov_b32 s0, x@abs32@lo"], "known only at load time"),
        ([".rodata\nx: .quad x"], "known only at load time"),
        ([".amdgpu_lds x, 4\ns_mov_b32 s0, x@abs32@lo"], "LDS symbol"),
        (["", ".amdhsa_code_object_version 5"], "different code object versions"),
    ],
)
def test_what_cannot_be_linked_is_refused(texts, message):
    with pytest.raises(wavesmith.Error, match=message):
        wavesmith.link(map(relocatable, texts))


def test_target_settings_are_merged_or_refused():
    any_setting, on, off = (relocatable("", f"gfx942{s}") for s in ("", ":xnack+", ":xnack-"))
    assert wavesmith.link([any_setting, on]).target.id == "gfx942:xnack+"
    for other in (off, relocatable("", "gfx1100")):
        with pytest.raises(wavesmith.Error, match="cannot be linked with code for gfx942:xnack"):
            wavesmith.link([on, other])


@pytest.mark.parametrize(
    "processor", ["gfx600", "gfx704", "gfx942", "gfx1100", "gfx1201", "gfx1250"]
)
def test_any_bytes_survive_disassembly(processor):
    noise = random.Random(1).randbytes(4 * 300 + 2)
    code = wavesmith.assemble(f".byte {','.join(map(str, noise))}", processor)
    text = wavesmith.load(code.elf).assembly
    assert "; no instruction" in text
    assert "\tv_" in text
    assert round_trip.content(wavesmith.assemble(text).file)[".text "][0] == noise


def test_a_relocatable_object_survives_disassembly():
    text = """
        f: s_add_u32 s0, s0, far@gotpcrel32@lo+4
        s_mov_b32 s0, far
        s_branch f
        .data
        .long far, far - . + 8
        .quad f + 4
        .comm room, 16, 8
    """
    before = read_elf(relocatable(text))
    after = read_elf(relocatable(disassemble(before)))
    assert round_trip.content(after) == round_trip.content(before)


def test_a_descriptor_with_reserved_bits_survives_disassembly():
    code = wavesmith.assemble(SAXPY.read_text())
    damaged = bytearray(code.elf)
    damaged[code.kernels["saxpy"].descriptor_address + 12] = 1
    loaded = wavesmith.load(damaged)
    assert ".amdhsa_kernel" not in loaded.assembly
    assert round_trip.content(wavesmith.assemble(loaded.assembly).file) == round_trip.content(
        loaded.file
    )


def test_wave64_is_kept_through_disassembly():
    code = wavesmith.compile(GLOBALS.read_text(), "gfx1100", mattr="+wavefrontsize64")
    again = wavesmith.assemble(wavesmith.load(code.elf).assembly)
    assert again.target.wave_size == 64
    assert round_trip.content(again.file) == round_trip.content(code.file)


def test_damaged_files_are_refused_or_read_but_never_crash():
    elf = wavesmith.compile(GLOBALS.read_text(), "gfx942").elf
    for size in (0, 3, 20, 64, len(elf) // 2, len(elf) - 1):
        with pytest.raises(wavesmith.Error, match=r"not an ELF file|truncated or corrupt"):
            wavesmith.load(elf[:size])
    generator, refused = random.Random(2), 0
    for _ in range(120):
        damaged = bytearray(elf)
        for _ in range(3):
            place = generator.choice([generator.randrange(900), -generator.randrange(1, 1400)])
            damaged[place] = generator.choice([0, 1, 0x80, 0xFF])
        try:
            assert wavesmith.load(damaged).assembly
        except wavesmith.Error:
            refused += 1
    assert refused > 10


def test_a_relocatable_object_is_not_loaded():
    with pytest.raises(wavesmith.Error, match="link it first"):
        wavesmith.load(relocatable(""))


@pytest.mark.parametrize("name", ["true", "12", "0x1", "inf", "", "a: b", "it's; x", "é\n", "- x"])
def test_any_name_stays_a_string_in_metadata(name):
    document = {"amdhsa.version": [1, 2], "amdhsa.kernels": [], "amdhsa.printf": [name]}
    lines = format_metadata(document)
    assert parse_metadata("\n".join(lines)) == document
    text = "\n".join([".amdgpu_metadata", *lines, ".end_amdgpu_metadata"])
    assert wavesmith.assemble(text, "gfx942").metadata == document
