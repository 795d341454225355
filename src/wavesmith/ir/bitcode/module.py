"""A module of bitcode as text: all of it, or only what some of its symbols need."""

import re
import struct

from wavesmith.errors import Error
from wavesmith.ir.bitcode import MAGIC, WRAPPED, words
from wavesmith.ir.bitcode import type_table as types
from wavesmith.ir.bitcode.attribute_table import RESULT, AttributeTable
from wavesmith.ir.bitcode.body import Body, Context, alignment
from wavesmith.ir.bitcode.metadata_table import MetadataTable
from wavesmith.ir.bitcode.stream import Block, Record, Stream, characters, damaged, unknown
from wavesmith.ir.bitcode.type_table import TypeTable
from wavesmith.ir.bitcode.value_table import ValueTable
from wavesmith.ir.excerpts import FROM_BITCODE
from wavesmith.ir.quoting import quoted_bytes, quoted_name
from wavesmith.ir.syntax.tokens import MAX_CHARACTERS
from wavesmith.ir.values import LOCAL_LINKAGES
from wavesmith.typed import Final, final

# The kinds of blocks.
_MODULE: Final = 8
_ATTRIBUTE_LISTS: Final = 9
_ATTRIBUTE_GROUPS: Final = 10
_CONSTANTS: Final = 11
_BODY: Final = 12
_IDENTIFICATION: Final = 13
_NAMES: Final = 14
_METADATA: Final = 15
_ATTACHMENTS: Final = 16
_TYPES: Final = 17
_BUNDLE_TAGS: Final = 21
_METADATA_KINDS: Final = 22
_STRING_TABLE: Final = 23
_SYNC_SCOPES: Final = 26
# A module's records.
_VERSION: Final = 1
_LAYOUT: Final = 3
_ASSEMBLY: Final = 4
_SECTION: Final = 5
_VARIABLE: Final = 7
_FUNCTION: Final = 8
_ALIAS: Final = 14
_IFUNC: Final = 18
_HEADINGS: Final = {16: "source_filename =", _LAYOUT: "target datalayout =", 2: "target triple ="}
# The fields of each kind of symbol, after the place and the length of its name.
_FIELDS: Final = {
    _VARIABLE: """type bits initial linkage align section visibility thread_local -
        externally_initialized - - - - - partition - code_model""",
    _ALIAS: "type space target linkage visibility - thread_local - - - partition",
    _IFUNC: "type space target linkage visibility",
    _FUNCTION: """type convention declared linkage attributes align section visibility gc - prologue
        - - prefix - - space - partition""",
}
_PASSED_ON: Final = ("thread_local", "gc", "prologue", "prefix", "partition", "code_model")


def as_text(content: str | bytes, file: str) -> str:
    """Text stays as it is."""
    if isinstance(content, str):
        return content
    bitcode = Bitcode(content, file)
    bitcode.take(None)
    return bitcode.text()


def producer(data: bytes) -> str:
    """Such as LLVM15.0.6, or nothing if it does not say."""
    try:
        stream = Stream(data)
        blocks = [each for each in stream.top_blocks() if each.kind == _IDENTIFICATION]
        return characters(stream.read(blocks[0]).records[0].fields).decode("latin-1")
    except (LookupError, Error):
        return ""


@final
class _Symbol:
    def __init__(self, record: Record, strings: bytes) -> None:
        self.code = record.code
        start, size = record.fields[0], record.fields[1]
        self.name = strings[start : start + size]
        self.fields = dict(zip(_FIELDS[self.code].split(), record.fields[2:], strict=False))
        self.body: Block | None = None
        self.lines: list[str] = []

    def field(self, name: str) -> int:
        return self.fields.get(name, 0)

    @property
    def space(self) -> int:
        return self.field("bits") >> 2 if self.code == _VARIABLE else self.field("space")

    @property
    def is_defined(self) -> bool:
        return bool(self.field("initial")) if self.code == _VARIABLE else not self.field("declared")

    @property
    def linkage(self) -> str:
        return words.LINKAGES.at(self.field("linkage"))


