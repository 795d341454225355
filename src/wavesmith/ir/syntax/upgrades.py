"""Intrinsics that only carry hints, and old ones that have become instructions."""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.intrinsics import MEMORY
from wavesmith.ir.syntax.keywords import ORDERINGS
from wavesmith.ir.values import (
    AGENT,
    Access,
    Attributes,
    CallSite,
    Function,
    Module,
    Value,
    undefined,
)
from wavesmith.typed import Final

LIFETIME_START: Final = "llvm.lifetime.start"
LIFETIME_END: Final = "llvm.lifetime.end"
SCOPE_DECLARATION: Final = "@llvm.experimental.noalias.scope.decl"
DROPPED: Final = (
    "@llvm.dbg.", "@llvm.assume", SCOPE_DECLARATION,
    "@llvm.experimental.convergence.", "@llvm.invariant.", "@llvm.donothing", "@llvm.sideeffect",
    "@llvm.var.annotation", "@llvm.prefetch", "@llvm.fake.use", "@llvm.amdgcn.unreachable",
    "@llvm.amdgcn.s.prefetch.data", "@llvm.amdgcn.s.buffer.prefetch.data",
)  # fmt: skip

_FIRST_OPERAND: Final = frozenset([
    "llvm.expect", "llvm.expect.with.probability", "llvm.launder.invariant.group", "llvm.ssa.copy",
    "llvm.strip.invariant.group", "llvm.annotation", "llvm.ptr.annotation",
])  # fmt: skip

_ATOMICS: Final = {
    "atomic.inc": "uinc_wrap", "atomic.dec": "udec_wrap", "global.atomic.csub": "usub_sat",
    "ds.fadd": "fadd", "global.atomic.fadd": "fadd", "flat.atomic.fadd": "fadd",
    "ds.fmin": "fmin", "global.atomic.fmin": "fmin", "flat.atomic.fmin": "fmin",
    "ds.fmax": "fmax", "global.atomic.fmax": "fmax", "flat.atomic.fmax": "fmax",
    "global.atomic.fmin.num": "fmin", "flat.atomic.fmin.num": "fmin",
    "global.atomic.fmax.num": "fmax", "flat.atomic.fmax.num": "fmax",
    "atomic.cond.sub.u32": "usub_cond",
}  # fmt: skip
_UNSAFE_NOTES: Final = ("amdgpu.no.fine.grained.memory", "amdgpu.ignore.denormal.mode")

_NUMBERED_ORDERINGS: Final = {2: "monotonic", 4: "acquire", 5: "release", 6: "acq_rel"}


def upgrade_unsafe_atomics(function: Function) -> None:
    """The attribute becomes notes on each float atomic, which stay with it when it is inlined."""
    for value in function.operations():
        if value.op == op.ATOMICRMW and value.symbol.startswith("f") and value.access:
            notes = value.access.notes
            notes += [note for note in _UNSAFE_NOTES if note not in notes]


def upgrade_version_flag(module: Module) -> None:
    """Until release 16, clang stated only version 5, and otherwise meant version 4."""
    makers = " ".join([text for node in module.metadata.get("llvm.ident", [])[:1] for text in node])
    release = makers.partition("clang version ")[2].partition(".")[0]
    if release.isdecimal() and len(release) < 3 and int(release) < 16:
        for function in module.definitions():
            if any(each.symbol == "llvm.amdgcn.implicitarg.ptr" for each in function.operations()):
                module.flags.setdefault("amdhsa_code_object_version", "400")


def marker_site() -> CallSite:
    site = CallSite()
    site.parameters = [Attributes()]
    return site


def upgrade_call(call: Value) -> Value:
    """What stands for a call of an intrinsic that has no signature: often the call itself."""
    args = call.args
    if call.symbol in _FIRST_OPERAND and args:
        return Value(op.BITCAST, call.type, args[:1])
    if call.symbol.startswith((LIFETIME_START, LIFETIME_END)):
        if call.type is not types.VOID or not args or args[-1].type.kind != types.POINTER:
            return undefined(call.type)
        # Before LLVM 22 a size came first. A marker is of the whole alloca, whatever that says.
        call.symbol = LIFETIME_START if call.symbol.startswith(LIFETIME_START) else LIFETIME_END
        call.args, call.flags, call.site = args[-1:], op.WRITES, marker_site()
        return call
    operation = _ATOMICS.get(call.symbol.removeprefix("llvm.amdgcn."))
    if operation is None or len(args) < 2:
        return call
    if operation.startswith("f") and call.type.scalar.kind != types.FLOATING:
        return call
    return old_atomic(call, operation)


def old_atomic(call: Value, operation: str) -> Value:
    """The `atomicrmw` for a call that has an address, a value and perhaps an ordering."""
    args = call.args
    atomic = Value(op.ATOMICRMW, call.type, args[:2])
    atomic.symbol = operation
    atomic.flags = MEMORY
    access = atomic.access = Access(args[0].type.space, call.type.bits, call.type.size)
    number = args[2].imm if len(args) > 2 else 0
    access.ordering = ORDERINGS[_NUMBERED_ORDERINGS.get(number, "seq_cst")]
    access.scope = AGENT
    access.volatile = len(args) > 4 and args[4].imm != 0
    # These intrinsics named the hardware's instruction, with all of its limits.
    access.notes = list(_UNSAFE_NOTES)
    return atomic
