import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.cli import llc, main, mc, tool

EXAMPLES = Path(__file__).parents[2] / "examples"
SAXPY = str(EXAMPLES / "saxpy.ll")
TOOLS = {"wavesmith": main.run, "wavesmith-llc": llc.run, "wavesmith-mc": mc.run}


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(program, *arguments):
        status = tool.run_tool(program, lambda: TOOLS[program](list(map(str, arguments))))
        return status, *capsys.readouterr()

    return call


def script(module, *arguments, stdin=""):
    """Run a tool as its installed script does, and also say what it imported."""
    code = f"import sys; from wavesmith.cli.{module} import main; status = main()\n"
    code += "print(*sys.modules, file=sys.stderr); sys.exit(status)"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, input=stdin.encode(), capture_output=True, check=False)


def assert_is_saxpy(path):
    x, y = np.arange(300, dtype=np.float32), np.ones(300, np.float32)
    code = wavesmith.load(Path(path).read_bytes())
    arguments = [y, x, np.float32(2), np.uint32(300)]
    wavesmith.run(code, "saxpy", arguments, global_size=(512,), local_size=(256,))
    assert np.array_equal(y, 2 * x + 1)


def test_compile_disassemble_and_assemble(call):
    status, out, _ = call("wavesmith", "compile", SAXPY, "--mcpu", "gfx1100", "-o", "a.hsaco")
    assert status == 0
    kernel = wavesmith.load(Path("a.hsaco").read_bytes()).kernels["saxpy"]
    assert out.splitlines()[2].split() == [
        "saxpy",
        f"{kernel.vgprs}",
        "0",
        f"{kernel.sgprs}",
        "0",
        "0",
        "16",
    ]
    assert call("wavesmith", "disasm", "a.hsaco", "-o", "b.s")[0] == 0
    assert call("wavesmith", "asm", "b.s", "-q") == (0, "", "")
    assert_is_saxpy("b.hsaco")


def test_the_assembly_example(call):
    assert call("wavesmith", "asm", EXAMPLES / "saxpy.s", "-c", "-o", "a.o")[0] == 0
    assert call("wavesmith", "link", "a.o")[0] == 0
    assert_is_saxpy("a.hsaco")


@pytest.mark.llvm
@pytest.mark.parametrize("name", ["saxpy.cl", "saxpy.hip", "saxpy.bc"])
def test_other_languages(call, name):
    subprocess.run(["llvm-as-22", SAXPY, "-o", "saxpy.bc"], check=True)
    source = name if name.endswith(".bc") else EXAMPLES / name
    assert call("wavesmith", "compile", source, "--mcpu=gfx942", "-o", "a.hsaco")[0] == 0
    assert_is_saxpy("a.hsaco")


