// A HIP runtime with one multiprocessor, which hands allocations and launches to backend.py.
// PROCESSOR, WAVE_SIZE and LDS_BYTES describe it.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

static struct { dim3 groups, local_size; size_t lds_bytes; } pushed;
static void *(*allocate)(size_t);
static void (*launch)(const char *symbol, dim3 *groups, dim3 *local_size, size_t, void **arguments);

static auto &symbols() {
  static std::map<const void *, const char *> by_handle;
  return by_handle;
}

extern "C" {
int groups_held;

void attach(decltype(allocate) allocator, decltype(launch) launcher) {
  allocate = allocator;
  launch = launcher;
}

// The linker binds each function that is not defined to one of these two.
int succeed() { return 0; }
void left_out() {
  fputs("ggml called a function whose file building.py does not list\n", stderr);
  abort();
}

void __hipRegisterFunction(void *, const void *handle, const char *symbol) {
  symbols()[handle] = symbol;
}
hipError_t __hipPushCallConfiguration(dim3 groups, dim3 local_size, size_t lds_bytes, hipStream_t) {
  pushed = {groups, local_size, lds_bytes};
  return hipSuccess;
}
hipError_t __hipPopCallConfiguration(dim3 *groups, dim3 *local_size, size_t *lds_bytes,
                                     hipStream_t *) {
  *groups = pushed.groups, *local_size = pushed.local_size, *lds_bytes = pushed.lds_bytes;
  return hipSuccess;
}
hipError_t hipLaunchKernel(const void *handle, dim3 groups, dim3 local_size, void **arguments,
                           size_t lds_bytes, hipStream_t) {
  launch(symbols().at(handle), &groups, &local_size, lds_bytes, arguments);
  return hipSuccess;
}
hipError_t hipMalloc(void **address, size_t size) { return *address = allocate(size), hipSuccess; }
hipError_t hipMemset(void *to, int byte, size_t size) { return memset(to, byte, size), hipSuccess; }
hipError_t hipGetDevice(int *device) { return *device = 0, hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { return *count = 1, hipSuccess; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t *device, int) {
  *device = {};
  strcpy(device->gcnArchName, PROCESSOR);
  device->multiProcessorCount = 1;
  device->warpSize = WAVE_SIZE;
  device->sharedMemPerBlock = LDS_BYTES;
  return hipSuccess;
}
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *groups, const void *, int, size_t) {
  return *groups = groups_held, hipSuccess;
}
}
