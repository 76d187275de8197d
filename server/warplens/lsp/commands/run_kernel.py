"""`warplens.runKernel`: how the editor should run a kernel."""

from warplens.lsp.commands._launching import prepare
from warplens.lsp.server import Server


async def run(server: Server, uri: object, kernel: object = None) -> dict[str, object]:
    return await prepare(uri, kernel, debug=False)
