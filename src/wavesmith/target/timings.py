"""How long things take on each processor, in cycles. Each row ends with its sources.

manuals   AMD's ISA manuals, CDNA white papers, and ROCm's table of specifications
matrix    ROCm/amd_matrix_instruction_calculator
gluon     ROCm/gfx950-gluon-tutorials: AMD's measurements of LDS, memory and attention loops
phases    published measurements of LDS bank conflicts on MI300X, MI350X, W7900 and RX 9070 XT
benches   the pointer chases of RRZE-HPC/gpu-benches, on MI100, MI210, MI300X and RX 6900 XT
clrx      the GCN timings that the CLRX assembler's authors measured
traces    tinygrad's thread traces: on RDNA 3 all but the matrix products, and all on RDNA 4
llvm      LLVM's scheduling models, and its pass that inserts s_delay_alu
estimate  not checked against any source

A processor that no source covers has the value of the nearest one that does.
"""

from wavesmith.lazy import cache
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Instruction
from wavesmith.target.processors import Target
from wavesmith.target.registers import NO_CODE
from wavesmith.typed import Final, final

SIMDS: Final = 4  # of a compute unit or, on RDNA, of a work-group processor
BANK_BYTES: Final = 4
SCALAR_LINE_BYTES: Final = 64
_PASS: Final = 4  # of a matrix instruction
_DEEP_PASS: Final = 2
_MULTIPLIES: Final = frozenset(
    [f"v_mul_{half}_{sign}32" for half in ("lo", "hi") for sign in "iu"]
    + ["v_mad_i64_i32", "v_mad_u64_u32", "v_mad_u32", "v_mad_nc_u64_u32", "v_mad_nc_i64_i32"]
)
_WIDE_SHIFTS: Final = frozenset(
    ["v_lshl_b64", "v_lshlrev_b64", "v_lshr_b64", "v_lshrrev_b64", "v_ashr_i64", "v_ashrrev_i64"]
)


