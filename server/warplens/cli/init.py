"""`warplens init`."""

from pathlib import Path

import click

from ptxsim import Fault, Finding, InvalidProgram, LaunchError
from warplens.cli import BadInput

_TRIAL_SECONDS = 10


@click.command()
@click.argument("program", type=click.Path(path_type=Path))
@click.option("--kernel", metavar="NAME", help="Needed when the program has several kernels.")
@click.option(
    "--nvcc-flag", "nvcc_flags", multiple=True, metavar="FLAG", help="For a .cu file. May be repeated."
)
def command(program: Path, kernel: str | None, nvcc_flags: tuple[str, ...]) -> None:
    """Print a launch file for a kernel of a .ptx or .cu file.

    Its paths are relative to the current folder, so save it there. Sizes and values are guesses.
    The guess is run once, and what it meets goes to stderr.
    """
    from ptxsim.engine import checks
    from ptxsim.engine.observers import Mode
    from ptxsim.launch.files.drafting import draft
    from ptxsim.launch.files.plan import Plan
    from ptxsim.launch.files.reading import from_configuration
    from ptxsim.launch.files.rendering import render
    from ptxsim.launch.names import find_kernel
    from ptxsim.launch.running import execute
    from ptxsim.sources.reading import read_program, refusal
    from warplens.cli._progress import Progress
    from warplens.preview import problem

    try:
        _, resolved = source = read_program(program, nvcc_flags)
        content = draft(program, resolved, find_kernel(resolved, kernel), Path(), nvcc_flags)
    except InvalidProgram as invalid:
        raise BadInput(str(refusal(program, invalid))) from None
    except LaunchError as error:
        raise BadInput(str(error)) from None
    click.echo(render(content), nl=False)
    launch, observers = from_configuration(content), checks.observers()
    click.echo(launch.guess_notice, err=True)
    try:
        plan = Plan(launch, Mode.of(observers), source)
        with Progress(_TRIAL_SECONDS) as progress:
            problems: list[Finding | Fault] = [*execute(plan.actions, observers, None, progress).findings]
    except Fault as fault:
        problems = [*fault.report.findings, fault]
    except LaunchError as error:
        return click.echo(f"As it stands, it is refused: {error}", err=True)
    for one in problems:
        click.echo(problem(plan.module, one, is_guessed=True), err=True)
