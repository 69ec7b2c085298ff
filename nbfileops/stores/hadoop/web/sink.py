"""Streams a new file to a DataNode as the body of one request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from nbfileops.stores.hadoop.store import Sink

Body = AsyncIterator[bytes]

LOOKS, BETWEEN_LOOKS = 30, 0.1
_UNANSWERED = (ConnectionError, TimeoutError, asyncio.CancelledError)


class RequestSink(Sink):
    def __init__(
        self,
        put: Callable[[Body], Awaitable[None]],
        exists: Callable[[], Awaitable[object]],
        timeout: float,
    ) -> None:
        self._put, self._exists, self._timeout = put, exists, timeout
        self._pieces: asyncio.Queue[bytes | None] = asyncio.Queue(2)
        self._request: asyncio.Future[None] | None = None
        self._sending = self._stopped = False

    async def write(self, data: bytes) -> None:
        await self._offer(data)

    async def close(self) -> None:
        await asyncio.shield(await self._offer(None))

    async def stop(self) -> None:
        """The body is ended, not cut: a DataNode might else create the file after its removal."""
        if self._request is None:
            return
        self._stopped = True
        if self._pieces.empty():
            self._pieces.put_nowait(None)
        try:
            if self._sending:
                await asyncio.wait([self._request], timeout=self._timeout)
        finally:
            self._request.cancel()
        (failure,) = await asyncio.gather(self._request, return_exceptions=True)
        # A DataNode that was cut off may still be about to create the file.
        if self._sending and isinstance(failure, _UNANSWERED):
            for _ in range(LOOKS):
                if await self._exists():
                    break
                await asyncio.sleep(BETWEEN_LOOKS)

    async def _offer(self, piece: bytes | None) -> asyncio.Future[None]:
        request = self._request = self._request or asyncio.ensure_future(self._put(self._body()))
        offer = asyncio.ensure_future(self._pieces.put(piece))
        try:
            await asyncio.wait([offer, request], return_when=asyncio.FIRST_COMPLETED)
        finally:
            offer.cancel()
        if request.done():
            request.result()
        return request

    async def _body(self) -> Body:
        self._sending = True
        while (piece := await self._pieces.get()) is not None and not self._stopped:
            yield piece
