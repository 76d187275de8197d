// Squares each row of a matrix, and puts the row's sum in a last column. It has a planted bug:
// the first element of most rows of y comes out wrong. Watch y[5] to see who overwrites it.
__global__ void overwrite(const float *x, float *y, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int width = columns + 1;

    float sum = 0;
    if (row < rows) {
#pragma unroll 1
        for (int column = 0; column < columns; column++) {
            float value = x[row * columns + column];
            y[row * width + column] = value * value;
            sum += value * value;
        }
    }
    __syncthreads();
    if (row < rows)
        y[row * width + width] = sum;  // The bug: the last column is width - 1.
}
