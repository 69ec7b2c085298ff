"""The store's calls as FTP commands."""

import ftplib

from nbfileops.base.paths import parent_of
from nbfileops.stores.contract import ListQuery, Page, WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.pooled.ftp.control import Control
from nbfileops.stores.pooled.ftp.lookup import Lookup
from nbfileops.stores.pooled.session import CHUNK, BlockingStore, Reader, Session, Writer

SENDS_AHEAD = 16 << 20  # More than the sockets at both ends hold.


class FtpSession(Session):
    def __init__(self, store: BlockingStore, control: Control) -> None:
        super().__init__(store)
        self.control = control
        self.lookup = Lookup(store, control)
        self.name = self.lookup.name

    def close(self) -> None:
        self.control.hang_up()

    def scan(self, query: ListQuery) -> Page:
        return self.lookup.scan(query)

    def describe(self, path: str, follow_links: bool) -> Entry | None:
        name = path.removesuffix("/")
        return self.lookup.followed(name) if follow_links else self.lookup.unfollowed(name)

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
        try:
            self.control.sendcmd(f"RNFR {old}")
        except ftplib.error_perm:
            self.check_exists(source)
            raise
        self.changing = True
        try:
            self.control.voidcmd(f"RNTO {new}")
        except (ftplib.error_perm, ftplib.error_temp) as failure:
            if not str(failure).startswith(("5", "451")):  # Pure-FTPd gives 451 for any cause.
                raise
            if self.must_replace(source, target, overwrite):
                self.replace_in_steps(source, target)
                return
            self.explain_refused_rename(source, target, may_need_copy=True)
            raise
        if overwrite:
            self.check_moved(source, target)

    def unlink(self, path: str) -> None:
        name = self.name(path)
        self.changing = True
        try:
            self.control.voidcmd(f"DELE {name}")
        except ftplib.error_perm:
            self.check_exists(path)
            raise

    def mkdir(self, path: str) -> None:
        self.control.voidcmd(f"MKD {self.name(path)}")

    def rmdir(self, path: str) -> None:
        self.lookup.enter(parent_of(path))  # Windows keeps a folder that somebody is in.
        self.control.voidcmd(f"RMD {self.name(path)}")

    def real_folder(self, folder: str) -> str:
        """With links resolved as far as it exists, on servers that resolve them."""
        if not folder:
            return ""
        if not self.lookup.enter(folder):
            return self.real_folder(parent_of(folder)) + folder.removeprefix(parent_of(folder))
        real = self.control.pwd().encode("latin-1").decode(errors="backslashreplace")
        return f"{real.rstrip('/')}/".removeprefix("/") if real else folder


class _Reader(Reader):
    def __init__(self, session: FtpSession, entry: Entry, start: int, length: int | None) -> None:
        super().__init__(entry, start, length)
        self._session, self._control, self._start = session, session.control, start
        self._data = None
        # An empty file is fetched too: some servers call each file that.
        if start < self.end or not (start or entry.size):
            self._data, self.offset = self._control.begin(f"RETR {session.name(entry.path)}", start)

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
            raise ConnectionError("the transfer ended early")
        if self.offset == self.end:
            if self.end == self.entry.size:
                if self._data.recv(1):  # It is longer than was listed.
                    raise self._session.store.changed(self.entry.path)
                self._control.end()
            self.close()
            self.check_unchanged(self._session)
            self.done = True
        return b"".join(pieces)[max(self._start - first, 0) :]

    def can_reopen(self) -> bool:
        return self.entry.size - self.offset > SENDS_AHEAD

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
        try:
            self._data, _ = self._control.begin(f"{'APPE' if offset else 'STOR'} {self._name}")
        except ftplib.error_perm:
            session.check_exists(parent_of(final))
            raise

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
        control, name, modified = self._control, self._name, self._options.modified
        control.end()
        if modified and control.sets_times:
            command = "MFMT" if "MFMT" in control.features else "MDTM"
            local = modified.astimezone(self._session.lookup.zone)
            control.ask(f"{command} {local:%Y%m%d%H%M%S} {name}")
        size = self._session.lookup.size(self._staged)
        # Replacing a private file must not open it to others.
        if self._options.overwrite and (mode := self._session.lookup.mode(self._final)):
            control.ask(f"SITE CHMOD {mode:o} {name}")
        return self._sent if size is None else size

    def close(self) -> None:
        if self._control.data:
            self._control.end()
