"""The modifiers that move data between lanes, in text, both ways: DPP controls and swizzles."""

from wavesmith.mc.scanner import Scanner
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final

# DPP controls: name -> the code of the lowest argument, lowest, highest, the feature needed.
DPP_CONTROLS: Final = {
    "row_shl": (0x101, 1, 15, Feature.DPP),
    "row_shr": (0x111, 1, 15, Feature.DPP),
    "row_ror": (0x121, 1, 15, Feature.DPP),
    "wave_shl": (0x130, 1, 1, Feature.DPP_WAVE_SHIFTS),
    "wave_rol": (0x134, 1, 1, Feature.DPP_WAVE_SHIFTS),
    "wave_shr": (0x138, 1, 1, Feature.DPP_WAVE_SHIFTS),
    "wave_ror": (0x13C, 1, 1, Feature.DPP_WAVE_SHIFTS),
    "row_newbcast": (0x150, 0, 15, Feature.DPP_64_BIT),
    "row_share": (0x150, 0, 15, Feature.DPP8),
    "row_xmask": (0x160, 0, 15, Feature.DPP8),
}
DPP_MIRRORS: Final = {"row_mirror": 0x140, "row_half_mirror": 0x141}
_ROW_BROADCASTS: Final = {15: 0x142, 31: 0x143}

_QUAD_PERMUTATION: Final = 0x8000
_ROTATE: Final = 0xC000
_FFT: Final = 0xE000
_LANE_BITS: Final = 0x1F
# In a swizzle's bit pattern: what each letter puts in the and, or and xor masks.
_BIT_LETTERS: Final = {"0": 0, "1": 1 << 5, "p": 1, "i": 1 | 1 << 10}
_SWIZZLES: Final = ["QUAD_PERM", "BITMASK_PERM", "BROADCAST", "SWAP", "REVERSE", "FFT", "ROTATE"]


def format_lanes(value: int, count: int, bits: int) -> str:
    return ",".join([str(value >> bits * lane & (1 << bits) - 1) for lane in range(count)])


def parse_lanes(scanner: Scanner, count: int, bits: int) -> int:
    start = scanner.start()
    lanes = scanner.integer_list("a lane", count - 1)
    if len(lanes) != count:
        raise scanner.error(f"expected {count} lanes", start)
    return sum([lane << bits * index for index, lane in enumerate(lanes)])


def format_dpp_control(value: int, target: Target) -> str:
    """The control's text, or nothing if the processor has no such control."""
    if value <= 0xFF:
        return f"quad_perm:[{format_lanes(value, 4, 2)}]"
    for name, (first, lowest, highest, feature) in DPP_CONTROLS.items():
        if first <= value <= first + highest - lowest and target.has(feature):
            return f"{name}:{value - first + lowest}"
    for name, code in DPP_MIRRORS.items():
        if value == code:
            return name
    for lane, code in _ROW_BROADCASTS.items():
        if value == code and target.has(Feature.DPP_WAVE_SHIFTS):
            return f"row_bcast:{lane}"
    return ""


def parse_dpp_control(scanner: Scanner, name: str, target: Target) -> int:
    """The control whose name and colon have just been read."""
    if name == "quad_perm":
        return parse_lanes(scanner, 4, 2)
    start = scanner.start()
    if not target.has(Feature.DPP_WAVE_SHIFTS if name == "row_bcast" else DPP_CONTROLS[name][3]):
        raise scanner.error(f"{target.name} has no {name}", start)
    if name == "row_bcast":
        lane = scanner.integer(name, 15, 31)
        if lane not in _ROW_BROADCASTS:
            raise scanner.error("row_bcast must be 15 or 31", start)
        return _ROW_BROADCASTS[lane]
    first, lowest, highest, _ = DPP_CONTROLS[name]
    return first + scanner.integer(name, lowest, highest) - lowest


