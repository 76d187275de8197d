"""What can follow the cursor, by the same grammar, instruction table and scopes as a check."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from ptxsim import isa
from ptxsim.checker.model.kinds import UNKNOWN, Kind, kind
from ptxsim.checker.model.module import ParsedModule, Scope, Symbol
from ptxsim.checker.rules.bad_directive import TUNINGS
from ptxsim.editing.cursor import Cursor, Operand
from ptxsim.editing.fitting import is_predicate, lacks_brackets, suits
from ptxsim.editing.names import resolve
from ptxsim.isa import help as isa_help
from ptxsim.isa.directives import gate_of
from ptxsim.isa.targets import is_open
from ptxsim.syntax.parser import run, start
from ptxsim.syntax.statement import SPACES
from ptxsim.syntax.tokens import DOTTED, terminal

MOST_NAMES = 100
_PER_RANGE = 30
_RECENT = 20  # statements whose registers are offered first
_DATA = {".b8", ".b16", ".b32", ".b64"}
_ONLY_IN_BODY = {".reg", ".param", ".local", ".loc", ".branchtargets", ".calltargets", ".callprototype"}
_LISTED = {".branchtargets": "label", ".calltargets": "function", ".alias": "function"}
_IN_BOTH = {".global", ".const", ".shared", ".pragma"}

Category = Literal["opcode", "modifier", "type", "directive", "value", "name"]


class Offer(NamedTuple):
    text: str
    category: Category
    meaning: str = ""  # Markdown
    kind: Kind | None = None  # of a name


class Offers(NamedTuple):
    replaces: int  # characters before the cursor
    offers: list[Offer]  # the likeliest first
    is_partial: bool = False  # typing on may bring up others


def platform(module: ParsedModule) -> tuple[tuple[int, int], isa.Target]:
    """A file that does not say is offered what a recent GPU has."""
    header = module.header
    return header.version or isa.LATEST_VERSION, header.target or isa.TARGETS["sm_90"]


def complete(cursor: Cursor) -> Offers:
    """Editors take Enter as choosing the first offer, so a word that is whole already must not change."""
    found = _offers(cursor)
    typed = cursor.word[len(cursor.word) - found.replaces :]
    whole = next((one for one in found.offers if one.text == typed), None)
    if whole is None:
        return found
    # A line often ends with a value or a directive, and there Enter must start a new line.
    others = [] if whole.category in ("value", "directive") else [one for one in found.offers if one != whole]
    return found._replace(offers=[whole, *others] if others else [])


def _offers(cursor: Cursor) -> Offers:
    word, tokens = cursor.word, cursor.after_guard
    last_dot = len(word) - word.rfind(".")
    if tokens is None:
        return _names(cursor, lambda described, _: is_predicate(described))
    if tokens and tokens[0] in _LISTED:
        return _names(cursor, lambda described, _: described.category == _LISTED[tokens[0]])
    if (tokens[0] if tokens else word).startswith(".") or cursor.context != "body":
        return _in_directive(cursor)
    if operand := cursor.operand:
        return _in_operand(cursor, operand)
    if tokens:
        return Offers(0, [])
    if "." not in word:
        opcodes = isa_help.opcodes(*platform(cursor.unit.module))
        return Offers(len(word), [Offer(one.word, "opcode", one.meaning) for one in opcodes])
    following = isa_help.next_words(word[:-last_dot], *platform(cursor.unit.module))
    offers = [
        Offer(one.word, "type" if one.word in isa.TYPE_BITS else "modifier", one.meaning)
        for one in sorted(following, key=lambda one: not one.is_required)
    ]
    return Offers(last_dot - 1, offers)


def _in_operand(cursor: Cursor, place: Operand) -> Offers:
    if not cursor.expects_name:
        return Offers(0, [])
    vector, dot, _ = cursor.word.partition(".")
    if dot and cursor.statement is not None and (name := resolve(cursor.unit, cursor.statement, vector)):
        described = name.symbol.kind
        axes = "xyzw"[: described.lanes] if described.category == "register" and described.lanes > 1 else ""
        component = kind("register", described.type, "reg")
        return Offers(len(cursor.word), [Offer(f"{vector}.{axis}", "name", kind=component) for axis in axes])
    if not lacks_brackets(place):
        return _names(cursor, partial(suits, cursor, place))
    inside = _names(cursor, partial(suits, cursor, place._replace(brackets="[", item=0)))
    return inside._replace(offers=[one._replace(text=f"[{one.text}]") for one in inside.offers])


def _is_misplaced(word: str, tokens: list[str]) -> bool:
    """The grammar takes any declaration anywhere, so that a check can say what is wrong with it."""
    is_parameter = tokens.count("(") > tokens.count(")")
    if word == ".ptr":
        return not is_parameter or ".entry" not in tokens
    if word in TUNINGS:
        return TUNINGS[word].is_for_kernel != (".entry" in tokens) or word in tokens
    declaration = takewhile(lambda token: token not in "(,", reversed(tokens))
    if word in SPACES and not SPACES.isdisjoint(declaration):
        return True
    if word in SPACES and is_parameter:
        return word != ".param" and (word != ".reg" or ".entry" in tokens)
    return word in _ONLY_IN_BODY and not is_parameter


def _directive(word: str) -> Offer:
    description = isa_help.describe_directive(word)
    return Offer(word, "directive", description.summary if description else "")


def _values(cursor: Cursor, texts: Iterable[str]) -> Offers:
    return Offers(len(cursor.word), [Offer(text, "value") for text in texts])


def _in_directive(cursor: Cursor) -> Offers:
    *finished, typed = cursor.word.split(".")
    tokens = [*cursor.tokens, *(f".{word}" for word in finished[1:])]
    version, target = platform(cursor.unit.module)
    if tokens[:1] == [".target"]:
        targets = [one.name for one in reversed(isa.TARGETS.values()) if one.version <= version]
        return _values(cursor, isa.TARGET_OPTIONS if tokens[1:] else targets)
    if cursor.tokens == [".version"]:
        return _values(cursor, (f"{major}.{minor}" for major, minor in sorted(isa.VERSIONS, reverse=True)))
    state, taken = run(start(), list(map(terminal, tokens)))
    if taken < len(tokens) or (cursor.word and finished[:1] != [""]):
        return Offers(0, [])
    words = {word for word in state.expected if word[0] == "." and word != "..."}
    if tokens:
        words = {word for word in words if not _is_misplaced(word, tokens)}
    elif cursor.context == "module":
        words -= _ONLY_IN_BODY | _DATA
    else:
        words = _DATA if cursor.context == "section" else _ONLY_IN_BODY | _IN_BOTH
    offers = [_directive(word) for word in sorted(words) if is_open(gate_of(word), version, target)]
    if tokens[-1:] == [".ptr"]:
        offers += map(_directive, (".const", ".global", ".local", ".shared"))
    elif DOTTED in state.expected and tokens[0] != ".section" and tokens[-1][1:] not in isa.TYPE_BITS:
        types = ("v2", "v4", *sorted(isa.REGISTER_TYPES if ".reg" in tokens else isa.VARIABLE_TYPES))
        offers = [*(Offer(f".{name}", "type", isa_help.meaning("", name)) for name in types), *offers]
    return Offers(len(typed) + bool(finished), offers)


def _members(symbol: Symbol, typed: str) -> Iterator[str]:
    """A range may hold a million registers, so only the first that go on from the typed digits."""
    digits = typed.removeprefix(symbol.name)
    if symbol.size is None or not digits.isascii() or not digits.isdigit() or len(digits) > 18:
        return islice(symbol.names, _PER_RANGE)
    endings = ("", *map(str, range(10)), *(f"{number:02}" for number in range(_PER_RANGE)))
    return (name for ending in endings if symbol.covers(name := typed + ending))


def _visible(
    cursor: Cursor, index: int, is_wanted: Callable[[str, Kind], bool]
) -> Iterator[tuple[str, Kind]]:
    unit, typed = cursor.unit, cursor.word
    for statement in reversed(unit.statements[max(index - _RECENT, 0) : index]):
        for word in statement.words if statement.shape.kind == "instruction" else ():
            if (name := resolve(unit, index, word)) and is_wanted(word, name.symbol.kind):
                yield word, name.symbol.kind
    braces = (scope for scope in unit.scope_of(index).outwards() if scope.parent)
    owners: list[Scope | ParsedModule] = [*braces, unit.module]
    for owner in owners:
        for symbol in (*owner.ranges.values(), *owner.names.values()):
            stem = symbol.name if symbol.size is None or not typed.startswith(symbol.name) else typed
            if is_wanted(stem, symbol.kind):
                members = _members(symbol, typed)
                yield from ((name, symbol.kind) for name in members if unit.lookup(name, index) == symbol)


def _names(cursor: Cursor, accepts: Callable[[Kind, str], bool]) -> Offers:
    if cursor.statement is None:
        return Offers(0, [])
    typed = cursor.word.lower()
    is_accepted = cache(accepts)

    def is_wanted(name: str, described: Kind) -> bool:
        return is_accepted(described, "") and typed in name.lower()

    found: dict[str, Offer] = {}
    for name, described in _visible(cursor, cursor.statement, is_wanted):
        found.setdefault(name, Offer(name, "name", kind=described))
        if len(found) == MOST_NAMES:
            break
    for name in isa.SPECIAL_NAMES:
        special = isa.special(name)
        # Numbered ones, such as the 32 `%envreg`, would crowd out the rest.
        is_asked_for = typed in name and (len(typed) > 2 or not name.startswith(("%envreg", "%pm")))
        if not special or not is_asked_for or name.endswith(".w") or not accepts(kind("special"), name):
            continue
        if is_open(special.gate, *platform(cursor.unit.module)):
            found[name] = Offer(name, "name", special.summary, kind("special", special.type))
    # A register may hold the address of a function or a parameter, but most code names them.
    decoded = cursor.operand.decoded if cursor.operand else isa.decode("")
    names_first = decoded.effects.calls or "param" in decoded.modifiers
    offers = sorted(found.values(), key=lambda one: names_first and (one.kind or UNKNOWN).space == "reg")
    return Offers(len(typed), offers, is_partial=True)
