"""The store contract, on one bucket or on the list of buckets."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlsplit

import pyarrow.compute as pc

from nbfileops.stores import attributes
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import (
    Abilities,
    Access,
    Download,
    ListQuery,
    Page,
    Removed,
    Store,
    Upload,
    WriteOptions,
)
from nbfileops.stores.entries import Entry, text, to_entries
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.rest.network import is_this_machine, no_chunks
from nbfileops.stores.s3 import objects, removal, tags
from nbfileops.stores.s3.bucket import Body, Bucket, RefusedError, Request
from nbfileops.stores.s3.conditions import Publisher
from nbfileops.stores.s3.copying import Copy
from nbfileops.stores.s3.listing import list_buckets, list_keys
from nbfileops.stores.s3.upload import S3Upload

T = TypeVar("T")


class S3Store(Store):
    abilities = Abilities(
        prefix_listing=True,
        tree_listing=True,
        ordered=True,
        ranged_listing=True,
        server_copy=True,
        create_if_absent=True,
        conditional_remove=True,
        remove_batch=1000,
        whole_files=True,
        checksum=True,
        metadata=True,
        acl=True,
        concurrency=128,
        parallel_reads=8,
    )

    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        super().__init__(address, account, timeout)
        self._own = Bucket(address, account, timeout)
        self._publisher = Publisher(self._own)
        self._below: dict[str, Bucket] = {}  # In s3://, the buckets that were looked into.
        self._singly = asyncio.Semaphore(self.abilities.concurrency)
        if self._own.is_directory or not address.bucket:
            self.abilities = replace(
                self.abilities,
                ordered=False,
                ranged_listing=False,
                tree_listing=bool(address.bucket),
                acl=not self._own.is_directory,
            )

    async def list_page(self, query: ListQuery) -> Page:
        if self.address.bucket:
            return await list_keys(self._own, query)
        if not query.folder:
            return await list_buckets(self._own, query)
        bucket, folder = self._locate(query.folder)
        page = await list_keys(bucket, replace(query, folder=folder))
        paths = pc.binary_join_element_wise(text(bucket.name), page.entries["path"], text("/"))
        return Page(page.entries.set_column(0, "path", paths), page.token)

    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        if not path and not self.address.bucket:
            return Entry("", type="folder")
        bucket, key = self._locate(path)
        if path and not path.endswith("/"):
            headers = await objects.head(bucket, key) if key else None
            return None if headers is None else await objects.to_entry(bucket, path, headers)
        first = await self._first_keys(bucket, key, 1)
        if not key:
            return Entry(path, type="folder")
        if first and first[0].path == key:
            return replace(first[0], path=path)
        return Entry(path, type="folder", virtual=True) if first else None

    @asynccontextmanager
    async def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AsyncIterator[Download]:
        bucket, key = self._locate(path)
        if not key or key.endswith("/"):
            raise self.not_found(path)
        span = f"bytes={start}-{'' if length is None else start + length - 1}"
        request = Request("GET", key, headers={"Range": span} if start or length else {})
        reply = None
        if length != 0:
            with suppress(RefusedError):  # The range lies past the end.
                reply = await objects.open_object(bucket, request, (416,))
        if reply is None:
            entry = self.check_version(path, await self.stat(path), expected)
            if length != 0 and start < entry.size:
                raise self.changed(path)
            yield Download(entry, no_chunks())
            return
        try:
            entry = self.check_version(
                path, await objects.to_entry(bucket, path, reply.headers), expected
            )
            end = entry.size if length is None else min(entry.size, start + length)
            if reply.headers.get("Content-Length") != str(end - start):
                raise self.unsupported("read a part of a file")
            yield Download(entry, reply)
        finally:
            reply.release()

    async def write(self, path: str, options: WriteOptions) -> Upload:
        kms_key = options.attributes.get(attributes.KMS_KEY)
        storage = await objects.storage_headers(self._to_change(path), kms_key)
        return S3Upload(self._publisher, path, options, storage)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        self._to_change(path)
        if expected is None:
            return await self._delete(Entry(path))
        return await self._delete(self.check_version(path, await self._version(path), expected))

    async def remove_many(self, entries: Sequence[Entry]) -> list[Removed | FileOpsError]:
        try:
            listed = await removal.listed_versions(self._own, [entry.path for entry in entries])
        except FileOpsError as failure:
            return [failure] * len(entries)

        async def look(entry: Entry) -> Entry:
            self._to_change(entry.path)
            live = listed.get(entry.path) or await self._version(entry.path)
            return self.check_version(entry.path, live, entry)

        async def remove(live: Entry | FileOpsError) -> Removed | FileOpsError:
            if isinstance(live, FileOpsError):
                return live
            if live.path in batched:
                return batched[live.path] or self.changed(live.path)
            return await self._outcome(self._delete, live)

        looks = await asyncio.gather(*(self._outcome(look, entry) for entry in entries))
        batch = [
            live for live in looks if isinstance(live, Entry) and removal.fits_a_batch(live.path)
        ]
        batched = await removal.delete_batch(self._own, batch) if len(batch) > 1 else {}
        return await asyncio.gather(*map(remove, looks))

    async def make_folder(self, path: str) -> None:
        if not path:
            await self.stat(path)  # Buckets are not made here, so this one must exist.
            return
        bucket = self._to_change(path, folder=True)
        body = Body.of([], signed=bucket.is_directory)
        request = Request("PUT", path, {}, await objects.storage_headers(bucket), body, True)
        with suppress(FileExistsError):
            await self._publisher.put(request, overwrite=False)

    async def remove_folder(self, path: str) -> None:
        bucket = self._to_change(path, folder=True)
        first = await self._first_keys(bucket, path, 2)
        if any(entry.path != path for entry in first):
            raise self.not_empty(path)
        if first:
            # A key that ends in "/" can hold bytes of its own, which no copy has carried along.
            marker = await objects.stat(bucket, path)
            if marker and marker.size:
                raise self.not_empty(path)
            await removal.delete(bucket, path)

    def can_copy_from(self, source: Store) -> bool:
        if not (isinstance(source, S3Store) and source.address.bucket):
            return False
        ours, theirs = self._own.settings, source._own.settings
        return (ours.login, ours.endpoint) == (theirs.login, theirs.endpoint)

    async def copy_from(
        self, source: Store, entry: Entry, path: str, *, overwrite: bool
    ) -> Collection[str]:
        if not (isinstance(source, S3Store) and self.can_copy_from(source)):
            raise self.unsupported(f"copy from {source.address.root}")
        bucket = self._to_change(path)
        # Some servers ignore a copy's conditions, so both ends are looked at just before.
        looks = [objects.head(source._own, entry.path)]
        if not overwrite:
            looks.append(objects.head(bucket, path))
        headers, *target = await asyncio.gather(*looks)
        if headers is None:
            raise source.not_found(entry.path)
        live = await objects.to_entry(source._own, entry.path, headers)
        source.check_version(entry.path, live, entry)
        if any(found is not None for found in target):
            raise self.exists(path)
        await Copy(source._own, live, headers, source.changed(live.path)).to(
            self._publisher, path, overwrite
        )
        return [name for name in live.attributes if name not in self.keeps(source)]

    def keeps(self, source: Store) -> Collection[str]:
        if not isinstance(source, S3Store):
            return objects.HEADERS
        return [*objects.HEADERS, *objects.kept(self._own, source._own)]

    async def copy_attribute(self, name: str, source: Store, source_path: str, path: str) -> None:
        assert isinstance(source, S3Store)
        wanted = await tags.for_copy(*source._locate(source_path), self._own)
        await tags.put(self._to_change(path), path, wanted)

    async def access(self, path: str) -> Access:
        """Public is what can be read with no login, whether by an ACL or by a policy."""
        bucket, key = self._locate(path)
        policy = await bucket.fetch(Request("GET", key, {"acl": ""}), "AccessControlPolicy")
        owner = policy.findtext("Owner/DisplayName") or policy.findtext("Owner/ID")
        return Access(await objects.is_public(bucket, key), owner or None)

    async def identity(self, path: str) -> str:
        bucket, key = self._locate(path) if path else (self._own, "")
        route = await bucket.route()
        if route.is_aws:  # A bucket's name is its own in all regions of a partition.
            server = "aws-cn" if route.host.endswith(".cn") else "aws"
        else:
            parts = urlsplit(f"//{route.host.removeprefix(f'{bucket.name}.')}")
            host = (parts.hostname or "").removesuffix(".")
            server = f"{'localhost' if is_this_machine(host) else host}:{parts.port or ''}"
        return f"s3://{server}/{bucket.name}/{key}" if bucket.name else f"s3://{server}/"

    async def close(self) -> None:
        for bucket in (self._own, *self._below.values()):
            await bucket.close()

    def _locate(self, path: str) -> tuple[Bucket, str]:
        if self.address.bucket:
            return self._own, path
        name, _, key = path.partition("/")
        if name not in self._below:
            address = replace(self.address, root=f"{self.address.root}{name}/", bucket=name)
            self._below[name] = Bucket(address, self.account, self.timeout)
        return self._below[name], key

    def _to_change(self, path: str, *, folder: bool = False) -> Bucket:
        """Without a key, a PUT or DELETE would make or remove the bucket itself."""
        if not self.address.bucket or not path:
            raise error(
                "unsupported",
                f"{self.url(path)} is left as it is: name a file or folder inside one bucket.",
            )
        if path.endswith("/") != folder:
            kind = "folder" if folder else "file"
            raise error("unsafe_name", f"{self.url(path)} is not a name for a {kind}.")
        return self._own

    async def _first_keys(self, bucket: Bucket, folder: str, count: int) -> list[Entry]:
        query = ListQuery(folder, recursive=True)
        found: list[Entry] = []
        while len(found) < count:  # A page may be empty where many versions were deleted.
            page = await list_keys(bucket, query, count)
            found += to_entries(page.entries)
            if page.token is None:
                break
            query = replace(query, token=page.token)
        return found

    async def _version(self, key: str) -> Entry | None:
        """As `stat`, also for an account that may list and delete but not read."""
        try:
            return await self.stat(key)
        except FileOpsError as failure:
            if failure.code != "access_denied" or self._own.is_directory:
                raise
            with suppress(PermissionError):
                first = await self._first_keys(self._own, key, 1)
                return first[0] if first and first[0].path == key else None
            raise

    async def _delete(self, live: Entry) -> Removed:
        removed = await removal.delete(self._own, live.path, live.etag)
        if removed is None:
            raise self.changed(live.path)
        return removed

    async def _outcome(
        self, action: Callable[[Entry], Awaitable[T]], entry: Entry
    ) -> T | FileOpsError:
        async with self._singly:
            try:
                return await action(entry)
            except FileOpsError as failure:
                return failure
