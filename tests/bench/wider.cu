// Kernels of other kinds. The first four also build for the host, as loops that do the same arithmetic.
#ifdef __CUDACC__
#include <cub/block/block_radix_sort.cuh>
#define KERNEL extern "C" __global__ void
#define EACH(i, n) if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n))
#define EACH_2D(x, y, n) \
  if (int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y; x < (n) && y < (n))
#else
#include <math.h>
#define KERNEL extern "C" void
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define EACH_2D(x, y, n) for (int y = 0; y < (n); y++) for (int x = 0; x < (n); x++)
#endif

KERNEL stencil(float *out, const float *in, int n) {
  EACH_2D(x, y, n) {
    int i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
      out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
  }
}

KERNEL nbody(float *out, const float *bodies, int n) {
  EACH(i, n) {
    float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
      float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
      float r2 = dx * dx + dy * dy + dz * dz + 0.01f, s = bodies[4 * j + 3] / (r2 * sqrtf(r2));
      ax += dx * s, ay += dy * s, az += dz * s;
    }
    out[i] = ax * ax + ay * ay + az * az;
  }
}

KERNEL collatz(int *out, int n) {
  EACH(i, n) {
    int steps = 0;
    for (unsigned long long v = i + 1; v != 1; steps++) v = v & 1 ? 3 * v + 1 : v >> 1;
    out[i] = steps;
  }
}

KERNEL matmul(float *out, const float *a, const float *b, int n) {
  EACH_2D(x, y, n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
    out[y * n + x] = sum;
  }
}

#ifdef __CUDACC__
KERNEL gather(float *out, const float *in, const int *index, int n) {
  EACH(i, n) out[i] = in[index[i]];
}

KERNEL histogram(int *out, const unsigned char *in, int n) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[in[i]], 1);
  __syncthreads();
  atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

KERNEL transpose(float *out, const float *in, int n) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32, y = blockIdx.y * 32;
  for (int row = threadIdx.y; row < 32; row += 8) tile[row][threadIdx.x] = in[(y + row) * n + x + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8) out[(x + row) * n + y + threadIdx.x] = tile[threadIdx.x][row];
}

KERNEL warp_scan(int *out, const int *in, int n) {
  EACH(i, n) {
    int sum = in[i];
    for (int distance = 1; distance < 32; distance *= 2) {
      int lower = __shfl_up_sync(~0u, sum, distance);
      if (threadIdx.x % 32 >= distance) sum += lower;
    }
    out[i] = sum;
  }
}

KERNEL library_math(double *out, const double *in, int n) {
  EACH(i, n) out[i] = exp(sin(in[i])) + log(1 + in[i]) * pow(in[i], 1.5);
}

KERNEL cub_sort(unsigned *out, const unsigned *in) {
  using Sort = cub::BlockRadixSort<unsigned, 128, 8>;
  __shared__ Sort::TempStorage storage;
  unsigned keys[8];
  int first = (blockIdx.x * 128 + threadIdx.x) * 8;
  for (int k = 0; k < 8; k++) keys[k] = in[first + k];
  Sort(storage).Sort(keys);
  for (int k = 0; k < 8; k++) out[first + k] = keys[k];
}
#endif
