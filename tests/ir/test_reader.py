"""What the reader makes of valid IR, and that the printer's text means the same."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from wavesmith.ir import floats, types, values
from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import find_intrinsic
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module

EVERYTHING = (Path(__file__).parent / "everything.ll").read_text()
EFFECTS = op.READS | op.WRITES | op.CONVERGENT
LEGAL = """define legal amdgpu_kernel void @k(i64 %p) {
entry:
  %id = input divergent i32 () symbol("workitem.id.x")
  %low = extract i32 (%p) imm(0)
  %data = load reads i32 (%p) access(1, 16, 2 invariant)
  %bits = machine i32 (%data, i32 8, void undef) symbol("v_bfe_u32") modifiers(clamp 1)
  br writes void () to(%loop)
loop:
  %i = phi i32 [ %low, %entry ], [ %next, %loop ]
  %next = add nuw i32 (%i, %id)
  %half = fadd contract <2 x half> (%bits, i32 15360)
  store writes void (i32 @lds + 4, %half) access(3, 32, 4 volatile syncscope("agent") release)
  %more = icmp slt i32 i1 (%next, i32 -1)
  condbr writes void (%more) to(%loop, %end)
end:
  ret writes void ()
}
"""


def operations(function):
    return [value for block in function.blocks for value in block.phis + block.body]


def returned(type, text):
    module = read_module(f"define {type} @f() {{\n ret {type} {text}\n}}")
    return module.functions["f"].blocks[0].body[0].args[0]


@pytest.fixture(scope="module")
def named():
    return {value.name: value for value in operations(read_module(EVERYTHING).functions["kernel"])}


def test_module_level_facts():
    module = read_module(EVERYTHING)
    kernel = module.functions["kernel"]
    assert list(module.functions) == ["outside", "twice", "kernel"]
    assert module.flags == {"amdhsa_code_object_version": "500"}
    assert kernel.metadata["reqd_work_group_size"] == ["64", "1", "1"]
    assert kernel.attributes.words["amdgpu-flat-work-group-size"] == "1,64"
    assert [list(each.words) for each in kernel.parameters] == [["noalias"], [], ["inreg"]]
    assert module.globals["odd name"].type.offsets == [0, 4]
    assert module.globals["odd name"].type.size == 12
    assert module.globals["text"].initial.imm.to_bytes(4, "little") == b'a";\0'


def test_instruction_facts(named):
    assert named["known"].access.invariant
    assert (named["ratio"].ulps, named["ratio"].flags, named["ratio"].line) == (2.5, op.ARCP, 34)
    assert named["root"].symbol == "llvm.sqrt"
    assert (named["step"].symbol, named["step"].flags) == ("twice", 0)
    assert named["copy"].symbol == "v_mov_b32 $0, $1 ; copy"
    assert named["copy"].flags == EFFECTS
    swap = named["swap"].access
    assert (swap.scope, swap.one_space) == (values.AGENT, True)
    assert swap.ordering == values.MONOTONIC | values.ACQUIRE | values.RELEASE
    assert named["total"].access.notes == ["amdgpu.no.remote.memory"]
    assert named["next"].block.body[-1].symbol == "unroll.disable"


def test_phi_args_follow_the_preds(named):
    phi = named["result"]
    assert [pred.name for pred in phi.block.preds] == ["entry", "entry", "the loop"]
    assert [arg.name or arg.imm for arg in phi.args] == [5, 5, "next"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("  ", "\t"),
        lambda text: text.rstrip(),
        lambda text: text + '; a last comment with a "quote',
        lambda text: "; /* \n" + text.replace("  ret ", '  ret /* a "block;\n comment */'),
    ],
)
def test_how_a_file_is_saved_does_not_matter(saved):
    assert print_module(read_module(saved(EVERYTHING))) == print_module(read_module(EVERYTHING))


@pytest.mark.parametrize(
    ("type", "text", "bits"),
    [
        ("float", "f0x3FB8AA3B", 0x3FB8AA3B),
        ("float", "-inf", 0xFF800000),
        ("float", "1.000000e-01", 0x3DCCCCCD),
        ("float", "0x7FF4000000000000", 0x7FA00000),
        ("float", "0x36A0000000000000", 1),
        ("float", "+qnan", 0x7FC00000),
        ("bfloat", "+nan(0x3F)", 0x7FFF),
        ("bfloat", "0xR3F80", 0x3F80),
        ("half", "65520.0", 0x7C00),
        ("half", "-0.0", 0x8000),
        ("double", "0x1", 1),
        ("i7", "-1", 127),
        ("i128", "u0x10000000000000000", 1 << 64),
    ],
)
def test_literals(type, text, bits):
    assert returned(type, text).imm == bits


@pytest.mark.parametrize(("type", "dtype"), [(types.HALF, "f2"), (types.FLOAT, "f4")])
def test_rounding_agrees_with_numpy(type, dtype):
    random = np.random.default_rng(0)
    numbers = random.integers(-(2**26), 2**26, 3000) * 2.0 ** random.integers(-180, 110, 3000)
    with np.errstate(over="ignore"):
        expected = numbers.astype(dtype).view(f"u{type.size}").tolist()
    assert [floats.from_number(type, number) for number in numbers.tolist()] == expected


@pytest.mark.parametrize(
    ("name", "base", "effects"),
    [
        ("exp2.float", "exp2", 0),
        ("memcpy.p0i8.p1i8.i64", "memcpy", op.READS | op.WRITES),
        ("amdgcn.raw.ptr.buffer.load.v4f32", "amdgcn.raw.ptr.buffer.load", op.READS),
        ("amdgcn.mul.i24.i32", "amdgcn.mul.i24", 0),
        ("amdgcn.mfma.f32.32x32x8f16", "amdgcn.mfma.f32.32x32x8f16", op.CONVERGENT),
        (
            "amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16",
            "amdgcn.wmma.f32.16x16x16.f16",
            op.CONVERGENT,
        ),
        ("unheard.of.i32", "unheard.of", EFFECTS),
    ],
)
def test_intrinsic_names_and_effects(name, base, effects):
    intrinsic = find_intrinsic("llvm." + name)
    assert (intrinsic.name, intrinsic.effects) == ("llvm." + base, effects)


def test_old_and_loose_syntax():
    module = read_module("""
        %node = type { i32, %node* }
        define i32 @f(%node addrspace(1)*, i32 addrspace(3)* %p) {
          getelementptr %node, %node addrspace(1)* %0, i32 0, i32 0
          load i32, i32 addrspace(1)* %2, !dbg !1
            #dbg_value(i32 %3, !1, !DIExpression(DW_OP_deref), !1)
          call void @llvm.dbg.value(metadata i32 %3, metadata !1, metadata !DIExpression())
          %old = call i32 @llvm.amdgcn.atomic.inc.i32.p3(ptr addrspace(3) %p, i32 %3,
            i32 2, i32 0, i1 0)
          %mode = call i32 @llvm.amdgcn.s.getreg(i32 1) readnone
          %sum = add i32%old, %mode
          ret i32 %sum
        }
        !1 = distinct !DILocation(line: 1, scope: !1)
    """)
    gep, load, atomic, mode, _, _ = operations(module.functions["f"])
    assert (gep.aux.size, load.args[0], load.access.align) == (16, gep, 4)
    assert (atomic.op, atomic.symbol, atomic.access.space) == (op.ATOMICRMW, "uinc_wrap", 3)
    assert mode.flags == 0


def test_printed_text_reads_back_the_same():
    printed = print_module(read_module(EVERYTHING))
    assert print_module(read_module(printed)) == printed
    assert print_module(read_module(LEGAL)) == LEGAL


@pytest.mark.llvm
def test_llvm_makes_the_same_code_of_the_printed_text():
    def instructions(text):
        command = ["llc-22", "-mcpu=gfx942", "-o", "-"]
        done = subprocess.run(command, input=text, text=True, capture_output=True, check=True)
        return sorted(
            w[0] for w in map(str.split, done.stdout.splitlines()) if w and w[0][0].isalpha()
        )

    # Aliases are gone once read.
    original = EVERYTHING.replace("@twin(", "@twice(").replace("\n@twin", "\n;")
    assert instructions(print_module(read_module(original))) == instructions(original)
