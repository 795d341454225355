import numpy as np
import pytest
from user_kernels import SAXPY, line_of, reverse

import wavesmith
from wavesmith.cli.main import run


def checked(count, mcpu, **budgets):
    code = wavesmith.compile(reverse(count), mcpu, verify=True, **budgets)
    data = np.arange(64 * count, dtype=np.int32).reshape(64, count)
    expected = data[:, ::-1].copy()
    wavesmith.run(code, "reverse", [data], (64,), (64,))
    np.testing.assert_array_equal(data, expected)
    return code.kernels["reverse"]


@pytest.mark.parametrize(("mcpu", "waves"), [("gfx942", 8), ("gfx1100", 16), ("gfx900", 10)])
def test_occupancy_is_bought_with_spills(mcpu, waves):
    assert checked(100, mcpu).occupancy < waves
    kernel = checked(100, mcpu, min_occupancy=waves)
    assert kernel.occupancy == waves
    assert kernel.scratch_bytes > 0


def test_a_budget_that_is_met_without_spilling():
    kernel = checked(20, "gfx942", max_vgprs=32, min_occupancy=8, no_spill=True)
    assert (kernel.vgprs <= 32, kernel.scratch_bytes, kernel.occupancy) == (True, 0, 8)


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100"])
def test_a_budget_that_the_free_compile_meets_costs_nothing(mcpu):
    used = checked(20, mcpu).vgprs
    kernel = checked(20, mcpu, max_vgprs=used, no_spill=True)
    assert (kernel.vgprs, kernel.scratch_bytes) == (used, 0)


def test_a_missed_budget_shows_what_is_live():
    text = reverse(70)
    with pytest.raises(wavesmith.Error) as caught:
        wavesmith.compile(text, "gfx942", min_occupancy=8, no_spill=True, file="k.ll")
    first, second, *rows = caught.value.message.splitlines()
    assert first == "'reverse' does not fit in 64 VGPRs without spilling"
    assert (caught.value.file, caught.value.line) == ("k.ll", line_of(text, "%held69 ="))
    assert int(second.split()[0]) == sum(int(row.split()[0]) for row in rows) >= 70
    assert any(f"line {line_of(text, '%held0 =')}: %held0 = load volatile" in row for row in rows)


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("limit", range(1, 9))
def test_a_tiny_budget_is_kept_or_refused(mcpu, limit):
    try:
        assert checked(6, mcpu, max_vgprs=limit).vgprs <= limit
    except wavesmith.Fault:
        raise
    except wavesmith.Error as error:
        assert limit < 8
        assert f"does not fit in {limit} VGPRs" in error.message
        assert "live at the peak" in error.message


def test_inline_assembly_counts():
    text = SAXPY.replace("  ret void", '  call void asm sideeffect "", "~{v90}"()\n  ret void')
    with pytest.raises(wavesmith.Error, match="does not fit in 32 VGPRs"):
        wavesmith.compile(text, "gfx1100", max_vgprs=32)
    with pytest.raises(wavesmith.Error, match=r"cannot have 8 waves per SIMD.*91 VGPRs"):
        wavesmith.compile(text, "gfx942", min_occupancy=8)


def test_only_a_function_that_a_kernel_reaches_must_not_spill():
    hungry = reverse(70).replace("amdgpu_kernel void @reverse", "void @hungry")
    hungry = hungry.replace("#0", "#1").replace("#1 = {", "#1 = { noinline")
    assert wavesmith.compile(SAXPY + hungry, "gfx942", max_vgprs=96, no_spill=True).kernels
    calling = SAXPY.replace("  ret void", "  call void @hungry(ptr addrspace(1) %y)\n  ret void")
    # Half of the file is kept for AGPRs wherever there are calls.
    with pytest.raises(wavesmith.Error, match=r"'hungry' does not fit in 4\d VGPRs without"):
        wavesmith.compile(calling + hungry, "gfx942", max_vgprs=96, no_spill=True)


def test_what_registers_cannot_help():
    with pytest.raises(wavesmith.Error, match="8192 bytes of LDS allow 2"):
        wavesmith.compile(reverse(2, lds_bytes=8192), "gfx942", min_occupancy=3)
    with pytest.raises(wavesmith.Error, match="gfx942 holds at most 8 waves"):
        wavesmith.compile(SAXPY, "gfx942", min_occupancy=9)


def test_the_command_writes_nothing_when_it_fails(tmp_path, capsys):
    source = tmp_path / "k.ll"
    source.write_text(reverse(30))
    assert run(["compile", str(source), "--mcpu=gfx942", "--max-vgprs=24", "--no-spill"]) == 1
    assert "VGPRs are live at the peak" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [source]
