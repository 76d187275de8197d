"""Capturing a stream's work as a graph."""

from ptxsim.cuda.api.call import GLOBAL_CAPTURE, RELAXED_CAPTURE, Call
from ptxsim.cuda.api.graphs import handle_of, read_nodes, without_edge_data
from ptxsim.cuda.api.table import U32, serves
from ptxsim.cuda.errors import CudaError, Status, require
from ptxsim.cuda.state.graphs import Capture, Graph, Node
from ptxsim.cuda.state.signals import Steps, libc
from ptxsim.cuda.state.streams import Stream

_ADD_DEPENDENCIES, _SET_DEPENDENCIES = 0, 1


def _begin(call: Call, stream: Stream, mode: int, graph: Graph, dependencies: list[Node]) -> None:
    require(mode <= RELAXED_CAPTURE)
    require(stream is not call.context.streams.legacy, Status.STREAM_CAPTURE_UNSUPPORTED)
    require(not call.capture_of(stream), Status.ILLEGAL_STATE)
    call.captures.append(Capture(graph, stream, call.thread, mode, streams={stream: dependencies}))


@serves("cudaStreamBeginCapture", "cuStreamBeginCapture_v2")
def begin(call: Call, stream: Stream, mode: U32) -> None:
    _begin(call, stream, mode, Graph(), [])


@serves("cuStreamBeginCapture")
def begin_v1(call: Call, stream: Stream) -> None:
    begin(call, stream, GLOBAL_CAPTURE)


@serves("cudaStreamBeginCaptureToGraph", "cuStreamBeginCaptureToGraph")
def begin_in_graph(
    call: Call, stream: Stream, graph: Graph, dependencies: int, edge_data: int, count: int, mode: U32
) -> None:
    _begin(call, stream, mode, graph, read_nodes(call, graph, dependencies, count))


def _active(call: Call, stream: Stream) -> Capture:
    if capture := call.capture_of(stream):
        return capture
    raise CudaError(Status.ILLEGAL_STATE)


@serves("cudaStreamEndCapture", "cuStreamEndCapture")
def end(call: Call, stream: Stream, result: int) -> None:
    capture = _active(call, stream)
    if stream is not capture.origin:
        raise capture.spoil(Status.STREAM_CAPTURE_UNMATCHED)
    call.captures.remove(capture)
    call.put_optional(result, "Q", 0)
    require(
        capture.mode == RELAXED_CAPTURE or capture.thread is call.thread, Status.STREAM_CAPTURE_WRONG_THREAD
    )
    require(not capture.is_invalid, Status.STREAM_CAPTURE_INVALIDATED)
    require(capture.is_joined, Status.STREAM_CAPTURE_UNJOINED)
    call.put_optional(result, "Q", handle_of(call, capture.graph))


@serves("cudaThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode", needs_device=False)
def exchange_mode(call: Call, mode: int) -> None:
    (wanted,) = call.memory.unpack(mode, "I")
    require(wanted <= RELAXED_CAPTURE)
    call.put(mode, "I", call.thread.capture_mode)
    call.thread.capture_mode = wanted


@serves("cudaStreamIsCapturing", "cuStreamIsCapturing")
def status(call: Call, stream: Stream, result: int) -> None:
    require(not call.captures_blocking(stream), Status.STREAM_CAPTURE_IMPLICIT)
    capture = call.capture_of(stream)
    call.put(result, "i", 1 + capture.is_invalid if capture else 0)


@serves("cudaStreamGetCaptureInfo", "cuStreamGetCaptureInfo")
def describe(call: Call, stream: Stream, result: int, identity: int) -> Steps[None]:
    status(call, stream, result)
    capture = call.capture_of(stream)
    if not capture or capture.is_invalid:
        return
    call.put_optional(identity, "Q", handle_of(call, capture.graph))
    if call.stub.library == 13 or "_v" in call.stub.name:
        (graph, nodes, count, *_), edge_data = without_edge_data(call, call.arguments[3:], 2, "_v3")
        handles = [handle_of(call, node) for node in capture.streams[stream]]
        call.put_optional(graph, "Q", handle_of(call, capture.graph))
        call.put_optional(count, "Q", len(handles))
        if nodes:
            yield libc("free", capture.shown)
            capture.shown = yield from call.copy_in(bytes(16 * len(handles) + 1))
            call.put(capture.shown, f"{len(handles)}Q", *handles)
            call.put(nodes, "Q", capture.shown)
            call.put_optional(edge_data, "Q", capture.shown + 8 * len(handles))


@serves("cudaStreamUpdateCaptureDependencies", "cuStreamUpdateCaptureDependencies")
def update_dependencies(call: Call, stream: Stream) -> None:
    (_, nodes, count, flags, *_), _ = without_edge_data(call, call.arguments, 2)
    capture, flags = _active(call, stream), flags & 0xFFFFFFFF
    require(flags in (_ADD_DEPENDENCIES, _SET_DEPENDENCIES))
    dependencies = read_nodes(call, capture.graph, nodes, count)
    if flags == _SET_DEPENDENCIES:
        del capture.streams[stream]
    capture.depend(stream, dependencies)
