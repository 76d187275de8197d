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

    Its paths are relative to the current folder, so save it there. Sizes and values are first guesses.
    """
    from ptxsim import InvalidProgram, LaunchError
    from ptxsim.launch.drafting import draft_launch_file
    from ptxsim.launch.names import find_kernel
    from ptxsim.launch.sources import read_program, refusal

    try:
        _, resolved = read_program(program, nvcc_flags)
        text = draft_launch_file(program, resolved, find_kernel(resolved, kernel), Path(), nvcc_flags)
    except InvalidProgram as invalid:
        raise BadInput(str(refusal(program, invalid))) from None
    except LaunchError as error:
        raise BadInput(str(error)) from None
    click.echo(text, nl=False)
