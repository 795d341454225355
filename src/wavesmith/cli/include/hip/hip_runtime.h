// The core of HIP's kernel language, so that device code compiles without ROCm's headers.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

struct dim3 {
  unsigned x, y, z;
};

#define __BY_AXIS(name) (dim3{name##_x(), name##_y(), name##_z()})
#define threadIdx __BY_AXIS(__builtin_amdgcn_workitem_id)
#define blockIdx __BY_AXIS(__builtin_amdgcn_workgroup_id)
#define blockDim __BY_AXIS(__builtin_amdgcn_workgroup_size)
#if __CODE_OBJECT_VERSION == 4
// Its hidden arguments do not count the blocks.
#define __BLOCKS(axis) (__builtin_amdgcn_grid_size_##axis() / __builtin_amdgcn_workgroup_size_##axis())
#define gridDim (dim3{__BLOCKS(x), __BLOCKS(y), __BLOCKS(z)})
#else
#define gridDim (*(const dim3 *)__builtin_amdgcn_implicitarg_ptr())
#endif
#define warpSize ((int)__builtin_amdgcn_wavefrontsize())

__device__ __forceinline__ void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
