"""Handlers compile for other processors, and call nothing there that a process might lack."""

import os
import random

import llvmlite.binding as llvm
import pytest

from ptxsim.engine.codegen.context import Unsupported
from ptxsim.engine.native import numeric
from ptxsim.engine.native.compiler import Processor, compile_object
from ptxsim.isa.table import ENTRIES
from tests.engine.probing import generate, is_rewritten, spellings, words_of

_MEMORY = {"memcpy", "memmove", "memset"}
_NOT_IN_SSE2 = {name + suffix for name in ("fma", "floor", "ceil", "trunc", "rint") for suffix in ("", "f")}
TARGETS = {
    "avx2": (Processor("x86_64-unknown-linux-gnu", "haswell"), _MEMORY),
    "avx512": (Processor("x86_64-unknown-linux-gnu", "znver4"), _MEMORY),
    "sse2": (Processor("x86_64-unknown-linux-gnu", "x86-64"), _MEMORY | _NOT_IN_SSE2),
    "aarch64": (Processor("aarch64-unknown-linux-gnu", "generic"), _MEMORY),
}
SHARE = 1 if os.environ.get("WARPLENS_EXHAUSTIVE") else 0.008
# What has needed a compiler's run-time library before, or easily could.
_DELICATE = ("f16", "bf16", "f64", "s64", "b128")


def called_symbols(text, target):
    sections = llvm.ObjectFileRef.from_data(compile_object(text, target)).sections()
    (names,) = (section.data() for section in sections if section.name() == b".strtab")
    return {
        name for name in names.decode().split("\0") if name.isidentifier() and not name.startswith("ptx_")
    }


def functions():
    """The text of a seeded share of the handlers, and of the routines that they call."""
    chance, texts = random.Random(0), {}

    def add(name, builder):
        texts[name] = builder.text()
        for symbol, unit in builder.callees.items():
            if unit.key not in texts:
                add(unit.key, unit.generate(symbol))

    for entry in (entry for entries in ENTRIES.values() for entry in entries):
        for form in entry.forms:
            samples = (next(spellings(entry, form, word), None) for word in (None, *words_of(form)))
            for decoded, variant in filter(None, samples):
                is_delicate = any(word in _DELICATE for word in decoded.types)
                if chance.random() < SHARE * (1 + 2 * is_delicate) and not is_rewritten(decoded):
                    try:
                        add(decoded.text, generate(decoded, variant))
                    except Unsupported:
                        continue
    return texts


@pytest.mark.parametrize("name", TARGETS)
def test_handlers_call_only_the_c_library(name, monkeypatch):
    target, allowed = TARGETS[name]
    monkeypatch.setattr(numeric, "host", lambda: target)
    strays = {form: called_symbols(text, target) - allowed for form, text in functions().items()}
    assert len(strays) > 30
    assert {form: symbols for form, symbols in strays.items() if symbols} == {}


def test_a_call_to_the_compilers_library_is_noticed():
    text = "define i128 @ptx_f(i128 %a, i128 %b) {\n%c = udiv i128 %a, %b\nret i128 %c\n}"
    assert called_symbols(text, TARGETS["aarch64"][0]) == {"__udivti3"}
