"""One connection, which carries one request at a time."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from typing import cast

from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.http.response import Response

Pieces = Sequence[bytes | memoryview]

SLICE = 1 << 18  # Sending this much within the timeout counts as a sign of life.
MOST_UNREAD = 1 << 20
_UNSENDABLE = re.compile("[\0\r\n\ud800-\udfff]")


def request_head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, headers.items())]
    if " " in target or _UNSENDABLE.search("".join(lines)):
        raise error("bad_input", "A setting holds a line break or a stray character. Remove it.")
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def broken(host: str) -> FileOpsError:
    return error(
        "connection_failed", f"The connection to {host} broke. Check the network.", passing=True
    )


def silent(host: str, timeout: float) -> FileOpsError:
    return error(
        "timeout",
        f"{host} was silent for {timeout:g}s. Check the network, or raise network_timeout.",
        passing=True,
    )


class Connection(asyncio.BufferedProtocol):
    """`inbox` may be shared: what lands in it is parsed at once."""

    transport: asyncio.Transport

    def __init__(self, host: str, timeout: float, inbox: memoryview) -> None:
        self.on_free: Callable[[Connection], None] = lambda _: None
        self._host, self._timeout, self._inbox = host, timeout, inbox
        self._loop = asyncio.get_running_loop()
        self._response: Response | None = None
        self._waiter: asyncio.Future[None] | None = None
        self.closed = self._timed_out = False
        self._sending = self._congested = self._tunnelling = False

    async def exchange(self, head: bytes, body: Pieces, size: int) -> Response:
        """Returns when the reply's headers are here."""
        self._tunnelling = head.startswith(b"CONNECT")
        bodiless = self._tunnelling or head.startswith(b"HEAD")
        response = self._response = Response(self, bodiless=bodiless)
        try:
            if self.closed:
                raise broken(self._host)
            if size <= SLICE:
                self.transport.write(b"".join((head, *body)))
            else:
                await self._send_slowly(response, (head, *body))
            while not response.status:
                await self.more()
        except BaseException:
            response.release()
            raise
        return response

    async def more(self) -> None:
        if self.closed:
            raise silent(self._host, self._timeout) if self._timed_out else broken(self._host)
        self.transport.resume_reading()
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(self._timeout, self._time_out)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.call_soon(self.transport.abort)  # TLS cannot be aborted while it delivers.
            self._wake()

    async def _send_slowly(self, response: Response, pieces: Pieces) -> None:
        """A refusal that comes early ends the sending, and with it the connection's further use."""
        self._sending = True
        for piece in pieces:
            for at in range(0, len(piece), SLICE):
                while not response.status and (self._congested or self.closed):
                    await self.more()
                if response.status >= 300:
                    return
                if response.status:  # It calls a success what it has not received.
                    raise broken(self._host)
                self.transport.write(memoryview(piece)[at : at + SLICE])
                await asyncio.sleep(0)  # Only so is a reply or a hang-up noticed.
        self._sending = False

    def _time_out(self) -> None:
        if self._waiter and not self._waiter.done():  # Else bytes came in this very turn.
            self._timed_out = True
            self.close()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbox

    def buffer_updated(self, nbytes: int) -> None:
        response = self._response
        if not (response and response.feed(self._inbox[:nbytes])):
            self._response = None
            self.close()
        elif response.complete:
            self._response = None
            if response.keeps_alive and not (self._sending or self._congested):
                self.on_free(self)
            elif not self._tunnelling:
                self.close()
        elif response.unread > MOST_UNREAD:
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._response and exc is None and not self.closed:
            self._response.feed_end()
        self._response, self.closed = None, True
        self._wake()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()
