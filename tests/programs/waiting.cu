// Barriers, collectives in divergent code, and locks.
constexpr unsigned ALL = 0xffffffff;

// Warp 0 produces and warps 1 and 2 consume, while warp 3 has left.
extern "C" __global__ void named_barriers(int *out, int rounds) {
    __shared__ int slot[32];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, sum = 0;
    if (warp == 3) return;
    for (int round = 0; round < rounds; round++) {
        if (warp == 0) {
            slot[lane] = round * 100 + lane;
            asm volatile("bar.arrive 1, 96;" ::: "memory");
            asm volatile("bar.sync 2, 96;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 96;" ::: "memory");
            sum += slot[31 - lane] * warp;
            asm volatile("bar.arrive 2, 96;" ::: "memory");
        }
    }
    out[threadIdx.x] = sum;
}

extern "C" __global__ void barrier_votes(const int *in, int *out) {
    int x = in[threadIdx.x], *own = out + 3 * threadIdx.x;
    own[0] = __syncthreads_count(x % 3 == 0);
    own[1] = __syncthreads_and(x < 1000) + 2 * __syncthreads_and(x > 5);
    own[2] = __syncthreads_or(x == 77) + 2 * __syncthreads_or(x < 0);
}

// The same barrier from two places, as sm_70 and later allow.
__device__ __noinline__ int after_barrier(const int *place) {
    asm volatile("barrier.sync 0;" ::: "memory");
    return *place;
}
extern "C" __global__ void divergent_barrier(int *out) {
    __shared__ int cells[64];
    int i = threadIdx.x;
    if (i % 3) {
        cells[i] = i * 2;
        out[i] = after_barrier(&cells[63 - i]);
    } else {
        cells[i] = -i;
        asm volatile("barrier.sync 0;" ::: "memory");
        out[i] = cells[63 - i] + 1000;
    }
}

extern "C" __global__ void divergent_collectives(const int *in, int *out) {
    int lane = threadIdx.x % 32, x = in[threadIdx.x], *own = out + 6 * threadIdx.x;
    unsigned odd = __ballot_sync(ALL, x & 1);
    if (x & 1) {
        own[0] = __reduce_add_sync(odd, x);
        own[1] = __shfl_sync(odd, x, __ffs(odd) - 1);
        own[2] = __shfl_xor_sync(ALL, x + 1, 5);
    } else {
        own[0] = __reduce_max_sync(~odd, x);
        own[1] = __match_any_sync(~odd, x % 8);
        own[2] = __shfl_xor_sync(ALL, x * 2, 5);
    }
    int steps = 0;
    for (int n = x + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) steps++;
    own[3] = __shfl_up_sync(ALL, steps, 3, 16);
    int rounds = 0;
    for (unsigned left = ALL; left >> lane & 1; rounds++) left = __ballot_sync(left, rounds < x % 5);
    own[4] = rounds;
    own[5] = __any_sync(ALL, x == 7) + 2 * __all_sync(ALL, x < 90);
}

extern "C" __global__ void warp_exchange(int *out) {
    __shared__ int cells[64];
    int i = threadIdx.x, x = i;
    for (int distance = 1; distance < 32; distance *= 2) {
        cells[i] = x;
        __syncwarp();
        if (i % 32 >= distance) x += cells[i - distance];
        __syncwarp();
    }
    out[i] = x;
}

__device__ void lock(int *held) {
    while (atomicCAS(held, 0, 1) != 0) {}
    __threadfence();
}
__device__ void unlock(int *held) {
    __threadfence();
    atomicExch(held, 0);
}

// Every thread takes the lock, so lanes of one warp wait for each other.
extern "C" __global__ void spin_lock(int *held, int *count, int *order) {
    lock(held);
    order[(*count)++] = blockIdx.x * blockDim.x + threadIdx.x;
    unlock(held);
}

// Turns go from the last thread of the last block to the first thread of the first.
extern "C" __global__ void backward_turns(int *turn, unsigned *digest) {
    int own = gridDim.x * blockDim.x - 1 - (blockIdx.x * blockDim.x + threadIdx.x);
    while (*(volatile int *)turn != own) __nanosleep(20);
    __threadfence();
    *digest = *digest * 31 + own;
    __threadfence();
    *(volatile int *)turn = own + 1;
}

// The block that finishes last adds up the others' results.
extern "C" __global__ void last_block_sums(const int *in, int *partial, unsigned *finished, int *total) {
    __shared__ int sum;
    __shared__ bool is_last;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, in[blockIdx.x * blockDim.x + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, partial[threadIdx.x]);
}
