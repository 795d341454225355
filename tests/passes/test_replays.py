"""On gfx1250 an access keeps its registers until its address has been translated."""

import pytest
from finish_listing import lines_of, listing, read

from wavesmith.passes.finish.protect.replays import guard_replays

FIRST, SECOND = "global_load_b32 v1, v0, s[0:1]", "global_load_b32 v3, v2, s[0:1]"
SCALAR = "s_load_b32 s4, s[2:3], 0x0"
OVERWRITE = "v_mov_b32_e32 v0, 0"


@pytest.mark.parametrize(
    "text",
    [
        f"{FIRST}; s_wait_xcnt 0x0; {OVERWRITE}",
        f"{FIRST}; {SECOND}; s_wait_xcnt 0x1; {OVERWRITE}; s_wait_xcnt 0x0; s_mov_b32 s0, 0",
        f"{FIRST}; s_wait_xcnt 0x0; s_mov_b32 exec_lo, -1",
        f"{SCALAR}; s_load_b32 s5, s[6:7], 0x0; s_wait_xcnt 0x0; s_mov_b32 s2, 0",
        f"{FIRST}; s_wait_xcnt 0x0; global_atomic_add_u32 v2, v3, s[0:1]",
        f"{FIRST}; global_prefetch_b8 v2, s[0:1]; s_wait_xcnt 0x0; {OVERWRITE}",
        # These need none.
        f"{FIRST}; v_mov_b32_e32 v2, v0",
        f"{FIRST}; {SECOND}; s_wait_loadcnt 0x1; {OVERWRITE}",
        f"{FIRST}; {SCALAR}; {OVERWRITE}",
        f"{SCALAR}; s_wait_kmcnt 0x0; s_mov_b32 s2, 0",
        f"{FIRST}; global_load_b32 v0, v2, s[0:1]",
    ],
)
def test_the_waits_are_put_back(text):
    wanted = lines_of(text)
    bare = ";".join(line for line in wanted if "xcnt" not in line)
    function = read(bare, "gfx1250", is_kernel=False)
    guard_replays(function)
    assert listing(function) == wanted


@pytest.mark.parametrize(("mcpu", "count"), [("gfx1250", 4), ("gfx1201", 0)])
def test_a_wave_starts_by_allowing_replays(mcpu, count):
    function = read("again:; s_cbranch_scc0 again; s_endpgm", mcpu)
    guard_replays(function)
    *start, branch, _ = listing(function)
    assert len(start) == count
    assert branch == f"s_cbranch_scc0 B{2 if count else 1}"
