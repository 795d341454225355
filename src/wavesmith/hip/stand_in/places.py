"""Places in the host's code, which become source lines only when a message needs them."""

import os
import re
import shutil
import subprocess
from functools import cache

_SYSTEM_HEADER = re.compile(r"/include/(hip|c\+\+|rocprim|thrust|hipcub)/")


@cache
def _lines(file: str, address: int) -> list[str]:
    """Of a return address, from the innermost call that was inlined there."""
    if not shutil.which("addr2line"):
        return []
    command = ["addr2line", "-i", "-e", file, hex(address - 1)]
    done = subprocess.run(command, capture_output=True, check=False)
    return re.findall(r"^([^?\n].*:[1-9]\d*)", os.fsdecode(done.stdout), re.MULTILINE)


class Place:
    """`callers` has a file and a return address for each, from the innermost."""

    def __init__(self, *callers: tuple[str, int]) -> None:
        self.callers = callers

    def __str__(self) -> str:
        for file, address in self.callers:
            if not (lines := _lines(file, address)):
                return f"{os.path.basename(file)}+{address:#x}"
            for line in lines:
                if not _SYSTEM_HEADER.search(line):
                    return os.path.relpath(line) if line.startswith(os.getcwd()) else line
        return "an unknown place"
