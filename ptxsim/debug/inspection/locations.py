"""Where a variable of a `-G` build is at each instruction."""

from functools import cache, lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from ptxsim.debug.listing import successors
from ptxsim.program.blocks import falls_through
from ptxsim.program.model import Register
from ptxsim.sources.dwarf import AT_ADDRESS, IN_REGISTER, PLUS, Cursor, Die
from ptxsim.sources.inlining import Scopes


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


class _Flow:
    """What following any variable needs to know of a function's instructions."""

    def __init__(self, scopes: Scopes) -> None:
        self._scopes, instructions = scopes, scopes.instructions
        self._successors = [successors(instructions, number) for number in range(len(instructions))]
        self._written = [
            frozenset(Location(register.name) for register in one.writes) for one in instructions
        ]
        self._copied = {
            number: Location(source.name)
            for number, one in enumerate(instructions)
            if one.opcode.name == "mov" and not one.guard and len(one.writes) == 1
            if isinstance(source := one.operands[-1], Register)
        }
        # Only branches lead to these.
        self._heads = {number + 1 for number, one in enumerate(instructions) if not falls_through(one)}
        numbered = reversed([*enumerate(self._written)])
        self.first_writes = {location: number for number, written in numbered for location in written}
        self.assignments, self.holders = cache(self._assignments), lru_cache(256)(self._holders)

    def _assignments(self, offset: int) -> dict[int, Location]:
        """Each new location in a list, by the first instruction that has it."""
        labels, found, ends = self._scopes.labels, {}, {}
        for start, end, cursor in self._scopes.dwarf.locations(offset):
            if start not in labels:  # edited away, so that an assignment would be missed
                return {}
            number, location = labels[start], _decoded(cursor)
            # nvcc may name a register early, as it does a parameter's.
            written = self.first_writes.get(location, -1) + 1
            if number < written and self._heads.isdisjoint(range(number + 1, written)):
                found[number], number = _NOWHERE, written
            found[number] = ends[labels.get(end, 0)] = location
        # An entry that ends for no other reason marks a new value that the compiler has not kept.
        lost = (
            number
            for number, location in ends.items()
            if number and number not in self._heads and location not in self._written[number - 1]
        )
        return dict.fromkeys(lost, _NOWHERE) | found

    def _holders(self, offset: int, scope: range) -> dict[int, frozenset[Location] | None]:
        """The copies of a variable at each instruction of its scope. None until it is assigned.

        nvcc's list goes by the order of the text, and so is wrong on the far side of a branch. This takes
        the start of each entry, and follows the value from there through branches and copies.
        """
        assignments = self.assignments(offset)
        unvisited = [max(min([scope.start, *assignments]) - 1, 0)]
        holders: dict[int, frozenset[Location] | None] = {unvisited[0]: None}
        while unvisited:
            if (number := heappop(unvisited)) >= scope.stop:
                continue
            left, written = holders[number], self._written[number]
            if left and self._copied.get(number) in left:
                left |= written
            elif left and not left.isdisjoint(written):
                left -= written
            for target in self._successors[number]:
                after, named = left, assignments.get(target)
                if named and (target == number + 1 or target in self._heads) and named not in (left or ()):
                    after = frozenset([named])
                known = holders.get(target)
                common = after if known is None else known if after is None else known & after
                if target not in holders or common != known:
                    holders[target] = common
                    heappush(unvisited, target)
        return holders


_flow_of = lru_cache(maxsize=16)(_Flow)


def location_of(scopes: Scopes, variable: Die, scope: Die, number: int) -> Location:
    flow, place = _flow_of(scopes), variable.get("location", b"")
    if isinstance(place, bytes):
        location = _decoded(scopes.dwarf.cursor(place))
        return location if number > flow.first_writes.get(location, -1) else _NOWHERE
    copies, assignments = flow.holders(place, scopes.span(scope)).get(number), flow.assignments(place)
    if not copies:
        return _NOWHERE
    # Of several copies, the one that was last named is the likeliest to be read.
    named = assignments[max((start for start in assignments if start <= number), default=min(assignments))]
    return named if named in copies else min(copies, key=str)
