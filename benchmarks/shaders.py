"""Compile LLVM's shader and image tests with both compilers, and compare what they make.

Each shader is compiled by itself, as PAL's metadata has room for one in each stage. Its settings
must agree, but for counts of registers and of stack. Then both codes run on the same random inputs,
and must give the same exports, messages, stores and results. `undef` and `poison` become 0 first.
An `amdgpu_gfx` function is called from a compute shader, and a kernel runs under HSA.
"""

import argparse
import re
import subprocess
import sys
import tarfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import wavesmith
from benchmarks.corpus.build import SHARED, add_selection, suite_files
from benchmarks.noise import Boundless, any_descriptors
from benchmarks.packages import CACHE
from wavesmith.codeobject import config, kernel_code, pal
from wavesmith.codeobject.elf import SymbolType
from wavesmith.codeobject.stages import STAGES
from wavesmith.ir import types
from wavesmith.ir.image_intrinsics import find_image_intrinsic
from wavesmith.ir.reader import read_module
from wavesmith.ir.types import Type
from wavesmith.ir.values import Function
from wavesmith.passes.legalise.parts import fields
from wavesmith.sim.emulator.arguments import Packed
from wavesmith.sim.emulator.dispatch import Dispatch
from wavesmith.sim.emulator.loader import LoadedKernel
from wavesmith.sim.emulator.program import Program
from wavesmith.sim.grid import Grid
from wavesmith.sim.launch import Settings, execute
from wavesmith.sim.shaders import Wave
from wavesmith.target.images import DIMENSIONS

DEFINITION = re.compile(r"^define[^\n]*?@([\w.$-]+|\"[^\"]+\")\(.*?^ *}", re.DOTALL | re.MULTILINE)
COUNTS = re.compile(r"gpr_count|scratch_|stack_|private_segment_(wave_)?byte|dynamic_callstack")
PASSING = {"inreg", "signext", "zeroext"}
OPEN = Path(__file__).parent / "corpus/open_shaders.txt"  # model-labelled, with reasons
SEEDS = 4
STEP_LIMIT = 20_000
ULPS = 4  # the two may choose different approximations, or fuse different products
CALLER = "the.caller"

Outcome = dict[str, tuple[np.ndarray, int]]  # by what it is: bytes or dwords, and floats' bits


def corpus() -> Path:
    folder = CACHE / "llvm-shaders"
    if not folder.exists():
        with tarfile.open(SHARED / "corpus/llvm-shaders.tar.xz") as archive:
            archive.extractall(CACHE, filter="data")
    return folder


# Settings and runs are mostly of the same code.
@lru_cache(1)
def by_llvm(ir: str, target: str, system: str, mattr: str = "") -> wavesmith.CodeObject | None:
    flags = [f"-mtriple=amdgcn-amd-{system}", f"-mcpu={target}", f"-mattr={mattr}", "-filetype=obj"]
    flags.append("-amdgpu-atomic-optimizer-strategy=None")  # or floats are summed in another order
    llc = subprocess.run(["llc-22", *flags, "-o", "-"], input=ir.encode(), capture_output=True)
    if llc.returncode:
        return None
    return wavesmith.link([llc.stdout]) if system == "amdhsa" else wavesmith.load(llc.stdout)


@lru_cache(1)
def by_us(ir: str, target: str, system: str, mattr: str = "") -> wavesmith.CodeObject:
    return wavesmith.compile(ir, target, triple=f"amdgcn-amd-{system}", mattr=mattr, verify=True)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(
                item, f"{path}/{key:#x}" if isinstance(key, int) else f"{path}/{key}"
            )
    else:
        yield path, value


def settings_of(code: wavesmith.CodeObject) -> dict[str, Any]:
    """All that the object tells its driver, but for counts of registers or stack."""
    found = dict(_leaves(code.metadata))
    for section in code.file.sections:
        words = np.frombuffer(section.data, "u4").tolist() if section.name == config.CONFIG else []
        found |= {f"{n}/{words[n] // 4:#x}": words[n + 1] for n in range(0, len(words), 2)}
    for symbol in code.file.symbols:
        if symbol.type == SymbolType.HSA_KERNEL and symbol.section:
            bits = int.from_bytes(symbol.section.data[symbol.offset :][:256], "little")
            for name, (first, width) in kernel_code.FIELDS.items():
                found[f"{symbol.name}/{name}"] = bits >> first & (1 << width) - 1
    masks = {config.COMPUTE_SCRATCH: 0, config.GRAPHICS_SCRATCH: 0, 1: 0, 2: 0}
    masks |= dict.fromkeys(range(pal.FIRST_VGPR_COUNT, pal.FIRST_SCRATCH_SIZE + len(STAGES)), 0)
    for stage in STAGES.values():
        masks |= {stage.resources: ~0x3FF, stage.resources + 1: ~1}
    for key, value in found.items():
        if number := re.search(r"(?:registers|^\d+)/(0x\w+)$", key):
            found[key] = hex(value & masks.get(int(number[1], 16), -1))
    return {key: value for key, value in found.items() if not COUNTS.search(key)}


