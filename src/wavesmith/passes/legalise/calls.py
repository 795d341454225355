"""Arguments and results of functions, calls and inline assembly, as the dwords that carry them.

This follows LLVM's AMDGPU calling convention. Aggregates are flattened. 16-bit elements go in pairs
where the processor has 16-bit instructions; any other element gets dwords of its own. Without
those instructions, a half goes as a float. A result that is too large for the registers is stored
through a hidden first argument.
"""

import sys

from wavesmith.abi.budget import Budget, numbers_of
from wavesmith.abi.convention import GRAPHICS, RESULT_REGISTERS
from wavesmith.abi.shaders import (
    INPUTS_PLACED,
    MOST_VGPRS,
    PIXEL,
    PIXEL_INPUTS,
    SCALAR_RESULTS,
    would_hang,
)
from wavesmith.analysis.known_bits import declare
from wavesmith.errors import printable
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import FLOATING, I1, I32, VECTOR, VOID, Type, integer, struct
from wavesmith.ir.values import SHADER_STAGES, Access, Attributes, CallSite, Function, Value
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import floats
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.memory import memory


def _is_paired(context: Context, field: Type) -> bool:
    return field.kind == VECTOR and field.element.bits == 16 and context.has_halves


def _goes_as_float(context: Context, field: Type) -> bool:
    return field.scalar.kind == FLOATING and field.scalar.bits == 16 and not context.has_halves


def _field_dwords(context: Context, field: Type) -> int:
    return field.dwords if _is_paired(context, field) else field.count * field.scalar.dwords


def _dword_count(context: Context, type: Type) -> int:
    if type is VOID:
        return 0
    return sum([_field_dwords(context, field) for field, _ in parts.fields(type)])


def _flatten(
    context: Context, type: Type, data: list[Value], attributes: Attributes
) -> list[Value]:
    build = context.build
    signed = "signext" in attributes.words
    extends = signed or "zeroext" in attributes.words
    dwords: list[Value] = []
    start = 0
    for field, _ in parts.fields(type):
        elements = data[start : start + field.count]
        start += field.count
        if _is_paired(context, field):
            dwords.extend(parts.to_dwords(build, field, elements))
            continue
        for element in elements:
            if _goes_as_float(context, field):
                element = floats.widen(context, field.scalar, element)
            elif extends:
                element = integers.extend(build, element, field.scalar.bits, signed)
            dwords.extend(build.dwords(integers.as_number(build, element)))
    return dwords


