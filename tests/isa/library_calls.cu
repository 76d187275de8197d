// Kernels that make nvcc write many kinds of instruction, for the differential test to make slips in.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_radix_sort.cuh>
#include <cuda/barrier>
#include <cuda_bf16.h>
#include <mma.h>

namespace cg = cooperative_groups;
namespace wmma = nvcuda::wmma;

__global__ void sort(unsigned *keys) {
  using Sort = cub::BlockRadixSort<unsigned, 64, 2>;
  __shared__ Sort::TempStorage storage;
  unsigned own[2] = {keys[2 * threadIdx.x], keys[2 * threadIdx.x + 1]};
  Sort(storage).Sort(own);
  keys[2 * threadIdx.x] = own[0];
  keys[2 * threadIdx.x + 1] = own[1];
}

__global__ void product(const half *a, const half *b, float *c) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0.0f);
  wmma::load_matrix_sync(left, a, 16);
  wmma::load_matrix_sync(right, b, 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}

__global__ void mathematics(double *x, float *y, half2 *h, __nv_bfloat16 *b, long long *n) {
  int i = threadIdx.x;
  x[i] = exp(x[i]) / sqrt(x[i + 1]) + floor(x[i + 2]);
  y[i] = tanhf(y[i]) + fminf(logf(y[i + 1]), rsqrtf(y[i + 2]));
  h[i] = __hfma2(h[i], h[i + 1], __hmax2(h[i + 2], __floats2half2_rn(y[0], y[1])));
  b[i] = __float2bfloat16(y[i]) * b[i + 1];
  n[i] = n[i] / n[i + 1] + __popcll(n[i + 2]) + __mul64hi(n[i + 3], n[i + 4]);
}

__global__ void together(const int4 *input, int *total, float *largest) {
  __shared__ int4 tile[32];
  auto block = cg::this_thread_block();
  auto warp = cg::tiled_partition<32>(block);
  cg::memcpy_async(block, tile, input, cuda::aligned_size_t<16>(sizeof tile));
  cg::wait(block);
  int value = tile[warp.thread_rank()].x;
  atomicAdd(total, cg::reduce(warp, value, cg::plus<int>()) + warp.ballot(value > 0));
  atomicCAS(total + 1, value, warp.shfl_down(value, 1));
  __threadfence();
  atomicExch(largest, value);
}
