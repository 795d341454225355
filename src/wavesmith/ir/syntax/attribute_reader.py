"""Reading attributes and metadata.

Attribute groups and metadata nodes are defined after their uses. A use is noted, and settled once
the whole module has been seen. A node is only stepped over until something asks for its contents.
"""

from __future__ import annotations

from typing import Final

from wavesmith.ir.syntax.operand_reader import OperandReader
from wavesmith.ir.values import Attributes

# Whatever has no attributes shares this object, so nothing may change it.
NO_ATTRIBUTES: Final = Attributes()

TYPED_WORDS: Final = frozenset(
    ["byval", "byref", "sret", "elementtype", "inalloca", "preallocated"]
)
PARAMETER_WORDS: Final = TYPED_WORDS | frozenset(
    """align alignstack allocalign allocptr captures dead_on_return dead_on_unwind dereferenceable
    dereferenceable_or_null immarg initializes inreg nest noalias nocapture noext nofpclass nofree
    nonnull noundef range readnone readonly returned signext swiftasync swifterror swiftself
    writable writeonly zeroext""".split()  # noqa: SIM905
)
FUNCTION_WORDS: Final = frozenset(
    """alignstack allockind allocsize alwaysinline argmemonly builtin cold convergent
    denormal_fpenv disable_sanitizer_instrumentation hot inaccessiblememonly
    inaccessiblemem_or_argmemonly inlinehint jumptable memory minsize mustprogress naked nobuiltin
    nocallback nocreateundeforpoison nodivergencesource noduplicate nofree noimplicitfloat noinline
    nomerge nonlazybind nooutline noprofile norecurse noredzone noreturn nosync nounwind
    null_pointer_is_valid optdebug optnone optsize readnone readonly returns_twice safestack
    sanitize_address sanitize_memory sanitize_thread speculatable ssp sspreq sspstrong strictfp
    uwtable willreturn writeonly""".split()  # noqa: SIM905
)
_NUMBERED_CONVENTIONS: Final = {0: "", 8: "fastcc", 9: "coldcc", 91: "amdgpu_kernel"}


class AttributeReader(OperandReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.groups: dict[str, Attributes] = {}
        self.group_uses: list[tuple[Attributes, str]] = []
        self.nodes: dict[str, int] = {}  # where each numbered node's definition starts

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
            self._read_attribute(attributes)
            token = self.tokens[self.at]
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
                self._read_attribute(attributes)

    def read_attribute_group(self) -> None:
        if not self.peek().startswith("#"):
            raise self.expected("the number of an attribute group")
        group = self.groups.setdefault(self.take(), Attributes())
        self.expect("=")
        self.expect("{")
        while not self.accept("}"):
            if not (self.peek().isidentifier() or self.peek().startswith('"')):
                raise self.expected("an attribute")
            self._read_attribute(group)

    def _read_attribute(self, attributes: Attributes) -> None:
        word = self.take()
        text = ""
        if word.startswith('"'):
            word = self.string(word)
            text = self.read_string() if self.accept("=") else ""
            if word in PARAMETER_WORDS or word in FUNCTION_WORDS:
                return  # in quotes, it is no keyword
        elif word == "align":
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
