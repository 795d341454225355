"""What is known of each intrinsic: its base name, its effects and its signature.

A signature is the result's letter, a colon, and a letter for each operand:

    f i g a one float, integer, pointer or any type, the same wherever it stands; vectors too
    x n ?   any float, any integer, anything; vectors too
    b h w l i1, i16, i32, i64          s d   float, double
    p r q   any pointer, a buffer resource, <4 x i32>
    v m k   void, metadata, any integer but a vector
    c       an element of the f or the i
    t e o   a struct of the f or the i, and as many of the same, of any integer, or of i1

A capital letter asks for a constant. An empty signature is not checked.
"""

from itertools import takewhile

from wavesmith.ir import opcodes as op
from wavesmith.ir import types, vector_moves
from wavesmith.ir.quoting import DIGITS
from wavesmith.ir.types import Type
from wavesmith.ir.values import Value
from wavesmith.lazy import IMPORTING, cache, re
from wavesmith.typed import Final, final

PURE: Final = 0
MEMORY: Final = op.READS | op.WRITES
UNKNOWN: Final = op.EFFECTS
NO_INTRINSICS: Final = "llvm.OpenCL."  # LLVM no longer knows these, and calls them as functions
COPIES_AND_FILLS: Final = frozenset(
    ["llvm.memcpy", "llvm.memcpy.inline", "llvm.memmove", "llvm.memset", "llvm.memset.inline"]
)
# The names of the mask of active lanes and of its parts, with their first lanes and bits.
LANE_REGISTERS: Final = {"exec": (0, 64), "exec_lo": (0, 32), "exec_hi": (32, 32)}


def _scaled(patterns: str, wide_types: str = "f32 f16 bf16") -> str:
    names = [each.format(wide=wide) for each in patterns.split() for wide in wide_types.split()]
    return " ".join([f"cvt.scalef32.{name}" for name in names])


# Conversions of 8 or 16 small floats at once.
_BLOCKS: Final = [
    (f"pk{16 if small[-1] == '6' else 8}", small, wide)
    for small in ("fp8", "bf8", "fp6", "bf6", "fp4")
    for wide in ("f32", "f16", "bf16")
]
FROM_BLOCKS: Final = [f"cvt.scale.{count}.{wide}.{small}" for count, small, wide in _BLOCKS]
TO_BLOCKS: Final = [f"cvt.scalef32.{count}.{small}.{wide}" for count, small, wide in _BLOCKS]
TO_BLOCKS_AT_RANDOM: Final = [name.replace(".pk", ".sr.pk") for name in TO_BLOCKS]


def _sized(stems: str, sizes: str) -> str:
    return " ".join([f"{stem}.b{size}" for stem in stems.split() for size in sizes.split()])


