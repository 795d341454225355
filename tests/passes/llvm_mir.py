"""Turn instructions into LLVM's machine IR, so that llc's own hazard passes can be run on them.

`llvm-mc` gives each one's opcode and operands. That opcode stands for one encoding, and has the
flags of the instruction. Where llc's passes ask for an instruction by name, they need the opcode
that all its encodings share.
"""

import re
import subprocess

from wavesmith.mc.printer import format_instruction
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import NO_CODE, VCC

ENCODING = r"_(gfx\d+|vi|si|ci)\w*$"
# What llc knows by name, and how the name of the shared opcode ends.
BY_NAME = {
    r"V_MFMA_(?!LD_)": "_vgprcd_e64",
    r"V_SMFMAC|V_ACCVGPR_[RW]|V_DIV_FMAS|V_FMAC?_F64|V_PERMLANEX?16_(VAR_)?B32": "_e64",
    r"V_CVT_(SCALE|SR_[BF].8_F32_vi|PK_[BF].8_F32_vi)": "_e64",
    r"V_(READ|WRITE|READFIRST)LANE|V_PERMLANE|V_NOP|DS_(.*ADDTID|NOP|ORDERED|B?PERMUTE_B32)": "",
    r"(FLAT|GLOBAL|SCRATCH|BUFFER)_(STORE|ATOMIC|LOAD_LDS).*_(vi|gfx9..)$": "",
    r"V_SWMMAC_.*_gfx1250": "",
    r"V_WMMA_.*_w32.*_gfx1250": "_threeaddr",
    r"S_([GS]ETREG|SENDMSG|MOVREL|RFE|TTRACEDATA|DENORM)": "",
}
# Operands that LLVM gives an opcode although the hardware does not, or not always, use them.
ONLY_IN_LLVM = {
    r"ds_|s_barrier_init|v_interp": "implicit $m0",
    r"s_sendmsg": "implicit $exec",
    r".*async": "implicit-def $asynccnt, implicit $asynccnt",
    r".*tensor": "implicit-def $tensorcnt, implicit $tensorcnt, implicit $exec",
    r"s_setvskip": "implicit-def $scc",
    r"s_barrier_signal_isfirst": "implicit $scc",
    r"s_setreg|s_set_gpr_idx|s_(denorm|round)_mode|s_setvskip|s_set_vgpr": "implicit-def $mode",
    r"flat_|(s_)?scratch_|global_": "implicit $flat_scr",
    r"v_|s_(?!(buffer_)?load)": "implicit $mode",
}
IMPLICIT = {
    Flag.READS_SCC: "implicit $scc",
    Flag.WRITES_SCC: "implicit-def $scc",
    Flag.READS_VCC: "implicit $vcc",
    Flag.READS_EXEC: "implicit $exec",
    Flag.WRITES_EXEC: "implicit-def $exec",
    Flag.READS_M0: "implicit $m0",
    Flag.WRITES_M0: "implicit-def $m0",
}


def _run(command, target, text):
    flags = [f"-mcpu={target.name}", f"-mattr={'+real-true16' * target.real_true16}"]
    done = subprocess.run(
        [*command, *flags], input=text, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, (
        sorted(set(re.findall(r"error: .*\n.*|Bad machine code.*|- instruction.*", done.stderr)))
        or done.stderr
    )
    return done.stdout


def _opcode(encoded):
    for pattern, ending in BY_NAME.items():
        if re.match(pattern, encoded):
            stem = re.sub(ENCODING, "", encoded).replace("LANE_B32_e64", "LANE_B32")
            stem = stem.removesuffix("_twoaddr") if ending else stem
            ending = ending if encoded.endswith("_vcd") else ending.removeprefix("_vgprcd")
            return stem if re.search("_e32|_e64", stem) else stem + ending
    return encoded


def _line(inst, encoded):
    form, flags = inst.form, inst.form.instruction.flags
    operands = [
        re.sub("_gfx.*", "", f"${value.lower()}").replace("$0", "$noreg")
        if kind == "Reg"
        else value
        for kind, value in re.findall(r"<MCOperand (\w+):([^>]*)>", encoded)
    ]
    results = sum(slot.fixed == NO_CODE for slot in form.slots[: form.result_count])
    results += flags & Flag.IMAGE and flags & Flag.ATOMIC and not results
    operands[:results] = [f"def {operand}" for operand in operands[:results]]
    if flags & Flag.BUFFER and flags & Flag.ATOMIC:
        operands.pop()  # the assembler adds one that the opcode does not have
    operands += [
        "implicit-def $vcc" for slot in form.slots[:1] if slot.is_result and slot.fixed == VCC
    ]
    operands += [text for flag, text in IMPLICIT.items() if flags & flag]
    operands += [text for name, text in ONLY_IN_LLVM.items() if re.match(name, form.mnemonic)]
    kinds = ["load"] * bool(flags & Flag.LOADS) + ["store"] * bool(flags & Flag.STORES)
    access = f" :: ({' '.join(kinds)} (s32))" if flags & Flag.IMAGE and kinds else ""
    return f"{_opcode(encoded.split()[1].rstrip('>'))} {', '.join(operands)}{access}"


def to_mir(insts, target):
    """A line for each instruction."""
    text = "\n".join(format_instruction(inst, target) for inst in insts)
    output = _run(["llvm-mc-22", "-triple=amdgcn", "-show-inst"], target, text)
    return [_line(*pair) for pair in zip(insts, output.split("<MCInst ")[1:], strict=True)]


def remedies(pairs, target):
    """What llc puts between the lines of each pair."""
    blocks = [f"  bb.{n}:\n    {a}\n    {b}\n    S_ENDPGM 0\n" for n, (a, b) in enumerate(pairs)]
    text = "---\nname: f\nbody: |\n" + "".join(blocks)
    command = ["llc-22", "-x", "mir", "-mtriple=amdgcn-amd-amdhsa", "-run-pass=post-RA-hazard-rec"]
    output = _run(command, target, text).partition("\nbody:")[2]
    return [
        re.findall(r"^    (\S.*)", block, re.MULTILINE)[1:-2] for block in output.split("  bb.")[1:]
    ]
