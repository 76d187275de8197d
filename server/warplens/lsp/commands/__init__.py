"""`workspace/executeCommand`: `warplens.traceSummary` is the `run` of the module `trace_summary`."""

import pkgutil


def modules_by_command() -> dict[str, str]:
    """Lists the commands without importing them, so that `initialize` pays for none of their libraries."""
    names = (module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))
    return {f"warplens.{name[0]}{name.title().replace('_', '')[1:]}": f"{__name__}.{name}" for name in names}
