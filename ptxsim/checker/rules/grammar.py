"""Statements that do not parse."""

import re
from array import array
from collections.abc import Iterator
from itertools import takewhile

from ptxsim import isa
from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.module import ParsedModule
from ptxsim.checker.rewriting import is_sound, is_well_punctuated
from ptxsim.checker.rule import FLAWED, Mistake, Repair, Review, Rule, shorten, write
from ptxsim.isa.problem import either
from ptxsim.suggest import closest
from ptxsim.syntax.source import OPENINGS
from ptxsim.syntax.statement import Flaw, Shape
from ptxsim.syntax.tokens import BITS, DOTTED, FLOAT, INTEGER, NAME, STRING, terminal

missing_semicolon = Rule(
    "missing-semicolon",
    "error",
    "The statement is complete but for its `;`. ptxas reports this on the line after.",
    example="add.u32 %r2, %r1, 1",
)


@missing_semicolon.on(FLAWED)
def check_missing_semicolon(review: Review) -> Iterator[Mistake]:
    if review.shape.tree and review.shape.kind not in ("definition", "label"):
        end = len(review.tokens)
        repair = Repair("Add `;`", review.span(end, end), ";")
        yield missing_semicolon.at(review.span(end - 1), "expected `;` after this", repair)


syntax_error = Rule(
    "syntax-error",
    "error",
    """The statement does not follow PTX's grammar. The statements around it are still checked.

    A declaration with no name is only a warning, since ptxas takes it.""",
    example="ld.global.u32 %r2, [%rd1-4];",
)

