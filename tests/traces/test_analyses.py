import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import traceformats
from tests.traces.made_up import kineto, kineto_event, linked, read_text, times, write_run

intervals = st.lists(
    st.tuples(st.integers(0, 40), st.integers(1, 20), st.integers(0, 1)), min_size=1, max_size=25
)


def launch(correlation, start):
    return kineto_event("cuda_runtime", "cudaLaunchKernel", start, 1, correlation=correlation)


def kernel(correlation, start, duration, device=0, stream=7):
    return kineto_event(
        "kernel", f"k{correlation}", start, duration, correlation=correlation, device=device, stream=stream
    )


def awaited(function, *events):
    """The kernels that a call from 10 to 50 waited for."""
    trace = read_text(kineto(*events, kineto_event("cuda_runtime", function, 10, 40, correlation=99)))
    return [link[0] for link in linked(trace, traceformats.waits)]


def test_the_summary_of_a_run(tmp_path):
    summary = traceformats.summarize(traceformats.read(write_run(tmp_path)))
    assert summary["kernels"][0] == {
        "name": "scale(float*, int)",
        "calls": 2,
        "total_ns": 4000,
        "min_ns": 1000,
        "max_ns": 3000,
        "mean_ns": 2000,
        "share": pytest.approx(4000 / 4800),
        "mean_latency_ns": (200 + 1500) / 2,
    }
    assert summary["gpus"] == [
        {
            "name": "Agent 4",
            "operations": 3,
            "busy_ns": 4300,
            "idle_ns": 500,
            "utilization": pytest.approx(4300 / 4800),
        }
    ]


def test_a_wait_takes_the_work_in_flight():
    events = [
        launch(1, 0),
        kernel(1, 2, 3),
        launch(2, 2),
        kernel(2, 6, 20),
        launch(3, 4),
        kernel(3, 30, 15, stream=8),
    ]
    assert awaited("cudaDeviceSynchronize", *events) == ["k2", "k3"]
    assert awaited("cudaStreamSynchronize", *events) == ["k3"]
    assert awaited(
        "cudaStreamSynchronize",
        *events,
        kineto_event("cuda_sync", "Stream Sync", 10, 40, correlation=99, stream=7),
    ) == ["k2"]
    assert awaited("cudaMalloc", *events) == []


def test_a_wait_is_not_for_a_device_that_is_still_busy_or_for_later_work():
    ours = [launch(1, 0), kernel(1, 5, 30, device=1)]
    still_busy = [launch(2, 2), kernel(2, 5, 40), launch(3, 4), kernel(3, 45, 30)]
    later = [launch(4, 20), kernel(4, 36, 2, device=1)]
    assert awaited("cudaDeviceSynchronize", *ours, *still_busy, *later) == ["k1"]


@settings(max_examples=30)
@given(intervals)
def test_busy_time_and_lanes(kernels):
    trace = read_text(
        kineto(*(kernel(n, start, length, device) for n, (start, length, device) in enumerate(kernels)))
    )
    for gpu in traceformats.summarize(trace)["gpus"]:
        busy = {
            moment
            for start, length, device in kernels
            if gpu["name"] == f"GPU {device}"
            for moment in range(start, start + length)
        }
        assert (gpu["busy_ns"], gpu["idle_ns"]) == (
            1000 * len(busy),
            1000 * (max(busy) + 1 - min(busy) - len(busy)),
        )
    placed = traceformats.lanes(trace).select("group", "level", "start", "end").rows()
    cells = [
        (group, level, moment) for group, level, start, end in placed for moment in range(start, end, 1000)
    ]
    assert len(cells) == len(set(cells))
    assert all((group, level - 1, start) in cells for group, level, start, _ in placed if level)


@settings(max_examples=30)
@given(intervals)
def test_a_frames_parent_is_the_last_one_that_encloses_it(ranges):
    trace = read_text(
        kineto(
            *(kineto_event("user_annotation", "r", start, length, tid=tid) for start, length, tid in ranges)
        )
    )
    frames = traceformats.call_stacks(trace).to_dicts()
    for index, frame in enumerate(frames):
        around = [
            n
            for n, other in enumerate(frames[:index])
            if other["tid"] == frame["tid"]
            and other["start"] <= frame["start"]
            and frame["end"] <= other["end"]
        ]
        assert frame["parent"] == max(around, default=None)
        assert frame["depth"] == (frames[around[-1]]["depth"] + 1 if around else 0)
        children = sum(child["end"] - child["start"] for child in frames if child["parent"] == index)
        assert frame["self_time"] == max(0, frame["end"] - frame["start"] - children)


def test_the_export_has_the_events_and_their_arrows(tmp_path):
    trace = traceformats.read(write_run(tmp_path))
    traceformats.write_chrome_trace(trace, tmp_path / "export.json")
    events = json.loads((tmp_path / "export.json").read_text())["traceEvents"]

    def slice_at(flow):
        on_track = (
            e for e in events if e["ph"] == "X" and (e["pid"], e["tid"]) == (flow["pid"], flow["tid"])
        )
        [found] = [event for event in on_track if event["ts"] <= flow["ts"] < event["ts"] + event["dur"]]
        return found["name"][:9]

    ends = {event["id"]: event for event in events if event["ph"] == "f"}
    assert sorted(
        (slice_at(event), slice_at(ends[event["id"]])) for event in events if event["ph"] == "s"
    ) == [
        ("hipLaunch", "scale(flo"),
        ("hipLaunch", "scale(flo"),
        ("hipLaunch", "void add<"),
        ("scale(flo", "hipDevice"),
        ("void add<", "hipDevice"),
    ]
    assert {event["args"]["name"] for event in events if event["ph"] == "M"} == {
        "Process 7",
        "Thread 7",
        "Agent 4",
        "Stream 1",
        "Stream 2",
    }
    again = traceformats.read(tmp_path / "export.json")
    assert (times(again), again.gpu["start"].to_list()) == (times(trace), trace.gpu["start"].to_list())
