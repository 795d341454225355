"""`wavesmith-mc`: assembles and disassembles, with the flags of LLVM's llvm-mc."""

from __future__ import annotations

import sys

from wavesmith.cli import tool
from wavesmith.cli.flags import Flags, Table
from wavesmith.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.assembler.assemble import Assembler
    from wavesmith.codeobject.text import TextOutput

PROGRAM = "wavesmith-mc"
BACKSLASH_HELP = "after .altmacro a parameter still needs its backslash, as in LLVM 15"
FLAGS: Table = {
    "mcpu": ("NAME", "the processor; the default is that of .amdgcn_target"),
    "mattr": ("LIST", "modes, such as +wavefrontsize64,-xnack"),
    "triple": ("TRIPLE", "amdgcn-amd-amdhsa, -amdpal or -mesa3d"),
    "arch": ("NAME", "amdgcn"),
    "filetype": ("asm|obj|null", "assembly (the default), a relocatable object, or nothing"),
    "o": ("FILE", "the output; the default is standard output"),
    "I": ("FOLDER", "where .include and .incbin also look"),
    "defsym": ("NAME=VALUE", "define a constant"),
    "amdhsa-code-object-version": ("4|5|6", "the default, if the file does not say (6)"),
    "backslash-parameters": ("", BACKSLASH_HELP),
    "show-encoding": ("", "show each instruction's bytes"),
    "assemble": ("", "read assembly (the default)"),
    "disassemble": ("", "read bytes written as numbers, such as 0x00 0x00 0x81 0xbf"),
}


def main() -> int:
    return tool.run_once(PROGRAM, run)


def script() -> None:
    tool.run_script(main)


def run(arguments: list[str]) -> int:
    from wavesmith.assembler.assemble import declared_system, declared_target
    from wavesmith.codeobject.identity import (
        DEFAULT_VERSION,
        check_triple,
        check_version,
        processor_of,
    )
    from wavesmith.codeobject.text import TextOutput

    flags = Flags(arguments, FLAGS)
    if flags.answer(PROGRAM, "Assemble or disassemble AMD GPU code."):
        return 0
    for triple in flags.every("triple") + flags.every("arch"):
        check_triple(triple)
    tool.protect_inputs(flags.get("o", tool.STANDARD_STREAM), flags.input)
    text = tool.read_text(flags.input)
    mcpu = flags.get("mcpu") or processor_of(flags.get("triple"))
    target = declared_target(text, mcpu, ",".join(flags.every("mattr")))
    version = int(flags.get("amdhsa-code-object-version", str(DEFAULT_VERSION)))
    check_version(version, target)
    listing = TextOutput(target, version, flags.is_set("show-encoding"))
    listing.system = declared_system(text, flags.get("triple"))
    return (_disassemble if flags.is_set("disassemble") else _assemble)(text, flags, listing)


def _assemble(text: str, flags: Flags, listing: TextOutput) -> int:
    from wavesmith.assembler.assemble import Assembler
    from wavesmith.assembler.source import Source
    from wavesmith.codeobject.elf_writer import write_elf

    filetype = flags.get("filetype", "asm")
    source = Source(text, tool.shown_name(flags.input), flags.every("I"))
    shown = listing if filetype == "asm" else None
    assembler = Assembler(source, listing.target, listing.version, shown, system=listing.system)
    assembler.state.needs_backslash = flags.is_set("backslash-parameters")
    define_constants(assembler, flags.every("defsym"))
    assembler.run()
    if filetype == "asm":
        return _finish(flags, listing.text(), assembler.messages, bool(assembler.state.errors))
    data = write_elf(assembler.finish())
    return _finish(flags, data if filetype == "obj" else None, assembler.messages, False)


def define_constants(assembler: Assembler, definitions: list[str]) -> None:
    from wavesmith.mc.expressions import wrap

    for definition in definitions:
        name, _, value = definition.partition("=")
        try:
            number = int(value, 0)
        except ValueError:
            number = None
        if not name or number is None or not -1 << 63 <= number < 1 << 64:
            raise Error(f"a definition is NAME=INTEGER, of at most 64 bits, not '{definition}'")
        assembler.state.assign(name, wrap(number))


def _disassemble(text: str, flags: Flags, listing: TextOutput) -> int:
    from wavesmith.assembler.byte_text import ByteText

    reader = ByteText(listing)
    reader.run(text, tool.shown_name(flags.input))
    return _finish(flags, "\n".join([*listing.lines, ""]), reader.messages, reader.failed)


def _finish(flags: Flags, content: bytes | str | None, messages: list[str], failed: bool) -> int:
    """As with llvm-mc, standard output gets the good lines even if others are faulty."""
    if messages:
        print("\n".join(messages), file=sys.stderr)
    path = flags.get("o", tool.STANDARD_STREAM)
    if content is not None and (path == tool.STANDARD_STREAM or not failed):
        tool.write_output(path, content)
    return int(failed)
