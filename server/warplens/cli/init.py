"""`warplens init`."""

from pathlib import Path

import click

from warplens.cli import BadInput


@click.command()
@click.argument("program", type=click.Path(path_type=Path))
@click.option("--kernel", metavar="NAME", help="Needed when the program has several kernels.")
@click.option(
    "--nvcc-flag", "nvcc_flags", multiple=True, metavar="FLAG", help="For a .cu file. May be repeated."
)
def command(program: Path, kernel: str | None, nvcc_flags: tuple[str, ...]) -> None:
    """Print a launch file for a kernel of a .ptx or .cu file.

    Its paths are relative to the current folder, so save it there. Sizes and values are guesses,
    chosen by trial runs on the simulator.
    """
    from ptxsim import InvalidProgram, LaunchError
    from ptxsim.launch.files.trials import first_launch
    from ptxsim.launch.names import find_kernel
    from ptxsim.sources.reading import read_program, refusal

    try:
        source = read_program(program, nvcc_flags)
        first = first_launch(program, source, find_kernel(source[1], kernel), Path(), nvcc_flags)
    except InvalidProgram as invalid:
        raise BadInput(str(refusal(program, invalid))) from None
    except LaunchError as error:
        raise BadInput(str(error)) from None
    click.echo(first.text, nl=False)
    for note in first.notes:
        click.echo(note, err=True)