def test_without_clang_it_says_what_to_install(call, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, err = call("wavesmith", "compile", EXAMPLES / "saxpy.cl", "--mcpu=gfx942")
    assert status == 1
    assert "install the package clang" in err


@pytest.mark.llvm
def test_lld_links_our_object(call):
    assert (
        call("wavesmith-llc", "--mcpu", "gfx942", "-O3", "-filetype=obj", SAXPY, "-o=a.o")[0] == 0
    )
    subprocess.run(["ld.lld-22", "-shared", "a.o", "-o", "a.hsaco"], check=True)
    assert_is_saxpy("a.hsaco")


def test_llc_reads_standard_input_and_imports_no_heavy_library():
    done = script("llc", "-mcpu=gfx942", "-filetype=obj", stdin=Path(SAXPY).read_text())
    assert list(wavesmith.link([done.stdout]).kernels) == ["saxpy"]
    heavy = {"numpy", "yaml", "elftools", "rich", "argparse", "dataclasses", "subprocess"}
    heavy |= {"msgpack", "typing", "pickle"}
    assert not heavy & set(done.stderr.decode().split())


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_llc_names_its_output_after_its_input(call, ending):
    Path("k.ll").write_bytes(b"\xef\xbb\xbf" + Path(SAXPY).read_bytes().replace(b"\n", ending))
    assert call("wavesmith-llc", "-mcpu=gfx942", "k.ll", "-amdhsa-code-object-version=5")[0] == 0
    code = wavesmith.assemble(Path("k.s").read_text())
    assert (code.version, list(code.kernels)) == (5, ["saxpy"])


def test_mc_goes_on_after_a_faulty_line():
    done = script("mc", "-mcpu=gfx942", "-show-encoding", stdin="s_nop 1\nbogus\ns_branch x\n")
    assert done.returncode == 1
    assert done.stdout.decode().splitlines()[2:] == [
        "\ts_nop 1                         ; encoding: [0x01,0x00,0x80,0xbf]",
        "\ts_branch x                      ; encoding: [A,A,0x82,0xbf]",
    ]
    assert done.stderr.startswith(b"<stdin>:2:1: error: unknown instruction bogus\nbogus\n^\n")


def test_mc_disassembles_bytes(call):
    Path("in").write_text("0x00 0x00\n129,0xbf # comment\n[0xff,0xff,0xff,0xff]\n[1,0,0x80,0xbf]")
    status, out, err = call("wavesmith-mc", "-mcpu=gfx942", "--disassemble", "in")
    assert (status, out) == (1, "\ts_endpgm\n\ts_nop 1\n")
    assert err.startswith("in:3:2: warning: invalid instruction encoding\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("wavesmith compile bad.ll --mcpu=gfx942", "bad.ll:2:3: error: "),
        (
            "wavesmith compile missing.ll --mcpu=gfx942",
            "wavesmith: error: cannot read 'missing.ll'",
        ),
        ("wavesmith compile bad.ll --mcpu=gfx9999", "wavesmith: error: unknown processor"),
        ("wavesmith compile binary --mcpu=gfx942", "binary:2: error: this is not UTF-8 text"),
        ("wavesmith asm bad.ll", "wavesmith: error: no processor is given"),
        ("wavesmith asm bad.ll --mcpu=gfx942", "bad.ll:1:1: error: unknown instruction"),
        ("wavesmith disasm bad.ll", "bad.ll: error: this is not an ELF file"),
        ("wavesmith link binary", "binary: error: this is not an ELF file"),
        ("wavesmith-llc bad.ll -mcpu=gfx942", "bad.ll:2:3: error: "),
        ("wavesmith-llc bad.ll", "wavesmith-llc: error: name a processor"),
        ("wavesmith-llc -O9", "wavesmith-llc: error: -O takes 0, 1, 2 or 3"),
        ("wavesmith-llc -frobnicate", "wavesmith-llc: error: unknown option"),
        ("wavesmith-llc -mtriple=x86_64-linux", "wavesmith-llc: error: the architecture 'x86_64'"),
        ("wavesmith-llc -mtriple=amdgcn--linux", "wavesmith-llc: error: 'linux'"),
        ("wavesmith-mc bad.ll -mcpu=gfx942", "bad.ll:1:1: error: "),
        ("wavesmith-mc bad.ll -mcpu=gfx942 -filetype=obj", "bad.ll:1:1: error: "),
    ],
)
def test_bad_input_gets_a_message_and_leaves_the_output_alone(call, command, message):
    Path("bad.ll").write_text("define void @f() {\n  frob\n}\n")
    Path("binary").write_bytes(b"\n\xff\xfe")
    Path("out").write_text("precious")
    status, _, err = call(*command.split(), "-o", "out")
    assert status == 1
    assert err.startswith(message)
    assert Path("out").read_text() == "precious"
    assert sorted(os.listdir()) == ["bad.ll", "binary", "out"]


def test_an_unwritable_output_is_reported(call):
    status, _, err = call("wavesmith-llc", "-mcpu=gfx942", SAXPY, "-o", "nowhere/k.s")
    assert status == 1
    assert "cannot write 'nowhere/k.s'" in err


