"""Keeps one document's diagnostics current, for clients that pull them and clients that get them pushed."""

import asyncio
import heapq
import itertools
from collections.abc import Callable

from lsprotocol import types

from warplens.lsp import memory, registry
from warplens.lsp.connection import Connection
from warplens.lsp.document import Document
from warplens.lsp.slices import BACKGROUND_SLICE, collect, sliced

# A shorter document is checked in a blink, so its client gets one complete answer and no flicker.
LONG_FROM_LINES = 5000
_HEAD_START = 0.002  # seconds, for the request that an editor sends right behind an edit
_BETWEEN_STAGES = 0.15  # seconds; data flow is the slow stage, and is wasted while the user types on


def _worst_first(diagnostics: list[types.Diagnostic], limit: int) -> list[types.Diagnostic]:
    def rank(diagnostic: types.Diagnostic) -> tuple[int, int, int]:
        return diagnostic.severity or 1, diagnostic.range.start.line, diagnostic.range.start.character

    kept = heapq.nsmallest(limit, diagnostics, key=rank)
    if len(diagnostics) > limit:
        message = f"{len(diagnostics) - limit:,} more problems are over warplens.maxDiagnostics."
        severity = types.DiagnosticSeverity.Information
        note = types.Diagnostic(kept[-1].range, message, severity, "too-many-problems", source="warplens")
        kept.append(note)
    return kept


class Diagnosis:
    """The checking of one version of a document. An edit cancels it and starts another."""

    def __init__(self, server: Connection, document: Document, previous: "Diagnosis | None"):
        # True until some check has run to its end. That one reads the text, and what it allocates stays.
        self._is_first: bool = previous is None or previous._is_first
        self.current: list[types.Diagnostic] = []
        self._server = server
        self._document = document
        self._published = asyncio.Event()
        self._pulled = False
        self._task = asyncio.create_task(self._check())

    def cancel(self) -> None:
        self._task.cancel()
        self._published.set()

    async def wait(self) -> None:
        await self._published.wait()

    async def pull(self) -> list[types.Diagnostic]:
        await self.wait()
        self._pulled = True
        return self.current

    async def _check(self) -> None:
        server, document = self._server, self._document
        is_long = len(document.lines) >= LONG_FROM_LINES
        if is_long:
            await asyncio.sleep(_HEAD_START)
        can_update = not server.pulls_diagnostics or server.supports("workspace.diagnostics.refresh_support")
        found: dict[Callable[..., object], list[types.Diagnostic]] = {}
        with server.logging_failure():
            for checker in registry.handlers(registry.CHECK, document.language):
                with server.logging_failure():
                    steps = checker(server, document)
                    steps = memory.freezing(steps) if is_long and self._is_first else steps
                    async for so_far in sliced(steps, BACKGROUND_SLICE):
                        found[checker] = so_far
                        if is_long and can_update:
                            self._publish(list(itertools.chain(*found.values())))
                            await asyncio.sleep(_BETWEEN_STAGES)
        self._publish(list(itertools.chain(*found.values())))
        self._is_first = False
        with server.logging_failure():
            for work in registry.handlers(registry.IDLE, document.language):
                await collect(work(server, document), BACKGROUND_SLICE)

    def _publish(self, diagnostics: list[types.Diagnostic]) -> None:
        settings = self._server.settings
        wanted = [diagnostic for diagnostic in diagnostics if diagnostic.code not in settings.disabled_rules]
        shown = _worst_first(wanted, settings.max_diagnostics)
        if self._published.is_set() and shown == self.current:
            return
        self.current = shown
        self._published.set()
        if not self._server.pulls_diagnostics:
            params = types.PublishDiagnosticsParams(self._document.uri, shown, self._document.version)
            self._server.text_document_publish_diagnostics(params)
        elif self._pulled:
            self._server.workspace_diagnostic_refresh(None)
