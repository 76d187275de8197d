"""Debugging from Neovim, with a checkout of the real nvim-dap."""

import shutil
import textwrap

import numpy as np
import pytest

from tests.tools import EXAMPLES, ROOT, optional_folder, program

HELPERS = """
vim.cmd.runtime("plugin/dap.lua")
local dap = require("dap")
local stops = 0
dap.listeners.after.scopes.test = function() stops = stops + 1 end

--- Does something, and checks where the cursor is once nvim-dap has handled the stop.
local function stops_at(file, code, action)
  local before = stops
  if type(action) == "string" then vim.cmd(action) else action() end
  wait("stop at " .. code, function() return stops > before end)
  has(vim.api.nvim_buf_get_name(0), file)
  has(vim.fn.getline("."), code)
end

local function choose(label)
  vim.ui.select = function(items, options, use)
    use(vim.iter(items):find(function(item) return options.format_item(item):find(label, 1, true) end))
  end
end
"""

TWO_KERNELS = """\
.version 8.0
.target sm_80
.address_size 64
.visible .entry first() { ret; }
.visible .entry _Z6secondv()
{
    .reg .b32 %r<2>;
    mov.u32 %r1, 42;
    ret;
}
"""


@pytest.fixture
def debug(nvim, tmp_path):
    plugins = [optional_folder("NVIM_DAP_DIR")]
    shutil.copytree(EXAMPLES / "overwrite", tmp_path / "café kernels")

    def run(name, script, content=None):
        nvim(f"café kernels/{name}", content, HELPERS + textwrap.dedent(script), plugins=plugins)

    return run


def test_breakpoint_watchpoint_lanes_and_step_back(debug):
    debug(
        "overwrite.ptx",
        """
        vim.fn.search("bar.sync")
        dap.toggle_breakpoint()
        vim.cmd("normal! gg")
        choose("Simulate to a breakpoint")
        stops_at("overwrite.ptx", "bar.sync", dap.continue)

        vim.cmd("Warplens watch y[5]")
        told("on writes of y[5]")
        stops_at("overwrite.ptx", "[%rd14], %f9", dap.continue)
        told("y[5] was 16.0, now 14.0: written by block (0,0,0) thread (0,0,0)")
        vim.cmd("Warplens lanes %f9")
        told("126.0")
        vim.cmd("Warplens grid y 2x3")
        told("1:  9.0  0.0  14.0")

        stops_at("overwrite.ptx", "[%rd14], %f9", dap.step_back)
        vim.cmd("Warplens who y[5]")
        told("now 16.0: written by block (0,0,0) thread (1,0,0)")
        stops_at("overwrite.ptx", "[%rd14], %f9", "Warplens focus thread 2")
        vim.fn.search("%f9")
        vim.cmd("Warplens print")
        told("366.0") -- 8² + 9² + 10² + 11²
        stops_at("overwrite.cu", "The bug", "Warplens view")

        vim.cmd("Warplens watch nothing")
        told("warplens: ")
        vim.cmd("Warplens delete")
        told("Deleted")
        stops_at("overwrite.launch.json", "{", dap.continue)
        told("Finished after")
        dap.continue()
        told("The launch has ended")
        """,
    )


def test_buffers_are_seen_and_saved_after_run(debug, tmp_path):
    debug(
        "overwrite.launch.json",
        """
        stops_at("overwrite.launch.json", "{", "Warplens run")
        vim.cmd("Warplens print y[4:6]")
        told("{0.0, 14.0}")
        vim.cmd("Warplens console save results")
        told("y.npy")
        """,
    )
    assert np.load(tmp_path / "café kernels" / "results" / "y.npy")[:6].tolist() == [0, 1, 4, 9, 0, 14]


def test_restart_keeps_a_watchpoint_and_the_repl_completes_a_register(debug):
    debug(
        "overwrite.ptx",
        """
        choose("stopping on entry")
        stops_at("overwrite.ptx", "ld.param", dap.continue)
        vim.cmd("Warplens watch y[5]")
        told("on writes of y[5]")
        stops_at("overwrite.ptx", "ld.param", dap.run_last)
        stops_at("overwrite.ptx", "[%rd16], %f7", dap.continue)

        local completed
        vim.fn.complete = function(column, items)
          completed = vim.fn.getline("."):sub(1, column - 1) .. items[1].word
        end
        vim.cmd("new | set virtualedit=onemore")
        vim.fn.setline(1, "print %r")
        vim.fn.cursor(1, 9)
        require("dap.repl").omnifunc(1, "")
        wait("completion", function() return completed end)
        assert(completed == "print %r1", completed)
        """,
    )


def test_debug_asks_which_kernel_and_writes_its_launch_file(debug, tmp_path):
    debug(
        "two.ptx",
        """
        choose("second")
        stops_at("two.ptx", "mov.u32", "Warplens debug")
        stops_at("two.ptx", "ret;", dap.step_over)
        vim.cmd("Warplens print %r1")
        told("42")
        """,
        TWO_KERNELS,
    )
    assert (tmp_path / "café kernels" / "two.second.launch.json").exists()


def test_cuda_takes_the_arguments_of_the_ptx_beside_it(debug):
    program("nvcc")
    debug(
        "overwrite.cu",
        """
        vim.fn.search("The bug: the last")
        dap.toggle_breakpoint()
        vim.cmd("normal! gg")
        choose("Simulate to a breakpoint")
        stops_at("overwrite.cu", "The bug", dap.continue)
        vim.cmd("Warplens print y[5]")
        told("16.0")
        stops_at("dap-src://", "%r", "Warplens view")
        assert(vim.bo.filetype == "ptx")
        """,
    )


def test_a_whole_program_and_its_compile_errors(debug):
    program("nvcc")
    debug(
        "program.cu",
        """
        vim.cmd("silent %s/10, .data/tenn, *data/ | silent write")
        choose("Simulate to a breakpoint")
        dap.continue()
        wait("errors", function() return #vim.fn.getqflist() > 0 and not dap.session() end)
        has(vim.fn.getqflist()[1].text, "tenn")

        vim.cmd("wincmd t | silent undo | silent write")
        for _, mark in ipairs({ "// shifted", "// on the host" }) do
          vim.fn.search(mark)
          dap.toggle_breakpoint()
        end
        stops_at("program.cu", "// shifted", dap.continue)
        told("this is host code")
        assert(#vim.fn.getqflist() == 0)
        vim.cmd("Warplens print moved")
        told("14.0")
        vim.cmd("Warplens print job")
        told("from = data+4")
        stops_at("program.cu", "// shifted", dap.restart)
        dap.continue()
        told("The program has ended with status 0")
        """,
        (ROOT / "tests" / "debug" / "program.cu").read_text(),
    )


def test_only_a_script_with_a_kernel_is_offered(debug):
    debug(
        "script.py",
        """
        assert(#dap.providers.configs.warplens(0) == 0)
        vim.fn.append(1, "@triton.jit")
        assert(#dap.providers.configs.warplens(0) == 2)
        """,
        "import triton\n",
    )
