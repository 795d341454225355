#include "shapes.h"

__device__ float offset = 0.5f;

__device__ float Square::area(float size) const { return size * size; }
__device__ float Disc::area(float size) const { return acosf(-1) * powf(size, 2); }

__device__ float neighbour(float value) {
  __shared__ float values[64];
  values[threadIdx.x] = value;
  __syncthreads();
  return values[threadIdx.x ^ 1];
}

static __global__ void negate_each(float *values) { values[threadIdx.x] *= -1; }

void negate(float *values, int count) { negate_each<<<1, count>>>(values); }
