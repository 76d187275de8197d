import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.launch.kernels import ENDLESS, HEADER, INCREMENT, PRINTS_FOREVER, PRINTS_THEN_HANGS, write
from tests.tools import EXAMPLES, WARPLENS, hide_nvcc_on_path, warplens

SAXPY = EXAMPLES / "saxpy" / "saxpy.launch.json"


def increment(folder, *buffers, **keys):
    return write(folder, HEADER + INCREMENT, args=list(buffers), **keys)


def test_previews_and_writes_the_buffers(tmp_path):
    done = warplens("run", SAXPY, "--out", tmp_path / "new" / "out")
    assert done.returncode == 0
    assert done.stdout.splitlines()[1] == "y  f32[1000]  1 3.5 6 8.5 11 13.5 ... 2496 2498.5"
    assert np.load(tmp_path / "new" / "out" / "y.npy").tolist() == (2.5 * np.arange(1000) + 1).tolist()


def test_json_has_the_fields_of_the_python_objects(tmp_path):
    done = warplens(
        "run", increment(tmp_path, {"name": "x", "type": "s32", "count": 2}, "x", block=3), "--format=json"
    )
    result = json.loads(done.stdout)
    assert (done.returncode, [*result]) == (1, ["instructions", "output", "findings", "fault"])
    assert "x[2] is past the end" in result["fault"].pop("message")
    place = {"kernel": "increment", "line": 9, "source": None, "calls": [], "related": []}
    who = {"block": [0, 0, 0], "thread": [2, 0, 0], "count": 1}
    assert result["fault"].pop("ptx_file") == str(tmp_path / "k.ptx")
    assert result["fault"] == {"kind": "out-of-bounds", **place, **who}


def test_a_finding_fails_the_run_unless_checks_are_off(tmp_path):
    buffers = {"name": "x", "type": "s32", "count": 65}, {"buffer": "x", "offset": 1}
    path = increment(tmp_path, *buffers, block=64)
    done = warplens("run", path.name, cwd=tmp_path)
    assert (done.returncode, "\nk.ptx:" in done.stdout, ": race: " in done.stdout) == (1, True, True)
    assert warplens("run", path, "--no-checks").returncode == 0
    assert warplens("run", increment(tmp_path, *buffers, block=64, checks=False)).returncode == 0


def test_out_never_overwrites_an_input(tmp_path):
    np.save(tmp_path / "y.npy", np.zeros(1, np.int32))
    path = increment(tmp_path, {"name": "x", "file": "y.npy"}, {"name": "y", "type": "s32", "count": 1})
    done = warplens("run", path, "--out", tmp_path / "." / ".." / tmp_path.name)
    assert (done.returncode, "overwrite the input" in done.stderr) == (2, True)
    assert (np.load(tmp_path / "y.npy").tolist(), (tmp_path / "x.npy").exists()) == ([0], False)


def test_a_refusal_is_one_message(tmp_path):
    path = write(tmp_path, HEADER + INCREMENT.replace("add.s32", "add.s33"))
    done = warplens("run", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"Error: {tmp_path / 'k.ptx'}:9: ")
    assert "warplens init" in warplens("run", tmp_path / "k.ptx").stderr