@final
class Timings:
    """Get one from `timings_of`."""

    def __init__(self, target: Target) -> None:
        since = target.processor.since
        self.target = target

        # Issue.
        self.turn = since(gfx6=4, gfx10=1)  # between a wave's instructions; manuals
        self.simd_lanes = since(gfx6=16, gfx10=32)  # manuals
        self.branch_taken = since(gfx6=20, gfx10=10)  # estimate, traces
        self.branch_not_taken = since(gfx6=4, gfx10=3)  # clrx, traces
        self.barrier = since(gfx6=4, gfx10=14)  # from the last arrival; estimate, traces
        self.sleep = 64  # for each count of s_sleep; manuals, traces

        # How many times longer than v_add_f32 an instruction holds its unit.
        self.transcendental_slowdown = since(gfx6=4, gfx950=2, gfx10=4, gfx12_5=2)  # llvm, gluon
        self.multiply_slowdown = since(gfx6=4, gfx90a=1, gfx10=4)  # 32-bit integers; llvm, traces
        self.shift_slowdown = since(gfx6=2, gfx90a=1, gfx10=2)  # 64-bit integers; llvm, traces
        self.double_slowdown = since(gfx6=4, gfx90a=1, gfx10=16, gfx11=32)  # llvm
        self.transcendental_units = since(gfx6=0, gfx10=1)  # beside the vector unit; llvm
        self.wmma = since(gfx11=32, gfx12=16)  # for 16-bit factors; matrix

        # From an instruction's issue to that of one that needs its result.
        self.vector_latency = since(gfx6=4, gfx10=5)  # llvm, traces
        self.transcendental_latency = since(gfx6=4, gfx10=10)  # llvm
        self.scalar_latency = since(gfx6=4, gfx10=2)  # llvm
        self.vector_to_scalar = since(gfx6=16, gfx10=17)  # clrx, traces
        self.scalar_to_other = since(gfx6=4, gfx10=9)  # also to a branch; clrx, traces
        self.vector_drain = since(gfx6=0, gfx10=17)  # to any LDS or vector access; llvm, traces

        # What the commonest hazards add to those, where nops must fill the time; manuals
        self.wait_state = since(gfx6=4, gfx10=0)
        self.forwarding_state = since(gfx6=0, gfx9_4=4, gfx10=0)  # between vector instructions
        self.matrix_drain = since(gfx6=16, gfx950=20, gfx10=5)  # to all but its next addend

        # LDS. A phase is the lanes that the banks serve in one cycle, if they do not conflict.
        self.lds_read_banks = since(gfx6=32, gfx950=64, gfx10=32, gfx12_5=64)  # phases, manuals
        self.lds_write_banks = 32  # phases; for gfx950 an estimate
        self.lds_bus_bytes = since(gfx6=64, gfx950=128)  # a cycle, for two SIMDs; estimate, gluon
        self.lds_queue = 8  # requests of one SIMD; gluon
        self.lds_latency = since(gfx6=60, gfx10=30)  # after its last phase; gluon, traces
        # In a 16-byte read: the phase of each four lanes among 32, in hexadecimal; phases
        self.wide_read_phases = since(
            gfx6=0x01231032, gfx950=0x01101001, gfx10=0x01231032, gfx12=0x00112233
        )

        # Vector memory. Each compute unit has a first-level cache; "memory" is all beyond L2.
        self.memory_queue = 12  # instructions; gluon
        self.bytes_in_flight = 32 << 10  # gluon
        self.line_bytes = since(gfx6=64, gfx9_4=128)  # manuals
        self.l1_bytes = since(gfx6=16, gfx9_4=32, gfx10=16, gfx11=32) << 10  # manuals
        self.l1_rate = since(gfx6=64, gfx10=128)  # bytes a cycle; gluon, estimate
        self.l1_latency = since(gfx6=130, gfx9_4=116, gfx10=72)  # benches
        self.l2_bytes = since(gfx6=1, gfx9=4, gfx908=8, gfx9_4=4, gfx11=6, gfx12=8) << 20  # manuals
        self.l2_rate = 64  # bytes a cycle, to one compute unit; manuals
        self.l2_latency = since(gfx6=250, gfx9_4=210, gfx10=220)  # benches
        self.store_latency = since(gfx6=250, gfx9_4=210, gfx10=320)  # estimate, traces
        # As far as the Infinity Cache, where there is one.
        self.memory_latency = since(gfx6=560, gfx9_4=455, gfx10=590)  # benches, traces
        self.first_latency = since(gfx6=880, gfx10=860)  # in an untouched buffer; benches, traces
        # Bytes a cycle from there to each compute unit, while all of them draw; gluon, estimate
        self.loaded_rate = since(gfx6=44, gfx10=24)
        # Bytes a cycle for the whole of the largest product, at its peak clock; manuals for CDNA,
        # and else an estimate
        self.dram_rate = since(
            gfx6=270, gfx8=490, gfx9=310, gfx906=570, gfx908=820, gfx90a=960, gfx9_4=2520,
            gfx950=3330, gfx10=230, gfx11=380, gfx11_5=88, gfx12=215,
        )  # fmt: skip

        # Scalar memory.
        self.scalar_cache_bytes = 16 << 10  # manuals
        self.scalar_cache_latency = since(gfx6=44, gfx10=36)  # estimate

    def vector_cycles(self, instruction: Instruction) -> int:
        """For how long a vector instruction, but no matrix instruction, holds its unit."""
        flags, name = instruction.flags, instruction.name
        slowdown = self.transcendental_slowdown if flags & Flag.TRANSCENDENTAL else 1
        if flags & Flag.DOUBLE:
            slowdown *= self.double_slowdown
        elif name in _MULTIPLIES:
            slowdown = self.multiply_slowdown
        elif name in _WIDE_SHIFTS:
            slowdown = self.shift_slowdown
        elif instruction.dual_opcode != NO_CODE:
            return 1  # a wave64 uses both halves of the unit for these
        return slowdown * self.target.wave_size // self.simd_lanes

    def result_latency(self, instruction: Instruction) -> int:
        """Until a vector instruction can use this vector instruction's result."""
        if instruction.flags & Flag.TRANSCENDENTAL:
            return max(self.transcendental_latency, self.vector_cycles(instruction))
        return self.vector_latency + self.vector_cycles(instruction) - self.turn

    def matrix_cycles(self, instruction: Instruction, factor_dwords: int) -> int:
        """`factor_dwords` are the registers of the wider factor. Source: matrix."""
        name = instruction.name
        if self.target.has(Feature.MFMA):
            return _PASS * instruction.passes_for(factor_dwords)
        if self.target.has(Feature.DEEP_WMMA):  # source: llvm
            return _DEEP_PASS * max(instruction.passes, 1)
        wide = ("f16", "iu8") if self.target.has(Feature.WMMA_REPEATS_FACTORS) else ("f16",)
        return self.wmma if name.endswith(wide) else self.wmma // 2

    def matrix_hold(self, instruction: Instruction, factor_dwords: int) -> int:
        """The first of those cycles, in which no vector instruction issues. Sources: matrix, gluon.

        A matrix core reads two registers of each factor in a pass. Products of f32 and f64, and all
        of RDNA's, run on the vector unit itself.
        """
        cycles = self.matrix_cycles(instruction, factor_dwords)
        if self.target.has(Feature.MFMA) and "xdl" in instruction.hazard_kinds:
            return min(_PASS * max(factor_dwords // 2, 1), cycles)
        return cycles

    def lds_cycles(self, dwords: int, is_read: bool) -> int:
        """Between one SIMD's accesses of so many dwords a lane, if all SIMDs do the same."""
        size, simds = dwords * self.target.wave_size, self.target.simds
        banks = self.lds_read_banks if is_read else self.lds_write_banks
        return max(size * simds // banks, 2 * size * BANK_BYTES // self.lds_bus_bytes)

    def memory_cycles(self, dwords: int) -> int:
        """The same, for vector memory."""
        return dwords * BANK_BYTES * self.target.wave_size * self.target.simds // self.l1_rate

    def needs_matrix_unit(self, instruction: Instruction) -> bool:
        """Whether this vector instruction never runs beside a matrix instruction. Source: gluon."""
        return instruction.name.startswith("v_pk_") and instruction.name.endswith("32")


@cache
def timings_of(target: Target) -> Timings:
    return Timings(target)
