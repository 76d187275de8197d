__global__ void other(int *out) {
    out[0] = 1;  // @other
}

int on_the_host() {
    return 1;  // @host
}

// nvcc -G keeps each of these variables in several registers.
__global__ void copies(const int *m, int *out, int count) {
    int sum = 0;
    for (int j = 0; j < count; ++j)  // @loop
        sum += m[j];
    int kept = sum;  // @kept
    int n = 1;
    if (sum > 3)  // @branch
        n = 2;
    // @blank
    out[0] = sum;  // @stores
    out[1] = kept;
    out[2] = n;
    out[3] = count;
}
