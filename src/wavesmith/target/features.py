"""What tells one processor from another. Code asks `target.has(Feature.X)`, never for a name.

A feature is the set of processors that have it, so adding one is one row. The instruction
tables name features in lower case.
"""

from wavesmith.target.catalog import on
from wavesmith.typed import Final, final


@final
class Feature:
    # Generations, which `describe` lists. Code asks instead for the fact that it depends on.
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
    WAVE64: Final = on("gfx6..gfx12.0")
    XNACK: Final = on("gfx801 gfx810 gfx9 gfx10.1 gfx12.5")
    SRAMECC: Final = on("gfx906..gfx950 gfx12.5")
    TRUE16: Final = on("gfx11+")  # the halves of a VGPR are operands: v1.l, v1.h
    TRUE16_BY_DEFAULT: Final = on("gfx11")
    TG_SPLIT: Final = on("gfx90a..gfx950")
    WGP_MODE: Final = on("gfx10..gfx12.0")  # a work-group may spread over two compute units

    # Registers.
    AGPRS: Final = on("gfx908..gfx950")
    UNIFIED_VGPR_FILE: Final = on("gfx90a..gfx950")  # AGPRs follow the VGPRs; memory takes both
    ALIGNED_VGPRS: Final = on("gfx90a..gfx950 gfx12.5")  # tuples start at an even register
    HIGH_VGPRS: Final = on("gfx12.5")  # 1,024, whose top bits `s_set_vgpr_msb` gives
    MODE_WRITE_BUG: Final = on("gfx12.5")  # any write to MODE also sets those bits
    LARGE_VGPR_FILE: Final = on("gfx1100 gfx1101 gfx1151 gfx1200 gfx1201")
    NULL_REGISTER: Final = on("gfx10+")
    APERTURE_REGISTERS: Final = on("gfx9+")
    LDS_DIRECT: Final = on("gfx6..gfx908 gfx10")
    SGPR_INIT_BUG: Final = on("gfx802 gfx805")  # every kernel must claim 96 SGPRs
    ALLOCATED_SGPRS: Final = on("gfx6..gfx9")  # a wave has only those that its descriptor counts
    FLAT_SCRATCH_POINTER: Final = on("gfx9+")  # before, the pair holds a size and an offset
    FLAT_SCRATCH_HWREG: Final = on("gfx10+")  # it is set with s_setreg
    TRAP_STATUS_REGISTER: Final = on("gfx6..gfx11")
    GETPC_ZERO_EXTENDS: Final = on("gfx12.0")  # elsewhere, s_getpc extends the address's sign

    # The state in which a wave starts.
    PACKED_WORKITEM_IDS: Final = on("gfx90a..gfx950 gfx11+")
    ARCHITECTED_FLAT_SCRATCH: Final = on("gfx9.4 gfx11+")
    ARCHITECTED_SGPRS: Final = on("gfx12+")  # work-group ids arrive in trap temporaries
    KERNARG_PRELOAD: Final = on("gfx90a..gfx950 gfx12.5")
    PRELOAD_FALLBACK: Final = on("gfx90a..gfx950")  # old firmware runs 256 bytes that load them
    CLUSTERS: Final = on("gfx12.5")  # of work-groups; the trap temporaries then number clusters
    WAVE_ID_IN_GROUP_INFO: Final = on("gfx10.3+")
    TRAP_NEEDS_QUEUE: Final = on("gfx6..gfx8")  # the handler looks for it in s[0:1]
    USER_SGPR_INIT16_BUG: Final = on("gfx11-generic gfx1100 gfx1102")
    MAD_FORWARDING_BUG: Final = on("gfx11 -gfx11.5")  # a 64-bit mad may not write over a source
    PRIVILEGED_TRAP_BUG: Final = on("gfx11 -gfx11.5")  # `s_trap 2` may do nothing

    # Vector encodings.
    INV_2PI: Final = on("gfx8+")  # 1/(2 pi) is an inline constant
    VOP3_LITERAL: Final = on("gfx10+")
    WIDE_LITERALS: Final = on("gfx12.5")  # of 64 bits, after an instruction of one dword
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
    BOUND_CTRL_0_SETS: Final = on("gfx8..gfx10")  # in assembly, bound_ctrl:0 sets the bit too
    DUAL_ISSUE: Final = on("gfx11+")
    DUAL_PARITY_BUG: Final = on("gfx11")  # like sources of a pair must be one odd and one even
    DUAL_MOVES_SHARE_BANKS: Final = on("gfx12+")  # two v_mov_b32 may read the same bank
    LONG_DUAL_ISSUE: Final = on("gfx12.5")  # VOPD3; and any pair may read one VGPR twice
    CMPX_WRITES_ONLY_EXEC: Final = on("gfx10+")
    FAST_CMPX: Final = on("gfx10.3+")  # before, it costs more in waits than it saves
    OPTIONAL_CARRY: Final = on("gfx9+")  # assembly may leave out a short form's vcc

    # Arithmetic.
    INSTS_16_BIT: Final = on("gfx8+")
    KEEPS_HIGH_HALF: Final = on("gfx10+")  # before, most 16-bit results zero the other half
    SHORT_MAD_KEEPS_HIGH_HALF: Final = on("gfx9+")
    FP16_OVERFLOW: Final = on("gfx9+")  # a mode in which f16 results saturate
    SIGNALLING_NAN_WINS: Final = on("gfx6..gfx11")  # in a minimum or a maximum, in IEEE mode
    DX10_CLAMP_MODE: Final = on("gfx6..gfx11")  # later, clamping a NaN always gives 0
    TRIG_REDUCED_RANGE: Final = on("gfx6..gfx8")  # v_sin and v_cos take at most 256 turns
    DIV_SCALE_BUG: Final = on("gfx6")  # v_div_scale_f64 sets its flag wrongly
    FREXP_BUG: Final = on("gfx6")  # infinities do not pass through
    FAST_MAD_U64: Final = on("gfx9+")  # v_mad_u64_u32 beats a 32-bit multiply and an add
    PACKED_MATH: Final = on("gfx9+")
    PACKED_FP32: Final = on("gfx90a..gfx950 gfx12.5")
    PACKED_SCALAR_REPEATS: Final = on("gfx12.5")  # they read one SGPR of a pair, for both halves
    PACKED_SELECT_BUG: Final = on("gfx950 gfx9-4-generic")  # a low f32 half may not read a high one
    ADD_NO_CARRY: Final = on("gfx9+")
    FAST_FMA_F32: Final = on("gfx600 gfx701 gfx702 gfx801 gfx9+")
    MAD_F32: Final = on("gfx6..gfx90a gfx10.1")
    MAD_MIX: Final = on("gfx900..gfx90c")
    FMA_MIX: Final = on("gfx904+")
    FMAC_F32: Final = on("gfx906+")  # and v_xnor_b32
    SCALAR_FLOAT: Final = on("gfx11.5+")
    DOT: Final = on("gfx906..gfx950 gfx1011..gfx12.0")
    DOT2C_F16: Final = on("gfx908..gfx950 gfx1011..gfx11")
    MFMA: Final = on("gfx908..gfx950")
    SEPARATE_SGEMM: Final = on("gfx9.4")  # f32 products do not run in the XDL unit
    DGEMM_NEGATION: Final = on("gfx9.4")  # f64 products have `neg` in place of `blgp`
    MFMA_INLINE_CONSTANT_BUG: Final = on("gfx908")  # src2 must be a register
    XF32: Final = on("gfx942")
    FP8: Final = on("gfx942 gfx950 gfx12+")
    SHORT_FP8_BUG: Final = on("gfx942")  # only the SDWA form widens one of them reliably
    OCP_FP8: Final = on("gfx950 gfx12+")  # before, 8-bit floats have no -0 and another bias
    BYTE_SELECT: Final = on("gfx12+")  # `byte_sel`, where CDNA picks a byte with op_sel
    WMMA: Final = on("gfx11+")
    WMMA_REPEATS_FACTORS: Final = on("gfx11")  # each group of 16 lanes holds all of them
    DEEP_WMMA: Final = on("gfx12.5")  # of 32 to 128 terms, which run beside vector instructions
    WITHDRAWN_OPCODES: Final = on("gfx12.5")  # LLVM assembles some that the manual does not have
    E5M3: Final = on("gfx12.5")  # an unsigned float of 8 bits
    WIDE_BF16_CONSTANTS: Final = on("gfx12.5")  # an inline one is an f32, whose high half serves
    MOVREL: Final = on("gfx6..gfx8 gfx10+")
    VGPR_INDEX_MODE: Final = on("gfx8..gfx9")

    # Memory.
    FLAT: Final = on("gfx7+")
    FLAT_OFFSETS: Final = on("gfx9+")
    SIGNED_FLAT_OFFSETS: Final = on("gfx12+")  # of flat_*, and the registers of scratch_*
    FLAT_SCALAR_BASE: Final = on("gfx12.5")  # flat_* may take saddr, as global_* does
    SIGNED_GLOBAL_OFFSETS: Final = on("gfx12.5")  # the VGPR that is added to saddr
    GLOBAL_SCRATCH: Final = on("gfx12.5")  # a flat address in scratch names its wave and its lane
    GLOBAL_INSTS: Final = on("gfx9+")  # and scratch_*
    SCRATCH_OFFSET_ONLY: Final = on("gfx9.4 gfx10.3+")  # scratch_* with neither address
    SCRATCH_BOTH_ADDRESSES: Final = on("gfx9.4 gfx11+")
    SCRATCH_SWIZZLE_BUG: Final = on("gfx11")  # saddr + vaddr must not carry out of the low two bits
    NEGATIVE_SCRATCH_OFFSET_BUG: Final = on("gfx9")  # with an SGPR, it causes a page fault
    UNALIGNED_SCRATCH_OFFSET_BUG: Final = on("gfx10.1")  # negative, with a VGPR
    WIDE_FLAT_SCRATCH: Final = on("gfx9+")  # before, flat_* reaches scratch a dword at a time
    FLAT_OFFSET_BUG: Final = on("gfx10.1")  # flat_* ignores its offset in global memory
    SCALAR_BYTE_OFFSETS: Final = on("gfx8+")  # before, a scalar load's offset counts dwords
    SCALAR_LITERAL_OFFSET: Final = on("gfx7")
    SCALAR_OFFSET_AND_SGPR: Final = on("gfx9+")  # a scalar load adds both, and the offset is signed
    SCALAR_OFFSET_PRINTED: Final = on("gfx12+")  # even if it is zero
    SCALAR_STORES: Final = on("gfx8..gfx10.1")
    SCALAR_ATOMICS: Final = on("gfx9..gfx10.1")
    DWORDX3: Final = on("gfx7+")  # accesses of three dwords, and of four to LDS
    D16_HI: Final = on("gfx9+")  # loads and stores of a register's high half
    WIDE_LOADS_TO_LDS: Final = on("gfx950")  # of three or four dwords
    ORDERED_HALF_LOADS: Final = on("gfx11")  # a load to one half need not wait for the other's
    UNPACKED_D16: Final = on("gfx8 -gfx810")
    UNALIGNED_GLOBAL: Final = on("gfx7+")  # as the HSA runtime sets the hardware up
    UNALIGNED_SCRATCH: Final = on("gfx9+")
    UNALIGNED_LDS: Final = on("gfx9+")
    LDS_OFFSET_BUG: Final = on("gfx6")  # a negative base is out of range whatever the offset
    LDS_MISALIGNED_BUG: Final = on("gfx10.1")  # in WGP mode, wide flat accesses need alignment
    SAFE_REMOTE_ATOMICS: Final = on("gfx9.4 gfx12+")  # on fine-grained memory, to agent scope
    EMULATED_REMOTE_ATOMICS: Final = on("gfx12.5")  # and to system scope
    FLOAT_ATOMIC_DENORMALS: Final = on("gfx9.4 gfx12+")  # an atomic float add does not flush them
    LDS_NEEDS_M0: Final = on("gfx6..gfx8")
    GDS: Final = on("gfx6..gfx908 gfx10..gfx11")
    GWS_REPLAY: Final = on("gfx9+")  # before, the program repeats a GWS operation that is aborted
    ROTATING_SWIZZLES: Final = on("gfx9+")  # the rotate and FFT modes of ds_swizzle
    BUFFER_OFFSET_WRAPS: Final = on("gfx9..gfx12.0")  # at 32 bits
    BUFFER_CONSTANT_SOFFSET: Final = on("gfx6..gfx11")
    BUFFER_CHECK_MODES: Final = on("gfx10+")  # the descriptor says how the range is checked
    WIDE_BUFFER_RANGE: Final = on("gfx12.5")  # a base of 57 bits and a size of 45, with no format
    BUFFER_ELEMENT_SIZE: Final = on("gfx6..gfx8")  # of a swizzle, in the last dword
    BUFFER_SWIZZLE_SIZES: Final = on("gfx11+")  # the size is in the two bits that turn it on
    SNORM_OGL_FORMAT: Final = on("gfx6..gfx7")
    UNIFIED_FORMATS: Final = on("gfx10+")  # one number for a data and a number format
    FEWER_PACKED_FORMATS: Final = on("gfx11+")
    TEMPORAL_HINTS: Final = on("gfx12+")  # they are apart from the scope, so an access has both
    LATE_STORE_DATA: Final = on("gfx6")  # a store reads its data late, under expcnt
    ORDERED_FLAT: Final = on("gfx10+")  # flat_* keeps its place in both of its counters
    UNORDERED_LOAD_WRITES: Final = on("gfx12+")  # loads may write their registers in any order
    SYSTEM_STORES_PASS: Final = on("gfx12.0")  # they may overtake earlier accesses
    CACHE_CONTROLS_PASS: Final = on("gfx12.5")  # so may a write-back, and a load an invalidation
    TWO_REQUEST_QUEUES: Final = on("gfx12.5")  # a group's waves may see its accesses in two orders
    ASYNC_COPIES: Final = on("gfx12.5")  # between memory and LDS
    STORE_CLAUSES: Final = on("gfx11+")
    STORE_COUNTER: Final = on("gfx10+")  # vscnt, later storecnt
    SPLIT_COUNTERS: Final = on("gfx12+")  # s_wait_loadcnt and the like
    TRANSLATION_COUNTER: Final = on("gfx12.5")  # xcnt: until then an access may be replayed
    WIDE_CYCLE_COUNTER: Final = on("gfx12+")  # 64 bits, in two hardware registers
    SPLIT_BARRIERS: Final = on("gfx12+")
    BRANCH_BUGS: Final = on("gfx10.1")  # at an offset of 0x3f, and between LDS and memory accesses
    EARLY_DEALLOCATION: Final = on("gfx11+")  # a message frees a wave's VGPRs before it ends
    DEALLOCATION_BUG: Final = on("gfx11..gfx12.0")  # the message that frees VGPRs must follow a nop
    PREFETCH_BUG: Final = on("gfx10.1")  # s_inst_prefetch may hang the wave
    VCCZ_BUG: Final = on("gfx6..gfx7")  # a scalar load in flight may corrupt vccz
    LAST_VGPR_SHIFT_BUG: Final = on("gfx90a")
    BACK_OFF_BARRIER: Final = on("gfx90a+")  # a wave may be at a barrier with loads outstanding

    # Images and graphics.
    IMAGES: Final = on("gfx6..gfx90a gfx10..gfx12.0")
    GRAPHICS: Final = on("gfx6..gfx908 gfx10..gfx12.0")  # exports and interpolation
    A16: Final = on("gfx9+")  # addresses of 16-bit parts
    G16: Final = on("gfx10+")  # opcodes for 16-bit gradients; before, those go with the address
    IMAGE_DIMENSION: Final = on("gfx10+")  # the instruction says it, and so the address's size
    NSA: Final = on("gfx10+")  # an address may be in registers that are not side by side
    PARTIAL_NSA: Final = on("gfx11+")  # the last of those may be a tuple
    ONLY_NSA: Final = on("gfx12+")  # and no other may
    NSA_BUGS: Final = on("gfx10.1")  # in a clause, after v_writelane, and before a buffer access
    D16_GATHER_BUG: Final = on("gfx810..gfx908")  # the wave must have registers for four dwords
    D16_STORE_BUG: Final = on("gfx810")  # and for a dword for each channel
    LDS_16_BANKS: Final = on("gfx702 gfx703 gfx705 gfx810")  # interpolation takes two passes
    WIDE_EXTRA_LDS: Final = on("gfx11+")  # a pixel shader's is counted in units twice as large
    TILING_TABLE: Final = on("gfx6..gfx8")  # an image's descriptor names a row of the driver's
    PITCH_IN_DEPTH: Final = on("gfx10.3+")  # where an image has no other use for that field
    STORES_REPEAT_CHANNEL: Final = on("gfx12+")  # the first, for those that they lack; else 0
    EXITING_WAVE_ID: Final = on("gfx9..gfx10")  # for pixel shaders that run in primitive order
    ORDERED_DWORDS: Final = on("gfx10+")  # `ds_ordered_count` takes several counters
    EXPORT_PRIORITY_BUG: Final = on("gfx11-generic gfx11.5")  # see `workarounds.py`
    NULL_EXPORT_TARGET: Final = on("gfx6..gfx10")  # and the bits `compr` and `vm`
    OPTIONAL_EXPORTS: Final = on("gfx10+")  # before, every pixel shader must export
    MERGED_STAGES: Final = on("gfx9+")  # LS runs in HS, and ES in GS, behind eight system SGPRs
    MSAA_LOAD_GATHERS: Final = on("gfx11+")  # it gives one channel of four samples

    # The hazards that `lint` looks for. The compiler has its own list, in `hazards.py`.
    INTERLOCKS: Final = on("gfx10+")  # before, software counts the wait states of most hazards
    SCALAR_LOAD_SGPR_HAZARD: Final = on("gfx6")
    VMEM_SGPR_HAZARD: Final = on("gfx8..gfx9")
    M0_MESSAGE_HAZARD: Final = on("gfx8")
    M0_READ_HAZARD: Final = on("gfx9")  # messages, and other readers too
    DGEMM_VMEM_HAZARD: Final = on("gfx90a")
    FORWARDING_HAZARDS: Final = on("gfx9.4")
    LATE_MATRIX_RESULTS: Final = on("gfx950 gfx9-4-generic")  # generic code must run on gfx950
    SGPR_OVERWRITE_HAZARDS: Final = on("gfx10.1")
    DENORM_MODE_HAZARD: Final = on("gfx10")
    PERMLANE_EXEC_HAZARD: Final = on("gfx10.1 gfx11+")
    TRANS_USE_HAZARD: Final = on("gfx11.0")
    WAVE64_FORWARDING_HAZARDS: Final = on("gfx11")
    SGPR_READ_HAZARD: Final = on("gfx12.0")
    COEXECUTION_HAZARDS: Final = on("gfx12.5")
