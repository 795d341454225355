#include <hip/hip_runtime.h>

struct Shape {
  __device__ virtual float area(float size) const = 0;
};
struct Square : Shape {
  __device__ float area(float size) const override;
};
struct Disc : Shape {
  __device__ float area(float size) const override;
};

extern __device__ float offset;
__device__ float neighbour(float value);  // through LDS that only the other file names
void negate(float *values, int count);    // launches a kernel that only the host names
