"""Launches that need more memory than there is."""

import pytest

from ptxsim import LaunchError
from ptxsim.debug.errors import DebugError
from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.observers.checks import shadows
from ptxsim.engine.state.snapshot import Snapshot
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import from_configuration
from tests.debug.launches import KERNELS, Debugger, buffer, launch, saxpy


def exhausted(*_):
    raise MemoryError


def test_checks_that_do_not_fit_say_so(monkeypatch):
    monkeypatch.setattr(shadows, "fresh", exhausted)
    with pytest.raises(LaunchError, match=r"to check `y`.*turn the checks off"):
        Debugger(saxpy())("continue")


def test_the_debugger_goes_on_without_history(monkeypatch):
    monkeypatch.setattr(Snapshot, "fill", exhausted)
    debugger = Debugger(launch("unset", buffer("y", "u32", 2), block=1))
    assert debugger("continue").kind == "uninitialized"
    with pytest.raises(DebugError, match="no history"):
        debugger("back")


def test_repeated_fills_share_their_memory():
    steps = [{"fill": "a", "value": value} for value in (1.5, 2.5) * 50]
    configuration = {"program": str(KERNELS), "buffers": [buffer("a", "f32", 1000)], "steps": steps}
    fills = Plan(from_configuration(configuration), Mode()).actions[-100:]
    assert len({id(fill.content) for fill in fills}) == 2


@pytest.mark.parametrize("size", [{"count": 10**400}, {"shape": [10**400] * 32}, {"shape": [0, 10**400]}])
def test_an_absurd_size_gets_a_short_message(size):
    configuration = {"program": str(KERNELS), "buffers": [{"name": "a", "type": "f32", **size}], "steps": []}
    with pytest.raises(LaunchError, match=r"^.{0,80}limit of 32 GiB$"):
        Plan(from_configuration(configuration), Mode())
