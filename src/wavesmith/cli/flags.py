"""Command lines in LLVM's style: one dash or two, and `-name=value` or `-name value`.

argparse cannot take that style, and would add a fifth to the time of a small compile.
"""

from wavesmith.cli.tool import STANDARD_STREAM, version
from wavesmith.errors import Error

# By name: what it takes, and what it means. It takes nothing, `a|b|c`, N, or any other WORD.
Table = dict[str, tuple[str, str]]

_COMMON: Table = {"help": ("", "show this text"), "version": ("", "show the version")}
_JOINED = ("O", "I")  # their value may follow at once, as in -O3
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Flags:
    def __init__(self, arguments: list[str], table: Table) -> None:
        self.table = table | _COMMON
        self.values: dict[str, list[str]] = {}
        inputs = []
        pending = arguments[::-1]
        while pending:
            argument = pending.pop()
            if argument.startswith("-") and argument != STANDARD_STREAM:
                self._read(argument, pending)
            else:
                inputs.append(argument)
        if len(inputs) > 1:
            raise Error(f"there can be only one input, not {' and '.join(inputs)}")
        self.input = inputs[0] if inputs else STANDARD_STREAM

    def _read(self, argument: str, pending: list[str]) -> None:
        word = argument.removeprefix("-").removeprefix("-")
        name, has_value, value = word.partition("=")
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

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def every(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def is_set(self, name: str) -> bool:
        return _TRUTH[self.get(name, "false")]

    def answer(self, program: str, summary: str) -> bool:
        """Print the help or the version, if that is what was asked for."""
        if self.is_set("help"):
            print(f"usage: {program} [options] [INPUT]\n\n{summary}\n")
            for name, (takes, meaning) in self.table.items():
                print(f"  {f'-{name}={takes}'.removesuffix('='):34} {meaning}")
        elif self.is_set("version"):
            print(version())
        return self.is_set("help") or self.is_set("version")
