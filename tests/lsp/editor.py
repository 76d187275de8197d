"""A small editor around pytest-lsp's client: it holds text, counts columns and applies edits."""

import asyncio
import itertools
import re

from lsprotocol import types

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_numbers = itertools.count()


class Editor:
    def __init__(self, client, capabilities):
        self.client = client
        self.capabilities = capabilities
        self.published = {}
        self.publication = asyncio.Event()
        self.buffers = []

    def on_publish(self, params):
        self.published[params.uri] = params
        self.publication.set()

    def open(self, text, language="ptx", uri=None):
        buffer = Buffer(self, uri or f"file:///project/file{next(_numbers)}.{language}", text)
        item = types.TextDocumentItem(buffer.uri, language, buffer.version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.buffers.append(buffer)
        return buffer

    def open_path(self, path, language=None):
        return self.open(path.read_bytes().decode(), language or path.suffix[1:], path.as_uri())

    async def request(self, method, params):
        result = await self.client.protocol.send_request_async(method, params)
        return list(result) if isinstance(result, tuple) else result

    async def execute(self, command, *arguments):
        params = types.ExecuteCommandParams(command, list(arguments))
        return await self.request(types.WORKSPACE_EXECUTE_COMMAND, params)

    async def configure(self, **settings):
        params = types.DidChangeConfigurationParams({"warplens": settings})
        self.published.clear()
        self.client.workspace_did_change_configuration(params)
        # Any request will do: its answer shows that the settings have arrived.
        await self.request(
            types.TEXT_DOCUMENT_FOLDING_RANGE,
            types.FoldingRangeParams(types.TextDocumentIdentifier("untitled:none")),
        )


class Buffer:
    """Places are given as text to look for, with `‸` at the cursor; without one it is at the start."""

    def __init__(self, editor, uri, text):
        self.editor, self.uri, self.text, self.version = editor, uri, text, 1
        self.id = types.TextDocumentIdentifier(uri)
        self._codec, self._unit = _CODECS[editor.capabilities.position_encoding]

    def position_at(self, offset):
        *before, last = re.split(r"\r\n|\r|\n", self.text[:offset])
        return types.Position(len(before), len(last.encode(self._codec)) // self._unit)

    def offset_at(self, position):
        line = next(itertools.islice(_LINE.finditer(self.text), position.line, None))
        prefix = line[0].rstrip("\r\n").encode(self._codec)[: position.character * self._unit]
        return line.start() + len(prefix.decode(self._codec))

    def position(self, place):
        return self.position_at(self.text.index(place.replace("‸", "")) + max(place.find("‸"), 0))

    def range(self, text):
        start = self.text.index(text)
        return types.Range(self.position_at(start), self.position_at(start + len(text)))

    def whole(self):
        return types.Range(types.Position(0, 0), self.position_at(len(self.text)))

    def text_of(self, range_):
        return self.text[self.offset_at(range_.start) : self.offset_at(range_.end)]

    def line_of(self, range_):
        return re.split(r"\r\n|\r|\n", self.text)[range_.start.line].strip()

    def splice(self, start, end, new):
        change = types.TextDocumentContentChangePartial(
            types.Range(self.position_at(start), self.position_at(end)), new
        )
        self.text = self.text[:start] + new + self.text[end:]
        self._changed(change)

    def replace(self, old, new):
        start = self.text.index(old)
        self.splice(start, start + len(old), new)

    def edited(self, edits):
        """The text after a list of edits or a workspace edit."""
        if isinstance(edits, types.WorkspaceEdit):
            edits = edits.changes[self.uri]
        spans = [
            (self.offset_at(edit.range.start), self.offset_at(edit.range.end), edit.new_text)
            for edit in edits
        ]
        pieces, done = [], 0
        for start, end, new in sorted(spans, key=lambda span: span[:2]):
            assert start >= done, "edits overlap"
            pieces += [self.text[done:start], new]
            done = end
        return "".join([*pieces, self.text[done:]])

    def apply(self, edits):
        self.text = self.edited(edits)
        self._changed(types.TextDocumentContentChangeWholeDocument(self.text))

    def _changed(self, change):
        self.version += 1
        identifier = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri)
        self.editor.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))

    def close(self):
        self.editor.buffers.remove(self)
        self.editor.client.text_document_did_close(types.DidCloseTextDocumentParams(self.id))

    async def ask(self, method, place=None, **fields):
        """Sends `textDocument/<method>` about this buffer."""
        method = f"textDocument/{method}"
        if place is not None:
            fields["position"] = self.position(place)
        return await self.editor.request(
            method, types.METHOD_TO_TYPES[method][2](text_document=self.id, **fields)
        )

    async def diagnostics(self):
        """Those of the current version, pulled or pushed as the client would get them."""
        editor = self.editor
        if editor.client.capabilities.text_document.diagnostic:
            return list((await self.ask("diagnostic")).items)
        while getattr(editor.published.get(self.uri), "version", None) != self.version:
            editor.publication.clear()
            await editor.publication.wait()
        return list(editor.published[self.uri].diagnostics)

    async def hover(self, place):
        hover = await self.ask("hover", place)
        return hover and hover.contents.value

    async def actions(self, place=None, only=None, selection=None):
        """The code actions at a place or for a selected text, each with its edit resolved."""
        at = self.position(place) if place else types.Position(0, 0)
        range_ = self.range(selection) if selection else types.Range(at, at)
        here = [
            d for d in await self.diagnostics() if d.range.start <= range_.end and range_.start <= d.range.end
        ]
        actions = await self.ask("codeAction", range=range_, context=types.CodeActionContext(here, only))
        return [
            await self.editor.request(types.CODE_ACTION_RESOLVE, action) if action.edit is None else action
            for action in actions
        ]
