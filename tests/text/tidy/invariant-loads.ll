; RUN: -mcpu=gfx942 -run-pass=mark-invariant-loads

; CHECK-LABEL: @in_order
; CHECK: %before = load {{.*}} !amdgpu.noclobber
; CHECK: %after = load {{.*}}, align 4{{$}}
; CHECK: %apart = load {{.*}} !amdgpu.noclobber
define amdgpu_kernel void @in_order(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) noalias %c) {
  %before = load i32, ptr addrspace(1) %a
  store i32 %before, ptr addrspace(1) %b
  %after = load i32, ptr addrspace(1) %a
  %apart = load i32, ptr addrspace(1) %c
  store i32 %after, ptr addrspace(1) %c
  store i32 %apart, ptr addrspace(1) %b
  ret void
}

; CHECK-LABEL: @round_a_loop
; CHECK: %x = load {{.*}}, align 4{{$}}
define amdgpu_kernel void @round_a_loop(ptr addrspace(1) noalias %a, i1 %c) {
entry:
  br label %loop
loop:
  %x = load i32, ptr addrspace(1) %a
  store i32 %x, ptr addrspace(1) %a
  br i1 %c, label %loop, label %done
done:
  ret void
}

; Another wave stores on the other path, and meets this one at the barrier.
; CHECK-LABEL: @across_a_barrier
; CHECK: %x = load {{.*}}, align 4{{$}}
define amdgpu_kernel void @across_a_barrier(ptr addrspace(1) noalias %a, ptr addrspace(3) %l, i1 %c) {
  br i1 %c, label %reader, label %writer
reader:
  call void @llvm.amdgcn.s.barrier()
  %x = load i32, ptr addrspace(1) %a
  store i32 %x, ptr addrspace(3) %l
  ret void
writer:
  store i32 1, ptr addrspace(1) %a
  call void @llvm.amdgcn.s.barrier()
  ret void
}

; CHECK-LABEL: @after_acquiring
; CHECK: %x = load {{.*}}, align 4{{$}}
define amdgpu_kernel void @after_acquiring(ptr addrspace(1) %a, ptr addrspace(3) %l) {
  fence acquire
  %x = load i32, ptr addrspace(1) %a
  store i32 %x, ptr addrspace(3) %l
  ret void
}
