"""The options that stand for attributes or linkage, which are written into the module."""

from wavesmith.ir.values import Attributes, Function, Module
from wavesmith.options import Options


def apply_flags(module: Module, options: Options) -> None:
    """What a function states for itself holds."""
    required = set(options.required)
    for function in module.definitions():
        words = function.attributes.words
        for name, mode in options.denormals:
            words.setdefault(name, mode)
        if options.function_sections:
            function.section = function.section or f".text.{function.name}"
        if function.is_kernel:
            _preload(function, options.preloaded_arguments)
        if function.is_entry:
            continue
        if options.inline_all and "noinline" not in words:
            words["alwaysinline"] = ""
        if function.name in required:
            function.linkage = function.linkage.replace("linkonce", "weak")  # so that it is kept
        elif options.internalize and function.linkage != "available_externally":
            function.linkage, function.visibility = "internal", ""


def _preload(kernel: Function, count: int) -> None:
    for position, old in enumerate(kernel.parameters[:count]):
        if old.pointee is not None:
            return
        kernel.parameters[position] = Attributes()  # the old ones may be shared
        kernel.parameters[position].words = old.words | {"inreg": ""}
