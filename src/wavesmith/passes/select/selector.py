"""Turn a legal function into machine SSA, in one walk.

Every value is selected as if it were needed. Those that a later rule absorbs are then left without
uses, and `remove_dead_code` takes them away.
"""

from wavesmith.abi.footprints import Footprints
from wavesmith.abi.needs import CallGraph
from wavesmith.abi.shaders import NARROW, PIXEL
from wavesmith.analysis.dpp import reads_every_lane
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, STRUCT
from wavesmith.ir.values import Function, Value
from wavesmith.machine import code
from wavesmith.machine.code import ACCUMULATOR, SCALAR, VECTOR, WHOLE, MachineFunction, Operation
from wavesmith.machine.dead_code import remove_dead_code
from wavesmith.machine.forms import form_of
from wavesmith.options import Options
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.banks import choose_banks, move_to_accumulators
from wavesmith.passes.select.boundary import Boundary
from wavesmith.passes.select.emitter import Emitter
from wavesmith.passes.select.fills import note_unfilled_reads
from wavesmith.passes.select.halves import Halves
from wavesmith.passes.select.indexing import index_by_move, index_by_selects
from wavesmith.passes.select.inline_assembly import Statement
from wavesmith.passes.select.logic import Logic
from wavesmith.passes.select.m0_sums import add_into_m0
from wavesmith.passes.select.mask import Masks
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.passes.select.memory import Memory, access_of
from wavesmith.passes.select.modifiers import fold_sources
from wavesmith.passes.select.permutes import Permutation
from wavesmith.passes.select.values import Values
from wavesmith.passes.select.whole_wave import WholeWave, fetched_operands
from wavesmith.rewrite.builder import is_upper_half
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Form, Variant
from wavesmith.target.registers import Bank
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

_WRITE_OTHER_LANES: Final = ("v_writelane_b32", "lds_direct_load")


def select_instructions(
    function: Function,
    graph: CallGraph,
    uniformity: Uniformity,
    options: Options,
    footprints: Footprints,
) -> MachineFunction:
    selector = _Selector(function, graph, uniformity, options, footprints)
    for block in function.blocks:
        selector.masks.enter(block)
        selector.memory.start_block()
        selector.whole_wave.start_block(block)
        for value in block.body:
            tick()
            selector.select(value)
        if block.succs and not selector.boundary.has_left():
            selector.masks.leave(block)
    add_into_m0(selector.emitter.function)
    remove_dead_code(selector.emitter.function)
    note_unfilled_reads(selector.emitter.function)
    return selector.emitter.function


