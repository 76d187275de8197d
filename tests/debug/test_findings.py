from itertools import islice

from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.observers.checks.observer import Checks
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import from_configuration
from ptxsim.launch.running import execute
from tests.debug.launches import KERNELS, Debugger, buffer, factorials, launch, line, saxpy, spin


def copies(mends):
    return launch("copies", buffer("x", "u32", 1, "uninitialized"), buffer("y", "u32", 1), mends, block=1)


def test_a_race_stops_once_on_the_guilty_thread_and_again_after_going_back():
    debugger = Debugger(launch("racy", buffer("out", "u32", 1), grid=4, block=1))
    for _ in range(2):
        assert [(stop.kind, debugger.thread, debugger.line) for stop in debugger.stops()] == [
            ("race", (1, 0), line("race"))
        ]
        assert debugger("out[0]") == "3"
        debugger("reverse")


def test_a_watchpoint_and_a_finding_on_one_instruction_both_stop():
    debugger = Debugger(launch("racy", buffer("out", "u32", 1), grid=2, block=1))
    debugger("watch out[0] if new == 1")
    assert [stop.reason for stop in debugger.stops()] == ["data breakpoint", "exception"]


def test_an_undefined_value_stops_only_if_it_is_left_in_a_buffer():
    debugger = Debugger(copies(mends=0))
    assert [(stop.kind, debugger.line) for stop in debugger.stops()] == [("uninitialized", line("copy"))]
    assert list(Debugger(copies(mends=1)).stops()) == []


def test_a_value_that_the_user_sets_is_initialised():
    debugger = Debugger(copies(mends=0))
    debugger("x[0] = 4")
    assert list(debugger.stops()) == []
    assert debugger("y[0]") == "4"


def test_a_deadlock_stops_with_the_warps_in_view():
    debugger = Debugger(launch("stuck", block=64, checks=False))
    stop = debugger("continue")
    assert (stop.kind, debugger.line) == ("deadlock", line("stuck"))
    assert debugger("warps").count("waiting at the barrier") == 2
    assert debugger("continue").reason == "end"


def test_shared_and_local_values_that_the_user_sets_are_initialised():
    def kinds_after(*edits):
        debugger = Debugger(launch("unset", buffer("y", "u32", 2), block=1))
        debugger(f"break {line('unset')}", "continue", *edits)
        return [stop.kind for stop in debugger.stops()], debugger("y")

    assert kinds_after("common = 3")[0] == kinds_after("own = 4")[0] == ["uninitialized"]
    assert kinds_after("common = 3", "own = 4") == ([], "{3, 4}")


def test_a_finding_is_counted_and_not_repeated_when_its_kernel_runs_again():
    step = {"kernel": "racy", "grid": 4, "args": ["out"]}
    steps = {"program": str(KERNELS), "buffers": [buffer("out", "u32", 1)], "steps": [step] * 5}
    debugger = Debugger(steps)
    assert [stop.kind for stop in debugger.stops()] == ["race"]
    assert [finding.count for finding in debugger.session.execution.report.findings] == [5 * 3]
    plan = Plan(from_configuration(steps), Mode((Checks,)))
    assert [finding.count for finding in execute(plan.actions, [Checks()]).findings] == [5 * 3]


def unwritten(debugger):
    rows = (row.split() for row in debugger("registers").split("\n"))
    return {row[0] for row in rows if row[-1] == "uninitialized"}


def test_a_register_is_uninitialized_until_its_own_lane_writes_it():
    debugger = Debugger(saxpy(n=70))
    debugger("focus thread 40")
    assert "%r1" in unwritten(debugger)
    # The second block's lanes from 6 on skip the body, and hold what the first block left.
    debugger(f"break {line('store')} if blockIdx.x == 1", "continue")
    assert unwritten(debugger) == set()
    assert [row.split()[-2] for row in debugger("lanes %r9").split("\n")[5:7]] == ["5", "uninitialized"]
    debugger("focus lane 6")
    assert unwritten(debugger) == {"%r6", "%r7", "%r8", "%r9", "%rd1", "%rd2", "%rd3", "%rd4", "%rd5"}
    assert (debugger("%r9"), debugger("%r9 = 2")) == ("16.0 (uninitialized)", "2.0")


def test_each_call_and_a_loops_first_round_start_with_unwritten_registers():
    debugger = Debugger(spin(3))
    debugger(f"break {line('again')}")
    assert [unwritten(debugger) for _ in islice(debugger.stops(), 2)] == [{"%p1", "%r4"}, set()]
    debugger = Debugger(factorials())
    debugger(f"break {line('recurse')} hits 2", "continue")
    assert unwritten(debugger) == {"%rest"}
    debugger("step")
    assert unwritten(debugger) == {"%product", "%small", "%less", "%rest"}
