"""One reply, parsed as it arrives."""

from collections import deque
from typing import Protocol

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from multidict import CIMultiDict

LONGEST_HEAD = 1 << 20


class Source(Protocol):
    async def more(self) -> None:
        """Returns when something has arrived, or raises."""

    def close(self) -> None: ...


class Response:
    """Iterate over it for the body. Whoever stops before its end must `release` it."""

    def __init__(self, source: Source, *, bodiless: bool) -> None:
        self.status = 0  # Until the headers are whole.
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.complete = False
        self.keeps_alive = False
        self.unread = 0
        self._source, self._bodiless = source, bodiless
        self._chunks: deque[bytes] = deque()
        self._fields: list[bytes] = []  # Names and values in turn.
        self._head_size = 0
        self._parser = HttpResponseParser(self)
        # What some servers and proxies get wrong, and browsers forgive.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def __aiter__(self) -> "Response":
        return self

    async def __anext__(self) -> bytes:
        while not self._chunks:
            if self.complete:
                raise StopAsyncIteration
            await self._source.more()
        chunk = self._chunks.popleft()
        self.unread -= len(chunk)
        return chunk

    async def read(self) -> bytes:
        try:
            while not self.complete:
                self.unread = 0  # All of it is wanted, so the sender is not held back.
                await self._source.more()
        finally:
            self.release()
        body = b"".join(self._chunks)
        self._chunks.clear()
        return body

    def release(self) -> None:
        if not self.complete:
            self._source.close()

    def feed(self, data: memoryview) -> bool:
        """False if it is not HTTP, or more than was asked for."""
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            return False
        if self.complete:
            del self._parser  # It refers back here, and would wait for the garbage collector.
        elif not self.status:
            self._head_size += len(data)
        return self._head_size < LONGEST_HEAD

    def feed_end(self) -> None:
        """A body of no stated length ends with its connection."""
        codings = ",".join(self.headers.getall("Transfer-Encoding", ())).lower()
        framed = "Content-Length" in self.headers or "chunked" in codings
        self.complete |= bool(self.status) and not framed

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second reply")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields += (name, value.strip())

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        fields, self._fields = b"\n".join(self._fields), []
        if status < 200:  # The real reply follows.
            return
        texts = fields.decode(errors="replace").split("\n")  # The parser unfolds lines.
        self.headers.extend(zip(texts[::2], texts[1::2], strict=False))
        self.status, self.complete = status, self._bodiless
        self.keeps_alive = self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        if self.complete:
            raise ValueError("a body where none belongs")
        self._chunks.append(chunk)
        self.unread += len(chunk)

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)
