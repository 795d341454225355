; RUN: -mcpu=gfx950
; RUN: -mcpu=gfx950 -O0

; Two marks may stay open, so the three loads since the first mark are not waited for. Nothing else
; waits for an asynchronous load: not a barrier, and not a read of LDS.
; CHECK-LABEL: {{^}}staged:
; CHECK-COUNT-4: buffer_load_dwordx4 {{.*}} lds
; CHECK: s_waitcnt vmcnt(3)
; CHECK-NOT: vmcnt
; CHECK: ds_read_b64_tr_b16
define amdgpu_kernel void @staged(ptr addrspace(8) %in, ptr addrspace(3) %lds, ptr addrspace(1) %out) {
  call void @llvm.amdgcn.raw.ptr.buffer.load.async.lds(ptr addrspace(8) %in, ptr addrspace(3) %lds, i32 16, i32 0, i32 0, i32 0, i32 0)
  call void @llvm.amdgcn.asyncmark()
  call void @llvm.amdgcn.raw.ptr.buffer.load.async.lds(ptr addrspace(8) %in, ptr addrspace(3) %lds, i32 16, i32 0, i32 0, i32 1024, i32 0)
  call void @llvm.amdgcn.raw.ptr.buffer.load.async.lds(ptr addrspace(8) %in, ptr addrspace(3) %lds, i32 16, i32 0, i32 0, i32 2048, i32 0)
  call void @llvm.amdgcn.asyncmark()
  call void @llvm.amdgcn.raw.ptr.buffer.load.async.lds(ptr addrspace(8) %in, ptr addrspace(3) %lds, i32 16, i32 0, i32 0, i32 3072, i32 0)
  call void @llvm.amdgcn.asyncmark()
  call void @llvm.amdgcn.wait.asyncmark(i16 2)
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  %column = call <4 x half> @llvm.amdgcn.ds.read.tr16.b64.v4f16(ptr addrspace(3) %lds)
  store <4 x half> %column, ptr addrspace(1) %out
  ret void
}

; One load follows the older mark on the way in, and two on the way round. The fewer count.
; CHECK-LABEL: {{^}}pipelined:
; CHECK: global_load_lds_dword
; CHECK-NOT: vmcnt
; CHECK: global_load_lds_dword
; CHECK: s_waitcnt vmcnt(1)
; CHECK: ds_read_b32
define amdgpu_kernel void @pipelined(ptr addrspace(1) %in, ptr addrspace(3) %lds, i32 %count) {
entry:
  call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in, ptr addrspace(3) %lds, i32 4, i32 0, i32 0)
  call void @llvm.amdgcn.asyncmark()
  call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in, ptr addrspace(3) %lds, i32 4, i32 256, i32 0)
  call void @llvm.amdgcn.asyncmark()
  br label %loop
loop:
  %round = phi i32 [ 0, %entry ], [ %next, %loop ]
  call void @llvm.amdgcn.wait.asyncmark(i16 1)
  %ready = load volatile i32, ptr addrspace(3) %lds
  call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in, ptr addrspace(3) %lds, i32 4, i32 512, i32 0)
  call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in, ptr addrspace(3) %lds, i32 4, i32 768, i32 0)
  call void @llvm.amdgcn.asyncmark()
  %next = add i32 %round, 1
  %again = icmp ult i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret void
}
