"""Kernels whose explanations are known, and short ways to get at the facts."""

import json

import numpy as np

import wavesmith

SOURCE = """\
def scan(out, keys):
    lane = thread_id()
    while keys[step] <= lane:  # <b>&amp;</b></script><script>document.title = "run"</script>
        step += 1
    out[lane] = step \x1b[2J
"""

# Its names would be markup in a page and in a terminal.
SCAN = r"""
define amdgpu_kernel void @"scan<img src=x onerror=alert(1)>[red]\1B[2J"(ptr addrspace(1) %out, ptr addrspace(4) %keys, i32 %n) !dbg !2 {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x(), !dbg !3
  %twice = mul i32 %n, 3
  br label %loop
loop:
  %step = phi i32 [ %twice, %entry ], [ %next, %loop ]
  %address = getelementptr i32, ptr addrspace(4) %keys, i32 %step, !dbg !4
  %key = load i32, ptr addrspace(4) %address, !dbg !4
  %next = add i32 %step, 1, !dbg !5
  %found = icmp ugt i32 %key, %lane, !dbg !4
  br i1 %found, label %after, label %loop, !dbg !4
after:
  %late = mul i32 %key, %key, !dbg !6
  %odd = icmp eq i32 %lane, 5, !dbg !6
  br i1 %odd, label %side, label %join, !dbg !6
side:
  store volatile i32 %late, ptr addrspace(1) %out, !dbg !6
  br label %join
join:
  %"</script>" = phi i32 [ %n, %side ], [ 7, %after ]
  %wide = zext i32 %lane to i64
  %place = getelementptr i32, ptr addrspace(1) %out, i64 %wide, !dbg !9
  store i32 %"</script>", ptr addrspace(1) %place, !dbg !9
  ret void
}
!1 = !DIFile(filename: "scan.py", directory: "/nowhere")
!2 = distinct !DISubprogram(name: "scan", scope: !1, file: !1, line: 1)
!3 = !DILocation(line: 2, column: 12, scope: !2)
!4 = !DILocation(line: 3, column: 11, scope: !2)
!5 = !DILocation(line: 4, column: 9, scope: !2)
!6 = !DILocation(line: 5, column: 5, scope: !2)
!7 = !DIFile(filename: "library.py", directory: ".")
!8 = distinct !DILexicalBlockFile(scope: !2, file: !7, discriminator: 0)
!9 = !DILocation(line: 90, column: 1, scope: !8, inlinedAt: !6)
"""  # noqa: E501

MATRIX = """
define amdgpu_kernel void @matrix(ptr addrspace(1) %data, float %a, i32 %n) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %b = uitofp i32 %lane to float
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi <16 x float> [ zeroinitializer, %entry ], [ %more, %loop ]
  %more = call <16 x float> @llvm.amdgcn.mfma.f32.32x32x2f32(
    float %a, float %b, <16 x float> %sum, i32 0, i32 0, i32 0)
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  %one = extractelement <16 x float> %more, i32 3
  %root = call float @llvm.amdgcn.sqrt.f32(float %one)
  %result = fadd float %root, %root
  store float %result, ptr addrspace(1) %data
  ret void
}
"""


def holding(count, middle="", space=1, group=64):
    """Loads `count` values, runs `middle`, and stores them. Address space 4 makes them scalars."""
    index = "%lane" if space == 1 else "0"
    kind = "volatile i32" if space == 1 else "i32"
    lines = [
        f"define amdgpu_kernel void @hold(ptr addrspace({space}) %in, ptr addrspace(1) %out) #0 {{",
        "entry:",
        "%lane = call i32 @llvm.amdgcn.workitem.id.x()",
        f"%row = getelementptr [{count} x i32], ptr addrspace({space}) %in, i32 {index}",
    ]
    for n in range(count):
        lines.append(f"%p{n} = getelementptr i32, ptr addrspace({space}) %row, i32 {n}")
        lines.append(f"%held{n} = load {kind}, ptr addrspace({space}) %p{n}")
    lines.append(middle)
    lines += [f"store volatile i32 %held{n}, ptr addrspace(1) %out" for n in range(count)]
    lines += ["ret void", "}", f'attributes #0 = {{ "amdgpu-flat-work-group-size"="1,{group}" }}']
    return "\n".join(lines)


