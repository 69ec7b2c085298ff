"""Open files, with many requests under way. A small one takes two round trips."""

import stat
from collections import deque
from contextlib import suppress
from dataclasses import replace
from struct import pack
from typing import NamedTuple

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import parent_of
from nbfileops.stores.contract import WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.modes import OWN, for_another_machine
from nbfileops.stores.pooled.session import CHUNK, Reader, Session, Writer
from nbfileops.stores.pooled.sftp import protocol
from nbfileops.stores.pooled.sftp.connections import SshConnection
from nbfileops.stores.pooled.sftp.permissions import (
    entry_of,
    give_owner,
    kept_mode,
    mode_field,
    replaced_file,
)
from nbfileops.stores.pooled.sftp.protocol import (
    Attributes,
    Code,
    Packet,
    SftpClient,
    StatusError,
    string,
    word,
)

AHEAD = 4 << 20  # Bytes asked for, or sent, and not yet answered.
FSYNC = b"fsync@openssh.com"


class RemoteFile(NamedTuple):
    session: Session
    ssh: SshConnection
    client: SftpClient
    path: str
    name: bytes  # The field that names it in a request.


class SftpReader(Reader):
    def __init__(
        self, file: RemoteFile, expected: Entry | None, start: int, length: int | None
    ) -> None:
        self._session, self._ssh, self._client, self._path, self._name = file
        self._store, self._is_open = self._session.store, True
        entry = self._open(expected, is_range=bool(start) or length is not None)
        start, length = (0, None) if self.is_gone else (start, length)
        super().__init__(entry, start, length, self._store.abilities.true_sizes)
        is_large = min(self.end, entry.size) - start > CHUNK
        self._block = self._client.large_block if is_large else protocol.BLOCK
        self._ahead = AHEAD if self.sized else 2 * self._block  # It grows while there is data.
        self._asked: deque[tuple[int, int, int]] = deque()  # Request, offset, count.
        self._checks: list[int] = []
        self._requests = AHEAD if self._ssh.is_openssh else self._ssh.limits.requests.value
        self._keeps_up = False  # Whether the server has got through its first requests.

    def read(self) -> bytes:
        try:
            data = self._read()
        except (OSError, EOFError) as failure:
            # Some servers stall or hang up when many reads are under way.
            if self._asked and not (self._keeps_up or isinstance(failure, FileOpsError)):
                self._ssh.limits.requests.lower(self._requests // 8)
            raise
        self._keeps_up = True
        return data

    def _read(self) -> bytes:
        blocks, size = [], 0
        self._ask_ahead()
        while self._asked and size < CHUNK:
            request, offset, count = self._asked.popleft()
            block = self._data(request)
            if not (block or self.sized):
                self._client.ignore(*(request for request, _, _ in self._asked))
                self._asked.clear()
                self.end = offset
                break
            if not 0 < len(block) <= count:
                raise self._wrong_length()
            self._ahead = min(self._ahead + 2 * len(block), AHEAD)
            if len(block) < count:  # A server may give less than it was asked for.
                self._block = min(self._block, max(len(block), 4096))
                self._asked.appendleft(self._ask(offset + len(block), count - len(block)))
                self._client.ignore(*self._checks)
                self._checks = []
            blocks.append(block)
            size += len(block)
            if not self._asked:
                self._ask_ahead()
        self._ask_ahead()
        self._client.flush()
        if not self._asked:
            self._check_unchanged()
            self.close()
            self.done = True
        return b"".join(blocks)

    def can_reopen(self) -> bool:
        with suppress(StatusError):
            return bool(self._client.look_up(self._path, Packet.STAT, self._name))
        return True

    def close(self) -> None:
        client = self._client
        client.ignore(*(request for request, _, _ in self._asked), *self._checks)
        if self._is_open:
            self._is_open = False
            client.ignore(client.send(Packet.CLOSE, self._handle))
            client.flush()

    def _open(self, expected: Entry | None, is_range: bool) -> Entry:
        """Some servers remove a file as it is opened. Then the handle is all that is left of it."""
        client, store, path = self._client, self._store, self._path
        fields = self._name, word(protocol.READ), word(0)
        looking = client.send(Packet.STAT, self._name)
        # Opening a pipe would hang, so only what was listed as a file is opened unseen.
        was_listed = expected and expected.type == "file"
        opening = client.send(Packet.OPEN, *fields) if was_listed else None
        seen = None
        try:
            try:
                seen = entry_of(client.attributes(looking), path, self._ssh)
            except StatusError as failure:
                if failure.is_limit or self._ssh.is_openssh:
                    raise
                # It may send a file that it will not describe. The end of the read looks again.
                seen = expected if was_listed else self._session.stat(path, True)
            entry = store.check_version(path, seen, expected)
        except (StatusError, FileOpsError):
            if opening is not None:
                with suppress(StatusError):
                    self._handle = string(client.reply(opening).string())
                    if not self.can_reopen() and (seen := self._open_entry() or seen):
                        self.is_gone = True
                        return seen
                    client.ask(Packet.CLOSE, self._handle)
            raise
        opened = client.ask(Packet.OPEN, *fields) if opening is None else client.reply(opening)
        self._handle = string(opened.string())
        # The first read of a small file ends with a look at its name anyway.
        is_small = entry.size <= CHUNK and store.abilities.true_sizes
        self.is_gone = (is_range or not is_small) and not self.can_reopen()
        return entry

    def _open_entry(self) -> Entry | None:
        """As the handle has it, if the server tells."""
        if self._is_open:
            with suppress(StatusError):
                found = self._client.attributes(self._client.send(Packet.FSTAT, self._handle))
                return entry_of(found, self._path, self._ssh)
        return None

    def _ask(self, offset: int, count: int) -> tuple[int, int, int]:
        request = self._client.send(Packet.READ, self._handle, pack(">QI", offset, count))
        return request, offset, count

    def _ask_ahead(self) -> None:
        most = min(self._requests, max(self._ahead // self._block, 1))
        while self.offset < self.end and len(self._asked) < most:
            count = min(self._block, self.end - self.offset)
            self._asked.append(self._ask(self.offset, count))
            self.offset += count
        if self.offset >= self.end and not self._checks and len(self._asked) < self._requests:
            self._checks = [self._client.send(Packet.STAT, self._name)]
            if (
                self.sized and self.end == self.entry.size
            ):  # Some servers give sizes that are stale, or 0.
                self._checks.append(self._ask(self.end, 1)[0])

    def _data(self, request: int) -> bytes:
        try:
            return self._client.reply(request).string()
        except StatusError as failure:
            if failure.code != Code.EOF:
                raise
            return b""

    def _check_unchanged(self) -> None:
        looking, beyond = self._checks.pop(0), b""
        if self._checks:
            with suppress(StatusError):
                beyond = self._data(self._checks.pop())
        try:
            live = self._client.entry(self._path, looking)
        except StatusError:  # Some servers describe no file while it is open, and some never.
            live = self._open_entry() or self._closed_entry()
        if live and live.type == "folder":  # As a gateway calls a file that is gone.
            live = None
        self.is_gone |= live is None
        live = live or self._open_entry() or self.entry
        if not live.same_version(self.entry):
            raise self._store.changed(self._path)
        if beyond:
            raise self._wrong_length()

    def _closed_entry(self) -> Entry | None:
        self.close()
        with suppress(StatusError):
            return self._session.stat(self._path, True)
        return self.entry

    def _wrong_length(self) -> FileOpsError:
        live = self._closed_entry()
        if live and not live.same_version(self.entry):
            return self._store.changed(self._path)
        return self._store.wrong_size(self.entry)


class SftpWriter(Writer):
    def __init__(
        self, final: RemoteFile, staged: bytes, options: WriteOptions, offset: int
    ) -> None:
        self._session, self._ssh, self._client, self._final, final_name = final
        self._store = self._session.store
        self._name, self._options, self._offset = staged, options, offset
        self._unconfirmed: deque[tuple[int, int]] = deque()  # Request, offset.
        self._is_open = True
        self._syncing: int | None = None
        client = self._client
        self._is_direct = staged == final_name
        self._mode = None if self._ssh.is_windows else for_another_machine(options.mode)
        self._old: Attributes | None = None  # Of the file whose permissions the new one gets.
        self._new: Attributes | None = None
        try:
            self._open(final_name)
        except StatusError as failure:
            if failure.is_missing:
                raise self._store.not_found(parent_of(final.path)) from None
            raise
        # A server that empties each file that is opened would fill the gap with zeros.
        if offset and client.ask(Packet.STAT, self._name).attributes().size != offset:
            client.ignore(client.send(Packet.CLOSE, self._handle))
            raise error(
                "store_error",
                f"The server cannot go on with {self._store.url(final.path)} after a pause. "
                "Allow more connections, or use a lower --jobs.",
            )

    def write(self, data: bytes) -> None:
        block = self._client.large_block if len(data) > CHUNK else protocol.BLOCK
        for at in range(0, len(data), block):
            piece = data[at : at + block]
            place = pack(">QI", self._offset, len(piece))
            request = self._client.send(Packet.WRITE, self._handle, place, piece)
            self._unconfirmed.append((request, self._offset))
            self._offset += len(piece)
        if len(data) > CHUNK:
            self._client.flush()
        self._confirm(self._offset - AHEAD)

    def flush(self) -> None:
        self._confirm(self._offset)

    def finish(self) -> int:
        client, options = self._client, self._options
        if options.durable and FSYNC in client.extensions:
            self._syncing = client.send(Packet.EXTENDED, string(FSYNC), self._handle)
            self._unconfirmed.append((self._syncing, self._offset))
        if self._ssh.is_openssh and self._old:
            self._carry_over_by_handle(self._old)
        self._send_close()
        if not self._ssh.is_openssh and (mode := self._mode_after_close()):
            client.ignore(client.send(Packet.SETSTAT, self._name, mode_field(mode)))
        dating = None
        if options.modified:
            seconds = min(max(int(options.modified.timestamp()), 0), 0xFFFFFFFF)
            times = word(protocol.TIMES), word(seconds), word(seconds)
            dating = client.send(Packet.SETSTAT, self._name, *times)
        looking = client.send(Packet.STAT, self._name)
        try:
            self._confirm(self._offset)
        except Exception:
            client.ignore(*filter(None, (looking, dating)))
            raise
        if dating:
            self._note_dating(dating)
        if (found := self._stored(looking)) is None or stat.S_ISDIR(found.mode):
            return self._offset  # As in a folder for uploads only. Each write was confirmed.
        if self._old and not self._ssh.is_openssh:
            self._carry_over_by_name(self._old, found)
        return found.size

    def close(self) -> None:
        self._send_close()
        self._confirm(self._offset)

    def _open(self, final_name: bytes) -> None:
        client, ssh, options = self._client, self._ssh, self._options
        how = protocol.WRITE | (0 if self._offset else protocol.CREATE | protocol.TRUNCATE)
        how |= protocol.EXCLUSIVE if self._is_direct and not options.overwrite else 0
        if not options.overwrite or (self._is_direct and self._mode is None):
            self._create(how, self._mode)
            return
        looking = client.send(Packet.LSTAT, final_name)
        if ssh.is_openssh and not self._is_direct:
            self._create_while_looking(how, final_name, looking)
            return
        old = replaced_file(client, ssh, final_name, looking)
        if old and self._is_direct:  # It is rewritten in place, and so keeps all that it has.
            old = self._mode = None
        self._old = old
        self._create(how, kept_mode(old, None) | OWN if old else self._mode)

    def _create(self, how: int, mode: int | None) -> None:
        self._take_handle(self._send_open(how, mode), how, mode)

    def _send_open(self, how: int, mode: int | None) -> int:
        return self._client.send(Packet.OPEN, self._name, word(how), mode_field(mode))

    def _take_handle(self, opening: int, how: int, mode: int | None) -> None:
        try:
            self._handle = string(self._client.reply(opening).string())
        except StatusError as failure:
            if mode is None or failure.is_missing or failure.is_limit:
                raise
            self._create(how, None)  # The mode may be what was refused.

    def _create_while_looking(self, how: int, final_name: bytes, looking: int) -> None:
        """OpenSSH answers in order, so one round trip serves unless a private file is involved."""
        client = self._client
        opening = self._send_open(how, self._mode)
        describing = client.send(Packet.LSTAT, self._name)
        old = self._old = replaced_file(client, self._ssh, final_name, looking)
        with suppress(StatusError):
            self._new = client.reply(describing).attributes()
        self._take_handle(opening, how, self._mode)
        if not (old and self._new) or self._offset:
            return
        wanted, has = kept_mode(old, self._new) | OWN, self._new.mode & 0o777
        if has & ~wanted & 0o044 or (self._mode and has != wanted):
            # A change of mode may be forbidden, and would not shut out who has it open already.
            closing = client.send(Packet.CLOSE, self._handle)
            client.ignore(closing, client.send(Packet.REMOVE, self._name))
            self._create(how, wanted)
            client.ignore(client.send(Packet.FSETSTAT, self._handle, mode_field(wanted)))

    def _carry_over_by_handle(self, old: Attributes) -> None:
        client, new = self._client, self._new
        if new:
            client.ignore(*give_owner(client, Packet.FSETSTAT, self._handle, old, new))
            if kept_mode(old, new) != kept_mode(old, old):  # It depends on the group.
                with suppress(StatusError):
                    new = client.ask(Packet.LSTAT, self._name).attributes()
        client.ignore(client.send(Packet.FSETSTAT, self._handle, mode_field(kept_mode(old, new))))

    def _mode_after_close(self) -> int | None:
        """Some servers drop an upload during which a request failed, as FSETSTAT may.

        Their umask may have cut the mode of the opening, or they may have ignored it.
        """
        if self._old:
            return kept_mode(self._old, None)
        return self._mode if self._mode and not self._mode & 0o077 else None

    def _carry_over_by_name(self, old: Attributes, new: Attributes) -> None:
        """Each reply is awaited, as these servers may work on several requests at once."""
        client = self._client
        for request in give_owner(client, Packet.SETSTAT, self._name, old, new):
            with suppress(StatusError):
                client.reply(request)
        with suppress(StatusError):
            if kept_mode(old, new) != kept_mode(old, old):
                new = client.ask(Packet.STAT, self._name).attributes()
            if (mode := kept_mode(old, new)) != kept_mode(old, None):
                client.ask(Packet.SETSTAT, self._name, mode_field(mode))

    def _stored(self, looking: int) -> Attributes | None:
        with suppress(StatusError):
            if (found := self._client.reply(looking).attributes()).size == self._offset:
                return found
        try:
            # A server that works on several requests at once may have looked too early.
            return self._client.ask(Packet.STAT, self._name).attributes()
        except StatusError as failure:
            if failure.is_missing and not self._is_direct:
                raise
            return None

    def _note_dating(self, request: int) -> None:
        """Many servers keep no times, and refuse to set one."""
        try:
            self._client.reply(request)
        except StatusError as failure:
            if failure.code == Code.UNSUPPORTED:
                self._store.abilities = replace(self._store.abilities, keeps_time=False)

    def _send_close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._unconfirmed.append((self._client.send(Packet.CLOSE, self._handle), self._offset))

    def _confirm(self, up_to: int) -> None:
        while self._unconfirmed and self._unconfirmed[0][1] <= up_to:
            request, _ = self._unconfirmed.popleft()
            try:
                self._client.reply(request)
            except StatusError as failure:
                not_offered = failure.code in (Code.UNSUPPORTED, Code.PERMISSION_DENIED)
                if request == self._syncing and not_offered:
                    continue
                if failure.code == Code.FAILURE:  # Version 3 has no code for a full disk.
                    url = self._store.url(self._final)
                    raise error(
                        "store_error",
                        f"The server could not write {url}, saying {failure.text!r}. "
                        "Check its free space and your quota.",
                    ) from None
                raise
