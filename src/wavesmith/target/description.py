"""`wavesmith.describe`: what a processor has, as read-only records of names and numbers."""

from types import MappingProxyType
from typing import NamedTuple

from wavesmith.errors import Error
from wavesmith.interrupts import interruptible
from wavesmith.lazy import cached_property
from wavesmith.target import classes
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Instruction
from wavesmith.target.operands import Immediates, Kind, OperandType
from wavesmith.target.processors import Target, get_target
from wavesmith.target.registers import BANK_OF, FILES, NO_CODE, SCC, Bank
from wavesmith.target.table import by_name
from wavesmith.typed import Mapping

_LIMITS = (
    *("wave_size", "max_waves", "addressable_sgprs", "addressable_vgprs", "addressable_agprs"),
    *("total_vgprs", "vgpr_granule", "lds_bytes", "lds_granule", "constant_bus_limit"),
    *("compute_units", "multiprocessors"),
)
_KINDS = {kind: name for name, kind in by_name(Kind).items()}
_IMMEDIATES = {bits: name for name, bits in by_name(Immediates).items()}
_FLAGS = {name: bit for name, bit in by_name(Flag).items() if bit.bit_count() == 1}


class RegisterInfo(NamedTuple):
    name: str
    bits: int
    base_class: str


class ClassInfo(NamedTuple):
    name: str
    bits: int
    order: int | None  # None if it is no register's base class
    registers: tuple[str, ...]


class OperandTypeInfo(NamedTuple):
    kind: str
    value: str  # f32, 2xf16...; empty for the immediate kinds
    register_class: str  # empty if it takes no register
    immediates: str


class OperandInfo(NamedTuple):
    name: str
    is_result: bool
    type: OperandTypeInfo


class FormInfo(NamedTuple):
    mnemonic: str
    encoding: str
    size: int  # in bytes, without a literal
    operands: tuple[OperandInfo, ...]
    modifiers: tuple[str, ...]


class InstructionInfo(NamedTuple):
    name: str
    mnemonic: str
    flags: tuple[str, ...]
    twin: str
    forms: tuple[FormInfo, ...]


@interruptible
def describe(mcpu: str, mattr: str = "") -> "Description":
    """What a processor has: its features, limits, registers, operand types and instructions."""
    if not isinstance(mcpu, str) or not isinstance(mattr, str):
        raise Error("mcpu and mattr must each be a str, such as 'gfx942' and '-xnack'")
    return Description(get_target(mcpu, mattr))


class Description:
    """One processor. Each part is worked out when it is first asked for."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._operand_types: dict[OperandType, OperandTypeInfo] = {}

    @property
    def name(self) -> str:
        return self._target.name

    @property
    @interruptible
    def features(self) -> tuple[str, ...]:
        return tuple(name for name, on in by_name(Feature).items() if self._target.has(on))

    @property
    @interruptible
    def limits(self) -> Mapping[str, int]:
        return MappingProxyType({name: getattr(self._target, name) for name in _LIMITS})

    @property
    @interruptible
    def registers(self) -> tuple[RegisterInfo, ...]:
        table = classes.base_classes()
        found = [(name, table.of(register)) for register, name in self._register_names.items()]
        return tuple(RegisterInfo(name, base.bits, base.name) for name, base in found)

    @property
    @interruptible
    def register_classes(self) -> tuple[ClassInfo, ...]:
        names = self._register_names
        found = []
        for each in classes.register_classes():
            members = tuple(names[register] for register in each.registers() if register in names)
            order = None if each.order == classes.NO_ORDER else each.order
            if members:
                found.append(ClassInfo(each.name, each.bits, order, members))
        return tuple(found)

    @property
    @interruptible
    def operand_types(self) -> tuple[OperandTypeInfo, ...]:
        forms = [form for instruction in self.instructions for form in instruction.forms]
        return tuple(sorted({operand.type for form in forms for operand in form.operands}))

    @property
    @interruptible
    def instructions(self) -> tuple[InstructionInfo, ...]:
        return self._instructions

    @interruptible
    def instruction(self, name: str) -> InstructionInfo:
        """By this processor's mnemonic, or else by the name that all generations share."""
        found = self._target.instructions.spelled(name) or self._target.instruction(name)
        if found is None:
            raise Error(f"{self.name} has no instruction {name}")
        return self._instruction_info(found)

    @interruptible
    def base_class(self, register: str) -> str:
        """Of a register such as `v[2:3]`. A virtual one, such as `%7`, is an error."""
        index = classes.FIRST_VIRTUAL if register.startswith("%") else self._indices.get(register)
        if index is None:
            raise Error(f"{self.name} has no register {register}")
        return classes.base_classes().of(index).name

    @cached_property
    def _register_names(self) -> dict[int, str]:
        present = filter(self._has_register, classes.base_classes().registers())
        return {register: classes.physical_register_name(register) for register in present}

    @cached_property
    def _indices(self) -> dict[str, int]:
        # A name that has several widths, such as null, stands for the narrowest.
        return {name: register for register, name in reversed(self._register_names.items())}

    @cached_property
    def _instructions(self) -> tuple[InstructionInfo, ...]:
        return tuple(map(self._instruction_info, self._target.instructions.usable()))

    def _has_register(self, register: int) -> bool:
        number, shape = classes.register_parts(register)
        if number == SCC:
            return shape == 1
        if shape in (classes.LOW_HALF, classes.HIGH_HALF):
            shape = 1
            if not self._target.has(Feature.INSTS_16_BIT):
                return False
        last = number + shape - 1 if BANK_OF[number] in FILES else number
        return BANK_OF[number] == Bank.PSEUDO or self._target.codes[last] != NO_CODE

    def _instruction_info(self, instruction: Instruction) -> InstructionInfo:
        flags = tuple(name for name, bit in _FLAGS.items() if instruction.flags & bit)
        forms = tuple(self._form_info(form) for form in instruction.forms)
        return InstructionInfo(
            instruction.name, instruction.mnemonic, flags, instruction.twin, forms
        )

    def _form_info(self, form: Form) -> FormInfo:
        operands = tuple(
            OperandInfo(slot.name, slot.is_result, self._type_info(slot.type))
            for slot in form.slots
        )
        modifiers = tuple(modifier.spelling for modifier in form.modifiers.values())
        return FormInfo(form.mnemonic, form.encoding, form.size, operands, modifiers)

    def _type_info(self, operand: OperandType) -> OperandTypeInfo:
        if operand not in self._operand_types:
            register_class = operand.register_class
            self._operand_types[operand] = OperandTypeInfo(
                _KINDS[operand.kind],
                operand.value.name if operand.is_register else "",
                "" if register_class is None else register_class.name,
                _IMMEDIATES[operand.immediates],
            )
        return self._operand_types[operand]
