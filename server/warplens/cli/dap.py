"""`warplens dap`."""

import os

import click


@click.command()
def command() -> None:
    """Run the debug adapter on standard input and output."""
    inherited = dict(os.environ)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads for linear algebra would sit idle
    import warplens.dap.requests  # noqa: F401  (registers the handlers)
    from warplens.dap.adapter import Adapter
    from warplens.dap.transport import Transport

    if "OPENBLAS_NUM_THREADS" not in inherited:  # a debugged program is not to inherit it
        del os.environ["OPENBLAS_NUM_THREADS"]
    Adapter(Transport()).serve()
