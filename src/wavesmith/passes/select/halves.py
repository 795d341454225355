"""Instructions that write one half of a register, and so do the work of a PACK themselves."""

from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir import opcodes as op
from wavesmith.ir.switches import has_denormal_mode
from wavesmith.ir.types import GLOBAL, LOCAL
from wavesmith.ir.values import Value
from wavesmith.passes.select import dwords as dw
from wavesmith.passes.select.modifiers import fold_sources
from wavesmith.passes.select.values import Values
from wavesmith.rewrite.builder import is_upper_half
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Variant
from wavesmith.typed import Final, final

_CONVERSIONS: Final = ("v_cvt_f16_f32", "v_cvt_f16_i16", "v_cvt_f16_u16")
_ONE: Final = 0x3C00  # as a half
_WORD_1: Final = 5  # for SDWA's dst_sel
_PRESERVE: Final = 2  # for its dst_unused
_UPPER_RESULT: Final = 8  # for op_sel


@final
class Halves:
    def __init__(self, values: Values, uniformity: Uniformity) -> None:
        self.values = values
        self.emitter = values.emitter
        self.target = values.emitter.target
        self.users = uniformity.users
        self.packed: dict[Value, Value] = {}  # the second load of each PACK of two
        self.begun: dict[Value, Value] = {}  # and the first

    def suffix_for(self, load: Value) -> tuple[str, list[int]]:
        """The end of the name of a load that fills a half, and the dword that it goes into.

        The second load need not wait for the first, as they write their registers in order.
        """
        users = self.users[load.id]
        if load.uses != 1 or users[0].op != op.PACK or not self._fills_half(load):
            return "", []
        pack = users[0]
        is_high = pack.args[1] is load
        other = pack.args[0 if is_high else 1]
        if other.block is not load.block or other.uses != 1 or not self._fills_half(other):
            return "", []
        assert load.access is not None and other.access is not None
        if other.access.space != load.access.space or self.values.has_whole_wave:
            return "", []
        if self.begun.setdefault(pack, load) is load:
            return ("_d16_hi", [dw.ANYTHING]) if is_high else ("", [])
        self.packed[pack] = load
        return "_d16_hi" if is_high else "_d16", self.values.of(other)

    def _fills_half(self, load: Value) -> bool:
        """With SRAM ECC, a load to one half clears the other."""
        access, target = load.access, self.target
        if load.op != op.LOAD and not (
            load.op == op.MACHINE and load.symbol == "buffer_load_ushort"
        ):
            return False
        if access is None or access.bits != 16 or access.ordering or access.volatile:
            return False
        if not self.values.is_vector(load):
            return False
        if access.space == LOCAL:
            return target.has(Feature.D16_HI) and not target.has(Feature.SRAMECC)
        return access.space == GLOBAL and target.has(Feature.ORDERED_HALF_LOADS)

    def pack(self, value: Value) -> list[int]:
        """The dword of a PACK that takes no instruction of its own, or nothing."""
        if value in self.packed:
            return self.values.of(self.packed[value])
        low, high = value.args
        if high.op != op.MACHINE or high.symbol not in _CONVERSIONS or high.flags or high.modifiers:
            return []
        if high.uses != 1 or low.uses != 1 or high.block is not value.block:
            return []
        if low.block is not value.block or is_upper_half(low) or self.values.has_whole_wave:
            return []
        return self._convert(high, self.values.of(low)) if self.values.is_in_vgpr(low) else []

    def _convert(self, value: Value, lower: list[int]) -> list[int]:
        emitter, target = self.emitter, self.target
        instruction = emitter.find(value.symbol)
        modifiers: dict[str, int] = {}
        args = value.args.copy()
        form, sources = fold_sources(self.values, value, instruction.general, args, modifiers)
        narrow = instruction.form(Variant.SDWA)
        if form.variant == Variant.DPP:
            return []
        if narrow is not None and target.has(Feature.SDWA_SCALAR):
            form = narrow
            modifiers |= {"dst_sel": _WORD_1, "dst_unused": _PRESERVE}
        elif target.real_true16:
            modifiers["op_sel"] = modifiers.get("op_sel", 0) | _UPPER_RESULT
        elif value.symbol == "v_cvt_f16_f32" and self._may_mix():
            form = emitter.find("v_fma_mixhi_f16").general  # x * 1 + -0 is x
            sources += [dw.constant(_ONE), dw.constant(0)]
            magnitudes = modifiers.get("abs", 0)
            modifiers = {"op_sel_hi": 2, "neg": modifiers.get("neg", 0) | 4}
            if magnitudes:
                modifiers["abs" if "abs" in form.modifiers else "neg_hi"] = magnitudes
        else:
            return []
        return emitter.emit(form, [*sources, lower], modifiers).results[0].registers

    def _may_mix(self) -> bool:
        """A mode that flushes f32 denormals would flush the half too."""
        has_instruction = self.target.instruction("v_fma_mixhi_f16") is not None
        return has_instruction and has_denormal_mode(self.values.function, "ieee")
