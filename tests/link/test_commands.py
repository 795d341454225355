"""The flags that real builds pass to llc and lld, and device code within other files."""

import json
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.cli import llc, main, tool
from wavesmith.codeobject import bundles
from wavesmith.codeobject.host_elf import with_sections

EXAMPLES = Path(__file__).parents[2] / "examples"
CALLER = """
declare i32 @f(i32)
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) "target-cpu"="gfx942" {
  %x = call i32 @f(i32 %n)
  store i32 %x, ptr addrspace(1) %out
  ret void
}
"""
CALLEE = "define i32 @f(i32 %n) {\n %x = mul i32 %n, 77\n ret i32 %x\n}\n"


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.ll").write_text(CALLER)
    Path("f.ll").write_text(CALLEE)
    Path("both.ll").write_text(CALLER.replace("declare i32 @f(i32)", CALLEE))

    def call(line, status=0):
        program, *words = line.split()
        run = llc.run if program == "llc" else lambda words: main.run([program, *words])
        assert tool.run_tool(program, lambda: run(words)) == status
        return capsys.readouterr()[status]

    return call


def archive(*members):
    heads = [f"{f'm{n}.o/':48}{len(data):<10}`\n".encode() for n, data in enumerate(members)]
    return b"!<arch>\n" + b"".join(
        h + d + b"\n" * (len(d) % 2) for h, d in zip(heads, members, strict=True)
    )


def loaded(path="out"):
    return wavesmith.load(Path(path).read_bytes())


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        ("-O0", "s_swappc", ".text.k"),
        ("-O0 -amdgpu-function-calls=false", "f:", "s_swappc"),
        ("-O0 --amdgpu-early-inline-all", "f:", "s_swappc"),
        ("-amdgpu-kernarg-preload-count=2", "kernarg_preload_length 3", "s_swappc"),
        ("-denormal-fp-math=preserve-sign", "denorm_mode_32 0", "denorm_mode_16_64 3"),
        ("-denormal-fp-math-f32 preserve-sign", "denorm_mode_16_64 3", "denorm_mode_32 3"),
        ("-function-sections", ".text.k", "s_swappc"),
        ("-global-isel -global-isel-abort=2 -amdgpu-internalize-symbols", "f:", "s_swappc"),
    ],
)
def test_flags_of_llc(call, flags, present, absent):
    text = call(f"llc both.ll -o - {flags}")
    assert present in text and absent not in text and "gfx942" in text


def test_a_flag_that_may_change_a_result_is_refused(call):
    assert "unknown option" in call("llc both.ll -amdgpu-waitcnt-forcezero", 1)
    assert "name a processor" in call("llc f.ll", 1)
    assert "gfx950" in call("llc f.ll -mtriple=amdgpu9.50-amd-amdhsa -o -")


def test_response_files(call):
    Path("inner").write_bytes(b"\xef\xbb\xbf-o\r\n'a b.s'")
    Path("outer").write_text("both.ll @inner")
    call("llc @outer")
    assert "s_endpgm" in Path("a b.s").read_text()
    Path("inner").write_text("@outer")
    assert "circle" in call("llc @outer", 1)


def test_a_command_line_of_lld(call):
    call(
        "link -flavor gnu -m elf64_amdgpu --no-undefined -shared --lto-partitions=8 k.ll -o out "
        "-plugin-opt=-amdgpu-internalize-symbols -plugin-opt=mcpu=gfx942 -plugin-opt=O3 "
        "-plugin-opt=-mattr=+xnack -mllvm -global-isel --whole-archive f.ll"
    )
    assert loaded().target.id == "gfx942:xnack+" and "f" not in loaded().symbols
    assert "`f` is not defined" in call("link --no-undefined k.ll", 1)


def test_what_an_object_calls_is_not_made_internal(call):
    call("llc k.ll -filetype=obj")
    call("link k.o f.ll -mcpu=gfx942 -amdgpu-internalize-symbols --no-undefined -o out")
    assert loaded().symbols["f"].is_defined
    Path("once.ll").write_text(CALLEE.replace("define", "define linkonce_odr"))
    for more in ("once.ll", "--library once.ll"):
        call(f"link k.o {more} -z defs --threads 1 -qoout")
        assert loaded().symbols["f"].is_defined


