"""For each reader: inputs to start from, how to damage them, and how to read and then use one.

A seed is an input and its processor. Reading may raise `Error`, and nothing else.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

import wavesmith
from benchmarks.fuzz.mutations import mutate_bits, mutate_elf, mutate_json, mutate_text
from wavesmith.assembler.assemble import assemble_object, declared_target
from wavesmith.checking.lint.findings import lint
from wavesmith.cli.containers import images_for, one_code_object
from wavesmith.codeobject.bundles import FAT_BINARY, write_bundle
from wavesmith.codeobject.code import CodeObject
from wavesmith.codeobject.disassembler import disassemble
from wavesmith.codeobject.elf import ObjectFile
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.host_elf import with_sections
from wavesmith.codeobject.identity import file_target
from wavesmith.codeobject.linker import link
from wavesmith.driver import dump
from wavesmith.errors import Error
from wavesmith.ir.bitcode.module import as_text
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module
from wavesmith.machine.printer import print_function
from wavesmith.machine.reader import read_functions
from wavesmith.options import Options
from wavesmith.sim.launch_file import read_launch
from wavesmith.target.processors import get_target

ROOT = Path(__file__).parents[2]
MCPU = "gfx942"
Seeds = list[tuple[Any, str]]

_STEP_LIMIT = 2000
_IR_WORDS = (
    "i1", "i0", "i4096", "void", "label", "metadata", "ptr", "<3 x i7>", "[0 x i8]", "{}", "half",
    "[99999999999 x i64]", "{ ptr, i1 }", "undef", "poison", "null", "zeroinitializer", "...",
    "addrspace(7)", "volatile", "atomic", "legal", "splat", "[1 x " * 100,
)  # fmt: skip
_ASSEMBLY_WORDS = (
    ".", "1b", "1f", "v255", "v256", "s[3:2]", "v[0:99]", "a0", "ttmp[0:3]", "exec", "vcc_lo", "m0",
    "off", "null", "[s0,s2]", "-|v0|", "neg(", "lit(1)", "clamp", "offset:-1", "op_sel:[1,1,1,1,1]",
    "::", "1<<64", "1/0", "-" * 300, "x@rel32@lo", "undefined", "/*", ".endr", ".endm", ".else",
    "&a", "*a", "!str", "---", "0.1", "true",
)  # fmt: skip
_MACHINE_WORDS = ("%v9999999", "%s0", "%a1", "v[0:999]", "exec", "off", "b99", "succs", "kernel")
_JSON_WORDS = ("null", "true", "[]", "{}", "[[1], 2]", "NaN", "0.5", '"\\u0000"', "[1, 2, 3, 4]")


class Reader(NamedTuple):
    seeds: Callable[[], Seeds]
    mutate: Callable[[Any, Random], Any]
    read: Callable[[Any, str], Any]
    use: Callable[[Any, Any, str], Any]  # is given what was read, the input, and the processor


def _text(path: str | Path) -> str:
    """Without its comment lines, where damage would show nothing."""
    return re.sub(r"(?m)^\s*;.*\n", "", (ROOT / path).read_text())


def _ir_seeds() -> Seeds:
    legal = dump(_text("examples/saxpy.ll"), "", Options(get_target(MCPU), stop_after="legalise"))
    texts = [_text(path) for path in sorted((ROOT / "tests").rglob("*.ll"))]
    return [(text, MCPU) for text in (legal, *texts)]


def _read_ir(text: str, _: str) -> Any:
    try:
        return read_module(text, "input")
    except Error as error:
        assert (error.line and error.column) or text.startswith("BC"), f"no position: {error}"
        raise


def _use_ir(module: Any, text: str, mcpu: str) -> None:
    try:
        read_module(print_module(module), "printed")
    except Error as error:
        raise AssertionError(f"its printed form cannot be read: {error}") from None
    if not any(function.legal for function in module.functions.values()):
        wavesmith.compile(text, mcpu)


def _bitcode_seeds() -> Seeds:
    return [(path.read_bytes(), MCPU) for path in sorted((ROOT / "tests").rglob("*.bc"))]


def _container_seeds() -> Seeds:
    """Bundles, plain and compressed, in a host's object and in an archive."""
    entries = [("host-x86_64-unknown-linux", b""), ("hipv4-amdgcn-amd-amdhsa--gfx942", b"code" * 9)]
    plain, compressed = write_bundle(entries, 8, False), write_bundle(entries, 8, True)
    empty = bytearray(write_elf(_read_assembly("", MCPU)))
    empty[18] = 62  # for x86-64
    host = with_sections(bytes(empty), "", [(FAT_BINARY, plain + compressed)])
    archive = b"!<arch>\n" + f"{'k.o/':48}{len(host):<10}`\n".encode() + host
    return [(each, MCPU) for each in (plain, compressed, host, archive)]


def _snippets() -> list[str]:
    return _text("benchmarks/fuzz/directives.s").split("\n\n")


def _assembly_seeds() -> Seeds:
    rows = (ROOT / "tests/mc/instruction_examples.txt").read_text().splitlines()[1:]
    lines = [(line, mcpu) for mcpu, _, line in (row.split(maxsplit=2) for row in rows)]
    files = [(text, MCPU) for text in (*_snippets(), _text("examples/saxpy.s"))]
    return lines + files * 3


