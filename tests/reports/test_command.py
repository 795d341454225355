"""`wavesmith explain` and `wavesmith.explain` as a whole."""

import json
import subprocess
import sys
from itertools import chain

import pytest
from report_kernels import SCAN, SOURCE, holding
from user_kernels import EXAMPLES, SAXPY

import wavesmith
from wavesmith.checking.generator.kernels import generate
from wavesmith.cli.main import run


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {"hold.ll": holding(40), "saxpy.ll": SAXPY, "scan.ll": SCAN, "scan.py": SOURCE}
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def call(words):
        return run(["explain", *words.split()]), *capsys.readouterr()

    return call


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1201", "gfx1250"])
def test_it_describes_the_code_that_compile_makes(mcpu, seed):
    text = generate(seed)
    explanation = wavesmith.explain(text, mcpu, max_vgprs=48)
    code = wavesmith.compile(text, mcpu, max_vgprs=48)
    assert explanation.code.elf == code.elf
    for function in json.loads(explanation.json())["functions"]:
        body = code.assembly.split(f"\n{function['name']}:\n")[1].split(".Lfunc_end")[0]
        emitted = [row.strip() for row in body.split(".section")[0].splitlines()]
        instructions = function["instructions"]
        shown = chain(*([f"{each['label']}:", each["text"]] for each in instructions))
        assert [row for row in shown if row != ":"] == [row for row in emitted if row]
        delays = [at for at, each in enumerate(instructions) if each["unit"] in ("wait", "nop")]
        assert sorted(each["at"] for each in function["waits"] + function["hazards"]) == delays
        for pressure in function["pressure"]:
            live = sum(each["registers"] for each in pressure["live_at_peak"])
            assert live == max(pressure["counts"]) == pressure["peak"]
        divergence = function["divergence"]
        assert divergence["divergent"]
        for link in divergence["links"]:
            assert (link["cause"] is None) == (link["kind"] == "source")


def test_a_dual_issue_pair_has_both_its_lines():
    products = [f"%m{n} = fmul float %f{n}, %f{n}" for n in range(8)]
    casts = [f"%f{n} = bitcast i32 %held{n} to float" for n in range(8)]
    text = holding(8, "\n".join(casts + products)).replace(
        "volatile i32 %held", "volatile float %m"
    )
    report = json.loads(wavesmith.explain(text, "gfx1100").json())
    pairs = [each for each in report["functions"][0]["instructions"] if "dual_mul" in each["text"]]
    assert pairs
    for pair in pairs:
        named = [report["ir"][line - 1] for line in pair["lines"]]
        assert sum("fmul" in row for row in named) == pair["text"].count("dual_mul")


def test_the_text(explain):
    status, out, _ = explain("hold.ll --mcpu gfx942 --max-vgprs 24")
    assert status == 0
    assert out.startswith("hold.ll for gfx942, max_vgprs=24\n")
    for piece in ("the limit is 24, from --max-vgprs", "█", "VGPRs to scratch", "--all shows"):
        assert piece in out
    assert max(map(len, out.splitlines())) <= 120
    assert "--all shows" not in explain("hold.ll --mcpu gfx942 --max-vgprs 24 --all")[1]


def test_names_reach_the_terminal_as_text(explain):
    out = explain("scan.ll --mcpu gfx942 --listing --all")[1]
    assert "Kernel scan<img src=x onerror=alert(1)>[red]?[2J:" in out
    assert "; scan.py:5  out[lane] = step ?[2J" in out
    assert out.replace("\n", "").isprintable()


def test_the_format_follows_the_output(explain, tmp_path):
    for name in ("k.json", "k.HTML", "k.txt"):
        assert explain(f"saxpy.ll --mcpu gfx942 -o {name}") == (0, "", "")
    assert (tmp_path / "k.json").read_text() == explain("saxpy.ll --mcpu gfx942 --format json")[1]
    assert (tmp_path / "k.HTML").read_text().startswith("<!DOCTYPE html>")
    assert (tmp_path / "k.txt").read_text() == explain("saxpy.ll --mcpu gfx942")[1]


