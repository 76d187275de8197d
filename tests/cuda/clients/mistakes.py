import torch
import triton
import triton.language as tl


@triton.jit
def copy(source, target, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    values = tl.load(source + offsets)
    tl.store(target + offsets, values)


half_written = torch.empty(128, device="cuda")
half_written[::2] = 1
copy[(1,)](half_written, torch.zeros(128, device="cuda"), 128)
copy[(1,)](torch.ones(127, device="cuda"), half_written, 128)  # too short
torch.cuda.synchronize()
