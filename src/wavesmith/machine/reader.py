"""Read machine IR from the text that `printer` writes, one line at a time."""

import re

from wavesmith.errors import Error
from wavesmith.ir.locations import Locations, Position
from wavesmith.ir.values import Access
from wavesmith.lazy import IMPORTING
from wavesmith.machine import code, syntax
from wavesmith.machine.code import UNASSIGNED, Block, MachineFunction, Operand, Operation
from wavesmith.machine.printer import implied_preds
from wavesmith.target import registers
from wavesmith.target.instructions import Flag, Form
from wavesmith.target.processors import Target, get_target
from wavesmith.target.registers import BANK_OF, EXEC, HALF, M0, VGPR_COUNT, ZERO, Bank
from wavesmith.typed import Final, final

_STRING: Final = r'"(?:[^"\\]|\\.)*"'
_WORD: Final = rf"(?:{_STRING}|\([^)]*\)|,(?=\S)|[^\s,;])+|;.*"
_VIRTUAL: Final = r"%([svawc])(\d{1,7})"
_TUPLE: Final = r"([a-z_]+?)(?:(\d{1,4})|\[(\d{1,4}):(\d{1,4})\])"
_NUMBER: Final = r"-?\d{1,20}"
_EDGES: Final = ("succs", "lane_succs", "preds", "lane_preds")
_MAX_REGISTERS: Final = 1 << 22
# The least and the most of the numbers that passes count to, or index tables with.
_RANGES: Final = {
    "max_sgprs": (1, 128),
    "max_vgprs": (1, VGPR_COUNT),
    "max_waves": (1, 64),
    "frame_bytes": (0, 1 << 32),
    "frame_align": (1, 1 << 32),
    "frame_start": (0, 1 << 32),
    "preloaded_dwords": (0, 32),
    "doubtful_waves": (0, 64),
    "group_size": (1, 1024),
    "registers": (0, _MAX_REGISTERS),
    "spill_slots": (0, _MAX_REGISTERS),
    "depth": (0, 1 << 16),
    "space": (0, 1 << 24),
    "bits": (0, 1 << 24),
    "align": (0, 1 << 32),
    "ordering": (0, 15),
    "scope": (0, 4),
}


def is_machine_text(text: str) -> bool:
    return re.match(rf"\ufeff?(?:\s|;[^\n]*\n)*{syntax.HEADER}\b", text) is not None


def read_functions(
    text: str, file: str, target: Target, locations: Locations | None = None
) -> list[MachineFunction]:
    """The operations' source locations are put in `locations`."""
    if not is_machine_text(text):
        raise Error(f"machine IR starts with `{syntax.HEADER} {syntax.VERSION}`", file, 1, 1)
    reader = _Reader(target, locations or Locations())
    try:
        for reader.line, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
            words = [word for word in re.findall(_WORD, line) if word[0] != ";"]
            if words:
                reader.read(words)
        reader.end_function()
    except Error as error:
        raise Error(error.message, file, reader.line, 1) from None
    return reader.functions


def _number(text: str) -> int:
    if not re.fullmatch(_NUMBER, text, re.ASCII):
        raise Error(f"expected a number, not `{text}`")
    return int(text)


def _bounded(name: str, text: str) -> int:
    number, (least, most) = _number(text), _RANGES[name]
    if not least <= number <= most:
        raise Error(f"`{name}` must be from {least} to {most}")
    return number


def _string(text: str) -> str:
    with IMPORTING:
        import json

    try:
        if re.fullmatch(_STRING, text):
            return str(json.loads(text))
    except ValueError:
        pass
    raise Error(f"expected a string in double quotes, not `{text}`")


def _register(text: str, target: Target) -> tuple[int, int]:
    """The place and the size of a physical register or tuple."""
    for place, name in registers.SINGLE_NAMES.items():
        if text in (name, f"{name}[0:1]"):
            return place, 0 if BANK_OF[place] & (Bank.OFF | Bank.NULL) else 1 + (text != name)
    for place, name in registers.PAIR_NAMES.items():
        halves = {name: (place, 2), f"{name}_lo": (place, 1), f"{name}_hi": (place + 1, 1)}
        if text in halves:
            return halves[text]
    found = re.fullmatch(_TUPLE, text, re.ASCII)
    for prefix, start, count in registers.FILES.values():
        if found is not None and found[1] == prefix:
            first, last = int(found[2] or found[3]), int(found[2] or found[4])
            if first <= last < (target.addressable_vgprs if prefix == "v" else count):
                return start + first, last + 1 - first
    raise Error(f"`{text}` is no register")


def _place_set(text: str, target: Target) -> int:
    places = 0
    for name in text.split(","):
        place, size = _register(name, target)
        places |= (1 << size) - 1 << place
    return places


