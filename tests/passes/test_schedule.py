"""The scheduler overlaps what it may, keeps what it must, and stays within its registers."""

import random
import re

import numpy as np
import pytest

import wavesmith
from wavesmith.machine import code
from wavesmith.machine.code import VECTOR, MachineFunction, Operation
from wavesmith.machine.liveness import Liveness
from wavesmith.passes.schedule.headroom import FITS, Headroom
from wavesmith.target.processors import get_target

ZERO = "zeroinitializer"
BARRIER = """fence syncscope("workgroup") release
call void @llvm.amdgcn.s.barrier()
fence syncscope("workgroup") acquire"""


def kernel(*lines, lanes=64, lds="[4096 x i32]"):
    kind = "external" if lds.startswith("[0 ") else "internal"
    start = "" if kind == "external" else " poison"
    return f"""@lds = {kind} addrspace(3) global {lds}{start}, align 16
define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in, i32 %n, <2 x float> %u)
    "amdgpu-flat-work-group-size"="1,{lanes}" {{
entry:
%id = call i32 @llvm.amdgcn.workitem.id.x()
%mine = getelementptr <4 x float>, ptr addrspace(1) %out, i32 %id
%slot = getelementptr <4 x float>, ptr addrspace(3) @lds, i32 %id
{chr(10).join(lines)}
ret void
}}"""


def product(name, factor, addend):
    operands = (
        f"<4 x half> {factor}, <4 x half> {factor}, <4 x float> {addend}, i32 0, i32 0, i32 0"
    )
    return f"{name} = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16({operands})"


def looped(phis, *body):
    head = ["br label %loop", "loop:", "%i = phi i32 [ 0, %entry ], [ %next, %loop ]"]
    head += [f"{a} = phi {type} [ {b}, %entry ], [ {c}, %loop ]" for a, type, b, c in phis]
    tail = ["%next = add i32 %i, 1", "%more = icmp ult i32 %next, %n"]
    return "\n".join([*head, *body, *tail, "br i1 %more, label %loop, label %done", "done:"])


def stored(values):
    return "\n".join(
        f"%to{n} = getelementptr <4 x float>, ptr addrspace(1) %mine, i32 {256 * n}\n"
        f"store <4 x float> {value}, ptr addrspace(1) %to{n}"
        for n, value in enumerate(values)
    )


def assembly(ir, mcpu="gfx942", **options):
    return wavesmith.compile(ir, mcpu, verify=True, **options).assembly.partition("s_endpgm")[0]


def loop_of(text):
    """From the label that the last backward branch goes to."""
    return re.search(r"(?ms)^(\.LBB\w+):.*s_c?branch\w* \1$", text)[0]


def order(text, *names):
    return re.findall("|".join(names), text)


def results(ir, mcpu, rounds, lanes=64, **options):
    out = np.zeros(1 << 17, np.float32)
    given = np.random.default_rng(1).integers(-3, 4, 1 << 17).astype(np.float16)
    arguments = [out, given, np.uint32(rounds), np.array([3, -5], np.float32).tobytes()]
    compiled = wavesmith.compile(ir, mcpu, verify=True, **options)
    report = wavesmith.run(compiled, "k", arguments, (lanes,), (lanes,), find_races=True)
    assert out.any() and not report.findings
    return out.tobytes()


def assert_as_unscheduled(ir, mcpu, rounds=(1,), lanes=64, **options):
    for count in rounds:
        assert results(ir, mcpu, count, lanes, **options) == results(
            ir, mcpu, count, lanes, opt_level=0
        )


def staged_loop(accumulators, rescaled=0):
    """Each round goes from memory through LDS to products. Some sums are then halved."""
    sums = range(accumulators)
    body = [
        "%at = mul i32 %i, 256\n%index = add i32 %at, %id",
        "%from = getelementptr <4 x half>, ptr addrspace(1) %in, i32 %index",
        "%ahead = load <4 x half>, ptr addrspace(1) %from",
        BARRIER,
        "%x = load <4 x half>, ptr addrspace(3) %other",
        *[product(f"%p{n}", "%x", f"%s{n}") for n in sums],
        *[f"%t{n} = fmul <4 x float> %p{n}, splat (float 0.5)" for n in range(rescaled)],
        BARRIER,
        "store <4 x half> %ahead, ptr addrspace(3) %slot",
    ]
    ends = [f"%t{n}" if n < rescaled else f"%p{n}" for n in sums]
    phis = [(f"%s{n}", "<4 x float>", f"splat (float {n}.0)", ends[n]) for n in sums]
    start = "%flip = xor i32 %id, 255"
    start += "\n%other = getelementptr <4 x float>, ptr addrspace(3) @lds, i32 %flip"
    start += "\nstore <4 x half> splat (half 1.0), ptr addrspace(3) %slot"
    return kernel(start, looped(phis, *body), stored(ends), lanes=256, lds="[16384 x i32]")


