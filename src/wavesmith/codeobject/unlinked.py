"""Loading a relocatable object as a graphics driver does: one section after another."""

from wavesmith.codeobject import elf
from wavesmith.codeobject.elf import ObjectFile, SectionFlag, Segment, SegmentFlag, SegmentType
from wavesmith.errors import Error


def place_sections(file: ObjectFile) -> None:
    """Each becomes a segment."""
    end = 0
    for section in [each for each in file.sections if each.flags & SectionFlag.ALLOC]:
        section.address = elf.align_up(end, section.alignment)
        end = section.address + section.size
        flags = SegmentFlag.READ | SegmentFlag.WRITE * bool(section.flags & SectionFlag.WRITE)
        flags |= SegmentFlag.EXECUTE * bool(section.flags & SectionFlag.EXECUTE)
        file.segments.append(Segment(SegmentType.LOAD, flags, 0, section.address))
        file.segments[-1].size = section.size


def fill_image(file: ObjectFile, image: bytearray, base: int) -> bytearray:
    for section in [each for each in file.sections if each.flags & SectionFlag.ALLOC]:
        image[section.address : section.address + len(section.data)] = section.data
        for relocation in section.relocations:
            symbol, formula = relocation.symbol, elf.FORMULAS.get(relocation.type)
            if symbol is None or formula is None or formula.through_got or formula.size < 4:
                raise Error(f"relocations of type {relocation.type} need a linker")
            if symbol.section is None and symbol.home != elf.Home.ABSOLUTE:
                raise Error(f"the code object needs `{symbol.name}`, which it does not define")
            place = section.address + relocation.offset
            value = symbol.address + relocation.addend + (0 if symbol.section is None else base)
            value -= base + place if formula.relative else 0
            elf.patch(image, place, formula.size, value >> formula.shift)
    return image
