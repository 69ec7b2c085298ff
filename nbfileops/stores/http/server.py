"""Sends requests to one server, over as many connections as they need."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping

from nbfileops.stores.descriptors import budget
from nbfileops.stores.errors import FileOpsError
from nbfileops.stores.http.connection import Connection, Pieces, request_head
from nbfileops.stores.http.dialing import Dialer, Way
from nbfileops.stores.http.response import Response

IDLE = 15.0  # Seconds for which an unused connection is trusted.


class Server:
    """Its faults never quote a URL or a header, which may hold a signature."""

    def __init__(self, way: Way, timeout: float) -> None:
        self.way = way
        self._dialer = Dialer(way, timeout)
        self._headers = {"Host": self._dialer.host, "User-Agent": "nbfileops"}
        self._headers |= self._dialer.headers
        # By the wall clock: the loop's stands still while a laptop sleeps and connections die.
        self._idle: deque[tuple[float, Connection]] = deque()
        self._sweeping: asyncio.TimerHandle | None = None

    async def send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Pieces = (),
        *,
        repeatable: bool = False,
    ) -> Response:
        """`target` is the encoded path and query, and is sent as it is.

        If the connection breaks, a read or a `repeatable` change gets one more try, on a new one.
        """
        reads, size = method in ("GET", "HEAD"), sum(map(len, body))
        headers = {**self._headers, **headers}
        if not reads:
            headers["Content-Length"] = str(size)
        head = request_head(method, self._dialer.target_prefix + target, headers)
        connection = self._unused() or await self._dial()
        try:
            return await connection.exchange(head, body, size)
        except FileOpsError as fault:
            self.close()  # Those that were opened with it have likely shared its fate.
            if fault.code == "timeout" or not (reads or repeatable):
                raise
        return await (await self._dial()).exchange(head, body, size)

    def close(self) -> None:
        """Drops the connections that are not in use."""
        while self._idle:
            self._idle.pop()[1].close()

    async def _dial(self) -> Connection:
        connection = await self._dialer.dial()
        connection.on_free = self._keep
        return connection

    def _unused(self) -> Connection | None:
        self._drop_old()
        while self._idle:
            connection = self._idle.pop()[1]
            if not (connection.closed or connection.transport.is_closing()):
                budget().reuse(connection.transport)
                return connection
        return None

    def _keep(self, connection: Connection) -> None:
        self._idle.append((time.time(), connection))
        budget().keep(connection.transport)
        self._sweep_later()

    def _drop_old(self) -> None:
        while self._idle and time.time() - self._idle[0][0] > IDLE:
            self._idle.popleft()[1].close()

    def _sweep_later(self) -> None:
        if self._idle and not self._sweeping:
            self._sweeping = asyncio.get_running_loop().call_later(IDLE, self._sweep)

    def _sweep(self) -> None:
        self._sweeping = None
        self._drop_old()
        self._sweep_later()
