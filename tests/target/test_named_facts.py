"""Outside `target/`, code asks for the fact that it depends on, and never for a generation."""

import re
from pathlib import Path

import pytest

import wavesmith
from wavesmith.passes.finish.protect import kinds
from wavesmith.target.processors import find_processor
from wavesmith.target.table import all_rows

ONE_OF_EACH = [
    "gfx600",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1010",
    "gfx1100",
    "gfx1201",
    "gfx1250",
]
SOURCE = Path(__file__).parents[2] / "src" / "wavesmith"
ASKS_FOR_GENERATION = re.compile(
    r"GFX\w+_INSTS|\.generation\b|\btarget\.version\b|\b(on|since)\((\"-?)?gfx"
    r"|(==|!=| in|with\() ?\(?\"gfx"
)
# These handle the number itself:
# assembly has symbols for it, HIP and Mesa's kernels report it, and a triple spells it.
ALLOWED = [
    "assembler/assemble.py",
    "codeobject/kernel_code.py",
    "hip/stand_in/api/devices.py",
    "passes/requests.py",
    "passes/requests.py",
]


def test_no_code_outside_target_asks_for_a_generation():
    asking = [
        path.relative_to(SOURCE).as_posix()
        for path in sorted(SOURCE.rglob("*.py"))
        if not path.is_relative_to(SOURCE / "target")
        for line in path.read_text().splitlines()
        if ASKS_FOR_GENERATION.search(line)
    ]
    assert asking == ALLOWED


@pytest.mark.parametrize(
    ("name", "expected"),
    [("gfx600", 1), ("gfx908", 1), ("gfx90a", 2), ("gfx1012", 2), ("gfx10-3-generic", 3)],
)
def test_a_value_holds_until_the_next_processor_that_is_named(name, expected):
    assert find_processor(name).since(gfx6=1, gfx90a=2, gfx10_3=3) == expected


def test_generations_are_still_listed_as_features():
    features = wavesmith.describe("gfx942").features
    assert "gfx940_insts" in features
    assert "gfx10_insts" not in features


def test_the_hazard_kinds_that_rows_declare_are_those_that_the_compiler_knows():
    rows = [row for processor in map(find_processor, ONE_OF_EACH) for row in all_rows(processor)]
    notes = [row.notes["hazard"] for row in rows if "hazard" in row.notes]
    assert set(",".join(notes).split(",")) == set(kinds.DECLARED.split())


def test_every_matrix_instruction_declares_its_unit():
    for processor in map(find_processor, ONE_OF_EACH):
        for row in all_rows(processor):
            if row.format in ("mfma", "wmma"):
                assert row.notes.get("hazard") in ("xdl", "sgemm", "dgemm"), row.name
