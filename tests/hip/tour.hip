// Each argument names a part to run. A part checks its own answers, or has a planted mistake.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(condition) \
  if (!(condition)) fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(9)
#define OK(call) EXPECT((call) == hipSuccess)

__device__ int counter = 5;
__constant__ int table[4];
__managed__ int shared_total = 7;

__global__ void add(int *values, int addend) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += addend;  // planted: overrun
}
__global__ void count() { counter += table[2], shared_total++; }
__global__ void follow(int **pointers) { *pointers[threadIdx.x] = threadIdx.x + 1; }
__global__ void greet(int n) { printf("kernel %d %.1f %s\n", n, 0.5, "text"); }
__global__ void insist(int n) { assert(n > 0); }
__global__ void answer(volatile int *flags) {
  while (!flags[0]) {}
  flags[1] = 42;
}
__global__ void delay() {
  for (auto start = clock64() / 1000000; clock64() / 1000000 - start < 100;) {}
}
__global__ void allocate(int **pointers) { pointers[threadIdx.x] = new int(threadIdx.x); }
__global__ void release(int **pointers, int *sum) {
  atomicAdd(sum, *pointers[threadIdx.x]);
  delete pointers[threadIdx.x];
}
extern "C" __device__ void __ockl_grid_sync();
__global__ void rotate(int *values) {
  int next = values[(blockIdx.x + 1) % gridDim.x] + blockIdx.x;
  __ockl_grid_sync();
  values[blockIdx.x] = next;
  __ockl_grid_sync();
  if (!blockIdx.x) values[0] = values[gridDim.x - 1];
}
__global__ void reverse(int *values) {
  extern __shared__ int room[];
  room[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = room[blockDim.x - 1 - threadIdx.x];
}
__global__ void racy(int *values) {
  __shared__ int room[128];
  room[threadIdx.x] = threadIdx.x;  // planted: racing write
  values[threadIdx.x] = room[127 - threadIdx.x];  // planted: racing read
}
__global__ void hasty(int *values) {
  int value;
  asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(values));  // planted: load
  values[1] = value * 3;  // planted: missing wait
}

int *zeros(size_t count) {
  int *values;
  OK(hipMalloc(&values, 4 * count));  // planted: allocation
  OK(hipMemset(values, 0, 4 * count));
  return values;
}
int first(const int *values) {
  int value;
  OK(hipMemcpy(&value, values, 4, hipMemcpyDeviceToHost));
  return value;
}

void properties() {
  hipDeviceProp_t device;
  int devices, wave, version, blocks;
  OK(hipGetDeviceCount(&devices));
  OK(hipGetDeviceProperties(&device, 0));
  OK(hipDeviceGetAttribute(&wave, hipDeviceAttributeWarpSize, 0));
  OK(hipRuntimeGetVersion(&version));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 0));
  EXPECT(devices == 1 && wave == 64 && device.warpSize == 64 && blocks == 8);
  EXPECT(!strcmp(device.gcnArchName, "gfx90a:sramecc+:xnack-") && device.multiProcessorCount == 110);
  EXPECT(version / 10000000 == HIP_VERSION_MAJOR);
  EXPECT(hipSetDevice(1) == hipErrorInvalidDevice);
  OK(hipSetDevice(0));
  EXPECT(hipGetLastError() == (HIP_VERSION_MAJOR >= 7 ? hipErrorInvalidDevice : hipSuccess));
  add<<<1, 2048>>>(nullptr, 0);
  EXPECT(hipGetLastError() == hipErrorInvalidConfiguration);
}

