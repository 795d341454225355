; With room for one scalar source only, the lane's number goes through m0.
; RUN: -mcpu=gfx942 | NARROW
; RUN: -mcpu=gfx1100 | WIDE

; CHECK-LABEL: {{^}}write_lane:
; NARROW: s_mov_b32 m0, s
; NARROW: v_writelane_b32 v{{[0-9]+}}, s{{[0-9]+}}, m0
; WIDE: v_writelane_b32 v{{[0-9]+}}, s{{[0-9]+}}, s{{[0-9]+}}
define amdgpu_kernel void @write_lane(ptr addrspace(1) %out, i32 %value, i32 %lane) {
  %r = call i32 @llvm.amdgcn.writelane.i32(i32 %value, i32 %lane, i32 0)
  store i32 %r, ptr addrspace(1) %out
  ret void
}
