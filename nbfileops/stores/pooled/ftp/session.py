"""The store's calls as FTP commands."""

import ftplib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import parent_of
from nbfileops.stores.contract import ListQuery, Page, WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.pooled.ftp import replies
from nbfileops.stores.pooled.ftp.control import Control
from nbfileops.stores.pooled.ftp.lookup import Lookup
from nbfileops.stores.pooled.ftp.replies import REFUSALS
from nbfileops.stores.pooled.session import (
    CHUNK,
    MINIO_MARKER,
    BlockingStore,
    Reader,
    Session,
    Writer,
)

T = TypeVar("T")

SENDS_AHEAD = 16 << 20  # More than the sockets at both ends hold.


class FtpSession(Session):
    def __init__(self, store: BlockingStore, control: Control) -> None:
        super().__init__(store)
        self.control = control
        self.lookup = Lookup(store, control)
        self.name = self.lookup.name

    @property
    def over_limit(self) -> bool:
        return self.control.over_limit

    @over_limit.setter
    def over_limit(self, value: bool) -> None:
        self.control.over_limit = value

    def close(self) -> None:
        self.control.hang_up()

    def scan(self, query: ListQuery) -> Page:
        return self.lookup.scan(query)

    def describe(self, path: str, follow_links: bool) -> Entry | None:
        name = path.removesuffix("/")
        return self.lookup.followed(name) if follow_links else self.lookup.unfollowed(name)

    def target(self, path: str) -> Entry | None:
        """An object may have the name of an empty folder, and looking for one costs a listing."""
        lookup = self.lookup
        if lookup.invents_folders(parent_of(path)) and lookup.enter(path):
            return self.stat(path) if lookup.holds_files(path) else None
        return self.stat(path)

    def check_current(self, path: str, expected: Entry | None) -> None:
        """Telling a link costs a data connection, and a file's version shows without that."""
        found = self.stat(path, expected is not None and expected.type == "file")
        if found is None and expected and expected.type == "link":
            found = self.lookup.listed(path)
        self.store.check_version(path, found, expected)

    def reader(self, path: str, expected: Entry | None, start: int, length: int | None) -> Reader:
        entry = self.store.check_version(path, self.stat(path, True), expected)
        return _Reader(self, entry, start, length)

    def writer(self, staged: str, final: str, options: WriteOptions, offset: int) -> Writer:
        return _Writer(self, staged, final, options, offset)

    def publish(self, source: str, target: str, overwrite: bool) -> None:
        # Most servers replace a target unasked, and FTP has no way to forbid it.
        if not overwrite:
            self.must_replace(source, target, overwrite)
        old, new = self.name(source), self.name(target)

        def name_source(name: str) -> bool:
            self.control.sendcmd(f"RNFR {name}")
            return name != old

        try:
            is_bare = self.send(source, name_source)
        except REFUSALS as failure:
            if replies.is_refusal(str(failure)):
                self.check_exists(source)
            raise
        if is_bare and parent_of(source) == parent_of(target):
            new = _bare(new) or new
        self.changing = True
        try:
            self.control.voidcmd(f"RNTO {new}")
        except REFUSALS as failure:
            # Pure-FTPd gives 451 for any cause.
            if not (replies.is_refusal(str(failure)) or str(failure).startswith("451")):
                raise
            if self.must_replace(source, target, overwrite):
                self.replace_in_steps(source, target)
                return
            self.explain_refused_rename(source, target, may_need_copy=True)
            raise
        if overwrite:
            self.check_moved(source, target)

    def unlink(self, path: str) -> None:
        self.name(path)  # A refusal of the name is no change.
        self.changing = True
        try:
            self.send(path, lambda name: self.control.voidcmd(f"DELE {name}"))
        except REFUSALS as failure:
            if replies.is_refusal(str(failure)):
                self.check_exists(path)
            raise

    def mkdir(self, path: str) -> None:
        if self.lookup.invents_folders(parent_of(path)) and not self.lookup.enter(path):
            raise self.store.not_a_folder(path)  # It would put a folder beside that file.
        self.send(path, lambda name: self.control.voidcmd(f"MKD {name}"))

    def rmdir(self, path: str) -> None:
        if self.control.is_minio and parent_of(path):
            self.control.voidcmd(f"DELE {self.name(path)}{MINIO_MARKER}")
            return
        self.lookup.enter(parent_of(path))  # Windows keeps a folder that somebody is in.
        self.send(path, lambda name: self.control.voidcmd(f"RMD {name}"))

    def send(self, path: str, command: Callable[[str], T]) -> T:
        """Run a command on a path's name. Some servers take only a name in the current folder."""
        name = self.name(path)
        try:
            return command(name)
        except ftplib.error_perm as failure:
            bare = _bare(name)
            if not (bare and replies.is_refusal(replies.words_of(failure, f"- {name}"))):
                raise
            if self.lookup.enter(parent_of(path)):
                with suppress(ftplib.error_perm):
                    return command(bare)
            raise

    def real_folder(self, folder: str) -> str:
        """With links resolved as far as it exists, on servers that resolve them."""
        if not folder:
            return ""
        if not self.lookup.enter(folder):
            return self.real_folder(parent_of(folder)) + folder.removeprefix(parent_of(folder))
        reply = self.control.offer("PWD") or ""
        quoted = ftplib.parse257(reply) if reply.startswith("257") else ""
        real = quoted.encode("latin-1").decode(self.store.encoding, "backslashreplace")
        return f"{real.rstrip('/')}/".removeprefix("/") if real else folder


