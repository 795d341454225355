; A load to LDS may overtake the same wave's read of LDS, so even the narrowest fence waits.
; RUN: -mcpu=gfx942

; CHECK: ds_read_b32
; CHECK: s_waitcnt {{.*}}lgkmcnt(0)
; CHECK: global_load_lds_dword
define i32 @f(ptr addrspace(1) %from, ptr addrspace(3) inreg %to) {
  %old = load i32, ptr addrspace(3) %to
  fence syncscope("wavefront") release
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
  ret i32 %old
}
