"""Whole-wave mode: values that are computed with every lane switched on.

`strict.wwm` asks for its operand to be computed so, back to `set.inactive`, which gives the lanes
that were off their value. Those results go to the WHOLE bank, as they overwrite inactive lanes.

So does a copy of any value that is read from a lane which has since been switched off: an ordinary
register is only kept, and only moved, for the lanes that are still to use it. That goes for a
uniform value too, whose copy in a VGPR would otherwise be made after those lanes have left.
"""

from wavesmith.analysis.dpp import interpolates_in_quad
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Block, Function, Value
from wavesmith.machine.code import VECTOR, WHOLE
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.values import Values
from wavesmith.typed import Final, final

_SET_INACTIVE: Final = "llvm.amdgcn.set.inactive"
_FETCHING_PERMUTE: Final = "ds_bpermute_fi_b32"  # its data comes after an address
_ENDS: Final = (
    "llvm.amdgcn.strict.wwm",
    "llvm.amdgcn.wwm",
    "llvm.amdgcn.strict.wqm",
    "llvm.amdgcn.wqm",
)


@final
class WholeWave:
    def __init__(self, function: Function, uniformity: Uniformity, values: Values) -> None:
        self.function = function
        self.values = values
        self.emitter = values.emitter
        self.readers = _readers_of_inactive_lanes(function, uniformity)
        self.kept: dict[Value, list[int]] = {
            _origin(reader.args[position]): []
            for reader in self.readers
            for position in fetched_operands(reader)
        }
        self.marked: set[Value] = set()
        self.saved: list[int] = []  # exec, while all lanes are on
        calls = [v for block in function.blocks for v in block.body if v.op == op.CALL]
        starts = [call for call in calls if call.symbol == _SET_INACTIVE]
        work = [call.args[0] for call in calls if call.symbol in _ENDS]
        if not starts and not work:
            return
        derived = _derived_from(starts, uniformity)
        self.marked.update(starts)
        while work:
            value = work.pop()
            if value in self.marked or value.block is None or value.op == op.INPUT:
                continue
            if value.op in (op.PHI, op.CALL, op.ASM) or value.access is not None:
                if value in derived and value.symbol not in _ENDS:
                    what = op.NAMES[value.op]
                    raise function.error(f"unsupported: {what} in whole-wave mode", value)
                continue
            self.marked.add(value)
            work += value.args

    def start_block(self, block: Block) -> None:
        if self.readers:
            for value in block.phis if block.index else self.function.arguments:
                self.keep(value)
            if not block.index:
                for constant in [value for value in self.kept if value.id < 0]:
                    self.keep(constant)

    def keep(self, value: Value) -> None:
        if value in self.kept:
            dwords = self.values.of(value)
            is_whole = value.symbol == "lds_param_load" and self.emitter.bank_of(dwords[0]) == WHOLE
            self.kept[value] = dwords if is_whole else self.emitter.copy(dwords, WHOLE)

    def kept_for(self, source: Value) -> list[int]:
        dwords = self.kept[_origin(source)]
        return [dwords[source.imm]] if source.op == op.EXTRACT else dwords

    def handles(self, call: Value) -> bool:
        return call.symbol == _SET_INACTIVE or call.symbol in _ENDS

    def switch_for(self, value: Value) -> None:
        emitter = self.emitter
        if value in self.marked and not self.saved:
            self.saved = emitter.on_masks("s_or_saveexec", dw.constant(-1, emitter.mask_dwords))
            emitter.forget_copies()
            emitter.vector_bank = WHOLE
        elif value not in self.marked and self.saved:
            emitter.set_exec("s_mov", self.saved)
            emitter.vector_bank = VECTOR
            self.saved = []

    def select(self, call: Value, args: list[list[int]]) -> list[int]:
        if call.symbol == _SET_INACTIVE:
            return self.emitter.run("v_cndmask_b32", args[1], args[0], self.saved)
        return self.emitter.copy(args[0], VECTOR)


def _readers_of_inactive_lanes(function: Function, uniformity: Uniformity) -> set[Value]:
    readers: set[Value] = set()
    for block in function.blocks:
        waiting = uniformity.waiting[block.index]
        for value in block.body if waiting else []:
            if value.op == op.MACHINE and _reads_any_lane(value):
                for source in [_origin(value.args[n]) for n in fetched_operands(value)]:
                    made_in = source.block.index if source.block is not None else 0
                    if source.op != op.PER_LANE and uniformity.waiting[made_in] != waiting:
                        readers.add(value)
    return readers


def fetched_operands(reader: Value) -> list[int]:
    if reader.symbol.startswith("v_interp_p10"):
        return [0, 2]
    return [int(reader.symbol == _FETCHING_PERMUTE)]


def _origin(source: Value) -> Value:
    """The value whose register is read. Taking a dword out of that is no instruction."""
    return source.args[0] if source.op == op.EXTRACT else source


def _reads_any_lane(value: Value) -> bool:
    """Others read nothing from a lane that is off."""
    is_permute = value.symbol.startswith("v_permlane") and not value.symbol.endswith("swap_b32")
    fetches = value.modifiers is not None and value.modifiers.get("fi", 0) != 0
    fetches = fetches or interpolates_in_quad(value)
    return is_permute or fetches or value.symbol in ("v_readlane_b32", _FETCHING_PERMUTE)


def _derived_from(starts: list[Value], uniformity: Uniformity) -> set[Value]:
    derived = set(starts)
    work = list(starts)
    while work:
        for user in uniformity.users[work.pop().id]:
            if user not in derived and user.symbol not in _ENDS:
                derived.add(user)
                work.append(user)
    return derived
