"""Small kernels written in assembly, for testing the emulator with no compiler in the way."""

import numpy as np

import wavesmith
from wavesmith.target.processors import get_target

REGISTERS = 32


def kernel(body, mcpu="gfx942", mattr="", **settings):
    """A kernel named k. Its first argument, 8 bytes, is in s[16:17], and its second in s[18:19]."""
    target = get_target(mcpu, mattr)
    defaults = {"next_free_vgpr": 48, "next_free_sgpr": 32, "float_denorm_mode_32": 3}
    defaults |= {"user_sgpr_kernarg_segment_ptr": 1, "kernarg_size": 16}
    if mcpu in ("gfx90a", "gfx942", "gfx950"):
        defaults["accum_offset"] = 48
    directives = "\n".join(f".amdhsa_{key} {value}" for key, value in (defaults | settings).items())
    pointer = "s[4:5]" if settings.get("user_sgpr_private_segment_buffer") else "s[0:1]"
    text = f"""
        .text
        .globl k
        .p2align 8
        .type k,@function
    k:  s_load_dwordx4 s[16:19], {pointer}, 0
        {wait(target)}
        {body}
        s_endpgm
        .rodata
        .p2align 6
        .amdhsa_kernel k
        {directives}
        .end_amdhsa_kernel
    """
    return wavesmith.assemble(text.replace(";", "\n"), mcpu, mattr=mattr)


def wait(target):
    if target.processor.generation >= 12:
        return "s_wait_loadcnt_dscnt 0; s_wait_kmcnt 0"
    return "s_waitcnt vmcnt(0) lgkmcnt(0)"


def launch(code, *arguments, items=64, group=None, **options):
    return wavesmith.run(code, "k", list(arguments), (items,), (group or items,), **options)


def _transfer(target, action):
    """Moves v0..v31 from or to this work-item's row of the first buffer."""
    lines = []
    for first in range(0, REGISTERS, 4):
        data = f"v[{first}:{first + 3}]"
        lines += [f"v_or_b32 v42, {4 * first}, v40"]
        lines += [
            f"flat_load_dwordx4 {data}, v[42:43]"
            if action == "load"
            else f"flat_store_dwordx4 v[42:43], {data}"
        ]
    return ";".join([*lines, wait(target)])


def execute(body, mcpu="gfx942", mattr="", waves=1, memory=None, settings=None, **registers):
    """Run `body` with these values in v0, v1... Returns each of v0..v31, as a row of uint32.

    A value of 64 bits fills a pair of registers. v44 holds the work-item's id.
    """
    target = get_target(mcpu, mattr)
    lanes = waves * target.wave_size
    table = np.zeros((lanes, REGISTERS), np.uint32)
    for name, values in registers.items():
        values = np.asarray(values, None if hasattr(values, "dtype") else np.uint32)
        words = np.resize(values, (lanes, *values.shape[1:])).view(np.uint32).reshape(lanes, -1)
        table[:, int(name[1:]) :][:, : words.shape[1]] = words
    add, carry = (target.instruction(name).mnemonic for name in ("v_add_co_u32", "v_addc_co_u32"))
    vcc = "vcc" if target.wave_size == 64 else "vcc_lo"
    prologue = f"""
        v_mov_b32 v44, v0; v_lshlrev_b32 v40, 7, v0; v_mov_b32 v43, s17
        {add} v40, {vcc}, s16, v40; {carry} v43, {vcc}, 0, v43, {vcc}
    """
    restore = "s_mov_b64 exec, -1" if target.wave_size == 64 else "s_mov_b32 exec_lo, -1"
    parts = [
        prologue,
        _transfer(target, "load"),
        body,
        restore,
        wait(target),
        _transfer(target, "store"),
    ]
    code = kernel(";".join(parts), mcpu, mattr, **(settings or {}))
    launch(code, table, np.zeros(1) if memory is None else memory, items=lanes)
    return table.T.copy()


def doubles(registers, first):
    return np.stack([registers[first], registers[first + 1]], axis=1).view(np.float64).ravel()
