; What divergent control flow costs.
; RUN: -mcpu=gfx942

; An if and an else take three writes to exec, and short arms are not jumped over.
; CHECK-LABEL: {{^}}diamond:
; CHECK: s_and_saveexec_b64 [[SAVED:s.[0-9]+:[0-9]+.]], vcc
; CHECK-NOT: {{s_cbranch|s_xor|s_or}}
; CHECK: s_andn2_b64 exec, [[SAVED]], vcc
; CHECK-NOT: {{s_cbranch|s_xor|s_or}}
; CHECK: s_mov_b64 exec, [[SAVED]]
; CHECK-NOT: {{s_cbranch|s_xor|s_or}}
; CHECK: s_endpgm
define amdgpu_kernel void @diamond(ptr addrspace(3) %p) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %low = icmp ult i32 %lane, 5
  br i1 %low, label %then, label %else
then:
  store volatile i32 %lane, ptr addrspace(3) %p
  br label %join
else:
  store volatile i8 2, ptr addrspace(3) %p
  br label %join
join:
  store volatile i16 3, ptr addrspace(3) %p
  ret void
}

; A uniform branch under a divergent one stays scalar, and so does its phi.
; CHECK-LABEL: {{^}}uniform_inside_divergent:
; CHECK: s_cbranch_execz
; CHECK: s_cbranch_scc
; CHECK-NOT: saveexec
; CHECK: s_mul_i32
; CHECK: s_endpgm
define amdgpu_kernel void @uniform_inside_divergent(ptr addrspace(3) %p, i32 %n) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %low = icmp ult i32 %lane, 5
  br i1 %low, label %test, label %done
test:
  %small = icmp ult i32 %n, 9
  br i1 %small, label %note, label %join
note:
  store volatile i32 1, ptr addrspace(3) %p
  br label %join
join:
  %factor = phi i32 [ 3, %test ], [ 7, %note ]
  %product = mul i32 %factor, %n
  store i32 %product, ptr addrspace(3) %p
  br label %done
done:
  ret void
}

; A loop that lanes leave one by one keeps its counter scalar, and takes two instructions a round.
; CHECK-LABEL: {{^}}divergent_loop:
; CHECK: s_mov_b64 [[SAVED:s.[0-9]+:[0-9]+.]], exec
; CHECK: s_add_i32
; CHECK-NOT: saveexec
; CHECK: s_and_b64 exec, exec, vcc
; CHECK-NEXT: s_cbranch_execnz
; CHECK: s_mov_b64 exec, [[SAVED]]
define amdgpu_kernel void @divergent_loop(ptr addrspace(3) %p) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  store volatile i32 %lane, ptr addrspace(3) %p
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %lane
  br i1 %more, label %loop, label %done
done:
  store volatile i8 3, ptr addrspace(3) %p
  ret void
}
