"""The ways to make a code object: from LLVM IR, from assembly, and from relocatable objects."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence

from wavesmith.codeobject import linker
from wavesmith.codeobject.code import CodeObject, load, object_bytes
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.identity import HSA, TRIPLE, file_system
from wavesmith.errors import Error, require_unicode
from wavesmith.interrupts import Postponed, interruptible
from wavesmith.lazy import IMPORTING
from wavesmith.target.processors import get_target, stated_processor
from wavesmith.target.registers import VGPR_COUNT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from wavesmith.cache import Cache
    from wavesmith.codeobject.unit import Unit
    from wavesmith.options import Options, Source

_CHOICES: dict[str, tuple[Sequence[object], str]] = {
    "opt_level": (range(4), "0, 1, 2 or 3"),
    "fp_contract": (("off", "on", "fast"), "'off', 'on' or 'fast'"),
    "max_vgprs": (range(VGPR_COUNT + 1), f"from 0 to {VGPR_COUNT}"),
    "min_occupancy": (range(65), "a number of waves per SIMD"),
    "no_spill": ((False, True), "True or False"),
    "dynamic_lds": (range(1 << 24), "a number of bytes"),
    "jobs": (range(1025), "a number of processes, or 0 for all cores"),
    "verify": ((False, True), "True or False"),
    "code_object_version": ((0, 4, 5, 6), "4, 5 or 6"),
}


@interruptible
def compile(
    ir: str | bytes,
    mcpu: str,
    *,
    opt_level: int = 2,
    mattr: str = "",
    fp_contract: str = "on",
    max_vgprs: int | Mapping[str, int] = 0,
    min_occupancy: int | Mapping[str, int] = 0,
    no_spill: bool | Mapping[str, bool] = False,
    dynamic_lds: int = 0,
    verify: bool = False,
    jobs: int = 0,
    code_object_version: int = 0,
    triple: str = TRIPLE,
    libraries: Sequence[str | bytes | os.PathLike[str]] = (),
    file: str = "<string>",
    cache: "Cache | None" = None,
) -> CodeObject:
    """Compile an LLVM module, as text or bitcode, for the processor `mcpu`, such as "gfx942".

    `mattr` switches modes, as in "+wavefrontsize64,+cumode". `fp_contract` says where a multiply
    and an add may be fused: "off", "on" (where the IR allows it) or "fast" (everywhere).
    `max_vgprs`, `min_occupancy` and `no_spill` are budgets: a kernel that cannot meet one is an
    error. Each is for all kernels, or a dictionary by kernel. `dynamic_lds`, the bytes of LDS that
    a launch adds, counts for `min_occupancy` and guides the schedule. `verify` checks the result of
    each pass. `jobs` is the most processes that a large module's functions are shared among; 0
    means one for each core. `code_object_version` is 4, 5 or 6; 0 takes the module's own, or else
    6. What the module leaves undefined is taken from the `libraries`: text, bitcode or paths.
    A `triple` of "amdgcn-amd-amdpal" or "amdgcn-amd-mesa3d" gives an object for that graphics
    driver, which may hold shaders. `file` is for messages.
    """
    with IMPORTING:
        from wavesmith.codeobject.emit import to_assembly, to_code_object

    text = ir_text(ir, file)
    _require(cache is None or hasattr(cache, "fetch"), "cache must be a wavesmith.Cache")
    options = checked_options(
        mcpu,
        mattr,
        opt_level=opt_level,
        fp_contract=fp_contract,
        max_vgprs=max_vgprs or 0,
        min_occupancy=min_occupancy,
        no_spill=no_spill if isinstance(no_spill, Mapping) else bool(no_spill),
        dynamic_lds=dynamic_lds,
        verify=bool(verify),
        jobs=jobs,
        code_object_version=code_object_version,
        libraries=libraries,
    )
    _require(isinstance(triple, str), f"triple must be a str, such as '{TRIPLE}'")
    options = options.replace(triple=triple)

    @functools.cache
    def unit(needs_text: bool) -> "Unit":
        with IMPORTING:
            from wavesmith.driver import compile_module  # a hit in the cache never needs it

        return compile_module(text, file, options.replace(needs_text=needs_text))

    def linked() -> bytes:
        return to_code_object(unit(False))

    def assembly() -> str:
        is_at_hand = unit.cache_info().currsize and unit(False).has_text
        return to_assembly(unit(not is_at_hand))

    elf = linked() if cache is None else cache.fetch((text, mcpu, mattr, options.key()), linked)
    return CodeObject(elf, text=assembly)


def ir_text(ir: object, file: str) -> str:
    if isinstance(ir, str):
        return ir
    if not isinstance(ir, bytes | bytearray | memoryview):
        raise Error("the IR must be a str, or bitcode as bytes")
    with IMPORTING:
        from wavesmith.ir.bitcode.module import as_text

    return as_text(bytes(ir), file)


def _libraries(given: "Any") -> "tuple[Source, ...]":
    with IMPORTING:
        from wavesmith.ir.bitcode import is_bitcode
        from wavesmith.options import Source

    _require(isinstance(given, list | tuple), "libraries must be a list")
    sources = []
    for number, each in enumerate(given, 1):
        if isinstance(each, os.PathLike):
            try:
                with open(each, "rb") as stream:
                    data = stream.read()
            except OSError as error:
                raise Error(f"cannot read '{each}': {error.strerror}") from None
            each = Source(
                os.fspath(each), data if is_bitcode(data) else data.decode(errors="replace")
            )
        elif not isinstance(each, Source):
            _require(isinstance(each, str | bytes), "a library is text, bitcode, or a pathlib.Path")
            each = Source(f"<library {number}>", each)
        sources.append(each)
    return tuple(sources)


def checked_options(
    mcpu: str, mattr: str = "", libraries: object = (), **choices: "Any"
) -> "Options":
    """From the keywords of `compile`."""
    with IMPORTING:
        from wavesmith.options import BUDGETS, Options

    _require_target(mcpu, mattr)
    common, own = {}, []
    for name, value in choices.items():
        if name in BUDGETS and isinstance(value, Mapping):
            own += [(str(kernel), name, checked(name, each)) for kernel, each in value.items()]
        else:
            common[name] = checked(name, value)
    # A linked code object is for HSA, whatever the module says.
    target = get_target(mcpu, mattr)
    common["libraries"] = _libraries(libraries)
    return Options(target, triple=TRIPLE, kernel_budgets=tuple(sorted(own)), **common)


def checked(name: str, value: object) -> "Any":
    """The value of one option. 64.0 and NumPy's 64 become a plain 64."""
    _require(name in _CHOICES, f"there is no option '{name}'")
    allowed, wording = _CHOICES[name]
    _require(value in allowed, f"{name} must be {wording}")
    return allowed[allowed.index(value)]


