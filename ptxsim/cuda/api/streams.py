"""Streams, events, and host functions that run in a stream's order."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.table import I32, U32, serves
from ptxsim.cuda.errors import CudaError, Status, require
from ptxsim.cuda.standins.names import CALLBACK_THREAD, DRIVER, Stub
from ptxsim.cuda.state.graphs import Capture
from ptxsim.cuda.state.operations import HostFunction, Record, StreamCallback, Wait
from ptxsim.cuda.state.process import PRIMARY_CONTEXT
from ptxsim.cuda.state.signals import Steps, libc
from ptxsim.cuda.state.streams import NON_BLOCKING, Event, Stream, Work

_LEAST_PRIORITY, _GREATEST_PRIORITY = 0, -5
_NO_TIMING = 2  # an event's flag
_EXTERNAL = 1  # a flag that makes a captured record or wait a node of its own
_ATTRIBUTE_BYTES = 64


@serves("cudaStreamCreateWithPriority", "cuStreamCreateWithPriority")
def create_with_priority(call: Call, result: int, flags: U32, priority: I32) -> None:
    call.require_context()
    require(flags <= NON_BLOCKING)
    call.context.streams.has_non_blocking |= flags == NON_BLOCKING
    call.put_handle(result, Stream(flags, max(_GREATEST_PRIORITY, min(priority, _LEAST_PRIORITY))))


@serves("cudaStreamCreateWithFlags", "cuStreamCreate")
def create_with_flags(call: Call, result: int, flags: U32) -> None:
    create_with_priority(call, result, flags, 0)


@serves("cudaStreamCreate")
def create(call: Call, result: int) -> None:
    create_with_priority(call, result, 0, 0)


@serves("cudaStreamDestroy", "cuStreamDestroy")
def destroy(call: Call, handle: int) -> None:
    call.process.find(handle, Stream)
    del call.process.handles[handle]


@serves("cudaStreamSynchronize", "cuStreamSynchronize")
def synchronize(call: Call, stream: Stream) -> Steps[None]:
    call.refuse_capture(stream)
    return call.wait(call.context.streams.awaited_by(stream))


@serves("cudaStreamQuery", "cuStreamQuery")
def query(call: Call, stream: Stream) -> int:
    """Not being ready is no error, so it does not become the last one."""
    call.refuse_capture(stream)
    return Status.SUCCESS if call.has_finished(call.context.streams.awaited_by(stream)) else Status.NOT_READY


@serves("cudaDeviceGetStreamPriorityRange", "cuCtxGetStreamPriorityRange")
def priority_range(call: Call, least: int, greatest: int) -> None:
    call.put_optional(least, "i", _LEAST_PRIORITY)
    call.put_optional(greatest, "i", _GREATEST_PRIORITY)


@serves("cudaStreamGetPriority", "cuStreamGetPriority")
def priority(call: Call, stream: Stream, result: int) -> None:
    call.put(result, "i", stream.priority)


@serves("cudaStreamGetFlags", "cuStreamGetFlags")
def flags(call: Call, stream: Stream, result: int) -> None:
    call.put(result, "I", stream.flags)


@serves("cudaStreamGetId", "cuStreamGetId")
def identity(call: Call, stream: Stream, result: int) -> None:
    call.put(result, "Q", id(stream))


@serves("cudaStreamGetDevice", "cuStreamGetDevice")
def device(call: Call, stream: Stream, result: int) -> None:
    call.put(result, "i", 0)


@serves("cuStreamGetCtx")
def context(call: Call, stream: Stream, result: int, green_context: int) -> None:
    call.put(result, "Q", (call.thread.contexts or [PRIMARY_CONTEXT])[-1])
    if "_v2" in call.stub.name:
        call.put_optional(green_context, "Q", 0)


@serves("cudaStreamSetAttribute", "cuStreamSetAttribute")
def set_attribute(call: Call, stream: Stream, attribute: U32, value: int) -> None:
    """They change only a GPU's speed."""
    stream.attributes[attribute] = call.memory.read(value, _ATTRIBUTE_BYTES)


@serves("cudaStreamGetAttribute", "cuStreamGetAttribute")
def get_attribute(call: Call, stream: Stream, attribute: U32, result: int) -> None:
    call.memory.write(result, stream.attributes.get(attribute, bytes(_ATTRIBUTE_BYTES)))


# Events


@serves("cudaEventCreateWithFlags", "cuEventCreate")
def create_event_with_flags(call: Call, result: int, flags: U32) -> None:
    call.require_context()
    require(flags < 8)
    call.put_handle(result, Event(flags))


@serves("cudaEventCreate")
def create_event(call: Call, result: int) -> None:
    create_event_with_flags(call, result, 0)


