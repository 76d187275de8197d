"""Making one module of PTX out of several, or out of a part of one, with its debug information intact."""

import re
from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from ptxsim.report import LaunchError
from ptxsim.sources.binaries import debug_info
from ptxsim.sources.binaries.items import Item, items_of, names_in

_HEADER = ("version", "target", "address_size")
_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d+)([af]?)")


def link(modules: Sequence[str]) -> str:
    """As nvlink does. What no module defines stays `.extern`, since the device supplies such as `vprintf`."""
    return _combined(modules, shares_names=True)


def join(modules: Sequence[str]) -> str:
    """For modules that are each complete. A name that an earlier one has used gets a suffix."""
    return _combined(modules, shares_names=False)


def only(module: str, kernel: str) -> str:
    """A kernel, with all that it refers to."""
    items, reached, unvisited = [*items_of(module)], {kernel}, [kernel]
    uses: dict[str, set[str]] = {}
    for item in items:
        names = names_in(item.text) if item.name or item.kind == "alias" else []
        uses.setdefault(item.name or "".join(names[:1]), set()).update(names)
    while unvisited:
        found = uses.get(unvisited.pop(), set()) - reached
        reached |= found
        unvisited += found
    aliases = (item for item in items if item.kind == "alias" and names_in(item.text)[0] not in reached)
    dropped = {*aliases, *(item for item in items if item.name and item.name not in reached)}
    return _text([item for item in items if item not in dropped])


def _text(items: list[Item]) -> str:
    items = debug_info.without_lost_addresses(items)
    return "".join("\n" * item.rest.startswith("{") + item.text + "\n" for item in items)


def _combined(texts: Sequence[str], shares_names: bool) -> str:
    if len(texts) == 1:
        return texts[0]
    modules = _with_private_names_apart([[*items_of(text)] for text in texts], shares_names)
    items = debug_info.merged(modules)
    declared: dict[str, list[Item]] = {}
    for item in items:
        declared.setdefault(item.name, []).append(item)
    others = [item for item in declared.pop("", []) if item.kind not in _HEADER]
    chosen = {name: _chosen(candidates) for name, candidates in declared.items()}
    functions = [item for item in chosen.values() if item.is_function]
    # A name must be declared before it is used, and a variable may hold a function's address.
    used = {name for item in chosen.values() for name in names_in(item.rest)}
    used |= {name for item in others for name in names_in(item.head)}
    prototypes = [replace(item, rest=";") for item in functions if item.name in used]
    variables = _in_order_of_use({name: item for name, item in chosen.items() if not item.is_function})
    bodies = [item for item in functions if item.is_definition]
    return _header(items) + _text([*prototypes, *variables, *bodies, *others])


def _with_private_names_apart(modules: list[list[Item]], shares_names: bool) -> list[list[Item]]:
    def is_public(item: Item) -> bool:
        if item.kind == "shared" and item.head.rstrip().endswith("[]"):
            return False  # all of these start at the same address, but each has its own alignment
        return bool(item.linkage) if shares_names else item.linkage == "extern"

    publics = [{item.name for item in items if is_public(item)} for items in modules]
    taken, result = set().union(*publics), []
    for number, (items, public) in enumerate(zip(modules, publics, strict=True), 1):
        # Debug sections refer to the labels and variables inside functions, so those are module-wide too.
        mentioned = {name for item in items if item.kind == "section" for name in names_in(item.rest)}
        private = ({item.name for item in items if item.name} | mentioned) - public
        new_names = {}
        for name in sorted(private & taken):
            new_names[name] = name
            while new_names[name] in taken or new_names[name] in private:
                new_names[name] += f"$m{number}"
        taken |= private | {*new_names.values()}
        result.append([item.renamed(new_names) if item.kind not in _HEADER else item for item in items])
    return result


def _chosen(candidates: list[Item]) -> Item:
    """Of weak definitions the last, since that is the one whose DWARF a reader keeps."""
    definitions = [item for item in candidates if item.is_definition]
    strong = [item for item in definitions if item.linkage not in ("weak", "common")]
    if len(strong) > 1:
        raise LaunchError(f"the modules cannot be linked: more than one defines `{strong[0].name}`")
    return (strong or definitions or candidates)[-1]


def _in_order_of_use(variables: dict[str, Item]) -> list[Item]:
    uses = {
        name: [one for one in names_in(item.rest) if one in variables] for name, item in variables.items()
    }
    try:
        order = TopologicalSorter({name: [one for one in used if one != name] for name, used in uses.items()})
        return [variables[name] for name in order.static_order()]
    except CycleError as error:
        names = " and ".join(f"`{name}`" for name in error.args[1][1:])
        raise LaunchError(f"the modules cannot be linked: {names} hold each other's addresses") from None


def _header(items: list[Item]) -> str:
    versions, targets, sizes = (" ".join(i.head for i in items if i.kind == kind) for kind in _HEADER)
    version = max(re.findall(r"(\d+)\.(\d+)", versions), key=lambda parts: [*map(int, parts)], default=None)
    target = max(_ARCHITECTURE.findall(targets), key=lambda parts: (int(parts[0]), parts[1]), default=None)
    if not version or not target or "32" in sizes:
        raise LaunchError("the modules cannot be linked without `.version`, `.target` and 64-bit addresses")
    debug = ", debug" * ("debug" in targets)
    return f".version {'.'.join(version)}\n.target sm_{''.join(target)}{debug}\n.address_size 64\n\n"
