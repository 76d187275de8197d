"""A stream's own writes of a word of memory, and its waits for one."""

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.table import U32, serves
from ptxsim.cuda.errors import not_simulated, require
from ptxsim.cuda.state.operations import Extent, Rows, WaitValue, WriteValue
from ptxsim.cuda.state.streams import Operation, Stream

_FLUSH = 1 << 30  # a flag of a wait, beside its comparison
# The members of a batch: whether each waits, and its size. The others only order memory, which is in order.
_MEMBERS = {1: (True, 4), 2: (False, 4), 4: (True, 8), 5: (False, 8)}
_FENCES, _MEMBER_BYTES, _MOST_MEMBERS = (3, 6), 48, 256


def _make(call: Call, waits: bool, size: int, address: int, value: int, flags: int) -> Operation:
    require(address % size == 0 and flags & ~_FLUSH < (4 if waits else 2))
    place, value = call.context.locate(address, size, on_device=True), value % (1 << 8 * size)
    if waits:
        return WaitValue(call.context, place, size, value, flags & ~_FLUSH)
    return WriteValue(call.context, call.name, Rows(place), Extent(size), value.to_bytes(size, "little"))


@serves("cuStreamWaitValue32", "cuStreamWaitValue64", "cuStreamWriteValue32", "cuStreamWriteValue64")
def single(call: Call, stream: Stream, address: int, value: int, flags: U32) -> None:
    call.submit(stream, _make(call, "Wait" in call.name, int(call.name[-2:]) // 8, address, value, flags))


@serves("cuStreamBatchMemOp")
def batch(call: Call, stream: Stream, count: U32, members: int, flags: U32) -> None:
    require(count < _MOST_MEMBERS and not flags)
    operations = []
    for index in range(count):
        kind, *rest = call.memory.unpack(members + index * _MEMBER_BYTES, "IQQI")
        if kind in _MEMBERS:
            operations.append(_make(call, *_MEMBERS[kind], *rest))
        elif kind not in _FENCES:
            raise not_simulated(f"a stream's memory operation of type {kind}")
    for operation in operations:
        call.submit(stream, operation)
