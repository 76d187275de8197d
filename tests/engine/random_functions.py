"""Random C++ functions with no undefined behaviour, which a host and a device must compute alike."""

_PRELUDE = r"""
#include <math.h>
#include <string.h>
#ifdef __CUDACC__
#define FUNCTION __device__
#define popcount __popcll
#define leading_zeros __clzll
#define high_product __umul64hi
#else
#define FUNCTION
#define popcount __builtin_popcountll
#define leading_zeros(x) ((x) ? __builtin_clzll(x) : 64)
#define high_product(a, b) ((unsigned __int128)(a) * (b) >> 64)
#endif
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef signed char s8; typedef short s16; typedef int s32; typedef long long s64;
typedef float f32; typedef double f64;
template <class To, class From> FUNCTION To same_bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
template <class T> FUNCTION T quotient(T a, T b) { return b == 0 || b == (T)-1 ? a : a / b; }
template <class T> FUNCTION T modulo(T a, T b) { return b == 0 || b == (T)-1 ? a : a % b; }
template <class T> FUNCTION s64 whole(T x) { return x > -9e18f && x < 9e18f ? (s64)x : 7; }
// NaNs' payloads are each processor's own.
FUNCTION u64 bits_of(f32 x) { return x != x ? 1 : same_bits<u32>(x); }
FUNCTION u64 bits_of(f64 x) { return x != x ? 1 : same_bits<u64>(x); }
struct Mixed { u8 small; f64 real; s16 pair[2]; };
FUNCTION __attribute__((noinline)) Mixed stir(Mixed m, u32 depth) {
    if (depth == 0) return m;
    m.small += m.pair[depth & 1]; m.pair[1] ^= m.small; m.real = m.real * 0.5 + m.pair[0];
    Mixed deeper = stir(m, depth - 1);
    deeper.pair[0] ^= m.pair[1];
    return deeper;
}
"""
_ENTRY = """
#ifdef __CUDACC__
extern "C" __global__ void run{number}(const u64* in, u64* out) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
#else
extern "C" void run{number}(const u64* in, u64* out, int count) {{
    for (int i = 0; i < count; i++)
#endif
    out[i] = function{number}(in + 4 * i);
}}
"""
_INTEGERS = ("u8", "s8", "u16", "s16", "u32", "s32", "u32", "s32", "u64", "s64")
_FLOATS = ("f32", "f64")
_TYPES = tuple(dict.fromkeys(_INTEGERS + _FLOATS))


