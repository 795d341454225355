"""Each instruction's hazard class and passes, which the compiler and `lint` both read from its row.

One wrong row would blind both, so every row is held against two things that do not share it: rules
over the names, from AMD's manuals; and llc, which is shown each instruction beside a few probes.
"""

import re
from functools import cache
from itertools import product

import llvm_mir
import pytest
from finish_listing import operation_from

from wavesmith.machine.code import MachineFunction
from wavesmith.mc import rules
from wavesmith.mc.inst import Inst
from wavesmith.mc.parser import parse_instruction
from wavesmith.mc.printer import format_instruction
from wavesmith.passes.finish.protect.hazards import avoid_hazards
from wavesmith.target.catalog import on
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import get_target
from wavesmith.target.registers import (
    AGPR0,
    LITERAL,
    NO_CODE,
    NULL,
    OFF,
    VGPR0,
    ZERO,
    register_name,
)

CLASSES = {
    Flag.TRANSCENDENTAL: r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_.*",
    Flag.DOT: r"v_dot.*",
    Flag.MATRIX: r"v_(mfma|smfmac|wmma|swmmac)_(?!ld_).*",
    Flag.CROSS_LANE: r"v_(read|write|readfirst|perm)lane.*|ds_(swizzle|b?permute).*",
    Flag.READS_VCC: r"v_div_fmas.*|s_cbranch_vcc.*",
    Flag.WRITES_EXEC: r"v_cmps?x_.*|s_.*(save|wr)exec.*|s_cbranch_(._fork|join)|s_subvector.*",
    Flag.WRITES_M0: r"s_set_gpr_idx_(on|idx|mode)",
    Flag.READS_M0: (
        r"._(mov|swap)rel.*|s_set_gpr_idx_(on|idx|mode)|s_sendmsg(halt)?|s_ttracedata|cluster_.*"
        r"|ds_(gws_.*|append|consume|ordered_count|.*addtid.*)|.*_block"
        r"|lds_.*_load|(?!.*async).*_lds_.*"
    ),
}
# These end a block, or llvm-mc gives them operands that LLVM's machine IR does not take.
NOT_SHOWN = (
    r"s_(subvector|waitcnt_|endpgm|c?branch|add_pc|setpc|swappc|call|code_end|bitset|.*store)"
    r"|.*_d16|._movreld|v_movrelsd|ds_gws|ds_bvh|image_bvh(8|_dual)"
)
# The pairs for which the manuals, Mesa or a later LLVM ask for more than llc 22 does.
CAUTIOUS = [
    ("gfx6..gfx9", r"s_setreg.*; s_(set|rfe)|s_setvskip"),
    ("gfx6..gfx8", r"s_mov_b32 m0|v_(cmpx|readfirstlane).*; t?(buffer|flat|image)_"),
    ("gfx9", r"s_mov_b32 m0, 0; v_interp"),
    ("gfx9.4", r"v_fma_mixhi|v_cvt_scale|t?buffer_(store|atomic)"),
    ("gfx950", r"v_mfma_f64_16x16x4"),
    ("gfx12.5", r"v_exp.*; (v_\w+_f64|ds_atomic_async)|v_wmma_scale.*; v_mov_b32_e32 v1[26]"),
]
USES_NO_LDS = r"ds_(swizzle|b?permute|nop).*"
# Between them, these have every row.
PROCESSORS = (
    "gfx600 gfx704 gfx803 gfx900 gfx908 gfx90a gfx942 gfx950 gfx1012 gfx1030 gfx1151 gfx1201 "
    "gfx1250"
)


def instructions(target):
    return target.instructions.usable()


def passes_by_shape(name, processor):
    """From the cycles in the CDNA manuals' tables of matrix instructions, four to a pass."""
    size = int(re.search(r"_(\d+)x", name)[1])
    if name.endswith("f64"):
        return {4: 4, 16: 16 if processor.name == "gfx950" else 8}[size]
    is_doubled = processor.group == "gfx9.4" and not re.search(r"b_|_f32$|f8f6f4", name)
    return size // 4 if is_doubled else size // 2


def deep_passes(name):
    """Of gfx1250, by how many instructions may run beside each."""
    return 8 if name.endswith(("iu8", "x4_f32")) else 2 if re.search("x64_(fp|bf)8", name) else 4


@pytest.mark.parametrize("mcpu", PROCESSORS.split())
def test_rows_follow_their_names(mcpu):
    processor = get_target(mcpu).processor
    for each in instructions(get_target(mcpu)):
        expected = sum(flag for flag, names in CLASSES.items() if re.fullmatch(names, each.name))
        if processor.generation < 9 and each.flags & Flag.LDS:  # m0 bounds the address
            expected |= 0 if re.fullmatch(USES_NO_LDS, each.name) else Flag.READS_M0
        if processor.generation < 11 and each.name.startswith("v_interp"):  # from LDS
            expected |= Flag.READS_M0
        assert each.flags & sum(CLASSES) == expected, each.name
        is_mfma = expected & Flag.MATRIX and "mfma" in each.name
        if expected & Flag.MATRIX and processor.has(Feature.DEEP_WMMA):
            assert each.passes == deep_passes(each.name), each.name
        else:
            wanted = passes_by_shape(each.name, processor) if is_mfma else 0
            assert each.passes == wanted, each.name


