"""`wavesmith`: the tool for people. It only finds the subcommand's module and runs it.

That module, `wavesmith.cli.NAME`, has `add_arguments(parser)` and `main(options) -> int`.
It may also have `parse(parser, arguments)`, to read its command line by itself.
"""

from importlib import import_module

from wavesmith.cli import tool

PROGRAM = "wavesmith"
COMMANDS = {
    "compile": "compile LLVM IR, OpenCL C or HIP to a code object",
    "asm": "assemble and link a code object",
    "disasm": "show a code object as assembly",
    "link": "link relocatable objects, archives or IR into a code object",
    "run": "run a kernel on the emulator",
    "emulate": "run a HIP program, with the emulator as its GPU",
    "check": "compare compiled code on the emulator with its IR on the interpreter",
    "selftest": "check the compiler and the emulator against a real GPU",
    "explain": "show why a kernel has its registers, spills, waits and nops",
    "lint": "find missing waits and unhandled hazards in a code object or assembly",
    "targets": "list the processors, or describe one",
}


def main() -> int:
    return tool.run_process(PROGRAM, _run)


def run(arguments: list[str]) -> int:
    return tool.run_tool(PROGRAM, lambda: _run(arguments))


def _run(arguments: list[str]) -> int:
    import argparse

    parser = argparse.ArgumentParser(PROGRAM, description="An AMD GPU compiler back end.")
    parser.add_argument("--version", action="version", version=tool.version())
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    parse = argparse.ArgumentParser.parse_args
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        if arguments[:1] == [name]:  # importing the others would only cost time
            module = import_module(f"wavesmith.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
            parse = getattr(module, "parse", parse)
    options = parse(parser, arguments)
    return int(options.main(options))
