"""What expansions need while one function is legalised: the builder, the target, the modes."""

from wavesmith.abi.arguments import system_of
from wavesmith.analysis import known_bits
from wavesmith.errors import Error
from wavesmith.ir import floats, values
from wavesmith.ir import opcodes as op
from wavesmith.ir.switches import has_denormal_mode
from wavesmith.ir.types import FLAT, FLOAT, I32, VOID, Type, integer
from wavesmith.ir.values import Access, Function, Module, Value
from wavesmith.machine.forms import shown_variant
from wavesmith.options import Options
from wavesmith.passes.legalise.survey import Survey
from wavesmith.rewrite.builder import Builder
from wavesmith.target.features import Feature
from wavesmith.target.instruction_set import form_name
from wavesmith.typed import Callable, Final, final

ORDERED: Final = op.READS | op.WRITES
_DISPATCH_PACKET_BYTES: Final = 64


@final
class Context:
    def __init__(self, function: Function, module: Module, options: Options) -> None:
        self.function = function
        self.module = module
        self.options = options
        self.target = options.target
        self.system = system_of(module, options)
        self.build = Builder(function.blocks[0])
        # By the id of a source value: the legal values that stand for it, as parts.py describes.
        self.parts: list[list[Value]] = [[]] * function.value_count
        self.early_dwords: dict[Value, list[Value]] = {}  # of those that other lanes may read
        self.inputs: dict[str, Value] = {}
        self.shared_ids: dict[str, Value] = {}  # work-item ids that a whole wave has in common
        self.symbols: dict[str, Value] = {}  # the ADDRESS of each global
        # By input: how many bytes from there on can always be read, and never change.
        self.readable = {"dispatch.ptr": _DISPATCH_PACKET_BYTES}
        self.has_frozen = False  # whether a computed integer has been frozen
        self.powers_of_two: dict[Value, Value] = {}  # that may be denormal, with their powers
        self.image_loads: list[Value] = []  # whose channels may be dropped one by one
        self.survey = Survey(function)
        self.has_halves = self.target.has(Feature.INSTS_16_BIT)
        # The mode of `float`. With a mixed or a dynamic one, neither holds.
        self.flushes_denormals = has_denormal_mode(function, "preserve-sign")
        self.keeps_denormals = has_denormal_mode(function, "ieee")

    def error(self, message: str) -> Error:
        """An error at the instruction that is being lowered."""
        line = self.build.line or self.function.line
        return Error(message, self.function.file, line, 1 if line else 0)

    def unsupported(self, what: str) -> Error:
        return self.error(f"unsupported {what}")

    def has(self, instruction: str) -> bool:
        return self.target.instruction(instruction) is not None

    def input(self, symbol: str, width: int, may_be_one: int = -1) -> Value:
        """Something that the wave is started with. `legalise` puts these first in the entry."""
        found = self.inputs.get(symbol)
        if found is None:
            found = self.inputs[symbol] = Value(op.INPUT, integer(width), [])
            found.symbol = symbol
            found.block = self.function.blocks[0]
            found.line = self.function.line
            known_bits.declare(found, may_be_one)
        return found

    def at_entry(self, make: Callable[[], Value]) -> Value:
        """Make a value in the entry block, where every path can share it."""
        here, entry = self.build.block, self.function.blocks[0]
        if here is entry:
            return make()
        self.build.block, terminator = entry, entry.body.pop()
        made = make()
        entry.body.append(terminator)
        self.build.block = here
        return made

    def number(self, type: Type, number: float) -> Value:
        return self.build.const(floats.from_number(type, number), 32 * type.dwords)

    def single(self, number: float) -> Value:
        return self.number(FLOAT, number)

    def machine(
        self,
        name: str,
        args: list[Value],
        type: Type = I32,
        modifiers: dict[str, int] | None = None,
        flags: int = 0,
        access: Access | None = None,
    ) -> Value:
        """One instruction. It is numbered unless its flags give it effects."""
        if not self.has(name):
            raise self.error(self.target.lacks(name))
        if modifiers and self.target.switches:
            form = form_name(name, shown_variant(modifiers))
            if self.target.instructions.withholder(form):
                raise self.error(self.target.lacks(form))
        made = Value(op.MACHINE, type, args)
        made.symbol = name
        made.modifiers = modifiers
        made.flags = flags
        made.access = access
        if flags & op.EFFECTS:
            return self.build.append(made)
        key = (name, tuple(args), tuple(modifiers.items()) if modifiers else None)
        return self.build.find(key) or self.build.record(key, made)

    def command(self, name: str, args: list[Value], flags: int = ORDERED) -> None:
        """An instruction that is only there for its effect."""
        self.machine(name, args, VOID, None, flags)

    def order_memory(self) -> Access:
        """Keep accesses on their own side of this point. It takes no instruction."""
        fence = self.build.append(Value(op.FENCE, VOID, []))
        fence.flags = op.EFFECTS
        fence.access = Access(FLAT, 0, 1)
        fence.access.ordering = values.MONOTONIC | values.ACQUIRE | values.RELEASE
        fence.access.scope = values.WAVEFRONT
        return fence.access

    def result(self, value: Value, index: int) -> Value:
        key = (op.RESULT, value, index)
        made = Value(op.RESULT, value.type.members[index], [value], index)
        return self.build.find(key) or self.build.record(key, made)


# Lowers one element of an operation: given the source operation and an element of each operand.
ElementHandler = Callable[[Context, Value, list[Value]], Value]
# Lowers a whole operation: given the source operation and the parts of each operand.
Handler = Callable[[Context, Value, list[list[Value]]], list[Value]]
