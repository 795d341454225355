"""Modules, functions, blocks and values.

There are no use lists. A pass that replaces a value sets its `replacement`, reads args through
`resolve`, and ends with `Function.sweep`, which rewrites every use and drops what is dead.
"""

from __future__ import annotations

from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones, signed
from wavesmith.ir.excerpts import quote_line
from wavesmith.ir.locations import Locations, text_line
from wavesmith.ir.types import I1, STRUCT, VOID, Type
from wavesmith.typed import Final, final, mypyc_attr

# Atomic orderings, as sets of ATOMIC, ACQUIRE and RELEASE.
NOT_ATOMIC: Final = 0
MONOTONIC: Final = 1
ACQUIRE: Final = 2
RELEASE: Final = 4
SEQUENTIAL: Final = 8

# Synchronisation scopes, narrowest first.
SINGLE_THREAD: Final = 0
WAVEFRONT: Final = 1
WORKGROUP: Final = 2
AGENT: Final = 3
SYSTEM: Final = 4

LOCAL_LINKAGES: Final = ("internal", "private")
DISCARDABLE: Final = ("internal", "private", "linkonce", "linkonce_odr", "available_externally")
REPLACEABLE: Final = ("weak", "linkonce")  # linkages: the linker may choose another definition

NOT_PRIVATE: Final = "noalias.addrspace"  # a note on a flat access that never reaches scratch
# Notes on a load to LDS that only the program waits for, and on the fences by which it does.
ASYNC: Final = "async"
ASYNC_MARK: Final = "async.mark"
ASYNC_WAIT: Final = "async.wait."  # and how many marks may stay open
# With a number, the note on an access that is to that variable alone. A call has it as a modifier.
LDS_VARIABLE: Final = "lds.variable."
UNFILLED: Final = "unfilled"  # on an LDS read in machine IR that no load to LDS may overlap
ONLY_LDS: Final = "amdgpu-synchronize-as:local"  # the note of a fence that orders LDS alone
HANDLE: Final = "runtime-handle"  # the attribute that names an enqueued kernel's variable
ALLOCATOR: Final = "__printf_alloc"  # what a call of OpenCL's `printf` comes to call
VA_ARG: Final = "llvm.va_arg"  # the instruction `va_arg` is held as a call of this
PAL_DOCUMENT: Final = "amdgpu.pal.metadata.msgpack"  # held with a character for each byte
SHADER_STAGES: Final = (
    "amdgpu_ls", "amdgpu_hs", "amdgpu_es", "amdgpu_gs", "amdgpu_vs", "amdgpu_ps", "amdgpu_cs",
)  # fmt: skip
HINT: Final = "hint"  # then the name of a request to the scheduler, and its operands

Scopes = frozenset[tuple[str, str]]  # alias scopes, each as its domain's name and its own
NO_SCOPES: Final[Scopes] = frozenset()


@final
@mypyc_attr(acyclic=True)
class Access:
    """How an operation touches memory."""

    def __init__(self, space: int, bits: int, align: int) -> None:
        self.space = space
        self.bits = bits
        self.align = align
        self.ordering = NOT_ATOMIC  # an atomic access has MONOTONIC, and maybe the other bits
        self.scope = SYSTEM
        self.one_space = False  # a "one-as" scope: it orders its own address space only
        self.volatile = False
        self.nontemporal = False
        self.invariant = False  # nothing in the kernel has written these bytes before
        self.notes: list[str] = []  # bare metadata, such as "amdgpu.no.fine.grained.memory"
        # `!alias.scope` and `!noalias`, as far as they hold for a whole call of the function.
        self.scopes = self.noalias = NO_SCOPES

    def take_scopes(self, site: CallSite | None) -> None:
        """Those of the intrinsic that makes it."""
        if site is not None:
            self.scopes, self.noalias = site.scopes, site.noalias

    def copy(self) -> Access:
        return self.resized(self.bits, self.align)

    def resized(self, bits: int, align: int) -> Access:
        """The same kind of access, for a part of the bytes or for more of them."""
        made = Access(self.space, bits, align)
        made.ordering = self.ordering
        made.scope = self.scope
        made.one_space = self.one_space
        made.volatile = self.volatile
        made.nontemporal = self.nontemporal
        made.invariant = self.invariant
        made.notes, made.scopes, made.noalias = self.notes, self.scopes, self.noalias
        return made


