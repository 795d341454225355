"""Running one work-group, with all of its work-items in lockstep.

Each block has a mask of the lanes that wait for it, and the block whose turn is first runs next.
Every operation is computed for all lanes, and those that are not active keep their old values.
"""

from __future__ import annotations

import heapq
from typing import TYPE_CHECKING

import numpy as np

from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Block, Function, Value
from wavesmith.sim.interpreter import accesses, atomics, floating, integers, masked, vectors, waves
from wavesmith.sim.interpreter.lanes import (
    OPEN,
    POISON,
    Array,
    Lanes,
    aggregate,
    choose,
    concatenate,
    filled,
)
from wavesmith.sim.interpreter.matrix import multiply_matrices
from wavesmith.sim.interpreter.steps import MEANINGS, Step, key_of

if TYPE_CHECKING:
    from wavesmith.sim.interpreter.launch import Launch

# Importing these fills MEANINGS.
MEANING_MODULES = (accesses, atomics, floating, integers, masked, vectors, waves)
MAX_CALL_DEPTH = 100


class Group:
    def __init__(self, launch: Launch, number: int) -> None:
        self.launch = launch
        self.memory = launch.memory
        self.number = number
        ids = launch.grid.group_ids(range(number, number + 1))
        self.id: list[int] = ids[:, 0].tolist()
        width, height, depth = launch.grid.group_sizes(ids)[:, 0].tolist()
        lane = np.arange(types.align_up(launch.grid.group_items, launch.wave_size))
        self.items = np.array([lane % width, lane // width % height, lane // (width * height)])
        self.exists = lane < width * height * depth
        self.depth = 0

    def describe(self, lane: int) -> str:
        rank = self.launch.grid.rank
        item, group = self.items[:rank, lane].tolist(), self.id[:rank]
        return f"work-item {','.join(map(str, item))} of work-group {','.join(map(str, group))}"

    def constant(self, value: Value) -> Lanes:
        found = self.launch.constants.get(value)
        if found is None:
            found = self.launch.constants[value] = self._evaluate(value)
        return found

    def _evaluate(self, value: Value) -> Lanes:
        type, count = value.type, len(self.exists)
        if value.op == op.CONST:
            return filled(type, count, value.imm)
        if value.op == op.UNDEF:
            doubt = POISON if value.flags & op.POISON else OPEN
            return filled(types.I8 if type.kind == types.OPAQUE else type, count, 0, doubt)
        if value.op == op.ADDRESS:
            return filled(type, count, self.launch.address(value.symbol) % (1 << type.bits))
        if value.op == op.BYTES:
            data = value.imm.to_bytes(type.count, "little")
            return aggregate(type, [filled(types.I8, count, byte) for byte in data])
        args = [self.constant(arg) for arg in value.args]
        if value.op == op.AGGREGATE:
            return concatenate(type, args) if type.kind == types.VECTOR else aggregate(type, args)
        result = MEANINGS[value.op](Step(self, self.launch.kernel, value, args, self.exists))
        assert result is not None
        return result

    def perform(self, step: Step) -> Lanes | None:
        key = key_of(step.value)
        if key in MEANINGS:
            return MEANINGS[key](step)
        if key == op.CALL:
            return self._call(step)
        if key == op.ASM:
            raise step.unsupported("inline assembly")
        return multiply_matrices(step)

    def _call(self, step: Step) -> Lanes | None:
        if step.value.symbol:
            return self._enter(step, self.launch.module.functions[step.value.symbol], step.args)
        targets = step.certain(step.args[-1], "calls")[:, 0]
        result = None
        for target in sorted(set(targets[step.active])):
            part = Step(
                self, step.function, step.value, step.args, step.active & (targets == target)
            )
            callee = self.launch.functions.get(target)
            given = [step.type] + [arg.type for arg in step.args[:-1]]
            if callee is None or given != [callee.result] + [arg.type for arg in callee.arguments]:
                raise step.undefined("calls no function of that type", int(part.active.argmax()))
            result = _merged(part.active, self._enter(part, callee, step.args[:-1]), result)
        return result

    def _enter(self, step: Step, callee: Function, args: list[Lanes]) -> Lanes | None:
        if not callee.blocks:
            raise step.unsupported(f"a call of @{callee.name}, which has no body")
        if self.depth == MAX_CALL_DEPTH:
            raise step.unsupported(f"calls nested over {MAX_CALL_DEPTH} deep")
        regions, args = len(self.memory.regions), args.copy()
        for position, attributes in enumerate(callee.parameters):
            if "byval" in attributes.words and attributes.pointee is not None:
                size, pointer = attributes.pointee.size, args[position]
                align = int(attributes.words.get("align", attributes.pointee.align))
                data = accesses.gather(step, accesses.locate(step, pointer, size), size)
                args[position] = accesses.allocate(step, pointer.type, size, align)
                accesses.scatter(step, accesses.locate(step, args[position], size), *data)
        self.depth += 1
        result = Frame(self, callee, args, step.active).run()
        self.depth -= 1
        self.memory.release(regions)
        return result


def _merged(active: Array, new: Lanes | None, old: Lanes | None) -> Lanes | None:
    return new if old is None or new is None else choose(active[:, None], new, old)


class Frame:
    """One call of a function, by some of a work-group's lanes."""

    def __init__(self, group: Group, function: Function, args: list[Lanes], active: Array) -> None:
        self.group = group
        self.function = function
        self.values = dict(zip(function.arguments, args, strict=False))
        self.callers = np.count_nonzero(active)
        self.order = group.launch.order_of(function)
        self.waiting: dict[Block, Array] = {function.blocks[0]: active}
        self.queue = [0]  # a heap of turns
        self.result: Lanes | None = None

    def run(self) -> Lanes | None:
        while self.queue:
            block = self.order.turns[heapq.heappop(self.queue)]
            if block in self.waiting:
                self._run_block(block, self.waiting.pop(block))
        return self.result

    def _read(self, value: Value) -> Lanes:
        return self.values.get(value) or self.group.constant(value)

    def _write(self, value: Value, result: Lanes, active: Array, everyone: bool) -> None:
        if not everyone and value in self.values and value in self.order.lasting:
            result = choose(active[:, None], result, self.values[value])
        self.values[value] = result

    def _run_block(self, block: Block, active: Array) -> None:
        everyone = np.count_nonzero(active) == self.callers
        for value in block.body:
            poll()
            step = Step(self.group, self.function, value, [*map(self._read, value.args)], active)
            if value is block.body[-1]:
                self.group.launch.spend(step, len(block.phis) + len(block.body))
                self._leave(block, step)
            elif (result := self.group.perform(step)) is not None:
                self._write(value, result, active, bool(everyone))

    def _leave(self, block: Block, step: Step) -> None:
        opcode = step.value.op
        if opcode == op.RET:
            self.result = _merged(step.active, step.args[0] if step.args else None, self.result)
        elif opcode == op.UNREACHABLE:
            step.forbid(step.active, "reaches `unreachable`")
        elif opcode == op.BR:
            self._follow(block, block.succs[0], step.active)
        else:
            selector = step.certain(step.args[0], "branches on")[:, 0]
            cases = [0] if opcode == op.CONDBR else [case.imm for case in step.value.args[1:]]
            rest = step.active
            for case, target in zip(cases, block.succs[1:], strict=True):
                self._follow(block, target, rest & (selector == case))
                rest = rest & (selector != case)
            self._follow(block, block.succs[0], rest)

    def _follow(self, block: Block, target: Block, lanes: Array) -> None:
        count = np.count_nonzero(lanes)
        if not count:
            return
        position = target.preds.index(block)
        incoming = [self._read(phi.args[position]) for phi in target.phis]
        for phi, value in zip(target.phis, incoming, strict=True):
            self._write(phi, value, lanes, bool(count == self.callers))
        self.waiting[target] = self.waiting.get(target, lanes) | lanes
        heapq.heappush(self.queue, self.order.turn(block, target))
