"""Lay out the machine blocks in both CFGs, and keep `exec` right along the linear one.

`ir.uniformity` has decided where lanes wait. Here each such block gets a *variable* holding the
mask of its waiting lanes, which branches add to and which the block merges back into `exec`. Scalar
and boolean phis are variables too, assigned on the edges that lanes take. Variables travel along
linear edges and become linear phis where those meet.

Usually all the lanes that left some dominator come together again at a block. Then the variable is
just that dominator's `exec`, and branches need add nothing to it.

Scalar instructions run even with no lane active, so a region that may find itself empty is jumped
over if that would be unsafe, or slow.
"""

from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir import values as ir
from wavesmith.ir.types import I1
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, Block, Operand, Operation
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.passes.select.regions import Regions
from wavesmith.typed import Final, final

Variables = dict[int, list[int]]  # a phi's by its id; a block's waiting lanes by ~index

# What `exec` holds when the wave arrives at a block where lanes wait.
_LANES_FOR_IT: Final = 0
_OTHER_LANES: Final = 1
_NO_LANES: Final = 2

_FEW_COPIES: Final = 2  # cheaper to run on both sides of a uniform branch than to jump to


@final
class _Arrival:
    def __init__(self, block: Block, variables: Variables, brings: int) -> None:
        self.block = block
        self.variables = variables
        self.brings = brings


