"""A launch's profile, from `wavesmith run`, `wavesmith explain` and Python."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from report_kernels import CALLER, TILE, TILE_SOURCE, profiled_caller, tile_run
from user_kernels import EXAMPLES, line_of

import wavesmith
from wavesmith.cli.main import run

PLAIN = re.sub(r",? !dbg !\d+", "", TILE.split("!llvm.dbg.cu")[0])


def launch_file(rounds, **more):
    data = {"zeros": 1024 * rounds, "type": "float32", "save": "out.npy"}
    arguments = [data, {"value": rounds, "type": "int32"}]
    sizes = {"global_size": [64], "local_size": [64]}
    return json.dumps({"version": 1, **sizes, "arguments": arguments, **more})


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {"tile.ll": TILE, "plain.ll": PLAIN, "tile.py": TILE_SOURCE}
    for name, text in {**files, "8.json": launch_file(8), "16.json": launch_file(16)}.items():
        Path(name).write_text(text)
    for name, text in (("tile", TILE), ("plain", PLAIN)):
        Path(f"{name}.hsaco").write_bytes(wavesmith.compile(text, "gfx942").elf)

    def call(words, status=0):
        found, (out, err) = run(words.split()), capsys.readouterr()
        assert found == status, err
        return err if status else out

    return call


def section(text, heading):
    return next(part for part in text.split("\n\n") if part.startswith(heading))


def row_of(profile, opcode):
    (row,) = [each for each in profile["instructions"] if each["text"].startswith(opcode)]
    return row


@pytest.mark.parametrize("given", ["tile.hsaco", "tile.ll --mcpu gfx942"])
def test_the_text_says_where_the_cycles_go(command, given):
    text = command(f"run {given} 8.json --profile")
    loop = tile_run(wavesmith.compile(TILE, "gfx942")).profile.loop
    pace = f"{loop.cycles:,.0f} cycles a round; its lower bound is {loop.bound:,.0f}, set by the"
    assert pace in text
    assert "matrix 128" in section(text, "Main loop")
    assert f"The matrix unit is {128 / loop.cycles:.0%} busy" in text
    assert re.search(rf"matrix +\d+% +\S+ +{128 / loop.cycles:.0%}", section(text, "How busy"))
    assert section(text, "Wave-cycles").split("\n")[2].split()[0] == "wait"
    assert re.search(r"wave 0 │.*\.{30}.*XXX", section(text, "One wave's round"))

    first, split, access = section(text, "Source lines").split("\n")[1:4]
    assert first.endswith("tile.py:5  total = mfma(x, y, mfma(x, x, total))")
    assert re.match(r" +\d+% wait, \d+% bank conflict", split)
    assert re.search(r"waiting for 0x\w+ \(tile.py:3\): global_load_dword", access)
    assert "s_waitcnt vmcnt(0)" in section(text, "Instructions").split("\n")[1]
    assert "2 cache lines, of which 100% miss L1 and 100% miss L2" in section(text, "Accesses")
    assert re.search(r"ds_read_b32.*\n.*62 cycles of bank", section(text, "Bank conflicts"))
    assert "<b>?[2J" in text
    assert "more (--all" in text
    assert "more (--all" not in command(f"run {given} 8.json --profile --all")


def test_the_json_accounts_for_every_cycle(command):
    report = json.loads(command("run tile.hsaco 8.json --profile --json"))
    profile = report["profile"]
    instructions, lines, loop = profile["instructions"], profile["lines"], profile["loop"]
    assert {str(row["address"]): row["count"] for row in instructions} == report["counts"]
    for rows in (instructions, lines):
        assert sum(sum(row["cycles"].values()) for row in rows) == pytest.approx(report["cycles"])
        assert sum(row["share"] for row in rows) == pytest.approx(1)
    load, wait = row_of(profile, "global_load"), row_of(profile, "s_waitcnt vmcnt")
    assert wait["awaited"] == [[load["address"], load["waited_for"]]]
    assert (load["cache_lines"], load["l2_misses"], lines[load["source"]]["line"]) == (16, 16, 3)
    assert lines[row_of(profile, "ds_read")["source"]]["conflicts"] == 8 * 62

    assert (loop["rounds"], loop["bounds"]["matrix"]) == (8, 128)
    assert loop["bound"] == loop["bounds"][loop["bound_by"]] == max(loop["bounds"].values())
    assert loop["busy"]["matrix"] == 128 / loop["cycles"]
    spans = [span for span in loop["timeline"] if span[2] < span[3]]
    assert [span[2] for span in spans] == [0] + [span[3] for span in spans[:-1]]
    assert [span[5] for span in spans if span[5]] == ["memory", "matrix", "LDS", "matrix"]
    # The last round's second matrix instruction is still running.
    assert [span[5] for span in loop["timeline"] if span[2] == span[3]] == ["matrix"]

    explained = json.loads(command("explain tile.hsaco --launch 8.json --format json"))["profile"]
    assert (explained["lines"], explained["loop"]) == (lines, loop)


def test_steady_times_a_full_unit(command):
    alone = json.loads(command("run tile.hsaco 8.json --json"))
    steady = json.loads(command("run tile.hsaco 8.json --json --steady --profile"))
    assert alone["profile"] is None
    assert steady["cycles"] < alone["cycles"]
    assert steady["profile"]["loop"]["waves"] > 1
    text = command("explain tile.hsaco --launch 8.json --steady")
    assert f"Profile of tile: {steady['cycles']:,} cycles" in text
    assert "wave 1 │" in text


def test_a_crowded_vector_unit_is_explained_by_issue(command):
    lines = [
        "define amdgpu_kernel void @busy(ptr addrspace(1) %data, float %y) {",
        "%lane = call i32 @llvm.amdgcn.workitem.id.x()",
        "%x0 = uitofp i32 %lane to float",
        *[f"%x{n + 1} = fdiv float %y, %x{n}" for n in range(30)],
        "store float %x30, ptr addrspace(1) %data",
        "ret void }",
    ]
    Path("busy.ll").write_text("\n".join(lines))
    text = command("run busy.ll 8.json --mcpu gfx942 --profile --steady")
    assert "= fdiv float" in section(text, "Waves mostly queue").split("\n")[2]
    assert "mostly queue" not in command("run tile.hsaco 8.json --profile")


def test_without_debug_information(command):
    text = section(command("run plain.ll 8.json --mcpu gfx942 --profile"), "Source lines")
    assert f"plain.ll:{line_of(PLAIN, '%half =')}  %half = call" in text.split("\n")[1]
    assert f"(plain.ll:{line_of(PLAIN, '%x = load')}): global_load_dword" in text
    text = command("run plain.hsaco 8.json --profile")
    assert "the code has no debug information" in text
    assert re.search(r"waiting for 0x\w+: global_load_dword", text)


@pytest.mark.llvm
def test_llvms_code_with_its_sources_elsewhere(command):
    Path("src").mkdir()
    Path("tile.py").rename("src/tile.py")
    llc = "llc-22 -mtriple=amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj tile.ll -o llvm.o"
    for step in (llc, "ld.lld-22 -shared llvm.o -o llvm.hsaco"):
        subprocess.run(step.split(), check=True)
    text = command("run llvm.hsaco 8.json --profile --source-dir src")
    assert "tile.py:5  total = mfma" in text
    assert re.search(r"waiting for 0x\w+ \(tile.py:3\): global_load_dword", text)


@pytest.mark.llvm
def test_opencl_gets_its_lines_and_the_same_time(command):
    arguments = [*[{"zeros": 64, "type": "float32"}] * 2, {"value": 2, "type": "float32"}]
    arguments.append({"value": 64, "type": "int32"})
    Path("saxpy.json").write_text(launch_file(1, arguments=arguments))
    Path("saxpy.cl").write_text((EXAMPLES / "saxpy.cl").read_text())
    plain = command("run saxpy.cl saxpy.json --mcpu gfx1100")
    text = command("run saxpy.cl saxpy.json --mcpu gfx1100 --profile")
    assert text.startswith(plain)
    assert re.search(r"saxpy.cl:\d+ .*y\[", section(text, "Source lines"))
    assert "Main loop" not in text


def test_explain_profiles_each_side(command):
    words = "explain tile.ll --mcpu gfx942 --launch 8.json --versus plain.hsaco --launch 16.json"
    document = json.loads(command(f"{words} --format json"))
    ours, theirs = document["profile"], document["versus"]["profile"]
    assert (ours["loop"]["rounds"], theirs["loop"]["rounds"]) == (8, 16)
    figures = document["comparisons"][0]["figures"]
    assert figures["cycles"] == [ours["cycles"], theirs["cycles"]]
    assert figures["wave-cycles: wait"] == [ours["causes"]["wait"], theirs["causes"]["wait"]]

    text = command(f"{words} --listing")
    assert f"Profile of the other tile: {theirs['cycles']:,} cycles" in text
    wait = row_of(ours, "s_waitcnt vmcnt")
    listed = re.search(rf"(#\d+) +\d+ +{wait['share']:.1%}  s_waitcnt vmcnt", text)
    assert f"{listed[1]} (tile.py:5): s_waitcnt vmcnt(0)" in section(text, "Instructions")
    assert not Path("out.npy").exists()


def test_the_launchs_lds_counts_in_occupancy(command):
    Path("lds.json").write_text(launch_file(8, dynamic_lds=40_000))
    assert "48,192 bytes of LDS" in command("explain tile.hsaco --launch lds.json")


def test_a_callee_has_its_own_lines():
    hottest = max(profiled_caller().profile.lines, key=lambda row: row.waited_for)
    assert (hottest.line, hottest.text[:10]) == (line_of(CALLER, "%got = load"), "%got = loa")


def test_what_cannot_be_profiled_is_refused(command):
    explanation = wavesmith.explain(TILE, "gfx942")
    with pytest.raises(wavesmith.Error, match="ran with profile=True"):
        explanation.profiled(tile_run(explanation.code, profile=False))
    with pytest.raises(wavesmith.Error, match="of other code"):
        explanation.profiled(tile_run(wavesmith.compile(TILE, "gfx950")))
    assert "--launch" in command("explain tile.hsaco --steady", 1)
    assert "replace the input" in command("explain tile.hsaco --launch 8.json -o 8.json", 1)
    Path("other.json").write_text(launch_file(8, kernel="other"))
    assert "no kernel 'other'" in command("explain tile.hsaco --launch other.json -o a.html", 1)
    assert not Path("a.html").exists()
