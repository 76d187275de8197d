"""A variable of a `-G` build is changed and watched in all the registers that it moves through."""

import subprocess
from pathlib import Path

import pytest

from ptxsim.debug.errors import DebugError
from tests.debug.launches import Debugger, buffer, launch, line
from tests.tools import program

SOURCE = Path(__file__).with_name("copies.cu")


def at(mark):
    return line(mark, SOURCE)


@pytest.fixture(scope="module", params=["sm_90", "sm_100"])
def built(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("copies") / "copies.ptx"
    subprocess.run([program("nvcc"), "-G", "-ptx", f"-arch={request.param}", SOURCE, "-o", path], check=True)
    return {"program": str(path), "kernel": "copies", "block": 1}


@pytest.fixture
def debugger(built):
    return Debugger(
        built | {"args": [buffer("m", "s32", 4, "iota"), buffer("out", "s32", 4), 4]}, view="source"
    )


@pytest.mark.parametrize(
    ("mark", "change", "out"),
    [
        ("loop", "sum = 100", "{106, 106, 2, 4}"),
        ("loop", "count = 2", "{1, 1, 1, 2}"),
        ("kept", "sum = 123", "{123, 123, 2, 4}"),
        ("branch", "sum = 0", "{0, 6, 1, 4}"),
        ("branch", "kept = 0", "{6, 0, 2, 4}"),
        ("stores", "n as u32 = 9", "{6, 6, 9, 4}"),
    ],
)
def test_a_change_is_what_an_assignment_there_would_do(debugger, mark, change, out):
    debugger(f"break {at(mark)}", "continue", "delete", f"set {change}", "continue")
    assert debugger("out") == out


def test_a_watchpoint_sees_each_assignment_once(debugger):
    debugger(f"break {at('loop')}", "continue", "delete")
    assert debugger("watch sum").startswith("Watchpoint 2 on writes of sum")
    seen = [(stop.description.partition(":")[0], debugger("print sum")) for stop in debugger.stops()]
    assert seen == [(f"sum was {old}, now {new}", str(new)) for old, new in [(0, 0), (0, 1), (1, 3), (3, 6)]]


def test_reads_conditions_and_the_last_writer(debugger):
    debugger(f"break {at('loop')}", "continue", "delete", "watch sum if new == 3", "continue", "set sum = 10")
    debugger("delete", f"break {at('branch')}", "continue", "rwatch sum")
    assert "sum was 10, now 13: written" in debugger("who sum")
    assert [debugger.line for _ in debugger.stops()] == [at("branch"), at("stores")]


def test_a_watchpoint_stops_where_its_condition_means_nothing(debugger):
    debugger(f"break {at('loop') + 1}", "continue", "delete", "watch out if j == 99")
    assert "cannot be tested here: nothing here is named `j`" in debugger("continue").description


def test_a_breakpoint_says_where_its_condition_means_nothing(debugger):
    assert "not set at line" in debugger(f"break {at('loop')} if j == 2")


def test_a_breakpoint_does_not_move_into_another_kernel(debugger):
    for mark, reason in [("other", "never reaches `other`"), ("host", "in no function that this launch")]:
        with pytest.raises(DebugError, match=reason):
            debugger(f"break {at(mark)}")
    assert f"moved to line {at('stores')}" in debugger(f"break {at('blank')}")


def test_a_function_that_was_folded_away_is_not_taken_for_the_next_kernel(tmp_path):
    (tmp_path / "two.cu").write_text(
        "__device__ int next(int x) {\n  return x + 1;\n}\n"
        "__global__ void a(int *out) {\n  *out = 1;\n}\n"
        "__global__ void b(int *out) {\n  *out = next(2);\n}\n"
    )
    program("nvcc")
    debugger = Debugger(launch("b", buffer("out", "s32", 1), program=str(tmp_path / "two.cu")))
    with pytest.raises(DebugError, match="optimised away"):
        debugger("break 2")
