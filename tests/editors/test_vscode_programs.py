"""The first F5 on a whole program, in code-server."""

# ruff: noqa: F811  (tests take the imported fixtures by name)

import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.editors.test_vscode import browser, open_window, trusted_window, vsix, window  # noqa: F401
from tests.tools import ROOT, clients_python, program

pytestmark = pytest.mark.timeout(600)


def stop_at(window, name, text):
    shutil.copy(ROOT / "tests" / "debug" / name, window.folder)
    line = window.go_to(name, text)
    window.press("F9", "F5")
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
        window.press("F9")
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