def facts(source, *arguments, **options):
    return json.loads(wavesmith.explain(source, *arguments, **options).json())


def first_function(source, *arguments, **options):
    return facts(source, *arguments, **options)["functions"][0]


def opcode(function, index):
    return function["instructions"][index]["text"].split()[0]


TILE_SOURCE = """\
def tile(data, n):
    for i in range(n):
        x = data[1024 * i + lane]  # <b>\x1b[2J
        y = shared[32 * lane]
        total = mfma(x, y, mfma(x, x, total))
    data[lane] = total
"""

# Each round misses the caches in 2 lines, reads one bank of LDS in all lanes, and holds the matrix
# unit for 2 * 64 cycles.
TILE = """
@shared = addrspace(3) global [2048 x float] poison

define amdgpu_kernel void @tile(ptr addrspace(1) %data, i32 %n) !dbg !2 {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %slot = getelementptr [32 x float], ptr addrspace(3) @shared, i32 %lane
  store volatile float 1.0, ptr addrspace(3) %slot
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi <16 x float> [ zeroinitializer, %entry ], [ %more, %loop ]
  %address = getelementptr [1024 x float], ptr addrspace(1) %data, i32 %i, i32 %lane, !dbg !4
  %x = load float, ptr addrspace(1) %address, !dbg !4
  %half = call <16 x float> @llvm.amdgcn.mfma.f32.32x32x2f32(float %x, float %x, <16 x float> %sum, i32 0, i32 0, i32 0), !dbg !6
  fence syncscope("workgroup") seq_cst, !dbg !6
  call void @llvm.amdgcn.sched.barrier(i32 0)
  %y = load volatile float, ptr addrspace(3) %slot, !dbg !5
  %more = call <16 x float> @llvm.amdgcn.mfma.f32.32x32x2f32(float %x, float %y, <16 x float> %half, i32 0, i32 0, i32 0), !dbg !6
  %next = add i32 %i, 1, !dbg !3
  %again = icmp ult i32 %next, %n, !dbg !3
  br i1 %again, label %loop, label %done, !dbg !3
done:
  %one = extractelement <16 x float> %more, i32 3, !dbg !7
  %out = getelementptr float, ptr addrspace(1) %data, i32 %lane, !dbg !7
  store float %one, ptr addrspace(1) %out, !dbg !7
  ret void
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!8}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "tile.py", directory: "/nowhere")
!2 = distinct !DISubprogram(name: "tile", scope: !1, file: !1, line: 1, type: !9, spFlags: DISPFlagDefinition, unit: !0)
!3 = !DILocation(line: 2, column: 5, scope: !2)
!4 = !DILocation(line: 3, column: 9, scope: !2)
!5 = !DILocation(line: 4, column: 9, scope: !2)
!6 = !DILocation(line: 5, column: 9, scope: !2)
!7 = !DILocation(line: 6, column: 5, scope: !2)
!8 = !{i32 2, !"Debug Info Version", i32 3}
!9 = !DISubroutineType(types: !{})
"""  # noqa: E501


def tile_run(code, rounds=8, **keywords):
    arguments = [np.zeros(1024 * rounds, np.float32), np.int32(rounds)]
    return wavesmith.run(code, "tile", arguments, [64], [64], **{"profile": True, **keywords})


CALLER = """
define internal i32 @fetch(ptr addrspace(1) %from) noinline {
  %got = load volatile i32, ptr addrspace(1) %from
  %again = load volatile i32, ptr addrspace(1) %from
  %both = add i32 %got, %again
  ret i32 %both
}

define amdgpu_kernel void @caller(ptr addrspace(1) %data) {
  %first = call i32 @fetch(ptr addrspace(1) %data)
  %next = getelementptr i32, ptr addrspace(1) %data, i32 1024
  %second = call i32 @fetch(ptr addrspace(1) %next)
  %sum = add i32 %first, %second
  store i32 %sum, ptr addrspace(1) %data
  ret void
}
"""


def profiled_caller():
    explanation = wavesmith.explain(CALLER, "gfx1100", file="caller.ll")
    arguments = [np.zeros(2048, np.int32)]
    report = wavesmith.run(explanation.code, "caller", arguments, [32], [32], profile=True)
    return explanation.profiled(report)
