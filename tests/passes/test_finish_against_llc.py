"""On random instruction sequences, the hazard table asks for no less than llc's recogniser does."""

import random
import re
import subprocess

import pytest
from finish_listing import read

from wavesmith.passes.finish.protect.hazards import avoid_hazards
from wavesmith.target.hazards import DEPENDENCE_FIELDS

# In LLVM's machine IR. {v2} is a VGPR pair, {m} a lane mask, and {=} the first operand again.
COMMON = """
{v} = V_MOV_B32_e32 {v}, EXEC
{v} = V_ADD_F32_e32 {s}, {v}, MODE
{v} = V_EXP_F32_e32 {v}, MODE
{s} = S_MOV_B32 {s}
{m} = V_CMP_EQ_U32_e64 {v}, {v}, EXEC
{v} = V_CNDMASK_B32_e64 0, {v}, 0, {v}, {m}, EXEC
{s} = V_READFIRSTLANE_B32 {v}, EXEC
{s} = V_READLANE_B32 {v}, {s}
{v} = V_DIV_FMAS_F32_e64 0, {v}, 0, {v}, 0, {v}, 0, 0, implicit $vcc, MODE
$sgpr9 = S_LOAD_DWORD_IMM {s2}, 0, 0
$vgpr40 = GLOBAL_LOAD_DWORD_SADDR {s2}, {v}, 0, 0, EXEC
GLOBAL_STORE_DWORDX4 {v2}, {v4}, 0, 0, EXEC
{v} = DS_READ_B32_gfx9 {v}, 0, 0, EXEC
{v} = V_PK_ADD_F16 8, {v}, 8, {v}, 0, 0, 0, 0, 0, MODE
"""
CDNA = """
{v} = V_MOV_B32_dpp {=}, {v}, 1, 15, 15, 0, EXEC
V_CMPX_EQ_U32_e32 {v}, {v}, implicit-def $vcc, implicit-def $exec, EXEC
{v} = V_ACCVGPR_READ_B32_e64 {a}, EXEC
{a} = V_ACCVGPR_WRITE_B32_e64 {v}, EXEC
{v} = V_DOT2_F32_F16 8, {v}, 8, {v}, 8, {v}, 0, 0, 0, 0, 0, MODE
{a4} = V_MFMA_F32_4X4X1F32_e64 {v}, {a}, {a4}, 0, 0, 0, MODE
{a4} = V_MFMA_F32_16X16X4F32_e64 {v}, {v}, {a4}, 0, 0, 0, MODE
{a4} = V_MFMA_F32_4X4X4F16_e64 {v2}, {v2}, {a4}, 0, 0, 0, MODE
{a4} = V_MFMA_F32_16X16X16F16_e64 {v2}, {a2}, {a4}, 0, 0, 0, MODE
{a16} = V_MFMA_F32_32X32X8F16_e64 {v2}, {v2}, {=}, 0, 0, 0, MODE
"""
UNIFIED = """
{v4} = V_MFMA_F32_16X16X16F16_vgprcd_e64 {v2}, {v2}, {v4}, 0, 0, 0, MODE
{v4} = V_MFMA_F32_16X16X4F32_vgprcd_e64 {v}, {v}, {v4}, 0, 0, 0, MODE
{v2} = V_MFMA_F64_4X4X4F64_vgprcd_e64 {v2}, {v2}, {v2}, 0, 0, 0, MODE
{v8} = V_MFMA_F64_16X16X4F64_vgprcd_e64 {v2}, {v2}, {=}, 0, 0, 0, MODE
"""
RDNA = "V_CMPX_EQ_U32_nosdst_e32 {v}, {v}, implicit-def $exec, EXEC"
TEMPLATES = {
    "gfx908": COMMON + CDNA,
    "gfx90a": COMMON + CDNA + UNIFIED,
    "gfx942": COMMON + CDNA + UNIFIED,
    "gfx950": COMMON + CDNA + UNIFIED,
    "gfx1010": COMMON + RDNA,
    "gfx1100": COMMON + RDNA,
    "gfx1201": COMMON + RDNA,
}
REMEDY = r"s_nop|s_waitcnt_depctr|s_wait_alu|s_mov_b32 null"


def fill(template, rng, is_wave32):
    chosen = []

    def operand(match):
        file, size = match[1], int(match[2] or 1)
        if file == "=":
            return chosen[0]
        if file == "m":
            if rng.random() < 0.5:
                return "$vcc_lo" if is_wave32 else "$vcc"
            file, size = "s", 1 if is_wave32 else 2
        first = rng.randrange(0, max(4, 2 * size) - size + 1, min(size, 2))
        chosen.append("$" + "_".join(f"{file}gpr{first + n}" for n in range(size)))
        return chosen[-1]

    text = re.sub(r"\{(.)(\d*)\}", operand, template)
    return text.replace("MODE", "implicit $mode, EXEC").replace("EXEC", "implicit $exec")


def remedies(function):
    """Before each instruction of the program: wait states, and the names of other remedies."""
    found, states, others = [], 0, set()
    for operation in function.blocks[0].operations:
        if operation.name == "s_nop":
            states += operation.sources[0].place + 1
        elif operation.name == "s_waitcnt_depctr":
            value = operation.sources[0].place
            others |= {name for name, bits in DEPENDENCE_FIELDS.items() if not value & bits}
        elif operation.name == "s_mov_b32" and not operation.results[0].size:
            others.add("s_mov_b32")
        else:
            found.append((states, others))
            states, others = 0, set()
    return found


@pytest.mark.llvm
@pytest.mark.parametrize("processor", TEMPLATES)
def test_no_hazard_that_llc_knows_is_missed(processor):
    rng = random.Random(processor)
    is_rdna = RDNA in TEMPLATES[processor]
    templates = [line for line in TEMPLATES[processor].splitlines() if line]
    count, length = (80, 24) if is_rdna else (400, 2)
    text = "--- |\n"
    text += "".join(f"  define amdgpu_kernel void @f{n}() {{ ret void }}\n" for n in range(count))
    for n in range(count):
        lines = [fill(rng.choice(templates), rng, is_rdna) for _ in range(length)]
        text += f"---\nname: f{n}\nbody: |\n  bb.0:\n    " + "\n    ".join(lines) + "\n"
    command = ["llc-22", "-x", "mir", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={processor}"]
    command.append("-start-before=post-RA-hazard-rec")
    output = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout

    needed = 0
    for body in re.findall(r"^f\d+:(.*?)^\.Lfunc_end", output, re.DOTALL | re.MULTILINE):
        lines = re.findall(r"^\t((?!s_delay_alu)[a-z][^;\n]*)", body, re.MULTILINE)
        theirs = remedies(read("\n".join(lines), processor))
        function = read("\n".join(x for x in lines if not re.match(REMEDY, x)), processor)
        for operation in function.blocks[0].operations:
            operation.verbatim = True  # so that none moves to fill a wait state
        avoid_hazards(function)
        # After a remedy of ours that llc does not have, fewer later ones may be needed.
        for ours, wanted in zip(remedies(function), theirs, strict=True):
            needed += wanted != (0, set())
            assert ours[0] >= wanted[0] and ours[1] >= wanted[1], lines
            if ours != wanted:
                break
    assert needed > 20
