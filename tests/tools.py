"""Outside programs and files that tests compare against. A missing one skips the test, with the reason."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
WARPLENS = [sys.executable, "-P", "-m", "warplens"]

# NVIDIA's PyPI packages are newer than most installed toolkits, and are not on PATH.
_NVIDIA_BIN = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")


def program(name):
    found = shutil.which(name, path=_NVIDIA_BIN) or shutil.which(name)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def optional_folder(variable):
    """A folder that no package supplies, named by an environment variable. CI allows this skip."""
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"optional: {variable} names no folder")
    return Path(folder)


def samples():
    return optional_folder("WARPLENS_SAMPLES")


def warplens(*arguments, stdin=None, cwd=None):
    """Runs the real command, and returns the finished process with its text."""
    command = [*WARPLENS, *map(str, arguments)]
    return subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
