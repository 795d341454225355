"""Command lines in LLVM's style: one dash or two, and `-name=value` or `-name value`.

argparse cannot take that style, and would add a fifth to the time of a small compile.
"""

from wavesmith.cli.tool import STANDARD_STREAM, read_text, version
from wavesmith.errors import Error

# By name: what it takes, and what it means. It takes nothing, `a|b|c`, N, or any other WORD.
Table = dict[str, tuple[str, str]]

_COMMON: Table = {"help": ("", "show this text"), "version": ("", "show the version")}
_JOINED = ("O", "I", "L", "l")  # their value may follow at once, as in -O3
_DEEPEST = 8
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def with_response_files(arguments: list[str], depth: int = 0) -> list[str]:
    """`@file` stands for the words in that file."""
    words = []
    for argument in arguments:
        if not argument.startswith("@"):
            words.append(argument)
            continue
        import shlex

        if depth == _DEEPEST:
            raise Error("response files name each other in a circle", argument[1:])
        try:
            words += with_response_files(shlex.split(read_text(argument[1:])), depth + 1)
        except ValueError as error:
            raise Error(f"this is no response file: {error}", argument[1:]) from None
    return words


class Flags:
    """`no_effect` lists the names that are passed over, in which a `*` stands for any ending."""

    def __init__(
        self, arguments: list[str], table: Table, no_effect: str = "", many_inputs: bool = False
    ) -> None:
        self.no_effect = no_effect
        self.sequence: list[tuple[str, str]] = []  # names and values; an input has no name
        self.table = table | _COMMON
        self.values: dict[str, list[str]] = {}
        self.inputs: list[str] = []
        inputs = self.inputs
        pending = with_response_files(arguments)[::-1]
        only_inputs = False
        while pending:
            argument = pending.pop()
            if argument == "--" and not only_inputs:
                only_inputs = True
            elif argument.startswith("-") and argument != STANDARD_STREAM and not only_inputs:
                self._read(argument, pending)
            else:
                inputs.append(argument)
                self.sequence.append(("", argument))
        if len(inputs) > 1 and not many_inputs:
            raise Error(f"there can be only one input, not {' and '.join(inputs)}")
        self.input = inputs[0] if inputs else STANDARD_STREAM

    def _read(self, argument: str, pending: list[str]) -> None:
        word = argument.removeprefix("-").removeprefix("-")
        name, has_value, value = word.partition("=")
        if name not in self.table and self._has_no_effect(name):
            return
        if name not in self.table and word[:1] in _JOINED and word[0] in self.table:
            name, has_value, value = word[0], "=", word[1:]
        if name not in self.table:
            raise Error(f"unknown option '{argument}'; -help lists the known ones")
        takes = self.table[name][0]
        if takes and not has_value:
            if not pending:
                raise Error(f"-{name} needs a value")
            value = pending.pop()
        elif not has_value:
            value = "true"
        choices = takes.split("|") if takes else list(_TRUTH)
        if len(choices) > 1 and value not in choices:
            raise Error(f"-{name} takes {', '.join(choices[:-1])} or {choices[-1]}, not '{value}'")
        if takes == "N" and not (value.isdecimal() and len(value) < 10):
            raise Error(f"-{name} takes a number, not '{value}'")
        self.values.setdefault(name, []).append(value)
        self.sequence.append((name, value))

    def _has_no_effect(self, name: str) -> bool:
        names = self.no_effect.split()
        return name in names or any(name.startswith(n[:-1]) for n in names if n.endswith("*"))

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def every(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def is_set(self, name: str, default: bool = False) -> bool:
        return _TRUTH.get(self.get(name), default)

    def answer(self, program: str, summary: str) -> bool:
        """Print the help or the version, if that is what was asked for."""
        if self.is_set("help"):
            print(f"usage: {program} [options] [INPUT]\n\n{summary}\n")
            for name, (takes, meaning) in self.table.items():
                print(f"  {f'-{name}={takes}'.removesuffix('='):34} {meaning}")
        elif self.is_set("version"):
            print(version())
        return self.is_set("help") or self.is_set("version")
