"""Running, stepping and going back."""

from collections.abc import Callable
from functools import partial

from ptxsim.debug.control.stepping import Stride
from warplens.dap import messages
from warplens.dap.adapter import Adapter, Body, handles


def _focus(adapter: Adapter, arguments: messages.Motion) -> None:
    if arguments.thread_id is not None and (warp := adapter.threads[arguments.thread_id]):
        adapter.inspector.set_focus(adapter.inspector.thread_in(warp))


@handles("continue")
def resume(adapter: Adapter, arguments: messages.Motion) -> Body:
    adapter.move(adapter.session.resume)
    return {"allThreadsContinued": True}


def _stepping(stride: Stride) -> Callable[[Adapter, messages.Motion], None]:
    def step(adapter: Adapter, arguments: messages.Motion) -> None:
        _focus(adapter, arguments)
        by_instruction = arguments.granularity == "instruction"
        adapter.move(partial(adapter.session.step, stride, by_instruction=by_instruction))

    return step


handles("next")(_stepping("over"))
handles("stepIn")(_stepping("into"))
handles("stepOut")(_stepping("out"))


@handles("stepBack")
def step_back(adapter: Adapter, arguments: messages.Motion) -> None:
    adapter.session.history.require()
    _focus(adapter, arguments)
    adapter.move(partial(adapter.session.step_back, by_instruction=arguments.granularity == "instruction"))


@handles("reverseContinue")
def reverse(adapter: Adapter, arguments: messages.Motion) -> None:
    adapter.session.history.require()
    adapter.move(adapter.session.reverse)


@handles("pause", while_running=True)
def pause(adapter: Adapter, arguments: messages.Motion) -> None:
    session = adapter.session
    if adapter.is_running:
        session.pause()
