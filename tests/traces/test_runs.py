import json
import os
import re
import subprocess
import sys

import pytest

import traceformats
from tests.traces.made_up import (
    CALLS,
    CALLS_HEADER,
    CASES,
    KERNEL_TIMES,
    KERNELS,
    linked,
    times,
    write,
    write_run,
)
from tests.traces.test_json import rocprofv3_process


def names(trace):
    return [path.name for path in trace.files]


@pytest.mark.parametrize(
    "named", ["run_kernel_trace.csv", "run_hip_api_trace.csv", "run_kernel_stats.csv", "."]
)
def test_any_file_of_a_run_gives_the_whole_run(tmp_path, named):
    write_run(tmp_path)
    write(tmp_path, "run_kernel_stats.csv", "Name,Calls,TotalDurationNs,MinNs,MaxNs\nstale,1,1,1,1\n")
    trace = traceformats.read(tmp_path / named)
    assert (times(trace), traceformats.launches(trace).height) == (KERNEL_TIMES, 3)
    assert set(names(trace)) == {"run_kernel_trace.csv", "run_hip_api_trace.csv", named} - {"."}


def test_other_prefixes_are_other_runs(tmp_path):
    write_run(tmp_path, "run_2")
    assert names(traceformats.read(write(tmp_path, "run_kernel_trace.csv", KERNELS))) == [
        "run_kernel_trace.csv"
    ]
    with pytest.raises(traceformats.TraceError, match="it holds 2 runs; name one"):
        traceformats.read(tmp_path)


def test_each_kind_of_event_comes_from_one_file(tmp_path):
    write(tmp_path, "9_results.json", json.dumps({"rocprofiler-sdk-tool": [rocprofv3_process(9, "k")]}))
    header = "Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n"
    for named in (
        write(tmp_path, "9_kernel_trace.csv", header + "1,k,1,30,70\n"),
        tmp_path / "9_results.json",
    ):
        trace = traceformats.read(named)
        assert (times(trace), times(trace, "markers")) == ({"k": (1, 40)}, {"step": (1, 100)})
        assert linked(trace, traceformats.launches)[0] == ("k", 30, "hipLaunchKernel", 9)
    assert names(trace) == ["9_results.json"]


def test_counters_of_some_kernels_do_not_hide_the_others(tmp_path):
    write_run(tmp_path)
    header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n"
    path = write(
        tmp_path,
        "run_counter_collection.csv",
        header + "1,4,_Z5scalePfi,A,1,1550151853021201,1550151853022201\n",
    )
    assert times(traceformats.read(path)) == KERNEL_TIMES


def test_a_stale_sibling_is_left_out(tmp_path):
    path = write_run(tmp_path)
    write(tmp_path, "run_hip_api_trace.csv", CALLS.replace("15501", "14401"))
    trace = traceformats.read(path)
    assert (names(trace), trace.notes) == (
        [path.name],
        ["Left out run_hip_api_trace.csv: its times show that another run wrote it."],
    )


def test_a_broken_sibling_is_reported(tmp_path):
    path = write_run(tmp_path)
    calls = write(tmp_path, "run_hip_api_trace.csv", CALLS_HEADER + '"HIP_RUNTIME_API","hipLau')
    assert [(problem.file, problem.line) for problem in traceformats.read(path).skipped] == [(calls, 2)]


def test_ids_are_joined_only_within_a_process(tmp_path):
    path = write_run(tmp_path)
    other = "".join(CALLS.splitlines(True)[1:]).replace("7,7,", "8,8,").replace("hipLaunchKernel", "hipOther")
    write(tmp_path, "run_hip_api_trace.csv", CALLS_HEADER + other + CALLS.removeprefix(CALLS_HEADER))
    assert [link[2] for link in linked(traceformats.read(path), traceformats.launches)] == [
        "hipLaunchKernel"
    ] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b,c\n1,2,3\n", "not a known kind"),
        ('{"a": 1}', "neither `traceEvents`"),
        (CALLS_HEADER, "holds no"),
        (b"\x1f\x8b\x00", "gzip"),
        (b"\0\xff" * 9, "not a known kind"),
    ],
)
def test_what_is_no_trace_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(traceformats.TraceError, match=cause):
        traceformats.read(write(tmp_path, "t", content))


