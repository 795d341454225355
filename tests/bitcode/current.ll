; One of each record that bitcode has for compute code. current.bc is `llvm-as-22` of this.
source_filename = "current"
target datalayout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

%pair = type { i32, <{ i8, half }> }

@table = protected addrspace(4) constant [3 x i16] [i16 1, i16 -2, i16 300], section ".rodata.table", align 16
@text = private addrspace(4) constant [4 x i8] c"a\22\0A\00"
@wide = addrspace(1) global { i128, i64, double, bfloat } { i128 -18446744073709551617, i64 -9223372036854775808, double 0x7FF4000000000001, bfloat 0xR3F80 }
@pointers = addrspace(1) global [2 x ptr] [ptr addrspacecast (ptr addrspace(4) getelementptr inbounds (i8, ptr addrspace(4) @table, i64 2) to ptr), ptr null]
@0 = internal addrspace(3) global [64 x float] poison, align 4
@"odd name" = weak_odr hidden addrspace(1) global %pair zeroinitializer
@other = alias i32 (i32, ptr addrspace(5)), ptr @callee

define i32 @callee(i32 range(i32 0, 9) %x, ptr addrspace(5) byval(%pair) align 4 captures(none) %p) noinline memory(argmem: read) {
  %held = load %pair, ptr addrspace(5) %p, align 4
  %byte = extractvalue %pair %held, 1, 0
  %wider = zext nneg i8 %byte to i32
  %changed = insertvalue %pair %held, i32 %wider, 0
  %first = extractvalue %pair %changed, 0
  %sum = add nuw nsw i32 %first, %x
  ret i32 %sum
}

define amdgpu_kernel void @kernel(ptr addrspace(1) noalias dereferenceable(1024) %out, i32 %n, float %0) #0 !dbg !3 !reqd_work_group_size !9 {
entry:
  %slot = alloca %pair, align 4, addrspace(5)
  %id = call i32 @llvm.amdgcn.workitem.id.x(), !dbg !6
  %mine = getelementptr inbounds nuw float, ptr addrspace(1) %out, i32 %id, !dbg !6
  store %pair { i32 1, <{ i8, half }> <{ i8 7, half 0xH3C00 }> }, ptr addrspace(5) %slot, align 4
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %total = phi nsz float [ %0, %entry ], [ %more, %loop ]
  %read = load volatile float, ptr addrspace(1) %mine, align 4, !dbg !7, !nontemporal !{i32 1}
  %part = fdiv arcp float %read, 3.0, !fpmath !{float 2.5}
  %negated = fneg nnan float %part
  %more = fsub contract float %total, %negated
  %next = add i32 %i, 1
  %again = icmp samesign ult i32 %next, 3
  br i1 %again, label %loop, label %after, !llvm.loop !10
after:
  %called = call i32 @other(i32 2, ptr addrspace(5) byval(%pair) align 4 %slot)
  switch i32 %n, label %vectors [ i32 1, label %atomics
                                  i32 -1, label %never ]
never:
  unreachable
atomics:
  %old = atomicrmw volatile umax ptr addrspace(1) %out, i32 %called syncscope("agent") monotonic, align 4
  %swap = cmpxchg weak ptr addrspace(3) @0, i32 %old, i32 1 syncscope("workgroup") acq_rel monotonic, align 4
  fence syncscope("workgroup") release
  %seen = load atomic i32, ptr addrspace(1) %mine acquire, align 4
  store atomic i32 %seen, ptr addrspace(1) %mine syncscope("singlethread") release, align 4
  br label %vectors
vectors:
  %one = insertelement <2 x float> <float 1.0, float undef>, float %more, i64 1
  %mixed = shufflevector <2 x float> %one, <2 x float> splat (float -0.0), <3 x i32> <i32 1, i32 poison, i32 2>
  %less = fcmp ninf olt <3 x float> %mixed, zeroinitializer
  %chosen = select <3 x i1> %less, <3 x float> zeroinitializer, <3 x float> %mixed
  %element = extractelement <3 x float> %chosen, i32 0
  %frozen = freeze float %element
  %root = tail call afn float @llvm.sqrt.f32(float %frozen)
  %moved = call float asm sideeffect "v_mov_b32 $0, $1 ; \22", "=v,v"(float %root)
  %shifted = lshr exact i32 %called, 1
  %joined = or disjoint i32 %shifted, 64
  %short = trunc nuw i32 %joined to i16
  %real = uitofp i16 %short to float
  %result = call float @llvm.fma.f32(float %moved, float %real, float 0x36A0000000000000)
  store float %result, ptr addrspace(1) %mine, align 4, !dbg !7
  ret void
}

attributes #0 = { nounwind "amdgpu-flat-work-group-size"="64,64" "denormal-fp-math-f32"="preserve-sign,preserve-sign" "a note" }

!llvm.module.flags = !{!0, !1}
!llvm.dbg.cu = !{!2}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{i32 1, !"amdhsa_code_object_version", i32 500}
!2 = distinct !DICompileUnit(language: DW_LANG_C, file: !4, emissionKind: FullDebug)
!3 = distinct !DISubprogram(name: "kernel", file: !4, line: 3, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !2, retainedNodes: !{!5})
!4 = !DIFile(filename: "k.c", directory: "/src")
!5 = !DILocalVariable(name: "factor", arg: 3, scope: !3, file: !4, line: 3)
!6 = !DILocation(line: 4, column: 2, scope: !3)
!7 = !DILocation(line: 20, column: 9, scope: !8, inlinedAt: !13)
!8 = distinct !DISubprogram(name: "helper", linkageName: "_Z6helper", file: !14, line: 19, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !2)
!9 = !{i32 64, i32 1, i32 1}
!10 = distinct !{!10, !6, !11}
!11 = !{!"llvm.loop.unroll.disable"}
!12 = distinct !DILexicalBlock(scope: !3, file: !4, line: 5, column: 1)
!13 = !DILocation(line: 5, column: 7, scope: !12)
!14 = !DIFile(filename: "h.h", directory: "/src")
