"""Removes many files in one multipart/mixed request, a format that Azure and Google take."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from email.parser import BytesParser
from secrets import token_hex

from yarl import URL

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.tasks import each
from nbfileops.stores.cloud.bucket_store import BucketStore
from nbfileops.stores.cloud.client import Reply, Request
from nbfileops.stores.contract import Removed
from nbfileops.stores.entries import Entry

SMALLEST_BATCH = 8  # Fewer requests are as quick side by side.


class BatchingStore(BucketStore):
    _takes_batches = True

    @abstractmethod
    async def removal(self, entry: Entry) -> Request | None:
        """The conditional delete as part of a batch, if this entry can be in one."""

    @abstractmethod
    async def send_batch(self, headers: Mapping[str, str], body: bytes) -> Reply: ...

    @abstractmethod
    async def removed(self, path: str, reply: Reply) -> Removed: ...

    async def remove_many(self, entries: Sequence[Entry]) -> list[Removed | FileOpsError]:
        """What a batch refuses is tried alone, which tells the exact reason."""
        outcomes: dict[int, Removed | FileOpsError] = {}
        if self._takes_batches and self.address.bucket and len(entries) >= SMALLEST_BATCH:
            try:
                outcomes = await self._remove_batch(entries)
            except FileOpsError as failure:
                return [failure] * len(entries)
        rest = [index for index in range(len(entries)) if index not in outcomes]
        alone = await each((entries[index] for index in rest), self.try_remove, SMALLEST_BATCH)
        outcomes.update(zip(rest, alone, strict=True))
        return [outcomes[index] for index in range(len(entries))]

    async def _remove_batch(self, entries: Sequence[Entry]) -> dict[int, Removed | FileOpsError]:
        requests = {}
        for index, entry in enumerate(entries):
            try:
                self.require_file_name(entry.path)
                if request := await self.removal(entry):
                    requests[index] = request
            except FileOpsError as failure:
                if failure.code != "unsafe_name":
                    raise
        if not requests:
            return {}
        answer = await self.send_batch(*_packed(list(requests.values())))
        replies = _unpacked(answer, len(requests))
        if None in replies or not (answer.ok or answer.retryable):
            self._takes_batches = False
        outcomes: dict[int, Removed | FileOpsError] = {}
        for index, reply in zip(requests, replies, strict=True):
            path = entries[index].path
            if reply is None or reply.retryable:
                message = f"The server did not confirm removing {self.url(path)}. Try again."
                outcomes[index] = error("store_error", message, retryable=True)
            elif reply.ok:
                outcomes[index] = await self.removed(path, reply)
        return outcomes


def _packed(requests: Sequence[Request]) -> tuple[dict[str, str], bytes]:
    """The headers and the body of the batch."""
    boundary = f"batch_{token_hex(16)}"
    lines: list[str] = []
    for index, request in enumerate(requests):
        lines += [
            *(f"--{boundary}", "Content-Type: application/http"),
            *("Content-Transfer-Encoding: binary", f"Content-ID: {index}", ""),
            f"{request.method} {URL(request.url, encoded=True).raw_path_qs} HTTP/1.1",
            *(f"{name}: {value}" for name, value in request.headers.items()),
            *("Content-Length: 0", "", ""),
        ]
    body = "\r\n".join([*lines, f"--{boundary}--", ""]).encode()
    return {"Content-Type": f"multipart/mixed; boundary={boundary}"}, body


def _unpacked(reply: Reply, count: int) -> list[Reply | None]:
    """The reply to each request, with header names in lower case; None where there is none."""
    if not reply.ok:
        return [Reply(reply.status, {})] * count
    heading = f"Content-Type: {reply.headers.get('Content-Type')}\r\n\r\n".encode()
    replies: dict[int | None, Reply] = {}
    for part in BytesParser().parsebytes(heading + reply.body).walk():
        text = "" if part.is_multipart() else str(part.get_payload())
        if status := re.match(r"\s*HTTP/[\d.]+ (\d{3})", text):
            number = re.search(r"\d+", part.get("Content-ID", ""))  # Google's is "response-0".
            headers = re.findall(r"^([\w-]+): *([^\r\n]*)", text, re.MULTILINE)
            named = {name.lower(): value for name, value in headers}
            replies[int(number[0]) if number else None] = Reply(int(status[1]), named)
    if list(replies) == [None] and not replies[None].ok:  # How Azure refuses a whole batch.
        return [replies[None]] * count
    return [replies.get(index) for index in range(count)]
