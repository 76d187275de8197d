// CUB's block and warp primitives. Each block of 64 threads takes 256 items.
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

constexpr int THREADS = 64, ITEMS = 4, TILE = THREADS * ITEMS;

struct Less { __device__ bool operator()(int a, int b) const { return a < b; } };
struct Larger { __device__ double operator()(double a, double b) const { return a > b ? a : b; } };
struct Differ { __device__ bool operator()(int a, int b) const { return a != b; } };

template <class T> __device__ void load(const T *in, T (&items)[ITEMS]) {
    cub::LoadDirectBlocked(threadIdx.x, in + blockIdx.x * TILE, items);
}
template <class T> __device__ void store(T *out, T (&items)[ITEMS]) {
    cub::StoreDirectBlocked(threadIdx.x, out + blockIdx.x * TILE, items);
}

extern "C" __global__ void block_reduce(const int *in, int *sums, double *largest, int valid) {
    using Sum = cub::BlockReduce<int, THREADS>;
    using Max = cub::BlockReduce<double, THREADS, cub::BLOCK_REDUCE_RAKING>;
    __shared__ union { Sum::TempStorage sum; Max::TempStorage max; } storage;
    int items[ITEMS];
    load(in, items);
    int sum = Sum(storage.sum).Sum(items);
    __syncthreads();
    double max = Max(storage.max).Reduce(double(items[0]), Larger(), valid);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum, largest[blockIdx.x] = max;
}

extern "C" __global__ void block_scan(const int *in, int *exclusive, int *inclusive) {
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<int, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
    using Raking = cub::BlockScan<int, THREADS>;
    using ByWarps = cub::BlockScan<int, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ union {
        Load::TempStorage load;
        Store::TempStorage store;
        Raking::TempStorage raking;
        ByWarps::TempStorage by_warps;
    } storage;
    int items[ITEMS], before[ITEMS];
    Load(storage.load).Load(in + blockIdx.x * TILE, items);
    __syncthreads();
    Raking(storage.raking).ExclusiveSum(items, before);
    __syncthreads();
    ByWarps(storage.by_warps).InclusiveSum(items, items);
    __syncthreads();
    Store(storage.store).Store(exclusive + blockIdx.x * TILE, before);
    store(inclusive, items);
}

extern "C" __global__ void block_radix_sort(float *keys, int *values) {
    using Sort = cub::BlockRadixSort<float, THREADS, ITEMS, int>;
    __shared__ Sort::TempStorage storage;
    float own_keys[ITEMS];
    int own_values[ITEMS];
    load(keys, own_keys);
    load(values, own_values);
    Sort(storage).Sort(own_keys, own_values);
    store(keys, own_keys);
    store(values, own_values);
}

extern "C" __global__ void block_merge_sort(int *keys, int *heads) {
    using Sort = cub::BlockMergeSort<int, THREADS, ITEMS>;
    using Flags = cub::BlockDiscontinuity<int, THREADS>;
    __shared__ Sort::TempStorage sorting;
    __shared__ Flags::TempStorage flagging;
    int items[ITEMS], flags[ITEMS];
    load(keys, items);
    Sort(sorting).Sort(items, Less());
    Flags(flagging).FlagHeads(flags, items, Differ());
    store(keys, items);
    store(heads, flags);
}

extern "C" __global__ void block_histogram(const int *in, unsigned *bins) {
    using Histogram = cub::BlockHistogram<int, THREADS, ITEMS, THREADS, cub::BLOCK_HISTO_ATOMIC>;
    __shared__ Histogram::TempStorage storage;
    __shared__ unsigned counts[THREADS];
    int items[ITEMS];
    load(in, items);
    Histogram(storage).Histogram(items, counts);
    __syncthreads();
    bins[blockIdx.x * THREADS + threadIdx.x] = counts[threadIdx.x];
}

extern "C" __global__ void warp_primitives(int *keys, float *sums, long long *scans) {
    using Reduce = cub::WarpReduce<float, 16>;
    using Scan = cub::WarpScan<long long>;
    using Sort = cub::WarpMergeSort<int, ITEMS, 8>;
    __shared__ Reduce::TempStorage reducing[THREADS / 16];
    __shared__ Scan::TempStorage scanning[THREADS / 32];
    __shared__ Sort::TempStorage sorting[THREADS / 8];
    int items[ITEMS], i = blockIdx.x * THREADS + threadIdx.x;
    load(keys, items);
    float sum = Reduce(reducing[threadIdx.x / 16]).Sum(float(items[0]));
    if (i % 16 == 0) sums[i / 16] = sum;
    Scan(scanning[threadIdx.x / 32]).InclusiveSum((long long)items[1] << 30, scans[i]);
    Sort(sorting[threadIdx.x / 8]).Sort(items, Less());
    store(keys, items);
}
