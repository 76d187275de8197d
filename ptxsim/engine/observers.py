"""How the checks and the debugger watch a launch, without any instruction knowing of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from ptxsim.engine.native.flow import each_bit
from ptxsim.engine.native.lanes import U64, Value, where
from ptxsim.engine.native.routines import version_of
from ptxsim.engine.state import Barrier, Block, Core, Region, Warp

if TYPE_CHECKING:
    from ptxsim.engine.codegen.context import Context
    from ptxsim.engine.machine import Machine
    from ptxsim.engine.memory import Allocation
    from ptxsim.engine.seats import Seat
    from ptxsim.engine.views import WarpView

HALF = 16


class Access(NamedTuple):
    """What is known of a memory access when it is compiled."""

    space: str  # "global", "shared", "local", "const", "param" or "generic"
    size: int  # bytes per lane, and the alignment that it needs
    kind: Literal["read", "write", "update"]
    order: Literal["weak", "strong", "async"] = "weak"  # strong is atomic, volatile, relaxed and up
    is_staged: bool = False  # `core.staging` holds the `size` bytes that each lane is about to write


BULK_STORE = Access("global", 16, "write", "async")  # the lane's `core.hosts` points to the new bytes


class Site(NamedTuple):
    core: Core
    warp: Warp
    pc: Value


class Place(NamedTuple):
    """Where an access lands."""

    space: Value
    region: Region
    offset: Value
    host: Value
    block: Block  # the owner, if the space is shared


class Observer:
    """Class methods generate code, and so depend on nothing but their arguments. The others run in Python.

    An access is reported once it is known to be in bounds, and before it moves any data. To stop a launch
    that is being debugged before its next instruction, set `core.attention`.
    """

    @classmethod
    def before_step(cls, c: "Context") -> None: ...

    @classmethod
    def after_step(cls, c: "Context") -> None:
        """The results are queued, not yet stored. A step that leaves, such as a branch taken, skips this."""

    @classmethod
    def block_starts(cls, core: Core, block: Block) -> None: ...

    @classmethod
    def barrier_opens(cls, core: Core, block: Block, barrier: Barrier) -> None: ...

    @classmethod
    def lane_access(cls, site: Site, access: Access, place: Place, size: Value, lane: Value) -> None:
        """One lane touches `size` bytes, which for a bulk copy is more than `access.size`."""

    @classmethod
    def warp_access(
        cls, site: Site, access: Access, halves: tuple[Place, Place], stride: int, lanes: Value
    ) -> None:
        """Each half-warp goes through one region by `stride` bytes a lane. Never in local memory."""
        low, high = halves
        with each_bit(lanes) as lane:
            distance = U64(lane & HALF - 1) * stride
            offset = where(lane < HALF, low.offset, high.offset) + distance
            host = where(lane < HALF, low.host, high.host) + distance
            cls.lane_access(site, access, low._replace(offset=offset, host=host), U64(access.size), lane)

    @classmethod
    def scattered_access(cls, site: Site, access: Access, start: Place, lanes: Value) -> None:
        """Each lane goes to its `core.hosts`, in the region that begins at `start`, which is not local."""
        with each_bit(lanes) as lane:
            host = site.core.hosts[lane]
            cls.lane_access(
                site, access, start._replace(offset=host - start.host, host=host), U64(access.size), lane
            )

    @classmethod
    def local_access(cls, site: Site, access: Access, place: Place, lanes: Value) -> None:
        """Every lane touches the same local address. `place.host` is lane 0's; words are a row apart."""
        with each_bit(lanes) as lane:
            cls.lane_access(
                site, access, place._replace(host=place.host + U64(lane) * 4), U64(access.size), lane
            )

    def launch_starts(self, machine: "Machine") -> None: ...

    def allocated(self, machine: "Machine", allocation: "Allocation") -> None:
        """Called for each allocation that the launch can reach, in every space, and for each `malloc`."""

    def seat_added(self, machine: "Machine", seat: "Seat") -> None: ...

    def edited(self, warp: "WarpView", lane: int, allocation: "Allocation", offset: int, size: int) -> None:
        """A debugger has set these bytes, as one lane of a running launch sees them."""

    def slice_ends(self, machine: "Machine") -> None: ...

    def reporting(self, machine: "Machine") -> None:
        """Brings `machine.findings` up to date."""

    def launch_ends(self, machine: "Machine") -> None: ...


@dataclass(frozen=True)
class Mode:
    """What code is generated for, besides the program."""

    observers: tuple[type[Observer], ...] = ()
    debugging: bool = False  # every register is kept current wherever the launch can stop

    def __repr__(self) -> str:
        """It is part of the keys of cached code."""
        names = [f"{version_of(kind.__module__)}.{kind.__qualname__}" for kind in self.observers]
        return f"Mode({names}, {self.debugging})"

    @classmethod
    def of(cls, observers: Iterable[Observer]) -> Self:
        return cls(tuple(map(type, observers)))
