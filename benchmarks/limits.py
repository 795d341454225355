"""Give the commands input that is past a stated limit, or huge in some way that has none.

Each runs under a cap on CPU time and memory. It must end with the expected refusal and no output
file, or else succeed.
"""

import argparse
import os
import resource
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

import wavesmith

MAX_SECONDS = 20
MAX_BYTES = 1 << 30

_KERNEL = "define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %n) {{\n{}\nret void\n}}\n"
_COMMANDS = {
    "ll": "compile {input} --mcpu gfx942 -o {output}",
    "s": "asm {input} --mcpu gfx942 -o {output}",
    "elf": "disasm {input} -o {output}",
    "hsaco": "run {input} {launch}",
    "json": "run {code} {input}",
}
_SAXPY = Path(__file__).parents[1] / "examples/saxpy.s"
_LAUNCH = '{"version": 1, "global_size": [1], "local_size": [1], "arguments": [%s]}'


def _lines(template: str, count: int) -> str:
    return "".join(template.format(n=n, next=n + 1) + "\n" for n in range(count))


def _nested_loops(depth: int) -> str:
    heads = _lines("br label %h{n}\nh{n}:", depth)
    latch = "%v{0} = load volatile i1, ptr addrspace(1) %p\n"
    latch += "br i1 %v{0}, label %h{0}, label %e{0}\ne{0}:\n"
    return _KERNEL.format(heads + "".join(map(latch.format, reversed(range(depth)))))


def _doubling_calls(depth: int) -> str:
    twice = "call void @f{next}(ptr addrspace(1) %p)\n" * 2
    head = "define internal void @f{n}(ptr addrspace(1) %p) alwaysinline {{\n"
    last = head.format(n=depth) + "store volatile i32 0, ptr addrspace(1) %p\nret void }\n"
    call = _KERNEL.format("call void @f0(ptr addrspace(1) %p)")
    return _lines(head + twice + "ret void }}", depth) + last + call


def _saxpy() -> bytes:
    return wavesmith.assemble(_SAXPY.read_text()).elf


def _with_large_segment() -> bytes:
    elf = bytearray(_saxpy())
    (table,) = struct.unpack_from("<Q", elf, 32)
    struct.pack_into("<Q", elf, table + 56 + 40, 3 << 30)  # the second entry's size in memory
    return bytes(elf)


def _with_overlapping_sections() -> bytes:
    """Thousands of headers, each for the same megabyte."""
    elf = bytearray(_saxpy())
    (table,), (count,) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    headers = elf[table : table + 64 * count]
    elf += bytes(1 << 20)
    struct.pack_into("<Q", elf, 40, len(elf))
    struct.pack_into("<H", elf, 60, count + 4000)
    return bytes(
        elf + headers + struct.pack("<IIQQQQIIQQ", 0, 1, 0, 0, 0, 1 << 20, 0, 0, 1, 0) * 4000
    )


