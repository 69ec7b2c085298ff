"""One container, or with none named, all containers of a storage account."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

import pyarrow as pa

from nbfileops.stores import attributes
from nbfileops.stores.azure import folders, listing
from nbfileops.stores.azure.blocks import BlobUpload
from nbfileops.stores.azure.copying import Copy
from nbfileops.stores.azure.login import find_login
from nbfileops.stores.azure.properties import GROWING, entry_of, is_file
from nbfileops.stores.azure.refusals import code_of, refusal
from nbfileops.stores.azure.service import VERSION, Service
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
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.errors import error
from nbfileops.stores.process import cached_property
from nbfileops.stores.rest.buckets import BucketStore, both
from nbfileops.stores.rest.client import Client, Reply, Request
from nbfileops.stores.rest.network import no_chunks

LONGEST_NAME = 1024
# Azure reads a backslash as a slash and drops the dots that end any part, so such a name would
# reach another blob.
_MISREAD = re.compile(r"\\|\.(/|\Z)")
_ETAG = re.compile(r"[!#-~]+")
_SMALL_PAGE = 1 << 16


class AzureStore(BucketStore):
    # Not `ordered`: Data Lake sorts "/" first, and a folder "d" sorts before "d-1", unlike "d/".
    abilities = Abilities(
        prefix_listing=True,
        tree_listing=True,
        server_copy=True,
        create_if_absent=True,
        conditional_remove=True,
        remove_batch=256,
        whole_files=True,
        growing_classes=GROWING,
        checksum=True,
        metadata=True,
        acl=True,
        forbidden="\\\x7f" + "".join(map(chr, range(32))),
        concurrency=64,
        parallel_reads=4,
    )
    bucket_word = "container"
    copies_blocks = True  # Until the server says that it cannot.
    _hierarchical: bool | None = None

    @cached_property
    def service(self) -> Service:
        return Service(find_login(self.address, self.account), self.timeout)

    @cached_property
    def _lake_endpoint(self) -> str:
        return self.service.login.endpoint.replace(".blob.", ".dfs.", 1)

    @cached_property
    def _lake(self) -> Client:
        return Client(self._lake_endpoint, self.timeout)

    async def list_buckets(self, query: ListQuery) -> Page:
        parameters = {"comp": "list", "marker": query.token}
        reply = await self.call("GET", self.service.url(""), parameters)
        if not reply.ok:
            raise refusal(self, "", reply)
        listed = listing.containers(reply.body)
        return Page(listed.entries, listed.marker)

    async def list_keys(self, query: ListQuery, page_size: int | None = None) -> Page:
        start = query.folder + query.prefix
        if query.token or not self.split(start)[1].endswith("/"):
            return await self._list(query, page_size)
        # Data Lake and Microsoft's tools keep folder "d/" under the name "d", outside the prefix.
        page, own = await both(self._list(query, page_size), folders.flagged_folder(self, start))
        if own is None or page.entries["path"].index(own.path).as_py() >= 0:
            return page
        merged = pa.Table.from_batches([to_batch([own]), page.entries]).combine_chunks()
        return replace(page, entries=merged.to_batches()[0])

    async def stat_file(self, path: str) -> Entry | None:
        found = await self.properties(path)
        return entry_of(path, found) if found and is_file(found) else None

    @asynccontextmanager
    async def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AsyncIterator[Download]:
        self.require_file_name(path)
        if length != 0:
            end = "" if length is None else start + length - 1
            span = {"x-ms-range": f"bytes={start}-{end}"} if start or length else {}
            request = await self.service.request("GET", await self.blob_url(path), {}, span)
            # One reply holds one version, so its headers are the condition.
            async with self.service.client.stream(request) as (reply, chunks):
                if reply.ok and not (start and reply.status == 200):
                    live = entry_of(path, reply.headers) if is_file(reply.headers) else None
                    yield Download(self.check_version(path, live, expected), chunks)
                    return
                if reply.status != 416:
                    raise refusal(self, path, reply)
        entry = self.check_version(path, await self.stat_file(path), expected)
        if length != 0 and start < entry.size:
            raise self.changed(path)
        yield Download(entry, no_chunks())

    async def write(self, path: str, options: WriteOptions) -> Upload:
        self.require_file_name(path)
        await self.blob_url(path)
        return BlobUpload(self, path, options)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        self.require_file_name(path)
        if expected is None or not _ETAG.fullmatch(expected.etag or ""):
            # Without a version to hold on to, the name might be a Data Lake folder's.
            expected = self.check_version(path, await self.stat_file(path), expected)
        reply = await self.send("DELETE", path, {}, {"If-Match": f'"{expected.etag}"'})
        if code_of(reply) == "ConditionNotMet":
            raise self.changed(path) if await self.stat_file(path) else self.not_found(path)
        if not reply.ok:
            raise refusal(self, path, reply)
        return await self.removed(path, reply)

    async def removal(self, entry: Entry) -> Request | None:
        if self._hierarchical or not _ETAG.fullmatch(entry.etag or ""):
            return None
        url, condition = await self.blob_url(entry.path), {"If-Match": f'"{entry.etag}"'}
        return await self.service.request("DELETE", url, {}, condition, in_batch=True)

    async def send_batch(self, headers: Mapping[str, str], body: bytes) -> Reply:
        url, query = (
            self.service.url(self.address.bucket),
            {"restype": "container", "comp": "batch"},
        )
        return await self.call("POST", url, query, headers, body)

    async def removed(self, path: str, reply: Reply) -> Removed:
        return Removed(kept_version=reply.headers.get("x-ms-delete-type-permanent") == "false")

    async def put_marker(self, path: str) -> None:
        await folders.put_marker(self, path)

    async def remove_marker(self, path: str) -> None:
        await folders.remove_marker(self, path)

    def can_copy_from(self, source: Store) -> bool:
        return isinstance(source, AzureStore) and source.service.login == self.service.login

    async def copy_from(
        self, source: Store, entry: Entry, path: str, *, overwrite: bool
    ) -> Collection[str]:
        if not (isinstance(source, AzureStore) and self.can_copy_from(source)):
            raise self.unsupported("copy from another storage account or login")
        self.require_file_name(path)
        return await Copy(source, entry, self, path, overwrite).run()

    def keeps(self, source: Store) -> Collection[str]:
        if not isinstance(source, AzureStore):
            return attributes.HEADERS
        kept = [*attributes.HEADERS, attributes.TAGS]
        if source.service.login.place == self.service.login.place:
            kept.append(attributes.ACL)
            if source.address.bucket == self.address.bucket:
                kept.append(attributes.KMS_KEY)
        return kept

    async def copy_attribute(self, name: str, source: Store, source_path: str, path: str) -> None:
        assert isinstance(source, AzureStore)
        if name == attributes.TAGS:
            query = {"comp": "tags"}
            found = await source.send("GET", source_path, query)
            if not found.ok:
                raise refusal(source, source_path, found)
            xml = {"Content-Type": "application/xml; charset=UTF-8"}
            reply = await self.send("PUT", path, query, xml, found.body, repeatable=True)
        else:
            reply = await self._copy_acl(source, source_path, path)
        if not reply.ok:
            raise refusal(self, path, reply)

    async def _copy_acl(self, source: "AzureStore", source_path: str, path: str) -> Reply:
        found = await source.send_to_lake("HEAD", source_path, {"action": "getAccessControl"}, {})
        if not found.ok or "x-ms-acl" not in found.headers:
            raise refusal(source, source_path, found)
        # Only a superuser may give a file away, and only a member may give it to a group.
        for fields in (("acl", "group", "owner"), ("acl", "group"), ("acl",)):
            given = attributes.present(
                {f"x-ms-{f}": found.headers.get(f"x-ms-{f}") for f in fields}
            )
            reply = await self.send_to_lake("PATCH", path, {"action": "setAccessControl"}, given)
            if reply.status != 403:
                break
        return reply

    async def access(self, path: str) -> Access:
        """Public is what can be read with no login, whichever rule allows it."""
        unsigned = Request("HEAD", await self.blob_url(path), {"x-ms-version": VERSION})
        found, reply = await both(self.properties(path), self.service.client.send(unsigned))
        if found is None:
            raise self.not_found(path)
        if reply.passing:
            raise refusal(self, path, reply)
        return Access(reply.ok, found.get("x-ms-owner"))

    async def identity(self, path: str) -> str:
        container, key = self.split(path)
        return f"azure://{self.service.login.place}/" + (f"{container}/{key}" if container else "")

    async def close(self) -> None:
        if "service" in vars(self):
            await self.service.client.close()
        if "_lake" in vars(self):
            await self._lake.close()

    async def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] = {},
        headers: Mapping[str, str] = {},
        body: bytes = b"",
        repeatable: bool = False,
    ) -> Reply:
        return await self.call(method, await self.blob_url(path), query, headers, body, repeatable)

    async def send_to_lake(
        self, method: str, path: str, query: Mapping[str, object], headers: Mapping[str, str]
    ) -> Reply:
        """To the Data Lake endpoint, which alone has ACLs and directories."""
        url = (await self.blob_url(path)).replace(
            self.service.login.endpoint, self._lake_endpoint, 1
        )
        return await self._lake.send(await self.service.request(method, url, query, headers))

    async def properties(self, path: str) -> Mapping[str, str] | None:
        reply = await self.send("HEAD", path)
        if reply.ok:
            if "x-ms-resource-type" in reply.headers:
                self._note_hierarchy()
            return reply.headers
        if reply.status == 404 and not code_of(reply):  # Only the body says what is missing.
            reply = await self.send("GET", path, {}, {"x-ms-range": "bytes=0-0"})
        failure = refusal(self, path, reply)
        if failure.code in ("source_not_found", "folder_not_found", "not_a_folder"):
            return None
        raise failure

    async def call(
        self,
        method: str,
        url: str,
        query: Mapping[str, object],
        headers: Mapping[str, str] = {},
        body: bytes = b"",
        repeatable: bool = False,
    ) -> Reply:
        request = await self.service.request(method, url, query, headers, body, repeatable)
        return await self.service.client.send(request)

    async def blob_url(self, path: str) -> str:
        container, key = self.split(path)
        is_collapsed = "//" in f"/{key}" and await self._is_hierarchical(container)
        if _MISREAD.search(key) or is_collapsed or len(key) > LONGEST_NAME:
            raise error(
                "unsafe_name",
                f"Azure cannot keep the name {self.url(path)}: it has a backslash, an empty part, "
                f"a part that ends in a dot, or over {LONGEST_NAME} characters. Choose another.",
            )
        return self.service.url(container, key)

    async def _list(self, query: ListQuery, page_size: int | None) -> Page:
        container, folder = self.split(query.folder)
        marker, flagged = query.token or (None, frozenset())
        parameters = {
            "restype": "container",
            "comp": "list",
            "include": "copy,metadata",
            "prefix": folder + query.prefix,
            "delimiter": None if query.recursive else "/",
            "marker": marker,
            "maxresults": page_size,
        }
        reply = await self.call("GET", self.service.url(container), parameters)
        if not reply.ok:
            failure = refusal(self, query.folder, reply)
            is_plain = reply.status in (400, 404, 409) and failure.code != "bucket_not_found"
            if (
                is_plain
                and not marker
                and await folders.crosses_file(self, query.folder + query.prefix)
            ):
                return Page(to_batch([]))
            raise failure
        if len(reply.body) < _SMALL_PAGE:
            listed = listing.blobs(reply.body, flagged)
        else:
            listed = await asyncio.to_thread(listing.blobs, reply.body, flagged)
        if listed.hierarchical:
            self._note_hierarchy()
        return Page(listed.entries, listed.marker and (listed.marker, listed.flagged))

    async def _is_hierarchical(self, container: str) -> bool:
        if self._hierarchical is None:
            query = {"restype": "account", "comp": "properties"}
            reply = await self.call("GET", self.service.url(container), query)
            if reply.passing:
                raise refusal(self, "", reply)
            if reply.headers.get("x-ms-is-hns-enabled") == "true":
                self._note_hierarchy()
            self._hierarchical = bool(self._hierarchical)
        return self._hierarchical

    def _note_hierarchy(self) -> None:
        """Data Lake's own writers create a file empty and then fill it."""
        if not self._hierarchical:
            self._hierarchical = True
            self.abilities = replace(self.abilities, whole_files=False)