def test_products_cover_the_barrier_and_the_reads_of_the_next_round():
    ir = staged_loop(48)
    steps = order(loop_of(assembly(ir)), "v_mfma", "ds_read")
    assert 0 < steps.index("ds_read") < len(steps) - 4
    assert_as_unscheduled(ir, "gfx942", (1, 2, 3), 256)


def test_only_the_sums_that_a_loop_leaves_alone_go_to_agprs():
    ir = staged_loop(80, rescaled=24)
    loop = loop_of(assembly(ir))
    assert re.search(r"v_mfma\w+ a\[", loop) and re.search(r"v_mfma\w+ v\[", loop)
    assert "v_accvgpr" not in loop and "scratch_" not in assembly(ir)
    assert_as_unscheduled(ir, "gfx942", (2,), 256)


def test_a_loop_that_spills_moves_whole_tuples():
    ir = staged_loop(40, rescaled=8)
    assert_as_unscheduled(ir, "gfx942", (3,), 256, max_vgprs=96)
    loop = loop_of(assembly(ir, max_vgprs=96))
    assert loop.count("scratch_load_dwordx4") > loop.count("scratch_load_dword ")


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_prefetching_loop_copies_no_load(mcpu, depth):
    vector = "<4 x float>"
    phis = [("%sum", vector, "splat (float 1.0)", "%total")]
    phis += [(f"%x{n}", vector, ZERO, f"%x{n + 1}") for n in range(depth)]
    body = [
        "%at = mul i32 %i, 64\n%index = add i32 %at, %id",
        f"%from = getelementptr {vector}, ptr addrspace(1) %in, i32 %index",
        f"%x{depth} = load {vector}, ptr addrspace(1) %from",
        f"%total = fadd {vector} %sum, %x0",
        f"store {vector} %total, ptr addrspace(1) %mine",
    ]
    ir = kernel(looped(phis, *body), stored(["%total", "%x0", "%x1"]))
    loop = loop_of(assembly(ir, mcpu))
    assert loop.count("global_load") == depth + 1 and "vmcnt(0)" not in loop
    assert_as_unscheduled(ir, mcpu, range(1, 6))


@pytest.mark.parametrize(
    "step",
    [
        "fsub <2 x float> $x, %swapped",
        "fmul <2 x float> $x, %u",
        "fadd <2 x float> $x, splat (float 2.0)",
        "call <2 x float> @llvm.fma(<2 x float> $x, <2 x float> %u, <2 x float> %lows)",
    ],
)
def test_pairs_are_split_in_a_shadow(step):
    lines = [
        "%from = getelementptr <4 x half>, ptr addrspace(1) %in, i32 %id",
        "%h = load <4 x half>, ptr addrspace(1) %from",
        "%two = shufflevector <4 x half> %h, <4 x half> poison, <2 x i32> <i32 0, i32 1>",
        "%v0 = fpext <2 x half> %two to <2 x float>",
        "%swapped = shufflevector <2 x float> %v0, <2 x float> poison, <2 x i32> <i32 1, i32 0>",
        f"%lows = shufflevector <2 x float> %u, <2 x float> poison, <2 x i32> {ZERO}",
        *[product(f"%p{n + 1}", "%h", f"%p{n}" if n else ZERO) for n in range(16)],
        *[f"%v{n + 1} = " + step.replace("$x", f"%v{n}") for n in range(4)],
        "%all = shufflevector <2 x float> %v4, <2 x float> %v3,"
        " <4 x i32> <i32 0, i32 1, i32 2, i32 3>",
    ]
    ir = kernel(*lines, stored(["%p16", "%all"]))
    text = assembly(ir)
    assert ("v_pk_" in text) == ("fma" in step)  # whose halves would each read two SGPRs
    assert wavesmith.assemble(wavesmith.compile(ir, "gfx942").assembly, "gfx942")
    assert_as_unscheduled(ir, "gfx942")


def reads_then(*between):
    """Arithmetic, and after `between` a read that would otherwise go first."""
    steps = [f"%f{n + 1} = fmul float %f{n}, %f{n}" for n in range(6)]
    read = ["%x = load <4 x float>, ptr addrspace(3) %slot"]
    read += ["%y = insertelement <4 x float> %x, float %f6, i32 0", stored(["%y", "%x"])]
    text = assembly(kernel("%f0 = uitofp i32 %id to float", *steps, *between, *read, lanes=256))
    return order(text, "v_mul_f32", "ds_read", "s_barrier")


@pytest.mark.parametrize(("mask", "crosses"), [(0, False), (0x8, False), (0x100, True), (2, True)])
def test_a_scheduling_barrier_lets_only_its_kinds_cross(mask, crosses):
    steps = reads_then(f"call void @llvm.amdgcn.sched.barrier(i32 {mask})")
    assert (steps[-1] == "v_mul_f32") == crosses


def test_arithmetic_crosses_a_barrier_and_a_read_does_not():
    steps = reads_then(BARRIER)
    assert steps.index("s_barrier") < steps.index("ds_read") and steps[-1] == "v_mul_f32"


def group(mask, size):
    return f"call void @llvm.amdgcn.sched.group.barrier(i32 {mask}, i32 {size}, i32 0)"


