"""The operations of generic SSA, and the flags and predicates that they carry.

The same classes hold a function in two forms. *Source form* is LLVM IR as it was read. *Legal
form*, which legalisation makes, has only what the selector takes:

- A value is an `i1`, or a bit pattern of whole dwords. Narrower integers and halves sit in the low
  bits of a dword, and nothing may be assumed of the bits above unless an operation put them there.
  Pointers are integers. There are no casts, and constants are `i1` or `i32`, `i64` and so on.
- An operation's own type says how it computes (`fadd half`, `fadd <2 x half>`). Its operands need
  only have the right number of dwords, whatever their types.
- Integer operations take 32 bits. ADD, SUB, AND, OR, XOR, ICMP, SELECT and the shifts also take 64,
  and AND, OR and XOR take `i1`. A shift's count is 32 bits, taken modulo the width.
- Anything wider is only loaded, stored, merged by PHI, put together by CONCAT, taken apart by
  EXTRACT, or handed to a MACHINE operation or a call.
- Operations marked "source" below are gone, and those marked "legal" appear.
"""

from wavesmith.typed import Final

# Leaves, which are in no block. A constant expression is an operation that is in no block.
CONST: Final = 0  # imm: the bits, unsigned; 0 also serves as the zero of any vector or aggregate
UNDEF: Final = 1  # the flag POISON tells poison from undef
AGGREGATE: Final = 2  # source; a constant vector, array or struct of its args
BYTES: Final = 3  # source; imm has the little-endian bytes of a string, or of a variable's table
ADDRESS: Final = 4  # of the global or function `symbol`; in legal form plus imm bytes
ARGUMENT: Final = 5  # imm: its position

ADD: Final = 6
SUB: Final = 7
MUL: Final = 8
UDIV: Final = 9  # source, as are the next three
SDIV: Final = 10
UREM: Final = 11
SREM: Final = 12
SHL: Final = 13
LSHR: Final = 14
ASHR: Final = 15
AND: Final = 16
OR: Final = 17
XOR: Final = 18
FADD: Final = 19
FSUB: Final = 20
FMUL: Final = 21
FDIV: Final = 22  # source
FREM: Final = 23  # source
FNEG: Final = 24
ICMP: Final = 25  # imm: the predicate; aux: the operands' type
FCMP: Final = 26  # likewise
SELECT: Final = 27
PHI: Final = 28  # one arg for each entry of the block's preds

# Source only, down to ALLOCA.
TRUNC: Final = 29
ZEXT: Final = 30
SEXT: Final = 31
FPTRUNC: Final = 32
FPEXT: Final = 33
FPTOUI: Final = 34
FPTOSI: Final = 35
UITOFP: Final = 36
SITOFP: Final = 37
PTRTOINT: Final = 38
INTTOPTR: Final = 39
BITCAST: Final = 40
ADDRSPACECAST: Final = 41
FREEZE: Final = 42
GEP: Final = 43  # aux: the source element type
EXTRACTELEMENT: Final = 44
INSERTELEMENT: Final = 45
SHUFFLEVECTOR: Final = 46  # args: two vectors and the constant mask
EXTRACTVALUE: Final = 47  # args: the aggregate, then i32 constants
INSERTVALUE: Final = 48  # args: the aggregate, the member, then i32 constants

# aux: the type; args: the count, if any; `access.align`. In legal form a fixed one has no args and
# imm bytes, and a dynamic one has its bytes per lane as its arg.
ALLOCA: Final = 49
LOAD: Final = 50  # args: address. Legal: `access.bits` of 8 or 16 are zero-extended
STORE: Final = 51  # args: address, value (the reverse of LLVM's text)
ATOMICRMW: Final = 52  # args: address, value; symbol: the operation as LLVM spells it
CMPXCHG: Final = 53  # args: address, expected, new. Legal: the result is the old value alone
FENCE: Final = 54
CALL: Final = 55  # symbol: the callee, or empty with the callee's address as the last arg
ASM: Final = 56  # symbol: the text; `site.constraints`

