"""The steps that every kind of form is built from: slots, modifiers and fixed bits."""

from wavesmith.target.catalog import Processor
from wavesmith.target.features import Feature
from wavesmith.target.fields import NO_FIELD, Field
from wavesmith.target.instructions import Form, Instruction, Slot
from wavesmith.target.layouts import Layouts
from wavesmith.target.modifiers import Modifier, Syntax
from wavesmith.target.operands import Immediates, Kind, OperandType, ValueType
from wavesmith.target.registers import VCC, Bank, hardware_codes
from wavesmith.target.table import by_name
from wavesmith.typed import Final, final

WRITABLE: Final = Bank.SCALAR & ~Bank.STATUS

# The operands of a row that are no registers.
IMMEDIATE_KINDS: Final = {name: kind for name, kind in by_name(Kind).items() if kind >= Kind.HEX}
IMMEDIATE_KINDS.update(imm=Kind.IMMEDIATE, label=Kind.PC_RELATIVE)

# What a prefix such as `v:` leaves of the banks and immediates that the format would allow.
_RESTRICTIONS: Final = {
    "": (-1, Immediates.LITERAL),
    "n": (-1, Immediates.LITERAL),
    "v": (Bank.VGPR | Bank.LDS_DIRECT, Immediates.NONE),
    "s": (Bank.SCALAR | Bank.LDS_DIRECT, Immediates.LITERAL),
    "r": (Bank.SCALAR, Immediates.NONE),
    "i": (-1, Immediates.INLINE),
    "null": (Bank.NULL, Immediates.NONE),
    "m": (Bank.M0, Immediates.INLINE),
}

_PACKED_SIXES: Final = "16xb6"  # two such loads lie side by side, so either may start anywhere
_CACHE_POLICY: Final = ("glc", "sc0", "slc", "nt", "dlc", "scc", "sc1", "th")


@final
class Chip:
    """What forms depend on beyond their row, and the parts that they share."""

    def __init__(self, processor: Processor, wave_size: int) -> None:
        self.processor = processor
        self.wave_size = wave_size
        self.layouts = Layouts(processor)
        self.codes = hardware_codes(processor)
        self._types: dict[tuple[int, str, int, int], OperandType] = {}

    def has(self, feature: int) -> bool:
        return self.processor.has(feature)

    def operand_type(self, kind: int, value: str, banks: int, immediates: int) -> OperandType:
        key = (kind, value, banks, immediates)
        found = self._types.get(key)
        if found is None:
            aligned = self.has(Feature.ALIGNED_VGPRS) and value != _PACKED_SIXES
            made = OperandType(kind, ValueType(value), banks, immediates, aligned)
            found = self._types.setdefault(key, made)
        return found


def value_name(token: str) -> str:
    """The type in a row's operand, without its `+` and its prefix."""
    return token.lstrip("+").rpartition(":")[2]


