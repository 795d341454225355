"""The faults that `benchmarks.faults` plants: slips of the kind that a pass's author makes."""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    file: str  # under src/wavesmith
    right: str  # must occur exactly once
    wrong: str
    tests: str  # the likeliest to notice, under tests/


_DELICATE = "checking/test_delicate_kernels.py"
_TEXT = "text/test_text.py"
_INTEGERS = "legalise/test_integer_lowering.py"
_FLOATS = "legalise/test_float_lowering.py"
_MEMORY = "legalise/test_memory_lowering.py"
_FLOW = "passes/test_control_flow.py"
_GUARDS = "passes/test_guards.py"
_FINISH = "passes/test_finish_passes.py"

# fmt: off
FAULTS = [
    Fault("fold-unsigned-shift", "rewrite/evaluate.py",
          "signed(left, width) >> (right", "left >> (right", _DELICATE),
    Fault("rule-guard-too-wide", "rewrite/algebra.py",
          "x & c, at_most(c, 0xFFFF)", "x & c, at_most(c, 0x1FFFF)",
          "rewrite/test_algebra_proofs.py"),
    Fault("known-bits-lose-carry", "analysis/known_bits.py",
          "first | second | (first + second)", "first | second", _DELICATE),
    Fault("forward-past-overlap", "analysis/alias.py",
          "accessed_type(first).stored_bytes <= low", "1 <= low", _DELICATE),
    Fault("hoist-past-barrier", "analysis/alias.py",
          "    if value.op != op.CALL and value.op != op.ASM:", "    if True:", _TEXT),
    Fault("invariant-after-barrier", "passes/optimise/invariant.py",
          "written | published", "written", _TEXT),
    Fault("unroll-one-too-many", "passes/optimise/unroll.py",
          "peel(function, blocks, trips - 1)", "peel(function, blocks, trips)", _TEXT),
    Fault("select-arms-swapped", "passes/optimise/simplify_cfg.py",
          "tests[side], tests[1 - side]", "tests[0], tests[1]", _DELICATE),
    Fault("spaces-meet-as-first", "passes/optimise/infer_spaces.py",
          "first if first == second else types.FLAT", "first", _TEXT),
    Fault("float-division-to-24-bits", "passes/legalise/division.py",
          "_FLOAT_QUOTIENT_BITS: Final = 21", "_FLOAT_QUOTIENT_BITS: Final = 24", _INTEGERS),
    Fault("narrow-shift-not-extended", "passes/legalise/integer/integers.py",
          "    if opcode != op.SHL:\n", "    if opcode == op.ASHR:\n", _INTEGERS),
    Fault("adding-plus-zero-dropped", "passes/legalise/float/float_operations.py",
          "size == 0 and (is_negative or flags & op.NSZ)", "size == 0", _DELICATE),
    Fault("double-rounded-twice", "passes/legalise/float/conversions.py",
          "floats.narrow_double(context, value) if given",
          'context.machine("v_cvt_f32_f64", [value]) if given', _FLOATS),
    Fault("index-peeled-though-it-wraps", "analysis/affine.py",
          "return least <= low and high <= most", "return True", _MEMORY),
    Fault("load-merged-past-store", "passes/combine/access_groups.py",
          "and not member.overlaps(self.passed)", "", _MEMORY),
    Fault("memmove-always-forwards", "passes/legalise/memory/memory_loops.py",
          "transfer.run(length, True)", "transfer.run(length, False)", _MEMORY),
    Fault("narrow-atomic-in-byte-0", "passes/legalise/memory/atomic_loops.py",
          "if access.align < 4:", "if access.align < 2:", _MEMORY),
    Fault("switch-range-short", "passes/cfg/switches.py",
          "op.ULE, offset", "op.ULT, offset", _DELICATE),
    Fault("no-temporal-divergence", "passes/cfg/lcssa.py",
          "if not uniformity.outlives_rounds(arg, place):",
          "if arg.type is I1 or not uniformity.outlives_rounds(arg, place):", _FLOW),
    Fault("flat-load-taken-as-uniform", "analysis/uniformity.py",
          " or value.access.space == FLAT", "", _DELICATE),
    Fault("mixed-difference-of-negation", "passes/select/modifiers.py",
          '^ (4 if name == "v_sub_f32"', '| (4 if name == "v_sub_f32"', _DELICATE),
    Fault("cmpxchg-operands-swapped", "passes/select/memory.py",
          "[data[1] + data[0]]", "[data[0] + data[1]]", _MEMORY),
    Fault("store-scheduled-above-load", "passes/schedule/memory_order.py",
          "order += self.readers", "pass", "passes/test_memory_order.py"),
    Fault("edge-forgets-moved-value", "passes/regalloc/assign.py",
          "old, new = self._place(exit, register),", "old, new = self._place(entry, register),",
          "passes/test_register_pressure.py"),
    Fault("whole-wave-lanes-not-saved", "passes/finish/expand/prologue.py",
          "self._give_slots(whole & ~kept)", "self._give_slots(0)", "abi/test_frames.py"),
    Fault("move-remembered-past-exec", "passes/finish/expand/copies.py",
          "if is_boundary(operation):  #", "if False:  #", "passes/test_finish_copies.py"),
    Fault("short-form-not-reversed", "passes/finish/polish/shorten.py",
          "if not instruction.flags & Flag.COMMUTATIVE:", "if False:", _FINISH),
    Fault("scalar-loads-in-order", "passes/finish/protect/waits.py",
          "actual[counters.SCALAR], False,", "actual[counters.SCALAR], True,", _FINISH),
    Fault("acquire-keeps-stale-lines", "passes/finish/protect/memory_model.py",
          "if orders_memory and access.ordering & ACQUIRE:",
          "if orders_memory and access.ordering == ACQUIRE:",
          "passes/test_finish_memory_model.py"),
    Fault("signed-guard-takes-one-more-bit", "rewrite/terms.py",
          "WIDTH - (bits - 1), sign_bits", "WIDTH - bits, sign_bits", _GUARDS),
    Fault("signed-24-bit-guard-takes-unsigned", "passes/select/rules.py",
          "both(signed(x, 24), signed", "both(unsigned(x, 24), signed", _GUARDS),
    Fault("flat-never-aliases-global", "analysis/alias.py",
          "first == second or types.FLAT in (first, second)", "first == second", _GUARDS),
    Fault("flat-scheduled-past-global", "analysis/alias.py",
          "FLAT: ALL_MEMORIES", "FLAT: (1, 2)", _GUARDS),
    Fault("flat-offset-without-inbounds", "passes/select/memory.py",
          "not address.flags & op.INBOUNDS or ", "", _GUARDS),
    Fault("every-address-inbounds", "passes/legalise/memory/addresses.py",
          "flags = source.flags & _IN_OBJECT", "flags = _IN_OBJECT", _GUARDS),
    Fault("hazard-one-state-short", "target/hazards.py",
          '"vmem uses", 5)', '"vmem uses", 4)', f"{_FINISH} passes/test_finish_against_llc.py"),
]
# fmt: on