_GENERIC: Final = (
    (PURE, "f:f", "fabs sqrt sin cos tan exp exp2 exp10 log log2 log10 floor ceil trunc rint"),
    (PURE, "f:f", "nearbyint round roundeven canonicalize arithmetic.fence"),
    (PURE, "f:ff", "minnum maxnum minimum maximum minimumnum maximumnum copysign pow"),
    (PURE, "f:fff", "fma fmuladd"),
    (PURE, "f:fn", "ldexp powi"),
    (PURE, "e:f", "frexp"),
    (PURE, "t:f", "modf sincos"),
    (PURE, "n:x", "lround llround lrint llrint fptosi.sat fptoui.sat"),
    (PURE, "n:xW", "is.fpclass"),
    (PURE, "x:xm", "fptrunc.round"),
    (MEMORY, "f:ffmm", "experimental.constrained.fadd experimental.constrained.fsub"),
    (MEMORY, "f:ffmm", "experimental.constrained.fmul"),
    (MEMORY, "f:fffmm", "experimental.constrained.fma experimental.constrained.fmuladd"),
    (MEMORY, "f:fnmm", "experimental.constrained.ldexp"),
    (MEMORY, "x:xmm", "experimental.constrained.fptrunc"),
    (MEMORY, "x:xm", "experimental.constrained.fpext"),
    (PURE, "x:h", "convert.from.fp16"),
    (PURE, "h:x", "convert.to.fp16"),
    (PURE, "i:i", "ctpop bswap bitreverse"),
    (PURE, "i:iB", "abs ctlz cttz"),
    (PURE, "i:ii", "smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat sshl.sat ushl.sat"),
    (PURE, "n:ii", "scmp ucmp"),
    (PURE, "i:iii", "fshl fshr"),
    (PURE, "o:ii", "sadd.with.overflow uadd.with.overflow ssub.with.overflow usub.with.overflow"),
    (PURE, "o:ii", "smul.with.overflow umul.with.overflow"),
    (PURE, "c:i", "vector.reduce.add vector.reduce.mul vector.reduce.and vector.reduce.or"),
    (PURE, "c:i", "vector.reduce.xor vector.reduce.smin vector.reduce.smax vector.reduce.umin"),
    (PURE, "c:i", "vector.reduce.umax"),
    (PURE, "c:f", "vector.reduce.fmin vector.reduce.fmax vector.reduce.fminimum"),
    (PURE, "c:f", "vector.reduce.fmaximum"),
    (PURE, "c:cf", "vector.reduce.fadd vector.reduce.fmul"),
    (PURE, "i:in", "vector.partial.reduce.add"),
    (PURE, "n:", "stepvector"),
    (PURE, "g:gn", "ptrmask"),
    (PURE, "b:?", "is.constant"),
    (PURE, "n:pBBB", "objectsize"),
    (PURE, "p:W", "returnaddress frameaddress"),
    (op.READS, "n:", "get.rounding get.fpmode get.fpenv"),
    (op.READS | op.CONVERGENT, "n:m", "read_register"),
    (UNKNOWN, "n:m", "read_volatile_register"),
    (UNKNOWN, "v:mn", "write_register"),
    (MEMORY, "v:n", "set.rounding set.fpmode set.fpenv"),
    (MEMORY, "v:ppkB", "memcpy memcpy.inline memmove"),
    (MEMORY, "v:pkkB", "memset memset.inline"),
    (MEMORY, "p:", "stacksave"),
    (MEMORY, "v:p", "stackrestore"),
    (MEMORY, "v:", "trap debugtrap"),
    (MEMORY, "l:", "readcyclecounter readsteadycounter"),
)