@final
class Masks:
    def __init__(self, function: ir.Function, uniformity: Uniformity, rules: RuleSelector) -> None:
        self.uniformity = uniformity
        self.rules = rules
        self.values = rules.values
        self.emitter = rules.emitter
        self.machine = rules.emitter.function
        self.regions = Regions(function, uniformity, rules.banks)
        self.variables: Variables = {}
        self.snapshot: Variables = {}  # of those, shared by arrivals while they stay the same
        self.depth = 0
        self.none = dw.constant(0, self.emitter.mask_dwords)
        self.all = dw.constant(-1, self.emitter.mask_dwords)
        self.blocks = function.blocks
        self.bodies = [Block(-1, 0) for _ in function.blocks]
        self.gates = [
            Block(-1, 0) if uniformity.has_waiters(block) else self.bodies[block.index]
            for block in function.blocks
        ]
        self.arrivals: list[list[_Arrival]] = [[] for _ in function.blocks]
        self.positions = {
            (pred, block): position
            for block in function.blocks
            if block.phis
            for position, pred in enumerate(block.preds)
        }
        self.lines = {phi.id: phi.line for block in function.blocks for phi in block.phis}
        self.loop_phis: dict[ir.Block, dict[int, list[Operation]]] = {}

    def enter(self, block: ir.Block) -> None:
        """Make the emitter's block the one for the body of `block`."""
        if block.index == 0:
            return
        self.depth = block.loop.depth if block.loop is not None else 0
        gate, body = self.gates[block.index], self.bodies[block.index]
        self._start(gate)
        arrivals = self.arrivals[block.index]
        self.variables = self._merge(gate, arrivals)
        if block.loop is not None and block.loop.header is block:
            self._open_loop(block, gate)
        if gate is not body:
            self._wake(block, arrivals)
            _link(gate, body)
            self._start(body)
        for phi in block.phis:
            if self._is_variable(phi):
                size = self.values.size_of(phi)
                self.values.dwords[phi.id] = self.variables.pop(phi.id, [dw.ANYTHING] * size)

    def leave(self, block: ir.Block) -> None:
        """Emit the branch that ends `block`."""
        branch = block.body[-1]
        waiting = self.uniformity.waiting[block.index]
        if self.uniformity.is_divergent(branch):
            self._diverge(block, waiting)
            return
        self._save_exec_for_joins(block, [])
        if branch.op == op.CONDBR:
            self._branch(block, waiting)
            return
        target = block.succs[0]
        if target.loop is not None and target.loop.header is target:
            if target.index <= block.index:
                self._close_loop(block, waiting)
                return
            self.emitter.enter_loop()
        self._lane_edge(self.emitter.block, target, self._phi_inputs(block, target))
        self._assign(block, target)
        self._route(target, waiting)

    def _branch(self, block: ir.Block, waiting: list[int]) -> None:
        """A uniform branch."""
        here = self.emitter.block
        early = [
            self._phi_inputs(block, target) if self._copies_early(block, target) else None
            for target in block.succs
        ]
        self.rules.set_scc(block.body[-1].args[0])
        self.emitter.run("s_cbranch_scc1", dw.constant(0))
        variables = self.variables
        for target, inputs in zip(block.succs, early, strict=True):
            self.variables = dict(variables)
            self.emitter.start_block(here)
            if len(target.preds) > 1 or target.phis or self.uniformity.has_waiters(target):
                self.depth = min(here.depth, target.loop.depth if target.loop is not None else 0)
                _link_lanes(here, self._continue())
            if inputs is None:
                inputs = self._phi_inputs(block, target)
            self._lane_edge(self.emitter.block, target, inputs)
            self._assign(block, target)
            self._route(target, waiting)

    def _copies_early(self, block: ir.Block, target: ir.Block) -> bool:
        size = sum([phi.type.dwords for phi in target.phis if not self._is_variable(phi)])
        return size <= _FEW_COPIES and target.loop is block.loop

    def _diverge(self, block: ir.Block, waiting: list[int]) -> None:
        emitter = self.emitter
        here = emitter.block
        near, far = block.succs
        to_near, to_far = "s_and", "s_andn2"
        if far.index < near.index:
            near, far, to_near, to_far = far, near, to_far, to_near
        condition = self.values.of(block.body[-1].args[0])
        near_inputs, far_inputs = self._phi_inputs(block, near), self._phi_inputs(block, far)
        self._assign(block, near)
        self._assign(block, far)
        saved = emitter.on_masks("s_mov", emitter.exec)
        self._save_exec_for_joins(block, saved)
        if len(far.preds) > 1 or far.phis:
            # A place for copies that only these lanes make. It nearly always stays empty.
            emitter.set_exec(to_far, saved, condition)
            _link_lanes(here, self._continue())
            self._lane_edge(emitter.block, far, far_inputs)
            self._continue()
        else:
            self._lane_edge(here, far, far_inputs)
        emitter.set_exec(to_near, saved, condition)
        if self.regions.is_else(far):
            self.variables[~far.index] = saved + condition
        elif not self.regions.reconverges(far):
            self._park(far, emitter.on_masks(to_far, saved, condition))
        waiting = [min([far.index, *waiting[:1]])]  # only the first matters from here on
        if near.index < waiting[0]:
            self._skip_if_empty(near, waiting[0])
        if len(near.preds) > 1 or near.phis or self.uniformity.has_waiters(near):
            _link_lanes(here, self._continue())
            here = emitter.block
        self._lane_edge(here, near, near_inputs)
        self._route(near, waiting)

    def _save_exec_for_joins(self, block: ir.Block, saved: list[int]) -> None:
        for join in self.regions.joins[block.index]:
            saved = saved or self.emitter.on_masks("s_mov", self.emitter.exec)
            self.variables[~join] = saved

    def _route(self, target: ir.Block, waiting: list[int]) -> None:
        """The active lanes go to `target`, and the wave to the first block that has any lanes."""
        if not waiting or target.index <= waiting[0]:
            self._arrive(target.index, _LANES_FOR_IT)
            return
        if not self.regions.reconverges(target):
            self._park(target, self.emitter.exec)
        self._continue()
        self._arrive(waiting[0], _OTHER_LANES)

    def _park(self, target: ir.Block, lanes: list[int]) -> None:
        parked = self.variables.get(~target.index)
        if parked is not None:
            lanes = self.emitter.on_masks("s_or", parked, lanes)
        elif lanes is self.emitter.exec:
            lanes = self.emitter.on_masks("s_mov", lanes)
        self.variables[~target.index] = lanes

    def _arrive(self, index: int, brings: int) -> None:
        _link(self.emitter.block, self.gates[index])
        if self.snapshot != self.variables:
            self.snapshot = dict(self.variables)
        self.arrivals[index].append(_Arrival(self.emitter.block, self.snapshot, brings))

    def _wake(self, block: ir.Block, arrivals: list[_Arrival]) -> None:
        """Switch on the lanes that wait at `block`."""
        emitter = self.emitter
        if self.regions.ends_kernel(block):
            return
        parked = self.variables.pop(~block.index, self.none)
        if self.regions.reconverges(block):
            emitter.set_exec("s_mov", parked)
            return
        if self.regions.is_else(block):
            size = emitter.mask_dwords
            stem = "s_and" if block.preds[0].succs[0] is block else "s_andn2"
            emitter.set_exec(stem, parked[:size], parked[-size:])
        elif any(arrival.brings == _LANES_FOR_IT for arrival in arrivals):
            gate = emitter.block
            for arrival in arrivals:
                if arrival.brings == _OTHER_LANES:
                    emitter.start_block(arrival.block)
                    emitter.set_exec("s_mov", self.none)
            emitter.start_block(gate)
            emitter.set_exec("s_or", emitter.exec, parked)
        else:
            emitter.set_exec("s_mov", parked)
        waiting = self.uniformity.waiting[block.index]
        if waiting:
            self._skip_if_empty(block, waiting[0])

    def _skip_if_empty(self, first: ir.Block, end: int) -> None:
        if self.regions.needs_skip(first, end):
            here = self.emitter.block
            self.emitter.run("s_cbranch_execz", dw.constant(0))
            self._continue()
            self._arrive(end, _NO_LANES)
            self.emitter.start_block(here)

    def _open_loop(self, header: ir.Block, gate: Block) -> None:
        """Make phis for the variables that the loop changes; `_close_loop` completes them."""
        assert header.loop is not None
        sizes = {phi.id: self.values.size_of(phi) for phi in header.phis if self._is_variable(phi)}
        for index in self.uniformity.leaks.get(header.loop, []):
            outside = self.blocks[index]
            if not self.regions.reconverges(outside):
                sizes[~index] = len(self.none)
            sizes.update({phi.id: len(self.none) for phi in outside.phis if phi.type is I1})
        phis = self.loop_phis[header] = {}
        for key, size in sizes.items():
            phis[key] = [self._new_phi(gate, SCALAR, self.lines.get(key, 0)) for _ in range(size)]
            self._add_inputs(phis[key], gate.preds[0], _value_of(self.variables, key, size))
            self.variables[key] = [phi.results[0].registers[0] for phi in phis[key]]

    def _close_loop(self, latch: ir.Block, waiting: list[int]) -> None:
        header = latch.succs[0]
        body = self.emitter.block
        self._lane_edge(body, header, self._phi_inputs(latch, header))
        self._assign(latch, header)
        for key, phis in self.loop_phis[header].items():
            self._add_inputs(phis, body, _value_of(self.variables, key, len(phis)))
        self.emitter.leave_loop()
        if latch.loop not in self.uniformity.leaks:
            _link(body, self.gates[header.index])
            return
        test = self._continue()
        self.emitter.run("s_cbranch_execnz", dw.constant(0))
        _link(self._continue(), self.gates[header.index])
        for phi in header.phis:
            self.variables.pop(phi.id, None)
        self.emitter.start_block(test)
        self.depth -= 1
        self._continue()
        self._arrive(waiting[0], _NO_LANES)

    def _is_variable(self, phi: ir.Value) -> bool:
        return phi.type is I1 or self.values.banks[phi.id] == SCALAR

    def _assign(self, source: ir.Block, target: ir.Block) -> None:
        """Set the variables of `target`'s phis, for the active lanes.

        Active lanes that go elsewhere may be included: they are set again if they come later.
        """
        merges = self.uniformity.has_waiters(target)
        position = self.positions.get((source, target), 0)
        for phi in target.phis:
            if self._is_variable(phi):
                new = self.values.of(phi.args[position])
                old = self.variables.get(phi.id) if merges else None
                self.variables[phi.id] = new if old is None else self._blend(old, new)

    def _blend(self, old: list[int], new: list[int]) -> list[int]:
        """`new` in the active lanes, and `old` in the others."""
        on_masks, active = self.emitter.on_masks, self.emitter.exec
        if new[0] == dw.ANYTHING or new == old:
            return old
        if old[0] == dw.ANYTHING:
            return new
        if new == self.all:
            return on_masks("s_or", old, active)
        if old == self.all:
            return on_masks("s_orn2", new, active)
        if old == self.none:
            return on_masks("s_and", new, active)
        kept = on_masks("s_andn2", old, active)
        return kept if new == self.none else on_masks("s_or", kept, on_masks("s_and", new, active))

    def _merge(self, gate: Block, arrivals: list[_Arrival]) -> Variables:
        first = arrivals[0].variables
        if all(arrival.variables is first or arrival.variables == first for arrival in arrivals):
            return dict(first)
        merged: Variables = {}
        for arrival in arrivals:
            for key, dwords in arrival.variables.items():
                if key in merged:
                    continue
                inputs = [_value_of(other.variables, key, len(dwords)) for other in arrivals]
                if all(other == dwords for other in inputs):
                    merged[key] = dwords
                    continue
                phis = [self._new_phi(gate, SCALAR, self.lines.get(key, 0)) for _ in dwords]
                for other, given in zip(arrivals, inputs, strict=True):
                    self._add_inputs(phis, other.block, given)
                merged[key] = [phi.results[0].registers[0] for phi in phis]
        return merged

    def _add_inputs(self, phis: list[Operation], pred: Block, dwords: list[int]) -> None:
        """Give linear phis their sources for one pred, which may be finished already."""
        current = self.emitter.block
        # Before a branch, a constant costs no jump.
        early = len(pred.preds) == 1 and not pred.operations and pred.preds[0].depth == pred.depth
        home = pred.preds[0] if early and len(pred.preds[0].succs) == 2 else pred
        branch = [home.operations.pop()] if len(home.succs) == 2 else []
        self.emitter.block = home
        for phi, source in zip(phis, self._inputs_in(dwords, SCALAR), strict=True):
            phi.sources.append(source)
        home.operations += branch
        self.emitter.block = current

    def _inputs_in(self, dwords: list[int], bank: int) -> list[Operand]:
        """Copies are made afresh, so that each can share a place with its phi."""
        banks = self.machine.banks
        foreign = [d for d in dwords if d != dw.ANYTHING and (d < 0 or banks[d] != bank)]
        copies = self.emitter.copy(foreign, bank)
        copies.reverse()
        return [
            self.emitter.single(
                d if d == dw.ANYTHING or (d >= 0 and banks[d] == bank) else copies.pop()
            )
            for d in dwords
        ]

    def _phi_inputs(self, source: ir.Block, target: ir.Block) -> list[Operand]:
        """The sources, on this edge, of the phis that follow the logical CFG."""
        inputs: list[Operand] = []
        position = self.positions.get((source, target), 0)
        for phi in target.phis:
            if not self._is_variable(phi):
                dwords = self.values.of(phi.args[position])
                inputs += self._inputs_in(dwords, self.values.banks[phi.id])
        return inputs

    def _lane_edge(self, source: Block, target: ir.Block, inputs: list[Operand]) -> None:
        body = self.bodies[target.index]
        if not body.lane_preds:
            for phi in target.phis:
                if not self._is_variable(phi):
                    bank = self.values.banks[phi.id]
                    made = [self._new_phi(body, bank, phi.line) for _ in range(phi.type.dwords)]
                    self.values.dwords[phi.id] = [each.results[0].registers[0] for each in made]
        _link_lanes(source, body)
        for position, operand in enumerate(inputs):
            body.phis[position].sources.append(operand)

    def _new_phi(self, block: Block, bank: int, line: int) -> Operation:
        result = code.virtual(self.machine.new_registers(bank, 1), bank)
        block.phis.append(Operation(code.PHI, [result], []))
        block.phis[-1].line = line
        return block.phis[-1]

    def _start(self, block: Block) -> None:
        block.index = len(self.machine.blocks)
        block.depth = self.depth
        self.machine.blocks.append(block)
        self.emitter.start_block(block)

    def _continue(self) -> Block:
        """Go on in a new block, which the wave reaches from the current one."""
        block = Block(-1, 0)
        _link(self.emitter.block, block)
        self._start(block)
        return block


def _value_of(variables: Variables, key: int, size: int) -> list[int]:
    """Until it is assigned, a phi's variable is undefined, and no lanes wait."""
    found = variables.get(key)
    if found is not None:
        return found
    return dw.constant(0, size) if key < 0 else [dw.ANYTHING] * size


def _link(source: Block, target: Block) -> None:
    source.succs.append(target)
    target.preds.append(source)


def _link_lanes(source: Block, target: Block) -> None:
    source.lane_succs.append(target)
    target.lane_preds.append(source)
