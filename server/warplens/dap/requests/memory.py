"""Raw memory and disassembly. Shared and local memory are those of the thread in focus."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.listing import INSTRUCTION_BYTES, Row, readable
from ptxsim.sources.source_map import inline_chain
from warplens.dap import messages
from warplens.dap.adapter import Adapter, Body, handles
from warplens.dap.client import address_of

_MOST_BYTES = 16 << 20
_MOST_INSTRUCTIONS = 100_000


def _room(memory: Memory, address: int) -> int:
    """How many bytes there are from an address on."""
    found = memory.nearest(address)
    return max(found[0].size - found[1], 0) if found and found[1] >= 0 else 0


@handles("readMemory")
def read_memory(adapter: Adapter, arguments: messages.ReadMemory) -> Body:
    scope, address = adapter.scope(None), address_of(arguments.memory_reference, arguments.offset)
    memory, end = scope.memory, address + arguments.count
    near = [found[0] for found in map(memory.nearest, (address, end - 1)) if found]
    room = _room(memory, address)
    # A client skips the unreadable bytes and asks again, so they end where the next allocation starts.
    starts = (one.generic_address for one in (*near, *scope.names.symbols.named_allocations))
    gap_end = min([end, *(start for start in starts if start >= address + room)])
    if not near and gap_end == end:
        raise DebugError(f"address {address:#x} is in no buffer or variable")
    size = min(arguments.count, room, _MOST_BYTES)
    unreadable = {"unreadableBytes": gap_end - address - room} if arguments.count > room == size else {}
    return {"address": hex(address), "data": memory.read(address, size) if size else b"", **unreadable}


@handles("writeMemory")
def write_memory(adapter: Adapter, arguments: messages.WriteMemory) -> Body:
    scope, address = adapter.scope(None), address_of(arguments.memory_reference, arguments.offset)
    room = _room(scope.memory, address) if arguments.allow_partial else 0
    content = arguments.data[: room or None]
    adapter.session.write_memory(scope, address, content)
    adapter.values_changed()
    return {"bytesWritten": len(content)}


def _instruction(
    adapter: Adapter, row: Row, source_of: Callable[[Path | None], messages.Source]
) -> messages.DisassembledInstruction:
    listing, (address, text, position) = adapter.inspector.listing, row
    if position is None or position.instruction is None:
        return messages.DisassembledInstruction(hex(address), text, presentation_hint="invalid")
    chain = inline_chain(position.instruction.source) if adapter.inspector.view == "source" else []
    file = listing.files.get(chain[-1].file) if chain else None
    return messages.DisassembledInstruction(
        hex(address),
        text,
        f"{INSTRUCTION_BYTES} bytes",
        readable(position.function.name) if position.number == 0 else None,
        source_of(file),
        (chain[-1].line if file else position.line) + adapter.client.line_shift,
    )


@handles("disassemble", while_running=True)
def list_instructions(adapter: Adapter, arguments: messages.Disassemble) -> Body:
    if arguments.instruction_count > _MOST_INSTRUCTIONS:
        raise DebugError(f"at most {_MOST_INSTRUCTIONS:,} instructions can be listed at once")
    listing, address = adapter.inspector.listing, address_of(arguments.memory_reference, arguments.offset)
    source_of = cache(partial(adapter.client.source, listing))
    rows = listing.disassemble(address, arguments.instruction_offset, arguments.instruction_count)
    return {"instructions": [_instruction(adapter, row, source_of) for row in rows]}
