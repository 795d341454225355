"""The two ends of a shader. What must come before any copy is noted on START, for the prologue."""

from wavesmith.abi import convention
from wavesmith.abi.budget import numbers_of
from wavesmith.abi.needs import Uses
from wavesmith.abi.shaders import (
    BUFFER_POINTER,
    COMPUTE,
    KILLED,
    LEAVE,
    LIVE_LANES,
    MOST_SGPRS,
    MOST_VGPRS,
    NARROW,
    NARROW_ON_LEAVING,
    PIXEL,
    SCALAR_RESULTS,
    ShaderStart,
)
from wavesmith.codeobject.identity import MESA, PAL
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import VOID, align_up
from wavesmith.ir.values import Function, Value
from wavesmith.machine import code
from wavesmith.machine.code import Operation
from wavesmith.machine.places import span
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.calls import Sources
from wavesmith.passes.select.inputs import Inputs
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import VGPR0
from wavesmith.typed import Final, final

_SET_EXEC: Final = ("llvm.amdgcn.init.exec", "llvm.amdgcn.init.exec.from.input")
_SPARED_BY_CALLS: Final = 64  # the first of four SGPRs that every convention keeps
_WORKING_ROOM: Final = 12  # registers beyond those that the convention fixes
_COLOUR_TARGET: Final = 0
_DEPTH_TARGET: Final = 8
_NULL_TARGET: Final = 9


def table_settings(function: Function, low: int) -> dict[str, int]:
    """PAL keeps the scratch buffer in a table, which is near the code unless it says otherwise."""
    settings = {"table": low, "table_offset": 16 if function.convention == COMPUTE else 0}
    for high in numbers_of(function, "amdgpu-git-ptr-high")[:1]:
        if high < 0xFFFFFFFF:
            settings["table_high"] = high
    return settings


