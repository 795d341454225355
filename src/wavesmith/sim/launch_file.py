"""The launch file: JSON that says how to run a kernel, with buffers in `.npy` files beside it.

docs/emulator.md describes the format. A change that an older reader would misread needs a new
`VERSION`.
"""

import io
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wavesmith.errors import Error
from wavesmith.sim.grid import Grid, Local
from wavesmith.sim.images import Image, Sampler
from wavesmith.sim.semantics.table import Array, kind

VERSION = 1
_REQUIRED = ("version", "global_size", "local_size", "arguments")
_OPTIONAL = ("kernel", "global_offset", "dynamic_lds")
# By the key that says what an argument is: the other keys that it needs, and that it may have.
_ARGUMENTS = {
    "file": ((), ("save",)),
    "zeros": (("type",), ("save",)),
    "value": (("type",), ()),
    "bytes": ((), ()),
    "local": ((), ()),
    "fields": ((), ()),
    "image": ((), ("save", "kind", "normalised", "order", "sampler")),
    "sampler": ((), ()),
}
_IMAGE_SETTINGS = {"kind": str, "normalised": bool, "order": str}
_TYPES = {
    dtype.name: dtype
    for name in ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64")
    for dtype in [kind(name).dtype]
}


class Buffer(NamedTuple):
    label: str  # such as "argument 1"
    array: Array
    save: Path | None


class Launch(NamedTuple):
    """The fields that `wavesmith.run` takes. `buffers` lists the arrays among the arguments."""

    kernel: str | None
    arguments: list[Any]
    global_size: list[int]
    local_size: list[int]
    global_offset: list[int] | None
    dynamic_lds: int
    buffers: list[Buffer]


def npy_bytes(array: Array) -> bytes:
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def launch_files(
    name: str,
    kernel: str | None,
    arguments: Sequence[Any],
    global_size: Sequence[int],
    local_size: Sequence[int],
    global_offset: Sequence[int] | None,
    dynamic_lds: int,
) -> dict[str, bytes]:
    """By name: the buffers' files, and last the launch file."""
    files = {}

    def entry(argument: Any, stem: str) -> Any:
        if isinstance(argument, tuple):
            return {"fields": [entry(field, f"{stem}-{n}") for n, field in enumerate(argument)]}
        if isinstance(argument, np.ndarray):
            files[f"{stem}.npy"] = npy_bytes(argument)
            return {"file": f"{stem}.npy"}
        if isinstance(argument, np.generic):
            return {"value": argument.item(), "type": argument.dtype.name}
        if isinstance(argument, Sampler):
            return {"sampler": asdict(argument)}
        if isinstance(argument, Image):
            if argument.mipmaps:
                raise Error("a launch file cannot hold an image with mipmaps")
            settings = {key: getattr(argument, key) for key in _IMAGE_SETTINGS}
            sampler = entry(argument.sampler, stem) or {}
            return {"image": entry(argument.array, stem)["file"], **settings, **sampler}
        if isinstance(argument, Local):
            return {"local": argument.size}
        return None if argument is None else {"bytes": argument.hex()}

    document = {
        "version": VERSION,
        "kernel": kernel,
        "global_size": global_size,
        "local_size": local_size,
        "global_offset": global_offset,
        "dynamic_lds": dynamic_lds,
        "arguments": [entry(each, f"{Path(name).stem}-{n}") for n, each in enumerate(arguments)],
    }
    stated = {key: value for key, value in document.items() if value is not None}
    return files | {name: f"{json.dumps(stated, indent=2)}\n".encode()}


def read_launch(text: str, path: str) -> Launch:
    """`path` is the file that the text came from. The files that it names are found from there."""
    try:
        return _Reader(Path(path).parent).launch(json.loads(text))
    except json.JSONDecodeError as error:
        raise Error(f"this is not JSON: {error.msg}", path, error.lineno, error.colno) from None
    except (RecursionError, ValueError) as error:
        raise Error(f"this is not a launch file: {error}", path) from None
    except Error as error:
        raise Error(error.message, path) from None


