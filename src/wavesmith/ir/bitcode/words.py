"""The words of IR text for bitcode's numbers. Source: LLVM's LLVMBitCodes.h."""

from wavesmith.ir.bitcode.stream import unknown
from wavesmith.ir.syntax.attribute_reader import NUMBERED_CONVENTIONS
from wavesmith.typed import Final


class Words:
    """Numbered from 0 in the order given. A dash has no word, and a dot is the empty one."""

    def __init__(self, what: str, words: str) -> None:
        self.what = what
        self.words = ["" if word == "." else word for word in words.split()]

    def at(self, number: int) -> str:
        if number >= len(self.words) or self.words[number] == "-":
            raise unknown(f"{self.what} number {number}")
        return self.words[number]

    def flags(self, bits: int) -> str:
        """Those of the bits that are set. Flags are permissions, so later ones may be dropped."""
        words = self.words
        return "".join([f" {words[n]}" for n in range(len(words)) if bits >> n & 1]) if bits else ""


LINKAGES: Final = Words(
    "linkage",
    """external weak appending internal linkonce external external extern_weak common private
    weak_odr linkonce_odr available_externally private private external weak weak_odr linkonce
    linkonce_odr""",
)
VISIBILITIES: Final = Words("visibility", ". hidden protected")
CASTS: Final = Words(
    "cast",
    """trunc zext sext fptoui fptosi uitofp sitofp fptrunc fpext ptrtoint inttoptr bitcast
    addrspacecast ptrtoaddr""",
)
INTEGER_OPERATIONS: Final = Words(
    "integer operation", "add sub mul udiv sdiv urem srem shl lshr ashr and or xor"
)
FLOAT_OPERATIONS: Final = Words("float operation", "fadd fsub fmul - fdiv - frem")
UNARY_OPERATIONS: Final = Words("unary operation", "fneg")
ATOMIC_OPERATIONS: Final = Words(
    "atomic operation",
    """xchg add sub and nand or xor max min umax umin fadd fsub fmax fmin uinc_wrap udec_wrap
    usub_cond usub_sat fmaximum fminimum fmaximumnum fminimumnum""",
)
ORDERINGS: Final = Words("ordering", "- unordered monotonic acquire release acq_rel seq_cst")
FIRST_INTEGER_PREDICATE: Final = 32
PREDICATES: Final = Words(
    "predicate",
    "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"
    + " -" * 16
    + " eq ne ugt uge ult ule sgt sge slt sle",
)

FAST_MATH: Final = Words("flag", "fast nnan ninf nsz arcp contract afn reassoc")
ADDRESS_FLAGS: Final = Words("flag", "inbounds nusw nuw")
_WRAPS: Final = Words("flag", "nuw nsw")
_EXACT: Final = Words("flag", "exact")
_NOT_NEGATIVE: Final = Words("flag", "nneg")
_FLAGS: Final = {
    "add": _WRAPS, "sub": _WRAPS, "mul": _WRAPS, "shl": _WRAPS, "trunc": _WRAPS,
    "udiv": _EXACT, "sdiv": _EXACT, "lshr": _EXACT, "ashr": _EXACT,
    "or": Words("flag", "disjoint"), "zext": _NOT_NEGATIVE, "icmp": Words("flag", "samesign"),
    "uitofp": Words("flag", "nneg fast nnan ninf nsz arcp contract afn reassoc"),
    "getelementptr": ADDRESS_FLAGS,
    **dict.fromkeys(["fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fcmp"], FAST_MATH),
    **dict.fromkeys(["fptrunc", "fpext", "sitofp", "select", "phi", "call"], FAST_MATH),
}  # fmt: skip

ATTRIBUTES: Final = Words(
    "attribute",
    """- align alwaysinline byval inlinehint inreg minsize naked nest noalias nobuiltin nocapture
    noduplicate noimplicitfloat noinline nonlazybind noredzone noreturn nounwind optsize readnone
    readonly returned returns_twice signext alignstack ssp sspreq sspstrong sret sanitize_address
    sanitize_thread sanitize_memory uwtable zeroext builtin cold optnone inalloca nonnull jumptable
    dereferenceable dereferenceable_or_null convergent safestack argmemonly swiftself swifterror
    norecurse inaccessiblememonly inaccessiblemem_or_argmemonly allocsize writeonly speculatable
    strictfp sanitize_hwaddress nocf_check optforfuzzing shadowcallstack speculative_load_hardening
    immarg willreturn nofree nosync sanitize_memtag preallocated nomerge null_pointer_is_valid
    noundef byref mustprogress nocallback hot noprofile vscale_range swiftasync nosanitize_coverage
    elementtype disable_sanitizer_instrumentation nosanitize_bounds allocalign allocptr allockind
    presplitcoroutine fn_ret_thunk_extern skipprofile memory nofpclass optdebug writable
    coro_only_destroy_when_complete dead_on_unwind range sanitize_numerical_stability initializes
    hybrid_patchable sanitize_realtime sanitize_realtime_blocking coro_elide_safe noext
    nodivergencesource sanitize_type captures dead_on_return sanitize_alloc_token
    nocreateundeforpoison denormal_fpenv nooutline flatten noipa""",
)


def with_flags(opcode: str, bits: int) -> str:
    return opcode + _FLAGS[opcode].flags(bits) if bits and opcode in _FLAGS else opcode


def convention(number: int) -> str:
    return NUMBERED_CONVENTIONS.get(number, f"cc {number}")
