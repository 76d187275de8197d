"""JSON messages behind a `Content-Length` header, as the language server and the debug adapter get them."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# No JSON text has such a line, so one that turns up inside a body starts the next message.
_LENGTH = re.compile(rb'content-length:([^"\n]*)\n\Z', re.IGNORECASE)
_LONGEST_HEADER = 100


class Malformed(NamedTuple):
    reason: str


def _body(stream: BinaryIO, length: int) -> bytes:
    lines = []
    while length and (line := stream.readline(length)):
        lines.append(line)
        length = 0 if _LENGTH.search(line[-_LONGEST_HEADER:]) else length - len(line)
    return b"".join(lines)


def read_messages(stream: BinaryIO) -> Iterator[object]:
    """Plain JSON, or `Malformed`. A wrong length costs its own message and no other."""
    length: bytes | None = None  # None between messages
    overread = b""
    while line := overread if overread.endswith(b"\n") else overread + stream.readline():
        overread = b""
        if line.strip():
            found = _LENGTH.search(line[-_LONGEST_HEADER:])
            length = found[1].strip() if found else length or b""
        elif length is not None:
            if length.isdigit() and len(length) < 19:
                body = _body(stream, int(length))
                try:
                    yield json.loads(body)
                except (ValueError, RecursionError) as error:
                    overread = body[body.rfind(b"\n", 0, -1) + 1 :]
                    yield Malformed(f"a message is not valid JSON, or its Content-Length is wrong: {error}")
            else:
                yield Malformed("a message needs a Content-Length that is a number of bytes")
            length = None
