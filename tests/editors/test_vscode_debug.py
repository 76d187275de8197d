"""The end of a run, Restart and whole programs, in code-server."""

# ruff: noqa: F811  (tests take the imported fixtures by name)

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.editors.test_vscode import trusted_window, window  # noqa: F401
from tests.editors.workbench import eventually
from tests.tools import ROOT, clients_python, program

pytestmark = pytest.mark.timeout(600)


def type_in_console(window, text):
    window.page.locator(".repl-input-wrapper .monaco-editor").click()
    window.page.keyboard.insert_text(text)
    window.press("Enter")


def test_buffers_are_seen_and_saved_after_run(window):
    window.go_to("overwrite.ptx", ".entry")
    window.lens("Run").click()
    expect(window.console).to_contain_text("Continue leaves")
    expect(window.page.locator(".tab.active")).to_contain_text("overwrite.launch.json")
    type_in_console(window, "y[6:9]")
    expect(window.console).to_contain_text("{25.0, 36.0, 49.0}")
    type_in_console(window, "save results")
    expect(window.console).to_contain_text("y.npy")
    assert np.load(window.folder / "results" / "y.npy")[:6].tolist() == [0, 1, 4, 9, 0, 14]
    window.command("Run and Debug: Focus on Variables View")
    eventually(lambda timeout: window._fold("Buffers", "true", timeout))
    expect(window.variables).to_contain_text("{0.0, 1.0, 4.0, 9.0, 0.0, 14.0")


def test_restart_keeps_a_watchpoint(window):
    window.open("overwrite.launch.json")
    window.press("F5")
    window.command("Run and Debug: Focus on Call Stack View")
    window.expect_stop("overwrite.ptx", 29)
    type_in_console(window, "watch y[5]")
    expect(window.console).to_contain_text("Watchpoint")
    window.debug_button("Step Over").click()
    window.expect_stop("overwrite.ptx", 30)
    window.debug_button("Restart").click()
    window.expect_stop("overwrite.ptx", 29)
    window.debug_button("Continue").click()
    window.expect_stop("overwrite.ptx", 67)


def test_a_grid_follows_the_stops(window):
    window.open("overwrite.launch.json")
    window.press("F5")
    window.command("Run and Debug: Focus on Call Stack View")
    window.expect_stop("overwrite.ptx", 29)
    window.command("warplens: Show as Grid")
    window.answer("Show as grid", "&y[1<param_2||param_2>1?0:0] 4x5")
    expect(window.webview.locator("h1")).to_have_text("&y[1<param_2||param_2>1?0:0] 4x5")
    cells = window.webview.locator("td")
    expect(cells).to_have_count(20)
    type_in_console(window, "set y[19] = nan")
    expect(window.webview.locator("td.nan")).to_have_count(1)
    type_in_console(window, "watch y[5]")
    expect(window.console).to_contain_text("Watchpoint")
    for value in ("16.0", "14.0"):
        window.debug_button("Continue").click()
        expect(cells.nth(5)).to_have_text(value)


def stop_at(window, name, text):
    shutil.copy(ROOT / "tests" / "debug" / name, window.folder)
    line = window.go_to(name, text)
    window.press("F9", "F5")
    window.command("Run and Debug: Focus on Call Stack View")
    window.expect_stop(name, line)


def test_f5_builds_and_runs_a_cuda_program(window, tmp_path):
    program("nvcc")
    stop_at(window, "program.cu", "// shifted")
    expect(window.variable("moved")).to_contain_text("14.0")
    expect(window.variable("job")).to_contain_text("from = data+4")
    expect(window.console).to_contain_text("says")
    window.page.screenshot(path=tmp_path / "stopped.png")
    window.command("Save This Launch")
    window.answer("Save this launch as", "shift.launch.json")
    expect(window.console).to_contain_text("Wrote")
    assert json.loads((window.folder / "shift.launch.json").read_text())["block"] == [3, 1, 1]
    window.debug_button("Continue").click()
    expect(window.console).to_contain_text("The program exited with status 0")


def test_f5_runs_a_triton_script(window, tmp_path):
    (window.folder / ".venv").symlink_to(clients_python().parent.parent)
    try:
        stop_at(window, "script.py", "tl.store")
        expect(window.variable("count")).to_contain_text("100")
        window.page.screenshot(path=tmp_path / "stopped.png")
        window.debug_button("Continue").click()
        expect(window.console).to_contain_text("sum 9900.0")
    finally:
        (window.folder / ".venv").unlink()


def test_compile_errors_are_in_problems(window):
    program("nvcc")
    (window.folder / "broken.cu").write_text("int main() {\n  return missing;\n}\n")
    window.open("broken.cu")
    window.press("F5")
    expect(window.console).to_contain_text("could not compile")
    window.command("Problems: Focus on Problems View")
    expect(window.page.locator(".markers-panel")).to_contain_text('identifier "missing" is undefined')
    expect(window.page.locator(".markers-panel")).to_contain_text("Ln 2, Col 10")
