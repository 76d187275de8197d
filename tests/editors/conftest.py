import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest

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
