"""All that the selector needs to know of the world outside one function."""

from wavesmith.abi import convention
from wavesmith.abi.arguments import PRELOADED_DWORD, hidden_offset, system_of
from wavesmith.abi.budget import Budget, numbers_of, stated_size
from wavesmith.abi.convention import CONVENTIONS, GRAPHICS, IN_MEMORY, Location, Signature
from wavesmith.abi.footprints import UNKNOWN, Footprints
from wavesmith.abi.kernel_start import DISPLACEMENT, KernelStart, choose_inputs
from wavesmith.abi.needs import FLAT_SCRATCH, CallGraph, Uses, undenied_needs
from wavesmith.abi.runtime import lds_kernel_id
from wavesmith.codeobject.identity import BARE, HSA, MESA, PAL
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import align_up
from wavesmith.ir.values import Value
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR
from wavesmith.machine.places import places_in, span
from wavesmith.options import Options
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.calls import Calls, address_of
from wavesmith.passes.select.inline_assembly import append_text
from wavesmith.passes.select.inputs import Inputs
from wavesmith.passes.select.lds_occupancy import waves_in_reach
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.passes.select.shaders import Shader, table_settings
from wavesmith.passes.select.stack import Stack
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import AGPR0, LOW_VGPRS, VGPR0
from wavesmith.typed import Final, final

# The least that the calling convention can work with.
_FEWEST_CALL_SGPRS: Final = 48
_FEWEST_CALL_VGPRS: Final = 48

_USES_SCC: Final = Flag.READS_SCC | Flag.WRITES_SCC
_TRAP: Final = 2
_DEBUG_TRAP: Final = 3
# GFX11 ignores `s_trap 2` in privileged waves. This does the handler's job: it rings the queue's
# doorbell with the abort bit set, and halts.
_ABORT_QUEUE: Final = [
    "s_trap 2",
    "s_sendmsg_rtn_b32 ${0}, sendmsg(MSG_RTN_GET_DOORBELL)",
    "s_and_b32 ${0}, ${0}, 0x3ff",
    "s_or_b32 m0, ${0}, 0x400",
    "s_sendmsg sendmsg(MSG_INTERRUPT)",
    "1:",
    "s_sethalt 5",
    "s_branch 1b",
]


