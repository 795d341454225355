"""The metadata note: a MessagePack document that tells the runtime how to launch each kernel."""

import struct

from wavesmith.codeobject.elf import OS_ABI_HSA, ObjectFile, SectionType, align_up
from wavesmith.errors import Error
from wavesmith.lazy import IMPORTING
from wavesmith.typed import Any, Final, Iterable

Document = dict[str, Any]

KERNELS: Final = "amdhsa.kernels"
_NOTE_HEADER: Final = struct.Struct("<III")
PAL_REGISTERS: Final = "registers"  # where PAL's oldest metadata, which is no document, is put
# Kinds of note: the owner and the type.
_DOCUMENT_NOTE: Final = (b"AMDGPU\0", 32)
ISA_NOTE: Final = (b"AMD\0", 11)
PAL_REGISTERS_NOTE: Final = (b"AMD\0", 12)
_KEY_TYPES: Final[list[type]] = [int, bool, float, str, bytes]
# In MessagePack: the tag that a small count is added to, and the first count that is too large for
# that; then the tag of a count in bytes of its own, and how many. Each later tag has twice as many.
_UNSIGNED: Final = (0x00, 128, 0xCC, 1)
_STRING: Final = (0xA0, 32, 0xD9, 1)
_ARRAY: Final = (0x90, 16, 0xDC, 2)
_MAP: Final = (0x80, 16, 0xDE, 2)
_FALSE_TAG: Final = 0xC2
_LEAST_SINGLE: Final = 1.1754943508222875e-38
_MOST_SINGLE: Final = 3.4028234663852886e38

HIDDEN_SIZE: Final = 256
# The hidden arguments of code object versions 5 and 6: offset from the first, and size.
HIDDEN_ARGUMENTS: Final = {
    "block_count_x": (0, 4),
    "block_count_y": (4, 4),
    "block_count_z": (8, 4),
    "group_size_x": (12, 2),
    "group_size_y": (14, 2),
    "group_size_z": (16, 2),
    "remainder_x": (18, 2),
    "remainder_y": (20, 2),
    "remainder_z": (22, 2),
    "global_offset_x": (40, 8),
    "global_offset_y": (48, 8),
    "global_offset_z": (56, 8),
    "grid_dims": (64, 2),
    "printf_buffer": (72, 8),
    "hostcall_buffer": (80, 8),
    "multigrid_sync_arg": (88, 8),
    "heap_v1": (96, 8),
    "default_queue": (104, 8),
    "completion_action": (112, 8),
    "dynamic_lds_size": (120, 4),
    "private_base": (192, 4),
    "shared_base": (196, 4),
    "queue_ptr": (200, 8),
}
FIRST_OPTIONAL_HIDDEN: Final = 72  # from here on, the runtime does work for each that is listed
# Those of version 4: eight bytes each. A printf buffer takes the place of hostcall's.
OLD_HIDDEN_ARGUMENTS: Final = [
    "global_offset_x", "global_offset_y", "global_offset_z", "hostcall_buffer", "default_queue",
    "completion_action", "multigrid_sync_arg",
]  # fmt: skip
OLD_HIDDEN_SIZE: Final = 8 * len(OLD_HIDDEN_ARGUMENTS)

_DOCUMENT_KEYS: Final[dict[str, type]] = {"amdhsa.version": list, KERNELS: list}
_KERNEL_KEYS: Final[dict[str, type]] = {
    ".name": str,
    ".symbol": str,
    ".kernarg_segment_size": int,
    ".kernarg_segment_align": int,
    ".group_segment_fixed_size": int,
    ".private_segment_fixed_size": int,
    ".wavefront_size": int,
    ".sgpr_count": int,
    ".vgpr_count": int,
    ".max_flat_workgroup_size": int,
}
_OPTIONAL_KERNEL_KEYS: Final[dict[str, type]] = {
    ".args": list,
    ".agpr_count": int,
    ".vgpr_spill_count": int,
    ".sgpr_spill_count": int,
    ".reqd_workgroup_size": list,
    ".cluster_dims": list,
}
_ARGUMENT_KEYS: Final[dict[str, type]] = {".offset": int, ".size": int, ".value_kind": str}
_OPTIONAL_ARGUMENT_KEYS: Final[dict[str, type]] = {".pointee_align": int}


def check_document(document: object) -> Document:
    """Refuse a document that lacks what a launch needs."""
    checked = _with_keys(document, _DOCUMENT_KEYS, "the metadata")
    for entry in checked[KERNELS]:
        kernel = _with_keys(entry, _KERNEL_KEYS, "a kernel's metadata")
        _check_optional(kernel, _OPTIONAL_KERNEL_KEYS, f"the metadata of `{kernel['.name']}`")
        for argument in kernel.get(".args", []):
            what = f"an argument of `{kernel['.name']}`"
            _with_keys(argument, _ARGUMENT_KEYS, what)
            _check_optional(argument, _OPTIONAL_ARGUMENT_KEYS, what)
    return checked


