"""Damages small traces and generated files at random, and reads, analyses and normalises each.

python -m tests.fuzz.fuzz_traces [SECONDS [SEED [FAMILY...]]]

Any error but `TraceError` is a finding, as is a slow answer. Its input is kept.
"""

import faulthandler
import gzip
import json
import os
import random
import re
import shutil
import sqlite3
import sys
import tempfile
import time
import traceback
from contextlib import closing, suppress
from pathlib import Path

import polars as pl

import traceformats
from tests.tools import EXAMPLES, ROOT
from tests.traces import ctf_writer, made_up, test_ctf, test_databases, test_json, test_text
from traceformats.normalize import apply_edits
from warplens import trace_report
from warplens.normalizing import recognize

SLOW_SECONDS = 3
HUNG_SECONDS = 60
LARGEST_SEED = 100_000

NUMBERS = [0, 1, -1, 7, 255, 2**31, 2**32, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), 2**64 - 1, 10**30, 10**400]
NUMBERS += ["1e308", "1e999", "0.5", "1.62068E+14", "NaN", "0x10", "", "null", '"x"', "[]", "{}", "9" * 5000]
PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\r\n\t "\\,;:=*/&()[]{}<>'),
    b"\r\n",
    b"_Z",
    b"\xc3\xa9",
    b"=====\n",
]
TOKEN = re.compile(rb"\w+")
NUMBER = re.compile(rb"\d+")
CTF_TYPE = re.compile(rb"(?:integer|string|floating_point) \{[^{}]*\} (\w+);")
CTF_FIELDS = [
    rb"string \1;",
    rb"string \1[2];",
    rb"struct { string a; } \1[1];",
    rb"integer { size = 64; signed = true; } \1;",
    rb"integer { size = 32; } \1[2];",
    rb"floating_point { exp_dig = 11; mant_dig = 53; } \1;",
    b"",
]


def with_odd_column(data, rng):
    with (
        closing(sqlite3.connect(":memory:", isolation_level=None)) as connection,
        suppress(sqlite3.Error, ValueError, MemoryError),
    ):
        connection.deserialize(data)
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        table, column = rng.choice(connection.execute(columns).fetchall() or [("", "")])
        value = rng.choice([None, "x", "", b"\xff", 0.5, 1e308, *NUMBERS[:11]])
        connection.execute(
            f'UPDATE OR IGNORE "{table}" SET "{column}" = ? WHERE rowid % ? = 0', [value, rng.choice((1, 2))]
        )
        return connection.serialize()
    return data


def mutate(data, rng):
    at = rng.randrange(len(data) + 1)
    lines = data.splitlines(True) or [b""]
    line = rng.randrange(len(lines))

    def replaced(pattern, new):
        found = pattern.search(data, at) or pattern.search(data)
        return data[: found.start()] + found.expand(new) + data[found.end() :] if found else data

    # Damage to bytes seldom gets past these two parsers.
    if data.startswith(b"SQLite format") and rng.random() < 0.7:
        return with_odd_column(data, rng)
    if data.startswith(b"/* CTF") and rng.random() < 0.5:
        return replaced(CTF_TYPE, rng.choice(CTF_FIELDS))
    match rng.randrange(12):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[at + rng.choice((1, 2, 8, 60)) :]
        case 2:
            return data[:at] + rng.choice(PIECES) * rng.choice((1, 1, 1, 2, 5000)) + data[at:]
        case 3:
            width = rng.choice((1, 4, 8))
            return (
                data[:at]
                + rng.choice((rng.randbytes(width), b"\xff" * width, bytes(width)))
                + data[at + width :]
            )
        case 4 | 5 | 6:
            return replaced(NUMBER, str(rng.choice(NUMBERS)).encode())
        case 7 | 8:
            return replaced(TOKEN, rng.choice([b"", *TOKEN.findall(data)]))
        case 9:
            del lines[line]
        case 10:
            lines.insert(rng.randrange(len(lines)), lines[line] * rng.choice((1, 1, 50)))
        case 11:
            word = rng.choice(TOKEN.findall(data) or [b"x"])
            return data.replace(
                word, rng.choice([*TOKEN.findall(data), str(rng.choice(NUMBERS[:13])).encode()])
            )
    return b"".join(lines)


