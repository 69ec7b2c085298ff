"""Decides the files of a write, and the old ones that they replace. It changes nothing."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from typing import Literal

from nbfileops.base.errors import MISSING, FileOpsError, error
from nbfileops.base.paths import name_of
from nbfileops.base.tasks import each
from nbfileops.core.files.free_names import keep_both
from nbfileops.core.files.readers import checksum, refuse_folder
from nbfileops.core.files.table_formats import in_tables
from nbfileops.core.listing.archives import entered
from nbfileops.core.listing.lookalikes import as_stored
from nbfileops.core.listing.lookup import Existing, children, folded, stat
from nbfileops.core.listing.markers import MarkerName
from nbfileops.core.operations.plan.identities import Identities
from nbfileops.core.operations.plan.read_only import refuse_read_only
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.core.writing.cells import Slice
from nbfileops.core.writing.formats import Encoder
from nbfileops.core.writing.old_files import (
    holds_data,
    is_hidden,
    is_part,
    is_partition,
    is_replaced_by,
)
from nbfileops.core.writing.partitions import Key, Partition
from nbfileops.stores.accounts import Account
from nbfileops.stores.archive.store import read_only
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import Location

IfExists = Literal["error", "overwrite", "keep-both"]
PART = "part-00000"
COMPARED_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class WriteRequest:
    target: Location  # A file, or the folder of the parts.
    part_name: str
    encoder: Encoder
    keys: Sequence[Key]
    partitions: Sequence[Partition]
    if_exists: IfExists
    done_file: str | None
    read_only: Sequence[Account]


@dataclass(eq=False)
class Part:
    """One new file."""

    step: Step
    rows: Slice
    replaced: list[Step] = field(default_factory=list)  # Removed once the new file is there.
    is_hidden: bool = False  # The login may not look at its name, or list its folder.


@dataclass
class WritePlan:
    parts: list[Part]
    done_file: Step | None = None
    done_file_is_hidden: bool = False  # The login may not look whether an old one is there.

    @property
    def steps(self) -> list[Step]:
        steps = [step for part in self.parts for step in (part.step, *part.replaced)]
        return [*steps, self.done_file] if self.done_file else steps


async def make_plan(request: WriteRequest, run: Run) -> WritePlan:
    target = (await as_stored([request.target], run)).get(request.target, request.target)
    if (await entered(target, run)).store is not target.store:
        raise read_only(target.url)
    if forbidden := set(target.path) & set(target.store.abilities.forbidden):
        raise error("unsafe_name", f"A name on this store cannot hold {min(forbidden)!r}.")
    if request.keys and request.if_exists == "keep-both":
        request = replace(request, part_name=await _appended_name(request))
    is_stale = False
    if target.is_folder:
        folder = _Folder(request, target, run)
        plan = WritePlan(await folder.parts())
        is_stale = folder.keeps_old_rows() and request.if_exists != "keep-both"
    else:
        plan = WritePlan([await _single_file(request, target, run)])
    if request.if_exists == "keep-both":
        taken = [p for p in plan.parts if (p.step.old or p.is_hidden) and p.step.pending]
        await each(taken, lambda part: _keep_both(part, request.encoder, run), COMPARED_AT_ONCE)
    if request.done_file:
        subject = MarkerName(request.done_file).subject_of_file(target.name)
        name = request.done_file.format(name=subject, stem=subject)
        marker = (target if target.is_folder else target.parent).child(name)
        if any(step.source == marker for step in plan.steps):
            raise error("bad_option", f"--done-file names {marker}, which holds data. Change it.")
        there = await _look(marker, run)
        old = there if isinstance(there, Entry) else None
        plan.done_file = _step(marker, name, old, overwrite=True)
        plan.done_file_is_hidden = isinstance(there, FileOpsError)
        if is_stale:
            plan.done_file.skip("The frame is empty, and it would pass the old rows off as new.")
            run.notify(f"{marker} is not written, as the folder holds only old rows.")
    await refuse_read_only(plan.steps, Policy(verb="delete"), request.read_only, Identities(run))
    return plan


async def _appended_name(request: WriteRequest) -> str:
    """Tells a second run of one frame from another frame that has the same rows in a partition."""

    async def digest(partition: Partition) -> object:
        work = asyncio.to_thread(
            _size_and_digest, request.encoder, partition.rows, request.part_name
        )
        return partition.folders, await work

    digests = await each(request.partitions, digest, COMPARED_AT_ONCE)
    whole = hashlib.sha256(ascii(digests).encode()).hexdigest()
    return request.part_name.replace(PART, f"{PART}-{whole[:16]}")


async def _single_file(request: WriteRequest, target: Location, run: Run) -> Part:
    there = await _look(target, run)
    old = there if isinstance(there, Entry) else None
    step = _step(target, target.name, old, overwrite=request.if_exists == "overwrite")
    if old and request.if_exists == "error":
        step.fail(_exists(f"{target} already exists."))
    return Part(step, request.partitions[0].rows, is_hidden=there is not old)


class _Folder:
    """Lists only the folders that the frame's partitions lead through."""

    def __init__(self, request: WriteRequest, top: Location, run: Run) -> None:
        self._request, self._top, self._run = request, top, run
        self._at_once = top.store.abilities.concurrency
        self._listed: dict[str, list[Entry]] = {}
        self._is_hidden = False
        self._kept: Location | None = None

    async def parts(self) -> list[Part]:
        request, top = self._request, self._top
        await self._list([top.path])
        if self._listed[top.path] and await in_tables([top.child(request.part_name)], self._run):
            raise error(
                "unsupported",
                f"{top} is in a Delta, Iceberg or Hudi table, whose log says which files count. "
                "Write it with a library for that format.",
            )
        if any(name_of(entry.path) == "_metadata" for entry in self._listed[top.path]):
            self._run.notify(f"Delete {top}_metadata, or Dask may go by its list of the old files.")
        # For each partition: its folders that exist, and the one that gets the new file.
        existing = [[top.path] for _ in request.partitions]
        chosen = [top.path for _ in request.partitions]
        for level, key in enumerate(request.keys):
            inner = {path: self._by_meaning(path, key) for path in set().union(*existing)}
            for at, partition in enumerate(request.partitions):
                meaning = key.meaning(name := partition.folders[level])
                existing[at] = [path for above in existing[at] for path in inner[above][meaning]]
                chosen[at] = existing[at][0] if existing[at] else f"{chosen[at]}{name}/"
            self._refuse_lookalikes(chosen)
            await self._list([path for paths in existing for path in paths])
        parts = list(map(self._part, request.partitions, existing, chosen))
        if self._kept:
            self._run.notify(
                f"Files that are not the partitions' data stay, such as {self._kept}. "
                "A reader of the whole folder may take them for rows."
            )
        return parts

    def keeps_old_rows(self) -> bool:
        """Whether an empty frame has met an earlier write. Ask after `parts`."""
        is_empty = not any(len(partition.rows) for partition in self._request.partitions)
        return is_empty and any(
            holds_data(e) or is_partition(e) for e in self._listed[self._top.path]
        )

    async def _list(self, paths: list[str]) -> None:
        async def listing(path: str) -> list[Entry]:
            try:
                return await children(self._top.at(path), self._run)
            except FileOpsError as failure:
                if failure.code == "access_denied" and self._request.if_exists != "overwrite":
                    self._is_hidden = True
                    self._run.notify_once(
                        f"This login may not list {self._top}, so rows that it held may remain."
                    )
                elif not failure.has_code(*MISSING):
                    raise
                return []

        distinct = list(dict.fromkeys(paths))
        self._listed |= zip(distinct, await each(distinct, listing, self._at_once), strict=True)

    def _by_meaning(self, path: str, key: Key) -> dict[str | None, list[str]]:
        found: dict[str | None, list[str]] = defaultdict(list)
        for entry in self._listed[path]:
            meaning = key.meaning(name_of(entry.path).removesuffix("/"))
            if meaning and entry.type == "link":
                raise error("is_link", f"{self._top.at(entry.path)} is a link, so it is not used.")
            if meaning and entry.type == "folder":
                found[meaning].append(entry.path)
            elif holds_data(entry) or is_partition(entry):
                raise self._other_layout(entry)
        return found

    def _refuse_lookalikes(self, chosen: list[str]) -> None:
        """A server may take two folders for one, and one partition would replace the other."""
        if not self._top.store.abilities.case_blind:
            return
        first = {folded(entry.path): entry.path for old in self._listed.values() for entry in old}
        for path in chosen:
            if (other := first.setdefault(folded(path), path)) != path:
                both = f"{self._top.at(other)} and {self._top.at(path)}"
                raise error("collision", f"{both} are one folder on this store. Change one value.")

    def _part(self, partition: Partition, existing: list[str], folder: str) -> Part:
        request, top = self._request, self._top
        entries = [entry for path in existing for entry in self._listed[path]]
        if deeper := next(filter(is_partition, entries), None):
            raise self._other_layout(deeper)
        if request.keys and request.if_exists != "keep-both":
            for inner in (e for e in entries if e.type == "folder" and not is_hidden(e)):
                raise self._other_layout(inner)
        overwrites = request.if_exists == "overwrite"
        file = top.at(folder + request.part_name)
        if overwrites and top.store.abilities.direct_writes:  # A cut would ruin the old file.
            taken = {entry.path for entry in entries}
            paths = (folder + request.part_name.replace(PART, f"part-{n:05}") for n in count())
            file = top.at(next(path for path in paths if path not in taken))
        old = next((entry for entry in entries if entry.path == file.path), None)
        part = Part(_step(file, file.path[len(top.path) :], old, overwrites), partition.rows)
        part.is_hidden, data = self._is_hidden, list(filter(holds_data, entries))
        foreign = [] if request.keys else [entry for entry in data if not is_part(entry)]
        if foreign and request.if_exists != "keep-both":
            cause = f"{top} holds other files than parts, such as {name_of(foreign[0].path)}."
            part.step.fail(error("target_not_empty", f"{cause} Name a file, or another folder."))
        elif data and request.if_exists == "error":
            part.step.fail(_exists(f"{top.at(folder)} already holds {name_of(data[0].path)}."))
        elif data and not len(partition.rows):
            part.step.skip("The frame is empty, so it replaces nothing.")
            self._run.notify(f"The frame is empty, so {top} keeps its old rows.")
        elif overwrites:
            self._replace(part, data, entries)
        return part

    def _replace(self, part: Part, data: list[Entry], entries: list[Entry]) -> None:
        top, name = self._top, self._request.part_name
        own = [entry for entry in data if is_replaced_by(entry, name)]
        if other := next((top.at(e.path) for e in data if not is_replaced_by(e, name)), None):
            if not own:  # To keep it might count old rows, and to delete it might lose a note.
                cause = f"{other} may be its partition's rows in another format, or a note."
                remedy = "Delete it, or start its name with _ to keep it."
                part.step.fail(error("target_not_empty", f"{cause} {remedy}"))
                return
            self._kept = self._kept or other
        # Hadoop refuses a file that differs from the checksums beside it.
        sums = {f".{name_of(entry.path)}.crc" for entry in own}
        own += [entry for entry in entries if name_of(entry.path) in sums]
        part.replaced = [
            Step(top.store, entry, entry.path[len(top.path) :])
            for entry in own
            if entry is not part.step.old
        ]

    def _other_layout(self, entry: Entry) -> FileOpsError:
        return error(
            "bad_option",
            f"{self._top.at(entry.path)} is partitioned in another way, so its rows would count "
            "twice. Give the same --partition-by as the folder has, or another folder.",
        )


