"""Reads and staged writes that hold a pooled connection for as long as they must."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Generic, TypeVar

from nbfileops.stores.contract import Staged, Upload, WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.pool import Line, ends_connection
from nbfileops.stores.staging import staged_path

if TYPE_CHECKING:
    from nbfileops.stores.pooled import PooledStore, Reader, Session, Writer

S = TypeVar("S", bound="Session")
T = TypeVar("T")

HELD = 2 << 20  # What an upload collects before it takes a connection.
WIND_DOWN = 0.25  # Seconds that an abandoned step gets before its connection is cut.


class _Stream(Generic[S]):
    """A transfer that holds a connection between its steps, and can go on without it."""

    def __init__(self, store: PooledStore[S], path: str) -> None:
        self.store, self.path, self.pool = store, path, store.pool
        self.file: Reader | Writer | None = None  # Open on `_line`.
        self._line: Line[S] | None = None
        self._busy: asyncio.Task[object] | None = None
        self._sent = False  # Whether the step under way has reached a connection.

    async def step(self, action: Callable[[S], T], *, urgent: bool = True) -> T:
        """A cancelled step runs on until `abandon`, so that it cannot overtake the clean-up."""
        if self._busy:
            await asyncio.shield(self._busy)
        self._sent = False
        self._busy = step = asyncio.create_task(self._step(action, urgent))
        return await asyncio.shield(step)

    async def abandon(self) -> None:
        if self._busy and not self._busy.done() and self._sent:
            await asyncio.wait([self._busy], timeout=WIND_DOWN)
        if self._line and self._busy and self._busy.done():
            self._pause(self.close_file)
            await asyncio.wait([self._busy], timeout=WIND_DOWN)
        if self._busy:
            self._busy.cancel()
            await asyncio.gather(self._busy, return_exceptions=True)
        if self._line:
            self.pool.discard(self._line)
        self._busy = self._line = None

    async def _step(self, action: Callable[[S], T], urgent: bool) -> T:
        def attempt(session: S) -> T:
            self._sent = True
            try:
                return self.store.attempt(self.path, lambda: action(session))
            except FileOpsError as fault:
                file, self.file = self.file, None
                if file and not ends_connection(fault):
                    try:
                        file.close()
                    except Exception:
                        session.spent = True
                raise

        line, self._line = self._line, None
        if line:
            result = await self.pool.call(line, attempt)
        else:
            line, result = await self.pool.begin(attempt, urgent=urgent)
        if self.file:
            self._line = line
            self.pool.park(
                line, lambda: self._pause(self.suspend), gladly=not isinstance(self, Upload)
            )
        else:
            self.pool.release(line)
        return result

    def _pause(self, action: Callable[[S], None]) -> None:
        if self._line and self._busy and self._busy.done():
            self._busy = asyncio.create_task(self._step(action, True))

    def suspend(self, session: S) -> None:
        """Give up the connection, to go on later with another."""
        self.close_file(session)

    def close_file(self, session: S) -> None:
        if self.file:
            self.file.close()
            self.file = None


class Reading(_Stream[S]):
    file: Reader | None

    def __init__(
        self,
        store: PooledStore[S],
        path: str,
        expected: Entry | None,
        start: int,
        length: int | None,
    ) -> None:
        super().__init__(store, path)
        self._version, self._offset = expected, start
        self._end = None if length is None else start + length
        self._begun = self._done = self.is_gone = False
        self._rest: IO[bytes] | None = None  # What was read ahead, as it could not be read again.
        self.whole: IO[bytes] | None = None

    async def next(self) -> tuple[Entry, bytes]:
        if self._busy:
            await asyncio.shield(self._busy)
        if self._rest and self._version:
            return self._version, await asyncio.to_thread(self._read_rest, self._rest)
        return await self.step(self._read, urgent=self._begun)

    async def chunks(self, first: bytes) -> AsyncIterator[bytes]:
        if first:
            yield first
        while not self._done:
            if data := (await self.next())[1]:
                yield data

    def suspend(self, session: S) -> None:
        if self.file and not self.file.can_reopen():
            self._rest = self._spool(self.file)
        self.close_file(session)

    def close_file(self, session: S) -> None:
        try:
            super().close_file(session)
        except Exception:
            self.file = None
            session.spent = True  # Nothing is lost: the rest is read on another connection.

    def _read(self, session: S) -> tuple[Entry, bytes]:
        if self.file is None:
            length = None if self._end is None else self._end - self._offset
            self.file = session.reader(self.path, self._version, self._offset, length)
        reader = self.file
        if reader.is_gone and (self._offset or self._end is not None) and not self._begun:
            self.whole = self._rest = self._spool(reader)
            self._rest.seek(self._offset)
            self._version = reader.entry
            return reader.entry, self._read_rest(self._rest)
        data = reader.read()
        self._version, self._begun, self._done = reader.entry, True, reader.done
        self._offset += len(data)
        self.is_gone = reader.is_gone
        if reader.done:
            self.file = None
        return reader.entry, data

    def _spool(self, reader: Reader) -> IO[bytes]:
        spool = SpooledTemporaryFile(HELD)  # noqa: SIM115
        while not reader.done:
            spool.write(reader.read())
        spool.seek(0)
        self.file, self.is_gone = None, reader.is_gone
        return spool

    def _read_rest(self, rest: IO[bytes]) -> bytes:
        data = rest.read(HELD if self._end is None else min(HELD, self._end - self._offset))
        self._offset += len(data)
        self._done = not data
        return data


class Writing(_Stream[S], Upload):
    file: Writer | None

    def __init__(self, store: PooledStore[S], path: str, options: WriteOptions) -> None:
        super().__init__(store, path)
        self._options, self._staged = options, staged_path(path)
        self._held: list[bytes] = []
        self._held_size = self._offset = 0
        self._may_exist = self._aborted = False

    async def write(self, data: bytes) -> None:
        self._held.append(data)
        self._held_size += len(data)
        if self._held_size >= HELD:
            await self.step(self._flush)

    async def finish(self) -> Staged:
        def finish(session: S) -> int:
            size = self._flush(session, keep=True).finish()
            self.file, self._held = None, []
            return size

        return Staged(await self.step(finish))

    async def commit(self) -> None:
        def commit(session: S) -> None:
            self._check_not_aborted()
            session.publish(self._staged, self.path, self._options.overwrite)
            self._may_exist = False

        if self._busy:
            await asyncio.shield(self._busy)
        await self.store.publish(self.path, commit)

    async def abort(self) -> None:
        def remove(session: S) -> None:
            with suppress(FileNotFoundError):
                try:
                    self.store.attempt(self._staged, lambda: session.unlink(self._staged))
                finally:
                    session.changing = False  # Nobody else uses this name, so twice is harmless.

        self._aborted, self._held = True, []
        await self.abandon()
        if self._may_exist:
            await self.pool.run(remove)
            self._may_exist = False

    def _flush(self, session: S, keep: bool = False) -> Writer:
        """With `keep`, the step can be run again from its start on another connection."""
        self._check_not_aborted()
        if self.file is None:
            existed, self._may_exist = self._may_exist, True
            try:
                self.file = self.store.attempt(
                    self.path,
                    lambda: session.writer(self._staged, self.path, self._options, self._offset),
                )
            except FileOpsError as refusal:
                self._may_exist = existed or refusal.passing
                raise
        writer = self.file
        session.changing = self._offset > 0  # Bytes appended twice would spoil the file.
        writer.write(b"".join(self._held))
        if not keep:
            self._offset += self._held_size
            self._held, self._held_size = [], 0
        return writer

    def _check_not_aborted(self) -> None:
        if self._aborted:
            raise error("cancelled", "The write was aborted.")