def plain(form, target):
    """The instruction with registers of its own in each operand, and VGPRs wherever it can."""
    for last, dim in product(([], [OFF, NULL, ZERO]), range(8 if "dim" in form.modifiers else 1)):
        inst = Inst(form, [0] * len(form.slots), {}, 0x1234)
        inst.names_halves = target.real_true16
        if "dmask" in form.modifiers:
            inst.modifiers["dmask"] = 3 if "cmpswap" in form.mnemonic else 1
        inst.modifiers |= {"dim": dim} if dim else {}
        for index, slot in reversed(list(enumerate(form.slots))):
            choices = [VGPR0 + 32 * index, AGPR0 + 32 * index, 16 * index + 16, OFF, ZERO, LITERAL]
            choices = [slot.fixed] if slot.fixed != NO_CODE else choices
            for choice in (
                last * (slot is form.slots[-1]) + choices if slot.type.is_register else []
            ):
                if not rules.operand_problem(slot, choice, inst.dwords(index), target):
                    inst.operands[index] = choice
                    break
        if rules.check(inst, target) is None:
            return inst
    return None


def probes(inst, target):
    """Other instructions, each with whether it comes first."""
    found = [
        ("v_cmpx_eq_u32_e32 " + "vcc, " * (target.processor.generation < 10) + "v250, v250", True)
    ]
    found += [("s_mov_b32 m0, 0", True), ("s_setreg_b32 hwreg(0, 0, 1), s90", True)]
    found += [("v_readfirstlane_b32 vcc_lo, v250", True)]
    for slot, place in zip(inst.form.slots, inst.operands, strict=True):
        if not slot.type.is_register or not (place >= VGPR0 or 16 <= place < 96) or place >= OFF:
            continue
        name = register_name(place)
        if place >= AGPR0:
            writers, readers = (
                [f"v_accvgpr_write_b32 {name}, 0"],
                [f"v_accvgpr_read_b32 v250, {name}"],
            )
        elif place >= VGPR0:
            writers = [f"v_mov_b32_e32 {name}, 0", f"v_exp_f32_e32 {name}, 0"]
            readers = [f"v_mov_b32_e32 v250, {name}", f"ds_write_b32 v250, {name}"]
        else:
            writers = [f"v_readfirstlane_b32 {name}, v250", f"s_mov_b32 {name}, 0"]
            readers = [f"v_mov_b32_e32 v250, {name}"]
        found += [(each, False) for each in readers * slot.is_result + writers[:1]]
        found += [(each, True) for each in writers * (not slot.is_result)]
    return found


def our_remedies(pair, target):
    """Wait states, and the number of other remedies."""
    function = MachineFunction("test", target, True)
    block = function.new_block(0)
    block.operations = [operation_from(inst, target) for inst in pair]
    avoid_hazards(function)
    added = block.operations[1:-1]
    nops = [each.sources[0].place + 1 for each in added if each.name == "s_nop"]
    return sum(nops), len(added) - len(nops)


def their_remedies(lines):
    nops = [int(line.split()[1]) + 1 for line in lines if line.startswith("S_NOP")]
    return sum(nops), len(lines) - len(nops)


def probed_pairs(target):
    shown = [each for each in instructions(target) if not re.match(NOT_SHOWN, each.name)]
    if target.real_true16:  # LLVM's form of these has no halves
        shown = [each for each in shown if "ashr_pk" not in each.name]
    choices = [each.forms if each.image else [each.general] for each in shown]
    choices = [forms for forms in choices if not forms[0].encoding.startswith("vopd")]
    insts = [next(filter(None, (plain(form, target) for form in forms))) for forms in choices]
    parse = cache(lambda text: parse_instruction(text, target))
    return [
        (parse(text), inst) if comes_first else (inst, parse(text))
        for inst in insts
        for text, comes_first in probes(inst, target)
    ]


@pytest.mark.llvm
@pytest.mark.parametrize("mcpu", PROCESSORS.replace("1151", "1100").split())
def test_each_instruction_gets_the_remedies_that_llc_gives_it(mcpu):
    target = get_target(mcpu, "+real-true16" * mcpu.startswith(("gfx11", "gfx12")))
    pairs = probed_pairs(target)
    insts = list({inst: None for pair in pairs for inst in pair})
    mir = dict(zip(insts, llvm_mir.to_mir(insts, target), strict=True))
    found = llvm_mir.remedies([[mir[inst] for inst in pair] for pair in pairs], target)
    for pair, lines in zip(pairs, found, strict=True):
        ours, theirs = our_remedies(pair, target), their_remedies(lines)
        if ours != theirs:
            text = "; ".join(format_instruction(inst, target) for inst in pair)
            assert ours[0] >= theirs[0] and ours[1] >= theirs[1], text
            assert any(target.has(on(chips)) and re.match(x, text) for chips, x in CAUTIOUS), text
    assert len(pairs) > 3000
    assert any(found) or mcpu in ("gfx1030", "gfx1201")  # where no two instructions make a hazard
