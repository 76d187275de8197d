"""Where a variable of a `-G` build is at each instruction."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from ptxsim.analysis.program import Instruction, Register
from ptxsim.debug.listing import falls_through, successors
from ptxsim.launch.dwarf import AT_ADDRESS, IN_REGISTER, PLUS, Cursor, Entry
from ptxsim.launch.scopes import Scopes


class Location(NamedTuple):
    name: str  # of a register or a variable of the PTX; empty for any other kind of place
    offset: int | None = None  # None for a register


_NOWHERE = Location("")


def _decoded(cursor: Cursor) -> Location:
    operation, location = cursor.number(1), _NOWHERE
    if operation == IN_REGISTER:  # whose number spells its name
        number = cursor.number()
        location = Location(number.to_bytes(-(-number.bit_length() // 8), "big").decode(errors="replace"))
    elif operation == AT_ADDRESS:
        symbol, step = cursor.symbol(), cursor.number(1)
        location = Location(symbol, cursor.number()) if step in (0, PLUS) else location
    return _NOWHERE if cursor else location


def _written(instruction: Instruction) -> set[Location]:
    return {Location(register.name) for register in instruction.writes}


def _after(instruction: Instruction, holders: frozenset[Location]) -> frozenset[Location]:
    written = _written(instruction)
    source = instruction.operands[-1] if instruction.opcode.name == "mov" and not instruction.guard else None
    is_copy = isinstance(source, Register) and len(written) == 1 and Location(source.name) in holders
    return holders | written if is_copy else holders - written


def _starts_block(instructions: Sequence[Instruction], number: int) -> bool:
    """Whether only branches lead to it."""
    return not falls_through(instructions[number - 1])


@lru_cache(maxsize=16)
def _first_writes(scopes: Scopes) -> dict[Location, int]:
    numbered = reversed([*enumerate(scopes.instructions)])
    return {location: number for number, one in numbered for location in _written(one)}


def _assignments(scopes: Scopes, offset: int) -> dict[int, Location]:
    """Each new location, by the first instruction that has it."""
    instructions, found, ends = scopes.instructions, {}, {}
    for start, end, cursor in scopes.dwarf.locations(offset):
        if start not in scopes.labels:  # edited away, so that an assignment would be missed
            return {}
        number, location = scopes.labels[start], _decoded(cursor)
        # nvcc may name a register early, as it does a parameter's.
        written = _first_writes(scopes).get(location, -1) + 1
        if number < written and all(map(falls_through, instructions[number : written - 1])):
            found[number], number = _NOWHERE, written
        found[number] = ends[scopes.labels.get(end, 0)] = location
    # An entry that ends for no other reason marks a new value that the compiler has not kept.
    lost = (
        number
        for number, location in ends.items()
        if number
        and not _starts_block(instructions, number)
        and location not in _written(instructions[number - 1])
    )
    return dict.fromkeys(lost, _NOWHERE) | found


@lru_cache(maxsize=256)
def _followed(scopes: Scopes, offset: int, scope: range) -> dict[int, Location]:
    """Where a list of locations puts its variable, at the instructions of its scope that have it.

    nvcc's list goes by the order of the text, and so is wrong on the far side of a branch. This takes
    the start of each entry, and follows the value from there through branches and copies.
    """
    instructions, assignments = scopes.instructions, _assignments(scopes, offset)
    unvisited = [max(min([scope.start, *assignments]) - 1, 0)]
    holders: dict[int, frozenset[Location] | None] = {unvisited[0]: None}  # None until it is assigned
    while unvisited:
        if (number := heappop(unvisited)) >= scope.stop:
            continue
        before = holders[number]
        left = before and _after(instructions[number], before)
        for target in successors(instructions, number):
            after, named = left, assignments.get(target)
            is_for_this_way = target == number + 1 or _starts_block(instructions, target)
            if named and is_for_this_way and named not in (left or ()):
                after = frozenset([named])
            known = holders.get(target)
            common = after if known is None else known if after is None else known & after
            if target not in holders or common != known:
                holders[target] = common
                heappush(unvisited, target)
    # Of several copies, the one that was last named is the likeliest to be read.
    starts = sorted(assignments)

    def best(number: int, copies: frozenset[Location]) -> Location:
        named = assignments[starts[max(bisect_right(starts, number) - 1, 0)]]
        return named if named in copies else min(copies, key=str)

    return {number: best(number, copies) for number, copies in holders.items() if copies}


def location_of(scopes: Scopes, variable: Entry, scope: Entry, number: int) -> Location:
    place = variable.get("location", b"")
    if isinstance(place, int):
        return _followed(scopes, place, scopes.span(scope)).get(number, _NOWHERE)
    location = _decoded(scopes.dwarf.cursor(place))
    return location if number > _first_writes(scopes).get(location, -1) else _NOWHERE
