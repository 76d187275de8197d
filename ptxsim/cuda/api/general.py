"""Errors, versions, and finding the driver's functions."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.table import I32, U32, Text, serves
from ptxsim.cuda.errors import CudaError, Status, require
from ptxsim.cuda.standins.names import driver_stub
from ptxsim.cuda.state.signals import Steps

DRIVER_VERSION = 13050
_RUNTIME_VERSIONS = {12: 12090, 13: DRIVER_VERSION}
_PER_THREAD_FORMS = 2
_STATUSES = {int(status): status for status in Status}


@serves("cudaGetLastError", "cudaPeekAtLastError", needs_device=False)
def last_error(call: Call) -> int:
    error = call.thread.last_error
    if call.name == "cudaGetLastError":
        call.thread.last_error = 0
    return error or call.context.streams.fault


@serves("cudaGetErrorName", "cudaGetErrorString", needs_device=False)
def runtime_error_words(call: Call, code: I32) -> Steps[int]:
    if (status := _STATUSES.get(code)) is None:
        return call.lasting_string("unrecognized error code")
    return call.lasting_string(status.runtime_name if call.name == "cudaGetErrorName" else status.text)


@serves("cuGetErrorName", "cuGetErrorString", needs_device=False)
def driver_error_words(call: Call, code: I32, result: int) -> Steps[None]:
    status = _STATUSES.get(code)
    if status is None or status.for_driver != status:
        call.put(result, "Q", 0)
        raise CudaError
    text = status.driver_name if call.name == "cuGetErrorName" else status.text
    call.put(result, "Q", (yield from call.lasting_string(text)))


@serves("cuInit", needs_device=False)
def initialize(call: Call, flags: U32) -> None:
    require(not flags)


@serves("cudaDriverGetVersion", "cuDriverGetVersion", needs_device=False)
def driver_version(call: Call, result: int) -> None:
    call.put(result, "i", DRIVER_VERSION)


@serves("cudaRuntimeGetVersion", needs_device=False)
def runtime_version(call: Call, result: int) -> None:
    call.put(result, "i", _RUNTIME_VERSIONS[call.stub.library])


@serves("cudaProfilerStart", "cudaProfilerStop", "cuProfilerStart", "cuProfilerStop", needs_device=False)
def no_profiler(call: Call) -> None:
    """As on a GPU with no profiler attached."""


@serves("cuGetProcAddress_v2", "cudaGetDriverEntryPointByVersion", needs_device=False)
def find_function(call: Call, name: Text, result: int, version: I32, flags: int, outcome: int) -> None:
    require(flags <= _PER_THREAD_FORMS)
    stub = driver_stub(name, version, flags == _PER_THREAD_FORMS or (not flags and call.is_per_thread))
    call.put(result, "Q", call.process.stub_address(stub) if stub else 0)
    call.put_optional(outcome, "i", stub is None)


@serves("cuGetProcAddress", needs_device=False)
def find_function_v1(call: Call, name: Text, result: int, version: I32, flags: int) -> None:
    find_function(call, name, result, version, flags, 0)
    require(driver_stub(name, version, False), Status.NOT_FOUND)


@serves("cudaGetDriverEntryPoint", needs_device=False)
def find_function_for_runtime(call: Call, name: Text, result: int, flags: int, outcome: int) -> None:
    find_function(call, name, result, _RUNTIME_VERSIONS[call.stub.library], flags, outcome)
