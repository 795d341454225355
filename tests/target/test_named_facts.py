"""Outside `target/`, code asks for the fact that it depends on, and never for a generation."""

import re
from pathlib import Path

import pytest

import wavesmith
from wavesmith.target.processors import find_processor

SOURCE = Path(__file__).parents[2] / "src" / "wavesmith"
ASKS_FOR_GENERATION = re.compile(
    r"GFX\w+_INSTS|\.generation\b|\btarget\.version\b|\b(on|since)\((\"-?)?gfx"
    r"|(==|!=| in|with\() ?\(?\"gfx"
)
# These handle the number itself: assembly has symbols for it, and a triple may spell it.
ALLOWED = ["assembler/assemble.py", "passes/requests.py", "passes/requests.py"]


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
