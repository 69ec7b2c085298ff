"""The local disk."""

import asyncio
import io
import os
import stat
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import IO

import pyarrow as pa

from nbfileops.base.descriptors import budget
from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.forks import cached_property
from nbfileops.base.prompts import ASKER
from nbfileops.stores.addresses import WINDOWS
from nbfileops.stores.contract import Abilities, ListQuery, Page, Removed, Upload, WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.local.disk import Disk
from nbfileops.stores.local.download import LocalDownload
from nbfileops.stores.local.listing import FolderScan
from nbfileops.stores.local.locks import FileLock
from nbfileops.stores.local.open_version import OpenVersion
from nbfileops.stores.local.upload import LocalUpload
from nbfileops.stores.local.writers import Writers

LOCK_WAIT = 5.0  # Seconds. A lock that lasts longer is another program's, such as HDF5's.
WINDOWS_FORBIDDEN = '<>:"\\|?*' + "".join(map(chr, range(32)))


class LocalStore(Disk):
    abilities = Abilities(
        tree_listing=True,
        batch_listing=True,
        rename=True,
        create_if_absent=True,
        opens_files=True,
        claims=not WINDOWS,
        keeps_time=True,
        time_step=1e-6,
        permissions=not WINDOWS,
        links=True,
        case_blind=WINDOWS or sys.platform == "darwin",
        forbidden=WINDOWS_FORBIDDEN if WINDOWS else "\0",
        concurrency=64,  # They share their trips to a thread.
    )

    @cached_property
    def _claims(self) -> dict[int, FileLock]:
        """By the identity of the claimed entry."""
        return {}

    @cached_property
    def _writers(self) -> Writers:
        return Writers()

    async def list_page(self, query: ListQuery) -> Page:
        """The token is the next scan, which runs while this one's files are looked at."""
        tops = [*reversed(query.batch)] or [query.folder]
        scan, entries = await (query.token or self._scan(query, tops))
        ahead = asyncio.create_task(self._scan(query, scan.pending)) if scan.pending else None
        return Page(await entries, ahead, scan.failures)

    async def _scan(
        self, query: ListQuery, folders: list[str]
    ) -> tuple[FolderScan, asyncio.Future[pa.RecordBatch]]:
        scan = await self.call(query.folder, FolderScan(self, query, folders).fill, long=True)
        return scan, asyncio.get_running_loop().run_in_executor(None, scan.columns)

    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        return await self.call(path, lambda: self.look(path, follow_links))

    def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> LocalDownload:
        return LocalDownload(self, path, expected, start, length)

    @contextmanager
    def opened(self, entry: Entry, count: Callable[[int], None]) -> Iterator[IO[bytes]]:
        path = entry.path
        try:
            # The stat comes first because opening a pipe would hang.
            self.check_version(path, self.look(path, True), entry)
            with io.FileIO(self.url(path)) as own:
                try:
                    with io.BufferedReader(OpenVersion(self, own.fileno(), entry, count)) as file:
                        yield file
                finally:
                    self.check_open(own.fileno(), entry)
        except OSError as failure:
            if isinstance(failure, FileOpsError) or not failure.errno:  # A parser's own.
                raise
            raise self.translate(path, failure) from None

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
        """Locks that version of a file and changes it. Without a change, it stays locked.

        That is for a move by copy, which would lose whatever a writer still adds.
        """
        claimed = self._claims.pop(id(expected), None)
        lock, waited = claimed or FileLock(), 0.0
        command = ASKER.get()  # Each has its own.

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
                elif writer := self._writers.of(self.url(path), command):
                    if waited < LOCK_WAIT:
                        return False
                    cause = f"{self.url(path)} is still open for writing, in process {writer}."
                    raise error("file_in_use", f"{cause} Move it once it is closed, or copy it.")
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
