"""What a tensor copy moves, in NumPy, element by element."""

from itertools import product

import ml_dtypes
import numpy as np

from ptxsim.engine.state.tensormap import ELEMENTS, TYPES

_DTYPES = {"bf16": ml_dtypes.bfloat16, "tf32": "f4"}
_OPERATIONS = {
    "store": lambda old, new: new,
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, new: np.where(old >= new, 0, old + 1),
    "dec": lambda old, new: np.where((old == 0) | (old > new), new, old - 1),
}


def _rows(map, place):
    """The outer coordinates of each row, innermost first."""
    rank, steps = len(map.shape), map.element_strides[1:]
    start, offsets = place[1:rank], [*place[rank:], *[0] * rank]
    if not map.corners:
        ranges = [range(at, at + n, step) for at, n, step in zip(start, map.box[1:], steps, strict=True)]
        yield from (row[::-1] for row in product(*ranges[::-1]))
        return
    position = list(start)
    for _ in range(map.box[1]):
        yield [at + offset for at, offset in zip(position, offsets, strict=False)]
        for axis, step in enumerate(steps):
            position[axis] += step
            if axis == rank - 2 or position[axis] < map.shape[axis + 1] + map.corners[1][axis]:
                break
            position[axis] = map.corners[0][axis]


def combined(operation, type, old, new):
    """Takes and gives bits."""
    name, _, flushes = type.partition(".")
    dtype = np.dtype(_DTYPES.get(name) or {"s": "i", "b": "u"}.get(name[0], name[0]) + str(old.itemsize))
    sign = 1 << 8 * old.itemsize - 1

    def typed(bits):
        return (np.where(bits & 0x7F800000, bits, bits & sign) if flushes else bits).view(dtype)

    if operation == "store" or "f" not in name:
        return _OPERATIONS[operation](old.view(dtype), new.view(dtype)).astype(dtype).view(old.dtype)
    result = typed(_OPERATIONS[operation](typed(old), typed(new)).view(old.dtype))
    bits = np.where(np.isnan(result) & (name != "f64"), sign - 1, result.view(old.dtype))
    zeros = (typed(old) == 0) & (typed(new) == 0) & (operation != "add")
    return np.where(zeros, old | new if operation == "min" else old & new, bits)


def _to_tf32(bits):
    rounded = (bits + 0xFFF + (bits >> 13 & 1)) >> 13 << 13
    return np.where(np.isnan(bits.view("f4")), 0x7FFFE000, rounded)


def copy(verb, map, places, offset, is_built, is_multicast, data, kept, *_):
    size = ELEMENTS[TYPES.index(map.type)].bytes
    tensor, span = data.view(f"u{size}"), map.swizzle or 16
    fill = np.full(4, 0x7FF7 if map.fill == "nan" else 0, "u2").view(f"u{size}")[0]
    width = map.shape[0] if verb == "load" else map.shape[0] + -map.shape[0] % (16 // size)
    for place, memory in zip([places[-1]] * 2 if is_multicast else places, kept, strict=True):
        memory = memory.view("u1")
        if is_built:
            memory[-256:-128] = 0
        shared, columns = memory.view(f"u{size}"), np.arange(map.box[0])
        for number, row in enumerate(_rows(map, place)):
            address = offset + number * (map.swizzle or map.box[0] * size) + columns * size
            here = (address ^ address // 128 % (span // 16) * 16) // size
            inside = (place[0] + columns >= 0) & (place[0] + columns < width)
            inside &= all(0 <= at < length for at, length in zip(row, map.shape[1:], strict=True))
            there = (place[0] + columns + int(np.dot(row, map.strides)) // size)[inside]
            if verb == "load":
                shared[here] = fill
                shared[here[inside]] = _to_tf32(tensor[there]) if "tf32" in map.type else tensor[there]
            else:
                tensor[there] = combined(verb, map.type, tensor[there], shared[here[inside]])
