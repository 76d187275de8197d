"""Where a variable of a `-G` build is at each instruction."""

from bisect import bisect_left
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from ptxsim.analysis.program import Instruction, Register
from ptxsim.debug.listing import successors
from ptxsim.launch.dwarf import Cursor
from ptxsim.launch.scopes import Scopes

_ADDRESS, _PLUS, _REGISTER = 0x03, 0x23, 0x90  # DWARF's operations


class Location(NamedTuple):
    name: str  # of a register or a variable of the PTX; empty for any other kind of place
    offset: int | None = None  # None for a register


def decoded(cursor: Cursor) -> Location:
    operation, location = cursor.number(1), Location("")
    if operation == _REGISTER:  # whose number spells its name
        number = cursor.number()
        location = Location(number.to_bytes(-(-number.bit_length() // 8), "big").decode(errors="replace"))
    elif operation == _ADDRESS:
        symbol, step = cursor.symbol(), cursor.number(1)
        location = Location(symbol, cursor.number()) if step in (0, _PLUS) else location
    return Location("") if cursor else location


def _after(instruction: Instruction, holders: frozenset[Location]) -> frozenset[Location]:
    written = {Location(register.name) for register in instruction.writes}
    source = instruction.operands[-1] if instruction.opcode.name == "mov" and not instruction.guard else None
    is_copy = isinstance(source, Register) and len(written) == 1 and Location(source.name) in holders
    return holders | written if is_copy else holders - written


def _assignments(scopes: Scopes, offset: int) -> dict[int, Location]:
    """Each new location, by the instruction that it follows."""
    instructions, found = scopes.instructions, {}
    for start, cursor in scopes.dwarf.locations(offset):
        number, location = scopes.labels.get(start, 0) - 1, decoded(cursor)
        if number < 0:  # a parameter, which is yet to be loaded
            loads = (
                at for at, one in enumerate(instructions) if location.name in (r.name for r in one.writes)
            )
            number = next(loads, 0)
        found[number] = location
    return found


@lru_cache(maxsize=256)
def followed(scopes: Scopes, offset: int, scope: range) -> dict[int, Location]:
    """Where a list of locations puts its variable, at the instructions of its scope that have it.

    nvcc's list goes by the order of the text, and so is wrong on the far side of a branch. This takes only
    the start of each entry, and follows the value from there through branches and copies.
    """
    assignments = _assignments(scopes, offset)
    unvisited = [min([scope.start, *assignments])]
    holders: dict[int, frozenset[Location] | None] = {unvisited[0]: None}  # None until it is assigned
    while unvisited:
        if (number := heappop(unvisited)) >= scope.stop:
            continue
        before = holders[number]
        after = before and _after(scopes.instructions[number], before)
        if number in assignments and assignments[number] not in (after or ()):
            after = frozenset([assignments[number]])
        for target in successors(scopes.instructions, number):
            known = holders.get(target)
            common = after if known is None else known if after is None else known & after
            if target not in holders or common != known:
                holders[target] = common
                heappush(unvisited, target)
    # Of several copies, the one that was last named is the likeliest to be read.
    starts = sorted(assignments)

    def best(number: int, copies: frozenset[Location]) -> Location:
        named = assignments[starts[max(bisect_left(starts, number) - 1, 0)]]
        return named if named in copies else min(copies, key=str)

    return {number: best(number, copies) for number, copies in holders.items() if copies}
