; RUN: -mcpu=gfx942 -run-pass=simplify-cfg

; CHECK-LABEL: @both
; CHECK-NOT: br
; CHECK:     select i1 %a, i1 %small, i1 false
; CHECK-NOT: br
; CHECK:     ret i32
define i32 @both(i1 %a, i32 %x) {
entry:
  br i1 %a, label %second, label %end
second:
  %small = icmp ult i32 %x, 9
  br i1 %small, label %then, label %end
then:
  %y = add i32 %x, 1
  br label %end
end:
  %r = phi i32 [ 0, %entry ], [ 0, %second ], [ %y, %then ]
  ret i32 %r
}

; Neither a division nor a convergent operation may run for lanes that did not ask.
; CHECK-LABEL: @guarded
; CHECK: br i1 %a
; CHECK: udiv
; CHECK: br i1 %b
; CHECK: readfirstlane
define i32 @guarded(i1 %a, i1 %b, i32 %x) {
entry:
  br i1 %a, label %divide, label %middle
divide:
  %q = udiv i32 7, %x
  br label %middle
middle:
  %m = phi i32 [ 0, %entry ], [ %q, %divide ]
  br i1 %b, label %vote, label %end
vote:
  %f = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %m)
  br label %end
end:
  %r = phi i32 [ 0, %middle ], [ %f, %vote ]
  ret i32 %r
}
