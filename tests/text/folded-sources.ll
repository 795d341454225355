; What makes a source is folded into the instruction that reads it.
; RUN: -mcpu=gfx942 | SDWA
; RUN: -mcpu=gfx1100 | HALVES

; CHECK-LABEL: {{^}}upper_half:
; CHECK-NOT: v_lshrrev
; SDWA: v_cvt_f32_f16_sdwa {{.*}}src0_sel:WORD_1
; HALVES: v_cvt_f32_f16{{.*}} v{{[0-9]+}}, v{{[0-9]+}}.h
; CHECK-NOT: v_lshrrev
; CHECK: d16_hi
define amdgpu_kernel void @upper_half(ptr addrspace(3) %p) {
  %pair = load volatile <2 x half>, ptr addrspace(3) %p
  %high = extractelement <2 x half> %pair, i32 1
  %wide = fpext half %high to float
  store volatile float %wide, ptr addrspace(3) %p
  store volatile half %high, ptr addrspace(3) %p
  ret void
}

; CHECK-LABEL: {{^}}mixed_precision:
; CHECK-NOT: v_cvt
; CHECK: v_fma_mix_f32 {{.*}} op_sel:[1,0,0] op_sel_hi:[1,0,0]
define amdgpu_kernel void @mixed_precision(ptr addrspace(3) %p) {
  %pair = load volatile <2 x half>, ptr addrspace(3) %p
  %x = load volatile float, ptr addrspace(3) %p
  %high = extractelement <2 x half> %pair, i32 1
  %wide = fpext half %high to float
  %r = call float @llvm.fma.f32(float %wide, float %x, float %x)
  store float %r, ptr addrspace(3) %p
  ret void
}

; CHECK-LABEL: {{^}}neighbour:
; CHECK-NOT: v_mov_b32_dpp
; CHECK: v_add_f32_dpp {{.*}} row_shr:1
define amdgpu_kernel void @neighbour(ptr addrspace(3) %p) {
  %x = load volatile float, ptr addrspace(3) %p
  %left = call float @llvm.amdgcn.update.dpp.f32(float 0.0, float %x, i32 273, i32 15, i32 15, i1 true)
  %sum = fadd float %x, %left
  store float %sum, ptr addrspace(3) %p
  ret void
}
