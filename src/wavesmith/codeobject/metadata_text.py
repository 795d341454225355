"""Metadata as the YAML of an `.amdgpu_metadata` block.

It is LLVM's dialect: a scalar's type follows from its text even in quotes, and the tag `!str`
keeps a string that looks like a number or a truth value a string.
"""

from wavesmith.codeobject.metadata import Document, check_document, make_map, sorted_entries
from wavesmith.errors import Error
from wavesmith.lazy import IMPORTING, re
from wavesmith.typed import Any, Final

_STRING_TAGS: Final = ("!str", "tag:yaml.org,2002:str")
_KEY_WIDTH: Final = 16
_MAX_DEPTH: Final = 32
_INTEGER: Final = re.compile(r"(?i)-?(?:0x[0-9a-f]{1,16}|0b[01]{1,64}|0o?[0-7]{1,22}|\d{1,20})")
_FLOAT: Final = re.compile(r"(?i)[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity|nan)")
_TRUTH: Final = {"true": True, "false": False}
_PLAIN: Final = re.compile(r"(?a)\.?[A-Za-z_](?:[\w .-]*[\w.])?")


def format_metadata(document: Document, in_hexadecimal: bool = False) -> list[str]:
    return ["---", *_block(document, in_hexadecimal), "...", ""]


def _block(value: Any, in_hexadecimal: bool) -> list[str]:
    """The lines of a list or a map that is not empty."""

    def spell(item: object, is_key: bool = False) -> str:
        is_count = in_hexadecimal and type(item) is int and item > 0
        return f"{item:#x}" if is_count else _scalar(item, is_key)

    lines = []
    if isinstance(value, list):
        for item in value:
            first, *rest = _block(item, in_hexadecimal) if _is_block(item) else [spell(item)]
            lines += [f"- {first}", *[f"  {line}" for line in rest]]
        return lines
    for key, item in sorted_entries(value):
        if _is_block(item):
            lines += [
                f"{spell(key, True)}:",
                *[f"  {line}" for line in _block(item, in_hexadecimal)],
            ]
        else:
            lines.append(f"{spell(key, True) + ':':{_KEY_WIDTH}} {spell(item)}")
    return lines


def _is_block(value: object) -> bool:
    return isinstance(value, list | dict) and len(value) > 0


def _scalar(value: object, is_key: bool = False) -> str:
    if isinstance(value, bool | int | float | list | dict):
        return str(value).lower()
    if not isinstance(value, str):
        raise Error(f"the metadata holds {value!r}, which assembly cannot spell")
    tag = "" if value and isinstance(_typed(value), str) else "!str "
    # After a key, which looks like a label, a bare `.end_amdgpu_metadata` would be a directive.
    if _PLAIN.fullmatch(value) and (is_key or not value.startswith(".")):
        return tag + value
    if value.isascii() and value.isprintable() and ";" not in value:
        return tag + "'" + value.replace("'", "''") + "'"
    escaped = [each if each.isascii() and each.isalnum() else _escape(each) for each in value]
    return f'{tag}"{"".join(escaped)}"'


def _escape(character: str) -> str:
    if "\ud800" <= character <= "\udfff":
        raise Error("the metadata holds a name that is not UTF-8, which assembly cannot spell")
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x80 else f"\\U{code:08x}"


def _typed(text: str) -> object:
    if _INTEGER.fullmatch(text):
        octal = re.fullmatch(r"-?0[0-7]+", text)
        value = int(text, 8 if octal else 10 if text.lstrip("-").isdigit() else 0)
        if -1 << 63 <= value < 1 << 64:
            return value
    return float(text) if _FLOAT.fullmatch(text) else _TRUTH.get(text, text)


def _value(text: str, tag: str | None, quote: str | None) -> object:
    if tag in _STRING_TAGS:
        return text
    if not text and not quote:
        return []  # a key with nothing after it
    value = _typed(text)
    return float(value) if tag == "!float" and isinstance(value, int) else value


def parse_metadata(text: str) -> Document:
    return check_document(parse_yaml(text))


def parse_yaml(text: str) -> object:
    """An `Error` has its line and column within `text`, where it has a place."""
    with IMPORTING:
        import yaml

    stack: list[list[Any]] = [[]]  # a map is a list of keys and values until it ends
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            if isinstance(event, yaml.ScalarEvent):
                stack[-1].append(_value(event.value, event.tag, event.style))
            elif isinstance(event, yaml.CollectionStartEvent) and len(stack) < _MAX_DEPTH:
                stack.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                stack[-1].append(_map(items) if isinstance(event, yaml.MappingEndEvent) else items)
            elif isinstance(event, yaml.NodeEvent):
                raise Error("the metadata may have neither aliases nor such deep nesting")
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = (mark.line + 1, mark.column + 1) if mark else (0, 0)
        raise Error(f"the metadata is not valid YAML: {error.problem}", "", *place) from None
    except (yaml.YAMLError, UnicodeError):
        raise Error("the metadata holds a character that YAML does not allow") from None
    return stack[0][0] if stack[0] else None


def _map(items: list[Any]) -> Document:
    return make_map(zip(items[::2], items[1::2], strict=True))
