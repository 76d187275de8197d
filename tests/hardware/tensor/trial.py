"""A kernel with seeded inputs, and the pieces that such kernels share."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

BITS = {"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "f16": 16, "bf16": 16, "u16": 16}
BITS |= dict.fromkeys(("tf32", "f32", "s32", "u32", "b32"), 32) | dict.fromkeys(
    ("f64", "u64", "s64", "b64"), 64
)
_EXPONENT_BITS = {"e4m3": 4, "e5m2": 5, "f16": 5, "bf16": 8, "tf32": 8, "f32": 8, "f64": 11}
FLAVOURS = (
    *("near one", "spread", "largest fractions", "tiny", "any finite"),
    *("mostly zero", "some special", "huge", "all zero", "edge of underflow"),
)
ONE_OF_EACH = len(FLAVOURS)


class Trial(NamedTuple):
    name: str
    text: str
    make_arguments: Callable  # takes a RandomState; every array is compared afterwards
    grid: int = 1
    block: int = 32
    shared_bytes: int = 0
    expect: Callable | None = None  # changes the arguments as the kernel should, by a NumPy model

    def arguments(self):
        return self.make_arguments(np.random.RandomState(zlib.crc32(self.name.encode())))


class Map(NamedTuple):
    """A tensor map over argument 0, with the parameters of `ptxsim.engine.state.tensormap`'s encoders."""

    type: str
    shape: tuple
    strides: tuple
    box: tuple  # for im2col: channels and pixels
    element_strides: tuple
    swizzle: int = 0
    fill: str = "zero"
    interleave: int = 0
    corners: tuple | None = None


def kernel(pointers, body, *, before="", takes_map=False, directives=""):
    """Each of `pointers` is a parameter, and a register with its global address."""
    parameters = [f".param .u64 {name}_" for name in pointers] + [
        ".param .align 64 .b8 map_[128]"
    ] * takes_map
    return "\n".join(
        [
            ".version 8.8\n.target sm_90a\n.address_size 64",
            ".extern .shared .align 1024 .b8 memory[];",
            before,
            f".visible .entry trial({', '.join(parameters)}) {directives} {{",
            ".reg .b32 %thread, %case, %memory, %r<16>; .reg .b64 %rd<8>; .reg .pred %p<4>;",
            "mov.u32 %thread, %tid.x; mov.u32 %case, %ctaid.x; mov.u32 %memory, memory;",
            *(f".reg .b64 %{name}; ld.param.u64 %{name}, [{name}_];" for name in pointers),
            *body,
            "ret;\n}",
        ]
    )


def vector(name, count):
    return "{" + ", ".join(f"%{name}{index}" for index in range(count)) + "}"


def move_rows(verb, name, count, threads=32, bits=32, registers=None):
    """Loads or stores registers, from or to an array of [case][register][thread]."""
    size, registers = bits // 8, registers or name
    lines = [f".reg .b{bits} %{name}<{count}>;"] if verb == "ld" else []
    lines.append(
        f"mad.lo.u32 %r0, %case, {count * threads}, %thread; mad.wide.u32 %rd0, %r0, {size}, %{name};"
    )
    for index in range(count):
        sides = [f"%{registers}{index}", f"[%rd0+{index * threads * size}]"]
        lines.append(f"{verb}.global.b{bits} {', '.join(sides if verb == 'ld' else sides[::-1])};")
    return "\n".join(lines)


def move_shared(verb, name, size, threads=32, offset=0):
    """The block fills its shared memory from its case's part of an array (`ld`), or saves it there (`st`)."""
    spaces = ("global", "%rd0"), ("shared", "%r1")
    (source, origin), (target, to) = spaces if verb == "ld" else spaces[::-1]
    return f"""bar.sync 0; {{
    shl.b32 %r0, %thread, 4;
    more: setp.ge.u32 %p0, %r0, {size}; @%p0 bra done;
    mad.lo.u32 %r1, %case, {size}, %r0; mad.wide.u32 %rd0, %r1, 1, %{name};
    add.u32 %r1, %memory, %r0; add.u32 %r1, %r1, {offset};
    ld.{source}.v4.b32 {{%r4, %r5, %r6, %r7}}, [{origin}]; st.{target}.v4.b32 [{to}], {{%r4, %r5, %r6, %r7}};
    add.u32 %r0, %r0, {16 * threads}; bra more;
    done: fence.proxy.async; bar.sync 0; }}"""


def random_bytes(random, *shape):
    return random.randint(0, 256, shape, np.uint8)


def _floats(random, type, flavour, count, is_sum):
    bits, exponent_bits = BITS[type], _EXPONENT_BITS[type]
    fraction_bits, top = bits - 1 - exponent_bits, (1 << exponent_bits) - 1
    one = top // 2
    low, high = {
        "spread": (one - 6, one + 6),
        "largest fractions": (one + is_sum, one + is_sum),
        "tiny": (0, 2),
        "any finite": (0, top - 1),
        "mostly zero": (0, one + 2),
        "huge": (top - 3, top - 1) if is_sum else (one + one // 2 - 2, one + one // 2),
        "edge of underflow": (0, 3) if is_sum else (max(one // 2 - 6, 0), one // 2 + 1),
    }.get(flavour, (one - 1, one + 1))
    sign, exponent, fraction = (
        random.randint(start, stop, count, np.uint64)
        for start, stop in ((0, 2), (low, high + 1), (0, 1 << fraction_bits))
    )
    chance = random.randint(0, 256, count)
    if flavour == "largest fractions":
        sign[:], fraction[:] = 0, (1 << fraction_bits) - 1 - (chance < 8)
    elif flavour in ("mostly zero", "all zero"):
        zero = chance < (200 if flavour == "mostly zero" else 256)
        exponent[zero] = fraction[zero] = 0
        sign[:] |= flavour == "all zero" and is_sum
    elif flavour == "some special":
        exponent[chance < 6], exponent[chance > 224] = top, 0
        fraction[(chance < 5) | (chance > 224)] = 0
        # An f64 NaN keeps its payload, and which of two survives depends on the host's processor.
        fraction[chance == 5] = (1 << fraction_bits) - 1 if type != "f64" else 0
    return (sign << bits - 1 | exponent << fraction_bits | fraction).astype(f"u{bits // 8}")


def elements(random, type, size, *, is_sum=False, cases=ONE_OF_EACH):
    """`size` bytes for each case, in the flavours in turn."""
    flavours = [FLAVOURS[case % len(FLAVOURS)] for case in range(cases)]
    if type in _EXPONENT_BITS:
        count = size * 8 // BITS[type]
        return np.array([_floats(random, type, flavour, count, is_sum).view("u1") for flavour in flavours])
    data = random_bytes(random, cases, size)
    if is_sum:  # near either limit, to tell wrapping from saturation
        words = data.view("u4")
        words[1::2] = (words[1::2] & 0xFFF) + 0x7FFFF800
    return data


def metadata(random, type, count, is_ordered=True):
    pairs = [4, 14] if type == "tf32" else [4, 8, 9, 12, 13, 14] + [1, 2, 3, 6, 7, 11] * (not is_ordered)
    nibbles = random.choice(pairs, (2, count * 4)).astype("u1")
    return nibbles[0] | nibbles[1] << 4
