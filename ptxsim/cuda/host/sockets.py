"""The socket that the program's threads connect to. It has no file, so nothing can be left behind."""

import os
import socket
import struct

_NAME_BYTES = 107  # the stand-in always sends a whole address
_CREDENTIALS = struct.Struct("iII")


class Listener:
    def __init__(self) -> None:
        self.name = f"warplens-{os.urandom(16).hex()}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.bind(b"\0" + self.name.encode().ljust(_NAME_BYTES, b"\0"))
        self.socket.listen(socket.SOMAXCONN)

    def accept(self) -> tuple[socket.socket, int] | None:
        """A connection and its process id. Another user's is closed unread."""
        connection, _ = self.socket.accept()
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, user, _ = _CREDENTIALS.unpack(credentials)
        if user != os.geteuid():
            connection.close()
            return None
        return connection, pid
