; RUN: -mcpu=gfx942 -stop-after=tidy

; The loop is rotated, the scale hoisted, and the sum kept in a register.
; CHECK-LABEL: @accumulate
; CHECK:      fmul float %s, %s
; CHECK-NEXT: load float, ptr addrspace(1)
; CHECK:      phi float
; CHECK-NOT:  store
; CHECK:      br i1
; CHECK:      store float
define amdgpu_kernel void @accumulate(float* noalias %sum, float* noalias %in, i32 %n, float %s) {
entry:
  %counter = alloca i32
  store i32 0, i32* %counter
  br label %test
test:
  %i = load i32, i32* %counter
  %more = icmp slt i32 %i, %n
  br i1 %more, label %body, label %done
body:
  %scale = fmul float %s, %s
  %p = getelementptr float, float* %in, i32 %i
  %x = load float, float* %p
  %term = fmul float %x, %scale
  %old = load float, float* %sum
  %new = fadd float %old, %term
  store float %new, float* %sum
  %next = add i32 %i, 1
  store i32 %next, i32* %counter
  br label %test
done:
  ret void
}

; CHECK-LABEL: @unrolled
; CHECK-NEXT: entry:
; CHECK-NEXT: store volatile i32 8
; CHECK-NEXT: store volatile i32 4
; CHECK-NEXT: store volatile i32 2
; CHECK-NEXT: ret void
define void @unrolled(ptr addrspace(1) %p) {
entry:
  br label %test
test:
  %i = phi i32 [ 8, %entry ], [ %half, %body ]
  %more = icmp sgt i32 %i, 1
  br i1 %more, label %body, label %done
body:
  store volatile i32 %i, ptr addrspace(1) %p
  %half = ashr i32 %i, 1
  br label %test
done:
  ret void
}
