import pytest

from ptxsim.debug.errors import DebugError
from tests.debug.launches import INLINED, Debugger, buffer, factorials, launch, line, mirror, saxpy, spin
from tests.tools import EXAMPLES, program


def test_a_breakpoint_stops_once_for_each_warp_that_reaches_it():
    debugger = Debugger(saxpy())
    debugger(f"break {line('fma')}")
    assert [debugger.thread for _ in debugger.stops()] == [(0, 0), (0, 32), (1, 0), (1, 32)]


def test_the_thread_that_meets_the_condition_gets_the_focus():
    debugger = Debugger(saxpy())
    debugger(f"break {line('fma')} if %r5 % 40 == 39 && x[%r5] > 0")
    assert [(debugger.thread, debugger("%r7")) for _ in debugger.stops()] == [
        ((0, 39), "39.0"),
        ((1, 15), "79.0"),
    ]


@pytest.mark.parametrize(
    ("count", "rounds"), [("3", [2]), (">= 5", [4, 5]), ("% 2", [1, 3, 5]), ("< 2", [0])]
)
def test_hit_counts(count, rounds):
    debugger = Debugger(spin(6))
    debugger(f"break {line('again')} hits {count} if %tid.x == 0")
    assert [int(debugger("%r3")) for _ in debugger.stops()] == rounds


def test_a_log_point_prints_and_goes_on():
    debugger = Debugger(saxpy())
    debugger(f"break {line('store')} if %laneid == 1 log i={{%r5}} gets {{%r9}} at {{%rd5}}")
    assert list(debugger.stops()) == []
    assert debugger.said == [f"i={i} gets {2.5 * i + 1} at y+{4 * i}\n" for i in (1, 33, 65, 97)]


def test_lanes_that_wait_at_an_instruction_do_not_hit_its_breakpoint_again():
    debugger = Debugger(launch("meeting", buffer("out", "u32", 32)))
    debugger(f"break {line('early')}", "continue", "step")
    assert (debugger.line, debugger("%r3")) == (line("released"), "1")
    assert list(debugger.stops()) == []


def test_a_step_follows_the_focused_lane_through_a_branch():
    debugger = Debugger(saxpy(n=10))
    debugger(f"break {line('guard')}", "continue", "delete", "focus lane 20", "step")
    assert (debugger.thread, debugger.line) == ((0, 20), line("done"))
    assert debugger("y[9]") == "23.5"


def test_a_step_over_a_barrier_lets_the_other_warps_catch_up():
    debugger = Debugger(mirror())
    debugger(f"break {line('barrier')}", "continue")
    assert debugger("tile[63]") != "63.0"
    assert debugger("next").reason == "step"
    assert (debugger.thread, debugger.line, debugger("tile[63]")) == ((0, 0), line("mirrored"), "63.0")


def test_a_warp_that_is_not_running_steps_by_one_instruction():
    debugger = Debugger(mirror())
    first = debugger.line
    debugger("focus thread 40", "step")
    assert (debugger.thread, debugger.line, debugger("%r1")) == ((0, 40), first + 1, "40")
    assert f"warp 0: lanes 0-31 at line {line('barrier')}, waiting at the barrier" in debugger("warps")


def test_a_step_past_the_end_of_a_thread_goes_to_the_next_and_then_to_the_end():
    debugger = Debugger(saxpy(n=64, count=64))
    debugger(f"break {line('done')}", "continue")
    assert "has exited" in debugger("step").description
    assert (debugger.thread, debugger.line) == ((0, 32), line("saxpy"))
    assert debugger("continue", "step").reason == "end"


def test_over_into_and_out_of_a_call():
    debugger = Debugger(factorials())
    debugger("focus lane 5", "next")
    assert debugger.line == line("call")
    debugger("next")
    assert (debugger.line, debugger("%r2")) == (line("returned"), "120")
    debugger("back", "step")
    assert debugger.frames == [("factorial", line("callee")), ("factorials", line("call"))]
    debugger("next 5")
    assert (debugger.frames[0], len(debugger.frames), debugger("%rest")) == (
        ("factorial", line("multiply")),
        2,
        "24",
    )
    debugger("finish")
    assert debugger.frames == [("factorials", line("returned"))]


