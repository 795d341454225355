"""CLBlast's BLAS kernels, read from the strings in its library. No launches come with them."""

import re
from collections.abc import Iterator

from benchmarks.packages import from_debian

# One kernel that marks each program, and settings of the kind that CLBlast's tuner picks.
PROGRAMS = {
    "Xaxpy": "WGS=256 WPT=2 VW=4",
    "Xdot": "WGS1=256 WGS2=64",
    "Xnrm2": "WGS1=256 WGS2=64",
    "Xamax": "WGS1=256 WGS2=64",
    "Xger": "WGS1=64 WGS2=4 WPT=2",
    "Xher2": "WGS1=64 WGS2=4 WPT=2",
    "trsv_forward": "WGS1=128 WGS2=128 WGS3=32 WPT3=16 VW3=4 TRSV_BLOCK_SIZE=32 ROUTINE_TRSV",
    "Xgemm": "MWG=64 NWG=64 KWG=32 MDIMC=16 NDIMC=16 MDIMA=16 NDIMB=16 KWI=2 VWM=4 VWN=4 SA=1 SB=1",
    "XgemmDirectNN": "WGD=32 MDIMCD=8 NDIMCD=8 MDIMAD=8 NDIMBD=8 KWID=2 VWMD=2 VWND=2",
    "HermLowerToSquared": "TRA_DIM=16 TRA_WPT=4 PADTRA_TILE=16 PADTRA_WPT=2 ROUTINE_SYMM",
    "Xim2colKernelFlip": "COPY_DIMX=16 COPY_DIMY=8",
    "Xcol2imKernelFlip": "COPY_DIMX=16 COPY_DIMY=8",
}
GEMM_TYPES = "typedef real realM;"  # GEMM's first half is a string of its own
INLINE_HELPERS = ["USE_INLINE_KEYWORD", "inline=__attribute__((always_inline))"]
PRECISIONS = {"f16": 16, "f32": 32, "f64": 64}


def programs() -> Iterator[tuple[str, str, list[str]]]:
    """Yield each program's name, source and options."""
    root = from_debian("libclblast1", "*/libclblast.so.*")
    library = next(p for p in root.rglob("libclblast.so.*") if not p.is_symlink())
    strings = [s.decode() for s in re.findall(rb"[\t\n\r -~]{300,}", library.read_bytes())]
    common = next(s for s in strings if "typedef half real" in s)
    for kernel, settings in PROGRAMS.items():
        source = next(s for s in strings if f"void {kernel}(" in s)
        if "realM " in source and GEMM_TYPES not in source:
            source = next(s for s in strings if GEMM_TYPES in s) + source
        for suffix, bits in PRECISIONS.items():
            defines = [*settings.split(), f"PRECISION={bits}", *INLINE_HELPERS]
            yield f"{kernel.lower()}-{suffix}", common + source, [f"-D{d}" for d in defines]
