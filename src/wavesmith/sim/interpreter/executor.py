"""Running a launch: one work-group after another, each with all of its work-items in lockstep.

Each block has a mask of the lanes that wait for it, and the block whose turn is first runs next.
Every operation is computed for all lanes, and those that are not active keep their old values.

A lane whose branch hangs on an inexact float, as in a maths library, takes both ways. It must have
no effect until they meet again, and there its values cover both.
"""

import heapq
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic

import numpy as np

from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.type_rules import looks_into_quads
from wavesmith.ir.values import Block, Function, Value
from wavesmith.sim.interpreter import (
    accesses,
    assembly,
    atomics,
    buffers,
    floating,
    images,
    integers,
    masked,
    small_floats,
    transfers,
    vectors,
    waves,
)
from wavesmith.sim.interpreter.faults import BadAccess, TimedOut, TooLong, Undecided, Undefined
from wavesmith.sim.interpreter.group import Group
from wavesmith.sim.interpreter.lanes import (
    OPEN,
    POISON,
    Array,
    Lanes,
    aggregate,
    choose,
    concatenate,
    filled,
    to_bytes,
)
from wavesmith.sim.interpreter.launch import Launch, passed_type
from wavesmith.sim.interpreter.matrix import multiply_matrices
from wavesmith.sim.interpreter.memory import LateWrite
from wavesmith.sim.interpreter.narrowing import NARROWED, narrow
from wavesmith.sim.interpreter.steps import MEANINGS, Step, key_of

# Importing these fills MEANINGS.
MEANING_MODULES = (
    accesses, assembly, atomics, buffers, floating, integers, masked, small_floats, transfers,
    vectors, waves,
)  # fmt: skip
MAX_CALL_DEPTH = 100
_EFFECTS = op.WRITES | op.CONVERGENT


def execute(launch: Launch, groups: Iterable[int] | None = None) -> None:
    """Run all the work-groups, or these. Raises Undefined or Unsupported.

    Either way, its `buffers` and `memory` hold the outcome of the groups in `launch.finished`.
    A group that is undecided is left out.
    """
    with np.errstate(all="ignore"):
        for value, home in launch.initial_values:
            _initialise(Group(launch, 0), value, home)
        for number in range(launch.grid.groups) if groups is None else groups:
            try:
                _run_group(Group(launch, number))
                if launch.memory.late_writes:
                    _require_harmless_races(Group(launch, number))
                launch.finished.append(number)
            except Undecided as error:
                launch.memory.undo_group()
                launch.undecided = launch.undecided or error
            except Error:
                launch.memory.undo_group()
                raise
    if launch.undecided and not launch.finished:
        raise launch.undecided


def _run_group(group: Group, foreseen: list[LateWrite] | None = None) -> None:
    kernel, regions = group.launch.kernel, len(group.memory.regions)
    group.memory.start_group(len(group.exists), foreseen)
    args = [_argument(group, argument) for argument in kernel.arguments]
    try:
        Frame(group, kernel, args, group.exists).run()
    finally:
        group.memory.release(regions)


def _require_harmless_races(group: Group) -> None:
    """Run it again, with the reads that race giving open values. Little may come of those.

    Triton's spare lanes load what another lane overwrites, and store nothing. All its lanes load
    each scalar, and the first stores what follows from it; that alone may be left open.
    """
    memory, late = group.memory, group.memory.late_writes
    written = [entry[0] for entry in memory.journal]
    known = [
        cells[(memory.doubt[cells] < OPEN) & (memory.last_lanes(cells) != 0)] for cells in written
    ]
    memory.undo_group()
    with suppress(Undefined):
        _run_group(group, late)
        if all((memory.doubt[cells] < OPEN).all() for cells in known):
            return
    fault, line = late[0].fault, late[0].writer.value.line
    raise Undefined(f"{group.describe(fault.lane)} {fault.message}", group.launch.kernel.file, line)


def _initialise(group: Group, value: Value, home: int) -> None:
    memory, type = group.memory, value.type
    if value.op == op.AGGREGATE and type.kind >= types.ARRAY:
        for index, member in enumerate(value.args):
            _initialise(group, member, home + type.member_offset(index))
    elif value.op == op.CONST or value.op == op.BYTES:
        memory.set(home, value.imm.to_bytes(type.stored_bytes, "little"))
    elif value.op != op.UNDEF:
        for offset, leaf in accesses.leaves(_constant(group, value), home):
            data, doubt = to_bytes(leaf)
            span = slice(offset, offset + data.shape[1])
            memory.data[span], memory.doubt[span] = data[0], 0 if doubt is None else doubt[0]


