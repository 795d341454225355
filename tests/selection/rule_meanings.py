"""What the integer instructions in selection rules compute, as z3 terms, and how to run any one.

A boolean, whether a lane of a mask or scc, is one bit. An instruction takes its sources, then scc
if it reads it, and gives its results, then scc if a rule relies on that.
"""

import operator
import re

import numpy as np
import z3
from emulator_kit import execute
from semantics import (
    ashr,
    bit,
    bits_of,
    count_ones,
    extreme,
    first_one,
    lower,
    lshr,
    product,
    resized,
    shl,
    upper,
)

from wavesmith.mc.inst import Inst
from wavesmith.mc.printer import format_instruction
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import Immediates
from wavesmith.target.processors import get_target
from wavesmith.target.registers import LITERAL, VGPR0, Bank

LANES = 16
PROCESSORS = ("gfx942", "gfx1201", "gfx704", "gfx1250")


def product24(left, right, signed):
    return product(*[resized(resized(each, 24), 32, signed) for each in (left, right)], signed)


def with_carry(apply, left, right, carry=None):
    wide = apply(resized(left, 33), resized(right, 33))
    if carry is not None:
        wide = apply(wide, resized(carry, 33))
    return resized(wide, 32), z3.Extract(32, 32, wide)


def field(vector, start, width, signed):
    shifted = vector >> start if signed else z3.LShR(vector, start)
    top = shifted << (32 - width)
    kept = top >> (32 - width) if signed else z3.LShR(top, 32 - width)
    return z3.If(width == 0, 0, z3.If(z3.UGE(width, 32), shifted, kept))


def permute(first, second, selector):
    """Selectors 8 to 11, which give signs, are never used."""
    both, chosen = z3.Concat(first, second), []
    for position in (3, 2, 1, 0):
        byte = z3.Extract(8 * position + 7, 8 * position, selector)
        fill = z3.If(byte == 12, z3.BitVecVal(0, 8), z3.BitVecVal(255, 8))
        chosen.append(
            z3.If(z3.ULT(byte, 8), resized(z3.LShR(both, 8 * resized(byte, 64)), 8), fill)
        )
    return z3.Concat(*chosen)


COMPARES = {
    "eq": (operator.eq, operator.eq),
    "ne": (operator.ne, operator.ne),
    "lg": (operator.ne, operator.ne),
    "lt": (z3.ULT, operator.lt),
    "le": (z3.ULE, operator.le),
    "gt": (z3.UGT, operator.gt),
    "ge": (z3.UGE, operator.ge),
}
SHIFTS = {"lshl": shl, "lshr": lshr, "ashr": ashr}
SIGNS = {"add": operator.add, "addc": operator.add, "sub": operator.sub, "subb": operator.sub}
HALVES = {"l": lower, "h": upper}

# Each function takes the groups of its expression, and then the sources.
MEANINGS = {
    r"[sv]_not_b\d+": lambda a: ~a,
    r"[sv]_and_b\d+": operator.and_,
    r"[sv]_or_b\d+": operator.or_,
    r"[sv]_xor_b\d+": operator.xor,
    r"s_nand_b\d+": lambda a, b: ~(a & b),
    r"s_nor_b\d+": lambda a, b: ~(a | b),
    r"[sv]_xnor_b\d+": lambda a, b: ~(a ^ b),
    r"s_andn2_b\d+": lambda a, b: a & ~b,
    r"s_orn2_b\d+": lambda a, b: a | ~b,
    "v_or3_b32": lambda a, b, c: a | b | c,
    "v_xor3_b32": lambda a, b, c: a ^ b ^ c,
    "v_and_or_b32": lambda a, b, c: a & b | c,
    "v_bfi_b32": lambda a, b, c: a & b | ~a & c,
    "v_cndmask_b32": lambda a, b, c: z3.If(c == 1, b, a),
    r"s_cselect_b\d+": lambda a, b, scc: z3.If(scc == 1, a, b),
    "[sv]_(add|sub)_(?:i32|nc_u64)|v_(add|sub)_u32": lambda s, v, a, b: SIGNS[s or v](a, b),
    "(?:s_(addc?|subb?)|v_(addc?|subb?)_co)_u32": lambda s, v, *args: with_carry(
        SIGNS[s or v], *args
    ),
    "s_abs_i32": lambda a: z3.If(a < 0, -a, a),
    r"s_lshl(\d)_add_u32": lambda shift, a, b: (a << int(shift)) + b,
    "v_lshl_add_u32": lambda a, b, c: shl(a, b) + c,
    "v_lshl_add_u64": lambda a, b, c: shl(a, b & 7) + c,
    "v_add_lshl_u32": lambda a, b, c: shl(a + b, c),
    "v_lshl_or_b32": lambda a, b, c: shl(a, b) | c,
    "v_add3_u32": lambda a, b, c: a + b + c,
    "v_xad_u32": lambda a, b, c: (a ^ b) + c,
    "s_mul_i32|v_mul_lo_u32": operator.mul,
    "v_mad_u32": lambda a, b, c: a * b + c,
    "[sv]_mul_hi_([iu])32": lambda s, a, b: upper(product(a, b, s == "i")),
    "v_mul_([iu])32_.24": lambda s, a, b: lower(product24(a, b, s == "i")),
    "v_mul_hi_([iu])32_.24": lambda s, a, b: upper(product24(a, b, s == "i")),
    "v_mad_([iu])32_.24": lambda s, a, b, c: lower(product24(a, b, s == "i")) + c,
    "v_mad_([iu])64_.32": lambda s, a, b, c: product(a, b, s == "i") + c,
    r"[sv]_(lshl|lshr|ashr)_[bi]\d+": lambda name, a, b: SHIFTS[name](a, b),
    r"v_(lshl|lshr|ashr)rev_[bi]\d+": lambda name, a, b: SHIFTS[name](b, a),
    "v_bfe_([iu])32": lambda s, a, b, c: field(a, b & 31, c & 31, s == "i"),
    "s_bfe_([iu])32": lambda s, a, b: field(a, b & 31, z3.LShR(b, 16) & 127, s == "i"),
    r"s_sext_i32_i(\d+)": lambda bits, a: resized(resized(a, int(bits)), 32, True),
    "v_alignbit_b32": lambda a, b, c: lower(lshr(z3.Concat(a, b), c & 31)),
    "v_bcnt_u32_b32": lambda a, b: count_ones(a) + b,
    r"s_bcnt1_i32_b\d+": lambda a: resized(count_ones(a), 32),
    "s_bfm_b32": lambda a, b: shl(shl(z3.BitVecVal(1, 32), a) - 1, b),
    r"s_bitcmp(\d)_b32": lambda state, a, b: bit(lshr(a, b) & 1 == int(state)),
    "v_med3_([iu])32": lambda s, a, b, c: extreme("max", s)(
        extreme("min", s)(a, b), extreme("min", s)(extreme("max", s)(a, b), c)
    ),
    "v_ffbh_u32|s_flbit_i32_b32": lambda a: first_one(bits_of(a)[::-1]),
    "v_ffbl_b32|s_ff1_i32_b32": lambda a: first_one(bits_of(a)),
    "v_bfrev_b32|s_brev_b32": lambda a: z3.Concat(*bits_of(a)),
    "v_perm_b32": permute,
    "s_pack_(.)(.)_b32_b16": lambda x, y, a, b: z3.Concat(HALVES[y](b), HALVES[x](a)),
    "[sv]_(min|max)_([iu])32": lambda name, s, a, b: extreme(name, s)(a, b),
    "v_(min|max)3_([iu])32": lambda name, s, a, b, c: extreme(name, s)(extreme(name, s)(a, b), c),
    r"[sv]_cmp_(..)_([iu])\d+": lambda name, s, a, b: bit(COMPARES[name][s == "i"](a, b)),
}
# Where the meaning above holds for only some values of a source: which, the bits that it may have,
# and the most that it may be.
DOMAINS = {
    "v_perm_b32": (2, 0x07070707, 0x07070707),
    "v_lshl_add_u64": (1, 7, 4),
    "s_bfe_u32": (1, 0x1F001F, 0x1F001F),
    "s_bfe_i32": (1, 0x1F001F, 0x1F001F),
}