# Terminators. Their targets are the block's succs.
BR: Final = 57
CONDBR: Final = 58  # succs: if true, if false
SWITCH: Final = 59  # args: the value, then the cases; succs: the default, then the cases
RET: Final = 60
UNREACHABLE: Final = 61

# Legal only.
CONCAT: Final = 62  # its args, one dword each, lowest first
EXTRACT: Final = 63  # dword imm of its arg
PACK: Final = 64  # the low 16 bits of each of two args, the first lowest
SMIN: Final = 65
SMAX: Final = 66
UMIN: Final = 67
UMAX: Final = 68
UMULHI: Final = 69
SMULHI: Final = 70
UMULWIDE: Final = 71  # the 64-bit product of two dwords
SMULWIDE: Final = 72
SEXT_IN: Final = 73  # sign-extends the low imm bits of a dword
FSHR: Final = 74  # the low dword of (first:second) >> (third mod 32)
CTPOP: Final = 75
FFBH: Final = 76  # leading zeros, but -1 for zero
FFBL: Final = 77  # trailing zeros, but -1 for zero
BITREVERSE: Final = 78
FMA: Final = 79
FABS: Final = 80
FMIN: Final = 81  # the hardware's own minimum and maximum
FMAX: Final = 82
INPUT: Final = 83  # symbol: what the hardware or the caller provides, such as "workitem.id.x"
# One machine instruction. symbol: its canonical name; `modifiers`; `access` if it touches memory;
# args: its sources in assembly order (UNDEF of type void for an absent one, a CONST for an
# immediate field), then the old value of a destination that is also read, then vcc or m0 if it
# reads them implicitly.
MACHINE: Final = 84
RESULT: Final = 85  # result imm of a MACHINE operation, call or ASM whose type is a struct
PREFER_SCALAR: Final = 86  # its arg, moved to the scalar bank if it turns out to be uniform
PER_LANE: Final = 87  # its arg, as each lane last saw it; always divergent
PICK: Final = 88  # args: dwords, an index. That dword; any of them if the index is too large
PLACE: Final = 89  # args: dwords, an index, a dword. The dwords with that one, or any, replaced

COUNT: Final = 90

NAMES: Final = (  # noqa: SIM905
    "const undef aggregate bytes address argument add sub mul udiv sdiv urem srem shl lshr ashr "
    "and or xor fadd fsub fmul fdiv frem fneg icmp fcmp select phi trunc zext sext fptrunc fpext "
    "fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast addrspacecast freeze getelementptr "
    "extractelement insertelement shufflevector extractvalue insertvalue alloca load store "
    "atomicrmw cmpxchg fence call asm br condbr switch ret unreachable concat extract pack smin "
    "smax umin umax umulhi smulhi umulwide smulwide sext_in fshr ctpop ffbh ffbl bitreverse fma "
    "fabs fmin fmax input machine result prefer_scalar per_lane pick place"
).split()


# Groups. Only these know how opcodes are numbered. Compiled, a call costs less than a lookup.
def is_literal(opcode: int) -> bool:
    """A CONST or an UNDEF: nothing but its `imm` goes into it."""
    return opcode <= UNDEF


def is_constant(opcode: int) -> bool:
    """Any leaf but an argument."""
    return opcode <= ADDRESS


def is_leaf(opcode: int) -> bool:
    return opcode <= ARGUMENT


def is_binary(opcode: int) -> bool:
    """One of LLVM's binary operators."""
    return ADD <= opcode <= FREM


def is_integer_binary(opcode: int) -> bool:
    return ADD <= opcode <= XOR


def is_division(opcode: int) -> bool:
    """A quotient or remainder of integers."""
    return UDIV <= opcode <= SREM


def is_shift(opcode: int) -> bool:
    return SHL <= opcode <= ASHR


def is_arithmetic(opcode: int) -> bool:
    """It computes on the bits of its args, lane by lane. Casts are not counted."""
    return ADD <= opcode <= SELECT or CONCAT <= opcode <= FMAX


def is_cast(opcode: int) -> bool:
    return TRUNC <= opcode <= ADDRSPACECAST


def is_integer_cast(opcode: int) -> bool:
    return TRUNC <= opcode <= SEXT


