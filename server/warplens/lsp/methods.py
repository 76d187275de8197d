"""The requests that the server answers, and how the answers of several features become one.

They are listed apart from the features, so that `initialize` is answered before any feature is imported.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lsprotocol import types

from warplens.lsp import markdown

NORMALIZE = "source.normalize"

TOKEN_LEGEND = types.SemanticTokensLegend(
    token_types=["keyword", "modifier", "type", "variable", "parameter", "function", "label", "number"],
    token_modifiers=["declaration", "modification", "readonly", "defaultLibrary", "static"],
)


def _first(answers: list[Any]) -> Any:
    return answers[0] if answers else None


def _concatenated(answers: list[Any]) -> Any:
    return list(itertools.chain.from_iterable(answers))


def _stacked(hovers: list[Any]) -> types.Hover | None:
    if not hovers:
        return None
    text = "\n\n---\n\n".join(hover.contents.value for hover in hovers)
    return types.Hover(markdown.content(text), hovers[0].range)


@dataclass(frozen=True)
class Method:
    merge: Callable[[list[Any]], Any]
    options: object = None


METHODS = {
    types.TEXT_DOCUMENT_HOVER: Method(_stacked),
    types.TEXT_DOCUMENT_CODE_ACTION: Method(
        _concatenated,
        types.CodeActionOptions(
            code_action_kinds=[
                types.CodeActionKind.QuickFix,
                types.CodeActionKind.RefactorRewrite,
                NORMALIZE,
            ],
            resolve_provider=True,
        ),
    ),
    types.TEXT_DOCUMENT_DECLARATION: Method(_concatenated),
    types.TEXT_DOCUMENT_DEFINITION: Method(_concatenated),
    types.TEXT_DOCUMENT_REFERENCES: Method(_concatenated),
    types.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT: Method(_concatenated),
    types.TEXT_DOCUMENT_DOCUMENT_SYMBOL: Method(_concatenated),
    types.WORKSPACE_SYMBOL: Method(_concatenated),
    types.TEXT_DOCUMENT_FOLDING_RANGE: Method(_concatenated),
    types.TEXT_DOCUMENT_INLAY_HINT: Method(_concatenated),
    types.TEXT_DOCUMENT_CODE_LENS: Method(_concatenated),
    types.TEXT_DOCUMENT_PREPARE_RENAME: Method(_first),
    types.TEXT_DOCUMENT_RENAME: Method(_first),
    types.TEXT_DOCUMENT_PREPARE_CALL_HIERARCHY: Method(_first),
    types.CALL_HIERARCHY_INCOMING_CALLS: Method(_concatenated),
    types.CALL_HIERARCHY_OUTGOING_CALLS: Method(_concatenated),
    types.TEXT_DOCUMENT_COMPLETION: Method(
        _first, types.CompletionOptions(trigger_characters=[".", "%", "$"])
    ),
    types.TEXT_DOCUMENT_SIGNATURE_HELP: Method(
        _first, types.SignatureHelpOptions(trigger_characters=[" ", ",", "("])
    ),
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL: Method(_first, TOKEN_LEGEND),
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE: Method(_first, TOKEN_LEGEND),
    types.TEXT_DOCUMENT_FORMATTING: Method(_first),
    types.TEXT_DOCUMENT_RANGE_FORMATTING: Method(_first),
}
