"""The `llvm.vector.*` intrinsics that only rearrange elements."""

from wavesmith.ir import types
from wavesmith.ir.bit_patterns import signed
from wavesmith.ir.values import Value
from wavesmith.typed import Final

_FACTORS: Final = range(2, 9)
# By name after "llvm.vector.", as `intrinsics.py` writes them.
SIGNATURES: Final = {
    "extract": "?:?L", "insert": "a:a?L", "reverse": "a:a",
    "splice": "a:aaW", "splice.left": "a:aaW", "splice.right": "a:aaW",
    **{f"interleave{factor}": "?:" + "a" * factor for factor in _FACTORS},
    **{f"deinterleave{factor}": "?:?" for factor in _FACTORS},
}  # fmt: skip


def picks(call: Value) -> list[int]:
    """For each element of the result, its place among those of all the vector operands.

    The call must fit its signature. The list is empty if its lengths or its index are wrong.
    """
    name = call.symbol.removeprefix("llvm.vector.")
    count, last = call.args[0].type.count, call.args[-1]
    results = call.type.members if name.startswith("deinterleave") else [call.type]
    vectors = [arg.type for arg in call.args[: SIGNATURES[name][2:].count("a") or 1]]
    vectors += [call.args[1].type] if name == "insert" else []
    for type in results + vectors:
        if type.kind != types.VECTOR or type.element is not vectors[0].element:
            return []
    if name == "extract" or name == "insert":
        size = vectors[-1].count if name == "insert" else call.type.count
        start = last.imm
        if start % size or start + size > count:
            return []
        if name == "extract":
            return list(range(start, start + size))
        return [*range(start), *range(count, count + size), *range(start + size, count)]
    if name == "reverse":
        return list(range(count - 1, -1, -1))
    if name.startswith("splice"):
        start = count - last.imm if name == "splice.right" else signed(last.imm, 32)
        start += count if start < 0 and name == "splice" else 0
        return list(range(start, start + count)) if 0 <= start <= count else []
    factor = int(name[-1])
    if name.startswith("interleave"):
        found = [count * part + at for at in range(count) for part in range(factor)]
        return found if call.type.count == len(found) else []
    if call.type.kind != types.STRUCT or [factor * t.count for t in results] != [count] * factor:
        return []
    return [at for part in range(factor) for at in range(part, count, factor)]
