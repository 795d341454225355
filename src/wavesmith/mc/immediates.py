"""Immediate operands in text, both ways: `hwreg(HW_REG_MODE, 0, 4)`, `vmcnt(0)` and the rest.

Each kind has its printer and its parser side by side. A plain number is always accepted, and is
what is printed for a value that no symbolic spelling would give back.
"""

from wavesmith.mc.scanner import END, Scanner
from wavesmith.target.instructions import Slot
from wavesmith.target.names import Names, names_of
from wavesmith.target.operands import Kind
from wavesmith.target.processors import Target
from wavesmith.typed import Final

_WAIT_COUNTERS: Final = ["vmcnt", "expcnt", "lgkmcnt"]
_INDEXED_OPERANDS: Final = ["SRC0", "SRC1", "SRC2", "DST"]
_DEPENDENCIES: Final = [
    *("NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4"),
    *("TRANS32_DEP_1", "TRANS32_DEP_2", "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1"),
    *("SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3"),
]
_CHANNELS: Final = ["x", "y", "z", "w"]
_PARAMETERS: Final = ["p10", "p20", "p0"]
LAST_ATTRIBUTE: Final = 32
_SKIPS: Final = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"]
# The parts of s_delay_alu: shift, mask and the names of the values.
_DELAY_PARTS: Final = {
    "instid0": (0, 0xF, _DEPENDENCIES),
    "instskip": (4, 0x7, _SKIPS),
    "instid1": (7, 0xF, _DEPENDENCIES),
}
# The fields of `{id: 1, offset: 0, size: 32}`: lowest, highest and default.
_HWREG_FIELDS: Final = {"id": (0, 63, 0), "offset": (0, 31, 0), "size": (1, 32, 32)}


def format_immediate(kind: int, value: int, target: Target) -> str:
    if kind == Kind.SIGNED_HEX:
        return hex(value)
    value &= 0xFFFF
    if kind == Kind.IMMEDIATE:
        return str(value) if value <= 64 else hex(value)
    if kind == Kind.WAITCNT:
        return _format_waitcnt(value, target)
    if kind == Kind.DELAY:
        return _format_delay(value)
    if kind == Kind.DEPCTR:
        return _format_depctr(value, target)
    if kind == Kind.HWREG:
        return _format_hwreg(value, target)
    if kind == Kind.SENDMSG:
        return _format_message(value, target)
    if kind == Kind.TARGET:
        return names_of("export", target.processor).names.get(value, f"invalid_target_{value}")
    if kind == Kind.ATTRIBUTE:
        return f"attr{value >> 2}.{_CHANNELS[value & 3]}"
    if kind == Kind.PARAMETER:
        return _PARAMETERS[value] if value < len(_PARAMETERS) else f"invalid_param_{value}"
    if kind == Kind.GPR_INDEX and value < 16:
        names = [name for bit, name in enumerate(_INDEXED_OPERANDS) if value >> bit & 1]
        return f"gpr_idx({','.join(names)})"
    return str(value) if kind in (Kind.PC_RELATIVE, Kind.ENDPGM) else hex(value)


def parse_immediate(scanner: Scanner, slot: Slot, target: Target) -> int:
    kind = slot.type.kind
    word = scanner.peek_word()
    if kind == Kind.WAITCNT and word.removesuffix("_sat") in _WAIT_COUNTERS:
        return _parse_waitcnt(scanner, target)
    if kind == Kind.DELAY and word in _DELAY_PARTS:
        return _parse_delay(scanner)
    if kind == Kind.DEPCTR and word.startswith("depctr_"):
        return _parse_depctr(scanner, target)
    if kind == Kind.HWREG and (word == "hwreg" or scanner.peek() == "{"):
        return _parse_hwreg(scanner, target)
    if kind == Kind.SENDMSG and scanner.accept_call("sendmsg"):
        return _parse_message(scanner, target)
    if kind == Kind.GPR_INDEX:
        return _parse_gpr_index(scanner)
    if kind == Kind.TARGET:
        return _parse_export_target(scanner, target)
    if kind == Kind.ATTRIBUTE:
        return _parse_attribute(scanner)
    if kind == Kind.PARAMETER:
        return scanner.choice("the parameter", _PARAMETERS)
    if kind == Kind.VERSION:
        for name, value in names_of("version", target.processor).values.items():
            scanner.scope.constants.setdefault(name, value)
    mask = slot.field.mask
    if kind == Kind.SIGNED_HEX:
        return scanner.integer("the offset", ~(mask >> 1), mask >> 1)
    lowest = 0 if kind in (Kind.HWREG, Kind.SENDMSG, Kind.ENDPGM) else ~(mask >> 1)
    return scanner.integer("the immediate", lowest, mask) & mask


