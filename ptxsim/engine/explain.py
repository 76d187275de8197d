"""Words for what stopped a launch."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from ptxsim.engine.labels import label_of
from ptxsim.engine.native.lanes import WARP
from ptxsim.engine.semantics.asynchronous import mbarrier
from ptxsim.engine.state import BARRIERS, RANK_SHIFT, WINDOW_OFFSET, WINDOW_SHIFT, Space, Trouble
from ptxsim.engine.steps import Reg, Step, Sum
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
    if space != Space.GLOBAL and (meant := _element(machine, space, (address - WINDOW_OFFSET) % (1 << 32))):
        advice = f"which needs `cvta.to.{space.name.lower()}` first"
        return "out-of-bounds", f"{access} at the generic address of {meant}, {advice}"
    if space == Space.SHARED and (remote := _outside_cluster(machine, address)):
        return "out-of-bounds", f"{access} at {remote}"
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


def _element(machine: "Machine", space: Space, address: int) -> str | None:
    allocation = machine.spaces[space].nearest(address)
    if allocation is None or not 0 <= address - allocation.address < allocation.size:
        return None
    return label_of(machine.kernel, allocation).element(address - allocation.address)


def _outside_cluster(machine: "Machine", address: int) -> str | None:
    """What `mapa` makes of a rank that no block has."""
    rank, size = (address >> RANK_SHIFT) - 1, machine.core.cluster_size
    element = _element(machine, Space.SHARED, address % (1 << RANK_SHIFT))
    if not (element and size <= rank and any(step.name == "mapa" for step in machine.kernel.steps)):
        return None
    return (
        f"{element} of the block of rank {rank}, but the cluster has only {numbers('rank', [*range(size)])}"
    )


def _nowhere(space: Space, address: int) -> str:
    window = address >> WINDOW_SHIFT
    if space == Space.GLOBAL and 0 < window < len(Space):
        return f"which is the generic address of {Space(window).name.lower()} memory"
    if space == Space.GLOBAL and address < 1 << 24:
        return "which is a null pointer, or an address of another space that `cvta` has not converted"
    return "which is in no buffer or variable"


def _awaited(machine: "Machine", warp: WarpView, step: Step, lane: int) -> str:
    """What the mbarrier that a lane waits at still lacks."""
    base, offset = next(operand for operand in step.operation.operands if isinstance(operand, Sum))
    address = (warp.get(base, lane) if isinstance(base, Reg) else base.bits) + offset.bits
    address = (address - (0 if step.operation.opcode.spaces else WINDOW_OFFSET)) % (1 << RANK_SHIFT)
    allocation = machine.spaces[Space.SHARED].nearest(address)
    assert allocation is not None
    word = int.from_bytes(warp.peek(allocation, address - allocation.address, 8), "little")
    return f", where `{_element(machine, Space.SHARED, address)}` {mbarrier.shortfall(word)}"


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
        elif step.name == "mbarrier.try_wait":
            text += _awaited(machine, warp, step, first)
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
