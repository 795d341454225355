; RUN: -mcpu=gfx942 -run-pass=promote-allocas

declare void @keep(ptr addrspace(5))

; A copy is split along the members, so the pointer stays a pointer.
; CHECK-LABEL: @copied
; CHECK-NOT:  alloca
; CHECK:      [[P:%\S+]] = load ptr, ptr addrspace(4)
; CHECK-NEXT: ret ptr [[P]]
define ptr @copied(ptr addrspace(4) %from) {
  %s = alloca { i32, ptr }, addrspace(5)
  call void @llvm.memcpy.p5.p4.i32(ptr addrspace(5) %s, ptr addrspace(4) align 8 %from, i32 16, i1 false)
  %field = getelementptr i8, ptr addrspace(5) %s, i32 8
  %p = load ptr, ptr addrspace(5) %field
  ret ptr %p
}

; CHECK-LABEL: @punned
; CHECK:      [[WORDS:%\S+]] = bitcast double %x to <2 x i32>
; CHECK-NEXT: [[HIGH:%\S+]] = extractelement <2 x i32> [[WORDS]], i32 1
; CHECK-NEXT: ret i32 [[HIGH]]
define i32 @punned(double %x) {
  %u = alloca double, addrspace(5)
  store double %x, ptr addrspace(5) %u
  %high = getelementptr i32, ptr addrspace(5) %u, i32 1
  %r = load i32, ptr addrspace(5) %high
  ret i32 %r
}

; CHECK-LABEL: @indexed
; CHECK-NEXT: :
; CHECK-NEXT: %large = alloca [100 x float]
; CHECK-NEXT: %escapes = alloca i32
; CHECK:      extractelement <4 x float>
define float @indexed(i32 %i, <4 x float> %v) {
  %small = alloca [4 x float], addrspace(5)
  %large = alloca [100 x float], addrspace(5)
  %escapes = alloca i32, addrspace(5)
  call void @keep(ptr addrspace(5) %escapes)
  store <4 x float> %v, ptr addrspace(5) %small
  %p = getelementptr float, ptr addrspace(5) %small, i32 %i
  %r = load float, ptr addrspace(5) %p
  %q = getelementptr float, ptr addrspace(5) %large, i32 %i
  store float %r, ptr addrspace(5) %q
  ret float %r
}
