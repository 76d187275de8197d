"""A Triton kernel's variables, against NumPy."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import ptxsim
from ptxsim.debug.errors import DebugError
from ptxsim.debug.inspection.variables import groups
from tests.debug.launches import Debugger

pytest.importorskip("triton")
from tests.triton import named, workloads

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
X, HALF = np.arange(100, dtype="f4") / 4, np.arange(100, dtype="f2")
OFFSETS = 1 * 40 + 3 + np.arange(64)


def at(mark):
    lines = Path(named.__file__).read_text().split("\n")
    return next(f"named.py:{n}" for n, text in enumerate(lines, 1) if text.endswith(f"# @{mark}"))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture
def start(home, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_HOME", str(home))
    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)

    def debug(text, options):
        saved = ptxsim.loads(text).save_launch(tmp_path / "k.json", **options)
        return Debugger({"launchFile": str(saved), "checks": False}, view="source")

    return debug


def rows(x=X, out=None):
    arguments = [x, HALF, np.zeros(100, "f4") if out is None else out, 100, 40, 0.1]
    return workloads._prepare(named.rows, 90, (2,), arguments, {"BLOCK": 64})


def numbers(text):
    return np.array(json.loads(text.replace("{", "[").replace("}", "]").replace("inf", "Infinity")))


def pane(debugger):
    return {one.name: one for one in groups(debugger.console.scope)[0].children()}


def test_arguments_scalars_and_tensors(start):
    debugger = start(*rows())
    debugger(f"break {at('loop')} if pid == 1 && offsets[2] == 45", "continue")
    assert debugger.thread[0] == 1
    shown = {name: one.value for name, one in pane(debugger).items()}
    scalars = {"n": "100", "scale": "0.1", "pid": "1", "start": "43", "blocks": "2", "twice": "2"}
    assert scalars.items() <= shown.items()
    assert {name for name, value in shown.items() if "not kept" in value} == {
        *("fused", "old", "count", "total", "step")
    }
    inside = OFFSETS < 100
    first = np.where(inside, X[OFFSETS % 100], -np.inf)
    narrow = np.where(inside, HALF[OFFSETS % 100], 0.5)
    expected = {"offsets": OFFSETS, "mask": inside, "first": first, "narrow": narrow, "both": first + narrow}
    expected["tile"] = np.arange(4)[:, None] * 40 - np.arange(8) // 3
    for name, values in expected.items():
        np.testing.assert_array_equal(numbers(debugger(f"print {name}")), values, name)
    assert (debugger("tile[3][7]"), debugger("offsets[8:10]"), debugger("half[3]")) == (
        "118",
        "{51, 52}",
        "3.0",
    )
    assert debugger("grid tile").split("\n")[-1].split() == ["3:", *map(str, expected["tile"][3])]
    assert "7 -inf" in debugger("heat first")
    assert [one.value for one in pane(debugger)["x"].children(98, 10)] == ["24.5", "24.75"]
    for wrong in (
        "offsets[64]",
        "offsets[n]",
        "offsets + 1",
        "watch first",
        "set first[0] = 1",
        "set n = 1",
        "offsets as u8",
    ):
        with pytest.raises(DebugError):
            debugger(wrong)


def test_a_variable_is_its_latest_assignment_or_is_not_shown(start):
    text, options = rows()
    # As in the PTX that a running program loads, and so in a launch that is saved from it.
    blanked = re.sub(r"(// begin inline asm\n)\s*\.loc.*", r"\1", text)
    assert blanked != text
    debugger = start(blanked, options)
    debugger(f"break {at('end')} if pid == 1", "continue")
    assert debugger("(u64)out - (u64)::param_2") == "4"
    with pytest.raises(DebugError, match="not kept `start`"):
        debugger("start")


def test_a_load_is_not_repeated_from_a_buffer_that_the_kernel_writes(start):
    both = X.copy()
    debugger = start(*rows(both, both))
    debugger(f"break {at('end')}", "continue")
    assert "not kept" in pane(debugger)["first"].value
    assert debugger("narrow[0]") == "3.0"


def test_tritons_own_dwarf_is_not_believed(start, monkeypatch):
    monkeypatch.setenv("LLVM_EXTRACT_DI_LOCAL_VARIABLES", "1")
    text, options = rows()
    assert "DEBUG_VALUE" in text
    debugger = start(text + "// and so in no cache\n", options)
    debugger(f"break {at('end')}", "continue")
    assert groups(debugger.console.scope)[0].name == "Registers"


def test_a_descriptor_is_decoded_and_its_tensor_is_a_grid(start):
    workload = workloads.tma_matmul(128, 144, 192, on_device=False)
    debugger = start(workload.text, workload.options)
    a = {one.name: one.value for one in pane(debugger)["a"].children()}
    assert a | {"buffer": ""} == {
        "buffer": "",
        "type": "f16",
        "shape": "[192, 128]",
        "strides": "[384] bytes",
        "box": "[64, 128]",
        "swizzle": "128 bytes",
    }
    assert debugger("print ::param_0") == debugger("print a")
    assert debugger("heat b").startswith("b: 192 x 144 of f16")
