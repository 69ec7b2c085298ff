"""Reads and writes one file of an fsspec file system."""

from typing import TYPE_CHECKING, Any

from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import error
from nbfileops.stores.pooled import CHUNK, Reader, Writer

if TYPE_CHECKING:
    from nbfileops.stores.other.session import FsspecSession


class FsspecReader(Reader):
    def __init__(
        self, session: "FsspecSession", entry: Entry, start: int, length: int | None
    ) -> None:
        self._session, self.entry, self._offset = session, entry, start
        self._end = entry.size if length is None else min(entry.size, start + length)
        self._file: Any = None

    def read(self) -> bytes:
        session, path = self._session, self.entry.path
        wanted = max(0, min(4 * CHUNK, self._end - self._offset))
        data = self._take(wanted) if wanted else b""
        self._offset += len(data)
        if not data or self._offset >= self._end:
            # Some give a size that is stale, or none, and the file must not be cut to it.
            is_longer = self._offset == self.entry.size and self._take(1)
            self.close()
            now = session.stat(path, True)
            all_came = self._offset >= self._end  # They may be all that is left of the file.
            if not (now.same_version(self.entry) if now else all_came):
                raise session.store.changed(path)
            if is_longer or (wanted and self._offset != self._end):
                message = f"{session.store.url(path)} is not as long as its store says. Try again."
                raise error("store_error", message, passing=True)
            self.done = True
        return data

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _take(self, count: int) -> bytes:
        self._file = self._file or self._session.open_to_read(self.entry.path, self._offset)
        with self._session.calling(count):
            data: bytes = self._file.read(count)
        return data


class FsspecWriter(Writer):
    def __init__(self, session: "FsspecSession", path: str) -> None:
        self._session, self._path, self._size = session, path, 0
        system, name = session.locate(path)
        with session.calling():
            self._file = system.open(name, "wb")

    def write(self, data: bytes) -> None:
        self._size += len(data)
        with self._session.calling(self._size):
            self._file.write(data)

    def finish(self) -> int:
        self.close()
        stored = self._session.stat(self._path, False)
        return self._session.store.check_version(self._path, stored, None).size

    def close(self) -> None:
        with self._session.calling(self._size):  # Some send nothing before this.
            self._file.close()