_AMDGCN: Final = (
    (PURE, "w:", "workitem.id.x workitem.id.y workitem.id.z wavefrontsize groupstaticsize"),
    (PURE, "w:", "workgroup.id.x workgroup.id.y workgroup.id.z lds.kernel.id wave.id"),
    (PURE, "p:", "dispatch.ptr queue.ptr implicitarg.ptr kernarg.segment.ptr"),
    (PURE, "l:", "dispatch.id s.getpc"),
    (PURE, "f:f", "rcp rsq sqrt sin cos exp2 log fract frexp.mant rcp.legacy rsq.legacy rsq.clamp"),
    (PURE, "f:f", "log.clamp tanh"),
    (PURE, "f:ff", "fmul.legacy fdiv.fast"),
    (PURE, "f:fff", "fmed3 div.fixup fma.legacy fmad.ftz cubeid cubema cubesc cubetc"),
    (PURE, "f:fffb", "div.fmas"),
    (PURE, "?:ffB", "div.scale"),
    (PURE, "f:fw", "trig.preop ldexp"),
    (PURE, "n:x", "frexp.exp"),
    (PURE, "b:xw", "class"),
    (PURE, "b:p", "is.shared is.private"),
    (PURE, "p:p", "addrspacecast.nonnull"),
    (PURE, "p:phnw", "make.buffer.rsrc"),
    (PURE, "i:i", "sffbh"),
    (PURE, "i:iww", "ubfe sbfe"),
    (PURE, "n:ww", "mul.i24 mul.u24 mulhi.i24 mulhi.u24 mbcnt.lo mbcnt.hi cvt.pk.i16 cvt.pk.u16"),
    (PURE, "w:www", "perm alignbyte lerp sad.u8 sad.hi.u8 sad.u16 msad.u8"),
    (PURE, "a:lwa", "qsad.pk.u16.u8 mqsad.pk.u16.u8 mqsad.u32.u8"),
    (PURE, "?:ss", "cvt.pkrtz cvt.pknorm.i16 cvt.pknorm.u16"),
    (PURE, "w:sww", "cvt.pk.u8.f32"),
    (PURE, "s:w", "cvt.off.f32.i4"),
    (PURE, "s:wW", "cvt.f32.fp8 cvt.f32.bf8"),
    (PURE, "x:wB", "cvt.pk.f32.fp8 cvt.pk.f32.bf8"),
    (PURE, "w:sswB", "cvt.pk.fp8.f32 cvt.pk.bf8.f32"),
    (PURE, "w:swwW", "cvt.sr.fp8.f32 cvt.sr.bf8.f32"),
    (PURE, "s:wsW", "cvt.scalef32.f32.fp8 cvt.scalef32.f32.bf8"),
    (PURE, "x:wsB", _scaled("pk.{wide}.fp8 pk.{wide}.bf8")),
    (PURE, "x:wsW", _scaled("pk.{wide}.fp4")),
    (PURE, "i:isssB", "cvt.scalef32.pk.fp8.f32 cvt.scalef32.pk.bf8.f32"),
    (PURE, "w:wsssW", "cvt.scalef32.pk.fp4.f32"),
    (PURE, "i:ixsB", _scaled("pk.fp8.{wide} pk.bf8.{wide}", "f16 bf16")),
    (PURE, "w:wxsW", _scaled("pk.fp4.{wide}", "f16 bf16")),
    (PURE, "f:fwsWB", "cvt.scalef32.f16.fp8 cvt.scalef32.f16.bf8"),
    (PURE, "w:wxwsW", _scaled("sr.fp8.{wide} sr.bf8.{wide} sr.pk.fp4.{wide}")),
    (PURE, "x:ns", _scaled("pk32.{wide}.fp6 pk32.{wide}.bf6")),
    (PURE, "n:xs", _scaled("pk32.fp6.{wide} pk32.bf6.{wide}", "f16 bf16")),
    (PURE, "n:ffs", "cvt.scalef32.2xpk16.fp6.f32 cvt.scalef32.2xpk16.bf6.f32"),
    (PURE, "n:xws", _scaled("sr.pk32.fp6.{wide} sr.pk32.bf6.{wide}")),
    (PURE, "f:fswB", "cvt.sr.f16.f32 cvt.sr.bf16.f32"),
    (PURE, "w:w", "prng.b32"),
    (PURE, "i:iiiW", "bitop3"),
    (PURE, "h:www", "ashr.pk.i8.i32 ashr.pk.u8.i32"),
    (PURE, "s:aasB", "fdot2 fdot2.f32.bf16 fdot2c.f32.bf16"),
    (PURE, "a:??a", "fdot2.f16.f16 fdot2.bf16.bf16"),
    (PURE, "w:iiwB", "sdot2 udot2 sdot4 udot4 sdot8 udot8"),
    (PURE, "w:BwBwwB", "sudot4 sudot8"),
    (PURE, "s:wws", "dot4.f32.fp8.fp8 dot4.f32.fp8.bf8 dot4.f32.bf8.fp8 dot4.f32.bf8.bf8"),
    (PURE, "?:qwW", "s.buffer.load"),
    (op.CONVERGENT, "a:a", "readfirstlane permlane64 wqm softwqm wwm strict.wwm strict.wqm"),
    (op.CONVERGENT, "a:aw", "readlane"),
    (op.CONVERGENT, "a:awa", "writelane"),
    (op.CONVERGENT, "a:aa", "set.inactive"),
    (op.CONVERGENT, "n:b", "ballot"),
    (op.CONVERGENT, "b:n", "inverse.ballot"),
    (op.CONVERGENT, "n:aaW", "icmp fcmp"),
    (op.CONVERGENT, "w:ww", "ds.permute ds.bpermute ds.bpermute.fi.b32"),
    (op.CONVERGENT, "a:aw", "wave.shuffle"),
    (op.CONVERGENT, "i:i", "s.quadmask s.wqm"),
    (op.CONVERGENT, "l:w", "s.bitreplicate"),
    (op.CONVERGENT, "w:wW", "ds.swizzle"),
    (op.CONVERGENT, "a:aW", "mov.dpp8 wave.reduce.umin wave.reduce.umax wave.reduce.min"),
    (op.CONVERGENT, "a:aW", "wave.reduce.max wave.reduce.add wave.reduce.sub wave.reduce.and"),
    (op.CONVERGENT, "a:aW", "wave.reduce.or wave.reduce.xor"),
    (op.CONVERGENT, "f:fW", "wave.reduce.fadd wave.reduce.fsub wave.reduce.fmin wave.reduce.fmax"),
    (op.CONVERGENT, "a:aWWWB", "mov.dpp"),
    (op.CONVERGENT, "a:aaWWWB", "update.dpp"),
    (op.CONVERGENT, "a:aawwBB", "permlane16 permlanex16"),
    (op.CONVERGENT, "w:wwwBB", "permlane16.var permlanex16.var"),
    (op.CONVERGENT, "?:wwBB", "permlane16.swap permlane32.swap"),
    (op.READS, "w:W", "s.getreg"),
    (MEMORY, "v:Ww", "s.setreg s.sendmsg s.sendmsghalt"),
    (MEMORY, "v:W", "s.waitcnt s.sleep s.incperflevel s.decperflevel s.sethalt"),
    (MEMORY, "v:H", "s.nop s.setprio s.ttracedata.imm s.wait.loadcnt s.wait.storecnt"),
    (MEMORY, "v:H", "s.wait.dscnt s.wait.kmcnt s.wait.expcnt s.wait.samplecnt s.wait.bvhcnt"),
    (MEMORY, "v:w", "s.sleep.var s.ttracedata"),
    (MEMORY, "k:W", "s.sendmsg.rtn"),
    (MEMORY, "w:", "s.get.waveid.in.workgroup"),
    (UNKNOWN, "v:ww", "ds.gws.init ds.gws.barrier ds.gws.sema.br"),
    (UNKNOWN, "v:w", "ds.gws.sema.v ds.gws.sema.p ds.gws.sema.release.all"),
    (MEMORY, "v:", "s.dcache.inv s.dcache.inv.vol s.dcache.wb s.dcache.wb.vol"),
    (MEMORY, "v:", "buffer.wbinvl1 buffer.wbinvl1.vol buffer.wbinvl1.sc"),
    (MEMORY, "l:", "s.memtime s.memrealtime"),
    (UNKNOWN, "v:", "s.barrier wave.barrier endpgm"),
    (UNKNOWN, "v:W", "sched.barrier iglp.opt s.barrier.signal"),
    (UNKNOWN, "v:H", "s.barrier.wait"),
    (UNKNOWN, "v:WWW", "sched.group.barrier"),
    (UNKNOWN, "w:pB", "ds.append ds.consume"),
    (MEMORY, "v:ppWWW", "global.load.lds load.to.lds global.load.async.lds load.async.to.lds"),
    (MEMORY, "v:rpWwwWW", "raw.ptr.buffer.load.lds raw.ptr.buffer.load.async.lds"),
    (MEMORY, "v:qpWwwWW", "raw.buffer.load.lds raw.buffer.load.async.lds"),
    (MEMORY, "v:rpWwwwWW", "struct.ptr.buffer.load.lds struct.ptr.buffer.load.async.lds"),
    (MEMORY, "v:qpWwwwWW", "struct.buffer.load.lds struct.buffer.load.async.lds"),
    (UNKNOWN, "v:", "asyncmark"),
    (UNKNOWN, "v:H", "wait.asyncmark"),
    (op.READS | op.CONVERGENT, "?:p", "ds.read.tr4.b64 ds.read.tr8.b64 ds.read.tr16.b64"),
    (op.READS | op.CONVERGENT, "?:p", "ds.read.tr6.b96 global.load.tr.b64 global.load.tr.b128"),
    # gfx1250.
    (PURE, "w:", "cluster.id.x cluster.id.y cluster.id.z cluster.workgroup.flat.id"),
    (PURE, "w:", "cluster.workgroup.id.x cluster.workgroup.id.y cluster.workgroup.id.z"),
    (PURE, "w:", "cluster.workgroup.max.id.x cluster.workgroup.max.id.y"),
    (PURE, "w:", "cluster.workgroup.max.id.z cluster.workgroup.max.flat.id"),
    (PURE, "i:iiiB", "add.max.i32 add.max.u32 add.min.i32 add.min.u32"),
    (PURE, "i:iiiB", "pk.add.max.i16 pk.add.max.u16 pk.add.min.i16 pk.add.min.u16"),
    (PURE, "h:w", "sat.pk4.i4.i8 sat.pk4.u4.u8"),
    (PURE, "n:kkn", "perm.pk16.b4.u4 perm.pk16.b6.u4 perm.pk16.b8.u4"),
    (PURE, "x:wW", "cvt.f16.fp8 cvt.f16.bf8 cvt.f32.fp8.e5m3"),
    (PURE, "x:h", "cvt.pk.f16.fp8 cvt.pk.f16.bf8"),
    (PURE, "h:x", "cvt.pk.fp8.f16 cvt.pk.bf8.f16"),
    (PURE, "w:sswB", "cvt.pk.fp8.f32.e5m3"),
    (PURE, "w:xwwW", "cvt.sr.fp8.f16 cvt.sr.bf8.f16 cvt.sr.fp8.f32.e5m3"),
    (PURE, "x:ssw", "cvt.sr.pk.f16.f32 cvt.sr.pk.bf16.f32"),
    (PURE, "n:xs", " ".join(TO_BLOCKS)),
    (PURE, "n:xws", " ".join(TO_BLOCKS_AT_RANDOM)),
    (op.CONVERGENT, "x:nwW", " ".join(FROM_BLOCKS)),
    (op.CONVERGENT, "a:aww", "permlane.bcast permlane.up permlane.down permlane.xor"),
    (op.CONVERGENT, "w:ww", "permlane.idx.gen"),
    (op.READS | op.CONVERGENT, "?:p", "ds.load.tr4.b64 ds.load.tr8.b64 ds.load.tr16.b128"),
    (op.READS | op.CONVERGENT, "?:p", "ds.load.tr6.b96 global.load.tr4.b64 global.load.tr6.b96"),
    (op.READS | op.CONVERGENT, "?:pWw", _sized("cluster.load", "32 64 128")),
    (UNKNOWN, "?:pW", _sized("global.load.monitor flat.load.monitor", "32 64 128")),
    (
        MEMORY,
        "v:ppWW",
        _sized("global.load.async.to.lds global.store.async.from.lds", "8 32 64 128"),
    ),
    (UNKNOWN, "v:ppWWw", _sized("cluster.load.async.to.lds", "8 32 64 128")),
    (UNKNOWN, "", "tensor.load.to.lds tensor.store.from.lds"),  # LLVM 23 has one more operand
    (UNKNOWN, "v:qnW", "tensor.load.to.lds.d2 tensor.store.from.lds.d2"),
    (MEMORY, "v:pW", "global.prefetch flat.prefetch"),
    (MEMORY, "v:H", "s.wait.asynccnt s.wait.tensorcnt s.monitor.sleep s.setprio.inc.wg"),
    (UNKNOWN, "v:p", "ds.atomic.async.barrier.arrive.b64"),
    (UNKNOWN, "l:pl", "ds.atomic.barrier.arrive.rtn.b64"),
    (UNKNOWN, "b:W", "s.barrier.signal.isfirst"),
    (UNKNOWN, "v:", "s.cluster.barrier"),
    # Graphics.
    (op.READS, "n:ksxffq", "image.bvh.intersect.ray"),
    (MEMORY, "v:WWaaaaBB", "exp"),
    (MEMORY, "v:WWaaBB", "exp.compr"),
    (MEMORY, "v:WWaaaaBw", "exp.row"),
    (PURE, "s:WWWw", "interp.mov"),
    (PURE, "s:sWWw", "interp.p1"),
    (PURE, "s:ssWWw", "interp.p2"),
    (PURE, "s:sWWBw", "interp.p1.f16"),
    (PURE, "x:ssWWBw", "interp.p2.f16"),
    (op.CONVERGENT, "s:WWw", "lds.param.load"),
    (op.READS | op.CONVERGENT, "a:w", "lds.direct.load"),
    (op.CONVERGENT, "s:sss", "interp.inreg.p10 interp.inreg.p2"),
    (op.CONVERGENT, "s:sssB", "interp.inreg.p10.f16 interp.p10.rtz.f16"),
    (op.CONVERGENT, "x:sssB", "interp.inreg.p2.f16 interp.p2.rtz.f16"),
    (UNKNOWN, "v:b", "kill wqm.demote"),
    (op.CONVERGENT, "b:b", "wqm.vote"),
    (PURE, "b:", "ps.live"),
    (op.READS | op.CONVERGENT, "b:", "live.mask"),
    (UNKNOWN, "v:L", "init.exec"),
    (UNKNOWN, "v:wW", "init.exec.from.input"),
    (PURE, "p:", "implicit.buffer.ptr"),
    (PURE, "w:m", "reloc.constant"),
    (MEMORY, "w:", "pops.exiting.wave.id"),
    (MEMORY, "v:", "s.wait.event.export.ready"),
    (UNKNOWN, "w:pwWWBWBB", "ds.ordered.add ds.ordered.swap"),
    (UNKNOWN, "k:wW", "ds.add.gs.reg.rtn ds.sub.gs.reg.rtn"),
)

