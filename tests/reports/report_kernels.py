"""Kernels whose explanations are known, and short ways to get at the facts."""

import json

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