# By a file's name: its content, and words of the refusal; none if it must be accepted.
CASES: dict[str, tuple[Callable[[], str | bytes], str]] = {
    "long.ll": (lambda: " " * (2**28 + 1), "characters"),
    "deep-type.ll": (lambda: "@g = global " + "[1 x " * 10**5, "nest only"),
    "deep-constant.ll": (lambda: "@g = global i64 " + "add (i64 1, i64 " * 10**5, "nest only"),
    "deep-metadata.ll": (lambda: "!0 = " + "!{" * 10**5 + "}" * 10**5, ""),
    "doubling-type.ll": (
        lambda: "%t0 = type {i8}\n" + _lines("%t{next} = type {{%t{n}, %t{n}}}", 99),
        "written out",
    ),
    "wide-integer.ll": (lambda: "@g = global i99999 0", "4096"),
    "long-vector.ll": (lambda: "@g = global <99999 x i8> poison", "4096"),
    "long-number.ll": (lambda: "@g = global i64 " + "9" * 10**6, "error"),
    "huge-variable.ll": (
        lambda: "@g = addrspace(1) constant [9999999999 x i8] zeroinitializer",
        "error",
    ),
    "huge-alloca.ll": (
        lambda: _KERNEL.format(
            "%a = alloca [999999999 x i8], addrspace(5)\nstore volatile i8 0, ptr addrspace(5) %a"
        ),
        "error",
    ),
    "long-chain.ll": (
        lambda: _KERNEL.format(
            "%v0 = add i32 %n, 1\n"
            + _lines("%v{next} = mul i32 %v{n}, %v{n}", 10_000)
            + "store i32 %v10000, ptr addrspace(1) %p"
        ),
        "",
    ),
    "nested-loops.ll": (lambda: _nested_loops(3000), ""),
    "doubling-calls.ll": (lambda: _doubling_calls(60), ""),
    "deep-expression.s": (lambda: ".long " + "(" * 10**5, "nest"),
    "long-sum.s": (lambda: ".long a" + "+a" * 10**5 + "\na = 1", "error"),
    "long-definitions.s": (
        lambda: ".long a0\n" + _lines("a{n} = a{next} + 1", 5000) + "a5000 = 0",
        "error",
    ),
    "doubling-definitions.s": (
        lambda: ".long a0\n" + _lines("a{n} = a{next} ^ a{next}", 60) + "a60 = 0",
        "",
    ),
    "endless-macro.s": (lambda: ".macro m\nm\nm\n.endm\nm", "64"),
    "growing-macro.s": (lambda: ".macro m a\nm \\a\\a\\a\\a\n.endm\nm x", "characters"),
    "nested-repeats.s": (lambda: ".rept 9999\n" * 3 + ".byte 0\n" + ".endr\n" * 3, "statements"),
    "includes-itself.s": (lambda: '.include "includes-itself.s"', "64"),
    "huge-section.s": (lambda: ".fill 1 << 40, 8, 1", "error"),
    "deep-metadata.s": (
        lambda: ".amdgpu_metadata\na: " + "[" * 10**5 + "\n.end_amdgpu_metadata",
        "error",
    ),
    "doubling-metadata.s": (
        lambda: (
            ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels: []\na0: &a0 [0]\n"
            + _lines("a{next}: &a{next} [*a{n}, *a{n}]", 30)
            + ".end_amdgpu_metadata"
        ),
        "error",
    ),
    "overlapping-sections.elf": (_with_overlapping_sections, "overlap"),
    "large-segment.hsaco": (_with_large_segment, "bytes of memory"),
    "deep.json": (lambda: "[" * 10**6, "not a launch file"),
    "huge-buffer.json": (lambda: _LAUNCH % '{"zeros": 99999999999999, "type": "int8"}', "zeros"),
}


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))


def try_case(folder: Path, name: str) -> bool:
    make, refusal = CASES[name]
    content = make()
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    files = {"input": name, "output": "output", "launch": "launch", "code": "code"}
    words = _COMMANDS[name.rpartition(".")[2]].format(**files).split()
    before = os.times().children_user + os.times().children_system
    done = subprocess.run(
        [Path(sys.executable).with_name("wavesmith"), *words],
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each reserves address space
        capture_output=True,
        text=True,
        preexec_fn=_cap,
        check=False,
    )
    seconds = os.times().children_user + os.times().children_system - before
    wrote = (folder / "output").exists()
    for path in (name, "output"):
        (folder / path).unlink(missing_ok=True)
    message = done.stderr.partition("\n")[0].removeprefix(name)
    if refusal:
        is_clear = "error:" in message and refusal in message and "out of memory" not in message
        passed = done.returncode == 1 and is_clear and not wrote
    else:
        passed = done.returncode == 0 and wrote
    outcome = message[:110] or f"exit status {done.returncode}"
    print(f"{'' if passed else 'FAILED '}{name:26}{seconds:5.1f} s  {outcome}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="patterns of the cases' names")
    patterns = parser.parse_args().names
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in patterns)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code").write_bytes(_saxpy())
        Path(folder, "launch").write_text(_LAUNCH % "")
        passed = sum(try_case(Path(folder), name) for name in names)
    print(
        f"{passed} of {len(names)} end as they should, in {MAX_SECONDS} s and {MAX_BYTES:,} bytes"
    )
    return int(passed < len(names) or not names)


if __name__ == "__main__":
    sys.exit(main())
