"""Recipes that call a library's own entry points, and keep the kernels that it launches."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.field.cases import TARGETS, Case, Recipe

CDNA = ("gfx942", "gfx950")
ITEMS = 256  # in a work-group, where there is a choice: four waves on CDNA, and eight on RDNA
Tensor = Tensors = Any  # PyTorch's and `recording`'s, which only the recording process imports
Run = Callable[[Tensors, int], None]


@dataclass(frozen=True)
class Operation:
    """`run` calls the library and checks its results. It takes `Tensors` and a count, of rows or
    heads, say, which is chosen so that a kernel's work-groups fill a compute unit."""

    run: Run
    kernels: dict[str, str]  # for each case, how the name of its kernel starts
    targets: tuple[str, ...] = TARGETS


def rms_normed(x: Tensor, epsilon: float) -> Tensor:
    return x * (x.square().mean(-1, True) + epsilon).rsqrt()


def recipes(module: str, operations: list[Operation]) -> list[Recipe]:
    """`module` has these as `OPERATIONS`, and a `load` that makes the library importable.

    Importing it takes longer than most operations, so all for the same processors are one recipe.
    """
    source = module.rpartition(".")[2]
    made = []
    for targets in dict.fromkeys(each.targets for each in operations):
        names = [name for each in operations if each.targets == targets for name in each.kernels]
        full_names = tuple(f"{source}/{name}" for name in names)
        made.append(Recipe(full_names, partial(_record, module, names), targets))
    return made


def _record(module: str, names: list[str], target: str) -> list[Case]:
    """In a process of its own, since a library looks at the device once, as it is imported."""
    if missing := [name for name in ("triton", "torch") if not find_spec(name)]:
        sys.exit(f"building the Triton libraries' kernels needs: pip install {' '.join(missing)}")
    with tempfile.NamedTemporaryFile() as file:
        command = [sys.executable, "-m", "benchmarks.field.triton.recording"]
        command += [module, target, file.name, *names]
        subprocess.run(command, cwd=Path(__file__).parents[3], check=True)
        cases: list[Case] = pickle.load(file)
    return cases
