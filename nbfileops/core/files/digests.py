"""Hashes a stream in a thread, while its reader goes on."""

import asyncio
import hashlib
from collections.abc import AsyncIterator

ON_LOOP = 128 << 10  # A trip to a thread costs more than hashing this much.
BATCH = 4 << 20


class Digest:
    def __init__(self, algorithm: str) -> None:
        self._hash = hashlib.new(algorithm, usedforsecurity=False)
        self._held: list[bytes] = []
        self._held_size = 0
        self._hashing: asyncio.Future[None] | None = None

    async def add(self, chunk: bytes) -> None:
        self._held.append(chunk)
        self._held_size += len(chunk)
        if self._held_size >= BATCH:
            await self._hash_held()

    async def hex(self) -> str:
        await self._hash_held()
        if self._hashing:
            await self._hashing
        return self._hash.hexdigest()

    async def _hash_held(self) -> None:
        """Waits only for the batch before, which keeps them in order."""
        batch, size = self._held, self._held_size
        self._held, self._held_size = [], 0
        if self._hashing:
            await self._hashing
        if size <= ON_LOOP:
            self._update(batch)
        else:
            loop = asyncio.get_running_loop()
            self._hashing = loop.run_in_executor(None, self._update, batch)

    def _update(self, batch: list[bytes]) -> None:
        for chunk in batch:
            self._hash.update(chunk)


async def digest_of(chunks: AsyncIterator[bytes], algorithm: str) -> str:
    digest = Digest(algorithm)
    async for chunk in chunks:
        await digest.add(chunk)
    return await digest.hex()
