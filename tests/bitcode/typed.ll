; Typed pointers, and the forms that later releases dropped. typed.bc is `llvm-as-14` of this.
target datalayout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7"
target triple = "amdgcn-amd-amdhsa"

%list = type { %node addrspace(1)*, i32 }
%node = type { %list, float }

@weights = internal addrspace(4) constant [2 x [2 x float]] [[2 x float] [float 0.5, float 1.5], [2 x float] [float 2.5, float 3.5]]

define internal fastcc float @weigh(%node addrspace(1)* nocapture readonly %node) argmemonly readonly noinline {
  %field = getelementptr inbounds %node, %node addrspace(1)* %node, i64 0, i32 1
  %value = load float, float addrspace(1)* %field, align 4
  %weight = load float, float addrspace(4)* getelementptr inbounds ([2 x [2 x float]], [2 x [2 x float]] addrspace(4)* @weights, i64 0, i64 1, i64 0), align 4
  %product = fmul fast float %value, %weight
  ret float %product
}

define amdgpu_kernel void @kernel(%list addrspace(1)* %list, float addrspace(1)* %out) {
  %slot = alloca [4 x i32], align 16, addrspace(5)
  %bytes = bitcast [4 x i32] addrspace(5)* %slot to i8 addrspace(5)*
  call void @llvm.memset.p5i8.i64(i8 addrspace(5)* %bytes, i8 1, i64 16, i1 true)
  %head = getelementptr %list, %list addrspace(1)* %list, i64 0, i32 0
  %node = load %node addrspace(1)*, %node addrspace(1)* addrspace(1)* %head, align 8
  %weighed = call fastcc float @weigh(%node addrspace(1)* %node)
  %old = atomicrmw fadd float addrspace(1)* %out, float %weighed seq_cst, align 4
  ret void
}

declare void @llvm.memset.p5i8.i64(i8 addrspace(5)* nocapture writeonly, i8, i64, i1 immarg)
