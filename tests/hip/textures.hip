// Textures of each kind of resource, a surface, and a texture reference. It checks its answers.
#include <hip/hip_runtime.h>

#include <cstdio>

#define EXPECT(condition) \
  if (!(condition)) fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(9)
#define OK(call) EXPECT((call) == hipSuccess)

texture<float, 2, hipReadModeElementType> bound;

__global__ void sample(float *out, hipTextureObject_t flat, hipTextureObject_t row,
                       hipTextureObject_t pitched, hipTextureObject_t volume) {
  out[0] = tex2D<float>(flat, 2.0f, 1.5f);  // between two texels
  out[1] = tex2D<float>(flat, -7.0f, 9.0f);
  out[2] = tex1Dfetch<int>(row, 3);
  out[3] = tex2D<float>(pitched, 1.25f, 0.75f);  // it repeats
  out[4] = tex3D<float>(volume, 1.5f, 0.5f, 1.5f);
  out[5] = tex2D(bound, 4.5f, 0.5f);
}

__global__ void negate(hipSurfaceObject_t surface) {
  float texel;
  surf2Dread(&texel, surface, 4 * threadIdx.x, threadIdx.y);
  surf2Dwrite(-texel, surface, 4 * threadIdx.x, threadIdx.y);
}

hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc settings = {}) {
  hipTextureObject_t made;
  OK(hipCreateTextureObject(&made, &resource, &settings, nullptr));
  return made;
}

int main() {
  float numbers[3][5], *out;
  for (int n = 0; n < 15; n++) numbers[n / 5][n % 5] = n;
  int integers[] = {5, 6, 7, 8};
  unsigned char bytes[2][2] = {{0, 1}, {255, 3}};
  hipChannelFormatDesc one_float = hipCreateChannelDesc<float>();
  hipResourceDesc flat = {}, volume = {}, row = {hipResourceTypeLinear}, pitched = {hipResourceTypePitch2D};

  hipArray_t &array = flat.res.array.array;
  OK(hipMallocArray(&array, &one_float, 5, 3, hipArraySurfaceLoadStore));
  OK(hipMemcpy2DToArray(array, 0, 0, numbers, 20, 20, 3, hipMemcpyHostToDevice));
  EXPECT(hipMemcpy2DToArray(array, 4, 0, numbers, 20, 20, 3, hipMemcpyHostToDevice) == hipErrorInvalidValue);
  OK(hipBindTextureToArray(bound, array));

  hipMemcpy3DParms copy = {};
  copy.extent = make_hipExtent(2, 3, 2);
  OK(hipMalloc3DArray(&volume.res.array.array, &one_float, copy.extent, 0));
  copy.dstArray = volume.res.array.array;
  copy.srcPtr = make_hipPitchedPtr(numbers, 8, 2, 3);
  OK(hipMemcpy3D(&copy));

  row.res.linear = {nullptr, hipCreateChannelDesc<int>(), sizeof integers};
  OK(hipMalloc(&row.res.linear.devPtr, sizeof integers));
  OK(hipMemcpy(row.res.linear.devPtr, integers, sizeof integers, hipMemcpyHostToDevice));

  auto &rows = pitched.res.pitch2D = {nullptr, hipCreateChannelDesc<unsigned char>(), 2, 2, 512};
  OK(hipMalloc(&rows.devPtr, 1024));
  OK(hipMemcpy2D(rows.devPtr, 512, bytes, 2, 2, 2, hipMemcpyHostToDevice));

  hipTextureDesc blending = {}, fractions = {};
  blending.filterMode = hipFilterModeLinear;
  fractions.readMode = hipReadModeNormalizedFloat, fractions.normalizedCoords = 1;
  hipTextureObject_t all[] = {texture_of(flat, blending), texture_of(row), texture_of(pitched, fractions), texture_of(volume)};
  OK(hipHostMalloc(&out, 24));
  sample<<<1, 1>>>(out, all[0], all[1], all[2], all[3]);
  OK(hipDeviceSynchronize());
  float expected[] = {6.5, 10, 8, 1, 7, 4};
  for (int n = 0; n < 6; n++) EXPECT(out[n] == expected[n]);

  hipSurfaceObject_t surface;
  OK(hipCreateSurfaceObject(&surface, &flat));
  negate<<<1, dim3(5, 3)>>>(surface);
  OK(hipMemcpyFromArray(out, array, 12, 1, 24, hipMemcpyDeviceToHost));
  for (int n = 0; n < 6; n++) EXPECT(out[n] == -8 - n);

  OK(hipDestroySurfaceObject(surface));
  OK(hipUnbindTexture(bound));
  for (auto each : all) OK(hipDestroyTextureObject(each));
  EXPECT(hipDestroyTextureObject(all[0]) == hipErrorInvalidValue);
  for (auto each : {array, copy.dstArray}) OK(hipFreeArray(each));
  for (void *each : {row.res.linear.devPtr, rows.devPtr, (void *)out}) OK(hipFree(each));
  puts("as expected");
}
