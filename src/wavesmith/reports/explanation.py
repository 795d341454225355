"""`wavesmith.explain`, and what it returns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wavesmith.api import checked_options
from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.interrupts import interruptible
from wavesmith.lazy import IMPORTING
from wavesmith.reports import gather
from wavesmith.reports.compare import compare
from wavesmith.reports.model import Comparison, Program
from wavesmith.reports.text import as_text, title, why

FORMAT = 1  # of the JSON


class Explanation:
    """What `explain` found. `code` is the code object that it describes."""

    def __init__(self, code: CodeObject, program: Program, other: Program | None = None) -> None:
        self.code = code
        self._program = program
        self._other = other

    def __repr__(self) -> str:
        names = ", ".join(function.name for function in self._program.functions)
        return f"<Explanation for {self._program.target}: {names}>"

    def only(self, name: str) -> "Explanation":
        """The same, for one kernel or function."""
        chosen = [function for function in self._program.functions if function.name == name]
        if not chosen:
            names = ", ".join(repr(function.name) for function in self._program.functions)
            raise Error(f"there is no function {name!r}; there are {names}", self._program.file)
        return Explanation(self.code, replace(self._program, functions=chosen), self._other)

    @interruptible
    def versus(self, other: "Explanation") -> "Explanation":
        """The same, with a comparison against `other`."""
        if not isinstance(other, Explanation):
            raise Error("versus takes what wavesmith.explain returns")
        if not compare(self._program, other._program):
            raise Error(
                f"it has no function in common with {other._program.file}", self._program.file
            )
        return Explanation(self.code, self._program, other._program)

    @interruptible
    def text(self, *, full: bool = False, listing: bool = False, width: int = 120) -> str:
        """For a terminal. Long lists are cut unless `full`; `listing` adds the annotated code."""
        return as_text(self._program, self._other, self._comparisons(), full, listing, width)

    @interruptible
    def why(self, value: str | int, *, width: int = 120) -> str:
        """Why a value, given as "%name" or as its line of IR, is divergent."""
        return why(self._program, str(value), width)

    @interruptible
    def json(self) -> str:
        document = {"format": FORMAT, **vars(self._program)}
        if self._other is not None:
            document |= {"versus": self._other, "comparisons": self._comparisons()}
        return json.dumps(document, default=vars, separators=(",", ":")) + "\n"

    @interruptible
    def html(self) -> str:
        """One page that needs no other file."""
        with IMPORTING:
            from wavesmith.reports.html import as_html

        return as_html(title(self._program), self.json())

    def _comparisons(self) -> list[Comparison]:
        return [] if self._other is None else compare(self._program, self._other)


@interruptible
def explain(
    source: str | CodeObject,
    mcpu: str = "",
    *,
    dynamic_lds: int = 0,
    source_dirs: Sequence[str] = (),
    file: str = "",
    **options: Any,
) -> Explanation:
    """Explain the code that `compile(source, mcpu, **options)` makes, or anyone's code object.

    `dynamic_lds` is the bytes of LDS that a launch adds. The files that `!dbg` names are looked for
    in `source_dirs`, where the IR says that they are, and beside `file`.
    """
    if not isinstance(dynamic_lds, int) or dynamic_lds not in range(1 << 24):
        raise Error("dynamic_lds must be a number of bytes")
    if isinstance(source_dirs, str):
        raise Error("source_dirs must be a list of folders")
    if isinstance(source, CodeObject):
        if mcpu or options:
            raise Error("a code object is compiled already, so it takes no processor or options")
        name = file or source.name or "<code object>"
        return Explanation(source, gather.from_code(source, name, dynamic_lds))
    if not isinstance(source, str):
        raise Error("explain takes the text of IR, or a code object from wavesmith.load")
    if not mcpu:
        raise Error("name the processor to compile for, as in mcpu='gfx942'")
    choices = checked_options(mcpu, **options)
    code, program = gather.from_ir(source, file or "<string>", choices, dynamic_lds, source_dirs)
    usual = checked_options(mcpu)
    program.options = {
        name: value for name, value in options.items() if value != getattr(usual, name, "")
    }
    return Explanation(code, program)
