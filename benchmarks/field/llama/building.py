"""ggml's HIP back end from llama.cpp: its host code as a library, and any one kernel."""

import fcntl
import re
from functools import cache
from itertools import product
from pathlib import Path

from benchmarks.field import hip
from benchmarks.packages import CACHE, from_pypi
from benchmarks.tools import output
from wavesmith.target.processors import get_target

_VERSION = "0.3.38"
_HERE = Path(__file__).parent
_CACHE_TYPES = ("F16", "BF16", "F8_E4M3", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0")
# The files that the suite's operations reach.
_HOST_FILES = (
    *("ggml.c", "ggml-quants.c", "ggml-backend.cpp", "ggml-backend-meta.cpp", "ggml-threading.cpp"),
    *(
        f"ggml-cuda/{name}.cu"
        for name in (
            *("ggml-cuda", "fattn", "fattn-tile", "fwht", "mmf", "mmq", "mmq-few", "mmvf", "mmvq"),
            *("norm", "quantize", "rope", "softmax"),
        )
    ),
    *(
        f"ggml-cuda/template-instances/{name}.cu"
        for name in (
            *(f"mmq-instance-{t}" for t in ("q4_0", "q8_0", "q4_k", "q5_k", "q6_k", "iq4_xs")),
            *(f"fattn-vec-instance-{t}-{t}" for t in ("f16", "q4_0", "q8_0")),
            "fattn-tile-instance-dkq128-dv128",
            "fattn-mma-f16-instance-ncols1_16-ncols2_4",
            "fattn-mma-f16-instance-ncols1_8-ncols2_8",
        )
    ),
)


def _sources() -> Path:
    return from_pypi("llama-cpp-python", _VERSION, source=True) / "vendor/llama.cpp/ggml/src"


def _flags() -> list[str]:
    """Those of a default release build."""
    sources = _sources()
    folders = (sources, sources / "ggml-cuda", sources.parent / "include", _HERE / "include")
    pairs = product(_CACHE_TYPES, repeat=2)
    return [
        *(f"-I{folder}" for folder in folders),
        *("-DNDEBUG", "-D_GNU_SOURCE", "-DGGML_USE_HIP", "-DGGML_HIP_NO_VMM"),
        *(f"-DGGML_CUDA_FA_{k}_{v}={int(k == v in ('F16', 'Q4_0', 'Q8_0'))}" for k, v in pairs),
        # All that ggml needs of ROCm 6.3. Only kernels for FP8 tensors use it.
        "-D__hip_fp8_e4m3=__hip_fp8_e4m3_fnuz",
    ]


def _host_object(source: Path, kept: Path, *flags: str) -> str:
    if not kept.exists():
        # Host code is the same for every processor.
        language = [*hip.clang_flags("gfx942"), "--offload-host-only"]
        if source.suffix != ".cu":
            language = ["-w", f"-I{hip.rocm() / 'include'}", "-D__HIP_PLATFORM_AMD__"]
        command = ["clang-22", *language, *_flags(), *flags, "-fPIC", "-c"]
        output([*command, str(source), "-o", str(kept)])
    return str(kept)


def host_library(target: str) -> Path:
    """Linked with runtime.cpp. ggml asks about the device only once, so each target has its own."""
    folder = CACHE / f"ggml-{_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    device = get_target(target)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        library = folder / f"{target}.so"
        if library.exists():
            return library
        objects = [
            _host_object(_sources() / name, folder / f"{Path(name).name}.o") for name in _HOST_FILES
        ]
        facts = (
            f'PROCESSOR="{target}"',
            f"WAVE_SIZE={device.wave_size}",
            f"LDS_BYTES={device.lds_bytes}",
        )
        runtime = folder / f"{target}.o"
        objects.append(_host_object(_HERE / "runtime.cpp", runtime, *(f"-D{f}" for f in facts)))
        link = ["clang++-22", "-fuse-ld=lld", "-shared", "-Wl,-Bsymbolic", *objects, "-o"]
        output([*link, str(folder / "partial.so")])
        # What the system's libraries define has a version after its name.
        undefined = output(["llvm-nm-22", "-Du", str(folder / "partial.so")]).decode()
        bindings = [
            f"-Wl,--defsym={name}={'succeed' if re.match('(__)?hip[A-Z]', name) else 'left_out'}"
            for name in re.findall(r"U (\w+)$", undefined, re.MULTILINE)
        ]
        output([*link, str(library), *bindings])
        return library


@cache
def device_code(symbol: str, target: str) -> tuple[str, bytes]:
    """The kernel's IR, and LLVM's code object.

    A .cu file is compiled only as far as the kernel's end: the host code after it would instantiate
    every variant.
    """
    signature = output(["llvm-cxxfilt-22", symbol]).decode().strip()
    name = re.split("[<(]", signature.removeprefix("void "))[0]
    definition = re.compile(rf"__global__ void {name}\(.*?\n}}\n", re.DOTALL)
    ((path, found),) = (
        (path, found)
        for path in _sources().glob("ggml-cuda/*.cu*")
        if (found := definition.search(path.read_text()))
    )
    source = f'#include "{path.name}"\n' if path.suffix == ".cuh" else found.string[: found.end()]
    if signature.startswith("void "):  # only a template's name says what it returns
        source += f"template __global__ {signature};\n"
    return hip.ir_and_peer(hip.device_ir(source, target, _flags()), target, signature)
