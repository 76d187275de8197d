"""The driver's contexts. They differ only in their handles: a process has one set of resources."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.table import Ordinal, serves
from ptxsim.cuda.errors import Status, require
from ptxsim.cuda.state.process import PRIMARY_CONTEXT
from ptxsim.cuda.state.signals import Steps

_API_VERSION = 3020


def _require_live(call: Call, context: int) -> None:
    require(context in call.process.live_contexts, Status.INVALID_CONTEXT)


@serves("cuDevicePrimaryCtxRetain", needs_device=False)
def retain_primary(call: Call, result: int, device: Ordinal) -> None:
    call.put(result, "Q", PRIMARY_CONTEXT)
    call.process.live_contexts.add(PRIMARY_CONTEXT)


@serves("cuDevicePrimaryCtxRelease", needs_device=False)
def release_primary(call: Call, device: Ordinal) -> None:
    _require_live(call, PRIMARY_CONTEXT)


@serves("cuDevicePrimaryCtxSetFlags", needs_device=False)
def set_primary_flags(call: Call, device: Ordinal) -> None:
    """They say how the host waits, which makes no difference here."""


@serves("cuDevicePrimaryCtxGetState", needs_device=False)
def primary_state(call: Call, device: Ordinal, flags: int, is_active: int) -> None:
    call.put(flags, "I", 0)
    call.put(is_active, "i", PRIMARY_CONTEXT in call.process.live_contexts)


@serves("cuCtxCreate", needs_device=False)
def create(call: Call, result: int) -> None:
    # Each form has more options between the result and the device.
    place = {"cuCtxCreate_v3": 4, "cuCtxCreate_v4": 3}.get(call.stub.name, 2)
    require(not call.arguments[place] & 0xFFFFFFFF, Status.INVALID_DEVICE)
    call.put(result, "Q", context := call.process.new_handle(None))
    call.process.live_contexts.add(context)
    call.thread.contexts.append(context)


@serves("cuCtxDestroy", "cuCtxDetach", needs_device=False)
def destroy(call: Call, context: int) -> Steps[None]:
    _require_live(call, context)
    yield from call.drain()
    call.process.live_contexts.discard(context)
    if call.thread.contexts[-1:] == [context]:
        call.thread.contexts.pop()
    if not call.process.live_contexts:
        call.process.reset()


@serves("cuCtxPushCurrent", needs_device=False)
def push(call: Call, context: int) -> None:
    _require_live(call, context)
    call.thread.contexts.append(context)


@serves("cuCtxPopCurrent", needs_device=False)
def pop(call: Call, result: int) -> None:
    call.require_context()
    call.put_optional(result, "Q", call.thread.contexts.pop())


@serves("cuCtxSetCurrent", needs_device=False)
def set_current(call: Call, context: int) -> None:
    if context:
        _require_live(call, context)
    call.thread.contexts[-1:] = [context] if context else []


@serves("cuCtxGetCurrent", needs_device=False)
def get_current(call: Call, result: int) -> None:
    call.put(result, "Q", call.thread.contexts[-1] if call.thread.contexts else 0)


@serves("cuCtxGetDevice", needs_device=False)
def device_of_current(call: Call, result: int) -> None:
    device_of(call, result, 0)


@serves("cuCtxGetDevice_v2", needs_device=False)
def device_of(call: Call, result: int, context: int) -> None:
    require(context or call.thread.contexts, Status.INVALID_CONTEXT)
    call.put(result, "i", 0)


@serves("cuCtxGetApiVersion", needs_device=False)
def api_version(call: Call, context: int, result: int) -> None:
    require(context or call.thread.contexts, Status.INVALID_CONTEXT)
    call.put(result, "I", _API_VERSION)


@serves("cuCtxGetId", needs_device=False)
def identity(call: Call, context: int, result: int) -> None:
    require(context or call.thread.contexts, Status.INVALID_CONTEXT)
    call.put(result, "Q", context or call.thread.contexts[-1])
