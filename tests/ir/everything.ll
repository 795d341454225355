; One use of each construct that the reader takes and that LLVM 22 takes too.
source_filename = "every;thing"
target triple = "amdgcn-amd-amdhsa"

%pair = type { i32, %inner }
%inner = type <{ i8, [2 x half] }>
$table = comdat any

@table = linkonce_odr addrspace(4) constant [2 x i32] [i32 1, i32 -2], comdat, align 8
@"odd name" = protected addrspace(1) global %pair { i32 7, %inner <{ i8 1, [2 x half] [half 0xH3C00, half -2.0] }> }
@text = private unnamed_addr addrspace(4) constant [4 x i8] c"a\22;\00", section ".strings"
@second = addrspace(1) global ptr addrspace(4) getelementptr inbounds (i8, ptr addrspace(4) @table, i64 4)
@tile = internal addrspace(3) global [8 x float] poison, align 16
@twin = alias i32 (i32), ptr @twice

declare void @outside(ptr addrspace(5) byval(%pair) align 4, i16 signext)

define internal fastcc noundef i32 @twice(i32 noundef %0) #1 {
  %2 = shl nuw i32 %0, 1
  ret i32 %2
}

define amdgpu_kernel void @kernel(ptr addrspace(1) noalias %out, <2 x float> %v, i32 inreg %n) #0 !reqd_work_group_size !0 {
entry:
  %slot = alloca %pair, align 4, addrspace(5)
  call void @llvm.lifetime.start.p5(ptr addrspace(5) %slot)
  %id = tail call range(i32 0, 64) i32 @llvm.amdgcn.workitem.id.x()
  %field = getelementptr inbounds nuw %pair, ptr addrspace(5) %slot, i32 0, i32 1, i32 1, i32 %id
  store volatile half 1.5, ptr addrspace(5) %field, align 1
  %known = load i32, ptr addrspace(4) @table, !invariant.load !1
  %sum = fadd fast <2 x float> %v, splat (float 0x3FB99999A0000000)
  %mixed = shufflevector <2 x float> %sum, <2 x float> poison, <3 x i32> <i32 1, i32 poison, i32 0>
  %lane = extractelement <3 x float> %mixed, i32 %n
  %ratio = fdiv arcp float %lane, 3.0, !fpmath !2
  %root = call afn float @llvm.sqrt.f32(float %ratio)
  %less = fcmp nnan ult float %root, 0.0
  switch i32 %n, label %"the loop" [
    i32 0, label %done
    i32 1, label %done
  ]

"the loop":
  %i = phi i32 [ 0, %entry ], [ %next, %"the loop" ]
  %step = call fastcc i32 @twin(i32 %known)
  %next = add nsw i32 %i, %step
  %again = icmp samesign ult i32 %next, %n
  br i1 %again, label %"the loop", label %done, !llvm.loop !3

done:
  %result = phi i32 [ %next, %"the loop" ], [ 5, %entry ], [ 5, %entry ]
  %wide = zext nneg i32 %result to i33
  %chosen = select i1 %less, i33 %wide, i33 -1
  %narrow = trunc i33 %chosen to i32
  %swap = cmpxchg weak ptr addrspace(1) %out, i32 %narrow, i32 0 syncscope("agent-one-as") release acquire
  %old = extractvalue { i32, i1 } %swap, 0
  %whole = insertvalue %pair zeroinitializer, i32 %old, 0
  store %pair %whole, ptr addrspace(1) @"odd name"
  %total = atomicrmw fadd ptr addrspacecast (ptr addrspace(3) @tile to ptr), float %root seq_cst, !amdgpu.no.remote.memory !1
  fence syncscope("workgroup") acq_rel, !mmra !5
  %copy = call i32 asm sideeffect "v_mov_b32 $0, $1 ; copy", "=v,v"(i32 %old)
  call void @outside(ptr addrspace(5) byval(%pair) align 4 %slot, i16 signext -3)
  store atomic i32 %copy, ptr addrspace(1) %out monotonic, align 4, !nontemporal !6
  ret void
}

attributes #0 = { nounwind "amdgpu-flat-work-group-size"="1,64" }
attributes #1 = { nounwind willreturn memory(none) }

!llvm.module.flags = !{!7}
!0 = !{i32 64, i32 1, i32 1}
!1 = !{}
!2 = !{float 2.5}
!3 = distinct !{!3, !4}
!4 = !{!"llvm.loop.unroll.disable"}
!5 = !{!"amdgpu-synchronize-as", !"local"}
!6 = !{i32 1}
!7 = !{i32 1, !"amdhsa_code_object_version", i32 500}
