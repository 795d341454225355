"""Small kernels for the tests of budgets, batches and reports."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
SAXPY = (EXAMPLES / "saxpy.ll").read_text()


def reverse(count, lds_bytes=0):
    """Reverses `count` dwords in each lane. The accesses are volatile, so all are live at once."""
    lines = [
        f"@tile = addrspace(3) global [{lds_bytes} x i8] poison",
        "define amdgpu_kernel void @reverse(ptr addrspace(1) %data) #0 {",
        "%lane = call i32 @llvm.amdgcn.workitem.id.x()",
        f"%row = getelementptr [{count} x i32], ptr addrspace(1) %data, i32 %lane",
    ]
    if lds_bytes:
        lines.append("store volatile i32 %lane, ptr addrspace(3) @tile")
    for n in range(count):
        lines.append(f"%p{n} = getelementptr i32, ptr addrspace(1) %row, i32 {n}")
        lines.append(f"%held{n} = load volatile i32, ptr addrspace(1) %p{n}")
    for n in range(count):
        lines.append(f"store volatile i32 %held{count - 1 - n}, ptr addrspace(1) %p{n}")
    lines += ["ret void", "}", 'attributes #0 = { "amdgpu-flat-work-group-size"="64,64" }']
    return "\n".join(lines)


def line_of(text, piece):
    return text[: text.index(piece)].count("\n") + 1
