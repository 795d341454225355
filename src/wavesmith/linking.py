"""The inputs of a link: objects, archives, and modules of IR, which are compiled as one."""

from collections.abc import Callable
from typing import NamedTuple

from wavesmith.codeobject import archives
from wavesmith.codeobject.elf import ABI_VERSION_BIAS, Binding, ObjectFile
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.identity import target_from_flags
from wavesmith.errors import Error
from wavesmith.ir.bitcode import is_bitcode
from wavesmith.lazy import IMPORTING
from wavesmith.options import Options, Source


class Input(NamedTuple):
    file: str
    content: str | bytes  # a str is IR
    whole: bool = False  # of an archive: take every member, and not only those that are needed


def objects_to_link(
    inputs: list[Input], options_for: Callable[[str], Options], has_libraries: bool = False
) -> list[ObjectFile]:
    """If there is IR to compile, `options_for` is given text that may name its processor."""
    chosen: list[ObjectFile | Source] = []
    spare: list[ObjectFile | Source] = []
    for file, content, whole in inputs:
        if isinstance(content, bytes) and archives.is_archive(content):
            (chosen if whole else spare).extend(_open(*m) for m in archives.members(content, file))
        else:
            chosen.append(_open(file, content))
    chosen += _needed(chosen, spare) if spare else []
    objects = [each for each in chosen if isinstance(each, ObjectFile)]
    modules = [each for each in chosen if isinstance(each, Source)]
    if not modules and not (has_libraries and objects):
        return objects
    with IMPORTING:
        from wavesmith.codeobject.emit import to_object
        from wavesmith.driver import compile_module

    first, *others = modules or [Source("<libraries>", "")]
    stated = [f'"target-cpu"="{target_from_flags(each.flags, []).id}"' for each in objects[:1]]
    try:
        options = options_for("\n".join([*(str(module.content) for module in modules), *stated]))
    except Error as error:
        raise Error(error.message, error.file or first.file, error.line, error.column) from None
    shared = [s for each in objects for s in each.symbols if s.binding != Binding.LOCAL]
    defined = {
        symbol.name for symbol in shared if symbol.is_defined and symbol.binding == Binding.GLOBAL
    }
    named = [symbol.name for symbol in shared if symbol.name not in defined]
    options = options.replace(modules=tuple(others), required=tuple(named), needs_text=False)
    if objects and not options.code_object_version:
        options = options.replace(code_object_version=objects[0].abi_version + ABI_VERSION_BIAS)
    return [*objects, to_object(compile_module(str(first.content), first.file, options))]


def _open(file: str, content: str | bytes) -> ObjectFile | Source:
    if isinstance(content, bytes) and not is_bitcode(content):
        return read_elf(content, file)
    with IMPORTING:
        from wavesmith.ir.bitcode.module import as_text

    return Source(file, as_text(content, file))


def _needed(
    chosen: list[ObjectFile | Source], spare: list[ObjectFile | Source]
) -> list[ObjectFile | Source]:
    """The members that define what is undefined, whatever the order of the archives."""
    names = [_names(each) for each in chosen + spare]
    suppliers: dict[str, int] = {}
    for number, (defined, _) in enumerate(names):
        suppliers = dict.fromkeys(defined, number) | suppliers
    taken = list(range(len(chosen)))
    for number in taken:
        taken += sorted(
            {suppliers[name] for name in names[number][1] if name in suppliers} - {*taken}
        )
    return [spare[number - len(chosen)] for number in taken[len(chosen) :]]


def _names(part: ObjectFile | Source) -> tuple[list[str], list[str]]:
    """Those that it defines for others, and those that it requires."""
    if isinstance(part, ObjectFile):
        shared = [each for each in part.symbols if each.binding != Binding.LOCAL]
        required = [s.name for s in shared if not s.is_defined and s.binding == Binding.GLOBAL]
        return [each.name for each in shared if each.is_defined], required
    with IMPORTING:
        from wavesmith.ir.reader import read_module
        from wavesmith.passes.link.merge import shared_names

    return shared_names(read_module(str(part.content), part.file))


def require_all_defined(elf: bytes) -> None:
    for symbol in read_elf(elf).symbols:
        if not symbol.is_defined and symbol.binding == Binding.GLOBAL:
            raise Error(f"`{symbol.name}` is not defined")
