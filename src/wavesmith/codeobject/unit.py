"""What the compiler hands over: the functions and variables of one module, as plain records."""

from wavesmith.codeobject.builder import ObjectBuilder
from wavesmith.codeobject.elf import Binding, Section, Visibility
from wavesmith.codeobject.identity import DEFAULT_VERSION, HSA
from wavesmith.codeobject.occupancy import extra_sgprs
from wavesmith.errors import Error
from wavesmith.ir.locations import Location, Subprogram
from wavesmith.mc.expressions import Expression
from wavesmith.mc.inst import Inst
from wavesmith.target.processors import Target
from wavesmith.typed import Any, Callable, Final, final, mypyc_attr

POINTER_SIZE: Final = 8


@final
@mypyc_attr(serializable=True)
class Label:
    """Its name is unique in the module. One that starts with `.L` stays out of the object file."""

    def __init__(self, name: str) -> None:
        self.name = name


@final
@mypyc_attr(serializable=True)
class Comment:
    def __init__(self, text: str) -> None:
        self.text = text


@final
@mypyc_attr(serializable=True)
class Align:
    """Pad with `s_nop` to a multiple of `size` bytes."""

    def __init__(self, size: int) -> None:
        self.size = size


@final
@mypyc_attr(serializable=True)
class Encoded:
    """A run of instructions, in a unit that is only for an object."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def size(self) -> int:
        return len(self.data)


# An `Inst` names its branch target or relocated literal in `expression`.
# `bytes` are instructions that inline assembly gave as numbers.
Line = Inst | Encoded | Label | Comment | Align | bytes


@final
class Linkage:
    """A symbol's name, and who else may see it."""

    def __init__(
        self, name: str, binding: int = Binding.GLOBAL, visibility: int = Visibility.DEFAULT
    ) -> None:
        self.name = name
        self.binding = binding
        self.visibility = visibility


@final
class Resources:
    """What a function uses. A kernel's include those of all that it calls."""

    def __init__(self) -> None:
        self.vgprs = 0  # each count is the highest register's number plus one
        self.agprs = 0
        self.sgprs = 0  # without vcc and the like
        self.uses_vcc = False
        self.uses_flat_scratch = False
        self.scratch_bytes = 0  # per work-item
        self.dynamic_stack = False
        self.lds_bytes = 0
        self.sgpr_spills = 0
        self.vgpr_spills = 0
        self.frame_bytes = 0  # its own part of the scratch memory

    def total_sgprs(self, target: Target) -> int:
        extra = extra_sgprs(target, self.uses_vcc, self.uses_flat_scratch, target.may_replay)
        return self.sgprs + extra


@final
@mypyc_attr(serializable=True)
class Argument:
    """`kind` is a `.value_kind`: by_value, global_buffer, dynamic_shared_pointer and so on."""

    def __init__(self, offset: int, size: int, kind: str) -> None:
        self.offset = offset
        self.size = size
        self.kind = kind
        self.metadata: dict[str, Any] = {}  # such as .name, .address_space and .pointee_align


@final
@mypyc_attr(serializable=True)
class Launch:
    """How a kernel or a shader is started, or what a function that shaders call needs of them."""

    def __init__(self) -> None:
        self.stage = "cs"
        self.is_kernel = True
        self.is_called = False
        self.inputs_placed = 0  # a pixel shader's, with a bit for each of the hardware's
        self.inputs_enabled = 0
        self.arguments: list[Argument] = []
        self.argument_alignment = 4  # the largest that an argument asks for
        self.uses_hidden_arguments = False
        self.old_layout = False  # whether those are version 4's
        self.optional_hidden: list[str] = []  # those it needs from `printf_buffer` on
        self.max_group_size = 1024
        self.settings: dict[str, int] = {}  # of the descriptor: inputs to enable, float modes
        self.metadata: dict[str, Any] = {}  # such as .reqd_workgroup_size and .language


@final
class Function:
    def __init__(
        self, linkage: Linkage, body: list[Line], resources: Resources, launch: Launch | None = None
    ) -> None:
        self.linkage = linkage
        self.body = body
        self.resources = resources
        self.launch = launch
        self.alignment = 4
        self.section = ""
        self.subprogram: Subprogram | None = None  # if it has debug information
        self.locations: dict[int, Location] = {}  # by index in `body`; each holds until the next


@final
class Variable:
    """`data` may be shorter than `size`; the rest is zeros."""

    def __init__(
        self, linkage: Linkage, size: int, alignment: int, constant: bool, data: bytes = b""
    ) -> None:
        self.linkage = linkage
        self.size = size
        self.alignment = alignment
        self.constant = constant
        self.data = data
        self.pointers: dict[int, Expression] = {}  # by offset, the addresses that it holds
        self.section = ""


@final
class Unit:
    def __init__(self, target: Target, version: int = DEFAULT_VERSION) -> None:
        self.target = target
        self.version = version  # of the code object
        self.system = HSA
        # The front end's metadata for PAL: as MessagePack, or in the oldest form.
        self.pal_document = b""
        self.pal_registers: dict[int, int] | None = None
        self.has_text = True  # or else some of its lines are `Encoded`
        self.assembly = ""  # the module's own, which comes first
        self.assemble: Callable[[ObjectBuilder], object] | None = None  # puts that in an object
        self.functions: list[Function] = []
        self.variables: list[Variable] = []
        self.externals: list[Linkage] = []  # only the weak, hidden and protected ones need be here
        self.aliases: list[tuple[Linkage, int | Expression, int]] = []  # each with its size
        self.sections: dict[str, Section] = {}  # those that functions and variables name
        self.link_error: Error | None = None  # why it cannot be a code object by itself
        self.metadata: dict[str, Any] = {}  # such as amdhsa.printf
