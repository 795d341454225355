"""Inferring the address spaces of flat pointers.

A flat access waits on two counters, cannot be scalar, and needs a 64-bit address even for LDS. A
flat pointer's space is known if it was cast from that space, or if the host made it: a kernel's
argument, or a pointer in constant memory, can only be global. Spaces flow through address
arithmetic, selects and phis. Each such pointer gets a twin in its own space for accesses to use.
"""

from __future__ import annotations

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Function, Value
from wavesmith.rewrite.edit import Emitter, copy_value
from wavesmith.typed import Final, final

_UNDECIDED: Final = -1
_FLAT: Final = types.pointer(types.FLAT)
_CARRIERS: Final = frozenset([op.GEP, op.PHI, op.SELECT, op.BITCAST])
_SPACES: Final = frozenset([types.GLOBAL, types.LOCAL, types.CONSTANT, types.PRIVATE])


def infer_address_spaces(function: Function) -> bool:
    users = [
        value
        for block in function.blocks
        for value in block.body
        if value.flags & (op.READS | op.WRITES) and _flat_operands(value)
    ]
    if not users:
        return False
    inference = _Inference(function)
    if not any(inference.space(user.args[n]) > 0 for user in users for n in _flat_operands(user)):
        return False
    inference.make_twins()
    for user in users:
        for position in _flat_operands(user):
            inference.narrow_access(user, position)
    inference.narrow_comparisons()
    function.sweep()
    return True


def _flat_operands(value: Value) -> list[int]:
    """The positions of the flat addresses that the operation accesses."""
    count = 0
    if op.is_memory_access(value.op):
        count = 1
    elif value.op == op.CALL and value.symbol.startswith(
        ("llvm.memcpy", "llvm.memmove", "llvm.memset")
    ):
        count = min(len(value.args), 2)
    return [position for position in range(count) if value.args[position].type is _FLAT]


def _meet(first: int, second: int) -> int:
    if first == _UNDECIDED or second == _UNDECIDED:
        return max(first, second)
    return first if first == second else types.FLAT


def _carries(value: Value) -> bool:
    return value.op in _CARRIERS and value.args[-1 if value.op == op.SELECT else 0].type is _FLAT


@final
class _Inference:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.twins: dict[Value, Value] = {}
        self.spaces: dict[Value, int] = {
            value: _UNDECIDED
            for block in function.blocks
            for value in block.phis + block.body
            if value.type is _FLAT
        }
        changed = True
        while changed:
            changed = False
            for value, old in self.spaces.items():
                new = self.spaces[value] = self._derive(value)
                changed = changed or new != old

    def space(self, pointer: Value) -> int:
        return self._derive(pointer) if pointer.block is None else self.spaces[pointer]

    def _derive(self, value: Value) -> int:
        if value.op == op.UNDEF:
            return _UNDECIDED
        if value.op == op.ADDRSPACECAST:
            space = value.args[0].type.space
            return space if space in _SPACES else types.FLAT
        if not _carries(value):
            return types.GLOBAL if self._is_from_host(value) else types.FLAT
        found = _UNDECIDED
        for arg in value.args:
            # Nothing is accessed through a null pointer, so it can be of any space.
            if arg.type is _FLAT and (arg.op != op.CONST or value.op == op.GEP):
                found = _meet(found, self.space(arg))
        return found

    def _is_from_host(self, value: Value) -> bool:
        while value.op == op.EXTRACTVALUE:
            value = value.args[0]
        if value.op == op.LOAD:
            pointer = value.args[0]
            return (
                self.space(pointer) if pointer.type is _FLAT else pointer.type.space
            ) == types.CONSTANT
        return value.op == op.ARGUMENT and self.function.is_kernel

    def make_twins(self) -> None:
        carriers: list[Value] = []
        for block in self.function.blocks:
            emitter = Emitter(block)
            for value in (
                ([] if block.index else self.function.arguments) + block.phis + emitter.old
            ):
                if value.op != op.PHI and value.op != op.ARGUMENT:
                    emitter.keep(value)
                if value.type is not _FLAT or self.space(value) <= 0:
                    continue
                type = types.pointer(self.space(value))
                if _carries(value):
                    twin = self.twins[value] = block.append(copy_value(value))
                    twin.type = type
                    carriers.append(twin)
                elif value.op != op.ADDRSPACECAST:
                    emitter.line = value.line
                    self.twins[value] = emitter.emit(op.ADDRSPACECAST, type, [value])
        for twin in carriers:
            self._narrow_args(twin, twin.type)

    def _narrow_args(self, value: Value, type: types.Type) -> None:
        value.args = [self._twin(arg, type) if arg.type is _FLAT else arg for arg in value.args]

    def _twin(self, pointer: Value, type: types.Type) -> Value:
        if pointer in self.twins:
            return self.twins[pointer]
        if pointer.op == op.ADDRSPACECAST:
            return pointer.args[0]
        if pointer.op == op.UNDEF:
            return Value(op.UNDEF, type, [])
        # An operation without a twin is made of nothing but null and undef.
        if pointer.op == op.CONST or pointer.block is not None:
            return Value(op.ADDRSPACECAST, type, [Value(op.CONST, _FLAT, [])])
        twin = copy_value(pointer)
        twin.type = type
        self._narrow_args(twin, type)
        return twin

    def narrow_access(self, user: Value, position: int) -> None:
        space = self.space(user.args[position])
        stores = user.op != op.LOAD and position == 0
        if space <= 0 or (space == types.CONSTANT and stores):
            return
        user.args[position] = self._twin(user.args[position], types.pointer(space))
        if user.access is not None:
            user.access.space = space
            user.access.invariant |= space == types.CONSTANT and user.flags == op.READS

    def narrow_comparisons(self) -> None:
        """Otherwise a loop that tests its pointer would carry both twins."""
        for block in self.function.blocks:
            for value in block.body:
                if value.op != op.ICMP or value.aux is not _FLAT:
                    continue
                space = self.space(value.args[0])
                if space > 0 and space == self.space(value.args[1]) and not value.imm & op.SIGNED:
                    value.aux = types.pointer(space)
                    value.flags = 0
                    self._narrow_args(value, value.aux)