def _read_assembly(text: str, mcpu: str) -> ObjectFile:
    return assemble_object(text, "input", declared_target(text, mcpu, ""), ())


def _elf_seeds() -> Seeds:
    saxpy = _text("examples/saxpy.s")
    objects = [write_elf(_read_assembly(text, MCPU)) for text in (saxpy, *_snippets()[-3:])]
    variables = wavesmith.compile(_text("tests/codeobject/globals.ll"), "gfx1100")
    return [(elf, "") for elf in (*objects, wavesmith.assemble(saxpy).elf, variables.elf)]


def _read_elf(data: bytes, _: str) -> ObjectFile:
    file = read_elf(data, "input")
    if file.linked:
        code = CodeObject(data, "input")
        code.file = file
        repr(code)  # which needs its target, metadata and descriptors
    return file


def _use_object(file: ObjectFile, data: Any, _: str) -> None:
    """All that the commands do with a file: disassemble, lint, link and run it."""
    with suppress(Error):
        disassemble(file)
    with suppress(Error):
        lint(file, file_target(file))
    code = wavesmith.load(data if file.linked else link([file]))
    for name, kernel in code.kernels.items():
        arguments = [
            np.zeros(64, np.int32) if each[".value_kind"] == "global_buffer" else np.int32(2)
            for each in kernel.metadata.get(".args", [])
            if not each[".value_kind"].startswith("hidden")
        ]
        wavesmith.run(code, name, arguments, (64,), (64,), step_limit=_STEP_LIMIT)


def _machine_seeds() -> Seeds:
    seeds = [(_text("tests/text/spill-code.mir"), MCPU)]
    for path in ("examples/saxpy.ll", "tests/machine/varied.ll"):
        for last in ("select", "allocate"):
            seeds.append(
                (dump(_text(path), path, Options(get_target(MCPU), stop_after=last)), MCPU)
            )
    return seeds


def _use_machine(functions: Any, text: str, mcpu: str) -> None:
    for function in functions:
        print_function(function)
    for name in ("schedule", "allocate", "frame", "copies", "waits"):
        with suppress(Error):
            dump(text, "input", Options(get_target(mcpu), run_pass=name))


def _launch_seeds() -> Seeds:
    buffers = [{"zeros": 64, "type": "float32"}, {"zeros": [8, 8], "type": "float32"}]
    plain = [{"value": 2.0, "type": "float32"}, {"value": 3, "type": "int32"}]
    odd = [{"fields": [{"value": [1, 2], "type": "int16"}]}, {"bytes": "03000000"}]
    sizes = {"global_size": [64, 1], "local_size": [32, 1], "global_offset": [0, 0]}
    launch = {"version": 1, "kernel": "saxpy", "dynamic_lds": 4, **sizes}
    lists = buffers + plain, buffers + odd, [None, {"local": 256}, {"file": "x.npy", "save": "y"}]
    return [(json.dumps(launch | {"arguments": each}), MCPU) for each in lists]


def _use_launch(launch: Any, _: str, mcpu: str) -> None:
    code = wavesmith.assemble(_text("examples/saxpy.s"), mcpu)
    if np.prod(launch.global_size, dtype=float) < 1e6:  # a huge grid is slow, and rightly so
        sizes = launch.global_size, launch.local_size, launch.global_offset
        wavesmith.run(code, "saxpy", launch.arguments, *sizes, dynamic_lds=launch.dynamic_lds)


def _words(words: tuple[str, ...]) -> Callable[[str, Random], str]:
    return partial(mutate_text, words=words)


READERS = {
    "ir": Reader(_ir_seeds, _words(_IR_WORDS), _read_ir, _use_ir),
    "bitcode": Reader(
        _bitcode_seeds,
        mutate_bits,
        lambda data, _: read_module(as_text(data, "input"), "input"),
        lambda _, data, mcpu: wavesmith.compile(data, mcpu),
    ),
    "container": Reader(
        _container_seeds,
        mutate_bits,
        lambda data, mcpu: images_for(data, "input", mcpu),
        lambda _, data, mcpu: one_code_object(data, "input", mcpu, None),
    ),
    "assembly": Reader(_assembly_seeds, _words(_ASSEMBLY_WORDS), _read_assembly, _use_object),
    "elf": Reader(_elf_seeds, mutate_elf, _read_elf, _use_object),
    "machine": Reader(
        _machine_seeds,
        _words(_MACHINE_WORDS),
        lambda text, mcpu: read_functions(text, "input", get_target(mcpu)),
        _use_machine,
    ),
    "launch": Reader(
        _launch_seeds,
        partial(mutate_json, words=_JSON_WORDS),
        lambda text, _: read_launch(text, "input"),
        _use_launch,
    ),
}


def try_input(reader: Reader, data: Any, mcpu: str, use: bool) -> str:
    """Returns "accepted" or "refused". Whatever it raises is a bug."""
    try:
        result = reader.read(data, mcpu)
    except Error:
        return "refused"
    if use:
        with suppress(Error):
            reader.use(result, data, mcpu)
    return "accepted"
