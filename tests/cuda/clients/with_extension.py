import sys

import torch
from torch.utils.cpp_extension import load_inline

# With none of torch's headers, which take nvcc a minute.
KERNEL = """
__global__ void twice(float *values) { values[threadIdx.x] *= 2; }
void launch(void *values, int count) { twice<<<1, count>>>((float *)values); }
"""
BINDING = """
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
void launch(void *values, int count);
void twice(torch::stable::Tensor values, int64_t count) { launch(values.data_ptr(), count); }
STABLE_TORCH_LIBRARY(mine, m) { m.def("twice(Tensor(a!) values, int count) -> ()"); }
STABLE_TORCH_LIBRARY_IMPL(mine, CUDA, m) { m.impl("twice", TORCH_BOX(&twice)); }
"""

load_inline(
    "mine",
    BINDING,
    KERNEL,
    build_directory=sys.argv[1],
    is_python_module=False,
    extra_ldflags=[f"-L{sys.argv[1]}"],
    no_implicit_headers=True,
)
numbers = torch.arange(100.0, device="cuda")
torch.ops.mine.twice(numbers, 100)
print(numbers.sum().item())
torch.ops.mine.twice(numbers, 101)
torch.cuda.synchronize()
