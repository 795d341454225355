"""Machine SSA: operations on virtual registers, in blocks that belong to two CFGs.

A virtual register is one dword in one bank. An operand lists the registers that must be side by
side when its operation runs, so taking tuples apart and putting them together takes no operation,
and each dword lives exactly as long as it is needed. Assignment fills in each operand's `place`.

Lanes follow the *logical* CFG (`lane_preds`, `lane_succs`); the wave runs the *linear* one
(`preds`, `succs`). Registers that each lane owns are live along the first, and the others along the
second. Neither has a critical edge. A block that only moves `exec` is not in the logical CFG.
"""

from __future__ import annotations

from wavesmith.ir.values import Access
from wavesmith.target.instructions import Flag, Form
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, LITERAL, SGPR0, VGPR0
from wavesmith.typed import Final, final, mypyc_attr

# Banks.
SCALAR: Final = 0  # SGPRs and vcc; lane masks too
VECTOR: Final = 1
ACCUMULATOR: Final = 2
WHOLE: Final = 3  # VGPRs whose inactive lanes matter, so they are live along the linear CFG
CONDITION: Final = 4  # scc, from one operation to later ones in its block with no writer between
NO_BANK: Final = 5  # of an operand that has no virtual registers
FIRST_PLACE: Final = (SGPR0, VGPR0, AGPR0, VGPR0)

UNASSIGNED: Final = -1

# Kinds of operation.
REAL: Final = 0  # an instruction: `form`, with an operand for each slot and then implicit ones
# results[i] = sources[i] for all i at once, one dword each. A source may be a constant of any value
# (place LITERAL) or a physical register. It leaves scc alone, and never reads lanes into an SGPR.
COPY: Final = 1
PHI: Final = 2  # one dword; a source for each pred in its bank's CFG, with no register if undefined
UNDEFINED: Final = 3  # its results hold anything
START: Final = 4  # its results are what the function is given, in fixed places
SPILL: Final = 5  # sources[0], one dword, goes to spill slot `number` of its bank
RELOAD: Final = 6  # results[0] comes from spill slot `number`; this may define a register again
FENCE: Final = 7  # `access`
ADDRESS: Final = 8  # results[0] = where `symbol`, such as f@rel32, + `number` is; writes scc
CALL: Final = 9  # sources[0] is the callee's address; the other operands are in fixed places
RETURN: Final = 10  # jumps to sources[0], with the others in fixed places; with none, it ends
ASSEMBLY: Final = 11  # `symbol` is the text, in which ${n} is operand n of results, then sources
COMMENT: Final = 12  # `symbol` is a line of assembly that takes no bytes
# sources: a tuple, and a scalar index within it. The result is that dword; or, with a third source
# to put there, the tuple, to which it is tied. It writes m0.
INDEXED: Final = 13

# The `number` of a shader's RETURN, if its sources are results for the code that follows it. With
# the second, the last source is the mask that `exec` is narrowed to.
RUNS_ON: Final = 1
RUNS_ON_NARROWED: Final = 2

KIND_NAMES: Final = (
    "", "COPY", "PHI", "UNDEFINED", "START", "SPILL", "RELOAD", "FENCE", "ADDRESS", "CALL",
    "RETURN", "ASSEMBLY", "COMMENT", "INDEXED",
)  # fmt: skip

_BARRIER: Final = Flag.SIDE_EFFECTS | Flag.LOADS | Flag.STORES
_KIND_FLAGS: Final = {
    START: Flag.SIDE_EFFECTS,
    SPILL: Flag.SIDE_EFFECTS,
    FENCE: _BARRIER,
    INDEXED: Flag.WRITES_M0,
    ADDRESS: Flag.WRITES_SCC,
    CALL: _BARRIER | Flag.WRITES_SCC,
    RETURN: _BARRIER | Flag.BRANCH,
    ASSEMBLY: _BARRIER | Flag.WRITES_SCC,
}

NO_REGISTERS: Final[list[int]] = []  # shared, so never changed
NO_MODIFIERS: Final[dict[str, int]] = {}  # likewise