@pytest.mark.parametrize("version", [4, 6])
def test_the_stack_that_recursion_is_given(call, version):
    recursive = (
        "define i32 @f(i32 %n) {\n %x = call i32 @f(i32 %n)\n %y = mul i32 %x, %n\n ret i32 %y\n}"
    )
    Path("r.ll").write_text(recursive)
    flags = f"-amdhsa-code-object-version={version} -amdgpu-assume-external-call-stack-size=65536"
    call(f"link k.ll r.ll -o out {flags}")
    assert 65536 < loaded().kernels["k"].scratch_bytes < 66000


def test_an_archive_gives_the_members_that_are_needed(call):
    Path("g.ll").write_text(CALLEE.replace("@f", "@g"))
    for name in "fgk":
        call(f"llc {name}.ll -mcpu=gfx942 -filetype=obj")
    Path("libx.a").write_bytes(archive(Path("g.o").read_bytes(), Path("f.o").read_bytes()))
    call("link -L. -lx k.ll -o out")
    assert loaded().symbols["f"].is_defined and "g" not in loaded().symbols
    call("link k.o --whole-archive libx.a -o out")
    assert "g" in loaded().symbols


def bundle(*codes, compress=False):
    entries = [(f"hipv4-amdgcn-amd-amdhsa--{code.target.id}", code.elf) for code in codes]
    return bundles.write_bundle([("host-x86_64-unknown-linux", b""), *entries], 4096, compress)


def executable(*units):
    header = bytearray(wavesmith.assemble("", "gfx942").elf)
    header[18] = 62  # x86-64
    padded = b"".join(each + bytes(-len(each) % 4096) for each in units)
    return with_sections(bytes(header), "", [(".hip_fatbin", padded)])


@pytest.fixture(scope="module")
def codes():
    saxpy = (EXAMPLES / "saxpy.ll").read_text()
    made = [wavesmith.compile(saxpy, mcpu) for mcpu in ("gfx942:xnack-", "gfx1100")]
    return [*made, wavesmith.link([CALLER, CALLEE])]


def test_an_executable_with_two_translation_units(call, codes):
    Path("program").write_bytes(executable(bundle(codes[2]), bundle(*codes[:2], compress=True)))
    assert call("lint program").count("problems: 0") == 3
    assert call("disasm program --mcpu gfx1100") == wavesmith.load(codes[1].elf).assembly
    assert "saxpy" in call("explain program --mcpu gfx1100")
    assert "--mcpu: gfx1100, gfx942, gfx942:xnack-" in call("explain program", 1)
    assert "only for gfx1100" in call("disasm program --mcpu gfx90a", 1)
    arguments = [{"zeros": 1, "type": "int32", "save": "out.npy"}, {"value": 2, "type": "int32"}]
    launch = {"version": 1, "kernel": "k", "global_size": [1], "local_size": [1]}
    Path("k.json").write_text(json.dumps(launch | {"arguments": arguments}))
    call("run program k.json --mcpu gfx942")
    assert np.load("out.npy") == 154


def test_zlib_and_the_first_version_of_the_header(codes):
    plain = bundle(codes[0])
    checksum = bundle(codes[0], compress=True)[16:24]
    packed = b"CCOB" + struct.pack("<HHI", 1, 0, len(plain)) + checksum + zlib.compress(plain)
    assert [each.data for each in bundles.images(archive(executable(packed)), "")] == [codes[0].elf]


@pytest.mark.parametrize("compress", [False, True])
def test_a_truncated_bundle(call, codes, compress):
    Path("cut").write_bytes(bundle(codes[0], compress=compress)[:-40])
    assert "cut: error: the offload bundle is truncated" in call("disasm cut", 1)


@pytest.mark.hip
def test_clangs_bundler_reads_ours(tmp_path, codes):
    (tmp_path / "in").write_bytes(bundle(codes[1]))
    flags = ["-unbundle", "-type=o", "-input=in", "-output=out"]
    command = ["clang-offload-bundler-15", *flags, "-targets=hipv4-amdgcn-amd-amdhsa--gfx1100"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "out").read_bytes() == codes[1].elf
