"""Calls and returns: put arguments, inputs and results where the convention has them."""

from wavesmith.abi import convention
from wavesmith.abi.convention import (
    CONVENTIONS,
    GRAPHICS,
    IN_MEMORY,
    MAX_BYVAL_BYTES,
    Location,
    Signature,
)
from wavesmith.abi.footprints import Footprints
from wavesmith.abi.kernel_start import WORKGROUP_INPUTS
from wavesmith.abi.needs import CallGraph
from wavesmith.abi.shaders import MOST_VGPRS
from wavesmith.codeobject.identity import MESA, PAL
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Attributes, Function, Module, Value
from wavesmith.machine import code
from wavesmith.machine.code import SCALAR, VECTOR, Operand, Operation
from wavesmith.machine.places import bank_at, register_set, span
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.emitter import Emitter
from wavesmith.passes.select.inputs import PACKED_IDS, Inputs, load_constant
from wavesmith.passes.select.matcher import RuleSelector
from wavesmith.passes.select.stack import Stack
from wavesmith.target.features import Feature
from wavesmith.target.registers import VCC, VGPR0
from wavesmith.typed import Final, final

_TAIL_CALLEE: Final = 40  # s[40:41] holds no argument, and no epilogue restores it


def binds_locally(module: Module, symbol: str) -> bool:
    """Whether the symbol is sure to be in the same code object, at a fixed distance."""
    if symbol in module.functions:
        linkage, visibility = module.functions[symbol].linkage, module.functions[symbol].visibility
    else:
        linkage, visibility = module.globals[symbol].linkage, module.globals[symbol].visibility
    if linkage == "extern_weak":
        return False
    return linkage in ("internal", "private") or visibility in ("hidden", "protected")


def address_of(
    rules: RuleSelector, module: Module, system: str, symbol: str, offset: int
) -> list[int]:
    """From the program counter; through the global offset table if the loader decides.

    Graphics drivers write addresses into the code.
    """
    emitter = rules.emitter
    registers = emitter.function.new_registers(SCALAR, 2)
    operation = emitter.append(Operation(code.ADDRESS, [code.virtual(registers, SCALAR)], []))
    is_absolute = system in (PAL, MESA)
    if is_absolute or binds_locally(module, symbol):
        operation.symbol = f"{symbol}@{'abs32' if is_absolute else 'rel32'}"
        operation.number = offset
        return registers
    operation.symbol = f"{symbol}@gotpcrel32"
    return rules.plus(load_constant(emitter, registers, 0, 2), offset)


