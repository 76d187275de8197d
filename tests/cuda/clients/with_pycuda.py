import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray
from pycuda.compiler import SourceModule

module = SourceModule("__global__ void twice(float *values) { values[threadIdx.x] *= 2; }")
numbers = gpuarray.to_gpu(np.arange(100, dtype=np.float32))
module.get_function("twice")(numbers, block=(100, 1, 1))
print(numbers.get().sum())
module.get_function("twice")(numbers, block=(101, 1, 1))
numbers.get()