def _bare(name: str) -> str | None:
    """The last part of a server's name, unless that alone could be misread."""
    last = name.rpartition("/")[2]
    return None if not last or last[0] in " \t-~" else last


class _Reader(Reader):
    def __init__(self, session: FtpSession, entry: Entry, start: int, length: int | None) -> None:
        super().__init__(entry, start, length, session.store.abilities.true_sizes)
        self._session, self._control, self._start = session, session.control, start
        self._data = None
        # An empty file is fetched too: some servers call each file that.
        if start < self.end or not (start or entry.size):
            self._data, self.offset = session.send(
                entry.path, lambda name: self._control.begin(f"RETR {name}", start)
            )

    def read(self) -> bytes:
        if self._data is None:
            self.done = True
            return b""
        pieces, first = [], self.offset
        goal = min(self.end, first + CHUNK)
        while self.offset < goal and (piece := self._data.recv(goal - self.offset)):
            pieces.append(piece)
            self.offset += len(piece)
        if self.offset < goal:
            self._control.end()
            self.check_unchanged(self._session)
            if self.sized:
                raise self._ended_early()
            self.done = True
        elif self.offset == self.end:
            if self.sized and self.end == self.entry.size:
                if self._data.recv(1):
                    self.close()
                    self.check_unchanged(self._session)
                    raise self._session.store.wrong_size(self.entry)
                self._control.end()
            self.close()
            self.check_unchanged(self._session)
            self.done = True
        return b"".join(pieces)[max(self._start - first, 0) :]

    def _ended_early(self) -> FileOpsError:
        """A server cannot tell a cut connection from a closed one, so it may be either."""
        store = self._session.store
        message = f"The transfer of {store.url(self.entry.path)} ended early. Try again."
        return error("connection_failed", message + store.size_hint, retryable=True)

    def can_reopen(self) -> bool:
        return self.sized and self.entry.size - self.offset > SENDS_AHEAD

    def close(self) -> None:
        self._control.abort_transfer()


class _Writer(Writer):
    def __init__(
        self, session: FtpSession, staged: str, final: str, options: WriteOptions, offset: int
    ) -> None:
        self._session, self._control, self._options = session, session.control, options
        self._staged, self._final, self._sent = staged, final, offset
        self._name = session.name(staged)
        session.name(final)  # A name that cannot be published is refused before the upload.
        verb = "APPE" if offset else "STOR"
        try:
            self._data, _ = session.send(staged, lambda name: self._control.begin(f"{verb} {name}"))
        except Exception as failure:
            session.changing &= self._control.was_sent
            self._explain(failure)
            raise
        if staged == final:
            self._control.reset_unless_ended()

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        try:
            for at in range(0, len(data), 1 << 16):  # The timeout is for each `sendall` as a whole.
                self._data.sendall(view[at : at + (1 << 16)])
        except TimeoutError:
            raise
        except OSError:
            self._control.end()  # The reply says why, as for a full disk.
            raise
        self._sent += len(data)

    def finish(self) -> int:
        control, lookup = self._control, self._session.lookup
        try:
            control.end()
        except REFUSALS as failure:
            self._explain(failure)
            raise
        self._set_time()
        size = self._optional(lambda: lookup.size(self._staged))
        # Replacing a private file must not open it to others.
        is_replacing = self._options.overwrite and self._staged != self._final
        if is_replacing and (mode := lookup.mode(self._final)):
            control.offer(f"SITE CHMOD {mode:o} {self._name}")
        self.size_checked = size is not None
        return self._sent if size is None else size

    def close(self) -> None:
        if self._control.data:
            self._control.end()

    def _set_time(self) -> None:
        control, lookup, modified = self._control, self._session.lookup, self._options.modified
        is_new = not control.quirks.clock_is_checked
        if is_new and (stated := self._optional(lambda: lookup.stated_time(self._staged))):
            lookup.clock.check_new_file(stated)
        control.quirks.clock_is_checked = True
        if modified and control.sets_times:
            command = "MFMT" if "MFMT" in control.features else "MDTM"
            control.offer(f"{command} {lookup.clock.to_server(modified)} {self._name}")

    def _optional(self, look: Callable[[], T]) -> T | None:
        try:
            return look()
        except ftplib.error_temp as failure:
            if replies.ends_session(str(failure)):
                raise
            return None

    def _explain(self, failure: Exception) -> None:
        """Raises if the folder is missing. Some servers say so only after the transfer."""
        if isinstance(failure, REFUSALS) and replies.is_refusal(str(failure)):
            with suppress(PermissionError):
                self._session.check_exists(parent_of(self._final))
