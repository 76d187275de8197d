// Each case checks itself, and is chosen by its name.
#include <cooperative_groups.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <thread>

#define EXPECT(holds) ((holds) ? (void)0 : (printf("line %d: %s\n", __LINE__, #holds), exit(9)))
#define OK(call) EXPECT((call) == cudaSuccess)

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor;
__managed__ int total = 5;

__global__ void add(int *to, int amount) { to[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void scale() { atomicAdd(&total, table[threadIdx.x] *= factor); }
__global__ void say(int number) { printf("kernel %d\n", number); }
__global__ void insist(int truth) { assert(truth); }
__global__ void collide(int *cell) { *cell = threadIdx.x + 32 * blockIdx.x; }  // the race
__global__ void await(volatile int *flag, int *out) {
  while (!*flag) {}
  *out = *flag;
}
__global__ void reverse(int *cells) {
  int mine = cells[gridDim.x - 1 - blockIdx.x];
  cooperative_groups::this_grid().sync();
  cells[blockIdx.x] = mine;
}
__global__ void ranks(int *out) { out[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }
__global__ void roomy(int *out) {
  extern __shared__ int room[];
  room[20000] = 7;
  *out = room[20000];
}

int *zeros(int count) {
  int *cells;
  OK(cudaMalloc(&cells, 4 * count));
  OK(cudaMemset(cells, 0, 4 * count));
  return cells;
}

int fetch(const int *cell) {
  int value;
  OK(cudaMemcpy(&value, cell, 4, cudaMemcpyDeviceToHost));
  return value;
}

void memory() {
  int *pinned, *managed, *ordered, *twin, own[8] = {1, 2, 3};
  OK(cudaMallocHost(&pinned, 32));
  OK(cudaMallocManaged(&managed, 32));
  OK(cudaMallocAsync(&ordered, 32, 0));
  OK(cudaHostRegister(own, 32, cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&twin, own, 0));
  pinned[2] = 10, managed[2] = 20, own[2] = 30;
  OK(cudaMemcpyAsync(ordered, own, 32, cudaMemcpyDefault));
  for (int *cells : {pinned, managed, ordered, twin}) add<<<1, 4>>>(cells, 1);
  EXPECT(fetch(ordered + 2) == 31 && pinned[2] == 11 && managed[2] == 21 && own[2] == 31);
  cudaPointerAttributes found;
  OK(cudaPointerGetAttributes(&found, managed + 1));
  EXPECT(found.type == cudaMemoryTypeManaged && found.hostPointer == managed + 1);
  OK(cudaFreeAsync(ordered, 0));
  OK(cudaHostUnregister(own));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(managed));
}

void pitched() {
  char in[2][3][4], out[2][3][4] = {};
  for (int at = 0; at < 24; at++) (&in[0][0][0])[at] = at;
  cudaPitchedPtr cube;
  OK(cudaMalloc3D(&cube, {4, 3, 2}));
  OK(cudaMemset3D(cube, 99, {4, 3, 2}));
  cudaMemcpy3DParms part = {};
  part.srcPtr = {in, 4, 4, 3}, part.srcPos = {1, 1, 0}, part.dstPtr = cube, part.dstPos = {0, 1, 0};
  part.extent = {2, 2, 2}, part.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&part));
  OK(cudaMemset2D(cube.ptr, cube.pitch, 77, 1, 2));
  OK(cudaMemcpy2D(out, 4, cube.ptr, cube.pitch, 4, 6, cudaMemcpyDeviceToHost));
  for (int at = 0; at < 24; at++) {
    int x = at % 4, y = at / 4 % 3, z = at / 12;
    EXPECT(out[z][y][x] == (!x && y < 2 && !z ? 77 : x < 2 && y ? in[z][y][x + 1] : 99));
  }
}

void symbols() {
  int three = 3, out[2], *address;
  OK(cudaMemcpyToSymbol(factor, &three, 4));
  scale<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(out, table, 8, 8));
  EXPECT(out[0] == 9 && out[1] == 12 && total == 35);
  OK(cudaGetSymbolAddress((void **)&address, factor));
  EXPECT(fetch(address) == 3);
  EXPECT(cudaMemcpyToSymbol(table, out, 8, 12) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpyToSymbol(three, out, 4) == cudaErrorInvalidSymbol);
}

void streams() {
  static volatile int gate;
  int *cell = zeros(1);
  cudaStream_t first, second;
  cudaEvent_t opened;
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreate(&second));
  OK(cudaEventCreate(&opened));
  OK(cudaLaunchHostFunc(first, [](void *) { while (!gate) usleep(100); }, nullptr));
  OK(cudaMemsetAsync(cell, 1, 4, first));
  OK(cudaEventRecord(opened, first));
  OK(cudaStreamWaitEvent(second, opened));
  add<<<1, 1, 0, second>>>(cell, 1);
  OK(cudaStreamAddCallback(second, [](cudaStream_t, cudaError_t error, void *) { gate = 2 + error; }, 0, 0));
  EXPECT(cudaStreamQuery(second) == cudaErrorNotReady && cudaEventQuery(opened) == cudaErrorNotReady);
  OK(cudaGetLastError());
  gate = 1;
  EXPECT(fetch(cell) == 0x01010102 && gate == 2);
}