# The ways to name a buffer and a place in it, and what can be done there.
_BUFFER_PLACES: Final = (
    ("raw", "qww"),
    ("raw.ptr", "rww"),
    ("struct", "qwww"),
    ("struct.ptr", "rwww"),
)
_BUFFER_ATOMICS: Final = "swap add sub smin umin smax umax and or xor inc dec fadd fmin fmax"
_BUFFER_ACTIONS: Final = (
    (op.READS, "?:{}W", "buffer.load buffer.load.format"),
    (op.READS, "?:{}WW", "tbuffer.load"),
    (MEMORY, "?:{}W", "atomic.buffer.load"),
    (MEMORY, "v:?{}W", "buffer.store buffer.store.format"),
    (MEMORY, "v:?{}WW", "tbuffer.store"),
    (MEMORY, "a:a{}W", " ".join(["buffer.atomic." + name for name in _BUFFER_ATOMICS.split()])),
    (MEMORY, "a:a{}W", "buffer.atomic.cond.sub.u32 buffer.atomic.sub.clamp.u32"),
    (MEMORY, "a:aa{}W", "buffer.atomic.cmpswap"),
)

_MATRIX: Final = tuple([f"llvm.amdgcn.{name}." for name in ("mfma", "smfmac", "wmma", "swmmac")])
_ONCE_EXPERIMENTAL: Final[tuple[str, ...]] = (
    "llvm.experimental.stepvector",
    "llvm.experimental.vector.partial.reduce",
    *[f"llvm.experimental.vector.{name}" for name in vector_moves.SIGNATURES],
)
_RARER_SUFFIX: Final = r"(v[0-9]+)?p[0-9]\w*|sl?_\w+|a[0-9]+[ifp]\w+|(v[0-9]+)?[if][0-9]+i32"
_EXACT_TYPES: Final = {
    "b": types.I1, "h": types.I16, "w": types.I32, "l": types.I64, "s": types.FLOAT,
    "d": types.DOUBLE, "v": types.VOID, "m": types.METADATA, "q": types.vector(types.I32, 4),
    "r": types.pointer(types.BUFFER_RESOURCE),
}  # fmt: skip
_KINDS: Final = {
    "f": types.FLOATING, "x": types.FLOATING, "i": types.INTEGER, "n": types.INTEGER,
    "g": types.POINTER,
}  # fmt: skip
_SCALAR_KINDS: Final = {"p": types.POINTER, "k": types.INTEGER}
_DERIVED: Final = "cteo"  # checked last, when the f or the i is known


