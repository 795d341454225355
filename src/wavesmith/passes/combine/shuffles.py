"""Shuffles with a fixed pattern become DPP moves, or else swizzles. On legal form.

`ds_bpermute_b32` is a trip to the LDS unit, and a reduction waits for five or six in a row. Its
address is worked out here for each lane, so it does not matter how the source spelled the pattern.
Every replacement gives 0 for a lane that is switched off, as `ds_bpermute_b32` does.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import I1, I32
from wavesmith.ir.values import Function, Value, resolve
from wavesmith.rewrite import evaluate
from wavesmith.rewrite.builder import Builder
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_DEEPEST: Final = 10  # operations from a lane's number to an address; it bounds the recursion
_ROW: Final = 16
_SWIZZLED: Final = 32  # lanes, within which a swizzle stays
_UNKNOWN: Final[list[int]] = []
# DPP controls. Those that take a count have it in their low four bits.
_ROW_ROR: Final = 0x120
_ROW_MIRROR: Final = 0x140
_ROW_HALF_MIRROR: Final = 0x141
_ROW_SHARE: Final = 0x150
_ROW_XMASK: Final = 0x160


def simplify_shuffles(function: Function, target: Target) -> bool:
    blocks = [b for b in function.blocks if any(v.symbol == "ds_bpermute_b32" for v in b.body)]
    if not blocks or not target.has(Feature.DPP):
        return False
    build, lanes = Builder(function.blocks[0]), _LaneValues(target.wave_size)
    for block in blocks:
        for value in build.start(block):
            if value.op == op.MACHINE and value.symbol == "ds_bpermute_b32":
                addresses = lanes.of(value.args[0], _DEEPEST)
                sources = [address >> 2 & target.wave_size - 1 for address in addresses]
                if sources and not (value.modifiers or {}).get("offset"):
                    build.line = value.line
                    value.replacement = _shuffle(build, target, resolve(value.args[1]), sources)
            block.body.append(value)
    function.sweep()
    return True


@final
class _LaneValues:
    """What a value is in each lane, if that depends on nothing but the lane's number."""

    def __init__(self, wave_size: int) -> None:
        self.size = wave_size
        self.known: dict[Value, list[int]] = {}

    def of(self, value: Value, depth: int) -> list[int]:
        if value.op == op.CONST:
            return [value.imm] * self.size
        if value not in self.known:
            is_narrow = value.type is I32 or value.type is I1
            self.known[value] = self._find(value, depth - 1) if depth and is_narrow else _UNKNOWN
        return self.known[value]

    def _find(self, value: Value, depth: int) -> list[int]:
        opcode, counts_lanes = value.op, value.symbol.startswith("v_mbcnt_")
        if not (op.is_integer_binary(opcode) or opcode in (op.ICMP, op.SELECT) or counts_lanes):
            return _UNKNOWN
        args = [self.of(arg, depth) for arg in value.args]
        if not all(args):
            return _UNKNOWN
        left, right, lanes = args[0], args[1], range(self.size)
        if opcode == op.SELECT:
            return [right[n] if left[n] else args[2][n] for n in lanes]
        if opcode == op.ICMP:
            width = value.aux.bits
            return [int(evaluate.compare(value.imm, left[n], right[n], width)) for n in lanes]
        if counts_lanes:
            first = 32 if "_hi_" in value.symbol else 0
            found = [(left[n] & ones(max(n - first, 0))).bit_count() + right[n] for n in lanes]
        else:
            found = [evaluate.binary(opcode, left[n], right[n], value.type.bits) for n in lanes]
        return [number & ones(value.type.bits) for number in found]


def _repeats(sources: list[int], period: int) -> bool:
    """Whether each group of this many lanes has the same pattern, within itself."""
    return all(
        source == lane - lane % period + sources[lane % period] % period
        for lane, source in enumerate(sources)
    )


def _shuffle(build: Builder, target: Target, data: Value, sources: list[int]) -> Value | None:
    first = sources[0]
    flips = first if all(source == lane ^ first for lane, source in enumerate(sources)) else -1
    control = _dpp_control(target, sources, flips)
    if control >= 0:
        modifiers = {"dpp_ctrl": control, "row_mask": 15, "bank_mask": 15, "bound_ctrl": 1}
        return _machine(build, "v_mov_b32", [data, data], modifiers)
    if flips == _ROW and target.instruction("v_permlanex16_b32") is not None:
        args = [data, build.const(0x76543210), build.const(0xFEDCBA98), build.undef()]
        return _machine(build, "v_permlanex16_b32", args, {"op_sel": 2})
    if not _repeats(sources, _SWIZZLED):
        return None
    kept = sources[_SWIZZLED - 1] ^ first
    if any(sources[lane] != lane & kept ^ first for lane in range(_SWIZZLED)):
        return None
    return _machine(build, "ds_swizzle_b32", [data], {"offset": kept | first << 10})


def _dpp_control(target: Target, sources: list[int], flips: int) -> int:
    """-1 if there is none. `flips` is what each lane's number is XORed with, or -1."""
    if _repeats(sources, 4):
        return sum([sources[lane] << 2 * lane for lane in range(4)])
    if not _repeats(sources, _ROW):
        return -1
    first = sources[0]
    if flips == 7 or flips == 15:
        return _ROW_MIRROR if flips == 15 else _ROW_HALF_MIRROR
    if all(sources[lane] == (first + lane) % _ROW for lane in range(_ROW)):
        return _ROW_ROR | _ROW - first
    if not target.has(Feature.DPP8):
        return -1
    if flips > 0:
        return _ROW_XMASK | flips
    return _ROW_SHARE | first if sources.count(first) == _ROW else -1


def _machine(build: Builder, name: str, args: list[Value], modifiers: dict[str, int]) -> Value:
    made = build.append(Value(op.MACHINE, I32, args))
    made.symbol, made.modifiers, made.flags = name, modifiers, op.CONVERGENT | op.DIVERGENT
    return made