@pytest.mark.parametrize(
    ("hints", "wanted"),
    [
        ([group(0x100, 1), group(8, 1)] * 4, "rm" * 4),
        ([group(8, 3), group(0x80, 4), group(8, 1)], "mmmrrrrm"),
        (["call void @llvm.amdgcn.iglp.opt(i32 0)"], "rrmrrmmm"),
    ],
)
def test_groups_are_followed(hints, wanted):
    lines = ["%h = bitcast <2 x float> %u to <4 x half>"]
    for n in range(4):
        lines += [f"%a{n} = getelementptr i8, ptr addrspace(3) %slot, i32 {1024 * n}"]
        lines += [f"%x{n} = load <4 x float>, ptr addrspace(3) %a{n}"]
    lines += [product(f"%p{n + 1}", "%h", f"%p{n}" if n else ZERO) for n in range(4)]
    text = assembly(kernel(*lines, *hints, stored(["%p4", "%x0", "%x1", "%x2", "%x3"])))
    assert "".join(order(text, "(?<=ds_)r", "(?<=v_)m(?=fma)")) == wanted


@pytest.mark.parametrize("effects", ["", "sideeffect"])
@pytest.mark.parametrize("bank", "av")
def test_a_pinned_sum_stays_in_its_file_with_no_copies(bank, effects):
    pin = f'%t = call <4 x float> asm {effects} "", "={bank},0"(<4 x float> %p)'
    body = looped([("%s", "<4 x float>", ZERO, "%t")], product("%p", "%h", "%s"), pin)
    loop = loop_of(
        assembly(kernel("%h = bitcast <2 x float> %u to <4 x half>", body, stored(["%t"])))
    )
    assert re.search(rf"v_mfma\w+ {bank}\[", loop) and not re.search("v_accvgpr|v_mov", loop)


@pytest.mark.parametrize("scopes", ["", ", !noalias !0"])
def test_a_load_to_lds_passes_a_read_only_if_scopes_part_them(scopes):
    fill = "call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in,"
    fill += " ptr addrspace(3) @lds, i32 4, i32 0, i32 0), !alias.scope !0"
    lines = ["%at = mul i32 %id, %id", "%far = udiv i32 %at, %n"]
    lines += ["%from = getelementptr <4 x float>, ptr addrspace(3) @lds, i32 %far"]
    lines += [f"%x = load <4 x float>, ptr addrspace(3) %from{scopes}", fill, stored(["%x"])]
    ir = kernel(*lines) + '\n!0 = !{!1}\n!1 = !{!"fills", !2}\n!2 = !{!"domain"}\n'
    steps = order(assembly(ir, "gfx950"), "ds_read", "global_load")
    assert steps[0] == ("global_load" if scopes else "ds_read")


def test_registers_that_would_buy_no_wave_go_to_loads():
    lines = ["%s0 = load <4 x float>, ptr addrspace(3) %slot"]
    for n in range(48):
        lines += [f"%a{n} = getelementptr <4 x float>, ptr addrspace(1) %in, i32 %id"]
        lines += [f"%b{n} = getelementptr i8, ptr addrspace(1) %a{n}, i32 {64 * n}"]
        lines += [f"%x{n} = load <4 x float>, ptr addrspace(1) %b{n}"]
        lines += [f"%s{n + 1} = fadd <4 x float> %s{n}, %x{n}"]
    ir = kernel(*lines, stored(["%s48"]), lanes=256, lds="[0 x i32]")
    few, many = (wavesmith.compile(ir, "gfx942", dynamic_lds=n).kernels["k"] for n in (64, 65536))
    assert few.occupancy == 8 and many.vgprs > few.vgprs


@pytest.mark.parametrize("seed", range(20))
def test_no_greedy_order_within_the_headroom_needs_more_registers(seed):
    chance = random.Random(seed)
    function = MachineFunction("f", get_target("gfx942"), True)
    block, made = function.new_block(0), []
    for _ in range(60):
        used = chance.sample(made[-12:], min(len(made), chance.randrange(3)))
        made.append(function.new_registers(VECTOR, chance.choice([1, 1, 4])))
        operands = [code.virtual(registers, VECTOR) for registers in [made[-1], *used]]
        block.operations.append(Operation(code.REAL, operands[:1], operands[1:]))
    liveness, given = Liveness(function), block.operations
    limit = liveness.peak(VECTOR) + 3
    room, left, done = Headroom(given, VECTOR, 0, limit), list(range(60)), [False] * 60
    block.operations = []
    while left:
        following = dict(zip(left, [*left[1:], 60], strict=True))
        ready = [
            n
            for n in left
            if all(done[made.index(source.registers)] for source in given[n].sources)
            and (
                n == left[0]
                or room.obstacle(n, [*map(following.get, range(60), range(60))], left[0], 0) == FITS
            )
        ]
        left.remove(ready[-1])
        done[ready[-1]] = True
        room.take(ready[-1], done)
        block.operations.append(given[ready[-1]])
    liveness.measure(block)
    assert block.operations != given and liveness.peak(VECTOR) <= limit
