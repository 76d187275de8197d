"""Installed outside the checkout, warplens runs the examples."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.tools import EXAMPLES, ROOT, program


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def built_wheel(folder):
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("warplens-*.whl"))


def git_url(folder):
    program("git")
    if not (ROOT / ".git").exists():
        pytest.skip("optional: this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_examples_run(source, tmp_path):
    home = tmp_path / "environment"
    venv.create(home)
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    scripts = Path(paths["scripts"])
    pip("--python", shutil.which("python", path=scripts), "install", "--no-deps", source(tmp_path))
    # The dependencies are borrowed. Python reads no `.pth` file there, so the checkout stays out of reach.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    examples = shutil.copytree(EXAMPLES, tmp_path / "examples")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(name, *arguments, stdin=None):
        command = [shutil.which(name, path=scripts), *arguments]
        options = {"cwd": examples, "env": environment, "input": stdin, "encoding": "utf-8"}
        return subprocess.check_output(command, **options)

    assert str(home) in run("python", "-c", "import ptxsim; print(ptxsim.__file__)")
    run("warplens", "check", ".")
    assert "instructions" in run("warplens", "run", "saxpy/saxpy.launch.json", "--format", "json")
    assert run("warplens", "demangle", "_Z5scalePfi") == "scale(float*, int)\n"
    assert "y[5] was" in run("warplens", "debug", "overwrite/overwrite.launch.json", stdin="watch y[5]\nc\n")
    run("warplens", "trace", "timeline", "traces/legacy.atp", "-o", "timeline.html")
    assert "<canvas" in (examples / "timeline.html").read_text(encoding="utf-8")
