"""Run each RUN line of the files beside this one, and hold the output against their CHECK lines.

    ; RUN: -mcpu=gfx942 -stop-after=select | PREFIX

The flags are wavesmith-llc's. Lines with the prefix after the bar count as well as CHECK lines.
A line that starts `RUN: not` expects an error, and the checks apply to its message.
"""

import re
import shlex
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from wavesmith.cli import llc
from wavesmith.errors import Error

HERE = Path(__file__).parent
RUNS = [
    pytest.param(path, line, id=f"{path.relative_to(HERE)} {line}")
    for path in sorted([*HERE.rglob("*.ll"), *HERE.rglob("*.mir")])
    for line in re.findall(r"^; RUN: (.*)", path.read_text(), re.MULTILINE) or [""]
]


@pytest.mark.parametrize(("path", "line"), RUNS)
def test_text(path, line, tmp_path):
    assert line, "the file has no RUN line"
    flags, _, prefix = line.partition("|")
    output = tmp_path / "output"
    arguments = shlex.split(flags.removeprefix("not "))
    arguments += ["-verify-machineinstrs", str(path), "-o", str(output)]
    if flags.startswith("not "):
        with pytest.raises(Error) as raised:
            llc.run(arguments)
        output.write_text(f"{raised.value}\n")
    else:
        assert llc.run(arguments) == 0
    prefixes = ",".join(["CHECK", *prefix.split()])
    options = ["filecheck", str(path), "--input-file", str(output), "--check-prefixes", prefixes]
    assert Matcher.from_opts(parse_argv_options(options)).run() == 0, output.read_text()
