; With no HSA, arguments start at byte 36, settings are register writes, and the driver patches in
; the address of scratch memory. The constants are those that llc-22 gives.
; RUN: -mtriple=amdgcn-- -mcpu=tahiti | DWORDS
; RUN: -mtriple=amdgcn-- -mcpu=gfx900 | BYTES

; CHECK-NOT: amdhsa
; CHECK: .section .AMDGPU.config
; CHECK: .long 47180
; DWORDS-NEXT: .long 229509
; BYTES-NEXT: .long 131205
; CHECK-NEXT: .long 47200
; CHECK-NEXT: .long 81920
; CHECK-LABEL: {{^}}bare:
; CHECK: s_mov_b64 s[16:17], s[0:1]
; CHECK: s_mov_b32 s19, s3
; CHECK: s_mov_b32 s0, SCRATCH_RSRC_DWORD0@abs32@lo
; DWORDS: s_mov_b32 s3, 0xe8f000
; BYTES: s_mov_b32 s3, 0xe00000
; CHECK: s_add_u32 s0, s0, s19
; DWORDS: s_load_dword s{{[0-9]+}}, s[16:17], 0xa
; BYTES: s_load_dword s{{[0-9]+}}, s[16:17], 0x28
; CHECK-NOT: amdhsa
@table = addrspace(3) global [400 x i32] poison
define amdgpu_kernel void @bare(i32 %unused, i32 %n) {
  %array = alloca [80 x i32], addrspace(5)
  store volatile i32 %n, ptr addrspace(5) %array
  store volatile i32 %n, ptr addrspace(3) @table
  ret void
}
