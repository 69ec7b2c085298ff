"""Reads and writes one open file."""

from datetime import datetime, timedelta

from smbprotocol.exceptions import EndOfFile
from smbprotocol.file_info import FileAttributes, FileBasicInformation
from smbprotocol.open import Open

from nbfileops.stores.contract import Store, WriteOptions
from nbfileops.stores.entries import EPOCH, Entry, Kind
from nbfileops.stores.pooled.session import CHUNK, Reader, Writer
from nbfileops.stores.pooled.smb import protocol
from nbfileops.stores.pooled.smb.connections import SMBRawIO
from nbfileops.stores.servers import make_entry

_LATEST = timedelta(days=2_932_896)  # The year 9999, past which Python has no dates.


def to_time(since_epoch: timedelta) -> datetime | None:
    return EPOCH + since_epoch if since_epoch < _LATEST else None


def entry_of(path: str, file: Open, is_link: bool = False) -> Entry:
    """As the server described it on opening, or on closing if it was asked to."""
    is_folder = file.file_attributes & FileAttributes.FILE_ATTRIBUTE_DIRECTORY
    kind: Kind = "link" if is_link else "folder" if is_folder else "file"
    written = file.last_write_time
    modified = to_time(written - EPOCH) if written.tzinfo else None
    return make_entry(path, kind, 0 if is_folder else file.end_of_file, modified)


class SmbReader(Reader):
    def __init__(
        self, store: Store, file: SMBRawIO, entry: Entry, start: int, length: int | None
    ) -> None:
        super().__init__(entry, start, length)
        self._store, self._file = store, file
        file.seek(start)

    def read(self) -> bytes:
        wanted = min(4 * CHUNK, self.end - self._file.tell())
        try:
            data: bytes = self._file.read(wanted) if wanted > 0 else b""
        except EndOfFile:
            data = b""
        if wanted > 0 and not data:
            raise self._store.changed(self.entry.path)
        if self._file.tell() >= self.end:
            self._file.fd.close(get_attributes=True)
            if not entry_of(self.entry.path, self._file.fd).same_version(self.entry):
                raise self._store.changed(self.entry.path)
            self.done = True
        return data

    def close(self) -> None:
        self._file.close()


class SmbWriter(Writer):
    def __init__(self, file: SMBRawIO, options: WriteOptions, offset: int) -> None:
        self._file, self._options = file, options
        file.seek(offset)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def finish(self) -> int:
        if modified := self._options.modified:
            times = FileBasicInformation()
            micros = (modified - EPOCH) // timedelta(microseconds=1)
            times["last_write_time"] = max(1, protocol.FILETIME_EPOCH + 10 * micros)
            protocol.change(self._file.fd, protocol.FILE, times.INFO_CLASS, times)
        if self._options.durable:
            self._file.fd.flush()
        self._file.fd.close(get_attributes=True)
        return int(self._file.fd.end_of_file)

    def close(self) -> None:
        self._file.close()
