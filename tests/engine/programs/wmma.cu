// out = 2 * a * b + out, with one warp for each tile.
#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

template <int M, int N, int K, class Element, class Stored, class Sum, class LayoutOfB>
__device__ void product(const Stored *a, const Stored *b, Sum *out, int n, int k) {
    constexpr bool b_by_rows = std::is_same_v<LayoutOfB, row_major>;
    int row = blockIdx.x * M, column = (blockIdx.y * blockDim.y + threadIdx.y) * N;
    fragment<matrix_a, M, N, K, Element, row_major> left;
    fragment<matrix_b, M, N, K, Element, LayoutOfB> right;
    fragment<accumulator, M, N, K, Sum> total, old;
    fill_fragment(total, 0);
    for (int at = 0; at < k; at += K) {
        load_matrix_sync(left, a + row * k + at, k);
        load_matrix_sync(right, b_by_rows ? b + at * n + column : b + column * k + at, b_by_rows ? n : k);
        mma_sync(total, left, right, total);
    }
    load_matrix_sync(old, out + row * n + column, n, mem_row_major);
    for (int i = 0; i < old.num_elements; i++) old.x[i] += total.x[i] + total.x[i];
    store_matrix_sync(out + row * n + column, old, n, mem_row_major);
}

#define KERNEL(name, M, N, K, Element, Stored, Sum, LayoutOfB)                                  \
    extern "C" __global__ void name(const Stored *a, const Stored *b, Sum *out, int n, int k) { \
        product<M, N, K, Element, Stored, Sum, LayoutOfB>(a, b, out, n, k);                     \
    }

KERNEL(halves, 16, 16, 16, half, half, float, row_major)
KERNEL(halves_only, 32, 8, 16, half, half, half, col_major)
KERNEL(bfloats, 8, 32, 16, __nv_bfloat16, __nv_bfloat16, float, col_major)
KERNEL(tensor_floats, 16, 16, 8, precision::tf32, float, float, row_major)
KERNEL(bytes, 16, 16, 16, signed char, signed char, int, row_major)
KERNEL(doubles, 8, 8, 4, double, double, double, col_major)
