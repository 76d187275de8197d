"""Triton kernels of the kinds that people run most."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    place = tl.program_id(0) * width + column
    row = tl.load(x + place, mask=column < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + place, weights / tl.sum(weights, 0), mask=column < width)


@triton.jit
def layer_norm(x, gain, bias, out, width, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    place, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + place, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / width + epsilon)
    result = centred * scale * tl.load(gain + column, mask=inside) + tl.load(bias + column, mask=inside)
    tl.store(out + place, result, mask=inside)


@triton.jit
def matmul(a, b, out, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """`b` is k by n. Every edge is masked."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), out.dtype.element_ty)
    for start in range(0, k, DEPTH):
        step = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + step[None, :], mask=(rows < m) & (step[None, :] < k), other=0.0)
        right = tl.load(b + step[:, None] * n + columns, mask=(step[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(out + rows * n + columns, total, mask=(rows < m) & (columns < n))


@triton.jit
def tma_matmul(a, b, out, k, TILE: tl.constexpr, DEPTH: tl.constexpr, SPECIALIZE: tl.constexpr):
    """Takes tensor descriptors."""
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in tl.range(0, k, DEPTH, warp_specialize=SPECIALIZE):
        total = tl.dot(a.load([row, start]), b.load([start, column]), total)
    out.store([row, column], total)


@triton.jit
def described_matmul(a, b, out, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr, SPECIALIZE: tl.constexpr):
    """Makes its tensor descriptors on the device."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, DEPTH])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [DEPTH, TILE])
    result = tl.make_tensor_descriptor(out, [m, n], [n, 1], [TILE, TILE])
    tma_matmul(left, right, result, k, TILE, DEPTH, SPECIALIZE)


@triton.jit
def attention(q, k, v, out, length, scale, HEAD: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    """Causal, with a running softmax. Each tensor is heads by length by HEAD."""
    feature = tl.program_id(1) * length * HEAD + tl.arange(0, HEAD)
    asking = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    queries = tl.load(q + asking[:, None] * HEAD + feature[None, :])
    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, HEAD), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * QUERIES, KEYS):
        asked = start + tl.arange(0, KEYS)
        scores = tl.dot(queries, tl.load(k + asked[None, :] * HEAD + feature[:, None])) * scale
        scores = tl.where(asking[:, None] >= asked[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        values = tl.load(v + asked[:, None] * HEAD + feature[None, :])
        total = tl.dot(weights.to(values.dtype), values, total * fade[:, None])
        peak, mass = new_peak, mass * fade + tl.sum(weights, 1)
    tl.store(out + asking[:, None] * HEAD + feature[None, :], total / mass[:, None])
