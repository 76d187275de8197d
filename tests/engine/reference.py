"""Integer instructions in plain Python, a bit or a byte at a time, as NVIDIA's manual defines them.

Each function takes the mnemonic's words, the operands' texts, and the inputs with their types' signs applied.
None stands for a result that is unspecified, or in which ptxas's code may depart from the manual.
"""

import operator
import re

_ORDERS = ("eq", "ne", "lt", "le", "gt", "ge")


def extended(value, bits, is_signed):
    value %= 1 << bits
    return value - (value >> bits - 1 << bits) if is_signed else value


def _clamped(value, bits, is_signed):
    low = -(1 << bits - 1) if is_signed else 0
    return max(low, min(value, low + (1 << bits) - 1))


def _types(words):
    return [word for word in words if re.fullmatch(r"[bsu]\d+(x2)?", word)]


def _pieces(value, bits, is_signed):
    return [extended(value >> start, bits, is_signed) for start in range(0, 32, bits)]


def _joined(pieces, bits):
    return sum(piece % (1 << bits) << bits * at for at, piece in enumerate(pieces))


def _divide(words, texts, a, b):
    if b == 0:
        return None
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return quotient if words[0] == "div" else a - quotient * b


def _sum_or_extreme(words, texts, a, b):
    operation, type = {"add": operator.add, "sub": operator.sub, "min": min, "max": max}[words[0]], words[-1]
    is_packed = type.endswith("x2")
    pairs = zip(*(_pieces(x, 16, type[0] == "s") if is_packed else [x] for x in (a, b)), strict=True)
    results = [max(operation(*pair), 0) if "relu" in words else operation(*pair) for pair in pairs]
    return (
        _joined(results, 16) if is_packed else _clamped(*results, 32, True) if "sat" in words else results[0]
    )


def _multiply(words, texts, a, b, c=0):
    shift = int(words[-1][1:])
    if words[0].endswith("24"):
        a, b, shift = (*(extended(x, 24, words[-1] == "s32") for x in (a, b)), 16)
    total = (a * b >> shift if "hi" in words else a * b) + c
    return _clamped(total, 32, True) if "sat" in words else total


def _dot(words, texts, a, b, c):
    first, second = (type == "s32" for type in _types(words))
    bytes_of_b = _pieces(b, 8, second)[2 * ("hi" in words) :]
    return c + sum(map(operator.mul, _pieces(a, 8 if words[0] == "dp4a" else 16, first), bytes_of_b))


def _find_nth(words, texts, mask, base, offset):
    positions = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    found = [position for position in positions if mask >> position & 1]
    return found[max(abs(offset) - 1, 0)] if len(found) >= max(abs(offset), 1) else -1


def _mask(words, texts, start, length):
    start, length = (x % 32 if "wrap" in words else min(x, 32) for x in (start, length))
    return (1 << length) - 1 << start


def _extend(words, texts, a, length):
    length = length % 32 if "wrap" in words else min(length, 32)
    return extended(a, length, words[-1] == "s32") if length else 0


def _truth_table(words, texts, a, b, c, table):
    return sum((table >> (4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1)) & 1) << i for i in range(32))


def _permute(words, texts, a, b, c):
    source, row = _pieces(a, 8, True) + _pieces(b, 8, True), c & 3
    choose = {
        "b32": lambda at: c >> 4 * at & 15,
        "f4e": lambda at: row + at,
        "b4e": lambda at: (row - at) % 8,
        "rc8": lambda at: row,
        "ecl": lambda at: max(row, at),
        "ecr": lambda at: min(row, at),
        "rc16": lambda at: row % 2 * 2 + at % 2,
    }[words[-1]]
    return _joined([source[choice % 8] >> 7 * (choice > 7) for choice in map(choose, range(4))], 8)


def _pack(words, texts, a, b, c=0):
    bits = int(words[3][1:])
    return _joined([_clamped(x, bits, words[3][0] == "s") for x in (b, a)], bits) | c << 2 * bits


