"""The local disk."""

import asyncio
import errno
import os
import stat
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import TypeVar

import pyarrow as pa

from nbfileops.stores.addresses import WINDOWS
from nbfileops.stores.contract import (
    Abilities,
    ListQuery,
    Page,
    Removed,
    Store,
    Upload,
    WriteOptions,
)
from nbfileops.stores.descriptors import budget
from nbfileops.stores.entries import EPOCH, Entry, weak_etag
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.local.download import LocalDownload
from nbfileops.stores.local.errands import Errands
from nbfileops.stores.local.listing import Sheet
from nbfileops.stores.local.locks import FileLock
from nbfileops.stores.local.upload import LocalUpload
from nbfileops.stores.process import cached_property

T = TypeVar("T")

LOCK_WAIT = 5.0  # Seconds. A lock that lasts longer is another program's, such as HDF5's.
WINDOWS_FORBIDDEN = '<>:"\\|?*' + "".join(map(chr, range(32)))
_NO_HARD_LINKS = {
    errno.EPERM,
    errno.ENOTSUP,
    errno.EMLINK,
    errno.ENOSYS,
    errno.EACCES,
    errno.EINVAL,
}


class LocalStore(Store):
    abilities = Abilities(
        tree_listing=True,
        rename=True,
        create_if_absent=True,
        claims=not WINDOWS,
        keeps_time=True,
        time_step=1e-6,
        permissions=not WINDOWS,
        links=True,
        case_blind=WINDOWS or sys.platform == "darwin",
        forbidden=WINDOWS_FORBIDDEN if WINDOWS else "\0",
    )

    @cached_property
    def _errands(self) -> Errands:
        return Errands()

    @cached_property
    def _claims(self) -> dict[int, FileLock]:
        """By the identity of the claimed entry."""
        return {}

    async def list_page(self, query: ListQuery) -> Page:
        """The token is the next scan, which runs while this one's files are looked at."""
        sheet, entries = await (query.token or self._scan(query, [query.folder]))
        ahead = asyncio.create_task(self._scan(query, sheet.pending)) if sheet.pending else None
        return Page(await entries, ahead, sheet.failures)

    async def _scan(
        self, query: ListQuery, folders: list[str]
    ) -> tuple[Sheet, asyncio.Future[pa.RecordBatch]]:
        sheet = await self.call(query.folder, Sheet(self, query, folders).fill, long=True)
        return sheet, asyncio.get_running_loop().run_in_executor(None, sheet.columns)

    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        return await self.call(path, lambda: self.look(path, follow_links))

    def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> LocalDownload:
        return LocalDownload(self, path, expected, start, length)

    async def write(self, path: str, options: WriteOptions) -> Upload:
        return LocalUpload(self, path, options)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        await self._under_lock(path, expected, lambda: os.unlink(self.url(path)))
        return Removed()

    @asynccontextmanager
    async def claim(self, entry: Entry) -> AsyncIterator[None]:
        async with budget().reads:
            lock = await self._under_lock(entry.path, entry, None)
            self._claims[id(entry)] = lock
            try:
                yield
            finally:
                self._claims.pop(id(entry), None)
                lock.release()

    async def _under_lock(
        self, path: str, expected: Entry | None, change: Callable[[], None] | None
    ) -> FileLock:
        """Locks that version of a file and changes it. Without a change, it stays locked."""
        claimed = self._claims.pop(id(expected), None)
        lock, waited = claimed or FileLock(), 0.0

        def attempt() -> bool:
            try:
                if not claimed:
                    lock.acquire(self.url(path))
            except BlockingIOError:
                if waited < LOCK_WAIT:
                    return False
            keep = False
            try:
                self.check_version(path, self.look(path, False), expected)
                if change:
                    change()
                keep = change is None
            finally:
                if not keep:
                    lock.release()
            return True

        while not await self.call(path, attempt):
            pause = min(waited + 0.002, 0.1)
            waited += pause
            await asyncio.sleep(pause)
        return lock

    async def make_folder(self, path: str) -> None:
        await self.make_folder_with(path, 0o777)

    async def make_folder_with(self, path: str, mode: int) -> None:
        def make() -> None:
            try:
                os.makedirs(self.url(path), mode | stat.S_IRWXU, exist_ok=True)
            except FileExistsError:
                raise self.not_a_folder(path) from None

        await self.call(path, make)

    async def remove_folder(self, path: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):
                os.rmdir(self.url(path).removesuffix("/"))

        await self.call(path, remove)

    async def rename(
        self, source: str, target: str, *, overwrite: bool, expected: Entry | None = None
    ) -> None:
        await self._under_lock(source, expected, lambda: self.publish(source, target, overwrite))

    async def identity(self, path: str) -> str:
        folder, slash, name = self.url(path).rpartition("/")
        real = await asyncio.to_thread(os.path.realpath, folder + slash)
        spelled = f"file://{real.replace(os.sep, '/').removesuffix('/')}/{name}"
        return spelled.casefold() if self.abilities.case_blind else spelled

    def publish(self, source: str, target: str, overwrite: bool) -> None:
        """Rename in one step; without `overwrite`, never over something that is there."""
        old, new = self.url(source), self.url(target)
        try:
            if overwrite:
                os.replace(old, new)
                # A rename between two hard links of one file succeeds and does nothing.
                if os.path.lexists(old) and os.lstat(old).st_nlink > 1:
                    raise error("same_file", f"{old} and {new} are one file. Nothing was moved.")
            elif WINDOWS:
                os.rename(old, new)
            else:
                _rename_if_absent(old, new)
        except (FileExistsError, IsADirectoryError):
            raise self.exists(target) from None
        except FileNotFoundError:
            missing = target[: target.rfind("/") + 1] if os.path.lexists(old) else source
            raise self.not_found(missing) from None

    async def call(self, path: str, action: Callable[[], T], *, long: bool = False) -> T:
        """One that is `long` gets a thread of its own."""
        try:
            return await (asyncio.to_thread(action) if long else self._errands.run(action))
        except FileOpsError:
            raise
        except OSError as fault:
            raise self.translate(path, fault) from None

    def translate(self, path: str, fault: OSError) -> FileOpsError:
        url = self.url(path)
        match fault.errno:
            case errno.ENOENT:
                return self.not_found(path)
            case errno.ENOTDIR:
                return self.not_a_folder(path)
            case errno.ENOTEMPTY:
                return self.not_empty(path)
            case errno.EXDEV:
                return self.unsupported("rename from one disk to another")
            case errno.EACCES | errno.EPERM | errno.EROFS:
                return error("access_denied", f"{url}: {fault.strerror}. Check its permissions.")
            case errno.ENOSPC | errno.EDQUOT | errno.EFBIG:
                return error("no_space", f"There is no room for {url}. Free some space.")
            case errno.ENAMETOOLONG | errno.EILSEQ:
                return error("unsafe_name", f"{url}: {fault.strerror}. Choose another name.")
        return error("store_error", f"{url}: {fault.strerror}.")

    def look(self, path: str, follow_links: bool) -> Entry | None:
        """`stat`, blocking."""
        wants_folder = not path or path.endswith("/")
        try:
            found = os.stat(self.url(path), follow_symlinks=follow_links or wants_folder)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as fault:
            if fault.errno != errno.ENAMETOOLONG:
                raise
            return None
        entry = _entry(path, found)
        return entry if entry and (entry.type == "folder" or not wants_folder) else None


