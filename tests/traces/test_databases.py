import gzip
import sqlite3
from contextlib import closing

import pytest

import traceformats
from tests.traces.made_up import database, linked, times, write

PROCESS = 1 << 24
KERNEL = {
    "start": 10,
    "end": 50,
    "deviceId": 0,
    "streamId": 7,
    "correlationId": 1,
    "globalPid": PROCESS,
    "demangledName": 1,
}


def nsight(path, kernels=(KERNEL,), **tables):
    strings = [
        {"id": number, "value": text}
        for number, text in enumerate(("k", "cudaLaunchKernel_v7000", "cudaLaunchKernel"), 1)
    ]
    return database(path, StringIds=strings, CUPTI_ACTIVITY_KIND_KERNEL=kernels, **tables)


def test_nsight_with_only_kernels(tmp_path):
    path = nsight(tmp_path / "odd ?#% name.sqlite")
    assert times(traceformats.read(path)) == {"k": (1, 40)}
    assert times(traceformats.read(write(tmp_path, "t.gz", gzip.compress(path.read_bytes())))) == {
        "k": (1, 40)
    }


def test_a_graph_that_was_timed_whole_keeps_the_gpu_busy(tmp_path):
    graph = {**KERNEL, "start": 60, "end": 160, "graphId": 2}
    trace = traceformats.read(nsight(tmp_path / "t.sqlite", CUPTI_ACTIVITY_KIND_GRAPH_TRACE=[graph]))
    assert times(trace) == {"[CUDA graph 2]": (1, 100), "k": (1, 40)}
    assert traceformats.summarize(trace)["gpus"][0]["idle_ns"] == 10
    assert "--cuda-graph-trace=node" in trace.notes[0]


def test_nsight_calls_with_two_rows_and_markers(tmp_path):
    def call(start, process, event_class, name):
        return {
            "start": start,
            "end": 8,
            "eventClass": event_class,
            "globalTid": process + 5,
            "correlationId": 1,
            "nameId": name,
        }

    def marker(end, event_type, text, text_id):
        return {
            "start": 1,
            "end": end,
            "eventType": event_type,
            "text": text,
            "textId": text_id,
            "globalTid": PROCESS + 5,
        }

    path = nsight(
        tmp_path / "t.sqlite",
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            call(2, 2 * PROCESS, 0, 2),
            call(3, PROCESS, 67, 3),
            call(4, PROCESS, 0, 2),
        ],
        NVTX_EVENTS=[
            marker(9, 59, "step", None),
            marker(6, 60, None, 1),
            marker(None, 34, "mark", None),
            marker(None, 59, "open", None),
            marker(None, 75, "domain", None),
        ],
    )
    trace = traceformats.read(path)
    assert times(trace, "api") == {"cudaLaunchKernel": (2, 10)}
    assert linked(trace, traceformats.launches) == [("k", 10, "cudaLaunchKernel", 4)]
    assert times(trace, "markers") == {"step": (1, 8), "k": (1, 5)}
    assert [(problem.line, problem.message) for problem in trace.skipped] == [
        (4, "the marker 'open' never ends")
    ]


