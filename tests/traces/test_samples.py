"""Real captures, against the profiler's own statistics and against plain scripts."""

import collections
import csv
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

import traceformats
from tests.tools import samples
from tests.traces.made_up import linked, problems, times
from warplens import trace_report

REFUSED = {
    "headless_results.json": "unfinished",
    "timestamps_rounded.csv": "rounded",
    "metadata": "no stream files",
    "output_agent_info.csv": "no column for start times",
    "matmul_result.json": "such as the .rpd",
}


def totals(pairs):
    result = collections.defaultdict(lambda: (0, 0))
    for name, duration in pairs:
        result[name] = (result[name][0] + 1, result[name][1] + duration)
    return result


def test_every_sample_reads(tmp_path):
    folders = [folder for folder in samples().glob("*/") if folder.name not in ("names", "tensor-cores")]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 40
    for path in files:
        if path.name in REFUSED:
            with pytest.raises(traceformats.TraceError, match=REFUSED[path.name]):
                traceformats.read(path)
            continue
        trace = traceformats.read(path)
        # The split files were cut out of a longer capture, inside three ranges.
        cut = [(line, "unbalanced-marker") for line in (74, 75, 77)] if path.parent.name == "split" else []
        assert problems(trace) == cut, path
        summary = traceformats.summarize(trace)
        assert any(summary[key] for key in ("kernels", "api", "copies", "markers", "counters")), path


@pytest.mark.parametrize("name", ["results.db", "results.json"])
@pytest.mark.parametrize(
    ("key", "kind"), [("kernels", "stats"), ("api", "hip_stats"), ("copies", "copy_stats")]
)
def test_statistics_equal_the_profilers(tmp_path, name, key, kind):
    run = samples() / "rocprof-v1/kokkos-2021"
    rows = [line.rsplit(",", 4) for line in (run / f"results.{kind}.csv").read_text().splitlines()[1:]]
    expected = {row[0]: (int(row[1]), int(row[2]), int(row[3]), pytest.approx(float(row[4]))) for row in rows}
    for alone in (name, f"results.{kind}.csv"):
        (tmp_path / alone).mkdir()
        entries = traceformats.summarize(traceformats.read(shutil.copy(run / alone, tmp_path / alone)))[key]
        assert {
            e["name"]: (e["calls"], e["total_ns"], int(e["mean_ns"]), 100 * e["share"]) for e in entries
        } == expected


def test_flows_in_json_link_what_the_database_links():
    run = samples() / "rocprof-v1/kokkos-2021"
    by_flow, by_id = (
        set(linked(traceformats.read(run / name), traceformats.launches))
        for name in ("results.json", "results.db")
    )
    assert len(by_flow) == (run / "results.json").read_text().count('"ph":"s"')
    assert by_flow <= by_id


def test_kineto_as_a_script_reads_it():
    for path in (samples() / "kineto").iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        document = json.loads(content, parse_float=Decimal)
        kernels = [event for event in document["traceEvents"] if event.get("cat", "").lower() == "kernel"]
        trace = traceformats.read(path)
        assert sorted(times(trace).values()) == sorted(
            totals((e["name"], e["dur"] * 1000) for e in kernels).values()
        )
        base = document.get("baseTimeNanoseconds", 0)
        assert trace.gpu.filter(kind="kernel")["start"].to_list() == [
            base + event["ts"] * 1000 for event in kernels
        ]
        assert traceformats.launches(trace).height == trace.gpu.height


