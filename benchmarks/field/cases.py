"""One launch of the suite, with all that measuring needs, and the store that keeps it."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.launches.launch import Launch
from benchmarks.packages import CACHE

TARGETS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
STORE = CACHE / "field"


@dataclass(frozen=True)
class Case:
    ir: str  # of one kernel and what it calls, as the front end hands it to LLVM's back end
    peer: bytes  # the code object that LLVM makes of that
    launch: Launch
    options: dict[str, Any] = field(default_factory=dict)  # of `wavesmith.compile`


@dataclass(frozen=True)
class Recipe:
    """`build` takes a processor, and may give several cases: an operation can have many kernels.

    A case is named `source/kernel` or `source/kernel#variant`.
    """

    names: tuple[str, ...]
    build: Callable[[str], list[Case]]
    targets: tuple[str, ...] = TARGETS


def store(recipe: Recipe, target: str) -> None:
    """Build the recipe's cases, unless they are there."""
    paths = [STORE / target / f"{name}.pickle" for name in recipe.names]
    if all(path.exists() for path in paths):
        return
    for path, case in zip(paths, recipe.build(target), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".ll").write_text(case.ir)
        path.with_suffix(".hsaco").write_bytes(case.peer)
        path.with_suffix(".part").write_bytes(pickle.dumps(case))
        path.with_suffix(".part").rename(path)


def stored(name: str, target: str) -> Case:
    """Each call gives buffers of its own."""
    case: Case = pickle.loads((STORE / target / f"{name}.pickle").read_bytes())
    return case
