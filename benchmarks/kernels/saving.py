"""Saves a front end's IR as the corpus has it: as emitted, and under for-llvm/ for `llc-22`."""

import math
import re
import struct
from pathlib import Path

import ml_dtypes
import numpy as np

_TYPES = {
    "half": np.dtype(np.float16),
    "bfloat": np.dtype(ml_dtypes.bfloat16),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_TYPE_OR_CONSTANT = re.compile(
    r'"[^"]*"|\b(?P<type>half|bfloat|float|double)\b'
    r"|(?<![\w.%@])(?P<constant>f0x\w+|[-+](?:inf|qnan|s?nan\(\w+\))|-?\d+\.\d+(?:e[-+]?\d+)?)"
)
_ALLOCA = re.compile(r"(%\w+) = alloca (\[.*\])")


def save(path: Path, ir: str) -> None:
    copy = path.parent / "for-llvm" / path.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(ir)
    if "@llvm.amdgcn.asyncmark" not in ir:  # LLVM 22 has nothing that means the same
        copy.write_text(for_llvm_22(ir))


def for_llvm_22(ir: str) -> str:
    if "target triple" not in ir:  # tinygrad's, whose allocas are in the wrong address space
        return _ALLOCA.sub(
            r"\1.p = alloca \2, addrspace(5)\n  \1 = addrspacecast ptr addrspace(5) \1.p to ptr", ir
        )
    ir = re.sub(r'target triple = ".*"', 'target triple = "amdgcn-amd-amdhsa"', ir)
    ir = re.sub(r" denormal_fpenv\(.*?\)", "", ir)
    return "\n".join(map(_respell_floats, ir.split("\n")))


def _respell_floats(line: str) -> str:
    """A constant has the float type that was last named on its line."""
    kind = ""

    def respell(match: re.Match[str]) -> str:
        nonlocal kind
        kind = match["type"] or kind
        return _hexadecimal(match["constant"], kind) if match["constant"] and kind else match[0]

    return _TYPE_OR_CONSTANT.sub(respell, line)


def _hexadecimal(text: str, kind: str) -> str:
    dtype = _TYPES[kind]

    def bits_of(value: float) -> int:
        return int.from_bytes(np.array(value, dtype).tobytes(), "little")

    if text.startswith("f0x"):
        bits = int(text[3:], 16)
    elif "nan" in text:
        quiet = 0 if "snan" in text else 1 << ml_dtypes.finfo(dtype).nmant - 1
        payload = int(text.partition("(")[2][:-1] or "0", 0)
        bits = bits_of(float(f"{text[0]}inf")) | quiet | payload
    else:
        bits = bits_of(float(text))
    if dtype.itemsize == 2:
        return f"0x{'H' if kind == 'half' else 'R'}{bits:04X}"
    if kind == "float":  # written as the double of the same value
        (value,) = struct.unpack("<f", bits.to_bytes(4, "little"))
        nan = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        bits = nan if math.isnan(value) else int.from_bytes(struct.pack("<d", value), "little")
    return f"0x{bits:016X}"
