"""Atomic operations that the hardware lacks, built from compare-and-swap.

Narrow ones work on the dword that holds them. Scratch memory has no atomics and needs none, as only
one lane sees it; a flat 64-bit atomic that may point there asks first. Where flat addresses reach
other lanes' scratch, the narrower atomics go that way.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import values
from wavesmith.ir.types import FLAT, I1, I32, PRIVATE, VOID, Type, integer, pointer, struct
from wavesmith.ir.values import NOT_PRIVATE, Access, Function, Value, constant, undefined
from wavesmith.passes.legalise.memory import atomics
from wavesmith.passes.legalise.splice import Splice
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_OPCODES: Final = {
    "add": op.ADD, "sub": op.SUB, "and": op.AND, "or": op.OR, "xor": op.XOR,
    "fadd": op.FADD, "fsub": op.FSUB,
}  # fmt: skip
_INTRINSICS: Final = {
    "max": "smax", "min": "smin", "umax": "umax", "umin": "umin", "usub_sat": "usub.sat",
    "fmax": "maxnum", "fmin": "minnum", "fmaximum": "maximum", "fminimum": "minimum",
}  # fmt: skip


def _access(atomic: Value) -> Access:
    assert atomic.access is not None
    return atomic.access


def _may_be_scratch(atomic: Value) -> bool:
    access = _access(atomic)
    return access.space == FLAT and access.bits == 64 and NOT_PRIVATE not in access.notes


def needs_expanding(function: Function, target: Target, atomic: Value) -> bool:
    return _may_be_scratch(atomic) or not atomics.is_native(function, target, atomic)


def expand(code: Splice, target: Target, atomic: Value) -> Value:
    address, access = atomic.args[0], _access(atomic)
    if access.space == PRIVATE:
        if access.bits > 32 or not target.has(Feature.GLOBAL_SCRATCH):
            return _unshared(code, atomic, address)
        atomic.args[0] = code.intrinsic("amdgcn.addrspacecast.nonnull", pointer(FLAT), [address])
        access = atomic.access = access.copy()
        access.space = FLAT
    if not _may_be_scratch(atomic):
        return _shared(code, target, atomic)
    otherwise = code.begin_if(code.intrinsic("amdgcn.is.private", I1, [address]))
    private = code.intrinsic("amdgcn.addrspacecast.nonnull", pointer(PRIVATE), [address])
    own = _unshared(code, atomic, private)
    join = code.begin_else(otherwise)
    access = atomic.access = access.copy()
    access.notes = [*access.notes, NOT_PRIVATE]
    shared = _shared(code, target, atomic)
    code.end_if(join)
    return shared if atomic.op == op.STORE else code.emit(op.PHI, atomic.type, [own, shared])


def _shared(code: Splice, target: Target, atomic: Value) -> Value:
    access = _access(atomic)
    if atomic.op in (op.LOAD, op.STORE) or atomics.is_native(code.function, target, atomic):
        copy = code.access(atomic.op, atomic.type, atomic.args.copy(), access)
        copy.symbol = atomic.symbol
        return copy
    if 8 * access.align < access.bits or access.bits > 64:
        what = f"atomic operation on {atomic.args[1].type.text} at alignment {access.align}"
        raise code.function.error(f"unsupported {what}", atomic)
    if _changes_nothing(atomic) and not access.volatile:
        if not access.ordering & values.RELEASE:
            return code.access(op.LOAD, atomic.type, atomic.args[:1], access)
        if access.bits >= 32 and atomic.symbol != "add":  # which every kind of memory has
            zero = constant(atomic.type, 0)
            sum = code.access(op.ATOMICRMW, atomic.type, [atomic.args[0], zero], access)
            sum.symbol = "add"
            return sum
    return _swap_loop(code, atomic)


def _changes_nothing(atomic: Value) -> bool:
    operand = atomic.args[1]
    if atomic.op != op.ATOMICRMW or operand.op != op.CONST:
        return False
    if atomic.symbol == "and" or atomic.symbol == "umin":
        return operand.imm == (1 << operand.type.bits) - 1
    return operand.imm == 0 and atomic.symbol in ("add", "sub", "or", "xor", "umax")


def _updated(code: Splice, atomic: Value, old: Value) -> Value:
    """What the operation leaves in memory."""
    name, operand = atomic.symbol, atomic.args[1]
    if atomic.op == op.CMPXCHG:
        return code.select(code.compare(op.EQ, old, operand), atomic.args[2], old)
    if name in _OPCODES:
        return code.binary(_OPCODES[name], old, operand)
    if name in _INTRINSICS:
        return code.intrinsic(_INTRINSICS[name], old.type, [old, operand])
    if name == "xchg":
        return operand
    if name == "nand":
        return code.binary(op.XOR, code.binary(op.AND, old, operand), -1)
    if name == "uinc_wrap":
        return code.select(code.compare(op.UGE, old, operand), 0, code.binary(op.ADD, old, 1))
    if name == "udec_wrap":
        less = code.binary(op.SUB, old, 1)
        return code.select(code.compare(op.UGE, less, operand), operand, less)
    if name == "usub_cond":
        is_short = code.compare(op.ULT, old, operand)
        return code.select(is_short, old, code.binary(op.SUB, old, operand))
    raise code.function.error(f"unsupported atomicrmw {name}", atomic)


def _result(code: Splice, atomic: Value, old: Value) -> Value:
    if atomic.op == op.ATOMICRMW:
        return old
    made = undefined(atomic.type)
    for index, member in enumerate([old, code.compare(op.EQ, old, atomic.args[1])]):
        made = code.emit(op.INSERTVALUE, atomic.type, [made, member, constant(I32, index)])
    return made


def _plain(access: Access) -> Access:
    plain = access.copy()
    plain.ordering, plain.scope, plain.one_space = values.NOT_ATOMIC, values.SYSTEM, False
    return plain


def _unshared(code: Splice, atomic: Value, address: Value) -> Value:
    access = _plain(_access(atomic))
    access.space = PRIVATE
    if atomic.op in (op.LOAD, op.STORE):
        return code.access(atomic.op, atomic.type, [address, *atomic.args[1:]], access)
    old = code.access(op.LOAD, atomic.args[1].type, [address], access)
    code.access(op.STORE, VOID, [address, _updated(code, atomic, old)], access)
    return _result(code, atomic, old)


def _swap_loop(code: Splice, atomic: Value) -> Value:
    """Work out the new value from a guess of the old one, and try again if the guess was wrong."""
    address, type, access = atomic.args[0], atomic.args[1].type, _access(atomic)
    word = integer(max(type.bits, 32))
    shift = constant(word, 0)
    if access.align < 4:
        byte = code.binary(op.AND, code.cast(op.PTRTOINT, address, I32), 3)
        shift = code.binary(op.SHL, byte, 3)
        mask = constant(integer(address.type.bits), -4)
        address = code.intrinsic("ptrmask", address.type, [address, mask])
    access = access.resized(word.bits, max(access.align, 4))
    phis = code.begin_loop([code.access(op.LOAD, word, [address], _plain(access))])
    guess = phis[0]
    old = _field(code, guess, shift, type)
    change = code.binary(op.XOR, code.as_integer(old), code.as_integer(_updated(code, atomic, old)))
    placed = code.binary(op.SHL, code.cast(op.ZEXT, change, word), shift)
    new = code.binary(op.XOR, guess, placed)
    outcome = code.access(op.CMPXCHG, struct([word, I1]), [address, guess, new], access)
    found = code.member(outcome, 0)
    code.end_loop(phis, [found], code.compare(op.NE, found, guess))
    return _result(code, atomic, _field(code, found, shift, type))


def _field(code: Splice, word: Value, shift: Value, type: Type) -> Value:
    bits = code.cast(op.TRUNC, code.binary(op.LSHR, word, shift), integer(type.bits))
    return code.cast(op.BITCAST, bits, type)
