"""What objects must agree on beyond their ELF headers, and what no runtime can supply.

The compiler leaves marks, which are local absolute symbols. Other compilers' objects have none, and
are taken on trust.
"""

from wavesmith.codeobject.elf import Binding, ObjectFile, Symbol, SymbolType
from wavesmith.errors import Error
from wavesmith.target.processors import Target
from wavesmith.typed import Final

LDS_MARK: Final = ".uses_lds"  # after a name that only its own object's kernels may reach
MODES_MARK: Final = "wavesmith.call_modes"  # its value is that of `call_modes`
_SPLIT: Final = 1  # a work-group may be spread over several CUs

# What front ends call and no runtime supplies, by how the names start.
_DEVICE_LIBRARY: Final[dict[str, tuple[str, ...]]] = {
    "printf": ("__printf_alloc", "__ockl_printf_", "__ockl_fprintf_"),
    "device-side enqueue": ("__enqueue_kernel_", "__get_kernel_"),
    "a pipe": ("__read_pipe_", "__write_pipe_", "__reserve_read_pipe", "__reserve_write_pipe"),
    "it": ("__ockl_", "__ocml_"),
}


def call_modes(target: Target) -> int:
    return target.wave_size | (_SPLIT if target.splits_groups else 0)


def is_mark(name: str) -> bool:
    return name == MODES_MARK or name.endswith(LDS_MARK)


def missing_library(name: str) -> str:
    """The message, if no runtime could load a code object that leaves this name undefined."""
    for what, prefixes in _DEVICE_LIBRARY.items():
        if name.startswith(prefixes):
            return f"`{name}` is not defined: {what} needs ROCm's device library to be linked in"
    return ""


def check_agreement(files: list[ObjectFile]) -> None:
    shared: dict[str, dict[ObjectFile, Symbol]] = {}
    modes: dict[ObjectFile, int] = {}
    for file in files:
        for symbol in file.symbols:
            if symbol.binding != Binding.LOCAL:
                shared.setdefault(symbol.name, {})[file] = symbol
            elif symbol.name == MODES_MARK:
                modes[file] = symbol.offset
    for file in files:
        for symbol in file.symbols:
            if symbol.name.endswith(LDS_MARK):
                _check_lds(file, shared.get(symbol.name.removesuffix(LDS_MARK), {}))
    for symbols in shared.values():
        if len(symbols) > 1:
            _check_modes(symbols, modes)


def _check_lds(owner: ObjectFile, symbols: dict[ObjectFile, Symbol]) -> None:
    """A kernel has room only for the LDS variables that it was compiled with."""
    is_supplied = any(symbol.is_defined for symbol in symbols.values())
    for file, symbol in symbols.items():
        if file is not owner and (owner in symbols or not is_supplied):
            problem = f"`{symbol.name}` uses the LDS variables of another object"
            raise Error(f"{problem}; link the two as IR, and compile that", file.name)


def _check_modes(symbols: dict[ObjectFile, Symbol], modes: dict[ObjectFile, int]) -> None:
    """Each object that names a function may come to run the first strong definition, or weak."""
    defining = [file for file, symbol in symbols.items() if symbol.is_defined]
    strong = [file for file in defining if symbols[file].binding == Binding.GLOBAL]
    for owner in (strong or defining)[:1]:
        name = symbols[owner].name
        if owner not in modes or symbols[owner].type != SymbolType.FUNCTION:
            return
        for file in symbols:
            ours, theirs = modes.get(file, modes[owner]), modes[owner]
            if ours | _SPLIT != theirs | _SPLIT:
                problem = f"`{name}` is for waves of {theirs & ~_SPLIT}"
                raise Error(f"{problem}, and this object for waves of {ours & ~_SPLIT}", file.name)
            if ours & _SPLIT > theirs & _SPLIT:
                problem = f"`{name}` is for work-groups that stay on one CU, and this object is not"
                raise Error(f"{problem}; compile both with the same cumode and tgsplit", file.name)
