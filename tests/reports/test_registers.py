"""Occupancy, pressure and spills."""

import pytest
from report_kernels import MATRIX, first_function, holding, opcode
from user_kernels import SAXPY, line_of, reverse

import wavesmith


def using(register):
    return SAXPY.replace(
        "  ret void", f'  call void asm sideeffect "", "~{{{register}}}"()\n  ret void'
    )


@pytest.mark.parametrize(
    ("mcpu", "resource", "used"),
    [("gfx942", "VGPRs", 150), ("gfx1100", "VGPRs", 130), ("gfx900", "SGPRs", 100)],
)
def test_the_registers_that_must_go_are_enough_and_none_too_many(mcpu, resource, used):
    def waves(count):
        code = wavesmith.compile(using(f"{resource[0].lower()}{count - 1}"), mcpu)
        return code.kernels["saxpy"].occupancy

    found = first_function(using(f"{resource[0].lower()}{used - 1}"), mcpu)["resources"]
    (limit,) = [limit for limit in found["limits"] if limit["excess"]]
    assert (limit["resource"], limit["waves"]) == (resource, waves(used))
    assert waves(used - limit["excess"]) > waves(used - limit["excess"] + 1) == found["occupancy"]
    assert f"{limit['excess']} of {limit['used']} {resource} must go" in found["advice"][0]


def test_lds_that_a_launch_adds():
    text = reverse(2, lds_bytes=4).replace("global [4 x i8] poison", "global [0 x i8]")
    text = text.replace("= addrspace(3)", "= external addrspace(3)")
    unknown = first_function(text, "gfx942")["resources"]
    assert unknown["occupancy"] == 8
    assert "--dynamic-lds" in unknown["advice"][1]
    # A fourth wave on each of four SIMDs takes 13 groups of one wave: 4,608 bytes each, in blocks.
    known = first_function(text, "gfx942", dynamic_lds=6000)["resources"]
    assert known["occupancy"] == 3
    assert known["advice"] == ["Limited by LDS. To gain a wave, 1,392 of 6,000 LDS bytes must go."]
    too_much = first_function(text, "gfx942", dynamic_lds=70000)["resources"]
    assert "cannot be launched" in too_much["advice"][0]


def test_what_is_live_at_the_peak():
    text = holding(40)
    function = first_function(text, "gfx1100")
    pressure = function["pressure"][0]
    live = {entry["line"]: entry["registers"] for entry in pressure["live_at_peak"]}
    assert [live[line_of(text, f"%held{n} =")] for n in range(39)] == [1] * 39
    assert sum(live.values()) == pressure["peak"] == pressure["counts"][pressure["peak_at"]]
    assert 40 <= pressure["peak"] <= function["resources"]["vgprs"]
    assert pressure["counts"][-1] == 0


def test_a_value_that_a_loop_carries_is_named():
    pressure = first_function(MATRIX, "gfx942")["pressure"][0]
    ranges = {line: registers for line, _, _, registers in pressure["ranges"]}
    assert ranges[line_of(MATRIX, "%sum =")] == 16


@pytest.mark.parametrize(
    ("text", "options", "limit", "reason"),
    [
        (holding(2, group=1024), {}, 128, "so that a work-group of 1024 fits"),
        (holding(2), {}, 256, "all that an instruction can name"),
        (holding(2), {"max_vgprs": 40, "min_occupancy": 2}, 40, "from --max-vgprs"),
        (holding(2), {"max_vgprs": 100, "min_occupancy": 8}, 64, "from --min-occupancy"),
        (holding(2)[:-1] + '"amdgpu-waves-per-eu"="5" }', {}, 96, 'from "amdgpu-waves-per-eu"'),
    ],
)
def test_where_the_limit_comes_from(text, options, limit, reason):
    pressure = first_function(text, "gfx942", **options)["pressure"][0]
    assert (pressure["limit"], pressure["limit_reason"]) == (limit, reason)


CALL = "call void @other()"
CLOBBERS = ",".join(f"~{{v{n}}}" for n in range(72))
OTHER = (
    f'\ndefine void @other() noinline {{\ncall void asm sideeffect "", "{CLOBBERS}"()\nret void}}'
)


@pytest.mark.parametrize(
    ("text", "mcpu", "options", "home", "opcodes"),
    [
        (holding(40), "gfx1100", {"max_vgprs": 24}, "scratch", ("scratch_store", "scratch_load")),
        (holding(40), "gfx900", {"max_vgprs": 24}, "scratch", ("buffer_store", "buffer_load")),
        (holding(270), "gfx942", {}, "AGPRs", ("v_accvgpr_write", "v_accvgpr_read")),
        (holding(120, "br label %b\nb:\nfence seq_cst", space=4), "gfx942", {"opt_level": 0},
         "VGPR lanes", ("v_writelane", "v_readlane")),
    ],
    ids=["scratch", "buffer", "agprs", "lanes"],
)  # fmt: skip
def test_every_spill_and_its_instructions(text, mcpu, options, home, opcodes):
    function = first_function(text, mcpu, **options)
    spills, used = function["spills"], function["resources"]
    assert {spill["home"] for spill in spills} == {home}
    assert sum(s["registers"] for s in spills) >= used["spilled_vgprs"] + used["spilled_sgprs"] > 0
    for field, prefix in zip(("stores", "reloads"), opcodes, strict=True):
        names = [opcode(function, at) for at in range(len(function["instructions"]))]
        in_code = {at for at, name in enumerate(names) if name.startswith(prefix)}
        assert {at for spill in spills for at in spill[field]} == in_code
    (pressure,) = [each for each in function["pressure"] if each["bank"] == spills[0]["bank"]]
    for spill in spills:
        assert (
            min(spill["stores"]) <= spill["forced_at"] < max(spill["reloads"]) or home != "scratch"
        )
        assert pressure["counts"][spill["forced_at"]] > pressure["limit"] - 8
        assert "there is room for" in spill["reason"]
    assert any("%held" in text.split("\n")[spill["line"] - 1] for spill in spills)


def test_a_call_is_the_cause_of_its_spills():
    function = first_function(holding(60, CALL) + OTHER, "gfx1100", max_vgprs=80)
    assert function["spills"]
    for spill in function["spills"]:
        assert "across a call" in spill["reason"]
        assert opcode(function, spill["forced_at"]) == "s_swappc_b64"


def test_a_loop_is_the_cause_of_what_stays_out_of_it():
    loads = [f"%x{n} = load volatile i32, ptr addrspace(1) %row" for n in range(20)]
    stores = [f"store volatile i32 %x{n}, ptr addrspace(1) %out" for n in range(20)]
    ending = ["%go = icmp ne i32 %x0, 0", "br i1 %go, label %loop, label %done", "done:"]
    loop = "\n".join(["br label %loop", "loop:", *loads, *stores, *ending])
    function = first_function(holding(20, loop), "gfx1100", max_vgprs=32)
    assert function["spills"]
    for spill in function["spills"]:
        assert "stays out of a loop" in spill["reason"]
        moves = spill["stores"] + spill["reloads"]
        assert [function["instructions"][at]["depth"] for at in moves] == [0] * len(moves)
