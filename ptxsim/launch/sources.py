"""Getting PTX from a file, through nvcc if the file is CUDA C++."""

import re
from collections.abc import Sequence
from pathlib import Path

from ptxsim.analysis.invalid import InvalidProgram
from ptxsim.analysis.program import Program
from ptxsim.analysis.resolve import resolve
from ptxsim.launch.errors import unreadable
from ptxsim.report import LaunchError
from ptxsim.syntax.source import decode

_NAMES_TARGET = re.compile(r"(-arch|--gpu-architecture|-gencode|--generate-code)(=|$)")
_SHOWN_LINES = 40


def is_cuda(path: Path) -> bool:
    return path.suffix.lower() == ".cu"


def find_nvcc() -> str:
    import importlib.util
    import shutil

    if found := shutil.which("nvcc"):
        return found
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        if found := shutil.which("nvcc", path=Path(folder, "cu13", "bin")):
            return found
    raise LaunchError("a .cu program needs nvcc: put it on PATH, or install warplens with its `cuda` extra")


def compile_cuda(path: Path, flags: Sequence[str] = (), folder: Path | None = None) -> str:
    """Relative paths in `flags` start from `folder`."""
    import subprocess
    import tempfile

    path.open("rb").close()
    target = [] if any(map(_NAMES_TARGET.match, flags)) else ["-arch=sm_90"]
    lines = [] if {"-G", "--device-debug"} & {*flags} else ["-lineinfo"]
    with tempfile.TemporaryDirectory(prefix="warplens-") as scratch:
        output = Path(scratch, "program.ptx")
        command = [
            find_nvcc(),
            "-ptx",
            "-x",
            "cu",
            *target,
            *lines,
            *flags,
            "-o",
            str(output),
            str(path.absolute()),
        ]
        # The adapter's own standard streams carry a protocol.
        finished = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if finished.returncode or not output.exists():
            complaints = finished.stdout.decode(errors="replace").strip().splitlines()
            raise LaunchError("\n".join([f"nvcc could not compile {path}:", *complaints[:_SHOWN_LINES]]))
        return decode(output.read_bytes())


def read_ptx(path: Path, nvcc_flags: Sequence[str] = (), folder: Path | None = None) -> str:
    if is_cuda(path):
        return compile_cuda(path, nvcc_flags, folder)
    if nvcc_flags:
        raise LaunchError(f"{path.name} is PTX already, so options for nvcc would have no effect")
    return decode(path.read_bytes())


def refusal(path: Path, invalid: InvalidProgram) -> LaunchError:
    if is_cuda(path):
        return LaunchError(f"the PTX that nvcc made of {path} cannot run:\n{invalid}")
    return LaunchError(re.sub(r"(?m)^line (?=\d+:)", lambda _: f"{path}:", str(invalid)))


def read_program(
    path: Path, nvcc_flags: Sequence[str] = (), folder: Path | None = None
) -> tuple[str, Program]:
    """Whatever goes wrong is a `LaunchError`."""
    try:
        text = read_ptx(path, nvcc_flags, folder)
        return text, resolve(text)
    except InvalidProgram as invalid:
        raise refusal(path, invalid) from None
    except LaunchError:
        raise
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
