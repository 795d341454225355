"""`wavesmith-llc`: compiles LLVM IR, with the flags of LLVM's llc."""

from wavesmith.cli import tool
from wavesmith.cli.flags import Flags, Table
from wavesmith.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.options import Options

PROGRAM = "wavesmith-llc"
FLAGS: Table = {
    "mcpu": ("NAME", "the processor, such as gfx942"),
    "mattr": ("LIST", "modes, such as +wavefrontsize64,-xnack"),
    "mtriple": ("TRIPLE", "amdgcn-amd-amdhsa"),
    "march": ("NAME", "amdgcn"),
    "O": ("0|1|2|3", "how much to optimise (2)"),
    "filetype": ("asm|obj|null", "assembly (the default), a relocatable object, or nothing"),
    "o": ("FILE", "the output; - is standard output"),
    "fp-contract": ("off|on|fast", "where a multiply and an add may be fused (on)"),
    "amdhsa-code-object-version": ("4|5|6", "the default is the module's own, or else 6"),
    "max-vgprs": ("N", "the most vector registers that a kernel may use"),
    "relocation-model": ("pic|static", "no effect: the code is always position independent"),
    "verify-machineinstrs": ("", "check the result of each pass"),
    "stop-after": ("PASS", "write the IR as that pass leaves it"),
    "run-pass": ("PASS", "run only that pass"),
    "print-after": ("PASS", "show the IR after that pass, on standard error"),
    "time-passes": ("", "show each pass's time, on standard error"),
}


def main() -> int:
    return tool.run_once(PROGRAM, run)


def script() -> None:
    tool.exit_at_once(main())


def run(arguments: list[str]) -> int:
    from wavesmith.cli.front_ends import read_module

    flags = Flags(arguments, FLAGS)
    if flags.answer(PROGRAM, "Compile LLVM IR for an AMD GPU."):
        return 0
    options = _options(flags)
    text, file = read_module(flags.input), tool.shown_name(flags.input)
    filetype = flags.get("filetype", "asm")
    content = _compile(text, file, options, filetype)
    if filetype != "null":
        suffix = ".o" if isinstance(content, bytes) else ".s"
        path = flags.get("o", tool.default_output(flags.input, suffix))
        tool.protect_inputs(path, flags.input)
        tool.write_output(path, content)
    return 0


def _options(flags: Flags) -> "Options":
    from wavesmith.codeobject.identity import check_triple
    from wavesmith.options import Options
    from wavesmith.target.processors import get_target

    for triple in flags.every("mtriple") + flags.every("march"):
        check_triple(triple)
    if not flags.get("mcpu"):
        raise Error("name a processor, as in -mcpu=gfx942; `wavesmith targets` lists them")
    return Options(
        get_target(flags.get("mcpu"), ",".join(flags.every("mattr"))),
        opt_level=int(flags.get("O", "2")),
        fp_contract=flags.get("fp-contract", "on"),
        max_vgprs=int(flags.get("max-vgprs", "0")),
        verify=flags.is_set("verify-machineinstrs"),
        code_object_version=int(flags.get("amdhsa-code-object-version", "0")),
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
    unit = driver.compile_module(text, file, options)
    return to_assembly(unit) if filetype == "asm" else write_elf(to_object(unit))
