"""Where a variable of a `-G` build is at each instruction."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from ptxsim.debug.inspection.cpp_types import plain, scalar_type
from ptxsim.program.blocks import falls_through, successors
from ptxsim.program.model import Address, Register, Variable
from ptxsim.program.registers import RegisterUses
from ptxsim.sources.dwarf import AT_ADDRESS, IN_REGISTER, PLUS, Cursor, Die
from ptxsim.sources.inlining import Scopes


class Location(NamedTuple):
    name: str  # of a register or a variable of the PTX; empty for any other kind of place
    offset: int | None = None  # None for a register


class RegisterAccess(NamedTuple):
    """An instruction that reads or writes a register, or a variable that moves between registers."""

    number: int
    is_write: bool
    before: str  # the register that has the value beforehand; empty if none has
    after: str


Copies = frozenset[Location] | None  # None until the variable is assigned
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


class VariableFlow:
    """Follows a function's variables from register to register."""

    def __init__(self, scopes: Scopes) -> None:
        self._scopes, instructions = scopes, scopes.instructions
        self._successors = [successors(instructions, number) for number in range(len(instructions))]
        self._written = [
            frozenset(Location(register.name) for register in one.writes) for one in instructions
        ]
        self._copied: dict[int, Location] = {}  # what a move, or a load of a parameter, takes
        for number, one in enumerate(instructions):
            match one.operands if not one.guard and not one.opcode.effects.collective else ():
                case [Register(), Register() as source] if one.opcode.effects.copies:
                    self._copied[number] = Location(source.name)
                case [Register(), Address(Variable(space="param") as source, offset)]:
                    self._copied[number] = Location(source.name, offset)
        self._first_copies = {source: number for number, source in reversed(self._copied.items())}
        # Only branches lead to these.
        self._heads = {number + 1 for number, one in enumerate(instructions) if not falls_through(one)}
        numbered = reversed([*enumerate(self._written)])
        self._first_writes = {location: number for number, written in numbered for location in written}
        self._assignments, self._copies = cache(self._read_assignments), lru_cache(256)(self._follow)

    @cached_property
    def variables(self) -> dict[Die, Die]:
        """Each one's scope, inlined calls' too."""
        found: dict[Die, Die] = {}
        unvisited = self._scopes.of_frame(0, 1)[:1]
        for scope in unvisited:
            unvisited += (inner for inner in scope.children if inner.tag in ("block", "inlined"))
            found |= {one: scope for one in scope.children if one.tag in ("parameter", "variable")}
        return found

    @cached_property
    def _owners(self) -> dict[Location, set[Die]]:
        owners = defaultdict(set)
        for variable in self.variables:
            for location in self._assignments(variable).values():
                owners[location].add(variable)
        return owners

    def _read_assignments(self, variable: Die) -> dict[int, Location]:
        """Each new location of a variable, by the first instruction that has it."""
        place = variable.get("location", b"")
        if not isinstance(place, bytes):
            return self._read_list(place)
        location = _decoded(self._scopes.dwarf.cursor(place))
        if (
            location in self._first_copies
            and location.offset == 0
            and scalar_type(plain(variable.get("type")))
        ):
            # A kernel loads a parameter once, and from then on reads only the register.
            (register,) = self._written[self._first_copies[location]]
            return {0: location, self._first_copies[location] + 1: register}
        return {self._first_writes.get(location, -1) + 1: location}

    def _read_list(self, offset: int) -> dict[int, Location]:
        labels, found, ends = self._scopes.labels, {}, {}
        for start, end, cursor in self._scopes.dwarf.locations(offset):
            if start not in labels:  # edited away, so that an assignment would be missed
                return {}
            number, location = labels[start], _decoded(cursor)
            # nvcc may name a register early, as it does a parameter's.
            written = self._first_writes.get(location, -1) + 1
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

    def _edges(self, variable: Die, number: int, copies: Copies) -> Iterator[tuple[int, Copies, bool]]:
        """Where an instruction leads, the copies there, and whether the variable has been assigned."""
        written = self._written[number]
        # After `b = a` the new register is b's, and no copy of a.
        is_copy = copies and self._copied.get(number) in copies
        if copies and is_copy and all(variable in self._owners.get(one, [variable]) for one in written):
            copies |= written
        elif copies and not copies.isdisjoint(written):
            copies -= written
        for target in self._successors[number]:
            named = self._assignments(variable).get(target)
            if named and (target == number + 1 or target in self._heads) and named not in (copies or ()):
                yield target, frozenset([named]), True
            else:
                yield target, copies, False

    def _follow(self, variable: Die) -> dict[int, Copies]:
        """The copies of a variable at each instruction of its scope.

        nvcc's list goes by the order of the text, and so is wrong on the far side of a branch. This takes
        the start of each entry, and follows the value from there through branches and copies.
        """
        scope = self._scopes.span(self.variables.get(variable, Die()))
        unvisited = [max(min([scope.start, *self._assignments(variable)]) - 1, 0)]
        copies: dict[int, Copies] = {unvisited[0]: None}
        while unvisited:
            if (number := heappop(unvisited)) >= scope.stop:
                continue
            for target, after, _ in self._edges(variable, number, copies[number]):
                known = copies.get(target)
                common = after if known is None else known if after is None else known & after
                if target not in copies or common != known:
                    copies[target] = common
                    heappush(unvisited, target)
        return copies

    def location(self, variable: Die, number: int) -> Location:
        """Where to read a variable in front of an instruction."""
        assignments = self._assignments(variable)
        start = max((start for start in assignments if start <= number), default=None)
        named = _NOWHERE if start is None else assignments[start]
        if isinstance(variable.get("location", b""), bytes):
            return named
        copies = self._copies(variable).get(number) or {_NOWHERE}
        return named if named in copies else min(copies, key=str)

    def registers(self, variable: Die, number: int) -> set[str]:
        """All that hold a variable in front of an instruction. The code may go on to read any."""
        copies = {self.location(variable, number), *(self._copies(variable).get(number) or ())}
        return {name for name, offset in copies if name and offset is None}

    def sharing(self, variable: Die, number: int) -> list[Die]:
        """The other variables that are in one of its registers."""
        own = self.registers(variable, number)
        others = {one for name in own for one in self._owners.get(Location(name), ())} - {variable}
        in_scope = (one for one in others if number in self._scopes.span(self.variables[one]))
        return [one for one in in_scope if own & self.registers(one, number)]

    def accesses(self, variable: Die, uses: RegisterUses) -> Iterator[RegisterAccess]:
        """Moving a variable to another of its registers is neither a read nor a write."""
        reads = {(use.number, one.name) for one, own in uses.of.items() for use in own if not use.is_write}
        for number, copies in self._copies(variable).items():
            if number >= len(self._written):
                continue
            before = self.registers(variable, number)
            for target, _, is_assigned in self._edges(variable, number, copies):
                after = self.registers(variable, target)
                if is_assigned and after:
                    yield RegisterAccess(number, True, min(before, default=""), min(after))
                elif not after > before:
                    read = (name for name in before if (number, name) in reads)
                    yield from (RegisterAccess(number, False, name, name) for name in read)


flow_of = lru_cache(maxsize=16)(VariableFlow)
