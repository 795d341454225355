"""A code object, as the loader sees it. All is read from its bytes, when asked for."""

from dataclasses import dataclass, field

from wavesmith.codeobject import descriptor
from wavesmith.codeobject.descriptor import descriptor_bytes, descriptor_symbols
from wavesmith.codeobject.elf import (
    ABI_VERSION_BIAS,
    Binding,
    Home,
    ObjectFile,
    Relocation,
    RelocationType,
    Segment,
    Symbol,
    patch,
)
from wavesmith.codeobject.identity import HSA, file_system, file_target, kernel_target
from wavesmith.codeobject.metadata import KERNELS, Document, read_metadata
from wavesmith.codeobject.occupancy import largest_group, occupancy
from wavesmith.codeobject.unlinked import fill_image, place_sections
from wavesmith.errors import Error
from wavesmith.interrupts import interruptible
from wavesmith.lazy import IMPORTING, cached_property, partial
from wavesmith.target.processors import Target
from wavesmith.typed import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.codeobject.dwarf.source_map import Frame, SourceMap
    from wavesmith.codeobject.shaders import Shader

MAX_IMAGE_BYTES = 1 << 30


@dataclass(frozen=True)
class Kernel:
    """What one kernel needs of the hardware."""

    name: str
    vgprs: int
    """Per lane. Where AGPRs share the VGPRs' file, they are included."""
    sgprs: int
    agprs: int
    scratch_bytes: int
    """Per work-item."""
    lds_bytes: int
    """Per work-group, without what the launch adds."""
    occupancy: int
    """The most waves per SIMD that the registers and LDS allow."""
    target: Target = field(repr=False)
    """With this kernel's wave size and CU mode."""
    entry: int = field(repr=False)
    """The address of its first instruction."""
    descriptor_address: int = field(repr=False)
    descriptor: dict[str, int] = field(repr=False)
    """By the `.amdhsa_*` names, without that prefix."""
    metadata: Document = field(repr=False)
    """Its entry in `amdhsa.kernels`; empty if there is none."""


