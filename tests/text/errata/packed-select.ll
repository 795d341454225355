; On gfx950 the low half of a packed f32 operation never reads the high half of a source.
; RUN: -mcpu=gfx950 | SAFE
; RUN: -mcpu=gfx9-4-generic | SAFE
; RUN: -mcpu=gfx942 | FREE

; CHECK-LABEL: {{^}}k:
; SAFE-NOT: op_sel:
; FREE: v_pk_fma_f32 {{.*}} op_sel:[0,1,0]
; CHECK: s_endpgm
target triple = "amdgcn-amd-amdhsa"
declare float @llvm.fma.f32(float, float, float)
declare i32 @llvm.amdgcn.workitem.id.x()
; Only scalar fmas: a 2x2 outer product, summed over a loop.
define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %n) {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  br label %loop
loop:
  %i = phi i32 [%t, %entry], [%j, %loop]
  %c0 = phi float [0.0, %entry], [%d0, %loop]
  %c1 = phi float [0.0, %entry], [%d1, %loop]
  %c2 = phi float [0.0, %entry], [%d2, %loop]
  %c3 = phi float [0.0, %entry], [%d3, %loop]
  %q = getelementptr <4 x float>, ptr addrspace(1) %p, i32 %i
  %v = load <4 x float>, ptr addrspace(1) %q
  %a0 = extractelement <4 x float> %v, i32 0
  %a1 = extractelement <4 x float> %v, i32 1
  %b0 = extractelement <4 x float> %v, i32 2
  %b1 = extractelement <4 x float> %v, i32 3
  %d0 = call float @llvm.fma.f32(float %a0, float %b0, float %c0)
  %d1 = call float @llvm.fma.f32(float %a1, float %b0, float %c1)
  %d2 = call float @llvm.fma.f32(float %a0, float %b1, float %c2)
  %d3 = call float @llvm.fma.f32(float %a1, float %b1, float %c3)
  %j = add i32 %i, 64
  %m = icmp slt i32 %j, %n
  br i1 %m, label %loop, label %done
done:
  %r0 = insertelement <4 x float> poison, float %d0, i32 0
  %r1 = insertelement <4 x float> %r0, float %d1, i32 1
  %r2 = insertelement <4 x float> %r1, float %d2, i32 2
  %r3 = insertelement <4 x float> %r2, float %d3, i32 3
  %o = getelementptr <4 x float>, ptr addrspace(1) %p, i32 %t
  store <4 x float> %r3, ptr addrspace(1) %o
  ret void
}

; CHECK-LABEL: {{^}}exchanged:
; SAFE-NOT: v_pk_mul_f32 {{.*}} op_sel:
; FREE: v_pk_mul_f32 {{.*}} op_sel:
; CHECK: s_setpc_b64
define <2 x float> @exchanged(ptr addrspace(1) %p, <2 x float> %b) {
  %a = load <2 x float>, ptr addrspace(1) %p
  %c = shufflevector <2 x float> %a, <2 x float> poison, <2 x i32> <i32 1, i32 0>
  %d = fmul <2 x float> %c, %b
  ret <2 x float> %d
}