@final
class Intrinsic:
    def __init__(self, name: str, effects: int, signature: str) -> None:
        self.name = name
        self.effects = effects
        self.signature = signature
        self.constants = [n for n, letter in enumerate(signature[2:]) if letter.isupper()]
        self.takes_floats = "f" in signature or "x" in signature
        self.moves_elements = name.removeprefix("llvm.vector.") in vector_moves.SIGNATURES
        self.last_types: list[Type] = []  # of the last call that fitted, result first

    def fault(self, call: Value) -> str:
        """Why the call does not fit the signature, or the empty string."""
        if not self.signature:
            return ""
        args = call.args
        if len(args) != len(self.signature) - 2:
            return f"{self.name} takes {len(self.signature) - 2} operands, not {len(args)}"
        for position in self.constants:
            if args[position].op != op.CONST:
                return f"operand {position + 1} of {self.name} must be a constant"
        given = [call.type] + [arg.type for arg in args]
        if given != self.last_types:
            bound: dict[str, Type] = {}
            letters = self.signature.replace(":", "").lower()
            for _, position in sorted([(each in _DERIVED, n) for n, each in enumerate(letters)]):
                if not _fits(letters[position], given[position], bound):
                    what = f"operand {position}" if position else "the result"
                    return f"{what} of {self.name} cannot have type {given[position].text}"
            self.last_types = given
        if self.moves_elements and not vector_moves.picks(call):
            return f"the operands of {self.name} do not fit each other or its result"
        return ""