@final
class Attributes:
    """Of a function, a parameter, a result or a call. Bare words map to the empty string."""

    def __init__(self) -> None:
        self.words: dict[str, str] = {}  # "noalias", "align": "16", "memory": "none", and strings
        self.pointee: Type | None = None  # of byval, byref or sret


@final
class CallSite:
    """What a CALL or an ASM says beyond its args."""

    def __init__(self) -> None:
        self.convention = ""
        self.tail = ""  # "tail", "musttail" or "notail"
        self.attributes = Attributes()
        self.result = Attributes()
        self.parameters: list[Attributes] = []
        self.named = -1  # if the call's type is variadic, how many parameters that lists
        self.constraints = ""
        self.scopes = self.noalias = NO_SCOPES  # as an `Access` has them


@final
class Value:
    """An operation, a constant or an argument. opcodes.py says which fields each one uses."""

    def __init__(self, opcode: int, type: Type, args: list[Value], imm: int = 0) -> None:
        # What every pass reads comes first, so that compiled it spans few cache lines.
        self.op = opcode
        self.args = args
        self.flags = 0
        self.block: Block | None = None
        self.replacement: Value | None = None
        self.id = -1  # set by `Function.sweep`: a dense index for operations and arguments
        self.uses = 0  # set by `Function.sweep`
        self.line = 0  # of the text that it comes from; see `locations`
        self.type = type
        self.imm = imm
        self.zeros = 0  # legal form: the bits known to be 0
        self.sign_bits = 1  # legal form: how many of the top bits are known to be equal
        self.aux = VOID
        self.symbol = ""
        self.access: Access | None = None
        self.site: CallSite | None = None
        self.modifiers: dict[str, int] | None = None
        self.ulps = 0.0  # the error that !fpmath allows
        self.range: tuple[int, int] | None = None  # by !range, the least and most; never negative
        self.name = ""

    def __repr__(self) -> str:
        return f"<{op.NAMES[self.op]} {self.type.text} %{self.name or self.id}>"


def resolve(value: Value) -> Value:
    """Follow replacements to the value that stands for this one now."""
    last = value
    while last.replacement is not None:
        last = last.replacement
    while value.replacement is not None:
        following = value.replacement
        value.replacement = last
        value = following
    return last


def same_value(first: Value, second: Value) -> bool:
    """Whether they are one value, or constants that are written alike."""
    if first is second:
        return True
    if first.block is not None or second.block is not None or first.op != second.op:
        return False
    if first.type is not second.type or first.imm != second.imm or first.aux is not second.aux:
        return False
    if first.symbol != second.symbol or len(first.args) != len(second.args):
        return False
    return all(map(same_value, first.args, second.args))


def constant(type: Type, bits: int) -> Value:
    """With its known bits, which cover whole dwords unless it is a boolean."""
    made = Value(op.CONST, type, [], bits & ones(type.bits))
    width = 1 if type is I1 else (type.bits + 31) & ~31
    made.zeros = ones(width) ^ made.imm
    made.sign_bits = width - min(made.imm, made.zeros).bit_length()
    return made


def undefined(type: Type) -> Value:
    return Value(op.UNDEF, type, [])


@final
class Loop:
    """A natural loop."""

    def __init__(self, header: Block) -> None:
        self.header = header
        self.parent: Loop | None = None
        self.depth = 1
        self.last = header  # after `cfg.analyse`, the loop is the blocks from header to last

    def holds(self, block: Block) -> bool:
        return self.header.index <= block.index <= self.last.index

    def is_invariant(self, value: Value) -> bool:
        """Whether it is made outside the loop."""
        return value.block is None or not self.holds(value.block)


