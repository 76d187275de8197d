"""From a name as a compiler or a profiler wrote it to a `Symbol`."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from traceformats.symbols import legacy
from traceformats.symbols.isolation import Spelling, run_demangler
from traceformats.symbols.signatures import name_span
from traceformats.symbols.tidying import tidy
from traceformats.symbols.truncated import leading_name
from traceformats.symbols.wrappers import Peeled, peel, without_descriptor

LONGEST_NAME = 1 << 15
_MOST_CACHED = 20_000

# Nothing else may reach a demangler: LLVM's reads a bare `i` as `int`.
_MANGLED = re.compile(r"_[ZR][^\s\x00-\x1f\ud800-\udfff]+")
# Older GNU libraries misread AMD's half and bfloat16 types.
_SIZED_FLOAT = re.compile(r"DF\d")
_HOST_STUB = re.compile(r"\b__device_stub_(_\w+)")


class Symbol(NamedTuple):
    signature: str
    """`void ns::scale<float, 4>(float*, int)`"""
    short: str
    """`ns::scale<float, 4>`"""
    detailed: str
    """The short name with what tells overloads and lambdas apart: `ns::scale<float, 4>(float*, int)`."""
    core: str
    """The name without its wrappers."""
    variant: str = ""
    """What tells this symbol from others of the same signature, such as `.intern.53b1`."""
    notes: tuple[str, ...] = ()
    """What the wrappers meant, each a phrase of Markdown that holds none of the user's text."""
    partial: bool = False
    """Only the start could be read, and the signature ends in `…`."""


_cache: dict[tuple[str, Spelling], Symbol | None] = {}


def demangle(name: str, spelling: Spelling = "llvm") -> Symbol | None:
    """What the name stands for, or None if it is plain text already or cannot be read.

    LLVM's spelling is the same on every machine, so it is the one to write to files. GNU's depends on the
    system's C++ library, but gets the parameters of some templates over lambdas right where LLVM's does not.
    It falls back to LLVM's.
    """
    return demangle_all([name], spelling).get(name)


def demangle_all(names: Iterable[str], spelling: Spelling = "llvm") -> dict[str, Symbol]:
    """`demangle` for many names in few round trips. Names that give None are left out."""
    symbols: dict[str, Symbol | None] = {}
    pending: dict[str, Peeled] = {}
    for name in dict.fromkeys(names):
        try:
            symbols[name] = _cache[name, spelling]
        except KeyError:
            symbols[name] = None
            if len(name) <= LONGEST_NAME:
                pending[name] = peel(name.removesuffix("...").removesuffix("…"))
    texts = _texts([peeled.core for peeled in pending.values()], spelling)
    for name, peeled in pending.items():
        symbols[name] = _cache[name, spelling] = _symbol(name, peeled, texts[peeled.core], spelling)
    if len(_cache) > _MOST_CACHED:
        _cache.clear()
    return {name: symbol for name, symbol in symbols.items() if symbol}


def _texts(cores: Sequence[str], spelling: Spelling) -> dict[str, str | None]:
    texts: dict[str, str | None] = dict.fromkeys(cores, "")
    mangled = [core for core in texts if _MANGLED.fullmatch(core)]
    if spelling == "gnu":
        safe = [core for core in mangled if not _SIZED_FLOAT.search(core)]
        texts.update(zip(safe, run_demangler(safe, "gnu"), strict=True))
    rest = [core for core in mangled if texts[core] == ""]
    texts.update(zip(rest, run_demangler(rest, "llvm"), strict=True))
    return texts


def _text(mangled: str, spelling: Spelling) -> str | None:
    return _texts([mangled], spelling)[mangled]


def _symbol(name: str, peeled: Peeled, text: str | None, spelling: Spelling) -> Symbol | None:
    if text:
        return _readable(peeled, text, spelling)
    if text == "" and name != peeled.core and (text := _text(name, spelling)):
        # What looked like a wrapper was the end of an identifier.
        return _readable(Peeled(name, (), "", False), text, spelling)
    # Without its underscore, a name that does not demangle is more likely a word.
    if not name.startswith("Z") and (start := leading_name(peeled.core)):
        why = "Too complex to demangle" if text is None else "Cut short or malformed"
        start = tidy(peeled.core, start)
        notes = (*peeled.notes, f"{why}: only its start is shown")
        return Symbol(start, start, start, peeled.core, peeled.variant, notes, partial=True)
    if _MANGLED.match(peeled.core) and not name.startswith("Z"):
        return None
    if peeled.holds_function and peeled.core:
        return _function(peeled.core, peeled)
    if (plain := without_descriptor(name)) != name and plain:
        return _function(plain, Peeled(plain, peeled.notes[:1], "", True))
    return None


def _readable(peeled: Peeled, text: str, spelling: Spelling) -> Symbol:
    owner, trampoline, parameters = text.rpartition(legacy.TRAMPOLINE)
    if trampoline:
        inner = legacy.hip_kernel(owner)
        if inner and (kernel := _text(inner, spelling)):
            return _function(kernel, _noted(peeled, "HIP kernel compiled by HCC"))
        detailed = owner[name_span(owner + "()")[0] :]
        variant = parameters.rpartition(")")[0] + peeled.variant
        short = legacy.hc_kernel(peeled.core, owner)
        return Symbol(owner, short, detailed, peeled.core, variant, (*peeled.notes, "HC kernel"))
    if stub := _HOST_STUB.search(text):
        # nvcc puts the kernel's mangled name after the prefix, and Clang its identifier.
        text = _text(stub[1], spelling) or text[: stub.start()] + text[stub.start(1) + 1 :]
        peeled = _noted(peeled, "Host stub that launches the kernel")._replace(variant="stub")
    return _function(tidy(peeled.core, text), peeled)


def _noted(peeled: Peeled, note: str) -> Peeled:
    return peeled._replace(notes=(*peeled.notes, note))


def _function(signature: str, peeled: Peeled) -> Symbol:
    start, end = name_span(signature)
    short, detailed = signature[start:end], signature[start:]
    return Symbol(signature, short, detailed, peeled.core, peeled.variant, peeled.notes)
