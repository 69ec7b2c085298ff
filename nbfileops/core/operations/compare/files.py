"""Compares one pair of files by what a stat says of them, or else by their bytes."""

import re
from dataclasses import dataclass

from nbfileops.base.tasks import both
from nbfileops.core.files.readers import checksum
from nbfileops.core.operations import times
from nbfileops.core.operations.compare import on_disk
from nbfileops.core.operations.compare.listings import DIGEST_TAG, has_digest_tags
from nbfileops.core.operations.compare.on_disk import SMALL, is_disk
from nbfileops.core.operations.compare.verdicts import Trust, Verdict
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import Location


@dataclass(frozen=True, slots=True)
class File:
    location: Location
    entry: Entry  # From a stat, on a store that has metadata.

    @property
    def on_disk(self) -> bool:
        return is_disk(self.location.store)


async def by_metadata(
    source: File, target: File, trust: Trust, run: Run, *, suspect: bool = False
) -> Verdict:
    """Reads no bytes but those on the local disk. With `suspect`, equal times show nothing."""
    has_sizes = all(file.location.store.abilities.true_sizes for file in (source, target))
    if has_sizes and source.entry.size != target.entry.size:
        return Verdict.OTHER_SIZE
    noted = _by_notes(source, target) if trust == "times" else Verdict.UNKNOWN
    guess = Verdict.UNKNOWN if suspect and noted == Verdict.SAME_TIME else noted
    disk, other = (target, source) if target.on_disk else (source, target)
    if disk.on_disk and guess.is_same and disk.entry.size > SMALL:
        return guess  # Hashing each large file on each run would take as long as copying it.
    ours, theirs = _md5(disk, trust), _md5(other, trust)
    if disk.on_disk and theirs:
        ours = await checksum(disk.location, disk.entry, run, "md5")
    if not (ours and theirs):
        if guess.is_open and trust != "proofs" and await _has_tag_of_parts(disk, other, run):
            return Verdict.SAME_BYTES
        return guess
    if all(file.on_disk or file.entry.md5 for file in (source, target)):
        return Verdict.SAME_BYTES if ours == theirs else Verdict.OTHER_BYTES
    # A checksum that nobody checked proves no difference, but it calls for a comparison.
    if ours != theirs:
        return Verdict.UNKNOWN
    # Azure keeps whatever MD5 the writer gave, also through an edit.
    follows_bytes = (f.on_disk or f.entry.md5 or _has_tag(f) for f in (source, target))
    return Verdict.SAME_BYTES if all(follows_bytes) else noted


async def by_proof(one: File, other: File, run: Run) -> Verdict:
    """Reads each file whose server has not computed or checked its MD5."""
    algorithm = "md5" if one.entry.md5 or other.entry.md5 else "sha256"

    async def digest(file: File) -> str:
        return file.entry.md5 or await checksum(file.location, file.entry, run, algorithm)

    if one.location.store is other.location.store:  # A server may allow one connection.
        ours, theirs = await digest(one), await digest(other)
    else:
        ours, theirs = await both(digest(one), digest(other))
    return Verdict.SAME_BYTES if ours == theirs else Verdict.OTHER_BYTES


def _by_notes(source: File, target: File) -> Verdict:
    """By what a copy leaves on its target: the source's tag, or its time."""
    ours, theirs = (file.entry.metadata.get(times.COPY_OF) for file in (source, target))
    if (theirs and theirs in (source.entry.etag, ours)) or (ours and ours == target.entry.etag):
        return Verdict.SAME_VERSION
    if theirs and source.location.store.abilities.object_store:
        return Verdict.UNKNOWN
    if (kept := times.kept_time(source.entry)) and kept < times.FIRST_TRUE_TIME:
        return Verdict.UNKNOWN
    is_kept = times.has_time_of(target.entry, source.entry, target.location.store)
    return Verdict.SAME_TIME if is_kept else Verdict.UNKNOWN


def _md5(file: File, trust: Trust) -> str | None:
    return file.entry.md5 or (None if trust == "proofs" else file.entry.stated_md5)


def _has_tag(file: File) -> bool:
    tag = file.entry.etag or ""
    return has_digest_tags(file.location.store) and re.match(DIGEST_TAG, tag) is not None


async def _has_tag_of_parts(disk: File, other: File, run: Run) -> bool:
    tag = other.entry.etag or ""
    if not (disk.on_disk and _has_tag(other) and "-" in tag):
        return False
    return await on_disk.has_tag_of_parts(disk.location, disk.entry, tag, run)
