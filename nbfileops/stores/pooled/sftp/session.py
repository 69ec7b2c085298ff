"""The store's calls as SFTP requests."""

import stat
from contextlib import closing
from dataclasses import dataclass, replace

from nbfileops.base.errors import error
from nbfileops.base.forks import cached_property
from nbfileops.base.paths import name_of, parent_of
from nbfileops.stores.contract import ListQuery, Page, WriteOptions
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.pooled.session import MINIO_MARKER, BlockingStore, Reader, Session, Writer
from nbfileops.stores.pooled.sftp.connections import SshConnection
from nbfileops.stores.pooled.sftp.files import RemoteFile, SftpReader, SftpWriter
from nbfileops.stores.pooled.sftp.permissions import entry_of, mode_field
from nbfileops.stores.pooled.sftp.protocol import (
    Attributes,
    Code,
    Packet,
    SftpClient,
    StatusError,
    string,
)
from nbfileops.stores.servers import misread_name
from nbfileops.stores.staging import is_staged, staged_path

POSIX_RENAME = b"posix-rename@openssh.com"
GO = "SSH-2.0-Go"  # MinIO greets as any server does that is written in Go.


@dataclass
class Quirks:
    """What the sessions of one server have found out about it."""

    invents_folders: bool | None = None  # It calls every missing path a folder.
    lacks_lstat: bool = False


