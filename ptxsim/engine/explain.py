"""Words for what stopped a launch."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from ptxsim.engine.labels import label_of
from ptxsim.engine.native.lanes import WARP
from ptxsim.engine.state import BARRIERS, WINDOW_OFFSET, WINDOW_SHIFT, Space, Trouble
from ptxsim.engine.views import WarpView, lanes_in

if TYPE_CHECKING:
    from ptxsim.engine.machine import Machine


def numbers(noun: str, values: list[int]) -> str:
    """`warp 3`, or `warps 0-2, 7`."""
    starts = [value for value in values if value - 1 not in values]
    ends = [value for value in values if value + 1 not in values]
    ranges = (
        str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True)
    )
    return f"{noun}{'s' * (len(values) > 1)} {', '.join(ranges)}"


def memory_fault(machine: "Machine", fault: Any) -> tuple[str, str]:
    space, address, size = Space(fault.space), fault.target, fault.length
    access = f"{'write' if fault.is_write else 'read'} of {size} byte{'s' * (size != 1)}"
    if space != Space.GLOBAL and (meant := _unconverted(machine, space, address)):
        advice = f"which needs `cvta.to.{space.name.lower()}` first"
        return "out-of-bounds", f"{access} at the generic address of {meant}, {advice}"
    allocation = machine.spaces[space].nearest(address)
    if allocation is None:
        return (
            "out-of-bounds",
            f"{access} at {space.name.lower()} address {address:#x}, {_nowhere(space, address)}",
        )
    offset = address - allocation.address
    if space != Space.GLOBAL and offset >= 1 << 31:
        offset -= 1 << 32 if offset < 1 << 32 else 1 << 64
    label = label_of(machine.kernel, allocation)
    where = f"{access} at {label.element(offset)}"
    owner = f"`{label.name}` ({allocation.size} bytes of {space.name.lower()} memory)"
    if fault.trouble == Trouble.MISALIGNED:
        return (
            "misaligned",
            f"{where} needs {fault.alignment}-byte alignment, but is {offset} bytes into {owner}",
        )
    if allocation.is_freed:
        return "out-of-bounds", f"{where}, which has been freed"
    if offset < 0:
        return "out-of-bounds", f"{where} is {-offset} bytes before the start of {owner}"
    if offset + size <= allocation.size:
        reason = "which atomics and copies cannot reach" if space == Space.LOCAL else "which is read-only"
        return "out-of-bounds", f"{where} is in {owner}, {reason}"
    hint = "; the launch sets its size" if allocation is machine.kernel.layout.dynamic_shared else ""
    return "out-of-bounds", f"{where} is past the end of {owner}{hint}"


def _unconverted(machine: "Machine", space: Space, address: int) -> str | None:
    """The element whose generic address has these low 32 bits."""
    meant = (address - WINDOW_OFFSET) % (1 << 32)
    allocation = machine.spaces[space].nearest(meant)
    if allocation is None or not 0 <= meant - allocation.address < allocation.size:
        return None
    return label_of(machine.kernel, allocation).element(meant - allocation.address)


def _nowhere(space: Space, address: int) -> str:
    window = address >> WINDOW_SHIFT
    if space == Space.GLOBAL and 0 < window < len(Space):
        return f"which is the generic address of {Space(window).name.lower()} memory"
    if space == Space.GLOBAL and address < 1 << 24:
        return "which is a null pointer, or an address of another space that `cvta` has not converted"
    return "which is in no buffer or variable"


def _waits(machine: "Machine", warp: WarpView) -> list[str]:
    record, steps = warp.record, machine.kernel.steps
    for number in range(BARRIERS):
        barrier = warp.block.barriers[number]
        if barrier.sleepers >> record.index & 1:
            lines = sorted({steps[pc - 1].line for pc, _ in warp.groups()})
            absent = lanes_in(warp.block.live & ~barrier.sleepers)
            if barrier.expected:
                whom = f"which has {barrier.arrived} of its {barrier.expected} threads"
            else:
                whom = f"for {numbers('warp', absent)}"
            return [f"at barrier {number} on {numbers('line', lines)}, {whom}"]
    waits = []
    for pc, lanes in warp.groups():
        step, first = steps[pc], lanes_in(lanes)[0]
        text = f"at `{step.operation.opcode.text}` on line {step.line}"
        if lanes != record.live:
            text = f"with {numbers('lane', lanes_in(lanes))} {text}"
        if record.arrived >> first & 1:
            meetings = list(zip(record.meeting, record.members, strict=True))
            here = sum(1 << lane for lane in range(WARP) if meetings[lane] == meetings[first])
            absent = lanes_in(record.members[first] & record.live & ~(here & record.arrived))
            text += f", for {numbers('lane', absent)}" if absent else ""
        waits.append(text)
    return waits


def deadlock(machine: "Machine", warps: list[WarpView]) -> str:
    """Who waits where, and for whom, in the first block and any others of its cluster."""
    by_wait: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for warp in warps:
        if warp.block.cluster == warps[0].block.cluster:
            block = f" of block {warp.block_id}" if machine.shape.cluster else ""
            by_wait[block, " and ".join(_waits(machine, warp))].append(warp.record.index)
    sentences = (
        f"{numbers('warp', indices)}{block} wait{'s' * (len(indices) == 1)} {wait}"
        for (block, wait), indices in by_wait.items()
    )
    return "no thread can go on: " + "; ".join(sentences)
