"""Pointers that unfold, decoded mbarriers and tensor maps, and grids."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from ptxsim.debug.errors import DebugError
from ptxsim.debug.inspection.variables import Item
from ptxsim.debug.session import Debuggee
from ptxsim.launch.files.reading import from_configuration
from tests.debug.launches import Debugger, buffer, line, saxpy
from tests.tools import program

SOURCE = Path(__file__).with_name("views.cu")
MAP = {
    "tensorMap": {"name": "m", "type": "f32", "shape": [6, 8], "init": "iota"},
    "box": [2, 8],
    "swizzle": 32,
}


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "views.ptx"
    subprocess.run([program("nvcc"), "-G", "-ptx", "-arch=sm_90", SOURCE, "-o", path], check=True)
    holder = {"struct": [{"s16": 1}, buffer("pairs", "s32", 6, "iota")]}
    return {"program": str(path), "block": 12, "args": [buffer("data", "f32", 24, "iota"), holder, MAP]}


def stopped(configuration):
    debugger = Debugger(configuration, view="source")
    debugger(f"break views.cu:{line('end', SOURCE)}", "continue")
    return debugger


@pytest.fixture(scope="module")
def debugger(views):
    return stopped(views)


def untyped(configuration):
    """As a whole program's buffers are."""
    debuggee = Debuggee.of(from_configuration(configuration))
    for allocation in debuggee.buffers.values():
        allocation.type = "b8"
    return debuggee


def unfolded(debugger, expression, *path):
    item = Item.of(debugger.console.scope, expression)
    for name in path:
        item = item.child_named(name)
    for child in item.children():
        assert not child.expression or Item.of(child.scope, child.expression).value == child.value
    return {child.name: child.value for child in item.children()}


def test_pointers_unfold_to_the_end_of_their_buffer(debugger):
    last = {"[0]": "20.0", "[1]": "21.0", "[2]": "22.0", "[3]": "23.0"}
    assert unfolded(debugger, "rest") == unfolded(debugger, "rows", "[1]") == last
    assert unfolded(debugger, "rows") == {"[0]": "data", "[1]": "data+80"}
    assert debugger("rest[2:]") == "{22.0, 23.0}"
    assert (
        unfolded(debugger, "none") == unfolded(debugger, "&rest[4]") == unfolded(debugger, "&rest[9]") == {}
    )
    assert [*unfolded(debugger, "second")] == ["key", "value", "[0:2]"]
    assert unfolded(debugger, "second", "[0:2]", "[1]")["key"] == "4"


def test_untyped_buffers_take_the_type_of_their_parameter(views):
    debugger = stopped(untyped(views))
    assert (debugger("data[3]"), debugger("pairs[2].key")) == ("3.0", "4")
    assert Debugger(untyped(saxpy()))("print x[2:4]") == "{2.0, 3.0}"  # by inference


def test_a_parameter_takes_no_length_from_another_buffer_of_its_name(views):
    holder = {"struct": [{"s16": 1}, buffer("y", "s32", 6)]}
    assert len(unfolded(stopped(views | {"args": [views["args"][0], holder, MAP]}), "y")) == 24


def test_mbarriers_are_decoded(debugger):
    assert debugger("bar") == "mbarrier {phase = 0, pending = 3, expected = 5, bytes = 0}"
    assert unfolded(debugger, "bar")["pending"] == "3"
    word = "mbarrier {phase = 1, pending = 1, expected = 1, bytes = 256}"
    assert debugger("words") == f"{{{word}, {np.float64(2).view('u8')}}}"
    assert debugger("*(mbarrier*)words") == debugger("words[0] as mbarrier") == word
    assert unfolded(debugger, "words[0]")["bytes"] == "256"
    assert debugger("tile[0][0] as mbarrier") == "mbarrier (not set up)"


def test_a_condition_can_test_an_mbarrier(views):
    debugger = Debugger(views, view="source")
    place = f"break views.cu:{line('end', SOURCE)} if (words[0] as mbarrier)"
    assert debugger(f"{place}.phase == 0", f"{place}.bytes == 256", "continue").breakpoints == (2,)


def test_tensor_maps_are_decoded(debugger):
    fields = "buffer = m, type = f32, shape = [8, 6], strides = [32] bytes, box = [8, 2], swizzle = 32 bytes"
    assert debugger("map") == debugger("*(tensormap*)&map") == f"tensormap {{{fields}}}"
    assert len(unfolded(debugger, "map", "buffer")) == 48
    assert debugger("m as tensormap").startswith("{tensormap (not set up)")


def cells(text):
    return [[float(word) for word in row.split()[1:]] for row in text.split("\n")[2:]]


def test_grids_have_their_own_shape_or_the_users(debugger):
    tensor = np.arange(48).reshape(6, 8)
    assert cells(debugger("grid tile")) == (np.arange(12).reshape(3, 4) * 10).tolist()
    assert cells(debugger("grid tile 2x2")) == [[0, 10], [40, 50]]
    assert cells(debugger("grid m")) == cells(debugger("grid map")) == tensor.tolist()
    assert cells(debugger("grid &m[10] 3x2 stride 8")) == tensor[1:4, 2:4].tolist()
    assert cells(debugger("grid rest 3")) == [[20, 21, 22], [23]]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("m 7x8", "takes 56 elements"),
        ("m 0x8", "at least one row"),
        ("m 2x8 stride 4", "overlap"),
        ("none", "no array"),
        ("second", "holds structs"),
        ("m 4x", "expected"),
    ],
)
def test_bad_grids_are_refused(debugger, request_, words):
    with pytest.raises(DebugError, match=words):
        debugger(f"grid {request_}")


def test_a_heat_map_loses_no_nan_or_infinity():
    debugger = Debugger(saxpy(count=64 * 128))
    debugger("set x[129] = nan", "set x[2] = inf", "set x[3] = -inf", "set x[8191] = -inf")
    title, *rows, legend = debugger("heat x 64x128").split("\n")
    assert title == "x: 64 x 128 of f32, from 0.0 to 8190.0, 1 NaN, 1 inf, 2 -inf"
    assert (rows[0], rows[-1]) == (" 0: N+" + "·" * 62, "62: " + "█" * 63 + "-")
    assert "mean of 2 x 2" in legend
