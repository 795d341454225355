"""Makes conversions to 16-bit floats cheaper, by what is done with their results. On legal form.

Two that are packed, or stored one after the other, become one instruction where there is one.
Rounding to bfloat in integer arithmetic is recognised, whether `narrow` or a front end wrote it:

    (x is a NaN ? constant : x + 0x7FFF + (x >> 16 & 1)) >> 16
"""

from wavesmith.analysis.known_bits import possible
from wavesmith.interrupts import poll
from wavesmith.ir import floats as formats
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import signed
from wavesmith.ir.switches import has_denormal_mode
from wavesmith.ir.types import FLOAT, HALF, HALF_PAIR, I32
from wavesmith.ir.values import Function, Value, resolve
from wavesmith.rewrite.builder import Builder, is_upper_half
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_TO_HALF: Final = "v_cvt_f16_f32"
_TO_HALVES: Final = "v_cvt_pk_f16_f32"
_TO_BFLOATS: Final = "v_cvt_pk_bf16_f32"
_FROM_SHORTS: Final = ("v_cvt_f16_i16", "v_cvt_f16_u16")
_CONVERSIONS: Final = frozenset([_TO_HALF, _TO_BFLOATS, *_FROM_SHORTS])
_ARITHMETIC: Final = (op.FADD, op.FSUB, op.FMUL, op.FMA, op.FMIN, op.FMAX)
_QUIET_INSTRUCTIONS: Final = (
    "v_exp_f32", "v_log_f32", "v_rcp_f32", "v_rsq_f32", "v_sqrt_f32", "v_ldexp_f32",
    "v_div_fixup_f32", "v_cvt_f32_i32", "v_cvt_f32_u", "v_cvt_f32_f64",
    "v_mfma_f32_", "v_wmma_f32_",
)  # fmt: skip
_DEEPEST: Final = 3  # selects and phis between a float and the arithmetic that made it
_WIDEST: Final = 4  # operands of such a phi, which keeps the search short
_ORDERED: Final = op.EQUAL | op.NE
_INFINITY: Final = 0x7F800000
_QUIET_NAN: Final = 0x7FC00000
_TOP_NAN: Final = 0x7FFF
_UPPER: Final = 0xFFFF0000
_BOTH: Final = 0x10001
_UNIT_HALF: Final = 1024  # from this half to twice as much, the fraction counts in ones


def pack_conversions(function: Function, target: Target) -> None:
    if any(_has_conversion(block.body) for block in function.blocks):
        _Packer(function, target).run()
        function.sweep()


def _has_conversion(body: list[Value]) -> bool:
    for value in body:
        if value.op == op.MACHINE and value.symbol in _CONVERSIONS:
            return True
        if _rounding(value) is not None or _is_widened_magnitude(value):
            return True
    return False


@final
class _Narrowed:
    """A float on its way to 16 bits. `nan` is what a NaN must become, or 0 if any NaN will do."""

    def __init__(self, single: Value, instruction: str, nan: int = 0) -> None:
        self.single = single
        self.instruction = instruction  # that converts two at once
        self.nan = nan


def _is_constant(value: Value, number: int) -> bool:
    return value.op == op.CONST and value.imm == number


def _is_upper_mask(value: Value) -> bool:
    return value.op == op.AND and _is_constant(value.args[1], _UPPER)


def _is_widened_magnitude(value: Value) -> bool:
    """Whether it is the magnitude of a bfloat, as a float."""
    if value.op != op.SHL or not _is_constant(value.args[1], 16) or value.args[0].op != op.AND:
        return False
    mask = value.args[0].args[1]
    return mask.op == op.CONST and mask.imm & 0xFFFF == 0x7FFF and value.type is I32


