"""Open files, with many requests under way. A small one takes two round trips."""

from __future__ import annotations

import stat
from collections import deque
from contextlib import suppress
from struct import pack
from typing import TYPE_CHECKING

from nbfileops.stores.contract import WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.pooled import CHUNK, Reader, Writer, parent
from nbfileops.stores.sftp import wire as sftp
from nbfileops.stores.sftp.wire import Code, Packet, StatusError, string, word

if TYPE_CHECKING:
    from nbfileops.stores.sftp.session import SftpSession

BLOCK = 1 << 15  # What every server must take in one request.
AHEAD = 4 << 20  # Bytes asked for, or sent, and not yet answered.
FSYNC = b"fsync@openssh.com"


class SftpReader(Reader):
    def __init__(
        self,
        session: SftpSession,
        path: str,
        expected: Entry | None,
        start: int,
        length: int | None,
    ) -> None:
        self._session, self._wire, self._path = session, session.wire, path
        self._name = session.name(path)
        self._open(expected, is_range=bool(start) or length is not None)
        if self.is_gone:
            start, length = 0, None
        size = self.entry.size
        self._end = size if length is None else min(size, start + length)
        self._next = start
        self._block = session.large_block if self._end - start > CHUNK else BLOCK
        self._asked: deque[tuple[int, int, int]] = deque()  # Request, offset, count.
        self._checks: list[int] = []

    def read(self) -> bytes:
        blocks, size = [], 0
        self._ask_ahead()
        while self._asked and size < CHUNK:
            request, offset, count = self._asked.popleft()
            block = self._data(request)
            if not 0 < len(block) <= count:
                raise self._session.store.changed(self._path)
            if len(block) < count:  # A server may give less than it was asked for.
                self._block = min(self._block, max(len(block), 4096))
                self._asked.appendleft(self._ask(offset + len(block), count - len(block)))
                self._wire.ignore(*self._checks)
                self._checks = []
            blocks.append(block)
            size += len(block)
        self._ask_ahead()
        self._wire.flush()
        if not self._asked:
            self._check_unchanged()
            self.close()
            self.done = True
        return b"".join(blocks)

    def can_reopen(self) -> bool:
        return not self._name_is_gone()

    def close(self) -> None:
        wire = self._wire
        wire.ignore(*(request for request, _, _ in self._asked), *self._checks)
        wire.ignore(wire.send(Packet.CLOSE, self._handle))
        wire.flush()

    def _open(self, expected: Entry | None, is_range: bool) -> None:
        """Some servers remove a file as it is opened. Then the handle is all that is left of it."""
        wire, store, path = self._wire, self._session.store, self._path
        fields = self._name, word(sftp.READ), word(0)
        looking = wire.send(Packet.STAT, self._name)
        # Opening a pipe would hang, so only what was listed as a file is opened unseen.
        opening = wire.send(Packet.OPEN, *fields) if expected and expected.type == "file" else None
        seen = None
        try:
            seen = self._session.entry(path, looking)
            self.entry = store.check_version(path, seen, expected)
        except (StatusError, FileOpsError):
            if opening is not None:
                with suppress(StatusError):
                    self._handle = string(wire.reply(opening).string())
                    if self._name_is_gone() and (entry := self._open_entry() or seen):
                        self.entry, self.is_gone = entry, True
                        return
                    wire.ask(Packet.CLOSE, self._handle)
            raise
        opened = wire.ask(Packet.OPEN, *fields) if opening is None else wire.reply(opening)
        self._handle = string(opened.string())
        # The first read of a small file ends with a look at its name anyway.
        self.is_gone = (is_range or self.entry.size > CHUNK) and self._name_is_gone()

    def _name_is_gone(self) -> bool:
        with suppress(StatusError):
            return self._session.stat(self._path, True) is None
        return False

    def _open_entry(self) -> Entry | None:
        """As the handle has it, if the server tells."""
        with suppress(StatusError):
            return self._session.entry(self._path, self._wire.send(Packet.FSTAT, self._handle))
        return None

    def _ask(self, offset: int, count: int) -> tuple[int, int, int]:
        return self._wire.send(Packet.READ, self._handle, pack(">QI", offset, count)), offset, count

    def _ask_ahead(self) -> None:
        while self._next < self._end and len(self._asked) * self._block < AHEAD:
            count = min(self._block, self._end - self._next)
            self._asked.append(self._ask(self._next, count))
            self._next += count
        if self._next >= self._end and not self._checks:
            self._checks = [self._wire.send(Packet.STAT, self._name)]
            if self._end == self.entry.size:  # Some servers give sizes that are stale, or 0.
                self._checks.append(self._ask(self._end, 1)[0])

    def _data(self, request: int) -> bytes:
        try:
            return self._wire.reply(request).string()
        except StatusError as refusal:
            if refusal.code != Code.EOF:
                raise
            return b""

    def _check_unchanged(self) -> None:
        live = self._session.entry(self._path, self._checks.pop(0))
        beyond = b""
        if self._checks:
            with suppress(StatusError):
                beyond = self._data(self._checks.pop())
        self.is_gone |= live is None
        live = live or self._open_entry() or self.entry
        if beyond or not live.same_version(self.entry):
            raise self._session.store.changed(self._path)


