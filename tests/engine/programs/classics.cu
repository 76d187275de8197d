// Textbook kernels. With -DPLANTED each of the first group has its textbook bug, which is found on the line
// marked with the kernel's name. All take 4,096 random values below 64, and two buffers of zeros.
#include <cooperative_groups.h>
#include <cuda_pipeline_primitives.h>

#ifdef PLANTED
#define FIX(...)
#define EITHER(wrong, right) wrong
#else
#define FIX(...) __VA_ARGS__
#define EITHER(wrong, right) right
#endif
#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int *work)
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu

KERNEL(reduction_load) {
  __shared__ int part[128];
  part[T] = in[I];  // @reduction_load
  FIX(__syncthreads());
  for (int s = 64; s; s /= 2) {
    if (T < s) part[T] += part[T + s];
    __syncthreads();
  }
  if (!T) out[blockIdx.x] = part[0];
}

KERNEL(reduction_loop) {
  __shared__ int part[128];
  part[T] = in[I];
  __syncthreads();
  for (int s = blockDim.x / 2; s; s /= 2) {
    if (T < s) part[T] += part[T + s];  // @reduction_loop
    FIX(__syncthreads());
  }
  if (!T) out[blockIdx.x] = part[0];
}

KERNEL(product_load) {
  __shared__ int a[8][16], b[8][16];
  int x = T % 16, y = T / 16, sum = 0;
  for (int k = 0; k < 2; k++) {
    a[y][x] = in[k * 128 + T];
    b[y][x] = in[k * 128 + T + 512];
    FIX(__syncthreads());
    for (int j = 0; j < 8; j++) sum += a[y][j] * b[j][x];  // @product_load
    __syncthreads();
  }
  out[I] = sum;
}

KERNEL(product_reuse) {
  __shared__ int a[128];
  int sum = 0;
  for (int k = 0; k < gridDim.x; k++) {
    a[T] = in[k * 128 + T];  // @product_reuse
    __syncthreads();
    for (int j = 0; j < 128; j += 16) sum += a[j + T % 16];
    FIX(__syncthreads());
  }
  out[I] = sum;
}

KERNEL(scan) {
  __shared__ int sums[128];
  sums[T] = in[I];
  __syncthreads();
  for (int d = 1; d < blockDim.x; d *= 2) {
    int left = T >= d ? sums[T - d] : 0;
    FIX(__syncthreads());
    sums[T] += left;  // @scan
    __syncthreads();
  }
  out[I] = sums[T];
}

KERNEL(stencil) {
  __shared__ int row[130];
  row[T + 1] = in[I + 1];
  if (T < 2) row[T * 129] = in[blockIdx.x * 128 + T * 129];
  FIX(__syncthreads());
  out[I] = row[T] + row[T + 1] + row[T + 2];  // @stencil
}

KERNEL(reversal) {
  __shared__ int row[128];
  row[T] = in[I];  // @reversal
  FIX(__syncthreads());
  out[I] = row[127 - T];
}

KERNEL(gather) {
  __shared__ int index[128];
  index[T] = in[I];  // @gather
  FIX(__syncthreads());
  if (index[127 - T] >= 0) out[I] = in[index[127 - T]];
}

KERNEL(late_writer) {
  __shared__ int factor;
  if (T == 127) factor = in[blockIdx.x];  // @late_writer
  FIX(__syncthreads());
  out[I] = in[I] * factor;
}

KERNEL(histogram) {
  EITHER(out[in[I]]++, atomicAdd(&out[in[I]], 1));  // @histogram
}

KERNEL(one_counter) {
  EITHER(out[0]++, atomicAdd(out, 1));  // @one_counter
}

KERNEL(uncleared_bins) {
  __shared__ int bins[64];
  FIX(if (T < 64) bins[T] = 0);
  __syncthreads();
  atomicAdd(&bins[in[I]], 1);
  __syncthreads();
  if (T < 64) atomicAdd(&out[T], bins[T]);  // @uncleared_bins
}

