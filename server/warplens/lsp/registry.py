"""Where feature modules sign up. Any number of them may answer one method."""

import functools
import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from warplens.lsp import features

if TYPE_CHECKING:
    from warplens.lsp.document import Document
    from warplens.lsp.server import Server

Handler = TypeVar("Handler", bound=Callable[..., Any])
# Yields None wherever it may be paused or dropped, and all its diagnostics so far whenever it has more.
Checking = Iterator[list[types.Diagnostic] | None]

_CHECK = "check"
# For `provides`: `handler(server, document)` yields as it works, once the diagnostics have been sent.
IDLE = "idle"


class Refusal(JsonRpcException):
    """A request that cannot be met. The user sees the message."""

    CODE = types.LSPErrorCodes.RequestFailed.value


@dataclass(frozen=True)
class _Provider:
    handler: Callable[..., Any]
    order: int

    @property
    def language(self) -> str:
        """The package below `features` that holds the handler, or nothing for all languages."""
        return self.handler.__module__.removeprefix(f"{features.__name__}.").rpartition(".")[0]


_providers: defaultdict[str, list[_Provider]] = defaultdict(list)


def provides(method: str, order: int = 0) -> Callable[[Handler], Handler]:
    """Registers `handler(server, document, params)`, plain or async. A lower `order` comes first.

    `workspace/symbol` is about no one document, and its handlers take none.
    """

    def register(handler: Handler) -> Handler:
        _providers[method].append(_Provider(handler, order))
        _providers[method].sort(key=lambda provider: provider.order)
        return handler

    return register


def checks(checker: Callable[["Server", "Document"], Checking]) -> Callable[["Server", "Document"], Checking]:
    """Registers a source of diagnostics. It starts again after every edit, and is never resumed past one."""
    return provides(_CHECK)(checker)


@functools.cache
def _import_features(package: str, language: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if not module.ispkg:
            importlib.import_module(module.name)
        elif module.name == f"{package}.{language}":
            _import_features(module.name, language)


def handlers(method: str, language: str) -> list[Callable[..., Any]]:
    _import_features(features.__name__, language)
    return [provider.handler for provider in _providers[method] if provider.language in ("", language)]


def checkers(language: str) -> list[Callable[["Server", "Document"], Checking]]:
    return handlers(_CHECK, language)
