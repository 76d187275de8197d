// Replaces each value by the mean of itself and its neighbours. It has one planted bug.
#include <cstdio>
#include <vector>

__global__ void smooth(const float *signal, float *result, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float left = i > 0 ? signal[i - 1] : signal[i];
    float right = i < n ? signal[i + 1] : signal[i];  // The bug: it should be `i < n - 1`.
    result[i] = (left + signal[i] + right) / 3;
}

int main() {
    const int n = 1000;
    std::vector<float> values(n, 3.0f);
    float *signal, *result;
    cudaMalloc(&signal, n * sizeof(float));
    cudaMalloc(&result, n * sizeof(float));
    cudaMemcpy(signal, values.data(), n * sizeof(float), cudaMemcpyHostToDevice);

    smooth<<<(n + 255) / 256, 256>>>(signal, result, n);

    cudaError_t status = cudaMemcpy(values.data(), result, n * sizeof(float), cudaMemcpyDeviceToHost);
    if (status != cudaSuccess) {
        std::printf("failed: %s\n", cudaGetErrorString(status));
        return 1;
    }
    std::printf("the last value is %g\n", values.back());
    cudaFree(signal);
    cudaFree(result);
}