def _check_keys(
    what: str, entry: dict[str, Any], required: Collection[str], optional: Collection[str]
) -> None:
    for key in entry:
        if key not in required and key not in optional:
            raise Error(f'{what} cannot have "{key}"; it takes {", ".join([*required, *optional])}')
    for key in required:
        if key not in entry:
            raise Error(f'{what} needs "{key}"')


def _typed(what: str, entry: dict[str, Any], key: str, *types: type) -> Any:
    if type(entry[key]) not in types:
        raise Error(f'"{key}" of {what} cannot be {json.dumps(entry[key])}')
    return entry[key]


def _dtype(label: str, entry: dict[str, Any]) -> np.dtype[Any]:
    if _typed(label, entry, "type", str) not in _TYPES:
        raise Error(f'"type" of {label} must be one of {", ".join(_TYPES)}')
    return _TYPES[entry["type"]]


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.buffers: list[Buffer] = []

    def launch(self, document: Any) -> Launch:
        what = "a launch"
        if not isinstance(document, dict):
            raise Error("a launch file holds one JSON object")
        if document.get("version") != VERSION:
            raise Error(f'this Wavesmith reads launch files with "version": {VERSION}')
        _check_keys(what, document, _REQUIRED, _OPTIONAL)
        sizes = document["global_size"], document["local_size"], document.get("global_offset")
        Grid(*sizes)  # for its checks
        entries = _typed(what, document, "arguments", list)
        return Launch(
            _typed(what, document, "kernel", str) if "kernel" in document else None,
            [self.argument(f"argument {n}", entry) for n, entry in enumerate(entries)],
            *sizes,
            _typed(what, document, "dynamic_lds", int) if "dynamic_lds" in document else 0,
            self.buffers,
        )

    def argument(self, label: str, entry: Any) -> Any:
        if entry is None:
            return None
        forms = [key for key in _ARGUMENTS if isinstance(entry, dict) and key in entry]
        forms = ["image"] if forms == ["image", "sampler"] else forms
        if len(forms) != 1:
            raise Error(f"{label} must be null, or an object with one of {', '.join(_ARGUMENTS)}")
        form = forms[0]
        required, optional = _ARGUMENTS[form]
        _check_keys(label, entry, (form, *required), optional)
        if form == "fields":
            fields = enumerate(_typed(label, entry, form, list))
            return tuple(self.argument(f"field {n} of {label}", each) for n, each in fields)
        try:
            with np.errstate(over="raise"):
                return self.value(label, entry, form)
        except (OSError, EOFError, ValueError, TypeError, ArithmeticError, MemoryError) as error:
            raise Error(f'bad "{form}" of {label}: {error}') from None

    def value(self, label: str, entry: dict[str, Any], form: str) -> Any:
        if form == "local":
            return Local(_typed(label, entry, form, int))
        if form == "sampler":
            _check_keys(label, _typed(label, entry, form, dict), (), asdict(Sampler()))
            return Sampler(**entry[form])
        if form == "bytes":
            return bytes.fromhex(_typed(label, entry, form, str))
        if form == "value":
            dtype = _dtype(label, entry)
            numbers = entry[form] if isinstance(entry[form], list) else [entry[form]]
            allowed = (int,) if dtype.kind in "iu" else (int, float)
            vector = np.array(
                [_typed(label, {form: each}, form, *allowed) for each in numbers], dtype
            )
            return vector.tobytes() if isinstance(entry[form], list) else vector[0]
        if form == "zeros":
            array = np.zeros(_typed(label, entry, form, int, list), _dtype(label, entry))
        else:
            with open(self.folder / _typed(label, entry, form, str), "rb") as stream:
                stored = np.lib.format.read_array(stream, allow_pickle=False)
            array = stored.astype(stored.dtype.newbyteorder("<"), "C")
        save = self.folder / _typed(label, entry, "save", str) if "save" in entry else None
        self.buffers.append(Buffer(label, array, save))
        if form == "image":
            given = _IMAGE_SETTINGS.keys() & entry.keys()
            settings = {key: _typed(label, entry, key, _IMAGE_SETTINGS[key]) for key in given}
            sampler = self.value(label, entry, "sampler") if "sampler" in entry else None
            return Image(array, **settings, sampler=sampler)
        return array