@serves("cudaEventDestroy", "cuEventDestroy")
def destroy_event(call: Call, handle: int) -> None:
    call.process.find(handle, Event)
    del call.process.handles[handle]


def _capture_with(call: Call, event: Event) -> Capture | None:
    return next((capture for capture in call.captures if event in capture.events), None)


@serves("cudaEventRecordWithFlags", "cuEventRecordWithFlags")
def record_with_flags(call: Call, event: Event, stream: Stream, flags: U32) -> None:
    require(flags <= _EXTERNAL)
    if earlier := _capture_with(call, event):
        del earlier.events[event]
    capture = call.capture_of(stream)
    require(capture or not flags, Status.ILLEGAL_STATE)
    if capture and not flags:
        require(not capture.is_invalid, Status.STREAM_CAPTURE_INVALIDATED)
        capture.events[event] = capture.streams[stream]
    else:
        event.last = call.submit(stream, Record(event)) or event.last


@serves("cudaEventRecord", "cuEventRecord")
def record(call: Call, event: Event, stream: Stream) -> None:
    record_with_flags(call, event, stream, 0)


@serves("cudaStreamWaitEvent", "cuStreamWaitEvent")
def wait_for_event(call: Call, stream: Stream, event: Event, flags: U32) -> None:
    """Waiting for a captured event is how a stream joins a capture."""
    require(flags <= _EXTERNAL)
    own, other = call.capture_of(stream), _capture_with(call, event)
    if other and not flags:
        if stream is call.context.streams.legacy:
            raise other.spoil(Status.STREAM_CAPTURE_IMPLICIT)
        if own and own is not other:
            own.spoil()
            raise other.spoil(Status.STREAM_CAPTURE_MERGE)
        other.depend(stream, other.events[event])
    elif flags or not own:
        call.submit(stream, Wait(event), [event.last] if event.last else [])
    elif event.last:
        raise own.spoil(Status.STREAM_CAPTURE_ISOLATION)


def _awaited(call: Call, event: Event) -> list[Work]:
    if capture := _capture_with(call, event):
        raise capture.spoil(Status.CAPTURED_EVENT)
    return [event.last] if event.last else []


@serves("cudaEventSynchronize", "cuEventSynchronize")
def synchronize_event(call: Call, event: Event) -> Steps[None]:
    return call.wait(_awaited(call, event))


@serves("cudaEventQuery", "cuEventQuery")
def query_event(call: Call, event: Event) -> int:
    return Status.SUCCESS if call.has_finished(_awaited(call, event)) else Status.NOT_READY


@serves("cudaEventElapsedTime", "cuEventElapsedTime")
def elapsed(call: Call, result: int, start: Event, end: Event) -> int:
    """It is the simulator's time, and says nothing of a GPU's."""
    if not (start.last and end.last) or (start.flags | end.flags) & _NO_TIMING:
        raise CudaError(Status.INVALID_HANDLE)
    if not call.has_finished([start.last, end.last]):
        return Status.NOT_READY
    call.put(result, "f", (end.seconds - start.seconds) * 1000)
    return Status.SUCCESS


# Host functions


def start_callback_thread(call: Call) -> Steps[None]:
    callbacks = call.process.callbacks
    if not callbacks.has_thread:
        callbacks.has_thread = True
        start = call.process.stub_address(Stub(CALLBACK_THREAD, DRIVER))
        failure = yield libc("pthread_create", (yield from call.copy_in(bytes(8))), 0, start, 0)
        callbacks.has_thread = not failure & 0xFFFFFFFF
        require(callbacks.has_thread, Status.OUT_OF_MEMORY)


@serves(CALLBACK_THREAD, needs_device=False)
def run_callbacks(call: Call) -> Steps[None]:
    """The body of that thread is one call, which never returns."""
    callbacks, call.thread.runs_callbacks = call.process.callbacks, True
    while True:
        while callbacks.waiting:
            function, done = callbacks.waiting.popleft()
            yield from call.flush_output()
            yield function
            done.set()
        yield callbacks.arrival


@serves("cudaLaunchHostFunc", "cuLaunchHostFunc")
def host_function(call: Call, stream: Stream, function: int, data: int) -> Steps[None]:
    call.memory.read(function, 1)
    yield from start_callback_thread(call)
    call.submit(stream, HostFunction(call.process, function, data))


@serves("cudaStreamAddCallback", "cuStreamAddCallback")
def stream_callback(call: Call, handle: int, function: int, data: int, flags: U32) -> Steps[None]:
    require(not flags)
    call.memory.read(function, 1)
    yield from start_callback_thread(call)
    call.submit(call.stream(handle), StreamCallback(call.process, function, data, handle))
