import numpy as np
from numba import cuda


@cuda.jit
def double(values, n):
    i = cuda.grid(1)
    if i < n:
        values[i] *= 2  # overruns


numbers = cuda.to_device(np.arange(100, dtype=np.float32))
double[1, 128](numbers, 100)
print(numbers.copy_to_host().sum())
double[1, 128](numbers, 101)
cuda.synchronize()
