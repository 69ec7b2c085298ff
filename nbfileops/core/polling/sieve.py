"""Turns a look into the files that are due, and counts those that are held back."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from nbfileops.core.checkpoints import Checkpoint
from nbfileops.core.engine import each
from nbfileops.core.found import sorted_by_path
from nbfileops.core.polling.absence import Absence
from nbfileops.core.polling.clock import Clock
from nbfileops.core.polling.ledger import Ledger, within_bounds
from nbfileops.core.polling.lookout import MISSING, Failure, Lookout, Sight, combined
from nbfileops.core.polling.markers import Markers, Marks
from nbfileops.core.polling.rules import Rules
from nbfileops.core.polling.settling import Settling
from nbfileops.core.run import Run
from nbfileops.core.versions import Mask, where, without
from nbfileops.stores.errors import FileOpsError
from nbfileops.stores.locations import Location

T = TypeVar("T")

SOURCES_AT_ONCE = 32


@dataclass(frozen=True)
class Sifted:
    due: pa.Table  # `SEEN` rows with a `status`, in the order of paths.
    ready: int  # How many could go, but for --limit.
    held: Counter[str]  # Files by the reason why they must wait.
    hurry: bool = False  # Another look at once would release some.
    failures: list[Failure] = field(default_factory=list)


class Sieve:
    def __init__(
        self,
        lookouts: Sequence[Lookout],
        rules: Rules,
        run: Run,
        clock: Clock,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.ledger = Ledger(lookouts, rules, checkpoint)
        self.settling = Settling(rules.settle)
        self.markers = None
        if rules.done_file:
            self.markers = Markers(rules.done_file, rules.selection.ignore_case, run)
        self.begun = False  # A look has been taken as the start.
        self._rules, self._run, self._clock, self._checkpoint = rules, run, clock, checkpoint
        self._lookouts = lookouts
        self._absence = Absence(lookouts, run, self._list_again)
        self._failures: list[Failure] = []
        self._needs_baseline = rules.from_now
        self._of_rows = any(each.source.row for each in lookouts)  # Perhaps an earlier batch's.

    def carry_on_from(self, earlier: "Sieve") -> None:
        """Keep its start, or files that came after its last look would count as old."""
        if self._rules.from_now and earlier._rules.from_now and earlier.begun:
            self._needs_baseline = False
            self.ledger.inherit(earlier.ledger)

    async def sift(self, sights: Sequence[Sight], started: float, complete: bool) -> Sifted:
        self._failures = []
        folders = [folder for sight in sights for folder in sight.folders]
        files = await asyncio.to_thread(combined, [part for s in sights for part in s.files])
        unlisted = [location.url for sight in sights for location, _ in sight.failures]
        if complete and self._count_matters():
            if (again := await self._checking(self._list_again())) is None:
                complete, unlisted = False, [folder.url for folder in folders]
            else:
                files = combined([files, without(again, files)])
        ended = time.monotonic()
        first = not self.begun and not all(sight.failed for sight in sights)
        if first and self._needs_baseline:
            await self._begin_from(files, folders)
        # Most polls end at their first look, and are spared checking on a checkpoint's past.
        find_absent = complete and (self.begun or "deleted" in self._rules.events)
        changes = await asyncio.to_thread(self.ledger.compare, files, find_absent)
        changed, deleted = changes.changed, await self._deletions(changes.absent, files)
        if first and self._checkpoint:
            await asyncio.to_thread(self._claim, self._checkpoint, changed)
        self.begun |= first

        ready = await asyncio.to_thread(self.settling.settled, changed, started, ended)
        held = Counter({"still changing": int((~ready).sum())})
        hurry = False
        if marks := await self._marks(changed, folders, twice=not self._clock.left):
            hurry = bool((marks.in_time & ~marks.confirmed).any())
            if self.markers and unlisted:
                ready &= ~np.isin(marks.groups, self.markers.groups_with(unlisted))
            ready, held = _released(ready, marks)
        held["behind a broken link"] = sum(sight.dead_links for sight in sights)

        fresh = await asyncio.to_thread(self.ledger.unreported, where(changed, ready))
        news = sorted_by_path(pa.concat_tables([fresh, deleted]))
        limit = self._rules.selection.limit
        held["beyond --limit"] = max(0, news.num_rows - (limit or news.num_rows))
        due = sorted_by_path(pa.concat_tables([news, changes.unchanged]).slice(0, limit))
        count = news.num_rows + changes.unchanged.num_rows
        return Sifted(due, count, +held, hurry, self._failures)

    def _count_matters(self) -> bool:
        """Whether a cut listing could pass for a whole folder, or for too few files."""
        if self.markers and self.markers.may_release_folder:
            return True
        return bool(self._rules.min_files) and not self._clock.left

    async def _list_again(self) -> pa.Table:
        listings = await each(self._lookouts, Lookout.list_again, SOURCES_AT_ONCE)
        return await asyncio.to_thread(combined, [part for parts in listings for part in parts])

    async def _deletions(self, absent: pa.Table, files: pa.Table) -> pa.Table:
        gone = absent
        if absent.num_rows:
            gone = await self._checking(self._absence.confirmed(absent, files))
        return await asyncio.to_thread(self.ledger.deletions, gone or combined([]))

    async def _begin_from(self, files: pa.Table, folders: Sequence[Location]) -> None:
        # A file that has yet to age into --older-than is there at the start all the same.
        files = where(files, within_bounds(files, replace(self._rules.selection, older_than=None)))
        if marks := await self._marks(files, folders, twice=True):
            files = where(files, marks.in_time)  # The first half of an unfinished job is not old.
        await asyncio.to_thread(self.ledger.begin, files)

    def _claim(self, checkpoint: Checkpoint, changed: pa.Table) -> None:
        checkpoint.start(changed.slice(0, 0))
        (checkpoint.withdraw if self._of_rows else checkpoint.supersede)(changed)

    async def _checking(self, check: Coroutine[Any, Any, T]) -> T | None:
        """None where it failed or ran out of time."""
        try:
            return await self._clock.within_time(check)
        except FileOpsError as fault:
            if fault.code in MISSING:
                return None  # The next look waits for the folder.
            if self._run.on_error == "stop":
                raise
            self._failures.append((self._lookouts[0].folder, fault))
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
