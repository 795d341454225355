// OpenCL's work-item functions and barrier for the HSA ABI. libclc's assume Mesa's argument layout.
#define BUILT_IN __attribute__((overloadable, always_inline)) static inline
#define HIDDEN(type, offset) ((constant type *)((constant char *)__builtin_amdgcn_implicitarg_ptr() + offset))
#define BY_AXIS(name, other) (axis == 0 ? name##_x() : axis == 1 ? name##_y() : axis == 2 ? name##_z() : other)

BUILT_IN size_t __local_id(uint axis) { return BY_AXIS(__builtin_amdgcn_workitem_id, 0); }
BUILT_IN size_t __group_id(uint axis) { return BY_AXIS(__builtin_amdgcn_workgroup_id, 0); }
BUILT_IN size_t __global_size(uint axis) { return BY_AXIS(__builtin_amdgcn_grid_size, 1); }

#if __CODE_OBJECT_VERSION == 4
// Its hidden arguments start with the offsets. The sizes are in the dispatch packet alone.
#define PACKET(offset) ((constant ushort *)((constant char *)__builtin_amdgcn_dispatch_ptr() + offset))
BUILT_IN size_t __full_size(uint axis) { return axis < 3 ? PACKET(4)[axis] : 1; }
BUILT_IN size_t __global_offset(uint axis) { return axis < 3 ? HIDDEN(ulong, 0)[axis] : 0; }
BUILT_IN uint __work_dim(void) { return *PACKET(2) & 3; }
#undef PACKET

BUILT_IN size_t __local_size(uint axis) {
  uint left = __global_size(axis) - __group_id(axis) * __full_size(axis);
  return left < __full_size(axis) ? left : __full_size(axis);
}

BUILT_IN size_t __num_groups(uint axis) {
  return (uint)(__global_size(axis) - 1) / (uint)__full_size(axis) + 1;
}
#else
BUILT_IN size_t __full_size(uint axis) { return axis < 3 ? HIDDEN(ushort, 12)[axis] : 1; }
BUILT_IN size_t __global_offset(uint axis) { return axis < 3 ? HIDDEN(ulong, 40)[axis] : 0; }
BUILT_IN uint __work_dim(void) { return *HIDDEN(ushort, 64); }

// The last group along an axis may be a partial one.
BUILT_IN size_t __local_size(uint axis) {
  bool full = axis > 2 || __group_id(axis) < HIDDEN(uint, 0)[axis];
  return full ? __full_size(axis) : HIDDEN(ushort, 18)[axis];
}

BUILT_IN size_t __num_groups(uint axis) {
  return axis < 3 ? HIDDEN(uint, 0)[axis] + (HIDDEN(ushort, 18)[axis] != 0) : 1;
}
#endif

BUILT_IN size_t __global_id(uint axis) {
  return __group_id(axis) * __full_size(axis) + __local_id(axis) + __global_offset(axis);
}

BUILT_IN void __barrier(cl_mem_fence_flags flags) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define get_local_id __local_id
#define get_group_id __group_id
#define get_global_id __global_id
#define get_local_size __local_size
#define get_enqueued_local_size __full_size
#define get_global_size __global_size
#define get_num_groups __num_groups
#define get_global_offset __global_offset
#define get_work_dim __work_dim
#define barrier __barrier

#undef BUILT_IN
#undef HIDDEN
#undef BY_AXIS
