"""Reading attributes and metadata.

Attribute groups and metadata nodes are defined after their uses. A use is noted, and settled once
the whole module has been seen. A node is only stepped over until something asks for its contents.
"""

from __future__ import annotations

from typing import Final

from wavesmith.ir.annotations import FUNCTION, PARAMETER, STRING, names_in, refusal
from wavesmith.ir.syntax.operand_reader import OperandReader
from wavesmith.ir.values import Attributes

# Whatever has no attributes shares this object, so nothing may change it.
NO_ATTRIBUTES: Final = Attributes()

TYPED_WORDS: Final = frozenset(
    ["byval", "byref", "sret", "elementtype", "inalloca", "preallocated"]
)
PARAMETER_WORDS: Final = names_in(PARAMETER)
FUNCTION_WORDS: Final = names_in(FUNCTION)
_DENORMAL_MODES: Final = {"preservesign": "preserve-sign", "positivezero": "positive-zero"}
_NUMBERED_CONVENTIONS: Final = {0: "", 8: "fastcc", 9: "coldcc", 91: "amdgpu_kernel"}


class AttributeReader(OperandReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.groups: dict[str, Attributes] = {}
        self.group_uses: list[tuple[Attributes, str]] = []
        self.nodes: dict[str, int] = {}  # where each numbered node's definition starts
        self.allowed: set[tuple[str, str, str]] = set()

    def allow(self, place: str, name: str, at: int, value: str = "") -> None:
        """Refuse what `annotations` refuses, at this token."""
        key = (place, name, value)
        if key not in self.allowed:
            message = refusal(place, name, value)
            if message:
                raise self.error(message, at)
            self.allowed.add(key)

    def read_convention(self) -> str:
        token = self.tokens[self.at]
        if token == "cc":
            self.at += 1
            number = self.read_integer()
            return _NUMBERED_CONVENTIONS.get(number, f"cc {number}")
        if token.endswith("cc") or token.startswith(("amdgpu_", "spir_", "ptx_")):
            self.at += 1
            return "" if token == "ccc" else token
        return ""

    def read_parameter_attributes(self) -> Attributes:
        token = self.tokens[self.at]
        if token not in PARAMETER_WORDS and not token.startswith('"'):
            return NO_ATTRIBUTES
        attributes = Attributes()
        while token in PARAMETER_WORDS or token.startswith('"'):
            self._read_attribute(attributes, PARAMETER)
            token = self.tokens[self.at]
        pointee = attributes.pointee
        if pointee is not None and self.alignment(pointee) != pointee.align:
            attributes.words.setdefault("align", str(self.alignment(pointee)))
        return attributes

    def at_function_attribute(self) -> bool:
        token = self.tokens[self.at]
        if token.startswith("#"):
            return token[1:].isdecimal()
        return token in FUNCTION_WORDS or (token.startswith('"') and not token.endswith(":"))

    def read_function_attributes(self, attributes: Attributes) -> None:
        while self.at_function_attribute():
            if self.peek().startswith("#"):
                self.group_uses.append((attributes, self.take()))
            else:
                self._read_attribute(attributes, FUNCTION)

    def read_attribute_group(self) -> None:
        if not self.peek().startswith("#"):
            raise self.expected("the number of an attribute group")
        group = self.groups.setdefault(self.take(), Attributes())
        self.expect("=")
        self.expect("{")
        while not self.accept("}"):
            if not (self.peek().isidentifier() or self.peek().startswith('"')):
                raise self.expected("an attribute")
            self._read_attribute(group, FUNCTION)

    def _read_attribute(self, attributes: Attributes, place: str) -> None:
        word = self.take()
        at, text = self.at - 1, ""
        if word.startswith('"'):
            word = self.string(word)
            text = self.read_string() if self.accept("=") else ""
            self.allow(STRING, word, at, text)
            if word not in PARAMETER_WORDS and word not in FUNCTION_WORDS:  # in quotes, no keyword
                attributes.words[word] = text
            return
        self.allow(place, word, at)
        if word == "denormal_fpenv":
            self._read_denormal_modes(attributes)
            return
        if word == "align":
            bracketed = self.accept("(")
            self.accept("=")
            text = str(self.read_alignment())
            if bracketed:
                self.expect(")")
        elif word in TYPED_WORDS:
            self.expect("(")
            attributes.pointee = self.read_data_type()
            self.expect(")")
        elif self.accept("="):
            text = str(self.read_integer())
        elif self.peek() == "(":
            start = self.at
            self.skip_group()
            text = " ".join(self.tokens[start + 1 : self.at - 1]).replace(" ,", ",")
        attributes.words[word] = text

    def _read_denormal_modes(self, attributes: Attributes) -> None:
        """`(results|inputs, float: results|inputs)` becomes the two strings that it replaced."""
        self.expect("(")
        first = True
        while self.list_goes_on(")", first):
            first = False
            is_float = self.accept("float:") or (self.accept("float") and self.accept(":"))
            name = "denormal-fp-math-f32" if is_float else "denormal-fp-math"
            at, text = self.at, self.take()
            while text.endswith("|") or self.peek().startswith("|"):
                text += self.take()
            text = ",".join([_DENORMAL_MODES.get(mode, mode) for mode in text.split("|")])
            self.allow(STRING, name, at, text)
            attributes.words[name] = text

    def apply_groups(self) -> None:
        """A group that is never defined is empty, as it is to LLVM."""
        for attributes, group in self.group_uses:
            attributes.words = self.groups.get(group, NO_ATTRIBUTES).words | attributes.words

    def skip_node(self) -> None:
        """Step over a reference to a node, a string, or a node written in place."""
        self.accept("distinct")
        token = self.tokens[self.at]
        if not token.startswith("!"):
            raise self.expected("metadata")
        self.at += 1
        if token == "!" or self.tokens[self.at] == "(":
            self.skip_group()

    def node_items(self, at: int) -> list[int]:
        """Where the items start of the node that is referred to, or written, at this token."""
        resume = self.at
        self.at = self.nodes.get(self.tokens[at], at)
        self.accept("distinct")
        items: list[int] = []
        if self.accept("!"):
            self.expect("{")
            while self.list_goes_on("}", not items):
                items.append(self.at)
                while self.peek() != "," and self.peek() != "}":
                    if self.peek() in ("(", "[", "{"):
                        self.skip_group()
                    else:
                        self.take()
        elif self.at == at and not self.peek().startswith("!DI"):
            raise self.error(f"the metadata {self.shown(self.peek())} is not defined")
        self.at = resume
        return items

    def item_text(self, at: int) -> str:
        """A string's contents, a scalar constant without its type, or any other first token."""
        token = self.tokens[at]
        if token.startswith('!"'):
            return self.string(token)
        return self.tokens[at + 1] if token in self.types else token

    def node_texts(self, at: int) -> list[str]:
        return [self.item_text(item) for item in self.node_items(at)]
