"""Virtual memory: ranges of addresses, and the memory that a program maps into them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ptxsim.cuda.state.buffers import Buffer, Kind
from ptxsim.cuda.state.context import Context
from ptxsim.cuda.state.sites import Site
from ptxsim.engine.state.memory import Allocation, Bytes
from ptxsim.engine.state.records import Space

NO_ACCESS, READ, READ_AND_WRITE = 0, 1, 3


@dataclass(eq=False)
class Physical:
    """While it is mapped, its bytes lie in the window at that address."""

    size: int
    properties: bytes
    handle: int = 0
    references: int = 1  # through the handle
    address: int = 0
    access: int = NO_ACCESS
    kept: Bytes | None = None
    undefined: bool | NDArray[np.bool_] = True


@dataclass(eq=False)
class Reservation:
    """The simulator sees one buffer in it, from the first byte that may be used to the last."""

    context: Context
    vacancy: Allocation  # the whole range, which no kernel can touch
    mapped: dict[int, Physical] = field(default_factory=dict)  # by address
    buffer: Buffer | None = None

    @classmethod
    def new(cls, context: Context, size: int) -> "Reservation":
        space = context.simulator.device.globals
        vacancy = Allocation("a reserved range", Space.GLOBAL, space.vacant_address(size), size)
        context.simulator.window.view(vacancy.address, size)  # it must fit
        vacancy.withdraw("is not mapped with access there")
        space.insert(vacancy)
        return cls(context, vacancy)

    def within(self, address: int, size: int) -> list[Physical]:
        """Those that overlap, in order."""
        mapped = sorted(self.mapped.items())
        return [one for start, one in mapped if start < address + size and address < start + one.size]

    def map(self, address: int, physical: Physical) -> None:
        if physical.kept is not None:
            self.context.simulator.window.view(address, physical.size)[:] = physical.kept
        self.mapped[address], physical.address, physical.kept = physical, address, None

    def unmap(self, physical: Physical) -> None:
        window = self.context.simulator.window
        if physical.references:
            physical.kept = window.view(physical.address, physical.size).copy()
        window.discard(physical.address, physical.size)
        del self.mapped[physical.address]
        physical.address, physical.access = 0, NO_ACCESS

    def withdraw_buffer(self) -> None:
        """Call it when no work is left, before a change."""
        if not (buffer := self.buffer):
            return
        for one in self.within(buffer.address, buffer.size):
            if one.access and isinstance(undefined := buffer.undefined, np.ndarray):
                one.undefined = undefined[one.address - buffer.address :][: one.size].copy()
            elif one.access:
                one.undefined = buffer.undefined
        self.buffer = None
        del self.context.buffers[buffer.address]
        self.context.simulator.used_bytes -= buffer.size
        self.context.simulator.device.globals.insert(self.vacancy)
        buffer.withdraw(self.vacancy.gone)

    def offer_buffer(self, site: Site) -> bool:
        """After a change. Returns whether the buffer allows exactly what the program has."""
        usable = [one for _, one in sorted(self.mapped.items()) if one.access]
        if not usable:
            return True
        start, end = usable[0].address, usable[-1].address + usable[-1].size
        simulator = self.context.simulator
        data, number = simulator.window.view(start, end - start), next(simulator.buffer_numbers)
        buffer = self.buffer = Buffer(start, data, Kind.DEVICE, number, site)
        simulator.device.globals.insert(buffer)
        self.context.commit(buffer)
        buffer.is_mapped = True
        if any(one.undefined is not True for one in usable):
            undefined = buffer.undefined = np.zeros(buffer.size, np.bool_)
            for one in usable:
                if one.undefined is not False:
                    undefined[one.address - start :][: one.size] = one.undefined
        if (accesses := {one.access for one in usable}) == {READ}:
            buffer.region.writable = 0
        return len(accesses) == 1 and sum(one.size for one in usable) == buffer.size
