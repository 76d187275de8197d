"""`warplens init`."""

from pathlib import Path

import click

from ptxsim.report import LaunchError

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
    from ptxsim.engine.codegen.hooks import Mode
    from ptxsim.engine.observers.checks.observer import Checks
    from ptxsim.launch.files.drafting import draft
    from ptxsim.launch.files.plan import Plan
    from ptxsim.launch.files.reading import from_configuration
    from ptxsim.launch.files.rendering import render
    from ptxsim.launch.names import find_kernel
    from ptxsim.program.invalid import InvalidProgram
    from ptxsim.sources.reading import read_program, refusal
    from warplens.cli._progress import run_with_progress
    from warplens.preview import problems

    _, resolved = source = read_program(program, nvcc_flags)
    try:
        content = draft(program, resolved, find_kernel(resolved, kernel), Path(), nvcc_flags)
    except InvalidProgram as invalid:
        raise refusal(program, invalid) from None
    click.echo(render(content), nl=False)
    launch, observers = from_configuration(content), [Checks()]
    click.echo(launch.guess_notice, err=True)
    try:
        plan = Plan(launch, Mode.of(observers), source)
        report, fault = run_with_progress(plan.actions, observers, seconds=_TRIAL_SECONDS)
        notes = problems(report, fault, is_guessed=True)
    except LaunchError as error:
        notes = [f"As it stands, it is refused: {error}"]
    for note in notes:
        click.echo(note, err=True)
