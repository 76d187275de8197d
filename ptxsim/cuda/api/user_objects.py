"""Objects of the program's that live as long as a graph needs them."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.graphs import both
from ptxsim.cuda.api.streams import start_callback_thread
from ptxsim.cuda.api.table import I32, U32, serves
from ptxsim.cuda.errors import require
from ptxsim.cuda.state.graphs import Graph
from ptxsim.cuda.state.signals import Invoke, Steps
from ptxsim.cuda.state.user_objects import UserObject, count_references

_NO_DESTRUCTOR_SYNC = _MOVES = 1  # flags


def _live(call: Call, handle: int, count: int) -> UserObject:
    found = call.process.find(handle, UserObject)
    require(count > 0 and found.references)
    return found


@serves(*both("UserObjectCreate"))
def create(call: Call, result: int, data: int, destructor: int, count: I32, flags: U32) -> Steps[None]:
    require(count > 0 and flags == _NO_DESTRUCTOR_SYNC)
    call.memory.read(destructor, 1)
    yield from start_callback_thread(call)
    call.put_handle(result, UserObject(call.process.callbacks, Invoke(destructor, (data,)), count))


@serves(*both("UserObjectRetain"))
def retain(call: Call, handle: int, count: I32) -> None:
    count_references({_live(call, handle, count): count}, 1)


@serves(*both("UserObjectRelease"))
def release(call: Call, handle: int, count: I32) -> None:
    found = _live(call, handle, count)
    require(count <= found.references)
    count_references({found: count}, -1)


@serves(*both("GraphRetainUserObject"))
def retain_in_graph(call: Call, graph: Graph, handle: int, count: I32, flags: U32) -> None:
    require(flags <= _MOVES)
    graph.objects[_live(call, handle, count)] += count
    if flags != _MOVES:
        retain(call, handle, count)


@serves(*both("GraphReleaseUserObject"))
def release_from_graph(call: Call, graph: Graph, handle: int, count: I32) -> None:
    found = _live(call, handle, count)
    require(count <= graph.objects[found])
    graph.objects[found] -= count
    release(call, handle, count)