def _check_optional(entry: Document, keys: dict[str, type], what: str) -> None:
    _with_keys(entry, {key: kind for key, kind in keys.items() if key in entry}, what)


def _with_keys(value: object, keys: dict[str, type], what: str) -> Document:
    if not isinstance(value, dict):
        raise Error(f"{what} must be a map")
    for key, kind in keys.items():
        if not isinstance(value.get(key), kind) or (kind is int and value[key] < 0):
            expected = {int: "a count", str: "a string", list: "a list"}[kind]
            raise Error(f"{what} needs `{key}`, as {expected}")
    return value


def make_map(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Any scalar is a key. Python takes 1, 1.0 and True for one, so where they meet, the later
    ones are held as the pair of their type's name and their value."""
    entries: dict[Any, Any] = {}
    types: dict[Any, type] = {}
    for key, value in pairs:
        if type(key) not in _KEY_TYPES:
            raise Error("a key of the metadata must be a string, a number or a truth value")
        is_free = types.setdefault(key, type(key)) is type(key)
        entries[key if is_free else (type(key).__name__, key)] = value
    return entries


def sorted_entries(entries: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """In LLVM's order: by the type of the key, and then by its value."""
    if all(isinstance(key, str) for key in entries):
        return [(key, entries[key]) for key in sorted(entries)]
    pairs = [(key[1] if isinstance(key, tuple) else key, value) for key, value in entries.items()]
    return sorted(pairs, key=lambda pair: (_KEY_TYPES.index(type(pair[0])), pair[0]))


def _pack(value: object, body: bytearray) -> None:
    """What a compile writes is packed here: importing `msgpack` takes longer than a small one."""
    if isinstance(value, str):
        text = value.encode("utf-8", "surrogateescape")
        _pack_count(len(text), _STRING, body)
        body.extend(text)
    elif isinstance(value, bool):
        body.append(_FALSE_TAG + int(value))
    elif isinstance(value, int) and value >= 0:
        _pack_count(value, _UNSIGNED, body)
    elif isinstance(value, dict):
        _pack_count(len(value), _MAP, body)
        for key, item in sorted_entries(value):
            _pack(key, body)
            _pack(item, body)
    elif isinstance(value, list):
        _pack_count(len(value), _ARRAY, body)
        for item in value:
            _pack(item, body)
    else:
        with IMPORTING:
            import msgpack

        is_single = isinstance(value, float) and _LEAST_SINGLE <= abs(value) <= _MOST_SINGLE
        body.extend(msgpack.packb(value, use_single_float=is_single))  # as LLVM rounds them


def _pack_count(count: int, kind: tuple[int, int, int, int], body: bytearray) -> None:
    short_tag, short_limit, tag, size = kind
    if count < short_limit:
        body.append(short_tag + count)
        return
    while count >> 8 * size:
        tag, size = tag + 1, 2 * size
    body.append(tag)
    body.extend(count.to_bytes(size, "big"))


def note(kind: tuple[bytes, int], body: bytes) -> bytes:
    owner, number = kind
    header = _NOTE_HEADER.pack(len(owner), len(body), number)
    return header + owner + bytes(-len(owner) % 4) + body + bytes(-len(body) % 4)


def pack_note(document: Document) -> bytes:
    body = bytearray()
    _pack(document, body)
    return note(_DOCUMENT_NOTE, bytes(body))


def read_metadata(file: ObjectFile) -> Document:
    """A linked file has a note from each of its inputs; their kernels are put together."""
    merged: Document = {}
    if file.os_abi != OS_ABI_HSA:
        for body in notes_in(file, PAL_REGISTERS_NOTE):
            merged[PAL_REGISTERS] = dict(struct.iter_unpack("<II", body[: len(body) & ~7]))
        for body in notes_in(file, _DOCUMENT_NOTE):
            merged |= _with_keys(unpack(body), {}, "the metadata")
        return merged
    kernels: dict[str, Document] = {}
    for body in notes_in(file, _DOCUMENT_NOTE):
        document = check_document(unpack(body))
        merged = document | merged
        for kernel in document[KERNELS]:
            kernels.setdefault(kernel[".symbol"], kernel)
    return merged | {KERNELS: list(kernels.values())} if merged else {}


def notes_in(file: ObjectFile, kind: tuple[bytes, int]) -> list[bytes]:
    bodies = []
    for data in [bytes(each.data) for each in file.sections if each.type == SectionType.NOTE]:
        offset = 0
        while offset + _NOTE_HEADER.size <= len(data):
            owner_size, size, number = _NOTE_HEADER.unpack_from(data, offset)
            owner = offset + _NOTE_HEADER.size
            body = owner + align_up(owner_size, 4)
            if (data[owner : owner + owner_size], number) == kind:
                bodies.append(data[body : body + size])
            offset = body + align_up(size, 4)
    return bodies


def unpack(data: bytes) -> object:
    with IMPORTING:
        import msgpack

    try:
        return msgpack.unpackb(
            data, unicode_errors="surrogateescape", strict_map_key=False, object_pairs_hook=make_map
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise Error(f"the metadata note is corrupt ({error!r})") from None
