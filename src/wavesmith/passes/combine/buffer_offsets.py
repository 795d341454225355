"""Moves constants from a buffer access's offset into the instruction. On legal form.

Strength reduction shows many offsets to be a constant apart. Where the hardware adds the two parts
modulo 2^32, they can share one register whatever their signs. Triton masks a lane by selecting an
offset that is out of range, which stays so when a constant is added after the select.
"""

from wavesmith.analysis.known_bits import is_sum, possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import VOID
from wavesmith.ir.values import Function, Value
from wavesmith.rewrite.builder import Builder
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_ADDS_LANE: Final = 1 << 23  # in a resource's last dword, as is the next
_RAW_CHECK: Final = 3 << 28
_SIGN: Final = 1 << 31


def fold_buffer_offsets(function: Function, target: Target) -> bool:
    if not target.has(Feature.BUFFER_OFFSET_WRAPS):
        return False
    build, changed = Builder(function.blocks[0]), False
    for block in function.blocks:
        if any(_offset_position(value) >= 0 for value in block.body):
            for value in build.start(block):
                position = _offset_position(value)
                if position >= 0:
                    changed = _fold(build, target, value, position) or changed
                block.body.append(value)
    if changed:
        function.sweep()
    return changed


def _offset_position(value: Value) -> int:
    """Among the args of a load or a store that takes an offset and no index; or else -1."""
    modifiers = value.modifiers
    if modifiers is None or "offen" not in modifiers or "idxen" in modifiers:
        return -1
    if value.type is VOID:
        return 1 if value.symbol.startswith("buffer_store_") else -1
    return 0 if value.symbol.startswith("buffer_load_") else -1


def _fold(build: Builder, target: Target, access: Value, position: int) -> bool:
    offset, resource, scalar_offset = access.args[position : position + 3]
    assert access.modifiers is not None
    is_masked = offset.op == op.SELECT and _is_beyond(target, offset.args[2], resource)
    total = offset.args[1] if is_masked and scalar_offset.op == op.CONST else offset
    made, near = total, access.modifiers.get("offset", 0)
    build.line = access.line
    if is_sum(total) and total.args[1].op == op.CONST:
        constant = total.args[1].imm + near
        if constant <= target.max_buffer_offset or (constant < _SIGN and total.uses == 1):
            near = constant & target.max_buffer_offset
            made = build.add(total.args[0], constant - near)
    if total is not offset:  # made anew even if unchanged, for its neighbours to share
        made = build.select(offset.args[0], made, build.const(offset.args[2].imm))
    access.args[position], access.modifiers = made, {**access.modifiers, "offset": near}
    return made is not offset


def _is_beyond(target: Target, offset: Value, resource: Value) -> bool:
    """Whether it is out of range in a buffer of plain bytes, and stays so with any field added."""
    if offset.op != op.CONST or offset.imm > _SIGN or resource.op != op.CONCAT:
        return False
    _, high, size, last = resource.args
    if possible(high) >> 16 or last.op != op.CONST or last.imm & _ADDS_LANE:
        return False
    if target.has(Feature.BUFFER_CHECK_MODES) and last.imm & _RAW_CHECK != _RAW_CHECK:
        return False
    return possible(size) <= offset.imm
