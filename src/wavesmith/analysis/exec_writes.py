"""Where the program sets `exec` itself. A value made there may lack lanes that later code has."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function, Value


def writes_exec(value: Value) -> bool:
    """Whether it is inline assembly with a value for `exec`, as `write_register` becomes."""
    if value.op != op.ASM or value.site is None:
        return False
    inputs = [text for text in value.site.constraints.split(",") if text and text[0] not in "=~"]
    pairs = zip(inputs, value.args, strict=False)
    return any(text.lower().startswith("{exec") and arg.op != op.UNDEF for text, arg in pairs)


def has_exec_writes(function: Function) -> bool:
    for block in function.blocks:
        for value in block.body:
            if value.op == op.ASM and writes_exec(value):
                return True
    return False