def test_version_says_which_build_this_is(call):
    from wavesmith.passes.select import selector

    build = "plain Python" if selector.__file__.endswith(".py") else "compiled with mypyc"
    assert call("wavesmith-llc", "--version")[1] == f"wavesmith {wavesmith.__version__} ({build})\n"


def test_every_public_name_is_there():
    assert all(callable(getattr(wavesmith, name)) for name in wavesmith.__all__)
    assert not hasattr(wavesmith, "missing")


@pytest.mark.parametrize(
    "choice",
    [{"opt_level": 4}, {"fp_contract": "yes"}, {"max_vgprs": -1}, {"mattr": "+wavefrontsize32"}],
)
def test_compile_refuses_bad_options(choice):
    with pytest.raises(wavesmith.Error):
        wavesmith.compile(Path(SAXPY).read_text(), "gfx942", **choice)


@pytest.mark.parametrize(
    "command",
    [
        "wavesmith link a.o b.o -o b.o",
        "wavesmith disasm a.o -o ./a.o",
        "wavesmith asm a.s -o a.s",
        "wavesmith check ir.s --mcpu=gfx942 --reduce ir.s",
        "wavesmith-llc -mcpu=gfx942 ir.s",
        "wavesmith-mc a.s -o a.s",
    ],
)
def test_no_output_replaces_an_input(call, command):
    Path("ir.s").write_text(Path(SAXPY).read_text())
    Path("a.s").write_text('.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\ns_nop 0 ; precious')
    for name in ("a.o", "b.o"):
        call("wavesmith", "asm", "a.s", "-c", "-o", name)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = call(*command.split())
    assert status == 1
    assert "would replace the input" in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_device_may_be_both_input_and_output(call):
    assert call("wavesmith-mc", "-mcpu=gfx942", os.devnull, "-o", os.devnull) == (0, "", "")


def wavesmith_process(*arguments, **options):
    code = "import sys; from wavesmith.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **options)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_standard_output_is_reported():
    with open("/dev/full", "wb") as full:
        done = wavesmith_process("asm", EXAMPLES / "saxpy.s", "-o", "-", stdout=full)
    assert done.returncode == 1
    assert done.stderr == "wavesmith: error: [Errno 28] No space left on device\n"


