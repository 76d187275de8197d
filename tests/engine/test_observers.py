"""An observer that is defined outside the package takes part like any other."""

import pytest

from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.running.machine import Machine
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.snapshot import Snapshot
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import from_configuration
from ptxsim.launch.running import execute
from tests.engine.bank_conflicts import BankConflicts
from tests.engine.snippets import Snippet


@pytest.mark.parametrize("marks", [Machine.heat_marks, (2, 2)], ids=["handlers", "fused"])
@pytest.mark.parametrize(("stride", "ways"), [(0, 1), (4, 1), (8, 2), (16, 4), (12, 1)])
def test_it_sees_all_lanes_of_an_access_at_once(stride, ways, marks, monkeypatch):
    monkeypatch.setattr(Machine, "heat_marks", marks)
    snippet = Snippet(f"""
        mov.u32 %r4, tile; mad.lo.u32 %r4, %r0, {stride}, %r4; ld.shared.u32 %r5, [%r4];
        setp.lt.u32 %p1, %r0, 7; @%p1 bra ON; add.u32 %r5, %r5, 1; ON:""")
    observer = BankConflicts()
    snippet.launch(grid=6, block=32, observers=[observer])
    assert (observer.counts.wavefronts, observer.counts.divergent_branches) == (6 * ways, 6)


def plan_for(observers, tmp_path):
    (tmp_path / "k.ptx").write_text(Snippet("ld.shared.u32 %r5, [%r2];").text)
    buffers = [{"name": name, "type": "u32", "count": 32} for name in "xy"]
    steps = [{"fill": "x", "value": 1}, {"block": 32, "grid": 3, "args": ["x", "y"]}]
    launch = from_configuration({"program": str(tmp_path / "k.ptx"), "buffers": buffers, "steps": steps})
    return Plan(launch, Mode.of(observers))


def test_it_hears_of_the_hosts_writes(tmp_path):
    observer = BankConflicts()
    execute(plan_for([observer], tmp_path).actions, [observer])
    assert observer.host_writes == ["the fill in steps[0]"]


def test_a_snapshot_saves_it(tmp_path):
    observer = BankConflicts()
    machine = Machine(plan_for([observer], tmp_path).actions[-1], [observer])
    start = Snapshot([machine]).fill()
    for _ in range(2):
        machine.run()
        assert observer.counts.wavefronts == 3
        start.restore()


def test_state_that_does_not_say_how_it_is_saved_is_refused():
    observer = Observer()
    observer.tally = bytearray(4)
    with pytest.raises(TypeError, match="a bytearray does not say how it is saved"):
        Snapshot([observer])


def test_two_observers_cannot_share_a_slot():
    with pytest.raises(ValueError, match="slot 2"):
        Snippet("").launch(observers=[BankConflicts(), BankConflicts()])
