"""Kernels from AMD's HCC compiler, which hid each behind a method named `__cxxamp_trampoline`."""

import re

from traceformats.symbols.signatures import outline, short_name

TRAMPOLINE = "::__cxxamp_trampoline("

_HIP_FUNCTOR = re.compile(r"\(anonymous namespace\)::(_Z\w+)_functor")
_LOCAL_TO = re.compile(r"_ZZ+([1-9]\d{0,3})")


def hip_kernel(owner: str) -> str | None:
    """The mangled name of the HIP kernel, if the class that owns the trampoline was generated for one."""
    functor = _HIP_FUNCTOR.fullmatch(owner)
    return functor[1] if functor and "grid_launch_parm" in functor[1] else None


def hc_kernel(mangled: str, owner: str) -> str:
    """The short name of an HC kernel: the outermost function around the owning class, or else that class."""
    if not mangled.startswith("_ZZ"):
        return owner
    if length := _LOCAL_TO.match(mangled):
        end = length.end() + int(length[1])
        if mangled.startswith("E", end):  # `main` and C functions have no parameter list.
            return mangled[length.end() : end]
    top = outline(owner)
    return short_name(owner[: top.find(")") + 1] or owner)
