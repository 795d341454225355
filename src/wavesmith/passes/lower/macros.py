"""Letting inline assembly use the macros and constants that `module asm` defines.

Each statement is assembled by itself, so one that mentions any of them gets the definitions too.
"""

import re

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Module
from wavesmith.options import Options
from wavesmith.passes.emit.assembly import assembled
from wavesmith.typed import Final

_WORD: Final = r"[\w.$]+"


def share_definitions(module: Module, options: Options) -> None:
    state = assembled(module, options).state
    lines = [line for _, text in module.assembly for line in text.splitlines()]
    named = set(re.findall(_WORD, "\n".join(lines)))
    constants = {name: n for name, n in state.scope.constants.items() if name in named}
    prelude = [f".set {name}, {n}" for name, n in constants.items() if not name.startswith(".amd")]
    text = "\n".join([*prelude, *_macro_lines(lines), ""]).replace("$", "$$")
    names = {*constants, *state.macros}
    for function in module.definitions():
        for value in function.operations():
            if value.op == op.ASM and not value.symbol.startswith(text):
                if not names.isdisjoint(re.findall(_WORD, value.symbol)):
                    value.symbol = text + value.symbol


def _macro_lines(lines: list[str]) -> list[str]:
    kept: list[str] = []
    depth = 0
    for line in lines:
        directive = "".join(line.lower().split()[:1])
        depth += directive == ".macro"
        if depth or directive in (".purgem", ".altmacro", ".noaltmacro"):
            kept.append(line)
        depth -= depth > 0 and directive in (".endm", ".endmacro")
    return kept
