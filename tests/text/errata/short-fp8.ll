; Forms of instructions that some processors get wrong are not used there.
; RUN: -mcpu=gfx942 | GFX942
; RUN: -mcpu=gfx950 | GFX950

; CHECK-LABEL: {{^}}widen_a_byte:
; GFX942: v_cvt_f32_fp8_sdwa {{.*}}src0_sel:BYTE_0
; GFX950: v_cvt_f32_fp8_e32
define amdgpu_kernel void @widen_a_byte(ptr addrspace(3) %p) {
  %bytes = load volatile i32, ptr addrspace(3) %p
  %wide = call float @llvm.amdgcn.cvt.f32.fp8(i32 %bytes, i32 0)
  store float %wide, ptr addrspace(3) %p
  ret void
}
