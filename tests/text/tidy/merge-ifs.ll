; The second arm's phi needs the join's, which therefore cannot move past that arm.
; RUN: -mcpu=gfx942 -run-pass=simplify-cfg
; CHECK: %x = phi
; CHECK: store volatile
define i32 @f(i1 %on, ptr addrspace(1) %at) {
entry:
  br i1 %on, label %first, label %join
first:
  %a = load i32, ptr addrspace(1) %at
  br label %join
join:
  %x = phi i32 [ %a, %first ], [ 7, %entry ]
  br i1 %on, label %second, label %after
second:
  %same = phi i32 [ %x, %join ]
  store volatile i32 %same, ptr addrspace(1) %at
  br label %after
after:
  ret i32 %x
}
