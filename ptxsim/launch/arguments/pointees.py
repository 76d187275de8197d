"""Whether a buffer's elements are of the type that a kernel expects behind a pointer.

There are two witnesses: the kernel's loads and stores, and the C++ signature in its mangled name. The first
may mislead, since compilers narrow loads and kernels copy in wide words, so a doubt lets the buffer pass.
"""

import re

from ptxsim.isa.types import TYPE_BITS
from ptxsim.launch.arguments.elements import is_float
from ptxsim.launch.names import parameter_types
from ptxsim.program.inference import ParameterField
from ptxsim.program.model import Function

# Pointers to characters, vectors and structs say nothing: any data may be behind them.
_CPP_TYPES = {
    "float": "f32", "double": "f64", "__half": "f16", "__nv_bfloat16": "bf16", "bool": "u8",
    "short": "s16", "int": "s32", "long": "s64", "long long": "s64",
    "unsigned short": "u16", "unsigned int": "u32", "unsigned long": "u64", "unsigned long long": "u64",
}  # fmt: skip
# One is the other's top half, so moving bits converts between them.
_HALVES = ({"bf16", "f32"}, {"e5m2", "f16"})
_POINTER = re.compile(r"(.*?)(?: const| volatile)*[*&]")


def declared_elements(kernel: Function) -> dict[int, str]:
    """What the C++ signature says that each parameter points to, by position."""
    pointers = map(_POINTER.fullmatch, parameter_types(kernel))
    return {at: _CPP_TYPES[one[1]] for at, one in enumerate(pointers) if one and one[1] in _CPP_TYPES}


def _fits(given: str, expected: str) -> bool:
    """Unsigned integers also stand for the bits of a float, or of several small ones."""
    if is_float(given):
        return given == expected or (expected[0] == "u" and TYPE_BITS[given] <= 16)
    return TYPE_BITS[given] == TYPE_BITS[expected] and (given[0] == "u" or not is_float(expected))


def expected_instead(given: str, field: ParameterField, kernel: Function, position: int) -> str | None:
    """The type that the pointer in this parameter expects, if it is surely not the `given` one."""
    given, accesses = "f32" if given == "tf32" else given, field.accessed_as
    if given in ("u8", "b8", "b16", "b32", "b64") or (is_float(given) and given in accesses):
        return None
    if declared := declared_elements(kernel).get(position):
        return None if _fits(given, declared) else declared
    # Integers may hold floats for a bit cast, packed or not. Only NumPy's default is likelier a slip.
    if not is_float(given) and given != "s64":
        return None
    if any(not is_float(type) and TYPE_BITS[type] == TYPE_BITS[given] for type in accesses):
        return None
    floats, counted = {*filter(is_float, accesses)}, {type for type in accesses if type[0] in "su"}
    # A kernel that computes with several types may choose among them at run time.
    has_several = len(floats) + len({TYPE_BITS[type] for type in counted}) > 1
    if has_several or any({given, type} in _HALVES for type in floats):
        return None
    # A load of a 64-bit integer may have been narrowed, but then it still steps over whole elements.
    if field.has_words and TYPE_BITS[given] == 64:
        return min(floats or counted, default="b32")
    return min(floats or (counted if given == "f64" else ()), default=None)
