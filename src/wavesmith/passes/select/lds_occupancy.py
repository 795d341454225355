"""How many waves LDS leaves room for, with what a launch adds. It only guides the schedule."""

from wavesmith.abi.budget import launched_size, lds_bytes
from wavesmith.codeobject.occupancy import waves_by_lds
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import LOCAL
from wavesmith.ir.values import Access, Function, Value
from wavesmith.options import Options
from wavesmith.typed import Final

_DEEPEST: Final = 4  # sums within sums


def waves_in_reach(function: Function, options: Options) -> tuple[int, int]:
    """The fewest that are likely, and the most.

    If we are not told what a launch adds, it is at least what the code is seen to address. It may
    be a third more: of two operands with two slots each, the last slot is found only at run time.
    """
    least = most = lds_bytes(function) + options.dynamic_lds * function.is_entry
    if function.is_entry and not options.dynamic_lds:
        seen = 0
        for value in function.operations():
            if value.access is not None and value.args:
                seen = max(seen, _displacement(value, value.access) % options.target.lds_bytes)
        if seen > least:
            least, most = seen, seen * 4 // 3
    size, wanted = launched_size(function), options.min_occupancy
    fewest = waves_by_lds(options.target, most, size)
    return max(fewest, wanted), max(waves_by_lds(options.target, least, size), wanted)


def _displacement(value: Value, access: Access) -> int:
    """The constant part of the last address in LDS that it reaches."""
    fields = value.modifiers or {}
    if access.space != LOCAL:
        fills_lds = "lds" in fields or "_load_lds_" in value.symbol
        return _constant(value.args[-1], 0) if fills_lds else 0
    unit = access.bits // 16 * (64 if "st64" in value.symbol else 1)
    return _constant(value.args[0], 0) + fields.get("offset", 0) + fields.get("offset1", 0) * unit


def _constant(address: Value, depth: int) -> int:
    if address.op == op.CONST:
        return address.imm if address.imm < 1 << 31 else 0
    if depth == _DEEPEST or (address.op != op.ADD and address.op != op.OR):
        return 0
    return _constant(address.args[0], depth + 1) + _constant(address.args[1], depth + 1)
