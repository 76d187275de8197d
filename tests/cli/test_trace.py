import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.tools import WARPLENS, warplens
from tests.traces.made_up import CASES, KERNEL_TIMES, KERNELS, kineto, kineto_event, write, write_run
from warplens.cli import trace


def run(*arguments):
    return CliRunner().invoke(trace.command, list(map(str, arguments)), catch_exceptions=False)


def test_json_summary(tmp_path):
    done = warplens("trace", "summary", write_run(tmp_path).name, "--format", "json", cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert (summary["format"], summary["files"], summary["skipped"]) == (
        "rocprofv3-csv",
        ["run_kernel_trace.csv", "run_hip_api_trace.csv"],
        [],
    )
    assert [(entry["name"], (entry["calls"], entry["total_ns"])) for entry in summary["kernels"]] == [
        *KERNEL_TIMES.items()
    ]
    assert summary["copies"] == summary["markers"] == []


def test_text_summary(tmp_path):
    lines = [
        " ".join(line.split()) for line in run("summary", write_run(tmp_path), "--top", 1).stdout.splitlines()
    ]
    assert lines[2:6] == [
        "Kernels",
        "Share Total Calls Mean Min Max Latency Name",
        "83.3% 4.000 µs 2 2.000 µs 1.000 µs 3.000 µs 850 ns scale(float*, int)",
        "and 1 more",
    ]


def test_hostile_names_stay_text(tmp_path):
    names = ["=cmd|' /C calc'!A0", "@SUM(1)", 'a,"b"\r\nc', "\x1b[2J[bold]k"]
    path = write(
        tmp_path, "t", kineto(*(kineto_event("kernel", name, 0, 9 - n) for n, name in enumerate(names)))
    )
    rows = csv.DictReader(run("summary", path, "--format", "csv").stdout.splitlines())
    assert [row["name"] for row in rows] == [
        "'=cmd|' /C calc'!A0",
        "'@SUM(1)",
        'a,"b"\\r\\nc',
        "\\x1b[2J[bold]k",
    ]
    assert "\\x1b[2J[bold]k" in run("summary", path).stdout


def test_a_name_that_blows_up_the_demangler_costs_only_itself(tmp_path):
    bomb = "_Z1f" + "P" * 100_000 + "i"
    result = run(
        "summary",
        write(tmp_path, "t", KERNELS.replace("void add<1, 2>(int, float)", bomb)),
        "--format",
        "json",
    )
    kernels = json.loads(result.stdout)["kernels"]
    assert (result.exit_code, kernels[0]["name"], kernels[1]["total_ns"]) == (0, "scale(float*, int)", 800)


@pytest.mark.parametrize("action", ["summary", "timeline", "export"])
def test_exit_codes(tmp_path, action):
    output = [] if action == "summary" else ["-o", tmp_path / "out"]
    for refused, cause in ((CASES / "short_rows.csv", "19 fields"), (tmp_path / "absent", "No such file")):
        result = run(action, refused, *output)
        assert (result.exit_code, result.stdout, cause in result.stderr, list(tmp_path.iterdir())) == (
            2,
            "",
            True,
            [],
        )
    result = run(action, CASES / "truncated.json", *output)
    assert (result.exit_code, "truncated.json:1: the JSON breaks off" in result.stderr) == (1, True)
    assert result.stdout or (tmp_path / "out").stat().st_size


def test_an_output_never_replaces_an_input(tmp_path):
    path, calls = write_run(tmp_path), tmp_path / "run_hip_api_trace.csv"
    before = calls.read_bytes()
    assert (run("export", path, "-o", calls).exit_code, calls.read_bytes()) == (2, before)
    assert "cannot write" in run("timeline", path, "-o", tmp_path / "absent" / "t.html").stderr


def test_an_output_never_replaces_a_file_of_the_run_that_was_not_needed(tmp_path):
    path, output = write_run(tmp_path), tmp_path / "run_results.json"
    for _ in range(2):  # An earlier export is no file of the profiler's.
        assert run("export", path, "-o", output).exit_code == 0
    output.write_text('{"rocprofiler-sdk-tool": []}')
    assert (run("export", path, "-o", output).exit_code, output.read_text()[2:13]) == (2, "rocprofiler")


@pytest.mark.skipif(sys.platform != "linux", reason="optional: needs /dev/full")
def test_an_output_that_cannot_be_written_is_no_crash(tmp_path):
    path = write_run(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    assert "cannot write" in run("export", path, "-o", tmp_path / "loop").stderr
    for arguments in (["trace", "summary", path], ["demangle", "_Z1ki"]):
        with Path("/dev/full").open("wb") as full:
            done = subprocess.run([*WARPLENS, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
        assert ("No space left" in done.stderr, "Traceback" in done.stderr) == (True, False)


def test_a_long_read_shows_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "_LOG_SECONDS", 0)
    assert "Reading run_kernel_trace.csv: 100%" in run("summary", write_run(tmp_path)).stderr


def test_the_summary_is_utf8_in_any_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    path = write(tmp_path, "t", kineto(kineto_event("user_annotation", "步骤", 0, 1)))
    assert "步骤" in warplens("trace", "summary", path).stdout
