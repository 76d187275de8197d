import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.symbols.names import BOMB, doubling, mangle
from traceformats.symbols import DemanglerUnavailable, demangle, demangle_all, isolation

posix = pytest.mark.skipif(sys.platform == "win32", reason="optional: needs fork and inherited pipes")


@pytest.mark.parametrize(
    "hostile",
    [
        BOMB,
        doubling(16),
        "_Z1f" + "P" * 30_000 + "i",
        "_Z1f" + "1AI" * 8000 + "i" + "E" * 8000,
        "_Z" + "1" * 99_999,
    ],
    ids=["memory", "output", "pointers", "templates", "length"],
)
def test_a_hostile_name_costs_only_its_own_answer(hostile):
    before, after = mangle(f"before{len(hostile)}"), mangle(f"after{len(hostile)}")
    symbols = demangle_all([before, hostile, after])
    assert symbols[before].signature == f"before{len(hostile)}()"
    assert symbols[after].signature == f"after{len(hostile)}()"
    assert hostile not in symbols or len(symbols[hostile].signature) < 300_000


def test_a_modest_expansion_is_answered():
    assert demangle(doubling(1)).signature == "f(P<int, int>, P<P<int, int>, P<int, int>>)"


def test_threads_get_their_own_answers():
    def ask(thread):
        expected = {mangle(f"t{thread}_{n}"): f"t{thread}_{n}" for n in range(1000)}
        return {name: symbol.short for name, symbol in demangle_all(expected).items()} == expected

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(ask, range(4)))


def python(script, **keywords):
    return subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True, **keywords
    )


@posix
def test_the_deadline_counts_work_and_not_waiting():
    script = """
import signal, time
from traceformats.symbols import _child

def demangler(name):
    time.sleep(0.5 if name == "stalled" else 0)
    while name == "endless":
        pass
    return name

signal.signal(signal.SIGPROF, signal.SIG_IGN)
_child.DEADLINE_SECONDS, _child.MEMORY_BYTES, _child._llvm = 0.3, -1, demangler
_child._limit_resources()
_child._serve()
"""
    with pytest.raises(subprocess.CalledProcessError) as ended:
        python(script, input="llvm stalled endless\n")
    assert ended.value.stdout.split() == ["ready", "stalled"]


def test_under_a_wall_clock_a_name_is_blamed_only_the_second_time(monkeypatch):
    replies = {"a b c": ["A", None], "b": ["B"], "c": [None]}
    monkeypatch.setattr(isolation, "_ASKS_AGAIN", True)
    monkeypatch.setattr(isolation._child, "ask", lambda names, spelling: replies[" ".join(names)])
    assert isolation.run_demangler(["a", "b", "c"], "llvm") == ["A", "B", None]


def test_a_child_that_cannot_start_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with pytest.raises(DemanglerUnavailable, match="did not start"):
        isolation._Child().ask(["_Z1ki"], "llvm")


def test_importing_starts_nothing_and_loads_no_demangler():
    script = "import sys, traceformats.symbols as s; s.demangle('plain'); print(*sys.modules)"
    assert not {"subprocess", "cxxfilt", "pycxxfilt"} & set(python(script).stdout.split())


def test_the_child_imports_nothing_from_the_working_folder(tmp_path):
    (tmp_path / "pycxxfilt.py").write_text("def demangle(name): return 'wrong'")
    script = "from traceformats.symbols import demangle; print(demangle('_Z1ki').signature)"
    assert python(script, cwd=tmp_path).stdout == "k(int)\n"


@posix
def test_a_forked_copy_has_a_child_of_its_own():
    script = """
import os
from traceformats.symbols import demangle
demangle("_Z1ai")
tag = "b" if os.fork() else "c"
print(all(demangle(f"_Z4{tag}{n}i").short == f"{tag}{n}" for n in range(100, 999)), flush=True)
"""
    assert python(script).stdout.split() == ["True", "True"]


@posix
@pytest.mark.parametrize("busy", [False, True])
def test_the_child_ends_when_its_parent_is_killed(busy):
    # The child inherits the write end of a pipe, which therefore closes only when both have ended.
    read_end, write_end = os.pipe()
    script = f"""
import functools, os, signal, subprocess, threading
from traceformats.symbols import demangle
subprocess.Popen = functools.partial(subprocess.Popen, pass_fds=[{write_end}])
demangle("_Z1ki", "gnu")
threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGKILL]).start()
if {busy}:
    demangle("{BOMB}", "gnu")
"""
    parent = subprocess.run([sys.executable, "-P", "-c", script], pass_fds=[write_end], check=False)
    os.close(write_end)
    assert parent.returncode == -9
    assert os.read(read_end, 1) == b""
    os.close(read_end)
