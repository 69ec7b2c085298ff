"""The contract on top of the NameNode's few calls."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from nbfileops.base.errors import NOT_THERE, FileOpsError, error
from nbfileops.base.paths import parent_of
from nbfileops.stores.contract import (
    Abilities,
    Download,
    Removed,
    Staged,
    Store,
    Upload,
    WriteOptions,
)
from nbfileops.stores.entries import EPOCH, Entry
from nbfileops.stores.hadoop.site import Site, host_of
from nbfileops.stores.servers import STRANDED, make_entry
from nbfileops.stores.staging import staged_path

BUFFERED = 1 << 20  # What an upload collects before it sends.


@dataclass(frozen=True, slots=True)
class Status:
    entry: Entry
    permission: int
    inode: int | None = None


def to_entry(path: str, is_folder: bool, size: int, millis: int) -> Entry:
    modified = EPOCH + timedelta(milliseconds=millis)
    return make_entry(path, "folder" if is_folder else "file", size, modified)


class Sink(ABC):
    """A new file that is open for writing. The first call creates it."""

    @abstractmethod
    async def write(self, data: bytes) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Give up, returning only when the file can no longer come into being."""


class HadoopStore(Store):
    abilities = Abilities(
        rename=True,
        create_if_absent=True,
        keeps_time=True,
        time_step=1e-3,
        forbidden="\0:",
        concurrency=32,  # Closing a file often waits half a second for its last block.
    )
    _site: Site | None = None
    _cluster_name = ""

    @abstractmethod
    async def ask_status(self, path: str) -> Status: ...

    @abstractmethod
    async def ask_rename(self, source: str, target: str, overwrite: bool) -> None:
        """In one step, and never into a folder. Any refusal will do: the caller finds the cause."""

    @abstractmethod
    async def ask_delete(self, path: str, *, only_closed: bool = False) -> bool:
        """Never recursive. Whether it was there."""

    @abstractmethod
    async def ask_mkdirs(self, path: str, permission: int) -> None: ...

    @abstractmethod
    async def ask_set_time(self, path: str, millis: int) -> None: ...

    @abstractmethod
    def stream(self, found: Status, start: int, end: int) -> AsyncGenerator[bytes, None]: ...

    @abstractmethod
    def sink(self, path: str, permission: int) -> Sink:
        """It makes no folders."""

    async def site(self) -> Site:
        if self._site is None:
            self._site = await asyncio.to_thread(Site)
        return self._site

    def absolute(self, path: str) -> str:
        """The name that the NameNode knows."""
        name = path.removesuffix("/")
        has_odd_part = name and {"", ".", ".."} & set(name.split("/"))
        if has_odd_part or set(name) & set(self.abilities.forbidden):
            raise error(
                "unsafe_name",
                f"Hadoop does not allow the name {self.url(path)}: "
                "no part may hold a colon, or be empty, . or .. Choose another.",
            )
        return f"/{name}"

    async def status(self, path: str) -> Status | None:
        if set(path) & set(self.abilities.forbidden):
            return None
        try:
            return await self.ask_status(path)
        except FileOpsError as failure:
            if not failure.has_code(*NOT_THERE):
                raise
            return None

    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        found = await self.status(path)
        if found is None or (path.endswith("/") and found.entry.type != "folder"):
            return None
        return found.entry

    @asynccontextmanager
    async def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AsyncIterator[Download]:
        found = await self.status(path)
        if found is None:
            raise self.not_found(path)
        entry = self.check_version(path, found.entry, expected)
        end = entry.size if length is None else min(entry.size, start + length)

        async def check_unchanged(*, all_came: bool) -> None:
            now = await self.status(path)
            if now is None and all_came:  # These bytes may be all that is left of it.
                return
            if now is None or now.inode != found.inode or not now.entry.same_version(entry):
                raise self.changed(path) from None

        async def chunks() -> AsyncGenerator[bytes, None]:
            offset, last = start, b""
            try:
                async with aclosing(self.stream(found, start, end)) as stream:
                    async for data in stream:
                        offset += len(data)
                        if offset < end:
                            yield data
                        else:
                            last += data  # Held back until the version is sure.
            except FileOpsError as failure:
                if not failure.has_code("timeout", "source_changed"):
                    await check_unchanged(all_came=False)  # A replaced file has lost its blocks.
                raise
            await check_unchanged(all_came=offset == max(start, end))
            if offset != max(start, end):
                raise error(
                    "connection_failed",
                    f"The cluster sent {offset - start} of {end - start} bytes of "
                    f"{self.url(path)}. Try again.",
                    retryable=True,
                )
            if last:
                yield last

        async with aclosing(chunks()) as stream:
            yield Download(entry, stream)

    async def write(self, path: str, options: WriteOptions) -> Upload:
        self.absolute(path)
        return _HadoopUpload(self, path, options)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        self.check_version(path, await self.stat(path), expected)
        # An open file keeps its size and time while it grows, so its version tells nothing.
        if not await self.ask_delete(path, only_closed=expected is not None):
            raise self.not_found(path)
        return Removed()

    async def make_folder(self, path: str) -> None:
        if await self.stat(path):  # Making it again needs rights that may be lacking.
            return
        try:
            await self.ask_mkdirs(path, 0o777 & ~(await self.site()).umask)
        except FileExistsError:
            raise self.not_a_folder(path) from None

    async def remove_folder(self, path: str) -> None:
        with suppress(FileNotFoundError):
            await self.folder_status(path)
            await self.ask_delete(path)

    async def rename(
        self, source: str, target: str, *, overwrite: bool, expected: Entry | None = None
    ) -> None:
        self.check_version(source, await self.stat(source), expected)
        await self.publish(source, target, overwrite)

    async def publish(self, source: str, target: str, overwrite: bool) -> None:
        try:
            await self.ask_rename(source, target, overwrite)
        except FileOpsError as failure:
            if failure.retryable or not failure.has_code(
                *NOT_THERE, "target_exists", "store_error"
            ):
                raise
            if STRANDED in failure.message:  # No cause matters more than where the old file is.
                raise
            if not await self.stat(source):
                raise self.not_found(source) from None
            there = await self.stat(target)
            if there and (there.type == "folder" or not overwrite or source == target):
                raise self.exists(target) from None
            await self.folder_status(parent_of(target))
            if "encryption zone" in failure.message or "nameservice" in failure.message:
                raise self.unsupported("rename across encryption zones or name services") from None
            raise

    async def folder_status(self, folder: str) -> Status:
        found = await self.status(folder)
        if found is None:
            raise self.not_found(folder) from None
        if found.entry.type != "folder":
            raise self.not_a_folder(folder) from None
        return found

    async def identity(self, path: str) -> str:
        if not self._cluster_name:
            site = await self.site()
            host = self.address.host or host_of(site.default_cluster())
            self._cluster_name = await asyncio.to_thread(site.cluster_name, host)
        return f"hadoop://{self._cluster_name}/{path}"


