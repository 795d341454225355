"""Set the top bits of the VGPRs that each instruction names, where there are more than 256.

The mode is 0 at every branch, call and return, and so wherever a jump arrives. In between, one
`s_set_vgpr_msb` serves as many instructions as it can: bits that none has needed yet are still free
to take what a later one needs.
"""

from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.machine.concrete import slot_operands
from wavesmith.mc.high_vgprs import (
    MODE_BITS,
    MODE_REGISTER_SHIFT,
    NO_FIELD,
    SET_MODE,
    from_mode_register,
    shifts_of,
    top_bits,
)
from wavesmith.passes.finish.build import control, field_of_mode, is_declared
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import VGPR0
from wavesmith.typed import final


def name_high_vgprs(function: MachineFunction) -> None:
    if not function.target.has(Feature.HIGH_VGPRS):
        return
    targets = {each.target for each in function.operations() if each.target is not None}
    setter = _Setter(function.target)
    for block in function.blocks:
        if block in targets:
            setter.need(0, MODE_BITS)
        operations = block.operations
        setter.output = block.operations = []
        for operation in operations:
            setter.add(operation)
    setter.need(0, MODE_BITS)  # a shader may run on
    previous = 0
    for setting in setter.settings:
        mode = setting.sources[0].place
        setting.sources[0].place, previous = previous << 8 | mode, mode


@final
class _Setter:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.output: list[Operation] = []
        self.settings: list[Operation] = []
        self.mode = 0
        self.used = MODE_BITS  # the bits that the last setting can no longer change
        self.follows_setreg = False

    def add(self, operation: Operation) -> None:
        form, flags = operation.form, operation.flags
        if form is None:
            self.output.append(operation)
            return
        field = field_of_mode(operation)
        if operation.name == "s_endpgm":
            self.mode, self.used = 0, MODE_BITS
        elif flags & Flag.BRANCH or field:
            self.need(0, MODE_BITS)
        elif not flags & Flag.SALU:
            mode = mask = 0
            for operand, shift in zip(slot_operands(operation), shifts_of(form), strict=True):
                if operand.size and operand.place >= VGPR0 and shift != NO_FIELD:
                    mode |= top_bits(operand.place) << shift
                    mask |= 3 << shift
            self.need(mode, mask)
        self.output.append(operation)
        self.follows_setreg = field != 0 and is_declared(operation, "setreg")
        if self.follows_setreg and _may_change_mode(operation, field):
            self._set(0)

    def need(self, mode: int, mask: int) -> None:
        wrong = (self.mode ^ mode) & mask
        if wrong & self.used:
            self._set(self.mode ^ wrong)
        elif wrong:
            self.settings[-1].sources[0].place = self.mode = self.mode ^ wrong
        self.used |= mask

    def _set(self, mode: int) -> None:
        if self.follows_setreg:  # or the two would run together
            self.output.append(control(self.target, "s_nop", 0))
        self.settings.append(control(self.target, SET_MODE, mode))
        self.output.append(self.settings[-1])
        self.mode, self.used, self.follows_setreg = mode, 0, False


def _may_change_mode(setreg: Operation, field: int) -> bool:
    """By an erratum the value's own bits become the mode, whichever field it is meant for."""
    value = setreg.sources[1]
    is_covered = field >> MODE_REGISTER_SHIFT & MODE_BITS != 0
    return is_covered or value.size > 0 or from_mode_register(value.literal) != 0
