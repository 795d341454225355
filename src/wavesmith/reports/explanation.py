"""`wavesmith.explain`, and what it returns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavesmith.api import checked, checked_options, ir_text
from wavesmith.codeobject.code import CodeObject, load
from wavesmith.errors import Error
from wavesmith.interrupts import interruptible
from wavesmith.ir.bitcode import is_bitcode
from wavesmith.lazy import IMPORTING
from wavesmith.reports import gather, triton
from wavesmith.reports.compare import compare
from wavesmith.reports.costs import with_costs
from wavesmith.reports.model import Comparison, Costs, Program
from wavesmith.reports.text import as_text, title, why

if TYPE_CHECKING:
    from wavesmith.sim.launch import Report

FORMAT = 1  # of the JSON


class Explanation:
    """What `explain` found. `code` is the code object that it describes."""

    def __init__(
        self,
        code: CodeObject,
        program: Program,
        other: Program | None = None,
        source_dirs: Sequence[str] = (),
    ) -> None:
        self.code = code
        self._program = program
        self._other = other
        self._source_dirs = source_dirs

    def __repr__(self) -> str:
        names = ", ".join(function.name for function in self._program.functions)
        return f"<Explanation for {self._program.target}: {names}>"

    def only(self, name: str) -> "Explanation":
        """The same, for one kernel or function."""
        chosen = [function for function in self._program.functions if function.name == name]
        if not chosen:
            names = ", ".join(repr(function.name) for function in self._program.functions)
            raise Error(f"there is no function {name!r}; there are {names}", self._program.file)
        return self._with(replace(self._program, functions=chosen), self._other)

    @interruptible
    def profiled(self, report: "Report") -> "Explanation":
        """The same, with where the cycles went when this code ran with `profile=True`."""
        return self._with(
            with_costs(self._program, self.code, report, self._source_dirs), self._other
        )

    @property
    def profile(self) -> Costs | None:
        """What `profiled` found, as the JSON has it."""
        return self._program.profile

    @interruptible
    def versus(self, other: "Explanation") -> "Explanation":
        """The same, with a comparison against `other`."""
        if not isinstance(other, Explanation):
            raise Error("versus takes what wavesmith.explain returns")
        if not compare(self._program, other._program):
            raise Error(
                f"it has no function in common with {other._program.file}", self._program.file
            )
        return self._with(self._program, other._program)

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

    def _with(self, program: Program, other: Program | None) -> "Explanation":
        return Explanation(self.code, program, other, self._source_dirs)

    def _comparisons(self) -> list[Comparison]:
        return [] if self._other is None else compare(self._program, self._other)


@interruptible
def explain(
    source: str | bytes | CodeObject | Any,
    mcpu: str = "",
    *,
    dynamic_lds: int | None = None,
    source_dirs: Sequence[str] = (),
    file: str = "",
    **options: Any,
) -> Explanation:
    """Explain the code that `compile(source, mcpu, **options)` makes, or anyone's code object.

    `source` may also be a kernel that Triton has compiled, which brings its own options.
    `dynamic_lds` is the bytes of LDS that a launch adds. The files that `!dbg` names are looked for
    in `source_dirs`, where the IR says that they are, and beside `file`.
    """
    if dynamic_lds is not None:
        dynamic_lds = checked("dynamic_lds", dynamic_lds)
    if isinstance(source_dirs, str):
        raise Error("source_dirs must be a list of folders")
    if triton.is_compiled_kernel(source):
        return _explain_triton(source, mcpu, dynamic_lds, source_dirs, file, options)
    if isinstance(source, CodeObject):
        if mcpu or options:
            raise Error("a code object is compiled already, so it takes no processor or options")
        name = file or source.name or "<code object>"
        return Explanation(source, gather.from_code(source, name, dynamic_lds), None, source_dirs)
    if isinstance(source, bytes) and is_bitcode(source):
        source = ir_text(source, file)
    if not isinstance(source, str):
        raise Error(
            "explain takes the text of IR, a code object from wavesmith.load, "
            "or the compiled kernel that a Triton launch returns"
        )
    if not mcpu:
        raise Error("name the processor to compile for, as in mcpu='gfx942'")
    choices = checked_options(mcpu, dynamic_lds=dynamic_lds or 0, **options)
    code, program = gather.from_ir(source, file or "<string>", choices, dynamic_lds, source_dirs)
    usual = checked_options(mcpu)
    program.options = {
        name: value for name, value in options.items() if value != getattr(usual, name, "")
    }
    if program.options.pop("libraries", None):
        program.options["libraries"] = ", ".join(each.file for each in choices.libraries)
    return Explanation(code, program)


def _explain_triton(
    kernel: Any,
    mcpu: str,
    dynamic_lds: int | None,
    source_dirs: Sequence[str],
    file: str,
    changes: dict[str, Any],
) -> Explanation:
    """The code that the kernel holds or, with `changes`, what Wavesmith would make of its IR."""
    metadata = kernel.metadata._asdict()
    keywords = triton.with_changes(triton.compile_keywords(metadata), changes)
    if mcpu not in ("", keywords["mcpu"]):
        raise Error(f"Triton made this kernel for {keywords['mcpu']}, not {mcpu}")
    if dynamic_lds is not None:
        keywords["dynamic_lds"] = dynamic_lds
    elf, ir = kernel.asm["hsaco"], kernel.asm.get("llir")
    if changes and ir is None:
        raise Error("Triton has not kept this kernel's IR, so it cannot be compiled again")
    if changes or (ir is not None and triton.OURS in metadata):
        name = file or triton.saved_file(kernel, ".llir")
        explanation = explain(ir, source_dirs=source_dirs, file=name, **keywords)
        if changes or explanation.code.elf == elf:  # a hook may have edited the assembly
            return explanation
    code = load(elf, file or triton.saved_file(kernel, ".hsaco"))
    return explain(code, dynamic_lds=keywords["dynamic_lds"], source_dirs=source_dirs)
