; Has a loop, divergent branches, phis, tuples, a call, inline assembly and ordered memory.
declare i64 @other(i64)

define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n, float %scale) {
entry:
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr <4 x float>, ptr addrspace(1) %out, i32 %x
  %row = load <4 x float>, ptr addrspace(1) %at
  br label %loop
loop:
  %round = phi i32 [0, %entry], [%next, %join]
  %a = phi <4 x float> [%row, %entry], [%b, %join]
  %b = phi <4 x float> [<float 1.0, float 2.5, float 0.0, float -4.0>, %entry], [%c, %join]
  %low = icmp ult i32 %x, %round
  br i1 %low, label %then, label %join
then:
  %old = atomicrmw add ptr addrspace(1) %out, i32 %round syncscope("agent") acquire
  %noted = call i32 asm "v_not_b32 $0, $0 ; \22noted\22", "=v,0,~{v5}"(i32 %old)
  %float = sitofp i32 %noted to float
  %scaled = fmul float %float, %scale
  %changed = insertelement <4 x float> %a, float %scaled, i32 2
  br label %join
join:
  %merged = phi <4 x float> [%a, %loop], [%changed, %then]
  %c = fsub <4 x float> %merged, %b
  %next = add i32 %round, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  %wide = zext i32 %next to i64
  %index = call i64 @other(i64 %wide)
  %to = getelementptr <4 x float>, ptr addrspace(1) %at, i64 %index
  store volatile <4 x float> %c, ptr addrspace(1) %to
  ret void
}

define float @f(float %a, float %b, ptr addrspace(3) %p) {
  %flat = addrspacecast ptr addrspace(3) %p to ptr
  store volatile ptr %flat, ptr addrspace(3) %p
  %sum = fadd float %a, 3.0
  %product = fmul float %b, %b
  %r = call float @llvm.fma.f32(float %sum, float %product, float %a)
  ret float %r
}
