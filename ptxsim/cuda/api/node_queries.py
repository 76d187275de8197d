"""Reading a node's parameters back. They are made from its operation, so a captured node has them too."""

from typing import TypeVar

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.copies import EITHER_WAY
from ptxsim.cuda.api.graphs import both, handle_of
from ptxsim.cuda.api.nodes import ALLOCATION_SIZE, FILL_PARAMETERS, KERNEL_PARAMETERS
from ptxsim.cuda.api.table import serves
from ptxsim.cuda.errors import CudaError
from ptxsim.cuda.state.graphs import Graph, Node
from ptxsim.cuda.state.modules import Symbol
from ptxsim.cuda.state.operations import Allocate, Copy, Fill, Free, HostFunction, Launch, Record, Rows, Wait
from ptxsim.cuda.state.signals import Steps

T = TypeVar("T")
_UNIFIED_MEMORY, _PINNED, _ON_DEVICE = 4, 1, 1


def _operation(node: Node, kind: type[T]) -> T:
    if not isinstance(node.operation, kind):
        raise CudaError
    return node.operation


def _handle_for(call: Call, thing: object) -> int:
    return next((handle for handle, one in call.process.handles.items() if one == thing), 0)


def _side(call: Call, rows: Rows, width: int, height: int) -> tuple[int, int, int]:
    """The address, the pitch and the height of a slice."""
    allocation, offset = rows.place
    address = offset + (call.context.address_of(allocation) if allocation else 0)
    return address, rows.pitch or width, rows.slice_pitch // rows.pitch if rows.slice_pitch else height


@serves(*both("GraphKernelNodeGetParams"))
def kernel(call: Call, node: Node, result: int) -> Steps[None]:
    launch = _operation(node, Launch)
    function, shape, count = launch.function, launch.shape, len(launch.arguments)
    # The program may keep these pointers, or write through them, so they are never freed.
    start = 8 * count + -8 * count % 16
    pointers = yield from call.copy_in(bytes(start + sum(function.parameters[-1] if count else ()) + 1))
    for index, ((offset, _), content) in enumerate(zip(function.parameters, launch.arguments, strict=True)):
        call.put(pointers + 8 * index, "Q", pointers + start + offset)
        call.memory.write(pointers + start + offset, content)
    handle = _handle_for(call, Symbol(function.module.image, function.name))
    call.put(result, KERNEL_PARAMETERS, handle, *shape.grid, *shape.block, shape.shared_bytes, pointers, 0)
    if "_v2" in call.stub.name:
        call.put(result + 56, "16x")


@serves(*both("GraphMemcpyNodeGetParams"))
def copy(call: Call, node: Node, result: int) -> None:
    copy = _operation(node, Copy)
    words: list[int] = []
    for rows in (copy.source, copy.target):
        address, pitch, height = _side(call, rows, *copy.extent[:2])
        if call.is_driver:
            words += 0, 0, 0, 0, _UNIFIED_MEMORY, 0, address, 0, 0, pitch, height
        else:
            words += 0, 0, 0, 0, address, pitch, copy.extent.width, height
    words += copy.extent if call.is_driver else (*copy.extent, EITHER_WAY)
    call.put(result, f"{len(words)}Q", *words)


@serves(*both("GraphMemsetNodeGetParams"))
def fill(call: Call, node: Node, result: int) -> None:
    fill = _operation(node, Fill)
    (width, height, _), size = fill.extent, len(fill.pattern)
    address, value = _side(call, fill.target, width, height)[0], int.from_bytes(fill.pattern, "little")
    call.put(result, FILL_PARAMETERS, address, fill.target.pitch, value, size, width // size, height)


@serves(*both("GraphHostNodeGetParams"))
def host(call: Call, node: Node, result: int) -> None:
    host = _operation(node, HostFunction)
    call.put(result, "QQ", host.function, host.data)


@serves(*both("GraphChildGraphNodeGetGraph"))
def child(call: Call, node: Node, result: int) -> None:
    call.put(result, "Q", handle_of(call, _operation(node, Graph)))


@serves(*both("GraphEventRecordNodeGetEvent"))
def recorded_event(call: Call, node: Node, result: int) -> None:
    call.put(result, "Q", _handle_for(call, _operation(node, Record).event))


@serves(*both("GraphEventWaitNodeGetEvent"))
def awaited_event(call: Call, node: Node, result: int) -> None:
    call.put(result, "Q", _handle_for(call, _operation(node, Wait).event))


@serves(*both("GraphMemAllocNodeGetParams"))
def allocation(call: Call, node: Node, result: int) -> None:
    buffer = _operation(node, Allocate).buffer
    call.put(result, f"3I{ALLOCATION_SIZE - 12}xQQ", _PINNED, 0, _ON_DEVICE, buffer.size, buffer.address)


@serves(*both("GraphMemFreeNodeGetParams"))
def freed(call: Call, node: Node, result: int) -> None:
    call.put(result, "Q", _operation(node, Free).buffer.address)
