#include <cuda.h>
#include <cuda/barrier>

struct Pair { int key; float value; };
struct Holder { short tag; Pair *pairs; };

__global__ void views(float *y, Holder holder, const __grid_constant__ CUtensorMap map) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> bar;
    __shared__ unsigned long long words[2];
    __shared__ int tile[3][4];
    __shared__ float *table[2];
    if (threadIdx.x == 0) {
        init(&bar, 5);
        (void)bar.arrive(2);
        unsigned word = __cvta_generic_to_shared(words);
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(word));
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(word));
        asm volatile("mbarrier.expect_tx.shared.b64 [%0], 256;" ::"r"(word));
        words[1] = __double_as_longlong(2.0);
        table[0] = y;
        table[1] = y + 20;
    }
    tile[threadIdx.x / 4][threadIdx.x % 4] = threadIdx.x * 10;
    __syncthreads();
    float *rest = y + 20, **rows = table, *none = nullptr;
    Pair *second = holder.pairs + 1;
    rest[0] = rows[1][1] + second->value + (none != nullptr) + tile[0][0] + (size_t)&map; // @end
}
