; A base of zero must be in SGPRs: `null` in that operand says that there is no base.
; RUN: -mcpu=gfx1100

; CHECK-LABEL: {{^}}null_base:
; CHECK: global_store_b32 v{{[0-9]+}}, v{{[0-9]+}}, s[
define amdgpu_kernel void @null_base(i32 %n) {
  store volatile i32 %n, ptr addrspace(1) null
  ret void
}
