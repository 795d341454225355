"""`wavesmith-llc`: compiles LLVM IR, with the flags of LLVM's llc."""

from wavesmith.cli import codegen_flags, tool
from wavesmith.cli.flags import Flags, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.options import Options

PROGRAM = "wavesmith-llc"
FLAGS: Table = {
    **codegen_flags.FLAGS,
    "mtriple": ("TRIPLE", "amdgcn-amd-amdhsa, -amdpal or -mesa3d"),
    "march": ("NAME", "amdgcn"),
    "filetype": ("asm|obj|null", "assembly (the default), a relocatable object, or nothing"),
    "o": ("FILE", "the output; - is standard output"),
    "relocation-model": ("pic|static", "no effect: the code is always position independent"),
    "stop-after": ("PASS", "write the IR as that pass leaves it"),
    "run-pass": ("PASS", "run only that pass"),
    "print-after": ("PASS", "show the IR after that pass, on standard error"),
    "time-passes": ("", "show each pass's time, on standard error"),
}


def main() -> int:
    return tool.run_once(PROGRAM, run)


def script() -> None:
    tool.run_script(main)


def run(arguments: list[str]) -> int:
    flags = Flags(arguments, FLAGS, codegen_flags.NO_EFFECT)
    if flags.answer(PROGRAM, "Compile LLVM IR for an AMD GPU."):
        return 0
    from wavesmith import driver  # noqa: F401  # first, as it imports the rest more quickly
    from wavesmith.cli.front_ends import read_module
    from wavesmith.codeobject.identity import check_triple

    for triple in flags.every("mtriple") + flags.every("march"):
        check_triple(triple)
    text, file = read_module(flags.input), tool.shown_name(flags.input)
    options = _options(flags, text)
    filetype = flags.get("filetype", "asm")
    content = _compile(text, file, options, filetype)
    if filetype != "null":
        suffix = ".o" if isinstance(content, bytes) else ".s"
        path = flags.get("o", tool.default_output(flags.input, suffix))
        tool.protect_inputs(path, flags.input)
        tool.write_output(path, content)
    return 0


def _options(flags: Flags, ir: str) -> "Options":
    return codegen_flags.options_of(
        flags, f'target triple = "{flags.get("mtriple")}"\n{ir}'
    ).replace(
        triple=flags.get("mtriple"),
        stop_after=flags.get("stop-after"),
        run_pass=flags.get("run-pass"),
        print_after=flags.get("print-after"),
        time_passes=flags.is_set("time-passes"),
    )


def _compile(text: str, file: str, options: "Options", filetype: str) -> bytes | str:
    from wavesmith import driver
    from wavesmith.codeobject.elf_writer import write_elf
    from wavesmith.codeobject.emit import to_assembly, to_object

    if options.stop_after or options.run_pass:
        return driver.dump(text, file, options)
    unit = driver.compile_module(text, file, options.replace(needs_text=filetype == "asm"))
    return to_assembly(unit) if filetype == "asm" else write_elf(to_object(unit))
