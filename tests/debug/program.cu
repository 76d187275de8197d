#include <cstdio>
#include <cstdlib>
#include <unistd.h>

__global__ void scale(float *values, float factor) {
  int i = threadIdx.x;
  values[i] *= factor;  // scaled
}

struct Job {
  int count;
  float *from;
  float *const *targets;
};
__constant__ float bias;

__global__ void shift(Job job) {
  int i = threadIdx.x;
  float moved = job.from[i] + bias;
  if (i < job.count) job.targets[0][i] = moved;  // shifted
  if (i == 0) printf("kernel %g\n", moved);
}

__global__ void await(volatile int *flag) {
  while (!*flag) {}
}

int main(int argc, char **argv) {
  char mode = argc > 1 ? argv[1][0] : 0;
  float host[4] = {1, 2, 3, 4}, ten = 10, *data, *result, **table;
  printf("process %d says %s\n", getpid(), getenv("WORD"));
  if (mode == 's') sleep(1000);
  while (mode == 'b') cudaStreamQuery(0);
  cudaMalloc(&data, sizeof host);
  cudaMalloc(&result, sizeof host);
  cudaMalloc(&table, sizeof result);
  cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice);  // on the host
  scale<<<1, mode == 'f' ? 5 : 4>>>(data, 2);
  if (cudaError_t error = cudaDeviceSynchronize()) return fprintf(stderr, "error %d\n", error), 3;
  cudaMemcpy(data, &ten, sizeof ten, cudaMemcpyHostToDevice);  // copied
  cudaMemcpy(table, &result, sizeof result, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(bias, &ten, sizeof ten);
  shift<<<1, 3>>>(Job{3, data + 1, table});
  cudaMemcpy(host, result, 3 * sizeof(float), cudaMemcpyDeviceToHost);
  printf("host %g\n", host[2]);
  if (mode == 'w') {
    cudaStream_t other;
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaMemset(result, 0, 4);
    await<<<1, 1>>>((int *)result);
    cudaMemsetAsync(result, 1, 4, other);
    cudaDeviceSynchronize();
  }
  if (mode == 'd') cudaFree(data), cudaFree(data);  // freed
}
