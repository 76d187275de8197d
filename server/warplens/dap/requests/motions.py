"""Running, stepping and going back."""

from functools import partial

from ptxsim.debug.control.stepping import Stride
from warplens.dap import messages
from warplens.dap.adapter import Adapter, Body, handles


def _focus(adapter: Adapter, arguments: messages.Motion) -> None:
    if arguments.thread_id is not None and (warp := adapter.threads[arguments.thread_id]):
        adapter.inspector.set_focus(adapter.inspector.thread_in(warp))


def _step(adapter: Adapter, arguments: messages.Motion, stride: Stride) -> None:
    _focus(adapter, arguments)
    adapter.move(partial(adapter.session.step, stride, by_instruction=arguments.granularity == "instruction"))


@handles("continue")
def resume(adapter: Adapter, arguments: messages.Motion) -> Body:
    adapter.move(adapter.session.resume)
    return {"allThreadsContinued": True}


@handles("next")
def step_over(adapter: Adapter, arguments: messages.Motion) -> None:
    _step(adapter, arguments, "over")


@handles("stepIn")
def step_in(adapter: Adapter, arguments: messages.Motion) -> None:
    _step(adapter, arguments, "into")


@handles("stepOut")
def step_out(adapter: Adapter, arguments: messages.Motion) -> None:
    _step(adapter, arguments, "out")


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
