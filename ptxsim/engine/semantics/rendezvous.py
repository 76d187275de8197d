"""How the members of a `.sync` instruction meet. They may come at different times, and at different pcs."""

import zlib

from ptxsim.engine.codegen.context import Context
from ptxsim.engine.codegen.groups import wake_only
from ptxsim.engine.native.flow import Variable, each_bit, leave, section, when
from ptxsim.engine.native.lanes import U32, U64, Value, where
from ptxsim.engine.native.routines import routine
from ptxsim.engine.state.records import ALL_LANES, Event, Warp


@routine(Warp, U32, result=U32)
def _arrive(warp: Warp, lanes: Value) -> Value:
    """Notes lanes whose `meeting`, `members` and `offers` are filled in. Returns those that may go on."""
    arrived = warp.arrived | lanes
    warp.arrived = arrived
    complete = Variable(U32(0))
    with each_bit(arrived) as lane:
        is_alike = (warp.meeting.vector == warp.meeting[lane]) & (warp.members.vector == warp.members[lane])
        present = is_alike.bits() & arrived
        with when(warp.members[lane] & warp.live & ~present == 0):
            complete.value |= U32(1) << lane
    with when(complete.value & lanes == 0):
        leave(U32(0))
    warp.arrived = arrived & ~complete.value
    warp.released = warp.met = complete.value
    wake_only(warp, complete.value)
    return complete.value & lanes


def meet(
    c: Context, members: Value, offer: Value | None = None, number: Value | int = 0
) -> tuple[Value, Value]:
    """Waits until each lane's live `members` are at an instruction of this kind, `number` and mask.

    Returns what every lane offered, and the mask of lanes that met. It may narrow `c.mask`: lanes whose
    members are not all there yet stay behind.
    """
    offer = U32(0) if offer is None else offer
    if c.whole_warp:
        c.met = c.mask
        return offer, c.mask
    warp = c.warp
    offers, met, going = Variable(offer.spread()), Variable(c.mask), Variable(c.mask)
    with section() as together:
        is_complete = (members & (warp.live & ~c.mask) != 0).bits() & c.mask == 0
        together.jump_if(is_complete & (warp.released | warp.arrived & c.mask == 0), likely=True)
        going.value = warp.released & c.mask
        # No offer may change until all who met last have read them.
        with when(warp.released == 0):
            kind = zlib.crc32(_kind(c).encode()) + U32(number)
            mine = c.mask.lanes()
            warp.meeting.vector = where(mine, kind, warp.meeting.vector)
            warp.members.vector = where(mine, members, warp.members.vector)
            warp.offers.vector = where(mine, U64(offer.view(offer.type.unsigned)), warp.offers.vector)
            going.value = _arrive(warp, c.mask)
        with when(going.value != c.mask):
            c.hold_back(c.mask & ~going.value)
        with when(going.value == 0):
            c.abandon(Event.OK)
        warp.released &= ~going.value
        offers.value = warp.offers.vector.to(offer.type.unsigned)
        met.value = warp.met
    c.mask, c.met = going.value, met.value
    return offers.value, c.met


def _kind(c: Context) -> str:
    return "barrier" if c.opcode.effects.block_barrier else c.opcode.text


def converge(c: Context) -> None:
    """Waits until all live lanes are at this very step, as `.aligned` matrix instructions need."""
    if not c.whole_warp:
        with when(c.mask != c.warp.live, likely=False):
            c.wait()


def whole_warp(c: Context) -> None:
    """Like `converge`, for instructions that mean nothing with fewer than 32 lanes."""
    converge(c)
    if not c.whole_warp:
        c.fault("unsupported", f"`{c.opcode.name}` needs all 32 lanes of the warp", c.mask != ALL_LANES)
