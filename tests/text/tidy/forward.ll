; RUN: -mcpu=gfx942 -run-pass=forward-memory

; CHECK-LABEL: @forward
; CHECK-NOT: %stored =
; CHECK:     %clobbered = load
; CHECK:     %shared = load
; CHECK:     add i32 %x, %clobbered
define i32 @forward(ptr addrspace(3) %p, ptr addrspace(3) %q, ptr addrspace(1) %g, i32 %x) {
  store i32 %x, ptr addrspace(3) %p
  %beside = getelementptr i32, ptr addrspace(3) %p, i32 1
  store i32 1, ptr addrspace(3) %beside
  store i32 2, ptr addrspace(1) %g
  %stored = load i32, ptr addrspace(3) %p
  store i32 3, ptr addrspace(3) %q
  %clobbered = load i32, ptr addrspace(3) %p
  call void @llvm.amdgcn.s.barrier()
  %shared = load i32, ptr addrspace(3) %p
  %a = add i32 %stored, %clobbered
  %b = add i32 %a, %shared
  ret i32 %b
}
