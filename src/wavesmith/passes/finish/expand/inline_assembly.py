"""Parse inline assembly into operations, so that it gets the waits and nops that all code gets.

Each label starts a block and each branch ends one. Named labels are kept, and so are comments,
which go in front of the statement's code.
"""

from wavesmith.assembler.inline import parse_inline
from wavesmith.codeobject.builder import is_branch
from wavesmith.codeobject.unit import Align, Label
from wavesmith.errors import Error
from wavesmith.lazy import re
from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operand, Operation
from wavesmith.mc.decoder import decode
from wavesmith.mc.expressions import SYMBOL
from wavesmith.mc.high_vgprs import SET_MODE
from wavesmith.mc.inst import Inst
from wavesmith.passes.finish.build import renumber
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import BANK_OF, LITERAL, M0, Bank, register_name
from wavesmith.typed import Final, final

_OPERAND: Final = r"\$\$|\$\{(\d+)\}"
_COMMENT: Final = r'"[^"\n]*"|(?:;|//)([^\r\n]*)'


def expand_assembly(function: MachineFunction) -> None:
    blocks: list[Block] = []
    for block in function.blocks:
        blocks.append(block)
        operations, succs = block.operations, block.succs
        block.operations = []
        for operation in operations:
            if operation.kind == code.ASSEMBLY:
                _Expansion(function, operation, blocks).run()
            else:
                blocks[-1].operations.append(operation)
        blocks[-1].succs = succs
    function.blocks = blocks
    renumber(blocks)


@final
class _Expansion:
    """Appends one statement's code to the last of `blocks`, and leaves the last open."""

    def __init__(
        self, function: MachineFunction, operation: Operation, blocks: list[Block]
    ) -> None:
        self.target = function.target
        self.operation = operation
        self.blocks = blocks
        # For numbered labels. Each makes a block, so no two statements that have one share this.
        self.prefix = f".Lasm.{function.name}.{len(blocks)}."
        self.labels: dict[str, Block] = {}
        self.jumps: list[tuple[Block, str]] = []  # each block's first successor is that label
        self.data = b""  # instructions given as numbers, not yet decoded

    def run(self) -> None:
        text = re.sub(_OPERAND, self._register, self.operation.symbol)
        try:
            lines = parse_inline(text, self.target, self.prefix)
        except Error as error:
            raise Error(error.message, "", self.operation.line, 1) from None
        measures = any(
            isinstance(line, Inst) and line.expression and not is_branch(line) for line in lines
        )
        for comment in re.findall(_COMMENT, text):
            if comment:
                self._note(f";{comment}")
        for line in lines:
            if isinstance(line, bytes):
                self.data += line
            elif isinstance(line, Label):
                self._decode_data()
                self.labels[line.name] = self._next_block()
                if measures or not line.name.startswith(self.prefix):
                    self._note(f"{line.name}:")
            elif isinstance(line, Inst):
                self._decode_data()
                self._instruction(line)
            elif isinstance(line, Align) and line.size > 4:
                raise self._error("alignment is not supported")
        self._decode_data()
        for block, label in self.jumps:
            if label not in self.labels:
                raise self._error(f"a branch goes to `{label}`, which is not in this statement")
            block.succs[0] = self.labels[label]

    def _error(self, message: str) -> Error:
        return Error(f"inline assembly: {message}", "", self.operation.line, 1)

    def _register(self, found: re.Match[str]) -> str:
        if not found[1]:
            return "$"
        operand = (self.operation.results + self.operation.sources)[int(found[1])]
        return register_name(operand.place, operand.size)

    def _decode_data(self) -> None:
        while self.data:
            inst = decode(self.data, 0, self.target)
            if inst is None:
                raise self._error(f"the bytes {self.data[:8].hex()} are no instruction")
            self.data = self.data[inst.size() :]
            self._instruction(inst)

    def _note(self, text: str) -> None:
        comment = Operation(code.COMMENT, [], [])
        comment.symbol = text
        self.blocks[-1].operations.append(comment)

    def _next_block(self) -> Block:
        last = self.blocks[-1]
        self.blocks.append(Block(len(self.blocks), last.depth))
        last.succs = [self.blocks[-1]]
        return self.blocks[-1]

    def _instruction(self, inst: Inst) -> None:
        operation = self._operation_of(inst)
        block = self.blocks[-1]
        if operation.name == SET_MODE:
            raise self._error(f"unsupported {SET_MODE}; name v256 and up as they are")
        if not is_branch(inst):
            operation.symbol = "" if inst.expression is None else str(inst.expression)
            block.operations.append(operation)
            return
        name = inst.form.instruction.name
        if inst.expression is None or inst.expression.operator != SYMBOL:
            raise self._error("a branch must go to a label")
        following = self._next_block()
        self.jumps.append((block, inst.expression.name))
        if re.fullmatch("s_cbranch_(scc[01]|(vcc|exec)n?z)", name):
            block.operations.append(operation)
            block.succs.append(following)
        elif name != "s_branch":
            raise self._error(f"unsupported branch {name}")

    def _operation_of(self, inst: Inst) -> Operation:
        operation = code.instruction(inst.form, [], [])
        operation.modifiers = inst.modifiers
        operation.verbatim = True
        operation.line = self.operation.line
        tied: list[Operand] = []
        for index, slot in enumerate(inst.form.slots):
            place = inst.operands[index]
            if not slot.type.is_register:
                operand = code.immediate(place)
            elif BANK_OF[place] & ~(Bank.OFF | Bank.NULL):
                operand = code.physical(place, inst.dwords(index))
            else:
                operand = code.literal(inst.literal) if place == LITERAL else code.immediate(place)
            (operation.results if slot.is_result else operation.sources).append(operand)
            if slot.tied:
                tied.append(code.physical(place, operand.size))
            if slot.is_result and BANK_OF[place] == Bank.EXEC:
                operation.flags |= Flag.WRITES_EXEC
            elif slot.is_result and place == M0:
                operation.flags |= Flag.WRITES_M0
        if len(tied) == 1 and inst.form.slots[0].tied:
            operation.ties = [len(operation.sources)]
        operation.sources += tied
        return operation
