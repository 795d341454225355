"""The dependences that each generation's hardware does not check, and the remedy for each.

A hazard opens at an instruction that matches `first`, and affects one that matches `second` while
it lasts. A pattern is `KINDS [ROLE [FILE]]`: the kinds of instruction (any of `a,b`, but no `-c`),
which of their registers matter, and in which register file. If both patterns have a role, their
registers must overlap. A hazard of three or more instructions is a chain of rows joined by `then`.
An instruction has the kinds in its row's `hazard=` note, and those that follow from its operands.
"""

from __future__ import annotations

from wavesmith.target.catalog import on
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

# Sources.
WAIT_STATES: Final = "AMD's Vega and CDNA ISA manuals, Manually Inserted Wait States"
MATRIX: Final = "AMD's CDNA ISA manuals, Dependency Resolution"
WMMA: Final = "AMD's RDNA3 and RDNA4 ISA manuals, WMMA"
LLVM: Final = "LLVM's GCNHazardRecognizer.cpp"
LLVM_SGPRS: Final = "LLVM's AMDGPUWaitSGPRHazards.cpp"
LLC: Final = "the output of llc 22"
MESA: Final = "Mesa's aco_insert_NOPs.cpp"
COEXECUTION: Final = "AMD's CDNA 5 ISA manual, 5.7.2 and 7.12.1; the counts are those of llc 22"
STORE_DATA: Final = "llvm/llvm-project pull request 197267"

# The fields of `s_waitcnt_depctr` (GFX12's `s_wait_alu`), each a remedy when it is zero.
DEPENDENCE_FIELDS: Final = {
    "sa_sdst": 0x0001,
    "va_vcc": 0x0002,
    "vm_vsrc": 0x001C,
    "va_sdst": 0x0E00,
    "va_vdst": 0xF000,
}
MOST_TENSORS: Final = 10  # transfers that may be outstanding when another starts


@final
class Hazard:
    """It lasts for `states` wait states, or until `limits` instructions of some kinds have run;
    and never past a kind in `until`. `passes` gives that number instead, by the passes of the
    first instruction (2, 4, 8 or 16).

    `remedy` is `s_nop`, a dependence field, or an instruction. `when` narrows `second` to an
    `other_opcode`; to a `chain`, in which the same opcode takes exactly the same registers, so
    that the result is forwarded; or to `no_chain` (llvm/llvm-project pull request 218363).
    """

    def __init__(
        self,
        first: str,
        second: str,
        states: int = 0,
        passes: tuple[int, ...] = (),
        limits: tuple[tuple[str, int], ...] = (),
        until: str = "",
        when: str = "",
        remedy: str = "s_nop",
        then: Hazard | None = None,
    ) -> None:
        self.first = first
        self.second = second
        self.states = states
        self.passes = passes
        self.limits = limits
        self.until = until
        self.when = when
        self.remedy = remedy
        self.then = then


def _by_passes(first: str, second: str, *states: int, when: str = "") -> Hazard:
    return Hazard(first, second, passes=states, when=when)


def _soft_clause(unit: str) -> list[Hazard]:
    """After a page fault, a run of memory instructions is replayed from its start. So no load in
    it may overwrite what the run reads, and no store may follow a load."""
    ends = f"any,-{unit}"
    load = f"{unit},-no_result"
    return [
        Hazard(f"{load} reads", f"{unit} writes", until=ends),
        Hazard(load, f"{unit},-no_store", until=ends),
        Hazard(load, f"{unit},-keeps_sources", until=ends),
        Hazard(f"{unit},-keeps_sources", unit, until=ends),
        Hazard(f"{unit} reads", f"{unit} writes", until=ends, then=Hazard("", unit, until=ends)),
    ]


def _across_branch(first: str, second: str) -> Hazard:
    ends = "lds,segment,stores_done"
    after = Hazard("", second, until=ends, remedy="s_waitcnt_vscnt")
    return Hazard(first, "branch", until=ends, then=after)