@final
class Sources:
    """The sources of a call or a return, in which no register may be twice."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.operands: list[Operand] = []
        self._taken: set[int] = set()

    def add(self, dwords: list[int], place: int) -> None:
        bank = bank_at(place)
        if dwords == [dw.ANYTHING]:
            return
        if min(dwords) < 0:  # a constant that is shared would stay live across calls
            registers = self.emitter.copy(dwords, bank)
        else:
            registers = self.emitter.to_bank(dwords, bank)
        if not self._taken.isdisjoint(registers):
            registers = self.emitter.copy(registers, bank)
        self._taken.update(registers)
        self.operands.append(code.virtual(registers, bank, place))


@final
class Calls:
    def __init__(
        self,
        function: Function,
        graph: CallGraph,
        inputs: Inputs,
        stack: Stack,
        footprints: Footprints,
        system: str,
    ) -> None:
        self.system = system
        self.footprints = footprints
        self.function = function
        self.graph = graph
        self.inputs = inputs
        self.stack = stack
        self.emitter = inputs.emitter
        self.target = inputs.target
        self.return_address: list[int] = []
        self.owns_stack_arguments = False
        self._tail_call: Operation | None = None  # the latest call, if a jump could replace it

    def forwarded(self, callee: str) -> list[tuple[str, int]]:
        """The inputs that a call passes on, with their places."""
        needs = self.graph.needs_of_call(callee)
        architected = self.target.has(Feature.ARCHITECTED_SGPRS)
        passed = [
            (name, place)
            for name, place, _, _ in convention.SCALAR_INPUTS
            if name in needs and not (architected and name in WORKGROUP_INPUTS)
        ]
        if not needs.isdisjoint(convention.WORKITEM_INPUTS):
            passed.append((PACKED_IDS, convention.WORKITEM_IDS))
        return passed

    def call(self, value: Value, args: list[list[int]]) -> list[int]:
        emitter, site = self.emitter, value.site
        assert site is not None
        parameters = site.parameters
        is_graphics = self._convention(value) == GRAPHICS
        declared = self.graph.module.functions.get(value.symbol)
        words = site.attributes.words if declared is None else declared.attributes.words
        signature = Signature(self.target, parameters, words, is_graphics)
        for index, location in enumerate(signature.locations):
            if location.by_value:
                self._copy_to_stack(value, args[index], location, parameters[index])
            elif location.place == IN_MEMORY and args[index] != [dw.ANYTHING]:
                self._store_argument("store_dword", location.offset, args[index])

        sources = Sources(emitter)
        rules, module = self.inputs.rules, self.graph.module
        callee = (
            address_of(rules, module, self.system, value.symbol, 0) if value.symbol else args[-1]
        )
        sources.add(callee, code.UNASSIGNED)
        for index, location in enumerate(signature.locations):
            if location.place != IN_MEMORY:
                sources.add(args[index], location.place)
        for name, place in [] if is_graphics else self.forwarded(value.symbol):
            if self.inputs.of(name) and not signature.places & span(place, 1):
                sources.add(self.inputs.of(name), place)
        resource = emitter.function.scratch_resource
        if resource != convention.SCRATCH_RESOURCE:
            sources.add(dw.registers_at(resource, 4), convention.SCRATCH_RESOURCE)

        count = self._result_count(value, value.type.dwords, is_graphics)
        registers = emitter.function.new_registers(VECTOR, count)
        results = [code.virtual([r], VECTOR, VGPR0 + n) for n, r in enumerate(registers)]
        operation = emitter.append(Operation(code.CALL, results, sources.operands))
        operation.clobbers = self._clobbers(value, operation, is_graphics)
        emitter.forget_copies()  # making them again is cheaper than keeping them
        may_jump = site.tail in ("tail", "musttail") and not signature.stack_bytes
        if is_graphics or emitter.function.is_graphics:  # the epilogue would undo scalar arguments
            is_alike = is_graphics == emitter.function.is_graphics
            may_jump = may_jump and is_alike and not signature.places & convention.ALL_SGPRS
        self._tail_call = operation if may_jump and self._ends_function(value) else None
        if site.tail == "musttail" and self._tail_call is None:
            raise self.function.error("unsupported: a musttail call that cannot be a jump", value)
        return registers

    def _clobbers(self, call: Value, operation: Operation, is_graphics: bool) -> int:
        """Of what the convention lets a callee overwrite, the part that this one does."""
        touched = (
            0 if self._never_returns(call) else self.footprints.of([call.symbol], self.function)
        )
        fixed = [each for each in operation.results + operation.sources if each.place >= 0]
        touched |= register_set(fixed) | span(convention.RETURN_ADDRESS, 2) | span(VCC, 2)
        given = register_set(operation.results)
        return touched & convention.call_clobbers(self.target, is_graphics) | given

    def _never_returns(self, call: Value) -> bool:
        assert call.site is not None
        callee = self.graph.module.functions.get(call.symbol)
        is_declared = callee is not None and "noreturn" in callee.attributes.words
        return is_declared or "noreturn" in call.site.attributes.words

    def ret(self, args: list[list[int]]) -> None:
        sources = Sources(self.emitter)
        operations = self.emitter.block.operations
        dwords = [dword for arg in args for dword in arg]
        if operations and operations[-1] is self._tail_call and _gives(operations[-1], dwords):
            sources.operands = operations.pop().sources
            sources.operands[0].place = _TAIL_CALLEE
            sources.add(self.return_address, convention.RETURN_ADDRESS)
        elif not self.function.is_kernel and not self.emitter.function.noreturn:
            self._result_count(None, len(dwords), self.emitter.function.is_graphics)
            sources.add(self.return_address, convention.RETURN_ADDRESS)
            for index, dword in enumerate(dwords):
                sources.add([dword], VGPR0 + index)
        self.emitter.append(Operation(code.RETURN, [], sources.operands))

    def _convention(self, value: Value) -> str:
        assert value.site is not None
        callee = self.graph.module.functions.get(value.symbol)
        called_as = value.site.convention if callee is None else callee.convention
        if called_as not in CONVENTIONS:
            raise self.function.error(f"unsupported: a call to an {called_as} function", value)
        return called_as

    def _result_count(self, value: Value | None, count: int, is_graphics: bool) -> int:
        if count > (MOST_VGPRS if is_graphics else convention.RESULT_REGISTERS):
            raise self.function.error(f"unsupported: a result of {count} registers", value)
        return count

    def _ends_function(self, value: Value) -> bool:
        assert value.block is not None
        if self.function.is_entry or self.owns_stack_arguments:
            return False
        return value.block.body[-1].op == op.RET

    def _store_argument(self, name: str, offset: int, data: list[int]) -> None:
        self.stack.access_at(name, convention.STACK_POINTER, offset, data)

    def _copy_to_stack(
        self, value: Value, address: list[int], location: Location, parameter: Attributes
    ) -> None:
        assert parameter.pointee is not None
        size = parameter.pointee.size
        if size > MAX_BYVAL_BYTES:
            what = f"unsupported: a byval argument of {size} bytes"
            raise self.function.error(f"{what}; the limit is {MAX_BYVAL_BYTES}", value)
        aligned = int(parameter.words.get("align") or parameter.pointee.align) >= 4
        offset = 0
        while offset < size:
            step, load, store = 1, "load_ubyte", "store_byte"
            if aligned and size - offset >= 16 and not self.stack.buffered:
                step, load, store = 16, "load_dwordx4", "store_dwordx4"
            elif aligned and size - offset >= 4:
                step, load, store = 4, "load_dword", "store_dword"
            data = self.stack.access(load, address, offset, []).results[0].registers
            self._store_argument(store, location.offset + offset, data)
            offset += step


def _gives(call: Operation, dwords: list[int]) -> bool:
    """Whether the call leaves these dwords where a return would put them."""
    return dwords == [result.registers[0] for result in call.results[: len(dwords)]]
