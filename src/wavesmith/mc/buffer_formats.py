"""The `format` of a typed buffer access, in text, both ways."""

from wavesmith.lazy import cache
from wavesmith.mc.scanner import Scanner
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.target.texels import BUFFER_DATA_FORMATS, NUMBER_FORMATS, buffer_formats
from wavesmith.typed import Final

_DATA_PREFIX: Final = "BUF_DATA_FORMAT_"
_NUMBER_PREFIX: Final = "BUF_NUM_FORMAT_"
_DEFAULT_DATA: Final = 1
_DATA_NAMES: Final = [_DATA_PREFIX + name for name in BUFFER_DATA_FORMATS]


def _number_names(target: Target) -> list[str]:
    names = [_NUMBER_PREFIX + name for name in NUMBER_FORMATS[:8]]
    if target.has(Feature.SNORM_OGL_FORMAT):
        names[6] = _NUMBER_PREFIX + "SNORM_OGL"
    return names


def _unified_name(data: int, number: int) -> str:
    suffix = f"_{NUMBER_FORMATS[number]}" if data or number else ""
    return f"BUF_FMT_{BUFFER_DATA_FORMATS[data]}{suffix}"


@cache
def _unified_names(target: Target) -> list[str]:
    return [_unified_name(data, number) for data, number in buffer_formats(target)]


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
