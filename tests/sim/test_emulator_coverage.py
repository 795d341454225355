"""A new row in the instruction tables needs a meaning, or a place on the list of what has none."""

import re

import pytest

from wavesmith.sim.emulator.binding import binder_for
from wavesmith.target.processors import get_target

UNSUPPORTED = re.compile(
    r"s_(buffer_)?atomic_|s_scratch_"
    r"|(global|ds)_load_tr[46]_|tensor_s(ave|top)|v_wmma_ld_scale|s_get_barrier_state"
    r"|s_cbranch_(._fork|join)|s_subvector_|s_rfe_|s_endpgm_|s_set(kill|vskip)|s_alloc_vgpr"
    r"|s_get_waveid|v_screen_partition"
)


@pytest.mark.parametrize(
    "mcpu",
    ["gfx600", "gfx704", "gfx803", "gfx908", "gfx950", "gfx1010", "gfx1151", "gfx1201", "gfx1250"],
)
def test_every_instruction_has_a_meaning(mcpu):
    names = {each.name for each in get_target(mcpu).instructions.usable()}
    assert len(names) > 500
    assert sorted(n for n in names if not binder_for(n) and not UNSUPPORTED.match(n)) == []
