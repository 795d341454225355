"""Adding functions of our own, which are written as IR text, to a module."""

from wavesmith.ir.reader import read_module
from wavesmith.ir.values import Function, Module


def supply(module: Module, text: str) -> Function:
    """The text defines one function, and may declare variables."""
    own = read_module(text)
    for name, variable in own.globals.items():
        variable.line = 0
        module.globals.setdefault(name, variable)
    function = own.definitions()[0]
    function.file, function.line = module.file, 0
    for value in function.arguments + function.operations():
        value.line = 0
    module.functions[function.name] = function
    return function
