"""Modifiers in text, both ways. Parsing one does not yet know which form it will belong to."""

from wavesmith.mc import buffer_formats, lane_patterns
from wavesmith.mc.characters import NAME, end_of
from wavesmith.mc.inst import Inst
from wavesmith.mc.scanner import Scanner
from wavesmith.target.features import Feature
from wavesmith.target.images import DIMENSIONS
from wavesmith.target.instructions import Flag
from wavesmith.target.modifiers import Modifier, Syntax
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

SYSTEM_SCOPE: Final = 3
BYPASS_HINT: Final = 3  # means something else at narrower scopes

_OUTPUT_MODIFIERS: Final = ["mul:1", "mul:2", "mul:4", "div:2"]
_SELECTS: Final = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"]
_UNUSED: Final = ["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"]
_SCOPES: Final = ["SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"]
_DIMENSION_PREFIX: Final = "SQ_RSRC_IMG_"
_CHOICES: Final = {
    Syntax.SELECT: _SELECTS,
    Syntax.UNUSED: _UNUSED,
    Syntax.SCOPE: _SCOPES,
    Syntax.MATRIX_FORMAT: ["MATRIX_FMT_" + each for each in ("FP8", "BF8", "FP6", "BF6", "FP4")],
    Syntax.SCALE_ROW: ["MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1"],
    Syntax.SCALE_FORMAT: ["MATRIX_SCALE_FMT_" + each for each in ("E8", "E5M3", "E4M3")],
}
_HINTS: Final = {
    "TH_LOAD_": ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", ""],
    "TH_STORE_": ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"],
    "TH_ATOMIC_": ["RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "", "CASCADE_NT", ""],
}

GRAPHICS_FLAGS: Final = frozenset(
    ["unorm", "da", "r128", "a16", "lwe", "d16", "done", "compr", "vm", "row_en", "high"]
)
_FLAGS: Final = " ".join(
    [
        "clamp gds idxen offen addr64 glc slc dlc scc sc0 sc1 nt lds tfe nv scale_offset",
        "matrix_a_reuse matrix_b_reuse",
        *GRAPHICS_FLAGS,
    ]
)
_NUMBERS: Final = (
    "offset0 offset1 row_mask bank_mask fi cbsz abid blgp byte_sel index_key bitop3 "
    "dmask wait_exp wait_vdst wait_va_vdst wait_vm_vsrc scale_sel"
)
# The words that start a modifier.
SYNTAX_OF_WORD: Final = {
    word: syntax
    for syntax, words in (
        (Syntax.FLAG, _FLAGS + " no" + _FLAGS.replace(" ", " no")),
        (Syntax.NUMBER, _NUMBERS),
        (Syntax.SWIZZLE, "offset inst_offset"),
        (Syntax.BITS, "op_sel op_sel_hi neg neg_lo neg_hi"),
        (Syntax.OMOD, "mul div"),
        (Syntax.SELECT, "dst_sel src0_sel src1_sel"),
        (Syntax.UNUSED, "dst_unused"),
        (Syntax.DPP_CONTROL, "quad_perm row_bcast " + " ".join(lane_patterns.DPP_CONTROLS)),
        (Syntax.DPP_CONTROL, " ".join(lane_patterns.DPP_MIRRORS)),
        (Syntax.DPP8, "dpp8"),
        (Syntax.BOUND_CONTROL, "bound_ctrl"),
        (Syntax.FORMAT, "format dfmt nfmt"),
        (Syntax.TEMPORAL_HINT, "th"),
        (Syntax.SCOPE, "scope"),
        (Syntax.DIMENSION, "dim"),
        (Syntax.MATRIX_FORMAT, "matrix_a_fmt matrix_b_fmt"),
        (Syntax.SCALE_ROW, "matrix_a_scale matrix_b_scale"),
        (Syntax.SCALE_FORMAT, "matrix_a_scale_fmt matrix_b_scale_fmt"),
    )
    for word in words.split()
}


@final
class WrittenModifier:
    """A modifier as the text gave it. A list of bits is packed with its first element lowest."""

    def __init__(self, word: str) -> None:
        self.word = word
        self.name = word  # the key in `Form.modifiers`
        self.syntax = SYNTAX_OF_WORD[word]
        self.value = 0
        self.says_bypass = False


def stands_alone(word: str) -> bool:
    """Whether this modifier is written without a colon and a value."""
    return SYNTAX_OF_WORD[word] == Syntax.FLAG or word in lane_patterns.DPP_MIRRORS


def format_modifier(modifier: Modifier, value: int, inst: Inst, target: Target) -> str:
    syntax = modifier.syntax
    if syntax == Syntax.FLAG:
        return modifier.name
    if syntax == Syntax.OMOD:
        return _OUTPUT_MODIFIERS[value]
    if syntax == Syntax.DPP_CONTROL:
        return lane_patterns.format_dpp_control(value, target)
    return f"{modifier.spelling}:{_format_value(modifier, value, inst, target)}"


def _format_value(modifier: Modifier, value: int, inst: Inst, target: Target) -> str:
    syntax = modifier.syntax
    if syntax == Syntax.HEX or (syntax == Syntax.TRUTH_TABLE and value > 10):
        return hex(value)
    if syntax == Syntax.BITS:
        return f"[{','.join([str(value >> position & 1) for position in modifier.positions])}]"
    if syntax in _CHOICES:
        return _CHOICES[syntax][value]
    if syntax == Syntax.DIMENSION:
        return _DIMENSION_PREFIX + DIMENSIONS[value].name
    if syntax == Syntax.DPP8:
        return f"[{lane_patterns.format_lanes(value, 8, 3)}]"
    if syntax == Syntax.SWIZZLE:
        return lane_patterns.format_swizzle(value, target)
    if syntax == Syntax.FORMAT:
        return buffer_formats.format_buffer_format(value, target)
    if syntax == Syntax.TEMPORAL_HINT:
        return _format_hint(value | modifier.default, inst)
    return str(value)


def _hint_prefix(flags: int) -> str:
    if flags & Flag.ATOMIC:
        return "TH_ATOMIC_"
    return "TH_STORE_" if flags & Flag.STORES else "TH_LOAD_"


def _format_hint(value: int, inst: Inst) -> str:
    flags = inst.form.instruction.flags
    prefix = _hint_prefix(flags)
    if value == BYPASS_HINT and inst.modifier("scope") == SYSTEM_SCOPE and not flags & Flag.ATOMIC:
        return prefix + "BYPASS"
    name = _HINTS[prefix][value]
    return prefix + name if name else hex(value)


def parse_modifier(scanner: Scanner, flags: int, target: Target) -> WrittenModifier:
    """The modifier that comes next, of an instruction with these flags."""
    written = WrittenModifier(scanner.word())
    word = written.word
    if word in lane_patterns.DPP_MIRRORS:
        written.name, written.value = "dpp_ctrl", lane_patterns.DPP_MIRRORS[word]
    elif written.syntax == Syntax.FLAG:
        written.name = word.removeprefix("no")
        written.value = int(written.name == word)
    else:
        scanner.expect(":")
        written.value = _parse_value(scanner, written, flags, target)
    return written


def _parse_value(scanner: Scanner, written: WrittenModifier, flags: int, target: Target) -> int:
    word, syntax = written.word, written.syntax
    if syntax in _CHOICES and scanner.peek().isdigit():
        return scanner.integer(word, 0, len(_CHOICES[syntax]) - 1)
    if syntax in _CHOICES:
        return scanner.choice(word, _CHOICES[syntax])
    if syntax == Syntax.DPP_CONTROL:
        written.name = "dpp_ctrl"
        return lane_patterns.parse_dpp_control(scanner, word, target)
    if syntax == Syntax.DIMENSION:
        return _parse_dimension(scanner)
    if syntax == Syntax.DPP8:
        return lane_patterns.parse_lanes(scanner, 8, 3)
    if syntax == Syntax.BITS:
        written.name = word.removesuffix("_lo")
        return _parse_bits(scanner, word)
    if syntax == Syntax.OMOD:
        written.name = "omod"
        return _parse_output_modifier(scanner, word)
    if syntax == Syntax.BOUND_CONTROL:
        # Where 0 sets the bit too, it names the value that a lane then reads.
        return scanner.integer(word, 0, 1) | int(target.has(Feature.BOUND_CTRL_0_SETS))
    if syntax == Syntax.FORMAT:
        written.name = "format"
        if word == "format":
            return buffer_formats.parse_buffer_format(scanner, target)
        return buffer_formats.parse_split_format(scanner, word, target)
    if syntax == Syntax.TEMPORAL_HINT:
        return _parse_hint(scanner, written, _hint_prefix(flags))
    if syntax == Syntax.SWIZZLE and scanner.accept_call("swizzle"):
        return lane_patterns.parse_swizzle(scanner, target)
    written.name, written.syntax = word.removeprefix("inst_"), Syntax.NUMBER
    return scanner.integer(word, -(1 << 32), 1 << 32)


def _parse_dimension(scanner: Scanner) -> int:
    """Without its prefix, the name starts with a digit."""
    names, start = [each.name for each in DIMENSIONS], scanner.start()
    scanner.position = end_of(scanner.text, start, NAME)
    name = scanner.text[start : scanner.position].removeprefix(_DIMENSION_PREFIX)
    if name not in names:
        raise scanner.error(f"dim must be one of {', '.join(names)}", start)
    return names.index(name)


def _parse_bits(scanner: Scanner, word: str) -> int:
    start = scanner.start()
    bits = scanner.integer_list(f"each element of {word}", 1)
    if len(bits) > 4:
        raise scanner.error(f"{word} has at most four elements", start)
    return sum([bit << index for index, bit in enumerate(bits)])


def _parse_output_modifier(scanner: Scanner, word: str) -> int:
    start = scanner.start()
    text = f"{word}:{scanner.integer(word, 1, 4)}".replace("div:1", "mul:1")
    if text not in _OUTPUT_MODIFIERS:
        raise scanner.error("the output modifiers are mul:2, mul:4 and div:2", start)
    return _OUTPUT_MODIFIERS.index(text)


def _parse_hint(scanner: Scanner, written: WrittenModifier, prefix: str) -> int:
    if scanner.peek().isdigit():
        return scanner.integer("th", 0, 7)
    word = scanner.peek_word()
    written.says_bypass = word == prefix + "BYPASS" and prefix != "TH_ATOMIC_"
    aliases = {"TH_DEFAULT": 0, "TH_ATOMIC_RT_RETURN": 1}
    if written.says_bypass or word in aliases:
        return aliases.get(scanner.word(), BYPASS_HINT)
    return scanner.choice("th", [name and prefix + name for name in _HINTS[prefix]])
