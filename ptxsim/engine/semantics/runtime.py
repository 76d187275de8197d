"""The functions that the driver supplies: `vprintf`, `__assertfail`, `malloc` and `free`."""

from typing import TYPE_CHECKING

from ptxsim.engine.codegen.emitters import hosted
from ptxsim.engine.observers import Access
from ptxsim.engine.state import Space

if TYPE_CHECKING:
    from ptxsim.engine.hostcall import HostCall

_SLOT = 16  # bytes of the transfer area for each argument
_BYTES = Access("generic", 1, "read")


class _Caller:
    """One lane's side of a call."""

    def __init__(self, call: "HostCall", lane: int) -> None:
        self._call, self._lane = call, lane
        self._transfer = call.value(call.operands[0], lane)

    def argument(self, position: int, size: int = 8) -> int:
        return self._call.read("local", self._transfer + _SLOT * position, size, self._lane)

    def returns(self, value: int, size: int) -> None:
        self._call.write("local", self._transfer, size, self._lane, value)

    def read(self, address: int, size: int) -> int:
        return self._call.read("generic", address % 2**64, size, self._lane)

    def string(self, address: int, limit: int | None = None) -> bytes:
        text = b""
        while limit is None or len(text) < limit:
            start = (address + len(text)) % 2**64
            size = self._known_length(start) or 1
            size = size if limit is None else min(size, limit - len(text))
            text += self._call.locate(_BYTES, start, size, self._lane).tobytes()
            if text.endswith(b"\0"):
                return text[:-1]
        return text

    def _known_length(self, address: int) -> int:
        """How much of a string in global memory can be read in one access, its terminator included."""
        allocation = self._call.machine.spaces[Space.GLOBAL].nearest(address)
        if allocation is None or allocation.data is None or address < allocation.address:
            return 0
        ahead = allocation.data[address - allocation.address :][:1024].tobytes()
        return ahead.find(0) + 1 or len(ahead)


@hosted("runtime.vprintf")
def vprintf(call: "HostCall") -> None:
    for lane in call.lanes:
        _print(call, lane)


def _print(call: "HostCall", lane: int) -> None:
    from ptxsim.engine.printf import BadFormat, Formatter

    caller = _Caller(call, lane)
    text, values = caller.argument(0), caller.argument(1)
    if not text:
        caller.returns(-1, 4)
        return
    formatter = Formatter(lambda offset, size: caller.read(values + offset, size), caller.string)
    try:
        call.machine.output.append(formatter.format(caller.string(text)).decode(errors="replace"))
    except BadFormat as what:
        call.fault("unsupported", f"the device's `printf` cannot print {what}", lane)
    caller.returns(formatter.count, 4)


@hosted("runtime.__assertfail")
def assert_fail(call: "HostCall") -> None:
    lane = call.lanes[0]
    caller = _Caller(call, lane)
    condition, file, function = (
        caller.string(address).decode(errors="replace") if (address := caller.argument(position)) else "?"
        for position in (0, 1, 3)
    )
    call.fault(
        "assert", f"assertion `{condition}` failed in {function}, at {file}:{caller.argument(2, 4)}", lane
    )


@hosted("runtime.malloc")
def malloc(call: "HostCall") -> None:
    for lane in call.lanes:
        caller = _Caller(call, lane)
        block = call.machine.kernel.device.heap.allocate(caller.argument(0), f"malloc@{call.step.line}")
        if block:
            call.machine.allocated(block)
        caller.returns(block.address if block else 0, 8)


@hosted("runtime.free")
def free(call: "HostCall") -> None:
    device = call.machine.kernel.device
    for lane in call.lanes:
        address = _Caller(call, lane).argument(0)
        if not address or device.heap.free(address):
            continue
        near = device.globals.nearest(address)
        place = f"{near.name}{address - near.address:+}".removesuffix("+0") if near else f"{address:#x}"
        if near and near.is_freed:
            reason = "has been freed already"
        elif near and device.heap.owns(near):
            reason = "is not the start of its block"
        else:
            reason = "did not come from `malloc`"
        call.fault("out-of-bounds", f"`free` of {place}, which {reason}", lane)