def _fits(letter: str, type: Type, bound: dict[str, Type]) -> bool:
    if letter in _EXACT_TYPES:
        return type is _EXACT_TYPES[letter]
    if letter in _DERIVED:
        return _is_derived(letter, type, bound.get("f") or bound["i"])
    if letter in "figa" and bound.setdefault(letter, type) is not type:
        return False
    if letter in _KINDS:
        return type.scalar.kind == _KINDS[letter]
    if letter in _SCALAR_KINDS:
        return type.kind == _SCALAR_KINDS[letter]
    return types.INTEGER <= type.kind < types.OPAQUE


def _is_derived(letter: str, type: Type, source: Type) -> bool:
    if letter == "c":
        return type is source.scalar
    if type.kind != types.STRUCT or type.count != 2 or type.members[0] is not source:
        return False
    second = type.members[1]
    if letter == "t":
        return second is source
    suits = second.scalar.kind == types.INTEGER if letter == "e" else second.scalar is types.I1
    return suits and second.count == source.count


@cache
def _rows() -> dict[str, tuple[int, str]]:
    tables: list[tuple[str, tuple[tuple[int, str, str], ...], str]]
    tables = [("llvm.", _GENERIC, ""), ("llvm.amdgcn.", _AMDGCN, "")]
    tables += [(f"llvm.amdgcn.{name}.", _BUFFER_ACTIONS, place) for name, place in _BUFFER_PLACES]
    moves = [(PURE, signature, name) for name, signature in vector_moves.SIGNATURES.items()]
    tables.append(("llvm.vector.", tuple(moves), ""))
    return {
        prefix + name: (effects, signature.format(place))
        for prefix, rows, place in tables
        for effects, signature, names in rows
        for name in names.split()
    }


