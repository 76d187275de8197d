"""Virtual memory management."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.table import U32, serves
from ptxsim.cuda.errors import CudaError, Status, not_simulated, require
from ptxsim.cuda.state.signals import Steps
from ptxsim.cuda.state.virtual import NO_ACCESS, READ, READ_AND_WRITE, Physical, Reservation

_GRANULARITY = 2 << 20
_LARGEST_ALIGNMENT = 1 << 27  # that every vacant address has
_LARGEST_RANGE = 1 << 40
_PINNED = _ON_DEVICE = 1
_PROPERTIES_BYTES, _ACCESS_BYTES = 32, 12


def _reservation(call: Call, address: int, size: int) -> Reservation:
    reservations: dict[int, Reservation] = call.context.reservations
    for found in reservations.values():
        if 0 <= address - found.vacancy.address <= found.vacancy.size - size:
            return found
    raise CudaError


def _whole_mappings(reservation: Reservation, address: int, size: int) -> list[Physical]:
    found = reservation.within(address, size)
    require(found and found[0].address == address and found[-1].address + found[-1].size == address + size)
    return found


def _mapping_at(call: Call, address: int) -> Physical:
    require(found := _reservation(call, address, 1).within(address, 1))
    return found[0]


def _check_location(call: Call, location: int) -> None:
    kind, device = call.memory.unpack(location, "2I")
    require(kind)
    if kind != _ON_DEVICE:
        raise not_simulated("virtual memory on the host")
    require(not device, Status.INVALID_DEVICE)


@contextmanager
def _changing(call: Call, reservation: Reservation) -> Iterator[None]:
    reservation.withdraw_buffer()
    yield
    if not reservation.offer_buffer(call.site()):
        call.process.simulator.tell(
            "a reserved range has a gap, or parts with different access. Kernels and copies that break "
            "those rules between its first and last mapping are not caught"
        )


@serves("cuMemGetAllocationGranularity")
def granularity(call: Call, result: int, properties: int, option: U32) -> None:
    require(properties and option <= 1)
    call.put(result, "Q", _GRANULARITY)


@serves("cuMemAddressReserve")
def reserve(call: Call, result: int, size: int, alignment: int, wanted_address: int, flags: int) -> None:
    """The wanted address is only a hint."""
    require(size and not size % _GRANULARITY and alignment.bit_count() <= 1 and not flags)
    require(size <= _LARGEST_RANGE and alignment <= _LARGEST_ALIGNMENT, Status.OUT_OF_MEMORY)
    call.put(result, "Q", 0)
    reservation = Reservation.new(call.context, size)
    call.context.reservations[reservation.vacancy.address] = reservation
    call.put(result, "Q", reservation.vacancy.address)


@serves("cuMemAddressFree")
def free_range(call: Call, address: int, size: int) -> None:
    reservation = _reservation(call, address, size)
    require(size == reservation.vacancy.size and not reservation.mapped)
    del call.context.reservations[address]
    call.process.simulator.device.globals.free(reservation.vacancy)


@serves("cuMemCreate")
def create(call: Call, result: int, size: int, properties: int, flags: int) -> None:
    require(
        size and not size % _GRANULARITY and not flags and call.memory.unpack(properties, "I") == (_PINNED,)
    )
    _check_location(call, properties + 8)
    require(
        size <= call.process.simulator.total_bytes - call.process.simulator.used_bytes, Status.OUT_OF_MEMORY
    )
    physical = Physical(size, call.memory.read(properties, _PROPERTIES_BYTES))
    physical.handle = call.process.new_handle(physical)
    call.put(result, "Q", physical.handle)


@serves("cuMemRelease")
def release(call: Call, handle: int) -> None:
    physical = call.process.find(handle, Physical, Status.INVALID_VALUE)
    physical.references -= 1
    if not physical.references:
        del call.process.handles[handle]


@serves("cuMemRetainAllocationHandle")
def retain(call: Call, result: int, address: int) -> None:
    physical = _mapping_at(call, address)
    call.put(result, "Q", physical.handle)
    physical.references += 1
    call.process.handles[physical.handle] = physical


@serves("cuMemGetAllocationPropertiesFromHandle")
def properties_of(call: Call, result: int, handle: int) -> None:
    call.memory.write(result, call.process.find(handle, Physical, Status.INVALID_VALUE).properties)


@serves("cuMemMap")
def map_memory(call: Call, address: int, size: int, offset: int, handle: int, flags: int) -> None:
    physical = call.process.find(handle, Physical, Status.INVALID_VALUE)
    reservation = _reservation(call, address, size)
    require(not (offset or flags or address % _GRANULARITY or reservation.within(address, size)))
    require(0 < size <= physical.size)
    if physical.address or size < physical.size:
        raise not_simulated("mapping a part of an allocation, or one allocation at two addresses")
    reservation.map(address, physical)


@serves("cuMemUnmap")
def unmap(call: Call, address: int, size: int) -> Steps[None]:
    yield from call.drain()
    reservation = _reservation(call, address, size)
    mappings = _whole_mappings(reservation, address, size)
    with _changing(call, reservation):
        for physical in mappings:
            reservation.unmap(physical)


@serves("cuMemSetAccess")
def set_access(call: Call, address: int, size: int, descriptions: int, count: int) -> Steps[None]:
    require(count)
    for index in range(count):
        _check_location(call, descriptions + index * _ACCESS_BYTES)
    (access,) = call.memory.unpack(descriptions + count * _ACCESS_BYTES - 4, "I")
    yield from call.drain()
    reservation = _reservation(call, address, size)
    mappings = _whole_mappings(reservation, address, size)
    require(access in (NO_ACCESS, READ, READ_AND_WRITE) and sum(one.size for one in mappings) == size)
    with _changing(call, reservation):
        for physical in mappings:
            physical.access = access


@serves("cuMemGetAccess")
def get_access(call: Call, result: int, location: int, address: int) -> None:
    _check_location(call, location)
    call.put(result, "Q", _mapping_at(call, address).access)
