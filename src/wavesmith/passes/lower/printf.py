"""OpenCL's `printf`, which leaves the formatting to the runtime.

A call takes room in the launch's buffer, and stores the number of its format and then its
arguments there, each in whole dwords. The metadata lists the formats as `number:count:sizes:text`.
The buffer starts with two dwords: how many bytes after them are taken, and its whole size.
"""

import re

from wavesmith.abi.arguments import system_of
from wavesmith.abi.runtime import FORMATS
from wavesmith.analysis.call_graph import symbols_named
from wavesmith.codeobject.identity import HSA
from wavesmith.codeobject.metadata import HIDDEN_ARGUMENTS, OLD_HIDDEN_ARGUMENTS
from wavesmith.ir import floats, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import UNKNOWN
from wavesmith.ir.syntax.call_reader import call_fits
from wavesmith.ir.values import (
    ALLOCATOR,
    REPLACEABLE,
    Attributes,
    Block,
    CallSite,
    Function,
    Module,
    Value,
    displacement,
    resolve,
)
from wavesmith.options import Options
from wavesmith.passes.emit.data import initial_bytes
from wavesmith.passes.legalise.splice import Splice
from wavesmith.passes.lower.supply import supply
from wavesmith.rewrite.edit import finish, take_over_edges, word
from wavesmith.typed import Final

_BUFFER: Final = types.pointer(types.GLOBAL)
_CONVERSION: Final = r"%%|%[^%cdieEfFgGaAosuxXp]*([cdieEfFgGaAosuxXp])"
_ESCAPES: Final = {
    "\a": r"\a", "\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\v": r"\v", ":": r"\72",
}  # fmt: skip
_EMPTY: Final = 0xFFFFFF00  # the runtime takes a dword of zeros for a null pointer
_NO_LITERAL: Final = b"???"  # OpenCL's %s takes only literals

_ALLOCATE: Final = """
define weak ptr addrspace(1) @__printf_alloc(i32 %size) {
entry:
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %argument = getelementptr i8, ptr addrspace(4) %hidden, i32 OFFSET
  %buffer = load ptr addrspace(1), ptr addrspace(4) %argument
  %second = getelementptr i32, ptr addrspace(1) %buffer, i32 1
  %whole = load i32, ptr addrspace(1) %second
  %room = sub i32 %whole, 8
  br label %again
again:
  %taken = load atomic i32, ptr addrspace(1) %buffer syncscope("agent") monotonic, align 4
  %end = call i32 @llvm.uadd.sat.i32(i32 %taken, i32 %size)
  %fits = icmp ule i32 %end, %room
  br i1 %fits, label %claim, label %full
claim:
  %pair = cmpxchg ptr addrspace(1) %buffer, i32 %taken, i32 %end
          syncscope("agent") monotonic monotonic
  %won = extractvalue { i32, i1 } %pair, 1
  br i1 %won, label %done, label %again
done:
  %offset = zext i32 %taken to i64
  %place = getelementptr [8 x i8], ptr addrspace(1) %buffer, i64 1, i64 %offset
  ret ptr addrspace(1) %place
full:
  ret ptr addrspace(1) null
}
"""


def lower_printf(module: Module, options: Options) -> None:
    """Where nothing defines the allocator, the module gets a weak one."""
    callers = [function for function in module.definitions() if _calls(module, function)]
    if callers and not module.declares(ALLOCATOR):
        declared = module.functions[ALLOCATOR] = Function(ALLOCATOR, _BUFFER)
        declared.arguments, declared.parameters = (
            [Value(op.ARGUMENT, types.I32, [])],
            [Attributes()],
        )
        declared.file, declared.line = module.file, module.functions["printf"].line
    allocator = module.functions.get(ALLOCATOR)
    fits = allocator is not None and call_fits(_BUFFER, [word(0)], allocator)
    for function in callers:
        if not fits:
            raise function.error(f"printf needs {ALLOCATOR} to take an i32 and give {_BUFFER.text}")
        _lower_calls(module, function)
    if callers:
        work = [each.initial for each in module.globals.values() if each.initial is not None]
        work += [value for function in module.definitions() for value in function.operations()]
        work += [alias.target for alias in module.aliases.values()]
        if "printf" not in symbols_named(work):
            del module.functions["printf"]
    if allocator is not None and fits and not allocator.blocks and ALLOCATOR not in module.aliases:
        if FORMATS in module.metadata and system_of(module, options) == HSA:
            offset = HIDDEN_ARGUMENTS["printf_buffer"][0]
            if options.code_object_version < 5:
                offset = 8 * OLD_HIDDEN_ARGUMENTS.index("hostcall_buffer")
            supplied = supply(module, _ALLOCATE.replace("OFFSET", str(offset)))
            supplied.visibility = allocator.visibility


def _calls(module: Module, function: Function) -> list[Value]:
    """A `printf` that is defined, `nobuiltin` or OpenMP's is a function like any other."""
    callee = module.functions.get("printf")
    if callee is None or not callee.variadic or "openmp" in module.flags:
        return []
    if callee.blocks and not any(map(_allocates_nothing, callee.operations())):
        return []
    calls: list[Value] = []
    for value in function.operations():
        if value.op == op.CALL and value.symbol == "printf" and value.site is not None:
            words = value.site.attributes.words
            if "builtin" in words or "nobuiltin" not in words | callee.attributes.words:
                calls.append(value)
    return calls


