"""Calls that ask in another way for what a commoner call does."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.copies import DEVICE_TO_DEVICE, copy
from ptxsim.cuda.api.memory import hint
from ptxsim.cuda.api.pools import choose_pool, current_pool, default_pool, leave_as_it_is
from ptxsim.cuda.api.table import U32, StreamIfAsync, serves
from ptxsim.cuda.errors import Status, not_simulated, require
from ptxsim.cuda.state.signals import Steps
from ptxsim.cuda.state.streams import Stream
from ptxsim.cuda.state.virtual import READ_AND_WRITE

_PINNED = _ON_DEVICE = 1


def _check_device_pool(call: Call, location: int, type: int) -> None:
    kind, device = call.memory.unpack(location, "2I")
    if (kind, type) != (_ON_DEVICE, _PINNED):
        raise not_simulated("a memory pool of host or managed memory")
    require(not device, Status.INVALID_DEVICE)


@serves("cudaMemGetDefaultMemPool", "cuMemGetDefaultMemPool", "cudaMemGetMemPool", "cuMemGetMemPool")
def pool_at(call: Call, result: int, location: int, type: U32) -> None:
    _check_device_pool(call, location, type)
    (default_pool if "Default" in call.name else current_pool)(call, result, 0)


@serves("cudaMemSetMemPool", "cuMemSetMemPool")
def choose_pool_at(call: Call, location: int, type: U32, pool: int) -> None:
    _check_device_pool(call, location, type)
    choose_pool(call, 0, pool)


@serves("cudaMemPoolGetAccess", "cuMemPoolGetAccess")
def pool_access(call: Call, result: int, pool: int, location: int) -> None:
    leave_as_it_is(call, pool)
    call.put(result, "I", READ_AND_WRITE * (call.memory.unpack(location, "2I") == (_ON_DEVICE, 0)))


@serves("cudaMemPrefetchBatchAsync", "cuMemPrefetchBatchAsync")
def hint_batch(call: Call, addresses: int, sizes: int, count: int) -> None:
    require(count)
    for at in range(0, 8 * count, 8):
        hint(call, *call.memory.unpack(addresses + at, "Q"), *call.memory.unpack(sizes + at, "Q"))


@serves("cuMemcpyPeer", "cuMemcpyPeerAsync")
def copy_between_contexts(
    call: Call, target: int, to: int, source: int, origin: int, size: int, stream: StreamIfAsync
) -> Steps[None]:
    return copy(call, target, source, size, DEVICE_TO_DEVICE, stream)


@serves("cudaStreamCopyAttributes", "cuStreamCopyAttributes")
def copy_attributes(call: Call, target: Stream, source: Stream) -> None:
    target.attributes = dict(source.attributes)