@final
class Block:
    """`preds` and `succs` have an entry for each edge, so a block may appear twice."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.phis: list[Value] = []
        self.body: list[Value] = []  # ends with the terminator
        self.preds: list[Block] = []
        self.succs: list[Block] = []
        # Set by `cfg.analyse`.
        self.index = -1
        self.dominator: Block | None = None
        self.dominated: list[Block] = []
        self.loop: Loop | None = None
        self.tree_start = 0  # the span of the block's subtree in a walk of the dominator tree
        self.tree_end = 0

    def append(self, value: Value) -> Value:
        value.block = self
        (self.phis if value.op == op.PHI else self.body).append(value)
        return value

    def dominates(self, other: Block) -> bool:
        return self.tree_start <= other.tree_start < self.tree_end

    def __repr__(self) -> str:
        return f"<block {self.name or self.index}>"


@final
class Function:
    """A definition, or a declaration if it has no blocks."""

    def __init__(self, name: str, result: Type) -> None:
        self.name = name
        self.result = result
        self.arguments: list[Value] = []
        self.blocks: list[Block] = []
        self.convention = ""
        self.linkage = ""
        self.visibility = ""
        self.section = ""
        self.align = 0
        self.space = 0  # of its address
        self.variadic = False
        self.attributes = Attributes()
        self.result_attributes = Attributes()
        self.parameters: list[Attributes] = []
        self.legal_parameters: list[Attributes] = []  # one for each dword, unless a kernel
        self.metadata: dict[str, list[str]] = {}  # flat nodes, such as reqd_work_group_size
        self.file = ""
        self.line = 0
        self.dynamic_lds = False  # whether it or a callee uses an LDS array of no size
        self.legal = False
        self.value_count = 0  # set by `sweep`

    @property
    def is_kernel(self) -> bool:
        return self.convention == "amdgpu_kernel" or self.convention == "spir_kernel"

    @property
    def is_shader(self) -> bool:
        return self.convention in SHADER_STAGES

    @property
    def is_entry(self) -> bool:
        """Whether the hardware starts it."""
        return self.is_kernel or self.is_shader

    def operations(self) -> list[Value]:
        found: list[Value] = []
        for block in self.blocks:
            found.extend(block.phis)
            found.extend(block.body)
        return found

    def error(self, message: str, value: Value | None = None) -> Error:
        line = text_line(value.line) if value is not None and value.line else self.line
        return Error(message, self.file, line, 1 if line else 0)

    def sweep(self) -> None:
        """Apply replacements, drop operations that nothing needs, count uses, and number.

        An operation that was made with no line takes that of a user, or of the one before it.
        """
        needed: list[Value] = []
        line = self.line
        for argument in self.arguments:
            argument.uses = 0
        for block in self.blocks:
            for value in block.phis:
                value.uses = 0
            for value in block.body:
                value.uses = 0
                line = value.line or line
                if value.flags & op.WRITES and value.replacement is None:
                    value.line = line
                    needed.append(value)
        while needed:
            user = needed.pop()
            args = user.args
            for position in range(len(args)):
                arg = args[position]
                if arg.replacement is not None:
                    arg = args[position] = resolve(arg)
                arg.uses += 1
                if arg.uses == 1 and arg.block is not None and not arg.flags & op.WRITES:
                    arg.line = arg.line or user.line
                    needed.append(arg)
        count = 0
        for argument in self.arguments:
            argument.id = count
            count += 1
        for block in self.blocks:
            block.phis = _needed(block.phis, count)
            block.body = _needed(block.body, count + len(block.phis))
            count += len(block.phis) + len(block.body)
        self.value_count = count


def _needed(values: list[Value], first: int) -> list[Value]:
    """Numbers them from `first` on."""
    kept: list[Value] = []
    for value in values:
        if value.uses or (value.flags & op.WRITES and value.replacement is None):
            value.id = first + len(kept)
            kept.append(value)
    return kept


@final
class Global:
    """A global variable; a declaration if it has no initial value."""

    def __init__(self, name: str, type: Type, space: int) -> None:
        self.name = name
        self.type = type
        self.space = space
        self.initial: Value | None = None
        self.constant = False
        self.linkage = ""
        self.visibility = ""
        self.section = ""
        self.align = 0
        self.address = -1  # in LDS, if `!absolute_symbol` fixes it
        self.line = 0


@final
class Alias:
    """Another name for the place `offset` bytes after `symbol`.

    A use of it becomes a use of that place. If the linker may replace it, it is declared instead.
    """

    def __init__(self, name: str, size: int, target: Value) -> None:
        self.name = name
        self.size = size  # 0 for a function
        self.target = target
        self.symbol = ""
        self.offset = 0
        self.linkage = ""
        self.visibility = ""
        self.line = 0


@final
class Module:
    def __init__(self, file: str, text: str = "") -> None:
        self.file = file
        self.text = text  # what it was read from, for messages that quote it
        self.locations = Locations(text)
        self.files = [(0, file)]  # if it was linked: how many lines precede each part, and its file
        self.triple = ""
        self.data_layout = ""
        self.functions: dict[str, Function] = {}
        self.globals: dict[str, Global] = {}
        self.aliases: dict[str, Alias] = {}  # the exported ones
        self.assembly: list[tuple[int, str]] = []  # each `module asm`, with its line
        self.has_varargs = False  # whether anything is variadic, or uses a `va_list`
        self.lds_users: list[str] = []  # the names that only this module's kernels may reach
        self.lines: dict[str, int] = {}  # of "triple", and of each flag
        self.flags: dict[str, str] = {}  # llvm.module.flags, such as amdhsa_code_object_version
        self.metadata: dict[str, list[list[str]]] = {}  # named lists, such as opencl.ocl.version
        self.in_hand: set[Function] | None = None  # if passes are to see only these definitions

    def definitions(self) -> list[Function]:
        found = [function for function in self.functions.values() if function.blocks]
        return found if self.in_hand is None else [each for each in found if each in self.in_hand]

    def add_text(self, file: str, text: str) -> int:
        """Gives the number of lines before it."""
        before = self.text.count("\n")
        self.text += text + "\n"
        self.files.append((before, file))
        self.locations.add_text(before, text)
        return before

    def place(self, error: Error) -> Error:
        """Make an error's line count within the linked file that has it."""
        if error.file == self.file and error.line > 0:
            before, error.file = [each for each in self.files if each[0] < error.line][-1]
            error.line -= before
            error.args = (error.message, error.file, error.line, error.column)
            quote_line(error, self.text.split("\n")[before : before + error.line])
        return error

    def declares(self, name: str) -> bool:
        return name in self.functions or name in self.globals

    def error(self, message: str, about: str) -> Error:
        line = self.lines.get(about, 0)
        return Error(message, self.file, line, 1 if line else 0)


def gep_steps(gep: Value) -> list[tuple[int, int]]:
    """Each index's position among the args, and its scale. A field is 0, and its offset."""
    type = gep.aux
    steps = [(1, type.size)] if len(gep.args) > 1 else []
    for position in range(2, len(gep.args)):
        if type.kind == STRUCT:
            field = gep.args[position].imm
            steps.append((0, type.offsets[field]))
            type = type.members[field]
        else:
            type = type.element
            steps.append((position, type.size))
    return steps


def displacement(gep: Value, numbers: list[int]) -> int:
    """The bytes that a `getelementptr` adds, given the bits of each of its operands."""
    steps = gep_steps(gep)
    return sum([by * (signed(numbers[n], gep.args[n].type.bits) if n else 1) for n, by in steps])