@final
class Shader:
    def __init__(self, function: Function, inputs: Inputs, uses: Uses, system: str) -> None:
        self.function = function
        self.inputs = inputs
        self.uses = uses
        self.system = system
        self.emitter = inputs.emitter
        self.target = inputs.target
        self.places = ShaderStart(function, self.target, system)
        self.scalar_results = sum(numbers_of(function, SCALAR_RESULTS))
        self.live_on_leaving: list[int] = []
        self.has_left = False  # whether the wave ends in the block in hand

    def start(self) -> dict[Value, list[int]]:
        """After the budget is set, which this may raise. Returns the dwords of the arguments."""
        machine, places = self.emitter.function, self.places
        machine.overwritten |= span(0, places.sgprs) | span(VGPR0, places.vgprs)
        self.inputs.only = {BUFFER_POINTER: (0, 2)} if self.system == MESA else {}
        self.inputs.start.modifiers = settings = self._exec_settings()
        free = align_up(max(places.sgprs, self.scalar_results), 2)
        if convention.uses_scratch_buffer(self.target):
            free = self._place_scratch_buffer(settings)
        if any(value.symbol == LIVE_LANES for value in self.uses.inputs):
            self.inputs.only[LIVE_LANES] = (free, self.emitter.mask_dwords)
            settings["live"] = free
        is_taken = max(free + 2, places.wave_offset + 1) > convention.STACK_POINTER
        if is_taken and (self.uses.callees or self.uses.dynamic_frame):
            problem = "unsupported: calls or dynamic allocas in a shader whose arguments"
            raise self.function.error(f"{problem} leave no room for the stack pointer in s32")
        machine.max_sgprs = max(machine.max_sgprs, free + _WORKING_ROOM)
        results = self.function.result.dwords if self.function.result is not VOID else 0
        vgprs = max(places.vgprs, min(results, MOST_VGPRS))
        machine.max_vgprs = max(machine.max_vgprs, vgprs + 4 if vgprs > _WORKING_ROOM else 0)
        return {
            argument: self.inputs.receive(place)
            for argument, place in zip(self.function.arguments, places.places, strict=True)
            if argument.uses
        }

    def _place_scratch_buffer(self, settings: dict[str, int]) -> int:
        """Returns the first even SGPR that holds nothing."""
        machine, places = self.emitter.function, self.places
        settings["wave_offset"] = places.wave_offset
        if self.system == PAL:
            settings.update(table_settings(self.function, places.table))
        elif self.system == MESA:
            settings["address" if self.function.convention == COMPUTE else "pointer"] = 0
        ends = [places.sgprs, places.wave_offset + 1, places.table + 1, self.scalar_results]
        free = align_up(max(ends), 4)
        machine.scratch_resource = _SPARED_BY_CALLS if self.uses.callees else free
        machine.reserved |= span(machine.scratch_resource, 4)
        machine.max_sgprs = max(machine.max_sgprs, machine.scratch_resource + _WORKING_ROOM)
        return free if self.uses.callees else free + 4

    def _exec_settings(self) -> dict[str, int]:
        """Wherever the call stands, it holds from the start."""
        calls = [each for each in self.function.operations() if each.symbol in _SET_EXEC]
        if not calls:
            return {}
        given, *shift = calls[-1].args
        if given.op == op.CONST:
            lanes = (1 << min(given.imm >> shift[0].imm & 127, 64)) - 1 if shift else given.imm
            return {"exec_low": lanes & 0xFFFFFFFF, "exec_high": lanes >> 32}
        if given.op != op.ARGUMENT or not given.flags & op.UNIFORM:
            raise self.function.error(f"{calls[-1].symbol} takes an inreg argument", calls[-1])
        place = self.places.places[self.function.arguments.index(given)]
        return {"lane_count": place, "lane_count_shift": shift[0].imm & 31}

    def handles(self, value: Value) -> bool:
        return value.op == op.RET or value.symbol in {LEAVE, NARROW, NARROW_ON_LEAVING, *_SET_EXEC}

    def select(self, value: Value, args: list[list[int]]) -> None:
        if value.symbol == NARROW:
            self.emitter.set_exec("s_and", self.emitter.exec, args[0])
        elif value.symbol == NARROW_ON_LEAVING:
            self.live_on_leaving = args[0]
        elif value.symbol == KILLED:
            self._export_nothing()
            self.emitter.append(Operation(code.RETURN, [], []))
        elif value.symbol not in _SET_EXEC:
            self._leave([dword for arg in args for dword in arg])

    def _leave(self, dwords: list[int]) -> None:
        scalars, sources = self.scalar_results, Sources(self.emitter)
        if scalars > MOST_SGPRS or len(dwords) - scalars > MOST_VGPRS:
            problem = f"a shader can return {MOST_SGPRS} SGPRs and {MOST_VGPRS} VGPRs"
            raise self.function.error(f"{problem}, and '{self.function.name}' has more")
        for index, dword in enumerate(dwords):
            sources.add([dword], index if index < scalars else VGPR0 + index - scalars)
        self.emitter.function.overwritten |= span(0, scalars) | span(VGPR0, len(dwords) - scalars)
        way = code.RUNS_ON if dwords else 0
        if self.live_on_leaving:
            sources.add(self.live_on_leaving, code.UNASSIGNED)
            way = code.RUNS_ON_NARROWED
        self.emitter.append(Operation(code.RETURN, [], sources.operands)).number = way
        self.has_left = True

    def _export_nothing(self) -> None:
        """The hardware waits for a pixel shader's last export, whose `exec` says what is drawn."""
        emitter, function = self.emitter, self.function
        has_colour = numbers_of(function, "amdgpu-color-export") != [0]
        exports = has_colour or any(numbers_of(function, "amdgpu-depth-export"))
        if function.convention == PIXEL and (
            exports or not self.target.has(Feature.OPTIONAL_EXPORTS)
        ):
            goal, modifiers = _COLOUR_TARGET if has_colour else _DEPTH_TARGET, {"done": 1}
            if self.target.has(Feature.NULL_EXPORT_TARGET):
                goal, modifiers["vm"] = _NULL_TARGET, 1
            emitter.set_exec("s_mov", dw.constant(0, emitter.mask_dwords))
            sources = [dw.constant(goal), [], [], [], []]
            emitter.emit(emitter.find("exp").general, sources, modifiers).flags |= Flag.SIDE_EFFECTS
