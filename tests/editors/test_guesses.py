"""A guessed launch in each editor: it is announced and opened, and the file's other kernels stay on offer."""

# ruff: noqa: F401, F811
import pytest
from playwright.sync_api import expect

from tests.editors.test_nvim_dap import TWO_KERNELS, debug
from tests.editors.test_vscode import trusted_window, window

pytestmark = pytest.mark.timeout(600)


def test_neovim(debug):
    debug(
        "two.ptx",
        """
        for _, kernel in ipairs({ { "second", "mov.u32" }, { "first", "first()" } }) do
          choose(kernel[1])
          stops_at("two.ptx", kernel[2], "Warplens debug")
          told("This launch is a guess")
          assert(vim.fn.bufwinid("two." .. kernel[1] .. ".launch.json") ~= -1)
          dap.terminate()
          wait("end", function() return not dap.session() end)
        end
        """,
        TWO_KERNELS,
    )


def test_vscode(window):
    (window.folder / "two.ptx").write_text(TWO_KERNELS, encoding="utf-8")
    for kernel, line in ("second", 8), ("first", 4):
        window.open("two.ptx")
        window.press("F5")
        window.answer("Which kernel?", kernel)
        window.expect_stop("two.ptx", line)
        expect(window.notifications).to_contain_text("This launch is a guess")
        expect(window.page.locator(f'.monaco-editor[data-uri$="two.{kernel}.launch.json"]')).to_be_visible()
        window.tidy()
