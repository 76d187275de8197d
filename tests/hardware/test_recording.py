"""Recording and replaying, with the simulator standing in for the GPU."""

import subprocess
import time
from contextlib import closing

import pytest

import ptxsim
from tests.hardware.forms import TARGET, all_trials
from tests.hardware.gpu import GpuError
from tests.hardware.measuring import Worker, measure
from tests.hardware.recording import Recording, recorded
from tests.hardware.trials import kernel, run
from tests.tools import program


@pytest.mark.parametrize(
    ("trial", "allowed", "noticed"),
    [("add.rn.f32 %out0_f32, %in0_f32, %in1_f32;", 0, 1), ("ex2.approx.f32 %out0_f32, %in0_f32;", 1, 16)],
)
def test_one_wrong_case_is_noticed(trial, allowed, noticed, tmp_path):
    (results,) = run(ptxsim.loads, [trial], checks=False)
    recording, path = Recording("a stand-in", {}, {}), tmp_path / "recording.npz"
    recording.add(trial, results)
    recording.save(path)
    results[0, 12] ^= allowed
    assert recorded(path).agrees(trial, results)
    results[0, 12] ^= noticed
    assert not recorded(path).agrees(trial, results)


def _load_without_popc(text):
    if "popc" in text:
        raise GpuError("no popc here")
    return ptxsim.loads(text)


def test_a_failing_trial_costs_only_itself():
    batch, failures = [f"{name}.b32 %out0_u32, %in0_b32;" for name in ("not", "popc", "clz")], []
    measured = dict(measure(lambda function, *given: function(*given), _load_without_popc, batch, failures))
    assert (list(measured), failures) == ([batch[0], batch[2]], [batch[1]])
    assert measured[batch[0]][0, 0] == 0xFFFFFFFF


def test_a_worker_that_hangs_is_replaced():
    with closing(Worker(seconds=0)) as worker:
        with pytest.raises(GpuError, match="no answer"):
            worker(time.sleep, 10**6)
        worker.seconds = None
        assert worker(abs, -3) == 3


def test_ptxas_and_the_simulator_take_the_trials(tmp_path):
    trials = all_trials()[::97]
    (tmp_path / "trials.ptx").write_text(kernel(trials)[0])
    subprocess.run([program("ptxas"), f"-arch={TARGET}", "trials.ptx"], cwd=tmp_path, check=True)
    assert sum(results.any() for results in run(ptxsim.loads, trials, checks=False)) > 0.9 * len(trials)
