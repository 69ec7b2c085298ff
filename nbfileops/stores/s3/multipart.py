"""One multipart upload, from its creation to its completion or removal."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from xml.sax.saxutils import escape

from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.rest.pace import THROTTLING, past_throttling, persistently
from nbfileops.stores.s3 import faults, objects
from nbfileops.stores.s3.bucket import XML, XMLNS, Body, RefusedError, Request
from nbfileops.stores.s3.conditions import Publisher

MIB = 1 << 20
MOST_PARTS = 10_000
LARGEST_PART = 5 << 30


def part_size(size: int, smallest: int) -> int:
    """In whole MiB, such that the parts suffice."""
    needed = -(-size // (MOST_PARTS * MIB)) * MIB
    if needed > LARGEST_PART:
        raise error("too_large", "S3 holds no file of over 48.8 TiB. Split it.")
    return max(smallest, needed)


class Multipart:
    def __init__(
        self, publisher: Publisher, key: str, headers: Mapping[str, str], overwrite: bool
    ) -> None:
        self._overwrite = overwrite
        self._publisher, self._bucket, self._key = publisher, publisher.bucket, key
        # A task of its own: if the caller is cancelled, `abort` still learns the upload's id.
        self._creation = asyncio.create_task(self._create(headers))
        self._parts: list[asyncio.Task[str]] = []
        self._running: set[asyncio.Task[str]] = set()
        self._completed = False

    @property
    def count(self) -> int:
        return len(self._parts)

    def add(self, send: Callable[[Mapping[str, str]], Awaitable[str | None]]) -> None:
        """Start the next part. `send` takes its query and gives its ETag."""
        task = asyncio.create_task(self._send(send, self.count + 1))
        self._parts.append(task)
        self._running.add(task)

    async def wait(self, still_running: int = 0) -> None:
        """Until no more than that many parts are on their way. Raises a part's failure."""
        while True:
            for task in [task for task in self._running if task.done()]:
                task.result()
                self._running.remove(task)
            if len(self._running) <= still_running:
                return
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)

    async def complete(self) -> None:
        parts = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{escape(part.result())}</ETag></Part>"
            for number, part in enumerate(self._parts, 1)
        )
        xml = f'<CompleteMultipartUpload xmlns="{XMLNS}">{parts}</CompleteMultipartUpload>'
        body, query = Body.of([xml.encode()], signed=True), {"uploadId": self._creation.result()}

        async def send(headers: Mapping[str, str], expect: tuple[int, ...]) -> None:
            key = await objects.customer_key(self._bucket)
            request = Request("POST", self._key, query, {**headers, **XML, **key}, body)

            async def throttling() -> FileOpsError | None:
                try:
                    await self._bucket.fetch(
                        request, "CompleteMultipartUpload", (*expect, *THROTTLING)
                    )
                except RefusedError as refusal:
                    if refusal.status in expect:
                        raise
                    return refusal.failure
                return None

            if failure := await past_throttling(throttling, bool):
                raise failure

        await self._publisher.publish("complete", self._key, self._overwrite, send)
        self._completed = True

    async def abort(self, patience: float | None = None) -> None:
        """The removal goes on in the background if this is cancelled or runs out of patience."""
        if self._completed:
            return
        for part in self._running:
            part.cancel()
        self._removal = asyncio.create_task(self._remove())
        self._removal.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([self._removal], timeout=patience)
        if self._removal.done():
            self._removal.result()

    async def _create(self, headers: Mapping[str, str]) -> str:
        request = Request("POST", self._key, {"uploads": ""}, headers)
        found = await self._bucket.fetch(request, "InitiateMultipartUpload")
        if not (upload_id := found.findtext("UploadId")):
            raise faults.garbled()
        return upload_id

    async def _send(
        self, send: Callable[[Mapping[str, str]], Awaitable[str | None]], number: int
    ) -> str:
        query = {"partNumber": str(number), "uploadId": await asyncio.shield(self._creation)}
        try:
            etag = await persistently(lambda: send(query))
        except FileOpsError as failure:
            # Garage drops an open upload when another writer publishes its key.
            if failure.code == "store_error" and not (failure.passing or self._overwrite):
                await self._publisher.require_absent(self._key)
            raise
        if not etag:
            raise faults.garbled()
        return etag

    async def _remove(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        try:
            upload_id: str | None = await self._creation
        except FileOpsError as failure:
            upload_id = await self._find_unanswered() if failure.passing else None
        if upload_id:
            request = Request("DELETE", self._key, {"uploadId": upload_id}, repeatable=True)
            with suppress(RefusedError):
                await persistently(lambda: self._bucket.call(request, expect=(404,)))

    async def _find_unanswered(self) -> str | None:
        """The upload whose creation was not confirmed: this key's newest, if it has no parts."""
        with suppress(FileOpsError):
            request = Request("GET", query={"uploads": "", "prefix": self._key})
            found = await self._bucket.fetch(request, "ListMultipartUploads")
            ids = [
                upload.findtext("UploadId", "")
                for upload in found.iter("Upload")
                if upload.findtext("Key") == self._key
            ]
            if ids:
                request = Request("GET", self._key, {"uploadId": ids[-1]})
                if (await self._bucket.fetch(request, "ListParts")).find("Part") is None:
                    return ids[-1]
        return None
