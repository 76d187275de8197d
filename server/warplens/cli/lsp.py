"""`warplens lsp`."""

import click


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some clients always pass it.
def command() -> None:
    """Run the language server on standard input and output."""
    import asyncio

    from warplens.lsp.server import Server
    from warplens.lsp.transport import serve_stdio

    asyncio.run(serve_stdio(Server().protocol))