def _numbers(random: np.random.Generator, type: Type, count: int, seed: int) -> np.ndarray:
    """The bytes of so many scalars. With an even seed integers are small, to serve as indices."""
    if type.kind == types.FLOATING:
        values = random.uniform(-2, 2, count) * (1 if seed < 2 else 1 / 64)
        dtype = "f4" if type is types.BFLOAT else f"f{type.size}"
        return values.astype(dtype).view(np.uint8).reshape(count, -1)[:, -type.size :]
    data = random.integers(256, size=(count, max(type.stored_bytes, 1)), dtype=np.uint8)
    if type.kind == types.POINTER:
        data[:, 0] &= 0xC0
        data[:, 1 if type.bits == 32 else 5 : 8] = [0] * 3 if type.bits == 32 else [0x40, 0, 0]
    elif seed % 2 == 0 or type.bits < 8:
        data[:, 0] &= 1 if type.bits == 1 else 0x38 if seed else 7
        data[:, 1:] = 0
    return data


def _dwords(random: np.random.Generator, type: Type, lanes: int, seed: int) -> list[np.ndarray]:
    """As the conventions pass a scalar or a vector."""
    is_descriptor = type.bits >= 128 and type.scalar.kind != types.FLOATING
    data = _numbers(random, type.scalar, lanes * type.count, seed | is_descriptor)
    if is_descriptor:  # as a buffer's, it is large, plain and has four floats in an element
        words = data.reshape(lanes, -1).view("u4")
        words[:, 1], words[:, 2] = words[:, 1] & 0xFFF | 0x104000, words[:, 2] | 1 << 31
        words[:, 3] = words[:, 3] & 0x30000000 | 0xE000 + 0xFAC
    if lanes > 1 and seed == 3:  # as the factors of a matrix product must
        data = np.tile(data[: 16 * type.count], (lanes // 16, 1))
    if type.scalar.bits == 16:
        data = data.reshape(lanes, -1)
    data = np.pad(data, ((0, 0), (0, -data.shape[1] % 4)))
    return list(data.reshape(lanes, -1).view("u4").T)


def _arguments(
    function: Function, placed: int, size: int, seed: int
) -> tuple[list[int], list[Any]]:
    random, sgprs, vgprs, number = np.random.default_rng(seed), [], [], 0
    for argument, attributes in zip(function.arguments, function.parameters, strict=True):
        for type, _ in fields(argument.type):
            dwords = _dwords(random, type, size, seed)
            if "signext" in attributes.words and type.bits < 32:
                dwords = [(dwords[0] << 32 - type.bits).view("i4") >> 32 - type.bits]
            if "inreg" in attributes.words:
                sgprs += [int(each[0]) for each in dwords]
                continue
            vgprs += dwords if number >= 16 or placed >> number & 1 else []
            number += 1
    return sgprs, vgprs


def _results(function: Function, report: wavesmith.ShaderReport) -> Outcome:
    found: Outcome = {}
    registers = {False: iter(report.sgprs[:, None]), True: iter(report.vgprs[:, report.lanes])}
    for index, (type, _) in enumerate(
        fields(function.result) if report.runs_on and function.result.size else []
    ):
        scalar = type.scalar
        source = registers[scalar.kind == types.FLOATING and scalar.bits <= 32]
        count = type.dwords if scalar.bits == 16 else type.count * scalar.dwords
        data = np.stack([next(source) for _ in range(count)], axis=1).view(np.uint8)
        if scalar.bits != 16:
            data = data.reshape(-1, 4 * scalar.dwords)
        data = data[:, : type.stored_bytes if scalar.bits == 16 else scalar.stored_bytes]
        data = data & 1 if scalar.bits == 1 else data
        found[f"result {index}"] = data.flatten(), scalar.bits * (scalar.kind == types.FLOATING)
    return found


def _stores(memory: Boundless) -> Outcome:
    addresses, data = memory.changed_dwords()
    return {"addresses": (addresses.view(np.uint8), 0), "stores": (data, 32)}


def run_shader(code: wavesmith.CodeObject, function: Function, ir: str, seed: int) -> Outcome:
    shader, memory = code.shaders[function.name], Boundless()
    size, random = shader.target.wave_size, np.random.default_rng(seed)
    placed = shader.inputs_placed if shader.stage == "ps" else -1
    sgprs, vgprs = _arguments(function, placed, size, seed)
    wave = Wave(code, shader, memory, [])
    lanes = int(random.integers(2**63)) | 1 if seed % 3 else -1
    lds = random.uniform(-2, 2, 8192).astype(np.float32)
    wave.receive(sgprs, vgprs, -1 if "init.exec" in ir else lanes, lds)
    report = wave.run(STEP_LIMIT)
    found = _results(function, report) | _stores(memory) | {"LDS": (report.lds, 32)}
    # With no lane left, a shader may run to its end, or export nothing and stop.
    # Only exports to one target have an order.
    exports = [each for each in report.exports if each.lanes.any()]
    for number, each in enumerate(sorted(exports, key=lambda each: each.target)):
        on = [channel is not None for channel in each.channels]
        name = f"export {number} to {each.target} of {on} {each[3:]}"
        data = [each.lanes, *[channel for channel in each.channels if channel is not None]]
        found[name] = np.array(data, np.uint32).view(np.uint8).ravel(), 32
    is_done = any(each.done for each in report.exports)
    lanes_left = report.lanes if report.runs_on else []
    facts = np.array([is_done, report.runs_on, *lanes_left, *[n for n, _ in report.messages]])
    return found | {"done, lanes and messages": (facts.astype(np.uint16).view(np.uint8), 0)}


def run_kernel(code: wavesmith.CodeObject, function: Function, ir: str, seed: int) -> Outcome:
    kernel, memory = LoadedKernel(code, function.name), Boundless()
    random, data = np.random.default_rng(seed), bytearray(kernel.kernarg_bytes)
    for argument, parameter in zip(function.arguments, kernel.explicit_parameters, strict=True):
        for type, offset in fields(argument.type, parameter.offset):
            dwords = np.array(_dwords(random, type, 1, seed))
            data[offset : offset + type.stored_bytes] = dwords.tobytes()[: type.stored_bytes]
    grid = Grid(kernel.required_size or [1], kernel.required_size or [1], None)
    dispatch = Dispatch(kernel, Packed(data), grid, 0, space=memory)
    execute(Program(kernel), dispatch, Settings(timed=False, jobs=1, step_limit=STEP_LIMIT))
    return _stores(memory)


def difference(ours: Outcome, theirs: Outcome) -> str:
    if ours.keys() != theirs.keys():
        return f"only one has {min(ours.keys() ^ theirs.keys())}"
    for name, (first, bits) in ours.items():
        second = theirs[name][0]
        if np.array_equal(first, second):
            continue
        if bits not in (16, 32, 64) or len(first) != len(second) or len(first) % (bits // 8):
            return name
        pair = [each.view(f"f{bits // 8}") for each in (first, second)]
        with np.errstate(all="ignore"):
            is_close = abs(pair[0] - pair[1]) <= ULPS * np.spacing(abs(pair[1]))
        is_close &= abs(pair[1]) >= np.finfo(pair[1].dtype).tiny  # or it may well be an integer
        is_equal = first.view(f"u{bits // 8}") == second.view(f"u{bits // 8}")
        if not (is_equal | is_close | (np.isnan(pair[0]) & np.isnan(pair[1]))).all():
            return name
    return ""


def _with_caller(ir: str, function: Function) -> str:
    pairs = zip(function.arguments, function.parameters, strict=True)
    words = [
        f"{argument.type.text} {' '.join(PASSING & given.words.keys())} %a{n}"
        for n, (argument, given) in enumerate(pairs)
    ]
    result, inreg = function.result.text, "inreg" * ("inreg" in function.result_attributes.words)
    call = f'call amdgpu_gfx {inreg} {result} @"{function.name}"({", ".join(words)}) noinline'
    body = f"%r = {call}\nstore {result} %r, ptr addrspace(1) %out" if result != "void" else call
    formals = ", ".join(["i32 inreg %table", "ptr addrspace(1) %out", *words])
    return f"{ir}\ndefine amdgpu_cs void @{CALLER}({formals}) {{\n{body}\nret void\n}}\n"


def compare_runs(ir: str, function: Function, target: str, system: str, mattr: str) -> str:
    """Nothing if they agree, and otherwise a verdict, a colon and a reason."""
    names = re.findall(r"call [^\n@]*@(llvm\.amdgcn\.image\.[\w.]+)", ir)
    dims = {found.dim for name in names if (found := find_image_intrinsic(name))}
    atomics = [name for name in names if ".atomic." in name]
    texel_bytes = 16 if not atomics else 8 if ".i64." in atomics[0] else 4
    system, run = ("amdhsa", run_kernel) if function.is_kernel else (system, run_shader)
    if not function.is_entry:
        ir = _with_caller(ir, function)
        function = read_module(ir, "").functions[CALLER]
    theirs, reason, compared = by_llvm(ir, target, system, mattr), "llc refuses it", 0
    try:
        ours = theirs and by_us(ir, target, system, mattr)
    except wavesmith.Error as error:
        return f"differs: we refuse it with its caller: {error.message}"
    with any_descriptors(DIMENSIONS[dims.pop() if len(dims) == 1 else 0], texel_bytes):
        for seed in range(SEEDS if theirs and ours else 0):
            try:
                expected = run(theirs, function, ir, seed)
            except wavesmith.Error as error:
                reason = str(error)
                continue
            try:
                found = difference(run(ours, function, ir, seed), expected)
            except wavesmith.Error as error:
                found = str(error)
            if found:
                return f"differs: {found} (seed {seed})"
            compared += 1
    return "" if compared else f"cannot run: {reason}"


def alone(text: str, function: Function, functions: dict[str, Function]) -> str:
    """The module with no other shader or kernel, and no function that this one cannot reach."""
    bodies = {found[1].strip('"'): found[0] for found in DEFINITION.finditer(text)}
    kept, work = {function.name}, [function.name]
    while work:
        named = set(re.findall(r"@([\w.$-]+)", bodies[work.pop()])) & bodies.keys() - kept
        kept |= named
        work += named

    def rewritten(found: re.Match[str]) -> str:
        is_kept = found[1].strip('"') in kept
        return re.sub(r"\b(undef|poison)\b", "zeroinitializer", found[0]) if is_kept else ""

    return DEFINITION.sub(rewritten, text)


def compare_function(
    ir: str, function: Function, target: str, system: str, mattr: str
) -> list[str]:
    theirs = by_llvm(ir, target, system, mattr)
    if theirs is None:
        return ["cannot run: llc refuses it"]
    ours, wanted = settings_of(by_us(ir, target, system, mattr)), settings_of(theirs)
    others = [key for key in sorted(ours | wanted) if ours.get(key) != wanted.get(key)]
    shown = [f"{key} is {ours.get(key)}, not {wanted.get(key)}" for key in others]
    try:
        verdict = compare_runs(ir, function, target, system, mattr) or "same results"
    except wavesmith.Error as error:
        verdict = f"cannot run: {error}"
    return [f"other settings: {'; '.join(shown)}" if shown else "same settings", verdict]


def compare_file(path: Path, target: str, system: str, mattr: str) -> list[tuple[str, str]]:
    text = path.read_text()
    if by_llvm(text, target, system, mattr) is None:
        return []
    try:
        by_us(text, target, system, mattr)
    except wavesmith.Error as error:
        return [(path.name, f"refused: {error.message}")]
    functions, found = read_module(text, path.name).functions, [(path.name, "compiled")]
    left_open = re.sub(":.*", "", OPEN.read_text()).split()
    for function in functions.values():
        if function.blocks and (function.is_entry or function.convention == "amdgpu_gfx"):
            ir = alone(text, function, functions)
            verdicts = compare_function(ir, function, target, system, mattr)
            name = f"{path.stem}/{function.name}"
            if name in left_open:
                verdicts[-1] = "left open by the IR"
            found += [(name, verdict) for verdict in verdicts]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--system", choices=("amdpal", "mesa3d"), default="amdpal")
    parser.add_argument("--mattr", default="")
    parser.add_argument("--folder", type=Path, help="of .ll files, in place of LLVM's")
    parser.add_argument("--verbose", action="store_true", help="say why one cannot run")
    add_selection(parser)
    options = parser.parse_args()
    files = suite_files("", f"{options.folder or corpus()}/", options.only, options.every)
    compare = partial(
        compare_file, target=options.target, system=options.system, mattr=options.mattr
    )
    tally: Counter[str] = Counter()
    with ProcessPoolExecutor() as pool:
        for verdicts in pool.map(compare, files):
            for name, verdict in verdicts:
                tally[verdict.partition(":")[0]] += 1
                if ":" in verdict and (options.verbose or "cannot run" not in verdict):
                    print(f"{name}: {verdict[:400]}")
    print(f"{options.target}: " + ", ".join(f"{count} {name}" for name, count in tally.items()))
    return 1 if tally["differs"] or tally["other settings"] or not tally["same results"] else 0


if __name__ == "__main__":
    sys.exit(main())
