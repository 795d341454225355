; A whole-wave value is computed with every lane switched on, and the mask is then put back.
; RUN: -mcpu=gfx908

; CHECK-LABEL: {{^}}neighbour_sum:
; CHECK: s_or_saveexec_b64 {{s\[[0-9]+:[0-9]+\]}}, -1
; CHECK: row_shr:1
; CHECK: s_mov_b64 exec, s[
; CHECK: global_store_dword
define amdgpu_kernel void @neighbour_sum(ptr addrspace(1) %out) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %mine = call i32 @llvm.amdgcn.set.inactive.i32(i32 %lane, i32 0)
  %left = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %mine, i32 273, i32 15, i32 15, i1 false)
  %sum = add i32 %mine, %left
  %kept = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %sum)
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %lane
  store i32 %kept, ptr addrspace(1) %at
  ret void
}
