"""Saving a launch's buffers as .npy files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ptxsim.launch.arguments.arrays import save_array
from ptxsim.launch.files.plan import Plan
from ptxsim.report import LaunchError


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LaunchError(f"cannot write {path}: {error.strerror}") from None


def output_paths(plan: Plan, folder: Path) -> dict[str, Path]:
    """Makes the folder. Call it before a launch too, so that a long one is not run in vain."""
    paths = {name: folder / (re.sub(r"\W", "_", name) + ".npy") for name in plan.buffers}
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths.values():
            if path.exists() and any(path.samefile(source) for source in plan.inputs if source.exists()):
                raise LaunchError(f"saving there would overwrite the input {path}; choose another folder")
    return paths


def save_buffers(plan: Plan, folder: Path) -> list[Path]:
    written: list[Path] = []
    for name, path in output_paths(plan, folder).items():
        with _writing(path):
            # Some file systems take `a.npy` and `A.npy` for one file.
            if path.is_file() and any(map(path.samefile, written)):
                raise LaunchError(f"cannot write `{name}` to {path}, which holds another buffer; rename one")
            save_array(path, plan.buffers[name].array)
        written.append(path)
    return written
