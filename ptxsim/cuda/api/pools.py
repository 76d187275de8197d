"""Stream-ordered memory. A pool keeps nothing back, so that a use after a free is still a fault."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.memory import allocate, buffer_to_free
from ptxsim.cuda.api.table import U32, Ordinal, serves
from ptxsim.cuda.errors import not_simulated, require
from ptxsim.cuda.state.buffers import Kind
from ptxsim.cuda.state.operations import Free
from ptxsim.cuda.state.process import DEFAULT_POOL
from ptxsim.cuda.state.streams import Stream

_ON_DEVICE = 1
_REUSE_POLICIES, _SIZES = range(1, 4), range(4, 9)  # attributes


class Pool:
    pass


def _check_pool(call: Call, pool: int) -> None:
    require(pool == DEFAULT_POOL or isinstance(call.process.handles.get(pool), Pool))


@serves("cudaMallocAsync", "cuMemAllocAsync")
def allocate_in_order(call: Call, result: int, size: int, stream: Stream) -> None:
    if size:
        allocate(call, result, size)
    else:
        call.put(result, "Q", 0)


@serves("cudaMallocFromPoolAsync", "cuMemAllocFromPoolAsync")
def allocate_from_pool(call: Call, result: int, size: int, pool: int, stream: Stream) -> None:
    _check_pool(call, pool)
    allocate_in_order(call, result, size, stream)


@serves("cudaFreeAsync", "cuMemFreeAsync")
def free_in_order(call: Call, address: int, stream: Stream) -> None:
    if address:
        call.submit(stream, Free(call.context, buffer_to_free(call, address, Kind.DEVICE)))


@serves("cudaDeviceGetDefaultMemPool", "cuDeviceGetDefaultMemPool")
def default_pool(call: Call, result: int, device: Ordinal) -> None:
    call.put(result, "Q", DEFAULT_POOL)


@serves("cudaDeviceGetMemPool", "cuDeviceGetMemPool")
def current_pool(call: Call, result: int, device: Ordinal) -> None:
    call.put(result, "Q", call.context.settings.get(Pool, DEFAULT_POOL))


@serves("cudaDeviceSetMemPool", "cuDeviceSetMemPool")
def choose_pool(call: Call, device: Ordinal, pool: int) -> None:
    _check_pool(call, pool)
    call.context.settings[Pool] = pool


@serves("cudaMemPoolCreate", "cuMemPoolCreate")
def create(call: Call, result: int, properties: int) -> None:
    _, shared_by, location = call.memory.unpack(properties, "3I")
    if shared_by or location != _ON_DEVICE:
        raise not_simulated("a memory pool that is on the host or shared between processes")
    call.put_handle(result, Pool())


@serves("cudaMemPoolDestroy", "cuMemPoolDestroy")
def destroy(call: Call, pool: int) -> None:
    require(isinstance(call.process.handles.get(pool), Pool))
    del call.process.handles[pool]


@serves("cudaMemPoolTrimTo", "cuMemPoolTrimTo", "cudaMemPoolSetAccess", "cuMemPoolSetAccess")
def leave_as_it_is(call: Call, pool: int) -> None:
    _check_pool(call, pool)


def _format(call: Call, pool: int, attribute: int) -> str:
    _check_pool(call, pool)
    require(attribute in _REUSE_POLICIES or attribute in _SIZES)
    return "Q" if attribute in _SIZES else "i"


@serves("cudaMemPoolSetAttribute", "cuMemPoolSetAttribute")
def set_attribute(call: Call, pool: int, attribute: U32, value: int) -> None:
    (call.context.settings[pool, attribute],) = call.memory.unpack(value, _format(call, pool, attribute))


@serves("cudaMemPoolGetAttribute", "cuMemPoolGetAttribute")
def get_attribute(call: Call, pool: int, attribute: U32, result: int) -> None:
    value = call.context.settings.get((pool, attribute), attribute in _REUSE_POLICIES)
    call.put(result, _format(call, pool, attribute), value)
