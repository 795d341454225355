"""One numbering of registers and constants for every generation, and their names.

An operand is the number of its first register. Numbers below 512 are the hardware's source codes
wherever the generations agree; `hardware_codes` gives the rest for one processor.
"""

from wavesmith.target.catalog import Processor
from wavesmith.target.features import Feature
from wavesmith.typed import Final, final

# How many registers operands can name. `Target` has what one processor really offers.
SGPR_COUNT: Final = 106
VGPR_COUNT: Final = 1024
LOW_VGPRS: Final = 256  # those that a field can name by itself: see `mc/high_vgprs.py`
AGPR_COUNT: Final = 256
SHORT_HALF_COUNT: Final = 128  # the VGPRs whose halves a short form can name

SGPR0: Final = 0
VCC: Final = 106
TTMP0: Final = 108
M0: Final = 124
NULL: Final = 125
EXEC: Final = 126
EXEC_HI: Final = 127
ZERO: Final = 128  # the inline integers 0..64 start here, and -1..-16 follow them
FLAT_SCRATCH: Final = 210
XNACK_MASK: Final = 212
TBA: Final = 214
TMA: Final = 216
MODE: Final = 218  # this and PC are pseudo registers, which no operand can name
PC: Final = 220
SCRATCH_BASE: Final = 230  # of flat addresses, and then its high half
SHARED_BASE: Final = 235
SHARED_LIMIT: Final = 236
PRIVATE_BASE: Final = 237
PRIVATE_LIMIT: Final = 238
POPS_EXITING_WAVE_ID: Final = 239
HALF: Final = 240  # the inline floats start here
INV_2PI: Final = 248
VCCZ: Final = 251
EXECZ: Final = 252
SCC: Final = 253
LDS_DIRECT: Final = 254
LITERAL: Final = 255
VGPR0: Final = 256
AGPR0: Final = VGPR0 + VGPR_COUNT
OFF: Final = AGPR0 + AGPR_COUNT  # an absent address
OPERAND_COUNT: Final = OFF + 1
NO_CODE: Final = -1
WIDE_LITERAL_CODE: Final = 254


@final
class Bank:
    """Kinds of register, as bits. A register class is a set of these and a width."""

    SGPR: Final = 1 << 0
    VGPR: Final = 1 << 1
    AGPR: Final = 1 << 2
    TTMP: Final = 1 << 3
    SPECIAL: Final = 1 << 4  # vcc, flat_scratch, xnack_mask, tba, tma
    M0: Final = 1 << 5
    EXEC: Final = 1 << 6
    NULL: Final = 1 << 7
    STATUS: Final = 1 << 8  # read-only values: apertures, vccz, execz, scc
    LDS_DIRECT: Final = 1 << 9
    OFF: Final = 1 << 10
    PSEUDO: Final = 1 << 11

    VECTOR: Final = VGPR | AGPR
    SCALAR: Final = SGPR | TTMP | SPECIAL | M0 | EXEC | NULL | STATUS


# The numbered registers: bank -> prefix, first number, count.
FILES: Final = {
    Bank.SGPR: ("s", SGPR0, SGPR_COUNT),
    Bank.TTMP: ("ttmp", TTMP0, 16),
    Bank.VGPR: ("v", VGPR0, VGPR_COUNT),
    Bank.AGPR: ("a", AGPR0, AGPR_COUNT),
}


def _bank_table() -> list[int]:
    banks = [0] * OPERAND_COUNT
    for first, count, bank in (
        (VCC, 2, Bank.SPECIAL),
        (M0, 1, Bank.M0),
        (NULL, 1, Bank.NULL),
        (EXEC, 2, Bank.EXEC),
        (FLAT_SCRATCH, 8, Bank.SPECIAL),
        (MODE, 1, Bank.PSEUDO),
        (PC, 2, Bank.PSEUDO),
        (SCRATCH_BASE, 2, Bank.STATUS),
        (SHARED_BASE, 5, Bank.STATUS),
        (VCCZ, 3, Bank.STATUS),
        (LDS_DIRECT, 1, Bank.LDS_DIRECT),
        *[(first, count, bank) for bank, (_, first, count) in FILES.items()],
        (OFF, 1, Bank.OFF),
    ):
        banks[first : first + count] = [bank] * count
    return banks


BANK_OF: Final = _bank_table()  # by operand number; 0 for constants


