"""Reading calling conventions and attributes.

An attribute group is defined after its uses, which are settled once the module has been read.
"""

from wavesmith.ir.annotations import FUNCTION, PARAMETER, STRING
from wavesmith.ir.syntax.keywords import FUNCTION_WORDS, PARAMETER_WORDS, TYPED_WORDS
from wavesmith.ir.syntax.type_reader import TypeReader
from wavesmith.ir.values import Attributes
from wavesmith.typed import Final, final

# Whatever has no attributes shares this object, so nothing may change it.
NO_ATTRIBUTES: Final = Attributes()

_DENORMAL_MODES: Final = {"preservesign": "preserve-sign", "positivezero": "positive-zero"}
NUMBERED_CONVENTIONS: Final = {
    0: "", 8: "fastcc", 9: "coldcc", 75: "spir_func", 76: "spir_kernel", 87: "amdgpu_vs",
    88: "amdgpu_gs", 89: "amdgpu_ps", 90: "amdgpu_cs", 91: "amdgpu_kernel", 93: "amdgpu_hs",
    95: "amdgpu_ls", 96: "amdgpu_es", 100: "amdgpu_gfx", 104: "amdgpu_cs_chain",
    105: "amdgpu_cs_chain_preserve", 124: "amdgpu_gfx_whole_wave",
}  # fmt: skip


@final
class AttributeReader:
    def __init__(self, type_reader: TypeReader) -> None:
        self.cursor = type_reader.cursor
        self.types = type_reader
        self.groups: dict[str, Attributes] = {}
        self.group_uses: list[tuple[Attributes, str]] = []

    def read_convention(self) -> str:
        token = self.cursor.peek()
        if self.cursor.accept("cc"):
            number = self.cursor.read_integer()
            return NUMBERED_CONVENTIONS.get(number, f"cc {number}")
        if token.endswith("cc") or token.startswith(("amdgpu_", "spir_", "ptx_")):
            self.cursor.at += 1
            return "" if token == "ccc" else token
        return ""

    def read_parameter_attributes(self) -> Attributes:
        token = self.cursor.peek()
        if token not in PARAMETER_WORDS and not token.startswith('"'):
            return NO_ATTRIBUTES
        attributes = Attributes()
        while token in PARAMETER_WORDS or token.startswith('"'):
            self._read_attribute(attributes, PARAMETER)
            token = self.cursor.peek()
        pointee = attributes.pointee
        if pointee is not None and self.types.alignment(pointee) != pointee.align:
            attributes.words.setdefault("align", str(self.types.alignment(pointee)))
        return attributes

    def at_function_attribute(self) -> bool:
        token = self.cursor.peek()
        if token.startswith("#"):
            return token[1:].isdecimal()
        return token in FUNCTION_WORDS or (token.startswith('"') and not token.endswith(":"))

    def read_function_attributes(self, attributes: Attributes) -> None:
        while self.at_function_attribute():
            if self.cursor.peek().startswith("#"):
                self.group_uses.append((attributes, self.cursor.take()))
            else:
                self._read_attribute(attributes, FUNCTION)

    def read_attribute_group(self) -> None:
        cursor = self.cursor
        if not cursor.peek().startswith("#"):
            raise cursor.expected("the number of an attribute group")
        group = self.groups.setdefault(cursor.take(), Attributes())
        cursor.expect("=")
        cursor.expect("{")
        while not cursor.accept("}"):
            if not (cursor.peek().isidentifier() or cursor.peek().startswith('"')):
                raise cursor.expected("an attribute")
            self._read_attribute(group, FUNCTION)

    def _read_attribute(self, attributes: Attributes, place: str) -> None:
        cursor = self.cursor
        word = cursor.take()
        at, text = cursor.at - 1, ""
        if word.startswith('"'):
            word = cursor.string(word)
            text = cursor.read_string() if cursor.accept("=") else ""
            cursor.allow(STRING, word, at, text)
            if word not in PARAMETER_WORDS and word not in FUNCTION_WORDS:  # in quotes, no keyword
                attributes.words[word] = text
            return
        cursor.allow(place, word, at)
        if word == "denormal_fpenv":
            self._read_denormal_modes(attributes)
            return
        if word == "align":
            bracketed = cursor.accept("(")
            cursor.accept("=")
            text = str(cursor.read_alignment())
            if bracketed:
                cursor.expect(")")
        elif word in TYPED_WORDS:
            cursor.expect("(")
            attributes.pointee = self.types.read_data_type()
            cursor.expect(")")
        elif cursor.accept("="):
            text = str(cursor.read_integer())
        elif cursor.peek() == "(":
            start = cursor.at
            cursor.skip_group()
            text = " ".join(cursor.tokens[start + 1 : cursor.at - 1]).replace(" ,", ",")
        attributes.words[word] = text

    def _read_denormal_modes(self, attributes: Attributes) -> None:
        """`(results|inputs, float: results|inputs)` becomes the two strings that it replaced."""
        cursor = self.cursor
        cursor.expect("(")
        first = True
        while cursor.list_goes_on(")", first):
            first = False
            is_float = cursor.accept("float:") or (cursor.accept("float") and cursor.accept(":"))
            name = "denormal-fp-math-f32" if is_float else "denormal-fp-math"
            at, text = cursor.at, cursor.take()
            while text.endswith("|") or cursor.peek().startswith("|"):
                text += cursor.take()
            text = ",".join([_DENORMAL_MODES.get(mode, mode) for mode in text.split("|")])
            cursor.allow(STRING, name, at, text)
            attributes.words[name] = text

    def settle(self) -> None:
        """A group that is never defined is empty, as it is to LLVM."""
        for attributes, group in self.group_uses:
            attributes.words = self.groups.get(group, NO_ATTRIBUTES).words | attributes.words
