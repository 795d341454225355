"""Hold the timing model against `../shared/loops/pace.py`, which shares no code with it.

For both compilers' code it prints how busy the main loop keeps the matrix unit, with the waves that
fit. `pace.py` starts its waves together and gives them equal turns, where hardware prefers the
oldest. Two more columns give its figure without each of those assumptions: `apart`, if each wave
starts a round's matrix instructions after the one before, and `by age`.
"""

import argparse
import sys
import tarfile
from importlib import import_module
from pathlib import PurePath
from statistics import mean, median
from typing import Any
from unittest.mock import patch

import wavesmith
from benchmarks.corpus.build import SHARED
from benchmarks.field.triton.loops import archived
from benchmarks.launches.measuring import emulate

TOLERANCE = 0.10


def apart(pace: Any, assembly: str, target: str, lds: int) -> float:
    steps = [pace.step_of(line, target) for line in pace.main_loop(assembly)]
    delay, wave = sum(step.busy for step in steps if step.unit == "matrix"), pace.Wave
    with patch.object(pace, "Wave", lambda group: wave(group, ready=group * delay)):
        return float(pace.judge(assembly, target, 4, lds)["busy"])


def by_age(pace: Any, assembly: str, target: str, lds: int) -> float:
    """It chooses a wave by the earliest issue and then by the longest wait, which is left out."""

    def first(*choices: Any, key: Any = None) -> Any:
        return min(*choices, key=key and (lambda wave: key(wave)[0]))

    with patch.object(pace, "min", first, create=True):
        return float(pace.judge(assembly, target, 4, lds)["busy"])


def compare(pace: Any, target: str, name: str, theirs: str) -> list[float]:
    (case,) = archived(name, target)
    ours, lds = wavesmith.compile(case.ir, target, **case.options), case.launch.lds_bytes
    gaps = []
    for compiler, code, assembly in (
        ("LLVM", wavesmith.load(case.peer), theirs),
        ("Wavesmith", ours, ours.assembly),
    ):
        paced = pace.judge(assembly, target, 4, lds)
        launch = archived(name, target, paced["waves"])[0].launch
        profile = emulate(code, launch, profile=True)[0].profile
        assert profile is not None and profile.loop is not None
        loop, rows = profile.loop, profile.instructions
        conflicts = sum(rows[each].cycles.get("bank conflict", 0) for each in loop.addresses)
        conflicts /= sum(sum(rows[each].cycles.values()) for each in loop.addresses)
        variants = [variant(pace, assembly, target, lds) for variant in (apart, by_age)]
        shares = loop.busy("matrix"), paced["busy"], *variants
        gaps.append(abs(shares[0] - shares[1]))
        print(
            f"{target:8}{name:19}{compiler:10}{loop.waves:6}",
            *[f"{each:9.1%}" for each in (*shares, conflicts)],
            flush=True,
        )
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pace", description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET", choices=("gfx942", "gfx950"))
    targets = parser.parse_args().targets
    sys.path.append(str(SHARED / "loops"))
    pace, gaps = import_module("pace"), []
    titles = "model", "pace.py", "apart", "by age", "conflicts"
    print(f"{'waves':>43}", *[f"{title:>9}" for title in titles])
    with tarfile.open(SHARED / "loops/kernels.tar.xz") as archive:
        for path in sorted(map(PurePath, archive.getnames())):
            if path.suffix == ".s" and path.parent.name in targets:
                assembly = archive.extractfile(str(path)).read().decode()
                gaps += compare(pace, path.parent.name, path.stem, assembly)
    print(
        f"{sum(gap <= TOLERANCE for gap in gaps)} of {len(gaps)} within 10 points; the gap is "
        f"{100 * mean(gaps):.1f} on average, {100 * median(gaps):.1f} at the median, "
        f"{100 * max(gaps):.1f} at worst"
    )


if __name__ == "__main__":
    main()
