"""Kernels whose variables the debugger is asked for."""

import triton
import triton.language as tl


@triton.jit
def rows(x, half, out, n, stride, scale, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    start, blocks = pid * stride + 3, tl.cdiv(n, BLOCK)
    offsets = start + tl.arange(0, BLOCK)
    mask = offsets < n
    tile = tl.arange(0, 4)[:, None] * stride - tl.arange(0, 8)[None, :] // 3
    first = tl.load(x + offsets, mask=mask, other=-float("inf"))
    narrow = tl.load(half + offsets, mask=mask, other=0.5)
    both = first + narrow
    fused = first * scale + narrow
    old = tl.load(out + offsets, mask=mask)
    count = 0
    total = tl.zeros((BLOCK,), tl.float32)
    for step in range(blocks):
        twice = twice_of(pid)
        total += tl.exp(both * step) + twice  # @loop
        count += step
    if pid > 0:
        start = 7
    out += pid % 2 * 0 + 1
    total += fused + old + count + twice_of(start) + tl.sum(tile)
    tl.store(out - 1 + offsets, total, mask=mask)  # @end


@triton.jit
def twice_of(pid):
    return pid * 2