def test_reading_writes_nothing(tmp_path):
    path = nsight(tmp_path / "t.sqlite")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    before = path.read_bytes()
    traceformats.read(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_database_cut_short_gives_its_good_rows(tmp_path):
    whole = nsight(tmp_path / "t.sqlite", [KERNEL] * 5000).read_bytes()
    trace = traceformats.read(write(tmp_path, "cut", whole[: len(whole) // 8192 * 4096]))
    assert 1500 < times(trace)["k"][0] < 2500
    assert [problem.code for problem in trace.skipped] == ["cut-short"]
    with pytest.raises(traceformats.TraceError, match="cannot be read"):
        traceformats.read(write(tmp_path, "stub", whole[:16] + b"\xff" * 200))


def rocpd(path, index="abs_index"):
    def event(name, start, end, stack_id, **more):
        return {
            "id": 1,
            "name": name,
            "pid": 9,
            "tid": 9,
            "start": start,
            "end": end,
            "stack_id": stack_id,
            "corr_id": 5,
            **more,
        }

    agent = {f"agent_{index}": 2}
    return database(
        path,
        rocpd_kernel_dispatch_0a1b=[{"id": 1}],
        kernels=[event("k", 30, 70, 1, queue_id=1, stream_id=3, **agent)],
        memory_copies=[
            event(
                "MEMORY_COPY_DEVICE_TO_HOST",
                75,
                90,
                2,
                size=64,
                **{f"src_agent_{index}": 2, f"dst_agent_{index}": 0},
            )
        ],
        regions=[
            event("hipLaunchKernel", 10, 20, 1, category="HIP_RUNTIME_API", extdata="{}"),
            event("hipMemcpy", 25, 95, 2, category="HIP_RUNTIME_API", extdata="{}"),
            event(
                "roctxThreadRangeA",
                0,
                100,
                3,
                category="MARKER_CORE_RANGE_API",
                extdata='{"message": "step"}',
            ),
        ],
        counters_collection=[
            {"kernel_name": "k", "counter_name": "SQ_WAVES", "value": 4, "dispatch_id": 1, **agent}
        ],
    )


@pytest.mark.parametrize("index", ["abs_index", "absolute_index"])
def test_rocpd_joins_on_the_stack_id(tmp_path, index):
    trace = traceformats.read(rocpd(tmp_path / "9_results.db", index))
    assert [link[2] for link in linked(trace, traceformats.launches)] == ["hipLaunchKernel", "hipMemcpy"]
    assert (times(trace, "markers"), set(trace.gpu["device"])) == ({"step": (1, 100)}, {"Agent 2"})
    assert trace.counters.select("name", "device", "value").rows() == [("k", "Agent 2", 4.0)]


def test_rocpd_counters_in_schema_4(tmp_path):
    kernel = {"id": 1, "name": "k", "start": 1, "end": 3, "dispatch_id": 1, "agent_absolute_index": 2}
    counts = [{**kernel, "pmc_name": "SQ_WAVES", "pmc_value": value} for value in (4, 6)]
    path = database(tmp_path / "t.db", rocpd_metadata=[{"id": 1}], kernels=[kernel], kernel_pmc_events=counts)
    (counter,) = traceformats.summarize(traceformats.read(path))["counters"]
    assert tuple(counter.values()) == ("k", "Agent 2", "SQ_WAVES", 1, 10, 10)


@pytest.mark.parametrize("table", ["A", "KERN"])
def test_rocprof_v1_with_only_profiled_kernels(tmp_path, table):
    row = {
        "Index": 0,
        "KernelName": '"k.kd"',
        "gpu-id": 1,
        "obj": "0x7f",
        "SQ_WAVES": 4,
        "BeginNs": 10,
        "EndNs": 50,
    }
    trace = traceformats.read(database(tmp_path / "results.db", **{table: [row]}))
    assert (times(trace), trace.counters["value"].to_list()) == ({"k": (1, 40)}, [4.0])


def test_rows_that_a_crash_left_in_the_log_are_read_without_writing(tmp_path):
    live, crashed = nsight(tmp_path / "t.sqlite"), tmp_path / "crashed"
    crashed.mkdir()
    with closing(sqlite3.connect(live, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT * FROM CUPTI_ACTIVITY_KIND_KERNEL")
        files = {
            write(crashed, name, (tmp_path / name).read_bytes()) for name in ("t.sqlite", "t.sqlite-wal")
        }
    assert times(traceformats.read(crashed / "t.sqlite")) == {"k": (2, 80)}
    assert set(crashed.iterdir()) == files


def test_unified_memory_copies_keep_their_directions(tmp_path):
    copies = [{**KERNEL, "copyKind": kind} for kind in (11, 12, 13, 14, 15)]
    trace = traceformats.read(nsight(tmp_path / "t.sqlite", CUPTI_ACTIVITY_KIND_MEMCPY=copies))
    ways = ["Unified Host-to-Device", "Unified Device-to-Host", "Unified Device-to-Device", 14, 15]
    assert times(trace, "copies") == {f"[CUDA memcpy {way}]": (1, 40) for way in ways}


def test_rocprof_v1_joins_within_a_process(tmp_path):
    def rows(name, start):
        row = {"Name": name, "EndNs": 90, "Index": 1, "__section": 2}
        return [{**row, "pid": pid, "BeginNs": start + pid} for pid in (1, 2)]

    trace = traceformats.read(database(tmp_path / "t.db", HIP=rows("hipLaunchKernel", 10), OPS=rows("k", 20)))
    assert [link[1::2] for link in linked(trace, traceformats.launches)] == [(21, 11), (22, 12)]


def test_rpd(tmp_path):
    calls = [
        ("hipLaunchKernel", ""),
        ("hipMemcpy", ""),
        ("UserMarker", "step"),
        ("OpTable::writeRows", "count=2"),
    ]
    operations = [("k", "KernelExecution"), ("", "CopyHostToDevice")]
    path = database(
        tmp_path / "t.rpd",
        rocpd_api=[{"id": 1}],
        rocpd_op=[{"id": 1}],
        api=[
            {"id": n, "pid": 9, "tid": 9, "start": 10 * n, "end": 10 * n + 5, "apiName": name, "args": args}
            for n, (name, args) in enumerate(calls, 1)
        ],
        op=[
            {"id": n, "gpuId": 2, "start": n, "end": n + 1, "description": name, "opType": type_}
            for n, (name, type_) in enumerate(operations, 70)
        ],
        rocpd_api_ops=[{"api_id": 1, "op_id": 70}, {"api_id": 2, "op_id": 71}],
        rocpd_copyapi=[{"api_ptr_id": 2, "size": 64}],
    )
    trace = traceformats.read(path)
    assert linked(trace, traceformats.launches) == [
        ("k", 70, "hipLaunchKernel", 10),
        ("CopyHostToDevice", 71, "hipMemcpy", 20),
    ]
    assert trace.gpu.select("kind", "bytes").rows() == [("kernel", None), ("copy", 64)]
    assert (times(trace, "markers"), trace.api.height) == ({"step": (1, 5)}, 2)
