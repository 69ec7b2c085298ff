"""An object store that is only a sorted list of keys, with pages as small as a test wants."""

import asyncio
from bisect import bisect_left, bisect_right
from dataclasses import replace

from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import Abilities, Page, Store
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.locations import Location

RANGED = Abilities(
    object_store=True, tree_listing=True, ordered=True, ranged_listing=True, concurrency=128
)
KINDS = {
    "ranged": RANGED,
    "ignores the offset": RANGED,
    "ordered": replace(RANGED, ranged_listing=False),
    "unordered": replace(RANGED, ranged_listing=False, ordered=False),
}


class Keys(Store):
    read = write = remove = make_folder = remove_folder = None

    def __init__(self, keys, page_size=1000, kind="ranged", delay=0):
        super().__init__(Address("s3", "s3://keys/", bucket="keys"), Account(), 30)
        self.keys, self.page_size, self.kind, self.delay = sorted(set(keys)), page_size, kind, delay
        self.abilities = KINDS[kind]
        self.queries = []

    def at(self, path=""):
        return Location(self, path)

    async def list_page(self, query):
        self.queries.append(query)
        await asyncio.sleep(self.delay)
        if self.kind == "unordered":
            everything = self._entries(query, 0, len(self.keys))[0][::-1]
            start = query.token or 0
            end = start + self.page_size
            return Page(to_batch(everything[start:end]), end if end < len(everything) else None)
        after = query.start_after if self.kind == "ranged" else ""
        start = query.token or (bisect_right(self.keys, after) if after else 0)
        entries, token = self._entries(query, start, self.page_size)
        return Page(to_batch(entries), token)

    def _entries(self, query, start, most):
        keys, prefix, entries = self.keys, query.folder + query.prefix, []
        at = max(start, bisect_left(keys, prefix))
        while at < len(keys) and keys[at].startswith(prefix):
            if len(entries) == most:
                return entries, at
            key = keys[at]
            slash = -1 if query.recursive else key.find("/", len(prefix))
            if slash < 0:
                entries.append(Entry(key, 1, "tag", type="folder" if key[-1] == "/" else "file"))
                at += 1
            else:
                entries.append(Entry(key[: slash + 1], type="folder", virtual=True))
                at = bisect_left(keys, f"{key[:slash]}0")
        return entries, None

    async def stat(self, path, *, follow_links=False):
        at = bisect_left(self.keys, path)
        nearest = self.keys[at] if at < len(self.keys) else ""
        if path.endswith("/") and nearest.startswith(path):
            return Entry(path, type="folder", virtual=nearest != path)
        return Entry(path, 1, "tag") if nearest == path else None