def _named_value(scanner: Scanner, what: str, names: Names, highest: int) -> int:
    word = scanner.peek_word()
    if word in names.values:
        return names.values[scanner.word()]
    if word in names.elsewhere:
        raise scanner.error(f"this processor has no {word}")
    return scanner.integer(what, 0, highest)


def _more_counters(scanner: Scanner) -> bool:
    return scanner.accept("&") or scanner.accept(",") or scanner.peek() != END


def _format_waitcnt(value: int, target: Target) -> str:
    waits = target.waits
    counts = list(waits.unpack(value))
    shown = [index for index in range(3) if counts[index] != waits.fields[index].mask]
    return " ".join([f"{_WAIT_COUNTERS[index]}({counts[index]})" for index in shown or [0, 1, 2]])


def _parse_waitcnt(scanner: Scanner, target: Target) -> int:
    counts = [field.mask for field in target.waits.fields]
    while True:
        name = scanner.peek_word().removesuffix("_sat")
        if name not in _WAIT_COUNTERS:
            raise scanner.error("expected vmcnt, expcnt or lgkmcnt")
        index = _WAIT_COUNTERS.index(name)
        saturates = scanner.word() != name
        scanner.expect("(")
        highest = 1 << 63 if saturates else target.waits.fields[index].mask
        counts[index] = scanner.integer(name, 0, highest)
        scanner.expect(")")
        if not _more_counters(scanner):
            return target.waits.pack(counts[0], counts[1], counts[2])


