"""The debugger shows for a C++ expression what the kernel itself prints for it."""

import re
import subprocess
from pathlib import Path

import pytest

from ptxsim.debug.errors import DebugError
from tests.dap.client import Client
from tests.debug.launches import Debugger, buffer, line
from tests.tools import program

SOURCE = Path(__file__).with_name("values.cu")
SHOWN = {
    number: expressions
    for number, text in enumerate(SOURCE.read_text().split("\n"), 1)
    if (expressions := re.findall(r"SHOW\((.*?)\);", text))
}


# From sm_100 on, nvcc uses a newer LLVM, which describes variables differently.
@pytest.fixture(scope="module", params=["sm_90", "sm_100"])
def values(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "values.ptx"
    subprocess.run([program("nvcc"), "-G", "-ptx", f"-arch={request.param}", SOURCE, "-o", path], check=True)
    arguments = [buffer("pairs", "s32", 4, "iota"), buffer("b", "s32", 2, 7), buffer("a", "s32", 2, 8), 3]
    return {"program": str(path), "args": arguments, "sharedBytes": 16}


def shown_and_printed(launch):
    debugger, shown = Debugger(launch, view="source"), []
    debugger(*(f"break {number}" for number in SHOWN))
    for _ in debugger.stops():
        shown += [(debugger.line, text, float(debugger(f"print {text}"))) for text in SHOWN[debugger.line]]
    printed = re.findall(r"(\d+)\|(.*)\|(.*)", "".join(debugger.said))
    return shown, [(int(number), text, float(value)) for number, text, value in printed]


def at_objects(launch):
    debugger = Debugger(launch, view="source")
    debugger(f"break {line('objects', SOURCE)}", "continue")
    return debugger


def test_each_value_is_the_one_printed(values):
    shown, printed = shown_and_printed(values)
    assert shown == printed
    assert {number for number, _, _ in printed} == SHOWN.keys()


def test_the_layout_of_the_debug_sections_does_not_matter(values, tmp_path):
    code, start, sections = Path(values["program"]).read_text().partition(".section")
    sections = re.sub(r"\.b8 (\d+)", lambda row: f"/* {{ */ .b8 0{int(row[1]):o}", sections)
    sections = re.sub(r"//.*", "", sections).replace("\n.b32", " .b32").replace(",", ",\n")
    (tmp_path / "edited.ptx").write_text(code + start + sections, newline="\r\n")
    shown, printed = shown_and_printed(values | {"program": str(tmp_path / "edited.ptx")})
    assert shown == printed


def test_what_would_mislead_is_refused(values):
    debugger = at_objects(values)
    for text, reason in [
        ("print *(a + 1)", r"&p\[n\]"),
        ("print derived == 3", "no number"),
        ("print derived[1]", "no array"),
        ("set letter = 1", "part of a register"),
    ]:
        with pytest.raises(DebugError, match=reason):
            debugger(text)
    assert re.fullmatch(r"\{__vptr = \S+, own = 32(, common = 31)?\}", debugger("diamond"))
    assert debugger("ring").startswith("{next = {next = {next = {next = {…}, value = 6}")


def test_a_new_value_that_the_compiler_dropped_does_not_show_as_the_old_one(tmp_path):
    program("nvcc")
    (tmp_path / "dropped.cu").write_text(
        """__global__ void dropped(int *x, int n) {
            int v = x[0];
            x[1] = v;
            v = x[1] * n + 1;
            x[2] = 0;
        }"""
    )
    launch = {"program": str(tmp_path / "dropped.cu"), "nvccFlags": ["-G", "-arch=sm_100"]}
    debugger = Debugger(launch | {"args": [buffer("x", "s32", 3, 5), 2]}, view="source")
    assert debugger("break 3", "continue", "v") == "5"
    with pytest.raises(DebugError, match="not kept"):
        debugger("break 5", "continue", "v")


def test_a_register_is_not_shown_before_it_is_written(values):
    debugger = Debugger(values | {"checks": False}, view="source")
    debugger(f"break {line('early', SOURCE)}", "continue")
    try:
        assert debugger("any") == "1"
    except DebugError as error:
        assert "not kept `any`" in str(error)


def test_the_pane_has_rows_and_can_set_their_elements(values):
    with Client() as client:
        client.launch(**values)
        client.break_at(SOURCE, line("objects", SOURCE))
        client.configurationDone()
        client.wait()
        variables = client.children(client.scope("Variables"))
        assert (variables["table"]["value"], "outer" in variables) == ("{{1, 2, 3}, {4, 5, 3}}", False)
        row = client.children(variables["table"])["[1]"]
        client.setVariable(variablesReference=row["variablesReference"], name="[0]", value="40")
        assert client.value(client.children(row)["[0]"]["evaluateName"]) == client.value("*row[1]") == "40"
