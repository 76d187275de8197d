import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import traceformats
from tests.traces.made_up import CASES, kineto, kineto_event, linked, problems, read_text, times, write
from traceformats.readers.containers import json_stream, source

EVENTS = [kineto_event("kernel", f"k{n}", 10 * n, 2, correlation=n, grid=[1, 2, 3]) for n in range(40)]


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 700)
    monkeypatch.setattr(json_stream, "_WINDOW", 600)


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("backslash", "pkg\\model\\layer.py(3): run"),
        ("quote_newline", 'f("x")\n(1): <module>'),
        ("not_utf8", "cfg.py(0): \\xff\\xfe"),
    ],
)
def test_names_that_pytorch_does_not_escape(case, name):
    trace = traceformats.read(CASES / f"{case}.json")
    assert (times(trace), times(trace, "operators"), trace.skipped) == (
        {"k": (1, 2000)},
        {name: (1, 2000)},
        [],
    )


def test_a_crash_keeps_the_first_event():
    trace = traceformats.read(CASES / "truncated.json")
    assert (times(trace, "operators"), problems(trace)) == ({"f": (1, 2000)}, [(1, "cut-short")])


def test_a_headless_file_with_no_events_is_refused():
    with pytest.raises(traceformats.TraceError, match="left this file unfinished, with no events"):
        traceformats.read(CASES / "headless.json")


def test_cut_anywhere_keeps_every_whole_event():
    text = kineto(*EVENTS[:3])
    for cut in range(text.index("}}") + 2, len(text), 7):
        trace = read_text(text[:cut])
        assert trace.gpu.height == text[:cut].count("}}")
        assert [problem.code for problem in trace.skipped] == ["cut-short"]


@pytest.mark.parametrize(
    "damage",
    [
        '"ts": oops',
        '"ts": [1, {"a": 1}, {"b": 2}]',
        '"ts": {{{',
        '"ts": 1}}}',
        '"ts": "',
        '"ts": ' + "[" * 5000,
    ],
)
def test_a_broken_event_costs_only_itself(small_windows, damage):
    text = kineto(*EVENTS).replace("}}, ", "}},\n").replace('"ts": 200', damage)
    trace = read_text(text)
    assert trace.gpu["name"].to_list() == [f"k{n}" for n in range(40) if n != 20]
    assert set(problems(trace)) == {(21, "broken-record")}


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"separators": (",", ":")}, {"sort_keys": True}])
def test_each_event_knows_its_place(small_windows, options):
    text = kineto(*EVENTS, **options)
    lines = text.splitlines(keepends=True)
    for name, line, offset in read_text(text).gpu.select("name", "line", "offset").rows():
        assert json.JSONDecoder().raw_decode("".join(lines[line - 1 :]), offset)[0]["name"] == name