def seeds(scratch):
    """By family, each seed the files of one run. The first file is the one that is named."""

    def files(paths):
        return [
            {path.name: path.read_bytes()} for path in sorted(paths) if path.stat().st_size < LARGEST_SEED
        ]

    def ctf(name, generation, events):
        tracer = ctf_writer.Tracer(scratch / f"{name} tracer", generation)
        folder = tracer.write(scratch / name, events or test_ctf.random_events(tracer, 40))
        return {"metadata": b""} | {path.name: path.read_bytes() for path in folder.iterdir()}

    rocprofv3 = {"rocprofiler-sdk-tool": [test_json.rocprofv3_process(pid, "_Z1av.kd") for pid in (11, 12)]}
    run = {"run_kernel_trace.csv": made_up.KERNELS.encode(), "run_hip_api_trace.csv": made_up.CALLS.encode()}
    lttng = {"metadata": test_ctf.LTTNG.replace("ORDER", "le").encode()}
    lttng["channel0_0"] = bytes.fromhex("c11ffcc1 810c0000 09000000 61620000 40000000")
    families = {
        "atp": [{"t.atp": text.encode()} for text in (test_text.ATP, test_text.OPENCL)],
        "csv": [run, *files(made_up.CASES.glob("*.csv"))],
        "json": [{"t.json": json.dumps(rocprofv3, indent=1).encode()}, *files(made_up.CASES.glob("*.json"))],
        "txt": [{"t.txt": test_text.ROCTRACER.encode()}],
        "opari2": files((ROOT / "tests/normalize/opari2").glob("*.opari.inc")),
        "ctf": [
            ctf("intervals", ctf_writer.INTERVALS, test_ctf.interval_run()),
            ctf("any intervals", ctf_writer.INTERVALS, None),
            ctf("begin and end", ctf_writer.BEGIN_END, None),
            lttng,
        ],
    }
    families["sqlite"] = files(
        [test_databases.nsight(scratch / "t.sqlite"), test_databases.rocpd(scratch / "9_results.db")]
    )
    families["opari2"].append({"t.c.opari.inc": OPARI2_C})
    for folder in filter(None, (EXAMPLES / "traces", os.environ.get("WARPLENS_SAMPLES"))):
        for family in ("atp", "csv", "json", "txt", "db", "sqlite"):
            if found := files(Path(folder).rglob(f"*.{family}")):
                families.setdefault(family.replace("db", "sqlite"), []).extend(found)
    return families


OPARI2_C = b"""\
#line 1 "/src/a/t.c"
#include "/src/a/t.c.opari.inc"
#define opari2_ctc_1 "66*regionType=parallel*sscl=/src/a/t.c:5:5*escl=/src/a/t.c:9:9**"
void POMP2_Init_reg_1k3z9_1() { POMP2_Assign_handle( &opari2_region_1, opari2_ctc_1 ); }
"""


def try_reading(path, *, export):
    try:
        trace = traceformats.read(path)
        summary = traceformats.summarize(trace)
        json.dumps(summary, allow_nan=False)
        trace_report.as_text(summary)
        for entry in summary["kernels"] + summary["api"] + summary["copies"] + summary["markers"]:
            assert entry["total_ns"] >= 0, "a sum has overflowed"
        if export:
            traceformats.write_timeline(trace, path.with_name("out.html"))
            traceformats.write_chrome_trace(trace, path.with_name("out.json"))
            json.loads(path.with_name("out.json").read_bytes())
    except traceformats.TraceError:
        pass


def try_normalizing(path, *, short):
    text = path.read_bytes().decode(errors="surrogateescape")
    if kind := recognize(text, path.name):
        once = apply_edits(text, kind.normalize(text, short).edits)
        assert not kind.normalize(once, short).edits, "a second run changes it"


def main(seconds=120, seed=1, only=()):
    """Returns the number of distinct findings. The time is CPU time."""
    kept = Path(tempfile.mkdtemp(prefix="fuzz-traces-"))
    print(f"Inputs are in {kept}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        families = seeds(Path(scratch))
    rng, findings, tries = random.Random(seed), set(), 0
    deadline, folder = time.process_time() + seconds, kept / "current"
    while time.process_time() < deadline:
        tries += 1
        family = rng.choice(only or [*families, "ctf"])
        run = dict(rng.choice(families[family]))
        for _ in range(rng.choice((1, 1, 2, 4))):
            name = rng.choice([next(iter(run)), *run])
            run[name] = mutate(run[name], rng)
        if family not in ("ctf", "opari2") and rng.random() < 0.05:
            run[name] = mutate(gzip.compress(run[name], mtime=0), rng)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        named, *_ = [made_up.write(folder, name, content) for name, content in run.items()]
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
        began = time.process_time()
        try:
            try_normalizing(named, short=rng.random() < 0.5)
            try_reading(named, export=rng.random() < 0.3)
            assert time.process_time() - began < SLOW_SECONDS, "it is slow"
        except (Exception, pl.exceptions.PanicException) as error:
            ours = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if "site-packages" not in frame.filename
            ]
            finding = (family, type(error).__name__, Path(ours[-1].filename).name, ours[-1].lineno)
            if finding not in findings:
                findings.add(finding)
                folder.rename(kept / str(tries))
                print(f"{tries}/{named.name}:", *finding, repr(str(error)[:150]), flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{tries:,} inputs, {len(findings)} findings")
    return len(findings)


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:3]), only=sys.argv[3:])))
