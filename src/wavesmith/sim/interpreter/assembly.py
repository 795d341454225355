"""What inline assembly does, where it is empty, or one instruction that an intrinsic stands for."""

import re
from dataclasses import replace

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Value
from wavesmith.sim.interpreter.lanes import OPEN, Lanes, aggregate, filled
from wavesmith.sim.interpreter.steps import MEANINGS, Step, meaning

# Each takes floats, but for the first. With the number of its sources.
_INTRINSICS = {
    "v_bfrev_b32": ("bitreverse", 1),
    "v_rcp_f32": ("amdgcn.rcp", 1), "v_rsq_f32": ("amdgcn.rsq", 1),
    "v_sqrt_f32": ("amdgcn.sqrt", 1), "v_exp_f32": ("amdgcn.exp2", 1),
    "v_log_f32": ("amdgcn.log", 1), "v_rndne_f32": ("roundeven", 1), "v_floor_f32": ("floor", 1),
    "v_ceil_f32": ("ceil", 1), "v_trunc_f32": ("trunc", 1), "v_fma_f32": ("fma", 3),
    "v_cvt_scalef32_pk_fp4_f32": ("amdgcn.cvt.scalef32.pk.fp4.f32", 3),
}  # fmt: skip
_WAIT = r"s_waitcnt( +(vm|lgkm|exp)cnt\(\d+\))+"


def _pass_through(step: Step, constraints: list[str]) -> Lanes | None:
    """Each output is the input that is tied to it. An SGPR would hold just one lane's."""
    outputs = [each for each in constraints if each.startswith("=")]
    inputs = [each for each in constraints if each and not each.startswith(("=", "~"))]
    if any(each.lstrip("=&") not in ("v", "a") for each in outputs) or len(inputs) != len(
        step.args
    ):
        raise step.unsupported("this inline assembly")
    tied = dict(zip(inputs, step.args, strict=True))
    wanted = step.type.members if len(outputs) > 1 else [step.type][: len(outputs)]
    results = [tied[str(n)] for n in range(len(outputs)) if str(n) in tied]
    if [each.type for each in results] != list(wanted):
        raise step.unsupported("this inline assembly")
    return aggregate(step.type, results) if len(results) > 1 else next(iter(results), None)


@meaning(op.ASM)
def _assembly(step: Step) -> Lanes | None:
    text, site = step.value.symbol.strip(), step.value.site
    if step.type is types.VOID and re.fullmatch(_WAIT, text):
        return None
    if not text and site is not None:
        return _pass_through(step, site.constraints.split(","))
    if re.fullmatch(r"s_trap +2", text):
        return MEANINGS["trap"](step)
    mnemonic, _, operands = text.partition(" ")
    name, count = _INTRINSICS.get(mnemonic.removesuffix("_e32").removesuffix("_e64"), ("", 0))
    if (
        not name
        or site is None
        or site.constraints != "=v" + ",v" * count
        or operands.replace(" ", "") != ",".join(f"${n}" for n in range(count + 1))
        or not {step.type, *[arg.type for arg in step.args]} <= {types.I32, types.FLOAT}
    ):
        raise step.unsupported("this inline assembly")
    type = types.I32 if name == "bitreverse" else types.FLOAT
    call = Value(op.CALL, type, step.value.args)
    call.symbol, call.site, call.line = "llvm." + name, site, step.value.line
    args = [arg.seen_as(type) for arg in step.args]
    if "fp4" in name:  # it writes the lowest byte, and the rest is what the register held
        lanes = len(step.active)
        args = [filled(types.I32, lanes, 0, OPEN), *args, filled(types.I32, lanes)]
        call.args = [Value(op.CONST, types.I32, [])]
    made = MEANINGS[name](replace(step, value=call, args=args))
    return made and made.seen_as(step.type)
