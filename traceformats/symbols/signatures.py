"""Takes a demangled signature apart, in LLVM's spelling or GNU's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Text that holds brackets or spaces but is one word of a name.
_ATOM = r"""
    \(anonymous\ namespace\)
  | \boperator(?:
        \(\) | \[\] | <=> | <<= | <<(?!\w) | <=? | >>?=? | ->\*? | , | ""\ ?
      | \ (?:new|delete)(?:\[\])?(?!\w) | \ [\w:*&\ ]+
    )(?:\ (?=<))?
  | -> | \ <[<=]?\  | (?<=\))<[<=]?(?=\()             # Less than and shift, in an expression.
"""
_TOKEN = re.compile(rf"(?P<atom>{_ATOM})|[<>()\[\]{{}},]", re.VERBOSE)
_OPENER = {">": "<", ")": "(", "]": "[", "}": "{"}

_QUALIFIERS = r"(?: const| volatile| restrict| &&?){0,4}"
_SCOPE_QUALIFIERS = re.compile(rf"(?<=\)){_QUALIFIERS}(?=::)")
_PARAMETERS = re.compile(rf"(?<!')\(_*\){_QUALIFIERS}(?: \[_*\]| \(_*\)| requires .*){{0,4}}\Z")


class Group(NamedTuple):
    """A pair of brackets."""

    open: int
    close: int
    commas: list[int]
    children: list["Group"]


def groups(signature: str) -> list[Group]:
    """The outermost pairs of brackets, each with those inside it. An unmatched bracket is plain text."""
    stack = [Group(-1, -1, [], [])]
    for token in _TOKEN.finditer(signature):
        bracket = token[0]
        if token["atom"]:
            continue
        if bracket == ",":
            stack[-1].commas.append(token.start())
        elif bracket not in _OPENER:
            stack.append(Group(token.start(), -1, [], []))
        elif len(stack) > 1 and signature[stack[-1].open] == _OPENER[bracket]:
            closed = stack.pop()._replace(close=token.start())
            stack[-1].children.append(closed)
    return stack[0].children


def outline(signature: str) -> str:
    """The signature with `_` for each character in brackets or atoms, so that a regex sees its top level."""

    def pieces() -> Iterator[str]:
        position = 0
        for group in groups(signature):
            yield _TOKEN.sub(_blank_atom, signature[position : group.open + 1])
            yield "_" * (group.close - group.open - 1)
            position = group.close
        yield _TOKEN.sub(_blank_atom, signature[position:])

    return _SCOPE_QUALIFIERS.sub(lambda qualifiers: "_" * len(qualifiers[0]), "".join(pieces()))


def _blank_atom(token: re.Match[str]) -> str:
    return "_" * len(token[0]) if token["atom"] else token[0]


def name_span(signature: str) -> tuple[int, int]:
    """Where the qualified name lies, between the return type and the parameters."""
    top = outline(signature)
    parameters = _PARAMETERS.search(top)
    if parameters and parameters.start() and top[parameters.start() - 1] != " ":
        end = parameters.start()
    elif "(" in top and "::" in top[top.index("(") :]:
        end = len(top)  # A name declared inside a function, such as `f(int)::x`.
    else:
        return 0, len(top)
    start = top.rfind(" ", 0, end) + 1
    if signature.startswith(("(*", "(&"), start) and top[end - 1] == ")":
        # `void (*f<int>())(int)` returns a pointer to a function.
        inner = signature[start + 2 : end - 1]
        if inner_parameters := _PARAMETERS.search(outline(inner)):
            return start + 2, start + 2 + inner_parameters.start()
    return start, end


def short_name(signature: str) -> str:
    """The qualified name with its template arguments: `void ns::k<1, 2>(int)` gives `ns::k<1, 2>`."""
    start, end = name_span(signature)
    return signature[start:end]