def test_a_cuda_program_reports_its_own_lines(tmp_path, monkeypatch):
    # With no nvcc on PATH, that of the `cuda` extra serves.
    hide_nvcc_on_path(monkeypatch)
    source = (
        '#include <cstdio>\n__global__ void k(int *x) {\nprintf("hi\\n");\nx[PAST] = 1;\n}\nint main() {}\n'
    )
    (tmp_path / "k.cu").write_text(source)
    keys = {"program": "k.cu", "args": [{"name": "x", "type": "s32", "count": 2}]}
    done = warplens("run", write(tmp_path, "", **keys, nvccFlags=["-DPAST=2"]), cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("hi\nx  s32[2]  0 0\nk.cu:4: out-of-bounds: ")
    done = warplens("run", write(tmp_path, "", **keys))
    assert (done.returncode, '"PAST" is undefined' in done.stderr) == (2, True)


def test_an_instruction_limit(tmp_path):
    for keys, options in ({"maxInstructions": 5000}, []), ({}, ["--max-instructions", 5000]):
        done = warplens("run", write(tmp_path, HEADER + ENDLESS, **keys), *options)
        assert (done.returncode, "limit: stopped at the limit of 5,000" in done.stdout) == (1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="optional: needs a pseudo-terminal")
def test_a_long_run_shows_progress_and_ctrl_c_says_where_it_was(tmp_path):
    screen, terminal = os.openpty()
    command = [*WARPLENS, "run", write(tmp_path, HEADER + ENDLESS), "--format=json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        try:
            os.close(terminal)
            shown = b""
            while b"0% of the grid" not in shown:
                more = os.read(screen, 1000)
                assert more, shown
                shown += more
            process.send_signal(signal.SIGINT)
            # A terminal that nobody reads fills up. Its end is an error on Linux.
            with contextlib.suppress(OSError):
                while os.read(screen, 1000):
                    pass
            fault = json.loads(process.communicate()[0])["fault"]
        finally:
            process.kill()
            os.close(screen)
    assert (process.returncode, fault["kind"], fault["line"] in (7, 8)) == (1, "limit", True)


@contextlib.contextmanager
def running(*arguments, stdout=subprocess.PIPE):
    command = [*WARPLENS, "run", *arguments]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="optional: needs SIGTERM")
def test_a_hung_kernel_shows_its_output_and_a_signal_saves_its_buffers(tmp_path):
    path = write(tmp_path, PRINTS_THEN_HANGS, buffers=[{"name": "x", "type": "u8", "init": [7]}])
    with running(path, "--out", tmp_path / "o") as process:
        assert process.stdout.readline() == "hi\n"
        process.terminate()
        assert process.stdout.read().startswith("x  u8[1]  7\n")
        assert process.wait() == 1
    assert [np.load(file).tolist() for file in (tmp_path / "o").iterdir()] == [[7]]


def test_a_closed_pipe_ends_a_run_unless_its_buffers_are_wanted(tmp_path):
    path = write(tmp_path, PRINTS_FOREVER, buffers=[{"name": "x", "type": "u8", "init": [7]}])
    with running(path) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)
    with running(path, "--out", tmp_path / "o", "--max-instructions=9999") as process:
        process.stdout.close()
        assert (process.stderr.read()[:13], process.wait()) == ("Stopped after", 1)
    assert np.load(tmp_path / "o" / "x.npy").tolist() == [7]


@pytest.mark.skipif(sys.platform == "win32", reason="optional: needs modes and links")
def test_out_keeps_modes_and_links(tmp_path):
    (tmp_path / "x.npy").touch(0o600)
    (tmp_path / "y.npy").symlink_to("kept.npy")
    assert warplens("run", SAXPY, "--out", tmp_path).returncode == 0
    assert (tmp_path / "x.npy").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "y.npy").is_symlink() and np.load(tmp_path / "kept.npy")[1] == 3.5


@pytest.mark.skipif(sys.platform != "linux", reason="optional: needs /dev/full and `ulimit`")
def test_a_full_disk_is_one_message_and_loses_nothing_else(tmp_path):
    with Path("/dev/full").open("w") as full, running(SAXPY, "--out", tmp_path, stdout=full) as process:
        assert process.stderr.read() == "Error: cannot write the output: No space left on device\n"
        assert process.wait() == 2
    with Path("/dev/full").open("w") as full:
        command = [*WARPLENS, "init", SAXPY.with_name("saxpy.ptx")]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (2, b"Error: cannot write the output: No space left on device\n")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert np.load(tmp_path / "y.npy")[1] == 3.5
    limited = ["sh", "-c", 'ulimit -f 2; exec "$@"', "sh", *WARPLENS, "run", SAXPY, "--out", tmp_path]
    done = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, f"Error: cannot write {tmp_path}/x.npy: File too large\n")
    assert "y  f32[1000]" in done.stdout
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
