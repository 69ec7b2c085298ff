"""HDFS over its REST interface: a NameNode's WebHDFS, or an HttpFS gateway."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any
from unicodedata import is_normalized

import pyarrow as pa

from nbfileops.base.descriptors import budget
from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import parent_of
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import ListQuery, Page
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.hadoop import errors
from nbfileops.stores.hadoop.store import HadoopStore, Sink, Status, to_entry
from nbfileops.stores.hadoop.web.client import REDIRECTS, Client
from nbfileops.stores.hadoop.web.sink import Body, RequestSink
from nbfileops.stores.servers import stranded
from nbfileops.stores.staging import aside_path

# Some versions decode a path twice, and so take a%2Bb for a+b, and that for "a b".
MISREAD_CHARACTERS = frozenset("%+;")
PROBE = "/.nbfileops-a+b%41;c"
INODES = "/.reserved/.inodes"


class WebHdfsStore(HadoopStore):
    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        super().__init__(address, account, timeout)
        self._client = Client(self)
        self._unknown_ops: set[str] = set()
        self._reads_names_right = False

    async def list_page(self, query: ListQuery) -> Page:
        folder, token = query.folder, None
        after = {"startAfter": query.token} if query.token else {}
        if reply := await self._ask_if_known(folder, "LISTSTATUS_BATCH", **after):
            listing = self._field(reply, "DirectoryListing")
            found = self._field(listing, "partialListing", "FileStatuses", "FileStatus")
            if listing.get("remainingEntries") and found:
                token = found[-1]["pathSuffix"]
        else:
            reply = await self._ask("GET", folder, "LISTSTATUS")
            found = self._field(reply, "FileStatuses", "FileStatus")
        if len(found) == 1 and not found[0]["pathSuffix"]:
            raise self.not_a_folder(folder)
        if len(found) == 1 and found[0]["pathSuffix"] == folder[:-1].rpartition("/")[2]:
            await self.folder_status(folder)  # HttpFS lists a file under its own name.
        return Page(await asyncio.to_thread(_batch, folder, found), token)

    async def ask_status(self, path: str) -> Status:
        found = self._field(await self._ask("GET", path, "GETFILESTATUS"), "FileStatus")
        return Status(_entry(path, found), int(found["permission"], 8), found.get("fileId"))

    async def ask_rename(self, source: str, target: str, overwrite: bool) -> None:
        # With options, a NameNode renames in one step and gives reasons. A gateway ignores them:
        # it moves a file into a folder that is in the way, and answers false to all else.
        there = await self.stat(target)
        if there and (there.type == "folder" or not overwrite or source == target):
            raise self.exists(target)
        if await self._rename(source, target, "OVERWRITE" if overwrite else "NONE"):
            return
        if there and await self._replace_in_steps(source, target):
            return
        if not await self.status(source):
            raise self.not_found(source)
        raise error("store_error", f"The cluster refused to rename to {self.url(target)}.")

    async def ask_delete(self, path: str, *, only_closed: bool = False) -> bool:
        if only_closed:
            await self._check_closed(path)
        reply = await self._ask("DELETE", path, "DELETE", recursive="false")
        if self._field(reply, "boolean"):
            return True
        if await self.status(path):
            raise error("store_error", f"The cluster refused to remove {self.url(path)}.")
        return False

    async def ask_mkdirs(self, path: str, permission: int) -> None:
        reply = await self._ask("PUT", path, "MKDIRS", permission=f"{permission:o}")
        if not self._field(reply, "boolean"):
            raise error("store_error", f"The cluster refused to make {self.url(path)}.")

    async def ask_set_time(self, path: str, millis: int) -> None:
        await self._ask("PUT", path, "SETTIMES", modificationtime=millis)

    async def stream(self, found: Status, start: int, end: int) -> AsyncGenerator[bytes, None]:
        path, client = found.entry.path, self._client
        await self._check_closed(path)
        if start >= end:
            return
        span = {"offset": start, "length": end - start}
        response = await client.request("GET", path, self._data_name(found), "OPEN", span)
        if response.status in REDIRECTS:  # A gateway sends the bytes itself.
            response = await client.follow(response, path)
        try:
            async for data in response:
                yield data
        finally:
            response.release()

    def sink(self, path: str, permission: int) -> Sink:
        async def put(body: Body) -> None:
            folder = await self.folder_status(parent_of(path))  # WebHDFS would make a missing one.
            name = f"{self._data_name(folder).removesuffix('/')}/{path.rpartition('/')[2]}"
            values = {"overwrite": "false", "permission": f"{permission:o}"}
            redirect = await self._client.request("PUT", path, name, "CREATE", values)
            await (await self._client.follow(redirect, path, body)).read()

        return RequestSink(put, lambda: self.status(path), self.timeout)

    async def close(self) -> None:
        budget().close_idle()

    async def _ask(self, method: str, path: str, op: str, **values: object) -> Any:
        name = self.absolute(path)
        if MISREAD_CHARACTERS & set(name) and not self._reads_names_right:
            await self._check_names(path)
        return await self._client.ask(method, path, name, op, **values)

    async def _ask_if_known(self, path: str, op: str, **values: object) -> Any:
        """None from a server that is too old for this call."""
        if op in self._unknown_ops:
            return None
        try:
            return await self._ask("GET", path, op, **values)
        except FileOpsError as failure:
            said = failure.message.removeprefix(self.url(path))
            if failure.code != "store_error" or op not in said:
                raise
            self._unknown_ops.add(op)
            return None

    async def _check_names(self, path: str) -> None:
        """Ask for a file that is not there, and see which name the server says it lacks."""
        response = await self._client.request("GET", path, PROBE, "GETFILESTATUS", {}, accept=404)
        said = (await response.read()).decode(errors="replace")
        if PROBE[:12] in said and PROBE not in said:
            raise error(
                "unsafe_name",
                f"This version of WebHDFS misreads % + or ; in names such as {self.url(path)}. "
                "Use hdfs://.",
            )
        self._reads_names_right = True

    async def _check_closed(self, path: str) -> None:
        reply = await self._ask_if_known(path, "GET_BLOCK_LOCATIONS", length=1)
        if reply and (reply.get("LocatedBlocks") or {}).get("isUnderConstruction"):
            raise errors.still_open(self, path)

    def _data_name(self, found: Status) -> str:
        """A name that no DataNode can misread."""
        name = self.absolute(found.entry.path)
        # The NameNode composes the accents of a name when it writes a redirect.
        is_safe = MISREAD_CHARACTERS.isdisjoint(name) and is_normalized("NFC", name)
        if is_safe or not found.inode:
            return name
        if "/.snapshot/" in name:  # Its number would stand for the file as it is now.
            raise error(
                "unsafe_name",
                f"WebHDFS cannot read {self.url(found.entry.path)} for certain: "
                "in a snapshot, it may misread % + ; and decomposed accents. Use hdfs://.",
            )
        return f"{INODES}/{found.inode}"

    async def _rename(self, source: str, target: str, option: str = "NONE") -> bool:
        values = {"destination": self.absolute(target), "renameoptions": option}
        reply = await self._ask("PUT", source, "RENAME", **values)
        return reply is None or bool(self._field(reply, "boolean"))

    async def _replace_in_steps(self, source: str, target: str) -> bool:
        """The old file waits under a name that listings show, in case this is cut short."""
        aside = aside_path(target)

        async def replace() -> bool:
            try:
                moved = await self._rename(target, aside) and await self._rename(source, target)
            except FileOpsError:
                if not await self._finish_or_undo(source, target, aside):
                    raise
                return True
            return await self._finish_or_undo(source, target, aside, refused=not moved)

        steps = asyncio.ensure_future(replace())
        try:
            return await asyncio.shield(steps)
        except asyncio.CancelledError:
            await asyncio.gather(steps, return_exceptions=True)
            raise

    async def _finish_or_undo(
        self, source: str, target: str, aside: str, *, refused: bool = False
    ) -> bool:
        """Whether the new file is in place; else the old one is. An answer may have been lost."""
        try:
            if not await self.status(aside):
                return False
            # After a refusal, a file at the target is another program's.
            if not refused and await self.status(target) and not await self.status(source):
                await self.ask_delete(aside)
                return True
            if await self._rename(aside, target):
                return False
            cause = "The cluster refused to put it back."
        except FileOpsError as failure:
            cause = failure.message
        raise stranded(self, target, aside, cause)

    def _field(self, reply: Any, *keys: str) -> Any:
        for key in keys:
            if not isinstance(reply, dict) or key not in reply:
                raise self._client.not_webhdfs(f"its reply has no {key}")
            reply = reply[key]
        return reply


def _entry(path: str, found: Mapping[str, Any]) -> Entry:
    return to_entry(path, found["type"] == "DIRECTORY", found["length"], found["modificationTime"])


def _batch(folder: str, found: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
    return to_batch([_entry(folder + each["pathSuffix"], each) for each in found])