def test_a_name_that_standard_output_cannot_encode_is_escaped(tmp_path):
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    arguments = ["asm", EXAMPLES / "saxpy.s", "-o", "é.hsaco"]
    done = wavesmith_process(*arguments, stdout=subprocess.PIPE, env=environment, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("\\xe9.hsaco: gfx942")


def test_a_code_object_is_for_hsa_whatever_the_triple(call):
    Path("k.ll").write_text(Path(SAXPY).read_text().replace("amdgcn-amd-amdhsa", "amdgcn--"))
    assert call("wavesmith", "compile", "k.ll", "--mcpu=gfx942")[0] == 0
    assert_is_saxpy("k.hsaco")


def test_definitions_are_signed_and_of_64_bits(call):
    Path("a.s").write_text(".if X == -1\ns_nop 7\n.endif")
    command = ["wavesmith-mc", "-mcpu=gfx942", "a.s", "-defsym"]
    assert "s_nop 7" in call(*command, "X=0xffffffffffffffff")[1]
    for definition in ("X=0x10000000000000000", "=1", "X"):
        assert "a definition is NAME=INTEGER" in call(*command, definition)[2]


def test_run_and_check_take_the_processor_from_the_code(call):
    buffer, count = {"zeros": 64, "type": "float32"}, {"value": 64, "type": "uint32"}
    arguments = [buffer, buffer, {"value": 2, "type": "float32"}, count]
    launch = {"version": 1, "global_size": [256], "local_size": [256], "arguments": arguments}
    Path("launch.json").write_text(json.dumps(launch))
    assert call("wavesmith", "run", EXAMPLES / "saxpy.s", "launch.json")[1].startswith("saxpy: 4 ")
    call("wavesmith", "asm", EXAMPLES / "saxpy.s", "-o", "a.hsaco")
    status, _, err = call("wavesmith", "check", SAXPY, "--object=a.hsaco", "--mcpu=gfx900")
    assert (status, err) == (1, "a.hsaco: error: this code object is for gfx942, not gfx900\n")


def test_why_refuses_a_vast_line_number(call):
    status, _, err = call("wavesmith", "explain", SAXPY, "--mcpu=gfx942", "--why", "9" * 5000)
    assert status == 1
    assert "no line of the IR" in err


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ir: wavesmith.compile(ir, None), "mcpu must be a str"),
        (lambda ir: wavesmith.compile(ir, "gfx942", mattr=["+xnack"]), "mattr must be a str"),
        (lambda ir: wavesmith.assemble("", "gfx942", include_dirs="a"), "a list of folders"),
        (lambda ir: wavesmith.describe(None), "must each be a str"),
        (lambda ir: wavesmith.compile("\n@a\ud800 = global i8 1", "gfx942"), ":2: .*surrogate"),
        (lambda ir: wavesmith.assemble('\n"a\ud800":', "gfx942"), ":2: .*surrogate"),
        (lambda ir: wavesmith.link(["a.o"]), "given as bytes, not as str"),
        (lambda ir: wavesmith.load("a.hsaco"), "given as bytes, not as str"),
        (lambda ir: wavesmith.Cache(None), "name of a folder"),
        (lambda ir: wavesmith.check(ir.encode(), "gfx942"), "must be a str"),
        (lambda ir: wavesmith.check(ir, code=b""), "wavesmith.CodeObject"),
        (lambda ir: wavesmith.check(ir, "gfx942", inputs=[]), "wavesmith.Inputs"),
        (
            lambda ir: wavesmith.check(
                ir, "gfx942", inputs=wavesmith.Inputs([], [1], [1], None, -8)
            ),
            "dynamic_lds must be a number of bytes",
        ),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(misuse, message):
    with pytest.raises(wavesmith.Error, match=message):
        misuse(Path(SAXPY).read_text())


def test_a_whole_number_of_any_type_is_an_option():
    options = {"max_vgprs": 64.0, "code_object_version": np.float32(5)}
    assert wavesmith.compile(Path(SAXPY).read_text(), "gfx942", **options).version == 5


@pytest.mark.parametrize("command", ["compile", "check"])
def test_a_kernels_name_cannot_drive_the_terminal(call, command):
    Path("k.ll").write_text(Path(SAXPY).read_text().replace("@saxpy", '@"a\\1B[2Jb"'))
    status, out, _ = call("wavesmith", command, "k.ll", "--mcpu=gfx942")
    assert status == 0
    assert "a?[2Jb" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("module", "good"), [("llc", "define void @f() {\nret void\n}"), ("mc", "s_waitcnt 0")]
)
def test_a_script_that_exits_at_once_loses_no_output_and_no_status(module, good):
    command = [sys.executable, "-c", f"from wavesmith.cli.{module} import script; script()"]
    fine, failed = (
        subprocess.run([*command, "-mcpu=gfx942"], input=text, capture_output=True, text=True)
        for text in (good, "nonsense")
    )
    assert (fine.returncode, failed.returncode) == (0, 1)
    assert "s_waitcnt" in fine.stdout
    assert "error" in failed.stderr


@pytest.mark.parametrize("limit", ["unlimited", "200000"])  # KiB, less than the heap would reserve
def test_the_script_gives_the_librarys_bytes_with_any_address_space(limit):
    code = "from wavesmith.cli.llc import script; script()"
    command = [sys.executable, "-c", code, "-mcpu=gfx942", "-filetype=obj", "-o", "-", SAXPY]
    limited = ["sh", "-c", f'ulimit -v {limit} && exec "$@"', "sh", *command]
    made = subprocess.run(limited, capture_output=True, check=True).stdout
    assert wavesmith.link([made]).elf == wavesmith.compile(Path(SAXPY).read_text(), "gfx942").elf
