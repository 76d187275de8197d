"""VS Code in a browser, as code-server serves it, driven by keyboard and mouse."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import Error as BrowserError
from playwright.sync_api import expect

from tests.tools import ROOT, program

EXTENSION = ROOT / "editors" / "vscode"
VIEWPORT = {"width": 1180, "height": 800}
SCREENSHOTS = bool(os.environ.get("WARPLENS_SCREENSHOTS"))
PATIENCE = 90_000  # milliseconds, for a machine that is busy with other tests

USER_SETTINGS = {
    "breadcrumbs.enabled": False,
    "chat.disableAIFeatures": True,
    "debug.console.fontFamily": "DejaVu Sans Mono",
    "debug.console.fontSize": 12,
    "debug.focusEditorOnBreak": False,  # or a late stop sends the keys meant for a picker into the file
    "editor.fontFamily": "DejaVu Sans Mono",
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    "window.commandCenter": False,
    "workbench.colorTheme": "Dark Modern",
    "workbench.editor.enablePreview": False,
    "workbench.quickOpen.closeOnFocusLost": False,
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "workbench.tree.enableStickyScroll": False,
}


@contextmanager
def code_server(home, vsix, search_path, settings):
    """Yields the address of a new code-server that has only this extension."""
    (home / "user" / "User").mkdir(parents=True)
    (home / "user/User/settings.json").write_text(json.dumps(USER_SETTINGS | settings), encoding="utf-8")
    launcher = program("code-server")
    environment = os.environ | {
        "EXTENSIONS_GALLERY": "{}",
        "VSCODE_CLI": "1",  # or else a login shell's PATH replaces ours
        "XDG_CONFIG_HOME": str(home),
        "XDG_DATA_HOME": str(home),
        # The launcher needs the Node.js that stands beside it.
        "PATH": os.pathsep.join([str(Path(launcher).parent), search_path]),
    }
    command = [launcher, "--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
    subprocess.run([*command, "--install-extension", vsix], env=environment, check=True)
    command += ["--bind-addr", "127.0.0.1:0", "--auth", "none"]
    command += ["--disable-proxy", "--disable-telemetry", "--disable-update-check"]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def eventually(attempt):
    """Repeats an action that VS Code drops when it comes before a provider, or before the next redraw."""
    for _ in range(PATIENCE // 3000):
        try:
            return attempt(3000)
        except (AssertionError, BrowserError):
            continue
    return attempt(3000)


class Workbench:
    def __init__(self, page, address, folder):
        self.page, self.folder = page, folder
        self.editor = page.locator(".editor-group-container.active .editor-instance > .monaco-editor")
        self.variables = page.locator(".debug-variables")
        self.call_stack = page.locator(".debug-call-stack")
        self.console = page.locator(".repl .repl-tree")
        self.status = page.locator(".part.statusbar")
        self.notifications = page.locator(".notifications-toasts")
        self.webview = page.frame_locator("iframe.webview:visible").frame_locator("#active-frame")
        self.suggestions = page.locator(".suggest-widget.visible")
        self._picker = page.locator(".quick-input-widget")
        page.set_default_timeout(PATIENCE)
        page.goto(f"{address}/?folder={quote(folder.as_posix())}")
        page.locator(".explorer-item").first.wait_for()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def _pick(self, typed, label):
        row = self._picker.locator(".monaco-list-row.focused:visible", has_text=label)

        def find(timeout):
            self.press("Escape", "F1")
            self._picker.locator("input").fill(typed, timeout=timeout)
            row.wait_for(timeout=timeout)

        eventually(find)
        # Once only, since some commands toggle. A key would go to whatever has the focus by then.
        row.dispatch_event("click")

    def command(self, title):
        self._pick(f">{title}", title)

    def answer(self, title, text):
        expect(self._picker).to_contain_text(title)
        self._picker.locator("input").fill(text)
        self.press("Enter")

    def open(self, name):
        self._pick(name, Path(name).name)
        self._expect_file(name)
        expect(self.editor).to_contain_class("focused")

    def _expect_file(self, name):
        expect(self.editor).to_have_attribute("data-uri", re.compile(re.escape(quote(name)) + "$"))

    def go_to(self, name, text):
        """Opens a file with the cursor at the first `text` in it, and returns that line's number."""
        self.open(name)
        before, found, _ = (self.folder / name).read_text(encoding="utf-8").partition(text)
        assert found
        self.press("Control+Home", "Control+f")
        search = self.editor.locator(".find-widget.visible .find-part textarea")
        search.clear()  # only a change moves the cursor
        search.fill(text)
        expect(self.editor.locator(".matchesCount")).to_contain_text("1 of")

        def close(timeout):
            self.press("Escape")  # a notification may take it first
            expect(self.editor.locator(".find-widget.visible")).to_be_hidden(timeout=timeout)

        eventually(close)
        self.press("ArrowLeft")
        return before.count("\n") + 1

    def line(self, text):
        return self.editor.locator(".view-line", has_text=text)

    def hover(self, text):
        """Shows the hover at the cursor, until it has this text."""
        hover = self.editor.locator(".monaco-hover:visible")

        def attempt(timeout):
            self.press("Escape", "Control+k", "Control+i")
            expect(hover).to_contain_text(text, timeout=timeout)

        eventually(attempt)
        return hover

    def suggest(self, text):
        def attempt(timeout):
            self.press("Escape", "Control+Space")
            expect(self.suggestions).to_contain_text(text, timeout=timeout)

        eventually(attempt)

    def choose(self, menu, label, timeout):
        """A menu ignores the mouse at first, and a redraw can close it: call this `eventually`."""
        self.page.locator(menu).get_by_text(label).first.click(force=True, delay=300, timeout=timeout)

    def variable(self, name):
        label = self.page.locator(".name, .scope", has_text=re.compile(rf"^{re.escape(name)}( =|:)?\s*$"))
        return self.variables.locator(".monaco-list-row", has=label)

    def _fold(self, name, expanded, timeout):
        row = self.variable(name)
        if row.get_attribute("aria-expanded", timeout=timeout) != expanded:
            row.locator(".monaco-tl-twistie").click(timeout=timeout)
        expect(row).to_have_attribute("aria-expanded", expanded, timeout=timeout)

    def reveal(self, path, timeout):
        """The row at the end of a path in the Variables pane, where registers push others out of view."""
        *parents, name = path.split("/")
        self.variables.hover(timeout=timeout)
        self.page.mouse.wheel(0, -10_000)
        if parents[0] != "Registers":
            self._fold("Registers", "false", timeout)
        for parent in parents:
            self._fold(parent, "true", timeout)
        return self.variable(name)

    def expect_variable(self, path, value):
        """VS Code rebuilds the pane a while after a stop, which undoes folding: each try starts over."""
        eventually(lambda timeout: expect(self.reveal(path, timeout)).to_contain_text(value, timeout=timeout))

    def debug_button(self, label):
        return self.page.locator(f'.debug-toolbar [aria-label^="{label}"]')

    def lens(self, title):
        """Lenses remembered from an earlier visit show first, and are not links."""
        return self.editor.locator(".codelens-decoration a", has_text=title)

    def collapse_pane(self, title):
        self.page.locator(f'.pane-header[aria-label^="{title}"]').click(position={"x": 8, "y": 8})

    def expect_stop(self, name, line):
        frame = self.call_stack.locator(".stack-frame").first
        expect(frame.locator(".file-name")).to_have_text(name)
        expect(frame.locator(".line-number")).to_have_text(re.compile(rf"^{line}\b"))
        self._expect_file(name)
        expect(self.editor.locator(".active-line-number")).to_have_text(str(line))

    def tidy(self):
        """Leaves the window as the next test expects it. A run may be ending by itself meanwhile."""
        toolbar, tabs = self.page.locator(".debug-toolbar"), self.page.locator(".tab")

        def stop(timeout):
            if toolbar.is_visible():
                self.debug_button("Stop").click(timeout=timeout)
            toolbar.wait_for(state="hidden", timeout=timeout)

        def close(timeout):
            while count := tabs.count():
                self.command("View: Revert and Close Editor")
                expect(tabs).to_have_count(count - 1, timeout=timeout)

        eventually(stop)
        self.press("Escape")
        eventually(close)
        self.command("Remove All Breakpoints")
