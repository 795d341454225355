"""The START operation, and the values that hardware or a caller provides through it."""

from wavesmith.abi.arguments import HIDDEN_INPUTS, PRELOADED_DWORD
from wavesmith.abi.convention import SCALAR_INPUTS, WORKITEM_IDS, WORKITEM_INPUTS
from wavesmith.abi.kernel_start import PRELOADED, WORKGROUP_INPUTS, KernelStart
from wavesmith.ir.types import CONSTANT
from wavesmith.ir.values import Access
from wavesmith.machine import code
from wavesmith.machine.code import Operation
from wavesmith.machine.places import bank_at
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.emitter import Emitter
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.target.features import Feature
from wavesmith.target.registers import PRIVATE_BASE, SCRATCH_BASE, SHARED_BASE, TTMP0, VGPR0
from wavesmith.typed import Final, final

PACKED_IDS: Final = "workitem.ids"

_APERTURES: Final = {"shared.base": SHARED_BASE, "private.base": PRIVATE_BASE}
_ID_BITS: Final = 10
_GROUP_X: Final = TTMP0 + 9
_GROUP_Y_AND_Z: Final = TTMP0 + 7
_PLACE_IN_CLUSTER: Final = TTMP0 + 6
_CLUSTER_NUMBER: Final = 28 | 6 << 6 | 3 << 11  # a field of IB_STS2; 0 outside any cluster
_WAVE_ID: Final = TTMP0 + 8
_WAVE_FIELD: Final = 5 << 16 | 25  # its width and first bit


