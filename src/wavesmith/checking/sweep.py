"""Checking generated kernels in bulk.

    python -m wavesmith.checking.sweep --mcpu gfx942,gfx1100 --count 500 --reduce --keep failures

A seed decides the kernel, its launch, its processor and its optimisation level.
"""

import argparse
import gc
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from wavesmith import api
from wavesmith.checking.differential import Checker, Verdict
from wavesmith.checking.generator.kernels import ALL_FEATURES, generate
from wavesmith.checking.generator.matrix_loops import SMALL_NUMBERS
from wavesmith.checking.generator.products import products_of
from wavesmith.checking.inputs import WILD, Inputs, Maker, Recipe, shapes
from wavesmith.checking.lint.findings import lint
from wavesmith.checking.reduce import reduce
from wavesmith.codeobject.code import CodeObject
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.errors import Error
from wavesmith.ir.reader import read_module
from wavesmith.target.features import Feature
from wavesmith.target.processors import get_target

Compiler = Callable[[str], CodeObject]

KERNEL = "generated"
GENERATIONS = (
    "gfx600,gfx704,gfx803,gfx900,gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1010,gfx1030,gfx1100,"
    "gfx1151,gfx1201,gfx1250,gfx1030/+wavefrontsize64,gfx1100/+wavefrontsize64,"
    "gfx1200/+wavefrontsize64"
)
OBJECTS_BETWEEN_COLLECTIONS = 200_000  # by default, the collector takes a fifth of the time
_MATRIX_SHARE = 1 / 8  # of the kernels for a processor that has matrix instructions
_REDUCING_STEP_LIMIT = 30_000  # an edit may make a loop endless


class Failure(NamedTuple):
    kind: str  # stays the same while the kernel is reduced
    message: str


_read = lru_cache(maxsize=1)(read_module)  # nothing here changes a module


def launch_for(ir: str, seed: int, recipe: Recipe = WILD) -> Inputs:
    module = _read(ir)
    kernel = module.functions[KERNEL]
    return Maker(module, kernel, recipe, [seed]).inputs(next(shapes(kernel)))


def find_failure(ir: str, inputs: Inputs, compiler: Compiler) -> Failure | None:
    try:
        code = compiler(ir)
    except Error as error:
        kind = re.sub(r"%?[\w.]*\d[\w.]*", "", error.message.split("\n")[0])[:60]
        return Failure(kind, str(error))
    except Exception as error:  # a crash is one of the things that a sweep looks for
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        return Failure(kind, f"{kind}: {error}")
    module = _read(ir)
    # Matrix loops are where the order of instructions changes most, so they get every check.
    multiplies = "@llvm.amdgcn.mfma" in ir or "@llvm.amdgcn.wmma" in ir
    checker = Checker(module, code, find_races=multiplies)
    checked = checker.check_launch(module.functions[KERNEL], inputs)
    if checked.verdict is Verdict.AGREES:
        problems = lint(read_elf(code.elf, "code"), code.target).findings if multiplies else []
        return Failure("lint", str(problems[0])) if problems else None
    return Failure(checked.verdict.value + " fault" * ("faults" in checked.message), str(checked))


def reduce_failure(ir: str, inputs: Inputs, compiler: Compiler, failure: Failure) -> str:
    inputs = replace(inputs, step_limit=_REDUCING_STEP_LIMIT)

    def fails(candidate: str) -> bool:
        found = find_failure(candidate, inputs, compiler)
        return found is not None and found.kind == failure.kind

    return reduce(ir, KERNEL, fails)


def _try_seed(options: argparse.Namespace, seed: int) -> str:
    """A line that describes the failure, or the empty string."""
    processors = options.mcpu.split(",")
    mcpu, _, mattr = processors[seed % len(processors)].partition("/")
    level = 0 if seed // len(processors) % 4 == 3 else 2
    compiler = partial(api.compile, mcpu=mcpu, mattr=mattr, opt_level=level, verify=True)
    allowed = tuple(name for name in ALL_FEATURES if name not in options.without)
    target = get_target(mcpu, mattr)
    multiplies = products_of(target) and Random(f"matrix {seed}").random() < options.matrix_share
    ir = generate(seed, allowed, target.has(Feature.FLAT), target if multiplies else None)
    inputs = launch_for(ir, seed, SMALL_NUMBERS if multiplies else WILD)
    failure = find_failure(ir, inputs, compiler)
    if failure is None:
        return ""
    if options.reduce:
        ir = reduce_failure(ir, inputs, compiler, failure)
        failure = find_failure(ir, inputs, compiler) or failure
    line = f"seed {seed} {mcpu} {mattr} -O{level}: {failure.message}"
    if options.keep:
        comment = "".join(f"; {part}\n" for part in line.splitlines())
        (options.keep / f"{seed}-{mcpu}.ll").write_text(ir + comment)
    return line


def _outcomes(options: argparse.Namespace) -> Iterator[str]:
    """One processor after another, since the emulator keeps the instructions that it has bound."""
    turn = len(options.mcpu.split(","))
    seeds = sorted(range(options.first, options.first + options.count), key=lambda n: n % turn)
    if options.jobs == 1:
        yield from map(partial(_try_seed, options), seeds)
        return
    workers = options.jobs or None
    with ProcessPoolExecutor(workers, None, gc.set_threshold, gc.get_threshold()) as pool:
        yield from pool.map(partial(_try_seed, options), seeds, chunksize=4)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Check generated kernels against the interpreter.")
    parser.add_argument(
        "--mcpu", default=GENERATIONS, help="taken in turn; NAME/FEATURE sets -mattr too"
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", "-j", type=int, default=1, help="0 for one on each core")
    parser.add_argument("--without", nargs="*", default=[], choices=ALL_FEATURES, metavar="FEATURE")
    parser.add_argument(
        "--matrix-loops",
        dest="matrix_share",
        action="store_const",
        const=1,
        default=_MATRIX_SHARE,
        help="make only matrix loops, for those of the processors that have the instructions",
    )
    parser.add_argument("--reduce", action="store_true", help="shrink each kernel that fails")
    parser.add_argument("--keep", type=Path, help="a folder for the kernels that fail")
    options = parser.parse_args(arguments)
    try:
        targets = [(name, get_target(*name.split("/", 1))) for name in options.mcpu.split(",")]
    except Error as error:
        parser.error(error.message)
    if options.matrix_share == 1:
        options.mcpu = ",".join([name for name, target in targets if products_of(target)])
        if not options.mcpu:
            parser.error("none of these processors has matrix instructions")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    failed = 0
    for line in filter(None, _outcomes(options)):
        print(line, flush=True)
        failed += 1
    print(f"{options.count - failed} of {options.count} kernels agree")
    return 1 if failed or options.count < 1 else 0


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    sys.exit(main())
