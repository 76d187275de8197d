"""`warplens run`."""

import gc
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import click

from ptxsim.report import Fault, Finding, LaunchError
from warplens.cli import CLEAN, PROBLEMS_FOUND, BadInput

_PIPE_CLOSED = 141  # as a shell reports SIGPIPE


@click.command()
@click.argument("launch_file", metavar="LAUNCH.json", type=click.Path(path_type=Path))
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), help="Write each buffer as NAME.npy.")
@click.option("--format", "format_name", type=click.Choice(["text", "json"]), default="text")
@click.option("--no-checks", is_flag=True, help="Look for no races or uninitialised values. Faults stay on.")
@click.option(
    "--max-instructions", metavar="N", type=click.IntRange(min=0), help="Stop after N instructions."
)
def command(
    launch_file: Path, out: Path | None, format_name: str, no_checks: bool, max_instructions: int | None
) -> None:
    """Run a launch file on the simulator, and preview its buffers.

    The exit status is 1 after a fault or a finding, and 2 if the launch is refused.
    """
    try:
        raise SystemExit(_run(launch_file, out, format_name == "json", no_checks, max_instructions))
    except LaunchError as error:
        raise BadInput(str(error)) from None


class _Stdout:
    """When it cannot be written, as after `| head`, a launch whose buffers are to be saved goes on."""

    def __init__(self, must_finish: bool) -> None:
        self._must_finish = must_finish
        self.error: OSError | None = None
        self.is_mid_line = False

    def write(self, text: str) -> None:
        self.is_mid_line = not text.endswith("\n")
        try:
            click.echo(text, nl=False)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                self.error = error
            elif not self._must_finish:
                raise SystemExit(_PIPE_CLOSED) from None


def _run(launch_file: Path, out: Path | None, as_json: bool, no_checks: bool, limit: int | None) -> int:
    # Nearly all that start-up makes lives to the end, and NumPy's threads for linear algebra would sit idle.
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from ptxsim.engine import checks
    from ptxsim.engine.observers import Mode
    from ptxsim.launch.files.outputs import output_paths, save_buffers
    from ptxsim.launch.files.plan import Plan
    from ptxsim.launch.files.reading import read_launch_file
    from ptxsim.launch.running import execute
    from warplens.cli._progress import Progress
    from warplens.preview import previews, problem

    launch = read_launch_file(launch_file)
    if launch.spec.guessed:
        click.echo(launch.guess_notice, err=True)
    observers = checks.observers() if launch.spec.checks and not no_checks else []
    plan, stdout = Plan(launch, Mode.of(observers)), _Stdout(must_finish=out is not None)
    if out:
        output_paths(plan, out)
    gc.freeze()
    gc.enable()

    def show_output(text: str) -> None:
        progress.make_way_for(text)
        stdout.write(text)

    limit = launch.spec.max_instructions if limit is None else limit
    try:
        with Progress() as progress:
            report, fault = (
                execute(plan.actions, observers, limit, progress, None if as_json else show_output),
                None,
            )
    except Fault as raised:
        report, fault = raised.report, raised
    problems: list[Finding | Fault] = [*report.findings, *([fault] if fault else [])]
    if as_json:
        fields = fault and {
            key: getattr(fault, key) for key in ("kind", "line", "message", "block", "thread")
        }
        lines = [json.dumps({**asdict(report), "fault": fields}, indent=2)]
    else:
        lines = [""] if stdout.is_mid_line else []
        lines += previews(plan.buffers)
        lines += (problem(plan.module, one, is_guessed=launch.spec.guessed) for one in problems)
    try:
        if out:
            save_buffers(plan, out)
    finally:
        stdout.write("".join(f"{line}\n" for line in lines))
    if stdout.error:
        raise BadInput(f"cannot write the output: {stdout.error.strerror}")
    if not as_json:
        count = len(report.findings)
        findings = f", {count} finding{'s' * (count > 1)}" if count else ""
        ending = "Stopped" if fault else "Finished"
        click.echo(f"{ending} after {report.instructions:,} instructions{findings}", err=True)
    return PROBLEMS_FOUND if problems else CLEAN
