; On GFX12 a store to system scope could pass earlier accesses, however it got that scope.
; RUN: -mcpu=gfx1201

; CHECK: buffer_store_b32
; CHECK: s_wait_storecnt 0x0
; CHECK: buffer_store_b32 {{.*}} scope:SCOPE_SYS
define void @f(ptr addrspace(8) inreg %buffer, i32 %at) {
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 1, ptr addrspace(8) %buffer, i32 %at, i32 0, i32 0)
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 2, ptr addrspace(8) %buffer, i32 %at, i32 64, i32 24)
  ret void
}