class SftpWriter(Writer):
    def __init__(
        self, session: SftpSession, staged: str, final: str, options: WriteOptions, offset: int
    ) -> None:
        self._session, self._wire, self._options = session, session.wire, options
        self._name, self._final, self._offset = session.name(staged), final, offset
        self._unconfirmed: deque[tuple[int, int]] = deque()  # Request, offset.
        self._is_open = True
        self._syncing: int | None = None
        wire = self._wire
        replaces = options.overwrite and not offset
        looking = wire.send(Packet.LSTAT, session.name(final)) if replaces else None
        how = sftp.WRITE if offset else sftp.WRITE | sftp.CREATE | sftp.TRUNCATE
        opening = wire.send(Packet.OPEN, self._name, word(how), word(0))
        old_mode = 0
        if looking is not None:
            with suppress(StatusError):
                old_mode = wire.reply(looking).attributes().mode
        try:
            self._handle = string(wire.reply(opening).string())
        except StatusError as refusal:
            if refusal.is_missing:
                raise session.store.not_found(parent(final)) from None
            raise
        # A server that empties each file that is opened would fill the gap with zeros.
        if offset and wire.ask(Packet.STAT, self._name).attributes().size != offset:
            wire.ignore(wire.send(Packet.CLOSE, self._handle))
            raise error(
                "store_error",
                f"The server cannot go on with {session.store.url(final)} after a pause. "
                "Allow more connections, or use a lower --jobs.",
            )
        if stat.S_ISREG(old_mode) and old_mode & 0o777:
            # Replacing a private file must not open it to others.
            mode = word(sftp.MODE), word(old_mode & 0o777)
            wire.ignore(wire.send(Packet.FSETSTAT, self._handle, *mode))

    def write(self, data: bytes) -> None:
        block = self._session.large_block if len(data) > CHUNK else BLOCK
        for at in range(0, len(data), block):
            piece = data[at : at + block]
            place = pack(">QI", self._offset, len(piece))
            request = self._wire.send(Packet.WRITE, self._handle, place, piece)
            self._unconfirmed.append((request, self._offset))
            self._offset += len(piece)
        if len(data) > CHUNK:
            self._wire.flush()
        self._confirm(self._offset - AHEAD)

    def finish(self) -> int:
        wire, options = self._wire, self._options
        if options.durable and FSYNC in wire.extensions:
            self._syncing = wire.send(Packet.EXTENDED, string(FSYNC), self._handle)
            self._unconfirmed.append((self._syncing, self._offset))
        self._send_close()
        if options.modified:
            # Many servers keep no times, and refuse this.
            seconds = min(max(int(options.modified.timestamp()), 0), 0xFFFFFFFF)
            times = word(sftp.TIMES), word(seconds), word(seconds)
            wire.ignore(wire.send(Packet.SETSTAT, self._name, *times))
        looking = wire.send(Packet.STAT, self._name)
        try:
            self._confirm(self._offset)
        except Exception:
            wire.ignore(looking)
            raise
        with suppress(StatusError):
            if (size := wire.reply(looking).attributes().size) == self._offset:
                return size
        try:
            # A server that works on several requests at once may have looked too early.
            return wire.ask(Packet.STAT, self._name).attributes().size
        except StatusError as refusal:
            if refusal.code != Code.PERMISSION_DENIED:
                raise
            return self._offset  # A folder for uploads only; each write was confirmed.

    def close(self) -> None:
        self._send_close()
        self._confirm(self._offset)

    def _send_close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._unconfirmed.append((self._wire.send(Packet.CLOSE, self._handle), self._offset))

    def _confirm(self, up_to: int) -> None:
        while self._unconfirmed and self._unconfirmed[0][1] <= up_to:
            request, _ = self._unconfirmed.popleft()
            try:
                self._wire.reply(request)
            except StatusError as refusal:
                not_offered = refusal.code in (Code.UNSUPPORTED, Code.PERMISSION_DENIED)
                if request == self._syncing and not_offered:
                    continue
                if refusal.code == Code.FAILURE:  # Version 3 has no code for a full disk.
                    url = self._session.store.url(self._final)
                    raise error(
                        "store_error",
                        f"The server could not write {url}, saying {refusal.text!r}. "
                        "Check its free space and your quota.",
                    ) from None
                raise