def _video_operation(words, a, b):
    if order := next((word for word in words if word in _ORDERS), None):
        return int(getattr(operator, order)(a, b))
    if words[0] in ("vshl", "vshr"):
        count = min(b, 32) if "clamp" in words else b % 32
        return a << count if words[0] == "vshl" else a >> count
    results = {"vadd": a + b, "vsub": a - b, "vabsdiff": abs(a - b), "vmin": min(a, b), "vmax": max(a, b)}
    return results.get(words[0].rstrip("24"), (a + b + (a + b >= 0)) >> 1)


def _part(text, value):
    if selector := text.partition(".")[2]:
        return _pieces(value, 8 if selector[0] == "b" else 16, "_s32" in text)[int(selector[1])]
    return value


def _scalar_video(words, texts, a, b, c=0):
    result = _video_operation(words, _part(texts[1], a), _part(texts[2], b))
    selector = texts[0].partition(".")[2]
    bits = {"b": 8, "h": 16, "": 32}[selector[:1]]
    if {"sat", "min", "max"} & {*words} and not 0 <= result < 2 ** (bits - 1):
        return None
    if words[0] == "vset" and words[-1] in ("min", "max") and c >= 2**31:
        return None
    if selector:
        pieces = _pieces(c, bits, False)
        pieces[int(selector[1])] = result
        return _joined(pieces, bits)
    return {"add": result + c, "min": min(result, c), "max": max(result, c)}.get(words[-1], result)


def _video_multiply(words, texts, a, b, c):
    negates_product, negates_c = (
        texts[1].startswith("-") != texts[2].startswith("-"),
        texts[3].startswith("-"),
    )
    is_signed = "s32" in words[2:4] or negates_product or negates_c
    a, b = _part(texts[1], a), _part(texts[2], b)
    if {"sat", "shr7", "shr15"} & {*words} and max(a, b, 0 if is_signed else c % 2**32) >= 2**31:
        return None
    product = a * b
    total = (-product if negates_product else product) + extended(~c if negates_c else c, 32, is_signed)
    total = total + (negates_c or "po" in words) >> {"shr7": 7, "shr15": 15}.get(words[-1], 0)
    return _clamped(total, 32, is_signed) if "sat" in words else total


def _simd_video(words, texts, a, b, c):
    count = int(words[0][-1])
    bits, defaults = 32 // count, ("10", "10", "32") if count == 2 else ("3210", "3210", "7654")
    mask, *selectors = (
        text.partition(".")[2][1:] or default for text, default in zip(texts, defaults, strict=False)
    )
    left, right = (
        [
            (_pieces(a, bits, "_s32" in text) + _pieces(b, bits, "_s32" in text))[int(at)]
            for at in reversed(selector)
        ]
        for text, selector in zip(texts[1:], selectors, strict=False)
    )
    results = {at: _video_operation(words, left[at], right[at]) for at in map(int, mask)}
    if "add" in words:
        return c + sum(results.values())
    if "sat" in words:
        results = {at: _clamped(result, bits, words[1] == "s32") for at, result in results.items()}
    return _joined([results.get(at, kept) for at, kept in enumerate(_pieces(c, bits, False))], bits)


_VIDEO = ("vadd", "vsub", "vabsdiff", "vmin", "vmax", "vset")
FUNCTIONS = {
    **dict.fromkeys(("add", "sub", "min", "max"), _sum_or_extreme),
    **dict.fromkeys(("mul", "mad", "mul24", "mad24"), _multiply),
    **dict.fromkeys(("div", "rem"), _divide),
    **dict.fromkeys(("dp4a", "dp2a"), _dot),
    **dict.fromkeys((*_VIDEO, "vshl", "vshr"), _scalar_video),
    **dict.fromkeys((name + count for name in (*_VIDEO, "vavrg") for count in "24"), _simd_video),
    "sad": lambda words, texts, a, b, c: abs(a - b) + c,
    "fns": lambda words, texts, a, b, c: _find_nth(
        words, texts, a, b % 32, _divide(["rem"], (), extended(c, 32, True), 34)
    ),
    "bmsk": _mask,
    "szext": _extend,
    "lop3": _truth_table,
    "prmt": _permute,
    "cvt.pack": _pack,
    "vmad": _video_multiply,
}
