"""Reads and writes one file of an fsspec file system."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from nbfileops.base.errors import error
from nbfileops.stores.entries import Entry
from nbfileops.stores.pooled.session import CHUNK, Reader, Session, Writer

Timed = Callable[[int], AbstractContextManager[None]]  # Limits a call that carries so many bytes.


class FsspecReader(Reader):
    def __init__(
        self,
        session: Session,
        entry: Entry,
        start: int,
        length: int | None,
        open_at: Callable[[str, int], Any],
        timed: Timed,
    ) -> None:
        super().__init__(entry, start, length)
        self._session, self._open_at, self._timed = session, open_at, timed
        self._file: Any = None

    def read(self) -> bytes:
        session, path = self._session, self.entry.path
        wanted = max(0, min(4 * CHUNK, self.end - self.offset))
        data = self._take(wanted) if wanted else b""
        self.offset += len(data)
        if not data or self.offset >= self.end:
            # Some give a size that is stale, or none, and the file must not be cut to it.
            is_longer = self.offset == self.entry.size and self._take(1)
            self.close()
            self.check_unchanged(session)
            if is_longer or (wanted and self.offset != self.end):
                message = f"{session.store.url(path)} is not as long as its store says. Try again."
                raise error("store_error", message, retryable=True)
            self.done = True
        return data

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _take(self, count: int) -> bytes:
        self._file = self._file or self._open_at(self.entry.path, self.offset)
        with self._timed(count):
            data: bytes = self._file.read(count)
        return data


class FsspecWriter(Writer):
    def __init__(self, session: Session, path: str, file: Any, timed: Timed) -> None:
        self._session, self._path, self._file, self._timed = session, path, file, timed
        self._size = 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        with self._timed(self._size):
            self._file.write(data)

    def finish(self) -> int:
        self.close()
        stored = self._session.stat(self._path)
        return self._session.store.check_version(self._path, stored, None).size

    def close(self) -> None:
        with self._timed(self._size):  # Some send nothing before this.
            self._file.close()