def format_swizzle(value: int, target: Target) -> str:
    if value >= _ROTATE and target.has(Feature.ROTATING_SWIZZLES):
        if value >= _FFT:
            return f"swizzle(FFT,{value & _LANE_BITS})"
        return f"swizzle(ROTATE,{value >> 10 & 1},{value >> 5 & _LANE_BITS})"
    if value & 0xFF00 == _QUAD_PERMUTATION:
        return f"swizzle(QUAD_PERM,{format_lanes(value, 4, 2)})"
    return str(value) if value & _QUAD_PERMUTATION else f"swizzle({_format_masks(value)})"


def _format_masks(value: int) -> str:
    """A lane reads from `(lane & kept | set) ^ flipped`."""
    kept, set_bits, flipped = value & _LANE_BITS, value >> 5 & _LANE_BITS, value >> 10
    if kept == _LANE_BITS and set_bits == 0 and flipped.bit_count() == 1:
        return f"SWAP,{flipped}"
    if kept == _LANE_BITS and set_bits == 0 and flipped and (flipped + 1).bit_count() == 1:
        return f"REVERSE,{flipped + 1}"
    group = _LANE_BITS - kept + 1
    if group > 1 and group.bit_count() == 1 and set_bits < group and flipped == 0:
        return f"BROADCAST,{group},{set_bits}"
    from_zero, from_one = set_bits ^ flipped, (kept | set_bits) ^ flipped
    letters = ["0pi1"[(from_zero >> bit & 1) << 1 | from_one >> bit & 1] for bit in range(5)]
    return f'BITMASK_PERM,"{"".join(letters[::-1])}"'


def parse_swizzle(scanner: Scanner, target: Target) -> int:
    """What follows `swizzle(`."""
    choices = _SWIZZLES if target.has(Feature.ROTATING_SWIZZLES) else _SWIZZLES[:-2]
    mode = choices[scanner.choice("the swizzle", choices)]
    value = _parse_swizzle_arguments(scanner, mode)
    scanner.expect(")")
    return value


def _parse_swizzle_arguments(scanner: Scanner, mode: str) -> int:
    if mode == "QUAD_PERM":
        lanes = [_argument(scanner, "a lane", 3) << 2 * lane for lane in range(4)]
        return _QUAD_PERMUTATION | sum(lanes)
    if mode == "FFT":
        return _FFT | _argument(scanner, "the FFT pattern", _LANE_BITS)
    if mode == "ROTATE":
        direction = _argument(scanner, "the direction", 1)
        return _ROTATE | direction << 10 | _argument(scanner, "the distance", _LANE_BITS) << 5
    if mode == "SWAP":
        return _LANE_BITS | _group_size(scanner, 1, 16) << 10
    if mode == "REVERSE":
        return _LANE_BITS | (_group_size(scanner, 2, 32) - 1) << 10
    if mode == "BROADCAST":
        group = _group_size(scanner, 2, 32)
        return _LANE_BITS - group + 1 | _argument(scanner, "the lane", group - 1) << 5
    return _parse_bit_pattern(scanner)


def _argument(scanner: Scanner, what: str, highest: int) -> int:
    scanner.expect(",")
    return scanner.integer(what, 0, highest)


def _group_size(scanner: Scanner, lowest: int, highest: int) -> int:
    scanner.expect(",")
    start = scanner.start()
    size = scanner.integer("the group size", lowest, highest)
    if size.bit_count() != 1:
        raise scanner.error("the group size must be a power of two", start)
    return size


def _parse_bit_pattern(scanner: Scanner) -> int:
    scanner.expect(",")
    scanner.expect('"')
    value = 0
    for _ in range(5):
        letter = scanner.text[scanner.position : scanner.position + 1]
        if letter not in _BIT_LETTERS:
            raise scanner.error("the pattern must be five of the letters 0, 1, p and i")
        value = value << 1 | _BIT_LETTERS[letter]
        scanner.position += 1
    scanner.expect('"')
    return value
