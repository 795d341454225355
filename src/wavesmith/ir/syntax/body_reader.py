"""Reading a function's body: its blocks, and the name and attachments of each instruction."""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.syntax.instruction_reader import InstructionReader
from wavesmith.ir.syntax.legal_reader import LegalReader
from wavesmith.ir.syntax.metadata_reader import MetadataReader
from wavesmith.ir.values import Function, Value
from wavesmith.ticks import tick


def read_body(
    function: Function, form: InstructionReader | LegalReader, metadata: MetadataReader
) -> None:
    cursor, operands = form.cursor, form.operands
    tokens = cursor.tokens
    forward_users: list[Value] = []
    cursor.expect("{")
    while not function.blocks or not cursor.accept("}"):
        block = operands.define_block()
        function.blocks.append(block)
        while True:
            tick()
            start = cursor.at
            line = cursor.current_line()
            named = tokens[start + 1] == "=" and tokens[start].startswith("%")
            if named:
                cursor.at += 2
            value = form.read(block)
            if tokens[cursor.at] == ",":
                metadata.read_attachments(value)
            if operands.used_stand_in:
                operands.used_stand_in = False
                forward_users.append(value)
            if value.type is not types.VOID:
                operands.define(tokens[start] if named else operands.implicit_name(), value, start)
            elif named:
                raise cursor.error("an instruction without a result cannot have a name", start)
            if value.op == op.UNDEF:
                metadata.note_dropped_call(block, start)
                continue
            if value.op == op.PHI and block.body:
                raise cursor.error("a phi must come before the block's other instructions", start)
            value.line = line
            block.append(value)
            if op.is_terminator(value.op):
                break
    operands.finish(forward_users)
