"""One bucket, or with none named, all buckets of a project."""

import asyncio
import re
import time
from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from nbfileops.stores import attributes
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
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.gcs import objects
from nbfileops.stores.gcs.download import download
from nbfileops.stores.gcs.login import Google, Login, find_login
from nbfileops.stores.gcs.refusals import refusal
from nbfileops.stores.gcs.upload import ObjectUpload
from nbfileops.stores.process import cached_property
from nbfileops.stores.rest.buckets import BucketStore, both
from nbfileops.stores.rest.client import Client, Reply, Request, is_loopback, with_query
from nbfileops.stores.rest.pace import past_throttling
from nbfileops.stores.rest.tokens import Tokens

LONGEST_NAME = 1024  # Bytes.
REWRITE_STEP = 128 << 20  # Between regions or classes, what one call copies within its timeout.
VERSIONING_TRUSTED = 60.0  # Seconds.
_NAME_START = re.compile("[^\0\r\n\ud800-\udfff]*")


class GcsStore(BucketStore):
    abilities = Abilities(
        prefix_listing=True,
        tree_listing=True,
        ordered=True,
        ranged_listing=True,
        server_copy=True,
        create_if_absent=True,
        conditional_remove=True,
        remove_batch=100,
        whole_files=True,
        checksum=True,
        metadata=True,
        time_step=0.001,
        acl=True,
        forbidden="\0\r\n",
        concurrency=64,
        parallel_reads=4,
    )

    @cached_property
    def login(self) -> Login:
        return find_login(self.account)

    @cached_property
    def tokens(self) -> Tokens | None:
        return None if self.login.anon else Tokens(self.login.endpoint, self._google.token)

    @cached_property
    def _google(self) -> Google:
        return Google(self.login, self.timeout)

    @cached_property
    def client(self) -> Client:
        return Client(self.login.endpoint, self.timeout)

    @cached_property
    def _versioning(self) -> dict[str, tuple[float, asyncio.Task[bool]]]:
        return {}

    async def list_buckets(self, query: ListQuery) -> Page:
        if self.tokens:
            await self.tokens.headers()
        project = self._google.project
        reply = await self.send(
            "GET", "/storage/v1/b", {"project": project, "pageToken": query.token}
        )
        if reply.status == 400 and not project:
            raise error("bad_account", "Listing gs:// needs a project. Add an account with one.")
        if not reply.ok:
            raise refusal(self, "", reply)
        page = objects.parsed(reply.body)
        entries = [Entry(f"{item['name']}/", type="folder") for item in page.get("items", [])]
        return Page(to_batch(entries), page.get("nextPageToken") or None)

    async def list_keys(self, query: ListQuery, page_size: int | None = None) -> Page:
        prefix = self.split(query.folder)[1] + query.prefix
        if _as_name(prefix) != prefix:
            return Page(to_batch([]))
        parameters = {
            "prefix": prefix,
            "delimiter": None if query.recursive else "/",
            "startOffset": _as_name(query.start_after),  # Inclusive; the rest is dropped below.
            "pageToken": query.token,
            "maxResults": page_size,
            "fields": objects.LISTED_FIELDS,
            "prettyPrint": "false",
        }
        reply = await self.send("GET", f"{self.bucket_url(query.folder)}/o", parameters)
        if reply.status == 404:
            raise self.no_bucket(query.folder)
        if not reply.ok:
            raise refusal(self, query.folder, reply)
        page = objects.parsed(reply.body)
        return Page(objects.listed(page, query.start_after), page.get("nextPageToken") or None)

    async def stat_file(self, path: str) -> Entry | None:
        found = await self._resource(path)
        return objects.entry_of(path, found) if found else None

    def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AbstractAsyncContextManager[Download]:
        return download(self, path, expected, start, length)

    async def write(self, path: str, options: WriteOptions) -> Upload:
        self.require_file_name(path)
        self.object_url(path)
        return ObjectUpload(self, path, options)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        self.require_file_name(path)
        if expected and not objects.is_generation(expected.etag):
            self.check_version(path, await self.stat_file(path), expected)
        return await self.removed(
            path, await self._delete(path, expected.etag if expected else None)
        )

    async def removal(self, entry: Entry) -> Request | None:
        if not objects.is_generation(entry.etag):
            return None
        query = {"ifGenerationMatch": entry.etag, "userProject": self.login.billed_project}
        return Request("DELETE", with_query(self.object_url(entry.path), query), {})

    async def send_batch(self, headers: Mapping[str, str], body: bytes) -> Reply:
        return await self.send("POST", "/batch/storage/v1", {}, headers, body)

    async def removed(self, path: str, reply: Reply) -> Removed:
        return Removed(kept_version=await self._keeps_versions(path))

    async def put_marker(self, path: str) -> None:
        self.object_url(path)
        upload = ObjectUpload(self, path, WriteOptions())
        await upload.finish()
        with suppress(FileExistsError):
            await upload.commit()

    async def remove_marker(self, path: str) -> None:
        if marker := await self.stat_file(path):
            if marker.size:
                raise self.not_empty(path)
            with suppress(FileNotFoundError):
                await self._delete(path, marker.etag)

    def can_copy_from(self, source: Store) -> bool:
        return isinstance(source, GcsStore) and source.login == self.login

    async def copy_from(
        self, source: Store, entry: Entry, path: str, *, overwrite: bool
    ) -> Collection[str]:
        if not (isinstance(source, GcsStore) and self.can_copy_from(source)):
            raise self.unsupported("copy from another endpoint or login")
        self.require_file_name(path)

        async def check_source() -> Entry:
            return source.check_version(entry.path, await source.stat_file(entry.path), entry)

        # Unless it is told the source's key, a rewrite takes the bucket's default one.
        own, kept = (await check_source()).attributes, self.keeps(source)
        target = self.object_url(path).removeprefix("/storage/v1")
        url = f"{source.object_url(entry.path)}/rewriteTo{target}"
        query: dict[str, object] = {
            "ifSourceGenerationMatch": entry.etag,
            "ifGenerationMatch": None if overwrite else 0,
            "maxBytesRewrittenPerCall": REWRITE_STEP,
            "destinationKmsKeyName": own.get(attributes.KMS_KEY)
            if attributes.KMS_KEY in kept
            else None,
        }
        step = partial(self.send, "POST", url, query)
        while (reply := await past_throttling(step, Reply.is_throttled)).ok:
            progress = objects.parsed(reply.body)
            if progress["done"]:
                return [name for name in own if name not in kept]
            query["rewriteToken"] = progress["rewriteToken"]
        if not reply.passing:
            await check_source()  # The status does not say which side it is about.
        if reply.status == 412 and not overwrite:
            raise self.exists(path)
        if reply.status in (405, 501):
            raise self.unsupported("copy on the server")
        raise self.no_bucket(path) if reply.status == 404 else refusal(self, path, reply)

    def keeps(self, source: Store) -> Collection[str]:
        """A KMS key belongs to a region and a project, so it is kept only within a bucket."""
        is_here = isinstance(source, GcsStore) and source.login.endpoint == self.login.endpoint
        if is_here and source.address.bucket == self.address.bucket:
            return (*attributes.HEADERS, attributes.KMS_KEY)
        return attributes.HEADERS

    async def access(self, path: str) -> Access:
        """Public is what can be read with no login, whether by an ACL or by a policy."""
        unsigned = Request("GET", self.login.endpoint + self.object_url(path), {})
        found, reply = await both(self._resource(path, "full"), self.client.send(unsigned))
        if found is None:
            raise self.not_found(path)
        if reply.passing:
            raise refusal(self, path, reply)
        return Access(reply.ok, found.get("owner", {}).get("entity"))

    async def identity(self, path: str) -> str:
        """Bucket names are global, whichever of Google's hosts is asked."""
        endpoint = urlsplit(self.login.endpoint)
        host = "localhost" if is_loopback(self.login.endpoint) else endpoint.hostname or ""
        place = "google" if host.endswith(".googleapis.com") else f"{host}:{endpoint.port}"
        bucket, key = self.split(path)
        return f"gcs://{place}/" + (f"{bucket}/{key}" if bucket else "")

    async def close(self) -> None:
        if "client" in vars(self):
            await self.client.close()

    def bucket_url(self, path: str) -> str:
        return f"/storage/v1/b/{quote(self.split(path)[0], safe='')}"

    async def send(
        self,
        method: str,
        url: str,
        query: Mapping[str, object],
        headers: Mapping[str, str] = {},
        body: bytes = b"",
        repeatable: bool = False,
    ) -> Reply:
        full_url, signed = await self.signed(url, query, headers)
        return await self.client.send(Request(method, full_url, signed, body, repeatable))

    async def signed(
        self, url: str, query: Mapping[str, object], headers: Mapping[str, str]
    ) -> tuple[str, Mapping[str, str]]:
        token = await self.tokens.headers() if self.tokens else {}
        query = {**query, "userProject": self.login.billed_project}
        return with_query(self.login.endpoint + url, query), {**headers, **token}

    def object_url(self, path: str) -> str:
        key = self.split(path)[1]
        if key in (".", "..") or _as_name(key) != key:
            raise error(
                "unsafe_name",
                f"Google cannot keep the name {self.url(path)!r}: it has a line break, only dots, "
                f"or over {LONGEST_NAME} bytes. Choose another.",
            )
        return f"{self.bucket_url(path)}/o/{quote(key, safe='')}"

    async def _resource(self, path: str, projection: str | None = None) -> dict[str, Any] | None:
        query = {"projection": projection, "prettyPrint": "false"}
        # Google's caches may hold a public object for an hour.
        reply = await self.send("GET", self.object_url(path), query, {"Cache-Control": "no-cache"})
        if reply.ok:
            return objects.parsed(reply.body)
        failure = refusal(self, path, reply)
        if failure.code in ("source_not_found", "folder_not_found"):
            return None
        raise failure

    async def _delete(self, path: str, generation: str | None) -> Reply:
        reply = await self.send("DELETE", self.object_url(path), {"ifGenerationMatch": generation})
        if reply.status == 412:
            raise self.changed(path) if await self.stat_file(path) else self.not_found(path)
        if not reply.ok:
            raise refusal(self, path, reply)
        return reply

    async def _keeps_versions(self, path: str) -> bool:
        """The reply to a delete does not tell. The bucket is asked once for a whole batch."""

        async def ask() -> bool:
            with suppress(FileOpsError):  # The file is gone, whatever comes of this.
                reply = await self.send("GET", bucket, {"fields": "kind,versioning"})
                return bool(objects.parsed(reply.body).get("versioning", {}).get("enabled"))
            return False

        bucket, now = self.bucket_url(path), time.time()
        if bucket not in self._versioning or now > self._versioning[bucket][0]:
            self._versioning[bucket] = now + VERSIONING_TRUSTED, asyncio.create_task(ask())
        return await asyncio.shield(self._versioning[bucket][1])


def _as_name(text: str) -> str:
    """The longest start of this text that could be an object's name."""
    start = _NAME_START.match(text)
    return start[0].encode()[:LONGEST_NAME].decode(errors="ignore") if start else ""