@settings(max_examples=40)
@given(st.lists(st.text('k{}[],:"\\\né ', min_size=1), min_size=1), st.booleans())
def test_any_names_survive(names, escape):
    trace = read_text(kineto(*(kineto_event("cpu_op", name, 1, 2) for name in names), ensure_ascii=escape))
    assert (trace.markers["name"].to_list(), trace.skipped) == (names, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_a_bare_array(tmp_path, encoding):
    path = write(tmp_path, "t", json.dumps(EVENTS[:1], indent=1).replace("\n", "\r\n").encode(encoding))
    assert times(traceformats.read(path)) == {"k0": (1, 2000)}


def test_times_keep_every_nanosecond():
    text = '{"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "ts": 1712867402348256.123, "dur": 0.007}], "baseTimeNanoseconds": 5}'  # noqa: E501
    assert read_text(text).gpu.select("start", "end").rows() == [(1712867402348256128, 1712867402348256135)]


def test_rocprof_v1_without_its_opening():
    event = ',{"ph":"X","name":"k","pid":"6","tid":"1","ts":"0","dur":"0",'
    event += '"args":{"BeginNs":"100","EndNs":"140"}}\n'
    trace = read_text(event)
    assert (times(trace), [problem.code for problem in trace.skipped]) == ({"k": (1, 40)}, ["cut-short"])


def rocprofv3_process(pid, kernel):
    def record(kind, operation, correlation, start, end, **more):
        ids = {"thread_id": pid, "correlation_id": {"internal": correlation, "external": 0}}
        return {
            "kind": kind,
            "operation": operation,
            **ids,
            "start_timestamp": start,
            "end_timestamp": end,
            **more,
        }

    info = {"agent_id": {"handle": 51}, "queue_id": {"handle": 3}, "kernel_id": 8, "dispatch_id": 1}
    agents = {"src_agent_id": {"handle": 51}, "dst_agent_id": {"handle": 50}}
    functions = [[], ["hipMemcpy", "hipLaunchKernel"], ["roctxRangePushA"], ["MEMORY_COPY_DEVICE_TO_HOST"]]
    counts = [{"counter_id": {"handle": 4}, "value": value} for value in (1.5, 2.0)]
    return {
        "metadata": {"config": {"counters": [["A"]]}, "pid": pid},
        "agents": [{"id": {"handle": 50 + n}, "type": 1 + n, "logical_node_id": n} for n in (0, 1)],
        "counters": [{"id": {"handle": 4}, "name": "SQ_WAVES"}],
        "strings": {
            "buffer_records": [{"kind": "K", "operations": names} for names in functions],
            "marker_api": [{"key": 3, "value": "step"}],
        },
        "kernel_symbols": [{"kernel_id": 8, "kernel_name": kernel}],
        "callback_records": {
            "counter_collection": [{"dispatch_data": {"dispatch_info": info}, "records": counts}]
        },
        "buffer_records": {
            "kernel_dispatch": [record(9, 2, 1, 30, 70, dispatch_info=info)],
            "hip_api": [record(1, 1, 1, pid, 20), record(1, 0, 2, 25, 99)],
            "marker_api": [record(2, 0, 3, 0, 100)],
            "memory_copy": [record(3, 0, 2, 75, 95, bytes=64, **agents)],
        },
    }


@pytest.mark.parametrize("options", [{}, {"indent": 1, "sort_keys": True}])
def test_rocprofv3_with_two_processes(small_windows, options):
    processes = [rocprofv3_process(11, "_Z1av.kd"), rocprofv3_process(12, "_Z1bv.kd")]
    trace = read_text(json.dumps({"rocprofiler-sdk-tool": processes}, **options))
    assert [link for link in linked(trace, traceformats.launches) if link[1] == 30] == [
        ("a()", 30, "hipLaunchKernel", 11),
        ("b()", 30, "hipLaunchKernel", 12),
    ]
    assert (times(trace, "markers"), trace.skipped) == ({"step": (2, 200)}, [])
    assert set(trace.gpu.filter(kind="copy").select("device", "bytes").rows()) == {("Agent 1", 64)}
    assert trace.counters.select("name", "counter", "value").rows() == [
        ("a()", "SQ_WAVES", 3.5),
        ("b()", "SQ_WAVES", 3.5),
    ]


def test_rocprofv3_cut_short():
    text = json.dumps({"rocprofiler-sdk-tool": [rocprofv3_process(11, "k")]})
    trace = read_text(text[: text.index('"hip_api"') + 30])
    assert (times(trace), problems(trace)) == ({"k": (1, 40)}, [(1, "cut-short")])


@pytest.mark.parametrize("value", ["inf", "-nan", "NaN", "Infinity"])
def test_a_bandwidth_that_is_no_number(value):
    text = kineto(kineto_event("gpu_memcpy", 'a "b"', 1, 2, bandwidth=7), *EVENTS[:1]).replace("7", value)
    trace = read_text(text)
    assert (times(trace, "copies"), trace.skipped) == ({'a "b"': (1, 2000)}, [])


def test_a_name_that_seems_to_end_the_events():
    trace = read_text(kineto(*EVENTS[:4]).replace("k1", 'k1"}], "x": "'))
    assert {"k0", "k2", "k3"} <= set(times(trace))
    assert trace.skipped


@pytest.mark.parametrize("value", [[0], {"a": 1}, "cuda:0", 1.5, True, 2**70, 10**40])
def test_an_operator_may_have_any_arguments(value):
    operator = kineto_event("cpu_op", "op", 1, 2, device=value, bytes=value, stream=value, correlation=value)
    copy = kineto_event("gpu_memcpy", "copy", 1, 2, device=3, bytes=64)
    for events in ((operator, copy), (copy, operator)):
        trace = read_text(kineto(*events, {"ph": "M", "name": "labels", "args": None}))
        assert (times(trace, "operators"), trace.skipped) == ({"op": (1, 2000)}, [])
        assert trace.gpu.select("device", "bytes").rows() == [("GPU 3", 64)]


def test_counters_from_the_range_profiler_of_kineto():
    events = [kineto_event("cuda_profiler_range", "k", 5, 9, 0, 0, flops=flops) for flops in (10, 30)]
    summary = traceformats.summarize(read_text(kineto(*events)))
    assert [tuple(entry.values()) for entry in summary["counters"]] == [("k", "GPU 0", "flops", 2, 40, 20)]
    assert summary["kernels"] == []