def test_progress_reaches_the_end_of_each_file(tmp_path):
    reports = []
    traceformats.read(
        write_run(tmp_path), progress=lambda path, fraction: reports.append((path.name, fraction))
    )
    assert dict(reports) == {"run_kernel_trace.csv": 1, "run_hip_api_trace.csv": 1}


def test_names_and_recognition_do_not_load_polars():
    code = (
        "import sys, traceformats.symbols, traceformats.readers.recognize; sys.exit('polars' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_every_api_file_of_a_run_counts(tmp_path):
    functions = {
        "rocdecode_api": "rocDecDecodeFrame",
        "rocjpeg_api": "rocJpegDecode",
        "rccl_api": "ncclAllReduce",
        "memory_allocation": "MEMORY_ALLOCATION_ALLOCATE",
    }
    for kind, function in functions.items():
        write(tmp_path, f"run_{kind}_trace.csv", f"{CALLS_HEADER}API,{function},7,7,9,1,5\n")
    assert times(traceformats.read(tmp_path), "api") == dict.fromkeys(functions.values(), (1, 4))


@pytest.mark.parametrize("content", ["", '"Domain","Func', "\0" * 100])
def test_a_sibling_that_a_crash_left_unreadable_is_named(tmp_path, content):
    kernels = write_run(tmp_path)
    calls = write(tmp_path, "run_hip_api_trace.csv", content)
    (note,) = traceformats.read(kernels).notes
    assert note.startswith(f"Left out {calls}: ")


@pytest.mark.parametrize(("ids", "used"), [(",7,7,", 2), (",5,7,", 2), (",7,8,", 2), (",5,5,", 1)])
def test_markers_of_a_minute_ago_must_share_a_process_or_a_thread(tmp_path, ids, used):
    kernels = write(tmp_path, "run_kernel_trace.csv", KERNELS)
    markers = f"{CALLS_HEADER}MARKER_CORE_API,load{ids}0,1550091853021001,1550091853021101\n"
    saved_at(100, kernels, write(tmp_path, "run_marker_api_trace.csv", markers))
    trace = traceformats.read(kernels)
    assert (len(trace.files), len(trace.notes)) == (used, 2 - used)


def saved_at(second, *paths):
    for path in paths:
        os.utime(path, (1_700_000_000 + second,) * 2)


def test_calls_of_an_earlier_run_with_the_same_process_id_are_left_out(tmp_path):
    kernels = write_run(tmp_path)
    write(tmp_path, "run_hip_api_trace.csv", CALLS.replace("1550151", "1550091"))
    assert names(traceformats.read(kernels)) == [kernels.name]


@pytest.mark.parametrize(
    ("correlation", "seconds_before", "age", "is_used"),
    [
        (1, 3, 0, True),  # An upload, well before the first kernel.
        (1, 3, 3600, True),  # The same, with the kernels saved again later.
        (20, 0, 0, True),
        (20, 3, 0, False),  # Issued after the kernels, yet over before them.
        (20, 0.5, 0, False),
        (1, 3, 3, False),  # On disk before the kernels ran.
        (1, 120, 119, False),
    ],
)
def test_copies_name_no_process_but_may_be_stale(tmp_path, correlation, seconds_before, age, is_used):
    kernels = write(tmp_path, "run_kernel_trace.csv", re.sub(r",(\d),1550", r",1\1,1550", KERNELS))
    start = 1550151853020000 - int(seconds_before * 10**9)
    copies = write(
        tmp_path,
        "run_memory_copy_trace.csv",
        "Kind,Direction,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
        f"MEMORY_COPY,MEMORY_COPY_HOST_TO_DEVICE,0,4,{correlation},{start},{start + 9}\n",
    )
    saved_at(0, kernels)
    saved_at(-age, copies)
    for named in (kernels, copies):
        trace = traceformats.read(named)
        assert (len(trace.files), len(trace.notes)) == ((2, 0) if is_used else (1, 1))


def test_the_regions_that_rocpd_converts_to_csv():
    trace = traceformats.read(CASES / "rocpd_csv" / "out_kernel_trace.csv")
    (kernel,) = traceformats.summarize(trace)["kernels"]
    assert (kernel["name"], kernel["mean_latency_ns"]) == ("saxpy(int, float)", 11_000)
    assert (times(trace, "api")["hipLaunchKernel"], times(trace, "markers")) == (
        (1, 10_000),
        {"step": (1, 50_000)},
    )


def test_an_allocation_counts_only_without_its_call(tmp_path):
    rows = "".join(f"MEMORY_ALLOCATION,MEMORY_ALLOCATION_ALLOCATE,{id_},12,{id_}4\n" for id_ in (1, 2))
    write(
        tmp_path,
        "r_memory_allocation_trace.csv",
        f"Kind,Operation,Correlation_Id,Start_Timestamp,End_Timestamp\n{rows}",
    )
    write(tmp_path, "r_hsa_api_trace.csv", f"{CALLS_HEADER}HSA,hsa_amd_memory_pool_allocate,7,7,1,10,15\n")
    assert times(traceformats.read(tmp_path), "api") == {
        "hsa_amd_memory_pool_allocate": (1, 5),
        "MEMORY_ALLOCATION_ALLOCATE": (1, 12),
    }


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"\n\x0e\x50\x01\xe2\x03\x09\x08\x01\x12\x05track", "pftrace.*--output-format"),
        (b"\n\x11\x08\x01\x12\x0d/device:GPU:0", "xplane.*XProf"),
        ('"ID","Process ID","Process Name","Kernel Name","Device","Metric Name"\n', "ncu.*nsys profile"),
        (b"NVR\0\x02\0\0\0", "ncu.*nsys profile"),
        (
            " Time (%)  Total Time (ns)  Instances  Name\n 100.0  1,200,300  1  k(int, int, int)\n",
            "nsys stats.*csv",
        ),
        (" Start (ns)  Duration (ns)  CorrId  Name\n", "nsys stats.*csv"),
        ("==12== Profiling result:\n", "nvprof"),
        ("0: Start (ns),Duration (ns),CorrId,Strm,Name\n0: 1,2,3,7,k\n", "srun has labelled"),
        ('[{}, {"ph": "X", "name": "k", "pid": "2", "ts": "1", "dur": "2"}]', "Chrome trace JSON.*rpd"),
        ('{"traceEvents": [{}, {"ph": "X", "name": "k", "pid": "2", "ts": "1"}]}', "Chrome trace JSON.*rpd"),
    ],
)
def test_another_format_is_refused_by_name_with_what_to_do(tmp_path, content, advice):
    for path in (write(tmp_path, "t", content), tmp_path):
        with pytest.raises(traceformats.TraceError, match=advice):
            traceformats.read(path)


@pytest.mark.parametrize("bom", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize(
    ("head", "record", "tail"),
    [
        (CALLS_HEADER, "MARKER_CORE_API,NAME,7,7,1,1000,3000\n", ""),
        ("", '1001000 5:6 1:0:"NAME"\n1003000 5:6 2:0:""\n', ""),
        (
            "TraceFileVersion=3.2\n=====Perfmarker Output=====\n7\n4\n",
            "clBeginPerfMarker NAME 1000 g\nclEndPerfMarker 3000\n",
            "",
        ),
        (
            '{"traceEvents": [',
            '{"ph": "X", "cat": "user_annotation", "name": "NAME", "ts": 1, "dur": 2},',
            "{}]}",
        ),
    ],
    ids=["csv", "roctracer", "atp", "json"],
)
def test_names_in_a_windows_code_page_stay_distinct(tmp_path, bom, head, record, tail):
    text = head + record.replace("NAME", "é") + record.replace("NAME", "ü") + tail
    trace = traceformats.read(write(tmp_path, "t", bom + text.encode("cp1252")))
    assert times(trace, "markers") == {r"\xe9": (1, 2000), r"\xfc": (1, 2000)}
