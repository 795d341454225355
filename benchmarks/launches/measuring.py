"""Compiling a launch's kernel with either compiler, running it, and checking its answer."""

import time
from dataclasses import dataclass
from pathlib import Path

import wavesmith
from benchmarks.corpus.build import for_llvm
from benchmarks.launches import clblast, hip, kernels, tinygrad, triton
from benchmarks.launches.launch import Launch, Recipe
from benchmarks.packages import CACHE
from benchmarks.tools import compiled_by_llc, output
from wavesmith.codeobject.code import CodeObject, Kernel, load
from wavesmith.codeobject.elf import SymbolType
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.errors import Error
from wavesmith.sim.launch import Report, run

SUITES = {
    "triton": triton,
    "tinygrad": tinygrad,
    "hip": hip,
    "clblast": clblast,
    "kernels": kernels,
}
LAUNCHES: dict[str, Recipe] = {
    f"{suite}/{name}": recipe
    for suite, module in SUITES.items()
    for name, recipe in module.LAUNCHES.items()
}
# llc-22 negates the value on only one of the two paths to the default case of this kernel's switch.
MISCOMPILED = {("llc-22", "hip/struct_call#3")}


@dataclass(frozen=True)
class Figures:
    instructions: int
    cycles: int
    code_bytes: int
    vgprs: int
    scratch: int


def source_of(name: str, target: str) -> Path:
    return CACHE / target / f"{name.partition('#')[0]}.ll"


def compile_with_llvm(source: Path, target: str) -> CodeObject:
    """tinygrad has LLVM optimise its IR first."""
    flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}"]
    module = for_llvm(source).read_bytes()
    if source.parent.name == "tinygrad":
        module = output(["opt-22", "-O2", *flags], module)
    return load(compiled_by_llc(module, *flags))


def compile_with_wavesmith(source: Path, target: str, dynamic_lds: int = 0) -> CodeObject:
    return wavesmith.compile(source.read_text(), mcpu=target, dynamic_lds=dynamic_lds)


COMPILERS = {"llc-22": compile_with_llvm, "wavesmith": compile_with_wavesmith}


def _kernel(code: CodeObject, launch: Launch) -> Kernel:
    return code.kernels[launch.kernel or next(iter(code.kernels))]


def emulate(code: CodeObject, launch: Launch, **options: bool) -> tuple[Report, float]:
    """The report, and the CPU seconds that it took. A wrong answer is an `Error`."""
    name, sizes = _kernel(code, launch).name, (launch.global_size, launch.local_size)
    start = time.process_time()
    report = run(code, name, launch.arguments, *sizes, dynamic_lds=launch.lds_bytes, **options)
    seconds = time.process_time() - start
    problems = [launch.mismatch(), *[finding.message for finding in report.findings]]
    if any(problems):
        raise Error(next(filter(None, problems)))
    return report, seconds


def measure(code: CodeObject, launch: Launch, **options: bool) -> Figures:
    kernel, (report, _) = _kernel(code, launch), emulate(code, launch, **options)
    symbols = read_elf(code.elf, code.name).symbols
    functions = {each.address: each.size for each in symbols if each.type == SymbolType.FUNCTION}
    size = sum(functions.values())
    return Figures(report.instructions, report.cycles, size, kernel.vgprs, kernel.scratch_bytes)
