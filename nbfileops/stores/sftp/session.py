"""The store's calls as SFTP requests."""

import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from nbfileops.stores.contract import ListQuery, Page, Store, WriteOptions
from nbfileops.stores.entries import EPOCH, Entry, Kind, to_batch, weak_etag
from nbfileops.stores.errors import error
from nbfileops.stores.pooled import (
    Reader,
    Session,
    Writer,
    check_moved,
    parent,
    uncarried,
    unlistable,
)
from nbfileops.stores.process import cached_property
from nbfileops.stores.sftp.files import BLOCK, SftpReader, SftpWriter
from nbfileops.stores.sftp.links import Link
from nbfileops.stores.sftp.wire import Attributes, Code, Packet, StatusError, Wire, string, word
from nbfileops.stores.staging import is_staged

POSIX_RENAME = b"posix-rename@openssh.com"
LIMITS = b"limits@openssh.com"
LARGEST_BLOCK = 1 << 18
LISTINGS_AHEAD = 64
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_LETTERS = {b"d": stat.S_IFDIR, b"l": stat.S_IFLNK}


class SftpSession(Session):
    def __init__(self, store: Store, link: Link, wire: Wire) -> None:
        self.store, self.link, self.wire = store, link, wire

    def close(self) -> None:
        self.link.leave(self.wire.channel)

    def name(self, path: str) -> bytes:
        """The field that names a path. The server starts relative ones from the home folder."""
        if "\0" in path or ("\\" in path and self._splits_at_backslash):
            raise uncarried(self.store, path, "a NUL" if "\0" in path else "a backslash")
        bare = path.removesuffix("/")
        return string((f".{bare[1:]}" if f"{bare}/".startswith("~/") else f"/{bare}").encode())

    def scan(self, query: ListQuery) -> Page:
        folder, prefix, suffixes = query.folder, query.prefix, query.suffixes or ("",)
        entries, failures = [], []
        try:
            children = list(self._children(folder))
        except StatusError:
            found = self.stat(folder.removesuffix("/"), True)
            if found is None:
                raise self.store.not_found(folder) from None
            if found.type != "folder":
                raise self.store.not_a_folder(folder) from None
            raise
        if not children and self.link.is_openssh:
            # It leaves out what it may not look at, even ".", so a shut folder seems empty.
            self.stat(f"{folder}.", False)
        for raw, attributes in children:
            try:
                name = raw.decode()
            except UnicodeDecodeError:
                failures.append(unlistable(self.store, folder, raw))
                continue
            entry = _entry(folder + name, attributes)
            if entry is None or name in (".", ".."):
                continue
            if "/" in name or not name or folder + name == "~":
                refusal = f"The server lists {name!r} in {self.store.url(folder)}: no URL names it."
                failures.append((folder + name, error("unsafe_name", refusal)))
            elif name.startswith(prefix) and (entry.type == "folder" or name.endswith(suffixes)):
                entries.append(entry)
        return Page(to_batch(entries), None, failures)

    def stat(self, path: str, follow_links: bool) -> Entry | None:
        wants_folder = not path or path.endswith("/")
        kind = Packet.STAT if follow_links or wants_folder else Packet.LSTAT
        entry = self.entry(path, self.wire.send(kind, self.name(path)))
        return entry if entry and (entry.type == "folder" or not wants_folder) else None

    def entry(self, path: str, request: int) -> Entry | None:
        """From the reply to a stat."""
        try:
            return _entry(path, self.wire.reply(request).attributes())
        except StatusError as refusal:
            # OpenSSH calls a name that is too long a bad message.
            if refusal.is_missing or refusal.code in (Code.BAD_MESSAGE, Code.INVALID_FILENAME):
                return None
            raise

    def reader(self, path: str, expected: Entry | None, start: int, length: int | None) -> Reader:
        return SftpReader(self, path, expected, start, length)

    def writer(self, staged: str, final: str, options: WriteOptions, offset: int) -> Writer:
        return SftpWriter(self, staged, final, options, offset)

    def publish(self, source: str, target: str, overwrite: bool) -> None:
        names = self.name(source), self.name(target)
        try:
            if overwrite and POSIX_RENAME in self.wire.extensions and self._replace(source, target):
                return
            # A plain rename must refuse an existing target, but not every server's does.
            if overwrite or not (self.link.is_openssh and is_staged(source)):
                old = self.stat(target, False)
                if old and not self.stat(source, False):  # Another program was quicker.
                    raise self.store.not_found(source)
                if old and overwrite and old.type != "folder":
                    self.replace_in_steps(source, target)
                    return
                if old:
                    raise self.store.exists(target)
            self.changing = True
            self.wire.ask(Packet.RENAME, *names)
        except StatusError as refusal:
            raise self._why_not_renamed(source, target, overwrite, refusal) from None

    def unlink(self, path: str) -> None:
        self.changing = True
        self.wire.ask(Packet.REMOVE, self.name(path))

    def mkdir(self, path: str) -> None:
        self.wire.ask(Packet.MKDIR, self.name(path), word(0))

    def rmdir(self, path: str) -> None:
        self.wire.ask(Packet.RMDIR, self.name(path))

    def real_folder(self, folder: str) -> str:
        """The server's own absolute name for it, with links resolved as far as it exists."""
        try:
            reply = self.wire.ask(Packet.REALPATH, self.name(folder))
        except StatusError:
            if folder in ("", "~/"):
                return f"/{folder}"
            return self.real_folder(parent(folder)) + folder.removeprefix(parent(folder))
        reply.word()
        return reply.string().decode(errors="backslashreplace").removesuffix("/") + "/"

    @cached_property
    def large_block(self) -> int:
        """The most bytes that one request may read or write."""
        if LIMITS in self.wire.extensions:
            with suppress(StatusError):
                limits = self.wire.ask(Packet.EXTENDED, string(LIMITS))
                limits.long()
                return min(limits.long() or BLOCK, limits.long() or BLOCK, LARGEST_BLOCK)
        return BLOCK

    @cached_property
    def _splits_at_backslash(self) -> bool:
        """Then the name `..\\x` would lead out of its folder."""
        try:
            self.wire.ask(Packet.STAT, string(b".\\."))
        except StatusError:
            return self.link.is_windows
        return True

    def _children(self, folder: str) -> Iterator[tuple[bytes, Attributes]]:
        wire = self.wire
        handle = string(wire.ask(Packet.OPENDIR, self.name(folder)).string())
        # An answer holds about a hundred names, so a large folder needs many under way.
        asked: deque[int] = deque()
        ahead = 2
        while True:
            asked.extend(wire.send(Packet.READDIR, handle) for _ in range(ahead - len(asked)))
            try:
                reply = wire.reply(asked.popleft())
            except StatusError as end:
                wire.ignore(*asked, wire.send(Packet.CLOSE, handle))
                wire.flush()
                if end.code != Code.EOF:
                    raise
                return
            count = reply.word()
            ahead = min(ahead + 2, LISTINGS_AHEAD) if count >= 50 else ahead
            for _ in range(count):
                name, line = reply.string(), reply.string()
                yield name, reply.attributes(_LETTERS.get(line[:1], stat.S_IFREG))

    def _replace(self, source: str, target: str) -> bool:
        """Rename over the target in one step; False if the server only claimed that it can."""
        self.changing = True
        try:
            self.wire.ask(
                Packet.EXTENDED, string(POSIX_RENAME), self.name(source), self.name(target)
            )
        except StatusError as refusal:
            if refusal.code != Code.UNSUPPORTED:
                raise
            return False
        check_moved(self.store, self, source, target)
        return True

    def _why_not_renamed(
        self, source: str, target: str, overwrite: bool, refusal: StatusError
    ) -> Exception:
        """Servers give one code for most causes."""
        if self.stat(source, False) is None:
            return self.store.not_found(source)
        old = self.stat(target, False)
        if old and (old.type == "folder" or not overwrite):
            return self.store.exists(target)
        if self.stat(parent(target), True) is None:
            return self.store.not_found(parent(target))
        if refusal.code in (Code.FAILURE, Code.UNSUPPORTED) and parent(source) != parent(target):
            return self.store.unsupported("rename between these folders")  # Two disks, mostly.
        return refusal


def _entry(path: str, attributes: Attributes) -> Entry | None:
    """Pipes, sockets and devices are not files."""
    size, mode, seconds = attributes
    kind = _KINDS.get(mode & 0o170000)
    modified = None if seconds is None else EPOCH + timedelta(0, seconds)
    if kind == "folder":
        return Entry(f"{path.removesuffix('/')}/" if path else "", 0, None, modified, kind)
    return Entry(path, size, weak_etag(size, modified), modified, kind) if kind else None
