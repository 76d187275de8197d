"""PTX versions, targets, and the gates that tie a feature to them.

A gate is text. `7.0/sm_80` asks for that version and that target, or later ones. `sm_90a+sm_100f` asks for
one of these: exactly `sm_90a`, or an `a` or `f` target of `sm_100f`'s family from there on. `<6.4` and
`<sm_70` are upper bounds, and `;` separates alternatives.
"""

from functools import cache, lru_cache
from typing import NamedTuple

Version = tuple[int, int]

LATEST_VERSION = (9, 5)
_PREVIEW = (5, 1)  # never published; ptxas gives it the features of 6.0
_LAST_MINOR = {1: 5, 2: 3, 3: 2, 4: 3, 5: 1, 6: 5, 7: 8, 8: 8, 9: 5}
VERSIONS = tuple((major, minor) for major, last in _LAST_MINOR.items() for minor in range(last + 1))


class Target(NamedTuple):
    name: str
    number: int
    suffix: str  # "a" unlocks the features of one architecture, "f" those of its family
    version: Version  # the first that knows it

    @property
    def rank(self) -> int:
        """The number to compare by: sm_101 was renamed sm_110."""
        return 110 if self.number == 101 else self.number


def _version(text: str) -> Version:
    major, minor = text.split(".")
    return int(major), int(minor)


_FIRST_VERSIONS = """
    10:1.0 11:1.0 12:1.2 13:1.2 20:2.0 21:2.0 30:3.0 32:4.0 35:3.1 37:4.1 50:4.0 52:4.1 53:4.2
    60:5.0 61:5.0 62:5.0 70:5.1 72:6.1 75:6.3 80:7.0 86:7.1 87:7.4 88:9.0 89:7.8 90:7.8 90a:8.0
    100:8.6 100f:8.8 100a:8.6 101:8.6 101f:8.8 101a:8.6 103:8.8 103f:8.8 103a:8.8 107:9.4 107f:9.4 107a:9.4
    110:9.0 110f:9.0 110a:9.0 120:8.7 120f:8.8 120a:8.7 121:8.8 121f:8.8 121a:8.8
"""
TARGETS = {
    f"sm_{name}": Target(f"sm_{name}", int(name.rstrip("af")), name.lstrip("0123456789"), _version(first))
    for name, first in (item.split(":") for item in _FIRST_VERSIONS.split())
}
TARGET_OPTIONS = {
    "texmode_unified": (1, 5),
    "texmode_independent": (1, 5),
    "debug": (3, 0),
    "map_f64_to_f32": (1, 0),
}


def target(name: str) -> Target | None:
    return TARGETS.get(name.replace("compute_", "sm_"))


class Requirement(NamedTuple):
    feature: str  # as a message names it
    gate: str


class Unmet(NamedTuple):
    code: str
    message: str
    version: Version | None = None
    target: str | None = None


def _provides(have: Target, name: str) -> bool:
    need = TARGETS[name]
    if need.suffix == "a":
        return have.suffix == "a" and have.rank == need.rank
    if need.suffix == "f":
        return bool(have.suffix) and have.rank // 10 == need.rank // 10 and have.rank >= need.rank
    return have.rank >= need.rank


def _holds(term: str, version: Version, have: Target) -> bool:
    if term.startswith("<"):
        return not _holds(term[1:], version, have)
    if term.startswith("sm_"):
        return any(_provides(have, name) for name in term.split("+"))
    return ((6, 0) if version == _PREVIEW else version) >= _version(term)


@cache
def is_open(gate: str, version: Version, have: Target) -> bool:
    ways = gate.split(";")
    return not gate or any(all(_holds(term, version, have) for term in way.split("/")) for way in ways)


def first_version(gates: tuple[str, ...], have: Target, start: Version = (1, 0)) -> Version | None:
    """The first version from `start` on in which all the gates are open on a target."""
    versions = (start, *(version for version in VERSIONS if version > start and version != _PREVIEW))
    return next((v for v in versions if all(is_open(gate, v, have) for gate in gates)), None)


def version_text(version: Version) -> str:
    return "{}.{}".format(*version)


def _needed_targets(gate: str) -> str:
    terms = [term for way in gate.split(";") for term in way.split("/") if term.startswith("sm_")]
    names = terms[0].split("+")
    return " or ".join(name if TARGETS[name].suffix else f"{name} or later" for name in names)


@lru_cache(maxsize=8192)
def unmet(requirements: tuple[Requirement, ...], version: Version, have: Target) -> tuple[Unmet, ...]:
    """What keeps an instruction from a file: at most its version and its target, each with the cure."""
    closed = [need for need in requirements if not is_open(need.gate, version, have)]
    if not closed:
        return ()
    gates = tuple(need.gate for need in requirements)
    # Moving to another target is no cure for a feature that was withdrawn.
    later = sorted(
        (t for t in TARGETS.values() if t.rank >= have.rank and t.number != 101),
        key=lambda t: (t.rank, max(t.version, version)),
    )
    earlier = [t for t in TARGETS.values() if t.suffix and t.rank < have.rank and t.number != 101]
    for candidate in (have, *later, *reversed(earlier)):
        if (needed := first_version(gates, candidate, version)) is not None:
            break
    else:
        gone = next((need for need in closed if "<" in need.gate), closed[0])
        where = f"PTX {version_text(version)} for {have.name}"
        if "<" in gone.gate:
            return (Unmet("removed", f"{gone.feature} is no longer part of {where}"),)
        return (Unmet("target-too-old", f"{gone.feature} is not part of {where}"),)

    found = []
    if candidate != have:
        blocked = (need for need in closed if first_version((need.gate,), have, version) is None)
        need = max(blocked, key=lambda need: _lowest_rank(need.gate), default=closed[0])
        wanted = _needed_targets(need.gate) if "sm_" in need.gate.replace("<sm_", "") else candidate.name
        message = f"{need.feature} needs {wanted}, but the file's target is {have.name}"
        found.append(Unmet("target-too-old", message, target=candidate.name))
    if needed > version:
        need = max(closed, key=lambda need: first_version((need.gate,), candidate, version) or version)
        wanted, given = version_text(needed), version_text(version)
        message = f"{need.feature} needs PTX {wanted}, but the file's version is {given}"
        found.append(Unmet("version-too-old", message, version=needed))
    return tuple(found)


def _lowest_rank(gate: str) -> int:
    return min((t.rank for t in TARGETS.values() if first_version((gate,), t) is not None), default=0)
