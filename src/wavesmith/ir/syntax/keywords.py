"""The words for opcodes, flags, orderings and attributes, which the printer also uses."""

from wavesmith.ir import opcodes as op
from wavesmith.ir import values
from wavesmith.ir.annotations import FUNCTION, PARAMETER, names_in
from wavesmith.ir.syntax.tokens import Cursor
from wavesmith.ir.values import ACQUIRE, MONOTONIC, RELEASE, SEQUENTIAL, Access
from wavesmith.typed import Final

OPCODES: Final = {
    name: code
    for code, name in enumerate(op.NAMES)
    if not op.is_leaf(code) and not op.is_legal_only(code)
}
del OPCODES["asm"], OPCODES["condbr"]
OPCODES["ptrtoaddr"] = op.PTRTOINT

FLAGS: Final = {
    "nuw": op.NUW, "nsw": op.NSW, "nusw": op.NSW, "exact": op.EXACT, "disjoint": op.DISJOINT,
    "nneg": op.NNEG, "inbounds": op.INBOUNDS, "samesign": op.SAMESIGN, "nnan": op.NNAN,
    "ninf": op.NINF, "nsz": op.NSZ, "arcp": op.ARCP, "contract": op.CONTRACT, "afn": op.AFN,
    "reassoc": op.REASSOC, "fast": op.FAST,
}  # fmt: skip
EFFECTS: Final = {
    "reads": op.READS, "writes": op.WRITES, "convergent": op.CONVERGENT,
    "divergent": op.DIVERGENT, "uniform": op.UNIFORM,
}  # fmt: skip
ORDERINGS: Final = {
    "unordered": MONOTONIC,
    "monotonic": MONOTONIC,
    "acquire": MONOTONIC | ACQUIRE,
    "release": MONOTONIC | RELEASE,
    "acq_rel": MONOTONIC | ACQUIRE | RELEASE,
    "seq_cst": MONOTONIC | ACQUIRE | RELEASE | SEQUENTIAL,
}
SCOPES: Final = {
    "singlethread": values.SINGLE_THREAD,
    "wavefront": values.WAVEFRONT,
    "workgroup": values.WORKGROUP,
    "cluster": values.AGENT,
    "agent": values.AGENT,
    "": values.SYSTEM,
}
TYPED_WORDS: Final = frozenset(
    ["byval", "byref", "sret", "elementtype", "inalloca", "preallocated"]
)
PARAMETER_WORDS: Final = names_in(PARAMETER)
FUNCTION_WORDS: Final = names_in(FUNCTION)


def read_flags(cursor: Cursor, words: dict[str, int] = FLAGS) -> int:
    flags = 0
    while cursor.tokens[cursor.at] in words:
        flags |= words[cursor.take()]
    return flags


def read_predicate(cursor: Cursor, opcode: int) -> int:
    predicates = op.INTEGER_PREDICATES if opcode == op.ICMP else op.FLOAT_PREDICATES
    if cursor.peek() not in predicates:
        raise cursor.expected(f"a predicate of {op.NAMES[opcode]}")
    return predicates[cursor.take()]


def read_ordering(cursor: Cursor, access: Access) -> None:
    if cursor.accept("syncscope"):
        cursor.expect("(")
        name = cursor.read_string()
        scope = "" if name == "one-as" else name.removesuffix("-one-as")
        if scope not in SCOPES:
            raise cursor.error(f"unsupported synchronisation scope: {name!r}", cursor.at - 1)
        cursor.expect(")")
        access.scope = SCOPES[scope]
        access.one_space = scope != name
    if cursor.peek() not in ORDERINGS:
        raise cursor.expected("an atomic ordering")
    access.ordering |= ORDERINGS[cursor.take()]
