"""The one table of handlers, for the runtime and the driver.

A handler takes a `Call`, and then the C function's arguments, which its annotations decode. It returns
nothing for success, raises `CudaError`, or returns the C function's value. One that must wait, or needs the
program to run something, is a generator of `Steps`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.errors import Status, not_simulated, require
from ptxsim.cuda.standins.names import STUBS
from ptxsim.cuda.state.graphs import Executable, Graph, Node
from ptxsim.cuda.state.modules import Function, Image
from ptxsim.cuda.state.streams import Event, Stream
from ptxsim.report import Dim3

F = TypeVar("F", bound=Callable[..., object])
_FIRST_ARGUMENT = 3  # in a request
_LOW = 0xFFFFFFFF


def _ordinal(call: Call, word: int) -> int:
    require(not word & _LOW, Status.INVALID_DEVICE)
    return 0


# A plain `int` is a pointer or a size. The upper half of a narrower argument is junk.
U32 = Annotated[int, lambda call, word: word & _LOW]
I32 = Annotated[int, lambda call, word: (word & _LOW ^ 1 << 31) - (1 << 31)]
Ordinal = Annotated[int, _ordinal]
Text = Annotated[str, lambda call, word: call.memory.string(word)]
# The last argument of a call whose blocking form has none.
StreamIfAsync = Annotated[Stream, lambda call, word: call.stream(word if call.is_async else 0)]
_HANDLES: dict[object, Callable[[Call, int], object]] = {
    Stream: Call.stream,
    Function: Call.function,
    Event: lambda call, word: call.process.find(word, Event),
    Graph: lambda call, word: call.process.find(word, Graph, Status.INVALID_VALUE),
    Node: lambda call, word: call.process.find(word, Node, Status.INVALID_VALUE),
    Executable: lambda call, word: call.process.find(word, Executable, Status.INVALID_VALUE),
    Image: lambda call, word: call.process.find(word, Image),
}


class Handler(NamedTuple):
    run: Callable[[Call], Any]
    needs_device: bool  # it fails after a fault, and inside a callback


_functions: dict[str, tuple[Callable[..., object], bool]] = {}


def serves(*names: str, needs_device: bool = True) -> Callable[[F], F]:
    """A name stands for its `_v2`, `_ptsz` and like forms too, unless one has a handler of its own."""

    def register(function: F) -> F:
        assert _functions.keys().isdisjoint(names), names
        _functions.update(dict.fromkeys(names, (function, needs_device)))
        return function

    return register


def _decoder(annotation: Any, place: int) -> Callable[[Call], object]:
    if annotation == Dim3:
        return lambda call: (
            call.request[place] & _LOW,
            call.request[place] >> 32,
            call.request[place + 1] & _LOW,
        )
    if annotation is int:
        return lambda call: call.request[place]
    decode = _HANDLES.get(annotation) or annotation.__metadata__[0]
    return lambda call: decode(call, call.request[place])


def _bind(function: Callable[..., object]) -> Callable[[Call], object]:
    decoders, place = [], _FIRST_ARGUMENT
    for name, annotation in function.__annotations__.items():
        if name not in ("call", "return"):
            decoders.append(_decoder(annotation, place))
            place += 2 if annotation == Dim3 else 1
    return lambda call: function(call, *[decode(call) for decode in decoders])


def _refuse(call: Call) -> None:
    raise not_simulated(f"`{call.name}`")


@cache
def served_names() -> frozenset[str]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return frozenset(_functions)


@cache
def handler(number: int) -> Handler:
    form = STUBS[number].name.removesuffix("_ptds").removesuffix("_ptsz")
    name = form if form in served_names() else form.partition("_v")[0]
    function, needs_device = _functions.get(name, (_refuse, False))
    return Handler(_bind(function), needs_device)
