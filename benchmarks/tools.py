"""Running the programs that are compared."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keep_to_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def output(command: list[str], stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]}: {done.stderr.decode(errors='replace').strip()[:300]}")
    return done.stdout


def linked_by_lld(relocatable: bytes) -> bytes:
    return output(["ld.lld-22", "-shared", "/dev/stdin", "-o", "-"], relocatable)


def compiled_by_llc(module: bytes, *flags: str) -> bytes:
    """The linked code object."""
    return linked_by_lld(output(["llc-22", "-O3", "-filetype=obj", *flags], module))