def meaning(name, *sources):
    for expression, function in MEANINGS.items():
        if match := re.fullmatch(expression, name):
            results = function(*match.groups(), *sources)
            return list(results) if isinstance(results, tuple) else [results]
    raise AssertionError(f"{name} is in a rule, and has no meaning to prove the rule with")


def find(name):
    """A processor that has the instruction, and its general form there; or None."""
    for mcpu in PROCESSORS:
        if instruction := get_target(mcpu).instruction(name):
            return mcpu, instruction.general
    return None


def is_mask(form, slot):
    return (
        form.instruction.flags & Flag.VALU
        and not slot.type.banks & Bank.VECTOR
        and slot.type.immediates != Immediates.ONLY_LITERAL
    )


def source_widths(name):
    _, form = find(name)
    widths = [
        1 if is_mask(form, s) else 32 * s.type.dwords for s in form.slots[form.result_count :]
    ]
    return [*widths, 1] if form.instruction.flags & Flag.READS_SCC else widths


def emulate(name, columns, modifiers=None):
    """Each result of the instruction and then scc, for LANES rows of sources."""
    mcpu, form = find(name)
    target = get_target(mcpu)
    is_scalar = form.instruction.flags & Flag.SALU
    mask = "s[{}:{}]" if target.wave_size == 64 else "s{}"
    before, after, operands, literal = [], [], [], 0
    # Operand n is in register pair n: results from 8 on, and sources from 0.
    numbers = [*range(8, 8 + 2 * form.result_count, 2), *range(0, 8, 2)]
    for slot, n in zip(form.slots, numbers, strict=False):
        if slot.type.immediates == Immediates.ONLY_LITERAL:
            literal = columns[n // 2][0]
            operands.append(LITERAL)
            continue
        operands.append(n if is_scalar or is_mask(form, slot) else VGPR0 + n)
        if is_mask(form, slot) and slot.is_result:
            after.append(f"v_cndmask_b32 v{n}, 0, 1, {mask.format(n, n + 1)}")
        elif is_mask(form, slot):
            before.append(f"v_cmp_ne_u32 {mask.format(n, n + 1)}, 0, v{n}")
    text = format_instruction(Inst(form, operands, modifiers or {}, literal), target)
    lines = [*before, text, *after]
    if is_scalar:
        lines = [
            line
            for lane in range(LANES)
            for line in [
                *[f"v_readlane_b32 s{n}, v{n}, {lane}" for n in range(2 * len(columns))],
                f"s_cmp_lg_u32 s{2 * len(columns) - 2}, 0; s_mov_b64 s[8:9], 0",
                text,
                "s_cselect_b32 s10, 1, 0" if form.result_count else "s_cselect_b32 s8, 1, 0",
                *[f"v_writelane_b32 v{n}, s{n}, {lane}" for n in (8, 9, 10)],
            ]
        ]
    given = {f"v{2 * n}": np.array(column, np.uint64) for n, column in enumerate(columns)}
    rows = execute(";".join(lines), mcpu, **given)
    return [[int(rows[n][k]) | int(rows[n + 1][k]) << 32 for k in range(LANES)] for n in (8, 10)]
