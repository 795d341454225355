"""What tells one processor from another. Code asks `target.has(Feature.X)`, never for a name.

A feature is the set of processors that have it, so adding one is one row. The instruction
tables name features in lower case.
"""

from typing import Final, final

from wavesmith.target.catalog import on


@final
class Feature:
    # Generations, for facts that have no better name than the manual that states them.
    GFX7_INSTS: Final = on("gfx7+")
    GFX8_INSTS: Final = on("gfx8+")
    GFX9_INSTS: Final = on("gfx9+")
    GFX90A_INSTS: Final = on("gfx90a..gfx950")
    GFX940_INSTS: Final = on("gfx9.4")
    GFX950_INSTS: Final = on("gfx950")
    GFX10_INSTS: Final = on("gfx10+")
    GFX10_3_INSTS: Final = on("gfx10.3+")
    GFX11_INSTS: Final = on("gfx11+")
    GFX12_INSTS: Final = on("gfx12+")

    # Modes that a target id or `-mattr` may switch.
    WAVE32: Final = on("gfx10+")
    XNACK: Final = on("gfx801 gfx810 gfx9 gfx10.1")
    SRAMECC: Final = on("gfx906..gfx950")
    TRUE16: Final = on("gfx11+")  # the halves of a VGPR are operands: v1.l, v1.h
    TRUE16_BY_DEFAULT: Final = on("gfx11")
    TG_SPLIT: Final = on("gfx90a..gfx950")

    # Registers.
    AGPRS: Final = on("gfx908..gfx950")
    UNIFIED_VGPR_FILE: Final = on("gfx90a..gfx950")  # AGPRs follow the VGPRs; memory takes both
    ALIGNED_VGPRS: Final = on("gfx90a..gfx950")  # tuples start at an even register
    LARGE_VGPR_FILE: Final = on("gfx1100 gfx1101 gfx1151 gfx12 -gfx12-generic")
    NULL_REGISTER: Final = on("gfx10+")
    APERTURE_REGISTERS: Final = on("gfx9+")
    LDS_DIRECT: Final = on("gfx6..gfx908 gfx10")
    SGPR_INIT_BUG: Final = on("gfx802 gfx805")  # every kernel must claim 96 SGPRs

    # The state in which a wave starts.
    PACKED_WORKITEM_IDS: Final = on("gfx90a..gfx950 gfx11+")
    ARCHITECTED_FLAT_SCRATCH: Final = on("gfx9.4 gfx11+")
    ARCHITECTED_SGPRS: Final = on("gfx12+")  # work-group ids arrive in trap temporaries
    KERNARG_PRELOAD: Final = on("gfx90a..gfx950")
    USER_SGPR_INIT16_BUG: Final = on("gfx11-generic gfx1100 gfx1102")
    MAD_FORWARDING_BUG: Final = on("gfx11 -gfx11.5")  # a 64-bit mad may not write over a source
    PRIVILEGED_TRAP_BUG: Final = on("gfx11 -gfx11.5")  # `s_trap 2` may do nothing

    # Vector encodings.
    INV_2PI: Final = on("gfx8+")  # 1/(2 pi) is an inline constant
    VOP3_LITERAL: Final = on("gfx10+")
    TWO_CONSTANT_BUS_READS: Final = on("gfx10+")
    INTEGER_CLAMP: Final = on("gfx8+")
    SDWA: Final = on("gfx8..gfx10")
    SDWA_SCALAR: Final = on("gfx9..gfx10")  # scalar sources, any compare result, and omod
    DPP: Final = on("gfx8+")
    DPP_WAVE_SHIFTS: Final = on("gfx8..gfx9")  # and row_bcast
    DPP8: Final = on("gfx10+")  # and row_share, row_xmask
    DPP_64_BIT: Final = on("gfx90a..gfx950")  # with row_newbcast
    VOP3_DPP: Final = on("gfx11+")
    DPP_SCALAR_SRC1: Final = on("gfx11.5+")
    DUAL_ISSUE: Final = on("gfx11+")
    DUAL_PARITY_BUG: Final = on("gfx11")  # like sources of a pair must be one odd and one even
    CMPX_WRITES_ONLY_EXEC: Final = on("gfx10+")

    # Arithmetic.
    INSTS_16_BIT: Final = on("gfx8+")
    PACKED_MATH: Final = on("gfx9+")
    PACKED_FP32: Final = on("gfx90a..gfx950")
    PACKED_SELECT_BUG: Final = on("gfx950 gfx9-4-generic")  # a low f32 half may not read a high one
    ADD_NO_CARRY: Final = on("gfx9+")
    FAST_FMA_F32: Final = on("gfx600 gfx701 gfx702 gfx801 gfx9+")
    MAD_F32: Final = on("gfx6..gfx90a gfx10.1")
    MAD_MIX: Final = on("gfx900..gfx90c")
    FMA_MIX: Final = on("gfx904+")
    FMAC_F32: Final = on("gfx906+")  # and v_xnor_b32
    SCALAR_FLOAT: Final = on("gfx11.5+")
    DOT: Final = on("gfx906..gfx950 gfx1011+")
    DOT2C_F16: Final = on("gfx908..gfx950 gfx1011..gfx11")
    MFMA: Final = on("gfx908..gfx950")
    MFMA_INLINE_CONSTANT_BUG: Final = on("gfx908")  # src2 must be a register
    XF32: Final = on("gfx942")
    FP8: Final = on("gfx942 gfx950 gfx12+")
    SHORT_FP8_BUG: Final = on("gfx942")  # only the SDWA form widens one of them reliably
    OCP_FP8: Final = on("gfx950 gfx12+")  # before, 8-bit floats have no -0 and another bias
    WMMA: Final = on("gfx11+")
    MOVREL: Final = on("gfx6..gfx8 gfx10+")
    VGPR_INDEX_MODE: Final = on("gfx8..gfx9")

    # Memory.
    FLAT: Final = on("gfx7+")
    FLAT_OFFSETS: Final = on("gfx9+")
    GLOBAL_INSTS: Final = on("gfx9+")  # and scratch_*
    SCRATCH_OFFSET_ONLY: Final = on("gfx9.4 gfx10.3+")  # scratch_* with neither address
    SCRATCH_BOTH_ADDRESSES: Final = on("gfx9.4 gfx11+")
    SCRATCH_SWIZZLE_BUG: Final = on("gfx11")  # saddr + vaddr must not carry out of the low two bits
    NEGATIVE_SCRATCH_OFFSET_BUG: Final = on("gfx9")  # with an SGPR, it causes a page fault
    UNALIGNED_SCRATCH_OFFSET_BUG: Final = on("gfx10.1")  # negative, with a VGPR
    WIDE_FLAT_SCRATCH: Final = on("gfx9+")  # before, flat_* reaches scratch a dword at a time
    FLAT_OFFSET_BUG: Final = on("gfx10.1")  # flat_* ignores its offset in global memory
    SCALAR_BYTE_OFFSETS: Final = on("gfx8+")  # before, a scalar load's offset counts dwords
    SCALAR_STORES: Final = on("gfx8..gfx10.1")
    SCALAR_ATOMICS: Final = on("gfx9..gfx10.1")
    ORDERED_HALF_LOADS: Final = on("gfx11")  # a load to one half need not wait for the other's
    UNPACKED_D16: Final = on("gfx8 -gfx810")
    UNALIGNED_GLOBAL: Final = on("gfx7+")  # as the HSA runtime sets the hardware up
    LDS_MISALIGNED_BUG: Final = on("gfx10.1")  # in WGP mode, wide flat accesses need alignment
    SAFE_REMOTE_ATOMICS: Final = on("gfx9.4 gfx12+")  # on fine-grained memory, to agent scope
    FLOAT_ATOMIC_DENORMALS: Final = on("gfx9.4 gfx11+")  # an atomic float add does not flush them
    LDS_NEEDS_M0: Final = on("gfx6..gfx8")
    GDS: Final = on("gfx6..gfx908 gfx10..gfx11")
    STORE_COUNTER: Final = on("gfx10+")  # vscnt, later storecnt
    SPLIT_COUNTERS: Final = on("gfx12+")  # s_wait_loadcnt and the like
    WIDE_CYCLE_COUNTER: Final = on("gfx12+")  # 64 bits, in two hardware registers
    SPLIT_BARRIERS: Final = on("gfx12+")
    BRANCH_BUGS: Final = on("gfx10.1")  # at an offset of 0x3f, and between LDS and memory accesses
    DEALLOCATION_BUG: Final = on("gfx11+")  # the message that frees VGPRs must follow a nop
    PREFETCH_BUG: Final = on("gfx10.1")  # s_inst_prefetch may hang the wave
    VCCZ_BUG: Final = on("gfx6..gfx7")  # a scalar load in flight may corrupt vccz
    LAST_VGPR_SHIFT_BUG: Final = on("gfx90a")
    BACK_OFF_BARRIER: Final = on("gfx90a+")  # a wave may be at a barrier with loads outstanding


def feature_table() -> dict[str, int]:
    """Every feature by its lower-case name."""
    return {name.lower(): value for name, value in vars(Feature).items() if name.isupper()}
