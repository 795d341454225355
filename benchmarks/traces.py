"""Hold the timing model against thread traces from real GPUs.

The traces are tinygrad's profiles, such as those under `extra/sqtt/examples` in its repository;
this needs tinygrad to decode them. Each has a kernel's code, and what one work-group processor did
with it. As many work-groups run on the emulator, and the model's cycles are compared with the
trace's, from the first instruction to the end of the last wave.
"""

import argparse
import pickle
from collections import defaultdict
from collections.abc import Iterator
from math import prod
from pathlib import Path
from statistics import mean, median
from types import SimpleNamespace
from typing import Any

import numpy as np

import wavesmith
from wavesmith.codeobject.elf_writer import MAGIC

# The profiles do not keep the shapes of launches: the work-groups, and the size of one.
SHAPES = {
    "E_3": ((1, 1), (3, 1)),
    "E_32_32_4": ((32, 1), (32, 1)),
    "E_8_8_16_4": ((8, 1), (8, 16)),
    "r_2_8_16_4_4_16_4": ((2, 1), (8, 16)),
    "r_32_32_16_2": ((32, 32), (16, 1)),
}
FITTED = {"E_3", "E_32_32_4", "E_8_8_16_4"}  # the model was shaped by their traces
BUFFER_BYTES = 1 << 16


class Record(SimpleNamespace):
    """Stands for each of tinygrad's classes, so that loading a profile runs none of its code."""

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return Record


def traced(path: Path) -> Iterator[tuple[str, bytes, int, int]]:
    """Each kernel's name and code, and the waves and cycles of the traced processor."""
    from tinygrad.renderer.amd.sqtt import decode

    with path.open("rb") as file:
        events = Reader(file).load()
    programs = [each for each in events if hasattr(each, "lib")]
    by_key = {key: each for each in programs for key in (each.name, getattr(each, "tag", None))}
    for event in events:
        program = by_key[event.kern] if getattr(event, "itrace", False) else None
        if program is None or program.name not in SHAPES or not program.lib.startswith(MAGIC):
            continue
        times = defaultdict(list)
        for packet in decode(event.blob):
            is_foreign = getattr(getattr(packet, "op", None), "name", "").startswith("OTHER")
            if getattr(packet, "cu", 0) == 0 and not is_foreign:  # to the traced SIMD
                times[type(packet).__name__.removesuffix("_RDNA4")].append(packet._time)
        if issues := times["INST"] + times["VALUINST"] + times["IMMEDIATE"]:
            ends = times["WAVEEND"]
            yield program.name, program.lib, len(ends), max(ends) - min(issues)


def modelled(name: str, library: bytes, waves: int) -> int:
    code = wavesmith.load(library)
    kernel, (groups, size) = code.kernels[name], SHAPES[name]
    kinds = [each[".value_kind"] for each in kernel.metadata[".args"]]
    buffers = [np.zeros(BUFFER_BYTES, np.uint8) for _ in range(kinds.count("global_buffer"))]
    count = waves // -(-prod(size) // kernel.target.wave_size)
    items = [a * b for a, b in zip(groups, size, strict=True)]
    return wavesmith.run(code, name, buffers, items, size, groups=range(count)).cycles


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.traces", description=__doc__)
    parser.add_argument("folder", type=Path, help="of .pkl files from one kind of GPU")
    errors = []
    for path in sorted(parser.parse_args().folder.glob("*.pkl")):
        for name, library, waves, cycles in traced(path):
            model = modelled(name, library, waves)
            error, note = model / cycles - 1, " (fitted)" * (name in FITTED)
            errors += [abs(error)] * (name not in FITTED)
            print(f"{path.stem:28}{name:18}{waves:3} waves{cycles:7}{model:7}{error:+6.0%}{note}")
    if not errors:
        parser.error("there is no trace of a known kernel there")
    print(
        f"{len(errors)} traces that were not fitted: error {median(errors):.1%} at the median, "
        f"{mean(errors):.1%} on average, {max(errors):.1%} at worst"
    )


if __name__ == "__main__":
    main()
