; RUN: -mcpu=gfx942 -run-pass=inline

; CHECK-NOT: @smaller
define internal i32 @smaller(ptr addrspace(5) byval([2 x i32]) align 4 %pair, i1 %first) noinline optnone {
  br i1 %first, label %one, label %other
one:
  %a = load volatile i32, ptr addrspace(5) %pair
  ret i32 %a
other:
  ret i32 7
}

; CHECK: define internal void @kept
define internal void @kept() noinline {
  ret void
}

; CHECK: define internal void @endless
define internal void @endless() {
  call void @endless()
  ret void
}

; CHECK-LABEL: define i32 @caller
; CHECK:      [[COPY:%\S+]] = alloca [2 x i32]
; CHECK-NEXT: @llvm.lifetime.start(ptr addrspace(5) [[COPY]])
; CHECK-NEXT: @llvm.memcpy(ptr addrspace(5) align 4 [[COPY]], ptr addrspace(5) align 4 %p, i32 8
; CHECK:      %a = load volatile i32, ptr addrspace(5) [[COPY]]
; CHECK:      phi i32 [ 7, %b0 ], [ %a, %one ]
; CHECK-NEXT: @llvm.lifetime.end(ptr addrspace(5) [[COPY]])
; CHECK-NEXT: call void @kept()
; CHECK-NEXT: call void @endless()
define i32 @caller(ptr addrspace(5) %p, i1 %c) {
  %r = call i32 @smaller(ptr addrspace(5) byval([2 x i32]) align 4 %p, i1 %c)
  call void @kept()
  call void @endless()
  ret i32 %r
}