KERNEL(unpadded_tail) {
  __shared__ int part[128];
  if (T < 100) part[T] = in[I];
  FIX(else part[T] = 0);
  __syncthreads();
  if (T < 64) out[I] = part[T] + part[T + 64];  // @unpadded_tail
}

KERNEL(half_copied) {
  __shared__ int row[512];
  for (int k = T; k < EITHER(484, 512); k += 128) row[k] = in[k];
  __syncthreads();
  for (int k = 0; k < 512; k += 128) out[blockIdx.x * 512 + k + T] = row[k + T];  // @half_copied
}

KERNEL(accumulator) {
  int sum FIX(= 0);
  for (int k = 0; k < gridDim.x; k++) sum += in[k * 128 + T];
  out[I] = sum;  // @accumulator
}

KERNEL(local_counts) {
  int counts[64] FIX(= {});
  for (int k = 0; k < 4; k++) counts[in[k * 128 + T]]++;
  out[I] = counts[in[T]];  // @local_counts
}

KERNEL(warp_tail) {
  __shared__ int part[128];
  part[T] = in[I];
  __syncthreads();
  if (T >= 32) return;
  int sum = part[T];
  for (int s = blockDim.x / 8; s; s /= 2) {
    sum += part[T + s];
    FIX(__syncwarp());
    part[T] = sum;  // @warp_tail
    FIX(__syncwarp());
  }
  if (!T) out[blockIdx.x] = sum;
}

KERNEL(narrow_mask) {
  out[I] = __shfl_xor_sync(EITHER(0xffff, ALL), in[I], 1);  // @narrow_mask
}

KERNEL(absent_lanes) {
  int value = T < 20 ? in[I] : 0;
  if (T < EITHER(20, 32)) {
    for (int s = 16; s; s /= 2) value += __shfl_down_sync(ALL, value, s);  // @absent_lanes
    if (!T) out[blockIdx.x] = value;
  }
}

KERNEL(divergent_barrier) {
  __shared__ int row[128];
  row[T] = in[I];
  if (EITHER(T < 48, true)) {
    __syncthreads();
    out[I] = row[T ^ 1];
  }
  __syncthreads();  // @divergent_barrier
  work[I] = row[T];
}