def _rename_if_absent(old: str, new: str) -> None:
    try:
        os.link(old, new, follow_symlinks=False)
    except OSError as fault:
        if fault.errno not in _NO_HARD_LINKS:
            raise
        if os.path.lexists(new):
            raise FileExistsError(new) from None
        os.rename(old, new)
        return
    try:
        os.unlink(old)
    except PermissionError:
        os.unlink(new)
        raise
    except FileNotFoundError:
        # Somebody who takes no lock was quicker. Our link goes only if theirs holds the bytes.
        if os.lstat(new).st_nlink > 1:
            os.unlink(new)
            raise


def _entry(path: str, found: os.stat_result) -> Entry | None:
    modified = EPOCH + timedelta(microseconds=found.st_mtime_ns // 1000)
    mode = found.st_mode & 0o777
    if stat.S_ISDIR(found.st_mode):
        folder = f"{path.removesuffix('/')}/" if path else ""
        return Entry(folder, 0, None, modified, "folder", mode=mode)
    etag = weak_etag(found.st_size, modified)
    if stat.S_ISLNK(found.st_mode):
        return Entry(path, found.st_size, etag, modified, "link")
    is_file = stat.S_ISREG(found.st_mode)
    return Entry(path, found.st_size, etag, modified, mode=mode) if is_file else None
