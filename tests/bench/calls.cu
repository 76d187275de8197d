// Prints the microseconds of an API call and of a launch, with so many other buffers alive.
#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void increment(int *values) { values[threadIdx.x] += 1; }

template <class Work> double best_microseconds(Work work) {
    double best = 1e9;
    for (int round = 0; round < 10; round++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < 300; i++) work();
        cudaDeviceSynchronize();
        std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
        if (taken.count() / 300 < best) best = taken.count() / 300;
    }
    return best;
}

int main(int count, char **words) {
    int *values, device;
    cudaMalloc(&values, 32 * sizeof(int));
    cudaMemset(values, 0, 32 * sizeof(int));
    increment<<<1, 32>>>(values);
    if (count > 1) {
        for (int i = atoi(words[1]); i > 0; i--) {
            void *other;
            if (cudaMalloc(&other, 256)) return 1;
        }
        printf("%f\n", best_microseconds([&] { cudaGetDevice(&device); }));
        printf("%f\n", best_microseconds([&] { increment<<<1, 32>>>(values); }));
    }
    return cudaDeviceSynchronize();
}
