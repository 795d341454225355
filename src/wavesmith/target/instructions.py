"""What an instruction is on one processor: its flags, and its forms with their slots and fields.

These are plain records. `table.py` reads the rows that they are made from, and the modules
under `forms/` derive each row's forms.
"""

from wavesmith.target.fields import Field
from wavesmith.target.images import ImageOperation
from wavesmith.target.layouts import Layout
from wavesmith.target.modifiers import Modifier
from wavesmith.target.operands import OperandType
from wavesmith.target.registers import NO_CODE, OFF
from wavesmith.typed import Final, final

FIRST_Y_ONLY: Final = 16  # dual opcodes from here on can only be the second half of a short pair


@final
class Flag:
    """The bits of `Instruction.flags`. A row names them in lower case."""

    # The unit that runs it. The row's format gives these.
    SALU: Final = 1 << 0  # with program control
    VALU: Final = 1 << 1
    SMEM: Final = 1 << 2
    LDS: Final = 1 << 3
    BUFFER: Final = 1 << 4
    FLAT: Final = 1 << 5  # flat_* alone, which may reach LDS or memory
    GLOBAL: Final = 1 << 6
    SCRATCH: Final = 1 << 7
    IMAGE: Final = 1 << 8
    VMEM: Final = BUFFER | FLAT | GLOBAL | SCRATCH | IMAGE
    EXPORT: Final = 1 << 9
    LDS_DIRECT: Final = 1 << 10  # a parameter load, which is counted with the exports
    SAMPLES: Final = 1 << 11  # an image instruction that goes through the sampler

    LOADS: Final = 1 << 12
    STORES: Final = 1 << 13
    ATOMIC: Final = 1 << 14  # also has LOADS and STORES
    BRANCH: Final = 1 << 15  # may not go on to the next instruction
    SIDE_EFFECTS: Final = 1 << 16  # beyond its results and the memory that it stores to
    COMMUTATIVE: Final = 1 << 17  # in its first two sources
    TRANSCENDENTAL: Final = 1 << 18
    MATRIX: Final = 1 << 19
    COMPARE: Final = 1 << 20  # v_cmp and v_cmpx
    PACKED: Final = 1 << 21  # in the VOP3P format
    DOT: Final = 1 << 22
    CROSS_LANE: Final = 1 << 23
    DOUBLE: Final = 1 << 24  # a vector instruction with an f64 operand
    EARLY_CLOBBER: Final = 1 << 25  # the result may not overlap a source
    ONE_CONSTANT: Final = 1 << 26  # one constant-bus read, whatever the processor allows

    # Operands that have no slot.
    READS_SCC: Final = 1 << 27
    WRITES_SCC: Final = 1 << 28
    READS_VCC: Final = 1 << 29
    READS_EXEC: Final = 1 << 30
    WRITES_EXEC: Final = 1 << 31
    READS_M0: Final = 1 << 32
    WRITES_M0: Final = 1 << 33

    # Copies between memory and LDS that only the program itself waits for.
    ASYNCHRONOUS: Final = 1 << 34  # a lane at a time, under asynccnt
    TENSOR: Final = 1 << 35  # a tile at a time, under tensorcnt

    WITHDRAWN: Final = 1 << 36  # LLVM's assembler takes it, but the processor's manual lacks it


@final
class Variant:
    """Which of an instruction's forms this is."""

    GENERAL: Final = 0  # the only form; or _e64; or, of an atomic, the one that returns nothing
    E32: Final = 1
    SDWA: Final = 2
    DPP: Final = 3
    DPP8: Final = 4
    E64_DPP: Final = 5
    E64_DPP8: Final = 6
    RETURNING: Final = 7  # an atomic with a result; its glc, sc0 or th bit is set by default
    TO_LDS: Final = 8  # a load with the `lds` modifier, which has no register result
    DUAL: Final = 9
    LONG_DUAL: Final = 10
    COUNT: Final = 11