def _rounding(value: Value) -> _Narrowed | None:
    """The float whose rounding to bfloat is the upper half of this value, if there is one."""
    if value.op != op.SELECT or value.args[0].aux is not FLOAT:
        return None
    test, nan, total = value.args
    if test.imm == _ORDERED:
        nan, total = total, nan
    elif test.imm != op.UNORDERED:
        return None
    single, other = test.args
    if test.op != op.FCMP or not (other is single or _is_constant(other, 0)):
        return None
    if _is_upper_mask(total) and nan.imm & 0xFFFF == 0:
        total = total.args[0]
    if nan.op != op.CONST or nan.imm & _QUIET_NAN != _QUIET_NAN or total.op != op.ADD:
        return None
    inner, last = total.args if total.args[0].op == op.ADD else total.args[::-1]
    terms = [*inner.args, last] if inner.op == op.ADD else []
    has_bias = any(_is_constant(term, 0x7FFF) for term in terms)
    if single in terms and has_bias and any(_is_bit_16(term, single) for term in terms):
        return _Narrowed(single, _TO_BFLOATS, nan.imm >> 16)
    return None


def _is_bit_16(value: Value, of: Value) -> bool:
    if value.op != op.AND or not _is_constant(value.args[1], 1):
        return False
    return is_upper_half(value.args[0]) and value.args[0].args[0] is of


def _is_instruction(value: Value, name: str) -> bool:
    return value.op == op.MACHINE and value.symbol == name and not (value.flags or value.modifiers)


def _narrowed(value: Value) -> _Narrowed | None:
    """What the low half of this value is the conversion of."""
    if _is_instruction(value, _TO_HALF):
        return _Narrowed(value.args[0], _TO_HALVES)
    if _is_instruction(value, _TO_BFLOATS):
        return _Narrowed(value.args[0], _TO_BFLOATS)
    return _rounding(value.args[0]) if is_upper_half(value) else None


def _signed_byte(value: Value) -> tuple[Value, int]:
    """The dword of which this value extends a byte, and the number of that byte or else -1."""
    if value.op == op.ASHR and _is_constant(value.args[1], 24):
        dword, start = value.args[0], 24
    elif value.op == op.SEXT_IN and value.imm == 8:
        dword, start = value.args[0], 0
    else:
        return value, -1
    while (dword.op == op.LSHR or dword.op == op.AND) and dword.args[1].op == op.CONST:
        number = dword.args[1].imm
        if dword.op == op.LSHR and number % 8 == 0 and start + number < 32:
            start += number
        elif dword.op == op.LSHR or number >> start & 0xFF != 0xFF:
            break
        dword = dword.args[0]
    return dword, start >> 3


def _is_quiet(value: Value, depth: int) -> bool:
    """Whether this float is never a signalling NaN."""
    if value.op == op.CONST:
        return not _INFINITY < value.imm & 0x7FFFFFFF < _QUIET_NAN
    if value.op == op.SELECT or value.op == op.PHI:
        choices = value.args[1:] if value.op == op.SELECT else value.args
        return (
            depth > 0 and len(choices) <= _WIDEST and all(_is_quiet(c, depth - 1) for c in choices)
        )
    if value.op == op.EXTRACT:
        value = value.args[0]
    if value.op == op.MACHINE:
        return value.symbol.startswith(_QUIET_INSTRUCTIONS) and not value.modifiers
    return value.op in _ARITHMETIC and value.type.scalar is FLOAT


@final
class _Readers:
    """By id: how many uses of a value read it only as numbers, or only store its low half."""

    def __init__(self, function: Function) -> None:
        self.as_floats = [0] * function.value_count
        self.as_bfloats = [0] * function.value_count
        self.as_stored = [0] * function.value_count
        for block in reversed(function.blocks):
            for value in reversed(block.body):
                self._note(value)

    def _note(self, value: Value) -> None:
        opcode, args = value.op, value.args
        if opcode == op.CONCAT or opcode == op.SELECT:
            for counts in (self.as_floats, self.as_bfloats):
                if counts[value.id] == value.uses:
                    _count(counts, args)
        elif opcode == op.STORE:
            if value.access is not None and value.access.bits == 16:
                _count(self.as_stored, args[1:])
        elif opcode == op.MACHINE:
            if value.symbol == "buffer_store_short":
                _count(self.as_stored, args[:1])
            elif value.symbol.startswith("v_mfma_") and "bf16" in value.symbol:
                _count(self.as_bfloats, args[:2])
        elif opcode == op.FCMP:
            _count(self.as_floats, args if value.aux is FLOAT else [])
        elif opcode in _ARITHMETIC and value.type.scalar is FLOAT:
            _count(self.as_floats, args)


