import torch
import triton
import triton.language as tl


@triton.jit
def row_max(matrix, result, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(matrix + row * width + columns)
    values = tl.where(columns < width, values, -float("inf"))
    tl.store(result + row, tl.max(values))


scores = torch.randn(8, 100, device="cuda")
best = torch.empty(8, device="cuda")
row_max[(8,)](scores, best, 100, BLOCK=128)
print(torch.equal(best, scores.amax(1)))
