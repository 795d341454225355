"""All launches of the suite, and which are set aside."""

import sys
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks.field import hashcat, llama, rocprim, triton
from benchmarks.field.cases import store

RECIPES = [*triton.RECIPES, *llama.RECIPES, *rocprim.RECIPES, *hashcat.RECIPES]
_LINES = Path(__file__).with_name("set_aside.txt").read_text().splitlines()
SET_ASIDE = frozenset(line for line in _LINES if not line.startswith("#"))


def _store(target: str, number: int) -> None:
    store(RECIPES[number], target)


def names_for(target: str, pattern: str) -> list[str]:
    """Those that match, which are built if need be: in other processes, as Triton is patched."""
    chosen = {
        number: names
        for number, recipe in enumerate(RECIPES)
        if target in recipe.targets and (names := [n for n in recipe.names if fnmatch(n, pattern)])
    }
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_store, target), chosen))
    return [name for names in chosen.values() for name in names] or sys.exit("no such launches")
