.byte 1+2*3, 1^2+4, 1<<2+1, -7/2, -7%2, ~0, !5, 'a', 010, 0b11
.quad -8>>60, max(1, 7, 3), alignto(9, 8), or(1, 4)
.short 1==1, 2<1, 1&&2

.ascii "a;\n\001\x41", "//"
.asciz "\""
.float 1.5
.double -2.0e10
.uleb128 0, 300
.sleb128 -1, 64

.fill 2, 2, 0x102
.zero 1
.space 2, 7
.org 9, 1
.balign 4, 9
.p2align 4, 0, 3

x = b-a
a: .byte x, .-a
.set x, x+1
.equiv y, later*2
.long x, y
b: later = 9

1: s_branch 1f
s_cbranch_scc0 end /* a comment */
1: s_branch 1b // another
end: s_mov_b32 s0, end-1b

.ifdef x
.byte 1
.elseif 2>1
.ifc a,a
.warning "here"
.endif
.else
.error "there"
.endif

i = 0
.rept 2
.irp n, 3, 1+1
v_mov_b32 v[i+1], \n
.endr
i = i+1
.endr
.irpc n, 45
.byte \n
.endr

.macro m op:req, n=2, rest:vararg
.if \n==0
.exitm
.endif
l\@: \op\()_b32 s[\n], 0
m \op, (\n-1)
.endm
m s_mov
m n=1, op=s_not
.purgem m

.section .data.k,"awG",@progbits,group,comdat
.weak table
.protected table
.type table,@object
table: .quad table+8, f
.size table, 16
.pushsection .bss,"aw",@nobits
.zero 8
.popsection
.text
.globl f
f: s_getpc_b64 s[0:1]
s_add_u32 s0, s0, table@rel32@lo+4
s_addc_u32 s1, s1, table@gotpcrel32@hi+12
.previous

.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"
.amdhsa_code_object_version 5
.comm common, 16, 4
.lcomm local, 8
.amdgpu_lds shared, 64, 8
v_mov_b32 v0, shared@abs32@lo

.globl k
.p2align 8
k: s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_group_segment_fixed_size 256
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_next_free_vgpr max(n, .amdgcn.next_free_vgpr)
.amdhsa_next_free_sgpr 8
.amdhsa_accum_offset 4
.end_amdhsa_kernel
n = 4