class _Writer:
    def __init__(self, chance):
        self._chance, self._pick = chance, chance.choice

    def _variable(self, type):
        return f"{type}_{self._pick('ab')}"

    def _condition(self, depth):
        type = self._pick(_TYPES)
        order = self._pick(("<", "<=", ">", ">=", "==", "!="))
        return f"{self._pick(('', '!'))}({self.value(type, depth)} {order} {self.value(type, depth)})"

    def _integer(self, type, depth):
        bits = int(type[1:])
        unsigned = f"u{max(bits, 32)}"  # narrower ones are promoted to int, which may not overflow
        a, b = self.value(type, depth), self.value(type, depth)
        count = f"({b} & {bits - 1})"
        return self._pick(
            (
                *(f"({unsigned}){a} {operator} ({unsigned}){b}" for operator in "+-*&|^+*"),
                f"~{a}",
                f"({unsigned}){a} << {count}",
                f"{a} >> {count}",
                f"({unsigned}){a} << {count} | ({unsigned}){a} >> (-{count} & {bits - 1})",
                f"quotient<{type}>({a}, {b})",
                f"modulo<{type}>({a}, {b})",
                f"{a} / {self._pick((3, 7, 10, 16, 100))}",
                f"popcount((u64){a}) + leading_zeros((u64){b})",
                f"high_product((u64){a}, (u64){b})",
                f"{self.value(self._pick(_INTEGERS), depth)}",
                f"whole({self.value(self._pick(_FLOATS), depth)})",
                f"bits_of({self.value(self._pick(_FLOATS), depth)})",
                f"table[{a} & 7]",
            )
        )

    def _float(self, type, depth):
        a, b, c = (self.value(type, depth) for _ in range(3))
        suffix = "f" if type == "f32" else ""
        return self._pick(
            (
                *(f"{a} {operator} {b}" for operator in "+-*/+-*"),
                f"-{a}",
                f"fma{suffix}({a}, {b}, {c})",
                f"sqrt{suffix}(fabs{suffix}({a}))",
                f"{self._pick(('floor', 'ceil', 'trunc', 'rint', 'round'))}{suffix}({a})",
                f"fmod{suffix}({a}, {b})",
                self.value(self._pick(_TYPES), depth),
                self.value(self._pick(_TYPES), depth),
            )
        )

    def value(self, type, depth=2):
        roll = self._chance.random()
        if depth == 0 or roll < 0.1:
            number = self._pick((1, 2, 3, 31, 255, 65537, -5)) * (0.37 if type in _FLOATS else 1)
            return f"({type})({number})" if self._chance.random() < 0.12 else self._variable(type)
        if roll < 0.2:
            choices = f"{self.value(type, depth - 1)} : {self.value(type, depth - 1)}"
            return f"({self._condition(depth - 1)} ? {choices})"
        return f"({type})({(self._float if type in _FLOATS else self._integer)(type, depth - 1)})"

    def statement(self, depth):
        kind = self._pick(("set",) * 6 + ("table", "call") + ("if", "if", "for", "switch") * (depth > 0))
        if kind == "if":
            return f"if ({self._condition(1)}) {self.block(depth - 1)} else {self.block(depth - 1)}"
        if kind == "for":
            leave = f"if ({self._condition(0)}) {self._pick(('break', 'continue'))};"
            body = f"{self.block(depth - 1)} {leave} {self.block(depth - 1)}"
            return f"for (u32 left = {self.value('u32', 1)} % 6; left; left--) {{ {body} }}"
        if kind == "switch":
            cases = (
                f"case {case}: {self.block(0)} {self._pick(('break;', 'break;', ''))}" for case in range(4)
            )
            return f"switch ({self.value('u32', 1)} % 5) {{ {' '.join(cases)} }}"
        if kind == "table":
            return f"table[{self.value('u32', 1)} & 7] ^= {self.value('u16')};"
        if kind == "call":
            stirred = f"stir(Mixed{{u8_a, f64_a, {{s16_a, s16_b}}}}, {self._variable('u32')} & 3)"
            return f"{{ Mixed m = {stirred}; u8_b = m.small; f64_b = m.real; s16_a = m.pair[0]; }}"
        type = self._pick(_INTEGERS + _FLOATS * 3)
        name = self._variable(type)
        # Each value goes into the hash as it is made, so that none is lost by being overwritten.
        bits = f"bits_of({name})" if type in _FLOATS else name
        return f"{name} = {self.value(type)}; hash = hash * 1000003 + {bits};"

    def block(self, depth, length=2):
        return "{\n" + "\n".join(self.statement(depth) for _ in range(length)) + "\n}"


def _function(chance, number, length):
    def initial(type):
        word = f"(in[{chance.randrange(4)}] >> {chance.choice((0, 0, 8, 24, 32))})"
        if type not in _FLOATS:
            return f"({type}){word}"
        return chance.choice(
            (f"same_bits<{type}>((u{type[1:]}){word})", *[f"({type})(s32){word} / 4099"] * 2)
        )

    declarations = (f"{type} {type}_{name} = {initial(type)};" for type in _TYPES for name in "ab")
    return "\n".join(
        [
            f"FUNCTION u64 function{number}(const u64* in) {{",
            "u64 hash = 0; u16 table[8] = {1, 2, 3, 5, 8, 13, 21, 34};",
            *declarations,
            _Writer(chance).block(depth=2, length=length),
            "return hash + table[hash & 7];\n}",
            _ENTRY.format(number=number),
        ]
    )


def source(chance, lengths):
    """Defines `run0`, `run1` and so on. Each turns every four input words into one output word."""
    return "\n".join([_PRELUDE, *(_function(chance, *numbered) for numbered in enumerate(lengths))])
