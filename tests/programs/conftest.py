"""CUDA programs of our own, compiled as a user would and run with the checks on."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

import ptxsim
from ptxsim.engine.running.machine import Machine
from tests.tools import program

FOLDER = Path(__file__).parent


def pytest_collection_modifyitems(items):
    """Fusing everything takes minutes, so by default only the tests in a module's `FUSED` run that way."""

    def is_wanted(item):
        if item.path.parent != FOLDER or " fused" not in item.name or "WARPLENS_FUSE_ALL" in os.environ:
            return True
        return "-O3" in item.name and any(part in item.name for part in item.module.FUSED)

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Each source is compiled once with each flag, however many processes run the tests."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    @cache
    def compile(source, flag):
        path = folder / f"{source}{flag}.ptx"
        if not path.exists():
            own = base / f"{path.name}.part"
            command = [program("nvcc"), "-ptx", "-arch=sm_90", flag, FOLDER / f"{source}.cu", "-o", own]
            subprocess.run(command, check=True)
            own.replace(path)
        return path

    return compile


@pytest.fixture(scope="module", params=["-O3", "-G", "-O3 fused", "-G fused"])
def module(request, compiled):
    """The test module's `SOURCE`. In a fused build, all that runs twice becomes part of a run."""
    flag, *fused = request.param.split()
    with pytest.MonkeyPatch.context() as patch:
        if fused:
            patch.setattr(Machine, "heat_marks", (2, 2))
        yield ptxsim.load(compiled(request.module.SOURCE, flag))


@pytest.fixture
def run(module):
    def launch(*arguments, **options):
        report = module.launch(*arguments, max_instructions=2_000_000_000, **options)
        assert report.findings == []
        return report

    return launch
