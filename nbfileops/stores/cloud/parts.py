"""Uploads and copies that are cut into parts."""

import asyncio
import hashlib
from abc import abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from nbfileops.base.errors import error
from nbfileops.base.tasks import cancel, each
from nbfileops.stores.contract import Staged, Upload

Part = list[bytes | memoryview]

MIB = 1 << 20
WORTH_A_THREAD = 1 << 18  # Bytes to hash.


async def md5_of(data: bytes, running: Any = None) -> str:
    """In base64, as headers carry it. With a `running` digest, of all that it has been given."""
    digest = running or hashlib.md5(usedforsecurity=False)
    if len(data) < WORTH_A_THREAD:
        digest.update(data)
    else:
        await asyncio.to_thread(digest.update, data)
    return b64encode(digest.digest()).decode()


def hex_md5(encoded: str | None) -> str | None:
    """None unless it is an MD5 in base64: some tools store other text in its place."""
    with suppress(ValueError):
        if len(digest := b64decode(encoded or "", validate=True)) == 16:
            return digest.hex()
    return None


async def copy_in_parts(
    size: int, step: int, copy: Callable[[int, str], Awaitable[None]], at_once: int
) -> None:
    """`copy` takes a part's index and the value of its range header."""

    async def part(start: int) -> None:
        await copy(start // step, f"bytes={start}-{min(start + step, size) - 1}")

    await each(range(0, size, step), part, at_once)


class PartedUpload(Upload):
    """Sends parts while more is written. A file that fits one part is left in `held`."""

    wants_md5 = True  # Of the whole file. It is in `md5` after `finish`.
    holds_last_part = False  # For a server that publishes when it gets the last byte.

    def __init__(self, part_size: int, at_once: int) -> None:
        self.part_size, self.at_once = part_size, at_once
        self.parts = self.size = 0
        self.held: Part = []
        self.md5 = ""
        self._held_size = 0
        self._digest = hashlib.md5(usedforsecurity=False) if self.wants_md5 else None
        self._sending: set[asyncio.Task[None]] = set()
        self._finished = self._aborted = False

    @abstractmethod
    async def send_part(self, index: int, part: Part) -> None: ...

    @abstractmethod
    async def publish(self) -> None: ...

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if self._held_size == self.part_size:
                await self.send_held()
            piece = rest[: self.part_size - self._held_size]
            self.held.append(piece)
            self._held_size += len(piece)
            self.size += len(piece)
            rest = rest[len(piece) :]

    async def finish(self) -> Staged:
        await (self.send_held() if self.parts and not self.holds_last_part else self._hash_held())
        await self._wait_until(0)
        self._finished = True
        return Staged(self.size, checksummed=True)

    async def commit(self) -> None:
        await self._wait_until(0)
        assert self._finished, "finish comes before commit"
        await self.publish()

    async def abort(self) -> None:
        self._aborted, self.held = True, []
        if self._sending:
            await cancel(self._sending)

    async def send_held(self) -> None:
        await self._hash_held()
        await self._wait_until(self.at_once - 1)
        self._sending.add(asyncio.create_task(self.send_part(self.parts, self.held)))
        self.parts += 1
        self.held, self._held_size = [], 0

    async def _hash_held(self) -> None:
        if self._digest:
            self.held = [data := b"".join(self.held)]
            self.md5 = await md5_of(data, self._digest)

    async def _wait_until(self, in_flight: int) -> None:
        """A part that failed stays in the set, so that nothing after it can succeed."""
        while not self._aborted:
            for task in [task for task in self._sending if task.done()]:
                task.result()
                self._sending.remove(task)
            if len(self._sending) <= in_flight:
                return
            await asyncio.wait(self._sending, return_when=asyncio.FIRST_COMPLETED)
        raise error("cancelled", "The write was aborted.")