class _HadoopUpload(Upload):
    def __init__(self, store: HadoopStore, path: str, options: WriteOptions) -> None:
        self._store, self._path, self._options = store, path, options
        self._staged = staged_path(path)
        self._sink: Sink | None = None
        self._buffer = bytearray()

    async def write(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) >= BUFFERED:
            await self._flush()

    async def finish(self) -> Staged:
        store = self._store
        await (await self._flush()).close()
        if self._options.modified:
            millis = (self._options.modified - EPOCH) // timedelta(milliseconds=1)
            with suppress(PermissionError):  # The file that it replaces may be read-only.
                await store.ask_set_time(self._staged, max(millis, 0))
        return Staged((await store.ask_status(self._staged)).entry.size)

    async def commit(self) -> None:
        await self._store.publish(self._staged, self._path, self._options.overwrite)
        self._sink = None

    async def abort(self) -> None:
        if self._sink:
            await self._sink.stop()
            if await self._store.status(self._staged):
                await self._store.ask_delete(self._staged)
            self._sink = None

    async def _flush(self) -> Sink:
        if self._sink is None:
            self._sink = self._store.sink(self._staged, await self._permission())
        data, self._buffer = bytes(self._buffer), bytearray()
        try:
            await self._sink.write(data)
        except FileOpsError as failure:
            if failure.has_code(*NOT_THERE):
                await self._store.folder_status(parent_of(self._path))
            raise
        return self._sink

    async def _permission(self) -> int:
        """Replacing a private file must not open it to others."""
        old = await self._store.status(self._path) if self._options.overwrite else None
        if old and old.entry.type == "file":
            return old.permission & 0o777
        return 0o666 & ~(await self._store.site()).umask
