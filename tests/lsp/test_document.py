import re
from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from warplens.lsp import markdown
from warplens.lsp.document import Document

# With the characters at which `str.splitlines` cuts and editors do not.
TEXT = st.text("ab \n\r\f\v\x85\u2028é😀", max_size=12)
UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def position_of(text, offset, encoding):
    codec, unit = UNITS[encoding]
    *before, last = re.split(r"\r\n|\r|\n", text[:offset])
    return types.Position(len(before), len(last.encode(codec)) // unit)


@given(TEXT, st.sampled_from(list(UNITS)), st.data())
def test_edits_agree_with_slicing_a_string(text, encoding, data):
    document = Document("untitled:1", text, "ptx", encoding=encoding)
    for _ in range(6):
        offsets = st.sampled_from(
            [at for at in range(len(text) + 1) if not at or text[at - 1 : at + 1] != "\r\n"]
        )
        start, end = sorted((data.draw(offsets), data.draw(offsets)))
        range_ = types.Range(position_of(text, start, encoding), position_of(text, end, encoding))
        assert document.offset_range(start, end) == range_
        assert document.offset_at(range_.end) == end
        new = data.draw(TEXT)
        document.apply(types.TextDocumentContentChangePartial(range_, new))
        text = text[:start] + new + text[end:]
        assert document.text == text
        assert [document.line(n) for n in range(len(document.lines))] == re.split(r"\r\n|\r|\n", text)


def test_positions_past_the_end_stay_on_their_line():
    document = Document("untitled:1", "a😀\r\nb", "ptx")
    assert document.locate(types.Position(0, 99)) == (0, 2)
    assert document.locate(types.Position(0, 2)) == (0, 1)
    assert document.locate(types.Position(7, 0)) == (1, 1)


def test_paths_and_languages_come_from_the_uri():
    windows = Document("file:///c%3A/My%20Kernels/caf%C3%A9.PTX", "", "plaintext")
    assert PureWindowsPath(str(windows.path)) == PureWindowsPath(r"c:\My Kernels\café.PTX")
    assert windows.language == "ptx"
    assert Document("untitled:Untitled-1", "", "ptx").path is None


@pytest.mark.parametrize(
    "text",
    ["[x](command:run)", "<img src=x>", "a`b``c", "*a* _b_ |c|", "# title", "- item", "&amp; \\", "12. x"],
)
def test_markdown_shows_text_as_it_is(text):
    from markdown_it import MarkdownIt

    for marked, kind in ((markdown.escape(text), "text"), (markdown.code(text), "code_inline")):
        _, inline, _ = MarkdownIt().parse(marked)
        assert [(child.type, child.content) for child in inline.children] == [(kind, text)]
    [fence] = MarkdownIt().parse(markdown.code_block(f"```\n{text}"))
    assert fence.content == f"```\n{text}\n"
