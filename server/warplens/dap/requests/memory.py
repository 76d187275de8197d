"""Raw memory and disassembly. Shared and local memory are those of the thread in focus."""

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.inspection.disassembly import Row, disassemble
from ptxsim.debug.listing import INSTRUCTION_BYTES, inline_chain, readable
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
    memory, address = adapter.scope(None).memory, address_of(arguments.memory_reference, arguments.offset)
    if memory.nearest(address) is None:
        raise DebugError(f"address {address:#x} is in no buffer or variable")
    room = _room(memory, address)
    size = min(arguments.count, room, _MOST_BYTES)
    unreadable = {"unreadableBytes": arguments.count - room} if arguments.count > room == size else {}
    return {"address": hex(address), "data": memory.read(address, size) if size else b"", **unreadable}


@handles("writeMemory")
def write_memory(adapter: Adapter, arguments: messages.WriteMemory) -> Body:
    scope, address = adapter.scope(None), address_of(arguments.memory_reference, arguments.offset)
    content = (
        arguments.data[: _room(scope.memory, address) or None] if arguments.allow_partial else arguments.data
    )
    adapter.session.write_memory(scope, address, content)
    adapter.values_changed()
    return {"bytesWritten": len(content)}


def _instruction(
    adapter: Adapter, row: Row, sources: dict[object, messages.Source]
) -> messages.DisassembledInstruction:
    listing, (address, text, position) = adapter.session.listing, row
    if position is None or position.instruction is None:
        return messages.DisassembledInstruction(hex(address), text, presentation_hint="invalid")
    chain = inline_chain(position.instruction.source) if adapter.inspector.view == "source" else []
    file = listing.files.get(chain[-1].file) if chain else None
    if file not in sources:
        sources[file] = adapter.client.source(listing, file)
    return messages.DisassembledInstruction(
        hex(address),
        text,
        f"{INSTRUCTION_BYTES} bytes",
        readable(position.function.name) if position.number == 0 else None,
        sources[file],
        (chain[-1].line if file else position.line) + adapter.client.line_shift,
    )


@handles("disassemble", while_running=True)
def list_instructions(adapter: Adapter, arguments: messages.Disassemble) -> Body:
    if arguments.instruction_count > _MOST_INSTRUCTIONS:
        raise DebugError(f"at most {_MOST_INSTRUCTIONS:,} instructions can be listed at once")
    address, sources = address_of(arguments.memory_reference, arguments.offset), {}  # type: ignore[var-annotated]
    rows = disassemble(
        adapter.session.listing, address, arguments.instruction_offset, arguments.instruction_count
    )
    return {"instructions": [_instruction(adapter, row, sources) for row in rows]}