def test_rocprofv3_csv_as_a_script_reads_it():
    run = samples() / "rocprof-v3/llm-decode"
    kernels, calls = (
        list(csv.DictReader((run / f"decode_{kind}_trace.csv").read_text().splitlines()))
        for kind in ("kernel", "hip_api")
    )
    trace = traceformats.read(run / "decode_kernel_trace.csv")
    for key, rows, name in (("kernels", kernels, "Kernel_Name"), ("api", calls, "Function")):
        assert times(trace, key) == totals(
            (r[name], int(r["End_Timestamp"]) - int(r["Start_Timestamp"])) for r in rows
        )
    ids = {call["Correlation_Id"] for call in calls}
    assert traceformats.launches(trace).height == sum(kernel["Correlation_Id"] in ids for kernel in kernels)
    assert [path.name for path in trace.files] == ["decode_kernel_trace.csv", "decode_hip_api_trace.csv"]


def test_rocprofv3_json_as_a_script_reads_it():
    path = samples() / "rocprof-v3/json/908_results.json"
    records = json.loads(path.read_text())["rocprofiler-sdk-tool"][0]["buffer_records"]["kernel_dispatch"]
    expected = totals(
        (r["dispatch_info"]["kernel_id"], r["end_timestamp"] - r["start_timestamp"]) for r in records
    )
    assert sorted(times(traceformats.read(path)).values()) == sorted(expected.values())


@pytest.mark.parametrize("name", ["saxpy_mpi", "cloverleaf"])
def test_nsight_as_a_query_reads_it(name):
    path = samples() / f"nsys/{name}.sqlite"
    query = "SELECT value, count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_{} "
    query += "JOIN StringIds ON id = {} GROUP BY 1"
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        kernels = {row[0]: row[1:] for row in connection.execute(query.format("KERNEL", "demangledName"))}
        calls = {row[0]: row[1:] for row in connection.execute(query.format("RUNTIME", "nameId"))}
    trace = traceformats.read(path)
    assert times(trace) == kernels
    assert times(trace, "api")["cudaLaunchKernel"] == calls["cudaLaunchKernel_v7000"]
    assert traceformats.launches(trace).height == trace.gpu.height


def test_self_time_equals_nsights():
    path = samples() / "nsys/nvtx_pushpop_trace.csv"
    rows = csv.DictReader(path.read_text().splitlines())
    expected = {(int(row["Start (ns)"]), int(row["Lvl"]), int(row["DurNonChild (ns)"])) for row in rows}
    assert (
        set(traceformats.call_stacks(traceformats.read(path)).select("start", "depth", "self_time").rows())
        == expected
    )


def query(path, text):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute(text).fetchall()


def test_copies_that_rocprof_counts_apart_from_hsa_calls():
    (copies,) = traceformats.summarize(traceformats.read(samples() / "rocprof-v1-hsa/result.db"))["copies"]
    assert round(copies["mean_latency_ns"]) == 189_411


def test_allocations_count_once():
    run = samples() / "rocprofv3-allocations"
    rows = [
        row for path in run.glob("*_api_trace.csv") for row in csv.DictReader(path.read_text().splitlines())
    ]
    expected = totals((r["Function"], int(r["End_Timestamp"]) - int(r["Start_Timestamp"])) for r in rows)
    assert times(traceformats.read(run), "api") == expected


def test_rpd_as_its_own_view_sums_it():
    path = samples() / "rpd/matmul_result.rpd"
    trace = traceformats.read(path)
    found = {
        name: (calls, ns // 1000) for name, (calls, ns) in (times(trace) | times(trace, "copies")).items()
    }
    assert found == {name: (calls, us) for name, calls, us, *_ in query(path, "SELECT * FROM top")}
    assert [(trace.gpu["bytes"].sum(),)] == query(path, "SELECT sum(size) FROM copyop")
    assert traceformats.launches(trace).height == trace.gpu.height
    assert set(trace.api["domain"]) == {"HIP"}


def test_cloverleafs_kernels_stay_distinct_in_a_terminal():
    summary = traceformats.summarize(traceformats.read(samples() / "nsys/cloverleaf.sqlite"))
    rows = trace_report.as_text(summary, width=130).split("\n\n")[1].splitlines()[2:]
    assert len({row[rows[0].index("void") :] for row in rows}) == len(summary["kernels"])
