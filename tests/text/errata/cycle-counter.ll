; GFX12's cycle counter has 64 bits. The high half is read on both sides of the low one.
; RUN: -mcpu=gfx1201

; CHECK: s_getreg_b32 [[BEFORE:s[0-9]+]], hwreg(HW_REG_SHADER_CYCLES_HI)
; CHECK: s_getreg_b32 [[LOW:s[0-9]+]], hwreg(HW_REG_SHADER_CYCLES_LO)
; CHECK: s_getreg_b32 [[AFTER:s[0-9]+]], hwreg(HW_REG_SHADER_CYCLES_HI)
; CHECK: s_cmp_eq_u32 [[BEFORE]], [[AFTER]]
; CHECK: s_cselect_b32 {{s[0-9]+}}, [[LOW]], 0
define i64 @f() {
  %a = call i64 @llvm.readcyclecounter()
  ret i64 %a
}
