"""One login to a share. Paths go through smbclient, which follows DFS referrals."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from typing import Any

from smbclient._io import SMBFileTransaction, SMBRawIO
from smbprotocol.exceptions import SMBOSError, SMBResponseException
from smbprotocol.file_info import (
    FileAttributes,
    FileDispositionInformation,
    FileInformationClass,
)
from smbprotocol.open import CreateOptions, Open
from smbprotocol.open import FilePipePrinterAccessMask as Access

from nbfileops.stores.contract import ListQuery, Page, WriteOptions
from nbfileops.stores.entries import Entry, Kind, to_batch
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.pooled import PooledStore, Reader, Session, Writer, parent
from nbfileops.stores.smb import faults, names, samba, wire
from nbfileops.stores.smb.connections import Connections
from nbfileops.stores.smb.files import SmbReader, SmbWriter, entry_of, to_entry
from nbfileops.stores.staging import staged_path

REFUSALS = (SMBOSError, SMBResponseException)
LOOK = Access.FILE_READ_ATTRIBUTES
ITSELF = CreateOptions.FILE_OPEN_REPARSE_POINT  # Not what a link points to.
FOLDER, FILE = CreateOptions.FILE_DIRECTORY_FILE, CreateOptions.FILE_NON_DIRECTORY_FILE
_IS_FOLDER = FileAttributes.FILE_ATTRIBUTE_DIRECTORY
_IS_REPARSED = FileAttributes.FILE_ATTRIBUTE_REPARSE_POINT
# Symbolic links, junctions and Linux links. Other tags mark DFS, deduplicated or tiered files.
_LINK_TAGS = {0xA000000C, 0xA0000003, 0xA000001D}


def is_link(found: wire.Record) -> bool:
    return bool(found.attributes & _IS_REPARSED) and found.reparse_tag in _LINK_TAGS


class SmbSession(Session):
    def __init__(
        self, store: "PooledStore[SmbSession]", connections: Connections, login: dict[str, Any]
    ) -> None:
        self._store, self._connections = store, connections
        self._login = {**login, "connection_cache": connections}
        self._is_samba: dict[object, bool] = {}

    def close(self) -> None:
        self._connections.close()

    def scan(self, query: ListQuery) -> Page:
        try:
            with self._opened(query.folder, Access.FILE_READ_DATA | LOOK, FOLDER) as folder:
                return self._page(folder, query)
        except REFUSALS as refusal:
            if faults.status_of(refusal) == faults.NO_SUCH_PATH:
                self._check_no_file_above(query.folder)
            raise

    def stat(self, path: str, follow_links: bool) -> Entry | None:
        if names.has_forbidden(path):
            return None
        wants_folder = not path or path.endswith("/")
        follow = follow_links or wants_folder
        try:
            file = self._file(path, LOOK, 0 if follow else ITSELF)
            SMBFileTransaction(file).commit()  # Opens and closes it in one round trip.
            entry = entry_of(path, file.fd)
            if not follow and file.fd.file_attributes & (_IS_FOLDER | _IS_REPARSED):
                with self._opened(path, LOOK, ITSELF) as opened:
                    entry = self._describe(path, opened)
        except REFUSALS as refusal:
            if faults.status_of(refusal) in (
                *faults.MISSING,
                faults.NOT_A_FOLDER,
                faults.NAME_INVALID,
            ):
                return None
            raise
        return entry if entry.type == "folder" or not wants_folder else None

    def reader(self, path: str, expected: Entry | None, start: int, length: int | None) -> Reader:
        file = self._file(path, Access.FILE_READ_DATA | LOOK, FILE)
        file.open()
        try:
            entry = self._store.check_version(path, entry_of(path, file.fd), expected)
        except FileOpsError:
            file.close()
            raise
        return SmbReader(self._store, file, entry, start, length)

    def writer(self, staged: str, final: str, options: WriteOptions, offset: int) -> Writer:
        access = Access.FILE_WRITE_DATA | Access.FILE_WRITE_ATTRIBUTES | LOOK
        file = self._file(staged, access, FILE, mode="r" if offset else "w")
        try:
            file.open()
        except REFUSALS as refusal:
            if not offset and faults.status_of(refusal) in faults.MISSING:
                raise self._store.not_found(parent(final)) from None
            raise
        if options.overwrite and not offset:
            self._keep_permissions(final, staged)
        return SmbWriter(file, options, offset)

    def publish(
        self, source: str, target: str, overwrite: bool, expected: Entry | None = None
    ) -> None:
        names.check(self._store.address.root, target, new=True)
        if overwrite:  # Samba would replace a file that somebody is writing.
            self._check_not_in_use(target, share="rd")
        with _closing(self.claim(source, expected)) as file:
            name = self._new_name(file, source, target)
            self.changing = True
            try:
                wire.rename(file, name, overwrite)
            except SMBResponseException as refusal:
                raise self._why_not_renamed(target, refusal) from None
            if self._on_samba(file):
                samba.respell(file, name)

    def unlink(self, path: str, expected: Entry | None = None) -> None:
        self.unlink_claimed(path, self.claim(path, expected))

    def claim(self, path: str, expected: Entry | None) -> SMBRawIO:
        """That version of a file or link, which nobody else can write, rename or remove now.

        A handle follows its file, so a second holder would act on it under its new name.
        """
        file = self._file(path, Access.DELETE | LOOK, ITSELF, share="r")
        file.open()
        try:
            self._store.check_version(path, self._describe(path, file.fd), expected)
            # Samba finds a file first and locks it then, so it may have lost its name in between.
            if self.stat(path, False) is None:
                raise self._store.not_found(path)
        except (FileOpsError, *REFUSALS):
            file.close()
            raise
        return file

    def unlink_claimed(self, path: str, claimed: SMBRawIO) -> None:
        with _closing(claimed) as file:
            try:
                self._delete(file)
            except SMBResponseException as refusal:
                if refusal.status != faults.NOT_EMPTY:
                    raise
                raise error(
                    "unsupported",
                    f"{self._store.url(path)} is a link to a folder that holds files, which Samba "
                    "does not let a client remove. Remove the link on the server.",
                ) from None

    def mkdir(self, path: str) -> None:
        names.check(self._store.address.root, path, new=True)
        SMBFileTransaction(self._file(path, LOOK, FOLDER, mode="x")).commit()

    def rmdir(self, path: str) -> None:
        with self._opened(path, Access.DELETE, FOLDER | ITSELF) as folder:
            self._delete(folder)

    def locate(self, folder: str) -> tuple[str, str]:
        """The server of a folder, and its share and path there, with links and DFS resolved."""
        with suppress(FileOpsError, *REFUSALS), self._opened(folder, LOOK, FOLDER) as opened:
            real = samba.real_folder(opened) if samba.within_share(opened) else ""
            if real is not None:
                host, share = opened.tree_connect.share_name.strip("\\").split("\\")
                return host, f"{share}/{real}".replace("\\", "/").removesuffix("/") + "/"
        if not folder:
            return self._store.address.host, f"{self._store.address.bucket}/"
        host, above = self.locate(parent(folder))
        return host, above + folder.removeprefix(parent(folder))

    def _file(
        self, path: str, access: int, options: int, mode: str = "r", share: str = "rwd"
    ) -> SMBRawIO:
        address = self._store.address
        names.check(address.root, path)
        name = "\\".join(["", "", address.host, address.bucket, *filter(None, path.split("/"))])
        return SMBRawIO(name, mode, share, access, create_options=options, **self._login)

    def _opened(self, path: str, access: int, options: int) -> AbstractContextManager[Open]:
        file = self._file(path, access, options)
        file.open()
        return _closing(file)

    def _delete(self, file: Open) -> None:
        deleting = FileDispositionInformation()
        deleting["delete_pending"] = True
        self.changing = True
        wire.change(file, wire.FILE, deleting.INFO_CLASS, deleting)

    def _describe(self, path: str, file: Open) -> Entry:
        if file.file_attributes & _IS_REPARSED:
            tag = wire.query(file, wire.FILE, FileInformationClass.FILE_ATTRIBUTE_TAG_INFORMATION)
            return entry_of(path, file, int.from_bytes(tag[4:8], "little") in _LINK_TAGS)
        may_hide = file.file_attributes & _IS_FOLDER and self._on_samba(file)
        return entry_of(path, file, bool(may_hide and samba.is_linked_folder(file)))

    def _on_samba(self, file: Open) -> bool:
        if file.connection not in self._is_samba:
            self._is_samba[file.connection] = samba.serves(file)
        return self._is_samba[file.connection]

    def _page(self, folder: Open, query: ListQuery) -> Page:
        found = list(wire.listing(folder))
        if all(one.name == ".." for one in found) and self._on_samba(folder):
            # It leaves out what it may not look at, even ".", so a shut folder seems empty.
            self.stat(staged_path(query.folder), False)
        prefix = query.prefix.partition("/")[0]
        wanted = [
            one for one in found if one.name not in (".", "..") and one.name.startswith(prefix)
        ]
        links = {one.name for one in wanted if is_link(one)}
        plain = [
            one.name for one in wanted if one.attributes & (_IS_FOLDER | _IS_REPARSED) == _IS_FOLDER
        ]
        if plain and self._on_samba(folder):
            links |= samba.linked_folders(folder, plain, found)
        entries, failures = [], []
        for one in wanted:
            path, is_folder = query.folder + one.name, one.attributes & _IS_FOLDER
            if reason := names.flaw(one.name) or self._stands_in(folder, one.name):
                message = f"{self._store.url(path)}: {reason}. Rename or --exclude it."
                failures.append((path, error("unsafe_name", message)))
                continue
            kind: Kind = "link" if one.name in links else "folder" if is_folder else "file"
            size = 0 if is_folder else one.size
            entries.append(to_entry(path, kind, size, timedelta(microseconds=one.micros)))
        return Page(to_batch(entries), None, failures)

    def _stands_in(self, folder: Open, name: str) -> str | None:
        if "~" not in name or not names.STAND_IN.fullmatch(name) or not self._on_samba(folder):
            return None
        real = samba.real_name(folder, name)
        if real is None or real.endswith(name):
            return None
        return f"this is Samba's stand-in for {real!r}, a name that a share cannot show"

    def _check_no_file_above(self, path: str) -> None:
        above = parent(path)
        while above and not (found := self.stat(above.removesuffix("/"), True)):
            above = parent(above)
        if above and found and found.type != "folder":
            raise self._store.not_a_folder(path)

    def _new_name(self, file: Open, source: str, target: str) -> str:
        name = target.rpartition("/")[2]
        if parent(source) == parent(target):
            folder = samba.within_share(file).rpartition("\\")[0]
        else:
            there = self._file(parent(target), LOOK, FOLDER)
            self._store.attempt(parent(target), SMBFileTransaction(there).commit)
            if there.fd.tree_connect is not file.tree_connect:
                raise self._store.unsupported("rename from one DFS target to another")
            folder = samba.within_share(there.fd)
        return f"{folder}\\{name}" if folder else name

    def _why_not_renamed(self, target: str, refusal: Exception) -> FileOpsError:
        """Servers say "access denied" of a target that is a folder, or is open somewhere."""
        if faults.status_of(refusal) in (faults.ACCESS_DENIED, faults.IS_A_FOLDER):
            there = self.stat(target, True)
            if there and there.type == "folder":
                return self._store.exists(target)
            self._check_not_in_use(target, share="r")
        return faults.translate(self._store, target, refusal)

    def _check_not_in_use(self, path: str, share: str) -> None:
        try:
            SMBFileTransaction(self._file(path, Access.DELETE, ITSELF, share=share)).commit()
        except REFUSALS as refusal:
            if faults.status_of(refusal) == faults.SHARING_VIOLATION:
                raise faults.translate(self._store, path, refusal) from None

    def _keep_permissions(self, final: str, staged: str) -> None:
        """Replacing a private file must not open it to others."""
        with suppress(*REFUSALS):
            with self._opened(final, Access.READ_CONTROL, FILE) as old:
                rights = wire.query(old, wire.SECURITY, 0, wire.DACL)
            with self._opened(staged, Access.WRITE_DAC, FILE) as new:
                wire.change(new, wire.SECURITY, 0, rights, wire.DACL)


@contextmanager
def _closing(file: SMBRawIO) -> Iterator[Open]:
    try:
        yield file.fd
    except TimeoutError:
        raise  # Closing would only wait as long again.
    except Exception:
        file.close()
        raise
    file.close()