@final
class Bitcode:
    """Every index comes from the file, so one that leads nowhere means that it is damaged."""

    def __init__(self, data: bytes, file: str) -> None:
        self.file = file
        try:
            self._module = _Module(data)
        except (LookupError, struct.error, Error) as error:
            raise self._fault(error) from None

    def _fault(self, error: Exception) -> Error:
        known = (
            error if isinstance(error, Error) else damaged("a record is short, or leads nowhere")
        )
        return Error(known.message, self.file)

    def take(self, names: list[str] | None) -> list[str]:
        """Add these symbols to the text, or all. Gives the names that it now also refers to."""
        try:
            return self._module.take(names)
        except (LookupError, Error) as error:
            raise self._fault(error) from None

    def text(self) -> str:
        return self._module.text()

    def symbols(self) -> dict[bytes, bool]:
        """Whether each is defined."""
        return {symbol.name: symbol.is_defined for symbol in self._module.symbols}


@final
class _Module:
    def __init__(self, data: bytes) -> None:
        if data.startswith(WRAPPED):
            start, size = struct.unpack_from("<8xII", data)
            data = data[start : start + size]
        if not data.startswith(MAGIC):
            raise Error("these bytes are not bitcode; IR text must be a str")
        stream = self.stream = Stream(data)
        file = Block(-1, 0, 0)
        file.blocks = stream.top_blocks()
        places = [each for each in file.blocks if each.kind == _MODULE]
        if len(places) != 1:
            raise unknown("several modules in a file") if places else damaged("it has no module")
        block = self.block = stream.read(places[0])
        if [each.fields for each in block.records if each.code == _VERSION] != [[2]]:
            raise unknown("a module from before LLVM 5, or in a later version of the format")
        stream.read_common_abbreviations(block)
        self.types = TypeTable(stream.records(block, _TYPES))
        self.values = ValueTable(self.types, min(MAX_CHARACTERS, (1 << 24) + 1024 * len(data)))
        self.metadata = MetadataTable(self.values, stream.records(block, _METADATA_KINDS))
        groups, lists = (
            stream.records(block, _ATTRIBUTE_GROUPS),
            stream.records(block, _ATTRIBUTE_LISTS),
        )
        self.context = Context(AttributeTable(groups, lists, self.types), self.metadata)
        self.context.bundles = _strings(stream.records(block, _BUNDLE_TAGS))
        self.context.scopes = _strings(stream.records(block, _SYNC_SCOPES)) or self.context.scopes
        for space in re.findall(rb"(?:^|-)A(\d{1,8})", b"".join(self._texts(_LAYOUT))):
            self.context.stack_space = int(space)
        self.sections = self._texts(_SECTION)
        strings = b"".join([each.blob for each in stream.records(file, _STRING_TABLE)])
        self.symbols = [_Symbol(each, strings) for each in block.records if each.code in _FIELDS]
        self.exported: dict[str, int] = {}
        self._number_symbols()
        self.values.add_constants(stream.records(block, _CONSTANTS))
        self.metadata.add(stream.records(block, _METADATA))
        self.named_lists = self.metadata.named_lists()
        self.metadata.write_reached()
        self.written = 0  # of the symbols that have been reached

    def _texts(self, code: int) -> list[bytes]:
        return _strings([each for each in self.block.records if each.code == code])

    def _number_symbols(self) -> None:
        bodies = [each for each in reversed(self.block.blocks) if each.kind == _BODY]
        unnamed = 0
        for index, symbol in enumerate(self.symbols):
            self.values.spend(len(symbol.name))
            self.values.global_names.append(
                f"@{quoted_name(symbol.name) if symbol.name else unnamed}"
            )
            unnamed += not symbol.name
            self.values.add(types.pointer(symbol.space), "")
            if symbol.code == _FUNCTION and symbol.is_defined:
                symbol.body = bodies.pop()
            if symbol.is_defined and symbol.linkage not in LOCAL_LINKAGES:
                self.exported[symbol.name.decode("utf-8", "replace")] = index

    def take(self, names: list[str] | None) -> list[str]:
        if names is None:
            indices = list(range(len(self.symbols)))
        else:
            indices = [self.exported[name] for name in names if name in self.exported]
        for index in indices:
            self.values.text(index)
        reached, start = self.values.reached, self.written
        while self.written < len(reached):
            self._write(reached[self.written])
            self.written += 1
        return [self.symbols[index].name.decode("utf-8", "replace") for index in reached[start:]]

    def text(self) -> str:
        lines = [FROM_BITCODE]
        for code, heading in _HEADINGS.items():
            lines += [f"{heading} {quoted_bytes(text)}" for text in self._texts(code)]
        for text in self._texts(_ASSEMBLY):
            lines += [f"module asm {quoted_bytes(line)}" for line in text.splitlines()]
        lines += self.types.definitions
        for symbol in self.symbols:
            lines += symbol.lines
        lines += self.context.attributes.definitions + self.named_lists
        return "\n".join([*lines, *self.metadata.definitions, ""])

    def _write(self, index: int) -> None:
        symbol, name = self.symbols[index], self.values.global_names[index]
        is_external = symbol.linkage == "external" and (
            symbol.is_defined or symbol.code == _FUNCTION
        )
        head = [
            "" if is_external else symbol.linkage,
            words.VISIBILITIES.at(symbol.field("visibility")),
            *[word for word in _PASSED_ON if symbol.field(word)],  # for the reader to refuse
        ]
        start = "".join([f"{word} " for word in head if word])
        attached = self.metadata.attachments(self.metadata.on_globals.get(index, []))
        if symbol.code == _FUNCTION:
            symbol.lines = self._function(symbol, start, name, attached)
        elif symbol.code == _VARIABLE:
            symbol.lines = [", ".join([f"{name} = {start}{self._variable(symbol)}", *attached])]
        else:
            kind = "alias" if symbol.code == _ALIAS else "ifunc"
            type, target = self.types.at(symbol.field("type")), symbol.field("target")
            symbol.lines = [f"{name} = {start}{kind} {type.text}, {self.values.typed(target)}"]
        self.values.spend(len(symbol.lines[0]))
        self.metadata.write_reached()

    def _placement(self, symbol: _Symbol, comma: str) -> str:
        number = symbol.field("section")
        section = f"{comma} section {quoted_bytes(self.sections[number - 1])}" if number else ""
        return section + alignment(symbol.field("align"), comma)

    def _variable(self, symbol: _Symbol) -> str:
        if not symbol.field("bits") & 2:
            raise damaged("a variable does not state its type")
        text = f"addrspace({symbol.space}) " * bool(symbol.space)
        text += "externally_initialized " * bool(symbol.field("externally_initialized"))
        text += "constant " if symbol.field("bits") & 1 else "global "
        text += self.types.at(symbol.field("type")).text
        if symbol.is_defined:
            text += f" {self.values.text(symbol.field('initial') - 1)}"
        return text + self._placement(symbol, ",")

    def _function(self, symbol: _Symbol, start: str, name: str, attached: list[str]) -> list[str]:
        stream, values, nodes = self.stream, self.values.values, self.metadata.nodes
        value_count, node_count = len(values), len(nodes)
        block = Block(_BODY, 0, 0) if symbol.body is None else stream.read(symbol.body)
        body = Body(self.context, stream.records(block, _NAMES))
        heading = start + self._signature(symbol, name, body)
        if symbol.body is None:
            lines = [" ".join(["declare", *attached, heading])]
        else:
            self.values.add_constants(stream.records(block, _CONSTANTS))
            self.metadata.add(stream.records(block, _METADATA))
            on_instructions: dict[int, list[int]] = {}
            for record in stream.records(block, _ATTACHMENTS):
                if len(record.fields) % 2:
                    on_instructions[record.fields[0]] = record.fields[1:]
                else:
                    attached += self.metadata.attachments(record.fields)
            lines = [" ".join(["define", heading, *attached, "{"])]
            lines += [*body.lines(block.records, on_instructions), "}"]
            self.metadata.write_reached()
        del values[value_count:], nodes[node_count:]
        return lines

    def _signature(self, symbol: _Symbol, name: str, body: Body) -> str:
        type = self.types.function_at(symbol.field("type"))
        attributes = self.context.attributes.at(symbol.field("attributes"))
        parameters: list[str] = []
        for position in range(1, len(type.members)):
            member = type.members[position]
            parameters.append(f"{member.text}{attributes.of(position)} {body.define(member)}")
            self.values.spend(len(parameters[-1]))
        parameters += ["..."] * type.is_variadic
        result = f"{words.convention(symbol.field('convention'))}{attributes.of(RESULT)}"
        space = f" addrspace({symbol.space})" * bool(symbol.space)
        text = f"{result} {type.members[0].text} {name}({', '.join(parameters)}){space}".lstrip()
        return text + attributes.function + self._placement(symbol, "")


def _strings(records: list[Record]) -> list[bytes]:
    return [characters(record.fields) for record in records]
