"""The numbers that the DWARF 5 standard assigns, and its encoding of integers."""

from wavesmith.typed import Final, final

ADDRESS_SIZE: Final = 8


@final
class Standard:
    """Opcodes of a line program."""

    EXTENDED: Final = 0
    COPY: Final = 1
    ADVANCE_PC: Final = 2
    ADVANCE_LINE: Final = 3
    SET_FILE: Final = 4
    SET_COLUMN: Final = 5
    NEGATE_STMT: Final = 6
    SET_BASIC_BLOCK: Final = 7
    CONST_ADD_PC: Final = 8
    FIXED_ADVANCE_PC: Final = 9
    SET_PROLOGUE_END: Final = 10
    SET_EPILOGUE_BEGIN: Final = 11
    SET_ISA: Final = 12


@final
class Extended:
    END_SEQUENCE: Final = 1
    SET_ADDRESS: Final = 2
    SET_DISCRIMINATOR: Final = 4


@final
class Content:
    """What a field of a line table's directories and files holds."""

    PATH: Final = 1
    DIRECTORY: Final = 2
    MD5: Final = 5
    SOURCE: Final = 0x2001  # LLVM's extension


@final
class Tag:
    FORMAL_PARAMETER: Final = 0x05
    COMPILE_UNIT: Final = 0x11
    INLINED_SUBROUTINE: Final = 0x1D
    SUBPROGRAM: Final = 0x2E


@final
class Attribute:
    NAME: Final = 0x03
    STMT_LIST: Final = 0x10
    LOW_PC: Final = 0x11
    HIGH_PC: Final = 0x12
    COMP_DIR: Final = 0x1B
    INLINE: Final = 0x20
    PRODUCER: Final = 0x25
    ABSTRACT_ORIGIN: Final = 0x31
    DECL_FILE: Final = 0x3A
    DECL_LINE: Final = 0x3B
    RANGES: Final = 0x55
    CALL_COLUMN: Final = 0x57
    CALL_FILE: Final = 0x58
    CALL_LINE: Final = 0x59
    LINKAGE_NAME: Final = 0x6E


@final
class Form:
    ADDR: Final = 0x01
    DATA2: Final = 0x05
    DATA4: Final = 0x06
    DATA8: Final = 0x07
    STRING: Final = 0x08
    DATA1: Final = 0x0B
    STRP: Final = 0x0E
    UDATA: Final = 0x0F
    REF4: Final = 0x13
    SEC_OFFSET: Final = 0x17
    DATA16: Final = 0x1E
    LINE_STRP: Final = 0x1F


def leb128(value: int, signed: bool = False) -> bytes:
    """Seven bits to a byte, lowest first, with the top bit set on all but the last."""
    if 0 <= value < 0x40:
        return bytes([value])
    bits = max(value, ~value).bit_length() + int(signed)
    groups = [value >> shift & 0x7F for shift in range(0, bits, 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])
