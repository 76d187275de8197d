"""One real server for each client profile serves all tests: starting one costs more than a test."""

import inspect

import pytest
import pytest_asyncio
import pytest_lsp
from lsprotocol import types
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

from tests.lsp.editor import Editor
from tests.tools import WARPLENS


def capabilities_of(profile):
    """VS Code 1.65 counts in UTF-16 and gets diagnostics pushed. Neovim counts in UTF-8 and pulls them."""
    return pytest_lsp.client_capabilities(profile)


async def start_editor(profile, **initialize):
    client = pytest_lsp.LanguageClient()
    features = {
        **DEFAULT_CLIENT_FEATURES,
        types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda params: editor.on_publish(params),
        types.WORKSPACE_INLAY_HINT_REFRESH: lambda params: None,
        types.WORKSPACE_CODE_LENS_REFRESH: lambda params: None,
    }
    register_lsp_features(client, features)
    await client.start_io(*WARPLENS, "lsp")
    result = await client.initialize_session(types.InitializeParams(capabilities_of(profile), **initialize))
    editor = Editor(client, result.capabilities)
    return editor


async def stop_editor(editor):
    await editor.client.shutdown_session()
    await editor.client.stop()


@pytest_asyncio.fixture(scope="session", loop_scope="session", params=["visual-studio-code", "neovim"])
async def shared_editor(request):
    editor = await start_editor(request.param)
    yield editor
    await stop_editor(editor)


@pytest_asyncio.fixture(loop_scope="session")
async def editor(shared_editor):
    yield shared_editor
    for buffer in list(shared_editor.buffers):
        buffer.close()
    await shared_editor.configure()
    client = shared_editor.client
    failures = [log.message for log in client.log_messages if log.type == types.MessageType.Error]
    for received in (client.log_messages, client.messages, client.shown_documents):
        received.clear()
    assert not failures, failures[0]


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name, obj):
    """Async tests here run on the loop that the shared servers live on."""
    if inspect.iscoroutinefunction(obj) and collector.funcnamefilter(name):
        pytest.mark.asyncio(loop_scope="session")(obj)
