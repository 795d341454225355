"""The inputs of a link: objects, archives, and modules of IR, which are compiled as one."""

from collections.abc import Callable
from typing import NamedTuple

from wavesmith.codeobject import archives
from wavesmith.codeobject.elf import Binding, ObjectFile
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.errors import Error
from wavesmith.ir.bitcode import is_bitcode
from wavesmith.lazy import IMPORTING
from wavesmith.options import Options, Source


class Input(NamedTuple):
    file: str
    content: str | bytes  # a str is IR
    whole: bool = False  # of an archive: take every member, and not only those that are needed


def objects_to_link(inputs: list[Input], options_for: Callable[[str], Options]) -> list[ObjectFile]:
    """`options_for` is given the text of all the IR, if there is any."""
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
    if not modules:
        return objects
    with IMPORTING:
        from wavesmith.codeobject.emit import to_object
        from wavesmith.driver import compile_module

    options = options_for("\n".join(str(module.content) for module in modules))
    options = options._replace(modules=tuple(modules[1:]))
    if options.exported is not None:
        named = [symbol.name for each in objects for symbol in each.symbols]
        options = options._replace(exported=(*options.exported, *named))
    return [*objects, to_object(compile_module(str(modules[0].content), modules[0].file, options))]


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
