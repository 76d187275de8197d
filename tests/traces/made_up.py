"""One small run, written by hand in several formats, and ways to look at a result."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import traceformats

CASES = Path(__file__).parent / "cases"

KERNELS_HEADER = '"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp","Grid_Size_X"\n'  # noqa: E501
CALLS_HEADER = (
    '"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
)

KERNELS = KERNELS_HEADER + (
    '"KERNEL_DISPATCH","Agent 4",1,1,7,1,"_Z5scalePfi.kd",1,1550151853021201,1550151853022201,64\n'
    '"KERNEL_DISPATCH","Agent 4",2,2,7,2,"void add<1, 2>(int, float)",2,'
    "1550151853021701,1550151853022501,64\n"
    '"KERNEL_DISPATCH","Agent 4",1,1,7,3,"scale(float*, int) [clone .kd]",3,'
    "1550151853023001,1550151853026001,64\n"
)
CALLS = CALLS_HEADER + (
    '"HIP_RUNTIME_API","hipLaunchKernel",7,7,1,1550151853021001,1550151853021101\n'
    '"HIP_RUNTIME_API","hipLaunchKernel",7,7,2,1550151853021301,1550151853021401\n'
    '"HIP_RUNTIME_API","hipLaunchKernel",7,7,3,1550151853021501,1550151853021601\n'
    '"HIP_RUNTIME_API","hipDeviceSynchronize",7,7,4,1550151853022301,1550151853026101\n'
)
KERNEL_TIMES = {"scale(float*, int)": (2, 4000), "void add<1, 2>(int, float)": (1, 800)}


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_run(folder, prefix="run"):
    write(folder, f"{prefix}_hip_api_trace.csv", CALLS)
    return write(folder, f"{prefix}_kernel_trace.csv", KERNELS)


def read_text(text, name="trace"):
    path = Path("no such folder", name)
    return traceformats.read(path, unsaved={path: text})


def database(path, **tables):
    """Each table is a list of rows as dictionaries."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, rows in tables.items():
            connection.execute(f'CREATE TABLE "{table}" ({", ".join(map(json.dumps, rows[0]))})')
            places = ", ".join("?" * len(rows[0]))
            connection.executemany(
                f'INSERT INTO "{table}" VALUES ({places})', [[*row.values()] for row in rows]
            )
    return path


def kineto_event(category, name, ts, dur, pid=1, tid=1, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": arguments,
    }


def kineto(*events, **options):
    return json.dumps({"schemaVersion": 1, "traceEvents": events}, **options)


def times(trace, key="kernels"):
    return {
        entry["name"]: (entry["calls"], entry["total_ns"]) for entry in traceformats.summarize(trace)[key]
    }


def problems(trace):
    return [(problem.line, problem.code) for problem in trace.skipped]


def linked(trace, links):
    """The name and the start of each operation, and of the call that it is linked to."""
    pairs = links(trace).select("operation", "call").rows()
    return [
        (*trace.gpu[op, ["name", "start"]].row(0), *trace.api[call, ["name", "start"]].row(0))
        for op, call in pairs
    ]
