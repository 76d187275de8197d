"""Walks over a directed graph, without recursion: generated PTX nests deeply."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def postorder(root: Node, edges: Callable[[Node], Iterable[Node]], seen: set[Node]) -> list[Node]:
    """What `root` reaches without passing through `seen`, to which it is added."""
    order, stack = [], [(root, iter(edges(root)))]
    seen.add(root)
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(edges(node))))
                break
        else:
            order.append(stack.pop()[0])
    return order


def reachable(
    roots: Iterable[Node],
    edges: Mapping[Node, Iterable[Node]],
    may_enter: Callable[[Node], bool] = lambda _: True,
) -> list[Node]:
    """The roots and all that they lead to, the nearest first."""
    order = list(roots)
    seen = set(order)
    for node in order:
        for target in edges.get(node, ()):
            if target not in seen and may_enter(target):
                seen.add(target)
                order.append(target)
    return order


def components(nodes: Sequence[Node], edges: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """Groups of nodes that all reach each other, given the nodes in postorder.

    Edges lead only to later groups. Each group ends with the node by which the walk entered it.
    """
    sources: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for target in edges(node):
            if target in sources:
                sources[target].append(node)
    seen: set[Node] = set()
    return [postorder(node, sources.__getitem__, seen) for node in reversed(nodes) if node not in seen]
