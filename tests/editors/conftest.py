import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.editors.workbench import EXTENSION, PATIENCE, SCREENSHOTS, VIEWPORT, Workbench, code_server
from tests.tools import ROOT, program


@pytest.fixture
def nvim(tmp_path, monkeypatch):
    """Runs Lua in a headless Neovim, in `tmp_path`, with the plugin set up and a file open."""
    for variable in ("XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    plugin, server = ROOT / "editors" / "nvim", Path(sysconfig.get_path("scripts"), "warplens")
    prelude = (Path(__file__).parent / "prelude.lua").read_text(encoding="utf-8")
    usual_setup = 'vim.opt.rtp:prepend(arg[1]) require("warplens").setup({ program = arg[2] })'

    def run(name, content, script, *, setup=usual_setup, plugins=()):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        added = [f"vim.opt.rtp:append([[{folder}]])" for folder in plugins]
        lua = [prelude, *added, setup, "vim.cmd.edit(vim.fn.fnameescape(arg[3]))", textwrap.dedent(script)]
        (tmp_path / "test.lua").write_text("\n".join(lua), encoding="utf-8")
        command = [program("nvim"), "--clean", "--headless", "-l", "test.lua", plugin, server, name]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert result.returncode == 0, result.stderr

    return run


def _package(path):
    node, npm = program("node"), program("npm")
    installed = EXTENSION / "node_modules" / ".package-lock.json"
    if (
        not installed.exists()
        or installed.stat().st_mtime < (EXTENSION / "package-lock.json").stat().st_mtime
    ):
        subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=EXTENSION, check=True)
    subprocess.run([npm, "run", "check"], cwd=EXTENSION, check=True)
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run([node, EXTENSION / "package.mjs", path], env=environment, check=True)


@pytest.fixture(scope="session")
def vsix(tmp_path_factory):
    program("code-server")
    fcntl = pytest.importorskip("fcntl")
    path = tmp_path_factory.mktemp("vsix") / "warplens.vsix"
    with (EXTENSION / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel tests share the extension's folder
        _package(path)
    return path


@pytest.fixture(scope="module")
def browser():
    chromium, _ = program("chromium"), program("code-server")
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags).new_context(
            viewport=VIEWPORT,
            color_scheme="dark",
            device_scale_factor=1.5 if SCREENSHOTS else 1,
        )
    expect.set_options(timeout=None)


@pytest.fixture(scope="module")
def open_window(browser, vsix, tmp_path_factory):
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with code_server(tmp_path_factory.mktemp("home"), vsix, search_path, {}) as address:
        yield lambda folder: Workbench(browser.new_page(), address, folder)
