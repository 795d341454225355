; RUN: -mcpu=gfx942 -run-pass=infer-address-spaces

@tile = addrspace(3) global [64 x i32] poison

; CHECK-LABEL: @kernel
; CHECK: phi ptr addrspace(3)
; CHECK: store i32 1, ptr addrspace(3)
; CHECK: icmp ne ptr addrspace(3)
; CHECK: store i32 2, ptr addrspace(1)
; CHECK: store i32 3, ptr %either
define amdgpu_kernel void @kernel(ptr %out, i1 %c) {
entry:
  %base = addrspacecast ptr addrspace(3) @tile to ptr
  %end = getelementptr i32, ptr %base, i32 64
  br label %loop
loop:
  %p = phi ptr [ %base, %entry ], [ %next, %loop ]
  store i32 1, ptr %p
  %next = getelementptr i32, ptr %p, i32 1
  %more = icmp ne ptr %next, %end
  br i1 %more, label %loop, label %done
done:
  store i32 2, ptr %out
  %either = select i1 %c, ptr %out, ptr %base
  store i32 3, ptr %either
  ret void
}

; Only the host's pointers are known to be global.
; CHECK-LABEL: @function
; CHECK: store i32 4, ptr %p
define void @function(ptr %p) {
  store i32 4, ptr %p
  ret void
}
