"""No control character of the input reaches standard output or standard error."""

import json
import os
import pty
import re
from pathlib import Path

import pytest

import wavesmith
from wavesmith.cli import llc, main, mc, tool

TOOLS = {"wavesmith": main.run, "wavesmith-llc": llc.run, "wavesmith-mc": mc.run}
ODD = "a\x1b[2J\x07\x08\x7f\x9b\u202e\u2066z"
SPELT = "".join(f"\\{byte:02X}" for byte in ODD.encode())
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
GOOD = f"""@"g{SPELT}" = addrspace(1) global i32 1, section ".data"
define amdgpu_kernel void @"{SPELT}"(ptr addrspace(1) %"{SPELT}") {{
  call void asm sideeffect "; {SPELT}", ""()
  %v = load i32, ptr addrspace(1) @"g{SPELT}" ; {ODD}
  store i32 %v, ptr addrspace(1) %"{SPELT}"
  ret void
}}"""
SIZES = {"version": 1, "global_size": [1], "local_size": [1]}
FILES = {
    "good.ll": GOOD,
    f"{ODD}.ll": GOOD,
    "bad.ll": f'define void @f() {{\n call void @"{SPELT}"()\n ret void\n}}',
    "bad.s": f'bogus {ODD}\n.error "{ODD}"',
    "bad.cl": f"#error {ODD}",
    "warns.s": f'.warning "{ODD}"\n.print "{ODD}"\n.ascii "{ODD}"',
    "hazard.s": f'.globl "{ODD}"\n"{ODD}":\ns_load_dword s0, s[0:1], 0\ns_mov_b32 s1, s0\ns_endpgm',
    "bad.mir": f'machine-ir 1\nkernel "k"\nbb0:\n{ODD}',
    "good.json": json.dumps(SIZES | {"arguments": [{"zeros": 1, "type": "int32", "save": ODD}]}),
    "bad.json": json.dumps(SIZES | {"kernel": ODD, "arguments": []}),
    "null.json": json.dumps(SIZES | {"arguments": [None]}),
}
COMMANDS = [
    "wavesmith compile good.ll --mcpu=gfx942 -S -o -",
    f"wavesmith compile {ODD}.ll --mcpu=gfx942",
    f"wavesmith compile bad.ll {ODD}.ll missing{ODD}.ll --mcpu=gfx942 -j1",
    f"wavesmith compile good.ll --mcpu={ODD}",
    f"wavesmith compile good.ll --mcpu=gfx942 --{ODD}",
    pytest.param("wavesmith compile bad.cl --mcpu=gfx942", marks=pytest.mark.llvm),
    "wavesmith asm bad.s --mcpu=gfx942",
    "wavesmith asm warns.s --mcpu=gfx942",
    "wavesmith disasm good.hsaco",
    f"wavesmith link {ODD}.ll",
    "wavesmith run good.hsaco good.json --trace",
    "wavesmith run good.hsaco bad.json",
    "wavesmith run good.hsaco null.json",
    "wavesmith check good.ll --mcpu=gfx942 --kernel=other",
    f"wavesmith explain {ODD}.ll --mcpu=gfx942 --listing --all",
    "wavesmith explain good.hsaco --format=html",
    "wavesmith lint hazard.hsaco",
    f"wavesmith targets {ODD}",
    "wavesmith-llc good.ll -mcpu=gfx942 -o - -print-after=select",
    "wavesmith-llc good.ll -mcpu=gfx942 -o - -stop-after=legalise",
    "wavesmith-llc bad.mir -mcpu=gfx942 -o - -run-pass=allocate",
    "wavesmith-mc bad.s -mcpu=gfx942",
    "wavesmith-mc warns.s -mcpu=gfx942",
    "wavesmith-mc bad.s -mcpu=gfx942 -disassemble",
]


@pytest.fixture
def call(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("good.hsaco").write_bytes(wavesmith.compile(GOOD, "gfx942").elf)
    Path("hazard.hsaco").write_bytes(wavesmith.assemble(FILES["hazard.s"], "gfx942").elf)

    def call(command):
        program, *arguments = command.split(" ")
        try:
            tool.run_tool(program, lambda: TOOLS[program](arguments))
        except SystemExit as exit:
            assert exit.code == 2
        return "".join(capfd.readouterr())

    return call


@pytest.mark.parametrize("command", COMMANDS, ids=ascii)
def test_a_command_shows_the_text_but_not_its_controls(call, command):
    shown = call(command)
    assert "2J" in shown
    assert not CONTROL.search(shown)


@pytest.mark.parametrize("command", [COMMANDS[0], "wavesmith disasm good.hsaco"])
def test_escaped_assembly_still_has_the_same_names(call, command):
    code = wavesmith.assemble(call(command))
    assert list(code.kernels) == [ODD]
    assert f"g{ODD}" in code.symbols


def test_a_terminal_named_as_the_output(call):
    ours, theirs = pty.openpty()
    try:
        name = os.ttyname(theirs)
        assert "binary" in call(f"wavesmith compile good.ll --mcpu=gfx942 -o {name}")
        call(f"wavesmith-mc hazard.s -mcpu=gfx942 -o {name}")
        shown = os.read(ours, 4096).decode().replace("\r\n", "\n")
        assert "\\033[2J" in shown and not CONTROL.search(shown)
    finally:
        os.close(ours)
        os.close(theirs)


def test_an_error_that_python_prints():
    with pytest.raises(wavesmith.Error) as caught:
        wavesmith.compile(FILES["bad.ll"], "gfx942", file=f"{ODD}\n")
    assert "2J" in str(caught.value) and str(caught.value).isprintable()