def _gather(context: Context, type: Type, dwords: list[Value]) -> list[Value]:
    found: list[Value] = []
    start = 0
    for field, _ in parts.fields(type):
        unit = field if _is_paired(context, field) else field.scalar
        for _ in range(field.count // unit.count):
            found += parts.from_dwords(context.build, unit, dwords[start : start + unit.dwords])
            start += unit.dwords
            if _goes_as_float(context, field):
                found[-1] = floats.narrow(context, unit, found[-1])
    return found


def _trust_extension(dword: Value, type: Type, attributes: Attributes) -> None:
    if type.kind != VECTOR and type.bits < 32 and not parts.is_aggregate(type):
        if "zeroext" in attributes.words:
            declare(dword, ones(type.bits))
        elif "signext" in attributes.words:
            declare(dword, -1, 33 - type.bits)


def _goes_in_memory(
    context: Context, result: Type, convention: str, attributes: Attributes
) -> bool:
    count = _dword_count(context, result)
    if convention != GRAPHICS or not count:
        return count > RESULT_REGISTERS and convention not in SHADER_STAGES
    budget = Budget(context.target, context.function, 0, 0).vgprs
    return count > max(min(MOST_VGPRS, budget), RESULT_REGISTERS) or "inreg" in attributes.words


def _returns_in_memory(context: Context) -> bool:
    function = context.function
    return _goes_in_memory(
        context, function.result, function.convention, function.result_attributes
    )


def receive_arguments(context: Context) -> None:
    """Give a function that is no kernel one argument for each dword that has a register."""
    function = context.function
    given, function.arguments = function.arguments, []
    placed = -1  # a bit for each of the vector fields that are still to come
    if function.convention == PIXEL:
        placed = sum(numbers_of(function, INPUTS_PLACED)) | -1 << PIXEL_INPUTS
    for _ in range(2 if would_hang(placed) else _returns_in_memory(context)):
        _add_argument(function, Attributes())
    for argument, attributes in zip(given, function.parameters, strict=True):
        dwords: list[Value] = []
        is_scalar = "inreg" in attributes.words
        for field, _ in parts.fields(argument.type):
            for _ in range(_field_dwords(context, field)):
                if is_scalar or placed & 1:
                    dwords.append(_add_argument(function, attributes))
                    _trust_extension(dwords[-1], argument.type, attributes)
                else:
                    dwords.append(context.build.undef())
            placed >>= not is_scalar
        context.parts[argument.id] = _gather(context, argument.type, dwords)


def _add_argument(function: Function, attributes: Attributes) -> Value:
    dword = Value(op.ARGUMENT, I32, [], len(function.arguments))
    dword.flags = op.UNIFORM if "inreg" in attributes.words else 0
    function.arguments.append(dword)
    function.legal_parameters.append(attributes)
    return dword


def _scalars_first(context: Context, dwords: list[Value]) -> list[Value]:
    """A shader returns floats of up to 32 bits in VGPRs, and all else in SGPRs."""
    scalars: list[Value] = []
    vectors: list[Value] = []
    for field, _ in parts.fields(context.function.result):
        start = len(scalars) + len(vectors)
        is_vector = field.scalar.kind == FLOATING and field.scalar.bits <= 32
        (vectors if is_vector else scalars).extend(dwords[start:][: _field_dwords(context, field)])
    context.function.attributes.words[SCALAR_RESULTS] = str(len(scalars))
    return scalars + vectors


def returned_dwords(context: Context, data: list[Value]) -> list[Value]:
    function = context.function
    if not _returns_in_memory(context):
        dwords = _flatten(context, function.result, data, function.result_attributes)
        return _scalars_first(context, dwords) if function.is_shader else dwords
    access = _result_access(function.result)
    memory.store(context, function.result, data, function.arguments[0], access, op.WRITES)
    return []


def _result_access(type: Type) -> Access:
    return Access(types.PRIVATE, type.bits, min(type.align, 4))


def _gives_scalars(type: Type, constraints: str) -> bool:
    """A boolean is no scalar, as its mask has a bit for each lane."""
    outputs = [text.lstrip("=&{") for text in constraints.split(",") if text.startswith("=")]
    in_sgprs = all(text.startswith(("s", "vcc", "m0", "exec")) for text in outputs)
    return in_sgprs and I1 not in {type, *type.members}


def copy_call(
    context: Context,
    source: Value,
    type: Type,
    args: list[Value],
    parameters: list[Attributes] | None = None,
) -> Value:
    """Also for an intrinsic that the selector lowers, as it needs `exec` or the frame."""
    assert source.site is not None
    made = Value(source.op, type, args)
    made.symbol = source.symbol
    made.flags = source.flags & ~op.FAST
    if source.op == op.ASM and _gives_scalars(type, source.site.constraints):
        made.flags |= op.UNIFORM
    site = made.site = CallSite()
    site.convention = source.site.convention
    site.tail = source.site.tail
    site.attributes = source.site.attributes
    site.result = source.site.result
    site.constraints = source.site.constraints
    site.parameters = source.site.parameters if parameters is None else parameters
    return context.build.append(made)


def lower_call(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """The callee's own attributes count as much as those of the call."""
    assert source.site is not None
    callee = context.module.functions.get(source.symbol)
    if callee is not None:
        if callee.variadic:  # `lower-module` has left only kernels so
            raise context.unsupported(f"call of the variadic function {callee.name}")
        _report_unwanted(context, callee)
    dwords: list[Value] = []
    parameters: list[Attributes] = []
    for position in range(len(args) if source.symbol else len(args) - 1):
        attributes = source.site.parameters[position]
        if callee is not None:
            attributes = _merged(attributes, callee.parameters[position])
        passed = _flatten(context, source.args[position].type, args[position], attributes)
        dwords.extend(passed)
        parameters.extend([attributes] * len(passed))
    if not source.symbol:
        if source.args[-1].type.bits != 64:
            raise context.unsupported(f"call through {source.args[-1].type.text}")
        dwords.append(args[-1][0])
    count = _dword_count(context, source.type)
    called_as = source.site.convention if callee is None else callee.convention
    result = source.site.result if callee is None else callee.result_attributes
    if _goes_in_memory(context, source.type, called_as, result):
        slot = memory.alloca(context, [], source.type.size, source.type.align)
        made = copy_call(context, source, VOID, [slot, *dwords], [Attributes(), *parameters])
        assert made.site is not None
        made.site.tail = "notail"
        made.flags |= op.WRITES
        return memory.load(context, source.type, slot, _result_access(source.type), op.READS)
    made = copy_call(context, source, integer(32 * count) if count else VOID, dwords, parameters)
    if count == 0:
        return []
    _trust_extension(made, source.type, source.site.result)
    return _gather(context, source.type, context.build.dwords(made))


def _report_unwanted(context: Context, callee: Function) -> None:
    """C's `error` and `warning` attributes speak only of the calls that optimising has left."""
    for name in ("dontcall-error", "dontcall-warn"):
        note = callee.attributes.words.get(name)
        if note is not None:
            error = context.error(f"call of '{callee.name}', which is marked {name}: {note}")
            if name == "dontcall-error":
                raise error
            sys.stderr.write(printable(f"{error.position}: warning: {error.message}") + "\n")


def _merged(first: Attributes, second: Attributes) -> Attributes:
    merged = Attributes()
    merged.words = second.words | first.words
    merged.pointee = first.pointee or second.pointee
    return merged


def _register_type(context: Context, type: Type) -> Type:
    if parts.is_aggregate(type):
        raise context.unsupported(f"inline assembly operand of type {type.text}")
    return I1 if type is I1 else integer(32 * type.dwords)


def lower_assembly(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """A narrow constant is sign-extended, as an immediate operand is printed."""
    build = context.build
    operands: list[Value] = []
    for arg, data in zip(source.args, args, strict=True):
        _register_type(context, arg.type)
        whole = parts.to_whole(build, arg.type, data)
        if whole.op == op.CONST and arg.type.kind == types.INTEGER and arg.type is not I1:
            whole = integers.extend(build, whole, arg.type.bits, True)
        operands.append(whole)
    if source.type is VOID:
        copy_call(context, source, VOID, operands)
        return []
    if source.type.kind != types.STRUCT:
        made = copy_call(context, source, _register_type(context, source.type), operands)
        return parts.from_whole(build, source.type, made)
    outputs = source.type.members
    results = struct([_register_type(context, output) for output in outputs])
    made = copy_call(context, source, results, operands)
    found: list[Value] = []
    for index, output in enumerate(outputs):
        found.extend(parts.from_whole(build, output, context.result(made, index)))
    return found
