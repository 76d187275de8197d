import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptxsim.debug.running.history
from ptxsim.debug.errors import DebugError
from ptxsim.engine.running.machine import Machine
from tests.debug.launches import Debugger, buffer, factorials, launch, line, mirror, saxpy, spin


def state(debugger):
    """Every register of every lane, and every byte of every space, read as a user would read them."""
    kernel, machine = debugger.session.execution.pc_map.kernel, debugger.session.execution.machine
    layout, buffers = kernel.layout, debugger.session.debuggee.buffers.values()
    homes = [home for frame in layout.frames.values() for home in frame.registers.values()]
    heap, variables = kernel.module.device.heap.blocks.values(), kernel.module.variables.values()
    found = [one.data.tobytes() for one in (*buffers, *heap, *variables, *layout.parameters.allocations)]
    for warp in machine.live_warps() if machine else ():
        found += [warp.block_id, warp.record.index, warp.groups()]
        found += [
            (warp.mask(home) if home.bits == 1 else warp.register_bytes(home)).tobytes() for home in homes
        ]
        found += [warp.peek(shared, 0, shared.size) for shared in layout.shared.allocations]
        found += [
            warp.peek(own, 0, min(own.size, 512), lane)
            for own in layout.local.allocations
            for lane in range(32)
        ]
    return found, debugger.inspector.focus, debugger.session.execution.report


LAUNCHES = {
    "mirror": (mirror(), "out[7]"),
    "factorials": (factorials(), "out[7]"),
    "meeting": (launch("meeting", buffer("out", "u32", 64), block=64), "out[7]"),
    "spin": (spin(3), "out[7]"),
    "runtime": (launch("runtime", block=2), "counter"),
    "racy": (launch("racy", buffer("out", "u32", 8), grid=3), "out[7]"),
}


@pytest.mark.parametrize("name", LAUNCHES)
@given(
    commands=st.lists(st.sampled_from(["step", "step", "next", "finish", "set"]), min_size=10, max_size=40)
)
@settings(max_examples=6)
def test_going_forward_and_back_restores_every_register_and_byte(name, commands):
    configuration, element = LAUNCHES[name]
    debugger, states = Debugger(configuration), []
    for number, command in enumerate(commands):
        if debugger.session.execution.is_over:
            break
        if command == "set":
            debugger(f"set {element} = {number}")
        else:
            before, start = state(debugger), debugger.session.execution.now
            debugger(command)
            states += [before] * (debugger.session.execution.now != start)
    for expected in reversed(states):
        debugger("back")
        assert state(debugger) == expected


@pytest.fixture
def eager(monkeypatch):
    """Fuses at once, and takes a checkpoint at every chance."""
    monkeypatch.setattr(Machine, "heat_marks", (2, 2))
    monkeypatch.setattr(ptxsim.debug.running.history, "_SHORTEST_INTERVAL", 0)
    monkeypatch.setattr(ptxsim.debug.running.history, "_RUN_PER_CHECKPOINT", 0)


@pytest.mark.parametrize(
    ("configuration", "commands"),
    [
        (mirror(), [f"break {line('fetch')}", "watch counter if old > 0", "watch %f5"]),
        (factorials(), [f"break {line('multiply')} if %k > 3", "watch out"]),
        (spin(300_000), [f"break {line('again')} if %r3 % 70000 == 5"]),
        (spin(40), ["watch out[40] hits % 7", f"break {line('again')} hits 11"]),
    ],
)
def test_reverse_meets_the_same_stops_in_the_same_states(eager, configuration, commands):
    debugger = Debugger(configuration)
    start = state(debugger)
    debugger(*commands)
    forward = [(stop, state(debugger)) for stop in debugger.stops()]
    assert len(forward) > 4
    assert [(debugger("reverse"), state(debugger)) for _ in forward] == forward[::-1]
    assert debugger("reverse").reason == "entry"
    assert state(debugger) == start


def test_a_step_back_from_a_breakpoint_goes_to_that_threads_previous_instruction():
    debugger = Debugger(mirror())
    debugger(f"break {line('mirrored')} if threadNumber == 70", "continue")
    assert [(debugger("back").reason, debugger.thread, debugger.line) for _ in range(2)] == [
        ("step", (1, 5), line("barrier")),
        ("step", (1, 5), line("keep")),
    ]


def test_stepping_back_ends_at_the_first_instruction():
    debugger = Debugger(saxpy())
    debugger(f"break {line('index')} if %tid.x == 32", "continue", "delete")
    assert debugger("back 1000").reason == "entry"
    assert (debugger.thread, debugger.line, debugger("y[3]")) == ((0, 0), line("saxpy"), "1.0")


def test_a_changed_value_is_part_of_history():
    debugger = Debugger(saxpy())
    debugger(
        f"break {line('fma')} if %r5 == 70", "continue", "set %r7 = 100", "x[99] = 0", "delete", "continue"
    )
    assert (debugger("y[70]"), debugger("y[99]")) == ("251.0", "1.0")
    assert "now 251.0" in debugger("watch y[70]", "reverse").description
    debugger("reverse")
    assert debugger("x[99]") == "99.0"
    assert "now 251.0" in debugger("continue").description


def test_a_change_in_the_past_replaces_the_future():
    debugger = Debugger(saxpy())
    debugger(f"break {line('fma')} if %r5 == 70", "continue", "set %r7 = 100", "continue")
    debugger("delete", "reverse", "set a = 1", "continue")
    assert debugger("y[70]") == "71.0"


def test_a_fault_can_be_undone_and_mended():
    debugger = Debugger(saxpy(n=101))
    stop = debugger("continue")
    assert (stop.kind, debugger.thread, debugger.line) == ("out-of-bounds", (1, 36), line("load"))
    with pytest.raises(DebugError, match="step back first"):
        debugger("%rd4 = x")
    assert debugger("back", "%rd4 = x", "%rd5 = &y[3]", "continue").kind == "race"


def test_history_keeps_to_its_budget(eager):
    configuration = launch("spin", buffer("out", "u32", 1 << 18), 400_000, block=64, checks=False)
    debugger = Debugger(configuration, history_bytes=4 << 20)
    history = debugger.session.history
    debugger(f"break {line('again')} if %r3 % 50000 == 0 && %tid.x == 0")
    for round, _ in enumerate(debugger.stops()):
        debugger(f"out[100] = {round + 1}")
        assert 1 << 20 < history.size <= 4 << 20
    assert debugger("reverse", "reverse", "out[100]") == "7"


def test_with_no_room_for_history_going_back_says_what_it_needs():
    debugger = Debugger(saxpy(count=1 << 20), history_bytes=1 << 20)
    for command in ("back", "reverse", "who y[0]"):
        with pytest.raises(DebugError, match="at least 9 megabytes"):
            debugger(command)
    assert debugger("y[1] = 2", "continue", "y[1]") == "4.5"


def test_who_owns_up_to_a_changed_value():
    debugger = Debugger(saxpy())
    debugger(f"break {line('fma')} if %r5 == 40", "continue", "set y[3] = 7", "set y[41] = 7", "set %r7 = 1")
    assert debugger("who y[3]").startswith(
        "y[3] was last set in the debugger; before that, y[3] was 1.0, now 8.5"
    )
    assert debugger("who y[41]") == "y[41] was last set in the debugger"
    assert ["debugger" in debugger(f"who {name}") for name in ("%r7", "%r5", "y[4]")] == [True, False, False]
    assert "debugger" not in debugger("back", "who y[3]")
    assert debugger("continue", "continue", "who y[41]").startswith("y[41] was 7.0, now 103.5")