def _allocates_nothing(value: Value) -> bool:
    """Some releases of ROCm's library have a `printf` that does so, to get the allocator linked."""
    is_allocation = value.op == op.CALL and value.symbol == ALLOCATOR and len(value.args) == 1
    return is_allocation and value.args[0].op == op.CONST and value.args[0].imm == 0


def _lower_calls(module: Module, function: Function) -> None:
    calls = set(_calls(module, function))
    for block in [each for each in function.blocks if not calls.isdisjoint(each.body)]:
        ending = Block("")
        take_over_edges(block, ending)
        splice = Splice(function, block)
        for value in splice.old:
            if value in calls:
                splice.line = value.line
                _lower_call(module, splice, value)
            else:
                splice.block.append(value)
        take_over_edges(ending, splice.block)
    finish(function)


def _lower_call(module: Module, splice: Splice, call: Value) -> None:
    literal = _literal(module, call.args[0]) if call.args else None
    if literal is None:
        raise splice.function.error("the format of printf must be a constant string", call)
    if call.type is not types.I32 and call.type is not types.VOID:
        raise splice.function.error(f"printf cannot return {call.type.text}", call)
    text = literal.decode("utf-8", "replace")
    letters = [letter for letter in re.findall(_CONVERSION, text) if letter]
    items = [
        _item(module, splice, resolve(arg), letter)
        for arg, letter in zip(call.args[1:], letters, strict=False)
    ]
    sizes = [sum([part.type.size for part in item]) for item in items]
    number = _add_format(module, sizes, text)
    place = splice.emit(op.CALL, _BUFFER, [word(4 + sum(sizes))])
    site = place.site = CallSite()
    place.symbol, place.flags, site.parameters = ALLOCATOR, UNKNOWN, [Attributes()]
    null = Value(op.CONST, _BUFFER, [])
    join = splice.begin_if(splice.compare(op.NE, place, null))
    offset = 0
    for part in [word(number), *[part for item in items for part in item]]:
        splice.store(splice.offset(place, offset), part, 4)
        offset += part.type.size
    splice.end_if(join)
    call.replacement = splice.cast(op.SEXT, splice.compare(op.EQ, place, null), types.I32)


def _add_format(module: Module, sizes: list[int], text: str) -> int:
    formats = module.metadata.setdefault(FORMATS, [])
    taken = {node[0].partition(":")[0] for node in formats if node}
    number = len(formats) + 1
    while str(number) in taken:
        number += 1
    numbers = "".join([f"{each}:" for each in [number, len(sizes), *sizes]])
    formats.append([numbers + "".join([_ESCAPES.get(each, each) for each in text])])
    return number


def _item(module: Module, splice: Splice, arg: Value, letter: str) -> list[Value]:
    """What is stored for an argument."""
    type = arg.type
    if letter == "s" and type.kind == types.POINTER:
        data = _literal(module, arg)
        data = _NO_LITERAL if data is None else data
        dwords = [int.from_bytes(data[n : n + 4], "little") for n in range(0, len(data) + 1, 4)]
        return [word(dword) for dword in dwords] if data else [word(_EMPTY)]
    if letter == "f" and arg.op == op.FPEXT and arg.args[0].type is types.FLOAT:
        return [resolve(arg.args[0])]
    if letter == "f" and arg.op == op.CONST and type is types.DOUBLE:
        number = floats.to_number(type, arg.imm)
        single = floats.from_number(types.FLOAT, number)
        if floats.to_number(types.FLOAT, single) == number:
            return [Value(op.CONST, types.FLOAT, [], single)]
    if type.size % 4 == 0:
        return [arg]
    if type.kind >= types.ARRAY:
        raise splice.function.error(f"printf cannot print {type.text}", arg)
    narrow, wide = types.integer(type.scalar.bits), types.I32
    if type.kind == types.VECTOR:
        narrow, wide = types.vector(narrow, type.count), types.vector(wide, type.count)
    extension = op.ZEXT if letter in "ouxX" else op.SEXT
    return [splice.cast(extension, splice.cast(op.BITCAST, arg, narrow), wide)]


def _literal(module: Module, pointer: Value) -> bytes | None:
    """The string at this address, if that is fixed."""
    offset = 0
    while pointer.op in (op.GEP, op.BITCAST, op.ADDRSPACECAST):
        if any(index.op != op.CONST for index in pointer.args[1:]):
            return None
        offset += displacement(pointer, [arg.imm for arg in pointer.args])
        pointer = pointer.args[0]
    variable = module.globals.get(pointer.symbol) if pointer.op == op.ADDRESS else None
    if variable is None or variable.initial is None or not variable.constant:
        return None
    if variable.linkage in REPLACEABLE or not 0 <= offset < variable.type.size:
        return None
    if variable.initial.op == op.CONST and not variable.initial.imm:
        return b""
    return initial_bytes(module, variable)[0][offset:].partition(b"\0")[0]