_PHRASES = {NAME: "a name", INTEGER: "a number", FLOAT: "a number", BITS: "a number", STRING: "a string"}
_PUNCTUATION = (",", ";", "]", ")", "}", ">", ":", "{", "(", "_")
_OPENERS = {"]": "[", ")": "(", "}": "{"}
_MEANINGLESS = frozenset(",;:.#`'\\()[]{}")  # the only strays that a fix may remove
_C_NUMBER = re.compile(
    r"""(?<![\w.$%])
    (?: (?P<real> (?:\d+\.\d*|\.\d+) (?:e[+-]?\d+)? | \d+e[+-]?\d+ ) [fl]
      | (?P<whole> 0x[\da-f]+ (?:[_'][\da-f]+)* | \d+ (?:[_']\d+)* ) (?P<suffix>[ul]*)
    ) (?![\w.])""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_MOST_TRIED = 40  # places for an opening bracket


@syntax_error.on(FLAWED)
def check_syntax_error(review: Review) -> Iterator[Mistake]:
    flaw, tokens = review.shape.flaw, review.tokens
    assert flaw
    if review.shape.tree and review.shape.kind not in ("definition", "label"):
        return
    if flaw.token == len(tokens):
        yield syntax_error.at(
            review.span(flaw.token - 1), f"expected {_phrase(flaw)} after this", *_insertions(review, flaw)
        )
    elif not flaw.is_too_deep(review.shape.template) and not _is_reported_as_foreign(review, flaw):
        yield _c_number(review, flaw.token) or _known_slip(review, flaw) or _unexpected(review, flaw)


@syntax_error.on("line_marker")
def check_keyword(review: Review) -> Iterator[Mistake]:
    """It is a name to the grammar, since a register may bear it too."""
    if review.shape.template[1] == NAME and review.tokens[1] != "line":
        yield syntax_error.respell(review.span(1), "expected `line`", "line")


@syntax_error.on_module
def check_comment(module: ParsedModule) -> Iterator[Mistake]:
    source = module.source
    if source.ends_in_comment[-1]:
        line = source.ends_in_comment.rfind(0) + 1
        opening = OPENINGS[source.ends_in_comment[-1]].strip()
        column = max(source.lines[line].find(opening, len(source.code[line].rstrip())), 0) + 1
        message = f"this `{opening}` has no `{'*/' if opening == '/*' else '.source_end'}`"
        yield syntax_error.at(Range(line + 1, column, line + 1, column + len(opening)), message)


def is_nameless(shape: Shape) -> bool:
    """The one flaw that is no error."""
    if shape.kind != "variables" or not shape.flaw or NAME not in shape.flaw.expected:
        return False
    return shape.template[shape.flaw.token :] == (";",) and shape.template[-2][1:] in isa.REGISTER_TYPES


def _is_reported_as_foreign(review: Review, flaw: Flaw) -> bool:
    found, line = review.tokens[flaw.token], review.span(flaw.token).range.line
    is_foreign = len(found) == 1 and (found == "\0" or not found.isascii())
    return is_foreign and review.unit.module.source.is_foreign[line - 1] == 1


def _unexpected(review: Review, flaw: Flaw) -> Mistake:
    found, here = review.tokens[flaw.token], review.span(flaw.token)
    keywords = sorted(word for word in flaw.expected if word[0] == "." and word[1] != ".")
    if keywords and DOTTED not in flaw.expected and (found[0] == "." or terminal(found) == NAME):
        guess = closest(found, keywords) if found[0] == "." else f".{found}"
        if guess and guess in keywords:
            message = f"unknown directive `{found}`; did you mean `{guess}`?"
            return syntax_error.respell(here, message, guess)
    repairs = _insertions(review, flaw) + _opening(review, flaw.token)
    rest = review.replaced(flaw.token, flaw.token + 1)
    if found in _MEANINGLESS and (not rest or is_well_punctuated(review, rest)):
        repairs.append(Repair(f"Remove `{shorten(found)}`", here, ""))
    shown = f"`{shorten(found)}`" if found.isprintable() else f"U+{ord(found[0]):04X}"
    expected = "a statement" if flaw.token == 0 else _phrase(flaw)
    return syntax_error.at(here, f"expected {expected}, found {shown}", *repairs)


def _known_slip(review: Review, flaw: Flaw) -> Mistake | None:
    tokens, template, at = review.tokens, review.shape.template, flaw.token
    found, here = tokens[at], review.span(at)
    if tokens[0] == "#":
        message = "ptxas has no preprocessor: only `#line` with a number and a file name may begin with `#`"
        return syntax_error.at(review.span(0, min(2, len(tokens))), message)
    if found[0] == '"' and template[at] != STRING:
        return syntax_error.at(here, "this string has no closing quote")
    if at == 0 and found[1:] in isa.TYPE_BITS:
        space = ".reg" if review.context == "body" else ".global"
        # Names that are declared already are operands, and what is missing is an opcode.
        has_operands = any(review.unit.lookup(word, review.index - 1) for word in review.statement.words)
        is_cure = not has_operands and is_sound(review, [space, *tokens])
        repairs = [Repair(f"Add `{space}`", here, f"{space} {found}")] * is_cure
        return syntax_error.at(here, "a type comes after an instruction's name, or a state space", *repairs)
    if tokens[:2] == ["!", "@"] and tokens[2:3] != ["!"]:
        return syntax_error.respell(review.span(0, 2), "a negated guard is written `@!`", "@!")
    if at == 0:
        return None
    if tokens[0] == ".version" and at == 1 and found.isdigit():
        is_known = len(tokens) == 2 and found in {str(major) for major, _ in isa.VERSIONS}
        repairs = [write(here, f"{found}.0")] * is_known
        return syntax_error.at(here, "a version has two parts, as in `8.0`", *repairs)
    if is_nameless(review.shape):
        message = "this declares no name, which ptxas lets pass"
        return syntax_error.at(review.span(0, at + 1), message, severity="warning")
    if slip := _bare_width(review, at):
        return slip
    if template[at] == INTEGER and tokens[at - 1][0] == "." and closest(tokens[at - 1], [".align"]):
        message, word = f"unknown directive `{tokens[at - 1]}`; did you mean `.align`?", review.span(at - 1)
        return syntax_error.respell(word, message, ".align")
    is_joined = review.span(at - 1).range[2:] == here.range[:2]
    is_in_name = is_joined and template[at - 1] == NAME and (at > 1 or tokens[-1] == ":")
    if is_in_name and found[0] == "." and found[1:]:
        whole, name = review.span(at - 1, at + 1), tokens[at - 1] + found.replace(".", "_")
        return syntax_error.respell(whole, "a name cannot hold a dot", name)
    if tokens[at - 1] == ".align" and template[at] == INTEGER:
        return syntax_error.at(review.span(at - 1, at + 1), "`.align` goes before the type")
    if "+" in flaw.expected and is_well_punctuated(review, review.replaced(at, at, "+")):
        if found == "-":
            return syntax_error.respell(here, "a negative offset is written `+-`", "+-")
        if template[at - 1 : at + 2] == (NAME, INTEGER, "]"):
            return syntax_error.at(
                here, "expected `+` before an offset", Repair("Add `+`", here, f"+{found}")
            )
    if template[at] == BITS and tokens[at - 1] == "-" and tokens[at - 2] not in "+-" and found[0] == "0":
        whole, negated = review.span(at - 1, at + 1), f"0f{int(found[2:], 16) ^ 1 << 31:08X}"
        return syntax_error.respell(whole, "a `0f` literal takes no sign", negated)
    if template[at - 1] in (INTEGER, FLOAT, BITS) and is_joined and found.lstrip("._")[:1].isalnum():
        is_bits = found[0] in "fFdD" and len(found) > 1
        hint = "; `0f` takes 8 hexadecimal digits and `0d` takes 16" if is_bits else ""
        message = f"`{shorten(tokens[at - 1] + found)}` is not a number{hint}"
        return syntax_error.at(review.span(at - 1, at + 1), message)
    return None


def _c_number(review: Review, stuck: int) -> Mistake | None:
    """`0.5f`, `10UL` and `1_000` fall into several tokens, so they are read from the text."""
    line, column, *_ = review.span(stuck).range
    code = review.unit.module.source.code[line - 1]
    for found in _C_NUMBER.finditer(code, max(column - 40, 0), column + 40):
        plain = found["real"] or re.sub("[_']", "", found["whole"]) + "U" * ("u" in found["suffix"].lower())
        # Without its `f`, `0.1f` is another double.
        is_rounded = found["real"] and found[0][-1] in "fF" and array("f", [float(plain)])[0] != float(plain)
        is_same = not is_rounded or {".f64", ".b64"}.isdisjoint(review.tokens)
        if found.start() < column <= found.end() and plain != found[0] and is_same:
            where = Range(line, found.start() + 1, line, found.end() + 1)
            return syntax_error.respell(where, f"PTX writes the number `{found[0]}` as `{plain}`", plain)
    return None


def _bare_width(review: Review, stuck: int) -> Mistake | None:
    """The `.32` of `add.32` reads as a number, so an instruction gets stuck only after it."""
    tokens = review.tokens
    for at in (stuck - 1, stuck):
        if at and tokens[at] in (".8", ".16", ".32", ".64") and tokens[at - 1] not in (",", "=", "{", "-"):
            types = [f".{letter}{tokens[at][1:]}" for letter in "ubsf"]
            fitting = [one for one in types if is_sound(review, review.replaced(at, at + 1, one))]
            repairs = (write(review.span(at), one) for one in fitting)
            message = f"`{tokens[at]}` is not a type: it lacks its letter"
            return syntax_error.at(review.span(at), message, *repairs)
    return None


def _insertions(review: Review, flaw: Flaw) -> list[Repair]:
    """Each mark that would complete the statement."""
    before, after = review.tokens[: flaw.token], review.tokens[flaw.token :]
    marks: list[tuple[str, ...]] = [(mark,) for mark in _marks(flaw) if mark != "_"]
    marks += [(*mark, ";") for mark in marks if not after]
    fitting = ["".join(mark) for mark in marks if is_well_punctuated(review, (*before, *mark, *after))]
    return [Repair(f"Add `{mark}`", review.span(flaw.token, flaw.token), mark) for mark in fitting]


def _opening(review: Review, stuck: int) -> list[Repair]:
    """The bracket that the one at `stuck` closes, before the earliest operand that it could hold."""
    tokens, closer = review.tokens, review.tokens[stuck]
    if (opener := _OPENERS.get(closer)) is None:
        return []
    before = takewhile(lambda at: tokens[at] != closer, range(stuck - 1, max(stuck - _MOST_TRIED, 0), -1))
    for at in sorted(before):
        if is_sound(review, review.replaced(at, at, opener)):
            return [Repair(f"Add `{opener}`", review.span(at), opener + tokens[at])]
    return []


def _marks(flaw: Flaw) -> list[str]:
    """Within a constant, `>` is an operator."""
    return [one for one in _PUNCTUATION if one in flaw.expected and (one != ">" or "<<" not in flaw.expected)]


def _phrase(flaw: Flaw) -> str:
    expected = flaw.expected
    if {NAME, INTEGER, "["} <= expected:
        return "an operand"
    phrases = list(dict.fromkeys(phrase for name, phrase in _PHRASES.items() if name in expected))
    keywords = sorted(word for word in expected if word[0] == "." and word[1] != ".")
    if ".align" in expected and DOTTED in expected:
        phrases.append("a type")
    elif ".param" in expected:
        phrases.append("a state space such as `.param`")
    elif len(keywords) <= 3:
        phrases += [f"`{word}`" for word in keywords if word != ".ptr"]
    phrases += [f"`{mark}`" for mark in _marks(flaw)]
    return either(phrases or ["a directive"])
