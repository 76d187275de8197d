__device__ __forceinline__ int square(int value) {
    return value * value;  // @square
}

__device__ __forceinline__ int shifted_square(int value) {
    int squared = square(value);  // @inner
    return squared ^ 5;           // @shift
}

__device__ __noinline__ int halve(int value) {
    return value >> 1;  // @halve
}

__global__ void chain(int *out) {
    __shared__ float seen[32];
    int i = threadIdx.x;  // @start
    // @comment
    int result = shifted_square(i);  // @outer
    seen[i] = result;                // @seen
    __syncthreads();
    out[i] = halve(seen[31 - i]);  // @write
}