def _access(text: str) -> Access:
    words = text.split(",")
    count = len(syntax.ACCESS_NUMBERS)
    if len(words) < count or not set(words[count:]) <= set(syntax.ACCESS_SWITCHES):
        raise Error(f"an access is {','.join(syntax.ACCESS_NUMBERS)}, and then its switches")
    access = Access(0, 0, 0)
    for name, word in zip(syntax.ACCESS_NUMBERS, words, strict=False):
        setattr(access, name, _bounded(name, word))
    for name in words[count:]:
        setattr(access, name, True)
    return access


@final
class _Reader:
    def __init__(self, target: Target, locations: Locations) -> None:
        self.target = target
        self.locations = locations
        self.functions: list[MachineFunction] = []
        self.line = 0
        self.blocks: dict[str, Block] = {}  # those that have been named so far
        self.first_named: dict[str, int] = {}  # the line, until the block is defined
        self.edges: list[dict[str, list[Block]]] = []

    @property
    def function(self) -> MachineFunction:
        if not self.functions:
            raise Error("expected `kernel` or `function`")
        return self.functions[-1]

    def read(self, words: list[str]) -> None:
        first = words[0]
        if first == syntax.HEADER:
            if words[1:] != [str(syntax.VERSION)]:
                raise Error(f"only version {syntax.VERSION} of machine IR can be read")
        elif first == "mattr" and len(words) == 2:
            self.target = get_target(self.target.name, words[1])
        elif first in ("kernel", "function") and len(words) == 2:
            self.end_function()
            self.functions.append(
                MachineFunction(_string(words[1]), self.target, first == "kernel")
            )
        elif first.startswith(".") and len(words) == 2:
            self._setting(first[1:], words[1])
        elif first.endswith(":"):
            self._heading(first[:-1], words[1:])
        elif not self.function.blocks:
            raise Error("expected a block, such as `bb0:`")
        else:
            self._operation(words)

    def end_function(self) -> None:
        if not self.functions:
            return
        for name, line in self.first_named.items():
            self.line = line
            raise Error(f"{name} is not defined")
        function = self.function
        if not function.blocks:
            raise Error(f"'{function.name}' has no blocks")
        for block, edges in zip(function.blocks, self.edges, strict=True):
            block.succs = edges.get("succs", [])
            block.lane_succs = edges.get("lane_succs", list(block.succs))
        linear, logical = implied_preds(function, False), implied_preds(function, True)
        for block, edges in zip(function.blocks, self.edges, strict=True):
            block.preds = edges.get("preds", linear[block.index])
            block.lane_preds = edges.get("lane_preds", logical[block.index])
        self.blocks, self.edges = {}, []

    def _setting(self, name: str, text: str) -> None:
        value: object
        if name in syntax.NUMBERS:
            value = _bounded(name, text)
        elif name in syntax.SWITCHES:
            value = _number(text) != 0
        elif name in syntax.PLACES:
            value = _register(text, self.target)[0]
        elif name in syntax.PLACE_LISTS:
            value = [_register(word, self.target)[0] for word in text.split(",")]
        elif name in syntax.PLACE_SETS:
            value = _place_set(text, self.target)
        elif name == "spill_slots" and text.count(",") == 2:
            value = [_bounded(name, word) for word in text.split(",")]
        elif name == "registers":  # those that are not mentioned keep their numbers taken
            banks = self.function.banks
            name, value = "banks", banks + [code.CONDITION] * (_bounded(name, text) - len(banks))
        elif name == "inputs":
            value = text.split(",")
        else:
            raise Error(f"unknown setting `.{name} {text}`")
        setattr(self.function, name, value)

    def _block(self, name: str) -> Block:
        if name not in self.blocks:
            self.blocks[name] = Block(-1, 0)
            self.first_named[name] = self.line
        return self.blocks[name]

    def _heading(self, name: str, words: list[str]) -> None:
        block = self._block(name)
        if self.first_named.pop(name, 0) == 0:
            raise Error(f"{name} is defined twice")
        block.index = len(self.function.blocks)
        self.function.blocks.append(block)
        self.edges.append({})
        for word in words:
            key, _, text = word.partition("=")
            if key == "depth":
                block.depth = _bounded(key, text)
            elif key in _EDGES:
                self.edges[-1][key] = [self._block(each) for each in text.split(",") if each]
            else:
                raise Error(f"a block has no `{key}`")

    def _operation(self, words: list[str]) -> None:
        split = words.index("=") + 1 if "=" in words[:-1] else 0
        name = words[split]
        results = [self._operand(word) for word in words[: max(split - 1, 0)]]
        if name in code.KIND_NAMES:
            operation = Operation(code.KIND_NAMES.index(name), results, [])
        else:
            operation = code.instruction(self._form(name), results, [])
        operation.line = self.line
        operation.modifiers = {}
        spilled = words[-1] == "spilled"
        for word in words[split + 1 : len(words) - spilled]:
            if not self._detail(operation, word):
                operation.sources.append(self._operand(word))
        for result in results:
            operation.flags |= {EXEC: Flag.WRITES_EXEC, M0: Flag.WRITES_M0}.get(result.place, 0)
        block = self.function.blocks[-1]
        if operation.kind != code.PHI:
            block.operations.append(operation)
        else:
            (block.memory_phis if spilled else block.phis).append(operation)

    def _form(self, text: str) -> Form:
        form = None
        if "::" in text:
            first, second = [self.target.instruction(name) for name in text.split("::", 1)]
            form = self.target.dual(first, second) if first and second else None
        else:
            plain, _, count = text.partition(syntax.NSA_SUFFIX)
            name, dot, suffix = plain.partition(".")
            instruction = self.target.instruction(name)
            if instruction is not None and dot + suffix in syntax.VARIANT_SUFFIXES:
                variant = syntax.VARIANT_SUFFIXES.index(dot + suffix)
                form = instruction.form(variant, _number(count or "0"))
        if form is None:
            raise Error(f"{self.target.name} has no `{text}`")
        return form

    def _detail(self, operation: Operation, word: str) -> bool:
        """Say whether the word is something other than an operand."""
        key, equals, text = word.partition("=")
        modifier = re.fullmatch(rf"(\w+):({_NUMBER})", word)
        if word.startswith('"'):
            operation.symbol = _string(word)
        elif word in syntax.FLAGS:
            operation.flags |= syntax.FLAGS[word]
        elif word == "verbatim":
            operation.verbatim = True
        elif modifier is not None:
            operation.modifiers[modifier[1]] = _number(modifier[2])
        elif equals:
            self._field(operation, key, text)
        else:
            return False
        return True

    def _field(self, operation: Operation, key: str, text: str) -> None:
        if key == "ties":
            operation.ties = [_number(word) for word in text.split(",")]
        elif key in ("partner", "number", "sequence"):
            setattr(operation, key, _number(text))
        elif key == "dead" and text.count(",") + 1 == len(operation.results + operation.sources):
            for position, word in enumerate(text.split(",")):
                (operation.results + operation.sources)[position].dead = _number(word)
        elif key == "at" and text.count(":") > 1:
            line, column, file = text.split(":", 2)
            place = Position(_string(file), _number(line), _number(column))
            self.locations.add(self.line, place)
        elif key == "target":
            operation.target = self._block(text)
        elif key == "clobbers":
            operation.clobbers = _place_set(text, self.target)
        elif key == "access":
            operation.access = _access(text)
        elif key == "note" and operation.access is not None:
            operation.access.notes.append(_string(text))
        else:
            raise Error(f"an operation has no `{key}`")

    def _operand(self, word: str) -> Operand:
        if word[0] in "%(":
            return self._virtual(word)
        if word[0] == "#":
            return code.immediate(_number(word[1:]))
        if word in syntax.FLOAT_CONSTANTS:
            return code.immediate(HALF + syntax.FLOAT_CONSTANTS.index(word))
        if re.fullmatch("0x[0-9a-f]{1,8}", word):
            return code.literal(int(word, 16))
        if not re.fullmatch(_NUMBER, word):
            return code.physical(*_register(word, self.target))
        number = _number(word)
        if not -16 <= number <= 64:
            raise Error(f"{number} is no inline constant; write a literal in hexadecimal")
        return code.immediate(ZERO + number if number >= 0 else ZERO + 64 - number)

    def _virtual(self, word: str) -> Operand:
        names, _, where = word.partition("@")
        numbers = []
        banks = self.function.banks
        bank = code.NO_BANK
        for name in names.strip("()").split() or [names]:
            found = re.fullmatch(_VIRTUAL, name, re.ASCII)
            if found is None or int(found[2]) >= _MAX_REGISTERS:
                raise Error(f"`{name}` is no virtual register")
            number, own = int(found[2]), syntax.BANK_LETTERS.index(found[1])
            banks += [code.CONDITION] * (number + 1 - len(banks))
            if bank not in (own, code.NO_BANK):
                raise Error(f"the registers of {names} are in different banks")
            banks[number] = bank = own
            numbers.append(number)
        place, size = _register(where, self.target) if where else (UNASSIGNED, len(numbers))
        if size != len(numbers):
            raise Error(f"{names} does not fill {where}")
        return code.virtual(numbers, bank, place)
