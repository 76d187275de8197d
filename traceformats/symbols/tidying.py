"""Removes from a demangled name what nvcc, SYCL, Numba and rustc add for the linker's sake."""

import re

_NVCC_SCOPE = re.compile(r"\b_INTERNAL_\w+::")

_NUMBA = re.compile(r"B\dv\d+B\d|^_ZN(?:6cudapy|8__main__)|\$24\d+E5ArrayI")
_ABI_TAG = re.compile(r"\[abi:[^\[\]]*\]")
# Only a whole scope, since `_3c` and `_3e` can be part of an honest name.
_NUMBA_BRACKETS = re.compile(r"\b_3c(\w+)_3e\b")
_NUMBA_ESCAPE = re.compile(r"\$(24|3c|3e)")


_LEGACY_RUST = re.compile(r"17h[0-9a-f]{16}E\Z")
_RUST_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_RUST_ESCAPE = re.compile(rf"(?:(?<![^:])_)?\$({'|'.join(_RUST_ESCAPES)}|u[0-9a-f]{{2,4}})\$")


def tidy(mangled: str, text: str) -> str:
    if _LEGACY_RUST.search(mangled):
        path = text.rpartition("::")[0] or text
        return _RUST_ESCAPE.sub(_rust_character, path).replace("..", "::")
    if _NUMBA.search(mangled):
        text = _NUMBA_BRACKETS.sub(r"<\1>", _ABI_TAG.sub("", text))
        return _NUMBA_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return _NVCC_SCOPE.sub("", text).removeprefix("typeinfo name for ")


def _rust_character(escape: re.Match[str]) -> str:
    character = _RUST_ESCAPES.get(escape[1]) or chr(int(escape[1][1:], 16))
    # A line break or a control character would change the shape of the file that the name goes into.
    return character if character.isprintable() else escape[0]
