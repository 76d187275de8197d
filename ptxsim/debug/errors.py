"""What the debugger raises."""


class DebugError(Exception):
    """A request that cannot be met. The message is for the user, and debugging goes on."""
