"""Prints, as JSON, the seconds that each of four usual Triton kernels takes on the device in `argv[1]`."""

import json
import sys
import time

import torch
import triton
import triton.language as tl


@triton.jit
def add(a, b, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)


@triton.jit
def softmax(rows, out, width, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * width + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < width
    row = tl.load(rows + at, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), inside)


@triton.jit
def layer_norm(rows, out, width, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * width + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < width
    row = tl.load(rows + at, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    tl.store(out + at, centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5), inside)


@triton.jit
def matmul(a, b, out, n, TILE: tl.constexpr):
    steps = tl.arange(0, TILE)
    rows, columns = tl.program_id(0) * TILE + steps[:, None], tl.program_id(1) * TILE + steps[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, n, TILE):
        left, right = (
            tl.load(a + rows * n + k + steps[None, :]),
            tl.load(b + (k + steps[:, None]) * n + columns),
        )
        total = tl.dot(left, right, total)
    tl.store(out + rows * n + columns, total)


def seconds(kernel, grid, inputs, size, block, expected):
    inputs, out = [one.to(DEVICE) for one in inputs], torch.empty_like(expected, device=DEVICE)
    times = []
    for _ in range(4 if DEVICE == "cuda" else 1):  # the first run compiles
        start = time.perf_counter()
        kernel[grid](*inputs, out, size, block)
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    torch.testing.assert_close(out.cpu(), expected, atol=1e-3, rtol=1e-3)
    return min(times)


DEVICE = sys.argv[1]
x, y = torch.randn(2, 1024, 1000)
p, q = torch.randn(2, 512, 512).half()
norm = torch.nn.functional.layer_norm
results = {
    "add, 1,024,000 elements": seconds(add, (1000,), [x, y], x.numel(), 1024, x + y),
    "softmax, 1,024 by 1,000": seconds(softmax, (1024,), [x], 1000, 1024, x.softmax(1)),
    "layer norm, 1,024 by 1,000": seconds(layer_norm, (1024,), [x], 1000, 1024, norm(x, [1000])),
    "matmul, 512 cubed": seconds(matmul, (8, 8), [p, q], 512, 64, p.float() @ q.float()),
}
print(json.dumps(results))
