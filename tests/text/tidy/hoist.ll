; A load leaves a loop only if no other work-item's store can become visible in it.
; RUN: -mcpu=gfx942 -run-pass=licm

; CHECK-LABEL: @alone
; CHECK: load i32
; CHECK: loop:
define i32 @alone(ptr addrspace(3) %p, i32 %n) {
entry:
  br label %loop
loop:
  %sum = phi i32 [0, %entry], [%more, %loop]
  %seen = load i32, ptr addrspace(3) %p
  %more = add i32 %sum, %seen
  %again = icmp ult i32 %more, %n
  br i1 %again, label %loop, label %end
end:
  ret i32 %more
}

; CHECK-LABEL: @consumer
; CHECK: llvm.amdgcn.s.barrier
; CHECK: load i32
define i32 @consumer(ptr addrspace(3) %p, i32 %n) {
entry:
  br label %loop
loop:
  %sum = phi i32 [0, %entry], [%more, %loop]
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %seen = load i32, ptr addrspace(3) %p
  %more = add i32 %sum, %seen
  %again = icmp ult i32 %more, %n
  br i1 %again, label %loop, label %end
end:
  ret i32 %more
}