def test_each_frame_of_a_recursion_has_its_own_registers():
    debugger = Debugger(factorials())
    debugger(f"break {line('base')} if %tid.x == 4", "continue")
    assert [number for _, number in debugger.frames] == [line("base"), *[line("recurse")] * 3, line("call")]
    assert [debugger(f"frame {depth}", "%k") for depth in range(4)] == ["1", "2", "3", "4"]
    debugger("frame 3", "set %k = 10", "delete", "continue")
    assert debugger("out[3:6]") == "{6, 60, 120}"


def test_focus_says_why_a_thread_is_out_of_reach():
    debugger = Debugger(saxpy())
    debugger(f"break {line('fma')} if %tid.x == 40", "continue")
    for thread, reason in [
        ("thread 3", "has exited"),
        ("block 1", "is not running"),
        ("thread 64", "no thread 64"),
    ]:
        with pytest.raises(DebugError, match=reason):
            debugger(f"focus {thread}")
    assert debugger.thread == (0, 40)


@pytest.fixture
def chain():
    program("nvcc")
    return Debugger({"program": str(INLINED), "block": 32, "args": [buffer("out", "s32", 32)]})


def at(*frames):
    return [(name, line(mark, INLINED)) for name, mark in frames]


def test_inlined_calls_are_frames_to_step_into_and_out_of(chain):
    assert "moved to line" in chain(f"break inlined.cu:{line('comment', INLINED)}")
    chain("continue")
    outer, inner = ("chain", "outer"), ("shifted_square [inlined]", "inner")
    assert chain.frames == at(outer)
    chain("step", "step")
    assert chain.frames == at(("square [inlined]", "square"), inner, outer)
    chain("finish")
    assert chain.frames == at(("shifted_square [inlined]", "shift"), outer)
    chain("back 3", "next")
    assert chain.frames == at(("chain", "seen"))
    chain("view ptx")
    assert chain.inspector.frames(chain.inspector.need_thread())[0].file is None


def test_function_breakpoints_find_inlined_and_called_functions(chain):
    chain("break square", "break halve(int)", "continue")
    assert chain.frames[0] == at(("square [inlined]", "square"))[0]
    chain("continue")
    assert [name for name, _ in chain.frames] == ["halve", "chain"]
    assert chain.frames[1] == at(("chain", "write"))[0]
    # Compilers declare it as bytes, under a mangled name.
    assert chain("seen[3]") == f"{3 * 3 ^ 5}.0"


def test_a_step_back_in_source_goes_to_the_start_of_the_line_before(chain):
    chain(f"break inlined.cu:{line('seen', INLINED)}", "continue", "back")
    assert chain.frames == at(("chain", "outer"))


def test_a_line_with_an_inlined_call_stops_once_without_optimisation():
    program("nvcc")
    arguments = {"block": 32, "args": [buffer("out", "s32", 32)]}
    debugger = Debugger({"program": str(INLINED), "nvccFlags": ["-G"], **arguments})
    debugger(f"break inlined.cu:{line('outer', INLINED)}")
    assert len(list(debugger.stops())) == 1


def test_code_from_a_header_that_is_not_here_counts_as_its_call():
    debugger = Debugger({"launchFile": str(EXAMPLES / "histogram/histogram.launch.json")}, view="source")
    debugger("watch counts[0:256] if new > 0", "continue")
    source = (EXAMPLES / "histogram/histogram.cu").read_text().split("\n")
    ((name, number),) = debugger.frames
    assert (name, source[number - 1].strip()) == ("histogram", "atomicAdd(&counts[data[i]], 1);")
    assert debugger("param_0") == debugger("_Z9histogramPKhPji_param_0") == debugger("&data[0]")
    debugger("delete")
    for _ in range(4):
        debugger("step")
        assert len(debugger.frames) == 1
