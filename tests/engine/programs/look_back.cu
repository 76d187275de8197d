// CUB's single-pass scan over a whole array: each block looks back at the sums of those before it.
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_scan.cuh>

using State = cub::ScanTileState<int>;
using Sum = cuda::std::plus<>;

__device__ State tiles_in(void *storage, int count) {
  State state;
  state.Init(count, storage, 0);
  return state;
}

__global__ void prepare(void *storage, int count) { tiles_in(storage, count).InitializeStatus(count); }

__global__ void scan(const int *in, int *out, void *storage) {
  using Scan = cub::BlockScan<int, 128>;
  using Prefix = cub::TilePrefixCallbackOp<int, Sum, State>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ Prefix::TempStorage prefix_storage;
  State state = tiles_in(storage, gridDim.x);
  int at = blockIdx.x * 128 + threadIdx.x, value = in[at], total;
  if (blockIdx.x == 0) {
    Scan(scan_storage).InclusiveSum(value, value, total);
    if (threadIdx.x == 0) state.SetInclusive(0, total);
  } else {
    Prefix prefix(state, prefix_storage, Sum());
    Scan(scan_storage).InclusiveSum(value, value, prefix);
  }
  out[at] = value;
}
