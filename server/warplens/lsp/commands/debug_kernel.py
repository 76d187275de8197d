"""`warplens.debugKernel`: how the editor should debug a kernel."""

from warplens.lsp.commands._launching import prepare
from warplens.lsp.server import Server


async def run(server: Server, uri: object, kernel: object = None) -> dict[str, object]:
    return await prepare(uri, kernel, debug=True)
