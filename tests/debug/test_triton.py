"""Triton's own output, debugged in its Python source."""

import inspect
from pathlib import Path

import pytest

import ptxsim
from tests.debug.launches import Debugger

pytest.importorskip("triton")
from tests.triton import kernels, workloads

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")


def saved(workload, folder):
    return Debugger(
        {"launchFile": str(ptxsim.loads(workload.text).save_launch(folder / "k.json", **workload.options))}
    )


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_HOME", str(tmp_path))


def test_breakpoints_steps_and_frames_in_the_python(tmp_path):
    debugger = saved(workloads.softmax(90, rows=2, width=100), tmp_path)
    text, first = inspect.getsourcelines(kernels.softmax.fn)
    maximum, store = (
        first + next(n for n, one in enumerate(text) if word in one) for word in ("tl.max", "tl.store")
    )
    debugger(f"break kernels.py:{maximum} if blockIdx.x == 1", "continue", "delete")
    assert (debugger.thread, debugger.frames) == ((1, 0), [("softmax", maximum)])
    debugger("step")
    inner, outer = debugger.inspector.frames(debugger.inspector.need_thread())
    assert (inner.file.name, outer.file, outer.line) == ("standard.py", Path(kernels.__file__), maximum)
    assert inner.name == "max [inlined]"
    debugger("finish")
    lines = []
    while debugger.thread == (1, 0):
        lines.append(debugger.line)
        debugger("next")
    assert store in lines and all(first <= line < first + len(text) for line in lines)


def test_a_tensor_copy_trips_a_watchpoint_and_can_be_undone(tmp_path):
    workload = workloads.tma_matmul(128, 128, 128, on_device=False)
    debugger = saved(workload, tmp_path)
    stop = debugger("watch *(u16*)(global_smem + 100)", "continue")
    assert "cp.async.bulk.tensor" in workload.text.split("\n")[debugger.line - 1]
    old, new = (word.strip(",:") for word in stop.description.split()[2:5:2])
    assert debugger("*(u16*)(global_smem + 100)") == new != old
    assert debugger("back", "*(u16*)(global_smem + 100)") == old


def test_a_fault_leads_with_the_line_of_python():
    workload = workloads.softmax(90, rows=2, width=100)
    with pytest.raises(ptxsim.Fault) as raised:
        ptxsim.loads(workload.text).launch(**workload.options | {"grid": 3})
    source = raised.value.source
    assert source.file == kernels.__file__
    assert "tl.load" in Path(source.file).read_text().split("\n")[source.line - 1]