def _rewritten_sgpr(role: str, readers: str, until: str) -> list[Hazard]:
    """An SGPR that a VALU has read is written again, and then read before the write is done."""
    first = f"valu {role}"
    return [
        Hazard(first, writer, then=Hazard("", f"{reader} reads", until=until, remedy=remedy))
        for writer, reader, remedy in (
            ("salu writes", f"salu,{readers}", "sa_sdst"),
            ("valu writes numbered", readers, "va_sdst"),
            ("valu writes vcc", readers, "va_vcc"),
        )
    ]


def _partial_forwarding() -> Hazard:
    """A VALU reads two fresh results, and `exec` changed between their writers. The chain follows
    only the older result, so it may also fire where the second source is not fresh."""
    ends = "vmem,lds,va_vdst"
    use = Hazard("", "two_vgprs reads", limits=(("valu", 5),), until=ends, remedy="va_vdst")
    newer = Hazard("", "valu", limits=(("valu", 3),), until=ends, then=use)
    return Hazard("valu writes vector", "sets_exec", limits=(("valu", 3),), until=ends, then=newer)


def _coexecution(product: str, *shadows: int) -> list[Hazard]:
    """So many vector instructions may run beside a product, which checks none of them."""
    return [
        Hazard(first, second, 0, tuple([n + more for n in shadows]), (("valu", 0),), remedy="v_nop")
        for first, second, more in (
            (f"{product} writes", "matrix factors", 1),
            (f"{product} writes", "valu,-matrix touches", 0),
            (f"{product} factors vector", "valu,-matrix writes", 0),
        )
    ]


_NOT_MATRIX: Final = "valu,vmem,lds,-matrix"

