"""Compiling CUDA C++ to PTX, unless the same compiler has had the same input before.

The input is what the preprocessor gives. A list of headers would miss a new one that hides an old one.
"""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ptxsim.cache import Cache
from ptxsim.report import LaunchError
from ptxsim.sources.scratch import PREFIX, run_compiler, scratch_folder

_NAMES_TARGET = re.compile(r"(-arch|--gpu-architecture|-gencode|--generate-code)(=|$)")
_TEMPORARY_NAME = re.compile(rf"(tmpxft_|{PREFIX})\w+".encode())
_COMPILER_FOLDER = re.compile(rb"#\$ (?:CICC_PATH|NVVMIR_LIBRARY_DIR)=([^\r\n]+)")
_SHOWN_LINES = 40


def find_nvcc() -> str:
    if found := shutil.which("nvcc"):
        return found
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        if found := shutil.which("nvcc", path=Path(folder, "cu13", "bin")):
            return found
    raise LaunchError("a .cu program needs nvcc: put it on PATH, or install warplens with its `cuda` extra")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class _Build:
    def __init__(self, path: Path, flags: Sequence[str], folder: Path | None) -> None:
        target = [] if any(map(_NAMES_TARGET.match, flags)) else ["-arch=sm_90"]
        lines = [] if {"-G", "--device-debug"} & {*flags} else ["-lineinfo"]
        self._command = [find_nvcc(), "-x", "cu", *target, *lines, *flags, str(path.absolute())]
        self._path, self._folder = path, (folder or Path()).absolute()

    def _run(self, *options: str | Path) -> subprocess.CompletedProcess[bytes]:
        return run_compiler([*self._command, *options], self._folder)

    def name(self) -> str:
        """Covers the commands that nvcc would run, whatever their options come from, and its compiler."""
        listing = self._run("-ptx", "--dryrun")
        commands = _TEMPORARY_NAME.sub(b"", listing.stdout + listing.stderr)
        folders = (Path(os.fsdecode(folder)) for folder in _COMPILER_FOLDER.findall(commands))
        files = sorted(file for folder in folders for file in folder.glob("*") if file.is_file())
        versions = [(file.stat().st_size, file.stat().st_ctime_ns) for file in files]
        return _digest(repr((self._command, self._folder, commands, versions)).encode()).hex()

    def preprocess(self) -> bytes:
        """Gives nothing after an error, since an `#error` leaves no trace in the output."""
        finished = self._run("-E")
        return b"" if finished.returncode else finished.stdout

    def compile(self) -> tuple[bytes, bytes]:
        """What the preprocessor gave, and the PTX."""
        with scratch_folder() as scratch:
            output = scratch / "program.ptx"
            finished = self._run("-ptx", "--keep", "--keep-dir", scratch, "-o", output)
            if finished.returncode or not output.exists():
                complaints = (finished.stdout + finished.stderr).decode(errors="replace").strip().splitlines()
                heading = f"nvcc could not compile {self._path}:"
                raise LaunchError("\n".join([heading, *complaints[:_SHOWN_LINES]]))
            return b"".join(file.read_bytes() for file in scratch.glob("*.ii")), output.read_bytes()


def compile_cuda(path: Path, flags: Sequence[str] = (), folder: Path | None = None) -> bytes:
    """Relative paths in `flags` start from `folder`."""
    source, build = _digest(path.read_bytes()), _Build(path, flags, folder)
    cache, name = Cache("nvcc", "1"), build.name()
    # After an edit of the file itself, there is no need to ask the preprocessor.
    entry = cache.read(name) or b""
    if entry.startswith(source) and entry.startswith(inputs := source + _digest(build.preprocess())):
        return entry.removeprefix(inputs)
    preprocessed, ptx = build.compile()
    if preprocessed:
        cache.write(name, source + _digest(preprocessed) + ptx)
    return ptx