class CodeObject:
    """What `compile`, `assemble` and `load` give."""

    def __init__(self, elf: bytes, name: str = "", text: Callable[[], str] | None = None) -> None:
        self.elf = elf
        self.name = name
        self._text = text

    def __repr__(self) -> str:
        return f"<CodeObject for {self.target.id}: {', '.join(self.kernels) or 'no kernels'}>"

    def __reduce__(self) -> tuple[object, ...]:
        text = partial(str, self.assembly) if self._text is not None else None
        return CodeObject, (self.elf, self.name, text)

    @cached_property
    @interruptible
    def assembly(self) -> str:
        """The text that it was made from, or else its disassembly."""
        if self._text is not None:
            return self._text()
        with IMPORTING:
            from wavesmith.codeobject.disassembler import disassemble

        return disassemble(self.file)

    @cached_property
    @interruptible
    def file(self) -> ObjectFile:
        with IMPORTING:
            from wavesmith.codeobject.elf_reader import read_elf

        file = read_elf(self.elf, self.name)
        if not file.linked and file_system(file) == HSA:
            raise Error("this is a relocatable object; link it first", self.name)
        if not file.linked:
            place_sections(file)
        return file

    @cached_property
    @interruptible
    def target(self) -> Target:
        return file_target(self.file)

    @property
    def version(self) -> int:
        """The code object version."""
        return self.file.abi_version + ABI_VERSION_BIAS

    @cached_property
    @interruptible
    def metadata(self) -> Document:
        return read_metadata(self.file)

    @property
    def segments(self) -> list[Segment]:
        """The loadable ones."""
        return self.file.segments

    @cached_property
    @interruptible
    def symbols(self) -> dict[str, Symbol]:
        """Where a name is used twice, a global symbol hides a local one."""
        ordered = sorted(self.file.symbols, key=lambda symbol: symbol.binding != Binding.LOCAL)
        return {symbol.name: symbol for symbol in ordered if symbol.name}

    @cached_property
    @interruptible
    def kernels(self) -> dict[str, Kernel]:
        entries = {entry[".symbol"]: entry for entry in self.metadata.get(KERNELS, [])}
        symbols = descriptor_symbols(self.file)
        for name in sorted(entries.keys() - {symbol.name for symbol in symbols}):
            raise Error(f"the metadata names `{name}`, which is no kernel descriptor")
        kernels = [self._kernel(symbol, entries.get(symbol.name, {})) for symbol in symbols]
        return {kernel.name: kernel for kernel in kernels}

    @cached_property
    @interruptible
    def shaders(self) -> "dict[str, Shader]":
        """Of an object for PAL or Mesa. PAL's metadata has room for one in each stage."""
        with IMPORTING:
            from wavesmith.codeobject.shaders import read_shaders

        return {} if file_system(self.file) == HSA else read_shaders(self.file)

    @interruptible
    def source(self, address: int) -> "list[Frame]":
        """The file, line, column and function of the code at an address, then of each call that it
        was inlined into. Empty if the debug information does not say, or cannot be read."""
        return self._source_map.frames(address)

    @interruptible
    def parameter_names(self, kernel: str) -> list[str]:
        """One for each explicit argument, from the metadata or else from the debug information.
        It is empty where neither has one."""
        found = self.kernels[kernel]
        names = [
            each.get(".name", "")
            for each in found.metadata.get(".args", [])
            if not each[".value_kind"].startswith("hidden_")
        ]
        declared = [] if all(names) else self._source_map.parameters(found.entry)
        if len(declared) != len(names):
            return names
        return [name or other for name, other in zip(names, declared, strict=True)]

    @cached_property
    def _source_map(self) -> "SourceMap":
        with IMPORTING:
            from wavesmith.codeobject.dwarf.source_map import SourceMap

        return SourceMap(self.file)

    def image(self, base: int) -> bytearray:
        """The memory from `base` on, once the segments are loaded and relocated there."""
        size = max((segment.address + segment.size for segment in self.segments), default=0)
        if size > MAX_IMAGE_BYTES:
            raise Error(f"the code object needs {size} bytes of memory, over 1 GiB", self.name)
        image = bytearray(size)
        if not self.file.linked:
            return fill_image(self.file, image, base)
        for segment in self.segments:
            content = self.elf[segment.file_offset :][: segment.file_size]
            image[segment.address : segment.address + segment.file_size] = content
        for section in self.file.sections:
            for relocation in section.relocations:
                patch(image, section.address + relocation.offset, 8, _loaded(relocation, base))
        return image

    def _kernel(self, symbol: Symbol, entry: Document) -> Kernel:
        data = descriptor_bytes(symbol)
        settings = descriptor.decode_descriptor(data, self.target)
        target = kernel_target(self.file, settings)
        lds_bytes = settings["group_segment_fixed_size"]
        total_sgprs = descriptor.total_sgprs(settings, target)
        group_size = largest_group(entry)
        return Kernel(
            name=entry.get(".name", symbol.name.removesuffix(descriptor.DESCRIPTOR_SUFFIX)),
            vgprs=entry.get(".vgpr_count", settings["next_free_vgpr"]),
            sgprs=entry.get(".sgpr_count", total_sgprs),
            agprs=entry.get(".agpr_count", 0),
            scratch_bytes=settings["private_segment_fixed_size"],
            lds_bytes=lds_bytes,
            occupancy=occupancy(
                target, settings["next_free_vgpr"], total_sgprs, lds_bytes, group_size
            ),
            target=target,
            entry=symbol.address + descriptor.entry_distance(data),
            descriptor_address=symbol.address,
            descriptor=settings,
            metadata=entry,
        )


@interruptible
def load(elf: bytes, name: str = "") -> CodeObject:
    """Read anyone's linked code object. `name` is the file to blame in messages."""
    code = CodeObject(object_bytes(elf), name)
    try:
        _ = code.target, code.kernels
    except Error as error:
        raise Error(error.message, name) from None
    return code


def object_bytes(given: bytes) -> bytes:
    """Any buffer will do, but not a file's name."""
    try:
        return memoryview(given).tobytes()
    except TypeError:
        raise Error(f"an object is given as bytes, not as {type(given).__name__}") from None


def _loaded(relocation: Relocation, base: int) -> int:
    """The address that the loader writes."""
    symbol = relocation.symbol
    if relocation.type == RelocationType.RELATIVE64:
        return base + relocation.addend
    if relocation.type != RelocationType.ABS64 or symbol is None:
        raise Error(f"dynamic relocations of type {relocation.type} are not supported")
    if not symbol.is_defined and symbol.binding != Binding.WEAK:
        raise Error(f"the code object needs `{symbol.name}`, which it does not define")
    fixed = symbol.home == Home.ABSOLUTE or not symbol.is_defined
    return (0 if fixed else base) + symbol.address + relocation.addend
