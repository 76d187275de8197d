"""Stream-ordered memory, and the memory of graphs."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.memory import allocate, buffer_to_free
from ptxsim.cuda.api.table import U32, Ordinal, serves
from ptxsim.cuda.errors import CudaError, Status, not_simulated, require
from ptxsim.cuda.state.buffers import Buffer, Kind, Pool
from ptxsim.cuda.state.operations import Allocate, Free
from ptxsim.cuda.state.process import DEFAULT_POOL
from ptxsim.cuda.state.streams import Stream

_ON_DEVICE = 1
# Attributes. The counters, as for graphs, are two pairs of the present value and the highest.
_REUSE_POLICIES, _RELEASE_THRESHOLD, _COUNTERS = range(1, 4), 4, range(5, 9)


def _pool(call: Call, handle: int) -> Pool:
    if handle == DEFAULT_POOL:
        return call.context.default_pool
    return call.process.find(handle, Pool, Status.INVALID_VALUE)


def allocate_for_graph(call: Call, result: int, size: int) -> Allocate:
    require(size)
    buffer = call.context.reserve(size, Kind.DEVICE, call.site())
    buffer.is_of_graph, buffer.pool, buffer.freed_by = True, call.context.graph_pool, buffer.site
    buffer.withdraw("is not allocated yet")
    call.put(result, "Q", buffer.address)
    return Allocate(call.context, buffer)


def buffer_of_graph(call: Call, address: int) -> Buffer:
    """A graph can free no other memory."""
    buffer = call.process.simulator.device.globals.at(address)
    if not (isinstance(buffer, Buffer) and buffer.is_of_graph and buffer.address == address):
        raise CudaError
    return buffer


@serves("cudaMallocFromPoolAsync", "cuMemAllocFromPoolAsync")
def allocate_from_pool(call: Call, result: int, size: int, handle: int, stream: Stream) -> None:
    pool = _pool(call, handle)
    if not size:
        call.put(result, "Q", 0)
    elif call.capture_of(stream):
        call.submit(stream, allocate_for_graph(call, result, size))
    else:
        allocate(call, result, size, pool=pool)


@serves("cudaMallocAsync", "cuMemAllocAsync")
def allocate_in_order(call: Call, result: int, size: int, stream: Stream) -> None:
    allocate_from_pool(call, result, size, call.context.settings.get(Pool, DEFAULT_POOL), stream)


@serves("cudaFreeAsync", "cuMemFreeAsync")
def free_in_order(call: Call, address: int, stream: Stream) -> None:
    if address and call.capture_of(stream):
        call.submit(stream, Free(call.context, buffer_of_graph(call, address)))
    elif address:
        buffer = buffer_to_free(call, address, Kind.DEVICE)
        call.submit(stream, Free(call.context, buffer))
        buffer.freed_by = call.site()


@serves("cudaDeviceGetDefaultMemPool", "cuDeviceGetDefaultMemPool")
def default_pool(call: Call, result: int, device: Ordinal) -> None:
    call.put(result, "Q", DEFAULT_POOL)


@serves("cudaDeviceGetMemPool", "cuDeviceGetMemPool")
def current_pool(call: Call, result: int, device: Ordinal) -> None:
    call.put(result, "Q", call.context.settings.get(Pool, DEFAULT_POOL))


@serves("cudaDeviceSetMemPool", "cuDeviceSetMemPool")
def choose_pool(call: Call, device: Ordinal, pool: int) -> None:
    _pool(call, pool)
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
    _pool(call, pool)


def _get_counter(call: Call, pool: Pool, number: int, result: int) -> None:
    require(number < len(_COUNTERS))
    call.put(result, "Q", pool.most_used if number % 2 else pool.used)


def _reset_counter(call: Call, pool: Pool, number: int, value: int) -> None:
    require(number in (1, 3) and call.memory.unpack(value, "Q") == (0,))
    pool.most_used = pool.used


def _format(attribute: int) -> str:
    require(attribute in _REUSE_POLICIES or attribute == _RELEASE_THRESHOLD)
    return "i" if attribute in _REUSE_POLICIES else "Q"


@serves("cudaMemPoolSetAttribute", "cuMemPoolSetAttribute")
def set_attribute(call: Call, pool: int, attribute: U32, value: int) -> None:
    if attribute in _COUNTERS:
        return _reset_counter(call, _pool(call, pool), attribute - _COUNTERS.start, value)
    (call.context.settings[_pool(call, pool), attribute],) = call.memory.unpack(value, _format(attribute))


@serves("cudaMemPoolGetAttribute", "cuMemPoolGetAttribute")
def get_attribute(call: Call, pool: int, attribute: U32, result: int) -> None:
    if attribute in _COUNTERS:
        return _get_counter(call, _pool(call, pool), attribute - _COUNTERS.start, result)
    value = call.context.settings.get((_pool(call, pool), attribute), attribute in _REUSE_POLICIES)
    call.put(result, _format(attribute), value)


@serves("cudaDeviceGetGraphMemAttribute", "cuDeviceGetGraphMemAttribute")
def get_graph_counter(call: Call, device: Ordinal, attribute: U32, result: int) -> None:
    _get_counter(call, call.context.graph_pool, attribute, result)


@serves("cudaDeviceSetGraphMemAttribute", "cuDeviceSetGraphMemAttribute")
def reset_graph_counter(call: Call, device: Ordinal, attribute: U32, value: int) -> None:
    _reset_counter(call, call.context.graph_pool, attribute, value)


@serves("cudaDeviceGraphMemTrim", "cuDeviceGraphMemTrim")
def trim_graphs(call: Call, device: Ordinal) -> None:
    """Nothing was kept back."""
