import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams


async def test_other_documents_get_silence(editor):
    buffer = editor.open("a,b\n1,2\n", "csv")
    assert await buffer.diagnostics() == []
    assert await buffer.hover("a") is None
    assert await buffer.actions("a") == []


async def test_unknown_command_is_named(editor):
    with pytest.raises(JsonRpcInvalidParams, match=r"warplens\.nothing"):
        await editor.execute("warplens.nothing")


async def test_unopened_document_is_not_read(editor, tmp_path):
    path = tmp_path / "closed.ptx"
    path.write_text("nonsense")
    params = types.DocumentDiagnosticParams(types.TextDocumentIdentifier(path.as_uri()))
    assert not (await editor.request(types.TEXT_DOCUMENT_DIAGNOSTIC, params)).items
