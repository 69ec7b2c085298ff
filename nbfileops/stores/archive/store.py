"""A store's paths once more, with each archive as a read-only folder.

It serves one command, and unlike other stores it remembers: each archive stays in the version that
was first seen, so that rows and bytes never come from two. A replaced one is `source_changed`.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nbfileops.base.errors import NOT_THERE, FileOpsError, error
from nbfileops.base.paths import is_openpgp_name, parent_of, without_openpgp_ending
from nbfileops.stores.archive.context import ArchiveContext
from nbfileops.stores.archive.members import Members
from nbfileops.stores.archive.names import archive_like, may_enter_archive
from nbfileops.stores.archive.packed_file import PackedFile
from nbfileops.stores.contract import (
    Abilities,
    Download,
    ListQuery,
    Page,
    Removed,
    Store,
    Upload,
    WriteOptions,
)
from nbfileops.stores.entries import Entry, to_batch, to_entries

MOST_AT_ONCE = 64  # Each may hold one of the engine's threads while it waits for its store.


def read_only(url: str) -> FileOpsError:
    return error(
        "read_only",
        f"{url} cannot be changed: an archive is a read-only folder. Copy members out of it, "
        "or name the archive itself, without the closing /.",
    )


@dataclass
class _Archive:
    holder: Store
    entry: Entry
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    opened: Members[Any] | FileOpsError | None = None


class ArchiveStore(Store):
    def __init__(self, base: Store, context: ArchiveContext) -> None:
        super().__init__(base.address, base.account, base.timeout)
        self.base, self.context = base, context
        at_once = min(base.abilities.concurrency, MOST_AT_ONCE)
        self.abilities = Abilities(
            tree_listing=True,
            whole_files=True,
            time_step=2.0,
            permissions=True,
            concurrency=at_once,
        )
        self._archives: dict[str, _Archive | None] = {}  # None where the name is no archive.
        self._looking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def holds(self, path: str, *, afresh: bool = False) -> bool:
        """Whether the path lies in an archive. `afresh` moves on to its latest version."""
        outermost = None
        for name in archive_like(path):
            if outermost := await self._archive_at(name, None, afresh):
                break
        return outermost is not None

    def note(self, entry: Entry) -> None:
        """A listing of the base has shown this archive, which spares asking for it."""
        self._keep(entry.path, _Archive(self.base, entry))

    async def members_at(self, path: str) -> Members[Any] | None:
        """Those of the innermost archive that holds the path."""
        members = None
        for name in archive_like(path):
            if archive := await self._archive_at(name, members):
                members = await self._open(archive, may_enter_archive(path[len(name) :]))
        return members

    async def list_page(self, query: ListQuery) -> Page:
        folder = query.folder
        members = await self._whole_members_at(folder)
        if members == "incomplete":
            return Page(to_batch([]))
        if members is None:
            page = await self.base.list_page(replace(query, recursive=False))
            entries = [self._as_folder(entry.path) or entry for entry in to_entries(page.entries)]
            return replace(page, entries=to_batch(entries))
        if folder not in members.entries:
            raise (self.not_a_folder if folder[:-1] in members.entries else self.not_found)(folder)
        failures = [
            (path, failure.copy())
            for path, failure in members.failures.items()
            if path.startswith(folder) and (query.recursive or _is_shown_in(folder, path, members))
        ]
        entries = [members.entries[folder]] * (folder == members.top)
        entries += members.below(folder, query.recursive)
        return Page(to_batch(entries), failures=failures)

    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        """A link in an archive leads nowhere, so it stays a link."""
        members = await self._whole_members_at(path)
        if members == "incomplete":
            return Entry(path, type="folder") if path.endswith("/") else None
        if members is None:
            return self._as_folder(path) or await self.base.stat(path, follow_links=follow_links)
        if path in members.failures:
            raise members.failures[path].copy()
        return members.entries.get(path) or members.entries.get(f"{path}/")

    @asynccontextmanager
    async def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AsyncIterator[Download]:
        if (members := await self.members_at(path)) is None:
            async with self.base.read(path, expected=expected, start=start, length=length) as read:
                yield read
            return
        entry = self.check_version(path, await self.stat(path), expected)
        if entry.type == "link":
            raise error("is_link", f"{self.url(path)} is a link. Name the file that it leads to.")
        members.check_readable(path)
        left = max(0, entry.size - start)
        chunks = members.read(path, start, left if length is None else min(left, length))
        async with aclosing(chunks):
            yield Download(entry, chunks)

    async def write(self, path: str, options: WriteOptions) -> Upload:
        raise read_only(self.url(path))

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        raise read_only(self.url(path))

    async def make_folder(self, path: str) -> None:
        raise read_only(self.url(path))

    async def remove_folder(self, path: str) -> None:
        raise read_only(self.url(path))

    async def identity(self, path: str) -> str:
        for name in archive_like(path):
            if self._archives.get(name):
                above = parent_of(name)
                return await self.base.identity(above) + path[len(above) :]
        return await self.base.identity(path)

    def _as_folder(self, path: str) -> Entry | None:
        if (archive := self._archives.get(path)) is None:
            return None
        return Entry(f"{path}/", modified=archive.entry.modified, type="folder")

    def _keep(self, name: str, archive: _Archive | None) -> None:
        known = self._archives.get(name)
        if known and archive and known.entry.same_version(archive.entry):
            return
        for inner in [each for each in self._archives if known and each.startswith(f"{name}/")]:
            del self._archives[inner]
        self._archives[name] = archive

    async def _archive_at(
        self, name: str, outer: Members[Any] | None, afresh: bool = False
    ) -> _Archive | None:
        """A real folder of that name comes first."""
        if name in self._archives and not afresh:
            return self._archives[name]
        async with self._looking[name]:
            if outer:
                entry = None if f"{name}/" in outer.entries else outer.entries.get(name)
                self._keep(name, _Archive(self, entry) if entry and entry.type == "file" else None)
            elif afresh or name not in self._archives:
                entry = await self._base_entry(name)
                is_file = entry is not None and entry.type == "file"
                if is_file and self.base.abilities.object_store:
                    is_file = await self._base_entry(f"{name}/") is None
                self._keep(name, _Archive(self.base, entry) if entry and is_file else None)
        return self._archives[name]

    async def _base_entry(self, path: str) -> Entry | None:
        try:
            return await self.base.stat(path, follow_links=True)
        except FileOpsError as failure:
            if failure.has_code("access_denied", "unsafe_name", *NOT_THERE):
                return None
            raise

    async def _open(self, archive: _Archive, holds_another: bool) -> Members[Any]:
        def is_open() -> bool:
            if isinstance(archive.opened, Members) and holds_another:
                return archive.opened.context.reads_members
            return archive.opened is not None

        if not is_open():
            async with archive.opening:
                context = self.context
                if holds_another and not context.reads_members:
                    context = replace(context, reads_members=True)
                try:
                    if not is_open():
                        archive.opened = await self._load(archive, context)
                except FileOpsError as failure:
                    if not failure.has_code("parse_failed", "decryption_failed", "too_large"):
                        raise
                    archive.opened = failure.copy()
        if isinstance(archive.opened, FileOpsError):
            raise archive.opened.copy()
        assert archive.opened
        return archive.opened

    async def _load(self, archive: _Archive, context: ArchiveContext) -> Members[Any]:
        from nbfileops.stores.archive.tar_members import TarMembers
        from nbfileops.stores.archive.zip_members import ZipMembers

        packed, name = PackedFile(archive.holder, archive.entry, context), archive.entry.path
        if archive.holder is self or not archive.holder.abilities.true_sizes:
            await packed.hold()
        if is_openpgp_name(name):
            await packed.decrypt()
        extension = without_openpgp_ending(name).lower().rpartition(".")[2]
        if extension not in ("zip", "tar"):
            await packed.prepare_for_one_pass()
        members: Members[Any]
        if extension == "zip":
            members = ZipMembers(packed, context)
        else:
            members = TarMembers(packed, context, await packed.fetch(0, 16))
        await members.load()
        if not context.reads_members:
            packed.release()  # A watch would else keep every archive that it has seen.
        return members

    async def _whole_members_at(self, path: str) -> Members[Any] | Literal["incomplete"] | None:
        try:
            return await self.members_at(path)
        except FileOpsError as failure:
            is_arriving = failure.has_code("parse_failed", "source_changed", "source_not_found")
            if not (is_arriving and self.context.on_incomplete):
                raise
            if failure.code == "parse_failed":
                self.context.on_incomplete(failure.message)
            return "incomplete"


def _is_shown_in(folder: str, path: str, members: Members[Any]) -> bool:
    """A member that has no path shows in the innermost folder that exists."""
    first, slash, _ = path[len(folder) :].partition("/")
    return not slash or f"{folder}{first}/" not in members.entries


class Archives:
    """One command's archive stores."""

    def __init__(self, context: ArchiveContext | None = None) -> None:
        self.context = context or ArchiveContext()
        self._stores: dict[Store, ArchiveStore] = {}

    def over(self, store: Store) -> ArchiveStore:
        if isinstance(store, ArchiveStore):
            store = store.base
        if store not in self._stores:
            self._stores[store] = ArchiveStore(store, self.context)
        return self._stores[store]
