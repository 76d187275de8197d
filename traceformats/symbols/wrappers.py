"""What compilers and linkers put around a mangled name. The demanglers refuse most of it."""

import re
from typing import NamedTuple

_RESOURCES = (
    "num_vgpr|num_agpr|numbered_sgpr|num_named_barrier|private_seg_size|uses_vcc|uses_flat_scratch"
    "|has_dyn_sized_stack|has_recursion|has_indirect_call"
)
_COPIES = r"(?:llvm|isra|part|constprop|cold)\.\d+|cold"

DOTTED_SUFFIX = rf"\.(?:kd|intern\.[0-9a-f]+|{_COPIES}|{_RESOURCES})"
SECTION = r"(?:text|nv\.(?:shared|local|info|constant\d+))\."

_DESCRIPTOR = re.compile(r"(?:\.kd| \[clone \.kd\]| \(\.kd\))\Z")
_SUFFIXES = {
    "Private to one translation unit": r"\.intern\.[0-9a-f]+",
    "A copy made by the optimiser": rf"\.(?:{_COPIES})",
    "Resource count `{}`": rf"\.({_RESOURCES})",
    "Specialised at run time": r"\$jit\$[^$]*\$",
    "Parameter {}": r"_param_(\d+)",
}
_ANY_SUFFIX = re.compile(rf"(?:{'|'.join(_SUFFIXES.values())})\Z")
_MOST_SUFFIXES = 8

_SECTION = re.compile(rf"\.{SECTION}")
_STATIC = re.compile(r"__nv_static_(\d{1,4})_")
_ROUTINE = re.compile(r"\$__internal_\d+_\$(?=.)")
_CALLER = re.compile(r"\$(?:_Z[^$]+\$(?=[A-Za-z_])(?!_\d)|[^$]+\$(?=_Z))")
_OPENMP = re.compile(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)(_l(\d+)(?:_\d+)?)")
# Not before a small letter, or a kernel named `Zadd` would be `operator&(double)`.
_NO_UNDERSCORE = re.compile(r"Z[A-Z\d]")
_HCC_DOLLAR = re.compile(r"(?<=\d)_EC_(?=_\d)")


class Peeled(NamedTuple):
    core: str
    notes: tuple[str, ...]
    variant: str
    """The wrappers that make this another symbol than the bare core. `.kd` is not one of them."""
    holds_function: bool
    """A wrapper says that the core is a function's name, even if it is not mangled."""


def peel(name: str) -> Peeled:
    name, described = _DESCRIPTOR.subn("", name)
    notes = ["AMDGPU kernel descriptor"] * described
    suffixes = ""
    for _ in range(_MOST_SUFFIXES):
        if not (suffix := _ANY_SUFFIX.search(name)):
            break
        name, suffixes = name[: suffix.start()], suffix[0] + suffixes
        for note, pattern in _SUFFIXES.items():
            if meaning := re.fullmatch(pattern, suffix[0]):
                notes.append(note.format(*meaning.groups()))

    end, note, holds_function = _prefix(name)
    name, variant = name[end:], name[:end] + suffixes
    notes += [note] * bool(end)
    if region := _OPENMP.fullmatch(name):
        name, variant, holds_function = region[1], region[2] + variant, True
        notes.append(f"OpenMP target region at line {region[3]}")
    elif _NO_UNDERSCORE.match(name):
        name = "_" + name  # HCC and some profilers drop the underscore.
    elif name.startswith(("__Z", "__R")):
        name = name[1:]  # macOS adds one.
    return Peeled(_HCC_DOLLAR.sub("$", name), tuple(notes), variant, holds_function)


def without_descriptor(name: str) -> str:
    """A kernel's name without the `.kd` that AMD's tools spell in three ways."""
    return _DESCRIPTOR.sub("", name)


def _prefix(name: str) -> tuple[int, str, bool]:
    """Where the prefix ends, what it means, and whether a plain function name may follow."""
    if match := _SECTION.match(name):
        return match.end(), f"Section `{match[0][:-1]}`", False
    if match := _STATIC.match(name):
        return match.end() + int(match[1]) + 1, "Private to one translation unit", True
    if match := _ROUTINE.match(name):
        return match.end(), "A routine of the compiler", True
    if match := _CALLER.match(name):
        return match.end(), "A copy inside its caller", True
    if name.startswith("__device_stub__Z"):
        return len("__device_stub_"), "Host stub that launches the kernel", False
    return 0, "", False
