import gzip
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.tools import EXAMPLES, warplens

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="optional: needs POSIX signals")

TRACE = EXAMPLES / "traces" / "run_kernel_trace.csv"
SIGNALS = pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])


def signalled(name, function, *arguments, handler="signal.SIG_DFL", **environment):
    """Runs the real command, which gets the signal as it calls the function."""
    script = f"""
import os, signal, sqlite3
from warplens.cli import main
signal.signal(signal.SIGHUP, {handler})
signal.signal(signal.SIGINT, signal.default_int_handler)
{function} = lambda *_, **__: signal.raise_signal(signal.{name})
main()
"""
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=os.environ | environment, check=False).returncode


def status_after(name):
    return 1 if name == "SIGINT" else -signal.Signals[name]


@SIGNALS
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, name):
    path = tmp_path / "t.csv"
    path.write_text("Name,Note\n_Z1gv,2\n")
    assert signalled(name, "os.fsync", "normalize", "-i", path) == status_after(name)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "Name,Note\n_Z1gv,2\n")


def test_nohup_is_respected(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("Name,Note\n_Z1gv,2\n")
    assert signalled("SIGHUP", "os.fsync", "normalize", "-i", path, handler="signal.SIG_IGN") == 0
    assert path.read_text() == "Name,Note\ng(),2\n"


@SIGNALS
def test_a_signal_leaves_no_unpacked_database(tmp_path, name):
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        database.execute("CREATE TABLE StringIds (id, value)")
    packed, scratch = tmp_path / "t.db.gz", tmp_path / "scratch"
    packed.write_bytes(gzip.compress((tmp_path / "t.db").read_bytes()))
    scratch.mkdir()
    status = signalled(name, "sqlite3.connect", "trace", "summary", packed, TMPDIR=str(scratch))
    assert (status, list(scratch.iterdir())) == (status_after(name), [])


@pytest.mark.skipif(sys.platform != "linux", reason="optional: needs /dev/full")
def test_a_full_disk_is_named():
    result = warplens("trace", "export", TRACE, "-o", "/dev/full")
    assert result.returncode == 2
    assert result.stderr == "Error: cannot write /dev/full: No space left on device\n"