void memory() {
  int *device = zeros(1), *pinned, *managed, registered[2] = {0, 9}, **pointers;
  OK(hipHostMalloc(&pinned, 4));
  OK(hipMallocManaged(&managed, 4));
  OK(hipHostRegister(registered, sizeof registered, 0));
  OK(hipMallocManaged(&pointers, 4 * sizeof(int *)));
  pointers[0] = device, pointers[1] = pinned, pointers[2] = managed, pointers[3] = registered;
  follow<<<1, 4>>>(pointers);
  OK(hipDeviceSynchronize());
  EXPECT(first(device) == 1 && *pinned == 2 && *managed == 3);
  EXPECT(registered[0] == 4 && registered[1] == 9);
  hipPointerAttribute_t about;
  OK(hipPointerGetAttributes(&about, managed));
  EXPECT(about.isManaged && about.hostPointer == managed);
  EXPECT(hipMemcpy(registered, device, 8, hipMemcpyDefault) == hipErrorInvalidValue);
  EXPECT(hipFree(device + 1) == hipErrorInvalidValue);
  EXPECT(hipMalloc(&pinned, size_t(1) << 50) == hipErrorOutOfMemory && !pinned);
  for (void *each : {(void *)device, (void *)pointers[1], (void *)managed, (void *)pointers})
    OK(hipFree(each));
  OK(hipHostUnregister(registered));
}

void copies() {
  char rows[3][4] = {"abc", "def", "ghi"}, found[3][3] = {}, *pitched;
  size_t pitch;
  OK(hipMallocPitch((void **)&pitched, &pitch, 4, 3));
  OK(hipMemcpy2D(pitched, pitch, rows, 4, 4, 3, hipMemcpyHostToDevice));
  OK(hipMemset2D(pitched + pitch + 2, pitch, '-', 1, 2));
  OK(hipMemcpy2D(found, 3, pitched + 1, pitch, 2, 3, hipMemcpyDeviceToHost));
  EXPECT(!memcmp(found, "bc\0e-\0h-", 9));
  OK(hipMemset3D(make_hipPitchedPtr(pitched, pitch, 4, 1), '+', make_hipExtent(2, 1, 3)));
  hipMemcpy3DParms box = {};
  box.srcPtr = make_hipPitchedPtr(pitched, pitch, 4, 1), box.srcPos = make_hipPos(1, 0, 1);
  box.dstPtr = make_hipPitchedPtr(found, 3, 3, 1), box.extent = make_hipExtent(2, 1, 2);
  OK(hipMemcpy3D(&box));
  EXPECT(!memcmp(found, "+-\0+-\0h-", 9));
  OK(hipFree(pitched));
}

void variables() {
  int given[2] = {10, 20}, found;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(table), given, 8, 4));
  EXPECT(hipMemcpyToSymbol(HIP_SYMBOL(table), given, 8, 12) == hipErrorInvalidValue);
  count<<<1, 1>>>();
  count<<<1, 1>>>();
  OK(hipMemcpyFromSymbol(&found, HIP_SYMBOL(counter), 4));
  EXPECT(found == 45 && shared_total == 9);
}

void streams() {
  hipStream_t held, after;
  hipEvent_t start, middle, stop;
  std::atomic<bool> go(false);
  int *values = zeros(4096), *seen;
  OK(hipHostMalloc(&seen, 4));
  OK(hipStreamCreate(&held));
  OK(hipStreamCreate(&after));
  for (hipEvent_t *each : {&start, &middle, &stop}) OK(hipEventCreate(each));
  OK(hipEventRecord(start, held));
  auto hold = [](hipStream_t, hipError_t, void *go) { while (!*(std::atomic<bool> *)go) usleep(100); };
  OK(hipStreamAddCallback(held, hold, &go, 0));
  add<<<64, 64, 0, held>>>(values, 3);
  OK(hipEventRecord(middle, held));
  OK(hipStreamWaitEvent(after, middle, 0));
  OK(hipMemcpyAsync(seen, values, 4, hipMemcpyDeviceToHost, after));
  OK(hipEventRecord(stop, after));
  EXPECT(hipStreamQuery(after) == hipErrorNotReady && hipEventQuery(middle) == hipErrorNotReady);
  go = true;
  OK(hipEventSynchronize(stop));
  float kernel, copy;
  OK(hipEventElapsedTime(&kernel, start, middle));
  OK(hipEventElapsedTime(&copy, middle, stop));
  EXPECT(*seen == 3 && kernel > copy && copy > 0 && kernel < 0.01);
  delay<<<1, 1>>>();
  OK(hipEventRecord(start));
  OK(hipEventElapsedTime(&kernel, stop, start));
  EXPECT(kernel > 99 && kernel < 102);
  OK(hipFree(values));
  OK(hipHostFree(seen));
}

