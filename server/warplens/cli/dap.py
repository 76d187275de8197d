"""`warplens dap`."""

import os

import click


@click.command()
def command() -> None:
    """Run the debug adapter on standard input and output."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads for linear algebra would sit idle
    import warplens.dap.requests  # noqa: F401  (registers the handlers)
    from warplens.dap.adapter import Adapter
    from warplens.dap.transport import Transport

    Adapter(Transport()).serve()
