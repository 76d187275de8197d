"""The real command, under caps on time and memory, on input that is past a limit or shaped to be slow."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import traceformats
from tests.tools import WARPLENS
from tests.traces.made_up import CALLS_HEADER, KERNELS, KERNELS_HEADER, kineto, kineto_event, write
from tests.traces.test_ctf import LTTNG
from tests.traces.test_text import ATP
from traceformats.analyses import dependencies

resource = pytest.importorskip("resource")

CPU_SECONDS = 120  # against a hang, and far above what any of these takes
JSON = kineto(kineto_event("kernel", "k", 1, 2))
STREAM = bytes.fromhex("c11ffcc1 810c0000 09000000 61620000 40000000")


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    done = subprocess.run([*WARPLENS, *arguments], capture_output=True, text=True, preexec_fn=cap)
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("start", "piece", "count", "status", "message"),
    [
        (KERNELS, "a", 70 << 20, 2, "longer than 64 MB"),
        (KERNELS, '"a,' + "b" * 100 + "\n", 20_000, 1, "never closed"),
        (JSON[:-2] + ",", '{"a":', 1 << 20, 1, "breaks off"),
        (JSON[:-2] + ",", '{"ph":"X","name":"a\\"},', 40_000, 1, "breaks off"),
        (ATP, "=====hsa Timestamp Output=====\n", 5000, 2, "more than 100 sections"),
    ],
    ids=["a line", "open quotes", "nested JSON", "names that end in a backslash", "sections"],
)
def test_text(tmp_path, start, piece, count, status, message):
    done = capped("trace", "summary", write(tmp_path, "trace", start + piece * count))
    assert (done.returncode, message in done.stderr) == (status, True)


def aliases(count, members):
    return "typedef struct {} t0;" + "".join(
        f"typedef struct {{ t{n} {members}; }} t{n + 1};" for n in range(count)
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("unsigned int _size;", "struct {" * 5000 + "} a;" * 5000, "nested too deeply"),
        ("unsigned int _size;", aliases(3000, "a") + "t3000 a;", "nested too deeply"),
        ("unsigned int _size;", aliases(60, "a, b") + "t60 a;", "more than 20000 fields"),
        ("offset = 50", "offset_s = " + "9" * 35, "out of range"),
        ("freq = 1000000000", "freq = " + "9" * 35, "out of range"),
        ("id = 40; };", "id = 40; }; x" + '"\\' * 100_000, "not declared"),
    ],
    ids=["nested structs", "nested aliases", "doubling aliases", "offset", "frequency", "an open string"],
)
def test_ctf_metadata(tmp_path, old, new, message):
    write(tmp_path, "metadata", LTTNG.replace("ORDER", "le").replace(old, new))
    write(tmp_path, "stream", STREAM)
    done = capped("trace", "summary", tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_a_view_that_never_ends(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.executescript(
            "CREATE TABLE rocpd_metadata(tag); CREATE VIEW kernels AS "
            "WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM r) SELECT id FROM r WHERE id < 0"
        )
    done = capped("trace", "summary", tmp_path / "t.db")
    assert (done.returncode, "kernels cannot be read to its end" in done.stderr) == (2, True)


def test_thousands_of_counters(tmp_path):
    titles = "".join(f",C{number}x" for number in range(3000))
    path = write(tmp_path, "t.csv", f"Index,KernelName,gpu-id{titles}\n0,k,1{',1' * 3000}\n")
    assert capped("trace", "summary", path, "--format", "json").stdout.count('"total": 1.0') == 3000


def test_descriptors_with_many_ways_to_end(tmp_path):
    descriptor = "1*regionType=a*sscl=a:1:1*escl=" + ":1:1*a=" * 2000 + "x**y**"
    done = capped("normalize", write(tmp_path, "t.inc", f'#define opari2_ctc_1 "{descriptor}"\n' * 200))
    assert (done.returncode, "no region descriptor" in done.stderr) == (0, True)


def waiting_threads(folder, threads, kernels):
    calls = (f"HIP,hipDeviceSynchronize,7,{n},0,{90_000 + n},900000\n" for n in range(threads))
    write(folder, "run_hip_api_trace.csv", CALLS_HEADER + "".join(calls))
    rows = (f"K,1,1,1,7,{n},k,0,{n + 5},{200_000 + n},1\n" for n in range(kernels))
    return write(folder, "run_kernel_trace.csv", KERNELS_HEADER + "".join(rows))


def test_many_threads_that_wait_at_once(tmp_path):
    assert (
        capped("trace", "export", waiting_threads(tmp_path, 5000, 2000), "-o", tmp_path / "out").returncode
        == 0
    )
    assert (tmp_path / "out").read_text().count('"ph":"s"') == 2000


def test_the_first_wait_counts_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(dependencies, "_BATCH_PAIRS", 4)
    trace = traceformats.read(waiting_threads(tmp_path, 5, 3))
    assert traceformats.waits(trace).rows() == [(0, 0), (1, 0), (2, 0)]
