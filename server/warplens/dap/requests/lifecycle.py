"""Starting and ending."""

import gc
from typing import Any, NoReturn

import msgspec

from ptxsim.debug.console import Console
from ptxsim.debug.errors import DebugError
from ptxsim.debug.running.history import DEFAULT_BUDGET
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.session import Session
from ptxsim.launch.files.reading import from_configuration
from warplens.dap import messages
from warplens.dap.adapter import UNDECODABLE, Adapter, Body, handles
from warplens.dap.client import Client
from warplens.dap.requests.breakpoints import place_waiting
from warplens.dap.transport import Closed
from warplens.preview import problem

_SUPPORTED = """
    ConfigurationDoneRequest TerminateRequest ExceptionInfoRequest StepBack SteppingGranularity
    ConditionalBreakpoints HitConditionalBreakpoints LogPoints FunctionBreakpoints InstructionBreakpoints
    DataBreakpoints DataBreakpointBytes DelayedStackTraceLoading EvaluateForHovers ClipboardContext
    CompletionsRequest ValueFormattingOptions SetVariable SetExpression
    ReadMemoryRequest WriteMemoryRequest DisassembleRequest
"""


@handles("initialize")
def initialize(adapter: Adapter, arguments: messages.Initialize) -> Body:
    adapter.client = Client(arguments)
    adapter.afterwards(lambda: adapter.event("initialized"))
    return {f"supports{feature}": True for feature in _SUPPORTED.split()} | {
        "completionTriggerCharacters": ["%", " "]
    }


@handles("launch")
def launch(adapter: Adapter, arguments: dict[str, Any]) -> Body:
    if adapter.launched:
        raise DebugError("this session has its launch already")
    try:
        options = msgspec.convert(
            {k: v for k, v in arguments.items() if v is not None}, messages.LaunchOptions
        )
    except UNDECODABLE as error:
        raise DebugError(f"bad launch configuration: {error}") from None
    megabytes = 0 if options.no_debug else options.history_megabytes
    budget = DEFAULT_BUDGET if megabytes is None else megabytes << 20
    session = Session(
        from_configuration(arguments),
        adapter.output,
        adapter.poll,
        view=options.view,
        history_bytes=budget,
        numbers=adapter.numbers,
    )
    adapter.options, adapter.launched = options, Console(session)
    gc.freeze()  # a collection that walked a large program would delay a step
    adapter.afterwards(lambda: place_waiting(adapter))
    _start_if_ready(adapter)
    return None


@handles("configurationDone")
def configuration_done(adapter: Adapter, arguments: messages.Nothing) -> Body:
    adapter.is_configured = True
    _start_if_ready(adapter)
    return None


def _start_if_ready(adapter: Adapter) -> None:
    if adapter.launched and adapter.is_configured and not adapter.has_started:
        adapter.has_started = True
        session, options = adapter.session, adapter.options
        debugged = session.enter if options.stop_on_entry else session.resume
        adapter.move((lambda: _run_through(adapter)) if options.no_debug else debugged)


def _run_through(adapter: Adapter) -> Stop:
    session = adapter.session
    while (stop := session.resume()).reason != "end" and not adapter.has_ended:
        pass
    for found in filter(None, [*session.execution.report.findings, session.execution.fault]):
        adapter.output("stderr", problem(session.plan.module, found) + "\n")
    return stop


@handles("terminate", while_running=True)
def terminate(adapter: Adapter, arguments: messages.Nothing) -> Body:
    if adapter.is_running:
        adapter.session.pause()
    adapter.afterwards(lambda: adapter.end(None))
    return None


def _close() -> NoReturn:
    raise Closed


@handles("disconnect", while_running=True)
def disconnect(adapter: Adapter, arguments: messages.Nothing) -> Body:
    adapter.afterwards(_close)
    return None
