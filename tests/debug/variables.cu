#include <cooperative_groups.h>
#include <cuda_fp16.h>

struct Tagged { short tag; };
struct Point : Tagged { float2 place; int ids[3]; double *weights; };
struct Sum {
    int total;
    __device__ void add(int term) { total += term; }  // @add
};

__device__ __forceinline__ int twice(const int &value) {
    return value * 2;  // @twice
}

__device__ __forceinline__ int fourfold(int value) {
    int half = 0;
    for (int part = 0; part < 2; part++)
        half += value;  // @part
    return twice(half);  // @second
}

__device__ int factorial(int k) { return k < 2 ? 1 : k * factorial(k - 1); }

__global__ void kinds(Point point, float *y, int *x, int n) {
    auto block = cooperative_groups::this_thread_block();  // @block
    int t = threadIdx.x;                                   // @thread
    signed char negated = -t;
    long long large = t * 10000000000ll;
    __half narrow = __float2half(t + 0.5f);
    Sum sums[2] = {{0}, {t}};
    int squares[4];
    x += n > 0 && n < 5 ? t : 0;  // @choice
    for (int i = 0; i < n; i++) {
        int t = fourfold(i);            // @call
        sums[1].add(t + factorial(3));  // @loop
        squares[i] = i * i;
    }
    y[t] = sums[1].total + negated + large + __half2float(narrow) + point.place.y + squares[n - 1];  // @result
    atomicAdd(x + n, 1);  // @atomic
}
