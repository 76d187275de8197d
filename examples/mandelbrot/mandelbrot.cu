// For each pixel, how many steps of z = z * z + c pass before z leaves the circle of radius 2.
__global__ void mandelbrot(int *steps, int width, int height, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height)
        return;

    float real = 3.0f * column / width - 2.0f;
    float imaginary = 3.0f * row / height - 1.5f;
    float x = 0, y = 0;
    int step = 0;
    while (step < limit && x * x + y * y <= 4.0f) {
        float next_x = x * x - y * y + real;
        y = 2.0f * x * y + imaginary;
        x = next_x;
        step++;
    }
    steps[row * width + column] = step;
}