def has_access(opcode: int) -> bool:
    return ALLOCA <= opcode <= FENCE


def is_memory_access(opcode: int) -> bool:
    """Its first arg is the address that it reads or writes."""
    return LOAD <= opcode <= CMPXCHG


def is_load_or_store(opcode: int) -> bool:
    return LOAD <= opcode <= STORE


def is_memory_write(opcode: int) -> bool:
    return STORE <= opcode <= CMPXCHG


def is_terminator(opcode: int) -> bool:
    return BR <= opcode <= UNREACHABLE


def is_source_only(opcode: int) -> bool:
    return is_division(opcode) or FDIV <= opcode <= FREM or TRUNC <= opcode <= INSERTVALUE


def is_legal_only(opcode: int) -> bool:
    return opcode >= CONCAT


# In their first two args.
COMMUTATIVE: Final = frozenset([
    ADD, MUL, AND, OR, XOR, FADD, FMUL, FMA, FMIN, FMAX,
    SMIN, SMAX, UMIN, UMAX, UMULHI, SMULHI, UMULWIDE, SMULWIDE,
])  # fmt: skip

# Flags: promises that the IR makes.
NUW: Final = 1 << 0
NSW: Final = 1 << 1
EXACT: Final = 1 << 2
DISJOINT: Final = 1 << 3
NNEG: Final = 1 << 4
INBOUNDS: Final = 1 << 5
SAMESIGN: Final = 1 << 6
NNAN: Final = 1 << 7
NINF: Final = 1 << 8
NSZ: Final = 1 << 9
ARCP: Final = 1 << 10
CONTRACT: Final = 1 << 11
AFN: Final = 1 << 12
REASSOC: Final = 1 << 13
POISON: Final = 1 << 14
NO_WRAP: Final = NUW | NSW
FAST: Final = NNAN | NINF | NSZ | ARCP | CONTRACT | AFN | REASSOC
# Flags: what an operation does beyond giving a result. Whoever makes the operation sets them.
READS: Final = 1 << 15  # its result depends on memory or on other state that changes
WRITES: Final = 1 << 16  # it must stay, and in order: stores, volatile loads, barriers, terminators
CONVERGENT: Final = 1 << 17  # it depends on which lanes are active, so it stays in its block
DIVERGENT: Final = 1 << 18  # lanes may differ even if all its args are uniform
UNIFORM: Final = 1 << 19  # lanes agree even if its args are divergent
EFFECTS: Final = READS | WRITES | CONVERGENT

# A predicate is the set of outcomes for which it holds, so inverting and swapping are bit tricks.
# The float predicates are numbered as LLVM's are.
EQUAL: Final = 1
GREATER: Final = 2
LESS: Final = 4
UNORDERED: Final = 8  # FCMP
SIGNED: Final = 8  # ICMP
EQ: Final = EQUAL
NE: Final = GREATER | LESS
UGT: Final = GREATER
UGE: Final = GREATER | EQUAL
ULT: Final = LESS
ULE: Final = LESS | EQUAL
SGT: Final = SIGNED | UGT
SGE: Final = SIGNED | UGE
SLT: Final = SIGNED | ULT
SLE: Final = SIGNED | ULE

INTEGER_PREDICATES: Final = {
    "eq": EQ, "ne": NE, "ugt": UGT, "uge": UGE, "ult": ULT, "ule": ULE,
    "sgt": SGT, "sge": SGE, "slt": SLT, "sle": SLE,
}  # fmt: skip
FLOAT_PREDICATES: Final = {
    "false": 0, "oeq": 1, "ogt": 2, "oge": 3, "olt": 4, "ole": 5, "one": 6, "ord": 7,
    "uno": 8, "ueq": 9, "ugt": 10, "uge": 11, "ult": 12, "ule": 13, "une": 14, "true": 15,
}  # fmt: skip


def inverse_predicate(op: int, predicate: int) -> int:
    return predicate ^ (15 if op == FCMP else 7)


def swapped_predicate(predicate: int) -> int:
    """The predicate that gives the same answer with the operands exchanged."""
    return predicate & ~NE | (predicate & GREATER) << 1 | (predicate & LESS) >> 1
