"""Metadata. A node is written once something leads to it.

Of debug information, only what `locations` reads is kept: where code stands, and parameters' names.
"""

from wavesmith.ir.bitcode.stream import Record, Stream, characters
from wavesmith.ir.bitcode.value_table import ValueTable
from wavesmith.ir.quoting import quoted_bytes, quoted_name
from wavesmith.typed import Final, final

_STRING: Final = 1
_VALUE: Final = 2
_TUPLE: Final = 3
_NAME: Final = 4
_DISTINCT_TUPLE: Final = 5
_LOCATION: Final = 7
_NAMED_LIST: Final = 10
_LOCAL_VARIABLE: Final = 28
_STRINGS: Final = 35
_GLOBAL_ATTACHMENT: Final = 36
_UNNUMBERED: Final = (6, 38, 39)  # kinds, and an index
# By code: the name, and the fields after the first, where "!" marks a reference and "-" is unread.
_DEBUG_NODES: Final = {
    _LOCATION: ("Location", "line column !scope !inlinedAt"),
    16: ("File", "!filename !directory - - !source"),
    21: ("Subprogram", "- !name !linkageName !file line"),
    22: ("LexicalBlock", "!scope !file line column"),
    23: ("LexicalBlockFile", "!scope !file"),
    _LOCAL_VARIABLE: ("LocalVariable", "!scope !name - - - arg"),
}
_ARGUMENT_FIELD: Final = 6


@final
class MetadataTable:
    """References within records count from 1, and 0 is null."""

    def __init__(self, values: ValueTable, kinds: list[Record]) -> None:
        self.values = values
        self.kinds = {each.fields[0]: characters(each.fields[1:]) for each in kinds}
        self.nodes: list[Record] = []
        self.numbers: dict[Record, int] = {}  # in the text
        self.unwritten: list[Record] = []
        self.definitions: list[str] = []
        self.named: list[tuple[bytes, list[int]]] = []
        self.on_globals: dict[int, list[int]] = {}  # kinds and nodes, in turn
        self.parameters: dict[Record, list[Record]] = {}  # by subprogram

    def add(self, records: list[Record]) -> None:
        first, name = len(self.nodes), b""
        for record in records:
            code, fields = record.code, record.fields
            if code == _STRINGS:
                self._add_strings(fields[0], record.blob[: fields[1]], record.blob[fields[1] :])
            elif code == _NAME:
                name = characters(fields)
            elif code == _NAMED_LIST:
                self.named.append((name, fields))
            elif code == _GLOBAL_ATTACHMENT:
                self.on_globals[fields[0]] = fields[1:]
            elif code not in _UNNUMBERED:
                if code == _LOCATION:
                    fields[3] += 1  # the one reference that cannot be null
                self.nodes.append(record)
        for node in self.nodes[first:]:
            if node.code == _LOCAL_VARIABLE and node.fields[_ARGUMENT_FIELD] and node.fields[1]:
                scope = self.nodes[node.fields[1] - 1]
                self.parameters.setdefault(scope, []).append(node)
                if scope in self.numbers:
                    self._reference(node)

    def _add_strings(self, count: int, lengths: bytes, text: bytes) -> None:
        stream, start = Stream(lengths), 0
        for _ in range(count):
            end = start + stream.variable(6)
            self.nodes.append(Record(_STRING, [], text[start:end]))
            start = end

    def operand(self, index: int) -> str:
        return self._reference(self.nodes[index])

    def _reference(self, node: Record) -> str:
        if node.code == _STRING:
            self.values.spend(len(node.blob) + len(node.fields))
            return "!" + quoted_bytes(node.blob or characters(node.fields))
        if node.code == _VALUE:
            return self.values.typed(node.fields[1])
        if node.code != _TUPLE and node.code != _DISTINCT_TUPLE and node.code not in _DEBUG_NODES:
            return "null"
        if node not in self.numbers:
            self.numbers[node] = len(self.numbers)
            self.unwritten.append(node)
        return f"!{self.numbers[node]}"

    def location(self, fields: list[int]) -> str:
        """For an instruction's line, column, scope and place of inlining."""
        return self._reference(Record(_LOCATION, [0, *fields[:4]]))

    def attachments(self, pairs: list[int]) -> list[str]:
        """Each is a kind, a blank and a node."""
        texts: list[str] = []
        for at in range(0, len(pairs), 2):
            node = self.operand(pairs[at + 1])
            if node[1:].isdecimal():
                texts.append(f"!{quoted_name(self.kinds[pairs[at]])} {node}")
        return texts

    def named_lists(self) -> list[str]:
        lines: list[str] = []
        for name, indices in self.named:
            nodes = [node for node in map(self.operand, indices) if node != "null"]
            lines.append(f"!{quoted_name(name)} = !{{{', '.join(nodes)}}}")
        return lines

    def write_reached(self) -> None:
        """This must be done before the current function's nodes and values go."""
        while self.unwritten:
            node = self.unwritten.pop()
            if node.code in _DEBUG_NODES:
                text = self._debug_node(node)
            else:
                items = [self.operand(each - 1) if each else "null" for each in node.fields]
                text = "distinct " * (node.code == _DISTINCT_TUPLE) + f"!{{{', '.join(items)}}}"
            self.definitions.append(f"!{self.numbers[node]} = {text}")

    def _debug_node(self, node: Record) -> str:
        kind, names = _DEBUG_NODES[node.code]
        fields: list[str] = []
        for name, field in zip(names.split(), node.fields[1:], strict=False):
            if name.startswith("!") and field:
                text = self.operand(field - 1).replace('!"', '"', 1)
                fields.append(f"{name[1:]}: {text}")
            elif name.isalpha():
                fields.append(f"{name}: {field}")
        for parameter in self.parameters.get(node, []):
            self._reference(parameter)
        return f"!DI{kind}({', '.join(fields)})"
