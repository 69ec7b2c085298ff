"""The loop of a poll: look, deliver what is due, wait, and say how it ended."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from nbfileops.core import results, versions
from nbfileops.core.checkpoints import Checkpoint
from nbfileops.core.engine import each
from nbfileops.core.polling.clock import Clock
from nbfileops.core.polling.lookout import Failure, Lookout, Sight
from nbfileops.core.polling.markers import PLACEHOLDER, marker_globs
from nbfileops.core.polling.rules import Rules
from nbfileops.core.polling.sieve import SOURCES_AT_ONCE, Sieve, Sifted
from nbfileops.core.run import Run
from nbfileops.core.selection import Selection
from nbfileops.core.sources import Source
from nbfileops.stores.errors import FileOpsError, error

ROWS = results.POLL.append(pa.field("origin", pa.int64()))

# Hands a batch over. Gives None, or why it was not taken, in which case it comes again.
Deliver = Callable[[pa.Table], Awaitable[FileOpsError | None]]


class Poller:
    """`keep` gets every row of the result, `deliver` only the files. Both get `ROWS`."""

    def __init__(
        self,
        sources: Sequence[Source],
        rules: Rules,
        run: Run,
        *,
        checkpoint: Checkpoint | None,
        deliver: Deliver,
        keep: Callable[[pa.Table], None],
        started: float,
    ) -> None:
        # For whoever shows the poll:
        self.clock = Clock(rules, run, started)
        self.looks = 0
        self.delivered = 0
        self.held: Counter[str] = Counter()
        self.faults: list[FileOpsError] = []  # Of the latest look, where the poll went on.
        self.timed_out = False
        self.too_few = ROWS.empty_table()  # What there is, while --min-files is not reached.
        self.lookouts = [
            Lookout(number, source, _listed(source, rules), run)
            for number, source in enumerate(sources)
        ]
        self._rules, self._run, self._deliver, self._keep = rules, run, deliver, keep
        self._sieve = Sieve(self.lookouts, rules, run, self.clock, checkpoint)
        self._origins = pa.array([each.row and each.row.index for each in sources], pa.int64())
        self._reported: set[tuple[str, str]] = set()
        self._refused = versions.KEYED.empty_table()
        self._awaited: set[str] = set()

    @property
    def begun(self) -> bool:
        """Whether a look has been taken as the start."""
        return self._sieve.begun

    @property
    def in_touch(self) -> bool:
        """Whether every server has let the poll in."""
        if len(self.lookouts) == 1 and self._run.progress.files:
            return True
        return all(lookout.answered for lookout in self.lookouts)

    def carry_on_from(self, earlier: "Poller") -> None:
        """For a poll of the same files that has ended."""
        self._sieve.carry_on_from(earlier._sieve)

    async def run(self) -> None:
        self.clock.pause_for_questions()
        loading = asyncio.ensure_future(asyncio.to_thread(self._sieve.ledger.load))
        while lookouts := [each for each in self.lookouts if not each.given_up]:
            started = time.monotonic()
            sights = await self._look(lookouts)
            await loading
            if not sights:
                self._time_out(cut_off=True)
                return
            self._announce_missing()
            failures = [failure for sight in sights for failure in sight.failures]
            complete = len(sights) == len(self.lookouts) and not failures
            sifted = await self._sieve.sift(sights, started, complete)
            self.looks += 1
            offered = await self._hand_on(sifted, failures + sifted.failures)
            if len(sights) < len(lookouts):
                self._time_out(cut_off=True)
                return
            hopeless = all(sight.failed for sight in sights)
            if not self._rules.follow and (offered or hopeless):
                return
            if all(each.given_up for each in lookouts):
                return
            settling = self._sieve.settling
            due = self.clock.plan(started, settling.next_ripe, settling.all_ripe, sifted.hurry)
            if due is None:
                self._time_out(cut_off=False)
                return
            del sights, sifted  # A large listing is not kept through the pause.
            await self.clock.sleep_until(due)

    async def _look(self, lookouts: list[Lookout]) -> list[Sight]:
        """A sight for each source that answered in time."""
        sights: dict[int, Sight] = {}

        async def look(lookout: Lookout) -> None:
            sights[lookout.number] = await lookout.look()
            self._run.pages += 1

        self._run.progress.files = 0
        await self.clock.within_time(each(lookouts, look, SOURCES_AT_ONCE))
        return [sights[number] for number in sorted(sights)]

    def _announce_missing(self) -> None:
        for lookout in self.lookouts:
            folder, missing = lookout.folder, lookout.missing
            if not missing or missing.code != "folder_not_found" or folder.url in self._awaited:
                continue
            if folder.store.abilities.prefix_listing:
                # There, an inbox that was emptied is not there at all.
                lookout.has_had_folder |= self._sieve.ledger.knows_any_under(folder.url)
                if lookout.has_had_folder:
                    continue
            self._awaited.add(folder.url)
            if self._rules.timeout:
                self._run.notify(f"There is no folder {folder} at present. Waiting for it.")
            elif len(self.lookouts) > 1:  # Files from the others would end the poll without a word.
                self._run.notify(f"There is no folder {folder}.")

    async def _hand_on(self, sifted: Sifted, failures: list[Failure]) -> bool:
        """Whether there was a batch."""
        rows = self._rows(sifted.due)
        enough = self.delivered > 0 or sifted.ready >= (self._rules.min_files or 1)
        self.held = sifted.held + Counter({"for --min-files": 0 if enough else rows.num_rows})
        self.too_few = ROWS.empty_table() if enough else rows
        offered = enough and rows.num_rows > 0
        self._report(failures)
        if offered and (refusal := await self._deliver(rows)):
            self._report_refusal(rows, refusal)
        elif offered:
            self.delivered += rows.num_rows
            if self._rules.follow:
                await asyncio.to_thread(self._sieve.ledger.accept, sifted.due)
        return offered

    def _rows(self, due: pa.Table) -> pa.Table:
        columns = dict(zip(due.column_names, due.columns, strict=True))
        columns["name"] = results.last_parts(due["path"])
        columns["origin"] = self._origins.take(due["source"])
        return results.table(ROWS, due.num_rows, {**columns, "detected": datetime.now(UTC)})

    def _report(self, failures: list[Failure]) -> None:
        """A fault that lasts gives one row, not one for each look."""
        self.faults = [fault for _, fault in failures]
        now = {(location.url, fault.code): (location, fault) for location, fault in failures}
        if new := [failure for key, failure in now.items() if key not in self._reported]:
            self._keep(results.failed_rows(new, ROWS, detected=datetime.now(UTC)))
        self._reported = set(now)

    def _report_refusal(self, rows: pa.Table, refusal: FileOpsError) -> None:
        """One row for each version of a file, however often it is tried."""
        self.faults.append(refusal)
        before, self._refused = self._refused, versions.identities(rows)
        again = versions.same_version(self._refused, versions.counterparts(self._refused, before))
        rows = versions.where(rows, ~again)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        columns |= {"status": "failed", "error": refusal.code, "message": refusal.message}
        self._keep(results.table(ROWS, rows.num_rows, columns))

    def _time_out(self, cut_off: bool) -> None:
        self.timed_out = True
        failures = self._unmet()
        if cut_off and not failures:
            notice = "The last look got no answer in time, so more files may be there."
            self._run.notify(f"{notice} {self.clock.last_note}".rstrip())
        if failures and self._run.on_error == "stop":
            raise failures[0][1]
        self._report(failures)

    def _unmet(self) -> list[Failure]:
        """What makes this timeout a failure, rather than a wait in which nothing came."""
        failures = []
        for lookout in self.lookouts:
            source, missing = lookout.source, lookout.missing
            if not lookout.answered:
                cure = self.clock.last_note or "Check the server, or raise --timeout."
                message = f"{source} gave no listing in time. {cure}"
                failures.append((source.location, error("timeout", message)))
            elif missing and not lookout.has_had_folder:
                failures.append((lookout.folder, _never_came(lookout, missing)))
        if not failures and not self.delivered and (shortfall := self._shortfall()):
            failures.append((self.lookouts[0].source.location, error("timeout", shortfall)))
        return failures

    def _shortfall(self) -> str | None:
        rules, markers, ledger = self._rules, self._sieve.markers, self._sieve.ledger
        where = ", ".join(str(each.source) for each in self.lookouts[:3])
        unmarked = self.held["without a done file"] or self.held["newer than the done file"]
        # A file that was delivered earlier has had its marker.
        if markers and (unmarked or not (markers.any_seen or ledger.knows_any_under(""))):
            stale = " as new as its files" if self.held["newer than the done file"] else ""
            return (
                f"No done file {rules.done_file}{stale} came to {where} by the timeout. "
                "Check its name, or raise --timeout."
            )
        if rules.min_files:
            ready = self.held["for --min-files"] + self.held["beyond --limit"]
            return (
                f"Only {ready:,} of {rules.min_files:,} files were ready in {where} by the "
                "timeout. Lower --min-files, or raise --timeout."
            )
        return None


def _never_came(lookout: Lookout, missing: FileOpsError) -> FileOpsError:
    if missing.code != "folder_not_found" or not lookout.folder.store.abilities.prefix_listing:
        return missing
    hint = "On this store a folder goes with its last file, unless %fop mkdir made it."
    return error(missing.code, f"{missing.message} {hint}")


def _listed(source: Source, rules: Rules) -> Selection:
    """What each look lists: by path alone, and all of it, so that what is absent has gone."""
    selection = replace(rules.selection, type="file", markers=False, limit=None)
    selection = replace(selection, newer_than=None, older_than=None, min_size=None, max_size=None)
    if not rules.done_file:
        return selection
    whole_folder = not (PLACEHOLDER.search(rules.done_file) or source.others or selection.filters)
    return replace(
        selection,
        recursive=selection.recursive or whole_folder,
        excludes=(*selection.excludes, *marker_globs(rules.done_file), "_temporary/"),
    )