def _step(file: Location, relative: str, old: Entry | None, overwrite: bool) -> Step:
    return Step(file.store, Entry(file.path), relative, old=old, overwrite=overwrite)


def _exists(cause: str) -> FileOpsError:
    return error("target_exists", f"{cause} Choose --if-exists overwrite or keep-both.")


async def _look(file: Location, run: Run) -> Existing | None:
    try:
        there = await stat(file, run)
    except FileOpsError as failure:
        if failure.code != "access_denied":  # The login may write without being allowed to look.
            raise
        return failure
    refuse_folder(file, there)
    return there


def _size_and_digest(encoder: Encoder, rows: Slice, name: str) -> tuple[int, str]:
    size, digest = 0, hashlib.sha256()
    for chunk in encoder.chunks(rows, name):
        size += len(chunk)
        digest.update(chunk)
    return size, digest.hexdigest()


async def _keep_both(part: Part, encoder: Encoder, run: Run) -> None:
    step = part.step
    size_and_digest = cache(partial(_size_and_digest, encoder, part.rows))

    async def holds_same(file: Location, entry: Entry) -> bool:
        name = file.name if file.name.lower().endswith(".zip") else step.source.name
        size, digest = await asyncio.to_thread(size_and_digest, name)  # A zip holds its name.
        return entry.size == size and await checksum(file, entry, run, "sha256") == digest

    try:
        file, same = await keep_both(step.source, run, holds_same)
    except FileOpsError as failure:
        if part.is_hidden and failure.code == "access_denied":
            step.unseen = failure  # The name may well be free, and else the server refuses it.
        else:
            step.fail(failure)
        return
    step.relative = step.relative.removesuffix(step.source.name) + file.name
    step.entry, step.old = same or Entry(file.path), None
    if same:
        step.skip("It holds these rows already.", "checksum")
