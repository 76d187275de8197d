"""Where pygls's protocol needs to differ: malformed requests get a reply, and documents are our own."""

from typing import Any

import cattrs
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol

_DOCUMENT_SYNC = (types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE)
_CAUSES: dict[type, str] = {KeyError: "a required field is missing", TypeError: "a value has the wrong type"}


def _reason(error: BaseException) -> str:
    def describe(cause: BaseException, expected: object) -> str:
        return _CAUSES.get(type(cause), str(cause))

    return "; ".join(cattrs.transform_error(error, format_exception=describe))


class Protocol(LanguageServerProtocol):
    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        for method in (*_DOCUMENT_SYNC, types.WORKSPACE_EXECUTE_COMMAND):
            del self.fm.builtin_features[method]

    def receive(self, message: Any) -> None:
        if isinstance(message, Exception):
            self._reject(None, types.ErrorCodes.ParseError, f"The message is not JSON: {message}")
        elif not isinstance(message, dict) or message.get("jsonrpc") != self.VERSION:
            identifier = message.get("id") if isinstance(message, dict) else None
            self._reject(
                identifier, types.ErrorCodes.InvalidRequest, "The message is not a JSON-RPC 2.0 object."
            )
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

    def _handle_notification(self, method_name: str, params: Any) -> None:
        super()._handle_notification(method_name, params)
        # pygls keeps the future of every notification that it handles itself.
        for key in [key for key, future in self._request_futures.items() if future.done()]:
            del self._request_futures[key]