@final
class _Selector:
    def __init__(
        self,
        function: Function,
        graph: CallGraph,
        uniformity: Uniformity,
        options: Options,
        footprints: Footprints,
    ) -> None:
        self.function = function
        self.uniformity = uniformity
        self.emitter = Emitter(MachineFunction(function.name, options.target, function.is_entry))
        self.emitter.function.noreturn = "noreturn" in function.attributes.words
        self.banks = choose_banks(function, uniformity, options.target)
        if options.target.has(Feature.AGPRS) and not options.target.has(Feature.UNIFIED_VGPR_FILE):
            self.emitter.matrix_bank = ACCUMULATOR
            move_to_accumulators(function, options.target, self.banks)
        self.values = Values(function, self.emitter, self.banks, self._address)
        self.rules = RuleSelector(self.values)
        self.logic = Logic(self.values, uniformity.users)
        self.boundary = Boundary(self.rules, graph, options, footprints)
        self.memory = Memory(self.rules, self.boundary.stack)
        self.masks = Masks(function, uniformity, self.rules)
        self.whole_wave = WholeWave(function, uniformity, self.values)
        self.values.has_whole_wave = bool(self.whole_wave.marked) or (
            function.is_shader and any(value.symbol == NARROW for value in function.operations())
        )
        self.results: dict[Value, list[list[int]]] = {}  # of operations that have several
        self.fused_loads: set[Value] = set()  # they have done the work of their only user
        self.halves = Halves(self.values, uniformity)
        for value, dwords in self.boundary.start().items():
            self.values.dwords[value.id] = dwords

    def select(self, value: Value) -> None:
        self.emitter.line = value.line
        if self.whole_wave.marked:
            self.whole_wave.switch_for(value)
        if value.op != op.INPUT:
            self.values.dwords[value.id] = self._select(value)
        if self.whole_wave.readers:
            self.whole_wave.keep(value)

    def _address(self, value: Value) -> list[int]:
        return self.boundary.address(value.symbol, value.imm)

    def _select(self, value: Value) -> list[int]:
        opcode, values, emitter = value.op, self.values, self.emitter
        if opcode == op.CONCAT:
            return self._concat(value)
        if opcode == op.EXTRACT:
            return [values.of(value.args[0])[value.imm]]
        if opcode == op.LOAD:
            return self._load(value)
        if opcode == op.STORE:
            self.memory.store(value)
        elif opcode == op.MACHINE:
            return self._keep_results(value, self._machine(value))
        elif opcode == op.RESULT:
            return self.results[value.args[0]][value.imm]
        elif opcode == op.ATOMICRMW or opcode == op.CMPXCHG:
            return self.memory.atomic(value)
        elif opcode == op.FENCE:
            emitter.append(Operation(code.FENCE, [], [])).access = value.access
        elif opcode == op.PREFER_SCALAR:
            dwords = values.of(value.args[0])
            return dwords if values.is_vector(value) else self._each_in(dwords, SCALAR)
        elif opcode == op.PER_LANE:
            return self._per_lane(values.of(value.args[0]))
        elif opcode == op.PICK or opcode == op.PLACE:
            args = [values.of(arg) for arg in value.args]
            if self.uniformity.is_divergent(value.args[1]):
                return index_by_selects(emitter, args)
            return index_by_move(emitter, args)
        elif opcode == op.ALLOCA:
            align, stack = access_of(value).align, self.boundary.stack
            if value.args:
                return stack.allocate(values.of(value.args[0]), align)
            return stack.allocate_in_frame(value.imm, align)
        elif opcode == op.ADDRESS:
            return self._address(value)
        elif opcode == op.CALL:
            return self._call(value, [values.of(arg) for arg in value.args])
        elif opcode == op.ASM:
            args = [values.of(arg) for arg in value.args]
            return self._keep_results(value, Statement(emitter, self.function, value).select(args))
        elif opcode == op.RET:
            self.boundary.call(value, [values.of(arg) for arg in value.args])
        elif opcode != op.BR and opcode != op.CONDBR:
            return self._compute(value)
        return []

    def _concat(self, value: Value) -> list[int]:
        """A buffer resource is put together once, however its dwords are used elsewhere."""
        dwords = [self.values.of(arg)[0] for arg in value.args]
        if len(dwords) == 4 and self.banks[value.id] == SCALAR:
            if all(
                user.op == op.MACHINE and user.access is not None
                for user in self.uniformity.users[value.id]
            ):
                return self.emitter.copy(dwords, SCALAR)
        return dwords

    def _compute(self, value: Value) -> list[int]:
        if value.op == op.SEXT_IN and value.args[0] in self.fused_loads:
            return self.values.of(value.args[0])
        packed = self.halves.pack(value) if value.op == op.PACK else []
        made = packed or self._by_permuting(value) or self.logic.select(value)
        return made or self.rules.select(value)

    def _by_permuting(self, value: Value) -> list[int]:
        if (value.op != op.PACK and value.op != op.OR) or value.type is not I32:
            return []
        if self.banks[value.id] == SCALAR or self.emitter.target.instruction("v_perm_b32") is None:
            return []
        found = Permutation(value, self.fused_loads)
        if not found.pays():
            return []
        sources = [self.values.of(found.sources[-1]), self.values.of(found.sources[0])]
        return self.emitter.run("v_perm_b32", *sources, dw.constant(found.selector))

    def _machine(self, value: Value) -> list[list[int]]:
        modifiers = dict(value.modifiers or {})
        args = value.args[:1] if reads_every_lane(modifiers) else value.args.copy()
        name = value.symbol
        old: list[int] = []
        if name == "buffer_load_ushort":
            suffix, old = self.halves.suffix_for(value)
            if suffix:
                self.fused_loads.add(value)
                name = f"buffer_load_short{suffix}"
        elif name == "buffer_store_short" or name == "buffer_store_byte":
            if is_upper_half(args[0]) and self.emitter.target.has(Feature.D16_HI):
                name, args[0] = f"{name}_d16_hi", args[0].args[0]
        form = form_of(self.emitter.find(name), value)
        if form.variant == Variant.GENERAL and not ("neg" in modifiers or "abs" in modifiers):
            form, sources = fold_sources(self.values, value, form, args, modifiers)
        else:
            sources = [self.values.of(arg) for arg in args]
        if old:
            sources.append(old)
        if form.instruction.flags & Flag.ASYNCHRONOUS and form.instruction.flags & Flag.GLOBAL:
            at = form.slot_index("vaddr")
            pointer, lane = self.memory.split_lanes(args[at], 0, modifiers)
            if lane:
                sources[at], sources[form.slot_index("saddr")] = lane, pointer
        if value in self.whole_wave.readers:
            for position in fetched_operands(value):
                sources[position] = self.whole_wave.kept_for(value.args[position])
        if name == "lds_param_load" and not self._has_whole_quads(value):
            return [self._emit_whole(value, form, sources, modifiers)]
        ignores_exec = form.instruction.flags & Flag.MATRIX or name in _WRITE_OTHER_LANES
        if ignores_exec and self.masks.regions.has_inactive_lanes(value):
            made, emitter = self._emit_whole(value, form, sources, modifiers), self.emitter
            is_matrix = form.instruction.flags & Flag.MATRIX
            return [emitter.copy(made, emitter.matrix_bank if is_matrix else emitter.vector_bank)]
        operation = self.emitter.emit(form, sources, modifiers)
        operation.access = value.access
        if value.flags & op.WRITES:
            operation.flags |= Flag.SIDE_EFFECTS if value.access is None else Flag.STORES
        elif value.flags & op.READS:
            operation.flags |= Flag.LOADS
        return [result.registers for result in operation.results]

    def _has_whole_quads(self, value: Value) -> bool:
        assert value.block is not None
        return self.function.convention == PIXEL and not self.uniformity.waiting[value.block.index]

    def _emit_whole(
        self, value: Value, form: Form, sources: list[list[int]], modifiers: dict[str, int]
    ) -> list[int]:
        """It writes inactive lanes too, so its result must share no register with their values."""
        emitter = self.emitter
        if not form.slots[0].type.banks & Bank.VGPR:
            message = "unsupported: a matrix instruction while other lanes may be waiting"
            raise self.function.error(f"{message}, on {emitter.target.name}", value)
        banks = emitter.matrix_bank, emitter.vector_bank
        emitter.matrix_bank = emitter.vector_bank = WHOLE
        result = emitter.emit(form, sources, modifiers).results[0]
        emitter.matrix_bank, emitter.vector_bank = banks
        return result.registers

    def _keep_results(self, value: Value, results: list[list[int]]) -> list[int]:
        if value.type.kind == STRUCT:
            self.results[value] = results
            return []
        return results[0][: self.values.size_of(value)] if results else []

    def _load(self, value: Value) -> list[int]:
        """A narrow load whose only use extends its sign does that itself."""
        users = self.uniformity.users[value.id]
        assert value.access is not None
        signed = len(users) == 1 and users[0].op == op.SEXT_IN and users[0].imm == value.access.bits
        if signed:
            self.fused_loads.add(value)
        elif value.access.bits == 16:
            suffix, old = self.halves.suffix_for(value)
            if suffix:
                self.fused_loads.add(value)
                return self.memory.load_half(value, suffix, old)
        return self.memory.load(value, signed)

    def _each_in(self, dwords: list[int], bank: int) -> list[int]:
        return [d if d < 0 else self.emitter.to_bank([d], bank)[0] for d in dwords]

    def _per_lane(self, dwords: list[int]) -> list[int]:
        banks = self.emitter.banks
        return [
            d if d < 0 or code.is_per_lane(banks[d]) else self.emitter.copy([d], VECTOR)[0]
            for d in dwords
        ]

    def _call(self, value: Value, args: list[list[int]]) -> list[int]:
        emitter, symbol = self.emitter, value.symbol
        if symbol == "llvm.amdgcn.ballot":
            lanes = args[0]
            if self.values.has_whole_wave or not self.masks.regions.is_ballot(value.args[0], value):
                lanes = emitter.on_masks("s_and", lanes, emitter.exec)
            return (lanes + dw.constant(0))[: value.type.dwords]
        if symbol == "llvm.amdgcn.inverse.ballot":
            return self._each_in((args[0] + dw.constant(0))[: emitter.mask_dwords], SCALAR)
        if self.whole_wave.handles(value):
            return self.whole_wave.select(value, args)
        return self.boundary.call(value, args)