@final
class Slot:
    """One operand of a form."""

    def __init__(self, name: str, operand_type: OperandType, field: Field, is_result: bool):
        self.name = name  # of the field: vdst, src0, vaddr...
        self.type = operand_type
        self.field = field
        self.is_result = is_result
        self.tied = False  # a result that is also read
        self.fixed = NO_CODE  # the only operand allowed, for the implied vcc of a short form
        self.source = -1  # its bit in the neg, abs, sext and op_sel masks; 3 for a vector result
        self.allows_neg = False
        self.allows_abs = False
        self.allows_sext = False
        self.is_half = False  # a 16-bit VGPR operand whose op_sel bit picks v.l or v.h
        self.optional = False  # assembly may leave it out: it is then `fixed`, or zero
        self.variable = False  # `Inst.dwords` gives its width, which other operands decide
        # An operand that has a code of its own in this field: OFF, or the vcc of an SDWA compare.
        self.off_operand = OFF
        self.off_code = NO_CODE


@final
class Form:
    """One way to encode an instruction. Results come first in `slots`, in assembly order."""

    def __init__(self, instruction: "Instruction", variant: int, encoding: str, layout: Layout):
        self.instruction = instruction
        self.variant = variant
        self.encoding = encoding  # the layout's name: sop2, vop2, vop3, vop3p, ds, mubuf...
        self.layout = layout
        self.size = layout.size  # in bytes, without a literal
        self.mnemonic = instruction.mnemonic  # with its suffix, as printed
        self.slots: list[Slot] = []
        self.result_count = 0
        self.modifiers: dict[str, Modifier] = {}  # in the order in which they are printed
        self.required_modifiers: list[str] = []  # those that assembly must write
        self.words = [0, 0, 0, 0, 0]  # the encoding with no operands and default modifiers
        self.addressing = 0  # an `Addressing` constant
        self.address_count = 0  # of an image form: the slots of its address, from the second on
        self.halves: list[Form] = []  # of a dual form: X and Y, whose slots it has in turn

    def slot_index(self, name: str) -> int:
        """Where the slot of this name is, or -1."""
        for index, slot in enumerate(self.slots):
            if slot.name == name:
                return index
        return -1

    @property
    def loads_to_lds(self) -> bool:
        """Whether it is a load from memory whose result goes to LDS, at an address in m0."""
        flags = self.instruction.flags
        is_load = flags & (Flag.LOADS | Flag.ATOMIC | Flag.ASYNCHRONOUS) == Flag.LOADS
        return is_load and flags & Flag.VMEM != 0 and not self.result_count

    @property
    def is_withdrawn(self) -> bool:
        last = self.halves[1] if self.halves else self
        return (self.instruction.flags | last.instruction.flags) & Flag.WITHDRAWN != 0

    def __repr__(self) -> str:
        return f"<Form {self.mnemonic} {', '.join([slot.name for slot in self.slots])}>"


@final
class Addressing:
    """How a memory form's address operands and modifiers depend on each other."""

    NONE: Final = 0
    SCALAR: Final = 1
    BUFFER: Final = 2
    GLOBAL: Final = 3
    SCRATCH: Final = 4
    IMAGE: Final = 5
    EXPORT: Final = 6


@final
class Instruction:
    """An operation as one processor has it."""

    def __init__(self, name: str, mnemonic: str, flags: int) -> None:
        self.name = name  # the same on every generation
        self.mnemonic = mnemonic  # this processor's spelling
        self.aliases: list[str] = []  # others that it takes
        self.flags = flags
        self.twin = ""  # the name of the instruction with its first two sources exchanged
        self.passes = 0  # of a matrix instruction: see `Timings.matrix_cycles`
        self.hazard_kinds: list[str] = []  # as its row declares them, for `hazards.py`
        self.image: ImageOperation | None = None
        self.forms: list[Form] = []  # the general one first
        self.dual_opcode = NO_CODE  # in a dual-issue pair
        self.long_dual_opcode = NO_CODE  # in a VOPD3 pair

    @property
    def general(self) -> Form:
        return self.forms[0]

    def passes_for(self, factor_dwords: int) -> int:
        """An f8f6f4 product takes half of them unless its wider factor has 8-bit elements."""
        is_narrow = self.name.endswith("_f8f6f4") and factor_dwords < 8
        return self.passes // 2 if is_narrow else self.passes

    def form(self, variant: int, address_count: int = 0) -> Form | None:
        for form in self.forms:
            if form.variant == variant and address_count in (0, form.address_count):
                return form
        return None

    def __repr__(self) -> str:
        return f"<Instruction {self.name}>"