def load_constant(emitter: Emitter, address: list[int], offset: int, dwords: int) -> list[int]:
    """A scalar load of one or two dwords that never change."""
    form = emitter.find("s_load_dword" if dwords == 1 else "s_load_dwordx2").general
    unit = 1 if emitter.target.has(Feature.SCALAR_BYTE_OFFSETS) else 4
    load = emitter.emit(form, [address, []], {"offset": offset // unit})
    load.access = Access(CONSTANT, 32 * dwords, 4)
    load.access.invariant = True
    return load.results[0].registers


@final
class Inputs:
    """Each input is made once, when first asked for, so ask for all in the first block."""

    def __init__(self, rules: RuleSelector, hidden_offset: int, kernel_id: int) -> None:
        self.rules = rules
        self.emitter = emitter = rules.emitter
        self.target = emitter.target
        self.machine = emitter.function
        self.hidden_offset = hidden_offset  # of a kernel's hidden arguments
        self.kernel_id = kernel_id  # for tables of LDS addresses, or -1
        self.start = emitter.append(Operation(code.START, [], []))
        self.only: dict[str, tuple[int, int]] | None = None  # for graphics: all places and sizes
        self._made: dict[str, list[int]] = {}
        self._kernel = KernelStart(self.target, self.machine.inputs, self.machine.preloaded_dwords)

    def receive(self, place: int, dwords: int = 1) -> list[int]:
        bank = bank_at(place)
        registers = self.machine.new_registers(bank, dwords)
        self.start.results.append(code.virtual(registers, bank, place))
        return registers

    def of(self, name: str) -> list[int]:
        """The input's dwords; none if this function cannot have it."""
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def _make(self, name: str) -> list[int]:
        if name in WORKGROUP_INPUTS and self.target.has(Feature.ARCHITECTED_SGPRS):
            return self._architected_group_id(WORKGROUP_INPUTS.index(name))
        if name == "wave.id":
            return self.emitter.run(
                "s_bfe_u32", dw.registers_at(_WAVE_ID), dw.constant(_WAVE_FIELD)
            )
        if name == "cluster.place":
            return self.emitter.run("s_mov_b32", dw.registers_at(_PLACE_IN_CLUSTER))
        if name == "cluster.number":
            return self.emitter.run("s_getreg_b32", dw.constant(_CLUSTER_NUMBER))
        if name == "private.base" and self.target.has(Feature.GLOBAL_SCRATCH):
            return self.emitter.run("s_mov_b64", dw.registers_at(SCRATCH_BASE, 2))
        if name in _APERTURES and self.target.has(Feature.APERTURE_REGISTERS):
            # Read as one dword, the register gives its low half, which is zero.
            return self.emitter.run("s_mov_b64", dw.registers_at(_APERTURES[name], 2))[1:]
        if self.only is not None:
            return self.receive(*self.only[name]) if name in self.only else []
        if name == PACKED_IDS:
            return self._packed_ids()
        if name in WORKITEM_INPUTS:
            return self._workitem_id(WORKITEM_INPUTS.index(name))
        if name in HIDDEN_INPUTS:
            offset, dwords = HIDDEN_INPUTS[name]
            return load_constant(self.emitter, self.of("implicitarg.ptr"), offset, dwords)
        return self._from_hardware(name) if self.machine.is_kernel else self._from_caller(name)

    def _from_hardware(self, name: str) -> list[int]:
        if name == "implicitarg.ptr":
            return self.rules.plus(self.of("kernarg.ptr"), self.hidden_offset)
        if name == "lds.kernel.id" and self.kernel_id >= 0:
            return dw.constant(self.kernel_id)
        if name.startswith(PRELOADED_DWORD):
            index = int(name[len(PRELOADED_DWORD) :])
            if index < self.machine.preloaded_dwords:
                return self.receive(self._kernel.places[PRELOADED] + index)
            return load_constant(self.emitter, self.of("kernarg.ptr"), 4 * index, 1)
        if name not in self._kernel.sizes:
            return []
        return self.receive(self._kernel.places[name], self._kernel.sizes[name])

    def _from_caller(self, name: str) -> list[int]:
        if name == "kernarg.ptr":
            return dw.constant(0, 2)
        for known, place, dwords, _ in SCALAR_INPUTS:
            if known == name:
                return self.receive(place, dwords)
        return []

    def _ids_arrive_packed(self) -> bool:
        return not self.machine.is_kernel or self.target.has(Feature.PACKED_WORKITEM_IDS)

    def _has_id(self, axis: int) -> bool:
        if axis >= len(WORKITEM_INPUTS):
            return False
        return not self.machine.is_kernel or WORKITEM_INPUTS[axis] in self.machine.inputs

    def _workitem_id(self, axis: int) -> list[int]:
        if not self._ids_arrive_packed():
            return self.receive(VGPR0 + axis)
        packed = self.of(PACKED_IDS)
        if axis:
            shift = dw.constant(axis * _ID_BITS)
            return self.emitter.run("v_bfe_u32", packed, shift, dw.constant(_ID_BITS))
        if self._has_id(1):
            return self.emitter.run("v_and_b32", dw.constant((1 << _ID_BITS) - 1), packed)
        return packed  # the hardware leaves the ids that are off as zero

    def _packed_ids(self) -> list[int]:
        if self._ids_arrive_packed():
            return self.receive(VGPR0 if self.machine.is_kernel else WORKITEM_IDS)
        packed = self.of(WORKITEM_INPUTS[0])
        for axis in (1, 2):
            if self._has_id(axis):
                shift = dw.constant(axis * _ID_BITS)
                field = self.emitter.run("v_lshlrev_b32", shift, self.of(WORKITEM_INPUTS[axis]))
                packed = self.emitter.run("v_or_b32", packed, field)
        return packed

    def _architected_group_id(self, axis: int) -> list[int]:
        if axis == 0:
            return self.emitter.run("s_mov_b32", dw.registers_at(_GROUP_X))
        both = dw.registers_at(_GROUP_Y_AND_Z)
        if axis == 1:
            return self.emitter.run("s_and_b32", both, dw.constant(0xFFFF))
        return self.emitter.run("s_lshr_b32", both, dw.constant(16))
