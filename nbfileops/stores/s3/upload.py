"""A staged write: one PUT at the commit for a small file, parts in parallel for a large one."""

import asyncio
from collections.abc import Mapping

from nbfileops.stores.contract import Staged, Upload, WriteOptions
from nbfileops.stores.http.connection import SLICE
from nbfileops.stores.s3.bucket import Body, Request
from nbfileops.stores.s3.conditions import Publisher
from nbfileops.stores.s3.multipart import LARGEST_PART, MIB, Multipart, part_size
from nbfileops.stores.s3.objects import write_headers

SMALLEST_PART = 8 * MIB
MEMORY = 64 * MIB
PARTS_OF_ONE_SIZE = 900  # Past the expected size, parts double after this many.


class S3Upload(Upload):
    def __init__(
        self, publisher: Publisher, key: str, options: WriteOptions, storage: Mapping[str, str]
    ) -> None:
        self._publisher, self._bucket = publisher, publisher.bucket
        self._key, self._options = key, options
        self._headers = write_headers(options) | dict(storage)
        self._part_size = part_size(options.size or 0, SMALLEST_PART)
        self._held: list[memoryview] = []
        self._held_size = self._size = 0
        self._multipart: Multipart | None = None
        self._whole: Body | None = None

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if self._held_size == self._part_size:
                await self._send_part()
            piece = rest[: self._part_size - self._held_size]
            self._held.append(piece)
            self._held_size += len(piece)
            self._size += len(piece)
            rest = rest[len(piece) :]

    async def finish(self) -> Staged:
        if self._multipart:
            await self._send_part()
            await self._multipart.wait()
        else:
            self._whole = await self._checksummed(self._held)
        return Staged(self._size, checksummed=True)

    async def commit(self) -> None:
        overwrite = self._options.overwrite
        if self._multipart:
            await self._multipart.complete()
        else:
            assert self._whole, "finish comes before commit"
            request = Request("PUT", self._key, {}, self._headers, self._whole, overwrite)
            await self._publisher.put(request, overwrite)

    async def abort(self) -> None:
        self._held, self._whole = [], None
        if self._multipart:
            await self._multipart.abort()

    async def _checksummed(self, pieces: list[memoryview]) -> Body:
        signed = self._bucket.is_directory  # Those take no Content-MD5.
        if sum(map(len, pieces)) <= SLICE:
            return Body.of(pieces, signed=signed)
        return await asyncio.to_thread(Body.of, pieces, signed=signed)

    async def _send_part(self) -> None:
        pieces, body = self._held, None

        async def send(query: Mapping[str, str]) -> str | None:
            nonlocal body
            body = body or await self._checksummed(pieces)
            key = self._bucket.settings.customer_key
            request = Request("PUT", self._key, query, key, body, repeatable=True)
            return (await self._bucket.call(request)).get("ETag")

        multipart = self._multipart = self._multipart or Multipart(
            self._publisher, self._key, self._headers, self._options.overwrite
        )
        multipart.add(send)
        self._held, self._held_size = [], 0
        if multipart.count % PARTS_OF_ONE_SIZE == 0 and self._size > (self._options.size or 0):
            self._part_size = min(2 * self._part_size, LARGEST_PART)
        await multipart.wait(max(1, MEMORY // self._part_size - 1))
