"""The `format` of a typed buffer access, in text, both ways.

Up to GFX9 it is a data format and a number format side by side. From GFX10 it is an index into
the list of the pairs that exist.
"""

from wavesmith.lazy import cache
from wavesmith.mc.scanner import Scanner
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_DATA_PREFIX: Final = "BUF_DATA_FORMAT_"
_NUMBER_PREFIX: Final = "BUF_NUM_FORMAT_"
_DEFAULT_DATA: Final = 1
_NUMBERS: Final = ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"]
# Each data format, with the indices of the number formats that it pairs with on GFX10 and GFX11.
_DATA_FORMATS: Final = [
    ("INVALID", "", ""),
    ("8", "012345", "012345"),
    ("16", "0123457", "0123457"),
    ("8_8", "012345", "012345"),
    ("32", "457", "457"),
    ("16_16", "0123457", "0123457"),
    ("10_11_11", "0123457", "7"),
    ("11_11_10", "0123457", "7"),
    ("10_10_10_2", "012345", "0145"),
    ("2_10_10_10", "012345", "012345"),
    ("8_8_8_8", "012345", "012345"),
    ("32_32", "457", "457"),
    ("16_16_16_16", "0123457", "0123457"),
    ("32_32_32", "457", "457"),
    ("32_32_32_32", "457", "457"),
    ("RESERVED_15", "", ""),
]
_DATA_NAMES: Final = [_DATA_PREFIX + name for name, _, _ in _DATA_FORMATS]


def _number_names(target: Target) -> list[str]:
    names = [_NUMBER_PREFIX + name for name in _NUMBERS]
    if target.has(Feature.SNORM_OGL_FORMAT):
        names[6] = _NUMBER_PREFIX + "SNORM_OGL"
    return names


def _unified_name(data: int, number: int) -> str:
    suffix = f"_{_NUMBERS[number]}" if data or number else ""
    return f"BUF_FMT_{_DATA_FORMATS[data][0]}{suffix}"


@cache
def _unified_names(target: Target) -> list[str]:
    names = [_unified_name(0, 0)]
    for data, (_, more, fewer) in enumerate(_DATA_FORMATS):
        numbers = fewer if target.has(Feature.FEWER_PACKED_FORMATS) else more
        names += [_unified_name(data, int(digit)) for digit in numbers]
    return names


def format_buffer_format(value: int, target: Target) -> str:
    if target.has(Feature.UNIFIED_FORMATS):
        names = _unified_names(target)
        return f"[{names[value]}]" if value < len(names) else str(value)
    data, number = value & 0xF, value >> 4
    parts = [] if data == _DEFAULT_DATA else [_DATA_NAMES[data]]
    if number:
        parts.append(_number_names(target)[number])
    return f"[{','.join(parts)}]"


def parse_buffer_format(scanner: Scanner, target: Target) -> int:
    """What follows `format:`."""
    if not scanner.accept("["):
        return scanner.integer("the format", 0, 127)
    start = scanner.start()
    if not target.has(Feature.UNIFIED_FORMATS):
        data, number = _parse_pair(scanner, target)
        value = data | number << 4
    else:
        is_pair = not scanner.peek_word().startswith("BUF_FMT_")
        name = _unified_name(*_parse_pair(scanner, target)) if is_pair else scanner.word()
        if name not in _unified_names(target):
            raise scanner.error(f"{target.name} has no format {name}", start)
        value = _unified_names(target).index(name)
    scanner.expect("]")
    return value


def _parse_pair(scanner: Scanner, target: Target) -> tuple[int, int]:
    data = number = -1
    while data < 0 or number < 0:
        if number >= 0 or (data < 0 and not scanner.peek_word().startswith(_NUMBER_PREFIX)):
            data = scanner.choice("the data format", _DATA_NAMES)
        else:
            number = scanner.choice("the number format", _number_names(target))
        if min(data, number) >= 0 or not scanner.accept(","):
            break
    return _DEFAULT_DATA if data < 0 else data, max(number, 0)


def parse_split_format(scanner: Scanner, first: str, target: Target) -> int:
    """The old spelling `dfmt:4, nfmt:7`, whose `first` name and colon have just been read."""
    if target.has(Feature.UNIFIED_FORMATS):
        raise scanner.error(f"{target.name} has no {first}; write format:[...]")
    highest = {"dfmt": 15, "nfmt": 7}
    values = {"dfmt": _DEFAULT_DATA, "nfmt": 0, first: scanner.integer(first, 0, highest[first])}
    second = "nfmt" if first == "dfmt" else "dfmt"
    scanner.accept(",")
    if scanner.peek_word() == second:
        scanner.word()
        scanner.expect(":")
        values[second] = scanner.integer(second, 0, highest[second])
    return values["dfmt"] | values["nfmt"] << 4
