// As much of HIP's runtime as these projects call. Memory and launches go to running.py.
// PROCESSOR and WAVE_SIZE describe the device.
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <map>

static struct { dim3 groups, local_size; size_t lds_bytes; } pushed;
static std::map<const void *, const char *> symbols;

extern "C" {
void *(*allocate)(size_t);
int (*launch)(const char *symbol, dim3 *groups, dim3 *local_size, size_t, void **arguments);

void *__hipRegisterFatBinary(void *wrapper) { return wrapper; }
void __hipUnregisterFatBinary() {}
void __hipRegisterVar() {}
void __hipRegisterFunction(void *, const void *handle, const char *symbol) { symbols[handle] = symbol; }
hipError_t __hipPushCallConfiguration(dim3 groups, dim3 local_size, size_t lds_bytes, hipStream_t) {
  return pushed = {groups, local_size, lds_bytes}, hipSuccess;
}
hipError_t __hipPopCallConfiguration(dim3 *groups, dim3 *local_size, size_t *lds_bytes, hipStream_t *) {
  *groups = pushed.groups, *local_size = pushed.local_size, *lds_bytes = pushed.lds_bytes;
  return hipSuccess;
}
hipError_t hipLaunchKernel(const void *handle, dim3 groups, dim3 local_size, void **arguments,
                           size_t lds_bytes, hipStream_t) {
  return hipError_t(launch(symbols.at(handle), &groups, &local_size, lds_bytes, arguments));
}
hipError_t hipMalloc(void **address, size_t size) { return *address = allocate(size), hipSuccess; }
hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind) {
  return memmove(to, from, size), hipSuccess;
}
hipError_t hipGetLastError() { return hipSuccess; }
hipError_t hipPeekAtLastError() { return hipSuccess; }
hipError_t hipGetDevice(int *device) { return *device = 0, hipSuccess; }
int hipGetStreamDeviceId(hipStream_t) { return 0; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t *device, int) {
  *device = {};
  strcpy(device->gcnArchName, PROCESSOR);
  device->warpSize = WAVE_SIZE;
  return hipSuccess;
}
}