def _argument(group: Group, formal: Value) -> Lanes:
    launch = group.launch
    start = launch.pointers["llvm.amdgcn.kernarg.segment.ptr"] + launch.offsets[formal.imm]
    if passed_type(launch.kernel, formal) is not formal.type:
        return filled(formal.type, len(group.exists), start)
    if formal not in launch.constants:
        pointer = filled(types.pointer(types.CONSTANT), len(group.exists), start)
        step = Step(group, launch.kernel, formal, [], np.ones(len(group.exists), bool))
        launch.constants[formal] = accesses.load(step, pointer, formal.type)
    return launch.constants[formal]


def _constant(group: Group, value: Value) -> Lanes:
    found = group.launch.constants.get(value)
    if found is None:
        found = group.launch.constants[value] = _evaluate(group, value)
    return found


def _evaluate(group: Group, value: Value) -> Lanes:
    type, count = value.type, len(group.exists)
    if value.op == op.CONST:
        return filled(type, count, value.imm)
    if value.op == op.UNDEF:
        doubt = POISON if value.flags & op.POISON else OPEN
        return filled(types.I8 if type.kind == types.OPAQUE else type, count, 0, doubt)
    if value.op == op.ADDRESS:
        return filled(type, count, group.launch.address(value.symbol) % (1 << type.bits))
    if value.op == op.BYTES:
        data = value.imm.to_bytes(type.count, "little")
        return aggregate(type, [filled(types.I8, count, byte) for byte in data])
    args = [_constant(group, arg) for arg in value.args]
    if value.op == op.AGGREGATE:
        return concatenate(type, args) if type.kind == types.VECTOR else aggregate(type, args)
    result = MEANINGS[value.op](Step(group, group.launch.kernel, value, args, group.exists))
    assert result is not None
    return result


def _perform(step: Step) -> Lanes | None:
    key = key_of(step.value)
    if looks_into_quads(step.value) and key not in (op.FNEG, "fabs", "copysign"):
        raise step.unsupported("computing with fp128")
    try:
        family = images.access_image if ".image." in step.value.symbol else multiply_matrices
        made = _call(step) if key == op.CALL else MEANINGS.get(key, family)(step)
    except BadAccess as access:
        raise step.undefined(access.message, access.lane) from None
    if made is not None and made.in_doubt and key in NARROWED:
        return narrow(key, made, step.args, step.value.imm)
    return made


def _call(step: Step) -> Lanes | None:
    launch = step.group.launch
    if step.value.symbol:
        return _enter(step, launch.module.functions[step.value.symbol], step.args)
    targets = step.certain(step.args[-1], "calls")[:, 0]
    result = None
    for target in sorted(set(targets[step.active])):
        part = step.only(targets == target)
        callee = launch.functions.get(target)
        given = [step.type] + [arg.type for arg in step.args[:-1]]
        if callee is None or given != [callee.result] + [arg.type for arg in callee.arguments]:
            raise step.undefined("calls no function of that type", int(part.active.argmax()))
        result = _merged(part.active, _enter(part, callee, step.args[:-1]), result)
    return result