@interruptible
def assemble(
    text: str,
    mcpu: str = "",
    *,
    mattr: str = "",
    include_dirs: Sequence[str] = (),
    file: str = "<string>",
) -> CodeObject:
    """Assemble and, for HSA, link. Without `mcpu`, the text names the processor."""
    with IMPORTING:
        from wavesmith.assembler.assemble import assemble_object, declared_target

    _require(isinstance(text, str), "the assembly must be a str")
    require_unicode(text, file)
    _require(not isinstance(include_dirs, str), "include_dirs must be a list of folders")
    _require_target(mcpu or "", mattr)
    target = declared_target(text, mcpu, mattr)
    relocatable = assemble_object(text, file, target, include_dirs)
    is_linked = file_system(relocatable) == HSA
    elf = linker.link([relocatable]) if is_linked else write_elf(relocatable)
    return CodeObject(elf, text=lambda: text)


def link(objects: Iterable[str | bytes], mcpu: str = "", **options: "Any") -> CodeObject:
    """Link relocatable objects, Wavesmith's or LLVM's, archives, and modules of IR.

    The modules are compiled as one, with the `options` of `compile`, for `mcpu` or their own.
    """
    _require(not isinstance(objects, str | bytes), "link takes a list of objects")
    given = [_link_input(each) for each in objects]
    with Postponed():  # not before, as the caller's iterator may wait
        with IMPORTING:
            from wavesmith.linking import Input, objects_to_link

        def options_for(ir: str) -> "Options":
            _require(bool(mcpu or stated_processor(ir)), "name the processor, as in mcpu='gfx942'")
            return checked_options(mcpu or stated_processor(ir), **options)

        inputs = [Input(f"object {n}", content) for n, content in enumerate(given, 1)]
        return load(linker.link(objects_to_link(inputs, options_for, "libraries" in options)))


def _link_input(given: "Any") -> str | bytes:
    """A str of one word is no IR, but a file's name that was given by mistake."""
    is_ir = isinstance(given, str) and len(given.split(maxsplit=1)) != 1
    return str(given) if is_ir else object_bytes(given)


def _require_target(mcpu: object, mattr: object) -> None:
    _require(isinstance(mcpu, str), "mcpu must be a str, such as 'gfx942'")
    _require(isinstance(mattr, str), "mattr must be a str, such as '+cumode,-xnack'")


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise Error(rule)
