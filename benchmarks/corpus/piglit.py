"""piglit's OpenCL execution tests: IR plus launches whose right answers piglit states."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import opencl
from benchmarks.packages import from_debian

DTYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
ARGUMENT = re.compile(r"(\d+)\s+(buffer\s+)?([a-z]+)(\d*)(?:\[(\d+)\])?\s+(.*)", re.DOTALL)
Section = list[tuple[str, str]]


def sources() -> list[Path]:
    """Every execution test of the package."""
    root = from_debian("piglit", "*/tests/cl/program/execute", "*/generated_tests/cl")
    return sorted(p for p in root.rglob("*") if p.suffix in (".cl", ".program_test"))


def convert(path: Path, target: str, folder: Path, has_images: bool = False) -> str | None:
    """Write NAME.ll and NAME.json for one test file. Return why not, on failure."""
    text = path.read_text()
    header = re.search(r"/\*!(.*?)!\*/", text, re.DOTALL)
    if path.suffix == ".cl" and not header:
        return "states no test"
    first, *tests = sections(header[1] if header else text)
    config = dict(first)
    if ("need_image_support" in config and not has_images) or not tests:
        return "needs images" if tests else "states no test"
    if "program_source_file" in config:
        text = (path.parent / config["program_source_file"]).read_text()
    out = folder / f"{path.stem.removesuffix('.generated')}.ll"
    options = [f"-I{path.parent}", "-Wno-incompatible-pointer-types"]
    options += shlex.split(config.get("build_options", ""))
    if config.get("clc_version_min") == "20":
        options.append("-cl-std=CL2.0")
    if failure := opencl.to_ir(text, target, out, options, has_images):
        return failure
    cases = [c for test in tests if (c := case(config, test))]
    ir = out.read_text()
    for each in cases:
        mark_local_buffers(each, ir)
    out.with_suffix(".json").write_text(json.dumps(cases, indent=1))
    return None


def mark_local_buffers(launch: dict[str, Any], ir: str) -> None:
    """piglit writes a `local` argument as a buffer; only the kernel's signature can tell."""
    head = re.search(rf"@{launch['kernel']}\(.* !kernel_arg_addr_space (!\d+)", ir)
    spaces = head and re.search(rf"^{head[1]} = !{{(.*)}}", ir, re.MULTILINE)
    for arg, space in zip(launch["args"], spaces[1].split(", ") if spaces else [], strict=False):
        if space == "i32 3":
            arg["kind"] = "local"


def sections(text: str) -> Iterator[Section]:
    for body in re.split(r"^\s*\[(?:config|test)\]", re.sub(r"#.*", "", text), flags=re.MULTILINE)[
        1:
    ]:
        lines = (line.partition(":") for line in re.sub(r"\\[ \t]*\n", " ", body).splitlines())
        yield [(key.strip(), value.strip()) for key, colon, value in lines if colon]


def case(config: dict[str, str], test: Section) -> dict[str, Any] | None:
    """One launch; None where no conforming device could run it."""
    settings = config | dict(test)
    rank = int(settings.get("dimensions", "1"))

    def triple(key: str, rest: int) -> list[int]:
        stated = [int(n) for n in settings.get(key, "").split()[:rank]]
        return stated + [rest] * (3 - len(stated))

    size = triple("global_size", 1)
    local = triple("local_size", 1)
    if "local_size" not in settings:
        local[0] = max(n for n in range(1, 257) if size[0] % n == 0)
    if np.prod(local) > 256:
        return None
    args: dict[int, dict[str, Any]] = {}
    for key, value in test:
        if key in ("arg_in", "arg_out"):
            index, fields = argument(value, "input" if key == "arg_in" else "expected")
            args.setdefault(index, {}).update(fields)
    return {
        "name": settings.get("name", ""),
        "kernel": settings["kernel_name"],
        "global_size": size[:rank],
        "local_size": local[:rank],
        "global_offset": triple("global_offset", 0)[:rank],
        "args": [args[index] for index in sorted(args)],
    }


def argument(text: str, role: str) -> tuple[int, dict[str, Any]]:
    index, kind, *words = text.split()
    if kind == "sampler":
        return int(index), {"kind": kind, **dict(zip(words[::2], words[1::2], strict=True))}
    if kind == "image":
        start = words.index("image_type")
        settings = dict(zip(words[start::2], words[start + 1 :: 2], strict=True))
        shape = [int(settings["image_height"]), int(settings["image_width"]), -1]
        texels = f"{index} buffer {words[0]}[{shape[0] * shape[1]}] {' '.join(words[1:start])}"
        return int(index), argument(texels, role)[1] | {"kind": kind, "shape": shape}
    match = ARGUMENT.fullmatch(text)
    if not match:
        raise ValueError(f"unknown argument form: {text[:60]}")
    index, buffer, scalar, width, length, rest = match.groups()
    dtype, lanes, count = np.dtype(DTYPES[scalar]), int(width or 1), int(length or 1)
    stride = 4 if lanes == 3 else lanes
    fields: dict[str, Any] = {
        "kind": "buffer" if buffer else "value",
        "dtype": dtype.name,
        "lanes": lanes,
        "bytes": count * stride * dtype.itemsize,
    }
    values, _, tolerance = rest.partition("tolerance")
    words = values.lower().split()
    if words == ["null"]:
        return int(index), fields
    data = np.array([number(word, dtype) for word in words if word != "repeat"], dtype)
    padded = np.zeros((count, stride), dtype)
    padded[:, :lanes] = np.resize(data, (count, lanes))
    fields[role] = padded.tobytes().hex()
    if role == "expected" and tolerance:
        fields["ulp" if "ulp" in tolerance else "absolute"] = float(tolerance.split()[0])
    return int(index), fields


def number(word: str, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(float.fromhex(word) if "x" in word else float(word))
    value = int(word, 16 if "x" in word else 10)
    return np.uint64(value % 2**64).astype(dtype)