@final
@mypyc_attr(acyclic=True)
class Operand:
    """Virtual registers, or else just a `place`: an operand number or an immediate's value.

    Virtual registers that have a place before assignment must be exactly there.
    """

    def __init__(self, registers: list[int], bank: int, place: int, size: int) -> None:
        self.registers = registers
        self.bank = bank
        self.place = place
        self.size = size  # in dwords; 0 for a constant, an immediate or an absent address
        self.literal = 0  # if `place` is LITERAL
        self.dead = 0  # set by liveness: bit n says that registers[n] is not needed afterwards

    def with_registers(self, registers: list[int]) -> Operand:
        made = Operand(registers, self.bank, self.place, self.size)
        made.literal = self.literal
        return made


def virtual(registers: list[int], bank: int, place: int = UNASSIGNED) -> Operand:
    return Operand(registers, bank, place, len(registers))


def physical(place: int, size: int = 1) -> Operand:
    return Operand(NO_REGISTERS, NO_BANK, place, size)


def immediate(place: int) -> Operand:
    """An inline constant's code, the value of an immediate field, or OFF."""
    return Operand(NO_REGISTERS, NO_BANK, place, 0)


def literal(bits: int) -> Operand:
    operand = Operand(NO_REGISTERS, NO_BANK, LITERAL, 0)
    operand.literal = bits
    return operand


@final
class Operation:
    def __init__(self, kind: int, results: list[Operand], sources: list[Operand]) -> None:
        self.kind = kind
        self.results = results
        self.sources = sources
        self.form: Form | None = None
        self.flags = _KIND_FLAGS.get(kind, 0) if kind else 0  # `Flag` bits
        self.modifiers = NO_MODIFIERS
        self.ties: list[int] = NO_REGISTERS  # for each result: the source it overwrites, or -1
        self.partner = -1  # a source whose place results[0] would best take, as in v_fmac
        self.clobbers = 0  # a bit for each place that it overwrites, after reading its sources
        self.access: Access | None = None
        self.symbol = ""  # of a REAL one: what its literal stands for, such as f@rel32@lo
        self.number = 0
        self.sequence = 0  # operations that share one keep their order
        self.verbatim = False  # the user wrote it, so it stays exactly as it is
        self.target: Block | None = None  # of a branch, once blocks are laid out
        self.line = 0

    def with_operands(self, results: list[Operand], sources: list[Operand]) -> Operation:
        """A copy, before assignment."""
        made = Operation(self.kind, results, sources)
        made.form, made.flags, made.modifiers = self.form, self.flags, self.modifiers.copy()
        made.ties, made.partner, made.clobbers = self.ties, self.partner, self.clobbers
        made.access, made.symbol, made.number = self.access, self.symbol, self.number
        made.sequence, made.verbatim, made.line = self.sequence, self.verbatim, self.line
        return made

    @property
    def loads_to_lds(self) -> bool:
        return self.flags & Flag.VMEM != 0 and self.form is not None and self.form.loads_to_lds

    @property
    def name(self) -> str:
        return KIND_NAMES[self.kind] if self.form is None else self.form.instruction.name


def instruction(form: Form, results: list[Operand], sources: list[Operand]) -> Operation:
    operation = Operation(REAL, results, sources)
    operation.form = form
    operation.flags = form.instruction.flags
    return operation


@final
class Block:
    """With two `succs`, the last operation is a conditional branch to the first of them.

    Other jumps are implied by `succs` until blocks are laid out.
    """

    def __init__(self, index: int, depth: int) -> None:
        self.index = index
        self.depth = depth  # of loop nesting
        self.phis: list[Operation] = []
        self.memory_phis: list[Operation] = []  # spilled: the preds store to the result's slot
        self.operations: list[Operation] = []
        self.preds: list[Block] = []
        self.succs: list[Block] = []
        self.lane_preds: list[Block] = []
        self.lane_succs: list[Block] = []

    @property
    def frequency(self) -> int:
        """A guess at how often it runs: eight rounds to a loop, for the innermost four."""
        return 1 << 3 * min(self.depth, 4)

    def preds_for(self, bank: int) -> list[Block]:
        return self.lane_preds if is_per_lane(bank) else self.preds

    def succs_for(self, bank: int) -> list[Block]:
        return self.lane_succs if is_per_lane(bank) else self.succs


