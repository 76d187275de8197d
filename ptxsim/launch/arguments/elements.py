"""PTX's types as NumPy's, and numbers that must fit them."""

import math
import struct
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptxsim.isa.types import TYPE_BITS
from ptxsim.report import LaunchError

Number = int | float
LARGEST_EXACT = 2**53

_KINDS = {"u": "uint", "b": "uint", "s": "int"}
_NUMPY_NAMES = {
    **{f"{kind}{bits}": f"{name}{bits}" for kind, name in _KINDS.items() for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "tf32": "float32",
}
_ML_NAMES = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_PTX_NAMES = {name: type for type, name in reversed((_NUMPY_NAMES | _ML_NAMES).items())} | {"bool": "u8"}
_STRUCT_CODES = {"f16": "<e", "f32": "<f", "tf32": "<f", "f64": "<d"}


@cache
def dtype_of(type: str) -> "np.dtype[Any]":
    """Bytes for a type that NumPy has no match for."""
    if type in _ML_NAMES:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_NAMES[type]))
        return dtype
    return np.dtype(_NUMPY_NAMES.get(type, "uint8"))


@cache
def type_of(dtype: "np.dtype[Any]") -> str:
    """`b8` for a type that PTX has no match for."""
    return _PTX_NAMES.get(dtype.name, "b8")


def typed_view(data: NDArray[np.uint8], type: str) -> NDArray[Any]:
    """As many whole elements as the bytes hold."""
    dtype = dtype_of(type)
    return data[: len(data) - len(data) % dtype.itemsize].view(dtype)


def storable(array: NDArray[Any]) -> NDArray[Any]:
    """The .npy format has no bf16 or fp8, so those go as their bits."""
    return array.view(f"u{array.itemsize}") if type_of(array.dtype) in _ML_NAMES else array


def is_float(type: str) -> bool:
    return type in _STRUCT_CODES or type in _ML_NAMES


def encode(number: Number, type: str, *, either_sign: bool = False) -> bytes:
    """A float is rounded to nearest. Anything else that would change the value is refused."""
    if is_float(type):
        return _encode_float(number, type)
    if isinstance(number, float) and not number.is_integer():
        raise LaunchError(f"{number} is not a whole number, as `.{type}` needs")
    if isinstance(number, float) and abs(number) > LARGEST_EXACT:
        raise LaunchError(f"{number} is a float past 2^53, and so stands for no one integer")
    bits, whole = TYPE_BITS[type], int(number)
    lowest = -(1 << bits - 1) if either_sign or type[0] != "u" else 0
    highest = (1 << bits - (type[0] == "s")) - 1
    if not lowest <= whole <= highest:
        raise LaunchError(f"{number} does not fit in `.{type}`")
    return (whole % (1 << bits)).to_bytes(bits // 8, "little")


def _encode_float(number: Number, type: str) -> bytes:
    try:
        if type in _STRUCT_CODES:
            return struct.pack(_STRUCT_CODES[type], float(number))
        with np.errstate(all="ignore"):
            rounded = np.array(float(number)).astype(dtype_of(type))
        if np.isfinite(rounded) == math.isfinite(number) and np.isnan(rounded) == math.isnan(number):
            return rounded.tobytes()
    except OverflowError:
        pass
    raise LaunchError(f"{number} does not fit in `.{type}`")