@final
class Boundary:
    def __init__(
        self, rules: RuleSelector, graph: CallGraph, options: Options, footprints: Footprints
    ):
        self.footprints = footprints
        self.rules = rules
        self.emitter = rules.emitter
        self.function = function = rules.values.function
        self.module = module = graph.module
        self.options = options
        self.target = options.target
        self.system = system_of(module, options)
        self.stack = Stack(rules)
        self.graph = graph
        self.uses = Uses(function, self.target)  # afresh, since passes make and drop inputs
        self.emitter.function.is_graphics = function.is_shader or function.convention == GRAPHICS
        if function.is_entry:
            self._check_flat_scratch()
        if function.is_kernel:
            self._choose_kernel_inputs()
        elif function.convention not in CONVENTIONS and not function.is_shader:
            kind = function.convention
            raise function.error(f"unsupported: the {kind} function '{function.name}'")
        hidden = hidden_offset(function, self.system) if function.is_kernel else 0
        self.inputs = Inputs(rules, hidden, lds_kernel_id(function))
        self.addresses: dict[tuple[int, str, int], list[int]] = {}  # by block, symbol and offset
        self.calls = Calls(function, self.graph, self.inputs, self.stack, footprints, self.system)
        self.shader = None
        if function.is_shader:
            self.shader = Shader(function, self.inputs, self.uses, self.system)
        elif function.convention == GRAPHICS:
            self.inputs.only = {}
        elif function.is_kernel and self.system == PAL:
            self.inputs.start.modifiers = table_settings(function, DISPLACEMENT)

    def start(self) -> dict[Value, list[int]]:
        """Set the budget and begin the code. Returns the dwords of the arguments and inputs."""
        self._set_budget()
        self.emitter.function.dynamic_frame = self.uses.dynamic_frame
        given = {} if self.function.is_entry else self._receive_arguments()
        if self.shader is not None:
            given = self.shader.start()
        for value in self.uses.inputs:
            given[value] = self.inputs.of(value.symbol)
            if not given[value]:
                raise self.function.error(f"unsupported: {value.symbol} in this function", value)
        for callee in self.uses.callees:
            for name, _ in self.calls.forwarded(callee):
                self.inputs.of(name)
        if "trap.queue" in self.uses.needs:
            self.inputs.of("trap.queue")
        self._check_places()
        return given

    def address(self, symbol: str, offset: int) -> list[int]:
        """This may be asked between the instruction that sets scc and the one that reads it."""
        emitter = self.emitter
        key = (emitter.block.index, symbol, offset)
        if key not in self.addresses:
            operations, writer = emitter.block.operations, emitter.scc_writer
            end = len(operations)
            self.addresses[key] = address_of(self.rules, self.module, self.system, symbol, offset)
            if writer is not None and writer.kind == code.REAL:
                start = end - 1
                while operations[start].flags & _USES_SCC != Flag.WRITES_SCC:
                    start -= 1
                operations[start:] = operations[end:] + operations[start:end]
                emitter.scc_writer = writer
        return self.addresses[key]

    def call(self, value: Value, args: list[list[int]]) -> list[int]:
        """Or a return."""
        symbol = value.symbol
        if self.shader is not None and self.shader.handles(value):
            self.shader.select(value, args)
            return []
        if value.op == op.RET:
            self.calls.ret(args)
            return []
        if not symbol.startswith("llvm."):
            self.addresses.clear()  # cheaper to make again than to keep
            return self.calls.call(value, args)
        if symbol == "llvm.stacksave":
            return self.stack.save()
        if symbol == "llvm.stackrestore":
            self.stack.restore(args[0])
        elif symbol == "llvm.trap":
            self._trap()
        elif symbol == "llvm.amdgcn.endpgm":
            append_text(self.emitter, ["s_endpgm"], [], [])
        elif symbol == "llvm.debugtrap":
            self._enter_handler(_DEBUG_TRAP)
        else:
            raise self.function.error(f"unsupported intrinsic {symbol}", value)
        return []

    def has_left(self) -> bool:
        """Whether the wave has ended, in a block that leads on only for the sake of its lanes."""
        return self.shader is not None and self.shader.has_left

    def _check_flat_scratch(self) -> None:
        uses, is_given = self.uses, self.function.is_kernel and self.system in (HSA, MESA)
        if self.stack.buffered and not is_given and (uses.frame_align or uses.dynamic_frame):
            if "private.base" in [value.symbol for value in uses.inputs]:
                raise self.function.error("unsupported: flat addresses of allocas, except for HSA")

    def _choose_kernel_inputs(self) -> None:
        """PAL and Mesa fill the registers that LLVM would ask for: all that are not denied."""
        machine, uses = self.emitter.function, self.uses
        needs = self.graph.needs_of(self.function)
        if not (uses.frame_align or uses.dynamic_frame or uses.callees):
            needs.discard(FLAT_SCRATCH)  # there is no private object to point at
        if self.system not in (HSA, BARE):
            needs |= undenied_needs(self.function.attributes.words)
            needs |= {"kernarg.ptr"} if self.function.arguments else set()
        wanted = [name for name in needs if name.startswith(PRELOADED_DWORD)]
        dwords = max([int(name[len(PRELOADED_DWORD) :]) + 1 for name in wanted], default=0)
        if dwords:
            needs.add("kernarg.ptr")
        machine.inputs = choose_inputs(self.target, needs, self.system)
        if dwords:
            taken = KernelStart(self.target, machine.inputs, 0).user_sgprs
            machine.preloaded_dwords = min(dwords, machine.target.max_user_sgprs - taken)

    def _set_budget(self) -> None:
        machine, function, target = self.emitter.function, self.function, self.target
        budget = Budget(target, function, self.options.max_vgprs, self.options.min_occupancy)
        machine.max_sgprs = budget.sgprs
        machine.max_vgprs = budget.vgprs
        fewest, most = waves_in_reach(function, self.options)
        machine.max_waves = min(budget.waves, most)
        machine.doubtful_waves = max(machine.max_waves - fewest, 0)
        machine.group_size = stated_size(function)
        if convention.uses_scratch_buffer(target) and not function.is_shader:
            machine.reserved |= span(convention.SCRATCH_RESOURCE, 4)
        if self.uses.callees or self.uses.dynamic_frame or not function.is_entry:
            machine.reserved |= 1 << convention.STACK_POINTER
            machine.max_sgprs = max(machine.max_sgprs, _FEWEST_CALL_SGPRS)
        if self.uses.callees or not function.is_entry:
            self._make_room_for_results()
            self._share_vector_files()
        if not function.is_entry:
            # The prologue keeps SGPRs in the lanes of two VGPRs at most, which calls must spare.
            usable = span(VGPR0, min(machine.max_vgprs, LOW_VGPRS)) & ~machine.reserved
            spared = places_in(usable & convention.callee_saved(target, machine.is_graphics))
            machine.reserved |= 1 << convention.FRAME_POINTER | 1 << spared[-1] | 1 << spared[-2]

    def _make_room_for_results(self) -> None:
        """Those of `amdgpu_gfx` may fill the budget, and a stripe of saved VGPRs must be left."""
        machine, most = self.emitter.function, 0
        for block in self.function.blocks:
            for value in block.body:
                if value.op == op.CALL or value.op == op.RET:
                    most = max(most, len(value.args) if value.op == op.RET else value.type.dwords)
        if most > convention.RESULT_REGISTERS:
            machine.max_vgprs = max(machine.max_vgprs, align_up(most, 16) + 16)

    def _share_vector_files(self) -> None:
        """A kernel has one boundary between VGPRs and AGPRs, which all its callees must keep to."""
        machine = self.emitter.function
        machine.max_vgprs = max(machine.max_vgprs, _FEWEST_CALL_VGPRS)
        if not self.target.has(Feature.UNIFIED_VGPR_FILE):
            return
        if self.function.is_entry and self._fit_around_callees():
            return
        vgprs = max(machine.max_vgprs // 2, _FEWEST_CALL_VGPRS)
        if numbers_of(self.function, "amdgpu-agpr-alloc") == [0]:
            vgprs = min(machine.max_vgprs, LOW_VGPRS)
        machine.reserved |= _vgprs_from(vgprs, machine.target)
        machine.reserved |= convention.ALL_AGPRS & ~span(AGPR0, machine.max_vgprs - vgprs)

    def _fit_around_callees(self) -> bool:
        """Where they are all known, each file need only leave room for their part of the other."""
        machine = self.emitter.function
        places = self.footprints.of(self.uses.callees, self.function)
        vgprs = align_up(((places & convention.ALL_VGPRS) >> VGPR0).bit_length(), 4)
        agprs = align_up(((places & convention.ALL_AGPRS) >> AGPR0).bit_length(), 4)
        if places == UNKNOWN or max(vgprs, _FEWEST_CALL_VGPRS) + agprs > machine.max_vgprs:
            return False
        machine.reserved |= _vgprs_from(machine.max_vgprs - agprs, machine.target)
        machine.reserved |= convention.ALL_AGPRS & ~span(AGPR0, machine.max_vgprs - vgprs)
        return True

    def _receive_arguments(self) -> dict[Value, list[int]]:
        function = self.function
        parameters = function.legal_parameters
        signature = Signature(
            self.target, parameters, function.attributes.words, self.emitter.function.is_graphics
        )
        self.calls.owns_stack_arguments = signature.stack_bytes > 0
        self.calls.return_address = self.inputs.receive(convention.RETURN_ADDRESS, 2)
        self.stack.start_frame(signature.stack_bytes, self.uses.frame_align)
        given = {}
        for index, argument in enumerate(function.arguments):
            if argument.uses:
                given[argument] = self._receive(signature.locations[index])
                if "inreg" in parameters[index].words:
                    given[argument] = self.emitter.to_bank(given[argument], SCALAR)
        return given

    def _receive(self, location: Location) -> list[int]:
        if location.place != IN_MEMORY:
            return self.inputs.receive(location.place)
        if location.by_value:
            return self.stack.from_frame_pointer(location.offset)
        load = self.stack.access_at("load_dword", convention.FRAME_POINTER, location.offset, [])
        return load.results[0].registers

    def _check_places(self) -> None:
        machine = self.emitter.function
        taken = 0
        for result in self.inputs.start.results:
            if taken & span(result.place, result.size):
                raise self.function.error(
                    f"'{self.function.name}' uses an input that an amdgpu-no-* attribute has "
                    "given up to its inreg arguments"
                )
            taken |= span(result.place, result.size)
        machine.max_sgprs = max(machine.max_sgprs, (taken & convention.ALL_SGPRS).bit_length())

    def _trap(self) -> None:
        emitter = self.emitter
        if self.system != HSA or not self.target.trap_handler:
            append_text(emitter, ["s_endpgm"], [], [])  # there is no handler
        elif self.target.has(Feature.PRIVILEGED_TRAP_BUG):
            doorbell = code.virtual(emitter.function.new_registers(SCALAR, 1), SCALAR)
            append_text(emitter, _ABORT_QUEUE, [doorbell], [])
        elif not self.target.has(Feature.TRAP_NEEDS_QUEUE):
            self._enter_handler(_TRAP)
        else:
            # The handler looks for the queue in s[0:1], and never comes back.
            queue = code.virtual(self.inputs.of("trap.queue"), SCALAR)
            append_text(emitter, ["s_mov_b64 s[0:1], ${0}", f"s_trap {_TRAP}"], [], [queue])

    def _enter_handler(self, reason: int) -> None:
        trap = self.emitter.emit(self.emitter.find("s_trap").general, [dw.constant(reason)])
        trap.flags |= Flag.SIDE_EFFECTS | Flag.LOADS | Flag.STORES


def _vgprs_from(first: int, target: Target) -> int:
    return span(VGPR0, target.addressable_vgprs) & ~span(VGPR0, first)
