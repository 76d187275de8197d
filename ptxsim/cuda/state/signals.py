"""How a call, or a piece of queued work, waits without holding up the simulator's one thread."""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from ptxsim.cuda.standins.protocol import PLACES

T = TypeVar("T")


class Signal:
    """Something that happens once."""

    def __init__(self) -> None:
        self.is_set = False
        self._waiters: list[Callable[[], object]] = []

    def then(self, waiter: Callable[[], object]) -> None:
        if self.is_set:
            waiter()
        else:
            self._waiters.append(waiter)

    def set(self) -> None:
        waiters, self._waiters, self.is_set = self._waiters, [], True
        for waiter in waiters:
            waiter()


class Invoke(NamedTuple):
    """A function for the calling thread of the program to run, with up to six arguments."""

    function: int
    arguments: tuple[int, ...]


def libc(name: str, *arguments: int) -> Invoke:
    return Invoke(PLACES[name], arguments)


# A part of an API call. Yielding a signal waits for it, and yielding an invocation gives its result.
Steps = Generator[Signal | Invoke, int, T]