def is_per_lane(bank: int) -> bool:
    return bank == VECTOR or bank == ACCUMULATOR


@final
class Spill:
    """A register that was given a slot, and why. Only reports read this."""

    def __init__(
        self, register: int, accesses: list[Operation], culprit: Operation | Block | None, room: int
    ) -> None:
        self.register = register
        self.accesses = accesses  # its SPILL and RELOAD operations
        self.culprit = culprit  # where there was first no room for it
        self.room = room  # how many registers of its bank might be live at once


@final
class MachineFunction:
    """Blocks are in the order of their code, in which only a loop's back edge goes backwards."""

    def __init__(self, name: str, target: Target, is_kernel: bool) -> None:
        self.name = name
        self.target = target
        self.is_kernel = is_kernel  # or a shader: the hardware starts it
        self.is_graphics = False  # a shader, or a function with the convention `amdgpu_gfx`
        self.scratch_resource = 0  # the first of the four SGPRs that describe its stack, if any do
        self.blocks: list[Block] = []
        self.banks: list[int] = []  # by virtual register
        self.frame_bytes = 0  # private memory for each lane: allocas, and later spills
        self.frame_align = 4
        self.reserved = 0  # a bit for each place that assignment must leave alone
        # The most registers that it may use. `max_vgprs` includes AGPRs where the file is shared.
        self.max_sgprs = target.addressable_sgprs
        self.max_vgprs = target.addressable_vgprs
        self.max_waves = target.max_waves  # the occupancy that registers cannot improve on
        self.doubtful_waves = 0  # of those: how many LDS of unknown size may have no room for
        self.group_size = 1  # the work-items of a group, if a kernel states them
        self.inputs: list[str] = []  # what a kernel asks of the hardware; see `abi.kernel_start`
        self.preloaded_dwords = 0  # how much of a kernel's arguments arrives in SGPRs
        self.frame_start = 0  # the bytes in front of the allocas: stack arguments and alignment
        self.dynamic_frame = False  # whether it moves the stack pointer itself
        self.noreturn = False  # whether a RETURN ends the wave, though it is no kernel
        self.overwritten = 0  # a bit for each place that inline assembly says it overwrites
        self.tight = False  # whether it is known to fit with no VGPRs left free for moves
        # Set by assignment.
        self.assigned = False
        self.spill_slots = [0, 0, 0]  # by bank
        self.spill_lanes: list[int] = []  # the VGPRs whose lanes are the scalar slots, in order
        self.whole_places: list[int] = []  # the VGPRs written in inactive lanes, those included
        self.spare_sgpr = UNASSIGNED  # holds nothing, for use inside one expansion
        self.spare_vgpr = UNASSIGNED  # likewise; only if the function has AGPRs or vector spills
        self.spare_agprs: list[int] = []  # unused and within the budget: they serve as spill slots
        self.spills: list[Spill] = []
        self.spill_code: dict[Operation, list[Operation]] = {}  # what each one's run has become

    def new_registers(self, bank: int, count: int) -> list[int]:
        first = len(self.banks)
        made: list[int] = []
        for register in range(first, first + count):
            self.banks.append(bank)
            made.append(register)
        return made

    def operations(self) -> list[Operation]:
        """Those of all blocks, without the phis."""
        found: list[Operation] = []
        for block in self.blocks:
            found.extend(block.operations)
        return found

    def has_kind(self, kind: int) -> bool:
        for block in self.blocks:
            for operation in block.operations:
                if operation.kind == kind:
                    return True
        return False

    def clobbers(self) -> int:
        """The `clobbers` of all its operations together."""
        places = 0
        for block in self.blocks:
            for operation in block.operations:
                places |= operation.clobbers
        return places

    def new_block(self, depth: int) -> Block:
        self.blocks.append(Block(len(self.blocks), depth))
        return self.blocks[-1]