void waiting() {
  int *flag, *out = zeros(1), *far_flag, nine = 9;
  OK(cudaMallocHost(&flag, 4));
  *flag = 0;
  await<<<1, 1>>>(flag, out);
  EXPECT(cudaStreamQuery(0) == cudaErrorNotReady);
  *(volatile int *)flag = 8;
  EXPECT(fetch(out) == 8);
  cudaStream_t side;
  OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
  OK(cudaMalloc(&far_flag, 8));
  OK(cudaMemset(far_flag, 0, 4));
  OK(cudaDeviceSynchronize());
  await<<<1, 1>>>(far_flag, out);
  OK(cudaMemcpyAsync(far_flag + 1, &nine, 4, cudaMemcpyDefault, side));
  OK(cudaMemcpyAsync(far_flag, &nine, 4, cudaMemcpyDefault, side));
  EXPECT(fetch(out) == 9);
  await<<<1, 1>>>(far_flag + 1, out);  // what was copied during a kernel counts as written
  OK(cudaDeviceSynchronize());
}

void launches() {
  int *cells = zeros(4), blocks;
  cudaLaunchAttribute pairs = {cudaLaunchAttributeClusterDimension};
  pairs.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t configuration = {4, 1, 0, 0, &pairs, 1};
  OK(cudaLaunchKernelEx(&configuration, ranks, cells));
  void *arguments[] = {&cells};
  OK(cudaLaunchCooperativeKernel(reverse, 4, 1, arguments));
  EXPECT(fetch(cells) == 1 && fetch(cells + 3) == 0);
  EXPECT(cudaLaunchCooperativeKernel(reverse, 100000, 1, arguments) == cudaErrorCooperativeLaunchTooLarge);
  configuration.gridDim = 3;
  EXPECT(cudaLaunchKernelEx(&configuration, ranks, cells) == cudaErrorInvalidClusterSize);
  EXPECT(cudaLaunchKernel(roomy, 1, 1, arguments, 100000) == cudaErrorInvalidValue);
  OK(cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
  OK(cudaLaunchKernel(roomy, 1, 1, arguments, 100000));
  EXPECT(fetch(cells) == 7);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, roomy, 128, 100000));
  EXPECT(blocks == 2);
  cudaFuncAttributes found;
  OK(cudaFuncGetAttributes(&found, roomy));
  EXPECT(found.maxThreadsPerBlock == 1024 && found.maxDynamicSharedSizeBytes == 100000);
}

void errors() {
  int *cells = zeros(4), own[8], *wild = (int *)0x1234;
  EXPECT(cudaMemcpy(own, cells, 17, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(own, cells, 4, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(cells, own, 4, (cudaMemcpyKind)7) == cudaErrorInvalidMemcpyDirection);
  EXPECT(cudaMemcpy(cells, wild, 4, cudaMemcpyDefault) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy((void *)"constant", cells, 4, cudaMemcpyDefault) == cudaErrorInvalidValue);
  EXPECT(cudaMemset(cells, 0, -1) == cudaErrorInvalidValue);
  EXPECT(cudaMalloc((void **)wild, 4) == cudaErrorInvalidValue);
  EXPECT(cudaMalloc(&wild, 1ull << 60) == cudaErrorMemoryAllocation);
  EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice);
  EXPECT(cudaStreamSynchronize((cudaStream_t)own) == cudaErrorInvalidResourceHandle);
  EXPECT(cudaFree(cells + 1) == cudaErrorInvalidValue);
  add<<<1, 1025>>>(cells, 1);
  EXPECT(cudaPeekAtLastError() && cudaGetLastError() && !cudaGetLastError());
  OK(cudaFree(cells));
  EXPECT(cudaFree(cells) == cudaErrorInvalidValue);
  EXPECT(!strcmp(cudaGetErrorName(cudaErrorMemoryAllocation), "cudaErrorMemoryAllocation"));
}

void overrun() {
  int *scores;
  cudaMalloc(&scores, 16);
  cudaMemset(scores, 0, 16);
  add<<<1, 5>>>(scores, 1);
  EXPECT(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  EXPECT(cudaGetLastError() == cudaErrorIllegalAddress && cudaMalloc(&scores, 4) == cudaErrorIllegalAddress);
}

void assertion() {
  insist<<<1, 1>>>(0);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert);
  exit(3);
}

void races() {
  for (int round = 0; round < 3; round++) collide<<<2, 1>>>(zeros(1));
}

void printing() {
  puts("before");
  say<<<1, 1>>>(1);
  puts("launched");
  OK(cudaDeviceSynchronize());
  puts("after");
  say<<<1, 1>>>(2);
}

void count_to_twenty() {
  int *cell = zeros(1);
  for (int round = 0; round < 20; round++) add<<<1, 1, 0, cudaStreamPerThread>>>(cell, 1);
  EXPECT(fetch(cell) == 20);
}

void family() {
  int status = 0;
  if (!fork()) {
    count_to_twenty();
    exit(0);
  }
  std::thread one(count_to_twenty), other(count_to_twenty);
  one.join(), other.join();
  EXPECT(wait(&status) > 0 && status == 0);
}

void forever() {
  await<<<1, 1>>>(zeros(1), nullptr);
  cudaStreamQuery(0);
  if (!fork()) pause();
  puts("running");
  fflush(stdout);
  cudaDeviceSynchronize();
  pause();
}

void crash() { *(volatile int *)zeros(1) = 1; }

void unsimulated() {
  cudaIpcMemHandle_t handle;
  for (int round = 0; round < 2; round++) EXPECT(cudaIpcGetMemHandle(&handle, zeros(1)) == cudaErrorNotSupported);
}

int main(int, char **words) {
#define CASE(name) if (!strcmp(words[1], #name)) return name(), 0
  CASE(memory); CASE(pitched); CASE(symbols); CASE(streams); CASE(waiting); CASE(launches); CASE(errors);
  CASE(overrun); CASE(assertion); CASE(races); CASE(printing); CASE(family); CASE(forever); CASE(crash);
  CASE(unsimulated);
  return 8;
}
