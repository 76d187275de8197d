"""One handler for each request. Importing a module registers its handlers."""

from warplens.dap.requests import breakpoints, console, lifecycle, memory, motions, stack, variables

__all__ = ["breakpoints", "console", "lifecycle", "memory", "motions", "stack", "variables"]