def index_in_file(vector: int) -> int:
    """The number in the name of a VGPR or an AGPR."""
    return vector - (AGPR0 if vector >= AGPR0 else VGPR0)


def is_inline_constant(operand: int) -> bool:
    return ZERO <= operand <= ZERO + 80 or HALF <= operand <= INV_2PI


def scalar_alignment(dwords: int) -> int:
    """SGPR pairs start at an even register, and longer tuples at a multiple of four."""
    return dwords if dwords <= 2 else 4


def hardware_codes(processor: Processor) -> list[int]:
    """By operand number, its code on `processor`, or NO_CODE. AGPRs are VGPRs with bit 9 set."""
    generation = processor.generation
    codes = list(range(VGPR0))
    repeats = VGPR_COUNT // LOW_VGPRS if processor.has(Feature.HIGH_VGPRS) else 1
    codes += list(range(VGPR0, VGPR0 + LOW_VGPRS)) * repeats
    codes += [NO_CODE] * (OPERAND_COUNT - len(codes))
    codes[ZERO + 81 : HALF] = [NO_CODE] * (HALF - ZERO - 81)
    codes[INV_2PI + 1 : VCCZ] = [NO_CODE] * 2

    def place(first: int, count: int, code: int, present: bool) -> None:
        codes[first : first + count] = range(code, code + count) if present else [NO_CODE] * count

    place(102, 2, 102, generation not in (8, 9))
    place(104, 2, 104, generation >= 10)
    if generation <= 8:
        place(TTMP0, 12, 112, True)
        place(TTMP0 + 12, 4, 0, False)
    place(TBA, 4, 108, generation <= 8)
    place(FLAT_SCRATCH, 2, 104 if generation == 7 else 102, 7 <= generation <= 9)
    place(XNACK_MASK, 2, 104, generation <= 9 and processor.has(Feature.XNACK))
    place(M0, 1, 125 if generation >= 11 else 124, True)
    place(NULL, 1, 124 if generation >= 11 else 125, processor.has(Feature.NULL_REGISTER))
    place(SCRATCH_BASE, 2, SCRATCH_BASE, processor.has(Feature.GLOBAL_SCRATCH))
    place(SHARED_BASE, 4, SHARED_BASE, processor.has(Feature.APERTURE_REGISTERS))
    place(POPS_EXITING_WAVE_ID, 1, POPS_EXITING_WAVE_ID, 9 <= generation <= 10)
    place(INV_2PI, 1, INV_2PI, processor.has(Feature.INV_2PI))
    place(VCCZ, 2, VCCZ, generation <= 10)
    place(LDS_DIRECT, 1, LDS_DIRECT, processor.has(Feature.LDS_DIRECT))
    place(AGPR0, AGPR_COUNT, 768, processor.has(Feature.AGPRS))
    return codes


# The registers that have names of their own. A pair also has `_lo` and `_hi` halves.
PAIR_NAMES: Final = {
    VCC: "vcc",
    EXEC: "exec",
    FLAT_SCRATCH: "flat_scratch",
    XNACK_MASK: "xnack_mask",
    TBA: "tba",
    TMA: "tma",
}
SINGLE_NAMES: Final = {
    M0: "m0",
    NULL: "null",
    SCRATCH_BASE: "src_flat_scratch_base_lo",
    SCRATCH_BASE + 1: "src_flat_scratch_base_hi",
    SHARED_BASE: "src_shared_base",
    SHARED_LIMIT: "src_shared_limit",
    PRIVATE_BASE: "src_private_base",
    PRIVATE_LIMIT: "src_private_limit",
    POPS_EXITING_WAVE_ID: "src_pops_exiting_wave_id",
    VCCZ: "src_vccz",
    EXECZ: "src_execz",
    SCC: "src_scc",
    LDS_DIRECT: "src_lds_direct",
    OFF: "off",
}


def register_name(number: int, dwords: int = 1) -> str:
    """The assembly spelling of the tuple of `dwords` registers that starts at `number`."""
    bank = BANK_OF[number]
    if bank in FILES:
        prefix, first, _ = FILES[bank]
        index = number - first
        return f"{prefix}{index}" if dwords <= 1 else f"{prefix}[{index}:{index + dwords - 1}]"
    if number in SINGLE_NAMES:
        return SINGLE_NAMES[number]
    pair = PAIR_NAMES[number & ~1]
    if dwords > 1:
        return pair
    return pair + ("_hi" if number & 1 else "_lo")