@final
class FormBuilder:
    """Adds one form to an instruction."""

    def __init__(
        self, chip: Chip, instruction: Instruction, variant: int, encoding: str, layouts: str
    ) -> None:
        self.chip = chip
        self.layout = chip.layouts.get(layouts)
        self.form = Form(instruction, variant, encoding, self.layout)
        for name in ("tag", "escape"):
            if self.layout.has(name):
                self.fix(name, 0)

    def finish(self, opcode: int, suffix: str = "") -> None:
        self.fix("op", opcode)
        self.form.mnemonic += suffix
        modifiers = self.form.modifiers.values()
        self.form.required_modifiers = [each.name for each in modifiers if each.required]
        self.form.instruction.forms.append(self.form)

    def fix(self, field: str, value: int) -> None:
        self.layout.field(field).insert(self.form.words, value)

    def result(self, name: str, token: str, banks: int, field: str = "") -> Slot:
        slot = self._register(name, token, Kind.REGISTER, banks, Immediates.NONE, field)
        slot.is_result = True
        slot.tied = token[0] == "+"
        self.form.result_count += 1
        return slot

    def source(
        self, name: str, token: str, banks: int, immediates: int = Immediates.NONE, field: str = ""
    ) -> Slot:
        return self._register(name, token, Kind.REGISTER, banks, immediates, field)

    def address(self, name: str, token: str, banks: int, immediates: int = Immediates.NONE) -> Slot:
        return self._register(name, token, Kind.MEMORY, banks, immediates, "")

    def implied_vcc(self, name: str, is_result: bool, is_optional: bool) -> None:
        """A lane mask that has no field, and so must be vcc."""
        if is_result:
            slot = self.result(name, "lanes", Bank.SPECIAL, "-")
        else:
            slot = self.source(name, "lanes", Bank.SPECIAL, field="-")
        slot.fixed = VCC
        slot.optional = is_optional

    def immediate(self, name: str, token: str) -> Slot:
        operand_type = self.chip.operand_type(IMMEDIATE_KINDS[token], "u32", 0, Immediates.NONE)
        return self._add(name, operand_type, self.layout.field(name))

    def _register(
        self, name: str, token: str, kind: int, banks: int, immediates: int, field: str
    ) -> Slot:
        """A slot in the field of its own name, unless `field` names another or is `-`."""
        prefix, _, value = token.lstrip("+").rpartition(":")
        if prefix == "k":
            banks, immediates, field = 0, Immediates.ONLY_LITERAL, "-"
        elif prefix == "a":
            banks, immediates = Bank.AGPR, Immediates.NONE
        else:
            banks &= _RESTRICTIONS[prefix][0]
            immediates &= _RESTRICTIONS[prefix][1]
        if value == "lanes":
            value = f"b{self.chip.wave_size}"
        field = field or name
        place = self.layout.field(field) if self.layout.has(field) else NO_FIELD
        return self._add(name, self.chip.operand_type(kind, value, banks, immediates), place)

    def _add(self, name: str, operand_type: OperandType, field: Field) -> Slot:
        slot = Slot(name, operand_type, field, False)
        self.form.slots.append(slot)
        return slot

    def modifier(self, name: str, syntax: int, default: int = 0, field: str = "") -> Modifier:
        return self._add_modifier(Modifier(name, syntax, self.layout.field(field or name), default))

    def _add_modifier(self, modifier: Modifier) -> Modifier:
        self.form.modifiers[modifier.name] = modifier
        if modifier.default:
            modifier.field.insert(self.form.words, modifier.default)
        return modifier

    def optional(self, name: str, syntax: int = Syntax.FLAG) -> None:
        """A modifier, if this processor's layout has its field."""
        if self.layout.has(name):
            self.modifier(name, syntax)

    def forced(self, name: str, syntax: int, bit: int) -> None:
        """A modifier whose lowest bit is always `bit`, since that bit tells forms apart."""
        whole = self.layout.field(name)
        whole.insert(self.form.words, bit)
        modifier = Modifier(name, syntax, whole.only(~1, bit), bit)
        modifier.maximum = whole.mask
        modifier.always_printed = modifier.required = bit != 0
        self.form.modifiers[name] = modifier

    def mask(self, name: str, allowed: int) -> None:
        """A modifier with a bit for each source in `allowed`, written on the operands."""
        if allowed and self.layout.has(name):
            self._add_modifier(Modifier(name, Syntax.HIDDEN, self.layout.part(name, allowed)))

    def bit_list(
        self, name: str, positions: list[int], default: int = 0, allowed: int = -1
    ) -> Modifier:
        """A modifier written as a list, whose elements are the bits at `positions`."""
        field = self.layout.part(name, allowed & sum({1 << position for position in positions}))
        modifier = self._add_modifier(Modifier(name, Syntax.BITS, field, default))
        modifier.positions = positions
        return modifier

    def cache_policy(self, atomic: bool = False, returning: bool = False) -> None:
        """The cache bits. Of an atomic, the first of them says whether it returns."""
        for name in _CACHE_POLICY:
            syntax = Syntax.TEMPORAL_HINT if name == "th" else Syntax.FLAG
            if atomic and name in ("glc", "sc0", "th") and self.layout.has(name):
                self.forced(name, syntax, int(returning))
            else:
                self.optional(name, syntax)
        self.optional("scope", Syntax.SCOPE)
        self.optional("nv")