# Processors, the mode in which the rows apply, their source, and the rows.
_TABLE: Final[list[tuple[str, str, str, list[Hazard]]]] = [
    ("gfx6..gfx9", "", WAIT_STATES, [
        Hazard("setreg", "setreg,getreg", 2),
        Hazard("setreg", "rfe", 1),
        Hazard("sets_vskip", "valu,vmem,lds", 2),
        Hazard("valu writes vcc", "div_fmas", 4),
        Hazard("valu writes scalar", "lane_access lane", 4),
        Hazard("valu writes scalar", "vmem uses", 5),
        Hazard("valu writes exec", "valu reads_status", 5),
        Hazard("valu writes vcc", "valu reads_status", 5),
        Hazard("salu writes m0", "late_m0", 1),
    ]),
    ("gfx6", "", LLVM, [
        Hazard("valu writes scalar", "smem reads", 4),
        Hazard("salu writes scalar", "scalar_buffer reads", 4),
    ]),
    # Only a VALU can overwrite the data soon enough: a load takes far longer to return.
    ("gfx7..gfx90a", "", WAIT_STATES, [Hazard("wide_store,-sgpr_offset data", "valu writes", 1)]),
    ("gfx8..gfx9", "", WAIT_STATES, [
        Hazard("any writes vector", "dpp touches", 2),
        Hazard("valu writes exec", "dpp", 5),
    ]),
    ("gfx8..gfx10.1", "xnack", LLVM, _soft_clause("smem")),
    ("gfx8..gfx9", "xnack", LLVM, _soft_clause("vmem")),

    ("gfx9.4", "", STORE_DATA, [Hazard("wide_store data", "valu writes", 1)]),
    ("gfx9.4", "", WAIT_STATES, [
        Hazard("wide_store,-sgpr_offset data", "valu writes", 2),
        Hazard("valu writes scalar", "valu reads", 2),
        Hazard("valu writes exec", "lane_access,lane_read", 4),
        Hazard("valu writes vector", "lane_read reads", 1),
        Hazard("trans writes", "valu,-trans reads", 1),
        Hazard("shifted_result writes vector", "valu touches", 1),
    ]),
    # The manuals name only results whose bits move, but llc also waits after packed instructions.
    # And it takes a load to LDS for a VALU instruction.
    ("gfx9.4", "", LLC, [
        Hazard("packed_high writes", "valu touches", 1),
        Hazard("trans,packed_high,shifted_result writes", "to_lds reads", 1),
    ]),
    ("gfx950", "", WAIT_STATES, [
        Hazard("valu writes exec", "permlane", 4),
        Hazard("valu writes vector", "permlane reads", 2),
    ]),

    ("gfx908", "", MATRIX, [
        Hazard("valu writes exec", "matrix,acc_write", 4),
        Hazard("valu writes vgpr", "matrix,acc_write reads", 2),
        Hazard("matrix writes", "matrix factors", 4),
        Hazard("matrix writes", "matrix addend", 2, when="no_chain"),
        _by_passes("matrix writes", "acc_read reads", 4, 0, 10, 18),
        _by_passes("matrix writes", "acc_write writes", 1, 0, 7, 15),
        _by_passes("matrix addend", "acc_write writes", 0, 0, 5, 13),
        Hazard("acc_write writes", "matrix addend", 1),
        Hazard("acc_write writes", "matrix factors", 3),
        Hazard("acc_write writes", "acc_read,acc_write touches", 3),
        Hazard("acc_read writes", "vmem,lds reads", 2),
        Hazard("valu writes vgpr", "acc_read,acc_write", 1, then=Hazard("", "vmem,lds reads", 1)),
    ]),
    ("gfx90a..gfx950", "", MATRIX, [
        Hazard("valu writes exec", "matrix", 4),
        Hazard("valu,-matrix,-dot writes", "matrix reads", 2),
        Hazard("dot writes", "valu,vmem,lds touches", 3, when="other_opcode"),
        Hazard("dot writes", "dot factors", 3),
        _by_passes("dgemm writes", "dgemm addend", 0, 4, 0, 0, when="chain"),
        _by_passes("dgemm writes", "dgemm,sgemm addend", 0, 4, 9, 17, when="no_chain"),
        _by_passes("dgemm writes", "matrix factors", 0, 6, 11, 19),
        _by_passes("dgemm writes", f"{_NOT_MATRIX} touches", 0, 6, 11, 19),
        _by_passes("dgemm writes", "vmem,lds reads", 0, 9, 18, 18),
    ]),
    ("gfx90a..gfx950", "", LLVM, [Hazard("dgemm", "fma_f64", 2)]),
    ("gfx90a", "", LLVM, [
        Hazard("valu writes vector", "dgemm", 1, then=Hazard("", "vmem,lds reads", 1)),
    ]),
    ("gfx90a", "", MATRIX, [
        _by_passes("xdl,sgemm writes", "xdl,sgemm addend", 2, 0, 8, 16, when="no_chain"),
        _by_passes("xdl,sgemm writes", "dgemm addend", 3, 0, 9, 17, when="no_chain"),
        _by_passes("xdl,sgemm writes", "matrix factors", 5, 0, 11, 19),
        _by_passes("xdl,sgemm writes", f"{_NOT_MATRIX} touches", 5, 0, 11, 19),
        _by_passes("xdl,sgemm addend", f"{_NOT_MATRIX} writes", 1, 0, 7, 15),
    ]),
    ("gfx9.4", "", MATRIX, [
        _by_passes("xdl,sgemm writes", "matrix addend", 2, 0, 0, 0),
        _by_passes("sgemm writes", "sgemm,dgemm addend", 2, 4, 8, 16, when="no_chain"),
        _by_passes("sgemm writes", "matrix factors", 4, 6, 10, 18),
        _by_passes("sgemm writes", f"{_NOT_MATRIX} touches", 4, 6, 10, 18),
        _by_passes("xdl addend", f"{_NOT_MATRIX} writes", 1, 3, 7, 15),
    ]),
    ("gfx942", "", MATRIX, [
        _by_passes("xdl writes", "matrix addend", 3, 5, 9, 17, when="no_chain"),
        _by_passes("xdl writes", "matrix factors", 5, 7, 11, 19),
        _by_passes("xdl writes", f"{_NOT_MATRIX} touches", 5, 7, 11, 19),
    ]),
    ("gfx9-4-generic gfx950", "", MATRIX, [
        _by_passes("xdl writes", "matrix addend", 4, 6, 10, 18, when="no_chain"),
        _by_passes("xdl writes", "matrix factors", 5, 8, 12, 20),
        _by_passes("xdl writes", f"{_NOT_MATRIX} touches", 5, 8, 12, 20),
    ]),

    ("gfx10.1", "", LLVM, [
        Hazard("vmem,lds uses scalar", "salu,smem writes", until="valu,all_done", remedy="vm_vsrc"),
        Hazard("smem reads", "valu writes", until="scalar_work,scalars_done", remedy="s_mov_b32"),
        Hazard("any,-valu uses exec", "valu writes", until="scalar_result,-lane_read",
               remedy="sa_sdst"),
        _across_branch("lds,to_lds", "vmem"),
        _across_branch("vmem", "lds,to_lds"),
        Hazard("long_nsa", "buffer", 1),
    ]),
    ("gfx10.1", "", MESA, [Hazard("lane_access", "nsa", 1)]),
    ("gfx10", "", LLVM, [Hazard("float_atomic", "denorm_mode", 3, until="valu")]),
    ("gfx10.1 gfx11+", "", LLVM, [
        Hazard("valu writes exec", "permlane", until="valu,-v_nop", remedy="v_mov_b32"),
    ]),
    ("gfx11+", "", WMMA, [Hazard("matrix writes", "matrix factors", until="valu", remedy="v_nop")]),
    # A parameter load waits for vector instructions by a field of its own, which we leave at 0.
    ("gfx11", "", LLVM, [
        Hazard("vmem,lds touches vector", "lds_direct writes", until="valu,export,all_done",
               remedy="vm_vsrc"),
    ]),
    ("gfx11.0", "", LLVM, [
        Hazard("trans writes", "valu reads", limits=(("valu", 6), ("trans", 2)), until="vmem,lds",
               remedy="va_vdst"),
    ]),
    ("gfx11", "wave64", LLVM, [_partial_forwarding()]),
    ("gfx11", "wave64", MESA, _rewritten_sgpr("lane_mask", "valu,salu,vmem,smem", "")),
    ("gfx12.0", "", LLVM_SGPRS, [
        *_rewritten_sgpr("read_pairs", "valu", "buffer,image,smem"),
        Hazard("valu rewrites numbered", "valu reads", until="buffer,image,smem", remedy="va_sdst"),
        Hazard("valu rewrites vcc", "valu reads", until="buffer,image,smem", remedy="va_vcc"),
    ]),
    ("gfx12.5", "", COEXECUTION, [
        *_coexecution("xdl,-sparse", 4, 4, 8),
        *_coexecution("sparse", 2, 2, 4),
        *_coexecution("any_format", 8, 8),
        *[
            Hazard(f"trans {first}", f"{kinds} {second}", until="valu", remedy="v_nop")
            for first, second in (("writes", "reads"), ("reads", "writes"))
            for kinds in ("valu,copy,-trans", "double")
        ],
    ]),
    ("gfx12.5", "", LLVM, [
        Hazard("salu writes s102", "scratch_base", remedy="sa_sdst"),
        Hazard("valu writes s102", "scratch_base", remedy="va_sdst"),
        Hazard("tensor", "tensor", until="few_tensors", remedy="s_wait_tensorcnt"),
    ]),
]  # fmt: skip


def hazards_of(target: Target) -> list[Hazard]:
    modes = {"": True, "xnack": target.may_replay, "wave64": target.wave_size == 64}
    found: list[Hazard] = []
    for processors, mode, _, rows in _TABLE:
        if modes[mode] and target.has(on(processors)):
            found += rows
    return found
