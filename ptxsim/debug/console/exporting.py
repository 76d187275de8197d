"""The command that saves the running launch as a launch file."""

import os
from pathlib import Path

from ptxsim.debug.console.commands import Console, command
from ptxsim.debug.errors import DebugError
from ptxsim.launch.files.capturing import Capture
from ptxsim.report import LaunchError


@command("export", "FILE")
def export(console: Console, text: str) -> str:
    """Write the running launch as a launch file, with its PTX and its buffers as they were at its start."""
    session, execution = console.session, console.session.execution
    launch, host = session.debuggee.launch, session.host
    # An editor starts the adapter in a folder that means nothing to the user.
    folder = host.invocation.folder if host else launch.folder if launch and console.in_editor else Path.cwd()
    path = folder / os.path.expanduser(text if text.endswith(".json") else f"{text}.launch.json")  # noqa: PTH111
    try:
        with session.at_launch_start() as running:
            capture = Capture(running, console.inspector.symbols[execution.pc_map].labels, path)
        capture.write()
    except (LaunchError, OSError, ValueError) as error:
        raise DebugError(f"the launch cannot be saved: {error}") from None
    return f"Wrote {path}"
