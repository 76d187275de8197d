"""`warplens debug`."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from warplens.cli import CLEAN, PROBLEMS_FOUND, BadInput

if TYPE_CHECKING:
    from ptxsim.debug.console import Console

_PROMPT = "(warplens) "


@click.command()
@click.argument("launch_file", metavar="LAUNCH.json", type=click.Path(path_type=Path))
@click.option("--view", type=click.Choice(["ptx", "source"]), help="What frames and steps go by at first.")
@click.option("--history", metavar="MEGABYTES", type=click.IntRange(min=0), help="The budget for going back.")
def command(launch_file: Path, view: Literal["ptx", "source"] | None, history: int | None) -> None:
    """Debug a launch file in the terminal, or with commands from a pipe. `help` lists them.

    The exit status is 1 if the launch met a fault or a finding, and 2 if it is refused.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads for linear algebra would sit idle
    from ptxsim.debug.console import Console, Reply, describe_stop
    from ptxsim.debug.errors import DebugError
    from ptxsim.debug.running.history import DEFAULT_BUDGET
    from ptxsim.debug.session import Debuggee, Session
    from ptxsim.launch.files.reading import read_launch_file
    from ptxsim.report import LaunchError

    budget = DEFAULT_BUDGET if history is None else history << 20
    try:
        debuggee = Debuggee.of(read_launch_file(launch_file))
        session = Session(
            debuggee, lambda _, text: click.echo(text, nl=False), view=view, history_bytes=budget
        )
    except (LaunchError, DebugError) as error:
        raise BadInput(str(error)) from None
    console = Console(session)

    def show(reply: Reply) -> None:
        try:
            text = describe_stop(console, reply.motion()) if reply.motion else reply.text
        except LaunchError as error:
            raise BadInput(str(error)) from None
        if text:
            click.echo(text)

    show(Reply(motion=session.enter))
    for line in _typed(console) if sys.stdin.isatty() else _piped():
        try:
            with _interrupting(session.pause):
                show(reply := console.execute(line))
        except DebugError as error:
            click.echo(f"error: {error}", err=True)
        else:
            if reply.effect == "quit":
                break
    raise SystemExit(PROBLEMS_FOUND if session.met_problem else CLEAN)


@contextlib.contextmanager
def _interrupting(pause: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C pauses the launch, and leaves the session as it was."""
    earlier = signal.signal(signal.SIGINT, lambda *_: pause())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _piped() -> Iterator[str]:
    """Each command is echoed, so that the output reads as a session."""
    for line in io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"):
        if line.strip():
            click.echo(_PROMPT + line.strip())
            yield line


def _typed(console: "Console") -> Iterator[str]:
    with contextlib.suppress(ImportError):  # Windows has no readline
        _enable_completion(console)
    while True:
        try:
            yield input(_PROMPT)
        except KeyboardInterrupt:
            click.echo()
        except EOFError:
            click.echo()
            return


def _enable_completion(console: "Console") -> None:
    import readline

    def complete(word: str, number: int) -> str | None:
        words = console.complete(readline.get_line_buffer()[: readline.get_endidx()])[1]
        return words[number] if number < len(words) else None

    readline.set_completer_delims(" \t[]()+-*/&|^<>=!~?:,")
    readline.set_completer(complete)
    readline.parse_and_bind(
        "bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete"
    )
