// Plain loops with the same results as kernels.cu. They skip its index arithmetic, tiles and trees.
void vecadd(const float *a, const float *b, float *c, int n) {
  for (int i = 0; i < n; i++) c[i] = a[i] + b[i];
}

void sgemm(const float *a, const float *b, float *c, int n) {
  for (int row = 0; row < n; row++)
    for (int col = 0; col < n; col++) {
      float sum = 0;
      for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
      c[row * n + col] = sum;
    }
}

void reduce(const float *in, float *out, int n) {
  for (int block = 0; block < n / 256; block++) {
    float sum = 0;
    for (int i = 0; i < 256; i++) sum += in[block * 256 + i];
    out[block] = sum;
  }
}

void mandel(int *out, int n, int max_iter) {
  for (int py = 0; py < n; py++)
    for (int px = 0; px < n; px++) {
      float cx = -2.f + 3.f * px / n, cy = -1.5f + 3.f * py / n, x = 0, y = 0;
      int it = 0;
      for (; it < max_iter && x * x + y * y <= 4.f; it++) {
        float nx = x * x - y * y + cx;
        y = 2.f * x * y + cy;
        x = nx;
      }
      out[py * n + px] = it;
    }
}