def _may_change_mode(function: Function) -> bool:
    """Whether it, a caller or a callee may leave the mode other than the attributes say."""
    return not function.is_entry or any(
        "s_setreg" in value.symbol or (value.op == op.CALL and not value.symbol.startswith("llvm."))
        for value in function.operations()
    )


def _count(counts: list[int], values: list[Value]) -> None:
    for value in values:
        if value.id >= 0:
            counts[value.id] += 1


@final
class _Packer:
    def __init__(self, function: Function, target: Target) -> None:
        self.function = function
        self.target = target
        self.build = Builder(function.blocks[0])
        self.keeps_denormals = has_denormal_mode(function, "ieee")
        self.packing = [n for n in (_TO_HALVES, _TO_BFLOATS) if target.instruction(n) is not None]
        self.readers = _Readers(function)
        # Integers round alike in every mode, but the instruction may flush or saturate.
        may_convert = self.keeps_denormals and _TO_BFLOATS in self.packing
        self.rounds_alike = may_convert and not _may_change_mode(function)
        self.unstored: Value | None = None  # a conversion that waits for a second to share with

    def run(self) -> None:
        build = self.build
        for block in self.function.blocks:
            poll()
            self.unstored = None
            for value in build.start(block):
                build.line = value.line
                value.replacement = self._cheaper(value)
                build.carry(value)

    def _cheaper(self, value: Value) -> Value | None:
        opcode = value.op
        if self.unstored is not None and self.unstored in value.args:
            self.unstored = None
        if opcode == op.PACK:
            return self._pack(value) or self._pack_bytes(value) or self._pack_small_integers(value)
        if opcode == op.MACHINE:
            return self._share_between_stores(value)
        if opcode == op.SHL and _is_constant(value.args[1], 16):
            if _is_instruction(value.args[0], _TO_BFLOATS):
                return self._widened(value.args[0].args[0])
            if _is_widened_magnitude(value) and self.readers.as_floats[value.id] == value.uses:
                single = self.build.shl(resolve(value.args[0].args[0]), 16)
                return self.build.pure(op.FABS, FLOAT, [single])  # which is a source modifier
        elif is_upper_half(value) or _is_upper_mask(value):
            return self._round(value, _rounding(value.args[0]))
        elif opcode == op.SELECT and possible(value) & 0xFFFF == 0:
            return self._round(value, _rounding(value))
        return None

    def _machine(self, name: str, args: list[Value], clamps: bool = False) -> Value:
        made = Value(op.MACHINE, I32, [resolve(arg) for arg in args])
        made.symbol = name
        made.modifiers = {"clamp": 1} if clamps else None
        key = (name, tuple(made.args))
        return self.build.find(key) or self.build.record(key, made)

    def _widened(self, single: Value) -> Value:
        """A float, rounded to a bfloat and made a float again."""
        return self._machine(_TO_BFLOATS, [self.build.const(0), single])

    def _round(self, user: Value, rounding: _Narrowed | None) -> Value | None:
        """The same user of a shorter rounding. Which NaN arithmetic is given does not matter."""
        if rounding is None or not self.keeps_denormals:
            return None
        build, single, is_widened = self.build, resolve(rounding.single), not is_upper_half(user)
        if is_widened and self.rounds_alike and self.readers.as_floats[user.id] == user.uses:
            return self._widened(single)
        if self.target.has(Feature.SIGNALLING_NAN_WINS) and not _is_quiet(single, _DEEPEST):
            return None
        # Of a number and a quiet NaN the maximum is the number, and of two NaNs it is the first or
        # the last, by generation. So this leaves numbers alone, and replaces NaNs with no compare.
        nan = build.const(rounding.nan << 16)
        single = self._machine("v_max3_f32", [nan, single, nan])
        total = build.add(build.add(single, 0x7FFF), build.and_(build.lshr(single, 16), 1))
        return build.and_(total, _UPPER) if is_widened else build.binary(user.op, total, 16)

    def _pack(self, value: Value) -> Value | None:
        if not self.packing:
            return None
        low, high = _narrowed(value.args[0]), _narrowed(value.args[1])
        if low is None or high is None or low.instruction != high.instruction:
            return None
        if low.instruction not in self.packing or low.nan != high.nan:
            return None
        if low.nan and not self.rounds_alike:
            return None
        is_exact = low.nan != 0 and self.readers.as_bfloats[value.id] != value.uses
        if is_exact and low.nan != _TOP_NAN:
            return None
        made = self._machine(low.instruction, [low.single, high.single])
        return self._with_top_nans(made) if is_exact else made

    def _with_top_nans(self, pair: Value) -> Value:
        """Doubling drops the sign, and only a NaN is then above infinity: enough to saturate."""
        build = self.build
        doubled = self._machine("v_pk_add_u16", [pair, pair])
        excess = self._machine("v_pk_sub_u16", [doubled, build.const(0xFF00 * _BOTH)], True)
        return self._machine("v_pk_mad_i16", [excess, build.const(_TOP_NAN * _BOTH), pair], True)

    def _share_between_stores(self, value: Value) -> Value | None:
        """A store can take either half of a register."""
        if not self.packing or self.readers.as_stored[value.id] != value.uses:
            return None
        high = _narrowed(value)
        if high is None or high.instruction not in self.packing:
            return None
        first, self.unstored = self.unstored, value
        if first is None or first.symbol != value.symbol:
            return None
        self.unstored = None
        first.replacement = self._machine(high.instruction, [first.args[0], high.single])
        return self.build.lshr(first.replacement, 16)

    def _pack_bytes(self, value: Value) -> Value | None:
        """Without SDWA, two signed bytes of a dword are best made small positive integers."""
        if self.target.has(Feature.SDWA) or not self.target.has(Feature.PACKED_MATH):
            return None
        if not all(_is_instruction(half, _FROM_SHORTS[0]) for half in value.args):
            return None
        (dword, low), (other, high) = [_signed_byte(half.args[0]) for half in value.args]
        if dword is not other or low < 0 or high < 0:
            return None
        build = self.build
        unit = build.const(formats.from_number(HALF, _UNIT_HALF))
        selector = build.const(low | high << 16 | 0x0500 * _BOTH)  # 5 is the unit's upper byte
        raised = self._machine(
            "v_perm_b32", [unit, build.xor(resolve(dword), 0x80808080), selector]
        )
        bias = build.const(formats.from_number(HALF, -128 - _UNIT_HALF) * _BOTH)
        return build.pure(op.FADD, HALF_PAIR, [raised, bias])

    def _pack_small_integers(self, value: Value) -> Value | None:
        """Quantised weights: a small integer in the fraction of 1024 is 1024 more than itself."""
        if not self.target.has(Feature.PACKED_MATH):
            return None
        fields: list[Value] = []
        masks = biases = saved = 0
        for index, half in enumerate(value.args):
            if half.op != op.MACHINE or half.symbol not in _FROM_SHORTS or half.uses != 1:
                return None
            field, bias, mask = half.args[0], 0, 0xFFFF
            if field.op == op.ADD and field.args[1].op == op.CONST and field.uses == 1:
                field, bias = field.args[0], signed(field.args[1].imm, 32)
                saved += 1
            least = -_UNIT_HALF if half.symbol == _FROM_SHORTS[0] else 0
            if possible(field) >= _UNIT_HALF or not least <= bias <= _UNIT_HALF or half.modifiers:
                return None
            if field.op == op.AND and field.args[1].op == op.CONST and field.uses == 1:
                field, mask = field.args[0], field.args[1].imm & 0xFFFF
                saved += mask != 0xFF  # which a conversion may read in place
            fields.append(resolve(field))
            masks |= mask << 16 * index
            biases |= formats.from_number(HALF, bias - _UNIT_HALF) << 16 * index
        if saved < 2:
            return None
        build = self.build
        raised = build.and_(build.pack(fields[0], fields[1]), masks)
        raised = build.or_(raised, formats.from_number(HALF, _UNIT_HALF) * _BOTH)
        return build.pure(op.FADD, HALF_PAIR, [raised, build.const(biases)])
