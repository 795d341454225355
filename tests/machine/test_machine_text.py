"""Machine IR reads back as it was printed, and bad text gets a message."""

import random
from pathlib import Path

import pytest

from wavesmith.driver import dump
from wavesmith.errors import Error
from wavesmith.machine.printer import print_function
from wavesmith.machine.reader import read_functions
from wavesmith.options import Options
from wavesmith.target.processors import get_target

SOURCE = (Path(__file__).parent / "varied.ll").read_text()


def printed(mcpu, stage):
    return dump(SOURCE, "varied.ll", Options(get_target(mcpu), stop_after=stage))


def reprinted(text, mcpu):
    return "\n".join(map(print_function, read_functions(text, "a.mir", get_target(mcpu))))


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
@pytest.mark.parametrize("stage", ["select", "allocate", "frame", "branches"])
def test_round_trip(mcpu, stage):
    text = printed(mcpu, stage)
    assert reprinted(text, mcpu) == text


@pytest.mark.parametrize(("before", "stage"), [("schedule", "allocate"), ("allocate", "frame")])
def test_text_holds_all_that_a_pass_needs(before, stage):
    options = Options(get_target("gfx942"), run_pass=stage)
    assert dump(printed("gfx942", before), "a.mir", options) == printed("gfx942", stage)


def test_a_file_as_an_editor_saves_it():
    text = printed("gfx942", "select")
    saved = "\ufeff" + text.rstrip().replace("\n  ", "\n\t").replace("\n", "\r\n")
    assert reprinted(saved, "gfx942") == text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("machine-ir 2", "4:1: only version 1"),
        ("v_frob %v0", "4:1: gfx942 has no `v_frob`"),
        ("%v0 = COPY 100", "4:1: 100 is no inline constant"),
        ("(%v0 %s1) = UNDEFINED", "4:1: the registers of .* are in different banks"),
        ("%v0@v[0:1] = UNDEFINED", "4:1: %v0 does not fill"),
        ("%v0@v256 = UNDEFINED", "4:1: `v256` is no register"),
        ("RETURN\nbb1: succs=bb7\nRETURN", "5:1: bb7 is not defined"),
        ("bb0:", "4:1: bb0 is defined twice"),
    ],
)
def test_errors(lines, message):
    with pytest.raises(Error, match=f"a.mir:{message}"):
        reprinted(f'machine-ir 1\nkernel "k"\nbb0:\n{lines}', "gfx942")


def test_damaged_text_is_read_or_refused():
    text = printed("gfx942", "allocate")
    chance = random.Random(1)
    refused = 0
    for _ in range(300):
        at = chance.randrange(len(text))
        damaged = text[:at] + chance.choice('%(),:="@#9 \n') + text[at + chance.randrange(3) :]
        try:
            reprinted(damaged, "gfx942")
        except Error:
            refused += 1
    assert 100 < refused < 300
