// Each block reverses `tiles` tiles of its own, which reach it by some kind of asynchronous copy.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr int TILE = 128, STAGES = 3;

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int tiles)
#define BEGIN                                          \
    __shared__ alignas(16) int staged[STAGES][TILE];   \
    auto block = cg::this_thread_block();              \
    in += blockIdx.x * tiles * TILE, out += blockIdx.x * tiles * TILE

__device__ cuda::aligned_size_t<16> tile_bytes() { return cuda::aligned_size_t<16>(TILE * sizeof(int)); }

__device__ void reverse(int *out, const int *tile) { out[threadIdx.x % TILE] = tile[TILE - 1 - threadIdx.x % TILE]; }

KERNEL(group_copy) {
    BEGIN;
    for (int tile = 0; tile < tiles; tile++) {
        cg::memcpy_async(block, staged[0], in + tile * TILE, tile_bytes());
        cg::wait(block);
        reverse(out + tile * TILE, staged[0]);
        block.sync();
    }
}

KERNEL(thread_pipeline) {
    BEGIN;
    auto pipeline = cuda::make_pipeline();
    for (int tile = 0, fetched = 0; tile < tiles; tile++) {
        for (; fetched < tile + STAGES; fetched++) {
            pipeline.producer_acquire();
            if (fetched < tiles)
                cuda::memcpy_async(&staged[fetched % STAGES][threadIdx.x], in + fetched * TILE + threadIdx.x,
                                   sizeof(int), pipeline);
            pipeline.producer_commit();
        }
        cuda::pipeline_consumer_wait_prior<STAGES - 1>(pipeline);
        block.sync();
        reverse(out + tile * TILE, staged[tile % STAGES]);
        block.sync();
        pipeline.consumer_release();
    }
}

KERNEL(block_pipeline) {
    BEGIN;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int tile = 0, fetched = 0; tile < tiles; tile++) {
        for (; fetched < tiles && fetched < tile + STAGES; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, staged[fetched % STAGES], in + fetched * TILE, tile_bytes(), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        reverse(out + tile * TILE, staged[tile % STAGES]);
        pipeline.consumer_release();
    }
}

// With twice the threads: half of them produce, and half consume.
KERNEL(split_pipeline) {
    BEGIN;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
    bool produces = threadIdx.x >= TILE;
    auto pipeline = cuda::make_pipeline(block, &state, produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
    for (int tile = 0; tile < tiles; tile++) {
        if (produces) {
            int own = threadIdx.x - TILE;
            pipeline.producer_acquire();
            cuda::memcpy_async(&staged[tile % STAGES][own], in + tile * TILE + own, sizeof(int), pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            reverse(out + tile * TILE, staged[tile % STAGES]);
            pipeline.consumer_release();
        }
    }
}

// A bulk copy from sm_90 on.
KERNEL(barrier_copy) {
    BEGIN;
    __shared__ Barrier barrier;
    if (threadIdx.x == 0) init(&barrier, TILE);
    block.sync();
    for (int tile = 0; tile < tiles; tile++) {
        cuda::memcpy_async(block, staged[0], in + tile * TILE, tile_bytes(), barrier);
        barrier.arrive_and_wait();
        reverse(out + tile * TILE, staged[0]);
        barrier.wait(barrier.arrive());
    }
}