void graphs() {
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t executable;
  int *values = zeros(64);
  OK(hipStreamCreate(&stream));
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add<<<1, 64, 0, stream>>>(values + 0, 2);
  add<<<1, 1, 0, stream>>>(values + 63, 5);
  reverse<<<1, 64, 256, stream>>>(values);
  OK(hipStreamEndCapture(stream, &graph));
  EXPECT(first(values) == 0);
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int n = 0; n < 3; n++) OK(hipGraphLaunch(executable, stream));
  EXPECT(first(values) == 16);
  OK(hipFree(values));
}

void conversation() {
  volatile int *flags;
  OK(hipHostMalloc((void **)&flags, 8));
  answer<<<1, 1>>>(flags);
  flags[0] = 1;
  while (flags[1] != 42) {}
  OK(hipHostFree((void *)flags));
}

void heap() {
  int *sum = zeros(1), **pointers = (int **)zeros(8);
  allocate<<<1, 4>>>(pointers);
  release<<<1, 4>>>(pointers, sum);
  EXPECT(first(sum) == 6);
  OK(hipFree(sum));
  OK(hipFree(pointers));
}

void cooperation() {
  int *values = zeros(300);
  void *arguments[] = {&values};
  OK(hipLaunchCooperativeKernel((void *)rotate, 300, 1, arguments, 0, 0));
  EXPECT(first(values) == 299);
  EXPECT(hipLaunchCooperativeKernel((void *)rotate, 1 << 20, 1, arguments, 0, 0) ==
         hipErrorCooperativeLaunchTooLarge);
  OK(hipFree(values));
}

void threads() {
  int *values = zeros(64);
  std::vector<std::thread> all;
  for (int n = 1; n <= 4; n++) all.emplace_back([=] { add<<<1, 64, 0, hipStreamPerThread>>>(values, n); });
  for (auto &each : all) each.join();
  EXPECT(first(values) == 10);
  OK(hipFree(values));
}

void child() {
  int status;
  if (!fork()) variables(), exit(0);
  EXPECT(wait(&status) > 0 && status == 0 && shared_total == 7);
}

void printing() {
  printf("before\n");
  greet<<<1, 1>>>(3);
  OK(hipDeviceSynchronize());
  printf("after\n");
}

void show_status() { printf("%s\n", hipGetErrorName(hipDeviceSynchronize())); }

int main(int count, char **names) {
  std::map<std::string, void (*)()> parts = {
      {"properties", properties}, {"memory", memory}, {"copies", copies}, {"variables", variables},
      {"streams", streams}, {"graphs", graphs}, {"conversation", conversation}, {"child", child},
      {"threads", threads}, {"heap", heap}, {"cooperation", cooperation}, {"printing", printing},
      {"overrun", [] { add<<<2, 64>>>(zeros(127), 1), show_status(); }},
      {"reset", [] { OK(hipDeviceReset()); }},
      {"assert", [] { insist<<<1, 1>>>(0), show_status(); }},
      {"race", [] { racy<<<1, 128>>>(zeros(128)); }},
      {"wait", [] { hasty<<<1, 1>>>(zeros(2)), show_status(); }},
      {"forever", [] { answer<<<1, 1>>>(zeros(2)), show_status(); }},
      {"leak", [] { zeros(3), zeros(4); }},
      {"lacking", [] { OK(hipIpcCloseMemHandle(0)); }},  // planted: lacking
      {"stale", [] {
         int *values = zeros(1);
         OK(hipFree(values));  // planted: freeing
         add<<<1, 1>>>(values, 1);
       }},
      {"unwritten", [] {
         int *values;
         OK(hipMalloc(&values, 256));  // planted: unwritten
         OK(hipMemset(values, 0, 252));
         add<<<1, 64>>>(values, 1);
         OK(hipFree(values));
       }},
  };
  while (*++names) parts.at(*names)();
}
