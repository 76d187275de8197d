"""The syntax tree of one statement. Its leaves are token numbers, so statements of one shape share it."""

from typing import NamedTuple


class Node(NamedTuple):
    rule: str  # as named in ptx.lark
    children: tuple["Node", ...]
    leaves: tuple[int, ...]  # the tokens that belong to no child
    first: int
    stop: int

    def find(self, rule: str) -> "Node | None":
        return next((child for child in self.children if child.rule == rule), None)

    def find_all(self, rule: str) -> list["Node"]:
        return [child for child in self.children if child.rule == rule]
