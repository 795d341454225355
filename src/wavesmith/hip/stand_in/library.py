"""Builds the C side of the stand-in, with the host's C compiler."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

from wavesmith.errors import Error
from wavesmith.hip.abi import MAJORS

FUNCTION_BYTES = 16
_HERE = Path(__file__).parent
# A program names the version of each function that it uses. The dynamic linker insists that the
# library has those versions, but then takes a function that has none.
_VERSIONS = [f"hip_{major}.{minor}" for major in (4, *MAJORS) for minor in range(16)]


def lacking() -> list[str]:
    """The functions of HIP that stop the program."""
    return (_HERE / "lacking.txt").read_text().split()


def build(folder: Path, names: list[str]) -> Path:
    """The functions get the numbers of their places in `names`. Returns the module for LD_AUDIT."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise Error("programs can be emulated only on Linux for x86-64")
    lines = [f'"function {name}, {number}\\n"\n' for number, name in enumerate(names)]
    (folder / "exports.h").write_text("".join(lines))
    (folder / "versions").write_text("".join([f"{name} {{}};\n" for name in _VERSIONS]))
    _compile(folder, "forward", "-pthread", "-ldl", "-Wl,-z,nodelete,--version-script=versions")
    _compile(folder, "redirect", "-nostdlib", "-fno-stack-protector")
    for major in MAJORS:
        (folder / f"libamdhip64.so.{major}").symlink_to("forward.so")
    return folder / "redirect.so"


def _compile(folder: Path, name: str, *flags: str) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    in_octal = "".join([f"\\{byte:03o}" for byte in bytes(folder)])
    command = [*compiler, "-shared", "-fPIC", "-I.", f'-DFOLDER="{in_octal}"', f"{_HERE / name}.c"]
    try:
        done = subprocess.run(
            [*command, *flags, "-o", f"{name}.so"], cwd=folder, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise Error(f"this needs a C compiler, and there is no '{compiler[0]}'; set CC") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").rstrip()
        raise Error(f"{compiler[0]} could not build the stand-in for HIP's library:\n{complaint}")
