; Before GFX9, m0 must be at its largest for each LDS access, whatever else has used it.
; RUN: -mcpu=fiji

; CHECK-LABEL: {{^}}once:
; CHECK: s_mov_b32 m0, -1
; CHECK: ds_write_b32
; CHECK-NOT: m0
; CHECK: ds_write_b32
define amdgpu_kernel void @once(ptr addrspace(3) %p) {
  store volatile i32 1, ptr addrspace(3) %p
  store volatile i32 2, ptr addrspace(3) %p
  ret void
}

; CHECK-LABEL: {{^}}again_after_other_uses:
; CHECK: s_mov_b32 m0, -1
; CHECK: ds_write_b32
; CHECK: s_mov_b32 m0, 5
; CHECK: s_mov_b32 m0, -1
; CHECK: ds_write_b32
; CHECK: s_swappc_b64
; CHECK: s_mov_b32 m0, -1
; CHECK: ds_write_b32
declare void @other()
define amdgpu_kernel void @again_after_other_uses(ptr addrspace(3) %p) {
  store volatile i32 1, ptr addrspace(3) %p
  call void asm sideeffect "; reads $0", "{m0}"(i32 5)
  store volatile i32 2, ptr addrspace(3) %p
  call void @other()
  store volatile i32 3, ptr addrspace(3) %p
  ret void
}
