"""The lines of a finished function: its instructions, labels and relocations."""

from wavesmith.abi.kernel_start import PRELOADED, KernelStart
from wavesmith.codeobject.descriptor import KERNEL_ALIGNMENT
from wavesmith.codeobject.unit import Align, Comment, Label, Line
from wavesmith.ir.quoting import VERBATIM
from wavesmith.lazy import IMPORTING
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operation
from wavesmith.machine.concrete import inst_of
from wavesmith.mc.expressions import Expression, reference
from wavesmith.mc.inst import Inst
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import Kind
from wavesmith.target.registers import OFF, scalar_alignment
from wavesmith.ticks import tick
from wavesmith.typed import Final, final

_LITERAL_OFFSET: Final = 4  # in a scalar instruction


@final
class Body:
    def __init__(self, function: MachineFunction, number: int) -> None:
        self.function = function
        self.prefix = f".LBB{number}_"
        # Since the last s_getpc_b64: all bytes, and those that the compiler put among the user's.
        self.distance = 0
        self.inserted = 0
        self.has_read_pc = False

    def lines(self) -> list[Line]:
        blocks = self.function.blocks
        is_target = [False] * len(blocks)
        following = 0
        for block in reversed(blocks):
            for operation in reversed(block.operations):
                # A move, a wait or a nop belongs to what it prepares.
                operation.line = following = operation.line or following
                if operation.target is not None:
                    is_target[operation.target.index] = True
        lines: list[Line] = []
        if self.function.preloaded_dwords and self.function.target.has(Feature.PRELOAD_FALLBACK):
            lines = self._preload_fallback()
        for block in blocks:
            tick()
            if is_target[block.index]:
                lines.append(Label(f"{self.prefix}{block.index}"))
            for operation in block.operations:
                lines.append(self._line(operation))
        return lines

    def _line(self, operation: Operation) -> Line:
        text = operation.symbol
        if operation.kind == code.COMMENT:
            return Comment(text[1:].strip()) if text.startswith(";") else Label(text[:-1])
        inst = inst_of(operation)
        if text:
            inst.expression = self._relocation(operation)
        elif operation.target is not None and inst.form.slots[-1].type.kind == Kind.PC_RELATIVE:
            inst.expression = reference(f"{self.prefix}{operation.target.index}")
        if operation.flags & Flag.SALU and operation.name == "s_getpc_b64":
            self.distance, self.inserted, self.has_read_pc = 0, 0, True
        elif self.has_read_pc:
            self.distance += inst.size()
            self.inserted += 0 if operation.verbatim else inst.size()
        return inst

    def _relocation(self, operation: Operation) -> Expression:
        """The linker measures from the literal, and the code adds it to an earlier address."""
        if not operation.verbatim:
            name, kind, half = operation.symbol.rsplit("@", 2)
            addend = operation.number + (0 if kind == "abs32" else self.distance + _LITERAL_OFFSET)
            return reference(name.removeprefix(VERBATIM), f"{kind}@{half}", addend)
        with IMPORTING:
            from wavesmith.mc.expression_parser import Scope, parse_expression

        expression = parse_expression(operation.symbol, 0, Scope())[0]
        assert isinstance(expression, Expression)
        if self.inserted and "rel32@" in operation.symbol:
            return Expression("+", [expression, self.inserted])
        return expression

    def _preload_fallback(self) -> list[Line]:
        """Firmware that preloads arguments skips the first 256 bytes. For older, they load them."""
        function, target = self.function, self.function.target
        places = KernelStart(target, function.inputs, function.preloaded_dwords).places
        lines: list[Line] = []
        done = 0
        while done < function.preloaded_dwords:
            place = places[PRELOADED] + done
            count = 8
            while count > function.preloaded_dwords - done or place % scalar_alignment(count):
                count //= 2
            name = "s_load_dword" + (f"x{count}" if count > 1 else "")
            operands = [place, places["kernarg.ptr"], OFF]
            lines.append(self._inst(name, operands, {"offset": 4 * done}))
            done += count
        waits = target.waits
        lines.append(self._inst("s_waitcnt", [waits.pack(waits.max_vm, waits.max_exp, 0)], {}))
        start = f"{self.prefix}preloaded"
        jump = self._inst("s_branch", [0], {})
        jump.expression = reference(start)
        return [*lines, jump, Align(KERNEL_ALIGNMENT), Label(start)]

    def _inst(self, name: str, operands: list[int], modifiers: dict[str, int]) -> Inst:
        instruction = self.function.target.instruction(name)
        assert instruction is not None
        return Inst(instruction.general, operands, modifiers)
