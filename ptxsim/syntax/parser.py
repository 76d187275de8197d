"""Runs the grammar's tables: once as a memoised recogniser, and once per shape to build the tree."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from ptxsim.syntax.grammar import END, tables
from ptxsim.syntax.tokens import BITS, DOTTED, FLOAT, INTEGER, LONG_LINE, NUMBERS, without_bank
from ptxsim.syntax.tree import Node

MAX_DEPTH = 200  # of the parser's stack; a bracket or prefix operator takes one or two entries

# Never taken for a modifier, so that `ret` with no semicolon does not swallow the next line.
_RESERVED = frozenset({".reg", ".loc", ".file", ".pragma", ".entry", ".func", ".visible", ".section"})
_LETTERS = {INTEGER: "i", FLOAT: "f", BITS: "f", "-": "-", ",": ",", "}": "}"}
_RUN = re.compile(r"(?<=,)-?([if])(?:,-?\1){3,1000}(?=[,}])")


def _action(state: int, symbol: str) -> int | None:
    """A dotted word is a keyword only where the grammar has a place for that keyword."""
    actions = tables().actions[state]
    action = actions.get(symbol)
    if action is None and symbol[0] == "." and len(symbol) > 1 and symbol not in _RESERVED:
        return actions.get(without_bank(symbol), actions.get(DOTTED))
    return action


class State(dict[str, "State | None"]):
    """A parser stack. `state[terminal]` is the state after it, or None where it cannot come next."""

    def __init__(self, stack: tuple[int, ...]) -> None:
        self.stack = stack
        self.is_complete = self._after(END) is not None
        self.is_closed = self.is_complete and tables().actions[stack[-1]].keys() == {END}

    def __missing__(self, symbol: str) -> "State | None":
        stack = self._after(symbol)
        state = self[symbol] = _state(stack) if stack and len(stack) <= MAX_DEPTH else None
        return state

    @cached_property
    def expected(self) -> frozenset[str]:
        """The terminals that can come next. One that is listed here and still refused nests too deep."""
        symbols = tables().actions[self.stack[-1]]
        rules = {name for name, _, _ in tables().rules}
        return frozenset(symbol for symbol in symbols if symbol not in rules and self._after(symbol)) - {END}

    def _after(self, symbol: str) -> tuple[int, ...] | None:
        actions, rules, _, accept = tables()
        stack = list(self.stack)
        while (action := _action(stack[-1], symbol)) is not None:
            if action >= 0:
                return (*stack, action)
            name, length, _ = rules[~action]
            del stack[len(stack) - length :]
            stack.append(actions[stack[-1]][name])
            if stack[-1] == accept:
                return tuple(stack)
        return None


_state = cache(State)


def start() -> State:
    return _state((tables().start,))


def run(state: State, terminals: Sequence[str], at: int = 0) -> tuple[State, int]:
    """Takes tokens for as long as they fit, and says where it stopped."""
    for index in range(at, len(terminals)):
        following = state[terminals[index]]
        if following is None:
            return state, index
        state = following
    return state, len(terminals)


def accepts(terminals: Sequence[str]) -> bool:
    state, stop = run(start(), terminals)
    return state.is_complete and stop == len(terminals)


def _with_runs(terminals: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Numbers them. A run of values in a table counts as one, even if its lines make it many tokens."""
    at = 0
    if len(terminals) > LONG_LINE and "=" in terminals:
        letters = "".join([_LETTERS.get(one, " ") for one in terminals])
        for found in _RUN.finditer(letters, terminals.index("=")):
            yield from enumerate([*terminals[at : found.start()], NUMBERS], at)
            at = found.end()
    yield from enumerate((*terminals[at:], END), at)


def parse(terminals: Sequence[str]) -> Node:
    """The tree of a statement that the recogniser has accepted."""
    actions, rules, first_state, accept = tables()
    states = [first_state]
    # Children and leaves wait in two flat lists, so a rule that is inlined (`_name`) costs nothing.
    nodes: list[Node] = []
    leaves: list[int] = []
    marks: list[tuple[int, int, int]] = []
    for index, symbol in _with_runs(terminals):
        while True:
            action = actions[states[-1]].get(symbol) or _action(states[-1], symbol)
            assert action is not None
            if action >= 0:
                break
            name, length, is_transparent = rules[~action]
            first_node, first_leaf, first = marks[-length]
            del states[-length:], marks[len(marks) - length + 1 :]
            if name[0] != "_" and not (is_transparent and length == 1):
                node = Node(name, tuple(nodes[first_node:]), tuple(leaves[first_leaf:]), first, index)
                del nodes[first_node:], leaves[first_leaf:]
                nodes.append(node)
            states.append(actions[states[-1]][name])
            if states[-1] == accept:
                return nodes[0]
        states.append(action)
        marks.append((len(nodes), len(leaves), index))
        leaves.append(index)
    raise AssertionError("the end of a statement is never shifted")