def _enter(step: Step, callee: Function, args: list[Lanes]) -> Lanes | None:
    group = step.group
    if not callee.blocks:
        raise step.unsupported(f"a call of @{callee.name}, which has no body")
    if group.depth == MAX_CALL_DEPTH:
        raise step.unsupported(f"calls nested over {MAX_CALL_DEPTH} deep")
    regions, args = len(group.memory.regions), args.copy()
    for position, attributes in enumerate(callee.parameters):
        if "byval" in attributes.words and attributes.pointee is not None:
            size, pointer = attributes.pointee.size, args[position]
            align = int(attributes.words.get("align", attributes.pointee.align))
            data = accesses.gather(step, accesses.locate(step, pointer, size), size)
            args[position] = accesses.allocate(step, pointer.type, size, align)
            accesses.scatter(step, accesses.locate(step, args[position], size), *data)
    group.depth += 1
    result = Frame(group, callee, args, step.active).run()
    group.depth -= 1
    group.memory.release(regions)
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
        self.spare_copies = np.zeros(len(active), int)  # of each lane that has taken both ways
        self.fork: Step | None = None  # the first such branch, until all have met again

    def run(self) -> Lanes | None:
        while self.queue:
            block = self.order.turns[heapq.heappop(self.queue)]
            if block in self.waiting:
                self._run_block(block, self.waiting.pop(block))
        return self.result

    def _read(self, value: Value) -> Lanes:
        return self.values.get(value) or _constant(self.group, value)

    def _write(self, value: Value, result: Lanes, active: Array, everyone: bool) -> None:
        if not everyone and value in self.values and value in self.order.lasting:
            result = choose(active[:, None], result, self.values[value])
        self.values[value] = result

    def _run_block(self, block: Block, active: Array) -> None:
        everyone = np.count_nonzero(active) == self.callers
        for value in block.body:
            poll()
            if monotonic() > self.group.launch.deadline:
                raise TimedOut("the time is up", self.function.file, value.line)
            step = Step(self.group, self.function, value, [*map(self._read, value.args)], active)
            for spent in self.order.last_uses.get(value, ()):
                del self.values[spent]
            if self.fork and value.flags & _EFFECTS and value.op not in (op.BR, op.CONDBR):
                self._require_single(active)
            if value is block.body[-1]:
                self._leave(block, step)
            elif (result := _perform(step)) is not None:
                self._write(value, result, active, bool(everyone))

    def _leave(self, block: Block, step: Step) -> None:
        launch, opcode = self.group.launch, step.value.op
        launch.steps += len(block.phis) + len(block.body)
        if launch.steps > launch.step_limit:
            raise step.unsupported(f"a launch of over {launch.step_limit} steps", TooLong)
        if opcode == op.RET:
            self.result = _merged(step.active, step.args[0] if step.args else None, self.result)
        elif opcode == op.UNREACHABLE:
            step.forbid(step.active, "reaches `unreachable`")
        elif opcode == op.BR:
            self._follow(block, block.succs[0], step.active)
        elif opcode == op.CONDBR and step.args[0].doubt is not None:
            self._branch_in_doubt(block, step)
        else:
            selector = step.certain(step.args[0], "branches on")[:, 0]
            cases = [0] if opcode == op.CONDBR else [case.imm for case in step.value.args[1:]]
            rest = step.active
            for case, target in zip(cases, block.succs[1:], strict=True):
                self._follow(block, target, rest & (selector == case))
                rest = rest & (selector != case)
            self._follow(block, block.succs[0], rest)

    def _branch_in_doubt(self, block: Block, step: Step) -> None:
        condition = step.args[0]
        both = step.active & (condition.taint()[:, 0] == OPEN) & (step.value.args[0].op != op.UNDEF)
        taken = step.only(~both).certain(condition, "branches on")[:, 0] != 0
        if both.any():
            self.fork = self.fork or step
            self.spare_copies += both
        self._follow(block, block.succs[1], step.active & ~taken | both)
        self._follow(block, block.succs[0], step.active & taken | both)

    def _require_single(self, lanes: Array) -> None:
        if self.fork and self.spare_copies[lanes].any():
            self.fork.require_certain(self.fork.args[0], "branches on")

    def _follow(self, block: Block, target: Block, lanes: Array) -> None:
        count = np.count_nonzero(lanes)
        if not count:
            return
        position = target.preds.index(block)
        incoming = [self._read(phi.args[position]) for phi in target.phis]
        if self.fork:
            incoming = self._meet(block, target, lanes, incoming)
        for phi, value in zip(target.phis, incoming, strict=True):
            self._write(phi, value, lanes, bool(count == self.callers))
        self.waiting[target] = self.waiting.get(target, lanes) | lanes
        heapq.heappush(self.queue, self.order.turn(block, target))

    def _meet(
        self, block: Block, target: Block, lanes: Array, incoming: list[Lanes]
    ) -> list[Lanes]:
        """Join these lanes with any copies of them that are there already."""
        if self.order.first[target] <= self.order.first[block]:
            self._require_single(lanes)
        again = lanes & self.waiting.get(target, False)
        if not again.any():
            return incoming
        self.spare_copies -= again
        if not self.spare_copies.any():
            self.fork = None
        pairs = zip(incoming, target.phis, strict=True)
        return [vectors.either(again, value, self.values[phi]) for value, phi in pairs]
