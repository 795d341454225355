"""Variadic functions, by LLVM's convention for AMDGPU.

The caller packs the further arguments into its frame, each at a multiple of four bytes, and passes
their flat address as one more argument. A `va_list` holds the address of the next one.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.upgrades import LIFETIME_END, LIFETIME_START
from wavesmith.ir.types import align_up
from wavesmith.ir.values import VA_ARG, Attributes, CallSite, Function, Module, Value
from wavesmith.passes.optimise.allocas import emit_marker
from wavesmith.passes.optimise.inline import emit_copy
from wavesmith.rewrite.edit import Emitter, new_alloca
from wavesmith.typed import Final

_SLOT: Final = 4
_LIST: Final = types.pointer(types.FLAT)
_OPERANDS: Final = {VA_ARG: 1, "llvm.va_start": 1, "llvm.va_end": 1, "llvm.va_copy": 2}


def lower_variadics(module: Module) -> None:
    variadic = [each for each in module.functions.values() if each.variadic and not each.is_kernel]
    named = {function.name: len(function.arguments) for function in variadic}
    for function in variadic:
        rest = Value(op.ARGUMENT, _LIST, [], len(function.arguments))
        rest.name, rest.line = "varargs", function.line
        function.arguments = [*function.arguments, rest]  # an alias shares the old lists
        function.parameters = [*function.parameters, Attributes()]
    for function in module.definitions():
        _lower_body(function, named)
    for function in variadic:
        function.variadic = False
    module.has_varargs = False


def _lower_body(function: Function, named: dict[str, int]) -> None:
    frames: list[Value] = []
    for block in function.blocks:
        emitter = Emitter(block)
        for value in emitter.old:
            emitter.line, site = value.line, value.site
            if value.op != op.CALL or site is None:
                emitter.keep(value)
            elif value.symbol in _OPERANDS:
                _lower_list_operation(emitter, function, value)
            elif value.symbol in named or (not value.symbol and site.named >= 0):
                if site.tail == "musttail":
                    raise function.error("unsupported: a variadic musttail call", value)
                frames.append(_pack(emitter, value, site, named.get(value.symbol, site.named)))
            else:
                site.named = -1
                emitter.keep(value)
    for frame in frames:
        frame.block = function.blocks[0]
    function.blocks[0].body[:0] = frames
    function.sweep()


def _lower_list_operation(emitter: Emitter, function: Function, call: Value) -> None:
    name, args = call.symbol, call.args
    fits = len(args) == _OPERANDS[name] and (call.type is types.VOID) != (name == VA_ARG)
    if not fits or any(arg.type.kind != types.POINTER for arg in args):
        raise function.error(f"invalid operands for {name}", call)
    if name == "llvm.va_start":
        if not function.variadic or function.is_kernel:
            raise function.error(f"{name} needs a variadic function", call)
        emitter.store(args[0], function.arguments[-1], _SLOT)
    elif name == "llvm.va_copy":
        emitter.store(args[0], emitter.load(_LIST, args[1], _SLOT), _SLOT)
    elif name == VA_ARG:
        place = emitter.load(_LIST, args[0], _SLOT)
        call.replacement = emitter.load(call.type, place, _SLOT)
        emitter.store(args[0], emitter.offset(place, align_up(call.type.size, _SLOT)), _SLOT)


def _pack(emitter: Emitter, call: Value, site: CallSite, named: int) -> Value:
    """Returns the alloca. What is passed by its address is there in full."""
    end = len(site.parameters)
    rest = call.args[named:end]
    pointees = [None if "sret" in each.words else each.pointee for each in site.parameters[named:]]
    offsets = [0]
    for arg, pointee in zip(rest, pointees, strict=True):
        offsets.append(offsets[-1] + align_up((pointee or arg.type).size, _SLOT))
    frame = new_alloca(types.array(types.I32, max(offsets[-1] // _SLOT, 1)), _SLOT)
    frame.line = call.line
    emit_marker(emitter, LIFETIME_START, frame)
    for arg, pointee, offset in zip(rest, pointees, offsets, strict=False):
        if pointee is None or arg.type.kind != types.POINTER:
            emitter.store(emitter.offset(frame, offset), arg, _SLOT)
        else:
            emit_copy(emitter, emitter.offset(frame, offset), arg, pointee.size, 1)
    call.args[named:end] = [emitter.cast(op.ADDRSPACECAST, frame, _LIST)]
    call.flags |= op.READS
    site.parameters = [*site.parameters[:named], Attributes()]
    site.named, site.tail = -1, ""
    emitter.keep(call)
    emit_marker(emitter, LIFETIME_END, frame)
    return frame
