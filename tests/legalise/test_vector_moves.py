"""The `llvm.vector.*` intrinsics that rearrange elements."""

import numpy as np
import pytest
from both_compilers import COMPILERS, INTERPRETER, LANES, kernel, run

import wavesmith

V2, V4, V8 = "<2 x i16>", "<4 x i16>", "<8 x i16>"
A, B, C = f"{V4} %a", f"{V4} %b", f"{V2} %c"
LOADS = f"""%all = load {{{V4}, {V4}, {V2}}}, ptr addrspace(1) %in
""" + "".join(f"%{x} = extractvalue {{{V4}, {V4}, {V2}}} %all, {n}\n" for n, x in enumerate("abc"))
CASES = [
    (V2, f"vector.extract.v2i16.v4i16({B}, i64 2)", [6, 7]),
    (V4, f"experimental.vector.insert.v4i16.v2i16({A}, {C}, i64 2)", [0, 1, 8, 9]),
    (V4, f"vector.reverse.v4i16({A})", [3, 2, 1, 0]),
    (V4, f"vector.splice.v4i16({A}, {B}, i32 -1)", [3, 4, 5, 6]),
    (V4, f"vector.splice.left.v4i16({A}, {B}, i32 1)", [1, 2, 3, 4]),
    (V4, f"vector.splice.right.v4i16({A}, {B}, i32 3)", [1, 2, 3, 4]),
    (V8, f"vector.interleave2.v8i16({A}, {B})", [0, 4, 1, 5, 2, 6, 3, 7]),
    (f"{{{V2}, {V2}}}", f"vector.deinterleave2.v4i16({B})", [4, 6, 5, 7]),
    (V4, "experimental.stepvector.v4i16()", [0, 1, 2, 3]),
    (V2, f"vector.partial.reduce.add.v2i16.v4i16({C}, {B})", [18, 21]),
]


@pytest.mark.parametrize("compiler", [*COMPILERS, INTERPRETER])
def test_each_picks_its_elements(compiler):
    cases = CASES[:-1] if compiler is INTERPRETER else CASES
    body = LOADS + "".join(
        f"""%r{n} = call {type} @llvm.{call}
        %p{n} = getelementptr i32, ptr addrspace(1) %out, i32 {3 * n + (n > 6)}
        store {type} %r{n}, ptr addrspace(1) %p{n}, align 4\n"""
        for n, (type, call, _) in enumerate(cases)
    )
    rows = np.tile(np.arange(10, dtype=np.uint16), (LANES, 1))
    made = run(compiler, kernel(body), "gfx942", rows).view(np.uint16)[5]
    for n, (_, call, wanted) in enumerate(cases):
        assert made[6 * n + 2 * (n > 6) :][: len(wanted)].tolist() == wanted, call


@pytest.mark.parametrize(
    "call",
    [
        f"{V2} @llvm.vector.extract({A}, i64 1)",
        f"{V2} @llvm.vector.extract({A}, i64 4)",
        f"<2 x i8> @llvm.vector.extract({A}, i64 0)",
        f"{V2} @llvm.vector.insert({C}, {A}, i64 0)",
        f"{V4} @llvm.vector.splice({A}, {B}, i32 -5)",
        f"{V4} @llvm.vector.interleave2({A}, {B})",
        f"{V2} @llvm.vector.deinterleave2({A})",
        "{} @llvm.vector.deinterleave2(i32 %id)",
    ],
)
def test_lengths_and_indices_are_checked(call):
    with pytest.raises(wavesmith.Error, match=r":10:.*do not fit"):
        wavesmith.compile(kernel(f"{LOADS}%r = call {call}"), "gfx942")