KERNEL(last_block) {
  __shared__ bool is_last;
  if (!T) {
    work[1 + blockIdx.x] = in[blockIdx.x];
    FIX(__threadfence());
    is_last = atomicInc((unsigned *)work, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && T < gridDim.x) atomicAdd(out, work[1 + T]);  // @last_block
}

KERNEL(last_block_volatile) {
  volatile int *parts = work + 1;
  if (T) return;
  work[1 + blockIdx.x] = in[blockIdx.x];
  FIX(__threadfence());
  if (atomicAdd(work, 1) == gridDim.x - 1) out[0] = parts[0] + parts[1];  // @last_block_volatile
}

KERNEL(unfenced_lock) {
  if (!T) while (atomicCAS(work, 0, 1)) {}
  __syncthreads();
  out[T] += in[I];  // @unfenced_lock
  FIX(__threadfence());
  __syncthreads();
  if (!T) atomicExch(work, 0);
}

KERNEL(early_copy) {
  __shared__ int row[128];
  __pipeline_memcpy_async(&row[T], &in[I], 4);
  __pipeline_commit();
  FIX(__pipeline_wait_prior(0));
  __syncthreads();
  out[I] = row[127 - T];  // @early_copy
}

KERNEL(in_place_shift) {
  EITHER(out, work)[I] = out[I + 1] + in[I];  // @in_place_shift
}

// Idioms that look like those bugs, and are none.

KERNEL(early_return) {
  __shared__ int row[128];
  if (T >= 77) return;
  row[T] = in[I];
  __syncthreads();
  out[I] = row[76 - T];
}

KERNEL(volatile_tail) {
  __shared__ int part[128];
  part[T] = in[I];
  __syncthreads();
  if (T < 64) part[T] += part[T + 64];
  __syncthreads();
  if (T < 32) {
    volatile int *v = part;
    for (int s = 32; s; s /= 2) v[T] += v[T + s];
  }
  if (!T) out[blockIdx.x] = part[0];
}

KERNEL(spin_lock) {
  if (T % 16) return;
  while (atomicCAS(work, 0, 1)) {}
  __threadfence();
  out[0] += in[I];
  __threadfence();
  atomicExch(work, 0);
}

KERNEL(writers_fence) {
  __shared__ bool is_last;
  if (T >= 96) {
    work[32 + blockIdx.x * 32 + T % 32] = in[I];
    __threadfence();
  }
  __syncthreads();
  if (!T) is_last = atomicAdd(work, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last) out[T] = work[32 + T];
}

KERNEL(aggregated) {
  if (in[I] % 3) return;
  auto group = cooperative_groups::coalesced_threads();
  int first;
  if (!group.thread_rank()) first = atomicAdd(work, group.size());
  out[group.shfl(first, 0) + group.thread_rank()] = in[I];
}

KERNEL(peers) {
  unsigned same = __match_any_sync(ALL, in[I]);
  int leader = __ffs(same) - 1, first;
  if (T % 32 == leader) first = atomicAdd(&work[in[I]], __popc(same));
  out[I] = __shfl_sync(same, first, leader);
}

struct Padded { char tag; double value; short count; };
struct alignas(8) Pair { short key; int value; };

KERNEL(padded_structs) {
  __shared__ Padded row[128];
  __shared__ Pair pairs[128];
  Padded own;
  own.tag = T, own.value = in[I], own.count = 1;
  row[T] = own;
  pairs[T].key = T, pairs[T].value = in[I];
  __syncthreads();
  ((Padded *)out)[I] = row[127 - T];
  ((Pair *)work)[I] = pairs[127 - T];
}

KERNEL(partial_warp) {
  unsigned mask = __ballot_sync(ALL, T < 84);
  if (T >= 84) return;
  int value = in[I], lanes = __popc(mask);
  for (int s = 16; s; s /= 2) {
    int other = __shfl_down_sync(mask, value, s);
    if (T % 32 + s < lanes) value += other;
  }
  if (T % 32 == 0) atomicAdd(out, value);
}

KERNEL(two_level_sum) {
  __shared__ int sums[32];
  int value = in[I];
  for (int s = 16; s; s /= 2) value += __shfl_down_sync(ALL, value, s);
  if (T % 32 == 0) sums[T / 32] = value;
  __syncthreads();
  value = T < blockDim.x / 32 ? sums[T % 32] : 0;
  if (T < 32) for (int s = 16; s; s /= 2) value += __shfl_down_sync(ALL, value, s);
  if (!T) out[blockIdx.x] = value;
}

KERNEL(any_flag) {
  __shared__ bool found;
  if (!T) found = false;
  __syncthreads();
  if (in[I] > 50) found = true;
  __syncthreads();
  if (found && !T) out[0] = 1;
}

KERNEL(atomic_maximum) {
  int old = out[0], assumed;
  do {
    assumed = old;
    old = atomicCAS(out, assumed, max(assumed, in[I]));
  } while (old != assumed);
}

KERNEL(bitonic) {
  __shared__ int keys[128];
  keys[T] = in[I];
  __syncthreads();
  for (int k = 2; k <= 128; k *= 2)
    for (int j = k / 2; j; j /= 2) {
      int other = T ^ j;
      if (other > T && (keys[T] > keys[other]) == !(T & k)) {
        int held = keys[T];
        keys[T] = keys[other], keys[other] = held;
      }
      __syncthreads();
    }
  out[I] = keys[T];
}

KERNEL(grid_sync) {
  work[I] = in[I];
  cooperative_groups::this_grid().sync();
  out[I] = work[gridDim.x * 128 - 1 - I];
}

KERNEL(chained_scan) {
  __shared__ int carry;
  volatile int *flags = work;
  if (!T) {
    if (blockIdx.x) while (!flags[blockIdx.x - 1]) {}
    carry = blockIdx.x ? work[64 + blockIdx.x - 1] : 0;
    work[64 + blockIdx.x] = carry + in[blockIdx.x];
    __threadfence();
    flags[blockIdx.x] = 1;
  }
  __syncthreads();
  out[I] = carry;
}
