; With XNACK, a run of scalar loads may be replayed. None overwrites an address, so no nop breaks it.
; RUN: -mcpu=gfx942

; CHECK-LABEL: {{^}}group_size_plus:
; CHECK: s_load_dword
; CHECK-NEXT: s_load_dword
; CHECK-NOT: s_nop
; CHECK: global_store_dword
define amdgpu_kernel void @group_size_plus(ptr addrspace(1) %out, [8 x i64] %unused, i64 %offset) {
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %at = getelementptr i8, ptr addrspace(4) %packet, i64 12
  %size = load i32, ptr addrspace(4) %at, align 4
  %to = getelementptr i8, ptr addrspace(1) %out, i64 %offset
  store i32 %size, ptr addrspace(1) %to
  ret void
}
