"""The LALR tables that Lark builds from `ptx.lark`, cached so that most runs never import Lark."""

import json
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ptxsim.cache import Cache

END = "$END"
_GRAMMAR = Path(__file__).with_name("ptx.lark")


class Tables(NamedTuple):
    # Per state and symbol: the state to shift to, or the complement of the rule to reduce by.
    actions: list[dict[str, int]]
    # Name, length, and whether a lone child stands for the rule, as Lark's `?` says.
    rules: list[tuple[str, int, bool]]
    start: int
    accept: int


@cache
def tables() -> Tables:
    grammar = _GRAMMAR.read_bytes()
    kept = Cache("grammar", f"{zlib.crc32(grammar + Path(__file__).read_bytes()):08x}")
    if content := kept.read("tables.json"):
        return Tables(*json.loads(content))
    built = _build(grammar.decode())
    kept.write("tables.json", json.dumps(built).encode())
    return built


def _build(grammar: str) -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    parser = Lark(grammar, parser="lalr", lexer="basic", keep_all_tokens=True)
    table = parser.parse_interactive("").parser_state.parse_conf.parse_table
    spelling = {terminal.name: terminal.pattern.value for terminal in parser.terminals}
    numbers = {rule: number for number, rule in enumerate(parser.rules)}
    actions = [
        {
            spelling.get(symbol, symbol): argument if action is Shift else ~numbers[argument]
            for symbol, (action, argument) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    rules = [(str(rule.origin.name), len(rule.expansion), rule.options.expand1) for rule in parser.rules]
    return Tables(actions, rules, table.start_states["start"], table.end_states["start"])
