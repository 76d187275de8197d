"""Commands that move the run, or change it."""

from collections.abc import Callable
from functools import partial

from ptxsim.debug.console.commands import ASSIGNMENT, Console, Reply, command, whole_number
from ptxsim.debug.errors import DebugError
from ptxsim.debug.running.stops import Stop


def _repeated(motion: Callable[[], Stop], count: str) -> Reply:
    times = whole_number(count or "1", "a number of steps")

    def repeat() -> Stop:
        stop = motion()
        for _ in range(times - 1):
            if stop.reason != "step":
                break
            stop = motion()
        return stop

    return Reply(motion=repeat)


@command("continue c")
def resume(console: Console, _: str) -> Reply:
    """Run to the next breakpoint, watchpoint, finding or fault."""
    return Reply(motion=console.session.resume)


@command("step s", "[COUNT]")
def step(console: Console, count: str) -> Reply:
    """Go to the focused thread's next instruction or source line, into a call."""
    return _repeated(partial(console.session.step, "into"), count)


@command("next n", "[COUNT]")
def step_over(console: Console, count: str) -> Reply:
    """Go to the focused thread's next instruction or source line, over a call."""
    return _repeated(partial(console.session.step, "over"), count)


@command("stepi si", "[COUNT]")
def step_instruction(console: Console, count: str) -> Reply:
    """Go to the focused thread's next instruction, even when source is shown."""
    return _repeated(partial(console.session.step, "into", by_instruction=True), count)


@command("finish")
def step_out(console: Console, _: str) -> Reply:
    """Run until the focused thread leaves its function."""
    return Reply(motion=partial(console.session.step, "out"))


@command("back", "[COUNT]")
def step_back(console: Console, count: str) -> Reply:
    """Undo the last step, or go to the focused thread's previous instruction or source line."""
    console.session.history.require()
    return _repeated(console.session.step_back, count)


@command("reverse rc")
def reverse(console: Console, _: str) -> Reply:
    """Run backwards to the last breakpoint or watchpoint."""
    console.session.history.require()
    return Reply(motion=console.session.reverse)


@command("set", "TARGET = VALUE")
def assign(console: Console, text: str) -> Reply:
    """Change a register of the focused thread, a variable or an element."""
    parts = ASSIGNMENT.fullmatch(text)
    if parts is None:
        raise DebugError("usage: set TARGET = VALUE")
    scope = console.scope
    target = scope.bind(parts[1])
    console.session.assign(scope, target, parts[2])
    return Reply(scope.show(target), effect="values")
