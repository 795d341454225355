; y[i] = a * x[i] + y[i], for i below n, in work-groups of 256.

	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"

	.set GROUP_SHIFT, 8

	.macro load_float result, base
	global_load_dword \result, v0, \base
	.endm

	.text
	.globl saxpy
	.p2align 8
	.type saxpy,@function
saxpy:
	s_load_dwordx4 s[4:7], s[0:1], 0        ; y, x
	s_load_dwordx2 s[8:9], s[0:1], 16       ; a, n
	v_lshl_or_b32 v0, s2, GROUP_SHIFT, v0   ; i
	s_waitcnt lgkmcnt(0)
	v_cmp_gt_u32 vcc, s9, v0
	s_and_b64 exec, exec, vcc
	s_cbranch_execz 1f
	v_lshlrev_b32 v0, 2, v0
	load_float v1, s[4:5]
	load_float v2, s[6:7]
	s_waitcnt vmcnt(0)
	v_fmac_f32 v1, s8, v2
	global_store_dword v0, v1, s[4:5]
1:	s_endpgm
	.size saxpy, . - saxpy

	.rodata
	.p2align 6
	.amdhsa_kernel saxpy
		.amdhsa_kernarg_size 24
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_next_free_vgpr .amdgcn.next_free_vgpr
		.amdhsa_next_free_sgpr .amdgcn.next_free_sgpr
		.amdhsa_accum_offset 4
	.end_amdhsa_kernel

	.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: saxpy
    .symbol: saxpy.kd
    .kernarg_segment_size: 24
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 16
    .vgpr_count: 3
    .max_flat_workgroup_size: 256
    .args:
      - {.name: y, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: x, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: a, .offset: 16, .size: 4, .value_kind: by_value}
      - {.name: n, .offset: 20, .size: 4, .value_kind: by_value}
	.end_amdgpu_metadata
