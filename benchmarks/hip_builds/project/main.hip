#include <cmath>

#include "shapes.h"

__global__ void areas(float *out) {
  Square square;
  Disc disc;
  const Shape *shape = threadIdx.x % 3 ? static_cast<Shape *>(&square) : &disc;
  out[threadIdx.x] = neighbour(shape->area(threadIdx.x)) + offset + __popcll(__ballot(1));
}

int main() {
  float *device, host[64];
  hipDeviceProp_t properties;
  if (hipGetDeviceProperties(&properties, 0) || hipMalloc(&device, sizeof host)) return 2;
  areas<<<1, 64>>>(device);
  negate(device, 64);
  if (hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost)) return 2;
  for (int i = 0; i < 64; i++) {
    int size = i ^ 1;
    double wanted = size * size * (size % 3 ? 1 : M_PI) + 0.5 + properties.warpSize;
    if (std::abs(host[i] + wanted) > 1e-5 * wanted) return 1;
  }
  return 0;
}
