"""docs/architecture.md shows the folders, the passes and the output that there really are."""

import re
from pathlib import Path

import pytest

import wavesmith
from wavesmith.driver import dump
from wavesmith.options import Options
from wavesmith.pipeline import PIPELINE
from wavesmith.target.processors import get_target

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^##+ ([^\n]*)\n(.*?)(?=^##|\Z)", PAGE))


def column(section, number):
    rows = [line.split("|") for line in SECTIONS[section].splitlines() if line.startswith("| `")]
    return [name for row in rows for name in re.findall("`(.*?)`", row[number])]


def listing(section):
    return re.search(r"(?s)```\w*\n(.*?)```", SECTIONS[section])[1]


def contents(folder):
    paths = [*folder.glob("[a-z]*.py"), *[path.parent for path in folder.glob("*/__init__.py")]]
    return {path.name for path in paths}


def test_the_layout_has_every_folder():
    assert {name.rstrip("/") for name in column("Layout", 1)} == contents(ROOT / "src/wavesmith")


def test_the_stages_have_every_pass_in_order():
    assert column("The passes", 3) == [step.name for step in PIPELINE.passes]
    stages = {name.partition("/")[0] for name in column("The passes", 1)}
    assert stages | {"contract.py", "verification.py"} == contents(ROOT / "src/wavesmith/passes")


@pytest.mark.parametrize("heading", [*re.findall(r"(?m)^### (`.*`)$", PAGE), "The assembly"])
def test_the_kernel_looks_as_it_is_shown(heading):
    ir = listing("One kernel through every stage")
    if heading.startswith("`"):
        text = dump(ir, "k.ll", Options(get_target("gfx942"), stop_after=heading.strip("`")))
    else:
        text = wavesmith.compile(ir, "gfx942").assembly
    lines = (line.strip() for line in text.splitlines())
    for shown in listing(heading).splitlines():
        assert any(line.startswith(shown) for line in lines), f"{shown}\nis not next in\n{text}"
