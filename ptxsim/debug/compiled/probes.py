"""The tests that stand in front of instructions."""

from dataclasses import dataclass

from ptxsim.debug.compiled.conditions import lanes_where
from ptxsim.debug.compiled.controls import UNLESS_DEEPER, Controls
from ptxsim.debug.expressions.terms import Term
from ptxsim.engine.codegen.context import Context
from ptxsim.engine.native.flow import Variable, load, when
from ptxsim.engine.native.lanes import U8, U32, U64, Value
from ptxsim.engine.native.records import Elements
from ptxsim.engine.state.records import Block


def is_block(block: Block, id: Elements) -> Value:
    return (block.id[0] == id[0]) & (block.id[1] == id[1]) & (block.id[2] == id[2])


@dataclass(frozen=True)
class AnyOf:
    """The conditions of all that wants to stop at one instruction."""

    conditions: tuple[Term, ...]

    def matches(self, c: Context) -> Value:
        lanes = U32(0)
        for condition in self.conditions:
            lanes |= lanes_where(c, condition)
        return lanes & Controls.of(c.core).armed


@dataclass(frozen=True)
class Tracer:
    """Stops at a given time. Before then, it notes or stops at the wanted instructions of one thread."""

    def matches(self, c: Context) -> Value:
        controls, now = Controls.of(c.core), c.core.schedule.executed + c.core.schedule.retries
        stops, follows_all = Variable(now >= controls.until), controls.follows_all != 0
        with when(((c.warp.index == controls.warp) | follows_all) & ~stops.value):
            is_followed = is_block(c.warp.block, controls.block) | follows_all
            arrives = c.mask & ~c.warp.retrying & controls.lanes != 0
            with when(is_followed & arrives):
                flag = load(controls.wanted + U64(c.pc), U8)
                is_deeper = load(c.warp.address + controls.frame_base, U32) > controls.deepest
                with when((flag != 0) & ~((flag == UNLESS_DEEPER) & is_deeper)):
                    controls.last_wanted = now
                    stops.value = controls.stops_if_wanted != 0
        return stops.value.bits()
