"""Compares pairs of files by their listings, as columns. It makes no request."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbfileops.base.columns import Mask, as_mask
from nbfileops.core.operations.compare import on_disk
from nbfileops.core.operations.compare.on_disk import SMALL, UNKNOWN_TIME, SmallMd5s, is_disk
from nbfileops.core.operations.compare.verdicts import Trust, Verdict, Verdicts, are_open
from nbfileops.core.operations.times import FIRST_TRUE_TIME
from nbfileops.stores.archive.store import ArchiveStore
from nbfileops.stores.contract import Store
from nbfileops.stores.entries import TEXT, text, with_start

Micros = NDArray[np.int64]

DIGEST_TAG = r"^[0-9a-f]{32}(-[0-9]+)?$"
NO_DIGEST = "0" * 32  # What some servers give in place of one.


def has_digest_tags(store: Store) -> bool:
    is_s3 = store.address.protocol == "s3" and not is_archive(store)
    return is_s3 and store.account.get("trust_checksums") is not False


def is_archive(store: Store) -> bool:
    return isinstance(store, ArchiveStore)


def digest_tags(etags: Any) -> Any:
    """Those of S3's tags that look like a digest of the bytes. The others become null.

    Unequal ones show nothing: they also depend on part sizes and on encryption by the server.
    """
    usable = pc.and_not(
        pc.match_substring_regex(etags, DIGEST_TAG), pc.starts_with(etags, NO_DIGEST)
    )
    return pc.if_else(usable, etags, text(None))


def by_size_and_tag(sizes: Any, other_sizes: Any, tags: Any, other_tags: Any) -> Verdicts:
    """A size or tag that means nothing is null."""
    verdicts = np.zeros(len(sizes), np.int8)
    verdicts[as_mask(pc.equal(tags, other_tags))] = Verdict.SAME_TAG
    verdicts[as_mask(pc.and_(pc.equal(sizes, 0), pc.equal(other_sizes, 0)))] = Verdict.EMPTY
    verdicts[as_mask(pc.not_equal(sizes, other_sizes))] = Verdict.OTHER_SIZE
    return verdicts


def micros(seconds: float) -> int:
    return round(seconds * 1e6)


@dataclass
class Side:
    """One store's files of the pairs, in the pairs' order."""

    store: Store
    entries: pa.Table  # Schema `ENTRIES`.

    def __post_init__(self) -> None:
        count, abilities = self.entries.num_rows, self.store.abilities
        self.is_file = as_mask(pc.equal(self.entries["type"], text("file")))
        self.sizes = pa.nulls(count, pa.int64())
        if abilities.true_sizes:  # A link's size is not that of its file.
            self.sizes = pc.if_else(self.is_file, self.entries["size"], self.sizes)
        self.tags = pa.nulls(count, TEXT)
        if has_digest_tags(self.store):
            self.tags = digest_tags(self.entries["etag"])
        times = self.entries["modified"].cast(pa.int64())
        self.has_time, self.times = as_mask(times.is_valid()), np.array(times.fill_null(0))
        self.step = micros(abilities.time_step)
        self.change_times = np.full(count, UNKNOWN_TIME)  # On the local disk, once asked for.

    def urls(self, wanted: Mask) -> list[str]:
        paths = self.entries["path"].filter(wanted)
        return list(with_start(paths, self.store.url("")).to_pylist())

    def versions(self, wanted: Mask) -> Any:
        """Text that changes with the file."""
        columns = (self.entries[name].filter(wanted) for name in ("path", "size", "etag"))
        parts = [*columns, pa.array(self.change_times[wanted])]
        return pc.binary_join_element_wise(*(part.cast(TEXT) for part in parts), text("\0"))


@dataclass(frozen=True)
class History:
    """What earlier runs on these folders have shown."""

    synced_at: int | None = None  # What changed before this time has been copied or compared.
    same: pa.Array | None = None  # `Pairs.keys` of pairs that were found to be the same.
    ended_at: int | None = None  # When that sync ended. None where `synced_at` is only a guess.


class Pairs:
    def __init__(self, source: Side, target: Side, *, md5s: SmallMd5s | None = None) -> None:
        self.source, self.target, self._md5s = source, target, md5s or SmallMd5s()
        self.verdicts = by_size_and_tag(source.sizes, target.sizes, source.tags, target.tags)

    async def compare(self, trust: Trust, history: History) -> Verdicts:
        """For `times` or `checksums`."""
        if trust == "times" and self._open().any():
            await self.learn_change_times(self._open())
            self._by_times(history)
            if history.same is not None and (wanted := self._open()).any():
                known = as_mask(pc.is_in(self.keys(wanted), history.same))
                self.verdicts[np.flatnonzero(wanted)[known]] = Verdict.SAME_VERSION
        for disk, other in ((self.source, self.target), (self.target, self.source)):
            if is_disk(disk.store) and has_digest_tags(other.store):
                await self._by_hashing(disk, other)
        return self.verdicts

    def keys(self, wanted: Mask) -> Any:
        """Equal only for the same two versions. Null for a file without a tag."""
        versions = (side.versions(wanted) for side in (self.source, self.target))
        return pc.binary_join_element_wise(*versions, text("\0"))

    async def learn_change_times(self, wanted: Mask) -> None:
        for side in (self.source, self.target):
            if is_disk(side.store):
                side.change_times[wanted] = await on_disk.change_times(side.urls(wanted))

    def _open(self) -> Mask:
        return are_open(self.verdicts) & self.source.is_file & self.target.is_file

    def _by_times(self, history: History) -> None:
        source, target, wanted = self.source, self.target, self._open()
        in_order = self._written_after_last_change(history) & ~self._changed_on_disk(history)
        in_order &= ~source.has_time | (source.times >= micros(FIRST_TRUE_TIME.timestamp()))
        self.verdicts[wanted & ~in_order] = Verdict.SUSPECT
        # An object store lists the time of the upload, not the time that was kept.
        if target.store.abilities.keeps_time and not target.store.abilities.metadata:
            equal = source.times // target.step == target.times // target.step
            equal &= source.has_time & target.has_time
            self.verdicts[wanted & in_order & equal] = Verdict.SAME_TIME

    def _changed_on_disk(self, history: History) -> Mask:
        """Since the last sync. This needs no server's clock, and holds for a target too."""
        if history.synced_at is None or history.ended_at is None:
            return np.zeros(len(self.verdicts), bool)
        source, target = self.source.change_times, self.target.change_times
        return (source >= history.synced_at) | (target > history.ended_at)

    def _written_after_last_change(self, history: History) -> Mask:
        """False where the source may have been edited since, and kept or been given its time."""
        source, target = self.source, self.target
        abilities = source.store.abilities
        if is_archive(source.store):  # Many programs give every member one fixed time.
            return np.zeros(len(source.times), bool)
        changed = source.change_times + 1 if is_disk(source.store) else source.times + source.step
        written: Micros | int
        if target.store.abilities.metadata:
            written = target.times + target.step
        elif is_disk(target.store) and (is_disk(source.store) or abilities.metadata):
            written = target.change_times
        elif history.synced_at is not None and not is_disk(target.store):
            written = history.synced_at
        else:
            return np.ones(len(changed), bool)
        in_order: Mask = changed <= written
        if not (is_disk(source.store) or abilities.metadata):
            in_order |= source.times > micros(time.time())  # It was set, so it dates no change.
        return in_order

    async def _by_hashing(self, disk: Side, other: Side) -> None:
        is_md5 = pc.equal(pc.binary_length(other.tags), 32)
        wanted = self._open() & as_mask(pc.and_(is_md5, pc.less_equal(disk.sizes, SMALL)))
        if wanted.any():
            ours = pa.array(await self._md5s.of(disk.urls(wanted)), TEXT)
            equal = as_mask(pc.equal(ours, other.tags.filter(wanted)))
            self.verdicts[np.flatnonzero(wanted)[equal]] = Verdict.SAME_BYTES
