// Cooperative groups, from tiles to clusters and the whole grid.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

extern "C" __global__ void tiles(const int *in, int *out) {
    auto block = cg::this_thread_block();
    auto eight = cg::tiled_partition<8>(block);
    auto warp = cg::tiled_partition<32>(block);
    auto pair_of_warps = cg::tiled_partition<64>(block);
    int x = in[block.thread_rank()], *own = out + 4 * block.thread_rank();
    own[0] = cg::reduce(eight, x, cg::plus<int>());
    own[1] = cg::inclusive_scan(warp, x);
    own[2] = eight.shfl(x, 7 - eight.thread_rank());
    own[3] = cg::reduce(pair_of_warps, x, cg::greater<int>());
}

extern "C" __global__ void partitions(const int *in, int *out, int *count, int *kept) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int x = in[threadIdx.x];
    auto alike = cg::labeled_partition(warp, x % 3);
    out[2 * threadIdx.x] = cg::reduce(alike, x, cg::plus<int>());
    out[2 * threadIdx.x + 1] = cg::exclusive_scan(cg::binary_partition(warp, x > 50), x);
    if (x % 2) {
        auto active = cg::coalesced_threads();
        int first;
        if (active.thread_rank() == 0) first = atomicAdd(count, active.size());
        kept[active.shfl(first, 0) + active.thread_rank()] = x;
    }
}

extern "C" __global__ void staged_reverse(const int *in, int *out) {
    __shared__ alignas(16) int staged[128];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, staged, in + 128 * blockIdx.x, sizeof staged);
    cg::wait(block);
    out[128 * blockIdx.x + threadIdx.x] = staged[127 - threadIdx.x];
}

extern "C" __global__ void grid_rounds(unsigned *a, unsigned *b, int rounds) {
    auto grid = cg::this_grid();
    int i = grid.thread_rank(), n = grid.size();
    for (int round = 0; round < rounds; round++) {
        b[i] = a[n - 1 - i] * 3 + a[(i + 70) % n];
        grid.sync();
        a[i] = b[(i + 1) % n] + round;
        grid.sync();
    }
}

extern "C" __global__ void __cluster_dims__(2, 2, 1) cluster_ring(int *out) {
    __shared__ int cells[48];
    auto cluster = cg::this_cluster();
    int block = blockIdx.y * gridDim.x + blockIdx.x;
    cells[threadIdx.x] = block * 100 + threadIdx.x;
    cluster.sync();
    int *next = cluster.map_shared_rank(cells, (cluster.block_rank() + 1) % cluster.num_blocks());
    out[block * 48 + threadIdx.x] = next[47 - threadIdx.x];
    cluster.sync();
}

// The bins are spread over the shared memory of the cluster's blocks.
extern "C" __global__ void cluster_histogram(const int *in, int *bins, int bins_per_block) {
    extern __shared__ int counts[];
    auto cluster = cg::this_cluster();
    for (int bin = threadIdx.x; bin < bins_per_block; bin += blockDim.x) counts[bin] = 0;
    cluster.sync();
    int x = in[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(cluster.map_shared_rank(counts, x / bins_per_block) + x % bins_per_block, 1);
    cluster.barrier_wait(cluster.barrier_arrive());
    for (int bin = threadIdx.x; bin < bins_per_block; bin += blockDim.x)
        atomicAdd(&bins[cluster.block_rank() * bins_per_block + bin], counts[bin]);
}
