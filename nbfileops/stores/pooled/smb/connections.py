"""smbprotocol's connections, with a timeout on every step and a close that never waits.

All use of the library's private names is here. Its public calls cannot open a file in a compound
request, log in to a DFS share alone, or reach the socket.
"""

import logging
import socket
import uuid
from contextlib import suppress
from typing import Any

from smbclient import register_session
from smbclient._io import SMBFileTransaction, SMBRawIO
from smbclient._pool import get_smb_tree
from smbprotocol.connection import Connection
from smbprotocol.tree import TreeConnect

__all__ = ["Connections", "SMBFileTransaction", "SMBRawIO"]

# Without a handler, its warning about a connection that we close would reach the notebook.
logging.getLogger("smbprotocol").addHandler(logging.NullHandler())


class TimedConnection(Connection):  # type: ignore[misc]
    timeout: float

    def receive(
        self, request: Any, wait: bool = True, timeout: float | None = None, **options: Any
    ) -> Any:
        self._check_worker_running()
        if not request.response_event.wait(self.timeout):
            raise TimeoutError
        return super().receive(request, wait, self.timeout, **options)

    def hang_up(self) -> None:
        # The library's own close waits for a lock that a blocked send holds.
        with suppress(OSError, AttributeError):
            self.transport._sock.shutdown(socket.SHUT_RDWR)
        with suppress(OSError, AttributeError):
            self.disconnect(close=False)


class Connections(dict[str, TimedConnection]):
    """Stands in for smbclient's process-wide cache, so that no two accounts share a login.

    It holds more than one connection where DFS leads to other servers.
    """

    def __init__(self, timeout: float, signed: bool) -> None:
        super().__init__()
        self._timeout, self._signed = timeout, signed
        self._closed = False

    def get(self, key: str, default: Any = None) -> TimedConnection:
        """Never None, lest smbclient make a connection of its own kind."""
        if key not in self and not self._closed:
            self._connect(key)
        if self._closed or not self[key].transport.connected:
            raise ConnectionResetError
        return self[key]

    def log_in(self, host: str, share: str, login: dict[str, Any]) -> None:
        unc = f"\\\\{host}\\{share}"
        if self._signed:
            get_smb_tree(unc, connection_cache=self, **login)
        else:  # A guest has no key with which to verify the negotiation.
            session = register_session(host, connection_cache=self, **login)
            TreeConnect(session, unc).connect(require_secure_negotiate=False)

    def close(self) -> None:
        self._closed = True
        for connection in list(self.values()):
            connection.hang_up()

    def _connect(self, key: str) -> None:
        host, _, port = key.rpartition(":")
        connection = TimedConnection(uuid.uuid4(), host, int(port), require_signing=self._signed)
        connection.timeout = self._timeout
        self[key] = connection
        try:
            connection.connect(timeout=self._timeout)
        except ValueError as failure:
            del self[key]
            raise (failure.__cause__ or failure) from None  # It wraps the socket's own error.
        connection.transport._sock.settimeout(self._timeout)
