"""`warplens run`."""

import gc
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from warplens.cli import CLEAN, PROBLEMS_FOUND, BadInput

if TYPE_CHECKING:
    from ptxsim.launch.files.plan import Plan
    from ptxsim.report import Fault, Report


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
    # Nearly all that start-up makes lives to the end, and NumPy's threads for linear algebra would sit idle.
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from ptxsim.engine import checks
    from ptxsim.engine.observers import Mode
    from ptxsim.launch.files.plan import Plan
    from ptxsim.launch.files.reading import read_launch_file
    from ptxsim.launch.running import execute
    from ptxsim.report import Fault, LaunchError
    from warplens.cli._progress import Watch

    try:
        launch = read_launch_file(launch_file)
        observers = checks.observers() if launch.spec.checks and not no_checks else []
        plan = Plan(launch, Mode.of(observers))
    except LaunchError as error:
        raise BadInput(str(error)) from None
    outputs = _outputs(plan, out) if out else {}
    gc.freeze()
    gc.enable()
    limit = launch.spec.max_instructions if max_instructions is None else max_instructions
    try:
        with Watch() as watch:
            report, fault = execute(plan.actions, observers, limit, watch), None
    except Fault as raised:
        report, fault = raised.report, raised
    except LaunchError as error:
        raise BadInput(str(error)) from None
    if format_name == "json":
        _print_json(report, fault)
    else:
        _print_text(plan, report, fault)
    _save(plan, outputs)
    raise SystemExit(PROBLEMS_FOUND if fault or report.findings else CLEAN)


def _outputs(plan: "Plan", folder: Path) -> dict[str, Path]:
    """Checked before the launch, so that a long one is not run in vain."""
    outputs = {
        name: folder / f"{''.join(c if c.isalnum() else '_' for c in name)}.npy" for name in plan.buffers
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in outputs.values():
            if path.exists() and any(path.samefile(source) for source in plan.inputs):
                raise BadInput(f"--out would overwrite the input {path}; choose another folder")
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    return outputs


def _save(plan: "Plan", outputs: dict[str, Path]) -> None:
    from ptxsim.launch.arguments.arrays import save_array

    written: list[Path] = []
    for name, path in outputs.items():
        try:
            # Some file systems take `a.npy` and `A.npy` for one file.
            if path.exists() and any(map(path.samefile, written)):
                raise BadInput(f"cannot write `{name}` to {path}, which holds another buffer; rename one")
            save_array(path, plan.buffers[name].array)
        except OSError as error:
            raise BadInput(f"cannot write {path}: {error.strerror}") from None
        written.append(path)


def _print_json(report: "Report", fault: "Fault | None") -> None:
    fields = fault and {name: getattr(fault, name) for name in ("kind", "line", "message", "block", "thread")}
    click.echo(json.dumps({**asdict(report), "fault": fields}, indent=2))


def _print_text(plan: "Plan", report: "Report", fault: "Fault | None") -> None:
    from warplens.cli._preview import previews, problem

    if report.output:
        click.echo(report.output.removesuffix("\n"))
    for line in previews(plan.buffers):
        click.echo(line)
    for finding in report.findings:
        click.echo(problem(plan.module, finding))
    if fault:
        click.echo(problem(plan.module, fault))
    count = len(report.findings)
    findings = f", {count} finding{'s' * (count > 1)}" * bool(count)
    click.echo(
        f"{'Stopped' if fault else 'Finished'} after {report.instructions:,} instructions{findings}", err=True
    )
