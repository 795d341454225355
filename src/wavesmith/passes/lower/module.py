"""Lowering the constructs that concern a whole module. Most have none, and load none of this."""

from wavesmith.abi.convention import GRAPHICS
from wavesmith.abi.runtime import OLD_BLOCK, STRUCTORS
from wavesmith.ir.intrinsics import NO_INTRINSICS
from wavesmith.ir.values import ALLOCATOR, HANDLE, Module
from wavesmith.lazy import IMPORTING
from wavesmith.options import Options


def lower_module(module: Module, options: Options) -> None:
    names = [*module.functions, *module.globals, *module.aliases]
    if any(name.isdecimal() or name.startswith(NO_INTRINSICS) for name in names):
        with IMPORTING:
            from wavesmith.passes.lower.names import name_symbols

        name_symbols(module)
    if "printf" in module.functions or ALLOCATOR in module.functions:
        with IMPORTING:
            from wavesmith.passes.lower.printf import lower_printf

        lower_printf(module, options)
    if module.has_varargs:
        with IMPORTING:
            from wavesmith.passes.lower.variadics import lower_variadics

        lower_variadics(module)
    attributes = [function.attributes.words for function in module.functions.values()]
    if any(HANDLE in words or OLD_BLOCK in words for words in attributes):
        with IMPORTING:
            from wavesmith.passes.lower.enqueue import export_handles

        export_handles(module)
    if any(name in module.globals for name in STRUCTORS):
        with IMPORTING:
            from wavesmith.passes.lower.structors import add_structor_kernels

        add_structor_kernels(module)
    if any(each.is_shader or each.convention == GRAPHICS for each in module.functions.values()):
        with IMPORTING:
            from wavesmith.passes.lower.shaders import settle_shaders

        settle_shaders(module, options)
    if module.assembly:
        with IMPORTING:
            from wavesmith.passes.lower.macros import share_definitions

        share_definitions(module, options)