class SftpSession(Session):
    def __init__(
        self, store: BlockingStore, quirks: Quirks, ssh: SshConnection, client: SftpClient
    ) -> None:
        super().__init__(store)
        self.ssh, self.client, self._quirks = ssh, client, quirks
        client.on_limit = self._note_limit

    def close(self) -> None:
        self.ssh.release(self.client.channel)

    def name(self, path: str) -> bytes:
        """The field that names a path. The server starts relative ones from the home folder."""
        if "\0" in path or ("\\" in path and self._splits_at_backslash):
            raise misread_name(self.store, path, "a NUL" if "\0" in path else "a backslash")
        bare = path.removesuffix("/")
        name = f".{bare[1:]}" if f"{bare}/".startswith("~/") else f"/{bare}"
        return string(self.store.encode_name(path, name))

    def scan(self, query: ListQuery) -> Page:
        folder, prefix, suffixes = query.folder, query.prefix, query.suffixes or ("",)
        entries, failures = [], []
        try:
            children = list(self.client.children(self.name(folder)))
        except StatusError as failure:
            if not failure.is_limit:
                self.check_folder(folder)
            raise
        if not children and self._invents_folders(folder):
            self.check_folder(folder)
        if not children and self.ssh.is_openssh:
            # It leaves out what it may not look at, even ".", so a shut folder seems empty.
            self.stat(f"{folder}.")
        for raw, attributes in children:
            if (name := self.store.decode_name(raw)) is None:
                failures.append(self.store.undecodable(folder, raw))
                continue
            entry = attributes.to_entry(folder + name)
            if entry is None or name in (".", ".."):
                continue
            if "/" in name or not name or folder + name == "~":
                cause = f"The server lists {name!r} in {self.store.url(folder)}: no URL names it."
                failures.append((folder + name, error("unsafe_name", cause)))
            elif name.startswith(prefix) and (entry.type == "folder" or name.endswith(suffixes)):
                entries.append(entry)
        return Page(to_batch(entries), None, failures)

    def describe(self, path: str, follow_links: bool) -> Entry | None:
        name, quirks = self.name(path), self._quirks
        kind = Packet.STAT if follow_links or quirks.lacks_lstat else Packet.LSTAT
        try:
            found = self.client.attributes(self.client.send(kind, name))
        except StatusError as failure:
            if failure.is_limit or self.ssh.is_openssh:
                raise
            return self._listed(path, follow_links, failure)
        if found and not found.has_type:
            found = found._replace(mode=self._type_of(path, follow_links) | found.mode & 0o777)
        entry = entry_of(found, path, self.ssh)
        if entry and entry.type == "folder" and self._invents_folders(entry.path):
            return entry if self._is_real_folder(entry.path) else None
        return entry

    def target(self, path: str) -> Entry | None:
        self._invents_folders(parent_of(path))  # That tells a gateway, whose uploads differ.
        return self.stat(path)

    def reader(self, path: str, expected: Entry | None, start: int, length: int | None) -> Reader:
        return SftpReader(self._file(path), expected, start, length)

    def writer(self, staged: str, final: str, options: WriteOptions, offset: int) -> Writer:
        return SftpWriter(self._file(final), self.name(staged), options, offset)

    def publish(self, source: str, target: str, overwrite: bool) -> None:
        names = self.name(source), self.name(target)
        try:
            if overwrite and self._replace(*names):
                self.check_moved(source, target)
                return
            # A plain rename must refuse an existing target, but not every server's does.
            must_look = overwrite or not (self.ssh.is_openssh and is_staged(source))
            if must_look and self.must_replace(source, target, overwrite):
                self.replace_in_steps(source, target)
                return
            self.changing = True
            self.client.ask(Packet.RENAME, *names)
        except StatusError as failure:
            if failure.is_limit:
                raise
            self.must_replace(source, target, overwrite)
            self.explain_refused_rename(source, target, may_need_copy=failure.code == Code.FAILURE)
            raise

    def unlink(self, path: str) -> None:
        self.changing = True
        self.client.ask(Packet.REMOVE, self.name(path))

    def mkdir(self, path: str, mode: int | None = None) -> None:
        if self._quirks.invents_folders and self.stat(path.removesuffix("/")):
            raise self.store.not_a_folder(path)  # The server would let the two share the name.
        self.client.ask(Packet.MKDIR, self.name(path), mode_field(mode))

    def make_folder_with(self, path: str, mode: int) -> None:
        if path and not (self.ssh.is_windows or self.stat(path)):
            self.make_folder(parent_of(path), path)
            try:
                self.mkdir(path, mode & ~stat.S_IWOTH | stat.S_IRWXU)
                return
            except StatusError as failure:
                if failure.is_limit:
                    raise
        # That finds the cause of a refusal, or does without the mode if that was the cause.
        self.make_folder(path, path)

    def rmdir(self, path: str) -> None:
        self._invents_folders(path)  # That tells MinIO, also for a login that may not read.
        if self.store.stores_on_close and parent_of(path):
            self.client.ask(Packet.REMOVE, self.name(path.removesuffix("/") + MINIO_MARKER))
        else:
            self.client.ask(Packet.RMDIR, self.name(path))

    def real_folder(self, folder: str) -> str:
        """The server's own absolute name for it, with links resolved as far as it exists."""
        try:
            reply = self.client.ask(Packet.REALPATH, self.name(folder))
        except StatusError:
            if folder in ("", "~/"):
                return f"/{folder}"
            return self.real_folder(parent_of(folder)) + folder.removeprefix(parent_of(folder))
        reply.word()
        return (
            reply.string().decode(self.store.encoding, "backslashreplace").removesuffix("/") + "/"
        )

    @cached_property
    def _splits_at_backslash(self) -> bool:
        """Then the name `..\\x` would lead out of its folder."""
        try:
            self.client.ask(Packet.STAT, string(b".\\."))
        except StatusError:
            return self.ssh.is_windows
        return True

    @property
    def _is_minio(self) -> bool:
        return bool(self._quirks.invents_folders) and self.ssh.greeting == GO

    def _invents_folders(self, folder: str) -> bool:
        """Asks for a name that cannot exist. At the top, a gateway has only real buckets."""
        quirks = self._quirks
        if quirks.invents_folders is None and folder not in ("", "~/") and not self.ssh.is_openssh:
            unused = staged_path(folder).replace("/.nbfileops", "/nbfileops")
            try:
                found = self.client.look_up(unused, Packet.STAT, self.name(unused))
                if not (found or self.client.look_up(folder, Packet.STAT, self.name(folder))):
                    return False  # That proves nothing: it may be in a missing bucket.
            except StatusError as failure:
                # So MinIO answers a login that may not read.
                self.store.stores_on_close |= (self.ssh.greeting, failure.text) == (
                    GO,
                    "Access Denied.",
                )
                return False
            quirks.invents_folders = bool(found and found.type == "folder")
            if self._is_minio:
                self.store.stores_on_close = True
                self.store.abilities = replace(
                    self.store.abilities, create_if_absent=False, keeps_time=False
                )
        return bool(quirks.invents_folders)

    def _is_real_folder(self, folder: str) -> bool:
        if folder in ("", "~/") or (self._is_minio and not parent_of(folder)):
            return True
        if self._is_minio:
            marker = folder.removesuffix("/") + MINIO_MARKER
            found = self.client.look_up(marker, Packet.STAT, self.name(marker))
            if found and found.type == "file":
                return True
        with closing(self.client.children(self.name(folder))) as children:
            if any(name not in (b".", b"..") for name, _ in children):
                return True
        return not self._is_minio and bool(self._siblings(folder).get(self._own_name(folder)))

    def _listed(self, path: str, follow_links: bool, refusal: StatusError) -> Entry | None:
        """Some servers list and send files, but refuse a stat, or fail it for a missing file."""
        if refusal.code == Code.UNSUPPORTED and not (follow_links or self._quirks.lacks_lstat):
            self._quirks.lacks_lstat = True
            return self.describe(path, follow_links)
        if path.removesuffix("/") in ("", "~"):
            return Attributes(mode=stat.S_IFDIR).to_entry(path)
        try:
            siblings = self._siblings(path)
        except StatusError as failure:
            if failure.is_limit:
                raise
            if failure.is_missing or not self.stat(parent_of(path)):
                return None
            raise refusal from None
        found = siblings.get(self._own_name(path))
        # A folder for uploads only lists as empty, whatever it holds.
        if not siblings and refusal.code == Code.PERMISSION_DENIED:
            raise refusal
        entry = entry_of(found, path.removesuffix("/"), self.ssh)
        if entry and entry.type == "link" and follow_links:
            raise refusal
        return entry

    def _type_of(self, path: str, follow_links: bool) -> int:
        """Some servers tell it only in a listing's text. That is read only for a likely folder."""
        if path.removesuffix("/") in ("", "~"):
            return stat.S_IFDIR
        kind = stat.S_IFREG
        try:
            with closing(self.client.children(self.name(path))) as children:
                next(children, None)
            kind = stat.S_IFDIR
            if listed := self._siblings(path).get(self._own_name(path)):
                kind = stat.S_IFMT(listed.mode)
        except StatusError as failure:
            if failure.is_limit:
                raise
        return stat.S_IFDIR if follow_links and kind == stat.S_IFLNK else kind

    def _siblings(self, path: str) -> dict[bytes, Attributes]:
        listed = self.client.children(self.name(parent_of(path)))
        return {name: found for name, found in listed if name not in (b".", b"..")}

    def _own_name(self, path: str) -> bytes:
        return self.store.encode_name(path, name_of(path).removesuffix("/"))

    def _note_limit(self, was_opening: bool) -> None:
        self.over_limit = True
        if was_opening:
            self.changing = False

    def _file(self, path: str) -> RemoteFile:
        return RemoteFile(self, self.ssh, self.client, path, self.name(path))

    def _replace(self, source: bytes, target: bytes) -> bool:
        """Rename over the target in one step; False if the server cannot."""
        if POSIX_RENAME not in self.client.extensions:
            return False
        self.changing = True
        try:
            self.client.ask(Packet.EXTENDED, string(POSIX_RENAME), source, target)
        except StatusError as failure:
            if failure.code not in (Code.UNSUPPORTED, Code.PERMISSION_DENIED):
                raise
            return False
        return True
