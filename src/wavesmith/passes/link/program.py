"""Reading all the inputs of a compile."""

from wavesmith.abi.runtime import STRUCTORS
from wavesmith.ir.bitcode.module import Bitcode, as_text
from wavesmith.ir.reader import read_module
from wavesmith.ir.values import ALLOCATOR, Module
from wavesmith.options import Options, Source
from wavesmith.passes.link.merge import merge


def read_program(modules: list[Source], options: Options) -> Module:
    whole = [read_module(as_text(each.content, each.file), each.file) for each in modules]
    return merge(whole, _read_libraries(options, whole), set(options.required))


def _read_libraries(options: Options, users: list[Module]) -> list[Module]:
    """Of bitcode, only what may be needed is decoded. `merge` drops whatever is not."""
    opened = [
        Bitcode(each.content, each.file)
        if isinstance(each.content, bytes)
        else read_module(each.content, each.file)
        for each in options.libraries
    ]
    wanted = [*STRUCTORS, *options.required]
    for module in users + [each for each in opened if isinstance(each, Module)]:
        wanted += [*module.functions, *module.globals]
    while wanted:
        wanted += [ALLOCATOR] * ("printf" in wanted)
        taken = [each.take(wanted) for each in opened if isinstance(each, Bitcode)]
        wanted = [name for names in taken for name in names]
    return [
        read_module(each.text(), each.file) if isinstance(each, Bitcode) else each
        for each in opened
    ]
