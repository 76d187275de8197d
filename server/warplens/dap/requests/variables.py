"""The Variables pane."""

from typing import Any

import msgspec

from ptxsim.debug.inspection.variables import MOST_UNPAGED, Item, groups
from warplens.dap import messages
from warplens.dap.adapter import Adapter, Body, handles

_HINTS = {"Variables": "locals", "Registers": "registers", "Parameters": "arguments"}


def _is_indexed(item: Item) -> bool:
    """Clients ask for indexed children a page at a time."""
    return item.length > (MOST_UNPAGED if item.bound is None or item.fields else 0)


def _variable(adapter: Adapter, item: Item) -> messages.Variable:
    address = item.address
    return messages.Variable(
        item.name,
        item.value,
        adapter.items.add(item) if item.length else 0,
        item.type or None,
        item.expression or None,
        item.length if _is_indexed(item) else None,
        None if address is None else hex(address),
    )


def described(adapter: Adapter, item: Item) -> dict[str, Any]:
    """The body of a response about one value."""
    body: dict[str, Any] = msgspec.to_builtins(_variable(adapter, item))
    return {key: content for key, content in body.items() if key not in ("name", "evaluateName")}


def _scope(adapter: Adapter, group: Item) -> messages.Scope:
    count, hint = group.length if _is_indexed(group) else None, _HINTS.get(group.name)
    return messages.Scope(group.name, adapter.items.add(group), False, hint, count)


@handles("scopes")
def scopes(adapter: Adapter, arguments: messages.Scopes) -> Body:
    return {"scopes": [_scope(adapter, group) for group in groups(adapter.scope(arguments.frame_id))]}


@handles("variables")
def variables(adapter: Adapter, arguments: messages.Variables) -> Body:
    item = adapter.items[arguments.variables_reference].with_hex(adapter.as_hex(arguments))
    if arguments.filter and (arguments.filter == "indexed") != _is_indexed(item):
        return {"variables": []}
    children = item.children(arguments.start, arguments.count or None)
    return {"variables": [_variable(adapter, child) for child in children]}


def _set(adapter: Adapter, item: Item, value: str) -> Body:
    adapter.session.assign(item.scope, item.bound, value)
    adapter.values_changed()
    return described(adapter, item)


@handles("setVariable")
def set_variable(adapter: Adapter, arguments: messages.SetVariable) -> Body:
    parent = adapter.items[arguments.variables_reference].with_hex(adapter.as_hex(arguments))
    return _set(adapter, parent.child_named(arguments.name), arguments.value)


@handles("setExpression")
def set_expression(adapter: Adapter, arguments: messages.SetExpression) -> Body:
    item = Item.of(adapter.scope(arguments.frame_id), arguments.expression)
    return _set(adapter, item.with_hex(adapter.as_hex(arguments)), arguments.value)
