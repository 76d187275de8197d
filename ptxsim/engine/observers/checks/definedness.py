"""Follows undefined values through registers and local memory, as a mask of lanes beside each.

Copying one is harmless. Branching on one, or using it as an address, is a finding.
"""

from functools import reduce
from operator import and_, or_

from ptxsim.engine.codegen.context import Context
from ptxsim.engine.codegen.hooks import Access, Landing, Site
from ptxsim.engine.native.flow import count_to, load, store, when
from ptxsim.engine.native.lanes import PRED, U32, U64, Value
from ptxsim.engine.observers.checks.log import note, note_origin
from ptxsim.engine.observers.checks.records import LaunchChecks, Symptom
from ptxsim.engine.semantics.collectives import shuffle_sources
from ptxsim.engine.state.records import ALL_LANES, COMPANION_SHIFT, ROW, Space
from ptxsim.engine.state.steps import Items, Operand, Reg, Sum, registers_in

SHUFFLED = len(Space)  # stands for the space, in the origin of a value from a lane that took no part


def _mask(c: Context, register: Reg) -> Value:
    return c.register(register.companion).bits()


def _any(c: Context, operand: Operand) -> Value:
    return reduce(or_, (_mask(c, register) for register in registers_in(operand)), U32(0))


def _all(c: Context, operand: Operand) -> Value:
    if isinstance(operand, Items):
        return reduce(and_, (_all(c, item) for item in operand.items), U32(ALL_LANES))
    return _any(c, operand)


def _use(c: Context, problem: Symptom, undefined: Value) -> None:
    with when(undefined != 0, likely=False):
        note(c.site, problem, undefined.trailing_zeros())


def _reads_constants(c: Context) -> bool:
    return c.has("param", "param::entry", "const")


def before_step(c: Context) -> None:
    effects, operands = c.opcode.effects, c.operands
    stores_data = effects.data and effects.stores
    if c.operation.guard is not None and (effects.branches or stores_data):
        _use(c, Symptom.UNDEFINED_BRANCH, _any(c, c.operation.guard) & c.mask)
    if c.opcode.name in ("brx.idx", "indirect_call"):
        _use(c, Symptom.UNDEFINED_BRANCH, _any(c, operands[0]) & c.mask)
    if effects.loads or effects.stores:
        addresses = Items(tuple(operand for operand in operands if isinstance(operand, Sum)))
        _use(c, Symptom.UNDEFINED_ADDRESS, _any(c, addresses) & c.active)
        if not _reads_constants(c):
            stored = (
                [operands[at] for at in effects.data if at > effects.stores[0]] if stores_data else [None]
            )
            LaunchChecks.of(c.core).undefined = _all(c, stored[0])
    if c.opcode.name in ("rows.copy", "rows.forget"):
        _fill_rows(c)


def _row_mask(warp: Value, offset: Value) -> Value:
    return warp - (offset >> COMPANION_SHIFT)


def _fill_rows(c: Context) -> None:
    copies = c.opcode.name == "rows.copy"
    with count_to(c.operand(-1, U64)) as row:
        at = _row_mask(c.warp.address, c.operand(0, U64) + row * ROW)
        new = load(_row_mask(c.warp.address, c.operand(1, U64) + row * ROW), U32) if copies else c.mask
        store(at, load(at, U32) & ~c.mask | new & c.mask)


def _shuffled(c: Context) -> Value:
    sources, _ = shuffle_sources(c)
    members = c.operand(-1, U32) if c.has("sync") else c.mask
    absent = (members & c.met) >> sources & 1 == 0
    with when(absent.bits() & c.mask != 0, likely=False):
        lane = (absent.bits() & c.mask).trailing_zeros()
        note_origin(c.site, lane, SHUFFLED, U64(sources[lane]))
    # Members at another pc offered another register.
    return (absent | ((_any(c, c.operands[1]) & c.mask) >> sources & 1 != 0)).bits()


def _result(c: Context) -> Value:
    name, effects, sources = c.opcode.name, c.opcode.effects, Items(c.operands[1:])
    if name == "forget":
        return U32(ALL_LANES)
    if effects.data and effects.loads:
        return U32(0) if _reads_constants(c) else LaunchChecks.of(c.core).undefined
    if name == "shfl":
        return _shuffled(c)
    if effects.collective or effects.mbarrier or effects.uses_stack:
        # These mix the values of many lanes or elements, some of which may be padding.
        return U32(0)
    if name == "selp":
        first = c.operand(3, PRED).bits()
        return _any(c, c.operands[1]) & first | _any(c, c.operands[2]) & ~first | _any(c, c.operands[3])
    if name == "and" or (name == "or" and c.type == PRED):
        # A defined operand may decide the result by itself.
        neutral = [((c.operand(n) != 0) if name == "and" else ~c.operand(n)).bits() for n in (1, 2)]
        a, b = _any(c, c.operands[1]), _any(c, c.operands[2])
        return a & (b | neutral[1]) | b & neutral[0]
    if effects.packs or effects.copies or name in ("cvt", "or"):
        # These put parts of their operands side by side, and an undefined part may never be looked at.
        return _all(c, sources)
    if name == "setp" and len(c.operands) > 3:
        return _all(c, Items((c.operands[3],))) & _any(c, Items(c.operands[1:3]))
    return _any(c, sources)


def after_step(c: Context) -> None:
    if c.opcode.effects.accumulates:  # it changes its registers in place
        c.results |= {register.companion: U32(0).lanes() for register in c.operation.writes}
        return
    if not c.results:
        return
    undefined = _result(c)
    for register in list(c.results):
        is_shuffle_test = c.opcode.name == "shfl" and register.bits == 1
        c.results[register.companion] = (U32(0) if is_shuffle_test else undefined).lanes()


def local_access(site: Site, access: Access, place: Landing, lanes: Value) -> None:
    """A word counts as defined once any part of it is written."""
    checks, warp = LaunchChecks.of(site.core), site.warp.address
    first_row = place.host - warp & -ROW
    masks = [_row_mask(warp, first_row + row * ROW) for row in range(max(access.size // 4, 1))]
    if access.kind == "read":
        undefined = reduce(and_, (load(at, U32) for at in masks), lanes)
        with when(undefined != 0, likely=False):
            checks.undefined |= undefined
            with when(checks.origin.pc == 0):  # or this may be only a copy
                note_origin(site, undefined.trailing_zeros(), Space.LOCAL, place.region.start + place.offset)
        return
    for at in masks:
        old, undefined = load(at, U32), checks.undefined
        store(at, old & ~lanes | lanes & (undefined & old if access.size < 4 else undefined))