def _format_depctr(value: int, target: Target) -> str:
    masks = names_of("depctr", target.processor).values
    if value & ~sum(masks.values()):
        return hex(value)
    shown = [name for name, mask in masks.items() if value & mask != mask] or list(masks)
    counts = [(value & masks[name]) // (masks[name] & -masks[name]) for name in shown]
    return " ".join([f"{name}({count})" for name, count in zip(shown, counts, strict=True)])


def _parse_depctr(scanner: Scanner, target: Target) -> int:
    masks = dict(names_of("depctr", target.processor).values)
    value = sum(masks.values())
    while True:
        name = list(masks)[scanner.choice("the counter", list(masks))]
        mask = masks.pop(name)
        unit = mask & -mask
        scanner.expect("(")
        value = value & ~mask | scanner.integer(name, 0, mask // unit) * unit
        scanner.expect(")")
        if not _more_counters(scanner):
            return value


def _format_delay(value: int) -> str:
    parts = []
    for name, (shift, mask, choices) in _DELAY_PARTS.items():
        choice = value >> shift & mask
        if choice >= len(choices) or value >> 11:
            return hex(value)
        if choice:
            parts.append(f"{name}({choices[choice]})")
    return " | ".join(parts) or "0"


def _parse_delay(scanner: Scanner) -> int:
    value = 0
    while True:
        name = list(_DELAY_PARTS)[scanner.choice("the field", list(_DELAY_PARTS))]
        shift, _, choices = _DELAY_PARTS[name]
        scanner.expect("(")
        value |= scanner.choice(name, choices) << shift
        scanner.expect(")")
        if not scanner.accept("|"):
            return value


def _format_hwreg(value: int, target: Target) -> str:
    number, offset, size = value & 63, value >> 6 & 31, (value >> 11) + 1
    name = names_of("hwreg", target.processor).names.get(number, str(number))
    return f"hwreg({name})" if offset == 0 and size == 32 else f"hwreg({name}, {offset}, {size})"


def _parse_hwreg(scanner: Scanner, target: Target) -> int:
    fields = {name: default for name, (_, _, default) in _HWREG_FIELDS.items()}
    if scanner.accept_call("hwreg"):
        names = names_of("hwreg", target.processor)
        fields["id"] = _named_value(scanner, "the hardware register", names, 63)
        if scanner.accept(","):
            fields["offset"] = scanner.integer("the bit offset", 0, 31)
            scanner.expect(",")
            fields["size"] = scanner.integer("the width", 1, 32)
        scanner.expect(")")
    else:
        _parse_hwreg_fields(scanner, fields)
    return fields["id"] | fields["offset"] << 6 | (fields["size"] - 1) << 11


def _parse_hwreg_fields(scanner: Scanner, fields: dict[str, int]) -> None:
    scanner.expect("{")
    remaining = list(_HWREG_FIELDS)
    while True:
        name = remaining.pop(scanner.choice("the field", remaining))
        scanner.expect(":")
        fields[name] = scanner.integer(name, _HWREG_FIELDS[name][0], _HWREG_FIELDS[name][1])
        if not scanner.accept(","):
            scanner.expect("}")
            return


def _takes_stream(message: str, operation: int) -> bool:
    return message.startswith("MSG_GS") and operation != 0


def _format_message(value: int, target: Target) -> str:
    number, operation, stream = value & target.max_message, value >> 4 & 7, value >> 8 & 3
    if target.max_message > 0xF:  # the number has taken the operation's bits
        operation = stream = 0
    if value != number | operation << 4 | stream << 8:
        return str(value)
    message = names_of("message", target.processor).names.get(number, "")
    operations = names_of(message, target.processor).names
    if message and not operations and value == number:
        return f"sendmsg({message})"
    if operation in operations and _takes_stream(message, operation):
        return f"sendmsg({message}, {operations[operation]}, {stream})"
    if operation in operations and stream == 0:
        return f"sendmsg({message}, {operations[operation]})"
    return f"sendmsg({number}, {operation}, {stream})"


def _parse_message(scanner: Scanner, target: Target) -> int:
    """A message given by name must have the operation and stream that suit it."""
    messages = names_of("message", target.processor)
    start = scanner.start()
    by_name = scanner.peek_word() in messages.values
    number = _named_value(scanner, "the message", messages, target.max_message)
    message = messages.names.get(number, "")
    operations = names_of(message, target.processor)
    operation = _named_value(scanner, "the operation", operations, 7) if scanner.accept(",") else -1
    stream = scanner.integer("the stream", 0, 3) if scanner.accept(",") else -1
    scanner.expect(")")
    if by_name and operation not in (operations.names or {-1: ""}):
        needed = "one of " + ", ".join(operations.values) if operations.names else "no operation"
        raise scanner.error(f"{message} takes {needed}", start)
    if by_name and stream >= 0 and not _takes_stream(message, operation):
        raise scanner.error(f"this operation of {message} takes no stream", start)
    return number | max(operation, 0) << 4 | max(stream, 0) << 8


def _parse_export_target(scanner: Scanner, target: Target) -> int:
    names, word = names_of("export", target.processor), scanner.peek_word()
    if word not in names.values:
        problem = f"{target.name} has no export target {word}"
        raise scanner.error(problem if word else "expected an export target, such as mrt0")
    return names.values[scanner.word()]


def _parse_attribute(scanner: Scanner) -> int:
    start = scanner.start()
    name, _, channel = scanner.word().partition(".")
    digits = name[4:]
    if not (name[:4] == "attr" and digits.isdecimal() and channel in _CHANNELS):
        raise scanner.error("expected an attribute and its channel, such as attr0.x", start)
    if len(digits) > 8 or int(digits) > LAST_ATTRIBUTE:
        raise scanner.error(f"the last attribute is attr{LAST_ATTRIBUTE}", start)
    return int(digits) << 2 | _CHANNELS.index(channel)


def _parse_gpr_index(scanner: Scanner) -> int:
    if not scanner.accept_call("gpr_idx"):
        return scanner.integer("the index mode", 0, 15)
    value = 0
    while not scanner.accept(")"):
        if value:
            scanner.expect(",")
        start = scanner.start()
        bit = 1 << scanner.choice("the indexed operand", _INDEXED_OPERANDS)
        if value & bit:
            raise scanner.error("this operand is named twice", start)
        value |= bit
    return value
