"""The functions that the driver supplies, which run in Python: `printf`, `assert`, `malloc` and `free`."""

from collections.abc import Callable

from ptxsim.engine.codegen.addressing import locate_lane
from ptxsim.engine.codegen.hooks import Access
from ptxsim.engine.native.jit import from_python
from ptxsim.engine.running.explain import Cause, recorded_fault
from ptxsim.engine.running.launches import LaunchState
from ptxsim.engine.running.printf import BadFormat, Formatter
from ptxsim.engine.state.memory import Bytes
from ptxsim.engine.state.snapshot import host_bytes
from ptxsim.engine.state.views import lanes_in

_ARGUMENT_BYTES = 16  # of the transfer area, for each argument
_BYTE = Access("generic", 1, "read")


class _Caller:
    """One thread's side of a call. Its memory accesses take the same path as any other."""

    def __init__(self, launch: LaunchState, lane: int) -> None:
        self.launch, self.lane, self._warp = launch, lane, launch.running
        self.step = launch.kernel.steps[self._warp.record.suspended_pc]
        self._transfer = launch.kernel.layout.transfer.address

    def _locate(self, access: Access, address: int, size: int) -> Bytes:
        """The bytes themselves. Local memory is interleaved, so only one word of it comes at a time."""
        locate = from_python(locate_lane(access, self.launch.kernel.mode))
        host = locate(self._warp.address, self.step.pc, address % 2**64, size, self.lane)
        if not host:
            raise recorded_fault(self.launch)
        return host_bytes(host, size)

    def read(self, address: int, size: int, space: str = "generic") -> int:
        """An unsigned scalar of 1, 2, 4 or 8 bytes."""
        access = Access(space, min(size, 4), "read")
        pieces = (self._locate(access, address + at, access.size) for at in range(0, size, access.size))
        return int.from_bytes(b"".join(piece.tobytes() for piece in pieces), "little")

    def argument(self, position: int, size: int = 8) -> int:
        return self.read(self._transfer + _ARGUMENT_BYTES * position, size, "local")

    def returns(self, value: int, size: int) -> None:
        content = (value % (1 << 8 * size)).to_bytes(size, "little")
        for at in range(0, size, 4):
            self._locate(Access("local", 4, "write"), self._transfer + at, 4)[:] = list(content[at : at + 4])

    def publish(self, address: int, value: int) -> None:
        """A strong store of one word."""
        self._locate(Access("global", 4, "write", "strong"), address, 4)[:] = list(
            value.to_bytes(4, "little")
        )

    def string(self, address: int, limit: int | None = None) -> bytes:
        text = b""
        while limit is None or len(text) < limit:
            start = address + len(text)
            size = self._known_length(start) or 1
            size = size if limit is None else min(size, limit - len(text))
            text += self._locate(_BYTE, start, size).tobytes()
            if text.endswith(b"\0"):
                return text[:-1]
        return text

    def _known_length(self, address: int) -> int:
        """How much of a string in global memory can be read in one access, its terminator included."""
        allocation = self.launch.device.globals.at(address)
        if allocation is None or allocation.data is None or address < allocation.address:
            return 0
        ahead = allocation.data[address - allocation.address :][:1024].tobytes()
        return ahead.find(0) + 1 or len(ahead)


def _printf(caller: _Caller) -> None:
    text, values = caller.argument(0), caller.argument(1)
    if not text:
        return caller.returns(-1, 4)
    formatter = Formatter(lambda offset, size: caller.read(values + offset, size), caller.string)
    try:
        caller.launch.output.append(formatter.format(caller.string(text)).decode(errors="replace"))
    except BadFormat as what:
        raise Cause("unsupported", f"the device's `printf` cannot print {what}", caller.lane) from None
    caller.returns(formatter.count, 4)


def _assert_fail(caller: _Caller) -> None:
    condition, file, function = (
        caller.string(address).decode(errors="replace") if (address := caller.argument(position)) else "?"
        for position in (0, 1, 3)
    )
    message = f"assertion `{condition}` failed in {function}, at {file}:{caller.argument(2, 4)}"
    raise Cause("assert", message, caller.lane)


def _malloc(caller: _Caller) -> None:
    block = caller.launch.device.heap.allocate(caller.argument(0), f"malloc@{caller.step.line}")
    caller.returns(block.address if block else 0, 8)


def _free(caller: _Caller) -> None:
    device, address = caller.launch.device, caller.argument(0)
    if not address or device.heap.free(address):
        return
    near = device.globals.nearest(address)
    place = f"{near.name}{address - near.address:+}".removesuffix("+0") if near else f"{address:#x}"
    if near and near.gone:
        reason = f"{near.gone} already"
    elif near and near.address in device.heap.blocks:
        reason = "is not the start of its block"
    else:
        reason = "did not come from `malloc`"
    raise Cause("out-of-bounds", f"`free` of {place}, which {reason}", caller.lane)


_FUNCTIONS: dict[str, Callable[[_Caller], None]] = {
    "vprintf": _printf,
    "__assertfail": _assert_fail,
    "malloc": _malloc,
    "free": _free,
    "cudaGraphSetConditional": lambda caller: caller.publish(caller.argument(0), caller.argument(1, 4)),
}


def serve(launch: LaunchState) -> None:
    """Makes the call at which the running warp is suspended, lane by lane. Raises the `Cause` of a fault."""
    warp = launch.running.record
    step, lanes = launch.kernel.steps[warp.suspended_pc], lanes_in(warp.suspended)
    (name,) = step.operation.opcode.modifiers
    if name not in _FUNCTIONS:
        raise Cause(
            "unsupported", f"the simulator cannot run a call to `{name}`, which has no body", lanes[0]
        )
    for lane in lanes:
        _FUNCTIONS[name](_Caller(launch, lane))
    launch.core.schedule.executed += len(lanes) * step.weight
    warp.suspended_pc += 1
