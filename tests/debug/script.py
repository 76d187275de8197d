import torch
import triton
import triton.language as tl


@triton.jit
def double(values, count, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    loaded = tl.load(values + offsets, mask=offsets < count)
    tl.store(values + offsets, loaded * 2, mask=offsets < count)


numbers = torch.arange(100, device="cuda").float()
double[(1,)](numbers, 100, block=128, num_warps=1)
print("sum", numbers.sum().item())
