"""Turns a look into the files that are due, and counts those that are held back."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from nbfileops.base.columns import Mask
from nbfileops.base.errors import MISSING, FileOpsError
from nbfileops.base.tasks import each
from nbfileops.core.listing.found import sorted_by_path
from nbfileops.core.polling.absence import Absence
from nbfileops.core.polling.checkpoints import Checkpoint
from nbfileops.core.polling.clock import Clock
from nbfileops.core.polling.done_files import DoneFiles, Marks
from nbfileops.core.polling.rules import Rules
from nbfileops.core.polling.scanner import Failure, Scan, Scanner, combined
from nbfileops.core.polling.seen_files import SeenFiles, within_bounds
from nbfileops.core.polling.settling import Settling
from nbfileops.core.polling.temporary_names import TemporaryNames
from nbfileops.core.polling.versions import where, without
from nbfileops.core.run import Run
from nbfileops.stores.locations import Location

T = TypeVar("T")

SOURCES_AT_ONCE = 32


@dataclass(frozen=True)
class Batch:
    due: pa.Table  # `SEEN` rows with a `status`, in the order of paths.
    ready: int  # How many could go, but for --limit.
    held: Counter[str]  # Files by the reason why they must wait.
    look_again: bool = False  # Another look at once would release some.
    failures: list[Failure] = field(default_factory=list)


class Readiness:
    def __init__(
        self,
        scanners: Sequence[Scanner],
        rules: Rules,
        run: Run,
        clock: Clock,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.seen = SeenFiles(scanners, rules, checkpoint)
        self.settling = Settling(rules.settle)
        self._temporary = TemporaryNames(
            [each.source for each in scanners], rules.selection.filters
        )
        self.markers = None
        if rules.done_file:
            self.markers = DoneFiles(rules.done_file, rules.selection.ignore_case, run)
        self.begun = False  # A look has been taken as the start.
        self._rules, self._run, self._clock, self._checkpoint = rules, run, clock, checkpoint
        self._scanners = scanners
        self._absence = Absence(scanners, run, self._list_again)
        self._failures: list[Failure] = []
        self.from_now = self._needs_baseline = rules.from_now
        self._of_rows = any(each.source.row for each in scanners)  # Perhaps an earlier batch's.

    def continue_from(self, earlier: "Readiness") -> None:
        """Keep its start, or files that came after its last look would count as old."""
        if self.from_now and earlier.from_now and earlier.begun:
            self._needs_baseline = False
            self.seen.known = earlier.seen.known

    async def batch(self, scans: Sequence[Scan], started: float, complete: bool) -> Batch:
        """`complete`: every source was listed in full."""
        self._failures = []
        folders = [folder for scan in scans for folder in scan.folders]
        files = await asyncio.to_thread(combined, [part for s in scans for part in s.files])
        unlisted = [location.url for scan in scans for location, _ in scan.failures]
        if complete and self._count_matters():
            if (again := await self._checking(self._list_again())) is None:
                complete, unlisted = False, [folder.url for folder in folders]
            else:
                files = combined([files, without(again, files)])
        ended = time.monotonic()
        first = not self.begun and not all(scan.failed for scan in scans)
        if first and self._needs_baseline:
            await self._begin_from(files, folders)
        # Most polls end at their first look, and are spared checking on a checkpoint's past.
        find_absent = complete and (self.begun or "deleted" in self._rules.events)
        changes = await asyncio.to_thread(self.seen.compare, files, find_absent)
        changed, gone = changes.changed, changes.absent
        if gone.num_rows:
            gone = await self._checking(self._absence.confirmed(gone, files))
        deleted = await asyncio.to_thread(self.seen.deletions, gone or combined([]))
        if first and self._checkpoint:
            await asyncio.to_thread(self._supersede_offers, self._checkpoint, changed)
        self.begun |= first

        unfinished = await asyncio.to_thread(self._temporary.among, changed)
        changed = where(changed, ~unfinished)
        ready = await asyncio.to_thread(self.settling.settled, changed, started, ended)
        held = Counter({"still changing": int((~ready).sum())})
        look_again = False
        if marks := await self._marks(changed, folders, twice=not self._clock.left):
            look_again = bool((marks.in_time & ~marks.confirmed).any())
            if self.markers and unlisted:
                ready &= ~np.isin(marks.groups, self.markers.groups_with(unlisted))
            ready, held = _released(ready, marks)
        if gone is None and "deleted" in self._rules.events:
            held["not confirmed as deleted"] = changes.absent.num_rows
        held["under a transfer's temporary name"] = int(unfinished.sum())
        held["behind a broken link"] = sum(scan.dead_links for scan in scans)

        fresh = await asyncio.to_thread(self.seen.unreported, where(changed, ready))
        news = sorted_by_path(pa.concat_tables([fresh, deleted]))
        limit = self._rules.selection.limit
        held["beyond --limit"] = max(0, news.num_rows - (limit or news.num_rows))
        due = sorted_by_path(pa.concat_tables([news, changes.unchanged]).slice(0, limit))
        count = news.num_rows + changes.unchanged.num_rows
        return Batch(due, count, +held, look_again, self._failures)

    def _count_matters(self) -> bool:
        """Whether a cut listing could pass for a whole folder, too few files, or all old files."""
        # An object store's listing says where it ends, and may be too long to repeat.
        may_be_cut = not all(each.folder.store.abilities.object_store for each in self._scanners)
        if may_be_cut and self._needs_baseline and not self.begun:
            return True
        if self.markers and self.markers.may_release_folder:
            return True
        return bool(self._rules.min_files) and not self._clock.left

    async def _list_again(self) -> pa.Table:
        listings = await each(self._scanners, Scanner.list_again, SOURCES_AT_ONCE)
        return await asyncio.to_thread(combined, [part for parts in listings for part in parts])

    async def _begin_from(self, files: pa.Table, folders: Sequence[Location]) -> None:
        # A file that has yet to age into --older-than is there at the start all the same.
        files = where(files, within_bounds(files, replace(self._rules.selection, older_than=None)))
        files = where(files, ~await asyncio.to_thread(self._temporary.among, files))
        if marks := await self._marks(files, folders, twice=True):
            files = where(files, marks.in_time)  # The first half of an unfinished job is not old.
        await asyncio.to_thread(self.seen.begin, files)

    def _supersede_offers(self, checkpoint: Checkpoint, changed: pa.Table) -> None:
        checkpoint.start(changed.slice(0, 0))
        (checkpoint.withdraw if self._of_rows else checkpoint.supersede)(changed)

    async def _checking(self, check: Coroutine[Any, Any, T]) -> T | None:
        """None where it failed or ran out of time."""
        try:
            return await self._clock.within_time(check)
        except FileOpsError as failure:
            if failure.has_code(*MISSING):
                return None  # The next look waits for the folder.
            if self._run.on_error == "stop":
                raise
            self._failures.append((self._scanners[0].folder, failure))
            return None

    async def _marks(
        self, files: pa.Table, folders: Sequence[Location], twice: bool
    ) -> Marks | None:
        if not self.markers:
            return None
        marks = await self._checking(self.markers.check(files, folders, twice))
        none = np.zeros(files.num_rows, bool)
        return marks or Marks(none, none, none, none)


def _released(settled: Mask, marks: Marks) -> tuple[Mask, Counter[str]]:
    """The files of one marker go together, once the last of them has settled."""
    unsettled = np.isin(marks.groups, marks.groups[marks.in_time & ~settled])
    ready = marks.confirmed & ~unsettled
    held = {
        "without a done file": ~marks.marked,
        "newer than the done file": marks.marked & ~marks.in_time,
        "still changing": marks.in_time & ~ready,
    }
    return ready, Counter({reason: int(files.sum()) for reason, files in held.items()})
