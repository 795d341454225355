"""Right code passes the verifier, and wrong machine IR is refused before a pass meets it."""

import random
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from benchmarks.fuzz.mutations import mutate_text
from wavesmith.driver import dump
from wavesmith.options import Options
from wavesmith.pipeline import PIPELINE
from wavesmith.target.processors import get_target

SOURCE = (Path(__file__).parent / "varied.ll").read_text()
NAMES = list(PIPELINE.positions)
NAMES = NAMES[NAMES.index("select") :]


def run_pass(text, name, mcpu="gfx942"):
    return dump(text, "a.mir", Options(get_target(mcpu), run_pass=name))


def stages(mcpu):
    """Each pass's name and input."""
    text = dump(SOURCE, "varied.ll", Options(get_target(mcpu), stop_after="select"))
    for name in NAMES[1:]:
        yield name, text
        text = run_pass(text, name, mcpu)


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("allocate", "%v1 = v_add_u32 %v2, %v0\n%v2 = v_mov_b32 1", "5:1: .*%2 is not defined"),
        ("schedule", "%v1 = v_not_b32", "5:1: .*fewer operands"),
        ("allocate", "%v1 = INDEXED %v0", "wrong number of operands"),
        ("allocate", "CALL", "wrong number of operands"),
        ("allocate", "5 = COPY %v0", "a result is no register"),
        ("allocate", "FENCE", "no `access`"),
        ("allocate", "%s1 = ADDRESS", "needs a symbol"),
        ("allocate", ".assigned 1", "assigned already"),
        ("allocate", ".max_vgprs -1", "5:1: `max_vgprs` must be from 1 to 1024"),
        ("allocate", "FENCE access=1,0,1,7,9", "`scope` must be from 0 to 4"),
        ("frame", "%v1 = v_not_b32 %v0", "5:1: .*has no place"),
        ("frame", ".assigned 1\n%v1@v1 = v_not_b32 %v0@v2", "v2 does not hold %0"),
        ("frame", ".spill_lanes s4", "wrong kind"),
        ("frame", ".frame_align 3", "no power of two"),
        ("frame", "SPILL v0 number=-1", "not negative"),
        ("frame", "SPILL s0 number=99999", "beyond `.spill_slots`"),
        ("frame", ".spill_slots 1,0,0\nSPILL s0", "not what the passes before 'frame' would make"),
        ("waits", "v1 = v_not_b32 v0 target=bb0", "only a branch"),
        ("hazards", "s1 = s_not_b32 v0", "must be a scalar register"),
        ("hazards", "s1 = s_not_b32 s0", "not lowered"),
    ],
)
def test_faults(name, lines, message):
    with pytest.raises(wavesmith.Error, match=f"^a.mir:.*{message}"):
        run_pass(f'machine-ir 1\nkernel "k"\nbb0:\n%v0@v0 = START\n{lines}\nRETURN', name)


def test_only_a_noreturn_function_may_lack_a_return_address():
    text = 'machine-ir 1\nfunction "f"\n{}bb0:\nSTART\nRETURN'
    with pytest.raises(wavesmith.Error, match="no address to return to"):
        run_pass(text.format(""), "frame")
    assert "s_endpgm" in run_pass(text.format(".noreturn 1\n"), "frame")


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
def test_each_pass_takes_what_the_last_one_gave_and_survives_damage(mcpu):
    chance, refused = random.Random(1), 0
    words = ("%v99999", "%s0", "exec", "bb0", "PHI", "SPILL", "number=99999999999", "ties=0")
    inputs = list(stages(mcpu))
    for name, text in inputs * 4:
        try:
            run_pass(mutate_text(text, chance, words), chance.choice([name, *NAMES[1:3]]), mcpu)
        except wavesmith.Error:
            refused += 1
    assert refused > len(inputs)


@pytest.mark.parametrize(
    ("mcpu", "numbers"),
    [("gfx942", range(102)), ("gfx942", range(1, 102)), ("gfx704", [103]), ("gfx1100", range(106))],
)
def test_inline_assembly_may_name_the_last_sgpr(mcpu, numbers):
    lines = [
        f'%x{n} = call i32 asm sideeffect "s_movk_i32 $0, {n}", "={{s{n}}}"()' for n in numbers
    ]
    total, wanted = "0", 0
    for n in numbers:
        text = f'"v_xor_b32 $0, $1, $2", "=v,{{s{n}}},v"(i32 %x{n}, i32 {total})'
        lines.append(f"%t{n} = call i32 asm sideeffect {text}")
        total, wanted = f"%t{n}", wanted ^ n
    lines.append(f"store i32 {total}, ptr addrspace(1) %out\nret void\n}}")
    ir = "\n".join(["define amdgpu_kernel void @k(ptr addrspace(1) %out) {", *lines])
    out = np.zeros(1, np.int32)
    wavesmith.run(wavesmith.compile(ir, mcpu, verify=True), "k", [out], (1,), (1,))
    assert out[0] == wanted