def _names_type(suffix: str) -> bool:
    element = suffix[1:].lstrip(DIGITS) if suffix[:1] == "v" and suffix[1:2].isdigit() else suffix
    if element.rstrip(DIGITS) in ("i", "f", "bf", "p"):
        return element[-1] in DIGITS
    if suffix in ("half", "bfloat", "float", "double"):
        return True
    may_be_rarer = "_" in suffix or not suffix.isalpha()
    return (
        may_be_rarer and suffix[:1] in "vpsaif" and re.fullmatch(_RARER_SUFFIX, suffix) is not None
    )


@cache
def find_intrinsic(name: str) -> Intrinsic:
    """By a name with or without type suffixes. An unknown intrinsic may do anything."""
    if name.startswith(_MATRIX):
        words = takewhile(lambda word: word[:1] != "v" or not _names_type(word), name.split("."))
        return Intrinsic(".".join(words), op.CONVERGENT, "")
    if name.startswith("llvm.amdgcn.image."):
        with IMPORTING:
            from wavesmith.ir.image_intrinsics import find_image_intrinsic

        image = find_image_intrinsic(name)
        if image is not None:
            return Intrinsic(image.name, image.effects, image.signature)
    if name.startswith(_ONCE_EXPERIMENTAL):
        name = name.replace("experimental.", "", 1)
    while name not in _rows():
        base, _, suffix = name.rpartition(".")
        if suffix == "ptr" and base in _rows():
            suffix = "p0"
        if base == "llvm" or not _names_type(suffix):
            return Intrinsic(name, UNKNOWN, "")
        name = base
    effects, signature = _rows()[name]
    return Intrinsic(name, effects, signature)
