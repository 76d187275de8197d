"""Edge-case and random operands. The random bits are hashes, so that no library's version changes them."""

import hashlib
from functools import cache

import numpy as np

from ptxsim.isa import TYPE_BITS

CASES = 4096
FLOATS = {  # exponent bits, fraction bits
    "f64": (11, 52),
    "f32": (8, 23),
    "f16": (5, 10),
    "bf16": (8, 7),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}
_EDGES = 40  # the first cases pair every edge of one operand with every edge of the next
_ONE = np.uint64(1)


def _random(*seed):
    return np.frombuffer(hashlib.shake_128(repr(seed).encode()).digest(8 * CASES), "<u8")


def _integer_edges(bits):
    top = 1 << bits - 1
    small = [0, 1, 2, 3, 7, 8, 15, 16, 24, 31, 32, 33, 63, 64, 127, 128, 255, 256, 0x7FFF, 0x8000, 0xFFFF]
    large = [65520, 0x800000, 0x1000001, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1, top - 1, top, top + 1]
    return [*small, *large, -1, -2, -32, -128, -129, -0x8000, -0x8001, -(2**31)]


def _float_edges(exponent_bits, fraction_bits):
    unit, bias = 1 << fraction_bits, (1 << exponent_bits - 1) - 1
    one, infinity = bias * unit, (2 * bias + 1) * unit
    tiny = [0, 1, unit - 1, unit, unit + 1]
    near_one = [one - unit, one - 1, one, one + 1, one + unit // 2, one + unit + unit // 4]
    limits = [
        min(one + power * unit - less, infinity - 2) for power, less in ((16, 1), (31, 0), (32, 0), (63, 0))
    ]
    huge = [infinity - 1, infinity, infinity + 1, infinity + unit // 2, infinity + unit - 9]
    sign = 1 << exponent_bits + fraction_bits
    return [edge | negative for edge in (*tiny, *near_one, *limits, *huge) for negative in (0, sign)]


def _near_ties(words, bits, seed):
    """Ends each word in zeros, ones, or half of a unit, from a random bit down."""
    unit = _ONE << _random(seed, "cut") % bits
    ending = np.choose(
        (_random(seed, "ending") % 4).astype(int), [unit * 0, unit - 1, unit // 2, unit // 2 + 1]
    )
    return words & ~(unit - 1) | ending


def _integer_kinds(bits, seed):
    words = _random(seed, "words") >> 64 - bits
    short = words >> _random(seed, "length") % bits
    return [words, words, short, -short, words % 72, -(words % 40), _near_ties(short, bits, seed)]


def _float_kinds(exponent_bits, fraction_bits, seed):
    bias, words = (1 << exponent_bits - 1) - 1, _random(seed, "words")
    fraction = words % (1 << fraction_bits)
    tied = _near_ties(fraction, fraction_bits + 1, seed) % (1 << fraction_bits)

    def between(low, high, fraction):
        low, high = (min(max(bias + power, 0), 2 * bias) for power in (low, high))
        exponent = low + _random(seed, "exponent") % (high - low + 1)
        return ((words >> 63) << exponent_bits | exponent) << fraction_bits | fraction

    return [
        words,
        between(-3, 3, fraction),
        between(-2, 1, tied),
        between(-27, 17, tied),
        between(0, 65, tied),
        between(-bias, 2 - bias, tied),
        between(-152, -122, tied),
        between(min(124, bias - 2), 129, tied),
    ]


def _elements(name, position, seed):
    bits, layout = TYPE_BITS[name], FLOATS.get(name)
    edges = np.array(
        [edge % 2**bits for edge in (_float_edges(*layout) if layout else _integer_edges(bits))], "u8"
    )
    kinds = _float_kinds(*layout, seed) if layout else _integer_kinds(bits, seed)
    kinds.append(edges[_random(seed, "edge") % _EDGES])
    values = np.choose((_random(seed, "kind") % len(kinds)).astype(int), kinds)
    paired = np.arange(_EDGES**2)
    values[paired] = edges[paired // _EDGES**position % _EDGES] if position < 2 else kinds[-1][paired]
    return values & 2**bits - 1


def _column(name, position):
    if name == "pred":
        return _random(name, position) % 2
    element, _, count = name.partition("x")
    parts = (_elements(element, position, (name, position, part)) for part in range(int(count or 1)))
    return sum(values << part * TYPE_BITS[element] for part, values in enumerate(parts))


@cache
def column(name, position):
    """The bits of one operand in every case. In the last cases, operands are equal, close or opposite."""
    values = _column(name, position)
    if position and name != "pred":
        changes = np.array([0, 0, 1, 6, 1 << TYPE_BITS[name] - 1, 1 << TYPE_BITS[name] - 1 | 1], "u8")
        related = _column(name, 0) ^ changes[_random(name, position, "change") % len(changes)]
        values[-256:] = related[-256:]
    return values
