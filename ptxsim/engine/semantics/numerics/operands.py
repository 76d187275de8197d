"""Floating-point operands of any format as lists of f32 or f64 elements, and results back again."""

from collections.abc import Callable, Sequence

from ptxsim.engine.codegen.context import Context, Unsupported, lane_type
from ptxsim.engine.native.lanes import F32, F64, U32, Type, Value, clamp, join, split, where
from ptxsim.engine.native.numeric import is_nan
from ptxsim.engine.semantics.numerics.formats import FORMATS, narrow, widen

CANONICAL_NAN = 0x7FFFFFFF
_NATIVE = {"f32": F32, "f64": F64}


def element_of(name: str) -> str:
    """`f16` for `f16x2`."""
    element = name.removesuffix("x2")
    if element not in FORMATS and element not in _NATIVE:
        raise Unsupported(f"the type `.{name}`")
    return element


def storage_of(name: str) -> Type:
    """How one element is held."""
    return lane_type(element_of(name))


def type_name(c: Context, index: int) -> str:
    return c.operation.types[index] or ""


def rounding_of(c: Context) -> str:
    return c.choice("rn", "rz", "rm", "rp", default="rn")


def flush(value: Value, element: str = "f32") -> Value:
    """Replaces a subnormal with a zero of its sign. The value is held as `storage_of(element)`."""
    bits = value.view(value.type.unsigned)
    sign = 1 << bits.type.bits - 1
    fraction_bits = FORMATS[element].fraction_bits if element in FORMATS else 23 if element == "f32" else 52
    exponent = sign - (1 << fraction_bits)
    return where(bits & exponent == 0, bits & sign, bits).view(value.type)


def flush_result(operation: Callable[..., Value], *inputs: Value) -> Value:
    """An f32 product, multiply-add, quotient or conversion under `.ftz`.

    A GPU rounds to 24 bits and then flushes, so it loses some results that IEEE rounding, with fewer bits
    below the smallest normal number, would lift to it. Twice the result still has its 24 bits.
    """
    twice = operation(*(value if at == 1 else value + value for at, value in enumerate(inputs)))
    return where(abs(twice) < 2.0**-125, (twice.view(U32) & 1 << 31).view(F32), operation(*inputs))


def decode(stored: Value, element: str, *, ftz: bool = False) -> Value:
    stored = flush(stored, element) if ftz else stored
    return widen(stored, FORMATS[element]) if element in FORMATS else stored


def encode(value: Value, element: str, mode: str = "rn", *, ftz: bool = False, finite: bool = False) -> Value:
    """The reverse of `decode`. Every NaN becomes the canonical one, except that an f64 keeps its payload."""
    if element in FORMATS:
        value = narrow(value, FORMATS[element], mode, finite=finite)
    value = flush(value, element) if ftz else value
    if element != "f32":
        return value
    result = where(is_nan(value), U32(CANONICAL_NAN).view(F32), value)
    result.loose = value
    return result


def stored_elements(c: Context, index: int) -> list[Value]:
    """An operand's elements, lowest first, bit for bit."""
    whole, storage = c.operand(index), storage_of(type_name(c, index))
    return [whole] if whole.type == storage else split(whole, storage)


def loose(value: Value) -> Value:
    """The same f32 for a use that cannot tell NaNs apart, so that a fused run need not make it canonical."""
    return value if value.loose is None else value.loose


def elements(c: Context, index: int, *, ftz: bool | None = None) -> list[Value]:
    """An operand's elements as numbers, by default flushed if the instruction has `.ftz`."""
    element = element_of(type_name(c, index))
    ftz = c.has("ftz") if ftz is None else ftz
    stored = stored_elements(c, index)
    if element == "f32" and not c.has("xorsign"):  # which reads even a NaN's sign
        stored = list(map(loose, stored))
    return [decode(part, element, ftz=ftz) for part in stored]


def pack(name: str, stored: Sequence[Value]) -> Value:
    return stored[0] if len(stored) == 1 else join(stored, lane_type(name))


def clamped(c: Context, value: Value) -> Value:
    """Applies `.sat`, which turns a NaN into 0, and `.relu`, which keeps it."""
    if c.has("sat"):
        return clamp(value, 0.0, 1.0)
    return where(value <= 0.0, 0.0, value) if c.has("relu") else value
