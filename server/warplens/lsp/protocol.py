"""Where pygls's protocol needs to differ. No other file uses what pygls keeps private."""

from collections.abc import Callable
from enum import Enum, EnumType
from typing import Any

import cattrs
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol

from warplens.framing import Malformed

# pygls would keep a copy of each document, and look the commands up itself.
_REPLACED = (
    types.TEXT_DOCUMENT_DID_OPEN,
    types.TEXT_DOCUMENT_DID_CHANGE,
    types.TEXT_DOCUMENT_DID_CLOSE,
    types.WORKSPACE_EXECUTE_COMMAND,
)
_CAUSES: dict[type, str] = {KeyError: "a required field is missing", TypeError: "a value has the wrong type"}


def _reason(error: BaseException) -> str:
    def describe(cause: BaseException, expected: object) -> str:
        return _CAUSES.get(type(cause), str(cause))

    return "; ".join(cattrs.transform_error(error, format_exception=describe))


def _member_or_value(value: object, enum: type[Enum]) -> object:
    """A newer client may send a value that is not known here, and LSP says that this is no error."""
    return next((member for member in enum if member.value == value), value)


class Protocol(LanguageServerProtocol):
    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        for method in _REPLACED:
            del self.fm.builtin_features[method]
        for kind in types.ALL_TYPES_MAP.values():
            if isinstance(kind, EnumType):
                self._converter.register_structure_hook(kind, _member_or_value)

    def on(self, method: str, handler: Callable[[Any], Any], options: object = None) -> None:
        # pygls's decorator cannot take a bound method, and checking the options costs start-up time.
        self.fm.features[method] = handler
        if options is not None:
            self.fm.feature_options[method] = options

    def announce(self, commands: dict[str, str]) -> None:
        self.fm.commands.update(commands)

    def receive(self, message: Any) -> None:
        """pygls would leave a malformed request with no reply."""
        if isinstance(message, Malformed):
            self._reject(None, types.ErrorCodes.ParseError, f"Skipped: {message.reason}.")
        elif not isinstance(message, dict) or message.get("jsonrpc") != self.VERSION:
            identifier = message.get("id") if isinstance(message, dict) else None
            reason = "The message is not a JSON-RPC 2.0 object."
            self._reject(identifier, types.ErrorCodes.InvalidRequest, reason)
        elif self._workspace is None and message.get("method") not in (types.INITIALIZE, types.EXIT):
            self._refuse(message, types.ErrorCodes.ServerNotInitialized, "`initialize` must come first")
        elif self._shutdown and message.get("method") != types.EXIT:
            self._refuse(message, types.ErrorCodes.InvalidRequest, "the server has been shut down")
        else:
            try:
                structured = self.structure_message(message)
            except JsonRpcException as error:
                self._refuse(message, types.ErrorCodes.InvalidParams, _reason(error.__cause__ or error))
            else:
                self.handle_message(structured)

    def _refuse(self, message: dict[str, Any], code: int, reason: str) -> None:
        text = f"Cannot handle {message.get('method', 'a response')}: {reason}."
        if "id" in message and "method" in message:
            self._reject(message["id"], code, text)
        else:
            self.notify(types.WINDOW_LOG_MESSAGE, types.LogMessageParams(types.MessageType.Warning, text))

    def _reject(self, identifier: object, code: int, text: str) -> None:
        self._send_data({"jsonrpc": self.VERSION, "id": identifier, "error": {"code": code, "message": text}})