@pytest.mark.parametrize(
    ("words", "mcpu", "options"),
    [("--max-vgprs 24", "gfx942", {"max_vgprs": 24}), ("--mcpu gfx1100", "gfx1100", {})],
)
def test_two_compiles_compared(explain, words, mcpu, options):
    report = json.loads(explain(f"hold.ll --mcpu gfx942 --versus {words} --format json")[1])
    ours = wavesmith.compile(holding(40), "gfx942").kernels["hold"]
    theirs = wavesmith.compile(holding(40), mcpu, **options).kernels["hold"]
    (comparison,) = report["comparisons"]
    assert comparison["figures"]["VGPRs"] == [ours.vgprs, theirs.vgprs]
    assert comparison["figures"].get("scratch bytes", [0, 0]) == [0, theirs.scratch_bytes]
    assert (report["options"], report["versus"]["options"]) == ({}, options)
    assert comparison["opcodes"]


@pytest.mark.llvm
def test_against_llvm(explain):
    llc = ["llc-22", "-mcpu=gfx942", "saxpy.ll"]
    subprocess.run([*llc, "-filetype=obj", "-o", "k.o"], check=True)
    subprocess.run(["ld.lld-22", "-shared", "k.o", "-o", "llvm.hsaco"], check=True)
    assembly = subprocess.run([*llc, "-o", "-"], check=True, capture_output=True, text=True).stdout
    report = json.loads(explain("saxpy.ll --mcpu gfx942 --format json --versus llvm.hsaco")[1])
    figures = report["comparisons"][0]["figures"]
    assert figures["wait instructions"][1] == assembly.count("\ts_waitcnt")
    assert f"codeLenInByte = {figures['code bytes'][1]}\n" in assembly
    assert "for global_load_dword" in explain("llvm.hsaco")[1]
    assert (
        "Compared with saxpy in saxpy.ll for gfx942" in explain("llvm.hsaco --versus saxpy.ll")[1]
    )
    assert "link it first" in explain("k.o")[2]


@pytest.mark.llvm
def test_opencl_comes_with_its_source(explain):
    out = explain(f"{EXAMPLES / 'saxpy.cl'} --mcpu gfx1100 --listing --kernel saxpy")[1]
    assert any(
        row.startswith(";") and "saxpy.cl:" in row and "y[" in row for row in out.split("\n")
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("saxpy.ll", "name the processor"),
        ("absent.ll", "cannot read 'absent.ll'"),
        ("scan.py --mcpu gfx942", "scan.py:1:1: error"),
        ("saxpy.ll --mcpu gfx942 --kernel other", "there is no function 'other'"),
        ("saxpy.ll --mcpu gfx942 --why %i", "--why gives text"),
        ("saxpy.ll --mcpu gfx942 -o saxpy.ll", "would replace the input"),
        ("saxpy.ll --mcpu gfx942 --versus hold.ll -o hold.ll", "would replace the input"),
        ("saxpy.ll --mcpu gfx942 --versus", "--versus needs"),
        ("hold.ll --mcpu gfx942 --max-vgprs 24 --no-spill", "live at the peak"),
    ],
)
def test_a_failure_is_a_message_and_writes_nothing(explain, tmp_path, words, message):
    status, _, err = explain(f"-o k.html {words}")
    assert (status, message in err) == (1, True)
    assert not (tmp_path / "k.html").exists()


@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        (b"bytes", {"mcpu": "gfx942"}),
        ("", {"mcpu": "gfx942"}),
        (SAXPY, {}),
        (SAXPY, {"mcpu": "gfx942", "stop_after": "select"}),
        (SAXPY, {"mcpu": "gfx942", "dynamic_lds": -1}),
        (SAXPY, {"mcpu": "gfx942", "source_dirs": "here"}),
    ],
    ids=range(6),
)
def test_bad_arguments(source, keywords):
    with pytest.raises(wavesmith.Error):
        wavesmith.explain(source, **keywords)


@pytest.mark.parametrize(
    ("body", "loops"), [("unreachable", 0), ("br label %a\na:\nbr label %a", 1)]
)
def test_a_kernel_that_never_returns(body, loops):
    explanation = wavesmith.explain(f"define amdgpu_kernel void @k() {{\n{body}\n}}", "gfx1100")
    assert explanation.text(listing=True).count("of them in 1 loop") == loops


def test_compiling_imports_no_report():
    program = f"""
import sys, wavesmith
wavesmith.compile({SAXPY!r}, "gfx942")
print([name for name in sys.modules if name.startswith(("wavesmith.reports", "jinja2", "rich"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
