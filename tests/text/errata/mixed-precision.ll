; v_fma_mix flushes its halves when f32 denormals are flushed, and sources disagree on whether
; v_fma_mixlo rounds once or twice.
; RUN: -mcpu=gfx942
; RUN: -mcpu=gfx1100

; CHECK-LABEL: {{^}}keeps:
; CHECK: v_fma_mix_f32
; CHECK: v_cvt_f16_f32
define half @keeps(float %a, half %b, float %c) {
  %e = fpext half %b to float
  %x = call float @llvm.fma.f32(float %a, float %e, float %c)
  %h = fptrunc float %x to half
  ret half %h
}

; CHECK-LABEL: {{^}}flushes:
; CHECK-NOT: v_fma_mix
; CHECK: v_cvt_f32_f16
; CHECK-NOT: v_fma_mix
; CHECK: v_cvt_f16_f32
define half @flushes(float %a, half %b, float %c) "denormal-fp-math-f32"="preserve-sign,preserve-sign" {
  %e = fpext half %b to float
  %x = call float @llvm.fma.f32(float %a, float %e, float %c)
  %h = fptrunc float %x to half
  ret half %h
}
